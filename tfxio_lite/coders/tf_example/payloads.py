"""The values in many `tf.train` lists at once, from their payloads joined end to end.

Each reader takes the payloads' offsets and bytes, and returns the lists' offsets and values. A
payload is packed numbers, or a BytesList's fields.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.access import from_numpy
from tfxio_lite.coders.tf_example.entries import repeated_bytes
from tfxio_lite.coders.tf_example.features import Kind
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import splits_of

Lists = tuple[np.ndarray, pa.Array]

# The tag of a first field that has a length: an Example's map, its entries, their keys, a string.
FIRST_FIELD = 0x0A

# Two bytes of a varint hold the numbers below this.
TWO_BYTES = 1 << 14

# Past this mean size, an object for each string costs less than NumPy's passes over each byte.
_SHORT_STRING_BYTES = 32
_INT64, _FLOAT32 = pa.int64(), pa.float32()


class UnusualEncoding(Exception):
    """The input is damaged, or is not of the plain form that is read here. A parser must judge."""


def require(is_usual: object) -> None:
    if not is_usual:
        raise UnusualEncoding


def same(left: np.ndarray, right: np.ndarray) -> bool:
    """Compare arrays of one dtype. On short ones, this is several times faster than `==`."""
    return left.tobytes() == right.tobytes()


def _floats(offsets: np.ndarray, data: np.ndarray) -> Lists:
    require(not np.count_nonzero(offsets & 3))
    return offsets >> 2, from_numpy(data.view(np.float32), _FLOAT32)


def _integers(offsets: np.ndarray, data: np.ndarray) -> Lists:
    """Read varints, two bytes of each at a time."""
    if data.tobytes().isascii():
        return offsets, from_numpy(data.astype(np.int64), _INT64)
    is_start = np.empty(len(data) + 1, bool)
    is_start[0] = True
    np.less(data, 128, is_start[1:])
    starts = is_start.nonzero()[0]
    require(np.count_nonzero(is_start[offsets]) == len(offsets))
    offsets, starts = starts.searchsorted(offsets), starts[:-1]
    # Adding a part, less 1, also clears the bit of the part before it that said "more".
    pairs = data.astype(np.uint16)
    pairs[:-1] += (pairs[1:] - 1) * (pairs[:-1] & 128)
    parts = pairs.take(starts)
    values, places = parts.astype(np.int64), None
    for shift in (14, 28, 42, 56):
        longer = (parts >= TWO_BYTES).nonzero()[0]
        if not len(longer):
            break
        places = longer if places is None else places[longer]
        pairs, starts = pairs[2:], starts[longer]
        parts = pairs[starts]
        values[places] += (parts.astype(np.int64) - 1) << shift
    else:
        require(parts.max() < 1 << 8)
    return offsets, from_numpy(values, _INT64)


def _strings(offsets: np.ndarray, data: np.ndarray) -> Lists:
    starts, strings = _short_strings(data) or _any_strings(data)
    splits = starts.searchsorted(offsets)
    require(same(starts[splits], offsets))
    return splits, strings


def _short_strings(data: np.ndarray) -> Lists | None:
    """Guess that strings are under 128 bytes and lack the tag's byte, and check that guess."""
    if len(data) < 2 or data[0] != FIRST_FIELD:
        return None
    is_tag, is_start = data == FIRST_FIELD, np.empty(len(data) + 1, bool)
    is_start[0] = is_start[-1] = True
    np.greater(is_tag[1:], is_tag[:-1], is_start[1:-1])  # The second of two is a length.
    starts = is_start.nonzero()[0]
    if len(data) > len(starts) * _SHORT_STRING_BYTES:
        return None
    offsets = starts - np.arange(0, 2 * len(starts), 2)
    lengths = data[1:].take(starts[:-1], mode="clip")
    is_chain = same(lengths.astype(np.int64), offsets[1:] - offsets[:-1])
    if not is_chain or not lengths.tobytes().isascii():
        return None
    text = data[1:].compress(~(is_start[1:-1] | is_start[:-2]))
    return starts, ByteStrings.from_buffers(offsets, text).array


def _any_strings(data: np.ndarray) -> Lists:
    items = repeated_bytes(data.tobytes())
    if items is None:
        raise UnusualEncoding
    lengths = np.fromiter(map(len, items), np.int64, len(items))
    starts = splits_of(lengths + 2 + (lengths > 127))
    require(starts[-1] == len(data))  # So nothing else is there, and no length is padded.
    return starts, ByteStrings.from_buffers(splits_of(lengths), b"".join(items)).array


# Floats come first, so that they are aligned when payloads are joined in this order.
READERS: dict[Kind, Callable[[np.ndarray, np.ndarray], Lists]] = {
    Kind.FLOAT: _floats,
    Kind.INT: _integers,
    Kind.BYTES: _strings,
}
