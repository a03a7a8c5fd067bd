"""Join, gather and retype RecordBatches."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access


def make_batch(columns: Sequence[pa.Array], schema: pa.Schema, rows: int) -> pa.RecordBatch:
    """Build a batch that keeps its row count even with no columns."""
    if columns:
        return pa.RecordBatch.from_arrays(list(columns), schema=schema)
    no_fields = pa.Array.from_buffers(pa.struct([]), rows, [None], 0, 0, [])
    return pa.RecordBatch.from_struct_array(no_fields).replace_schema_metadata(schema.metadata)


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return make_batch([pa.nulls(0, field.type) for field in schema], schema, 0)


def as_batch(data: pa.RecordBatch | pa.Table) -> pa.RecordBatch:
    """Return a Table's rows as one batch."""
    if isinstance(data, pa.RecordBatch):
        return data
    return concat_batches(data.to_batches(), data.schema)


def concat_batches(batches: Sequence[pa.RecordBatch], schema: pa.Schema) -> pa.RecordBatch:
    """Join batches of one schema."""
    if len(batches) == 1:
        return batches[0]
    if not batches:
        return empty_batch(schema)
    if not len(schema):
        return make_batch([], schema, sum(batch.num_rows for batch in batches))
    return pa.concat_batches(batches)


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


def _with_type(array: pa.Array, data_type: pa.DataType) -> pa.Array:
    if type(array) is pa.LargeListArray and type(data_type) is pa.LargeListType:
        values = _with_type(array.values, data_type.value_type)
        return pa.Array.from_buffers(
            data_type, len(array), array.buffers()[:2], array.null_count, array.offset, [values]
        )
    if array.type == data_type and not data_type.num_fields:
        return array
    return array.view(data_type) if array.type == data_type else array.cast(data_type)


def take_rows(batch: pa.RecordBatch, rows: np.ndarray) -> pa.RecordBatch:
    """Gather rows. Unlike Arrow's `take`, this copies a list's values by the row."""
    rows = np.ascontiguousarray(rows, np.int64)
    indices = access.from_numpy(rows, pa.int64())
    columns = [_take(column, rows, indices) for column in batch.columns]
    return make_batch(columns, batch.schema, len(rows))


def _take(array: pa.Array, rows: np.ndarray, indices: pa.Array) -> pa.Array:
    if type(array) is not pa.LargeListArray:
        return _arrow_take(array, indices)
    offsets, values = access.list_parts(array)
    width = _byte_width(values.type)
    if values.null_count or not len(values) or not (width or values.type == pa.large_binary()):
        return _arrow_take(array, indices)
    nulls = access.null_mask(array)[rows] if array.null_count else None
    if not width:
        new_offsets, taken = _take_strings(offsets, values, indices)
        return access.large_list(array.type, new_offsets, taken, nulls)
    data = values.buffers()[1].slice(values.offset * width, len(values) * width)
    size = offsets.item(1)
    if access.is_uniform(offsets, size):
        new_offsets = access.uniform_offsets(len(rows), size)
        cells = pa.Array.from_buffers(pa.binary(size * width), len(array), [None, data], 0)
        data = cells.take(indices).buffers()[1]
    else:
        byte_offsets, data = _take_spans(offsets * width, data, indices)
        new_offsets = byte_offsets // width
    taken = pa.Array.from_buffers(values.type, new_offsets.item(-1), [None, data], 0)
    return access.large_list(array.type, new_offsets, taken, nulls)


def _take_strings(
    offsets: np.ndarray, strings: pa.Array, indices: pa.Array
) -> tuple[np.ndarray, pa.Array]:
    _, offset_buffer, data = strings.buffers()
    ends = np.frombuffer(offset_buffer, np.int64, len(strings) + 1, strings.offset * 8)
    _, data = _take_spans(ends[offsets], data, indices)
    byte_offsets, lengths = _take_spans(offsets * 8, pa.py_buffer(np.diff(ends)), indices)
    new_ends = np.zeros(byte_offsets.item(-1) // 8 + 1, np.int64)
    np.cumsum(np.frombuffer(lengths, np.int64, len(new_ends) - 1), out=new_ends[1:])
    buffers = [None, pa.py_buffer(new_ends), data]
    return byte_offsets // 8, pa.Array.from_buffers(strings.type, len(new_ends) - 1, buffers, 0)


def _take_spans(
    byte_offsets: np.ndarray, data: pa.Buffer, indices: pa.Array
) -> tuple[np.ndarray, pa.Buffer]:
    """Gather byte ranges by posing as a binary array, whose `take` is one memcpy a row."""
    buffers = [None, pa.py_buffer(byte_offsets), data]
    spans = pa.Array.from_buffers(pa.large_binary(), len(byte_offsets) - 1, buffers, 0)
    _, offset_buffer, data = spans.take(indices).buffers()
    return np.frombuffer(offset_buffer, np.int64, len(indices) + 1), data


def _arrow_take(array: pa.Array, indices: pa.Array) -> pa.Array:
    taken = access.take(array, indices)
    return taken if taken.type == array.type else taken.cast(array.type)


def _byte_width(data_type: pa.DataType) -> int:
    is_number = pa.types.is_integer(data_type) or pa.types.is_floating(data_type)
    return data_type.byte_width if is_number else 0
