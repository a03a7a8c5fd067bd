"""What all commits to a dataset share: replacing its manifest, and tidying by what that says."""

import os
from collections.abc import Sequence

import msgspec

from tfxio_lite.errors import StorageError
from tfxio_lite.storage import versions
from tfxio_lite.storage.documents.manifest import MANIFEST_NAME, Manifest, Shard, find_manifest
from tfxio_lite.storage.filesystems.durability import sync
from tfxio_lite.storage.staging import Staging, stagings
from tfxio_lite.writing.commit import StagedCommit, require_unlisted


class ManifestCommit(StagedCommit):
    """A subclass works out the next manifest from the current one, under the lock."""

    # Whether this commit has left `_versions/` with nothing that could be removed.
    _keeps_all_versions = False
    _published: Manifest | None = None
    # Whether removing old versions' files shows a bar. None shows one if it can be seen.
    shows_progress: bool | None = False

    def _prepare(self, replaced: Sequence[Shard]) -> None:
        """Record what the commit makes obsolete, before anything is put where readers look."""
        # A change that writes no rows has staged nothing. A lease would outlive a killed one.
        if self.folder.is_local:
            self.staging.folder.make_folder()
        elif not self.staging.folder.exists():
            self.staging.renew_lease()
        self.staging.write_journal([shard.name for shard in replaced])

    def _move_in(self, shards: Sequence[Shard], names: Sequence[str]) -> list[Shard]:
        """Give staged shards these names in a local dataset. Elsewhere they are in place."""
        if not self.folder.is_local:
            return list(shards)
        moved = []
        for shard, name in zip(shards, names, strict=True):
            source, target = self.staging.folder / shard.name, self.folder / name
            with target.errors("create"):
                try:
                    os.link(source.path, target.path)  # The original lets a commit be retried.
                except FileExistsError:
                    os.unlink(target.path)
                    os.link(source.path, target.path)
                except OSError:  # This filesystem has no links.
                    os.replace(source.path, target.path)
            moved.append(msgspec.structs.replace(shard, name=name))
        sync(self.folder)
        return moved

    def _publish(self, old: Manifest | None, new: Manifest) -> None:
        """Replace the manifest, if it is still `old`."""
        self._replace_document(MANIFEST_NAME, new.to_bytes(), lambda: self._fence(old))
        self._published = new
        self._keeps_all_versions = old is None or old.history[0].number == new.history[0].number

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
        if (now and now.history) != (old and old.history):
            raise StorageError(
                f"Another writer committed to {self.folder} while this one was stalled, so nothing "
                "is committed. Write again."
            )

    def _ended(self, others: Sequence[Staging]) -> list[Staging]:
        """A write that has committed is over, however young its lease is."""
        manifest = find_manifest(self.folder) if others else None
        committed = {version.write_id for version in manifest.history} if manifest else set()
        return [other for other in others if other.write_id in committed or other.is_dead()]

    def _clear(self, ended: Sequence[Staging]) -> None:
        if not ended:
            return
        children = self.folder.children()
        # What its own commit has left out, no later one lists.
        known = self._published if list(ended) == [self.staging] else None
        if (manifest := known or find_manifest(self.folder)) is None:
            require_unlisted(self.folder / MANIFEST_NAME, children)
        names = [child.base_name for child in children]
        unfinished = stagings(self.folder, children)
        if debris := {name for staging in ended for name in staging.debris(names, manifest)}:
            # A write's listing is kept for as long as any version needs the shards it replaced.
            listings = versions.listings_of(manifest)
            kept = {n for each in unfinished if each.write_id in listings for n in each.replaced()}
            self._remove(debris, kept)
        if versions.VERSIONS_NAME in names and not self._keeps_all_versions:
            others = {each.write_id for each in unfinished} - {each.write_id for each in ended}
            versions.sweep(self.folder, others, self.shows_progress)
        for staging in ended:
            staging.folder.delete_folder()

    def _remove(self, debris: set[str], kept: set[str]) -> None:
        sync(self.folder)  # After a power cut, the old manifest must not outlive its shards.
        for name in sorted(debris):
            if name in kept:
                versions.retire(self.folder / name)
            else:
                (self.folder / name).delete()
        if debris & kept:
            sync(self.folder / versions.VERSIONS_NAME)
        sync(self.folder)
