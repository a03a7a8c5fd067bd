"""Changing a split's folder, which opens as a dataset by itself: whole, or not at all.

The caller holds the lock of the version's folder, and repeats a change that was cut short.
"""

import contextlib
import os
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from tfxio_lite.errors import AlreadyExistsError
from tfxio_lite.storage.documents.manifest import MANIFEST_NAME, write_id_of
from tfxio_lite.storage.filesystems import Location, is_hidden
from tfxio_lite.storage.filesystems.durability import make_durable_folder, sync
from tfxio_lite.storage.filesystems.replacing import publish
from tfxio_lite.storage.staging import Staging, stagings

COPY_THREADS = 8


def require_free(folder: Location) -> None:
    """Refuse to put a split where someone else's files are."""
    names = [folder.name] if folder.is_file() else _names_in(folder)
    if foreign := [name for name in names if not is_hidden(name) and not write_id_of(name)]:
        raise AlreadyExistsError(
            f"{folder} holds files that no build wrote ({foreign[0]}). Move them, or choose "
            "another data_dir."
        )


def place_split(staged: Location, folder: Location, shards: Sequence[str]) -> None:
    """Put the new shards beside the old ones, replace the manifest, and remove the old ones."""
    make_durable_folder(folder)
    drafts = _mark_unfinished(folder, [*shards, *_names_in(folder)])[0].folder

    def duplicate(name: str) -> None:
        _duplicate(staged / name, folder / name, drafts / name)

    with ThreadPoolExecutor(1 if folder.is_local else COPY_THREADS, "tfxio_lite-copy") as pool:
        list(pool.map(duplicate, shards))
        sync(folder)
        pool.submit(duplicate, MANIFEST_NAME).result()  # Ctrl-C waits for what the pool has begun.
    _sweep(folder, keep=set(shards))


def remove_split(folder: Location) -> None:
    """Remove the files that a build put here, and the folder if that leaves it empty."""
    if not folder.is_folder():
        return
    _mark_unfinished(folder, _names_in(folder))
    (folder / MANIFEST_NAME).delete()
    _sweep(folder, keep=())
    if not folder.children():
        folder.delete_folder()


def _names_in(folder: Location) -> list[str]:
    return [child.base_name for child in folder.children()]


def _mark_unfinished(folder: Location, names: Iterable[str]) -> list[Staging]:
    """Hide these shards while there is no manifest. Unmarked, they would open as plain files."""
    write_ids = dict.fromkeys(filter(None, map(write_id_of, names)))
    marks = [Staging(folder, write_id) for write_id in write_ids]
    for mark in marks:
        mark.renew_lease()
    sync(folder)
    return marks


def _sweep(folder: Location, keep: Collection[str]) -> None:
    """Remove all other shards, and then the marks."""
    sync(folder)
    children = folder.children()
    for child in children:
        if write_id_of(child.base_name) and child.base_name not in keep:
            (folder / child.base_name).delete()
    sync(folder)
    for mark in stagings(folder, children):
        mark.folder.delete_folder()


def _duplicate(source: Location, target: Location, draft: Location) -> None:
    """The target may be in use, when a change is repeated or a mirror is copied again."""
    if target.is_object_store:
        source.copy_to(target)
        return
    if not _link(source, draft):
        draft.delete()  # It may be a link to the source, which a copy onto it would empty.
        source.copy_to(draft)
    publish(draft, target)


def _link(source: Location, target: Location) -> bool:
    if target.is_local:
        with contextlib.suppress(OSError):  # Some filesystems have no links.
            os.link(source.path, target.path)
            return True
    return False
