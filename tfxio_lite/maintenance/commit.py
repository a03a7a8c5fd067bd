"""The commit of a maintenance call, on top of whatever has been committed meanwhile."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import pyarrow as pa

from tfxio_lite.errors import StorageError
from tfxio_lite.storage import versions
from tfxio_lite.storage.documents.manifest import Manifest, Operation, Shard
from tfxio_lite.storage.evolution.merging import lacking
from tfxio_lite.storage.staging import Staging, stagings
from tfxio_lite.writing.commit import require_staged
from tfxio_lite.writing.manifest_commit import ManifestCommit

# A staging folder with this file in it stands for copies of rows that the dataset has.
REWRITE_MARK = "rewrite"


class Replacement(NamedTuple):
    """Neighbouring shards, and the staged ones that take their place.

    Attributes:
        columns: the names of those that the new shards hold.
    """

    old: Sequence[Shard]
    new: Sequence[Shard]
    columns: Sequence[str]


class UnseenRowsError(StorageError):
    """Rows were appended that a change of all rows has not seen."""


class MaintenanceCommit(ManifestCommit):
    """Replaces shards, or drops versions.

    Attributes:
        version: the one that `replace` has made.
    """

    version = 0

    def replace(
        self,
        operation: Operation,
        replacements: Sequence[Replacement],
        schema: pa.Schema | None = None,
        purges: bool = False,
    ) -> None:
        """Put new shards in the place of old ones, as a new version.

        Args:
            schema: the dataset's new columns. Then every shard must be replaced.
            purges: whether all earlier versions are dropped.
        """

        def change() -> None:
            old = versions.require_manifest(self.folder)
            shards = self._replaced(old, replacements, schema, operation)
            staged = [shard for each in replacements for shard in each.new]
            require_staged(self.staging.shard_folder, {shard.name: shard.size for shard in staged})
            self._prepare([shard for each in replacements for shard in each.old])
            self._move_in(staged, [shard.name for shard in staged])
            write_id = self.staging.write_id
            new = dataclasses.replace(
                old,
                schema=old.schema if schema is None else schema,
                shards=shards,
                history=() if purges else versions.save_listing(self.folder, old, write_id),
                format_version=2,
            )
            self._publish(old, versions.with_new_version(old, new, operation, write_id))
            self.version = old.version + 1
            if purges:
                self._clear(self._other_rewrites())

        self._commit(change)

    def drop_versions(self, count_of: Callable[[Manifest], int], purges: bool = False) -> None:
        """Forget as many of the oldest versions as `count_of` says, and delete what none needs."""

        def change() -> None:
            old = versions.require_manifest(self.folder)
            if count := count_of(old):
                self._prepare([])
                history = old.history[count:]
                self._publish(old, dataclasses.replace(old, history=history, format_version=2))
            if purges:
                self._clear(self._other_rewrites())

        try:
            self._commit(change)
        except BaseException:
            self.abandon()
            raise

    def _replaced(
        self,
        current: Manifest,
        replacements: Sequence[Replacement],
        schema: pa.Schema | None,
        operation: Operation,
    ) -> tuple[Shard, ...]:
        """Return the next version's shards. Appended ones stay, and any other change conflicts."""
        gone = {shard.name for each in replacements for shard in each.old}
        if not gone <= {shard.name for shard in current.shards}:
            raise conflict(self.staging, current, operation)
        if schema is not None and len(gone) < len(current.shards):
            raise UnseenRowsError(
                f"Other writers keep appending to {self.folder}, so {operation} has not caught up "
                "and nothing is committed. Call it again when they pause."
            )
        by_first = {each.old[0].name: each for each in replacements}
        shards: list[Shard] = []
        for shard in current.shards:
            if (replacement := by_first.get(shard.name)) is not None:
                wanted, held = current.schema if schema is None else schema, replacement.columns
                absent = [wanted.field(name) for name in wanted.names if name not in held]
                shards += [lacking(new, absent) for new in replacement.new]
            elif shard.name not in gone:
                shards.append(shard)
        if not shards:  # Two deletes have each counted on the other's rows to keep the columns.
            raise conflict(self.staging, current, operation)
        return _with_nulls_of(current, shards)

    def _other_rewrites(self) -> list[Staging]:
        """Return those that may hold purged rows. In a store, a dead one looks alive for a day.

        One that is alive after all finds its shards gone, and commits nothing.
        """
        others = stagings(self.folder, self.folder.children())
        return [
            other
            for other in others
            if other.write_id != self.staging.write_id and (other.folder / REWRITE_MARK).is_file()
        ]


def _with_nulls_of(before: Manifest, shards: Sequence[Shard]) -> tuple[Shard, ...]:
    """Keep listing each column that had nulls. A plain one would turn dense with its last null."""
    had, has = ({n for s in each for n in s.columns_with_nulls} for each in (before.shards, shards))
    first, *others = shards
    listed = (*first.columns_with_nulls, *sorted(had - has))
    return msgspec.structs.replace(first, columns_with_nulls=listed), *others


def conflict(staging: Staging, current: Manifest, operation: Operation) -> StorageError:
    return StorageError(
        f"Another writer has rewritten the same shards of {staging.dataset}, which is now at "
        f"version {current.version}, so nothing is committed. Call {operation} again."
    )
