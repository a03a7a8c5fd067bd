"""What a Delta table's log says of one version: its schema and its live files."""

import collections
import re
import tempfile
import urllib.parse
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from tfxio_lite.errors import (
    ArgumentError,
    DataError,
    MissingDependencyError,
    NotFoundError,
    UnsupportedError,
    import_optional,
)
from tfxio_lite.sources.prefetch import STORE_THREADS, map_ahead
from tfxio_lite.storage.filesystems import Location

if TYPE_CHECKING:
    import deltalake

LOG_FOLDER = "_delta_log"
_SIDECARS = "_sidecars"
_COMMIT = re.compile(r"(\d{20})\.json")
# One file, one of several numbered parts, or one with a UUID.
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10})|\.[\w-]+)?\.(?:parquet|json)")
_NEWEST_READER = 3
_HONOURED = frozenset({"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"})
# These change nothing while they are only turned on, as Databricks does for every new table.
_REFUSED_IN_USE = frozenset({"columnMapping", "deletionVectors"})


class LiveFile(NamedTuple):
    """A Parquet file of the table.

    Attributes:
        path: from the table's folder.
        partition: the value of each partition column, which the file does not hold.
    """

    added_at: int
    path: str
    size: int
    partition: Mapping[str, object]


class TableVersion(NamedTuple):
    number: int
    schema: pa.Schema
    partition_columns: list[str]
    files: list[LiveFile]


def read_version(table: Location, version: int | None) -> TableVersion:
    """Return a version, by default the newest. Its files are in the order that they were added."""
    try:
        deltalake = import_optional("deltalake", "tfxio-lite[delta]")
    except MissingDependencyError as error:
        raise MissingDependencyError(f"{table} is a Delta Lake table. {error}") from error
    # deltalake has its own clients for stores, which know neither our filesystem nor its
    # credentials. So it is given a local copy of the part of the log that it needs.
    with tempfile.TemporaryDirectory(prefix="tfxio_lite-delta-") as copy:
        number = _copy_log(table, version, Path(copy, LOG_FOLDER))
        try:
            return _described(deltalake.DeltaTable(copy, version=number), table)
        except (deltalake.exceptions.DeltaError, OSError) as error:
            problem = " ".join(str(error).replace(copy, str(table)).split())
            raise DataError(
                f"deltalake cannot read version {number} of this Delta table: {problem:.400}",
                origin=str(table),
            ) from None


def _copy_log(table: Location, version: int | None, target: Path) -> int:
    """Copy the last checkpoint before a version, and the commits since. Return the version."""
    log = table / LOG_FOLDER
    names = log.file_names()
    commits = {int(found[1]): found[0] for found in map(_COMMIT.fullmatch, names) if found}
    checkpoints = _whole_checkpoints(names)
    if not commits and not checkpoints:
        raise NotFoundError(f"{log} holds no commit, so this Delta table has no version yet.")
    newest = max([*commits, *checkpoints])
    number = newest if version is None else version
    if number > newest:
        raise ArgumentError(
            f"The Delta table {table} has no version {number}; {newest} is its newest."
        )
    start = max((each for each in checkpoints if each <= number), default=-1)
    replayed = range(start + 1, number + 1)
    if (lost := next((each for each in replayed if each not in commits), None)) is not None:
        raise NotFoundError(
            f"Version {number} of the Delta table {table} cannot be read: {log} lacks commit "
            f"{lost}. Old commits expire; choose a later version=, or restore the log."
        )
    needed = [
        *checkpoints.get(start, ()),
        *(commits[n] for n in (start, *replayed) if n in commits),
    ]
    if start >= 0:
        needed += [f"{_SIDECARS}/{name}" for name in (log / _SIDECARS).file_names()]
    (target / _SIDECARS).mkdir(parents=True)

    def copy(name: str) -> None:
        (target / name).write_bytes((log / name).read_bytes())

    for _ in map_ahead(copy, needed, 0 if log.is_local else STORE_THREADS):
        pass
    return number


def _whole_checkpoints(names: Iterable[str]) -> dict[int, list[str]]:
    """A writer may have died between the parts of a checkpoint."""
    parts = collections.defaultdict(list)
    for found in filter(None, map(_CHECKPOINT.fullmatch, names)):
        parts[int(found[1]), int(found[2] or 1)].append(found[0])
    return {number: own for (number, count), own in parts.items() if len(own) >= count}


def _described(delta: "deltalake.DeltaTable", table: Location) -> TableVersion:
    protocol, metadata = delta.protocol(), delta.metadata()
    unknown = sorted(set(protocol.reader_features or ()) - _HONOURED - _REFUSED_IN_USE)
    if metadata.configuration.get("delta.columnMapping.mode", "none") != "none":
        unknown.append("columnMapping")
    if protocol.min_reader_version > _NEWEST_READER:
        unknown.append(f"reader version {protocol.min_reader_version}")
    actions = pa.table(delta.get_add_actions()) if not unknown else None
    files = [] if actions is None else _live_files(actions)
    if files and "deletionVectors" in (protocol.reader_features or ()) and _has_vectors(delta):
        raise UnsupportedError(
            f"The Delta table {table} has rows that deletionVectors mark as deleted, which "
            "tfxio_lite cannot honour. Rewrite those files with REORG TABLE ... APPLY (PURGE), or "
            "read it with an engine that can, and give open_dataset the Arrow table."
        )
    if any(re.match(r"[\w+.-]+:/|/|(.*/)?\.\./", file.path) for file in files):
        unknown.append("files outside its folder, as a shallow clone has")
    if unknown:
        raise UnsupportedError(
            f"The Delta table {table} uses {', '.join(unknown)}, which tfxio_lite cannot honour. "
            "Read it with an engine that can, and give open_dataset the Arrow table."
        )
    schema = pa.schema(delta.schema().to_arrow())
    return TableVersion(delta.version(), schema, list(metadata.partition_columns), files)


def _has_vectors(delta: "deltalake.DeltaTable") -> bool:
    """If deltalake does not say which files have a deletion vector, any may have one."""
    actions, column = pa.table(delta.get_add_actions(flatten=True)), "deletion_vector.storageType"
    return column not in actions.column_names or actions[column].null_count < actions.num_rows


def _live_files(actions: pa.Table) -> list[LiveFile]:
    if not actions.num_rows:
        return []
    has_partitions = "partition" in actions.column_names
    files = map(
        LiveFile,
        actions["modification_time"].to_pylist(),
        map(urllib.parse.unquote, actions["path"].to_pylist()),
        actions["size_bytes"].to_pylist(),
        actions["partition"].to_pylist() if has_partitions else [{}] * actions.num_rows,
    )
    return sorted(files, key=lambda file: (file.added_at, file.path))
