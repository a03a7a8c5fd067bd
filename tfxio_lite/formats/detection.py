"""Which format some files are in."""

import mimetypes
import re

from tfxio_lite.errors import ArgumentError, DataError
from tfxio_lite.formats.streams import ByteStream, compression_of
from tfxio_lite.storage.discovery import DataFile, find_files
from tfxio_lite.storage.documents.manifest import find_manifest
from tfxio_lite.storage.filesystems import Location, resolve_all
from tfxio_lite.typing import FileSystemLike, PathsLike

_EXTENSIONS = {
    "parquet": ("parquet", "parq", "pq"),
    "arrow": ("arrow", "arrows", "feather", "ipc"),
    "csv": ("csv", "tsv", "tab", "psv"),
    "jsonl": ("jsonl", "ndjson", "json"),
    "tfrecord": ("tfrecord", "tfrecords", "tfrec"),
}
_FORMAT_OF = {extension: name for name, own in _EXTENSIONS.items() for extension in own}
# As in train.tfrecord-00000-of-00004.gz.
_EXTENSION = re.compile(r"\.([a-z]+)([-_]\d+(-of-\d+)?)?(\.(?:gz|gzip|zst|zstd|bz2))?$")
_COLUMNAR = {"parquet": rb"PAR1[\0-\x1f]", "arrow": rb"ARROW1\0\0|\xff\xff\xff\xff"}
_EXPORT = "Save it as Parquet or CSV first."
_FOREIGN = {
    rb"PK\x03\x04": (
        "a zip archive, an Excel workbook or a NumPy .npz file. Unpack an archive, save a workbook "
        "as CSV, or in Python open `dict(numpy.load(path))`."
    ),
    rb"\x93NUMPY": "a NumPy array. In Python, open it as a column: `{'x': numpy.load(path)}`.",
    rb"\xd0\xcf\x11\xe0": f"an Excel workbook. {_EXPORT}",
    rb"\xfd7zXZ\0": "compressed with xz. Unpack it; gzip, Zstandard and bzip2 are read.",
    rb"(?s).{257}ustar[\0 ][0 ][0\0]": (
        "a tar archive. If it holds Parquet, CSV or JSON files, unpack it. If its members are "
        "examples, as in WebDataset, read them in Python with "
        "`tfxio_lite.datasets.download.iter_archive(path)`, and yield them to `write_examples`."
    ),
    rb"Obj\x01": f"an Avro file. {_EXPORT}",
    rb"SQLite format 3\0": f"an SQLite database. {_EXPORT}",
    rb"\x80[\x02-\x05][\]}(c\x95]": f"a pickle, which could run any code once read. {_EXPORT}",
    rb"\x89HDF": f"an HDF5 file. {_EXPORT}",
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`.",
    rb"(?i)\s*<(!doctype html|html)": "a web page, as a failed download leaves. Fetch it again.",
}
_HEAD_BYTES = 4096
# Each costs a request on an object store. The format's reader checks every file anyway.
_MOST_SNIFFED = 8


def detect_format(patterns: PathsLike, filesystem: FileSystemLike | None = None) -> str:
    """Go by a manifest, or else by the first bytes and the name of a file of each extension."""
    locations = resolve_all(patterns, filesystem)
    is_one_folder = len(locations) == 1 and locations[0].is_folder()
    if is_one_folder and (manifest := find_manifest(locations[0])) is not None:
        return manifest.format
    files = find_files(locations).files
    samples: dict[str | None, DataFile] = {}
    for file in sorted(files, key=lambda file: not file.size):
        samples.setdefault(_extension(file.location), file)
    found: dict[str | None, Location] = {}
    for file in list(samples.values())[:_MOST_SNIFFED]:
        if file.size:
            found.setdefault(_format_of(file), file.location)
    if len(found) > 1:
        listed = ", ".join(f"{at} is {name or 'none we know'}" for name, at in found.items())
        raise ArgumentError(
            f"The files are in several formats: {listed}. Choose some by a glob, or with format=."
        )
    name, location = found.popitem() if found else (None, files[0].location)
    if name := name or format_by_name(location):
        return name
    if not any(file.size for file in files):
        raise DataError("it is empty.", origin=str(location))
    if (mimetypes.guess_type(location.name)[0] or "").startswith(("image/", "audio/")):
        raise ArgumentError(
            f"{location} is an image or a sound. Open the folder of such files, with no glob. To "
            "choose among them, list some in a metadata.csv there, in the column file_name."
        )
    raise ArgumentError(
        f"Cannot tell the format of {location}. Pass format= with one of: "
        f"{', '.join(_EXTENSIONS)}, or text for a row a line."
    )


def format_by_name(location: Location) -> str | None:
    return _FORMAT_OF.get(_extension(location) or "")


def _extension(location: Location) -> str | None:
    found = _EXTENSION.search(location.name.lower())
    return found[1] if found else None


def is_in_format(file: DataFile, format: str) -> bool:
    """Return whether a file starts as a binary format's do, whatever its name."""
    if format in _COLUMNAR:
        head = file.location.read_range(0, _HEAD_BYTES).to_pybytes()
        return re.match(_COLUMNAR[format], head) is not None
    from tfxio_lite.formats.tfrecord.framing import is_tfrecord

    return file.size > 0 and is_tfrecord(file.location)


def _format_of(file: DataFile) -> str | None:
    """Binary formats show in a file's first bytes, whatever its name. For text, the name leads."""
    if file.manifest is not None:
        return file.manifest.format
    location, named = file.location, format_by_name(file.location)
    head = location.read_range(0, _HEAD_BYTES).to_pybytes()
    compression = compression_of(head)
    if named == "tfrecord" and compression != "none":
        return named
    for name, magic in _COLUMNAR.items():
        if re.match(magic, head):
            return name
    if named is None or named == "tfrecord":
        from tfxio_lite.formats.tfrecord.framing import is_tfrecord

        if is_tfrecord(location):
            return "tfrecord"
    if compression != "none":
        head = ByteStream(location, file.size).read(0, _HEAD_BYTES)
        if any(re.match(magic, head) for magic in _COLUMNAR.values()):
            problem = f"Parquet and Arrow cannot be read inside {compression}. Unpack it."
            raise DataError(problem, origin=str(location))
    for magic, what in _FOREIGN.items():
        if re.match(magic, head):
            raise DataError(f"this is {what}", origin=str(location))
    return named or _text_format(head)


def _text_format(head: bytes) -> str | None:
    from tfxio_lite.formats.text_files import marked_encoding

    text = head.decode(marked_encoding(head) or "utf-8", "replace")
    if re.search(r"[\0-\x08\x0e-\x1a]", text):
        return None
    if re.match(r'[\s\[]*\{\s*["}]', text):
        return "jsonl"
    lines = [line for line in text.splitlines() if line.strip()]
    is_table = any(2 * sum(mark in line for line in lines) > len(lines) for mark in ",;|\t")
    return "csv" if is_table else None
