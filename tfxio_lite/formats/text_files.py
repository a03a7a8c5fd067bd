"""A text file in any encoding, as blocks of whole records in UTF-8."""

import codecs
import functools
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tfxio_lite import limits
from tfxio_lite.coders.text_records import count_lines, line_error
from tfxio_lite.errors import ArgumentError, DataError, LimitError, also
from tfxio_lite.formats.streams import ByteStream

BLOCK_BYTES = 4 << 20

# UTF-32's mark starts like UTF-16's, so it goes first.
_MARKS = {
    "utf-8": codecs.BOM_UTF8,
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
}
_WITHOUT_MARK = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
# What these mean depends on earlier bytes, so a block cannot be decoded alone.
_STATEFUL = ("iso2022", "utf-7", "hz", "idna", "punycode", "unicode-esc", "raw-unicode-esc")

RecordEnds = Callable[[bytes], np.ndarray]


class Block(NamedTuple):
    """Whole records. `offset` and `size` count the file's own uncompressed bytes."""

    offset: int
    size: int
    first_line: int
    checksum: int


def marked_encoding(head: bytes) -> tuple[str | None, int]:
    """Return the encoding that a byte order mark names, and the mark's length."""
    marked = ((name, len(mark)) for name, mark in _MARKS.items() if head.startswith(mark))
    return next(marked, (None, 0))


def require_encoding(encoding: Any) -> str:
    try:
        "".encode(name := codecs.lookup("utf-8" if encoding is None else encoding).name)
    except (LookupError, TypeError, ValueError):
        raise ArgumentError(f"Unknown encoding {encoding!r}. Give one like 'cp1252'.") from None
    if name.startswith(_STATEFUL):
        raise ArgumentError(f"Files in {name} cannot be read in parts. Save them as UTF-8.")
    return _WITHOUT_MARK.get(name, name)


class TextFile:
    """A byte order mark gives the encoding. Without one, `encoding` does."""

    def __init__(self, stream: ByteStream, encoding: str) -> None:
        self.stream, self.name, self._unmarked = stream, str(stream), encoding

    @functools.cached_property
    def _start(self) -> tuple[str, int]:
        head = self.stream.read(0, 4)
        encoding, size = marked_encoding(head)
        if encoding is None and self._unmarked == "utf-8" and b"\0" in head[:2]:
            likely = "utf-16-le" if head[0] else "utf-16-be"
            raise line_error(self.name, 1, f"this is not UTF-8 text. Try encoding={likely!r}.")
        return encoding or self._unmarked, size

    def blocks(
        self, record_ends: RecordEnds, skipped: bytes = b"", size: int | None = None
    ) -> Iterator[tuple[Block, bytes]]:
        """Yield each block and its text, after the text `skipped` with which the file starts."""
        offset, line = self._start[1] + self._stored_size(skipped), 1 + count_lines(skipped)
        size = size or BLOCK_BYTES
        held, wanted = b"", size
        for chunk, is_valid in self._chunks(offset, size):
            held += chunk
            if not is_valid:
                raise self._undecodable(line + count_lines(held))
            if chunk and len(held) < wanted:
                continue
            # A carriage return at the very end may be half of a line break.
            bounds = np.concatenate([[0], record_ends(held.removesuffix(b"\r")), [len(held)]])
            for start in bounds[:-1][np.diff(bounds) > limits.MAX_VALUE_BYTES][:1]:
                raise self._too_long(line + count_lines(held[:start]))
            if not (end := bounds[-2 if chunk else -1]):
                # Doubling keeps the work on a long record linear.
                wanted = min(2 * len(held), limits.MAX_VALUE_BYTES + 1)
                continue
            data, held, wanted = held[:end], held[end:], size
            block = Block(offset, self._stored_size(data), line, zlib.crc32(data))
            self._require_utf8(data, line)
            yield block, data
            offset, line = offset + block.size, line + count_lines(data)

    def read(self, block: Block) -> bytes:
        data, encoding = self.stream.read(block.offset, block.size), self._start[0]
        if encoding != "utf-8":
            data = data.decode(encoding, "replace").encode()
        if zlib.crc32(data) != block.checksum:
            raise self.stream.changed()
        return data

    def _chunks(self, offset: int, size: int) -> Iterator[tuple[bytes, bool]]:
        """Yield UTF-8, and whether what follows it can be decoded. The last chunk is empty."""
        encoding = self._start[0]
        if encoding == "utf-8":
            yield from ((chunk, True) for chunk in self.stream.chunks(offset, size))
            yield b"", True
            return
        decoder = codecs.getincrementaldecoder(encoding)()
        try:
            for chunk in self.stream.chunks(offset, size):
                if text := decoder.decode(chunk):
                    yield text.encode(), True
            yield decoder.decode(b"", final=True).encode(), True
        except UnicodeDecodeError as error:
            yield error.object[: error.start].decode(encoding, "replace").encode(), False

    def _stored_size(self, data: bytes) -> int:
        encoding = self._start[0]
        return len(data if encoding == "utf-8" else data.decode().encode(encoding))

    def _require_utf8(self, data: bytes, line: int) -> None:
        try:
            data.isascii() or data.decode()
        except UnicodeDecodeError as error:
            raise self._undecodable(line + count_lines(data[: error.start])) from None

    def _undecodable(self, line: int) -> DataError:
        error = line_error(
            self.name,
            line,
            f"this is not {self._start[0].upper()} text. Name the file's encoding, such as "
            "encoding='cp1252' for a Western European file from Windows.",
        )
        return also(UnicodeDecodeError, error)

    def _too_long(self, line: int) -> DataError:
        problem = (
            f"a record is longer than the limit of {limits.MAX_VALUE_BYTES:,} bytes. Look for a "
            "quote that is never closed, or missing line breaks."
        )
        return line_error(self.name, line, problem, LimitError)
