"""Serialized tf.Examples as Arrow columns, by the kernels. None means that they declined."""

import secrets
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.access import large_list
from tfxio_lite.coders.joined_records import JoinedRecords
from tfxio_lite.coders.tf_example.entries import FEATURE_LISTS, FEATURES, record_of
from tfxio_lite.coders.tf_example.features import COLUMN_TYPES, Kind, Kinds
from tfxio_lite.kernels import example_lists, example_maps
from tfxio_lite.kernels.declaring import worth_compiling
from tfxio_lite.kernels.example_maps import ABSENT, DECLINED, END, FULL, KIND, START

_PADDING = bytes(example_maps.PADDING)
_TAGS = {FEATURES: example_maps.FIRST_TAG, FEATURE_LISTS: example_maps.SECOND_TAG}
# No stored record can know it, so none can make all its names collide.
_SEED = secrets.randbits(63) | 1
_SLOTS_A_NAME = 16
_VALUE_TYPES = {kind: COLUMN_TYPES[kind].value_type for kind in Kind if kind}


class Spans(NamedTuple):
    """Records as the kernels take them."""

    data: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


def spans_of(records: Sequence[bytes] | JoinedRecords) -> Spans | None:
    """Return None if there is too little to load the kernels for."""
    joined = records if isinstance(records, JoinedRecords) else JoinedRecords.of(records, _PADDING)
    return _spans(joined) if worth_compiling(len(joined.data)) else None


def _spans(joined: JoinedRecords) -> Spans:
    data = joined.data
    if len(joined) and joined.ends.item(-1) + len(_PADDING) > len(data):
        data += _PADDING
    return Spans(np.frombuffer(data, np.uint8), joined.starts, joined.ends)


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
        self._names = _Names.found_in(_spans(JoinedRecords.of([record])), FEATURES)
        self._tag = _TAGS[field]

    def _cells(self, spans: Spans, allow_others: bool = True) -> np.ndarray | None:
        if self._names is None:
            return None
        cells = np.empty((len(spans.starts), 2 * len(self._names.table)), np.int64)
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
        self._types = [(COLUMN_TYPES[kind], _VALUE_TYPES[kind], kind) for kind in kinds]

    def read(
        self, data: np.ndarray, cells: np.ndarray, need_lists: bool = False
    ) -> list[pa.Array] | None:
        rows = len(cells)
        layout = np.empty((len(self._types), example_lists.LAYOUT_COLUMNS), np.int64)
        if not example_lists.measure_lists(data, cells, self._kinds, layout):
            return None
        parts = layout.tolist()
        if need_lists and rows in [part[example_lists.NULLS] for part in parts]:
            return None
        buffers = [pa.allocate_buffer(part[example_lists.SIZE]) for part in parts]
        addresses = np.array([buffer.address for buffer in buffers], np.int64)
        if not example_lists.fill_lists(data, cells, self._kinds, layout, addresses):
            return None
        return [_column(rows, *each) for each in zip(self._types, parts, buffers, strict=True)]


def _column(
    rows: int, types: tuple[pa.DataType, pa.DataType, Kind], layout: list[int], buffer: pa.Buffer
) -> pa.Array:
    list_type, value_type, kind = types
    count, nulls, text_bytes, offsets_at, validity_at, text_at, _ = layout
    if kind is Kind.BYTES:
        parts = [None, buffer.slice(0, 8 * count + 8), buffer.slice(text_at, text_bytes)]
    else:
        parts = [None, buffer.slice(0, count * value_type.byte_width)]
    values = pa.Array.from_buffers(value_type, count, parts, 0)
    validity = buffer.slice(validity_at, (rows + 7) // 8) if nulls else None
    parts = [validity, buffer.slice(offsets_at, 8 * rows + 8)]
    return pa.Array.from_buffers(list_type, rows, parts, nulls, 0, [values])
