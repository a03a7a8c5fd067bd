"""Python's file objects for the files of a store."""

import io
import os
import tempfile
from typing import IO, TYPE_CHECKING, Any

from tfxio_lite.datasets.download import stopping
from tfxio_lite.errors import ArgumentError
from tfxio_lite.storage.filesystems import Location, read_range
from tfxio_lite.storage.filesystems.replacing import atomic_file

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

# Each refill of a reader's buffer is a request, and parsers ask for a few bytes at a time.
_BUFFER_BYTES = 4 << 20


def open_remote(
    location: Location, mode: str, encoding: str | None, errors: str | None, newline: str | None
) -> IO[Any]:
    file: io.BufferedReader | io.BufferedWriter
    if mode in ("r", "rt", "rb"):
        file = io.BufferedReader(_Reader(location), _BUFFER_BYTES)
    elif mode in ("w", "wt", "wb"):
        file = io.BufferedWriter(_Writer(location))
    else:
        raise ArgumentError(f"A file on a store opens with 'r', 'rb', 'w' or 'wb': {mode!r}.")
    return file if "b" in mode else io.TextIOWrapper(file, encoding or "utf-8", errors, newline)


class _Reader(io.RawIOBase):
    mode = "rb"

    def __init__(self, location: Location) -> None:
        self._location, self.name = location, str(location)
        self._file = location.open_input()
        self._size, self._position = self._file.size(), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError(f"Cannot seek before the start of {self.name}.")
        self._position = position
        return position

    def _next(self, size: int) -> bytes:
        with self._location.errors("read"):
            data = read_range(self._file, self._position, size).to_pybytes()
        self._position += len(data)
        return data

    def readall(self) -> bytes:
        return self._next(self._size)

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if "_file" in vars(self):  # It is also called if opening failed.
            self._file.close()
        super().close()


class _Writer(io.RawIOBase):
    """Collects the content on this machine, so that the store never shows a part of it."""

    def __init__(self, location: Location) -> None:
        self._location, self._draft = location, tempfile.TemporaryFile()  # noqa: SIM115

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer") -> int:
        return self._draft.write(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            with self._draft:
                self._draft.seek(0)
                upload(self._draft, self._location)


def upload(file: IO[bytes], target: Location) -> None:
    """Give the target an open file's content, whole or not at all."""
    with atomic_file(target) as sink, target.errors("write"):
        stopping.copy(file, sink)
