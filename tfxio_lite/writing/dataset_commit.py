"""The commit that makes staged shards part of a dataset, by replacing its manifest."""

import os
from collections.abc import Sequence

import msgspec
import pyarrow as pa

from tfxio_lite.errors import SpecMismatchError, StorageError
from tfxio_lite.storage.agreement import schema_difference, warn_of_first_nulls
from tfxio_lite.storage.documents.manifest import (
    MANIFEST_NAME,
    Manifest,
    Shard,
    find_manifest,
    shard_name,
    write_id_of,
)
from tfxio_lite.storage.filesystems.durability import sync
from tfxio_lite.storage.snapshots import Snapshot
from tfxio_lite.storage.staging import Staging, stagings
from tfxio_lite.writing.commit import StagedCommit, require_staged, require_unlisted
from tfxio_lite.writing.targets import inspect_target, require_format


class DatasetCommit(StagedCommit):
    def commit(self, mode: str, new: Manifest, inputs: Sequence[Snapshot]) -> None:
        """Publish the shards of `new`. A repeated call changes nothing."""
        self._commit(lambda: self._change(mode, new, inputs))

    def _change(self, mode: str, new: Manifest, inputs: Sequence[Snapshot]) -> None:
        if committed_shards(self.staging):
            self.outcome.is_committed = True
            return
        old = inspect_target(self.folder, mode, inputs)
        schema, shards = new.schema, list(new.shards)
        kept: Sequence[Shard] = ()
        if old is not None and mode == "append":
            require_format(self.folder, old, new.format)
            self._require_same_specs(old.schema, schema)
            schema, kept, shards = old.schema, old.shards, [shard for shard in shards if shard.rows]
            warn_of_first_nulls(old, shards)
        require_staged(self.staging.shard_folder, {shard.name: shard.size for shard in shards})
        if not self.staging.folder.exists():  # An append of no rows has staged nothing.
            self.staging.renew_lease()
        self.staging.write_journal([shard.name for shard in old.shards] if old and not kept else [])
        if self.folder.is_local:
            shards = self._move_in(shards, len(kept), new.format)
        manifest = Manifest(new.format, schema, (*kept, *shards))
        self._replace_document(MANIFEST_NAME, manifest.to_bytes(), lambda: self._fence(old))

    def _fence(self, old: Manifest | None) -> None:
        """Keep a writer that stalled until its claim expired from undoing another's commit.

        Each writer drafts its manifest, removes all other drafts, and then reads the manifest
        again. So of two that start from the same one, the later loses its draft or sees the change.
        """
        if self.folder.is_local:
            return
        for other in stagings(self.folder, self.folder.children()):
            draft = other.folder / MANIFEST_NAME
            if other.write_id != self.staging.write_id and draft.is_file():
                draft.delete()
        now = find_manifest(self.folder)
        if (now and now.shards) != (old and old.shards):
            raise StorageError(
                f"Another writer committed to {self.folder} while this one was stalled, so nothing "
                "is committed. Write again."
            )

    def _require_same_specs(self, old: pa.Schema, new: pa.Schema) -> None:
        if problem := schema_difference(old, new):
            raise SpecMismatchError(
                f"{problem}. Append with the dataset's specs.", origin=str(self.folder)
            )

    def _move_in(self, shards: Sequence[Shard], first_number: int, file_format: str) -> list[Shard]:
        """Give the shards names that sort as their rows do."""
        moved = []
        for number, shard in enumerate(shards, first_number):
            source = self.staging.folder / shard.name
            target = self.folder / shard_name(number, self.staging.write_id, file_format)
            with target.errors("create"):
                try:
                    os.link(source.path, target.path)  # The original lets a commit be retried.
                except FileExistsError:
                    os.unlink(target.path)
                    os.link(source.path, target.path)
                except OSError:  # This filesystem has no links.
                    os.replace(source.path, target.path)
            moved.append(msgspec.structs.replace(shard, name=target.name))
        sync(self.folder)
        return moved

    def _clear(self, ended: Sequence[Staging]) -> None:
        if not ended:
            return
        children = self.folder.children()
        if (manifest := find_manifest(self.folder)) is None:
            require_unlisted(self.folder / MANIFEST_NAME, children)
        names = [child.base_name for child in children]
        debris = {name for staging in ended for name in staging.debris(names, manifest)}
        if debris:
            sync(self.folder)  # After a power cut, the old manifest must not outlive its shards.
            for name in sorted(debris):
                (self.folder / name).delete()
            sync(self.folder)
        for staging in ended:
            staging.folder.delete_folder()


def committed_shards(staging: Staging) -> list[Shard]:
    """Return those of this write's shards that the manifest lists."""
    manifest = find_manifest(staging.dataset)
    shards = manifest.shards if manifest else ()
    return [shard for shard in shards if write_id_of(shard.name) == staging.write_id]
