"""One version of a file on each kind of client, as a function that many threads can call at once.

Each call on the client is guarded, so a failed request is a `StorageError` from where it happens.
Otherwise it would surface inside a decoder, and look the same as damage.
"""

import contextlib
import functools
import os
import time
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import pyarrow as pa
import pyarrow.fs as pafs

from tfxio_lite.storage.filesystems.fetching.retrying import LastingError
from tfxio_lite.storage.filesystems.fsspec_handler import ExactHandler
from tfxio_lite.storage.filesystems.quirks import fsspec_client, fsspec_layers

if TYPE_CHECKING:
    from fsspec.spec import AbstractBufferedFile

    from tfxio_lite.storage.filesystems.location import Location

    _File: TypeAlias = pa.NativeFile | AbstractBufferedFile

Bytes: TypeAlias = pa.Buffer | bytes | memoryview

# Each keeps a connection. A shuffled read draws on fewer files than this at a time.
_KEPT_OPEN = 64
# Clients fetch an object of this size with one request, and so can inflate it.
_ONE_REQUEST_BYTES = 4 << 20
# What changes with a file's content, in lower case: on S3 and Azure, GCS, and Hugging Face's Hub.
_TAG_KEYS = ("etag", "generation", "blob_id")
# Some stores keep times to two seconds, so a younger file could change and keep its time.
_SETTLED_SECONDS = 2.0


class Handle(NamedTuple):
    """An open file.

    Attributes:
        tag: the store's name for this content, such as its ETag. It is empty if there is none.
        read: takes an offset and a size.
    """

    size: int
    tag: str
    read: Callable[[int, int], Bytes]


def open_handle(location: "Location") -> Handle:
    if location.quirks.is_slow_to_open:
        info = location.info()
        opened = functools.partial(_kept_open, location, info.size, info.mtime_ns)
        if location.cache is None or not info.is_file or not info.mtime_ns:
            return _native_handle(opened())
        # Opening starts a download, so it waits until the cache lacks something.
        return Handle(info.size, str(info.mtime_ns), lambda at, size: opened().read_at(size, at))
    if location.is_object_store:  # fsspec's file takes its size from a listing.
        location.forget_listings()
    file = _open(location)
    with location.requesting("read"):
        if location.is_object_store and not isinstance(location.filesystem, pafs.PyFileSystem):
            return _native_handle(file)
        seeking = _Seeking(location, file)
        if _is_inflated(location, file):
            raise _encoded(location, "it is stored with Content-Encoding: gzip")
        if hasattr(file, "getvalue"):  # fsspec's memory gives all readers the same file.
            content = memoryview(file.getvalue())
            return Handle(len(content), "", lambda at, size: content[at : at + size])
        file.seek(0, os.SEEK_END)
        if location.quirks.serves_ranges and hasattr(file, "_fetch_range"):
            return Handle(file.tell(), _tag_in(file.details), seeking.fetch_range)
        return Handle(file.tell(), "", seeking.read)


def read_whole(location: "Location") -> bytes:
    """Return a whole file. This works for some objects that cannot be read in ranges."""
    location.forget_listings()
    with location.requesting("read"):
        if location.quirks.is_slow_to_open:
            with location.filesystem.open_input_stream(location.path, compression=None) as stream:
                return stream.read()
        with _open(location) as file:
            if _is_inflated(location, file):
                if file.size > _ONE_REQUEST_BYTES:
                    raise _encoded(location, "it is stored with Content-Encoding: gzip")
                return file.fs.cat_file(file.path)
            file.seek(0, os.SEEK_END)
            size = file.tell()
            file.seek(0)
            data = file.read(size) if size else b""
            require_all(data, size)
            return data


def require_all(data: Bytes, size: int) -> None:
    if len(data) != size:
        raise OSError(
            f"{len(data):,} bytes arrived where {size:,} were asked for. It may have changed "
            "since it was opened. Open it again"
        )


def version_of(location: "Location", handle: Handle) -> str | None:
    """Return a text that no other file or content has, or None if the store tells too little."""
    client, tag = fsspec_client(location.filesystem), handle.tag
    if not tag and client is not None:
        location.forget_listings()
        with location.requesting("inspect"):
            tag = _tag_in(client.info(location.path))
    if not tag:
        modified = location.modified()
        if modified is None or time.time() - modified < _SETTLED_SECONDS:
            return None
        tag = repr(modified)
    # An object store's tags tell servers apart. Elsewhere the client's host and root must.
    layers = [] if location.is_object_store and handle.tag else fsspec_layers(client)
    settings = [
        repr(value)
        for layer in layers
        for value in (*layer.storage_args, *layer.storage_options.values())
        if isinstance(value, (str, int))
    ]
    return repr([location.filesystem.type_name, settings, location.path, handle.size, tag])


def _tag_in(details: Mapping[str, object]) -> str:
    lowered = {key.lower(): value for key, value in details.items()}
    return " ".join(str(lowered[key]) for key in _TAG_KEYS if lowered.get(key))


def _native_handle(file: pa.NativeFile) -> Handle:
    return Handle(file.size(), _tag_in(file.metadata()), lambda at, size: file.read_at(size, at))


class _Seeking:
    """A client's own file, which is closed when this is dropped."""

    def __init__(self, location: "Location", file: "_File") -> None:
        self._location, self._idle = location, [file]
        weakref.finalize(self, _close_all, self._idle)

    def fetch_range(self, offset: int, size: int) -> bytes:
        """Use the method that each of fsspec's stores defines, which moves no position."""
        return self._idle[0]._fetch_range(offset, offset + size)

    def read(self, offset: int, size: int) -> Bytes:
        """A file has one position, so reads that overlap in time each need a file."""
        try:
            file = self._idle.pop()
        except IndexError:
            file = _open(self._location)
        try:
            file.seek(offset)
            return getattr(file, "read_buffer", file.read)(size)
        finally:
            self._idle.append(file)


def _close_all(files: "list[_File]") -> None:
    for file in files:
        with contextlib.suppress(Exception):  # It was only read, so nothing is lost.
            file.close()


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


def _is_inflated(location: "Location", file: "_File") -> bool:
    if not location.quirks.inflates_objects:
        return False
    details = getattr(file, "details", {})
    azure_encoding = getattr(details.get("content_settings"), "content_encoding", None)
    return "gzip" in (details.get("contentEncoding"), azure_encoding)


class EncodedError(LastingError):
    """An object can be read only as a whole."""


def _encoded(location: "Location", problem: str) -> EncodedError:
    return EncodedError(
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
