"""A file or folder on some filesystem, and all that can be done to it."""

import contextlib
import dataclasses
import posixpath
import time
from typing import NamedTuple

import pyarrow as pa
import pyarrow.fs as pafs

from tfxio_lite.errors import NotFoundError, StorageError
from tfxio_lite.storage.filesystems import copying, remote_files
from tfxio_lite.storage.filesystems.failures import reported, without_secrets
from tfxio_lite.storage.filesystems.fetching.disk_cache import DiskCache
from tfxio_lite.storage.filesystems.quirks import Quirks, fsspec_client, fsspec_layers, quirks_of


class Origin(NamedTuple):
    """The URI that a location was reached from, without its secrets.

    Attributes:
        uri: all before its options.
        path: what that names on the filesystem.
        options: such as the endpoint, each as `name=value`.
    """

    uri: str
    path: str
    options: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Location:
    """A file or folder. It can be pickled. Its `str` is for messages, and `uri` for use again."""

    filesystem: pafs.FileSystem = dataclasses.field(hash=False, repr=False)
    path: str
    scheme: str = dataclasses.field(default="", compare=False)
    origin: Origin | None = dataclasses.field(default=None, compare=False, repr=False)
    # Where bytes that are read from here, or from any path reached from here, are kept.
    cache: DiskCache | None = dataclasses.field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        if "://" in self.path and not self.is_local:  # A web server's paths are whole URLs.
            return without_secrets(self.path)
        return f"{self.scheme}://{self.path}" if self.scheme else self.path

    def __truediv__(self, name: str) -> "Location":
        return self.at(posixpath.join(self.path, name))

    def at(self, path: str) -> "Location":
        """Return another path on the same filesystem."""
        return Location(self.filesystem, path, self.scheme, self.origin, self.cache)

    @property
    def uri(self) -> str:
        """Text to hand to users, which shows no secret and resolves to this location again."""
        return self.path if self.is_local else LocationText(self)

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
        """Whether there is no rename, and folders are only parts of names."""
        return self.quirks.is_object_store

    @property
    def quirks(self) -> Quirks:
        return quirks_of(self.filesystem)

    def errors(self, verb: str) -> contextlib.AbstractContextManager[None]:
        """Turn an OS error inside the block into one of ours that names this file."""
        return reported(verb, self, OSError)

    def requesting(self, verb: str) -> contextlib.AbstractContextManager[None]:
        """Like `errors`, for a block that only calls the client, whose errors are of any class."""
        return reported(verb, self, Exception)

    def forget_listings(self) -> None:
        # fsspec keeps listings for ever, which would hide what other processes commit.
        for layer in fsspec_layers(fsspec_client(self.filesystem)):
            layer.invalidate_cache()

    def info(self) -> pafs.FileInfo:
        self.forget_listings()
        with self.requesting("inspect"):
            info = self.filesystem.get_file_info(self.path)
        is_unsure = info.type == pafs.FileType.NotFound and self.quirks.hides_unmarked_folders
        if is_unsure and self._list(recursive=True):
            return pafs.FileInfo(self.path, pafs.FileType.Directory)
        return info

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
        with self.requesting("inspect"), contextlib.suppress(FileNotFoundError):
            with contextlib.suppress(NotImplementedError, AttributeError):
                if (client := fsspec_client(self.filesystem)) is not None:
                    return client.modified(self.path).timestamp()
            return time.time()  # Where nothing tells, no file grows old.
        return None

    def exists(self) -> bool:
        return self.info().type != pafs.FileType.NotFound

    def is_file(self) -> bool:
        return self.info().type == pafs.FileType.File

    def is_folder(self) -> bool:
        return self.info().type == pafs.FileType.Directory

    def children(self, recursive: bool = False) -> list[pafs.FileInfo]:
        """Return the files and folders in a folder, sorted by path. Anything else holds none."""
        lists_all = recursive or self.quirks.hides_unmarked_folders
        found = self._list(lists_all)
        if lists_all and self.is_object_store:
            found += _unlisted_folders(self.path, found)
            if not recursive:
                found = [info for info in found if posixpath.dirname(info.path) == self.path]
        return sorted(found, key=lambda info: info.path)

    def file_names(self) -> list[str]:
        """Return the names of the files in a folder. Unlike `children`, it never lists deeper."""
        return [info.base_name for info in self._list(recursive=False) if info.is_file]

    def _list(self, recursive: bool) -> list[pafs.FileInfo]:
        selector = pafs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        self.forget_listings()
        with self.requesting("list"):
            try:
                found = self.filesystem.get_file_info(selector)
            except NotADirectoryError:
                if self.is_folder():
                    raise
                return []
        return [info for info in found if info.path.rstrip("/") != self.path]

    def open_input(self) -> pa.NativeFile:
        """Return a seekable file. Nothing is decompressed, whatever its name."""
        if self.is_local:
            with self.errors("read"):
                return self.filesystem.open_input_file(self.path)
        return remote_files.open_input(self)

    def read_range(self, offset: int, size: int) -> pa.Buffer:
        """Return up to `size` bytes; fewer where the file ends first."""
        with self.open_input() as file, self.errors("read"):
            return read_range(file, offset, size)

    def read_bytes(self) -> bytes:
        if not self.is_local:
            return remote_files.read_bytes(self)
        self.input_info()
        with self.open_input() as file, self.errors("read"):
            return file.read()

    def open_output(self) -> pa.NativeFile:
        """Create or replace the file. Its folder must exist; nothing is compressed.

        An object store may publish a stream that was given up, so never open a name in use.
        """
        if not self.is_local:
            return remote_files.open_output(self)
        with self.errors("write"):
            return self.filesystem.open_output_stream(self.path, compression=None)

    def write_bytes(self, data: bytes) -> None:
        with self.errors("write"), self.open_output() as file:
            file.write(data)

    def copy_to(self, target: "Location") -> None:
        """Copy a file. Within one object store, the target is replaced whole or not at all."""
        copying.copy(self, target)

    def make_folder(self) -> None:
        """Create this folder and its parents, if they are missing."""
        if not self.is_object_store:
            with self.requesting("create the folder"):
                self.filesystem.create_dir(self.path, recursive=True)

    def delete(self) -> None:
        """Remove a file, if it is there."""
        with self.requesting("delete"), contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path)

    def delete_folder(self) -> None:
        """Remove a folder with all that it holds, if it is there."""
        self.forget_listings()
        try:
            with self.requesting("delete"):
                self.filesystem.delete_dir(self.path)
        except NotFoundError:
            pass
        except StorageError:
            if self.exists():  # pyarrow's GCS has no errno for a missing folder.
                raise


class LocationText(str):
    """A location as a URI with no secret in it.

    The object remembers the location, with its filesystem and credentials, and so does its sum
    with more of a path, as `os.path.join` makes. A plain copy of the text still names the endpoint.
    There `&` ends the options, so that `resolve` can tell what was appended after them.
    """

    location: Location

    def __new__(cls, location: Location) -> "LocationText":
        text, origin = str(location), location.origin
        if origin is not None:
            if location.path.startswith(origin.path):
                text = origin.uri + location.path.removeprefix(origin.path)
            if origin.options:
                text += f"?{'&'.join(origin.options)}&"
        self = super().__new__(cls, text)
        self.location = location
        return self

    def __reduce__(self) -> tuple[type, tuple[Location]]:
        return LocationText, (self.location,)

    def __add__(self, other: str) -> str:
        if isinstance(other, str) and other.startswith("/"):
            return LocationText(self.location.at(self.location.path + other))
        return super().__add__(other)


def _unlisted_folders(root: str, found: list[pafs.FileInfo]) -> list[pafs.FileInfo]:
    """Return the folders below `root` that the paths of a recursive listing imply but lack."""
    implied: set[str] = set()
    for info in found:
        folder = posixpath.dirname(info.path)
        while len(folder) > len(root) and folder not in implied:
            implied.add(folder)
            folder = posixpath.dirname(folder)
    listed = {info.path for info in found if not info.is_file}
    return [pafs.FileInfo(path, pafs.FileType.Directory) for path in implied - listed]


def read_range(file: pa.NativeFile, offset: int, size: int) -> pa.Buffer:
    """Read from an open file into a buffer, with one request on an object store."""
    size = min(size, file.size() - offset)
    if size <= 0:
        return pa.allocate_buffer(0)
    file.seek(offset)
    return file.read_buffer(size)


def is_hidden(name: str) -> bool:
    """Return whether readers of a folder, ours and others', skip this name."""
    return name.startswith(("_", "."))
