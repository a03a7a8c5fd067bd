"""A source's documents in dense rows of one length.

One pass over the documents counts the rows. It keeps only their sizes, mostly in two bytes each,
from which each read works out its own segments.
"""

import abc
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import concat_batches, empty_batch, make_batch
from tfxio_lite.arrow.gather import take_rows
from tfxio_lite.conversion.codecs.protocol import codec_for
from tfxio_lite.errors import ArgumentError, DataError, LimitError, unknown_name, whole_number
from tfxio_lite.limits import MAX_CELL_BYTES
from tfxio_lite.metadata.layout import Layout, by_name
from tfxio_lite.metadata.meanings import Meaning, meaning_of, with_meanings
from tfxio_lite.sources.contract import Fragment
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.filesystems import Fetch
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
# From this share of a fragment's rows on, reading it whole is quicker than fetching each row.
_NEARLY_ALL = 0.9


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
        skipped: how many tokens of the first one lie in earlier fragments.
    """

    start: int
    stop: int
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
    def _counted_sizes(self) -> np.ndarray:
        """The size of each of the parent's documents."""

        def sizes_of(batch: pa.RecordBatch) -> np.ndarray:
            sizes = self._sizes(aligned(self._tensors, batch)[0].row_splits)
            return sizes.astype(np.min_scalar_type(sizes.max()))

        parts = self.parents[0].map_batches(sizes_of, self._progress, "Packing")
        return np.concatenate([np.empty(0, np.uint8), *parts])

    def _sizes_between(self, start: int, stop: int) -> np.ndarray:
        return self._counted_sizes[start:stop].astype(np.int64)

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        bounds = itertools.pairwise(self.parents[0].row_starts.tolist())
        fragments, first_row = [], 0
        for documents, rows in self._groups(itertools.starmap(self._sizes_between, bounds)):
            size = rows * self._row_bytes
            fragments.append(Fragment(self.description, first_row, rows, size, documents))
            first_row += rows
        self.is_counted = True
        return fragments

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        return self.take(fragment, np.arange(fragment.num_rows), columns)

    def take(self, fragment: Fragment, rows: np.ndarray, columns: Sequence[str]) -> pa.RecordBatch:
        """Only the documents of these rows are asked of the parent, which may have to tokenise."""
        start, stop, _ = fragment.locator
        distinct = np.unique(rows)
        chosen = self._segments(self._sizes_between(start, stop), fragment).in_rows(distinct)
        documents, places = np.unique(chosen.documents, return_inverse=True)
        if not len(documents):
            return empty_batch(self.schema_of(columns))
        grid = segments.Grid(chosen._replace(documents=places), self._length)
        flat: dict[str, Dense] = {"segment_ids": grid.segment_ids, "positions": grid.positions}
        if tensors := [tensor for tensor in self._tensors if tensor.layout.name in columns]:
            flat |= self._tokens(tensors, start + documents, grid)
        shape = (len(distinct), self._length)
        arrays = [codec_for(self.layouts[n]).encode(flat[n].reshape(shape))[0] for n in columns]
        batch = make_batch(arrays, self.schema_of(columns), len(distinct))
        return (
            batch if len(rows) == len(distinct) else take_rows(batch, distinct.searchsorted(rows))
        )

    def fetches(
        self, fragment: Fragment, columns: Sequence[str], rows: np.ndarray | None = None
    ) -> Sequence[Fetch]:
        start, stop, _ = fragment.locator
        tensors = [tensor for tensor in self._tensors if tensor.layout.name in columns]
        needed = list(dict.fromkeys(name for each in tensors for name in each.layout.columns))
        return self.readers[0].fetches(start, stop, needed) if needed else ()

    def _tokens(
        self, tensors: Sequence[Tokens], documents: np.ndarray, grid: segments.Grid
    ) -> dict[str, Dense]:
        """Return each tensor's tokens at each place of the grid, from these rows of the parent."""
        batch = self._parent_rows(documents, tensors)
        try:
            found = aligned(tensors, batch)
            sizes = self._sizes(splits := found[0].row_splits)
            if (differs := sizes != self._counted_sizes[documents]).any():
                raise DataError(
                    "its length has changed since it was counted. A mapped function must give "
                    "the same result each time; or write its result, and pack that.",
                    tensors[0].layout.name,
                    int(differs.argmax()),
                )
        except DataError as error:
            raise self.parents[0].located(error, int(documents[error.row or 0])) from None
        indices = packed_indices(grid, splits, sizes, self._has_eos)
        return {
            tensor.layout.name: tensor.packed(own.values, indices)
            for tensor, own in zip(tensors, found, strict=True)
        }

    def _parent_rows(self, rows: np.ndarray, tensors: Sequence[Tokens]) -> pa.RecordBatch:
        (parent,) = self.parents
        columns = list(dict.fromkeys(name for each in tensors for name in each.layout.columns))
        edges, parts = rows.searchsorted(parent.row_starts), []
        for index in np.flatnonzero(np.diff(edges)).tolist():
            whole = parent.fragments[index]
            wanted = rows[edges[index] : edges[index + 1]] - parent.row_starts[index]
            if len(wanted) >= _NEARLY_ALL * whole.num_rows:
                parts.append(take_rows(parent.read(whole, columns), wanted))
            else:
                parts.append(parent.take(whole, wanted, columns))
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
                located = _Documents(start, documents + stop, cut - start_token)
                yield located, (next_cut - cut) // length
                cut, start, start_token = next_cut, documents + holder, int(edges[holder])
            tokens, documents = int(edges[-1]), documents + len(part)
        if tokens:
            located = _Documents(start, documents, cut - start_token)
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
            located = _Documents(start, start + len(group))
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
