"""Rows by index."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import concat_batches
from tfxio_lite.arrow.gather import take_rows
from tfxio_lite.errors import ArgumentError, OutOfRangeError
from tfxio_lite.sources.prefetch import map_ahead
from tfxio_lite.sources.source import Source


def take(source: Source, indices: Iterable[int]) -> pa.RecordBatch:
    """Return these rows in this order, reading each fragment that holds any of them once."""
    rows = _checked(indices, source.num_rows)
    by_row = np.argsort(rows, kind="stable")
    ascending = rows[by_row]
    edges = np.searchsorted(ascending, source.row_starts)

    def gather(index: int) -> pa.RecordBatch:
        wanted = ascending[edges[index] : edges[index + 1]] - source.row_starts[index]
        return source.take(source.fragments[index], wanted)

    touched = np.flatnonzero(np.diff(edges)).tolist()
    parts = list(map_ahead(gather, touched, None if len(touched) > 1 else 0))
    gathered = concat_batches(parts, source.schema)
    return gathered if np.array_equal(rows, ascending) else take_rows(gathered, np.argsort(by_row))


def _checked(indices: Iterable[int], size: int) -> np.ndarray:
    try:
        rows = np.asarray(indices if hasattr(indices, "__array__") else list(indices))
    except (TypeError, ValueError):
        rows = np.asarray(None)
    is_whole = rows.dtype.kind in "iu" or all(type(row) is int for row in rows.flat)
    if rows.ndim != 1 or not is_whole:
        raise ArgumentError(f"take needs a list of integer row numbers, not {indices!r:.60}.")
    outside = (rows < 0) | (rows >= size)
    if outside.any():
        raise OutOfRangeError(
            f"Row {rows[outside.argmax()]} is outside the source, which has {size:,} rows, "
            "numbered from 0."
        )
    return rows.astype(np.int64)
