"""Which row comes when: a pure function of the fragments' sizes, the settings and the epoch.

A shuffled epoch permutes the fragments and cuts that sequence into a few *lanes*. Every global
batch takes a fixed run of its slots from each lane, so a worker, which owns a run of slots, decodes
only its own lanes, and the batches do not depend on the number of workers. Lanes advance together,
one *window* at a time, and rows are permuted within a lane's window.

There are two versions. The first mixes 16 fragments over all lanes, which leaves two to each of
eight workers. The second mixes about as many within each lane. That takes eight times the memory
where one worker reads all lanes, so only many workers choose it by themselves.

Saved loader states rely on both, constants included: a change here is a new state version.
"""

import dataclasses
from collections.abc import Sequence
from typing import SupportsIndex

import numpy as np

from tfxio_lite.errors import ArgumentError
from tfxio_lite.sources.contract import Fragment
from tfxio_lite.sources.fragments import bytes_of, rows_of
from tfxio_lite.sources.permutation import permutation
from tfxio_lite.sources.ranges import Span, spans_between
from tfxio_lite.tensors.values import splits_of

# More workers than lanes share a lane, and each of them decodes it.
_MAX_LANES = 8
# Sixteen fragments drawn from ten sorted classes hold eight of them on average.
_WINDOW_FRAGMENTS = 16
# Fewer fragments are mixed where they are this large, as other writers' can be.
_WINDOW_BYTES = 1 << 30
# In version 2, a lane mixes this many fragments or up to twice as many. Thirteen hold 7.5 classes.
_LANE_FRAGMENTS = 13
_LANE_BYTES = 256 << 20
# A batch of fewer rows, or a lane with room for fewer fragments, would gain little from version 2.
_LEAST_WIDE_BATCH, _LEAST_LANE_FRAGMENTS = 8, 4


@dataclasses.dataclass(frozen=True)
class Order:
    """The settings that decide which rows one worker gets, and when."""

    batch_size: int
    shuffle: bool = False
    seed: int = 0
    shuffle_buffer_size: int = 10_000
    worker: int = 0
    workers: int = 1
    drop_remainder: bool = False
    version: int = 1

    @property
    def global_batch_size(self) -> int:
        return self.batch_size * self.workers

    def share(self, rows: int) -> range:
        """Return this worker's contiguous part of `rows`. Earlier workers get the extra ones."""
        size, extra = divmod(rows, self.workers)
        start = self.worker * size + min(self.worker, extra)
        return range(start, start + size + (self.worker < extra))

    def worker_rows(self, rows: int) -> int:
        """Return how many rows this worker gets in an epoch."""
        if self.drop_remainder:
            return rows // self.global_batch_size * self.batch_size
        return len(self.share(rows))

    def global_steps(self, rows: int) -> int:
        """Return how many batches the busiest worker gets in an epoch."""
        full, rest = divmod(rows, self.global_batch_size)
        return full + (rest > 0 and not self.drop_remainder)


def checked_seed(name: str, seed: object) -> int:
    """Return any integer as the int64 that a tf.data checkpoint can hold."""
    if isinstance(seed, bool) or not isinstance(seed, SupportsIndex):
        raise ArgumentError(f"{name} must be an integer, not {seed!r}.")
    return (int(seed) + 2**63) % 2**64 - 2**63


def shuffle_version_for(fragments: Sequence[Fragment], order: Order, wanted: object) -> int:
    """Return the version that was asked for, or else the one that suits the workers.

    It is 1 wherever version 2 would mix no better, since earlier releases read such states too.
    """
    if isinstance(wanted, bool) or wanted not in (None, 1, 2):
        raise ArgumentError(f"shuffle_version must be 1, 2 or None, not {wanted!r}.")
    are_many = order.workers >= _MAX_LANES and order.batch_size >= _LEAST_WIDE_BATCH
    if not order.shuffle or wanted == 1 or (wanted is None and not are_many):
        return 1
    rows = int(rows_of(fragments).sum())
    lanes, _ = _lanes_and_window_rows(fragments, rows, order)
    return 2 if lanes > 1 and _lane_fragments(fragments) >= _LEAST_LANE_FRAGMENTS else 1


class Windows:
    """The lanes and windows of one worker. They are the same in every epoch.

    Without shuffling, the worker's contiguous share is a single lane, which only bucketing needs.

    Attributes:
        starts: the worker's position in the epoch at which each window starts, then the end.
    """

    def __init__(self, fragments: Sequence[Fragment], order: Order) -> None:
        self._sizes = rows_of(fragments)
        total = int(self._sizes.sum())
        lanes, window_rows = _lanes_and_window_rows(fragments, total, order)
        self._rows = range(total) if order.shuffle else order.share(total)
        count = -(-len(self._rows) // window_rows)
        if order.version == 2:
            lanes, count = _wide_lanes_and_windows(fragments, total, order, lanes)
        if not order.shuffle:
            lanes, order = 1, dataclasses.replace(order, worker=0, workers=1)
        self._order = order
        width = order.global_batch_size
        self._steps, rest = divmod(len(self._rows), width)
        # The slots at which each lane starts, in a full batch and in the last, short one.
        self._edges = [lane * width // lanes for lane in range(lanes + 1)]
        self._rest_edges = [lane * rest // lanes for lane in range(lanes + 1)]
        self._slots, self._rest_slots = order.share(width), order.share(rest)
        self.count = max(1, min(count, self._steps))
        self._first_steps = [index * self._steps // self.count for index in range(self.count + 1)]
        self.starts = np.array(self._first_steps, np.int64) * order.batch_size
        self.starts[-1] += len(self._rest_slots)

    def fragment_order(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """Return an epoch's sequence of fragments, and the row at which each starts in it."""
        count, order = len(self._sizes), self._order
        chosen = permutation(count, order.seed, epoch) if order.shuffle else np.arange(count)
        return chosen, splits_of(self._sizes[chosen])

    def spans(self, fragment_order: tuple[np.ndarray, np.ndarray], window: int) -> list[Span]:
        """Return the rows that the worker holds for a window: its pool."""
        chosen, row_starts = fragment_order
        return [
            span._replace(fragment=int(chosen[span.fragment]))
            for lane in self._lanes(window)
            for rows in [self._lane_rows(lane, window)]
            for span in spans_between(row_starts, rows.start, rows.stop)
        ]

    def arrange(self, epoch: int, window: int, sort_keys: np.ndarray | None) -> np.ndarray:
        """Return the pool's rows in the order in which the worker gets them.

        With `sort_keys`, one for each row of the pool, a batch holds rows of similar keys.
        """
        order, lanes = self._order, self._lanes(window)
        steps = self._first_steps[window + 1] - self._first_steps[window]
        full_parts, rest_parts, offset = [], [], 0
        for lane in lanes:
            size = len(self._lane_rows(lane, window))
            width = self._edges[lane + 1] - self._edges[lane]
            key = (order.seed, epoch, window, lane)
            rows = offset + (permutation(size, *key) if order.shuffle else np.arange(size))
            if sort_keys is not None:
                # A shuffled epoch's short batch stays random, since it may be the one dropped.
                ranked = rows[: steps * width] if order.shuffle or order.drop_remainder else rows
                ranked[:] = ranked[np.argsort(sort_keys[ranked], kind="stable")]
            full_parts.append(rows[: steps * width].reshape(steps, width))
            rest_parts.append(rows[steps * width :])
            offset += size
        full = _own(np.hstack(full_parts), self._slots, self._edges[lanes[0]])
        rest = _own(np.hstack(rest_parts), self._rest_slots, self._rest_edges[lanes[0]])
        if sort_keys is not None and order.shuffle:
            full = full[permutation(steps, order.seed, epoch, window, "steps")]
        return np.concatenate([full.reshape(-1), rest])

    def _lanes(self, window: int) -> range:
        """Return the lanes that fill this worker's slots."""
        needed = _overlapping(self._edges, self._slots)
        if window == self.count - 1:
            needed += _overlapping(self._rest_edges, self._rest_slots)
        return range(min(needed), max(needed) + 1)

    def _lane_rows(self, lane: int, window: int) -> range:
        """Return a lane's window as a range of the epoch's sequence of rows."""
        first, end = (
            self._rows.start + self._steps * self._edges[edge] + self._rest_edges[edge]
            for edge in (lane, lane + 1)
        )
        width = self._edges[lane + 1] - self._edges[lane]
        start = self._first_steps[window] * width
        stop = end - first if window == self.count - 1 else self._first_steps[window + 1] * width
        # Odd lanes run backwards, so two lanes need the fragment that they share at the same time.
        return range(end - stop, end - start) if lane % 2 else range(first + start, first + stop)


def _lanes_and_window_rows(
    fragments: Sequence[Fragment], rows: int, order: Order
) -> tuple[int, int]:
    if rows <= order.shuffle_buffer_size:
        return 1, max(rows, 1)
    affordable = max(_WINDOW_BYTES // _mean_bytes(fragments), 1)
    lanes = min(_MAX_LANES, order.global_batch_size, len(fragments) // 2, affordable // 2)
    mixed_rows = min(_WINDOW_FRAGMENTS, affordable) * -(-rows // len(fragments))
    # Windows are evened out, which can halve them.
    return max(lanes, 1), max(mixed_rows, 2 * order.shuffle_buffer_size)


def _wide_lanes_and_windows(
    fragments: Sequence[Fragment], rows: int, order: Order, most_lanes: int
) -> tuple[int, int]:
    """Return as many lanes and windows as leave each lane's window its fragments."""
    fills = max(len(fragments) // _lane_fragments(fragments), 1)
    # With a power of two, the usual numbers of workers each stay within one lane.
    lanes = 1 << (min(fills, most_lanes).bit_length() - 1)
    return lanes, min(fills // lanes, rows // order.shuffle_buffer_size)


def _lane_fragments(fragments: Sequence[Fragment]) -> int:
    return min(_LANE_FRAGMENTS, _LANE_BYTES // _mean_bytes(fragments))


def _mean_bytes(fragments: Sequence[Fragment]) -> int:
    return max(int(bytes_of(fragments).sum()) // len(fragments), 1)


def _overlapping(edges: list[int], slots: range) -> list[int]:
    return [
        lane
        for lane in range(len(edges) - 1)
        if max(edges[lane], slots.start) < min(edges[lane + 1], slots.stop)
    ]


def _own(rows: np.ndarray, slots: range, first_slot: int) -> np.ndarray:
    if not slots:
        return rows[..., :0]
    return rows[..., slots.start - first_slot : slots.stop - first_slot]
