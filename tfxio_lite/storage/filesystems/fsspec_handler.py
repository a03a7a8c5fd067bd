"""An fsspec filesystem as a pyarrow one, through only those methods that are exact.

pyarrow's own handler asks `isfile`, `isdir` and `exists`, which answer False to any error, and the
generic `find`, which leaves out a folder that it cannot list. It also calls `rm`, `mv` and `copy`,
which take brackets in a path for a glob.
"""

import contextlib
import posixpath
import shutil
from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.fs as pafs

from tfxio_lite.storage.filesystems.failures import described
from tfxio_lite.storage.filesystems.quirks import fsspec_layers, fsspec_quirks
from tfxio_lite.typing import JsonObject

_TYPES = {"file": pafs.FileType.File, "directory": pafs.FileType.Directory}
_TIME_KEYS = ("mtime", "LastModified", "last_modified")
_CHUNK_BYTES = 8 << 20


class ExactHandler(pafs.FSSpecHandler):
    """Every failure is an OSError, and only absence a FileNotFoundError."""

    def get_file_info(self, paths: list[str]) -> list[pafs.FileInfo]:
        return [self._info(path) for path in paths]

    def get_file_info_selector(self, selector: pafs.FileSelector) -> list[pafs.FileInfo]:
        is_flat = fsspec_quirks(self.fs).finds_exactly and self._implements("_find")
        if selector.recursive and is_flat and len(fsspec_layers(self.fs)) == 1:
            return self._list_flat(selector.base_dir)
        found = self._list(selector.base_dir, selector.allow_not_found)
        folders = [info for info in found if info.type == pafs.FileType.Directory]
        for folder in folders if selector.recursive else []:
            below = pafs.FileSelector(folder.path, allow_not_found=True, recursive=True)
            found += self.get_file_info_selector(below)
        return found

    def create_dir(self, path: str, recursive: bool) -> None:
        with self._os_errors():
            super().create_dir(path, recursive)

    def delete_file(self, path: str) -> None:
        with self._os_errors():
            try:
                self.fs.rm_file(path)
            except NotImplementedError:  # Then its `rm` is its own, not the one that globs.
                self.fs.rm(path)

    def delete_dir(self, path: str) -> None:
        for info in self._list(path, missing_ok=False):
            is_folder = info.type == pafs.FileType.Directory and not self._is_link(info.path)
            with contextlib.suppress(FileNotFoundError):
                (self.delete_dir if is_folder else self.delete_file)(info.path)
        if fsspec_quirks(self.fs).is_object_store:
            with contextlib.suppress(FileNotFoundError):
                self.delete_file(f"{path}/")  # A marker, as pyarrow and web consoles leave.
            if self._info(path).type == pafs.FileType.Directory and not self._list(path, True):
                self.delete_file(path)  # Azure's hierarchical namespace has real folders.
        elif self._implements("rmdir"):
            with self._os_errors():
                self.fs.rmdir(path)
        else:
            self.delete_file(path)

    def move(self, src: str, dest: str) -> None:
        if self._implements("mv") and not fsspec_quirks(self.fs).is_object_store:
            with self._os_errors():
                self.fs.mv(src, dest)
        else:
            self.copy_file(src, dest)
            self.delete_file(src)

    def copy_file(self, src: str, dest: str) -> None:
        with self._os_errors():
            try:
                self.fs.cp_file(src, dest)
            except NotImplementedError:
                with self.open(src) as source, self.fs.open(dest, "wb") as sink:
                    shutil.copyfileobj(source, sink, _CHUNK_BYTES)

    def open(self, path: str) -> BinaryIO:
        """Return fsspec's own file, for reading."""
        # By default an object store's file reads tens of megabytes ahead.
        options = {"cache_type": "none"} if fsspec_quirks(self.fs).is_object_store else {}
        with self._os_errors():
            return self.fs.open(path, "rb", **options)

    def open_input_file(self, path: str) -> pa.NativeFile:
        return pa.PythonFile(self.open(path), "r")

    open_input_stream = open_input_file

    def _info(self, path: str) -> pafs.FileInfo:
        try:
            with self._os_errors():
                return _file_info(path, self.fs.info(path))
        except (FileNotFoundError, NotADirectoryError):
            return pafs.FileInfo(path, pafs.FileType.NotFound)

    def _list(self, folder: str, missing_ok: bool) -> list[pafs.FileInfo]:
        try:
            with self._os_errors():
                entries = self.fs.ls(folder, detail=True)
        except FileNotFoundError:
            # A client that inspects each entry also says this when one of them has just gone.
            is_unsure = not fsspec_quirks(self.fs).is_object_store
            if is_unsure and self._info(folder).type == pafs.FileType.Directory:
                return self._list_by_name(folder)
            if missing_ok:
                return []
            raise
        found = []
        for entry in entries:
            if (path := _child(folder, entry["name"])) is not None:
                # A link is whatever it leads to.
                is_plain = entry["type"] in _TYPES
                found.append(_file_info(path, entry) if is_plain else self._info(path))
        return found

    def _list_flat(self, folder: str) -> list[pafs.FileInfo]:
        """Return all objects below a folder. Folders that have no marker are not among them."""
        entries = {}
        with contextlib.suppress(FileNotFoundError), self._os_errors():  # There is no such bucket.
            entries = self.fs.find(folder, detail=True)
        return [
            pafs.FileInfo(name.rstrip("/"), pafs.FileType.Directory)
            if name.endswith("/")
            else _file_info(name, entry)
            for name, entry in entries.items()
        ]

    def _list_by_name(self, folder: str) -> list[pafs.FileInfo]:
        try:
            with self._os_errors():
                paths = [_child(folder, name) for name in self.fs.ls(folder, detail=False)]
        except FileNotFoundError as error:
            if self._info(folder).type == pafs.FileType.NotFound:
                return []
            raise OSError(f"{folder} exists, but a listing does not find it") from error
        return [self._info(path) for path in paths if path is not None]

    def _is_link(self, path: str) -> bool:
        if fsspec_quirks(self.fs).is_object_store:
            return False
        with self._os_errors():
            entries = self.fs.ls(posixpath.dirname(path), detail=True)
        links = (e["name"] for e in entries if e["type"] == "link" or e.get("islink"))
        return posixpath.basename(path) in map(posixpath.basename, links)

    def _implements(self, method: str) -> bool:
        """Return whether the store has its own form of a method, and not fsspec's generic one."""
        function = getattr(type(fsspec_layers(self.fs)[-1]), method, None)
        return function is not None and function.__module__ not in ("fsspec.spec", "fsspec.asyn")

    @contextlib.contextmanager
    def _os_errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            cause = error.__cause__
            is_failure = cause is not None and getattr(cause, "status", None) not in (404, 410)
            if is_failure and fsspec_quirks(self.fs).calls_any_failure_absent:
                raise OSError(described(cause or error)) from error
            raise
        except (OSError, MemoryError):
            raise
        except Exception as error:  # botocore's, gcsfs's and Azure's errors are no OSError.
            raise OSError(described(error)) from error


def _child(folder: str, name: str) -> str | None:
    """Return the path of a listing's entry, or None if that is the folder itself or its marker."""
    if name.strip("/") == folder.strip("/"):
        return None
    return posixpath.join(folder, posixpath.basename(name.rstrip("/")))


def _file_info(path: str, entry: JsonObject) -> pafs.FileInfo:
    kind = _TYPES.get(entry["type"], pafs.FileType.Unknown)
    size = entry["size"] if kind == pafs.FileType.File else None
    time = next((entry[key] for key in _TIME_KEYS if entry.get(key)), None)
    # Some clients give a time as text, in a format of their own.
    return pafs.FileInfo(path, kind, size=size, mtime=None if isinstance(time, str) else time)
