"""Files on any filesystem: local disks, object stores, pyarrow's and fsspec's."""

import contextlib
import dataclasses
import errno
import os
import posixpath
import re
import time
import urllib.parse
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.fs as pafs

from tfxio_lite.errors import ArgumentError, Error, NotFoundError, StorageError

_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://(.*)", re.DOTALL)
_LOCAL = pafs.LocalFileSystem()
_OBJECT_STORES = frozenset({"s3", "s3a", "gs", "gcs", "oss"})


@dataclasses.dataclass(frozen=True)
class Location:
    """A file or folder. It can be pickled, and its `str` is what messages show."""

    filesystem: pafs.FileSystem = dataclasses.field(hash=False, repr=False)
    path: str
    scheme: str = dataclasses.field(default="", compare=False)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.path}" if self.scheme else self.path

    def __truediv__(self, name: str) -> "Location":
        return self.at(posixpath.join(self.path, name))

    def at(self, path: str) -> "Location":
        """Return another path on the same filesystem."""
        return Location(self.filesystem, path, self.scheme)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Location":
        return self.at(posixpath.dirname(self.path))

    @property
    def is_local(self) -> bool:
        """Whether `path` can be given to the operating system."""
        return isinstance(self.filesystem, pafs.LocalFileSystem)

    @property
    def is_object_store(self) -> bool:
        """Whether a file appears whole or not at all, and folders are only parts of names."""
        names = getattr(self._fsspec, "protocol", self.filesystem.type_name)
        return not _OBJECT_STORES.isdisjoint([names] if isinstance(names, str) else names)

    @property
    def _fsspec(self) -> Any:
        return getattr(getattr(self.filesystem, "handler", None), "fs", None)

    def _forget_listings(self) -> None:
        # fsspec keeps listings for ever, which would hide what other processes commit.
        if self._fsspec is not None:
            self._fsspec.invalidate_cache()

    @contextlib.contextmanager
    def errors(self, verb: str) -> Iterator[None]:
        """Turn an OS error inside the block into one of ours that names this file."""
        try:
            yield
        except Error:
            raise
        except FileNotFoundError as error:
            raise NotFoundError(f"Cannot {verb} {self}: it does not exist.") from error
        except OSError as error:
            remedy = " Free some space and try again." if error.errno == errno.ENOSPC else ""
            failure = StorageError(f"Cannot {verb} {self}: {str(error).rstrip('.')}.{remedy}")
            failure.errno = error.errno
            raise failure from error

    def info(self) -> pafs.FileInfo:
        self._forget_listings()
        with self.errors("inspect"):
            return self.filesystem.get_file_info(self.path)

    def input_info(self) -> pafs.FileInfo:
        """Like `info`, but refuse what has no size and cannot seek."""
        if (info := self.info()).type == pafs.FileType.Unknown:
            raise StorageError(
                f"Cannot read {self}: it is a pipe or a device, which cannot seek. Save it to a "
                "file, and give that file's path."
            )
        return info

    def modified(self) -> float | None:
        """Return when a file was last written, in seconds, or None if there is no such file."""
        info = self.info()
        if not info.is_file:
            return None
        if info.mtime_ns is not None:
            return info.mtime_ns / 1e9
        with self.errors("inspect"), contextlib.suppress(FileNotFoundError):
            with contextlib.suppress(NotImplementedError, AttributeError):
                return self._fsspec.modified(self.path).timestamp()
            return time.time()  # Where nothing tells, no file grows old.
        return None

    def exists(self) -> bool:
        return self.info().type != pafs.FileType.NotFound

    def is_file(self) -> bool:
        return self.info().type == pafs.FileType.File

    def is_folder(self) -> bool:
        return self.info().type == pafs.FileType.Directory

    def children(self, recursive: bool = False) -> list[pafs.FileInfo]:
        """Return what a folder holds, sorted by path. A missing folder holds nothing."""
        selector = pafs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        self._forget_listings()
        with self.errors("list"):
            found = self.filesystem.get_file_info(selector)
        others = (info for info in found if info.path.rstrip("/") != self.path)
        return sorted(others, key=lambda info: info.path)

    def open_input(self) -> pa.NativeFile:
        """Return a seekable file. Nothing is decompressed, whatever its name."""
        with self.errors("read"):
            if self._fsspec is not None and self.is_object_store:
                # By default fsspec reads tens of megabytes ahead.
                return pa.PythonFile(self._fsspec.open(self.path, "rb", cache_type="none"), "r")
            return self.filesystem.open_input_file(self.path)

    def read_range(self, offset: int, size: int) -> pa.Buffer:
        """Return up to `size` bytes; fewer where the file ends first."""
        with self.open_input() as file, self.errors("read"):
            return read_range(file, offset, size)

    def read_bytes(self) -> bytes:
        if self.is_local:
            self.input_info()
        with self.open_input() as file, self.errors("read"):
            return file.read()

    def open_output(self) -> pa.NativeFile:
        """Create or replace the file. Its folder must exist; nothing is compressed."""
        with self.errors("write"):
            return self.filesystem.open_output_stream(self.path, compression=None)

    def write_bytes(self, data: bytes) -> None:
        with self.errors("write"), self.open_output() as file:
            file.write(data)

    def make_folder(self) -> None:
        """Create this folder and its parents, if they are missing."""
        if not self.is_object_store:
            with self.errors("create the folder"):
                self.filesystem.create_dir(self.path, recursive=True)

    def delete(self) -> None:
        """Remove a file, if it is there."""
        with self.errors("delete"), contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path)

    def delete_folder(self) -> None:
        """Remove a folder with all that it holds, if it is there."""
        with self.errors("delete"), contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path)


def read_range(file: pa.NativeFile, offset: int, size: int) -> pa.Buffer:
    """Read from an open file into an aligned buffer, with one request on an object store."""
    size = min(size, file.size() - offset)
    if size <= 0:
        return pa.allocate_buffer(0)
    file.seek(offset)
    return file.read_buffer(size)


def is_hidden(name: str) -> bool:
    """Return whether readers of a folder, ours and others', skip this name."""
    return name.startswith(("_", "."))


def resolve(path: Any, filesystem: Any = None) -> Location:
    """Return the location of a path or URI, on a pyarrow or fsspec filesystem if one is given."""
    if isinstance(path, Location):
        return path
    if not isinstance(path, (str, os.PathLike)) or not (text := os.fsdecode(path)) or "\0" in text:
        raise ArgumentError(f"Expected a path or a URI, not {path!r:.80}.")
    uri = _URI.fullmatch(text)
    scheme, text = (uri[1], uri[2]) if uri else ("", text)
    if filesystem is not None:
        filesystem = _arrow_filesystem(filesystem)
    elif scheme in ("", "file"):
        filesystem = _LOCAL
    else:
        filesystem, text = _from_uri(scheme, text)
    while isinstance(filesystem, pafs.SubTreeFileSystem):
        filesystem, text = filesystem.base_fs, filesystem.base_path + text.lstrip("/")
    if isinstance(filesystem, pafs.LocalFileSystem):
        if scheme == "file":
            text = urllib.parse.unquote(text.removeprefix("localhost"))
        # Absolute, so that it means the same after a change of directory and in other processes.
        return Location(filesystem, os.path.abspath(os.path.expanduser(text)).replace(os.sep, "/"))
    if isinstance(getattr(filesystem, "handler", None), pafs.FSSpecHandler):
        text = filesystem.handler.fs._strip_protocol(f"{scheme}://{text}" if scheme else text)
    return Location(filesystem, text.rstrip("/") or text, scheme)


def _arrow_filesystem(filesystem: Any) -> pafs.FileSystem:
    if isinstance(filesystem, pafs.FileSystem):
        return filesystem
    ancestors = {(kind.__module__, kind.__name__) for kind in type(filesystem).__mro__}
    if ("fsspec.implementations.local", "LocalFileSystem") in ancestors:
        return _LOCAL
    if ("fsspec.spec", "AbstractFileSystem") in ancestors:
        return pafs.PyFileSystem(pafs.FSSpecHandler(filesystem))
    raise ArgumentError(
        f"filesystem must be a pyarrow or fsspec filesystem, not {type(filesystem).__name__}."
    )


def _from_uri(scheme: str, rest: str) -> tuple[pafs.FileSystem, str]:
    # A `?` starts options only if a `name=value` follows; otherwise it is a wildcard.
    options = re.search(r"\?\w+=[^?]*$", rest)
    place, query = (rest[: options.start()], options[0]) if options else (rest, "")
    authority, slash, key = place.partition("/")
    uri = f"{scheme}://{authority}{slash}{urllib.parse.quote(key)}{query}"
    try:
        return pafs.FileSystem.from_uri(uri)
    except (pa.ArrowException, OSError, ValueError, ImportError) as error:
        shown = f"{scheme}://{authority.rpartition('@')[2]}{slash}{key}"  # Without any secret.
        reason = str(error).replace(uri, shown).rstrip(".")
        kind = StorageError if isinstance(error, OSError) else ArgumentError
        raise kind(
            f"Cannot open {shown}: {reason}. Pass a pyarrow or fsspec filesystem as filesystem=."
        ) from None


def resolve_all(patterns: Any, filesystem: Any = None) -> list[Location]:
    """Resolve one path or a list of them."""
    patterns = patterns if isinstance(patterns, (list, tuple)) else [patterns]
    if not patterns:
        raise ArgumentError("The list of files is empty. Give at least one file, folder or glob.")
    return [resolve(pattern, filesystem) for pattern in patterns]
