"""A source's documents in dense rows of one length.

One pass over the documents counts the rows. It keeps a few numbers for each fragment, so each read
works out its own segments again.
"""

import abc
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import concat_batches, make_batch
from tfxio_lite.conversion.codecs.protocol import codec_for
from tfxio_lite.errors import ArgumentError, DataError, LimitError, unknown_name, whole_number
from tfxio_lite.limits import MAX_CELL_BYTES
from tfxio_lite.metadata.layout import Layout, by_name
from tfxio_lite.metadata.meanings import Meaning, meaning_of, with_meanings
from tfxio_lite.sources.contract import Fragment
from tfxio_lite.sources.ranges import spans_between
from tfxio_lite.sources.source import Source
from tfxio_lite.tensors.specs import DenseSpec
from tfxio_lite.tensors.values import Dense, splits_of
from tfxio_lite.views.base import call_text
from tfxio_lite.views.packing import segments
from tfxio_lite.views.packing.documents import Tokens, aligned, by_tensor, packed_indices
from tfxio_lite.views.recut import Recut

_OVERFLOWS = ("error", "truncate", "drop")
_ADDED = ("segment_ids", "positions")
_MAX_LENGTH = MAX_CELL_BYTES // 8
# Whole documents are fitted in groups of at least this many rows. A group's last row may be nearly
# empty, which then wastes under 1%.
_GROUP_ROWS = 128


def packed(
    source: Source,
    names: str | Iterable[str],
    length: int,
    *,
    pad: object,
    eos: object,
    whole: bool,
    overflow: str,
    progress: bool | None,
) -> Source:
    """Check the arguments of `TFXIO.pack`, and return its source."""
    names = _checked_names(source, names)
    length = whole_number("length", length)
    if length > _MAX_LENGTH:
        raise LimitError(f"a length of {length:,} is past the limit of {_MAX_LENGTH:,}.")
    if overflow not in _OVERFLOWS:
        raise unknown_name("overflow", overflow, _OVERFLOWS)
    if overflow != "error" and not whole:
        raise ArgumentError(
            f"overflow={overflow!r} needs whole=True. Without it, a long document goes on in the "
            "next row."
        )
    pads, ends = by_tensor("pad", pad, names), by_tensor("eos", eos, names)
    tensors = [Tokens.of(source.layouts[name], pads, ends) for name in names]
    kind = Whole if whole else Joined
    view = kind(source.project(names), tensors, length, bool(ends), overflow, progress)
    return Source.of(view, view.layouts)


def _checked_names(source: Source, given: str | Iterable[str]) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not names or not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"pack needs a tensor's name or a list of names, not {given!r:.60}.")
    if unknown := [name for name in names if name not in source.layouts]:
        raise unknown_name("tensor", unknown[0], source.layouts)
    if taken := [name for name in names if [*names, *_ADDED].count(name) > 1]:
        raise ArgumentError(f"pack would give {taken[0]!r} twice. Rename it, or leave it out.")
    return names


class _Documents(NamedTuple):
    """The locator of a fragment: the parent's rows that it is packed from.

    Attributes:
        total: the sum of their sizes.
        skipped: how many tokens of the first one lie in earlier fragments.
    """

    start: int
    stop: int
    total: int
    skipped: int = 0


class Pack(Recut):
    def __init__(
        self,
        parent: Source,
        tensors: Sequence[Tokens],
        length: int,
        has_eos: bool,
        overflow: str,
        progress: bool | None,
    ) -> None:
        dtypes = {tensor.layout.name: tensor.layout.spec.dtype for tensor in tensors}
        dtypes |= dict.fromkeys(_ADDED, np.dtype(np.int32))
        self.layouts = by_name(
            Layout((name,), "dense", DenseSpec([None, length], dtype), (name,), null_free=True)
            for name, dtype in dtypes.items()
        )
        schema = pa.schema(
            (name, codec_for(layout).column_types()[0]) for name, layout in self.layouts.items()
        )
        meanings = {
            tensor.layout.name: Meaning(
                meaning_of(parent.schema.field(tensor.layout.values[0])).text
            )
            for tensor in tensors
        }
        super().__init__([parent], with_meanings(schema, meanings), call_text("pack", [parent]))
        self.recipe = [[tensor.recipe for tensor in tensors], length, has_eos, overflow]
        self._tensors, self._length, self._has_eos = tensors, length, has_eos
        self._overflow, self._progress = overflow, progress
        self._row_bytes = length * sum(dtype.itemsize for dtype in dtypes.values())

    @abc.abstractmethod
    def _groups(self, sizes: Iterable[np.ndarray]) -> Iterator[tuple[_Documents, int]]:
        """Yield each fragment's documents and number of rows, from the sizes of the parent's."""

    @abc.abstractmethod
    def _segments(self, sizes: np.ndarray, fragment: Fragment) -> segments.Segments: ...

    def _sizes(self, splits: np.ndarray) -> np.ndarray:
        """Return how many places each document takes."""
        return np.diff(splits) + self._has_eos

    @property
    def is_cheap_to_count(self) -> bool:
        return self.is_counted

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        def sizes_of(batch: pa.RecordBatch) -> np.ndarray:
            return self._sizes(aligned(self._tensors, batch)[0].row_splits)

        sizes = self.parents[0].map_batches(sizes_of, self._progress, "Packing")
        fragments, first_row = [], 0
        for documents, rows in self._groups(sizes):
            size = rows * self._row_bytes
            fragments.append(Fragment(self.description, first_row, rows, size, documents))
            first_row += rows
        self.is_counted = True
        return fragments

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        first, *others = self._tensors
        tensors = [first, *(tensor for tensor in others if tensor.layout.name in columns)]
        located: _Documents = fragment.locator
        batch = self._parent_rows(located, tensors)
        try:
            documents = aligned(tensors, batch)
            sizes = self._sizes(splits := documents[0].row_splits)
        except DataError as error:
            raise self.parents[0].located(error, located.start + (error.row or 0)) from None
        grid = segments.Grid(self._segments(sizes, fragment), self._length)
        if sizes.sum() != located.total or grid.segments.num_rows != fragment.num_rows:
            raise DataError(
                "the documents' lengths have changed since they were counted. A mapped function "
                "must give the same result each time; or write its result, and pack that.",
                origin=self.description,
            )
        indices = packed_indices(grid, splits, sizes, self._has_eos)
        flat: dict[str, Dense] = {"segment_ids": grid.segment_ids, "positions": grid.positions}
        for tensor, own in zip(tensors, documents, strict=True):
            flat[tensor.layout.name] = tensor.packed(own.values, indices)
        shape = (fragment.num_rows, self._length)
        arrays = [codec_for(self.layouts[n]).encode(flat[n].reshape(shape))[0] for n in columns]
        return make_batch(arrays, self.schema_of(columns), fragment.num_rows)

    def _parent_rows(self, documents: _Documents, tensors: Sequence[Tokens]) -> pa.RecordBatch:
        (parent,) = self.parents
        columns = list(dict.fromkeys(name for each in tensors for name in each.layout.columns))
        parts = []
        for index, start, stop in spans_between(parent.row_starts, documents.start, documents.stop):
            whole = parent.fragments[index]
            if 2 * (stop - start) > whole.num_rows:
                parts.append(parent.read(whole, columns).slice(start, stop - start))
            else:  # The end of a last row is not worth tokenising a whole fragment for.
                parts.append(parent.take(whole, np.arange(start, stop), columns))
        return concat_batches(parts, parts[0].schema)

    def locate(self, fragment: Fragment, row: int, column: str) -> tuple[str, int]:
        return fragment.path, fragment.first_row + row


class Joined(Pack):
    """A fragment has the rows that begin in one of the parent's. Its last row may reach further."""

    kind = "pack"

    def _groups(self, sizes: Iterable[np.ndarray]) -> Iterator[tuple[_Documents, int]]:
        # Tokens and documents are numbered through the whole parent. A fragment is open from its
        # first token, `cut`, until a later one begins.
        length, tokens, documents = self._length, 0, 0
        cut = start = start_token = 0
        for part in sizes:
            edges = splits_of(part) + tokens
            next_cut = max(-(-tokens // length) * length, cut + length)
            if next_cut < edges[-1]:
                holder = int(np.searchsorted(edges, next_cut, side="right")) - 1
                stop = holder + int(edges[holder] < next_cut)
                total = int(edges[stop]) - start_token
                located = _Documents(start, documents + stop, total, cut - start_token)
                yield located, (next_cut - cut) // length
                cut, start, start_token = next_cut, documents + holder, int(edges[holder])
            tokens, documents = int(edges[-1]), documents + len(part)
        if tokens:
            located = _Documents(start, documents, tokens - start_token, cut - start_token)
            yield located, -(-(tokens - cut) // length)

    def _segments(self, sizes: np.ndarray, fragment: Fragment) -> segments.Segments:
        return segments.joined(sizes, self._length, fragment.locator.skipped, fragment.num_rows)


class Whole(Pack):
    """A fragment has the documents of one of the parent's, or of several small ones."""

    kind = "pack whole"

    def _sizes(self, splits: np.ndarray) -> np.ndarray:
        sizes = super()._sizes(splits)
        is_long = sizes > self._length
        if self._overflow == "error" and is_long.any():
            row = int(is_long.argmax())
            raise DataError(
                f"its length is {sizes[row]}{' with its eos' * self._has_eos}, past the limit of "
                f'{self._length}. Raise the length, or pass overflow="truncate" or "drop".',
                self._tensors[0].layout.name,
                row,
            )
        return np.where(is_long, self._length if self._overflow == "truncate" else 0, sizes)

    def _groups(self, sizes: Iterable[np.ndarray]) -> Iterator[tuple[_Documents, int]]:
        start = 0
        for group in _joined_until(sizes, _GROUP_ROWS * self._length):
            located = _Documents(start, start + len(group), int(group.sum()))
            yield located, segments.whole(group, self._length).num_rows
            start += len(group)

    def _segments(self, sizes: np.ndarray, fragment: Fragment) -> segments.Segments:
        return segments.whole(sizes, self._length)


def _joined_until(parts: Iterable[np.ndarray], least_total: int) -> Iterator[np.ndarray]:
    held: list[np.ndarray] = []
    total = 0
    for part in parts:
        held.append(part)
        total += int(part.sum())
        if total >= least_total:
            yield np.concatenate(held)
            held, total = [], 0
    if total:
        yield np.concatenate(held)
