"""One worker's rows, epoch after epoch, readable at any position.

A position counts the worker's rows from the start of epoch 0.
"""

import abc
import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.gather import take_rows, to_batch
from tfxio_lite.arrow.pools import Forms, Picked, RowPool
from tfxio_lite.errors import DataError
from tfxio_lite.loader.frontier import Frontier
from tfxio_lite.loader.order import Order, Windows
from tfxio_lite.sources.ahead import MOST_DEPTH, ReadAhead, Want
from tfxio_lite.sources.cache import Cache
from tfxio_lite.sources.contract import Selection
from tfxio_lite.sources.ranges import Span, spans_between
from tfxio_lite.sources.source import Source
from tfxio_lite.sources.take import take_rising
from tfxio_lite.storage.filesystems import Fetch
from tfxio_lite.views.decoding.holding import Holder, holding

SortKeys = Callable[[pa.RecordBatch], np.ndarray]

# Of large rows, this much is held at once. Less would have each fragment decoded more often.
HELD_BYTES = 256 << 20
# Smaller rows are held whole: a window of them fits in memory, and a fragment holds too many.
LARGE_ROW_BYTES = 256 << 10


def open_stream(source: Source, order: Order, sort_keys: SortKeys | None = None) -> "RowStream":
    if source.format.decodes_media:
        return _DecodingStream(source, order, sort_keys)
    if not order.shuffle and sort_keys is None:
        return _OrderedStream(source, order)
    windows = Windows(source.fragments, order)
    if held_rows := _rows_to_hold(source, windows):
        return _LargeRowStream(source, order, windows, sort_keys, held_rows)
    return _PooledStream(source, order, windows, sort_keys)


def _rows_to_hold(source: Source, windows: Windows) -> int | None:
    """Return how many of a window's rows to hold at once, or None for all of them."""
    size = source.num_bytes
    row_bytes = size // max(source.num_rows, 1)
    # Fragments that are themselves that large take more memory to decode again than to keep.
    if row_bytes < LARGE_ROW_BYTES or 2 * size // len(source.fragments) > HELD_BYTES:
        return None
    pool = windows.spans(windows.fragment_order(0), 0)
    held_rows = HELD_BYTES // row_bytes
    return held_rows if sum(span.stop - span.start for span in pool) > held_rows else None


class RowStream(abc.ABC):
    """Serves one pass. Several threads may read at once, in roughly rising order.

    Attributes:
        end_epoch: the epoch before which the pass ends, if it does. Nothing is fetched from there.
    """

    end_epoch: int | None = None

    def __init__(self, source: Source, order: Order) -> None:
        self._source, self.order = source, order
        self._epoch_rows = order.worker_rows(source.num_rows)
        self._forms = Forms(source.schema)
        self._fragments: Cache[int, RowPool] = Cache()
        self._caches: list[Cache] = [self._fragments]
        self.frontier = Frontier()
        own = weakref.proxy(self)  # Dropping the stream cancels what it fetches ahead.
        self._ahead = ReadAhead(lambda want: own._fetches(want), source.format.is_remote)
        self._announcing = threading.Lock()

    def read(self, rows: range) -> list[pa.RecordBatch]:
        """Return the rows at these positions, in parts."""
        return [*map(to_batch, self.pick(rows))]

    def pick(self, rows: range) -> list[Picked]:
        """Decode the rows at these positions, and leave them where they are."""
        self.frontier.begin(rows)
        try:
            if self._ahead.is_on:
                self._announce()
            return [part for piece in self._by_epoch(rows) for part in self._read(*piece)]
        finally:
            passed = self.frontier.finish(rows)
            for cache in self._caches:
                cache.pass_to(passed)

    def located(self, error: DataError, position: int) -> DataError:
        """Return the error, naming the file and row that stand at a position."""
        return self._source.located(error, self._source_row(*self.epoch_and_position(position)))

    def epoch_and_position(self, position: int) -> tuple[int, int]:
        """Return a position's epoch, and its place among the worker's rows of that epoch."""
        return divmod(position, self._epoch_rows)

    def _by_epoch(self, rows: range) -> Iterator[tuple[int, int, int]]:
        size = self._epoch_rows
        for epoch in range(rows.start // size, (rows.stop - 1) // size + 1):
            yield epoch, max(rows.start - epoch * size, 0), min(rows.stop - epoch * size, size)

    def _announce(self) -> None:
        """Say which fragments come, from the earliest position that is still needed."""
        with self._announcing:
            epoch, position = self.epoch_and_position(self.frontier.passed)
            wants = list(self._coming(epoch, position))
            is_near_end = len(self._source.fragments) * (self._epoch_rows - position) < (
                MOST_DEPTH * self._source.num_rows
            )
            if is_near_end and epoch + 1 != self.end_epoch:
                wants += self._coming(epoch + 1, 0)
            self._ahead.expect(wants)

    def _fetches(self, want: Want) -> Sequence[Fetch]:
        return self._source.fetches(want.fragment)

    def _in_order_from(self, epoch: int, position: int) -> Iterator[Want]:
        first = self.order.share(self._source.num_rows).start
        rows = [first + position, first + self._epoch_rows - 1]
        start, last = (self._source.row_starts.searchsorted(rows, "right") - 1).tolist()
        return (Want(each, epoch) for each in range(start, last + 1)[: 2 * MOST_DEPTH])

    def _decode(self, fragment: int) -> pa.RecordBatch:
        with self._ahead.reading(fragment):
            return self._source.read(self._source.fragments[fragment])

    def _pool(self, fragment: int) -> RowPool:
        return RowPool([self._decode(fragment)], self._forms)

    def _pools(self, needed_until: dict[int, int]) -> dict[int, RowPool]:
        return dict(zip(needed_until, self._fragments.get(needed_until, self._pool), strict=True))

    @abc.abstractmethod
    def _read(self, epoch: int, start: int, stop: int) -> list[Picked]: ...

    @abc.abstractmethod
    def _coming(self, epoch: int, position: int) -> Iterator[Want]:
        """Yield an epoch's next reads from a position on, as far as is worth fetching ahead."""

    @abc.abstractmethod
    def _source_row(self, epoch: int, position: int) -> int: ...


class _OrderedStream(RowStream):
    def __init__(self, source: Source, order: Order) -> None:
        super().__init__(source, order)
        self._first_row = order.share(source.num_rows).start
        self._gives_new_buffers = source.format.gives_new_buffers

    def _read(self, epoch: int, start: int, stop: int) -> list[Picked]:
        row_starts, first = self._source.row_starts, self._first_row
        spans = spans_between(row_starts, first + start, first + stop)
        if len(spans) == 1 and self._is_whole(spans[0]):  # No other block wants it: no cache.
            pool = self._pool(spans[0].fragment)
            return [pool.given_away() if self._gives_new_buffers else self._picked(pool, spans[0])]
        base, size = epoch * self._epoch_rows, self._epoch_rows
        ends = {span.fragment: int(row_starts[span.fragment + 1]) - first for span in spans}
        pools = self._pools({key: base + min(end, size) for key, end in ends.items()})
        return [self._picked(pools[span.fragment], span) for span in spans]

    def _is_whole(self, span: Span) -> bool:
        rows = self._source.fragments[span.fragment].num_rows
        return span.stop - span.start == rows and self._selection(span.fragment) is None

    def _selection(self, fragment: int) -> Selection | None:
        return self._source.format.selection(self._source.fragments[fragment])

    def _decode(self, fragment: int) -> pa.RecordBatch:
        """A filter's rows stay among the others until they are picked, which saves a copy."""
        if (selection := self._selection(fragment)) is None:
            return super()._decode(fragment)
        with self._ahead.reading(fragment):
            return self._source.read_whole(selection)

    def _coming(self, epoch: int, position: int) -> Iterator[Want]:
        return self._in_order_from(epoch, position)

    def _fetches(self, want: Want) -> Sequence[Fetch]:
        if (selection := self._selection(want.fragment)) is None:
            return super()._fetches(want)
        return selection.format.fetches(selection.whole, self._source.columns)

    def _picked(self, pool: RowPool, span: Span) -> Picked:
        if (selection := self._selection(span.fragment)) is None:
            return pool.stretch(span.start, span.stop)
        return pool.pick(selection.rows[span.start : span.stop])

    def _source_row(self, epoch: int, position: int) -> int:
        return self._first_row + position


class _WindowedStream(RowStream):
    """Rows that are shuffled or sorted within each window."""

    def __init__(
        self, source: Source, order: Order, windows: Windows, sort_keys: SortKeys | None
    ) -> None:
        super().__init__(source, order)
        self._windows, self._sort_keys = windows, sort_keys
        fragment_order = functools.lru_cache(2)(windows.fragment_order)
        self._spans = functools.lru_cache(32)(
            lambda epoch, window: windows.spans(fragment_order(epoch), window)
        )

    def _position(self, epoch: int, window: int) -> int:
        return epoch * self._epoch_rows + min(int(self._windows.starts[window]), self._epoch_rows)

    def _coming(self, epoch: int, position: int) -> Iterator[Want]:
        first = int(self._windows.starts.searchsorted(position, "right")) - 1
        later = (
            Want(span.fragment, epoch)
            for window in range(first + 2, self._windows.count)
            for span in self._spans(epoch, window)
        )
        # The next window is decoded while this one is read.
        for window in range(first, min(first + 2, self._windows.count)):
            yield from (Want(span.fragment, epoch) for span in self._spans(epoch, window))
        yield from itertools.islice(later, 2 * MOST_DEPTH)

    def _keys_of(self, span: Span, part: pa.RecordBatch) -> np.ndarray:
        try:
            return self._sort_keys(part)  # type: ignore[misc]
        except DataError as error:
            first_row = int(self._source.row_starts[span.fragment]) + span.start
            raise self._source.located(error, first_row + (error.row or 0)) from None


class _Window(NamedTuple):
    """The rows that a window holds, and the order in which they are handed out."""

    pool: RowPool
    rows: np.ndarray


class _PooledStream(_WindowedStream):
    """Holds all the rows of a window, so that each fragment is decoded about once."""

    def __init__(
        self, source: Source, order: Order, windows: Windows, sort_keys: SortKeys | None
    ) -> None:
        super().__init__(source, order, windows, sort_keys)
        self._held: Cache[tuple[int, int], _Window] = Cache()
        self._caches.append(self._held)

    def _read(self, epoch: int, start: int, stop: int) -> list[Picked]:
        parts = []
        for window, first, last in spans_between(self._windows.starts, start, stop):
            held = self._window(epoch, window)
            parts.append(held.pool.pick(held.rows[first:last]))
            self._decode_ahead(epoch, window + 1, first / len(held.rows), last / len(held.rows))
        return parts

    def _needed_until(self, epoch: int, window: int) -> dict[int, int]:
        """A fragment is needed until the last pool that has rows of it is built."""
        needed = {s.fragment: self._position(epoch, window) + 1 for s in self._spans(epoch, window)}
        if window + 1 < self._windows.count:
            for span in self._spans(epoch, window + 1):
                if span.fragment in needed:
                    needed[span.fragment] = self._position(epoch, window + 1) + 1
        return needed

    def _window(self, epoch: int, window: int) -> _Window:
        if (epoch, window) not in self._held:
            # Every thread that waits for the pool helps to decode it.
            self._fragments.start(self._needed_until(epoch, window), self._pool)
        end = self._position(epoch, window + 1)
        return self._held.get({(epoch, window): end}, lambda key: self._build(*key))[0]

    def _build(self, epoch: int, window: int) -> _Window:
        spans = self._spans(epoch, window)
        pools = self._pools(self._needed_until(epoch, window))
        parts = [to_batch(pools[fragment].stretch(start, stop)) for fragment, start, stop in spans]
        keys = None
        if self._sort_keys is not None:
            keys = np.concatenate([*map(self._keys_of, spans, parts)])
        return _Window(RowPool(parts, self._forms), self._windows.arrange(epoch, window, keys))

    def _decode_ahead(self, epoch: int, window: int, start: float, stop: float) -> None:
        """Decode a fraction of the next window, so that the work is spread evenly."""
        if window < self._windows.count:
            needed = list(self._needed_until(epoch, window).items())
            share = needed[int(start * len(needed)) : int(stop * len(needed))]
            if (epoch, window) not in self._held:
                self._fragments.start(dict(share), self._pool)

    def _source_row(self, epoch: int, position: int) -> int:
        ((window, offset, _),) = spans_between(self._windows.starts, position, position + 1)
        row = int(self._window(epoch, window).rows[offset])
        spans = self._spans(epoch, window)
        starts = np.cumsum([0, *(span.stop - span.start for span in spans)])
        ((index, offset, _),) = spans_between(starts, row, row + 1)
        return int(self._source.row_starts[spans[index].fragment]) + spans[index].start + offset


class _Places(NamedTuple):
    """For each position in a window, the fragment that its row lies in, and its row there."""

    fragments: np.ndarray
    rows: np.ndarray


class _LargeRowStream(_WindowedStream):
    """The same order, for windows too large to hold. They are read one stretch at a time.

    A fragment is decoded once for each stretch that has rows of it, and only those are kept.
    """

    def __init__(
        self,
        source: Source,
        order: Order,
        windows: Windows,
        sort_keys: SortKeys | None,
        stretch_rows: int,
    ) -> None:
        super().__init__(source, order, windows, sort_keys)
        self._stretch_rows = stretch_rows
        self._places: Cache[tuple[int, int], _Places] = Cache()
        # By the position at which a stretch starts, and the fragment.
        self._kept: Cache[tuple[int, int], RowPool] = Cache()
        self._caches += [self._places, self._kept]

    def _read(self, epoch: int, start: int, stop: int) -> list[Picked]:
        parts, size = [], self._stretch_rows
        for window, first, last in spans_between(self._windows.starts, start, stop):
            places, base = self._places_in(epoch, window), self._position(epoch, window)
            for low in range(first - first % size, last, size):
                stretch = _Places(*(array[low : low + size] for array in places))
                wanted = range(max(first - low, 0), min(last - low, size))
                parts += self._rows_of(stretch, base + low, wanted)
        return parts

    def _coming(self, epoch: int, position: int) -> Iterator[Want]:
        """Each stretch reads its fragments anew. Sorting reads them first, in the usual order."""
        if self._sort_keys is not None:
            yield from super()._coming(epoch, position)
            return
        ((window, first, _),) = spans_between(self._windows.starts, position, position + 1)
        fragments, size = self._places_in(epoch, window).fragments, self._stretch_rows
        for low in range(first - first % size, len(fragments), size)[:MOST_DEPTH]:
            used = dict.fromkeys(fragments[low : low + size].tolist())
            yield from (Want(each, epoch, (window, low)) for each in used)

    def _rows_of(self, stretch: _Places, position: int, wanted: range) -> list[Picked]:
        """Pick each wanted row on its own. A loop costs little beside copying such rows."""
        fragments = stretch.fragments[wanted.start : wanted.stop].tolist()
        uses = {each: np.flatnonzero(stretch.fragments == each) for each in fragments}

        def keep(key: tuple[int, int]) -> RowPool:
            _, fragment = key
            rows = take_rows(self._decode(fragment), stretch.rows[uses[fragment]])
            return RowPool([rows], self._forms)

        needed_until = {(position, each): position + int(at[-1]) + 1 for each, at in uses.items()}
        kept = dict(zip(uses, self._kept.get(needed_until, keep), strict=True))
        rows = map(int, map(np.searchsorted, map(uses.__getitem__, fragments), wanted))
        return [kept[each].stretch(row, row + 1) for each, row in zip(fragments, rows, strict=True)]

    def _places_in(self, epoch: int, window: int) -> _Places:
        end = self._position(epoch, window + 1)
        return self._places.get({(epoch, window): end}, lambda key: self._arrange(*key))[0]

    def _arrange(self, epoch: int, window: int) -> _Places:
        spans, keys = self._spans(epoch, window), None
        if self._sort_keys is not None:
            parts = (self._decode(index).slice(start, stop - start) for index, start, stop in spans)
            keys = np.concatenate([*map(self._keys_of, spans, parts)])
        arranged = self._windows.arrange(epoch, window, keys)
        fragments = np.concatenate([np.full(stop - start, index) for index, start, stop in spans])
        rows = np.concatenate([np.arange(span.start, span.stop) for span in spans])
        return _Places(fragments[arranged], rows[arranged])

    def _source_row(self, epoch: int, position: int) -> int:
        ((window, offset, _),) = spans_between(self._windows.starts, position, position + 1)
        fragments, rows = self._places_in(epoch, window)
        return int(self._source.row_starts[fragments[offset]] + rows[offset])


class _DecodingStream(_LargeRowStream):
    """The same order again, for images and audio. Each block takes and decodes only its own rows.

    What has to be read to get at them is held while it is still encoded.
    """

    def __init__(self, source: Source, order: Order, sort_keys: SortKeys | None) -> None:
        super().__init__(source, order, Windows(source.fragments, order), sort_keys, 1)
        self._is_in_order = not order.shuffle and sort_keys is None
        self._first_row = order.share(source.num_rows).start
        self._holder, self._lock = Holder(), threading.Lock()
        self._holding = holding(source, self._holder)
        self._caches.append(self._holder.cache)

    def _read(self, epoch: int, start: int, stop: int) -> list[Picked]:
        rows = self._source_rows(epoch, start, stop)
        with self._lock:
            self._holder.until = max(self._holder.until, self._held_until(epoch, stop - 1))
        rising, ranks = np.unique(rows, return_inverse=True)
        fragments = np.unique(self._source.row_starts.searchsorted(rising, "right") - 1)
        with self._ahead.reading(*fragments.tolist(), epoch=epoch):
            return [RowPool(take_rising(self._holding, rising), self._forms).pick(ranks)]

    def _coming(self, epoch: int, position: int) -> Iterator[Want]:
        if self._is_in_order:
            return self._in_order_from(epoch, position)
        return _WindowedStream._coming(self, epoch, position)

    def _held_until(self, epoch: int, position: int) -> int:
        """Return the end of the window, or else of the fragment, that a position lies in."""
        ends = self._windows.starts
        if self._is_in_order:
            ends = self._source.row_starts - self._first_row
        end = int(ends[ends.searchsorted(position, "right")])
        return epoch * self._epoch_rows + min(end, self._epoch_rows)

    def _source_rows(self, epoch: int, start: int, stop: int) -> np.ndarray:
        if self._is_in_order:
            return np.arange(start, stop) + self._first_row
        parts = []
        for window, first, last in spans_between(self._windows.starts, start, stop):
            fragments, rows = self._places_in(epoch, window)
            parts.append(self._source.row_starts[fragments[first:last]] + rows[first:last])
        return np.concatenate(parts)

    def _source_row(self, epoch: int, position: int) -> int:
        return int(self._source_rows(epoch, position, position + 1)[0])
