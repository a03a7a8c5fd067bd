"""Check every byte of a dataset against its checksums."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tfxio_lite.errors import CorruptionError, NotFoundError, StorageError
from tfxio_lite.storage import seal
from tfxio_lite.storage.documents import damaged
from tfxio_lite.storage.filesystems import Location, resolve
from tfxio_lite.storage.manifest import MANIFEST_NAME, Shard, Summary, find_manifest

_THREADS = 4
_BLOCK_BYTES = 8 << 20  # Each block is one request to an object store.


def verify(path: Any, filesystem: Any = None) -> Summary:
    """Read a dataset's folder, or one shard, and raise an error that names each bad file.

    Returns the rows, count and bytes of the shards that were checked.

    >>> import tempfile, tfxio_lite as tl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tl.write_examples(folder, [{"x": 1}]) == verify(folder)
    True
    """
    location = resolve(path, filesystem)
    if location.is_file():
        return _verify_alone(location)
    manifest = find_manifest(location)
    if manifest is None:
        if not location.exists():
            raise NotFoundError(f"{location} does not exist. Check the path.")
        raise NotFoundError(
            f"{location / MANIFEST_NAME} is missing. Either it was lost, or a write did not "
            "finish, or tfxio_lite did not write this folder."
        )

    def problem_of(shard: Shard) -> StorageError | None:
        try:
            _verify_listed(location / shard.name, manifest.format, shard)
        except NotFoundError:
            return NotFoundError(f"{location / shard.name} is missing.")
        except StorageError as error:
            return error
        return None

    with ThreadPoolExecutor(_THREADS, "tfxio_lite-verify") as pool:
        problems = [problem for problem in pool.map(problem_of, manifest.shards) if problem]
    if problems:
        # A file that merely could not be read just now says nothing about the data.
        is_damaged = any(isinstance(p, (CorruptionError, NotFoundError)) for p in problems)
        raise (CorruptionError if is_damaged else StorageError)(
            f"{len(problems)} of the {len(manifest.shards)} shards of {location} failed the check:"
            + "".join(f"\n  {problem}" for problem in problems)
        )
    return Summary.of(manifest.shards)


def _verify_listed(location: Location, file_format: str, shard: Shard) -> None:
    with location.open_input() as file, location.errors("read"):
        seal.read_listed_footer(file, location, file_format, shard)
        file.seek(0)
        if seal.crc_of_next(file, shard.size, _BLOCK_BYTES) != shard.crc32:
            raise damaged(location, "its checksum does not match")


def _verify_alone(location: Location) -> Summary:
    with location.open_input() as file, location.errors("read"):
        footers = (seal.read_footer(file, location, name) for name in seal.END_MAGIC)
        footer = next(filter(None, footers), None)
        if footer is None or footer.seal is None:
            raise CorruptionError(
                f"{location} has no checksums to check: it is damaged, or tfxio_lite did not "
                "write it."
            )
        file.seek(0)
        for index in range(len(footer.seal.span_ends)):
            start, end = footer.seal.span(index)
            crc = seal.crc_of_next(file, end - start, _BLOCK_BYTES)
            seal.require_crc(location, footer.seal, index, crc)
    return Summary(sum(group.rows for group in footer.seal.row_groups), 1, footer.file_size)
