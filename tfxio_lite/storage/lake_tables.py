"""Refuse the bare files of Delta, Iceberg and Hudi tables: only a log tells which are live."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator

import pyarrow.fs as pafs

from tfxio_lite.errors import DataError, StorageError
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.storage.filesystems.listing import Tree

_DELTA, _ICEBERG, _HUDI = "a Delta Lake", "an Apache Iceberg", "an Apache Hudi"
_READERS = {_ICEBERG: "pyiceberg", _HUDI: "hudi"}
_LOG_FOLDERS = {"_delta_log": _DELTA, ".hoodie": _HUDI}
_HUDI_PARTITION_MARK = ".hoodie_partition_metadata"
_ICEBERG_METADATA = re.compile(r"(v\d+|\d+-.+?)(\.gz)?\.metadata\.json(\.gz)?")
# Trino gives a table's files no extension.
_DATA_FILE = re.compile(r".*\.(parquet|orc|avro)|[^.]*")
# The folders between a table and its files: partitions, dates, Delta's random prefixes, and
# Iceberg's `data` with its hashes. A Hudi partition of any other name holds a mark of its own.
_INNER_FOLDER = re.compile(r".+=.*|[0-9-]+|[A-Za-z0-9]{2}|[0-9a-f]{8}|data")


def refuse_lake_tables(tree: Tree, root: Location, files: Iterable[Location]) -> list[str]:
    """Raise if any of the files found below `root` is a table's. Return what could not be told."""
    folders = {posixpath.dirname(file.path) for file in files if _DATA_FILE.fullmatch(file.name)}
    if not folders:
        return []
    walked = {root.path, *(path for each in folders for path in _up_to(root.path, each))}
    for folder in map(root.at, sorted(walked)):
        _refuse(folder, _kind_by_entries(tree, folder))
    starts = [root]
    if root.is_local:  # A link may lead into a table from outside.
        links = (path for path in sorted(walked) if path == root.path or os.path.islink(path))
        starts += [root.at(real) for path in links if (real := os.path.realpath(path)) != path]
    try:
        for start in starts:
            _refuse_table_above(start)
    except StorageError as error:  # Credentials often reach no further than the data.
        return [
            f"Cannot tell whether {root} is part of a Delta, Iceberg or Hudi table, whose "
            f"deleted rows would be read too. {error}"
        ]
    return []


def _refuse_table_above(inner: Location) -> None:
    while _INNER_FOLDER.fullmatch(inner.name) and inner.parent.path:
        _refuse(inner.parent, _kind_around(inner))
        inner = inner.parent


def _up_to(root: str, path: str) -> Iterator[str]:
    while len(path) > len(root):
        yield path
        path = posixpath.dirname(path)


def _kind_by_entries(tree: Tree, folder: Location) -> str | None:
    for info in tree.entries(folder):
        name = info.base_name
        if name in _LOG_FOLDERS:
            return _LOG_FOLDERS[name]
        if name.startswith(_HUDI_PARTITION_MARK):
            return _HUDI
        is_metadata = name == "metadata" and info.type == pafs.FileType.Directory
        if is_metadata and _is_icebergs(tree.entries(folder / name)):
            return _ICEBERG
    return None


def _kind_around(inner: Location) -> str | None:
    """Ask for each mark by name: the folder above may hold any number of other things."""
    metadata = inner.parent / "metadata"
    if inner.name == "data" and metadata.is_folder() and _is_icebergs(metadata.children()):
        return _ICEBERG
    logs = (kind for name, kind in _LOG_FOLDERS.items() if (inner.parent / name).exists())
    return next(logs, None)


def _is_icebergs(metadata: Iterable[pafs.FileInfo]) -> bool:
    return any(_ICEBERG_METADATA.fullmatch(info.base_name) for info in metadata)


def _refuse(folder: Location, kind: str | None) -> None:
    if kind is not None:
        remedy = (
            f"Read it with the {_READERS[kind]} package, and give open_dataset the Arrow table"
            if kind in _READERS
            else "Give open_dataset the table's own folder, without format="
        )
        raise DataError(
            f"this holds the files of {kind} table, with rows that were since deleted or "
            f"replaced. {remedy}, or a list of the live files.",
            origin=str(folder),
        )
