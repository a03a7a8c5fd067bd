"""The chunks of a Riegeli file, which is what an ArrayRecord file is.

A header of 24 bytes interrupts the file at every 64 KiB. Without those, it is a row of chunks:

    | hash of the next 32 bytes | size of data | hash of data | type, records | their bytes | data |

The data of a simple chunk is:

    | compression | varint: size of the next field | the records' sizes, as varints | the records |

Where the last two are compressed, each starts with its plain size, as a varint. TFDS gives every
record a chunk of its own, so many chunks are taken apart at once. Damage raises `ValueError`.
"""

import numpy as np
import pyarrow as pa

from tfxio_lite.coders.joined_records import JoinedRecords
from tfxio_lite.errors import UnsupportedError
from tfxio_lite.formats.counted.shard import joined_spans
from tfxio_lite.kernels.hashes.highway import PACKET_BYTES, first_state, hash_spans
from tfxio_lite.limits import MAX_VALUE_BYTES

BLOCK_BYTES = 1 << 16

_BLOCK_HEADER_BYTES, _CHUNK_HEADER_BYTES, _HASH_BYTES = 24, 40, 8
_FIRST_STATE = first_state(b"Riegeli/records\n" * 2)
_SIMPLE = ord("r")
_CODECS = {ord("z"): "zstd", ord("b"): "brotli", ord("s"): "snappy"}
_LONGEST_VARINT = 9  # Enough for 63 bits.


def records_of(stored: bytes, offset: int, chunks: np.ndarray) -> JoinedRecords:
    """Return the records of the chunks at these places of a file, from its bytes at `offset`."""
    data = _without_block_headers(stored, offset)
    starts = _plain_place(chunks) - _plain_place(offset)
    if starts.min() < 0 or starts.max() + _CHUNK_HEADER_BYTES > len(data):
        raise ValueError("a chunk lies outside the file")
    bodies = starts + _CHUNK_HEADER_BYTES
    headers = data[starts[:, None] + np.arange(_CHUNK_HEADER_BYTES)].view("<i8")
    header_hashes, sizes, data_hashes, types_and_counts, plain_sizes = headers.T
    _check(data, starts + _HASH_BYTES, bodies, header_hashes, chunks)
    stops = bodies + sizes
    _check(data, bodies, stops, data_hashes, chunks)
    if (types_and_counts & 0xFF != _SIMPLE).any():
        raise UnsupportedError("its records are transposed. Write it again with transpose:false.")

    compression = int(data[bodies[0]])
    sizes_size, sizes_start = _varints_at(data, bodies + 1)
    middle = sizes_start + sizes_size
    if (data[bodies] != compression).any() or ((middle < sizes_start) | (middle > stops)).any():
        raise ValueError("a chunk is malformed")
    record_sizes = varints(_unpacked(data, sizes_start, middle, compression))
    records = _unpacked(data, middle, stops, compression)
    is_whole = len(record_sizes) == (types_and_counts >> 8).sum()
    if not is_whole or not record_sizes.sum() == plain_sizes.sum() == len(records):
        raise ValueError("a chunk does not hold the records that its header counts")
    return JoinedRecords(records, record_sizes)


def varints(data: bytes) -> np.ndarray:
    """Return the numbers in bytes that hold nothing but varints."""
    octets = np.frombuffer(data, np.uint8)
    starts = np.append(0, np.flatnonzero(octets < 0x80) + 1)
    if starts[-1] != len(octets):
        raise ValueError("a number is cut short")
    return _varints_at(octets, starts[:-1])[0]


def _varints_at(data: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the number that starts at each place, and where it ends."""
    numbers, ends = np.zeros(len(starts), np.int64), starts.copy()
    unfinished = np.arange(len(starts))
    for shift in range(0, 7 * _LONGEST_VARINT, 7):
        if (ends[unfinished] >= len(data)).any():
            break
        octets = data[ends[unfinished]].astype(np.int64)
        numbers[unfinished] |= (octets & 0x7F) << shift
        ends[unfinished] += 1
        if not len(unfinished := unfinished[octets >= 0x80]):
            return numbers, ends
    raise ValueError("a number is malformed")


def _plain_place(place: np.ndarray | int) -> np.ndarray:
    blocks_begun = -(-np.asarray(place) // BLOCK_BYTES)
    return place - blocks_begun * _BLOCK_HEADER_BYTES


def _without_block_headers(stored: bytes, offset: int) -> np.ndarray:
    view, first = memoryview(stored), -offset % BLOCK_BYTES
    blocks = range(first, len(stored), BLOCK_BYTES)
    pieces = [view[:first], *(view[at + _BLOCK_HEADER_BYTES : at + BLOCK_BYTES] for at in blocks)]
    return np.frombuffer(b"".join(pieces), np.uint8)


def _check(
    data: np.ndarray, starts: np.ndarray, stops: np.ndarray, stored: np.ndarray, chunks: np.ndarray
) -> None:
    hashes = np.empty(len(starts), np.uint64)
    room = np.empty_like(_FIRST_STATE), np.empty(PACKET_BYTES, np.uint8)
    if not hash_spans(data, starts, stops, _FIRST_STATE, *room, hashes):
        raise ValueError("a chunk is cut short")
    if (is_wrong := hashes.view(np.int64) != stored).any():
        raise ValueError(f"the chunk at byte {chunks[is_wrong.argmax()]} does not match its hash")


def _unpacked(data: np.ndarray, starts: np.ndarray, stops: np.ndarray, compression: int) -> bytes:
    if not compression:
        return joined_spans(data, starts, stops)
    sizes, starts = _varints_at(data, starts)
    if compression not in _CODECS or (starts > stops).any() or sizes.max() > MAX_VALUE_BYTES:
        raise ValueError("a chunk's compression is malformed")
    codec = pa.Codec(_CODECS[compression])
    try:
        if codec.name == "zstd":  # Frames that follow one another are one stream.
            return codec.decompress(joined_spans(data, starts, stops), sizes.sum(), asbytes=True)
        spans = zip(starts.tolist(), stops.tolist(), sizes.tolist(), strict=True)
        return b"".join(codec.decompress(data[start:stop], size) for start, stop, size in spans)
    except OSError as error:
        raise ValueError(str(error)) from None
