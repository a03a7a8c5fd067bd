"""Fetched bytes on a local disk, which the processes of one machine share.

    a segment's file:   a checksum for each block | block | block | ...

One version of a remote file is cut into segments. A block that was never fetched is a hole in its
segment's file. A block counts only if it matches its checksum, which also covers its place. So
readers take no lock, and whatever a kill, a full disk or damage leaves behind is fetched again.
"""

import contextlib
import dataclasses
import errno
import hashlib
import itertools
import logging
import os
import re
import shutil
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import BinaryIO

import google_crc32c

from tfxio_lite.errors import ArgumentError, whole_number
from tfxio_lite.storage.filesystems.failures import described, reported
from tfxio_lite.storage.filesystems.fetching.clients import Bytes

# Requests are rounded to whole blocks. Room is freed a segment at a time.
BLOCK_BYTES, _SEGMENT_BLOCKS = 32 << 10, 1024
_CHECKSUM = struct.Struct("<I")
_HEAD_BYTES = _SEGMENT_BLOCKS * _CHECKSUM.size
_PAGE_BYTES = 4 << 10  # What a disk rounds each write up to.
_FOLDER, _LEDGER = "tfxio-lite-1", "used"
_SEGMENT_NAME = re.compile(r"[0-9a-f]{32}-[0-9]+")
# Finding what to remove means listing the folder, so each time this share of the limit is freed.
_FREED_SHARE = 0.1
# After a cache was found full, it is left alone for this long.
REST_SECONDS = 60.0
_LOG = logging.getLogger("tfxio_lite.storage")


@dataclasses.dataclass(unsafe_hash=True)
class DiskCache:
    """A folder of segments. It can be pickled.

    A full cache drops what has not been used since it was opened, and then takes no more. Were it
    to drop the oldest, a dataset that does not fit would lose each block just before its next use.

    Attributes:
        limit: in bytes. None is half of the room that the disk has for the cache.
    """

    folder: str
    limit: int | None
    _opened_ns: int = dataclasses.field(default_factory=time.time_ns, compare=False)
    _rests_until: float = dataclasses.field(default=0.0, compare=False)
    _has_warned: bool = dataclasses.field(default=False, compare=False)

    @classmethod
    def at(cls, cache_dir: object, cache_bytes: object = None) -> "DiskCache":
        """Return the cache that a user asks for. Its folder is made, unless the disk is full."""
        text = os.fsdecode(cache_dir) if isinstance(cache_dir, (str, os.PathLike)) else ""
        if not text or "://" in text or "\0" in text:
            raise ArgumentError("cache_dir must be the path of a folder on a local disk.")
        limit = None if cache_bytes is None else whole_number("cache_bytes", cache_bytes)
        cache = cls(os.path.join(os.path.abspath(os.path.expanduser(text)), _FOLDER), limit)
        with reported("keep a cache in", text, OSError):
            try:
                cache._open_ledger().close()
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
        return cache

    def load(self, segment: str, first: int, end: int) -> list[bytes | None]:
        """Return some blocks of a segment, with None for each that is missing or damaged."""
        path, blocks = os.path.join(self.folder, segment), []
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
            head = file.read(_HEAD_BYTES).ljust(_HEAD_BYTES, b"\0")
            file.seek(_HEAD_BYTES + first * BLOCK_BYTES)
            data = file.read((end - first) * BLOCK_BYTES)
            for index, start in enumerate(range(0, len(data), BLOCK_BYTES), first):
                block = data[start : start + BLOCK_BYTES]
                is_sound = head.startswith(_checksum(segment, index, block), index * _CHECKSUM.size)
                blocks.append(block if is_sound else None)
            _mark_used(path)
        return blocks + [None] * (end - first - len(blocks))

    def store(self, segment: str, first: int, data: memoryview) -> None:
        """Keep some blocks of a segment, if there is room."""
        if time.time() < self._rests_until:
            return
        checksums = b"".join(
            _checksum(segment, index, bytes(data[start : start + BLOCK_BYTES]))
            for index, start in enumerate(range(0, len(data), BLOCK_BYTES), first)
        )
        path = os.path.join(self.folder, segment)
        try:
            with self._locked_ledger() as ledger:
                if not self._reserve(ledger, _HEAD_BYTES + len(data) + -len(data) % _PAGE_BYTES):
                    self._rests_until = time.time() + REST_SECONDS
                    return
                with _open_or_create(path) as file:
                    file.seek(_HEAD_BYTES + first * BLOCK_BYTES)
                    file.write(data)
                    file.seek(first * _CHECKSUM.size)
                    file.write(checksums)
                _mark_used(path)
        except OSError as error:
            self._rests_until = time.time() + REST_SECONDS
            if not self._has_warned:
                self._has_warned = True
                message = "Cannot add to the cache in %s: %s. Reading goes on without that."
                _LOG.warning(message, self.folder, described(error))

    def remove(self, segment: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(self.folder, segment))

    def _open_ledger(self) -> BinaryIO:
        os.makedirs(self.folder, 0o700, exist_ok=True)  # The store may be private.
        return _open_or_create(os.path.join(self.folder, _LEDGER))

    @contextlib.contextmanager
    def _locked_ledger(self) -> Iterator[BinaryIO]:
        """Writers take turns. This kind of lock ends with its process, and no fork inherits it."""
        with _writing, self._open_ledger() as ledger:
            if sys.platform != "win32":
                import fcntl

                fcntl.lockf(ledger, fcntl.LOCK_EX)
            yield ledger

    def _reserve(self, ledger: BinaryIO, size: int) -> bool:
        """Count bytes before they are written, so a kill can only leave the count too high."""
        text = ledger.read()
        used = int(text) if re.fullmatch(rb"[0-9]{20}", text) else None
        if used is None or used + size > self._limit(used):
            used = self._make_room(size)
        fits = used + size <= self._limit(used)
        ledger.seek(0)
        ledger.write(b"%020d" % (used + size * fits))
        ledger.truncate()
        return fits

    def _limit(self, used: int) -> int:
        return self.limit or (used + shutil.disk_usage(self.folder).free) // 2

    def _make_room(self, size: int) -> int:
        """Count the segments afresh, and remove the longest unused. Return the bytes left."""
        segments = []
        for name in filter(_SEGMENT_NAME.fullmatch, os.listdir(self.folder)):
            with contextlib.suppress(FileNotFoundError):
                status = os.stat(os.path.join(self.folder, name))
                taken = 512 * status.st_blocks if sys.platform != "win32" else status.st_size
                segments.append((status.st_mtime_ns, taken, name))
        used = sum(taken for _, taken, _ in segments)
        limit = self._limit(used)
        for used_ns, taken, name in sorted(segments):
            is_spared = used_ns >= self._opened_ns and used <= limit
            if is_spared or used + size <= limit * (1 - _FREED_SHARE):
                break
            self.remove(name)
            used -= taken
        return used


class CachedFile:
    """One version of a remote file. `version` is a text that no other file or content has."""

    def __init__(self, cache: DiskCache, version: str, size: int) -> None:
        self._cache, self._size = cache, size
        self._name = hashlib.sha256(version.encode()).hexdigest()[:32]

    def read(self, start: int, stop: int, download: Callable[[int, int], Bytes]) -> Bytes:
        """Return bytes of the file. Those that are missing take one call of `download`."""
        first, end = start // BLOCK_BYTES, -(-stop // BLOCK_BYTES)
        blocks = [each for part in self._parts(first, end) for each in self._cache.load(*part)]
        parts: list[Bytes | None] = list(blocks)
        if missing := [index for index, block in enumerate(blocks, first) if block is None]:
            low, high = missing[0], missing[-1] + 1
            data = download(low * BLOCK_BYTES, min(high * BLOCK_BYTES, self._size))
            parts[low - first : high - first] = [data]
            left = memoryview(data)
            for segment, own_first, own_end in self._parts(low, high):
                size = (own_end - own_first) * BLOCK_BYTES
                self._cache.store(segment, own_first, left[:size])
                left = left[size:]
        whole = b"".join(filter(None, parts))
        return memoryview(whole)[start - first * BLOCK_BYTES : stop - first * BLOCK_BYTES]

    def forget(self) -> None:
        for segment, _, _ in self._parts(0, -(-self._size // BLOCK_BYTES)):
            self._cache.remove(segment)

    def _parts(self, first: int, end: int) -> Iterator[tuple[str, int, int]]:
        """Yield the segments that hold some blocks, each with their range in it."""
        for number in itertools.count(first // _SEGMENT_BLOCKS):
            if (base := number * _SEGMENT_BLOCKS) >= end:
                return
            yield f"{self._name}-{number}", max(first - base, 0), min(end - base, _SEGMENT_BLOCKS)


def _checksum(segment: str, index: int, block: bytes) -> bytes:
    """Never zero, which is what a hole reads as."""
    place = google_crc32c.value(f"{segment} {index}".encode())
    return _CHECKSUM.pack(google_crc32c.extend(place, block) or 1)


def _open_or_create(path: str) -> BinaryIO:
    return open(path, "r+b", opener=lambda name, flags: os.open(name, flags | os.O_CREAT, 0o600))


def _mark_used(path: str) -> None:
    now = time.time_ns()  # The system's own stamps lag by some milliseconds.
    os.utime(path, ns=(now, now))


def _start_unlocked() -> None:
    global _writing
    _writing = threading.Lock()


_writing = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_unlocked)
