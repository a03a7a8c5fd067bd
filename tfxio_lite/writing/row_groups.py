"""Rows cut into row groups by their content alone, however they were batched."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite import limits
from tfxio_lite.arrow import access
from tfxio_lite.errors import LimitError

# Large enough that the fixed cost of decoding a column is small, and small enough that a shuffle
# window holds many groups. A group takes between half of its limit and all of it.
_MIN_LIMIT_BYTES = 6 << 20
_LIMIT_BYTES_PER_COLUMN = 192 << 10
_MAX_LIMIT_BYTES = 64 << 20
_MAX_ROWS = 1 << 20
_MAX_HELD_BATCHES = 256
_OFFSET_BYTES = 8


class Group(NamedTuple):
    batch: pa.RecordBatch
    num_bytes: int
    ends_shard: bool


class RowGrouper:
    """Gives groups a power of two of rows, so that usual batches never straddle two of them."""

    def __init__(
        self, columns: int, rows_per_shard: int | None, bytes_per_shard: int | None
    ) -> None:
        limit = min(max(_MIN_LIMIT_BYTES, _LIMIT_BYTES_PER_COLUMN * columns), _MAX_LIMIT_BYTES)
        self._limit = min(limit, bytes_per_shard // 4) if bytes_per_shard else limit
        self._rows_per_shard = rows_per_shard
        self._batches: list[pa.RecordBatch] = []
        self._sizes: list[np.ndarray] = []
        self._rows = self._bytes = self._rows_given = 0

    def add(self, batch: pa.RecordBatch, is_lent: bool) -> Iterator[Group]:
        """Yield the groups that these rows complete. No reference to a lent batch is kept."""
        sizes = row_sizes(batch)
        self._batches.append(batch)
        self._sizes.append(sizes)
        self._rows, self._bytes = self._rows + len(sizes), self._bytes + int(sizes.sum())
        while self._rows and (self._bytes > self._limit or self._rows >= self._most_rows()):
            ends = np.cumsum(np.concatenate(self._sizes))
            fitting = max(1, int(np.searchsorted(ends, self._limit, side="right")))
            most = self._most_rows()
            yield self._take(most if fitting >= most else 1 << fitting.bit_length() - 1)
        first_to_copy = 0 if len(self._batches) > _MAX_HELD_BATCHES else -1
        if self._batches and (is_lent or not first_to_copy):
            self._batches[first_to_copy:] = [pa.concat_batches(self._batches[first_to_copy:])]
            self._sizes[first_to_copy:] = [np.concatenate(self._sizes[first_to_copy:])]

    def finish(self) -> Iterator[Group]:
        if self._rows:
            yield self._take(self._rows)

    def _most_rows(self) -> int:
        if self._rows_per_shard is None:
            return _MAX_ROWS
        return min(_MAX_ROWS, self._rows_per_shard - self._rows_given % self._rows_per_shard)

    def _take(self, rows: int) -> Group:
        parts, num_bytes, missing = [], 0, rows
        while missing:
            batch, sizes = self._batches.pop(0), self._sizes.pop(0)
            if len(sizes) > missing:
                self._batches.insert(0, batch.slice(missing))
                self._sizes.insert(0, sizes[missing:])
                batch, sizes = batch.slice(0, missing), sizes[:missing]
            parts.append(batch)
            num_bytes, missing = num_bytes + int(sizes.sum()), missing - len(sizes)
        self._rows, self._bytes = self._rows - rows, self._bytes - num_bytes
        self._rows_given += rows
        ends_shard = bool(self._rows_per_shard and self._rows_given % self._rows_per_shard == 0)
        return Group(pa.concat_batches(parts), num_bytes, ends_shard)


def row_sizes(batch: pa.RecordBatch) -> np.ndarray:
    """Return about how many bytes each row takes in memory. A cell past the limit is refused."""
    total, shared = np.zeros(batch.num_rows, np.int64), 0
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        sizes = _sizes(column)
        if (sizes if isinstance(sizes, int) else sizes.max(initial=0)) > limits.MAX_CELL_BYTES:
            raise LimitError(
                f"it takes {np.max(sizes):,} bytes, past the limit of {limits.MAX_CELL_BYTES:,} "
                "for one cell. Split it over several rows.",
                name,
                int(np.argmax(sizes)),
            )
        if isinstance(sizes, int):
            shared += sizes
        else:
            total += sizes
    return total + shared


def _sizes(array: pa.Array) -> np.ndarray | int:
    """Return the size of each item, or the one size that all have."""
    if isinstance(array, pa.DictionaryArray) and len(array.dictionary):
        indices = access.to_numpy(array.indices.fill_null(0), np.dtype(np.int32))
        sizes = np.broadcast_to(_sizes(array.dictionary), len(array.dictionary))[indices]
        return np.where(access.null_mask(array), _OFFSET_BYTES, sizes)
    array = access.plain_array(array)
    data_type = array.type
    if isinstance(data_type, (pa.LargeListType, pa.ListType)):
        offsets, values = access.list_parts(array)
        inner = _sizes(values)
        if isinstance(inner, int):
            if len(array) and access.is_uniform(offsets, offsets.item(1)):
                return offsets.item(1) * inner + _OFFSET_BYTES
            return (offsets[1:] - offsets[:-1]) * inner + _OFFSET_BYTES
        return np.diff(np.concatenate([[0], np.cumsum(inner)])[offsets]) + _OFFSET_BYTES
    if isinstance(data_type, pa.StructType):
        return sum(map(_sizes, array.flatten()))
    if data_type in (pa.large_binary(), pa.large_string(), pa.binary(), pa.string()) and len(array):
        is_narrow = data_type in (pa.binary(), pa.string())
        ends = access.string_offsets(array, np.int32 if is_narrow else np.int64)
        return np.diff(ends).astype(np.int64) + _OFFSET_BYTES
    try:
        return max(1, data_type.bit_width // 8)
    except ValueError:
        return 1
