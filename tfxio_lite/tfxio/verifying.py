"""`verify`: check stored data against its checksums, whichever format has them."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tfxio_lite.errors import CorruptionError, LimitError, NotFoundError, StorageError
from tfxio_lite.formats.tfrecord_framing import blocks, is_tfrecord, record_stream
from tfxio_lite.storage import verify as datasets
from tfxio_lite.storage.filesystems import FileEntry, expand, resolve_all
from tfxio_lite.storage.manifest import MANIFEST_NAME, Summary

_THREADS = 4
_SHARD_SUFFIXES = (".parquet", ".arrow")


def verify(path: Any, filesystem: Any = None) -> Summary:
    """Read every byte, and raise an error that names each damaged or missing file.

    `path` is a dataset's folder or one of its shards; or TFRecord files, as a file, folder, glob
    or list. Returns the rows, count and bytes of the files that were checked.

    >>> import tempfile, tfxio_lite as tl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tl.write_examples(folder, [{"x": 1}]) == verify(folder)
    True
    """
    first, *others = locations = resolve_all(path, filesystem)
    if not others and first.is_folder():
        if (first / MANIFEST_NAME).exists():
            return datasets.verify(first)
        try:
            files = expand(first)
        except NotFoundError:
            return datasets.verify(first)
    else:
        files = expand(locations)
    if any(map(_holds_records, files)):
        return _verify_records(files)
    if not others and first.exists():
        return datasets.verify(first)
    summaries = [datasets.verify(file.location) for file in files]
    return Summary(*map(sum, zip(*summaries, strict=True)))


def _holds_records(file: FileEntry) -> bool:
    """A damaged file may be known only by its name, or by the sound files beside it."""
    name = file.location.name.lower()
    if name.endswith(_SHARD_SUFFIXES):
        return False
    return "tfrec" in name or name.endswith(".gz") or is_tfrecord(file.location)


def _verify_records(files: list[FileEntry]) -> Summary:
    with ThreadPoolExecutor(_THREADS, "tfxio_lite-verify") as pool:
        results = list(pool.map(_count_records, files))
    problems = [result for result in results if not isinstance(result, int)]
    if problems:
        # A file that merely could not be read just now says nothing about the data.
        is_damaged = any(type(problem) is not StorageError for problem in problems)
        raise (CorruptionError if is_damaged else StorageError)(
            f"{len(problems)} of {len(files)} TFRecord files failed the check:"
            + "".join(f"\n  {problem}" for problem in problems)
        )
    rows = sum(result for result in results if isinstance(result, int))
    return Summary(rows, len(files), sum(file.size for file in files))


def _count_records(file: FileEntry) -> int | Exception:
    try:
        return sum(len(block.records()) for block in blocks(record_stream(*file)))
    except (StorageError, LimitError) as error:
        return error
