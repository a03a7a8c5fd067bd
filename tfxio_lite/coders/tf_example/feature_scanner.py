"""Named features of serialized tf.Examples as Arrow columns, by NumPy alone.

TensorFlow's parser has a high fixed cost for each call and each feature, and its strings must be
copied out one by one. Here the records are joined, and all are walked in step, an entry at a time.

The scanner takes only records that are, byte for byte, what protobuf writes. It declines a batch
with anything else in it, so what damage and odd encodings mean is decided in `feature_parser`.
"""

import collections
import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.arrow.access import from_numpy, large_list
from tfxio_lite.coders.tf_example.entries import null_cells
from tfxio_lite.coders.tf_example.features import COLUMN_TYPES, Kind, Kinds, schema_of
from tfxio_lite.coders.tf_example.payloads import (
    FIRST_FIELD,
    READERS,
    TWO_BYTES,
    Lists,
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
# Past this mean size, copying features apart costs more than reading each one alone.
_LARGE_BYTES = 2048
# These bound the memory of the work arrays and of the table of names.
_MAX_BYTES, _MAX_FEATURES = 16 << 20, 255
# Past this, records of integers alone are read sooner by TensorFlow's threads.
_MAX_INTEGER_BYTES = 256 << 10

_VALUE_FIELD = 0x12
_FIRST_TAG = bytes([FIRST_FIELD])
# This follows each record. It reads as a field of size 0, so a walk that comes to it stays there.
_STOP = b"\xff" * 3
# A read that follows a key's wrong length stays inside this.
_PADDING = bytes(512)
_PAIR, _WORD, _SIGNED_WORD = np.dtype("<u2"), np.dtype("<u8"), np.dtype("<i8")
_INT64 = pa.int64()
_TWO, _THREE = np.array(2), np.array(3)  # NumPy converts a Python number anew in each call.
_take = pc.get_function("array_take").call

# By the two bytes after a field's tag: the size of its tag and length, and its whole size. A
# record of over 16 KiB has a longer length, and gets the size 0.
_first, _second = np.arange(256), np.arange(256)[:, None]
_HEAD_SIZE = np.tile(2 + (_first >> 7), 256)
_FIELD_SIZE = np.select(
    [_first < 128, _second < 128], [2 + _first, 3 + (_first & 127 | _second << 7)]
).ravel()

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


class _Entries(NamedTuple):
    """The joined records, twice, and each map entry's row and where its body starts and ends."""

    data: bytes
    octets: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


class _Payloads(NamedTuple):
    """The lists of all features, by feature and then by row.

    Attributes:
        has_others: whether features were skipped. `nulls` is then left unknown.
    """

    offsets: np.ndarray
    data: np.ndarray
    nulls: np.ndarray | None
    has_others: bool


class _Names:
    """Finds the places of keys in a list of names, by a hash under which no two names collide."""

    def __init__(self, names: Sequence[bytes]) -> None:
        require(0 < len(names) <= _MAX_FEATURES and max(map(len, names)) < 128)
        fields = [bytes([FIRST_FIELD, len(name), *name, _VALUE_FIELD]) for name in names]
        width = -(-max(map(len, fields)) // 8) * 8
        self._window = np.dtype(f"V{width}")
        unmatched = b"\0\0\0\1"  # A key of length 0 has only three bytes.
        self._words = np.array([*fields, unmatched], f"S{width}")[:, None].view(_WORD)
        is_in_field = np.arange(width) < np.arange(256)[:, None] + 3
        self._masks = (is_in_field * np.uint8(255)).view(_WORD)
        bits = 2 * len(names).bit_length()
        self._shift = np.array(64 - bits, np.uint64)
        rng = np.random.default_rng(0)
        for _ in range(100):  # About every second draw will do.
            self._factors = rng.integers(0, 2**64, width // 8, np.uint64) | np.uint64(1)
            slots = self._slots(self._words[:-1])
            if len(set(slots.tolist())) == len(names):
                break
        else:
            raise UnusualEncoding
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
        self._places = [places.get(name, -1) for name in kinds]
        self._header_starts = np.array([*map(kinds.get, self._names), Kind.NONE]) * _SIZES
        self._max_bytes = _MAX_INTEGER_BYTES if set(self._counts) == {Kind.INT} else _MAX_BYTES
        self._keys = None
        with contextlib.suppress(UnusualEncoding):
            self._keys = _Names([name.encode() for name in self._names])

    def scan(self, records: Sequence[bytes]) -> pa.RecordBatch | None:
        """Return what `FeatureParser` would, or None to leave the records to it."""
        rows, features = len(records), len(self._names)
        if self._keys is None or not rows:
            return None
        max_entries = min(max(_MAX_ENTRIES // rows, _FEW_ENTRIES), features + _MAX_SKIPPED)
        if features > max_entries:
            return None
        try:
            entries = _entries(records, max_entries, self._max_bytes)
            payloads = self._payloads(entries, self._keys, rows)
            lists = self._lists(payloads, rows)
        except UnusualEncoding:
            return None
        nulls = payloads.nulls
        if payloads.has_others:  # The parser's look at rows without values may find these damaged.
            is_empty = np.diff(payloads.offsets).reshape(features, rows) == 0
            nulls = null_cells(records, self._names, is_empty)
        return self._batch(lists, None if nulls is None else nulls.reshape(-1), rows)

    def _payloads(self, entries: _Entries, keys: _Names, rows: int) -> _Payloads:
        data, octets, entry_rows, starts, ends = entries
        key_lengths = octets[1:][starts].astype(np.int64)
        places, others = keys.find(data, starts, key_lengths)
        values = starts + key_lengths + _TWO
        if others:
            require(_are_first_fields(octets, starts) and key_lengths.max() < 128)
            require((octets[values] == _VALUE_FIELD).all())
        # A value's size and its kind decide every byte before its payload.
        headers = ends - values + self._header_starts[places]
        words: np.ndarray = np.ndarray(len(data) - 8, _SIGNED_WORD, data, 1, (1,))
        require(same(words[values] & _HEADER_MASK[headers], _HEADER[headers]))
        header_sizes = _HEADER_SIZE[headers]

        # Each feature's entry in each row, counted from 1. The last row takes the other features.
        table = np.zeros((len(self._names) + 1, rows), np.int64)
        table[places, entry_rows] = np.arange(1, len(starts) + 1)
        cells, found = table.ravel()[:-rows], len(starts) - others
        require(np.count_nonzero(cells) == found)  # No key is repeated.
        has_no_list, nulls = header_sizes == _TWO, None
        if not others and (found < len(cells) or np.count_nonzero(has_no_list)):
            nulls = np.concatenate([[True], has_no_list])[cells]
        return _Payloads(*_gather(data, values + header_sizes, ends, cells), nulls, others > 0)

    def _lists(self, payloads: _Payloads, rows: int) -> list[tuple[Kind, Lists]]:
        """Read the features in order: large ones alone, and small ones of a kind as one array."""
        lists, offsets = [], payloads.offsets
        for kind, count in self._counts.items():
            cells = count * rows
            step = rows if offsets.item(cells) - offsets.item(0) > count * _LARGE_BYTES else cells
            for _ in range(cells // step):
                own, offsets = offsets[: step + 1], offsets[step:]
                start, stop = own.item(0), own.item(step)
                data = payloads.data[start:stop]
                lists.append((kind, READERS[kind](own - start if start else own, data)))
        return lists

    def _batch(
        self, lists: list[tuple[Kind, Lists]], nulls: np.ndarray | None, rows: int
    ) -> pa.RecordBatch:
        columns: list[pa.Array] = []
        for kind, (splits, values) in lists:
            cells = len(splits) - 1
            own_nulls = None if nulls is None else nulls[len(columns) * rows :][:cells]
            array = large_list(COLUMN_TYPES[kind], splits, values, own_nulls)
            if cells == rows:
                columns.append(array)
            else:
                columns += [array.slice(row, rows) for row in range(0, cells, rows)]
        columns = [columns[place] if place >= 0 else pa.nulls(rows) for place in self._places]
        batch = pa.RecordBatch.from_arrays(columns, schema=self._schema)
        # This copy gives each column buffers of its own: a slice would pickle with its parent.
        return pa.concat_batches([batch]) if len(self._names) > len(lists) else batch


def _entries(records: Sequence[bytes], max_entries: int, max_bytes: int) -> _Entries:
    """Walk the records. One that is misread steps past its end, or never comes to it."""
    sizes = np.fromiter(map(len, records), np.int64, len(records))
    record_ends = np.add.accumulate(sizes + _THREE) - _THREE
    require(record_ends.item(-1) < min(max_bytes, len(records) * TWO_BYTES))
    data = _STOP.join([*records, _PADDING])
    octets = np.frombuffer(data, np.uint8)
    after_tags: np.ndarray = np.ndarray(len(data) - 2, _PAIR, data, 1, (1,))

    starts = record_ends - sizes
    pairs = after_tags[starts]
    require(same(_FIELD_SIZE.take(pairs), sizes) and _are_first_fields(octets, starts))
    at, goal = starts + _HEAD_SIZE.take(pairs), record_ends.tobytes()
    steps = [at]
    try:
        while at.tobytes() != goal:
            if len(steps) > max_entries:
                raise UnusualEncoding
            at = at + _FIELD_SIZE.take(after_tags[at])
            steps.append(at)
    except IndexError:
        raise UnusualEncoding from None

    stops = np.array(steps).T.ravel()
    inside = (stops < record_ends.repeat(len(steps))).nonzero()[0]
    starts, ends = stops[inside], stops[1:][inside]
    require(_are_first_fields(octets, starts))
    bodies = starts + _HEAD_SIZE.take(octets[1:][starts])
    return _Entries(data, octets, inside // len(steps), bodies, ends)


def _gather(
    data: bytes, starts: np.ndarray, ends: np.ndarray, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets and bytes of chosen spans, which are counted from 1. Span 0 is empty."""
    cuts = np.zeros(2 * len(starts) + 2, np.int64)
    cuts[2::2], cuts[3::2] = starts, ends
    pieces = chosen + chosen
    gathered = _take([ByteStrings.from_buffers(cuts, data).array, from_numpy(pieces, _INT64)])
    _, offsets, joined = gathered.buffers()
    return np.frombuffer(offsets, np.int64, len(pieces) + 1), np.frombuffer(joined, np.uint8)


def _are_first_fields(octets: np.ndarray, starts: np.ndarray) -> bool:
    return octets[starts].tobytes() == _FIRST_TAG * len(starts)
