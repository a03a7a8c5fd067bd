"""Picked rows, copied into one flat array for each column. Arrow takes what the kernels decline."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.addresses import array_at
from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.arrow.pools import BROKEN_OFFSETS, Picked, RowPool
from tfxio_lite.errors import DataError
from tfxio_lite.kernels import gather as kernels

# Arrow's buffers have this alignment, and TensorFlow copies an array that lacks it.
_ALIGNMENT = 64
_LISTS_OF_BYTES = pa.large_list(pa.large_binary())

# Where a column's offsets, elements and strings' bytes are copied to, if anywhere.
_Room = tuple[pa.Buffer | None, pa.Buffer | None, pa.Buffer | None]


def take_rows(batch: pa.RecordBatch, rows: np.ndarray) -> pa.RecordBatch:
    return take_from_parts([batch], rows)


def take_from_parts(parts: Sequence[pa.RecordBatch], rows: np.ndarray) -> pa.RecordBatch:
    """Return these rows, counted through all the parts, without joining those first."""
    return to_batch(RowPool(parts).pick(rows))


def to_batch(picked: Picked) -> pa.RecordBatch:
    if isinstance(picked.rows, slice):
        return picked.pool.parts[0][picked.rows]
    return Gathered([picked]).batch()


class Flat(NamedTuple):
    """A column without null elements. Its null rows, if it has any, are empty.

    Attributes:
        elements: numbers, or strings as `large_binary`.
        row_size: how many elements every row has, or else -1, and then there are `offsets`.
    """

    elements: np.ndarray | pa.Array
    row_size: int
    offsets: np.ndarray | None
    has_null_rows: bool

    def row_offsets(self, rows: int) -> np.ndarray:
        return access.uniform_offsets(rows, self.row_size) if self.offsets is None else self.offsets


class Gathered:
    """The rows of one or more picks from pools of the same forms, one after another.

    With `may_share`, a column that is most of the bytes may stay in its pool's memory, read-only.
    All columns of a pool that was given away stay there, and are writable.

    Attributes:
        flats: the columns that the kernels took, by their places in the schema.
    """

    def __init__(self, picks: Sequence[Picked], may_share: bool = False) -> None:
        self._picks, self._forms = picks, picks[0].pool.forms
        self.num_rows = sum(_length(picked.rows) for picked in picks)
        self.flats: dict[int, Flat] = {}
        tables = [found for picked in picks if (found := picked.pool.found) is not None]
        if len(tables) == len(picks):
            self._copy(*self._merged(tables), may_share)

    def batch(self, places: Sequence[int] | None = None) -> pa.RecordBatch:
        """Return all the columns, or those at some places."""
        schema = self._forms.schema
        if places is not None:
            schema = pa.schema(map(schema.field, places))
        chosen = range(len(schema)) if places is None else places
        return make_batch([*map(self._column, chosen, schema.types)], schema, self.num_rows)

    def _merged(self, tables: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        if len(tables) == 1:
            return tables[0], self._picks[0].runs
        runs, parts = [picked.runs.copy() for picked in self._picks], 0
        for own, picked in zip(runs, self._picks, strict=True):
            own[kernels.PART] += parts
            parts += len(picked.pool.parts)
        return np.concatenate(tables), np.concatenate(runs, axis=1)

    def _copy(self, found: np.ndarray, runs: np.ndarray, may_share: bool) -> None:
        forms, rows = self._forms, self.num_rows
        sizes = np.empty((len(forms.places), 4), np.int64)
        if kernels.measure(found, forms.table, runs, sizes) != rows:
            raise IndexError("A row to gather lies outside its batch.")
        shared: dict[int, np.ndarray | pa.Array] = {}
        if len(self._picks) == 1 and self._picks[0].is_given_away:
            shared = self._taken_over(found, sizes)
        elif len(self._picks) == 1 and may_share:
            shared = self._shared(sizes)
        rooms: dict[int, tuple[np.dtype | None, list[int], _Room]] = {}
        targets: list[int] = []
        for place, form, size in zip(forms.places, forms.forms, sizes.tolist(), strict=True):
            room = _room(form.dtype, rows, size, place in shared)
            rooms[place] = form.dtype, size, room
            targets += [0 if buffer is None else buffer.address for buffer in room]
        table = np.array(targets, np.int64).reshape(-1, 3)
        if not kernels.copy_rows(found, forms.table, runs, sizes, table):
            raise DataError(BROKEN_OFFSETS)
        for place, (dtype, (state, row_size, count, _), (splits, data, text)) in rooms.items():
            if state == kernels.DECLINED:
                continue
            if place in shared:
                elements = shared[place]
            elif dtype is None:
                elements = pa.Array.from_buffers(pa.large_binary(), count, [None, data, text], 0)
            else:
                elements = np.ndarray(count, dtype, data)
            offsets = None if splits is None else np.ndarray(rows + 1, np.int64, splits)
            self.flats[place] = Flat(elements, row_size, offsets, state == kernels.NULL_ROWS)

    def _taken_over(self, found: np.ndarray, sizes: np.ndarray) -> dict[int, np.ndarray | pa.Array]:
        (part,), forms = self._picks[0].pool.parts, self._forms
        addresses = found[:, kernels.ELEMENTS_AT]
        addresses = addresses + found[:, kernels.START] * forms.table[:, kernels.WIDTH]
        taken: dict[int, np.ndarray | pa.Array] = {}
        columns = zip(forms.places, forms.forms, addresses.tolist(), sizes.tolist(), strict=True)
        for place, form, address, (state, _, count, _) in columns:
            if state >= kernels.DECLINED or not count:
                continue
            column = part.column(place)
            if form.dtype is not None:
                taken[place] = array_at(address, count, form.dtype, owner=column)
            elif column.type == _LISTS_OF_BYTES:
                taken[place] = access.list_parts(column)[1]
        return taken

    def _shared(self, sizes: np.ndarray) -> dict[int, np.ndarray | pa.Array]:
        """Only the main column is shared: a label that is kept must not keep the whole part."""
        (picked,), forms = self._picks, self._forms
        weights = sizes[:, kernels.OUT_ELEMENTS] * forms.table[:, kernels.WIDTH]
        main = int(weights.argmax())
        place, dtype, size = forms.places[main], forms.forms[main].dtype, weights.item(main)
        is_whole = sizes[main, kernels.OUT_STATE] == kernels.WHOLE
        if not isinstance(picked.rows, slice) or dtype is None or not is_whole:
            return {}
        _, elements = access.list_parts(picked.by_arrow(place))
        if not size or 2 * size < weights.sum():
            return {}
        buffer = elements.buffers()[1].slice(elements.offset * dtype.itemsize, size)
        return {} if buffer.address % _ALIGNMENT else {place: np.frombuffer(buffer, dtype)}

    def _column(self, place: int, data_type: pa.DataType) -> pa.Array:
        flat = self.flats.get(place)
        if flat is None:
            return access.concat([picked.by_arrow(place) for picked in self._picks])
        if not data_type.num_fields:
            return _as_type(flat.elements, data_type)
        elements = _as_type(flat.elements, data_type.value_type)
        if isinstance(data_type, pa.FixedSizeListType):
            return pa.Array.from_buffers(data_type, self.num_rows, [None], 0, 0, [elements])
        nulls = None
        if flat.has_null_rows:
            nulls = np.concatenate([each.pool.nulls(place)[each.rows] for each in self._picks])
        offsets = flat.row_offsets(self.num_rows)
        if isinstance(data_type, pa.LargeListType):
            return access.large_list(data_type, offsets, elements, nulls)
        large_type = pa.large_list(data_type.value_field)
        return access.large_list(large_type, offsets, elements, nulls).cast(data_type)


def _room(dtype: np.dtype | None, rows: int, size: list[int], is_shared: bool) -> _Room:
    """Each buffer is its own, so that one tensor that is kept does not keep the others."""
    state, row_size, count, text_bytes = size
    if state == kernels.BROKEN:
        raise DataError(BROKEN_OFFSETS)
    if state == kernels.DECLINED:
        return None, None, None
    offsets = pa.allocate_buffer(8 * (rows + 1)) if row_size < 0 else None
    if is_shared:
        return offsets, None, None
    if dtype is None:
        return offsets, pa.allocate_buffer(8 * (count + 1)), pa.allocate_buffer(text_bytes)
    return offsets, pa.allocate_buffer(count * dtype.itemsize), None


def _length(rows: np.ndarray | slice) -> int:
    return rows.stop - rows.start if isinstance(rows, slice) else len(rows)


def _as_type(elements: np.ndarray | pa.Array, element_type: pa.DataType) -> pa.Array:
    if isinstance(elements, np.ndarray):
        return access.from_numpy(elements, element_type)
    if element_type in (pa.string(), pa.large_string()):
        elements = elements.view(pa.large_string())
    return elements if elements.type == element_type else elements.cast(element_type)
