"""Which format some files are in."""

from typing import Any

from tfxio_lite.errors import ArgumentError
from tfxio_lite.storage.filesystems import Location, expand, resolve_all
from tfxio_lite.storage.manifest import find_manifest

_SUFFIXES = {
    "parquet": (".parquet", ".parq", ".pq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
}
_MAGIC = {"parquet": (b"PAR1",), "arrow": (b"ARROW1", b"\xff\xff\xff\xff")}


def detect_format(patterns: Any, filesystem: Any = None) -> str:
    """Go by a manifest, then by the files' names, then by the first file's first bytes."""
    first = resolve_all(patterns, filesystem)[0]
    if first.is_folder() and (manifest := find_manifest(first)) is not None:
        return manifest.format
    files = expand(patterns, filesystem)
    named = {_by_name(entry.location): entry.location for entry in reversed(files)}
    named.pop(None, None)
    if len(named) > 1:
        listed = ", ".join(f"{location} is {name}" for name, location in named.items())
        raise ArgumentError(f"The files are in several formats: {listed}. Choose some by a glob.")
    if named:
        return str(next(iter(named)))
    return _by_content(next((entry for entry in files if entry.size), files[0]).location)


def _by_name(location: Location) -> str | None:
    name = location.name.lower()
    return next((key for key, suffixes in _SUFFIXES.items() if name.endswith(suffixes)), None)


def _by_content(location: Location) -> str:
    head = location.read_range(0, 16).to_pybytes()
    for name, magic in _MAGIC.items():
        if head.startswith(magic):
            return name
    raise ArgumentError(f"Cannot tell the format of {location}. Name it with format=.")
