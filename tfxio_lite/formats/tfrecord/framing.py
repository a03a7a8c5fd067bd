"""A TFRecord file's frames: a length, its checksum, the record, and the record's checksum."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import google_crc32c
import numpy as np

from tfxio_lite.coders.joined_records import JoinedRecords
from tfxio_lite.errors import CorruptionError, LimitError
from tfxio_lite.formats.streams import ByteStream, compression_of
from tfxio_lite.kernels.declaring import worth_compiling
from tfxio_lite.kernels.tfrecord import (
    FRAME_BYTES,
    HEADER_BYTES,
    checksum_records,
    masked,
    walk_frames,
)
from tfxio_lite.limits import MAX_VALUE_BYTES
from tfxio_lite.storage.documents.parsing import damaged
from tfxio_lite.storage.filesystems import Location

# About the size of a fragment. Shuffled orders depend on it.
EXTENT_BYTES = 4 << 20

_HEADER = struct.Struct("<QI")
# Python frames about this many bytes in the time that it takes to decode one.
_CHEAPER = 8


def checksums(records: JoinedRecords) -> np.ndarray:
    """Return the checksum of each record, as a TFRecord file stores it."""
    if not worth_compiling(len(records.data) // _CHEAPER):
        return np.fromiter(map(_checksum, records.apart()), np.uint32, len(records))
    found = np.empty(len(records), np.uint32)
    if not checksum_records(
        _octets(records.data), records.sizes, records.first, records.gap, found
    ):
        raise IndexError("A record lies outside its buffer.")
    return found


def _checksum(data: bytes) -> int:
    return masked(google_crc32c.value(data))


def _octets(data: bytes) -> np.ndarray:
    return np.frombuffer(data, np.uint8)


def starts_with_record(head: bytes) -> bool:
    """Return whether uncompressed bytes start with a sound TFRecord header."""
    if len(head) < HEADER_BYTES:
        return False
    return _checksum(head[:8]) == _HEADER.unpack_from(head)[1]


def record_stream(location: Location, stored_size: int | None = None) -> ByteStream:
    """Return a file's uncompressed bytes. A record's length may look like gzip's mark."""
    head = location.read_range(0, HEADER_BYTES).to_pybytes()
    is_zlib = head[:1] == b"\x78" and int.from_bytes(head[:2]) % 31 == 0
    compression = "gzip" if is_zlib else compression_of(head)
    return ByteStream(location, stored_size, "none" if starts_with_record(head) else compression)


def is_tfrecord(location: Location) -> bool:
    """Return whether a plain or compressed file starts with a record."""
    stream = record_stream(location)
    try:
        return starts_with_record(stream.read(0, HEADER_BYTES))
    except CorruptionError:
        return False


class Frames(NamedTuple):
    """Whole frames that follow one another.

    Attributes:
        offset, first_record: the uncompressed bytes and the records of the file before them.
        bounds: where each frame starts in `data`, and the last one ends.
    """

    location: Location
    offset: int
    first_record: int
    data: bytes
    bounds: np.ndarray

    @property
    def num_records(self) -> int:
        return len(self.bounds) - 1

    @property
    def size(self) -> int:
        return self.bounds.item(-1)

    def record_sizes(self) -> np.ndarray:
        return np.diff(self.bounds) - FRAME_BYTES

    def stored_checksums(self) -> np.ndarray:
        return _octets(self.data)[self.bounds[1:, None] + np.arange(-4, 0)].view("<u4").ravel()

    def records(self) -> list[bytes]:
        return self.joined().apart()

    def joined(self) -> JoinedRecords:
        """Return the records, once their checksums are found right."""
        records = JoinedRecords(self.data, self.record_sizes(), HEADER_BYTES, FRAME_BYTES)
        is_wrong = checksums(records) != self.stored_checksums()
        if is_wrong.any():
            place = self._place(int(is_wrong.argmax()))
            raise damaged(self.location, f"{place} does not match its checksum")
        return records

    def next_frame_size(self) -> int:
        """Return the size of the frame after these, or of a header if none is there to tell."""
        head = self.data[self.size : self.size + HEADER_BYTES]
        if len(head) < HEADER_BYTES:
            return HEADER_BYTES
        place, length = self._place(self.num_records), _HEADER.unpack(head)[0]
        if not starts_with_record(head):
            if not self.offset + self.size:
                raise CorruptionError(
                    f"{self.location} is damaged, or is not a TFRecord file: its first bytes are "
                    "not a record's header. Check the path, or restore the file."
                )
            raise damaged(self.location, f"the length of {place} does not match its checksum")
        if length > MAX_VALUE_BYTES:
            raise LimitError(
                f"{place} claims {length:,} bytes, and the limit is {MAX_VALUE_BYTES:,}. Restore "
                "the file, or write smaller records.",
                origin=str(self.location),
            )
        return length + FRAME_BYTES

    def cut_short(self) -> CorruptionError:
        return damaged(self.location, f"it ends inside {self._place(self.num_records)}")

    def _place(self, index: int) -> str:
        return f"record {self.first_record + index} (at byte {self.offset + self.bounds[index]})"


def all_frames(stream: ByteStream) -> Iterator[Frames]:
    """Yield all of a file's frames, with their lengths checked."""
    frames = Frames(stream.location, 0, 0, b"", np.zeros(1, np.int64))
    held: list[bytes] = []
    missing = HEADER_BYTES
    for chunk in stream.chunks(0, EXTENT_BYTES):
        held.append(chunk)
        missing -= len(chunk)
        if missing > 0:  # Memory grows with the bytes that exist, not with those that are claimed.
            continue
        data, offset = b"".join(held), frames.offset + frames.size
        first_record = frames.first_record + frames.num_records
        frames = Frames(stream.location, offset, first_record, data, frame_bounds(data))
        held, frame_size = [data[frames.size :]], frames.next_frame_size()
        missing = frame_size - len(held[0])
        ends_inside = offset + frames.size + frame_size > stream.stored_size
        if held[0] and ends_inside and not stream.compressed:
            raise frames.cut_short()
        if frames.num_records:
            yield frames
    if any(held):
        raise frames.cut_short()


def read_frames(stream: ByteStream, offset: int, size: int, first_record: int) -> Frames:
    """Read again what `all_frames` once gave."""
    data = stream.read(offset, size)
    frames = Frames(stream.location, offset, first_record, data, frame_bounds(data))
    if frames.size != size:
        frames.next_frame_size()
        raise stream.changed()
    return frames


def frame_bounds(data: bytes) -> np.ndarray:
    """Return the bounds of the sound, whole frames with which `data` starts."""
    if not worth_compiling(len(data) // _CHEAPER):
        return np.fromiter(_bounds_one_by_one(data), np.int64)
    ends = np.empty(len(data) // FRAME_BYTES, np.int64)
    return np.append(0, ends[: walk_frames(_octets(data), ends)])


def _bounds_one_by_one(data: bytes) -> Iterator[int]:
    at = 0
    while at <= len(data):
        yield at
        head = data[at : at + HEADER_BYTES]
        if not starts_with_record(head) or (length := _HEADER.unpack(head)[0]) > MAX_VALUE_BYTES:
            return
        at += length + FRAME_BYTES
