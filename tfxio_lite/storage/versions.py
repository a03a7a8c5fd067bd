"""Earlier versions of a dataset, and `_versions/`, which keeps what only they need.

An append only adds shards, so the version before it is a prefix of the manifest's list. Any other
commit first saves the manifest that it replaces, as a *listing*, and then *retires* the shards that
it has left out. Versions are only ever dropped from the oldest on.

    _versions/<write id>.json        the manifest that this write replaced
    _versions/<shard>.retired        no glob for *.parquet finds it, at any depth
"""

import dataclasses
import datetime
import re
from collections.abc import Callable, Collection
from typing import TypeVar

import msgspec

from tfxio_lite.errors import CorruptionError, NotFoundError, StorageError, whole_number
from tfxio_lite.progress import counting
from tfxio_lite.storage.documents.manifest import (
    MANIFEST_NAME,
    Manifest,
    Operation,
    Shard,
    Version,
    find_manifest,
    parse_manifest,
    write_id_of,
)
from tfxio_lite.storage.documents.parsing import damaged
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.storage.filesystems.durability import make_durable_folder, sync

VERSIONS_NAME = "_versions"
RETIRED_SUFFIX = ".retired"
_LISTING_NAME = re.compile(r"[0-9a-f]{16}\.json")

T = TypeVar("T")


def require_manifest(folder: Location) -> Manifest:
    if (manifest := find_manifest(folder) if folder.is_folder() else None) is None:
        raise NotFoundError(
            f"{folder} is not the folder of a tfxio_lite dataset: it has no {MANIFEST_NAME}. Check "
            "the path, or make a dataset of these files with write_batches."
        )
    return manifest


def manifest_at(folder: Location, newest: Manifest, version: object) -> Manifest:
    """Return the columns and shards of one version, with the history of `newest`."""
    number, first = whole_number("version", version, 0), newest.history[0].number
    if not first <= number <= newest.version:
        kept = f"versions {first} to" if first < newest.version else "only version"
        cause = " An overwrite, a vacuum or a purge has removed it." if 0 < number < first else ""
        raise NotFoundError(
            f"{folder} has no version {number}.{cause} It has {kept} {newest.version}."
        )
    entry = newest.history[number - first]
    listed = newest if entry.listing is None else read_listing(folder, entry.listing)
    found = dataclasses.replace(
        listed, shards=listed.shards[: entry.shards], history=newest.history, chosen=number
    )
    if found.rows != entry.rows:
        raise damaged(folder / MANIFEST_NAME, f"the rows of version {number} do not add up")
    return found


def with_new_version(
    old: Manifest | None,
    new: Manifest,
    operation: Operation,
    write_id: str,
    append_id: str | None = None,
) -> Manifest:
    """Return `new`, whose history is that of the versions to keep, with itself as the last."""
    now = datetime.datetime.now(datetime.UTC)
    number = 1 if old is None else old.version + 1
    entry = Version(number, operation, new.rows, len(new.shards), write_id, now, append_id)
    return dataclasses.replace(new, history=(*new.history, entry))


def listing_place(folder: Location, write_id: str) -> Location:
    return folder / VERSIONS_NAME / f"{write_id}.json"


def save_listing(folder: Location, old: Manifest, write_id: str) -> tuple[Version, ...]:
    """Save the manifest that a write is about to replace. Return the history that refers to it."""
    place = listing_place(folder, write_id)
    make_durable_folder(place.parent)
    # No reader looks at this name before the commit.
    place.write_bytes(dataclasses.replace(old, history=old.history[-1:], append_ids=()).to_bytes())
    sync(place)
    sync(place.parent)
    return tuple(
        entry if entry.listing else msgspec.structs.replace(entry, listing=write_id)
        for entry in old.history
    )


def read_listing(folder: Location, write_id: str) -> Manifest:
    place = listing_place(folder, write_id)
    return parse_manifest(place.read_bytes(), place)


def listings_of(manifest: Manifest | None) -> set[str]:
    return {entry.listing for entry in manifest.history if entry.listing} if manifest else set()


def shards_of_all_versions(folder: Location, manifest: Manifest) -> dict[str, Shard]:
    listed = [manifest, *(read_listing(folder, each) for each in sorted(listings_of(manifest)))]
    return {shard.name: shard for each in listed for shard in each.shards}


def retired_place(shard: Location) -> Location:
    return shard.parent / VERSIONS_NAME / f"{shard.name}{RETIRED_SUFFIX}"


def retired_sizes(folder: Location) -> dict[str, int]:
    """Return the size of each retired shard, by the name that it had."""
    return {
        info.base_name.removesuffix(RETIRED_SUFFIX): info.size
        for info in (folder / VERSIONS_NAME).children()
        if info.base_name.endswith(RETIRED_SUFFIX) and _is_ours(info.base_name)
    }


def retire(shard: Location) -> None:
    """Move a shard out of other programs' sight. It is always whole in one of its two places."""
    target = retired_place(shard)
    make_durable_folder(target.parent)
    if shard.is_object_store:
        shard.copy_to(target)
        shard.delete()
    else:
        with target.requesting(f"move {shard} to"):
            shard.filesystem.move(shard.path, target.path)


def following_retirement(shard: Location, use: Callable[[Location], T]) -> T:
    """Return what `use` makes of a shard, which may be retired before the call or during it."""
    try:
        return use(shard)
    except CorruptionError:
        raise
    except StorageError:
        if not retired_place(shard).is_file():
            raise
    return use(retired_place(shard))


def sweep(folder: Location, unfinished: Collection[str], progress: bool | None) -> None:
    """Delete what no version needs. The listings of `unfinished` writes stay."""
    kept = folder / VERSIONS_NAME
    names = kept.file_names()  # Before the manifest is read, so that no later commit's are seen.
    if (manifest := find_manifest(folder)) is None:
        return
    listings = {*listings_of(manifest), *unfinished}
    needed = {f"{name}{RETIRED_SUFFIX}" for name in shards_of_all_versions(folder, manifest)}
    needed |= {listing_place(folder, write_id).name for write_id in listings}
    unneeded = [name for name in sorted(names) if _is_ours(name) and name not in needed]
    with counting(progress if unneeded else False, "Removing", len(unneeded), " files") as advance:
        for name in unneeded:
            (kept / name).delete()
            advance(1)
    if len(unneeded) == len(names) and not kept.children():
        kept.delete_folder()
    elif unneeded:
        sync(kept)


def _is_ours(name: str) -> bool:
    if name.endswith(RETIRED_SUFFIX):
        return write_id_of(name.removesuffix(RETIRED_SUFFIX)) is not None
    return _LISTING_NAME.fullmatch(name) is not None
