"""Copying a file, by the store itself wherever it can."""

import ctypes
import shutil
import time
from typing import TYPE_CHECKING

import pyarrow.fs as pafs

from tfxio_lite.errors import NotFoundError, StorageError
from tfxio_lite.storage.filesystems import quirks

if TYPE_CHECKING:
    from tfxio_lite.storage.filesystems.location import Location

_CHUNK_BYTES = 8 << 20
# Within one account a copy is nearly always done when its request returns.
_BACKGROUND_SECONDS = 600


def copy(source: "Location", target: "Location") -> None:
    if source.filesystem != target.filesystem:
        with source.open_input() as reader, target.errors("write"), target.open_output() as writer:
            shutil.copyfileobj(reader, writer, _CHUNK_BYTES)
        return
    if (info := source.info()).type == pafs.FileType.NotFound:
        raise NotFoundError(f"Cannot copy {source}: it does not exist.")
    size = info.size or 0
    if source.quirks.copies_in_one_request and size > quirks.LARGEST_S3_COPY_BYTES:
        _stream_whole_or_nothing(source, target)
        return
    with target.requesting(f"copy {source} to"):
        source.filesystem.copy_file(source.path, target.path)
    if source.quirks.copies_in_background:
        _wait_for(target, size)


def _stream_whole_or_nothing(source: "Location", target: "Location") -> None:
    with source.open_input() as reader, target.requesting("write"):
        writer = target.filesystem.open_output_stream(target.path, compression=None)
        # pyarrow's stream cannot be aborted, and publishes what it has when it is collected. So it
        # gets a reference that only success takes back.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(writer))
        shutil.copyfileobj(reader, writer, _CHUNK_BYTES)
        writer.close()
        ctypes.pythonapi.Py_DecRef(ctypes.py_object(writer))


def _wait_for(target: "Location", size: int) -> None:
    """Wait for a copy. Its target is empty until it is whole."""
    deadline, pause = time.monotonic() + _BACKGROUND_SECONDS, 0.05
    while size and target.info().size == 0:
        if time.monotonic() > deadline:
            raise StorageError(f"Cannot write {target}: the store has not finished copying it.")
        time.sleep(pause)
        pause = min(2 * pause, 5)
