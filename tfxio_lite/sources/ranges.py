"""Any range of a source's rows, for combined sources, whose fragments cut across their inputs'."""

import collections
import itertools
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import concat_batches
from tfxio_lite.sources.source import Source

# Fragments that were only partly used are kept up to this size, for the ranges that share them.
_KEPT_BYTES = 128 << 20


class RangeReader:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._lock = threading.Lock()
        self._kept: collections.OrderedDict[Any, pa.RecordBatch] = collections.OrderedDict()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source,)

    def bytes_between(self, start: int, stop: int) -> int:
        fragments = self.source.fragments
        return sum(
            fragments[index].num_bytes * (last - first) // fragments[index].num_rows
            for index, first, last in spans_between(self.source.row_starts, start, stop)
        )

    def read(self, start: int, stop: int, columns: Sequence[str]) -> pa.RecordBatch:
        """Return a range that is not empty."""
        parts = []
        for index, first, last in spans_between(self.source.row_starts, start, stop):
            is_whole = last - first == self.source.fragments[index].num_rows
            batch = self._decode(index, columns) if is_whole else self._shared(index, columns)
            parts.append(batch.slice(first, last - first))
        return concat_batches(parts, parts[0].schema)

    def _decode(self, index: int, columns: Sequence[str]) -> pa.RecordBatch:
        return self.source.read(self.source.fragments[index], columns)

    def _shared(self, index: int, columns: Sequence[str]) -> pa.RecordBatch:
        key = (index, tuple(columns))
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key]
        batch = self._decode(index, columns)
        with self._lock:
            self._kept[key] = batch
            while len(self._kept) > 2 and self._kept_bytes() > _KEPT_BYTES:
                self._kept.popitem(last=False)
        return batch

    def _kept_bytes(self) -> int:
        return sum(self.source.fragments[index].num_bytes for index, _ in self._kept)


class Span(NamedTuple):
    """Rows `start` to `stop` of one fragment."""

    fragment: int
    start: int
    stop: int


def spans_between(row_starts: np.ndarray, start: int, stop: int) -> list[Span]:
    """Return the parts of consecutive fragments that make up a range of rows."""
    if start >= stop:
        return []
    first, last = np.searchsorted(row_starts, [start, stop - 1], side="right") - 1
    edges = row_starts[first : last + 2].tolist()
    return [
        Span(int(first) + index, max(start - low, 0), min(stop, high) - low)
        for index, (low, high) in enumerate(itertools.pairwise(edges))
    ]
