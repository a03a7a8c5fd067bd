"""A source with other dtypes for some of its tensors. Every value is kept exactly, or refused."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.arrow.types import is_binary_like, is_text, list_levels
from tfxio_lite.conversion.codecs import elements
from tfxio_lite.conversion.values.columns import as_strings, first_failing, map_elements
from tfxio_lite.errors import ArgumentError, DataError, SpecMismatchError, unknown_name
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.metadata.meanings import meaning_of, with_meaning
from tfxio_lite.metadata.stamps import stamp
from tfxio_lite.sources.source import Source
from tfxio_lite.tensors.casting import cast_exactly
from tfxio_lite.tensors.dtypes import STRING, as_dtype, dtype_name, dtype_of_storage, storage_type
from tfxio_lite.typing import DTypeLike
from tfxio_lite.views.base import View


class _Change(NamedTuple):
    """What happens to the elements of one tensor."""

    layout: Layout
    dtype: np.dtype
    to_text: bool

    @property
    def name(self) -> str:
        return "text" if self.to_text else dtype_name(self.dtype)


def cast(source: Source, dtypes: Mapping[str, DTypeLike]) -> Source:
    if not isinstance(dtypes, Mapping):
        raise ArgumentError(f"cast needs a dict from names to dtypes, not {dtypes!r:.80}.")
    if unknown := [name for name in dtypes if name not in source.layouts]:
        raise unknown_name("tensor", unknown[0], source.layouts)
    changes = [_change(source.layouts[name], dtype) for name, dtype in dtypes.items()]
    layouts = dict(source.layouts)
    for change in changes:
        _require_own_elements(source, change.layout)
        layouts[change.layout.name] = _new_layout(change)
    fields = [functools.reduce(_new_field, changes, field) for field in source.schema]
    view = Cast(source, stamp(pa.schema(fields), layouts.values()), changes)
    declared = {name: data for name, data in source.declared.items() if name not in dtypes}
    return dataclasses.replace(Source.of(view, layouts), declared=declared)


def _change(layout: Layout, wanted: DTypeLike) -> _Change:
    if isinstance(wanted, pa.DataType):
        wanted = "text" if is_text(wanted) else "bytes" if is_binary_like(wanted) else wanted
    if isinstance(wanted, pa.DataType) and (stored := dtype_of_storage(wanted)) is not None:
        wanted = stored
    to_text = wanted is str or (isinstance(wanted, str) and wanted in ("text", "str"))
    change = _Change(layout, STRING if to_text else as_dtype(wanted), to_text)
    kinds = {layout.spec.dtype.kind, change.dtype.kind}
    if STRING.kind in kinds and not kinds <= {STRING.kind, "i", "u"}:
        raise ArgumentError(
            f"{layout.name!r} is {dtype_name(layout.spec.dtype)}, which has no exact form as "
            f"{change.name}. Only integers cast to and from strings. Convert it with map."
        )
    return change


def _require_own_elements(source: Source, layout: Layout) -> None:
    sharing = [
        other.name
        for other in source.layouts.values()
        if other is not layout
        and (other.values == layout.values or layout.values[0] in other.columns[1:])
    ]
    if sharing:
        raise ArgumentError(
            f"{layout.name!r} shares its column with {sharing[0]!r}. Leave one out, with Project."
        )


def _new_layout(change: _Change) -> Layout:
    layout = change.layout
    spec = dataclasses.replace(layout.spec, dtype=change.dtype)
    changed = dataclasses.replace(layout, spec=spec, default=None)
    if layout.default is None:
        return changed
    old = cast_exactly(np.array([layout.default_element], layout.spec.dtype), layout.spec.dtype)
    try:
        new = _cast_elements(change, elements.encode(old, storage_type(old.dtype)))
    except DataError as error:
        raise ArgumentError(f"The default of {layout.name!r}: {error.problem}") from None
    if change.dtype == STRING:
        return changed.with_default(new[0].as_py())
    return changed.with_default(elements.decode(new, change.dtype, ())[0])  # type: ignore[index]


def _new_field(field: pa.Field, change: _Change) -> pa.Field:
    column, *inner = change.layout.values
    if field.name != column:
        return field
    changed = field.with_type(_cast_below(change, access.empty_array(field.type), inner).type)
    if inner:
        return changed
    meaning = msgspec.structs.replace(meaning_of(field), text=change.to_text)
    is_label = change.dtype.kind in "iu"
    return with_meaning(
        changed, meaning if is_label else msgspec.structs.replace(meaning, class_names=())
    )


def _cast_below(change: _Change, array: pa.Array, fields: Sequence[str]) -> pa.Array:
    """Cast the elements that lie below any lists, and below these fields of structs."""

    def in_struct(structs: pa.Array) -> pa.Array:
        children = {f.name: access.struct_field(structs, f.name) for f in structs.type}
        children[fields[0]] = _cast_below(change, children[fields[0]], fields[1:])
        nulls = structs.is_null() if structs.null_count else None
        return pa.StructArray.from_arrays(list(children.values()), list(children), mask=nulls)

    if fields:
        return map_elements(array, in_struct)
    if change.to_text and is_text(list_levels(array.type)[1]):
        return array
    return map_elements(array, functools.partial(_cast_elements, change))


def _cast_elements(change: _Change, values: pa.Array) -> pa.Array:
    if not values.null_count:
        return _cast_present(change, values)
    nulls = access.null_mask(values)
    places = np.flatnonzero(~nulls)
    try:
        present = _cast_present(change, access.list_parts(values)[1])
    except DataError as error:
        raise error.located(row=places[error.row or 0]) from None
    return present.take(pa.array(np.cumsum(~nulls) - 1, mask=nulls))


def _cast_present(change: _Change, values: pa.Array) -> pa.Array:
    old, new = change.layout.spec.dtype, change.dtype
    decoded = elements.decode(values, old, ())
    if STRING not in (old, new):
        return elements.encode(cast_exactly(decoded, new), storage_type(new))
    plain = elements.encode(decoded, storage_type(old))
    if new != STRING:
        return _parsed(plain, storage_type(new))
    strings = plain if old == STRING else _digits(plain)
    if not change.to_text:
        return strings
    text = as_strings(strings)
    # A column is marked as text and keeps its type. A struct's field has no place for the mark.
    return text if len(change.layout.values) > 1 else strings


def _digits(integers: pa.Array) -> pa.Array:
    return integers.cast(pa.large_string()).cast(pa.large_binary())


def _parsed(strings: pa.Array, integer_type: pa.DataType) -> pa.Array:
    def parse(part: pa.Array) -> pa.Array:
        integers = part.cast(pa.large_string()).cast(integer_type)
        if not _digits(integers).equals(part):  # "007" and "7" would become one value.
            raise pa.ArrowInvalid
        return integers

    try:
        return parse(strings)
    except pa.ArrowInvalid:
        row = first_failing(strings, parse, [pa.ArrowInvalid])
    raise SpecMismatchError(
        f"{strings[row].as_py()!r:.60} cannot be held exactly as {integer_type}. Convert it "
        "with map.",
        row=row,
    )


class Cast(View):
    kind = "cast"

    def __init__(self, parent: Source, schema: pa.Schema, changes: Sequence[_Change]) -> None:
        super().__init__([parent], schema)
        self.recipe = sorted((change.layout.name, change.name) for change in changes)
        self._changes = changes

    def convert(self, batch: pa.RecordBatch, columns: Sequence[str]) -> pa.RecordBatch:
        arrays = dict(zip(columns, batch.columns, strict=True))
        for change in self._changes:
            column, *fields = change.layout.values
            try:
                if column in arrays:
                    arrays[column] = _cast_below(change, arrays[column], fields)
            except DataError as error:
                raise error.located(tensor=change.layout.name) from None
        return make_batch(list(arrays.values()), self.schema_of(columns), batch.num_rows)
