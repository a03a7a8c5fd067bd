"""Batches from which rows are picked, and what the gathering kernels need to know of them."""

import ctypes
import functools
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.errors import DataError
from tfxio_lite.kernels import gather as kernels
from tfxio_lite.kernels.declaring import worth_compiling

BROKEN_OFFSETS = "a column's offsets fall or point outside it. Check it with `validate(full=True)`."

_TEXT_WIDTHS = {pa.binary(): 4, pa.string(): 4, pa.large_binary(): 8, pa.large_string(): 8}
_OFFSET_WIDTHS = {pa.ListType: 4, pa.LargeListType: 8, pa.FixedSizeListType: 0}
_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Form(NamedTuple):
    """A type that the kernels take: numbers or strings, alone or in one level of lists."""

    fields: tuple[int, int, int, int, int]
    dtype: np.dtype | None  # None for strings.


class Forms:
    """Which columns of a schema the kernels take, worked out once for all its batches.

    Attributes:
        places: those columns' places in the schema, in the order of `forms` and `table`.
    """

    def __init__(self, schema: pa.Schema) -> None:
        self.schema = schema
        found = {place: form for place, form in enumerate(map(_form, schema.types)) if form}
        self.places, self.forms = list(found), list(found.values())
        self.table = np.array([form.fields for form in self.forms], np.int64).reshape(-1, 5)


def _form(data_type: pa.DataType) -> Form | None:
    offset_width = _OFFSET_WIDTHS.get(type(data_type))
    element = data_type if offset_width is None else data_type.value_type
    if type(element) is not pa.DataType or (found := _element(element)) is None:
        return None
    (width, dtype), size = found, getattr(data_type, "list_size", 0)
    fields = (offset_width is not None, offset_width or 0, size, width, dtype is None)
    return Form(fields, dtype)


@functools.cache
def _element(element: pa.DataType) -> tuple[int, np.dtype | None] | None:
    if pa.types.is_integer(element) or pa.types.is_floating(element):
        kind = "f" if pa.types.is_floating(element) else "ui"[pa.types.is_signed_integer(element)]
        return element.byte_width, np.dtype(f"{kind}{element.byte_width}")
    return (_TEXT_WIDTHS[element], None) if element in _TEXT_WIDTHS else None


class RowPool:
    """Batches of one schema, prepared once for any number of gathers.

    Attributes:
        starts: the row at which each part begins, then the end. Empty parts are left out.
    """

    def __init__(self, parts: Sequence[pa.RecordBatch], forms: Forms | None = None) -> None:
        self.forms = forms or Forms(parts[0].schema)
        self.parts = [part for part in parts if part.num_rows] or [parts[0]]
        self.starts = np.cumsum([0, *map(len, self.parts)], dtype=np.int64)
        self._joined: dict[int, pa.Array] = {}
        self._nulls: dict[int, np.ndarray] = {}
        self._found: np.ndarray | None = None
        self._is_described = False
        self._lock = threading.Lock()
        numbers = np.arange(len(self.parts), dtype=np.min_scalar_type(len(self.parts)))
        self._part_of_row = numbers.repeat(np.diff(self.starts)) if len(numbers) > 1 else None

    def pick(self, rows: np.ndarray) -> "Picked":
        """Choose these rows, counted through all the parts."""
        rows = np.ascontiguousarray(rows, np.int64)
        if len(rows) and rows.view(np.uint64).max() >= self.starts[-1]:
            raise IndexError(f"A row to gather lies outside the {self.starts[-1]} that there are.")
        runs = np.empty((3, len(rows)), np.int64)
        runs[kernels.PART], runs[kernels.FIRST], runs[kernels.COUNT] = 0, rows, 1
        if self._part_of_row is not None:
            runs[kernels.PART] = self._part_of_row.take(rows)
            runs[kernels.FIRST] -= self.starts.take(runs[kernels.PART])
        return Picked(self, rows, runs)

    def stretch(self, start: int, stop: int) -> "Picked":
        """Choose neighbouring rows of a pool of one part."""
        return Picked(self, slice(start, stop), np.array([[0], [start], [stop - start]], np.int64))

    def given_away(self) -> "Picked":
        """Choose all rows of a pool of one part, whose buffers nothing else holds."""
        return self.stretch(0, self.parts[0].num_rows)._replace(is_given_away=True)

    @property
    def found(self) -> np.ndarray | None:
        """What the kernels found in each part, or None if Arrow is to do all the work."""
        with self._lock:
            if not self._is_described:
                self._found, self._is_described = self._describe(), True
            return self._found

    def joined(self, place: int) -> pa.Array:
        """Return a column in one piece, as Arrow's `take` needs it."""
        with self._lock:
            if place not in self._joined:
                whole = access.concat([part.column(place) for part in self.parts])
                self._joined[place] = whole
                # So that it is not held twice. Kernels hold the addresses of the other columns.
                if len(self.parts) > 1 and place not in self.forms.places:
                    self.parts = [
                        part.set_column(place, part.field(place), whole[start : start + len(part)])
                        for part, start in zip(self.parts, self.starts.tolist(), strict=False)
                    ]
            return self._joined[place]

    def nulls(self, place: int) -> np.ndarray:
        if place not in self._nulls:
            masks = [access.null_mask(part.column(place)) for part in self.parts]
            self._nulls[place] = np.concatenate(masks)
        return self._nulls[place]

    def _describe(self) -> np.ndarray | None:
        forms = self.forms
        size = sum(part.get_total_buffer_size() for part in self.parts)
        if not forms.places or not self.starts[-1] or not worth_compiling(size):
            return None
        found = np.zeros((len(self.parts), len(forms.places), kernels.FOUND_FIELDS), np.int64)
        for part, own in zip(self.parts, found, strict=True):
            if not part.schema.equals(forms.schema):
                return None
            part.validate()
            chosen = part if len(forms.places) == part.num_columns else part.select(forms.places)
            # The addresses are those of the part's own buffers, so they outlive the export.
            _, exported = chosen.__arrow_c_array__()
            if not kernels.describe(_address_in(exported, b"arrow_array"), forms.table, own):
                return None
        if found[:, :, kernels.STATE].max() == kernels.BROKEN:
            raise DataError(BROKEN_OFFSETS)
        return found.reshape(-1, kernels.FOUND_FIELDS)


class Picked(NamedTuple):
    """Rows of a pool that are chosen and not yet copied, also as a table of runs."""

    pool: RowPool
    rows: np.ndarray | slice
    runs: np.ndarray
    is_given_away: bool = False

    def by_arrow(self, place: int) -> pa.Array:
        column = self.pool.joined(place)
        if isinstance(self.rows, slice):
            return column[self.rows]
        taken = access.take(column, access.from_numpy(self.rows, pa.int64()))
        return taken if taken.type == column.type else taken.cast(column.type)
