"""Which folders a dataset may be written to. This is asked before a write, and at its commit."""

import json
import re
from collections.abc import Sequence

from tfxio_lite.errors import AlreadyExistsError, ArgumentError
from tfxio_lite.storage.documents.manifest import (
    MANIFEST_NAME,
    Manifest,
    find_manifest,
    write_id_of,
)
from tfxio_lite.storage.filesystems import Location, is_hidden
from tfxio_lite.storage.snapshots import Snapshot, require_current
from tfxio_lite.storage.staging import stagings
from tfxio_lite.writing.commit import require_unlisted

INFO_NAME = "dataset_info.json"
_VERSION = re.compile(r"\d+\.\d+\.\d+")


def inspect_target(folder: Location, mode: str, inputs: Sequence[Snapshot] = ()) -> Manifest | None:
    """Return the dataset that is in a folder now. Refuse a folder that `mode` must not touch.

    `inputs` are the datasets that the rows come from, as far as that is known.
    """
    if folder.is_file():
        raise AlreadyExistsError(f"{folder} is a file, but a dataset is a folder. Choose another.")
    refuse_built_split(folder)
    children = folder.children()
    if (manifest := find_manifest(folder)) is None:
        require_unlisted(folder / MANIFEST_NAME, children)
    elif mode == "error":
        raise AlreadyExistsError(
            f'{folder} already holds a dataset. Pass mode="overwrite" or mode="append".'
        )
    elif mode == "append":
        return manifest
    else:
        require_current(inputs, folder, manifest)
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


def refuse_built_split(folder: Location) -> None:
    if _is_built_split(folder):
        raise AlreadyExistsError(
            f"{folder} is a split of a built dataset, whose {INFO_NAME} would no longer describe "
            "it. Write to another folder, or build the dataset again."
        )


def _is_built_split(folder: Location) -> bool:
    # A store's credentials may cover only the dataset's own prefix, so look above it only where
    # a builder would have put it.
    if not folder.is_local and not _VERSION.fullmatch(folder.parent.name):
        return False
    info = folder.parent / INFO_NAME
    if not info.is_file():
        return False
    data = info.read_bytes()
    try:
        document = json.loads(data)
        return "checksum" in document and any(s["name"] == folder.name for s in document["splits"])
    except (ValueError, TypeError, KeyError):  # Other programs use this name too.
        return False
