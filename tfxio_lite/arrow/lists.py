"""Measure and flatten list columns, and bring any column into tf.Example's list form."""

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import as_large_lists, make_batch
from tfxio_lite.arrow.types import (
    in_large_lists,
    is_binary_like,
    is_list_like,
    list_levels,
    plain_type,
)
from tfxio_lite.errors import UnsupportedError

_CANONICAL_ELEMENTS = (
    (pa.types.is_signed_integer, pa.int64()),
    (pa.types.is_unsigned_integer, pa.uint64()),
    (pa.types.is_floating, pa.float64()),
    (pa.types.is_boolean, pa.int8()),
    (is_binary_like, pa.large_binary()),
    (pa.types.is_null, pa.large_binary()),
)


def ListLengthsFromListArray(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return the length of each list, or the bytes of each string, as int64. A null has 0.

    Args:
        array: lists, strings or bytes.

    Raises:
        UnsupportedError: the array is of another type.

    >>> ListLengthsFromListArray(pa.array([[1, 2], None, []])).to_pylist()
    [2, 0, 0]
    """
    array = access.plain_array(array)
    if is_list_like(array.type):
        return access.from_numpy(np.diff(access.list_parts(array)[0]), pa.int64())
    if not is_binary_like(array.type):
        raise UnsupportedError(f"Only lists and strings have lengths, not {array.type}.")
    import pyarrow.compute as pc

    return pc.binary_length(array.cast(pa.large_binary())).fill_null(0)


def flatten_nested(
    array: pa.Array | pa.ChunkedArray, return_parent_indices: bool = False
) -> tuple[pa.Array, np.ndarray | None]:
    """Return the values below all list levels and, if asked, the int64 row of each one.

    Args:
        array: lists, nested to any depth.
        return_parent_indices: whether to give the rows. Otherwise None stands in their place.

    >>> values, rows = flatten_nested(pa.array([[[1], [2]], None, [[3]]]), True)
    >>> values.to_pylist(), rows.tolist()
    ([1, 2, 3], [0, 0, 2])
    """
    rows = np.arange(len(array), dtype=np.int64) if return_parent_indices else None
    while is_list_like(plain_type(array.type)):
        offsets, array = access.list_parts(array)
        if rows is not None:
            rows = rows.repeat(np.diff(offsets))
    return array, rows


def CanonicalizeRecordBatch(record_batch_with_primitive_arrays: pa.RecordBatch) -> pa.RecordBatch:
    """Return each column as `large_list`s of int64, uint64, float64, int8 (bools) or bytes.

    A scalar becomes a list of one, and a null stays null. Metadata is dropped.

    Args:
        record_batch_with_primitive_arrays: columns of numbers, bools or strings, or of lists of
            them.

    >>> CanonicalizeRecordBatch(pa.record_batch({"x": ["a", None]})).to_pydict()
    {'x': [[b'a'], None]}
    """
    batch = record_batch_with_primitive_arrays
    schema = pa.schema((field.name, _canonical_type(field)) for field in batch.schema)
    columns = list(map(as_large_lists, batch.columns, schema.types))
    return make_batch(columns, schema, batch.num_rows)


def _canonical_type(field: pa.Field) -> pa.DataType:
    sizes, element = list_levels(field.type)
    data_type = next((wide for matches, wide in _CANONICAL_ELEMENTS if matches(element)), None)
    if data_type is None:
        raise UnsupportedError(
            f"Column {field.name!r} holds {field.type}, which has no canonical form. Cast it to "
            "numbers or strings, or drop it."
        )
    return in_large_lists(data_type, max(len(sizes), 1))
