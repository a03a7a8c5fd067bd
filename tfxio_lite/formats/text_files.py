"""A text file in any encoding, as extents of whole records in UTF-8."""

import codecs
import contextlib
import functools
import json
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tfxio_lite import limits
from tfxio_lite.coders.text_records import count_lines, line_error
from tfxio_lite.errors import ArgumentError, DataError, LimitError, also
from tfxio_lite.formats.streams import ByteStream

EXTENT_BYTES = 4 << 20
_HEAD_BYTES = 1024

# What these mean depends on earlier bytes, so an extent cannot be decoded alone.
_STATEFUL = ("iso2022", "utf-7", "hz", "idna", "punycode", "unicode-esc", "raw-unicode-esc")

RecordEnds = Callable[[bytes], np.ndarray]
# Gives a short start of an unfinished record, after which any text reads as it does after that one.
Context = Callable[[bytes], bytes]


class Extent(NamedTuple):
    """Whole records. `offset` and `size` count the file's own uncompressed bytes."""

    offset: int
    size: int
    first_line: int
    checksum: int


class _Encoding(NamedTuple):
    """A codec, and the byte order mark with which it can decode from the middle of a file."""

    name: str
    mark: bytes

    @property
    def is_utf8(self) -> bool:
        return self.name.startswith("utf-8")

    def decode(self, stored: bytes) -> bytes:
        return stored if self.is_utf8 else (self.mark + stored).decode(self.name).encode()

    def stored_size(self, text: bytes) -> int:
        return len(text) if self.is_utf8 else len(text.decode().encode(self.name)) - len(self.mark)


def marked_encoding(head: bytes) -> str | None:
    """Return the codec that a byte order mark names. That codec drops the mark."""
    encoding = json.detect_encoding(head)
    return encoding if "".encode(encoding) else None


def require_encoding(encoding: str | None) -> str:
    try:
        "".encode(name := codecs.lookup("utf-8" if encoding is None else encoding).name)
    except (LookupError, TypeError, ValueError):
        raise ArgumentError(f"Unknown encoding {encoding!r}. Give one like 'cp1252'.") from None
    if name.startswith(_STATEFUL):
        raise ArgumentError(f"Files in {name} cannot be read in parts. Save them as UTF-8.")
    return name


class TextFile:
    """A byte order mark gives the encoding. Without one, `encoding` does."""

    def __init__(self, stream: ByteStream, encoding: str) -> None:
        self.stream, self.name, self._unmarked = stream, str(stream), encoding

    @functools.cached_property
    def _head(self) -> bytes:
        return self.stream.read(0, _HEAD_BYTES)

    @functools.cached_property
    def _encoding(self) -> _Encoding:
        if marked := marked_encoding(self._head):
            return _Encoding(marked, self._head[: len("".encode(marked))])
        given = _Encoding(self._unmarked, "".encode(self._unmarked))
        # UTF-16 can pass for UTF-8 with a NUL after each letter, so decoding would not refuse it.
        if given.is_utf8 and (likely := json.detect_encoding(self._head[:4])) != "utf-8":
            raise line_error(self.name, 1, f"this is not UTF-8 text. Try encoding={likely!r}.")
        return given

    def first_text(self) -> bytes:
        """Return the first few hundred characters. Reading the extents reports any that are bad."""
        stored = self._head if marked_encoding(self._head) else self._encoding.mark + self._head
        return stored.decode(self._encoding.name, "replace").encode()

    def extents(
        self,
        record_ends: RecordEnds,
        skipped: bytes = b"",
        size: int | None = None,
        context: Context | None = None,
    ) -> Iterator[tuple[Extent, bytes]]:
        """Yield each extent and its text, after the text `skipped` with which the file starts.

        Fingerprints hash the extents, so where they are cut must never change.
        """
        encoding, size = self._encoding, size or EXTENT_BYTES
        context = context or functools.partial(_context, record_ends=record_ends)
        offset = encoding.stored_size(skipped)
        offset += len(encoding.mark) if marked_encoding(self._head) else 0
        line = 1 + count_lines(skipped)
        held, wanted, measured = bytearray(), size, 0
        try:
            for chunk in self._chunks(offset, size):
                held += chunk
                if chunk and len(held) < wanted:
                    continue
                is_unfinished = bool(chunk) and len(held) < measured
                end = 0 if is_unfinished else self._cut(held, record_ends, line, not chunk)
                if not end:
                    if not measured and len(held) >= EXTENT_BYTES:
                        measured = self._measure_record(offset, record_ends, context, line)
                    # Doubling keeps the work on a long record linear.
                    wanted = min(2 * len(held), limits.MAX_VALUE_BYTES + 1)
                    continue
                data, held = bytes(memoryview(held)[:end]), held[end:]
                wanted, measured = size, 0
                extent = Extent(offset, encoding.stored_size(data), line, zlib.crc32(data))
                yield extent, data
                offset, line = offset + extent.size, line + count_lines(data)
        except UnicodeDecodeError as error:
            held += encoding.decode(error.object[: error.start])
            raise self._undecodable(line + count_lines(held)) from None

    def read(self, extent: Extent) -> bytes:
        try:
            data = self._encoding.decode(self.stream.read(extent.offset, extent.size))
        except UnicodeDecodeError:
            raise self.stream.changed() from None
        if zlib.crc32(data) != extent.checksum:
            raise self.stream.changed()
        return data

    def _chunks(self, offset: int, size: int) -> Iterator[bytes]:
        """Yield UTF-8. Only the last chunk is empty."""
        decoder = codecs.getincrementaldecoder(self._encoding.name)()
        decoder.decode(self._encoding.mark)
        for stored in self.stream.chunks(offset, size):
            text = decoder.decode(stored)
            if chunk := stored if self._encoding.is_utf8 else text.encode():
                yield chunk
        yield decoder.decode(b"", final=True).encode()

    def _cut(self, held: bytearray, record_ends: RecordEnds, line: int, is_last: bool) -> int:
        """Return where the last whole record ends."""
        # A carriage return at the very end may be half of a line break.
        ends = record_ends(bytes(held).removesuffix(b"\r"))
        bounds = np.concatenate([[0], ends, [len(held)]])
        if len(too_long := bounds[:-1][np.diff(bounds) > limits.MAX_VALUE_BYTES]):
            raise self._too_long(line + count_lines(held[: too_long[0]]))
        return int(bounds[-1 if is_last else -2])

    def _measure_record(
        self, offset: int, record_ends: RecordEnds, context_of: Context, line: int
    ) -> int:
        """Look ahead through a long record without holding it, and refuse one past the limit.

        Return a length that the record has at least.
        """
        length, context = 0, b""
        # Reading the record will report a byte that cannot be decoded, with its line.
        with contextlib.suppress(UnicodeDecodeError):
            for chunk in self._chunks(offset, EXTENT_BYTES):
                text = context + chunk
                ends = record_ends(text)
                length += int(ends[0]) - len(context) if len(ends) else len(chunk)
                if length > limits.MAX_VALUE_BYTES:
                    raise self._too_long(line)
                if len(ends) or len(context := context_of(text)) > EXTENT_BYTES:
                    break
        return length

    def _undecodable(self, line: int) -> DataError:
        error = line_error(
            self.name,
            line,
            f"this is not {self._encoding.name.removesuffix('-sig').upper()} text. Name the file's "
            "encoding, such as encoding='cp1252' for a Western European file from Windows.",
        )
        return also(UnicodeDecodeError, error)

    def _too_long(self, line: int) -> DataError:
        problem = (
            f"a record is longer than the limit of {limits.MAX_VALUE_BYTES:,} bytes. Look for a "
            "quote that is never closed, or missing line breaks."
        )
        return line_error(self.name, line, problem, LimitError)


def _context(unfinished: bytes, record_ends: RecordEnds) -> bytes:
    """The `Context` of lines, and of CSV's records."""
    # What the last quotes mean depends on what follows them.
    settled = unfinished.rstrip(b'" ')
    is_in_quotes = b'"' in settled and not len(record_ends(settled + b"\n"))
    return b'"' * is_in_quotes + unfinished[max(0, len(settled) - 1) :]
