"""A TFRecord file's frames: a length, its checksum, the record, and the record's checksum."""

import functools
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import google_crc32c
import numpy as np

from tfxio_lite.errors import CorruptionError, LimitError
from tfxio_lite.formats.streams import GZIP_MAGIC, ByteStream
from tfxio_lite.limits import MAX_VALUE_BYTES
from tfxio_lite.storage.documents.parsing import damaged
from tfxio_lite.storage.filesystems import Location

HEADER_BYTES = 12
# About the size of a fragment. Shuffled orders depend on it.
EXTENT_BYTES = 4 << 20

_HEADER = struct.Struct("<QI")
_FRAME_BYTES = HEADER_BYTES + 4
# Searched a piece at a time, the temporary arrays stay in the processor's cache.
_WINDOW_BYTES = 96 << 10
# The one length below 2**32 whose stored checksum is 0.
_UNMARKED_LENGTH = 233_286_277


def masked(crcs: np.ndarray) -> np.ndarray:
    """Return CRC-32Cs as a TFRecord file stores them."""
    return (crcs >> 15 | crcs << 17) + np.uint32(0xA282EAD8)


def record_checksums(records: list[bytes]) -> np.ndarray:
    return masked(np.fromiter(map(google_crc32c.value, records), np.uint32, len(records)))


def length_checksums(lengths: np.ndarray) -> np.ndarray:
    """Return the checksums of lengths below 2**32. A CRC is affine, so each byte adds its own."""
    of_zero, of_bytes = _length_tables()
    crcs = np.full(len(lengths), of_zero, np.uint32)
    for place, table in enumerate(of_bytes):
        crcs ^= table[lengths >> 8 * place & 0xFF]
    return masked(crcs)


@functools.cache
def _length_tables() -> tuple[int, np.ndarray]:
    of_zero = google_crc32c.value(bytes(8))
    lengths = (byte << 8 * place for place in range(4) for byte in range(256))
    crcs = [google_crc32c.value(length.to_bytes(8, "little")) ^ of_zero for length in lengths]
    return of_zero, np.array(crcs, np.uint32).reshape(4, 256)


def starts_with_record(head: bytes) -> bool:
    """Return whether uncompressed bytes start with a sound TFRecord header."""
    if len(head) < HEADER_BYTES:
        return False
    return bool(record_checksums([head[:8]])[0] == _HEADER.unpack_from(head)[1])


def record_stream(location: Location, stored_size: int | None = None) -> ByteStream:
    """Return a file's uncompressed bytes. A record's length may look like gzip's mark."""
    head = location.read_range(0, HEADER_BYTES).to_pybytes()
    is_zlib = head[:1] == b"\x78" and int.from_bytes(head[:2]) % 31 == 0
    compressed = (is_zlib or head.startswith(GZIP_MAGIC)) and not starts_with_record(head)
    return ByteStream(location, stored_size, compressed)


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
        return np.diff(self.bounds) - _FRAME_BYTES

    def stored_checksums(self) -> np.ndarray:
        return _words(self.data)[self.bounds[1:] - 4]

    def records(self) -> list[bytes]:
        """Return the records, once their checksums are found right."""
        starts, stops = self.bounds[:-1] + HEADER_BYTES, self.bounds[1:] - 4
        records = list(map(self.data.__getitem__, map(slice, starts.tolist(), stops.tolist())))
        is_wrong = record_checksums(records) != self.stored_checksums()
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
        return length + _FRAME_BYTES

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
    """Return the bounds of the sound, whole frames with which `data` starts.

    Each header says where the next one is. In place of following them one by one, this finds all
    that look like headers, and keeps those to which the chain from the first byte leads.
    """
    starts, stops = _possible_frames(data)
    if not len(starts) or starts[0]:
        return np.zeros(1, np.int64)
    if (stops[:-1] == starts[1:]).all():
        return np.append(starts, stops[-1])
    # Some lie inside records, or after damage. Each round doubles the part of the chain known.
    end = len(starts)
    following = np.searchsorted(starts, stops)
    following[np.append(starts, -1)[following] != stops] = end
    following, chain = np.append(following, end), np.zeros(1, np.int64)
    while chain[-1] != end:
        chain = np.concatenate([chain, following[chain]])
        following = following[following]
    chain = chain[chain != end]
    return np.append(starts[chain], stops[chain[-1]])


def _possible_frames(data: bytes) -> tuple[np.ndarray, np.ndarray]:
    if len(data) < _FRAME_BYTES:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    octets = np.frombuffer(data, np.uint8)
    windows = range(0, len(data), _WINDOW_BYTES)
    starts = np.concatenate(
        [at + _header_shapes(octets[at : at + _WINDOW_BYTES + _FRAME_BYTES - 1]) for at in windows]
    )
    if len(data) > _UNMARKED_LENGTH:
        unmarked = re.finditer(re.escape(_HEADER.pack(_UNMARKED_LENGTH, 0)), data)
        starts = np.union1d(starts, np.fromiter(map(re.Match.start, unmarked), np.int64))
    words = _words(data)
    lengths = words[starts]
    stops = starts + lengths + _FRAME_BYTES
    fits = np.flatnonzero((stops <= len(data)) & (lengths <= MAX_VALUE_BYTES))
    sound = fits[length_checksums(lengths[fits]) == words[starts[fits] + 8]]
    return starts[sound], stops[sound]


def _header_shapes(octets: np.ndarray) -> np.ndarray:
    """A length ends in four zero bytes, and the checksum after it is not four more."""
    is_zero = octets == 0
    two_zeros = is_zero[:-1] & is_zero[1:]
    four_zeros = two_zeros[:-2] & two_zeros[2:]
    return np.flatnonzero(four_zeros[4:-8] > four_zeros[8:-4])


def _words(data: bytes) -> np.ndarray:
    """Return the 32-bit number that starts at each byte."""
    return np.ndarray(len(data) - 3, "<u4", data, strides=(1,))
