"""Sources interleaved by weight.

Each fragment takes the next rows of every input, in proportion, and interleaves them at random.
The mixture is thus a fixed sequence of rows, which shuffles, shards and resumes like any other.
"""

import functools
import math
import warnings
from collections.abc import Iterable, Sequence
from fractions import Fraction

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import concat_batches
from tfxio_lite.arrow.gather import take_rows
from tfxio_lite.errors import ArgumentError, LimitError, unknown_name
from tfxio_lite.sources.contract import Fragment
from tfxio_lite.sources.permutation import permutation
from tfxio_lite.sources.ranges import RangeReader
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.filesystems import Fetch
from tfxio_lite.views.base import call_text
from tfxio_lite.views.common_form import common_form, in_common_form
from tfxio_lite.views.recut import Recut

_STOPS = ("first_exhausted", "all_exhausted", "repeat")
# A weight that is far too small would repeat the other sources almost without end.
_MAX_REPEATED_FRAGMENTS = 1 << 20


class Mix(Recut):
    """A fragment's locator has a range of each input's rows. Past an input's end, it wraps round.

    Args:
        warns: whether to say so, once the rows are counted, if most of an input is left out.
    """

    kind = "mix"

    def __init__(
        self,
        parents: Sequence[Source],
        weights: Iterable[float] | None,
        seed: int,
        stop: str,
        warns: bool = False,
    ) -> None:
        if stop not in _STOPS:
            raise unknown_name("stop", stop, _STOPS)
        self._rates, self._seed, self._stop = _rates(weights, len(parents)), seed, stop
        self.recipe = [*map(str, self._rates)], seed, stop
        schema, self.layouts = common_form(parents)
        super().__init__(parents, schema, call_text(self.kind, parents))
        self._warns = warns
        if self.is_cheap_to_count:  # Then the caller hears of a problem at the call itself.
            self._checked_end()

    def _checked_end(self) -> Fraction:
        """Return the time at which the mixture ends."""
        used = {
            position: (rate, source.num_rows)
            for position, (rate, source) in enumerate(zip(self._rates, self.parents, strict=True))
            if rate
        }
        ends = [rows / rate for rate, rows in used.values()]
        end = min(ends) if self._stop == "first_exhausted" else max(ends)
        empty = [position for position, (_, rows) in used.items() if not rows]
        if self._stop == "repeat" and empty and end:
            raise ArgumentError(
                f"{self._named(empty[0])} is empty, so it cannot be repeated. Leave it out, or "
                "give it the weight 0."
            )
        cut = [
            f"{math.floor(rate * end):,} of the {rows:,} rows of {self._named(position)}"
            for position, (rate, rows) in used.items()
            if 2 * math.floor(rate * end) < rows
        ]
        if self._warns and cut:
            self._warns = False
            cause = f"{self._named(empty[0])} has no rows" if empty else "another source runs out"
            remedy = 'stop="all_exhausted"' + ("" if empty else ' or stop="repeat"')
            warnings.warn(
                f"This mixture has only {', and '.join(cut)}, because {cause}. The rest is left "
                f"out of every epoch. To use it, pass {remedy}. If this is meant, pass "
                'stop="first_exhausted".',
                stacklevel=4,
            )
        return end

    def _named(self, position: int) -> str:
        return f"source {position} ({self.parents[position].format.description})"

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        """By time `t`, an input has given `rate * t` rows, or all that it has to give."""
        inputs = list(zip(self._rates, [source.num_rows for source in self.parents], strict=True))
        end = self._checked_end()
        size = max((part.num_rows for s in self.parents for part in s.fragments), default=1)
        if self._stop == "repeat":
            if end > size * _MAX_REPEATED_FRAGMENTS:
                raise LimitError(
                    f"to use every row, these weights need {math.floor(end):,} rows. Raise the "
                    "smallest weight.",
                    origin=self.description,
                )
            inputs = [(rate, math.ceil(rate * end)) for rate in self._rates]
        fragments: list[Fragment] = []
        time, given = Fraction(0), [0] * len(inputs)
        while time < end:
            total = sum(rate for rate, rows in inputs if rate * time < rows)
            time = min(time + Fraction(size) / total, end)
            reached = [min(math.floor(rate * time), rows) for rate, rows in inputs]
            ranges = tuple(map(range, given, reached))
            size_in_bytes = sum(map(_bytes_of, self.readers, ranges))
            rows_before, count = sum(given), sum(reached) - sum(given)
            fragments.append(Fragment(self.description, rows_before, count, size_in_bytes, ranges))
            given = reached
        return fragments

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        schema = self.schema_of(columns)
        parts = [
            in_common_form(_read(reader, rows, columns), schema)
            for reader, rows in zip(self.readers, fragment.locator, strict=True)
            if rows
        ]
        return take_rows(concat_batches(parts, schema), self._interleaved(fragment))

    def fetches(
        self, fragment: Fragment, columns: Sequence[str], rows: np.ndarray | None = None
    ) -> Sequence[Fetch]:
        found = []
        for reader, own in zip(self.readers, fragment.locator, strict=True):
            if own:  # The rows may go round the source.
                size = reader.source.num_rows
                start = own.start % size
                found += reader.fetches(start, min(start + len(own), size), columns)
                found += reader.fetches(0, min(start + len(own) - size, start), columns)
        return found

    def locate(self, fragment: Fragment, row: int, column: str) -> tuple[str, int]:
        row = int(self._interleaved(fragment)[row])
        position = 0
        while row >= len(fragment.locator[position]):
            row, position = row - len(fragment.locator[position]), position + 1
        parent = self.parents[position]
        return parent.locate(fragment.locator[position][row] % parent.num_rows, column)

    def _interleaved(self, fragment: Fragment) -> np.ndarray:
        """Return an order of the inputs' joined rows that keeps each input's own order."""
        counts = [len(rows) for rows in fragment.locator]
        shuffled = permutation(fragment.num_rows, self._seed, "mix", fragment.first_row)
        owners = np.arange(len(counts)).repeat(counts)[shuffled]
        rows = np.empty(fragment.num_rows, np.int64)
        rows[np.argsort(owners, kind="stable")] = np.arange(fragment.num_rows)
        return rows


def _read(reader: RangeReader, rows: range, columns: Sequence[str]) -> pa.RecordBatch:
    """Return rows that may go round the source, any number of times."""
    size = reader.source.num_rows
    if len(rows) > size:
        return take_rows(reader.read(0, size, columns), np.arange(rows.start, rows.stop) % size)
    start = rows.start % size
    stop = start + len(rows)
    first = reader.read(start, min(stop, size), columns)
    if stop <= size:
        return first
    return concat_batches([first, reader.read(0, stop - size, columns)], first.schema)


def _bytes_of(reader: RangeReader, rows: range) -> int:
    size = reader.source.num_rows
    if rows.stop <= size:
        return reader.bytes_between(rows.start, rows.stop)
    return reader.bytes_between(0, size) * len(rows) // size


def _rates(weights: Iterable[float] | None, count: int) -> list[Fraction]:
    try:
        # By way of their digits, so that 0.7 and 0.3 are exactly seven to three.
        exact = [Fraction(str(weight)) for weight in ([1] * count if weights is None else weights)]
    except (TypeError, ValueError, ZeroDivisionError):
        exact = []
    if len(exact) != count or min(exact) < 0 or not sum(exact):
        raise ArgumentError(
            f"weights must be {count} numbers, one for each source in the list, none negative and "
            f"not all zero, not {weights!r:.80}."
        )
    return [weight / sum(exact) for weight in exact]
