"""The files behind paths and globs, going by a manifest wherever a folder has one."""

import urllib.parse
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow.fs as pafs

from tfxio_lite.errors import NotFoundError
from tfxio_lite.storage import listing
from tfxio_lite.storage.filesystems import Location, is_hidden, resolve_all
from tfxio_lite.storage.manifest import Manifest, Shard, find_manifest, write_id_of
from tfxio_lite.storage.staging import stagings

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class DataFile(NamedTuple):
    """A file to read.

    Attributes:
        partition: the `key=value` folders between the path that was asked for and the file.
        manifest, shard: what describes the file, where it was found as part of a dataset.
    """

    location: Location
    size: int
    partition: tuple[tuple[str, str | None], ...] = ()
    manifest: Manifest | None = None
    shard: Shard | None = None


def discover(patterns: Any) -> list[DataFile]:
    """Like `listing.expand`, but without unfinished writes' shards, and in a manifest's order."""
    files = []
    for pattern in resolve_all(patterns):
        found = listing.matches(pattern)
        is_literal = found[0].path == pattern.path
        if is_literal and found[0].is_file:
            files.append(DataFile(pattern, found[0].size))
            continue
        root = pattern if is_literal else listing.split_glob(pattern)[0]
        if not (below := list(_files(root, found))):
            raise _nothing_in(pattern)
        files += [file._replace(partition=_partition(root, file.location)) for file in below]
    return files


def _nothing_in(pattern: Location) -> NotFoundError:
    if pattern.is_folder() and stagings(pattern, pattern.children()):
        return NotFoundError(
            f"{pattern} holds no dataset: a write to it has not finished. Wait, or write it again."
        )
    return listing.no_files(pattern)


def _files(anchor: Location, found: Sequence[pafs.FileInfo]) -> Iterator[DataFile]:
    folders: dict[str, _Folder] = {}
    for info in found:
        location = anchor.at(info.path)
        if not info.is_file:
            yield from _Folder(location).files()
        elif write_id_of(location.name) is None:
            yield DataFile(location, info.size)
        else:
            if location.parent.path not in folders:
                folders[location.parent.path] = _Folder(location.parent)
            yield from folders[location.parent.path].matched(info)


class _Folder:
    def __init__(self, location: Location) -> None:
        self._location = location
        self._manifest = find_manifest(location)
        self._children = [] if self._manifest else location.children()
        if self._manifest is None and any(write_id_of(i.base_name) for i in self._children):
            self._manifest = find_manifest(location)  # A first write may just have committed.
        self._unfinished = {staging.write_id for staging in stagings(location, self._children)}
        shards = self._manifest.shards if self._manifest else ()
        self._listed = {
            shard.name: DataFile(location / shard.name, shard.size, (), self._manifest, shard)
            for shard in shards
        }

    def files(self) -> Iterator[DataFile]:
        if self._manifest is not None:
            yield from self._listed.values()
            return
        for info in self._children:
            if is_hidden(info.base_name) or info.type == pafs.FileType.NotFound:
                continue
            if info.is_file:
                yield from self.matched(info)
            else:
                yield from _Folder(self._location.at(info.path)).files()

    def matched(self, info: pafs.FileInfo) -> list[DataFile]:
        if self._manifest is not None:
            return [self._listed[info.base_name]] if info.base_name in self._listed else []
        if write_id_of(info.base_name) in self._unfinished:
            return []
        return [DataFile(self._location.at(info.path), info.size)]


def _partition(root: Location, file: Location) -> tuple[tuple[str, str | None], ...]:
    folders = file.path[len(root.path) :].split("/")[:-1]
    pairs = (map(urllib.parse.unquote, name.split("=", 1)) for name in folders if "=" in name[1:])
    return tuple((key, None if value == _NULL_PARTITION else value) for key, value in pairs)
