"""`_staging-<write id>/`, which marks a write as unfinished, and the clearing of its debris.

Until the folder is gone, any shard named with its id that the manifest does not list is debris,
and so is any such shard in its journal. Whoever finds the writer dead may remove them.
"""

import contextlib
import json
import re
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow.fs as pafs

from tfxio_lite.errors import NotFoundError
from tfxio_lite.storage.durability import sync
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.storage.locks import BusyError, LocalLock
from tfxio_lite.storage.manifest import Manifest, write_id_of

# A writer that holds no lock counts as dead once it has begun no shard for this long.
LEASE_SECONDS = 24 * 3600
STAGING_NAME = re.compile(r"_staging-([0-9a-f]{16})")


class Staging(NamedTuple):
    dataset: Location
    write_id: str

    @property
    def folder(self) -> Location:
        return self.dataset / f"_staging-{self.write_id}"

    @property
    def shard_folder(self) -> Location:
        """Off a local disk a rename may be a copy, so shards go straight to their last place."""
        return self.folder if self.dataset.is_local else self.dataset

    def lock(self) -> LocalLock | None:
        """Begin a write that lives as long as the lock. The caller holds the dataset's lock."""
        self.folder.make_folder()
        lock = LocalLock.acquire(self.folder, wait=False)
        if lock is None:
            self.renew_lease()
        return lock

    def renew_lease(self) -> None:
        self.folder.make_folder()
        (self.folder / "lease").write_bytes(b"")

    def is_dead(self) -> bool:
        if (renewed := (self.folder / "lease").modified()) is not None:
            return time.time() - renewed > LEASE_SECONDS
        try:
            lock = LocalLock.acquire(self.folder, wait=False)
        except BusyError:
            return False
        if lock is not None:
            lock.release()
        return True

    def write_journal(self, replaced: Sequence[str]) -> None:
        """Record the shards that the coming commit makes obsolete."""
        if replaced:
            (self.folder / "replaced.json").write_bytes(json.dumps(replaced).encode())
            sync(self.folder / "replaced.json")
        sync(self.folder)
        sync(self.dataset)

    def debris(self, names: Iterable[str], manifest: Manifest | None) -> set[str]:
        """Return those of the dataset folder's names that this write has left lying."""
        replaced: set[str] = set()
        # A journal that is cut short was never followed by a commit.
        with contextlib.suppress(NotFoundError, ValueError, TypeError):
            replaced = set(json.loads((self.folder / "replaced.json").read_bytes()))
        listed = {shard.name for shard in manifest.shards} if manifest else set()
        return {
            name
            for name in names
            if name not in listed and (write_id := write_id_of(name))
            if write_id == self.write_id or name in replaced
        }

    def clear(self, manifest: Manifest | None) -> None:
        """Remove the debris, then the mark. The caller holds the dataset's lock."""
        debris = self.debris((info.base_name for info in self.dataset.children()), manifest)
        if debris:
            sync(self.dataset)  # After a power cut, the old manifest must not outlive its shards.
            for name in sorted(debris):
                (self.dataset / name).delete()
            sync(self.dataset)
        self.folder.delete_folder()


def stagings(dataset: Location, children: Iterable[pafs.FileInfo]) -> list[Staging]:
    """Return the unfinished writes among what a dataset's folder holds."""
    found = (STAGING_NAME.fullmatch(info.base_name) for info in children if not info.is_file)
    return [Staging(dataset, match[1]) for match in found if match]
