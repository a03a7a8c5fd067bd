"""Gzip and zlib read from any offset, by resuming where this process has inflated before."""

import bisect
import collections
import operator
import os
import threading
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from tfxio_lite.errors import CorruptionError
from tfxio_lite.storage.filesystems import read_range

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_FETCH_BYTES = 1 << 20
# A decompressor, and so each checkpoint, holds on to the input that it has not used yet.
_FEED_BYTES = 32 << 10
_PIECE_BYTES = 256 << 10
_CHECKPOINT_SPACING = 1 << 20
# A checkpoint takes 40 to 72 kB. Larger inputs get them further apart.
_MAX_CHECKPOINTS = 1024
_MAX_RECENT = 16


def inflated_chunks(
    file: pa.NativeFile, name: str, key: bytes, offset: int, size: int
) -> Iterator[tuple[bytes, int]]:
    """Yield each chunk from `offset` on, and the stored position that it reaches.

    `key` tells this file's checkpoints from those of others.
    """
    inflater = _Inflater(file, name, _checkpoints.before(key, offset))
    for _ in _pieces(inflater, key, offset):
        pass
    while chunk := b"".join(_pieces(inflater, key, inflater.offset + size)):
        _checkpoints.add_recent(key, reached := inflater.checkpoint())
        yield chunk, reached.stored_offset


def stored_range(key: bytes, start: int, stop: int) -> tuple[int, int]:
    """Return about which stored bytes this process needs to inflate a range of a file."""
    first, last = _checkpoints.before(key, start), _checkpoints.before(key, stop)
    ratio = last.stored_offset / last.offset if last.offset else 1.0
    end = last.stored_offset + int((stop - last.offset) * ratio)
    return first.stored_offset, end + _FETCH_BYTES + _FEED_BYTES


def _pieces(inflater: "_Inflater", key: bytes, stop: int) -> Iterator[bytes]:
    while inflater.offset < stop:
        start = inflater.offset
        if not (piece := inflater.read(min(_PIECE_BYTES, stop - start))):
            return
        if start // _CHECKPOINT_SPACING != inflater.offset // _CHECKPOINT_SPACING:
            _checkpoints.add(key, inflater.checkpoint())
        yield piece


class _Checkpoint(NamedTuple):
    offset: int
    stored_offset: int
    decompressor: Any  # None between two gzip members.


_START = _Checkpoint(0, 0, None)
_offset_of = operator.attrgetter("offset")


class _Inflater:
    def __init__(self, file: pa.NativeFile, name: str, start: _Checkpoint) -> None:
        self._file, self._name = file, name
        self.offset, self._stored_offset = start.offset, start.stored_offset
        self._decompressor = start.decompressor and start.decompressor.copy()
        self._fetched = memoryview(b"")

    def checkpoint(self) -> _Checkpoint:
        copy = self._decompressor and self._decompressor.copy()
        return _Checkpoint(self.offset, self._stored_offset, copy)

    def read(self, size: int) -> bytes:
        """Return up to `size` bytes, and none only at the end."""
        while self._decompressor is not None or self._start_member():
            fed, decompressor = self._input(), self._decompressor
            try:
                piece = decompressor.decompress(fed, size)
            except zlib.error as error:
                raise self._damaged(f"its compressed data is damaged ({error})") from None
            if decompressor.eof:
                self._consume(len(fed) - len(decompressor.unused_data))
                self._decompressor = None
            elif not fed and not piece:
                raise self._damaged("its compressed data is cut short")
            else:
                self._consume(len(fed) - len(decompressor.unconsumed_tail))
            if piece:
                self.offset += len(piece)
                return piece
        return b""

    def _start_member(self) -> bool:
        while fed := self._input():
            if fed[0] or not self._stored_offset:
                self._decompressor = zlib.decompressobj(_GZIP_OR_ZLIB)
                return True
            self._consume(len(fed) - len(bytes(fed).lstrip(b"\0")))  # gzip allows such padding.
        return False

    def _input(self) -> memoryview:
        if not self._fetched:
            fetched = read_range(self._file, self._stored_offset, _FETCH_BYTES)
            self._fetched = memoryview(fetched).cast("B") if fetched.size else memoryview(b"")
        return self._fetched[:_FEED_BYTES]

    def _consume(self, size: int) -> None:
        self._stored_offset += size
        self._fetched = self._fetched[size:]

    def _damaged(self, problem: str) -> CorruptionError:
        return CorruptionError(
            f"Cannot read {self._name}: {problem} near byte {self._stored_offset}. "
            "Restore the file from a copy."
        )


class _Checkpoints:
    """Where this process can resume inflating: evenly spaced points, and the ends of late reads."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._spaced: dict[bytes, list[_Checkpoint]] = {}
        self._spacing: dict[bytes, int] = {}
        self._count = 0
        self._recent: collections.deque[tuple[bytes, _Checkpoint]]
        self._recent = collections.deque(maxlen=_MAX_RECENT)

    def before(self, key: bytes, offset: int) -> _Checkpoint:
        with self._lock:
            spaced = self._spaced.get(key, [])
            index = bisect.bisect_right(spaced, offset, key=_offset_of)
            recent = [point for its, point in self._recent if its == key and point.offset <= offset]
            return max([spaced[index - 1] if index else _START, *recent], key=_offset_of)

    def add_recent(self, key: bytes, point: _Checkpoint) -> None:
        with self._lock:
            self._recent.append((key, point))

    def add(self, key: bytes, point: _Checkpoint) -> None:
        with self._lock:
            spaced = self._spaced.setdefault(key, [])
            spacing = self._spacing.get(key, _CHECKPOINT_SPACING)
            stretch = point.offset // spacing
            index = bisect.bisect_left(spaced, stretch * spacing, key=_offset_of)
            if index == len(spaced) or spaced[index].offset // spacing != stretch:
                spaced.insert(index, point)
                self._count += 1
            if self._count > _MAX_CHECKPOINTS:
                self._thin()

    def _thin(self) -> None:
        self._spaced = {key: points[1::2] for key, points in self._spaced.items() if points[1:]}
        self._spacing = {
            key: 2 * self._spacing.get(key, _CHECKPOINT_SPACING) for key in self._spaced
        }
        self._count = sum(map(len, self._spaced.values()))


_checkpoints = _Checkpoints()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_checkpoints.reset)  # Another thread may hold a lock.
