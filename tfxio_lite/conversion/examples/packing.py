"""A quick way to copy the commonest cells: straight to the end of their column.

Keeping a Python object for each cell until its chunk is full takes several times as long. Only
cells that need no cast are packed. All others are left to `ExampleEncoder`.
"""

import array
import dataclasses
import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

import numpy as np
import pyarrow as pa
from numpy import ndarray

from tfxio_lite.conversion.codecs.elements import INT64
from tfxio_lite.conversion.codecs.protocol import codec_for
from tfxio_lite.conversion.examples.cells import Cell
from tfxio_lite.conversion.examples.encoder import Example
from tfxio_lite.conversion.examples.weights import ARRAY_BYTES, OBJECT_BYTES, weight_of_strings
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.tensors.dtypes import STRING
from tfxio_lite.tensors.specs import RaggedSpec
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import RaggedArray, SparseArray, Value

_STRUCT_CODES = {
    **{"int8": "b", "int16": "h", "int32": "i", "int64": "q", "float32": "f", "float64": "d"},
    **{"uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q"},
}
_ROUNDING_TYPES = frozenset({float, np.float64})
_SHAPE_TYPES = frozenset({tuple, ndarray, list})


class Misfit(Exception):
    """A cell is not of the kind that its feature's cells have been so far."""


# What packing a cell of another kind raises.
MISFITS = (
    *(Misfit, AttributeError, KeyError, NotImplementedError),
    *(OverflowError, TypeError, ValueError, struct.error),
)


class _Packer(Protocol):
    layouts: Sequence[Layout]

    def add(self, example: Example) -> None: ...

    def keep(self, rows: int) -> None: ...

    def last_weight(self) -> int:
        """Return the `weight_of` the latest example's cells, without making them."""

    def cells(self, row: int) -> Sequence[Cell]: ...

    def values(self) -> Sequence[Value]: ...


class _Integer:
    """A single integer that is the only one of its dtype, as a label often is."""

    def __init__(self, layout: Layout) -> None:
        self.layouts: Sequence[Layout] = [layout]
        self._name, self._dtype = layout.name, layout.spec.dtype
        self._numbers = array.array(_STRUCT_CODES[self._dtype.name])

    def add(self, example: Example) -> None:
        self._numbers.append(example[self._name])  # It takes only integers that fit.

    def keep(self, rows: int) -> None:
        del self._numbers[rows:]

    def last_weight(self) -> int:
        return OBJECT_BYTES

    def cells(self, row: int) -> Sequence[Cell]:
        return [self._numbers[row]]

    def values(self) -> Sequence[Value]:
        return [np.frombuffer(self._numbers, self._dtype).copy()]


class _Scalars:
    """All single numbers of one dtype."""

    def __init__(self, layouts: Sequence[Layout]) -> None:
        self.layouts, self._dtype = layouts, layouts[0].spec.dtype
        first, *others = names = [layout.name for layout in layouts]
        self._get: Callable[[Example], tuple[Any, ...]] = (
            operator.itemgetter(*names) if others else lambda row: (row[first],)
        )
        self._struct = struct.Struct(f"={len(names)}{_STRUCT_CODES[self._dtype.name]}")
        self._is_integer, self._type = self._dtype.kind != "f", self._dtype.type
        self._rows: list[bytes] = []

    def add(self, example: Example) -> None:
        cells = self._get(example)
        if self._is_integer:
            self._rows.append(self._struct.pack(*cells))  # It takes only integers that fit.
        elif operator.countOf(map(type, cells), self._type) == len(cells):
            self._rows.append(b"".join(cells))  # Going through a double would alter some NaNs.
        elif _ROUNDING_TYPES.issuperset(map(type, cells)):
            self._rows.append(self._struct.pack(*cells))
        else:
            raise Misfit

    def keep(self, rows: int) -> None:
        del self._rows[rows:]

    def last_weight(self) -> int:
        return OBJECT_BYTES * len(self.layouts)

    def cells(self, row: int) -> Sequence[Cell]:
        return self._struct.unpack(self._rows[row])

    def values(self) -> Sequence[Value]:
        table = np.frombuffer(b"".join(self._rows), self._dtype).reshape(len(self._rows), -1)
        return list(np.ascontiguousarray(table.T))


class _Arrays:
    """One feature's arrays of numbers, which already have its dtype.

    They lie end to end in Arrow's pool, which unlike `malloc` keeps its pages.
    """

    def __init__(self, layout: Layout) -> None:
        self.layouts: Sequence[Layout] = [layout]
        self._name, self._dtype = layout.name, layout.spec.dtype
        self._open_axes = int(layout.kind == "ragged")
        self._fixed = cast(tuple[int, ...], layout.spec.shape[1 + self._open_axes :])
        self._ends, self._view = [0], np.empty(0, self._dtype).data
        self._end = self._size = self._usual_size = 0

    def add(self, example: Example) -> None:
        cell = example[self._name]
        if type(cell) is not ndarray:
            raise Misfit
        if self._fixed:
            shape = cell.shape
            if (shape[1:] if self._open_axes else shape) != self._fixed:
                raise Misfit
            if len(shape) > 1:
                cell = cell.ravel()
        start = self._end
        end = start + len(cell)
        if end > self._size:
            self._grow(max(2 * end, self._usual_size))
        # This refuses any other dtype or rank.
        self._view[start:end] = cell  # type: ignore[call-overload]
        self._ends.append(end)
        self._end = end

    def _grow(self, size: int) -> None:
        view = np.frombuffer(pa.allocate_buffer(size * self._dtype.itemsize), self._dtype).data
        view[: self._end] = self._view[: self._end]
        self._view, self._size = view, size

    def keep(self, rows: int) -> None:
        if not rows:  # The memory is left to whoever has taken it.
            self._usual_size = self._ends[-1] * 5 // 4 or self._usual_size
            self._view, self._size = np.empty(0, self._dtype).data, 0
        del self._ends[rows + 1 :]
        self._end = self._ends[-1]

    def last_weight(self) -> int:
        return (self._end - self._ends[-2]) * self._view.itemsize + ARRAY_BYTES

    def cells(self, row: int) -> Sequence[Cell]:
        flat = np.asarray(self._view[self._ends[row] : self._ends[row + 1]])
        return [flat.reshape((-1,) * self._open_axes + self._fixed)]

    def values(self) -> Sequence[Value]:
        items = np.asarray(self._view[: self._end]).reshape(-1, *self._fixed)
        if not self._open_axes:
            return [items]
        return [RaggedArray(items, np.array(self._ends, np.int64) // math.prod(self._fixed))]


class _Words:
    """One feature's lists of strings."""

    def __init__(self, layout: Layout) -> None:
        self.layouts: Sequence[Layout] = [layout]
        self._name, self._ends = layout.name, [0]
        self._items: list[bytes | str] = []

    def add(self, example: Example) -> None:
        cell = example[self._name]
        items = cell.tolist() if type(cell) is ndarray else cell
        if type(items) is not list:
            raise Misfit
        if items:  # Strings cannot change, so they need no copy. Other buffers can.
            kind = str if type(items[0]) is str else bytes
            if operator.countOf(map(type, items), kind) != len(items):
                raise Misfit
            self._items += items
        self._ends.append(len(self._items))

    def keep(self, rows: int) -> None:
        del self._items[self._ends[rows] :], self._ends[rows + 1 :]

    def last_weight(self) -> int:
        return weight_of_strings(self._items[self._ends[-2] :])

    def cells(self, row: int) -> Sequence[Cell]:
        return [self._items[self._ends[row] : self._ends[row + 1]]]

    def values(self) -> Sequence[Value]:
        return [RaggedArray(ByteStrings.from_objects(self._items), np.array(self._ends, np.int64))]


class _Entries:
    """One feature's sparse cells, which already have its dtype and its dense shape."""

    def __init__(self, layout: Layout) -> None:
        self.layouts: Sequence[Layout] = [layout]
        self._name, self._sizes, self._dtype = layout.name, layout.spec.shape[1:], layout.spec.dtype
        self._rank = len(self._sizes)
        self._indices: list[bytes] = []
        self._values: list[bytes] = []
        self._pack_sizes = struct.Struct(f"{self._rank}q").pack
        self._packed_sizes = self._pack_sizes(*self._sizes)

    def add(self, example: Example) -> None:
        cell = example[self._name]
        indices, values, sizes = cell.indices, cell.values, cell.dense_shape
        if (
            type(indices) is not ndarray
            or type(values) is not ndarray
            or type(sizes) not in _SHAPE_TYPES
            or indices.dtype != INT64
            or values.dtype != self._dtype
            or values.ndim != 1
            or indices.shape != (len(values), self._rank)
            or self._pack_sizes(*sizes) != self._packed_sizes
        ):
            raise Misfit
        self._indices.append(indices.tobytes())
        self._values.append(values.tobytes())

    def keep(self, rows: int) -> None:
        del self._indices[rows:], self._values[rows:]

    def last_weight(self) -> int:
        content = len(self._indices[-1]) + len(self._values[-1]) + len(self._packed_sizes)
        return content + 3 * ARRAY_BYTES + OBJECT_BYTES

    def cells(self, row: int) -> Sequence[Cell]:
        indices = np.frombuffer(self._indices[row], INT64).reshape(-1, self._rank)
        values = np.frombuffer(self._values[row], self._dtype)
        return [SparseArray(indices, values, np.array(self._sizes))]

    def values(self) -> Sequence[Value]:
        rows, values = len(self._values), np.frombuffer(b"".join(self._values), self._dtype)
        counts = np.fromiter(map(len, self._values), np.int64, rows) // self._dtype.itemsize
        # The codec wants each axis in one piece, so it finds this transposed array ready.
        axes = np.empty((1 + self._rank, len(values)), np.int64)
        axes[0] = np.arange(rows).repeat(counts)
        axes[1:] = np.frombuffer(b"".join(self._indices), INT64).reshape(-1, self._rank).T
        return [SparseArray(axes.T, values, np.array([rows, *self._sizes], np.int64))]


def _scalar_packer(layouts: Sequence[Layout]) -> _Packer:
    is_lone_integer = len(layouts) == 1 and layouts[0].spec.dtype.kind != "f"
    return _Integer(layouts[0]) if is_lone_integer else _Scalars(layouts)


def _packer_of(layout: Layout) -> _Packer | None:
    spec = layout.spec
    if len(layout.path) > 1 or layout.shape_column or 0 in spec.shape:
        return None
    if layout.kind == "varlen" and spec.shape[1] is None:  # Its column is that of a ragged one.
        spec = RaggedSpec(spec.shape, spec.dtype)
        layout = dataclasses.replace(layout, kind="ragged", spec=spec)
    is_ragged = isinstance(spec, RaggedSpec) and spec.ragged_rank == 1 and spec.shape[1] is None
    if spec.dtype == STRING:
        return _Words(layout) if is_ragged and len(spec.shape) == 2 else None
    if spec.dtype.name not in _STRUCT_CODES:
        return None
    if len(spec.shape) == 1:
        return _Scalars([layout]) if layout.kind == "dense" else None
    if layout.kind == "sparse":
        return None if None in spec.shape[1:] else _Entries(layout)
    return _Arrays(layout) if is_ragged or layout.kind == "dense" else None


class Packing:
    """Packs the cells of those of some features whose specs allow it.

    Attributes:
        layouts: those features.
        adders: each copies some of an example's cells, or raises one of `MISFITS`.
    """

    def __init__(self, layouts: Sequence[Layout]) -> None:
        self.layouts: list[Layout] = []
        self._packers: list[_Packer] = []
        scalars: dict[np.dtype, list[Layout]] = {}
        for layout in layouts:
            if (packer := _packer_of(layout)) is None:
                continue
            self.layouts.append(layout)
            if isinstance(packer, _Scalars):
                scalars.setdefault(layout.spec.dtype, []).append(layout)
            else:
                self._packers.append(packer)
        self._packers += map(_scalar_packer, scalars.values())
        self.adders = [packer.add for packer in self._packers]
        self._codecs = [codec_for(layout) for packer in self._packers for layout in packer.layouts]

    def keep(self, rows: int) -> None:
        """Forget all later examples, and any that was packed in part."""
        for packer in self._packers:
            packer.keep(rows)

    def last_weight(self) -> int:
        """Return the `weight_of` the latest example's cells."""
        return sum([packer.last_weight() for packer in self._packers])

    def example(self, row: int) -> Example:
        """Return an example's cells, with arrays as views."""
        cells = (cell for packer in self._packers for cell in packer.cells(row))
        return {codec.layout.name: cell for codec, cell in zip(self._codecs, cells, strict=True)}

    def columns(self) -> dict[str, pa.Array]:
        """Raises DataError for a sparse index out of range, and for text that is not Unicode."""
        values = (value for packer in self._packers for value in packer.values())
        columns: dict[str, pa.Array] = {}
        for codec, value in zip(self._codecs, values, strict=True):
            columns.update(zip(codec.layout.columns, codec.encode(value), strict=True))
        return columns


def can_pack(layouts: Sequence[Layout], example: Example) -> bool:
    try:
        for add in Packing(layouts).adders:
            add(example)
    except MISFITS:
        return False
    return True
