"""Rows by index."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import concat_batches
from tfxio_lite.arrow.gather import take_from_parts, take_rows
from tfxio_lite.errors import ArgumentError, OutOfRangeError
from tfxio_lite.sources.source import Source


def take(source: Source, indices: Iterable[int]) -> pa.RecordBatch:
    """Return these rows in this order, asking each fragment that holds any of them once."""
    rows = _checked(indices, source.num_rows)
    by_row = rows.argsort(kind="stable")
    ascending = rows[by_row]
    parts = take_rising(source, ascending)
    if len(rows) < 2 or np.array_equal(rows, ascending):
        return concat_batches(parts, source.schema)
    return take_from_parts(parts, by_row.argsort())


def take_rising(source: Source, rows: np.ndarray) -> list[pa.RecordBatch]:
    """Return rows that are in rising order, in batches of any size."""
    starts = source.row_starts
    edges = rows.searchsorted(starts)
    return source.take_all(
        [
            (source.fragments[index], rows[edges[index] : edges[index + 1]] - starts[index])
            for index in (edges[1:] > edges[:-1]).nonzero()[0].tolist()
        ]
    )


def first_rows(source: Source, rows: int) -> pa.RecordBatch:
    """Return at most so many rows. Where counting takes a pass, they are read without it."""
    format = source.format
    if format.is_cheap_to_count or not format.reads_before_counting:
        return take(source, np.arange(min(rows, source.num_rows)))
    tasks = (part for task in format.tasks() for part in format.subdivide(task))
    batches = (batch for task in tasks for batch in source.read_task(task))
    parts: list[pa.RecordBatch] = []
    while rows and (batch := next(batches, None)) is not None:
        parts.append(take_rows(batch, np.arange(min(rows, len(batch)))))
        rows -= len(parts[-1])
    return concat_batches(parts, source.schema)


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
