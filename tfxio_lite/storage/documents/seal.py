"""Checksums inside a shard, in a gap before its footer where other readers never look.

    spans | seal (JSON) | its length, a CRC, magic | the Parquet or Arrow footer, its length, magic

The spans tile all bytes before the seal: first the file's header, then each column of each row
group (Parquet) or each record batch (Arrow). The CRC covers the seal and the footer.

For reading single rows, a Parquet shard with large spans also lists their pages, and has a checksum
for every block of a few kilobytes.
"""

import dataclasses
import functools
import hashlib
import io
import itertools
import json
import os
import struct
from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Meta
from zlib_ng import zlib_ng

from tfxio_lite.storage.documents import parsing
from tfxio_lite.storage.documents.manifest import Shard
from tfxio_lite.storage.documents.parsing import Crc32, RowGroup, SchemaText, damaged
from tfxio_lite.storage.documents.sums import STEP_BYTES, RunningCrc
from tfxio_lite.storage.filesystems import Location, read_range
from tfxio_lite.typing import JsonObject
from tfxio_lite.versioned import Count, Readers, to_document

END_MAGIC = {"parquet": b"PAR1", "arrow": b"ARROW1"}
_MAGIC = b"TFXIOSL1"
_TRAILER = struct.Struct("<II8s")
# A smaller span is fetched whole, for about the price of a request.
_LISTED_SPAN_BYTES = 32 << 10
# Blocks double in size until there are no more than this, which keeps the seal to about 100 kB.
_LEAST_BLOCK_BYTES, _MOST_BLOCKS = 8 << 10, 20_000
_FIRST_GUESS_BYTES = 64 << 10


class ListedPage(NamedTuple):
    """A page, with positions from the start of its span.

    Attributes:
        values_start: 0 unless its values are plain and uncompressed.
        rows: 0 for a dictionary.
    """

    start: int
    values_start: int
    rows: int


PAGE = np.dtype([(name, "<u4") for name in ("span", *ListedPage._fields)])
# Takes a span's bytes and its number of rows.
PageLister = Callable[[memoryview, int], Sequence[ListedPage]]


class Seal(msgspec.Struct, frozen=True, omit_defaults=True, tag_field="format_version", tag=1):
    """The seal before a shard's footer. A key that readers may ignore needs no new version."""

    schema_text: SchemaText = msgspec.field(name="arrow_schema")
    row_groups: tuple[RowGroup, ...]
    columns_with_nulls: tuple[str, ...]
    span_ends: Annotated[
        list[Count],
        Meta(
            min_length=1,
            description="Where the header ends, and then each column of each row group (Parquet) "
            "or each record batch (Arrow). The last span ends at the seal.",
        ),
    ]
    span_crcs: Annotated[list[Crc32], Meta(description="The CRC-32 of each span.")]
    block_bytes: Annotated[
        int,
        Meta(ge=0, multiple_of=STEP_BYTES, description="The size of a block, or 0 for no blocks."),
    ] = 0
    block_crcs: Annotated[
        bytes,
        Meta(
            description="For each whole block before the seal, the CRC-32 of the file from its "
            "start to that block's end, as a little-endian uint32."
        ),
    ] = b""
    pages: Annotated[
        bytes,
        Meta(
            description="All pages of some spans, in order, each as four little-endian uint32: "
            "its span; its start in the span; that of its values, or 0 unless they are plain and "
            "uncompressed; and its number of rows, which is 0 for a dictionary."
        ),
    ] = b""

    def span(self, index: int) -> tuple[int, int]:
        return self.span_ends[index - 1] if index else 0, self.span_ends[index]


def _read_version_1(document: JsonObject) -> Seal:
    seal = msgspec.convert(document, Seal)
    ends, groups = seal.span_ends, seal.row_groups
    if len(ends) != len(seal.span_crcs) or ends != sorted(ends):
        raise ValueError("its spans are not in order, each with a checksum")
    if bool(groups) != (len(ends) > 1) or (len(ends) - 1) % max(1, len(groups)):
        raise ValueError("its spans are not those of its row groups")
    if len(seal.block_crcs) != 4 * (seal.block_bytes and ends[-1] // seal.block_bytes):
        raise ValueError("its blocks do not each have a checksum")
    listed = np.frombuffer(seal.pages, PAGE)["span"]
    if not ((listed > 0) & (listed < len(ends))).all():
        raise ValueError("it lists pages of spans that it does not have")
    return seal


READERS = Readers("format_version", {1: _read_version_1})


@dataclasses.dataclass(frozen=True)
class Footer:
    """The end of a file: its seal, if it has one, and the footer of its own format."""

    location: Location
    file_size: int
    data: bytes
    native_size: int

    @property
    def native(self) -> bytes:
        return self.data[-self.native_size :]

    @functools.cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @functools.cached_property
    def seal(self) -> Seal | None:
        if len(self.data) == self.native_size:
            return None
        text = self.data[: -self.native_size - _TRAILER.size]
        _, crc, magic = _TRAILER.unpack_from(self.data, len(text))
        if magic != _MAGIC or crc != zlib_ng.crc32(self.native, zlib_ng.crc32(text)):
            raise damaged(self.location, "the checksum of its footer does not match")
        with parsing.parsing(self.location, "its seal"):
            seal = READERS.read(json.loads(text))
            if seal.span_ends[-1] != self.file_size - len(self.data):
                raise ValueError("its spans do not cover the file")
            return seal


def seal_file(
    path: str,
    file_format: str,
    span_starts: Sequence[int],
    schema: pa.Schema,
    row_groups: Sequence[RowGroup],
    columns_with_nulls: Sequence[str],
    list_pages: PageLister | None = None,
) -> Shard:
    """Insert the seal into a finished local file. `span_starts` leaves out the header's."""
    with open(path, "r+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(size - 4 - len(END_MAGIC[file_format]))
        data_size = size - _native_size(file.read(), file_format)
        ends = [*span_starts, data_size]
        file.seek(0)
        crcs, whole, extras = _survey(file, ends, row_groups, list_pages)
        native = file.read()
        schema_text, with_nulls = parsing.schema_to_text(schema), tuple(columns_with_nulls)
        seal = Seal(schema_text, tuple(row_groups), with_nulls, ends, crcs, *extras)
        text = json.dumps(to_document(seal), separators=(",", ":")).encode()
        crc = zlib_ng.crc32(native, zlib_ng.crc32(text))
        footer = text + _TRAILER.pack(len(text), crc, _MAGIC) + native
        file.seek(data_size)
        file.write(footer)
    return Shard(
        os.path.basename(path),
        sum(group.rows for group in row_groups),
        data_size + len(footer),
        zlib_ng.crc32(footer, whole),
        len(footer),
        hashlib.sha256(footer).hexdigest(),
        tuple(row_groups),
        tuple(columns_with_nulls),
    )


def _survey(
    file: io.BufferedRandom,
    ends: list[int],
    row_groups: Sequence[RowGroup],
    list_pages: PageLister | None,
) -> tuple[list[int], int, tuple[int, bytes, bytes]]:
    """Return the CRC of each span, that of them all, and the seal's keys for single rows."""
    sizes, columns = np.diff([0, *ends]).tolist(), (len(ends) - 1) // max(1, len(row_groups))
    rows = [0, *(group.rows for group in row_groups for _ in range(columns))]
    # Only a group of one row can be huge, so the spans to list fit into memory.
    to_list = [
        bool(list_pages) and n > 1 and size > _LISTED_SPAN_BYTES
        for n, size in zip(rows, sizes, strict=True)
    ]
    block_bytes = _LEAST_BLOCK_BYTES if any(to_list) else 0
    while 0 < block_bytes * _MOST_BLOCKS < ends[-1]:
        block_bytes *= 2
    scratch = memoryview(
        np.empty(max(itertools.compress(sizes, to_list), default=0), np.uint8).data
    )

    running, crcs, pages = RunningCrc(block_bytes), [], []
    for index, size in enumerate(sizes):
        before = running.crc, running.position
        if list_pages and to_list[index]:
            span = scratch[: file.readinto(scratch[:size])]
            running.add(span)
            pages += [(index, *page) for page in list_pages(span, rows[index])]
        else:
            running.add_next(file, size)
        crcs.append(running.crc_since(*before))
    return crcs, running.crc, (block_bytes, running.block_crcs, np.array(pages, PAGE).tobytes())


def read_footer(file: pa.NativeFile, location: Location, file_format: str) -> Footer | None:
    """Return the footer of a file that no manifest describes, or None if it ends in none."""
    size = file.size()
    tail = b""

    def last(wanted: int) -> bytes:
        nonlocal tail
        if wanted > len(tail) < size:
            start = max(0, size - wanted - _FIRST_GUESS_BYTES)
            tail = read_range(file, start, size - len(tail) - start).to_pybytes() + tail
        return tail[-wanted:]

    magic = END_MAGIC[file_format]
    if size < 4 + 2 * len(magic) or last(len(magic)) != magic:
        return None
    native_size = footer_size = _native_size(last(4 + len(magic)), file_format)
    if native_size > size:
        raise damaged(location, "its footer is longer than the file")
    trailer = last(native_size + _TRAILER.size)[:-native_size]
    if len(trailer) == _TRAILER.size and trailer.endswith(_MAGIC):
        footer_size += _TRAILER.size + _TRAILER.unpack(trailer)[0]
        if footer_size > size:
            raise damaged(location, "its seal is longer than the file")
    return Footer(location, size, last(footer_size), native_size)


def read_listed_footer(
    file: pa.NativeFile, location: Location, file_format: str, shard: Shard
) -> Footer:
    """Return the footer of a shard, which must be the one that its manifest describes."""
    require_size(file, location, shard.size)
    data = read_range(file, shard.size - shard.footer_size, shard.footer_size).to_pybytes()
    if hashlib.sha256(data).hexdigest() != shard.footer_sha256:
        raise damaged(location, "its footer is not the one that the manifest lists")
    native_size = _native_size(data, file_format)
    if native_size + _TRAILER.size >= len(data):
        raise damaged(location, "it has no seal")
    footer = Footer(location, shard.size, data, native_size)
    if footer.seal is None or footer.seal.row_groups != shard.row_groups:
        raise damaged(location, "its row groups are not those that the manifest lists")
    return footer


def require_size(file: pa.NativeFile, location: Location, size: int) -> None:
    if file.size() != size:
        raise damaged(location, f"it has {file.size():,} bytes where {size:,} were written")


def require_crc(location: Location, seal: Seal, index: int, crc: int) -> None:
    if crc != seal.span_crcs[index]:
        start, end = seal.span(index)
        raise damaged(location, f"the checksum of bytes {start:,} to {end:,} does not match")


def _native_size(tail: bytes, file_format: str) -> int:
    magic_size = len(END_MAGIC[file_format])
    return int.from_bytes(tail[-4 - magic_size : -magic_size], "little") + 4 + magic_size
