"""Sources interleaved by weight.

Each fragment takes the next rows of every input, in proportion, and interleaves them at random.
The mixture is thus a fixed sequence of rows, which shuffles, shards and resumes like any other.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from fractions import Fraction

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import concat_batches
from tfxio_lite.arrow.gather import take_rows
from tfxio_lite.errors import ArgumentError, unknown_name
from tfxio_lite.sources.contract import Fragment
from tfxio_lite.sources.permutation import permutation
from tfxio_lite.sources.ranges import RangeReader
from tfxio_lite.sources.source import Source
from tfxio_lite.views.base import call_text
from tfxio_lite.views.common_form import common_form, in_common_form
from tfxio_lite.views.recut import Recut

_STOPS = ("first_exhausted", "all_exhausted")


class Mix(Recut):
    kind = "mix"

    def __init__(
        self, parents: Sequence[Source], weights: Iterable[float] | None, seed: int, stop: str
    ) -> None:
        if stop not in _STOPS:
            raise unknown_name("stop", stop, _STOPS)
        self._rates, self._seed, self._stop = _rates(weights, len(parents)), seed, stop
        self.recipe = [*map(str, self._rates)], seed, stop
        schema, self.layouts = common_form(parents)
        super().__init__(parents, schema, call_text(self.kind, parents))

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        """By time `t`, an input has given `rate * t` rows, or all that it has."""
        inputs = list(zip(self._rates, [source.num_rows for source in self.parents], strict=True))
        ends = [rows / rate for rate, rows in inputs if rate]
        end = min(ends) if self._stop == "first_exhausted" else max(ends)
        size = max((part.num_rows for s in self.parents for part in s.fragments), default=1)
        fragments: list[Fragment] = []
        time, given = Fraction(0), [0] * len(inputs)
        while time < end:
            total = sum(rate for rate, rows in inputs if rate * time < rows)
            time = min(time + Fraction(size) / total, end)
            reached = [min(math.floor(rate * time), rows) for rate, rows in inputs]
            ranges = tuple(map(range, given, reached))
            size_in_bytes = sum(map(RangeReader.bytes_between, self.readers, given, reached))
            rows_before, count = sum(given), sum(reached) - sum(given)
            fragments.append(Fragment(self.description, rows_before, count, size_in_bytes, ranges))
            given = reached
        return fragments

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        schema = self.schema_of(columns)
        parts = [
            in_common_form(reader.read(rows.start, rows.stop, columns), schema)
            for reader, rows in zip(self.readers, fragment.locator, strict=True)
            if rows
        ]
        return take_rows(concat_batches(parts, schema), self._interleaved(fragment))

    def locate(self, fragment: Fragment, row: int, column: str) -> tuple[str, int]:
        row = int(self._interleaved(fragment)[row])
        position = 0
        while row >= len(fragment.locator[position]):
            row, position = row - len(fragment.locator[position]), position + 1
        return self.parents[position].locate(fragment.locator[position][row], column)

    def _interleaved(self, fragment: Fragment) -> np.ndarray:
        """Return an order of the inputs' joined rows that keeps each input's own order."""
        counts = [len(rows) for rows in fragment.locator]
        shuffled = permutation(fragment.num_rows, self._seed, "mix", fragment.first_row)
        owners = np.arange(len(counts)).repeat(counts)[shuffled]
        rows = np.empty(fragment.num_rows, np.int64)
        rows[np.argsort(owners, kind="stable")] = np.arange(fragment.num_rows)
        return rows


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
