"""The one form of sources whose rows are to follow one another."""

import dataclasses
from collections.abc import Sequence

import pyarrow as pa

from tfxio_lite.arrow.batches import as_large_lists, with_schema
from tfxio_lite.arrow.types import (
    in_large_lists,
    is_binary_like,
    list_levels,
    same_meaning,
    without_views,
)
from tfxio_lite.errors import ArgumentError
from tfxio_lite.metadata.class_names import (
    RENUMBER,
    first_class_difference,
    with_shared_class_names,
)
from tfxio_lite.metadata.layout import Layout, Layouts
from tfxio_lite.metadata.meanings import shared_meaning, with_meaning
from tfxio_lite.sources.source import Source


def common_form(inputs: Sequence[Source]) -> tuple[pa.Schema, Layouts]:
    """Return the columns and tensors that hold the rows of all, or name what differs."""
    inputs = _with_shared_defaults(inputs)
    first = inputs[0]
    for position, other in enumerate(inputs[1:], 1):
        if difference := _difference(first, other):
            raise ArgumentError(
                f"Source {position} ({other.format.description}) does not match the first: "
                f"{difference}."
            )
    for name in first.columns:
        if found := first_class_difference([source.schema.field(name) for source in inputs]):
            earlier, later, problem = found
            raise ArgumentError(
                f"Source {later} ({inputs[later].format.description}) does not match source "
                f"{earlier}: {problem}. {RENUMBER}."
            )
    layouts = {
        name: dataclasses.replace(
            layout, null_free=all(source.layouts[name].null_free for source in inputs)
        )
        for name, layout in first.layouts.items()
    }
    fields = [
        _common_field([source.schema.field(name) for source in inputs]) for name in first.columns
    ]
    return pa.schema(fields), layouts


def _with_shared_defaults(inputs: Sequence[Source]) -> list[Source]:
    """One source's default changes nothing in another that has no null to fill."""
    defaults = {
        name: layout.default
        for source in reversed(inputs)
        for name, layout in source.layouts.items()
        if layout.default is not None
    }
    shared = []
    for source in inputs:
        filled = {
            name: dataclasses.replace(layout, default=defaults[name])
            for name, layout in source.layouts.items()
            if name in defaults and _needs_no_default(source, layout)
        }
        shared.append(dataclasses.replace(source, layouts=source.layouts | filled))
    return shared


def _needs_no_default(source: Source, layout: Layout) -> bool:
    if layout.kind != "dense" or layout.default is not None:
        return False
    column = layout.values[0]
    is_scalar = not source.schema.field(column).type.num_fields
    return layout.null_free or (is_scalar and not source.format.has_nulls(column))


def _common_field(fields: Sequence[pa.Field]) -> pa.Field:
    common = fields[0].with_nullable(True).with_type(_common_type([f.type for f in fields]))
    return with_shared_class_names(with_meaning(common, shared_meaning(fields)), fields)


def in_common_form(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Give one input's rows the types that `common_form` chose."""
    for index, field in enumerate(schema):
        if batch.column(index).type != field.type and _has_plain_elements(field.type):
            batch = batch.set_column(index, field, as_large_lists(batch.column(index), field.type))
    return with_schema(batch, schema)


def _common_type(types: Sequence[pa.DataType]) -> pa.DataType | None:
    """Return a type that holds them all. Formats differ in how they store the same tensor."""
    first = types[0]
    if all(other == first for other in types):
        return first
    if not all(map(_has_plain_elements, types)):
        return first if all(same_meaning(first, other) for other in types) else None
    levels, elements = zip(*map(list_levels, types), strict=True)
    if len({max(len(sizes), 1) for sizes in levels}) > 1:
        return None
    if all(same_meaning(elements[0], other) for other in elements):
        common = without_views(elements[0])
    elif all(map(is_binary_like, elements)):
        common = pa.large_binary()
    else:
        return None
    return in_large_lists(common, max(map(len, levels)))


def _has_plain_elements(data_type: pa.DataType) -> bool:
    return (
        not isinstance(data_type, pa.FixedShapeTensorType)
        and not list_levels(data_type)[1].num_fields
    )


def _difference(first: Source, other: Source) -> str | None:
    for name in first.layouts | other.layouts:
        here, there = first.layouts.get(name), other.layouts.get(name)
        if _comparable(here) != _comparable(there):
            remedy = _remedy(name, here, there)
            return f"tensor {name!r} is {_described(there)}, not {_described(here)}. {remedy}"
    if unshared := set(first.columns) ^ set(other.columns):
        return f"only one of them has the column {min(unshared)!r}. Leave it out, with `columns=`"
    for field in first.schema:
        if _common_type([field.type, found := other.schema.field(field.name).type]) is None:
            return (
                f"column {field.name!r} holds {found}, not {field.type}. Store both with one type, "
                "or open both with `columns=` that leave it out"
            )
    return None


def _remedy(name: str, here: Layout | None, there: Layout | None) -> str:
    leave_out = "open both with `columns=` that leave it out"
    if here is None or there is None:
        return f"Add it to the other with `map`, or {leave_out}"
    if here.spec.dtype != there.spec.dtype:
        return f"Give one the other's dtype with `cast`, or {leave_out}"
    # A default makes a varlen tensor a dense scalar.
    shapes = {(None,) if x.kind == "varlen" else x.spec.shape for x in (here, there)}
    if {here.kind, there.kind} <= {"dense", "varlen"} and len(shapes) == 1:
        return f"Open both with the same `defaults={{{name!r}: ...}}`"
    return f"Give one the other's shape with `map`, or {leave_out}"


def _comparable(layout: Layout | None) -> Layout | None:
    return layout and dataclasses.replace(layout, null_free=False)


def _described(layout: Layout | None) -> str:
    if layout is None:
        return "absent"
    default = "" if layout.default is None else f" with the default {layout.default_element!r}"
    return f"{layout.kind} {layout.spec}{default}"
