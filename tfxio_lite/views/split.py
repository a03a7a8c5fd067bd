"""A source's rows dealt into parts: at random, or by the value of a key."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np
import pyarrow as pa

from tfxio_lite.errors import ArgumentError
from tfxio_lite.expressions.keys import Key
from tfxio_lite.sources.contract import Fragment
from tfxio_lite.sources.permutation import permutation
from tfxio_lite.sources.source import Source
from tfxio_lite.views.base import View
from tfxio_lite.views.filter import Filter, kept_part, kept_rows_digest, with_columns

# Thirds cannot be written as floats that sum to exactly 1.
_TOLERANCE = 1e-9


def split(
    source: Source,
    fractions: Mapping[str, float],
    by: str | Sequence[str] | None,
    seed: int,
    progress: bool | None,
) -> dict[str, Source]:
    shares = _shares(fractions)
    parts: list[View]
    if by is None:
        deal = _RandomDeal(source, shares, seed)
        parts = [_RandomPart(source, deal, part) for part in range(len(shares))]
    else:
        key = Key(_key_names(by), source.schema, source.layouts)
        keyed = _KeyedDeal(with_columns(source, key.columns), key, shares, seed, progress)
        parts = [_KeyedPart(source, keyed, part) for part in range(len(shares))]
    views = (dataclasses.replace(source, format=part) for part in parts)
    return dict(zip(fractions, views, strict=True))


def _shares(fractions: Mapping[str, float]) -> list[Fraction]:
    try:
        shares = [Fraction(str(fraction)) for fraction in fractions.values()]
    except (AttributeError, ValueError, ZeroDivisionError):
        shares = []
    if not shares or min(shares) < 0 or abs(float(sum(shares)) - 1) > _TOLERANCE:
        raise ArgumentError(
            "split needs a dict of fractions that sum to 1, none of them negative, such as "
            f"{{'train': 0.9, 'valid': 0.1}}, not {fractions!r:.100}."
        )
    return [share / sum(shares) for share in shares]


def _key_names(by: object) -> list[str]:
    names = [by] if isinstance(by, str) else list(by) if isinstance(by, (list, tuple)) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"by must be a column's name or a list of them, not {by!r:.60}.")
    return names


def _fragments_of(source: Source, owners: Sequence[np.ndarray], part: int) -> list[Fragment]:
    pairs = zip(source.fragments, owners, strict=True)
    return [kept_part(whole, owner == part) for whole, owner in pairs]


class _RandomDeal:
    """Each part gets its exact share of the rows. No column is read."""

    def __init__(self, source: Source, shares: Sequence[Fraction], seed: int) -> None:
        self._source, self._shares, self._seed = source, shares, seed

    @functools.cached_property
    def owners(self) -> Sequence[np.ndarray]:
        """The part of each row of each fragment."""
        rows, parts = self._source.num_rows, range(len(self._shares))
        sizes = [math.floor(share * rows) for share in self._shares]
        by_remainder = sorted(parts, key=lambda part: sizes[part] - self._shares[part] * rows)
        for part in by_remainder[: rows - sum(sizes)]:
            sizes[part] += 1
        in_order = np.array(parts, np.min_scalar_type(len(parts))).repeat(sizes)
        owners = in_order[permutation(rows, self._seed, "split")]
        return [owners[a:b] for a, b in itertools.pairwise(self._source.row_starts.tolist())]


class _RandomPart(View):
    has_own_tasks = True
    stored_bytes = None  # The files hold other rows too.

    def __init__(self, parent: Source, deal: _RandomDeal, part: int) -> None:
        super().__init__([parent])
        self._deal, self._part = deal, part

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        return _fragments_of(self.parents[0], self._deal.owners, self._part)

    @functools.cached_property
    def fingerprint(self) -> str:
        return kept_rows_digest(self)


class _KeyedDeal:
    """The parts lie side by side on the range of the hashes. One pass serves them all."""

    def __init__(
        self, keys: Source, key: Key, shares: Sequence[Fraction], seed: int, progress: bool | None
    ) -> None:
        self.keys, self._key, self._seed, self._progress = keys, key, seed, progress
        # Of 63 bits, so that the end of the range is a uint64 too.
        ends = [math.floor(total * 2**63) for total in itertools.accumulate(shares)]
        self._ends = np.array(ends, np.uint64)

    def owners_in(self, batch: pa.RecordBatch) -> np.ndarray:
        places = self._key.hashes(batch, self._seed) >> np.uint64(1)
        return self._ends.searchsorted(places, "right").astype(np.min_scalar_type(len(self._ends)))

    @functools.cached_property
    def owners(self) -> Sequence[np.ndarray]:
        return list(self.keys.map_batches(self.owners_in, self._progress, "Splitting"))


class _KeyedPart(Filter):
    stored_bytes = None

    def __init__(self, parent: Source, deal: _KeyedDeal, part: int) -> None:
        super().__init__(parent, deal.keys)
        self._deal, self._part = deal, part

    def keeps(self, batch: pa.RecordBatch) -> np.ndarray:
        return self._deal.owners_in(batch) == self._part

    def kept_fragments(self) -> Sequence[Fragment]:
        return _fragments_of(self._deal.keys, self._deal.owners, self._part)
