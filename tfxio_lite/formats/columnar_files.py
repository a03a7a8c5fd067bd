"""One Parquet or Arrow file, as the formats see it, and the part that sealed shards share."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, cast

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.pandas_index import RangeIndex
from tfxio_lite.errors import CorruptionError, DataError, Error, LimitError, StorageError
from tfxio_lite.storage.checked_bytes import CheckedBytes
from tfxio_lite.storage.discovery import DataFile
from tfxio_lite.storage.documents import parsing, seal
from tfxio_lite.storage.documents.parsing import RowGroup
from tfxio_lite.storage.filesystems import Location, OpenFiles, RemoteInput
from tfxio_lite.storage.filesystems.fetching.ranges import Range


class Outline(NamedTuple):
    """What is known of a file without reading its rows.

    Attributes:
        digest: of its footer, which covers the data too if it holds their checksums.
        with_nulls: the columns known to have null rows.
        unsure_of_nulls: the columns of which only their values can tell.
        range_index: a column of `schema` that the file describes, and does not store.
        is_sealed: whether it is a shard of ours.
    """

    schema: pa.Schema
    row_groups: tuple[RowGroup, ...]
    digest: str
    with_nulls: frozenset[str] = frozenset()
    unsure_of_nulls: frozenset[str] = frozenset()
    digest_covers_data: bool = True
    range_index: RangeIndex | None = None
    is_sealed: bool = False


class FileReader(Protocol):
    """A parsed footer. It holds no open file, and threads may share it."""

    digest: str

    def outline(self, opened: pa.NativeFile) -> Outline: ...

    def read(self, opened: pa.NativeFile, group: int, columns: Sequence[str]) -> pa.RecordBatch: ...

    def requests(self, group: int, columns: Sequence[str], rows: np.ndarray | None) -> list[Range]:
        """Return what reading a group, or these rows of it, asks of a store, where it is known."""
        ...


@contextlib.contextmanager
def decoding(location: Location) -> Iterator[None]:
    """Turn whatever pyarrow raises over a file into one of our errors, which names it."""
    try:
        yield
    except DataError as error:
        raise (error if error.origin else error.located(origin=str(location))) from None
    except Error:
        raise
    except (pa.ArrowMemoryError, pa.ArrowCapacityError) as error:
        raise LimitError(
            f"a row group is too large to decode, or the file is damaged ({error}). Write it with "
            "smaller row groups.",
            origin=str(location),
        ) from error
    except (pa.ArrowException, OSError, ValueError, LookupError, OverflowError) as error:
        # pyarrow reports bytes that it cannot parse as an OSError without a number. A local read
        # that fails has one, and a remote one has already become a StorageError.
        if isinstance(error, OSError) and error.errno:
            with location.errors("read"):
                raise
        raise CorruptionError(
            f"{location} cannot be decoded: {str(error).strip()[:300].rstrip('.')}. It is damaged, "
            "or uses something that pyarrow cannot read."
        ) from error


@contextlib.contextmanager
def opened_on_store(file: DataFile, shards: OpenFiles) -> Iterator[RemoteInput]:
    """Open a remote file. A shard stays among `shards`, since its checksums show any change."""
    with shards.in_use() if file.shard else contextlib.nullcontext():
        opened = cast(RemoteInput, file.location.open_input())
    if file.shard:
        opened.file.has_checksums = True
    with opened:
        try:
            yield opened
        except CorruptionError:
            opened.file.distrust()
            if file.shard is None:  # What looks like damage may be another file's bytes.
                opened.file.require_unchanged()
            raise
        except StorageError:
            opened.file.is_stale = True
            raise


def footer_of(opened: pa.NativeFile, file: DataFile, file_format: str) -> seal.Footer | None:
    with file.location.errors("read"):
        if file.shard is not None:
            return seal.read_listed_footer(opened, file.location, file_format, file.shard)
        return seal.read_footer(opened, file.location, file_format)


class SealedShard:
    """A file of ours. Every byte that is decoded has first passed its checksum."""

    def __init__(self, footer: seal.Footer, sealed: seal.Seal) -> None:
        self.location, self.seal, self.digest = footer.location, sealed, footer.sha256
        self.checked = CheckedBytes(footer.location, sealed)

    @functools.cached_property
    def schema(self) -> pa.Schema:
        with parsing.parsing(self.location, "its schema"):
            return parsing.schema_from_text(self.seal.schema_text)

    def outline(self, opened: pa.NativeFile) -> Outline:
        with_nulls = frozenset(self.seal.columns_with_nulls)
        return Outline(self.schema, self.seal.row_groups, self.digest, with_nulls, is_sealed=True)
