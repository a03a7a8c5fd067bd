"""A file as a builder may yield it: a path, a file object or bytes."""

import os

from tfxio_lite.errors import DataError
from tfxio_lite.storage.filesystems import resolve


def file_bytes(file: object, alternatives: str = "array") -> bytes:
    if isinstance(file, (bytes, bytearray)):
        return bytes(file)
    if isinstance(file, (str, os.PathLike)):
        return resolve(file).read_bytes()
    if hasattr(file, "read"):
        return file.read()
    raise DataError(f"{file!r:.60} is no {alternatives}, path, file or bytes.")


def file_name(file: object) -> str:
    """Return what a message calls it."""
    if isinstance(file, (str, os.PathLike)):
        return str(resolve(file))
    return str(getattr(file, "name", None) or "the given file")
