"""The folder of extractions: each appears whole or not at all, on a disk or on a store."""

import os
import shutil
import tempfile
from pathlib import Path

from tfxio_lite.datasets.download import archives, stopping
from tfxio_lite.datasets.download.archives import ExtractMethod
from tfxio_lite.datasets.download.cache import DRAFT_NAME
from tfxio_lite.datasets.download.paths import AnyPath
from tfxio_lite.sources.prefetch import map_ahead
from tfxio_lite.storage.filesystems import Location, resolve
from tfxio_lite.storage.filesystems.durability import sync
from tfxio_lite.storage.filesystems.locks import exclusive
from tfxio_lite.storage.filesystems.replacing import publish

# A store cannot rename a folder, so this file beside it says that it is whole.
_DONE_NAME = "_extracted"
# Small files wait for the store's answers, not for the link.
_UPLOAD_THREADS = 16


def extract_once(archive: AnyPath, method: ExtractMethod, target: AnyPath, force: bool) -> None:
    """Make sure that `target`, which has a folder to itself, holds the archive's content."""
    folder = resolve(target.parent)
    with exclusive(folder), folder.errors("extract to"):
        if not isinstance(target, Path):
            if force or not (folder / _DONE_NAME).exists():
                _extract_to_store(archive, method, resolve(target))
        elif force or not target.exists():
            _extract_to_disk(archive, method, target)


def _extract_to_disk(archive: AnyPath, method: ExtractMethod, target: Path) -> None:
    draft, replaced = target.parent / DRAFT_NAME, target.parent / "_replaced"
    try:
        _remove(draft)
        archives.extract(archive, method, draft)
        if target.exists():  # Out of the way in one step, so never found half removed.
            _remove(replaced)
            os.replace(target, replaced)
        publish(resolve(draft), resolve(target))
        sync(resolve(target.parent))
    finally:
        _remove(draft)
        _remove(replaced)


def _extract_to_store(archive: AnyPath, method: ExtractMethod, target: Location) -> None:
    """The folder's name stands for the archive's content, so what lies there is only replaced."""
    done = target.parent / _DONE_NAME
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, target.name)
        archives.extract(archive, method, draft)

        def upload(file: Path) -> None:
            copy = target.parent / file.relative_to(scratch).as_posix()
            copy.parent.make_folder()
            resolve(file).copy_to(copy)

        done.delete()
        files = [file for file in Path(scratch).rglob("*") if file.is_file()]
        for _ in map_ahead(upload, files, _UPLOAD_THREADS):
            stopping.check()
    done.write_bytes(b"")


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
