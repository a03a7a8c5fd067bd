"""The bytes of a plain or gzip file, read in order or at any uncompressed offset."""

import contextlib
import contextvars
import uuid
from collections.abc import Callable, Generator, Iterator

import pyarrow as pa

from tfxio_lite.errors import StorageError
from tfxio_lite.formats.inflating import inflated_chunks
from tfxio_lite.storage.filesystems import Location

GZIP_MAGIC = b"\x1f\x8b\x08"
CHUNK_BYTES = 4 << 20

_watcher = contextvars.ContextVar[Callable[[str, int], None] | None]("watcher", default=None)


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

    Gzip is inflated from the nearest point that this object, or a copy of it in this process, has
    passed before. Its checksum comes last, so only reading to the end proves the whole file sound.

    Args:
        stored_size: the file's size, if a listing gave it. Reads fail once the size is another.
        compressed: by default, whether the file starts as gzip does. True also reads zlib.
    """

    def __init__(
        self, location: Location, stored_size: int | None = None, compressed: bool | None = None
    ) -> None:
        if stored_size is None:
            with location.open_input() as file, location.errors("read"):
                stored_size = file.size()
        self.location, self.stored_size = location, stored_size
        self._compressed = compressed
        self._key = uuid.uuid4().bytes

    def __str__(self) -> str:
        return str(self.location)

    @property
    def compressed(self) -> bool:
        if self._compressed is None:
            self._compressed = self.location.read_range(0, 3).to_pybytes() == GZIP_MAGIC
        return self._compressed

    def changed(self) -> StorageError:
        return StorageError(f"{self} has changed since it was opened. Open it again.")

    def read(self, offset: int, size: int) -> bytes:
        """Return `size` bytes from `offset`; fewer only where the data ends first."""
        with contextlib.closing(self.chunks(offset, size)) as chunks:
            return next(chunks, b"") if size > 0 else b""

    def chunks(self, offset: int = 0, size: int = CHUNK_BYTES) -> Generator[bytes, None, None]:
        """Yield all from `offset` on, `size` bytes at a time. Only the last chunk is shorter."""
        with self.location.open_input() as file, self.location.errors("read"):
            if file.size() != self.stored_size:
                raise self.changed()
            if self.compressed:
                chunks = inflated_chunks(file, str(self), self._key, offset, size)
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
