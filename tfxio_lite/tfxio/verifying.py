"""`verify`: check stored data against its checksums, whichever format has them."""

from typing import Any

from tfxio_lite.errors import NotFoundError
from tfxio_lite.formats.tfrecord_framing import blocks, is_tfrecord, record_stream
from tfxio_lite.storage.filesystems import Location, resolve_all
from tfxio_lite.storage.listing import FileEntry, expand, matches
from tfxio_lite.storage.manifest import MANIFEST_NAME, Summary
from tfxio_lite.storage.verify import check_each, verify_dataset

_SHARD_SUFFIXES = (".parquet", ".arrow")


def verify(path: Any, filesystem: Any = None) -> Summary:
    """Read every byte, and raise an error that names each damaged or missing file.

    `path` is a dataset's folder, one of its shards, a TFRecord file or a folder of them; or a glob
    or list of these. Returns the rows, count and bytes of the files that were checked.

    >>> import tempfile, tfxio_lite as tl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tl.write_examples(folder, [{"x": 1}]) == verify(folder)
    True
    """
    patterns = resolve_all(path, filesystem)
    places = [pattern.at(match.path) for pattern in patterns for match in matches(pattern)]
    loose = [_loose_files(place) for place in places]
    files = [file for each in loose for file in each]
    if all(loose) and any(map(_holds_records, files)):
        return check_each(_verify_records, files, f"{len(files)} TFRecord files")
    if len(places) == 1:
        return verify_dataset(places[0])
    return check_each(verify, places, f"{len(places)} paths")


def _loose_files(place: Location) -> list[FileEntry]:
    """Return none for a dataset's folder, where only the manifest can tell what is missing."""
    if place.is_folder() and (place / MANIFEST_NAME).exists():
        return []
    try:
        return expand(place)
    except NotFoundError:
        return []


def _holds_records(file: FileEntry) -> bool:
    """A damaged file may be known only by its name, or by the sound files beside it."""
    name = file.location.name.lower()
    if name.endswith(_SHARD_SUFFIXES):
        return False
    return "tfrec" in name or name.endswith(".gz") or is_tfrecord(file.location)


def _verify_records(file: FileEntry) -> Summary:
    rows = sum(len(block.records()) for block in blocks(record_stream(*file)))
    return Summary(rows, 1, file.size)
