"""Named features of serialized tf.Examples as Arrow columns, by NumPy alone.

TensorFlow's parser has a high fixed cost for each call and each feature, and its strings must be
copied out one by one. Here the records are joined, and all are walked in step, an entry at a time.

The scanner takes only records that are, byte for byte, what protobuf writes. It declines a batch
with anything else in it, so what damage and odd encodings mean is decided in `feature_parser`.
"""

import collections
import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.arrow.access import from_numpy, large_list
from tfxio_lite.coders.entries import null_cells
from tfxio_lite.coders.features import COLUMN_TYPES, Kind, Kinds, schema_of
from tfxio_lite.coders.payloads import (
    FIRST_FIELD,
    READERS,
    TWO_BYTES,
    UnusualEncoding,
    require,
    same,
)
from tfxio_lite.tensors.strings import ByteStrings

# TensorFlow takes less time for each entry, and uses threads. So it gets the batches that have more
# entries than this, unless each record has so few that its values outweigh them.
_MAX_ENTRIES, _FEW_ENTRIES = 16_384, 8
# Each step of the walk has a fixed cost, which is wasted on a feature that nobody asked for.
_MAX_SKIPPED = 32
# These bound the memory of the work arrays and of the table of names.
_MAX_BYTES, _MAX_FEATURES = 16 << 20, 255

_VALUE_FIELD = 0x12
_FIRST_TAG = bytes([FIRST_FIELD])
# A read that follows a wrong length, of a key at worst, stays inside this.
_PADDING = bytes(512)
_PAIR, _WORD, _INT64 = np.dtype("<u2"), np.dtype("<u8"), pa.int64()
_take = pc.get_function("array_take").call

# By the two bytes after a field's tag: the size of its tag and length, and its whole size. A
# record of over 16 KiB has a longer length, and gets a size that nothing matches.
_second, _first = np.divmod(np.arange(1 << 16, dtype=np.int64), 256)
_HEAD_SIZE = 2 + (_first >> 7)
_FIELD_SIZE = np.select(
    [_first < 128, _second < 128], [2 + _first, 3 + _first - 128 + (_second << 7)], 2 * _MAX_BYTES
)
del _first, _second

# The last sizes of each kind match nothing, since the negative sizes of the next kind land there.
_SIZES = TWO_BYTES + len(_PADDING)


def _headers(tags: Sequence[int]) -> np.ndarray:
    """Return, for each size of an entry's value, the nested tags and lengths above its payload.

    The three rows are their size, a mask, and their bytes. The first tag is left out of both.
    """
    rest = np.arange(_SIZES)
    size, header = np.zeros((2, _SIZES), np.int64)
    is_possible = (rest > 0) & (rest < TWO_BYTES)
    for depth, tag in enumerate(tags):
        is_possible &= (rest != 1) & (rest != 130)
        head = np.select([rest > 130, rest > 1], [3, 2])
        rest = rest - head
        length = np.where(head == 3, rest & 127 | 128 | rest >> 7 << 8, rest)
        header |= ((tag | length << 8) * (head > 0)) << 8 * (size - 1) if depth else length
        size += head
    mask = ~(-1 << 8 * (size - 1))
    return np.array([size, mask * is_possible, np.where(is_possible, header, 1)])


_LIST_TAGS = {
    Kind.NONE: [],
    Kind.BYTES: [FIRST_FIELD],
    Kind.FLOAT: [0x12, FIRST_FIELD],
    Kind.INT: [0x1A, FIRST_FIELD],
}
_HEADER_SIZE, _HEADER_MASK, _HEADER = np.hstack(
    [_headers([_VALUE_FIELD, *_LIST_TAGS[kind]]) for kind in Kind]
)


class _Names:
    """Finds the places of keys in a list of names, by a hash under which no two names collide."""

    def __init__(self, names: Sequence[bytes]) -> None:
        fields = [bytes([FIRST_FIELD, len(name), *name, _VALUE_FIELD]) for name in names]
        width = -(-max(map(len, fields)) // 8) * 8
        self._window = np.dtype(f"V{width}")
        unmatched = b"\0\0\0\1"  # A key of length 0 has only three bytes.
        self._words = np.array([*fields, unmatched], f"S{width}")[:, None].view(_WORD)
        is_in_field = np.arange(width) < np.arange(256)[:, None] + 3
        self._masks = (is_in_field * np.uint8(255)).view(_WORD)
        bits = 2 * len(names).bit_length()
        self._shift = np.uint64(64 - bits)
        rng = np.random.default_rng(0)
        while True:  # More than half of all draws will do.
            self._factors = rng.integers(0, 2**64, width // 8, np.uint64)
            slots = self._slots(self._words[:-1])
            if len(set(slots.tolist())) == len(names):
                break
        self._places = np.full(1 << bits, len(names))
        self._places[slots] = np.arange(len(names))

    def _slots(self, words: np.ndarray) -> np.ndarray:
        return (words.dot(self._factors) >> self._shift).view(np.int64)

    def find(self, data: bytes, starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, int]:
        """Return each key's place, which is past the last for other keys, and how many those are.

        A key that is found has both its own tag and the value's around it.
        """
        windows: np.ndarray = np.ndarray(len(data) - 256, self._window, data, 0, (1,))
        words = windows[starts].view(_WORD).reshape(len(starts), len(self._factors))
        words &= self._masks.take(lengths, 0)
        places = self._places[self._slots(words)]
        expected = self._words.take(places, 0)
        if same(words, expected):
            return places, 0
        is_other = (words != expected).any(axis=1)
        places[is_other] = len(self._words) - 1
        return places, int(np.count_nonzero(is_other))


class FeatureScanner:
    """Reads some features and skips all others."""

    def __init__(self, kinds: Kinds) -> None:
        self._schema = schema_of(kinds)
        self._names = [name for kind in READERS for name in kinds if kinds[name] == kind]
        self._counts = collections.Counter(kinds[name] for name in self._names)
        places = {name: place for place, name in enumerate(self._names)}
        self._column_places = [places.get(name, -1) for name in kinds]
        self._header_starts = np.array([*map(kinds.get, self._names), Kind.NONE]) * _SIZES
        keys = [name.encode() for name in self._names]
        is_suited = 0 < len(keys) <= _MAX_FEATURES and max(map(len, keys)) < 128
        self._keys = _Names(keys) if is_suited else None

    def scan(self, records: Sequence[bytes]) -> pa.RecordBatch | None:
        """Return what `FeatureParser` would, or None to leave the records to it."""
        rows, features = len(records), len(self._names)
        if self._keys is None or not rows:
            return None
        max_steps = min(max(_MAX_ENTRIES // rows, _FEW_ENTRIES), features + _MAX_SKIPPED)
        if features > max_steps:
            return None
        sums = itertools.accumulate(map(len, records), initial=0)
        bounds = np.fromiter(sums, np.int64, rows + 1)
        if bounds.item(rows) > min(_MAX_BYTES, rows * TWO_BYTES):
            return None
        data = b"".join([*records, _PADDING])
        try:
            return self._batch(*self._payloads(records, data, self._keys, bounds, max_steps), rows)
        except UnusualEncoding:
            return None

    def _batch(
        self, offsets: np.ndarray, payloads: np.ndarray, nulls: np.ndarray | None, rows: int
    ) -> pa.RecordBatch:
        """Read all the features of one kind as one array, and cut that into columns."""
        columns = []
        for kind, count in self._counts.items():
            first = len(columns) * rows
            own = offsets[first : first + count * rows + 1]
            start, stop = own.item(0), own.item(-1)
            splits, values = READERS[kind](own - start if start else own, payloads[start:stop])
            own_nulls = None if nulls is None else nulls[first : first + count * rows]
            lists = large_list(COLUMN_TYPES[kind], splits, values, own_nulls)
            if count == 1:
                columns.append(lists)
            else:
                columns += [lists.slice(row, rows) for row in range(0, count * rows, rows)]
        columns = [
            columns[place] if place >= 0 else pa.nulls(rows) for place in self._column_places
        ]
        batch = pa.RecordBatch.from_arrays(columns, schema=self._schema)
        # This copy gives each column buffers of its own: a slice would pickle with its parent.
        return pa.concat_batches([batch]) if len(self._names) > len(self._counts) else batch

    def _payloads(
        self, records: Sequence[bytes], data: bytes, keys: _Names, bounds: np.ndarray, steps: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Return the offsets, bytes and nulls of every list, by feature and then by row."""
        rows, features = len(records), len(self._names)
        octets = np.frombuffer(data, np.uint8)
        entry_rows, starts, ends = _entries(data, octets, bounds, steps)
        key_lengths = octets[1:][starts].astype(np.int64)
        places, others = keys.find(data, starts, key_lengths)
        values = starts + key_lengths + 2
        if others:
            require(_are_first_fields(octets, starts) and key_lengths.max() < 128)
            require((octets[values] == _VALUE_FIELD).all())
        # A value's size and its kind decide every byte before its payload.
        headers = ends - values + self._header_starts[places]
        words: np.ndarray = np.ndarray(len(data) - 8, "<i8", data, 1, (1,))
        require(same(words[values] & _HEADER_MASK[headers], _HEADER[headers]))
        header_sizes = _HEADER_SIZE[headers]

        # Cut the data so that piece 0 is empty, and pieces 2, 4, ... are the payloads.
        cuts = np.zeros(2 * len(starts) + 2, np.int64)
        cuts[2::2], cuts[3::2] = values + header_sizes, ends
        pieces = np.zeros((features + 1) * rows, np.int64)
        pieces[places * rows + entry_rows] = np.arange(2, len(cuts), 2)
        pieces, found = pieces[: features * rows], len(starts) - others
        require(np.count_nonzero(pieces) == found)  # No key is repeated.
        gathered = _take([ByteStrings.from_buffers(cuts, data).array, from_numpy(pieces, _INT64)])
        _, offset_buffer, payloads = gathered.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64, len(pieces) + 1)

        nulls = None
        if others:  # A look at the rows that lack values may find damage in these.
            nulls = null_cells(records, self._names, np.diff(offsets).reshape(features, rows) == 0)
        elif found < len(pieces) or np.count_nonzero(header_sizes == 2):
            nulls = np.append(True, header_sizes == 2)[pieces >> 1]
        return offsets, np.frombuffer(payloads, np.uint8), None if nulls is None else nulls.ravel()


def _entries(
    data: bytes, octets: np.ndarray, bounds: np.ndarray, max_steps: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row of each entry of the records' maps, and where its body starts and ends."""
    after_tags: np.ndarray = np.ndarray(len(data) - 2, _PAIR, data, 1, (1,))

    def bodies(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        pairs = after_tags[starts].astype(np.int64)
        require(same(starts + _FIELD_SIZE[pairs], ends) and _are_first_fields(octets, starts))
        return starts + _HEAD_SIZE[pairs]

    record_ends = bounds[1:]
    at, goal = bodies(bounds[:-1], record_ends), record_ends.tobytes()
    steps = [at]
    while at.tobytes() != goal:
        if len(steps) > max_steps:
            raise UnusualEncoding
        at = np.minimum(at + _FIELD_SIZE.take(after_tags[at]), record_ends)
        steps.append(at)
    stops = np.array(steps).T.ravel()
    inside = (stops < record_ends.repeat(len(steps))).nonzero()[0]
    ends = stops[1:][inside]
    return inside // len(steps), bodies(stops[inside], ends), ends


def _are_first_fields(octets: np.ndarray, starts: np.ndarray) -> bool:
    return octets[starts].tobytes() == _FIRST_TAG * len(starts)
