"""`columns=` and `defaults=` for the fields of a struct.

A field that was not chosen leaves its struct. A default fills a field's nulls inside lists. Where
there is no list of varying length, the field becomes a dense column of its own.
"""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import msgspec
import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.arrow.types import is_list_like, list_levels, plain_type, without_views
from tfxio_lite.errors import ArgumentError, UnknownNameError
from tfxio_lite.metadata.class_names import FieldPath
from tfxio_lite.metadata.inference import infer_layouts
from tfxio_lite.metadata.layout import Layout, select
from tfxio_lite.metadata.meanings import meaning_of, with_meaning
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.columns import conformed
from tfxio_lite.tensors.dtypes import STRING
from tfxio_lite.views.base import View


def narrowed(
    source: Source, columns: Iterable[str] | None, defaults: Mapping[str, object] | None
) -> Source:
    """Return the chosen tensors or columns, with their defaults."""
    dropped: set[str] = set()
    if columns is not None:
        names = list(columns) if isinstance(columns, Iterator) else columns
        source = _chosen(source, names)
        dropped = _unchosen_fields(source, names)
    source.format.require_columns(source.columns)
    fields = {name for name, each in source.layouts.items() if len(each.values) > 1} - dropped
    own = {name: value for name, value in (defaults or {}).items() if name in fields}
    if dropped or own:
        source = _with_fields(source, dropped, own)
    others = {name: value for name, value in (defaults or {}).items() if name not in own}
    return source.with_defaults(others) if others else source


def _chosen(source: Source, names: Iterable[str]) -> Source:
    try:
        return source.choose(names)
    except UnknownNameError:
        # A struct on which files conflict shows only the fields that the first file has.
        structs = [c for c in source.columns if any(str(x).startswith(f"{c}.") for x in names)]
        source.format.require_columns(structs)
        raise


def _unchosen_fields(source: Source, names: Iterable[str]) -> set[str]:
    whole = {name for name in names if name in source.columns}
    chosen = select(source.layouts, [name for name in names if name not in whole])
    return {
        name
        for name, layout in source.layouts.items()
        if len(layout.values) > 1 and name not in chosen and layout.values[0] not in whole
    }


def _with_fields(source: Source, dropped: set[str], defaults: Mapping[str, object]) -> Source:
    layouts = {name: each for name, each in source.layouts.items() if name not in dropped}
    lifted: dict[FieldPath, pa.Field] = {}
    fillers: dict[FieldPath, pa.Array] = {}
    for name, default in defaults.items():
        layout = layouts[name]
        *structs, leaf = _fields_along(source.schema, layout.values)
        sizes, element = list_levels(leaf.type)
        if None in sizes or any(list_levels(struct.type)[0] for struct in structs):
            fillers[layout.values] = _filler(layout.with_default(default), element)
            continue
        if name in source.columns:
            raise ArgumentError(f"{name!r} is also a column's name, so it takes no default.")
        lifted[layout.values] = field = leaf.with_name(name).with_nullable(True)
        layouts[name] = dataclasses.replace(_dense(field).with_default(default), path=layout.path)

    changed = {source.layouts[name].values[0] for name in (*dropped, *defaults)}
    kept = {path for layout in layouts.values() for path in _paths_of(layout)}
    fields = []
    for field in source.schema:
        remaining = _pruned(field, (), kept, fillers) if field.name in changed else field
        fields += [] if remaining is None else [remaining]
        fields += [own for path, own in lifted.items() if path[0] == field.name]
    origins = {field.name: path for path, field in lifted.items()}
    view = _StructFields(source, pa.schema(fields, source.schema.metadata), origins, fillers)
    declared = {n: d for n, d in source.declared.items() if layouts.get(n) == source.layouts.get(n)}
    return dataclasses.replace(Source.of(view, layouts), declared=declared)


def _fields_along(schema: pa.Schema, path: FieldPath) -> list[pa.Field]:
    fields = [schema.field(path[0])]
    for name in path[1:]:
        fields.append(list_levels(fields[-1].type)[1].field(name))
    return fields


def _dense(field: pa.Field) -> Layout:
    typed = field.with_type(pa.float32()) if pa.types.is_null(field.type) else field
    return infer_layouts(pa.schema([typed]), lambda _: False)[field.name]


def _paths_of(layout: Layout) -> list[FieldPath]:
    """Return the fields that a tensor is read from: its values, and any row lengths beside them."""
    lengths = [part for part in layout.partitions if isinstance(part, str)]
    return [layout.values, *((*layout.values[:-1], name) for name in lengths)]


def _filler(layout: Layout, element: pa.DataType) -> pa.Array:
    """Return a layout's default as an array of one element of this type."""
    element = pa.float32() if pa.types.is_null(element) else without_views(element)
    if layout.spec.dtype != STRING:
        return access.from_numpy(np.array([layout.default_element]), element)
    default = pa.array([layout.default], pa.large_binary())
    try:
        return (default.cast(pa.string()) if pa.types.is_decimal(element) else default).cast(
            element
        )
    except pa.ArrowInvalid as error:
        raise ArgumentError(f"The default of {layout.name!r} does not fit: {error}") from None


def _pruned(
    field: pa.Field,
    above: FieldPath,
    kept: Collection[FieldPath],
    fillers: Mapping[FieldPath, pa.Array],
) -> pa.Field | None:
    """Return a field with only the kept leaves, or None if it has none."""
    path = (*above, field.name)
    sizes, element = list_levels(field.type)
    if path in fillers:
        element = fillers[path].type
    elif path in kept:
        return field.with_nullable(True)
    elif pa.types.is_struct(element):
        children = (_pruned(child, path, kept, fillers) for child in element)
        element = pa.struct(child for child in children if child is not None)
        if not element.num_fields:
            return None
        if element.get_field_index("bytes") < 0:  # It holds no files any more.
            field = with_meaning(field, msgspec.structs.replace(meaning_of(field), media=""))
    else:
        return None
    for _ in sizes:
        element = pa.large_list(element)
    return field.with_type(element).with_nullable(True)


class _StructFields(View):
    keeps_fingerprint = True

    def __init__(
        self,
        parent: Source,
        schema: pa.Schema,
        origins: Mapping[str, FieldPath],
        fillers: Mapping[FieldPath, pa.Array],
    ) -> None:
        super().__init__([parent], schema)
        self._origins, self._fillers = origins, fillers

    def _origin(self, column: str) -> FieldPath:
        return self._origins.get(column, (column,))

    def parent_columns(self, columns: Sequence[str]) -> Sequence[str]:
        return list(dict.fromkeys(self._origin(column)[0] for column in columns))

    def convert(self, batch: pa.RecordBatch, columns: Sequence[str]) -> pa.RecordBatch:
        schema, arrays = self.schema_of(columns), []
        for field in schema:
            column, *steps = self._origin(field.name)
            array = batch.column(column)
            for step in steps:
                array = access.struct_field(access.plain_array(array), step)
            arrays.append(self._rebuilt(array, field.type, (field.name,)))
        return make_batch(arrays, schema, batch.num_rows)

    def _rebuilt(self, array: pa.Array, target: pa.DataType, path: FieldPath) -> pa.Array:
        if not any(filled[: len(path)] == path for filled in self._fillers):
            return array if array.type == target else conformed(array, pa.field("", target))
        array = access.plain_array(array)
        if is_list_like(plain_type(target)):
            offsets, items = access.list_parts(array)
            items = self._rebuilt(items, target.value_type, path)
            nulls = access.null_mask(array) if array.null_count else None
            return access.large_list(target, offsets, items, nulls)
        if path in self._fillers:
            return conformed(array, pa.field("", target)).fill_null(self._fillers[path][0])
        # A null struct would hide the default, so it becomes a struct of nulls.
        children = [
            self._rebuilt(access.struct_field(array, f.name), f.type, (*path, f.name))
            for f in target
        ]
        return pa.StructArray.from_arrays(children, fields=list(target))
