"""How each store behaves through each client, where that is not as a local disk does."""

from typing import TYPE_CHECKING, NamedTuple

import pyarrow.fs as pafs

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

# S3 copies no more in one request.
LARGEST_S3_COPY_BYTES = 5 << 30


class Quirks(NamedTuple):
    """What to allow for.

    Attributes:
        is_object_store: there is no rename, and folders are only parts of names.
        hides_unmarked_folders: a listing leaves out each folder that has no marker object. What
            the folder holds shows only in a recursive one. A lookup of such a folder says "not
            found" if its request fails.
        inflates_objects: an object with `Content-Encoding: gzip` has its stored size but arrives
            inflated, so that neither its size nor a range of it means anything.
        is_slow_to_open: opening a file starts a download, during which no other thread runs.
        copies_in_one_request: a copy fails past `LARGEST_S3_COPY_BYTES`.
        copies_in_background: a copy may return while its target is still empty.
        finds_exactly: fsspec's `find` is one flat listing, which hides no error and shows markers.
        calls_any_failure_absent: FileNotFoundError is raised from whatever went wrong.
        serves_ranges: threads can fetch exact ranges through one of fsspec's files at once.
    """

    is_object_store: bool = False
    hides_unmarked_folders: bool = False
    inflates_objects: bool = False
    is_slow_to_open: bool = False
    copies_in_one_request: bool = False
    copies_in_background: bool = False
    finds_exactly: bool = False
    calls_any_failure_absent: bool = False
    serves_ranges: bool = False


_NONE = Quirks()
_OBJECTS = Quirks(is_object_store=True, serves_ranges=True)

# By `type_name`. Azure renames only with a hierarchical namespace, so we never ask it to.
_PYARROW = {
    "s3": _OBJECTS._replace(copies_in_one_request=True),
    "gcs": _OBJECTS._replace(
        hides_unmarked_folders=True, inflates_objects=True, is_slow_to_open=True
    ),
    "abfs": _OBJECTS,
}

# By one of the names in `protocol`.
_FSSPEC = {
    "oss": _OBJECTS,
    **dict.fromkeys(["s3", "s3a"], _OBJECTS._replace(finds_exactly=True)),
    **dict.fromkeys(["gs", "gcs"], _OBJECTS._replace(inflates_objects=True, finds_exactly=True)),
    **dict.fromkeys(
        ["abfs", "abfss", "az"], _OBJECTS._replace(inflates_objects=True, copies_in_background=True)
    ),
    **dict.fromkeys(["http", "https"], Quirks(calls_any_failure_absent=True)),
    "hf": Quirks(serves_ranges=True),
}


def quirks_of(filesystem: pafs.FileSystem) -> Quirks:
    if (client := fsspec_client(filesystem)) is not None:
        return fsspec_quirks(client)
    return _PYARROW.get(filesystem.type_name, _NONE)


def fsspec_quirks(client: "AbstractFileSystem") -> Quirks:
    for layer in fsspec_layers(client):
        for name in [layer.protocol] if isinstance(layer.protocol, str) else layer.protocol:
            if name in _FSSPEC:
                return _FSSPEC[name]
    return _NONE


def fsspec_client(filesystem: pafs.FileSystem) -> "AbstractFileSystem | None":
    """Return the fsspec filesystem behind a pyarrow one, or None."""
    handler = getattr(filesystem, "handler", None)
    return handler.fs if isinstance(handler, pafs.FSSpecHandler) else None


def fsspec_layers(client: "AbstractFileSystem") -> "list[AbstractFileSystem]":
    """Return a filesystem and those that it wraps, as `DirFileSystem` and the caches do."""
    layers: list[AbstractFileSystem] = []
    while hasattr(client, "protocol") and not any(client is layer for layer in layers):
        layers.append(client)
        client = getattr(client, "fs", None)
    return layers
