"""Rows picked from batches. Unlike Arrow's `take`, this copies a list's values by the row."""

import threading
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import make_batch

# Rows of this size are read where they lie. Smaller ones are cheaper to join into one buffer first.
_LARGE_ROW_BYTES = 128
_VIEW = np.dtype([("length", "<i4"), ("head", "<u4"), ("buffer", "<i4"), ("offset", "<i4")])
_INLINE_BYTES = 12

_Slicer = Callable[[int, int], pa.Array]
_Take = Callable[[np.ndarray, pa.Array], pa.Array]
# Each row's first byte, then the end of the last; and the bytes.
_Spans = tuple[np.ndarray, pa.Buffer]


class RowPool:
    """Batches of one schema, prepared once for any number of gathers."""

    def __init__(self, parts: Sequence[pa.RecordBatch]) -> None:
        self._schema = parts[0].schema
        columns = zip(*(part.columns for part in parts), strict=True)
        self._takes = [_prepared(arrays) for arrays in columns]

    def take(self, rows: np.ndarray) -> pa.RecordBatch:
        """Return these rows, counted through all the parts."""
        rows = np.ascontiguousarray(rows, np.int64)
        indices = access.from_numpy(rows, pa.int64())
        return make_batch([take(rows, indices) for take in self._takes], self._schema, len(rows))


def take_rows(batch: pa.RecordBatch, rows: np.ndarray) -> pa.RecordBatch:
    return RowPool([batch]).take(rows)


class Arrangement:
    """Chosen rows of several batches, in a chosen order, to be handed out in slices.

    A column of small rows is gathered at once, while it is in the processor's cache. Large rows are
    gathered slice by slice, so that they are never held twice.
    """

    def __init__(self, parts: Sequence[pa.RecordBatch], rows: np.ndarray) -> None:
        self.rows = np.ascontiguousarray(rows, np.int64)
        self._schema, self._indices = parts[0].schema, access.from_numpy(self.rows, pa.int64())
        self._unprepared = dict(enumerate(zip(*(part.columns for part in parts), strict=True)))
        self._locks = [threading.Lock() for _ in self._unprepared]
        self._slicers: dict[int, _Slicer] = {}

    def slice(self, start: int, stop: int) -> pa.RecordBatch:
        """Threads that come for the first slices share the columns between them."""
        if self._unprepared:
            self._prepare(wait=False)
            self._prepare(wait=True)
        columns = [self._slicers[place](start, stop) for place in range(len(self._locks))]
        return make_batch(columns, self._schema, stop - start)

    def _prepare(self, wait: bool) -> None:
        for place, lock in enumerate(self._locks):
            if lock.acquire(wait):
                try:
                    if place in self._unprepared:
                        self._slicers[place] = self._slicer(self._unprepared[place])
                        del self._unprepared[place]
                finally:
                    lock.release()

    def _slicer(self, arrays: Sequence[pa.Array]) -> _Slicer:
        rows, indices, take = self.rows, self._indices, _prepared(arrays)
        held_bytes = sum(array.get_total_buffer_size() for array in arrays)
        if held_bytes >= _LARGE_ROW_BYTES * sum(map(len, arrays)):
            return lambda start, stop: take(rows[start:stop], indices[start:stop])
        whole = take(rows, indices)
        if type(whole) is pa.LargeListArray and len(whole) and not whole.null_count:
            (offsets, values), list_type = access.list_parts(whole), whole.type
            if access.is_uniform(offsets, size := offsets.item(1)):
                # Offsets that start at 0 are known to be uniform at a glance.
                return lambda start, stop: access.large_list(
                    list_type,
                    access.uniform_offsets(stop - start, size),
                    values.slice(start * size, (stop - start) * size),
                )
        return lambda start, stop: whole.slice(start, stop - start)


def _prepared(arrays: Sequence[pa.Array]) -> _Take:
    list_type = arrays[0].type
    if type(list_type) is not pa.LargeListType or not (width := _width(list_type.value_type)):
        return _by_arrow(arrays)
    if len(arrays) > 1 and list_type.value_type != pa.large_binary():
        offsets, _ = access.list_parts(arrays[0])
        if offsets.item(-1) * width < _LARGE_ROW_BYTES * len(arrays[0]):
            arrays = [access.concat(arrays)]
    parts = [access.list_parts(array) for array in arrays]
    if any(values.null_count for _, values in parts) or not any(len(v) for _, v in parts):
        return _by_arrow(arrays)
    nulls = None
    if any(array.null_count for array in arrays):
        nulls = np.concatenate([access.null_mask(array) for array in arrays])
    is_text = list_type.value_type == pa.large_binary()
    take_lists = _strings(parts) if is_text else _numbers(parts, width)

    def take(rows: np.ndarray, indices: pa.Array) -> pa.Array:
        offsets, values = take_lists(indices)
        return access.large_list(list_type, offsets, values, None if nulls is None else nulls[rows])

    return take


def _by_arrow(arrays: Sequence[pa.Array]) -> _Take:
    array = access.concat(arrays)

    def take(rows: np.ndarray, indices: pa.Array) -> pa.Array:
        taken = access.take(array, indices)
        return taken if taken.type == array.type else taken.cast(array.type)

    return take


def _numbers(
    parts: Sequence[tuple[np.ndarray, pa.Array]], width: int
) -> Callable[[pa.Array], tuple[np.ndarray, pa.Array]]:
    offsets, values = parts[0]
    element_type = values.type
    if len(parts) == 1 and access.is_uniform(offsets, size := offsets.item(1)):
        buffers = [None, _bytes_of(values, width)]
        cells = pa.Array.from_buffers(pa.binary(size * width), len(offsets) - 1, buffers, 0)

        def take_cells(indices: pa.Array) -> tuple[np.ndarray, pa.Array]:
            buffers = [None, cells.take(indices).buffers()[1]]
            taken = pa.Array.from_buffers(element_type, len(indices) * size, buffers, 0)
            return access.uniform_offsets(len(indices), size), taken

        return take_cells
    spans = _as_binary([(offsets * width, _bytes_of(values, width)) for offsets, values in parts])

    def take_spans(indices: pa.Array) -> tuple[np.ndarray, pa.Array]:
        ends, data = _take_spans(spans, indices)
        count = ends.item(-1) // width
        return ends // width, pa.Array.from_buffers(element_type, count, [None, data], 0)

    return take_spans


def _strings(
    parts: Sequence[tuple[np.ndarray, pa.Array]],
) -> Callable[[pa.Array], tuple[np.ndarray, pa.Array]]:
    """Gather each row's bytes in one piece, and the lengths of its strings in another."""
    byte_spans, lengths = [], []
    for offsets, strings in parts:
        ends, data = access.string_offsets(strings), strings.buffers()[2]
        byte_spans.append((ends[offsets], pa.py_buffer(b"") if data is None else data))
        lengths.append(_narrowed(np.diff(ends)))
    dtype = np.result_type(*lengths)
    length_spans = [
        (offsets * dtype.itemsize, pa.py_buffer(own.astype(dtype, copy=False)))
        for (offsets, _), own in zip(parts, lengths, strict=True)
    ]
    row_bytes, row_lengths = _as_binary(byte_spans), _as_binary(length_spans)

    def take(indices: pa.Array) -> tuple[np.ndarray, pa.Array]:
        _, data = _take_spans(row_bytes, indices)
        byte_offsets, taken_lengths = _take_spans(row_lengths, indices)
        count = byte_offsets.item(-1) // dtype.itemsize
        ends_buffer = pa.allocate_buffer((count + 1) * 8)
        ends = np.frombuffer(ends_buffer, np.int64)
        ends[0] = 0
        ends[1:] = np.frombuffer(taken_lengths, dtype, count)
        np.cumsum(ends, out=ends)
        taken = pa.Array.from_buffers(pa.large_binary(), count, [None, ends_buffer, data], 0)
        return byte_offsets // dtype.itemsize, taken

    return take


def _narrowed(lengths: np.ndarray) -> np.ndarray:
    return lengths.astype(np.min_scalar_type(lengths.max(initial=0)))


def _as_binary(parts: Sequence[_Spans]) -> pa.Array:
    """Let rows pose as a binary array, whose `take` is one memcpy a row."""
    rows = sum(len(ends) - 1 for ends, _ in parts)
    size = sum(ends.item(-1) - ends.item(0) for ends, _ in parts)
    fits_views = all(data.size < 1 << 31 for _, data in parts)
    if len(parts) > 1 and size >= _LARGE_ROW_BYTES * rows and fits_views:
        views = np.concatenate([_views(*part, number) for number, part in enumerate(parts)])
        buffers = [None, pa.py_buffer(views), *(data for _, data in parts)]
        return pa.Array.from_buffers(pa.binary_view(), rows, buffers, 0)
    arrays = [
        pa.Array.from_buffers(pa.large_binary(), len(ends) - 1, [None, pa.py_buffer(ends), data])
        for ends, data in parts
    ]
    return access.concat(arrays)


def _views(ends: np.ndarray, data: pa.Buffer, number: int) -> np.ndarray:
    """Return Arrow's binary views of rows: a short row itself, or its first bytes and its place."""
    starts, lengths = ends[:-1], np.diff(ends)
    views = np.zeros(len(starts), _VIEW)
    views["length"] = lengths
    if not data.size:
        return views
    content = np.frombuffer(data, np.uint8)
    views["buffer"], views["offset"] = number, starts
    if data.size >= 4:
        words = np.ndarray(data.size - 3, "<u4", content, strides=(1,))
        views["head"] = words[np.minimum(starts, data.size - 4)]
    short, places = np.flatnonzero(lengths <= _INLINE_BYTES), np.arange(_INLINE_BYTES)
    if len(short):
        inline = content.take(starts[short, None] + places, mode="clip")
        views.view(np.uint8).reshape(-1, 16)[short, 4:] = inline * (places < lengths[short, None])
    return views


def _take_spans(spans: pa.Array, indices: pa.Array) -> _Spans:
    if spans.type == pa.large_binary():
        taken = spans.take(indices)
    else:  # Arrow's `take` has no kernel for views.
        _, views, *data = spans.buffers()
        cells = pa.Array.from_buffers(pa.binary(_VIEW.itemsize), len(spans), [None, views], 0)
        buffers = [None, cells.take(indices).buffers()[1], *data]
        taken = pa.Array.from_buffers(spans.type, len(indices), buffers, 0).cast(pa.large_binary())
    _, ends, data = taken.buffers()
    return np.frombuffer(ends, np.int64, len(indices) + 1), data


def _bytes_of(values: pa.Array, width: int) -> pa.Buffer:
    if not len(values):
        return pa.py_buffer(b"")
    return values.buffers()[1].slice(values.offset * width, len(values) * width)


def _width(data_type: pa.DataType) -> int:
    """Return the bytes of a number or of a string's offset, and 0 for any other type."""
    if pa.types.is_integer(data_type) or pa.types.is_floating(data_type):
        return data_type.byte_width
    return 8 if data_type == pa.large_binary() else 0
