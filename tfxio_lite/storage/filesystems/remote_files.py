"""Open files that are not on a local disk.

Each call on the client is guarded, so a failed request is a `StorageError` from where it happens.
Otherwise it would surface inside a decoder, and look the same as damage.
"""

import functools
import io
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

import pyarrow as pa

from tfxio_lite.errors import StorageError
from tfxio_lite.storage.filesystems.fsspec_handler import ExactHandler

if TYPE_CHECKING:
    from fsspec.spec import AbstractBufferedFile

    from tfxio_lite.storage.filesystems.location import Location

    _File: TypeAlias = pa.NativeFile | AbstractBufferedFile

# Each keeps a connection. A shuffled read draws on fewer files than this at a time.
_KEPT_OPEN = 64
# Clients fetch an object of this size with one request, and so can inflate it.
_ONE_REQUEST_BYTES = 4 << 20


class RemoteInput(pa.PythonFile):
    """A seekable file.

    Attributes:
        unguarded: pyarrow's own file, if the client is pyarrow's. It can fetch several ranges at
            once, but its errors do not say whether it was a request that failed.
    """

    unguarded: pa.NativeFile | None = None


def open_input(location: "Location") -> RemoteInput:
    if location.quirks.is_slow_to_open:
        info = location.info()
        file = _kept_open(location, info.size, info.mtime_ns)
        ranges = _Ranges(location, file.size(), lambda at, size: file.read_at(size, at))
    else:
        file = _open(location)
        with location.requesting("read"):
            try:
                ranges = _ranges_of(location, file)
            except BaseException:
                file.close()
                raise
    opened = RemoteInput(ranges, "r")
    if not isinstance(location.filesystem, pa.fs.PyFileSystem):
        opened.unguarded = file
    return opened


def read_bytes(location: "Location") -> bytes:
    """Return a whole file. This works for some objects that cannot be read in ranges."""
    with location.requesting("read"):
        if location.quirks.is_slow_to_open:
            with location.filesystem.open_input_stream(location.path, compression=None) as stream:
                return stream.read()
        with _open(location) as file:
            if _is_inflated(location, file) and file.size <= _ONE_REQUEST_BYTES:
                return file.fs.cat_file(file.path)
            return bytes(_ranges_of(location, file).read())


def open_output(location: "Location") -> pa.NativeFile:
    with location.requesting("write"):
        stream = location.filesystem.open_output_stream(location.path, compression=None)
    return pa.PythonFile(_Output(location, stream), "w")


def _open(location: "Location") -> "_File":
    handler = getattr(location.filesystem, "handler", None)
    with location.requesting("read"):
        if not isinstance(handler, ExactHandler):
            return location.filesystem.open_input_file(location.path)
        file = handler.open(location.path)
        # These clients open a folder as an empty file.
        if location.is_object_store and not getattr(file, "size", 1) and location.is_folder():
            raise IsADirectoryError("it is a folder")
        return file


def _ranges_of(location: "Location", file: "_File") -> "_Ranges":
    if _is_inflated(location, file):
        raise _encoded(location, "it is stored with Content-Encoding: gzip")
    read = getattr(file, "read_buffer", file.read)

    def fetch(offset: int, size: int) -> pa.Buffer | bytes:
        file.seek(offset)
        return read(size)

    file.seek(0, os.SEEK_END)
    return _Ranges(location, file.tell(), fetch, file.close)


def _is_inflated(location: "Location", file: "_File") -> bool:
    if not location.quirks.inflates_objects:
        return False
    details = getattr(file, "details", {})
    azure_encoding = getattr(details.get("content_settings"), "content_encoding", None)
    return "gzip" in (details.get("contentEncoding"), azure_encoding)


def _encoded(location: "Location", problem: str) -> StorageError:
    return StorageError(
        f"Cannot read {location}: {problem}, which hides its size and rules out reading parts of "
        "it. Clear the object's Content-Encoding, after which it is an ordinary gzip file, or "
        "upload it again without one."
    )


@functools.lru_cache(_KEPT_OPEN)
def _kept_open(location: "Location", size: int | None, mtime_ns: int | None) -> pa.NativeFile:
    """Open one version of an object on pyarrow's GCS. Threads share it, through `read_at`."""
    with location.requesting("read"):
        file = location.filesystem.open_input_file(location.path)
        if not file.closed:
            if file.metadata().get("Content-Encoding") == b"gzip":
                raise _encoded(location, "it is stored with Content-Encoding: gzip")
            return file
        # The download failed, and this file does not say why. A stream does.
        try:
            with location.filesystem.open_input_stream(location.path, compression=None) as stream:
                stream.read(1)
        except OSError as error:
            if "mismatched hashes" in str(error):
                problem = "it fails its checksum, as an object with Content-Encoding: gzip can"
                raise _encoded(location, problem) from error
            raise
        raise OSError("its download failed. Try again")


if hasattr(os, "register_at_fork"):  # A connection belongs to one process.
    os.register_at_fork(after_in_child=_kept_open.cache_clear)


class _Ranges(io.IOBase):
    """A file of known size, over `fetch(offset, size)`."""

    def __init__(
        self,
        location: "Location",
        size: int,
        fetch: Callable[[int, int], pa.Buffer | bytes],
        release: Callable[[], None] = lambda: None,
    ) -> None:
        self._location, self._size, self._fetch, self._release = location, size, fetch, release
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> pa.Buffer | bytes:
        left = self._size - self._position
        size = left if size < 0 else min(size, left)
        if size <= 0:
            return b""
        with self._location.requesting("read"):
            data = self._fetch(self._position, size)
        if len(data) != size:
            raise StorageError(
                f"Cannot read {self._location}: {len(data):,} bytes arrived where {size:,} were "
                "asked for. It may have changed since it was opened. Open it again."
            )
        self._position += size
        return data

    def close(self) -> None:
        if not self.closed:
            super().close()
            with self._location.requesting("read"):
                self._release()


class _Output:
    def __init__(self, location: "Location", stream: pa.NativeFile) -> None:
        self._location, self._stream = location, stream
        self.closed = False

    def write(self, data: pa.Buffer | bytes) -> int:
        with self._location.requesting("write"):
            return self._stream.write(data)

    def flush(self) -> None:
        with self._location.requesting("write"):
            self._stream.flush()

    def close(self) -> None:
        self.closed = True
        with self._location.requesting("write"):
            self._stream.close()
