"""Paths for a builder's code: `pathlib`'s on this machine, and ones that act alike on a store."""

import functools
import importlib.util
import os
import pathlib
import posixpath
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple, TypeAlias

import pyarrow.fs as pafs

from tfxio_lite.datasets.download.remote_files import open_remote, upload
from tfxio_lite.errors import AlreadyExistsError, ArgumentError, NotFoundError
from tfxio_lite.storage.filesystems import Location, resolve
from tfxio_lite.storage.filesystems.listing import fits_glob
from tfxio_lite.typing import PathLike, PathText

# One with no login or options, and nothing in its path to normalise.
_PLAIN_URI = re.compile(r"(gs|s3)://[\w.-]+(/[\w-][\w.-]*)*")
_TFDS_BUCKET = "tfds-data"


class Status(NamedTuple):
    """What `stat` gives, under the names of both `epath` and `os`."""

    is_directory: bool
    length: int
    mtime: float

    @property
    def st_size(self) -> int:
        return self.length

    @property
    def st_mtime(self) -> float:
        return self.mtime


@functools.total_ordering
class RemotePath(os.PathLike[str]):
    """A file or folder on a store. It pickles with its filesystem, and its text is its URI."""

    def __init__(self, place: Location | str) -> None:
        self._place = place

    @functools.cached_property
    def _location(self) -> Location:
        """To resolve a URI may take a request, and builders name theirs when they are imported."""
        return resolve(self._place)

    def __fspath__(self) -> str:
        return self._place if isinstance(self._place, str) else self._location.uri

    __str__ = as_posix = as_uri = __fspath__

    def __repr__(self) -> str:
        return f"RemotePath({str(self._place)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RemotePath) and str(self) == str(other)

    def __lt__(self, other: "RemotePath") -> bool:
        return self._pure < other._pure

    def __hash__(self) -> int:
        return hash(str(self))

    @property
    def _pure(self) -> pathlib.PurePosixPath:
        return pathlib.PurePosixPath(self._location.path)

    def _at(self, path: PathText) -> "RemotePath":
        return RemotePath(self._location.at(os.fspath(path)))

    name = property(lambda self: self._pure.name)
    stem = property(lambda self: self._pure.stem)
    suffix = property(lambda self: self._pure.suffix)
    suffixes = property(lambda self: self._pure.suffixes)
    parts = property(lambda self: self._pure.parts)
    parent = property(lambda self: RemotePath(self._location.parent))
    parents = property(lambda self: [self._at(each) for each in self._pure.parents if each.name])

    def joinpath(self, *names: PathText) -> "AnyPath":
        joined: AnyPath = self
        for name in names:
            joined = joined / name
        return joined

    def __truediv__(self, name: PathText) -> "AnyPath":
        if (text := os.fspath(name)).startswith("/") or "://" in text:
            return as_path(name)  # As in pathlib, a whole path replaces this one.
        if isinstance(self._place, str) and _PLAIN_URI.fullmatch(uri := f"{self._place}/{text}"):
            return RemotePath(uri)
        return self._at(posixpath.normpath(posixpath.join(self._location.path, text)))

    def with_name(self, name: str) -> "RemotePath":
        return self._at(self._pure.with_name(name))

    def with_stem(self, stem: str) -> "RemotePath":
        return self._at(self._pure.with_stem(stem))

    def with_suffix(self, suffix: str) -> "RemotePath":
        return self._at(self._pure.with_suffix(suffix))

    def relative_to(self, folder: PathText) -> pathlib.PurePosixPath:
        return self._pure.relative_to(resolve(folder).path)

    def is_relative_to(self, folder: PathText) -> bool:
        other = resolve(folder)
        return not other.is_local and self._pure.is_relative_to(other.path)

    def is_absolute(self) -> bool:
        return True

    def match(self, pattern: str) -> bool:
        return self._pure.match(pattern)

    def resolve(self) -> "RemotePath":
        return self

    absolute = expanduser = resolve

    def exists(self) -> bool:
        return self._location.exists()

    def is_file(self) -> bool:
        return self._location.is_file()

    def is_dir(self) -> bool:
        return self._location.is_folder()

    def stat(self) -> Status:
        info = self._location.info()
        if info.type == pafs.FileType.NotFound:
            raise NotFoundError(f"{self._location} does not exist. Check the path.")
        modified = info.mtime_ns / 1e9 if info.mtime_ns else self._location.modified()
        return Status(not info.is_file, info.size or 0, modified or 0)

    def iterdir(self) -> Iterator["RemotePath"]:
        children = self._location.children()
        if not children and not self.stat().is_directory:
            raise NotADirectoryError(f"{self._location} is a file, not a folder.")
        return (self._at(child.path) for child in children)

    def listdir(self) -> list["RemotePath"]:
        return list(self.iterdir())

    def walk(self) -> Iterator[tuple["RemotePath", list[str], list[str]]]:
        children = self._location.children()
        folders = [child.base_name for child in children if not child.is_file]
        yield self, folders, [child.base_name for child in children if child.is_file]
        for name in folders:  # The caller may have taken some out.
            yield from RemotePath(self._location / name).walk()

    def glob(self, pattern: str) -> Iterator["RemotePath"]:
        steps = pathlib.PurePosixPath(pattern).parts
        depth = len(self._pure.parts)
        for child in self._location.children(recursive=len(steps) > 1 or steps == ("**",)):
            path = self._at(child.path)
            if fits_glob(path.parts[depth:], steps):
                yield path

    def rglob(self, pattern: str) -> Iterator["RemotePath"]:
        return self.glob(f"**/{pattern}")

    def open(
        self,
        mode: str = "r",
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> IO[Any]:
        """Open the file for reading, or for writing, which takes effect when it is closed."""
        return open_remote(self._location, mode, encoding, errors, newline)

    def read_bytes(self) -> bytes:
        return self._location.read_bytes()

    def read_text(self, encoding: str | None = None, errors: str | None = None) -> str:
        with self.open("r", encoding, errors) as file:
            return file.read()

    def write_bytes(self, data: bytes) -> int:
        with self.open("wb") as file:
            return file.write(data)

    def write_text(self, text: str, encoding: str | None = None) -> int:
        with self.open("w", encoding) as file:
            return file.write(text)

    def mkdir(self, mode: int = 0o777, parents: bool = False, exist_ok: bool = False) -> None:
        if not exist_ok and self.exists():
            raise AlreadyExistsError(f"{self._location} already exists. Pass exist_ok=True.")
        self._location.make_folder()

    def touch(self, mode: int = 0o666, exist_ok: bool = True) -> None:
        if not self.exists():
            self.write_bytes(b"")
        elif not exist_ok:
            raise AlreadyExistsError(f"{self._location} already exists. Pass exist_ok=True.")

    def rename(self, target: PathText) -> "AnyPath":
        return self._move(target, overwrite=False)

    def replace(self, target: PathText) -> "AnyPath":
        return self._move(target, overwrite=True)

    def _move(self, target: PathText, overwrite: bool) -> "AnyPath":
        """The file goes only once its copy is whole."""
        if self.stat().is_directory:
            raise ArgumentError(f"A store cannot rename the folder {self}. Move each of its files.")
        if as_path(target) == self:
            return self
        moved = self.copy(target, overwrite)
        self.unlink()
        return moved

    def unlink(self, missing_ok: bool = False) -> None:
        if not missing_ok:
            self.stat()
        self._location.delete()

    def rmtree(self) -> None:
        self._location.delete_folder()

    def copy(self, dst: PathText, overwrite: bool = False) -> "AnyPath":
        target = resolve(dst)
        if not overwrite and target.exists():
            raise AlreadyExistsError(f"{target} already exists. Pass overwrite=True.")
        with self.open("rb") as file:
            upload(file, target)
        return as_path(target)


AnyPath: TypeAlias = pathlib.Path | RemotePath


def as_path(path: PathLike) -> AnyPath:
    """Return the absolute path that a path or a URI names.

    Args:
        path: a path on this machine, or a store's URI.

    Returns:
        A `pathlib.Path`, or for a store an object with the same main methods.
    """
    location = resolve(path)
    return pathlib.Path(location.path) if location.is_local else RemotePath(location)


class _EitherPath(type):
    def __call__(cls, *parts: PathText) -> AnyPath:
        if parts and type(parts[0]) is str and _PLAIN_URI.fullmatch(parts[0]):
            return RemotePath(parts[0]).joinpath(*parts[1:])
        if parts and isinstance(parts[0], RemotePath):
            return parts[0].joinpath(*parts[1:])
        if parts and "://" in os.fspath(parts[0]):
            return as_path(parts[0]).joinpath(*parts[1:])
        return pathlib.Path(*parts)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, AnyPath)

    def __getattr__(cls, name: str) -> object:
        return getattr(pathlib.Path, name)


class Path(metaclass=_EitherPath):
    """`Path(*parts)` is a `pathlib.Path`, or for a store's URI an object that acts as one.

    Args:
        *parts: a path or a URI, and then the names below it.
    """


def tfds_path(*relative_path: PathText) -> pathlib.Path:
    """Return a path in the installed TFDS, where its builders keep files such as lists of labels.

    TFDS is not imported. A builder of your own finds its files by `self.code_path.parent`.

    Args:
        *relative_path: names below the package's folder.

    Returns:
        The path.

    Raises:
        NotFoundError: TFDS is not installed.
    """
    spec = importlib.util.find_spec("tensorflow_datasets")
    if spec is None or spec.origin is None:
        raise NotFoundError(
            "tfds_path names a file of TFDS's package, which is not installed. Copy the file "
            "beside your builder and use Path(__file__).parent, or pip install tensorflow-datasets."
        )
    return pathlib.Path(spec.origin).parent.joinpath(*relative_path)


def gcs_path(*relative_path: PathText) -> AnyPath:
    """Return a path in TFDS's public bucket. Nothing is fetched until it is read, with no login.

    Args:
        *relative_path: names below `gs://tfds-data`.

    Returns:
        The path, which a download manager also takes.

    >>> print(gcs_path("downloads", "a.zip"))
    gs://tfds-data/downloads/a.zip
    """
    bucket = Location(pafs.GcsFileSystem(anonymous=True), _TFDS_BUCKET, "gs")
    return RemotePath(bucket).joinpath(*relative_path)
