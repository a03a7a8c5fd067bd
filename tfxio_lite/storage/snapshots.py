"""What a source saw of a dataset, so that an overwrite from it drops no rows that came later."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from tfxio_lite.errors import StorageError
from tfxio_lite.storage.documents.manifest import Manifest
from tfxio_lite.storage.filesystems import Location


class Snapshot(NamedTuple):
    """The shards that a folder's manifest listed when it was opened.

    Attributes:
        last_write: the id of the dataset's newest write then, whichever version was opened.
        later_appends: the ids of the appends that came after the opened version.
    """

    folder: Location
    shards: frozenset[str]
    last_write: str
    later_appends: frozenset[str]

    @classmethod
    def of(cls, folder: Location, manifest: Manifest) -> "Snapshot":
        names = frozenset(shard.name for shard in manifest.shards)
        later = (each.append_id for each in manifest.history if each.number > manifest.version)
        return cls(folder, names, manifest.history[-1].write_id, frozenset(filter(None, later)))


def snapshots_behind(rows: object) -> tuple[Snapshot, ...]:
    """Return the snapshots that a source, a loader or a list of them reads. Others tell of none."""
    items = rows if isinstance(rows, (list, tuple)) else [rows]
    # A long list of examples is no list of sources, which its first item shows.
    if not items or not hasattr(items[0], "_source"):
        return ()
    formats = (getattr(getattr(item, "_source", None), "format", None) for item in items)
    return tuple(snapshot for each in formats for snapshot in getattr(each, "snapshots", ()))


def require_current(inputs: Sequence[Snapshot], folder: Location, manifest: Manifest) -> None:
    """Refuse to replace a dataset with rows made from it, if it has changed since."""
    own = _snapshots_of(inputs, folder, manifest)
    if not own or any(each.last_write == manifest.history[-1].write_id for each in own):
        return
    seen = {name for snapshot in own for name in snapshot.shards}
    unseen_rows = sum(shard.rows for shard in manifest.shards if shard.name not in seen)
    if unseen_rows or not seen <= {shard.name for shard in manifest.shards}:
        harm = f"drop {unseen_rows:,} newer rows" if unseen_rows else "bring back deleted rows"
        raise StorageError(
            f"{folder} has changed since the input was opened from it, so the overwrite would "
            f"{harm}. Nothing was written. Open the dataset again, and repeat the write."
        )


def appends_within(
    inputs: Sequence[Snapshot], folder: Location, manifest: Manifest
) -> tuple[str, ...]:
    """Return the ids of the dataset's appends that went into the inputs. Others can be repeated."""
    own = _snapshots_of(inputs, folder, manifest)
    return tuple(
        append_id
        for append_id in manifest.append_ids
        if any(append_id not in snapshot.later_appends for snapshot in own)
    )


def _snapshots_of(
    inputs: Sequence[Snapshot], folder: Location, manifest: Manifest
) -> list[Snapshot]:
    """Return those of the snapshots that were taken of this dataset."""
    return [snapshot for snapshot in inputs if _is_of(snapshot, folder, manifest)]


def _is_of(snapshot: Snapshot, folder: Location, manifest: Manifest) -> bool:
    """A copy has the same shards, but is another dataset: a backup may be restored."""
    opened = snapshot.folder
    if opened.is_local and folder.is_local:
        with folder.errors("inspect"):
            return opened.exists() and os.path.samefile(opened.path, folder.path)
    # Two clients of one store need not be equal, but no two writes give a shard the same name.
    if opened == folder or opened.path != folder.path:
        return opened == folder
    return any(shard.name in snapshot.shards for shard in manifest.shards) or any(
        version.write_id == snapshot.last_write for version in manifest.history
    )
