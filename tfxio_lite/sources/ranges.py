"""Any range of a source's rows, for views whose fragments cut across their parents'."""

import itertools
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import concat_batches
from tfxio_lite.sources.cache import Cache
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.filesystems import Fetch

# Fragments that were only partly used are kept up to this size, for the ranges that share them.
_KEPT_BYTES = 128 << 20

# The index of a fragment, and the columns that were read.
_Key = tuple[int, tuple[str, ...]]


class RangeReader:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._uses = itertools.count()
        # By process, because a forked child would wait for ever on what a thread here had begun.
        self._caches: dict[int, Cache[_Key, pa.RecordBatch]] = {}

    def __reduce__(self) -> tuple[type, tuple[Source]]:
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
            key = (index, tuple(columns))
            batch = self._decode(key) if is_whole else self._shared(key)
            parts.append(batch.slice(first, last - first))
        return concat_batches(parts, parts[0].schema)

    def fetches(self, start: int, stop: int, columns: Sequence[str]) -> list[Fetch]:
        """Return the requests that reading a range will make."""
        source, kept = self.source, self._caches.get(os.getpid(), ())
        return [
            fetch
            for index, _, _ in spans_between(source.row_starts, start, stop)
            if (index, tuple(columns)) not in kept
            for fetch in source.format.fetches(source.fragments[index], columns)
        ]

    def _decode(self, key: _Key) -> pa.RecordBatch:
        index, columns = key
        return self.source.read(self.source.fragments[index], columns)

    def _shared(self, key: _Key) -> pa.RecordBatch:
        cache = self._caches.setdefault(os.getpid(), Cache())
        (batch,) = cache.get({key: next(self._uses)}, self._decode)
        cache.shrink_to(_KEPT_BYTES, lambda kept: self.source.fragments[kept[0]].num_bytes, keep=2)
        return batch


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
