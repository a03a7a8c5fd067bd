"""The files that paths, folders and globs stand for, and whether they are all of the data."""

import fnmatch
import itertools
import os
import posixpath
import urllib.parse
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tfxio_lite.errors import CorruptionError, NotFoundError
from tfxio_lite.storage.documents.manifest import (
    MANIFEST_NAME,
    Manifest,
    Shard,
    find_manifest,
    write_id_of,
)
from tfxio_lite.storage.filesystems import Location, listing, resolve_all
from tfxio_lite.storage.lake_tables import refuse_lake_tables
from tfxio_lite.storage.numbered_shards import numbering_problems
from tfxio_lite.storage.staging import stagings
from tfxio_lite.typing import PathsLike

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

PartitionValues = tuple[tuple[str, str | None], ...]


class DataFile(NamedTuple):
    """A file to read.

    Attributes:
        partition: the `key=value` folders between the path that was asked for and the file.
        manifest, shard: what describes the file, where it was found as part of a dataset.
        listed_partition: the `key=value` folders that tell the folders of a list apart. They are
            kept apart from `partition`, which is part of stored fingerprints.
    """

    location: Location
    size: int
    partition: PartitionValues = ()
    manifest: Manifest | None = None
    shard: Shard | None = None
    listed_partition: PartitionValues = ()


# Takes what one folder or glob holds, and returns the files that are meant.
Picker = Callable[[list[DataFile]], list[DataFile]]


class Found(NamedTuple):
    """Files, and what speaks against reading them as they are.

    Attributes:
        faults: signs that files are missing, or that rows come twice.
        doubts: other ways in which the files may not be those that were meant.
    """

    files: list[DataFile]
    faults: list[str]
    doubts: list[str]


class NoFilesError(NotFoundError):
    """A folder exists, but holds nothing to read."""


def discover(
    patterns: PathsLike, *, as_records: bool = False, pick: Picker = list
) -> list[DataFile]:
    """Like `find_files`, but warn of what speaks against reading them."""
    found = find_files(patterns, as_records=as_records, pick=pick)
    if found.faults:
        warnings.warn(summary_of(found.faults), stacklevel=2)
    for doubt in found.doubts:
        warnings.warn(doubt, stacklevel=2)
    return found.files


def find_files(patterns: PathsLike, *, as_records: bool = False, pick: Picker = list) -> Found:
    """Return the files that a file, folder, glob or list of these stands for.

    A folder is searched at any depth, name by name, or else read as its manifest says. With
    `as_records`, no manifest counts, and a folder's files are in the order of their whole paths.
    Saved loader states depend on both orders.
    """
    walks = [_Walk(pattern, as_records, pick) for pattern in resolve_all(patterns)]
    gaps = numbering_problems(walk.loose for walk in walks)
    return Found(
        _with_listed_partitions(walks),
        [*gaps, *(fault for walk in walks for fault in walk.faults)],
        [doubt for walk in walks for doubt in walk.doubts],
    )


def summary_of(faults: Sequence[str]) -> str:
    others = len(faults) - 1
    return faults[0] + (f" Faults like this elsewhere: {others:,}." if others else "")


class _Walk:
    """The search for one path or glob. `root` is the folder that it starts from."""

    def __init__(self, pattern: Location, as_records: bool, pick: Picker) -> None:
        self.faults: list[str] = []
        self.doubts: list[str] = []
        self._pattern, self._as_records, self._tree = pattern, as_records, listing.Tree()
        # The files that no manifest vouches for, each with the glob that chose it in its folder.
        self.loose: list[tuple[Location, str]] = []

        self.root, found, searched = listing.matches(self._tree, pattern)
        self.is_named_file = not searched and found[0].info.is_file
        if self.is_named_file:  # Whoever names a file means it.
            self.root, self.files = pattern.parent, [DataFile(pattern, found[0].info.size)]
            return
        files = list(self._matched(found, searched) if searched else self._whole_root())
        if not files:
            raise self._nothing_found()
        self.doubts += refuse_lake_tables(self._tree, self.root, (at for at, _ in self.loose))
        if len(picked := pick(files)) < len(files):
            files, paths = picked, {file.location.path for file in picked}
            self.loose = [(at, glob) for at, glob in self.loose if at.path in paths]
        self.files = [
            file._replace(partition=_partition(self.root.path, file.location.parent.path))
            for file in files
        ]
        self.faults += self._tree.broken_ways
        self.faults += _lost_manifests(self.loose)
        self.faults += _folders_reached_twice(files)

    def _whole_root(self) -> list[DataFile]:
        # A dataset opens without any listing.
        if not self._as_records and (manifest := find_manifest(self.root)) is not None:
            return shards_of(self.root, manifest)
        return self._whole_folder(self.root)

    def _whole_folder(self, folder: Location) -> list[DataFile]:
        self._tree.expect_all_below(folder)
        files = list(self._below(folder))
        return sorted(files, key=lambda file: file.location.path) if self._as_records else files

    def _below(self, folder: Location) -> Iterator[DataFile]:
        if (manifest := self._manifest_of(folder)) is not None:
            yield from shards_of(folder, manifest)
            return
        unfinished = self._unfinished_writes(folder)
        for info in listing.visible_entries(self._tree, folder):
            if not info.is_file:
                yield from self._below(folder.at(info.path))
            elif write_id_of(info.base_name) not in unfinished:
                yield self._loose_file(listing.Match(info))

    def _matched(
        self, found: Sequence[listing.Match], searched: dict[str, set[str]]
    ) -> Iterator[DataFile]:
        by_path: dict[str, list[DataFile]] = {}
        shards_by_folder: dict[str, list[listing.Match]] = {}
        folders_with_files = []
        for match in found:
            location = self.root.at(match.info.path)
            if not match.info.is_file:
                files = self._whole_folder(location)
                folders_with_files += [location] if files else []
                by_path.setdefault(location.path, []).extend(files)
            elif write_id_of(location.name) is None:
                by_path.setdefault(location.path, []).append(self._loose_file(match))
            else:
                shards_by_folder.setdefault(location.parent.path, []).append(match)
        for path, globs in searched.items():
            shards = shards_by_folder.get(path, [])
            for file in self._matched_shards(self.root.at(path), globs, shards):
                by_path[file.location.path] = [file]
        matches_files = any(match.info.is_file for match in found)
        if matches_files and folders_with_files and "**" not in self._pattern.path:
            self.doubts.append(
                f"{self._pattern} matches files and also folders, such as {folders_with_files[0]}. "
                "What these hold is read too, though Beam and tfx-bsl leave it out. End the glob "
                "in ** to read it, or narrow the glob to the files."
            )
        for path in sorted(by_path):
            yield from by_path[path]

    def _matched_shards(
        self, folder: Location, globs: set[str], found: list[listing.Match]
    ) -> list[DataFile]:
        """Match the manifest's names, not the folder's, so that a lost shard is missed."""
        try:
            manifest = self._manifest_of(folder) if globs else None
        except CorruptionError:
            if found:
                raise
            return []  # With no shard of ours beside it, it may be another program's manifest.
        if manifest is not None:
            return [
                file
                for file in shards_of(folder, manifest)
                if any(fnmatch.fnmatchcase(file.location.name, glob) for glob in globs)
            ]
        unfinished = self._unfinished_writes(folder)
        finished = (each for each in found if write_id_of(each.info.base_name) not in unfinished)
        return [self._loose_file(match) for match in finished]

    def _loose_file(self, match: listing.Match) -> DataFile:
        location = self.root.at(match.info.path)
        self.loose.append((location, match.name_glob))
        return DataFile(location, match.info.size)

    def _manifest_of(self, folder: Location) -> Manifest | None:
        names = (info.base_name for info in self._tree.entries(folder))
        # Beside shards, a first write may have committed since the folder was listed.
        may_have_one = any(name == MANIFEST_NAME or write_id_of(name) for name in names)
        return find_manifest(folder) if may_have_one and not self._as_records else None

    def _unfinished_writes(self, folder: Location) -> set[str]:
        return {staging.write_id for staging in stagings(folder, self._tree.entries(folder))}

    def _nothing_found(self) -> NoFilesError:
        if self.root == self._pattern and self._unfinished_writes(self.root):
            return NoFilesError(
                f"{self._pattern} holds no dataset: a write to it has not finished. Wait, or "
                "write it again."
            )
        return NoFilesError(
            f"{self._pattern} holds no files. Names that start with _ or . are skipped, and so "
            "are the temporary files of Beam and TFDS."
        )


def shards_of(folder: Location, manifest: Manifest) -> list[DataFile]:
    return [DataFile(folder / each.name, each.size, (), manifest, each) for each in manifest.shards]


def _lost_manifests(loose: Sequence[tuple[Location, str]]) -> list[str]:
    """Describe the folders where all of our shards were asked for, and nothing lists them."""
    folders = {
        location.parent.path: location.parent
        for location, name_glob in loose
        if write_id_of(location.name) and _takes_any_number(name_glob, location.name)
    }
    return [
        f"{folder / MANIFEST_NAME} is missing, so nothing tells whether the shards beside it are "
        "the whole dataset. Restore it, or give the shards as a list."
        for folder in folders.values()
    ]


def _takes_any_number(name_glob: str, shard_name: str) -> bool:
    prefix, _, rest = shard_name.split("-", 2)
    return all(fnmatch.fnmatchcase(f"{prefix}-{n:06d}-{rest}", name_glob) for n in range(10))


def _folders_reached_twice(files: Sequence[DataFile]) -> Iterator[str]:
    if not files[0].location.is_local:
        return
    first_paths: dict[str, str] = {}
    for path in dict.fromkeys(posixpath.dirname(file.location.path) for file in files):
        if (first := first_paths.setdefault(os.path.realpath(path), path)) != path:
            yield (
                f"{first} and {path} are one folder, by way of a link, so its rows come twice. "
                "Choose one of them, or give both as a list."
            )


def _with_listed_partitions(walks: Sequence[_Walk]) -> list[DataFile]:
    """Give `[day=1, day=2]` the column that `day=*` has, if every file has the key."""
    levels = zip(*(walk.root.path.split("/") for walk in walks), strict=False)
    shared = "/".join(names[0] for names in itertools.takewhile(lambda n: len(set(n)) == 1, levels))
    outer = [() if walk.is_named_file else _partition(shared, walk.root.path) for walk in walks]
    if not any(outer):
        return [file for walk in walks for file in walk.files]
    pairs = [(own, file) for own, walk in zip(outer, walks, strict=True) for file in walk.files]
    keys = set.intersection(*({key for key, _ in own + file.partition} for own, file in pairs))
    return [
        file._replace(listed_partition=tuple(pair for pair in own if pair[0] in keys))
        for own, file in pairs
    ]


def _partition(root: str, folder: str) -> PartitionValues:
    names = folder[len(root) :].split("/")
    pairs = (map(urllib.parse.unquote, name.split("=", 1)) for name in names if "=" in name[1:])
    return tuple((key, None if value == _NULL_PARTITION else value) for key, value in pairs)
