"""The commit of a write, an overwrite or an append."""

import dataclasses
import functools
import warnings
from collections.abc import Sequence

import pyarrow as pa

from tfxio_lite.errors import SpecMismatchError
from tfxio_lite.storage.agreement import schema_difference, warn_of_first_nulls
from tfxio_lite.storage.documents.manifest import (
    MANIFEST_NAME,
    Manifest,
    Operation,
    Shard,
    find_manifest,
    shard_name,
    write_id_of,
)
from tfxio_lite.storage.evolution.merging import lacking, warn_of_widening
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.storage.snapshots import Snapshot, appends_within
from tfxio_lite.storage.staging import Staging
from tfxio_lite.storage.versions import save_listing, with_new_version
from tfxio_lite.writing.commit import require_staged
from tfxio_lite.writing.manifest_commit import ManifestCommit
from tfxio_lite.writing.options import WriteOptions
from tfxio_lite.writing.targets import inspect_target, refuse_built_split, require_format

_LONG_MANIFEST_BYTES = 1 << 20


class DatasetCommit(ManifestCommit):
    _is_repeat = False

    def commit(
        self,
        options: WriteOptions,
        new: Manifest,
        inputs: Sequence[Snapshot],
        planned_on: pa.Schema | None,
    ) -> bool:
        """Publish the shards of `new`, or return False if another append has had the same id.

        `planned_on` is the schema that an append found. A repeated call changes nothing.
        """
        self._commit(lambda: self._change(options, new, inputs, planned_on))
        if self._is_repeat:
            warn_of_repeat(self.folder, options.append_id)
        return not self._is_repeat

    def _change(
        self,
        options: WriteOptions,
        new: Manifest,
        inputs: Sequence[Snapshot],
        planned_on: pa.Schema | None,
    ) -> None:
        if self._is_in(old := find_manifest(self.folder)):
            self.outcome.is_committed = True
            return
        if old is None or options.mode != "append":
            old = inspect_target(self.folder, options.mode, inputs)
        else:  # A long manifest is not worth reading again.
            refuse_built_split(self.folder)
        if old is None or options.mode != "append":
            self._replace(old, new, inputs, options.append_id)
        elif options.append_id in old.append_ids:
            self._is_repeat = True
        else:
            require_format(self.folder, old, new.format)
            self._append(old, new, options, planned_on)

    def _is_in(self, manifest: Manifest | None) -> bool:
        """Its shards may have been rewritten since, or its version dropped."""
        own_id = self.staging.write_id
        return manifest is not None and (
            any(version.write_id == own_id for version in manifest.history)
            or any(own_id in shard.name for shard in manifest.shards)
        )

    def _replace(
        self, old: Manifest | None, new: Manifest, inputs: Sequence[Snapshot], append_id: str | None
    ) -> None:
        new = dataclasses.replace(new, shards=self._placed(new, old.shards if old else (), 0))
        if old is not None:
            ids = appends_within(inputs, self.folder, old)
            new = dataclasses.replace(new, append_ids=ids, format_version=old.format_version)
        self._publish_version(old, new, "write" if old is None else "overwrite", append_id)

    def _append(
        self, old: Manifest, new: Manifest, options: WriteOptions, planned_on: pa.Schema | None
    ) -> None:
        new = dataclasses.replace(new, shards=tuple(shard for shard in new.shards if shard.rows))
        is_as_planned = planned_on is not None and old.schema.equals(planned_on, True)
        merges = options.merge_schema and is_as_planned
        if not merges:
            self._require_same_specs(old.schema, new.schema)
        # A version without rows would have no shard, by which the first release's appends count.
        if not new.shards and options.append_id is None:
            return
        changes_schema = merges and new.shards and not old.schema.equals(new.schema, True)
        kept = pa.schema(list(new.schema)[: len(old.schema)]) if changes_schema else old.schema
        if changes_schema:
            warn_of_widening(old.schema, kept)
        warn_of_first_nulls(dataclasses.replace(old, schema=kept), new.shards)
        shards = self._placed(new, (), old.next_number)
        before = self._with_schema(old, new.schema) if changes_schema else old
        after = dataclasses.replace(before, shards=(*before.shards, *shards))
        self._publish_version(old, after, "append", options.append_id)

    def _with_schema(self, old: Manifest, schema: pa.Schema) -> Manifest:
        added = list(schema)[len(old.schema) :]
        return dataclasses.replace(
            old,
            schema=schema,
            shards=tuple(lacking(shard, added) for shard in old.shards),
            history=save_listing(self.folder, old, self.staging.write_id),
            format_version=2,
        )

    def _placed(self, new: Manifest, replaced: Sequence[Shard], first: int) -> tuple[Shard, ...]:
        """Put the new shards in the folder, where possible with names that sort as their rows."""
        require_staged(self.staging.shard_folder, {shard.name: shard.size for shard in new.shards})
        self._prepare(replaced)
        numbers = range(first, first + len(new.shards))
        names = [shard_name(number, self.staging.write_id, new.format) for number in numbers]
        return tuple(self._move_in(new.shards, names))

    def _publish_version(
        self, old: Manifest | None, new: Manifest, operation: Operation, append_id: str | None
    ) -> None:
        if append_id is not None:  # The first release would drop the id, so it must refuse.
            ids = (*new.append_ids, append_id)
            new = dataclasses.replace(new, append_ids=ids, format_version=2)
        self._publish(old, with_new_version(old, new, operation, self.staging.write_id, append_id))

    def _require_same_specs(self, old: pa.Schema, new: pa.Schema) -> None:
        if problem := schema_difference(old, new):
            raise SpecMismatchError(
                f"{problem}. Another writer has changed the columns, so nothing is committed. "
                "Append again, with the dataset's specs or with merge_schema=True.",
                origin=str(self.folder),
            )


def warn_of_repeat(folder: Location, append_id: str | None) -> None:
    warnings.warn(
        f"{folder} already holds the append {append_id!r}, so nothing was added.", stacklevel=2
    )


def committed_shards(staging: Staging) -> list[Shard]:
    """Return those of this write's shards that the manifest lists."""
    found = (staging.dataset / MANIFEST_NAME).info()
    if found.is_file and found.size > _LONG_MANIFEST_BYTES and found.mtime_ns:
        return list(_remembered_shards(staging, found.size, found.mtime_ns))
    return _listed_shards(staging)


@functools.lru_cache(1)
def _remembered_shards(staging: Staging, size: int, mtime_ns: int) -> list[Shard]:
    """Each of Beam's bundles asks. A long manifest is read again only once it has changed."""
    return _listed_shards(staging)


def _listed_shards(staging: Staging) -> list[Shard]:
    manifest = find_manifest(staging.dataset)
    shards = manifest.shards if manifest else ()
    return [shard for shard in shards if write_id_of(shard.name) == staging.write_id]
