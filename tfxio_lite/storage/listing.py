"""The files that paths, folders and globs stand for."""

import fnmatch
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow.fs as pafs

from tfxio_lite.errors import NotFoundError
from tfxio_lite.storage.filesystems import Location, is_hidden, resolve_all

_WILDCARD = re.compile(r"[*?]|\[.+\]")


class FileEntry(NamedTuple):
    location: Location
    size: int


def expand(patterns: Any) -> list[FileEntry]:
    """Return the files that a file, folder, glob or list of these stands for.

    Folders are searched at any depth, without names that start with `_` or `.`. Files are sorted
    within each pattern.
    """
    entries = []
    for pattern in resolve_all(patterns):
        found = [entry for match in matches(pattern) for entry in _files_of(pattern, match)]
        if not found:
            raise no_files(pattern)
        entries += found
    return entries


def no_files(folder: Location) -> NotFoundError:
    return NotFoundError(f"{folder} holds no files. Names that start with _ or . are skipped.")


def matches(pattern: Location) -> list[pafs.FileInfo]:
    """Return the files and folders that one path or glob names. A literal name goes first."""
    info = pattern.input_info()
    if info.type != pafs.FileType.NotFound:
        return [info]
    if not _WILDCARD.search(pattern.path):
        raise NotFoundError(f"{pattern} does not exist. Check the path.")
    root, parts = split_glob(pattern)
    found = {info.path: info for info in _glob(root, parts)} if parts else {}
    if not found:
        raise NotFoundError(f"No file matches {pattern}. Check the pattern.")
    folders = {path for path, info in found.items() if not info.is_file}
    return [found[path] for path in sorted(found) if folders.isdisjoint(_ancestors(path))]


def split_glob(pattern: Location) -> tuple[Location, list[str]]:
    """Return the folder before the first wildcard, and the names from there on."""
    parts = pattern.path.split("/")
    fixed = next(depth for depth, part in enumerate([*parts, "*"]) if _WILDCARD.search(part))
    return pattern.at("/".join(parts[:fixed]) or ("/" if fixed else "")), parts[fixed:]


def _ancestors(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _glob(folder: Location, parts: list[str]) -> Iterator[pafs.FileInfo]:
    part, rest = parts[0], parts[1:]
    if not folder.is_folder():
        return
    if part == "**" and rest:
        yield from _glob(folder, rest)
    for child in folder.children():
        name = child.base_name
        if is_hidden(name) and not is_hidden(part):
            continue
        if name != part and not fnmatch.fnmatchcase(name, part):
            continue
        if not rest:
            yield child
        elif child.type == pafs.FileType.Directory:
            yield from _glob(folder.at(child.path), parts if part == "**" else rest)


def _files_of(anchor: Location, match: pafs.FileInfo) -> list[FileEntry]:
    """Return a matched file, or the visible files below a matched folder."""
    if match.is_file:
        return [FileEntry(anchor.at(match.path), match.size)]
    return [
        FileEntry(anchor.at(info.path), info.size)
        for info in anchor.at(match.path).children(recursive=True)
        if info.is_file and not any(map(is_hidden, info.path[len(match.path) :].split("/")))
    ]
