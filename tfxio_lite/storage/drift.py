"""One schema for files that were written over time, and the columns on which they conflict."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from tfxio_lite.arrow.access import plain_array
from tfxio_lite.arrow.types import STAMP_KEY, list_levels, same_meaning, with_element, without_views
from tfxio_lite.metadata.class_names import (
    RENUMBER,
    first_class_difference,
    with_shared_class_names,
)
from tfxio_lite.metadata.hugging_face import with_noted_meanings
from tfxio_lite.metadata.stamps import stamp, stamped_layouts
from tfxio_lite.storage.agreement import schema_difference
from tfxio_lite.storage.columns import storable_type
from tfxio_lite.storage.wider_types import wider_type
from tfxio_lite.tensors.dtypes import dtype_of_storage

# pandas stores the row numbers of a frame once it has been filtered or sorted.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_REWRITE = "Leave the column out with columns=, open the files apart, or give them one schema"


class Conflict(NamedTuple):
    """How a column of one file differs from that of an earlier one. Files go by their index."""

    earlier: int
    later: int
    problem: str
    remedy: str = _REWRITE


class Merged(NamedTuple):
    """The schema of all files.

    Attributes:
        conflicts: the columns that cannot be read. The schema has them as their first file does.
        blank: for each column, the files in which it is absent, or all null in another type.
    """

    schema: pa.Schema
    conflicts: dict[str, Conflict]
    blank: dict[str, frozenset[int]]


class _Variant(NamedTuple):
    """A column as some files have it."""

    field: pa.Field
    files: list[int]


# Yields one column of a file, piece by piece. Only a column whose types differ is read.
ColumnReader = Callable[[int, str], Iterable[pa.Array]]


def merged_schema(schemas: Sequence[pa.Schema], read: ColumnReader) -> Merged:
    """Merge the schemas of all files."""
    files_of: dict[int, list[int]] = {}  # Thousands of files share one schema object.
    for index, schema in enumerate(schemas):
        files_of.setdefault(id(schema), []).append(index)
    if len(files_of) == 1:
        return Merged(with_noted_meanings(schemas[0]), {}, {})
    columns: dict[str, list[_Variant]] = {}
    for files in files_of.values():
        for field in with_noted_meanings(schemas[files[0]]):
            _add(columns.setdefault(field.name, []), field, files)

    fields, conflicts, blank = [], {}, {}
    for name, variants in columns.items():
        is_everywhere = sum(len(each.files) for each in variants) == len(schemas)
        is_index = _UNNAMED_INDEX.fullmatch(name) and pa.types.is_integer(variants[0].field.type)
        if is_index and not is_everywhere:
            continue
        variants = _with_widest_tensors(_with_integers(_with_values(variants, read), read))
        if conflict := _conflict(variants):
            conflicts[name] = conflict
            fields.append(variants[0].field)
            continue
        field = _common_field([each.field for each in variants])
        if without := set(range(len(schemas))).difference(*(each.files for each in variants)):
            blank[name] = frozenset(without)
            field = _with_null_rows(field)
        fields.append(field)
    return Merged(pa.schema(fields, schemas[0].metadata), conflicts, blank)


def _add(variants: list[_Variant], field: pa.Field, files: list[int]) -> None:
    for variant in variants:
        if variant.field.equals(field, check_metadata=True):
            variant.files.extend(files)
            return
    variants.append(_Variant(field, list(files)))


def _with_values(variants: list[_Variant], read: ColumnReader) -> list[_Variant]:
    """Writers guess the type of a column of nulls: for pandas it is float64, for Spark a string."""
    first = variants[0].field
    if all(same_meaning(first.type, each.field.type) for each in variants):
        return variants
    typed = [each for each in variants if not pa.types.is_null(each.field.type)]
    if len(typed) == 1:
        return typed
    filled = [each for each in typed if any(a.null_count < len(a) for a in _arrays(each, read))]
    return filled or typed[:1]


def _arrays(variant: _Variant, read: ColumnReader) -> Iterator[pa.Array]:
    for index in variant.files:
        yield from map(plain_array, read(index, variant.field.name))


def _with_integers(variants: list[_Variant], read: ColumnReader) -> list[_Variant]:
    """pandas turns a column of int64 into floats in each file in which it has a null."""
    types = {each.field.type for each in variants}
    others = types - {pa.float64()}
    if not {pa.int64(), pa.float64()} <= types or not all(map(pa.types.is_signed_integer, others)):
        return variants
    try:
        for variant in (each for each in variants if each.field.type == pa.float64()):
            for array in _arrays(variant, read):
                array.cast(pa.int64())
    except pa.ArrowInvalid:  # A value is not whole.
        return variants
    return [each._replace(field=each.field.with_type(pa.int64())) for each in variants]


def _with_widest_tensors(variants: list[_Variant]) -> list[_Variant]:
    """Give the tensors of our own datasets one dtype, where one holds the numbers of all."""
    elements = [list_levels(each.field.type)[1] for each in variants]
    widest = functools.reduce(lambda left, right: left and wider_type(left, right), elements)
    if len(set(elements)) == 1 or widest is None or (dtype := dtype_of_storage(widest)) is None:
        return variants

    def restamped(field: pa.Field, element: pa.DataType) -> pa.Field:
        schema = pa.schema([field])
        layouts = [
            dataclasses.replace(layout, spec=dataclasses.replace(layout.spec, dtype=dtype))
            if layout.default is None and layout.spec.dtype == dtype_of_storage(element)
            else layout
            for layout in stamped_layouts(schema)
        ]
        widened = field.with_type(with_element(field.type, widest))
        return stamp(pa.schema([widened]), layouts).field(0) if layouts else field

    pairs = zip(variants, elements, strict=True)
    return [each._replace(field=restamped(each.field, element)) for each, element in pairs]


def _conflict(variants: Sequence[_Variant]) -> Conflict | None:
    first = variants[0]
    common = first.field.type
    for position, (field, files) in enumerate(variants[1:], 1):
        if any(STAMP_KEY in (each.metadata or {}) for each in (first.field, field)):
            schemas = pa.schema([first.field]), pa.schema([field])
            if problem := schema_difference(*schemas, compares_classes=False):
                return Conflict(first.files[0], files[0], problem)
        if (wider := wider_type(common, field.type)) is None:
            earlier = variants[:position]
            other = next(
                (v for v in earlier if wider_type(v.field.type, field.type) is None), first
            )
            problem = _type_difference(field.name, field.type, other.field.type)
            return Conflict(other.files[0], files[0], problem)
        common = wider
    if difference := first_class_difference([each.field for each in variants]):
        one, another, problem = difference
        remedy = f"{RENUMBER}, and join them with concat_sources"
        return Conflict(variants[one].files[0], variants[another].files[0], problem, remedy)
    return None


def _type_difference(column: str, found: pa.DataType, expected: pa.DataType) -> str:
    """A struct may have hundreds of fields, so the one that differs is named."""
    steps = []
    while True:
        left, right = list_levels(found)[1], list_levels(expected)[1]
        if not (pa.types.is_struct(left) and pa.types.is_struct(right)):
            break
        known = {field.name: field.type for field in right}
        clashes = (f for f in left if wider_type(f.type, known.get(f.name, f.type)) is None)
        if (field := next(clashes, None)) is None:
            break
        steps.append(field.name)
        found, expected = field.type, known[field.name]
    within = f"the field {'.'.join(steps)!r} of " if steps else ""
    return f"{within}column {column!r} is {found}, not {expected}"


def _common_field(fields: Sequence[pa.Field]) -> pa.Field:
    first, types = fields[0], [field.type for field in fields]
    if all(other == first.type for other in types):
        common = first.type
    elif all(same_meaning(first.type, other) for other in types):
        common = without_views(storable_type(first.type, relaxed=True))
    else:
        common = functools.reduce(wider_type, types)
    field = first.with_type(common).with_nullable(any(field.nullable for field in fields))
    return with_shared_class_names(field, fields)


def _with_null_rows(field: pa.Field) -> pa.Field:
    schema = pa.schema([field.with_nullable(True)])
    layouts = [dataclasses.replace(each, null_free=False) for each in stamped_layouts(schema)]
    return stamp(schema, layouts).field(0)
