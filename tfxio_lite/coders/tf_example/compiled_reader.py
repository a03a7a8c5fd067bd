"""Serialized tf.Examples as Arrow columns, by the kernels. None means that they declined."""

import secrets
import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.access import large_list
from tfxio_lite.coders.joined_records import JoinedRecords
from tfxio_lite.coders.tf_example.entries import FEATURE_LISTS, FEATURES, record_of
from tfxio_lite.coders.tf_example.features import COLUMN_TYPES, Kind, Kinds
from tfxio_lite.kernels import example_maps
from tfxio_lite.kernels.declaring import worth_compiling
from tfxio_lite.kernels.example_lists import LAYOUT_COLUMNS, NULLS, SIZE, fill_lists, measure_lists
from tfxio_lite.kernels.example_maps import ABSENT, DECLINED, END, FULL, KIND, START

_PADDING = bytes(example_maps.PADDING)
_TAGS = {FEATURES: example_maps.FIRST_TAG, FEATURE_LISTS: example_maps.SECOND_TAG}
# No stored record can know it, so none can make all its names collide.
_SEED = secrets.randbits(63) | 1
_SLOTS_A_NAME = 16
_array_of = pa.Array.from_buffers
_UINT8, _INT64 = np.dtype(np.uint8), np.dtype(np.int64)


class Spans(NamedTuple):
    """`JoinedRecords` as the kernels take them: in an array, with padding after the last."""

    data: np.ndarray
    sizes: np.ndarray
    first: int
    gap: int


def spans_of(records: Sequence[bytes] | JoinedRecords) -> Spans | None:
    """Return None if there is too little to load the kernels for."""
    spans = _spans(records)
    return spans if worth_compiling(len(spans.data)) else None


def _spans(records: Sequence[bytes] | JoinedRecords) -> Spans:
    if isinstance(records, JoinedRecords):
        padded = np.frombuffer(records.data + _PADDING, _UINT8)
        return Spans(padded, records.sizes, records.first, records.gap)
    sizes = struct.pack(f"{len(records)}q", *map(len, records))  # `np.fromiter` is slower.
    data = b"".join([*records, _PADDING])
    return Spans(np.frombuffer(data, _UINT8), np.frombuffer(sizes, _INT64), 0, 0)


class _Names(NamedTuple):
    """A hash table of names, which lie in `spelling`."""

    spelling: np.ndarray
    table: np.ndarray
    slots: np.ndarray

    @classmethod
    def found_in(cls, spans: Spans, field: int, room: int = 64) -> "_Names | None":
        table = np.empty((room, example_maps.NAME_COLUMNS), np.int64)
        slots = np.full(room * _SLOTS_A_NAME, ABSENT, np.int32)
        count = example_maps.find_names(*spans, _TAGS[field], table, slots, _SEED)
        if count == FULL:
            return cls.found_in(spans, field, 4 * room)
        return None if count == DECLINED else cls(spans.data, table[:count], slots)


def found_kinds(spans: Spans, field: int, known: Kinds) -> Kinds | None:
    """Return `known` with the names in one map of these records, in order."""
    names = _Names.found_in(spans, field)
    if names is None:
        return None
    kinds, spelling = dict(known), spans.data.data
    for start, end, kind in names.table[:, [START, END, KIND]].tolist():
        try:
            name = str(spelling[start:end], "utf-8")
        except UnicodeDecodeError:
            return None
        kinds[name] = kinds.get(name) or Kind(kind)
        if kind and kind != kinds[name]:
            return None
    return dict(sorted(kinds.items()))


class _MapReader:
    def __init__(self, names: Iterable[str], field: int) -> None:
        record = record_of(name.encode() for name in names)
        self._names = _Names.found_in(_spans([record]), FEATURES)
        self._tag = _TAGS[field]

    def _cells(self, spans: Spans, allow_others: bool = True) -> np.ndarray | None:
        if self._names is None:
            return None
        cells = np.empty((len(spans.sizes), 2 * len(self._names.table)), _INT64)
        others = example_maps.find_values(*spans, self._tag, *self._names, _SEED, cells)
        return cells if others == 0 or (allow_others and others != DECLINED) else None


class FeatureReader(_MapReader):
    """Reads some features, which all have a kind, and skips all others."""

    def __init__(self, kinds: Kinds) -> None:
        super().__init__(kinds, FEATURES)
        self._lists = _ListReader(list(kinds.values()))

    def read(self, spans: Spans, *, exactly: bool = False) -> list[pa.Array] | None:
        """With `exactly`, decline unless inference would find just these features."""
        cells = self._cells(spans, allow_others=not exactly)
        return None if cells is None else self._lists.read(spans.data, cells, exactly)


class FeatureListReader(_MapReader):
    """Reads some feature lists, and skips all others."""

    def __init__(self, kinds: Kinds) -> None:
        super().__init__(kinds, FEATURE_LISTS)
        self._lists = [_ListReader([kind]) if kind else None for kind in kinds.values()]

    def read(self, spans: Spans) -> list[pa.Array] | None:
        cells = self._cells(spans)
        if cells is None:
            return None
        columns = []
        for name, lists in enumerate(self._lists):
            offsets, no_room = np.empty(len(cells) + 1, np.int64), np.empty((0, 2), np.int64)
            count = example_maps.find_steps(spans.data, cells, name, offsets, no_room)
            if count == DECLINED:
                return None
            steps = np.empty((count, 2), np.int64)
            example_maps.find_steps(spans.data, cells, name, offsets, steps)
            values = lists.read(spans.data, steps) if lists else [pa.nulls(count)]
            if values is None:
                return None
            is_absent = cells[:, 2 * name] == ABSENT
            nulls = is_absent if is_absent.any() else None
            columns.append(large_list(pa.large_list(values[0].type), offsets, values[0], nulls))
        return columns


class _ListReader:
    """Makes a column of each column of cells. Each has its own buffer, and keeps no other alive."""

    def __init__(self, kinds: Sequence[Kind]) -> None:
        self._kinds = np.array(kinds, np.int64)
        self._types = [
            (COLUMN_TYPES[kind], COLUMN_TYPES[kind].value_type, kind == Kind.BYTES)
            for kind in kinds
        ]

    def read(
        self, data: np.ndarray, cells: np.ndarray, need_lists: bool = False
    ) -> list[pa.Array] | None:
        rows = len(cells)
        layout = np.empty((len(self._types), LAYOUT_COLUMNS), _INT64)
        if not measure_lists(data, cells, self._kinds, layout):
            return None
        parts, buffers, addresses = layout.tolist(), [], np.empty(len(layout), _INT64)
        for column, part in enumerate(parts):
            if need_lists and part[NULLS] == rows:
                return None
            buffers.append(buffer := pa.allocate_buffer(part[SIZE]))
            addresses[column] = buffer.address
        if not fill_lists(data, cells, self._kinds, layout, addresses):
            return None
        return self._columns(rows, parts, buffers)

    def _columns(
        self, rows: int, layout: list[list[int]], buffers: list[pa.Buffer]
    ) -> list[pa.Array]:
        columns = []
        for column, (list_type, value_type, has_text) in enumerate(self._types):
            count, nulls, size, text_size, offsets_at, validity_at, text_at, _ = layout[column]
            cut = buffers[column].slice
            parts = (
                [None, cut(0, size), cut(text_at, text_size)] if has_text else [None, cut(0, size)]
            )
            values = _array_of(value_type, count, parts, 0)
            validity = cut(validity_at, (rows + 7) // 8) if nulls else None
            parts = [validity, cut(offsets_at, 8 * rows + 8)]
            columns.append(_array_of(list_type, rows, parts, nulls, 0, [values]))
        return columns
