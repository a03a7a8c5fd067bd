"""The commit, which makes staged shards part of a dataset all at once."""

import contextlib
import os
import warnings
from collections.abc import Sequence

import pyarrow as pa

from tfxio_lite.errors import (
    AlreadyExistsError,
    ArgumentError,
    Error,
    SpecMismatchError,
    StorageError,
)
from tfxio_lite.storage.agreement import schema_difference, warn_of_first_nulls
from tfxio_lite.storage.durability import sync
from tfxio_lite.storage.filesystems import Location, is_hidden
from tfxio_lite.storage.locks import exclusive
from tfxio_lite.storage.manifest import (
    MANIFEST_NAME,
    Manifest,
    Shard,
    find_manifest,
    shard_name,
    write_id_of,
)
from tfxio_lite.storage.replacing import publish
from tfxio_lite.storage.staging import Staging, stagings


def inspect_target(folder: Location, mode: str) -> Manifest | None:
    """Return the dataset that is in a folder now. Refuse a folder that `mode` must not touch."""
    if folder.is_file():
        raise AlreadyExistsError(f"{folder} is a file, but a dataset is a folder. Choose another.")
    children = folder.children()
    manifest = find_manifest(folder)
    if manifest is not None and mode == "error":
        raise AlreadyExistsError(
            f'{folder} already holds a dataset. Pass mode="overwrite" or mode="append".'
        )
    if manifest is not None and mode == "append":
        return manifest
    others = {info.base_name for info in children if not is_hidden(info.base_name)}
    others -= {shard.name for shard in manifest.shards} if manifest else set()
    for staging in stagings(folder, children):
        others -= staging.debris(others, manifest)
    # Another writer may have cleared its debris since the listing.
    foreign = [n for n in sorted(others) if not write_id_of(n) or (folder / n).exists()]
    if foreign:
        shown = ", ".join(foreign[:3]) + (", ..." if len(foreign) > 3 else "")
        raise AlreadyExistsError(
            f"{folder} holds files that are not part of a tfxio_lite dataset ({shown}). Move "
            "them, or write to another folder."
        )
    return manifest


def require_format(folder: Location, manifest: Manifest, file_format: str) -> None:
    if manifest.format != file_format:
        raise ArgumentError(
            f"{folder} holds {manifest.format} shards, so {file_format} ones cannot be appended. "
            f"Pass format={manifest.format!r}."
        )


def clear_dead_writes(folder: Location, manifest: Manifest | None, own_id: str) -> None:
    """The caller holds the dataset's lock."""
    for staging in stagings(folder, folder.children()):
        if staging.write_id != own_id and staging.is_dead():
            staging.clear(manifest)


def commit(
    staging: Staging, mode: str, file_format: str, schema: pa.Schema, shards: Sequence[Shard]
) -> None:
    """Publish the shards. An error means that they were not; a repeated call changes nothing."""
    folder = staging.dataset
    with exclusive(folder):
        if not committed_shards(staging):
            old = inspect_target(folder, mode)
            kept: Sequence[Shard] = ()
            if old is not None and mode == "append":
                kept = old.shards
                require_format(folder, old, file_format)
                if problem := schema_difference(old.schema, schema):
                    raise SpecMismatchError(
                        f"{problem}. Append with the dataset's specs.", origin=str(folder)
                    )
                schema, shards = old.schema, [shard for shard in shards if shard.rows]
                warn_of_first_nulls(old, shards)
            clear_dead_writes(folder, old, staging.write_id)
            _require_staged(staging, shards)
            staging.write_journal([s.name for s in old.shards] if old and not kept else [])
            if folder.is_local:
                shards = _move_in(staging, shards, len(kept), file_format)
            _replace_manifest(staging, Manifest(file_format, schema, (*kept, *shards)))
        try:
            sync(folder)
            staging.clear(find_manifest(folder))
        except StorageError as error:
            warnings.warn(
                f"The write to {folder} is committed, but was not synced and tidied: {error}",
                RuntimeWarning,
                stacklevel=2,
            )


def abandon(staging: Staging, remove_empty_folder: bool) -> None:
    """Remove what a failed write has left. What cannot be removed now is the next writer's."""
    folder = staging.dataset
    with contextlib.suppress(Error, OSError):
        if staging.folder.exists() or (remove_empty_folder and folder.is_local):
            with exclusive(folder):
                staging.clear(find_manifest(folder))
                if remove_empty_folder and folder.is_local:
                    os.rmdir(folder.path)


def committed_shards(staging: Staging) -> list[Shard]:
    """Return those of this write's shards that the manifest lists."""
    manifest = find_manifest(staging.dataset)
    shards = manifest.shards if manifest else ()
    return [shard for shard in shards if write_id_of(shard.name) == staging.write_id]


def _require_staged(staging: Staging, shards: Sequence[Shard]) -> None:
    sizes = {i.base_name: i.size for i in staging.shard_folder.children()}
    for shard in shards:
        if sizes.get(shard.name) != shard.size:
            raise StorageError(
                f"{staging.shard_folder / shard.name} was removed or changed before the commit, "
                "so nothing is committed. All writers must see one filesystem. Write again."
            )
    if not staging.folder.exists():
        staging.renew_lease()


def _move_in(
    staging: Staging, shards: Sequence[Shard], first_number: int, file_format: str
) -> list[Shard]:
    """Give the shards names that sort as their rows do."""
    moved = []
    for number, shard in enumerate(shards, first_number):
        source = staging.folder / shard.name
        target = staging.dataset / shard_name(number, staging.write_id, file_format)
        with target.errors("create"):
            try:
                os.link(source.path, target.path)  # The original lets a killed commit be retried.
            except FileExistsError:
                os.unlink(target.path)
                os.link(source.path, target.path)
            except OSError:  # This filesystem has no links.
                os.replace(source.path, target.path)
        moved.append(shard._replace(name=target.name))
    sync(staging.dataset)
    return moved


def _replace_manifest(staging: Staging, manifest: Manifest) -> None:
    final, draft = staging.dataset / MANIFEST_NAME, staging.folder / MANIFEST_NAME
    draft.write_bytes(manifest.to_bytes())
    publish(draft, final)
