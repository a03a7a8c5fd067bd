"""`history` and `vacuum`: the versions that a dataset keeps, and dropping the old ones."""

import dataclasses
import datetime
from collections.abc import Iterator
from typing import NamedTuple

from tfxio_lite.errors import ArgumentError
from tfxio_lite.maintenance.rewriting import new_commit, open_for_change
from tfxio_lite.storage import versions
from tfxio_lite.storage.documents.manifest import Manifest, write_id_of
from tfxio_lite.storage.filesystems import Location, resolve
from tfxio_lite.typing import FileSystemLike, PathLike

# Longer than nearly any training run that is still reading a version.
_DEFAULT_AGE = datetime.timedelta(days=7)


class Commit(NamedTuple):
    """One version of a dataset.

    Attributes:
        version: what `open_dataset` takes to read it.
        operation: "write", "overwrite", "append", "add_columns", "delete_rows" or "compact".
        rows: how many the version has.
        time: when it was committed, in UTC. The first release recorded none, so for its commits
            this is the time of a shard's file, or None if that is gone.
        append_id: the one that an append was given.
    """

    version: int
    operation: str
    rows: int
    time: datetime.datetime | None
    append_id: str | None


class Vacuumed(NamedTuple):
    """The `versions` that a vacuum removes, and the number and size of the shards only they had."""

    versions: tuple[int, ...]
    shards: int
    bytes: int


def history(path: PathLike, *, filesystem: FileSystemLike | None = None) -> list[Commit]:
    """List the versions of a dataset that can be opened, the oldest first.

    >>> import tempfile, tfxio_lite as tl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for day in range(2):
    ...         _ = tl.write_examples(folder, [{"day": day}], mode="append")
    ...     [commit[:3] for commit in history(folder)]
    [(1, 'write', 1), (2, 'append', 2)]

    Args:
        path: the dataset's folder, as a path or a URI.
        filesystem: a pyarrow or fsspec filesystem.

    Returns:
        A named tuple for each, with its `version`, `operation`, `rows`, `time` and `append_id`.

    Raises:
        NotFoundError: the folder holds no dataset.
    """
    folder = resolve(path, filesystem)
    return list(_commits(folder, versions.require_manifest(folder)))


def vacuum(
    path: PathLike,
    *,
    older_than: datetime.timedelta = _DEFAULT_AGE,
    dry_run: bool = False,
    filesystem: FileSystemLike | None = None,
    progress: bool | None = None,
) -> Vacuumed:
    """Remove old versions, and the files that only they need. The newest version always stays.

    >>> import datetime, tempfile, tfxio_lite as tl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = tl.write_examples(folder, [{"x": 1}, {"x": 2}], rows_per_shard=1)
    ...     _ = tl.compact(folder)
    ...     vacuum(folder)[:2], vacuum(folder, older_than=datetime.timedelta(0))[:2]
    (((), 0), ((1,), 2))

    Args:
        path: the dataset's folder, as a path or a URI.
        older_than: a version goes once it has not been the newest for this long, by default 7 days.
            Whoever still reads a removed shard gets an error.
        dry_run: only tell what would be removed.
        filesystem: a pyarrow or fsspec filesystem.
        progress: whether to show a bar. By default, only on a terminal or in a notebook.

    Returns:
        The numbers of the `versions`, and the `shards` and `bytes` that are freed.

    Raises:
        NotFoundError: the folder holds no dataset.
        ArgumentError: `older_than` is no `datetime.timedelta`, or is negative.
    """
    if not isinstance(older_than, datetime.timedelta) or older_than < datetime.timedelta(0):
        raise ArgumentError(
            "older_than must be a datetime.timedelta of zero or more, such as "
            f"datetime.timedelta(days=7), not {older_than!r:.60}."
        )
    folder, manifest = open_for_change(path, filesystem)
    outcome = _expired(folder, manifest, older_than)
    if not dry_run:
        newest_gone = max(outcome.versions, default=0)
        commit = new_commit(folder)
        commit.shows_progress = progress
        commit.drop_versions(lambda now: sum(v.number <= newest_gone for v in now.history[:-1]))
    return outcome


def _expired(folder: Location, manifest: Manifest, older_than: datetime.timedelta) -> Vacuumed:
    now, oldest = datetime.datetime.now(datetime.UTC), manifest.history[0].number
    # With no age asked for, no time is needed. One may be unknown, or ahead of our clock.
    old_enough = (
        commit.version
        for commit in _commits(folder, manifest)
        if not older_than or (commit.time is not None and now - commit.time >= older_than)
    )
    expired = tuple(range(oldest, max(old_enough, default=oldest)))
    after = dataclasses.replace(manifest, history=manifest.history[len(expired) :])
    needed = versions.shards_of_all_versions(folder, after)
    freed = [size for name, size in versions.retired_sizes(folder).items() if name not in needed]
    return Vacuumed(expired, len(freed), sum(freed))


def _commits(folder: Location, manifest: Manifest) -> Iterator[Commit]:
    untimed = {version.write_id for version in manifest.history if version.time is None}
    written = _file_times(folder) if untimed else {}
    for version in manifest.history:
        time = version.time or written.get(version.write_id)
        yield Commit(version.number, version.operation, version.rows, time, version.append_id)


def _file_times(folder: Location) -> dict[str, datetime.datetime]:
    """Return when each write's last shard was stored."""
    times: dict[str, datetime.datetime] = {}
    for info in [*folder.children(), *(folder / versions.VERSIONS_NAME).children()]:
        write_id = write_id_of(info.base_name.removesuffix(versions.RETIRED_SUFFIX))
        if write_id is not None and info.mtime is not None:
            times[write_id] = max(info.mtime, times.get(write_id, info.mtime))
    return times
