"""How often each value occurs: exactly while there are few values, and then in a random sample.

This is Gibbons and Matias's concise sample. Whenever the table outgrows its limit, the sampling
rate is halved. DataSketches' quantile and frequent-item sketches do not fit here: they look at
every value, which costs more than writing the dataset, and its KLL sketch cannot be seeded.
"""

import abc
from typing import Generic, Self, TypeVar

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access

# A sample then has 16,000 values or more, which puts a quantile's rank within about 1%.
MAX_DISTINCT = 1 << 15
_MIN_PENDING = 4096


_Values = TypeVar("_Values", np.ndarray, pa.Array)


class Counts(abc.ABC, Generic[_Values]):
    """A table of distinct values and their counts. Each stands for `2 ** halvings` in the data."""

    def __init__(self) -> None:
        self.halvings = 0
        self._tables: list[tuple[_Values, np.ndarray]] = []
        self._uncounted: list[_Values] = []
        self._pending = 0
        self._generator: np.random.Generator | None = None

    @property
    def _random(self) -> np.random.Generator:
        if self._generator is None:
            self._generator = np.random.default_rng(0)
        return self._generator

    def add_counted(self, values: _Values, counts: np.ndarray) -> None:
        """Add distinct values, which the table may keep, with how often each occurred."""
        self._tables.append(self._thinned(values, counts, self.halvings))
        self._grew(len(self._tables[-1][1]))

    def merge(self, other: Self) -> None:
        if (theirs := other.table()) is None:
            return
        if other.halvings > self.halvings:
            own, missing = self.table(), other.halvings - self.halvings
            self._tables = [] if own is None else [self._thinned(*own, missing)]
            self.halvings += missing
        self._tables.append(self._thinned(*theirs, max(self.halvings - other.halvings, 0)))
        self._grew(len(theirs[1]))

    def table(self) -> tuple[_Values, np.ndarray] | None:
        """Return the values and their counts in the sample, or None if it is empty."""
        if self._pending:
            values, counts = self._combined()
            if len(counts) > MAX_DISTINCT and not self.halvings:
                self._before_sampling(values)
            while len(counts) > MAX_DISTINCT:
                values, counts = self._thinned(values, counts, 1)
                self.halvings += 1
            self._tables, self._uncounted, self._pending = [(values, counts)], [], 0
        return self._tables[0] if self._tables and len(self._tables[0][1]) else None

    def _grew(self, items: int) -> None:
        # An item more for each part bounds their number too.
        self._pending += items + 1
        settled = len(self._tables[0][1]) if self._tables else 0
        if self._pending > max(2 * settled, _MIN_PENDING):
            self.table()

    def _thinned(
        self, values: _Values, counts: np.ndarray, halvings: int
    ) -> tuple[_Values, np.ndarray]:
        if not halvings:
            return values, counts
        counts = self._random.binomial(counts, 0.5**halvings)
        kept = np.flatnonzero(counts)
        return self._taken(values, kept), counts[kept]

    def _before_sampling(self, values: _Values) -> None:
        """See every distinct value so far, for the last time."""

    @abc.abstractmethod
    def _combined(self) -> tuple[_Values, np.ndarray]: ...

    @abc.abstractmethod
    def _taken(self, values: _Values, positions: np.ndarray) -> _Values: ...


class NumberCounts(Counts[np.ndarray]):
    """Counts of finite numbers. The table is sorted by value."""

    def add(self, values: np.ndarray) -> None:
        if self.halvings:
            size = self._random.binomial(len(values), 0.5**self.halvings)
            values = values[self._random.integers(0, len(values), size)]
        else:
            values = values.copy()  # The caller may refill its buffer.
        self._uncounted.append(values)
        self._grew(len(values))

    def _combined(self) -> tuple[np.ndarray, np.ndarray]:
        tables = list(self._tables)
        if self._uncounted:
            tables.append(_counted_numbers(np.concatenate(self._uncounted)))
        values, counts = (np.concatenate(parts) for parts in zip(*tables, strict=True))
        if len(tables) == 1 or not len(values):
            return values, counts
        order = values.argsort(kind="stable")  # This merges the sorted runs.
        values = values[order]
        starts = _run_starts(values)
        return values[starts], np.add.reduceat(counts[order], starts)

    def _taken(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return values[positions]


class ByteCounts(Counts[pa.Array]):
    """Counts of `large_binary` values."""

    def _combined(self) -> tuple[pa.Array, np.ndarray]:
        values, counts = zip(*self._tables, strict=True)
        return counted_strings(pa.concat_arrays(values), np.concatenate(counts))

    def _taken(self, values: pa.Array, positions: np.ndarray) -> pa.Array:
        return values.take(access.from_numpy(positions, pa.int64()))


def counted_strings(
    values: pa.Array, weights: np.ndarray | None = None
) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct values, in buffers of their own, and their counts."""
    encoded = values.dictionary_encode()
    indices = access.to_numpy(encoded.indices, np.dtype(np.int32))
    return encoded.dictionary, np.bincount(indices, weights).astype(np.int64, copy=False)


def _counted_numbers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct values in order, and their counts. `values` may be reordered."""
    if values.dtype.kind == "i" and len(values) and 0 <= values.min() <= values.max() < len(values):
        counts = np.bincount(values)
        found = np.flatnonzero(counts)
        return found.astype(values.dtype), counts[found]
    # NumPy sorts 32 and 64 bits with vector instructions, and fewer bits by radix.
    values.sort(kind="stable" if values.itemsize < 4 else None)
    starts = _run_starts(values)
    return values[starts], np.diff(starts, append=len(values))


def _run_starts(values: np.ndarray) -> np.ndarray:
    is_new = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_new[1:])
    return np.flatnonzero(is_new)
