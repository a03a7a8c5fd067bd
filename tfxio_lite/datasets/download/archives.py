"""Read and unpack archives. No member is ever written outside the folder that it is given."""

import bz2
import contextlib
import dataclasses
import enum
import gzip
import io
import lzma
import os
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from tfxio_lite.datasets.download import members, stopping
from tfxio_lite.datasets.download.links import Skips, is_hidden_member
from tfxio_lite.datasets.download.paths import AnyPath, as_path
from tfxio_lite.datasets.errors import ExtractError
from tfxio_lite.errors import ArgumentError, Error, NotFoundError
from tfxio_lite.storage.filesystems import resolve
from tfxio_lite.typing import PathText

# To find the compression of a tar within a tar, tarfile reads one default buffer and goes back.
# Within a larger buffer, that does not inflate the outer archive from its start again.
_MEMBER_BUFFER_BYTES = 2 * io.DEFAULT_BUFFER_SIZE


class ExtractMethod(enum.Enum):
    """An archive's kind. By default, its name tells."""

    NO_EXTRACT = enum.auto()
    TAR = enum.auto()
    TAR_GZ = enum.auto()
    GZIP = enum.auto()
    ZIP = enum.auto()
    BZIP2 = enum.auto()
    TAR_STREAM = enum.auto()
    TAR_GZ_STREAM = enum.auto()
    XZ = enum.auto()


_BY_ENDING = {
    (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tbz", ".tar.xz", ".txz"): ExtractMethod.TAR,
    (".zip",): ExtractMethod.ZIP,
    (".gz",): ExtractMethod.GZIP,
    (".bz2",): ExtractMethod.BZIP2,
    (".xz",): ExtractMethod.XZ,
}
_SINGLE_FILE: dict[ExtractMethod, Any] = {
    ExtractMethod.GZIP: gzip.open,
    ExtractMethod.BZIP2: bz2.open,
    ExtractMethod.XZ: lzma.open,
}
# zipfile raises RuntimeError for a password or an unknown compression.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Resource:
    """A URL or a path, with the kind of archive that it is where its name does not tell.

    Args:
        url: what to download.
        extract_method: the kind of archive. By default it is detected.
        path: a file that is already there.
    """

    url: str | None = None
    extract_method: ExtractMethod | None = None
    path: Any = None


def method_for(name: str) -> ExtractMethod:
    found = (method for ends, method in _BY_ENDING.items() if name.lower().endswith(ends))
    return next(found, ExtractMethod.NO_EXTRACT)


def iter_archive(
    path: PathText | IO[bytes], method: ExtractMethod | None = None
) -> Iterator[tuple[str, IO[bytes]]]:
    """Read the members of an archive, without extracting it.

    As in TFDS, hidden members are left out: those whose path or name starts with `.`, or ends
    with `~`. A link gives the file that it leads to, or all the files of the folder.

    Args:
        path: a path or URI, or a binary file, which is left open. One that cannot seek, such as
            a pipe, is first copied to a temporary file.
        method: the kind of archive. By default, its name tells.

    Yields:
        Each member's name and open file, which can also be read after the loop. A compressed
        file, or one that is no archive, is a single member named "".

    Raises:
        ExtractError: the archive is cut or damaged, or a member lies outside its folder.
        NotFoundError: there is no such file.
        ArgumentError: an open file is not binary, or has no name that tells its kind.
    """
    archive = _OpenArchive(path, method)
    with _reading(archive.origin):
        for name, file in archive.files(skips=is_hidden_member):
            member = _MemberFile(archive, file, name)
            yield name, io.BufferedReader(member, _MEMBER_BUFFER_BYTES)


def extract(path: AnyPath, method: ExtractMethod, target: Path) -> None:
    """Create `target`: a folder of all the members, or the one file that was compressed."""
    archive = _OpenArchive(path, method)
    with archive.cleanup, _reading(archive.origin):
        if method not in _SINGLE_FILE:
            target.mkdir()
        for name, member in archive.files(skips=lambda name: False):
            file = target / name
            if not file.resolve().is_relative_to(target.resolve()):
                raise ExtractError(f"{path} has a member that lies outside its folder: {name!r}.")
            file.parent.mkdir(parents=True, exist_ok=True)
            with member, file.open("wb") as sink:
                stopping.copy(member, sink)


class _OpenArchive:
    """Closes what it opened once neither the loop nor any member refers to it."""

    def __init__(self, source: Any, method: ExtractMethod | None) -> None:
        self._source, is_open = source, hasattr(source, "read")
        name = getattr(source, "name", None) if is_open else str(resolve(source))
        self.origin = name if name and isinstance(name, str) else "the open file"
        self._method = method or method_for(self.origin)
        if not is_open and not as_path(source).is_file():
            raise NotFoundError(f"{source} does not exist, or is not a file. Check the path.")
        if isinstance(source, io.TextIOBase):
            raise ArgumentError(f"Cannot read {self.origin} as text. Open it with mode 'rb'.")
        if is_open and method is None and self._method is ExtractMethod.NO_EXTRACT:
            raise ArgumentError(
                f"Cannot tell what kind of archive {self.origin} is. Pass an ExtractMethod, or "
                "give a download manager Resource(path=file, extract_method=...)."
            )
        self.cleanup = contextlib.ExitStack()
        weakref.finalize(self, self.cleanup.close)

    def files(self, skips: Skips) -> members.Files:
        file = self._seekable_file()
        if self._method is ExtractMethod.NO_EXTRACT:
            yield "", file
        elif self._method in _SINGLE_FILE:
            if not file.read(1):  # gzip would take it for a whole, empty file.
                raise EOFError("it is empty")
            file.seek(0)
            yield "", _SINGLE_FILE[self._method](file, "rb")
        elif self._method is ExtractMethod.ZIP:
            yield from members.zip_files(file, self.origin, self.cleanup, skips)
        else:
            yield from members.tar_files(file, self.origin, self.cleanup, skips)

    def _seekable_file(self) -> IO[bytes]:
        """Return a file in which the archive starts at 0, to which decompressors rewind."""
        source = self._source
        if not hasattr(source, "read"):
            return self.cleanup.enter_context(as_path(source).open("rb"))
        with contextlib.suppress(AttributeError):  # As from a member of tarfile's streams.
            if source.seekable() and (self._method is ExtractMethod.ZIP or source.tell() == 0):
                return source
        copy = self.cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        stopping.copy(source, copy)
        copy.seek(0)
        return copy


class _MemberFile(io.RawIOBase):
    """Keeps its archive open, and names it when a read meets damage."""

    mode = "rb"

    def __init__(self, archive: _OpenArchive, file: IO[bytes], name: str) -> None:
        self._archive, self._file, self.name = archive, file, name

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with _reading(self._archive.origin):
            return self._file.seek(offset, whence)

    def readall(self) -> bytes:
        with _reading(self._archive.origin):
            return self._file.read()

    def readinto(self, buffer: Any) -> int:
        with _reading(self._archive.origin):
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


@contextlib.contextmanager
def _reading(origin: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (*_DAMAGE, OSError) as error:
        raise ExtractError(f"Cannot extract {origin}: {error}") from error
