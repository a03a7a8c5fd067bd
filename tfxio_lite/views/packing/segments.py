"""Where each document's tokens go in packed rows. A segment is one document's part of one row.

    documents    a a a | b b b b | c
    joined       a a a b b | b b c . .         whole    a a a . . | b b b b c
    segment ids  1 1 1 2 2 | 1 1 2 0 0                  1 1 1 0 0 | 1 1 1 1 2
    positions    0 1 2 0 1 | 0 1 0 0 0                  0 1 2 0 0 | 0 1 2 3 0

A document's size counts its `eos`. One of size 0 has no segment.
"""

import functools
from typing import NamedTuple

import numpy as np

from tfxio_lite.kernels.first_fit import first_fit
from tfxio_lite.tensors.values import splits_of


class Segments(NamedTuple):
    """In the order of their rows, and from left to right.

    Attributes:
        skipped: how many tokens of its document come before each.
    """

    documents: np.ndarray
    skipped: np.ndarray
    sizes: np.ndarray
    rows: np.ndarray

    @property
    def num_rows(self) -> int:
        return int(self.rows[-1]) + 1 if len(self.rows) else 0

    def in_rows(self, rows: np.ndarray) -> "Segments":
        """Keep these rows, which are distinct and rising, and number them from 0."""
        kept = Segments(*(array[np.isin(self.rows, rows)] for array in self))
        return kept._replace(rows=rows.searchsorted(kept.rows))


def joined(sizes: np.ndarray, length: int, skipped: int, most_rows: int) -> Segments:
    """Join the documents and cut them into rows, after their first `skipped` tokens."""
    edges = splits_of(sizes) - skipped
    end = min(int(edges[-1]), most_rows * length)
    cuts = np.union1d(edges.clip(0, end), np.arange(0, end, length))
    starts = cuts[:-1]
    documents = np.searchsorted(edges, starts, side="right") - 1
    return Segments(documents, starts - edges[documents], np.diff(cuts), starts // length)


def whole(sizes: np.ndarray, length: int) -> Segments:
    """Fit the documents into few rows. None is longer than a row."""
    documents = np.flatnonzero(sizes)
    # Longest first, which leaves the short ones to fill the gaps.
    by_size = np.argsort(-sizes[documents], kind="stable")
    rows = np.empty_like(documents)
    rows[by_size] = first_fit(sizes[documents[by_size]], length)
    # Rows follow their first documents. Otherwise they would run from long documents to short.
    _, first_documents = np.unique(rows, return_index=True)
    rows = np.argsort(np.argsort(first_documents))[rows]
    order = np.argsort(rows, kind="stable")
    documents = documents[order]
    return Segments(documents, np.zeros_like(documents), sizes[documents], rows[order])


class Grid:
    """A number for each place of the packed rows, flat. Runs of segments and padding cover them."""

    def __init__(self, segments: Segments, length: int) -> None:
        self.segments = segments
        self._row_splits = np.searchsorted(segments.rows, np.arange(segments.num_rows + 1))
        padding = length - np.diff(splits_of(segments.sizes)[self._row_splits])
        self._run_sizes = np.insert(segments.sizes, self._row_splits[1:], padding)

    def _spread(self, numbers: np.ndarray, for_padding: int = 0) -> np.ndarray:
        """Repeat each segment's number over its places."""
        return np.insert(numbers, self._row_splits[1:], for_padding).repeat(self._run_sizes)

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """The first place of each segment. One run of padding follows each earlier row."""
        rows = self.segments.rows
        return splits_of(self._run_sizes)[np.arange(len(rows)) + rows]

    @functools.cached_property
    def segment_ids(self) -> np.ndarray:
        rows = self.segments.rows
        return self._spread((np.arange(len(rows)) - self._row_splits[rows] + 1).astype(np.int32))

    @functools.cached_property
    def positions(self) -> np.ndarray:
        # Past 2**31 places both terms wrap alike, so their difference is still right.
        starts = self._spread(self.starts.astype(np.int32))
        positions = np.arange(len(starts), dtype=np.int32)
        positions -= starts
        positions *= self.segment_ids != 0
        return positions

    def token_indices(self, splits: np.ndarray, for_padding: int) -> np.ndarray:
        """Return which token stands at each place, where `splits` bounds the documents."""
        first_tokens = splits[self.segments.documents] + self.segments.skipped
        indices = self._spread(first_tokens, for_padding)
        indices += self.positions
        return indices
