"""A snapshot of TFRecord files, and the blocks of records in them."""

import contextlib
import functools
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tfxio_lite.errors import DataError
from tfxio_lite.formats.streams import ByteStream
from tfxio_lite.formats.tfrecord import framing
from tfxio_lite.formats.tfrecord.framing import Block
from tfxio_lite.storage.discovery import DataFile, discover
from tfxio_lite.storage.filesystems import resolve_all


class Span(NamedTuple):
    """Where a block lies, and a digest of its records' checksums."""

    file: int
    offset: int
    size: int
    first_record: int
    num_records: int
    digest: bytes

    @classmethod
    def of(cls, file: int, block: Block) -> "Span":
        digest = hashlib.sha256(block.stored_checksums().tobytes()).digest()[:16]
        return cls(file, block.offset, block.size, block.first_record, block.num_records, digest)


# What one Beam worker reads: a whole file, by its number, or a block.
Share = int | Span


class RecordFiles:
    """Files are listed, and their records counted, when that is first needed."""

    def __init__(self, patterns: Any, filesystem: Any = None) -> None:
        self.patterns = resolve_all(patterns, filesystem)
        self._streams: dict[int, ByteStream] = {}
        self._spans: list[Span] | None = None

    def __str__(self) -> str:
        more = len(self.patterns) - 1
        return f"{self.patterns[0]}" + (f" and {more} more" if more else "")

    @functools.cached_property
    def entries(self) -> Sequence[DataFile]:
        return discover(self.patterns, as_records=True)

    @property
    def stored_bytes(self) -> int:
        return sum(entry.size for entry in self.entries)

    @property
    def spans(self) -> Sequence[Span]:
        if self._spans is None:
            for _ in self.scan():
                pass
        return self._spans or []

    def scan(self) -> Iterator[Block]:
        """Yield every block. A whole pass also finds the spans, which saves another."""
        spans = []
        for file in self.splits():
            for block in self.blocks(file):
                spans.append(Span.of(file, block))
                yield block
        if self._spans is None:
            self._spans = spans

    def blocks(self, share: Share) -> Iterable[Block]:
        if isinstance(share, Span):
            return [self.block(share)]
        return framing.blocks(self._stream(share))

    def block(self, span: Span) -> Block:
        stream = self._stream(span.file)
        block = framing.read_block(stream, span.offset, span.size, span.first_record)
        if Span.of(span.file, block) != span:
            raise stream.changed()
        return block

    def read_raw(self, share: Share) -> Iterator[bytes]:
        for block in self.blocks(share):
            yield from block.records()

    def splits(self) -> Sequence[int]:
        return range(len(self.entries))

    def subdivide(self, file: int) -> Iterable[Share]:
        """Cut a large plain file into blocks.

        That takes a pass over its headers: bytes inside a record may look like any number of
        frames, so only the chain from the start tells where a record begins.
        """
        if self.entries[file].size <= framing.BLOCK_BYTES or self._stream(file).compressed:
            return [file]
        return (Span.of(file, block) for block in self.blocks(file))

    def _stream(self, file: int) -> ByteStream:
        if file not in self._streams:
            entry = self.entries[file]
            self._streams.setdefault(file, framing.record_stream(entry.location, entry.size))
        return self._streams[file]


@contextlib.contextmanager
def errors_in(block: Block) -> Iterator[None]:
    """Name the file, and the record's place there, in an error about one of a block's records."""
    try:
        yield
    except DataError as error:
        row = None if error.row is None else block.first_record + error.row
        raise error.located(origin=str(block.location), row=row) from error.__cause__
