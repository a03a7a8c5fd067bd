"""Read and unpack archives. No member is ever written outside the folder that it is given."""

import bz2
import contextlib
import dataclasses
import enum
import gzip
import lzma
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from tfxio_lite.datasets.errors import ExtractError
from tfxio_lite.errors import Error, NotFoundError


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
    """A URL or a path, with the kind of archive that it is where its name does not tell."""

    url: str | None = None
    extract_method: ExtractMethod | None = None
    path: Any = None


def method_for(path: Path) -> ExtractMethod:
    found = (method for ends, method in _BY_ENDING.items() if path.name.lower().endswith(ends))
    return next(found, ExtractMethod.NO_EXTRACT)


def iter_archive(path: Any, method: ExtractMethod | None = None) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and open file of each member. A file that is no archive is one, named ""."""
    path = Path(path)
    method = method or method_for(path)
    if not path.is_file():
        raise NotFoundError(f"{path} does not exist, or is not a file. Check the path.")
    with _reading(path):
        if method is ExtractMethod.NO_EXTRACT or method in _SINGLE_FILE:
            with _SINGLE_FILE.get(method, open)(path, "rb") as file:
                yield "", file
        elif method is ExtractMethod.ZIP:
            with zipfile.ZipFile(path) as archive:
                for entry in archive.infolist():
                    name = _inside(path, entry.filename)
                    if not entry.is_dir():
                        with archive.open(entry) as file:
                            yield name, file
        else:
            yield from _tar_members(path)


def _tar_members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """A link to another member reads as a copy of it. Nothing else but plain files is given."""
    with tarfile.open(path) as archive:
        for member in archive:
            name = _inside(path, member.name)
            if member.issym():
                _inside(path, os.path.join(os.path.dirname(name), member.linkname))
            elif member.islnk():
                _inside(path, member.linkname)
            try:
                file = archive.extractfile(member)
            except KeyError:  # It is a link to nothing.
                continue
            if file is not None:
                yield name, file
        # A compressed stream's checksum is tested only at its very end.
        while archive.fileobj.read(1 << 20):
            pass


def _inside(archive: Path, name: str) -> str:
    plain = os.path.normpath(name.replace("\\", "/")).replace(os.sep, "/")
    if plain.startswith("/") or plain.split("/")[0] == ".." or PureWindowsPath(plain).is_absolute():
        raise ExtractError(f"{archive} has a member that lies outside its folder: {name!r}.")
    return plain


def extract(path: Path, method: ExtractMethod, target: Path) -> None:
    """Create `target`: a folder of the members, or the one file that was compressed."""
    with _reading(path):
        if method not in _SINGLE_FILE:
            target.mkdir()
        for name, member in iter_archive(path, method):
            file = target / name
            if not file.resolve().is_relative_to(target.resolve()):
                raise ExtractError(f"{path} has a member that lies outside its folder: {name!r}.")
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("wb") as sink:
                shutil.copyfileobj(member, sink)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (*_DAMAGE, OSError) as error:
        raise ExtractError(f"Cannot extract {path}: {error}") from error
