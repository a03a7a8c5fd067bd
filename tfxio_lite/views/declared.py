"""A columnar format seen through a TFMD Schema: its features, as the list columns it declares."""

import bisect
from collections.abc import Sequence

import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.arrow.batches import as_large_lists, make_batch
from tfxio_lite.arrow.types import (
    in_large_lists,
    is_binary_like,
    list_levels,
    with_wide_dictionaries,
)
from tfxio_lite.errors import DataError, SpecMismatchError, unknown_name
from tfxio_lite.metadata.representations import value_path
from tfxio_lite.metadata.tfmd_schema import column_type, declared_representations
from tfxio_lite.sources.contract import Format
from tfxio_lite.sources.source import Source
from tfxio_lite.views.base import View


def declared_source(
    format: Format, schema: schema_pb2.Schema, columns: Sequence[str] | None = None
) -> Source:
    """Return the features, or those of them that are in `columns`, with their declared tensors."""
    features = {feature.name: feature for feature in schema.feature}
    stored = dict.fromkeys(format.schema.names)
    if unknown := [name for name in columns or () if name not in stored]:
        raise unknown_name("column", unknown[0], stored)
    names = features if columns is None else [name for name in columns if name in features]
    if absent := [name for name in names if name not in stored]:
        raise unknown_name(f"column (in {format.description})", absent[0], stored)
    chosen = set(columns or ())
    fields = [_declared_field(format, features[name]) for name in names]
    retyped = Retyped([Source(format, tuple(names), layouts={})], pa.schema(fields))
    representations = {
        name: representation
        for name, representation in declared_representations(schema).items()
        if columns is None or value_path(representation)[0] in chosen
    }
    return Source.represented(retyped, representations)


def _declared_field(format: Format, feature: schema_pb2.Feature) -> pa.Field:
    stored = format.schema.field(feature.name)
    sizes, element = list_levels(stored.type)
    _, declared = list_levels(column_type(feature))
    if pa.types.is_struct(declared) and pa.types.is_struct(element):
        return stored.with_type(with_wide_dictionaries(stored.type))
    if not _can_hold(declared, element):
        raise SpecMismatchError(
            f"column {feature.name!r} holds {stored.type}, but the schema declares {declared}. "
            "Correct the feature's type.",
            origin=format.description,
        )
    # FLOAT means float32, but rounding doubles to it would lose digits unasked.
    kept = element if element == pa.float64() else declared
    data_type = in_large_lists(kept, max(len(sizes), 1))
    return stored if stored.type == data_type else pa.field(feature.name, data_type)


def _can_hold(declared: pa.DataType, element: pa.DataType) -> bool:
    if pa.types.is_null(element):
        return True
    if is_binary_like(declared):
        return is_binary_like(element) or pa.types.is_decimal(element)
    if pa.types.is_integer(element) or pa.types.is_boolean(element):
        return not pa.types.is_struct(declared)
    if pa.types.is_integer(declared):
        return pa.types.is_temporal(element)
    return pa.types.is_floating(declared) and pa.types.is_floating(element)


class Retyped(View):
    """Some of a source's columns, as lists of other types."""

    keeps_fingerprint = True

    def convert(self, batch: pa.RecordBatch, columns: Sequence[str]) -> pa.RecordBatch:
        schema = self.schema_of(columns)
        return make_batch([*map(_retyped, batch.columns, schema)], schema, batch.num_rows)


def _retyped(column: pa.Array, field: pa.Field) -> pa.Array:
    try:
        return as_large_lists(column, field.type)
    except pa.ArrowInvalid as error:
        problem = f"a value does not fit the declared type ({error}). Correct the schema."
        raise DataError(problem, field.name, _first_misfit(column, field.type)) from None


def _first_misfit(column: pa.Array, data_type: pa.DataType) -> int:
    def fails_by(row: int) -> bool:
        try:
            as_large_lists(column.slice(0, row + 1), data_type)
        except pa.ArrowInvalid:
            return True
        return False

    return bisect.bisect_left(range(len(column)), True, key=fails_by)
