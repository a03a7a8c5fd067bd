"""The part of a pass that falls to one of a DataLoader's processes.

A DataLoader asks its processes for a batch in turn, so each makes every n-th batch of the pass. It
works out which rows those hold, and asks the source for them alone.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from tfxio_lite.arrow.pools import Picked, RowPool
from tfxio_lite.backends.torch_workers import Turn
from tfxio_lite.loader.order import Windows
from tfxio_lite.loader.passes import Pass
from tfxio_lite.loader.stream import HELD_BYTES, LARGE_ROW_BYTES, RowStream
from tfxio_lite.sources.ahead import Want
from tfxio_lite.sources.cache import Cache
from tfxio_lite.sources.ranges import spans_between
from tfxio_lite.storage.filesystems import Fetch


def in_turn(whole: Pass, turn: Turn) -> Pass:
    """Return the pass over the batches that this process makes."""
    if turn.processes == 1:
        return whole
    fields = {field.name: getattr(whole, field.name) for field in dataclasses.fields(whole)}
    fields["plan"] = dataclasses.replace(whole.plan, block_rows=whole.plan.batch_size)
    return _TurnPass(**fields, turn=turn)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _TurnPass(Pass):
    """Each block is one batch."""

    turn: Turn

    def _stream(self) -> RowStream:
        # Bucketing must see all of a window's rows to know which are in a batch.
        # A stream that decodes media takes only each batch's rows as it is.
        if self.sort_keys is not None or self.source.format.decodes_media:
            return super()._stream()
        return _OwnRowStream(self)

    def _blocks(self) -> Iterable[range]:
        own = itertools.islice(
            itertools.count(), self.turn.first, self.plan.blocks, self.turn.processes
        )
        return map(self.plan.block, own)

    def owns(self, epoch: int, positions: np.ndarray) -> np.ndarray:
        """Return which of these positions in an epoch lie in this process's batches."""
        plan = self.plan
        first_batch = (epoch - plan.first_epoch) * plan.epoch_batches - plan.skipped
        batches = first_batch + positions // plan.batch_size
        return (batches >= 0) & (batches % self.turn.processes == self.turn.first)


class _Wanted(NamedTuple):
    """The process's rows in one stretch of an epoch.

    Attributes:
        positions: theirs in the epoch, rising.
        ranks: for each position, the place of its row among all those in `rows`.
        rows: by fragment, rising.
    """

    positions: np.ndarray
    ranks: np.ndarray
    rows: dict[int, np.ndarray]


class _OwnRowStream(RowStream):
    """Serves only the process's own positions, and holds one stretch of them at a time.

    A stretch is a fragment's rows or, when shuffled, a window's. So a fragment is asked about once.
    """

    def __init__(self, reading: _TurnPass) -> None:
        source, order = reading.source, reading.order
        super().__init__(source, order)
        self._owns = reading.owns
        self._first_row = order.share(source.num_rows).start
        self._windows = Windows(source.fragments, order) if order.shuffle else None
        self._edges = self._stretch_edges(reading.turn.processes)
        self._window_rows = functools.lru_cache(2)(self._arrange)
        self._wanted = functools.lru_cache(8)(self._find_wanted)
        self._taken: Cache[tuple[int, int, int], RowPool] = Cache()
        self._held: Cache[tuple[int, int], RowPool] = Cache()
        self._caches += [self._taken, self._held]

    def _stretch_edges(self, processes: int) -> np.ndarray:
        source, size = self._source, self._epoch_rows
        if self._windows is None:
            return np.unique((source.row_starts - self._first_row).clip(0, size))
        edges = np.unique(self._windows.starts.clip(0, size))
        row_bytes = source.num_bytes // max(source.num_rows, 1)
        if row_bytes < LARGE_ROW_BYTES:
            return edges
        most_rows = max(HELD_BYTES // row_bytes, 1) * processes
        return np.union1d(edges, np.arange(0, size, most_rows))

    def _read(self, epoch: int, start: int, stop: int) -> list[Picked]:
        parts = []
        for stretch, first, last in spans_between(self._edges, start, stop):
            wanted, base = self._wanted(epoch, stretch), int(self._edges[stretch])
            low, high = wanted.positions.searchsorted([base + first, base + last])
            parts.append(self._pool_of(epoch, stretch).pick(wanted.ranks[low:high]))
            count = len(wanted.positions)
            self._take_ahead(epoch, stretch + 1, low / count, high / count)
        return parts

    def _pool_of(self, epoch: int, stretch: int) -> RowPool:
        def build(key: tuple[int, int]) -> RowPool:
            pools = self._taken.get(self._needed_until(*key), self._take)
            return RowPool([part for pool in pools for part in pool.parts], self._forms)

        if (epoch, stretch) not in self._held:  # Every thread that waits helps to take the rows.
            self._taken.start(self._needed_until(epoch, stretch), self._take)
        return self._held.get({(epoch, stretch): self._end_of(epoch, stretch)}, build)[0]

    def _take_ahead(self, epoch: int, stretch: int, start: float, stop: float) -> None:
        """Take a fraction of the next stretch, so that the work is spread evenly."""
        if stretch < len(self._edges) - 1:
            needed = list(self._needed_until(epoch, stretch).items())
            share = needed[int(start * len(needed)) : int(stop * len(needed))]
            self._taken.start(dict(share), self._take)

    def _end_of(self, epoch: int, stretch: int) -> int:
        return epoch * self._epoch_rows + int(self._edges[stretch + 1])

    def _needed_until(self, epoch: int, stretch: int) -> dict[tuple[int, int, int], int]:
        end = self._end_of(epoch, stretch)
        return {(epoch, stretch, fragment): end for fragment in self._wanted(epoch, stretch).rows}

    def _take(self, key: tuple[int, int, int]) -> RowPool:
        epoch, stretch, fragment = key
        rows = self._wanted(epoch, stretch).rows[fragment]
        with self._ahead.reading(fragment, epoch=epoch):
            return RowPool([self._source.take(self._source.fragments[fragment], rows)], self._forms)

    def _coming(self, epoch: int, position: int) -> Iterator[Want]:
        first = int(self._edges.searchsorted(position, "right")) - 1
        if self._windows is None:  # A stretch is a fragment.
            for stretch, want in enumerate(self._in_order_from(epoch, position), first):
                yield want._replace(stretch=stretch)
            return
        # The next stretch is taken while this one is read, so the third is the one to fetch.
        for stretch in range(first, min(first + 3, len(self._edges) - 1)):
            yield from (Want(each, epoch, stretch) for each in self._wanted(epoch, stretch).rows)

    def _fetches(self, want: Want) -> Sequence[Fetch]:
        find = self._find_wanted if self._windows is None else self._wanted
        rows = find(want.epoch, cast(int, want.stretch)).rows.get(want.fragment)
        return () if rows is None else self._source.fetches(want.fragment, rows)

    def _find_wanted(self, epoch: int, stretch: int) -> _Wanted:
        start, stop = self._edges[stretch : stretch + 2].tolist()
        own = np.flatnonzero(self._owns(epoch, np.arange(start, stop)))
        rising, ranks = np.unique(self._source_rows(epoch, start, stop)[own], return_inverse=True)
        row_starts = self._source.row_starts
        fragments, firsts = np.unique(row_starts.searchsorted(rising, "right") - 1, True)
        runs = zip(fragments.tolist(), np.split(rising, firsts)[1:], strict=True)
        return _Wanted(start + own, ranks, {each: run - row_starts[each] for each, run in runs})

    def _source_rows(self, epoch: int, start: int, stop: int) -> np.ndarray:
        """Return the source's rows at these positions, which lie in one stretch."""
        if self._windows is None:
            return np.arange(start, stop) + self._first_row
        ((window, first, last),) = spans_between(self._windows.starts, start, stop)
        return self._window_rows(self._windows, epoch, window)[first:last]

    def _arrange(self, windows: Windows, epoch: int, window: int) -> np.ndarray:
        spans, row_starts = (
            windows.spans(windows.fragment_order(epoch), window),
            self._source.row_starts,
        )
        rows = [np.arange(start, stop) + row_starts[fragment] for fragment, start, stop in spans]
        return np.concatenate(rows)[windows.arrange(epoch, window, None)]

    def _source_row(self, epoch: int, position: int) -> int:
        return int(self._source_rows(epoch, position, position + 1)[0])
