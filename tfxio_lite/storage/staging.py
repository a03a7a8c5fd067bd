"""`_staging-<write id>/`, which marks a write as unfinished, and tells what is its debris.

Until the folder is gone, any shard named with its id that the manifest does not list is debris,
and so is any such shard in its journal. Whoever finds the writer dead may remove them, but retires
those that an earlier version needs.
"""

import json
import re
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow.fs as pafs

from tfxio_lite.errors import NotFoundError
from tfxio_lite.storage.documents.manifest import Manifest, write_id_of
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.storage.filesystems.durability import sync
from tfxio_lite.storage.filesystems.locks import BusyError, LocalLock

# A write that holds no lock counts as dead once none of its leases was renewed for this long.
LEASE_SECONDS = 24 * 3600
_RENEWALS_PER_LEASE = 24
_LEASE_NAME, _JOURNAL_NAME = "lease", "replaced.json"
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

    def renew_lease(self, writer: str = "") -> None:
        """Say that the write is alive. Each of many writers gives a name, and has its own lease.

        GCS takes about one write a second to one name, so a young lease is left as it is.
        """
        lease = self.folder / (f"{_LEASE_NAME}-{writer}" if writer else _LEASE_NAME)
        if not _is_younger(lease, LEASE_SECONDS / _RENEWALS_PER_LEASE):
            self.folder.make_folder()
            lease.write_bytes(b"")

    def is_dead(self) -> bool:
        names = [child.base_name for child in self.folder.children()]
        if leases := [self.folder / name for name in names if name.startswith(_LEASE_NAME)]:
            return not any(_is_younger(lease, LEASE_SECONDS) for lease in leases)
        try:
            lock = LocalLock.acquire(self.folder, wait=False)
        except BusyError:
            return False
        except NotFoundError:  # It has just been cleared.
            return True
        if lock is not None:
            lock.release()
        return True

    def write_journal(self, replaced: Sequence[str]) -> None:
        """Record the shards that the coming commit makes obsolete."""
        if replaced:
            (self.folder / _JOURNAL_NAME).write_bytes(json.dumps(replaced).encode())
            sync(self.folder / _JOURNAL_NAME)
        sync(self.folder)
        sync(self.dataset)

    def read_journal(self, name: str) -> list[str]:
        """Return a journal's names. One that is missing or cut short preceded no change."""
        try:
            data = (self.folder / name).read_bytes()
        except NotFoundError:
            return []
        try:
            return [str(entry) for entry in json.loads(data)]
        except (ValueError, TypeError):
            return []

    def replaced(self) -> list[str]:
        return self.read_journal(_JOURNAL_NAME)

    def debris(self, names: Iterable[str], manifest: Manifest | None) -> set[str]:
        """Return those of the dataset folder's names that this write has left lying."""
        replaced = set(self.replaced())
        listed = {shard.name for shard in manifest.shards} if manifest else set()
        return {
            name
            for name in names
            if name not in listed and (write_id := write_id_of(name))
            if write_id == self.write_id or name in replaced
        }


def _is_younger(file: Location, seconds: float) -> bool:
    written = file.modified()
    return written is not None and time.time() - written <= seconds


def stagings(dataset: Location, children: Iterable[pafs.FileInfo]) -> list[Staging]:
    """Return the unfinished writes among what a dataset's folder holds."""
    found = (STAGING_NAME.fullmatch(info.base_name) for info in children if not info.is_file)
    return [Staging(dataset, match[1]) for match in found if match]
