"""Zstandard and bzip2 read from any offset.

Unlike zlib's, their decompressors cannot be copied, so there are no points to resume from. A file
that is read in order needs only its one running decompressor. Once going back to its start has
cost a whole pass, as in a shuffle, its blocks are kept in a temporary file.
"""

import bz2
import collections
import io
import math
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from tfxio_lite.errors import CorruptionError, DataError, Error, StorageError
from tfxio_lite.storage.filesystems import read_range

_BLOCK_BYTES = 1 << 20
# Threads that read ahead ask for neighbouring blocks in any order.
_RECENT_BLOCKS = 64
# Each decompressor holds a window of some megabytes.
_MOST_RUNNING = 16


def unpacked_chunks(
    file: pa.NativeFile, owner: object, packed: "PackedFile", offset: int, size: int
) -> Iterator[tuple[bytes, int]]:
    """Yield each chunk from `offset` on, and the stored position that it reaches.

    What is learnt about the file is kept for as long as `owner` lives.
    """
    blocks = _process.blocks_of(owner, packed)
    index, skipped = divmod(offset, _BLOCK_BYTES)
    held = bytearray()
    while True:
        block, position = blocks.read(file, index)
        held += memoryview(block)[skipped:]
        is_last = len(block) < _BLOCK_BYTES
        while len(held) >= size or (held and is_last):
            yield bytes(memoryview(held)[:size]), position
            del held[:size]
        if is_last:
            return
        index, skipped = index + 1, 0


class PackedFile(NamedTuple):
    """`key` tells this file's blocks from those of others."""

    name: str
    compression: str
    key: bytes


class _Input(io.RawIOBase):
    """The stored bytes. A decompressor outlives the open file of any one read."""

    file: pa.NativeFile
    position = _fetched_end = 0
    is_fetching = False

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if self.position >= self._fetched_end:
            self.is_fetching = True
            self._fetched = io.BytesIO(read_range(self.file, self.position, _BLOCK_BYTES))
            self._fetched_end = self.position + len(self._fetched.getvalue())
            self.is_fetching = False
        data = self._fetched.read(size)
        self.position += len(data)
        return data


class _Bzip2Streams:
    """pyarrow fails on some joined streams, and `bz2.open` takes a damaged one for the end."""

    def __init__(self, stored: _Input) -> None:
        self._stored, self._stream = stored, bz2.BZ2Decompressor()

    def read(self, size: int) -> bytes:
        block = bytearray()
        while len(block) < size:
            fed = b""
            if self._stream.eof:
                if not (fed := self._stream.unused_data or self._stored.read()):
                    break
                self._stream = bz2.BZ2Decompressor()
            elif self._stream.needs_input and not (fed := self._stored.read()):
                raise OSError("Truncated compressed stream")  # As pyarrow words it.
            block += self._stream.decompress(fed, size - len(block))
        return bytes(block)


class _Decompressor:
    """Gives a file's blocks in order, through all of its frames or streams."""

    def __init__(self, packed: PackedFile) -> None:
        self._packed, self.input = packed, _Input()
        self._stream = (
            _Bzip2Streams(self.input)
            if packed.compression == "bzip2"
            else pa.CompressedInputStream(pa.PythonFile(self.input, mode="r"), "zstd")
        )
        self.next_index = 0

    def next_block(self, file: pa.NativeFile) -> bytes:
        self.input.file = file
        try:
            block = self._stream.read(_BLOCK_BYTES)
        except OSError as error:
            if self.input.is_fetching:
                raise
            raise self._refusal(str(error)) from None
        self.next_index += 1
        return block

    def _refusal(self, reason: str) -> Error:
        name, compression, _ = self._packed
        if "too much memory" in reason:
            return DataError(
                "it was compressed with a window of more than 128 MiB. Compress it again: "
                "`zstd -dc --long=31 FILE | zstd -o NEW.zst`.",
                origin=name,
            )
        problem = "cut short" if "Truncated" in reason else f"damaged ({reason})"
        return CorruptionError(
            f"Cannot read {name}: its {compression} data is {problem} near byte "
            f"{self.input.position}. Restore the file from a copy."
        )


class _Scratch:
    """A temporary file of blocks. They are compressed, to take about the room of their source."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, block: bytes) -> tuple[int, int, int]:
        """Return what `get` takes."""
        packed = pa.compress(block, "zstd")
        with self._lock:
            start = self._file.seek(0, os.SEEK_END)
            if self._file.write(packed) != packed.size:
                raise OSError("No space left on device")
        return start, packed.size, len(block)

    def get(self, start: int, stored_size: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            packed = self._file.read(stored_size)
        return pa.decompress(packed, size, "zstd", asbytes=True)


class _Blocks:
    """One file's uncompressed blocks. Only the last is short."""

    def __init__(self, packed: PackedFile) -> None:
        self._packed, self._lock = packed, threading.Lock()
        self._scratch: _Scratch | None = None
        self._kept: dict[int, tuple[int, int, int]] = {}
        self._stored_position = self._furthest = self._skipped = 0
        self._last_index = math.inf

    def read(self, file: pa.NativeFile, index: int) -> tuple[bytes, int]:
        """Return a block, and how far the stored bytes have been read."""
        if index > self._last_index:
            return b"", self._stored_position
        if self._scratch is not None and (place := self._kept.get(index)):
            return self._scratch.get(*place), self._stored_position
        with self._lock:
            block = _process.recent_block(self._packed.key, index)
            block = self._decompress(file, index) if block is None else block
            return block, self._stored_position

    def _decompress(self, file: pa.NativeFile, index: int) -> bytes:
        key = self._packed.key
        self._furthest = max(self._furthest, index)
        # One that fails, or has reached the end, is not handed back.
        running = _process.take_running(key)
        if running is None or running.next_index > index:
            running = _Decompressor(self._packed)
            self._skipped += index
        while True:
            reached, block = running.next_index, running.next_block(file)
            self._stored_position = running.input.position
            _process.add_block(key, reached, block)
            if self._skipped > self._furthest and reached not in self._kept:
                self._keep(reached, block)
            if len(block) < _BLOCK_BYTES:
                self._last_index = reached
                return block if reached == index else b""
            if reached == index:
                _process.park(key, running)
                return block

    def _keep(self, index: int, block: bytes) -> None:
        try:
            self._scratch = self._scratch or _process.scratch()
            self._kept[index] = self._scratch.put(block)
        except OSError as error:
            raise StorageError(
                f"Reading {self._packed.name} out of order needs about its size in "
                f"{tempfile.gettempdir()} ({error}). Set TMPDIR, or convert the file to Parquet."
            ) from error


class _Process:
    """What all files share in this process, so that many files take no more than a few."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._by_key = weakref.WeakValueDictionary[bytes, _Blocks]()
        self._by_owner = weakref.WeakKeyDictionary[object, _Blocks]()
        self._recent = collections.OrderedDict[tuple[bytes, int], bytes]()
        self._running = collections.OrderedDict[bytes, _Decompressor]()
        self._scratch: weakref.ref[_Scratch] | None = None

    def blocks_of(self, owner: object, packed: PackedFile) -> _Blocks:
        with self._lock:
            self._by_owner[owner] = blocks = self._by_key.setdefault(packed.key, _Blocks(packed))
            return blocks

    def recent_block(self, key: bytes, index: int) -> bytes | None:
        with self._lock:
            return self._recent.get((key, index))

    def add_block(self, key: bytes, index: int, block: bytes) -> None:
        with self._lock:
            self._recent[key, index] = block
            self._recent.move_to_end((key, index))
            if len(self._recent) > _RECENT_BLOCKS:
                self._recent.popitem(last=False)

    def take_running(self, key: bytes) -> _Decompressor | None:
        with self._lock:
            return self._running.pop(key, None)

    def park(self, key: bytes, running: _Decompressor) -> None:
        with self._lock:
            self._running[key] = running
            if len(self._running) > _MOST_RUNNING:
                self._running.popitem(last=False)

    def scratch(self) -> _Scratch:
        with self._lock:
            scratch = (self._scratch() if self._scratch else None) or _Scratch()
            self._scratch = weakref.ref(scratch)
            return scratch


_process = _Process()
if hasattr(os, "register_at_fork"):
    # Another thread may hold a lock, and the temporary file's position would be shared.
    os.register_at_fork(after_in_child=_process.reset)
