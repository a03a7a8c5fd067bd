"""Join, cut and retype RecordBatches."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.types import is_binary_like, without_views
from tfxio_lite.errors import ArgumentError


def make_batch(columns: Sequence[pa.Array], schema: pa.Schema, rows: int) -> pa.RecordBatch:
    """Build a batch that keeps its row count even with no columns."""
    if columns:
        return pa.RecordBatch.from_arrays(list(columns), schema=schema)
    no_fields = pa.Array.from_buffers(pa.struct([]), rows, [None], 0, 0, [])
    return pa.RecordBatch.from_struct_array(no_fields).replace_schema_metadata(schema.metadata)


def relabelled(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Give a batch a schema. If only the schema's own metadata differs, no column is touched."""
    same = batch.replace_schema_metadata(schema.metadata)
    if same.schema.equals(schema, check_metadata=True):
        return same
    return make_batch(batch.columns, schema, batch.num_rows)


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return make_batch([access.empty_array(field.type) for field in schema], schema, 0)


def as_batch(data: pa.RecordBatch | pa.Table) -> pa.RecordBatch:
    """Return a Table's rows as one batch."""
    if isinstance(data, pa.RecordBatch):
        return data
    if not isinstance(data, pa.Table):
        raise ArgumentError(
            f"Expected a pyarrow RecordBatch or Table, not {type(data).__name__}. "
            "pyarrow.table(...) makes one of a DataFrame, a source or a dict of columns."
        )
    return concat_batches(data.to_batches(), data.schema)


def concat_batches(batches: Sequence[pa.RecordBatch], schema: pa.Schema) -> pa.RecordBatch:
    """Join batches of one schema."""
    if len(batches) == 1:
        return batches[0]
    if not batches:
        return empty_batch(schema)
    if not len(schema):
        return make_batch([], schema, sum(batch.num_rows for batch in batches))
    try:
        return pa.concat_batches(batches)
    except pa.ArrowInvalid:
        return pa.concat_batches([joinable(batch) for batch in batches])


def joinable(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return the same rows in a form whose dictionaries Arrow can unify."""
    columns = [access.with_nulls_in_indices(column) for column in batch.columns]
    return make_batch(columns, batch.schema, batch.num_rows)


def rebatch(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """Yield the same rows in batches of `size`; only the last may be shorter."""
    held: list[pa.RecordBatch] = []
    missing = size
    for batch in batches:
        start = 0
        while start < batch.num_rows:
            count = min(missing, batch.num_rows - start)
            held.append(batch.slice(start, count))
            start, missing = start + count, missing - count
            if not missing:
                yield concat_batches(held, batch.schema)
                held, missing = [], size
    if held:
        yield concat_batches(held, held[0].schema)


def with_schema(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Give a batch the exact types and metadata of a schema that has the same meaning."""
    columns = [
        _with_type(column, field.type) for column, field in zip(batch.columns, schema, strict=True)
    ]
    return make_batch(columns, schema, batch.num_rows)


def as_large_lists(array: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Cast exactly, to large lists of any depth. A scalar becomes a list of one; a null stays."""
    if array.type == data_type:
        return array
    array = access.plain_array(array)
    if pa.types.is_null(array.type):
        return pa.nulls(len(array), data_type)
    if pa.types.is_large_list(data_type):
        offsets, items = access.list_parts(array)
        nulls = access.null_mask(array) if array.null_count else None
        items = as_large_lists(items, data_type.value_type)
        return access.large_list(data_type, offsets, items, nulls)
    if array.type == data_type:
        return array
    if pa.types.is_decimal(array.type):
        array = array.cast(pa.large_string())
    elif pa.types.is_temporal(array.type):
        array = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
    return array.cast(data_type)


def _with_type(array: pa.Array, data_type: pa.DataType) -> pa.Array:
    if type(array) is pa.LargeListArray and type(data_type) is pa.LargeListType:
        values = _with_type(array.values, data_type.value_type)
        return pa.Array.from_buffers(
            data_type, len(array), array.buffers()[:2], array.null_count, array.offset, [values]
        )
    if type(array) is pa.DictionaryArray and is_binary_like(data_type):
        return array.dictionary.cast(data_type).take(array.indices)
    # Equal types may name their children otherwise. Arrow's `view` would rename them, but it
    # corrupts null, run-end and union arrays.
    return array if array.type == data_type else array.cast(data_type)


def size_of(data: pa.RecordBatch | pa.Table) -> int:
    """Return the bytes that these rows take."""
    try:
        return data.nbytes
    except pa.ArrowTypeError:  # Older releases cannot measure string views, which Polars gives.
        fields = [field.with_type(without_views(field.type)) for field in data.schema]
        return data.cast(pa.schema(fields)).nbytes
