"""The bytes of a plain or compressed file, read in order or at any uncompressed offset."""

import contextlib
import contextvars
import re
import uuid
from collections.abc import Callable, Generator, Iterator

import pyarrow as pa

from tfxio_lite.errors import StorageError
from tfxio_lite.formats.compressed.inflating import inflated_chunks, stored_range
from tfxio_lite.formats.compressed.unpacking import PackedFile, unpacked_chunks
from tfxio_lite.storage.filesystems import Fetch, Location, remote_file

CHUNK_BYTES = 4 << 20
_MAGIC = {
    "gzip": rb"\x1f\x8b\x08",
    # The second is a frame to be skipped, with which pzstd starts.
    "Zstandard": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    # A block, or the end of an empty stream.
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
}
_MAGIC_BYTES = 10

_watcher = contextvars.ContextVar[Callable[[str, int], None] | None]("watcher", default=None)


def compression_of(head: bytes) -> str:
    """Return "gzip", "Zstandard", "bzip2" or "none", by a file's first bytes."""
    return next((name for name, magic in _MAGIC.items() if re.match(magic, head)), "none")


@contextlib.contextmanager
def watched_reads(watcher: Callable[[str, int], None]) -> Iterator[None]:
    """Tell `watcher` the file, and the stored position reached, at each chunk this thread reads."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


class ByteStream:
    """One file's uncompressed bytes. It can be pickled and shared by threads.

    A compressed file is read on from what this object, or a copy of it in this process, has passed
    before. Checksums come last, so only reading to the end proves the whole file sound.

    Args:
        stored_size: the file's size, if a listing gave it. Reads fail once the size is another.
        compression: by default, what `compression_of` finds. "gzip" also reads zlib.
    """

    def __init__(
        self, location: Location, stored_size: int | None = None, compression: str | None = None
    ) -> None:
        if stored_size is None:
            with location.open_input() as file, location.errors("read"):
                stored_size = file.size()
        self.location, self.stored_size = location, stored_size
        self._compression = compression
        self._key = uuid.uuid4().bytes

    def __str__(self) -> str:
        return str(self.location)

    @property
    def compressed(self) -> bool:
        return self.compression != "none"

    @property
    def compression(self) -> str:
        if self._compression is None:
            head = self.location.read_range(0, _MAGIC_BYTES).to_pybytes()
            self._compression = compression_of(head)
        return self._compression

    def changed(self) -> StorageError:
        return StorageError(f"{self} has changed since it was opened. Open it again.")

    def read(self, offset: int, size: int) -> bytes:
        """Return `size` bytes from `offset`; fewer only where the data ends first."""
        with contextlib.closing(self.chunks(offset, size)) as chunks:
            return next(chunks, b"") if size > 0 else b""

    def fetches(self, offset: int, size: int) -> list[Fetch]:
        """Return the requests that `read` will make of a store, as far as they can be foreseen."""
        if self.location.is_local or self.compression not in ("none", "gzip"):
            return []
        start, stop = offset, offset + size
        if self.compressed:
            start, stop = stored_range(self._key, start, stop)
        return remote_file(self.location).fetches([(start, min(stop, self.stored_size))])

    def chunks(self, offset: int = 0, size: int = CHUNK_BYTES) -> Generator[bytes, None, None]:
        """Yield all from `offset` on, `size` bytes at a time. Only the last chunk is shorter."""
        with self.location.open_input() as file, self.location.errors("read"):
            if file.size() != self.stored_size:
                raise self.changed()
            if self.compression == "gzip":
                chunks = inflated_chunks(file, str(self), self._key, offset, size)
            elif self.compressed:
                packed = PackedFile(str(self), self.compression, self._key)
                chunks = unpacked_chunks(file, self, packed, offset, size)
            else:
                chunks = self._plain_chunks(file, offset, size)
            for chunk, position in chunks:
                if watcher := _watcher.get():
                    watcher(str(self), position)
                yield chunk

    def _plain_chunks(
        self, file: pa.NativeFile, offset: int, size: int
    ) -> Iterator[tuple[bytes, int]]:
        for start in range(offset, self.stored_size, size):
            stop = min(start + size, self.stored_size)
            file.seek(start)
            yield file.read(stop - start), stop
