"""Check every byte of a dataset against its checksums."""

import functools
import textwrap
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tfxio_lite.errors import CorruptionError, LimitError, NotFoundError, StorageError
from tfxio_lite.storage.documents import seal
from tfxio_lite.storage.documents.manifest import (
    MANIFEST_NAME,
    Manifest,
    Shard,
    Summary,
    find_manifest,
)
from tfxio_lite.storage.documents.parsing import damaged
from tfxio_lite.storage.documents.sums import RunningCrc
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.storage.versions import following_retirement, manifest_at, require_manifest

T = TypeVar("T")

_THREADS = 4
_CHUNK_BYTES = 8 << 20  # Each chunk is one request to an object store.


def verify_dataset(location: Location, version: int | None = None) -> Summary:
    """Read a dataset's folder, or one shard, and raise an error that names each bad file."""
    manifest: Manifest | None
    if version is not None:
        manifest = manifest_at(location, require_manifest(location), version)
    elif location.is_file():
        return _verify_alone(location)
    else:
        manifest = find_manifest(location)
    if manifest is None:
        raise NotFoundError(
            f"{location / MANIFEST_NAME} is missing. Either it was lost, or a write did not "
            "finish, or tfxio_lite did not write this folder."
        )

    def check(shard: Shard) -> Summary:
        verify = functools.partial(_verify_listed, file_format=manifest.format, shard=shard)
        try:
            following_retirement(location / shard.name, verify)
        except NotFoundError:
            raise NotFoundError(f"{location / shard.name} is missing.") from None
        return Summary.of([shard])

    return check_each(check, manifest.shards, f"the {len(manifest.shards)} shards of {location}")


def check_each(check: Callable[[T], Summary], items: Sequence[T], what: str) -> Summary:
    """Return the sum of the checks, or raise one error for all that failed. `what` names all."""

    def outcome(item: T) -> Summary | Exception:
        try:
            return check(item)
        except (StorageError, LimitError) as error:
            return error

    with ThreadPoolExecutor(_THREADS, "tfxio_lite-verify") as pool:
        outcomes = list(pool.map(outcome, items))
    if problems := [each for each in outcomes if isinstance(each, Exception)]:
        # A file that merely could not be read just now says nothing about the data.
        is_damaged = any(type(problem) is not StorageError for problem in problems)
        raise (CorruptionError if is_damaged else StorageError)(
            f"{len(problems)} of {what} failed the check:"
            + "".join(f"\n{textwrap.indent(str(problem), '  ')}" for problem in problems)
        )
    return Summary(*map(sum, zip(Summary(0, 0, 0), *outcomes, strict=True)))


def _verify_listed(location: Location, file_format: str, shard: Shard) -> None:
    with location.open_input() as file, location.errors("read"):
        sealed = seal.read_listed_footer(file, location, file_format, shard).seal
        running = RunningCrc(sealed.block_bytes if sealed else 0)
        file.seek(0)
        running.add_next(file, shard.size, _CHUNK_BYTES)
        if running.crc != shard.crc32:
            raise damaged(location, "its checksum does not match")
        if sealed:
            _require_blocks(location, sealed, running)


def _require_blocks(location: Location, sealed: seal.Seal, running: RunningCrc) -> None:
    if not running.block_crcs.startswith(sealed.block_crcs):
        raise damaged(location, "the checksums of its blocks do not match")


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
        running = RunningCrc(footer.seal.block_bytes)
        for index, end in enumerate(footer.seal.span_ends):
            before = running.crc, running.position
            running.add_next(file, end - running.position, _CHUNK_BYTES)
            seal.require_crc(location, footer.seal, index, running.crc_since(*before))
        _require_blocks(location, footer.seal, running)
    return Summary(sum(group.rows for group in footer.seal.row_groups), 1, footer.file_size)
