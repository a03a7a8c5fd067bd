"""A quick way to copy the commonest cells: straight to the end of their column.

Keeping a Python object for each cell until its chunk is full takes several times as long. Only
cells that need no cast are packed. All others are left to `ExampleEncoder`.
"""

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
from tfxio_lite.conversion.codecs.sparse import new_indices
from tfxio_lite.conversion.examples.cells import Cell
from tfxio_lite.conversion.examples.encoder import Example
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


class Misfit(Exception):
    """A cell is not of the kind that its feature's cells have been so far."""


# What packing a cell of another kind raises.
MISFITS = (
    *(Misfit, AttributeError, KeyError, NotImplementedError),
    *(OverflowError, TypeError, ValueError, struct.error),
)


class _Tape:
    """Vectors of one dtype, end to end in Arrow's pool, which unlike `malloc` keeps its pages."""

    def __init__(self, dtype: np.dtype) -> None:
        self._dtype = np.dtype(dtype)
        self._ends, self._usual_size = [0], 0
        self._view = np.empty(0, dtype).data

    def add(self, vector: np.ndarray) -> None:
        start = self._ends[-1]
        end = start + len(vector)
        if end > len(self._view):
            room = pa.allocate_buffer(max(2 * end, self._usual_size) * self._dtype.itemsize)
            view = np.frombuffer(room, self._dtype).data
            view[:start] = self._view[:start]
            self._view = view
        # This refuses any other dtype or rank.
        self._view[start:end] = vector  # type: ignore[call-overload]
        self._ends.append(end)

    def __getitem__(self, row: int) -> ndarray:
        return np.asarray(self._view[self._ends[row] : self._ends[row + 1]])

    def contents(self) -> tuple[ndarray, ndarray]:
        """Return the elements of all vectors, and their splits."""
        return np.asarray(self._view[: self._ends[-1]]), np.array(self._ends, np.int64)

    def keep(self, rows: int) -> None:
        """Forget all later rows. Keeping none also leaves the memory to whoever has taken it."""
        if not rows:
            self._usual_size = self._ends[-1] * 5 // 4 or self._usual_size
            self._view = np.empty(0, self._dtype).data
        del self._ends[rows + 1 :]


class _Packer(Protocol):
    layouts: Sequence[Layout]

    def add(self, example: Example) -> None: ...

    def keep(self, rows: int) -> None: ...

    def cells(self, row: int) -> Sequence[Cell]: ...

    def values(self) -> Sequence[Value]: ...


class _Scalars:
    """All single numbers of one dtype."""

    def __init__(self, layouts: Sequence[Layout]) -> None:
        self.layouts, self._dtype = layouts, layouts[0].spec.dtype
        first, *others = names = [layout.name for layout in layouts]
        self._get: Callable[[Example], tuple[Any, ...]] = (
            operator.itemgetter(*names) if others else lambda row: (row[first],)
        )
        self._struct = struct.Struct(f"={len(names)}{_STRUCT_CODES[self._dtype.name]}")
        self._is_integer = self._dtype.kind != "f"
        self._rows: list[bytes] = []

    def add(self, example: Example) -> None:
        cells = self._get(example)
        if self._is_integer:
            self._rows.append(self._struct.pack(*cells))  # It takes only integers that fit.
        elif operator.countOf(map(type, cells), self._dtype.type) == len(cells):
            self._rows.append(b"".join(cells))  # Going through a double would alter some NaNs.
        elif _ROUNDING_TYPES.issuperset(map(type, cells)):
            self._rows.append(self._struct.pack(*cells))
        else:
            raise Misfit

    def keep(self, rows: int) -> None:
        del self._rows[rows:]

    def cells(self, row: int) -> Sequence[Cell]:
        return self._struct.unpack(self._rows[row])

    def values(self) -> Sequence[Value]:
        table = np.frombuffer(b"".join(self._rows), self._dtype).reshape(len(self._rows), -1)
        return list(np.ascontiguousarray(table.T))


class _Arrays:
    """One feature's arrays of numbers, which already have its dtype."""

    def __init__(self, layout: Layout) -> None:
        self.layouts: Sequence[Layout] = [layout]
        self._name, self._tape = layout.name, _Tape(layout.spec.dtype)
        self._open_axes = int(layout.kind == "ragged")
        self._fixed = cast(tuple[int, ...], layout.spec.shape[1 + self._open_axes :])

    def add(self, example: Example) -> None:
        cell = example[self._name]
        if type(cell) is not ndarray:
            raise Misfit
        if self._fixed:
            if cell.shape[self._open_axes :] != self._fixed:
                raise Misfit
            if cell.ndim > 1:
                cell = cell.ravel()
        self._tape.add(cell)

    def keep(self, rows: int) -> None:
        self._tape.keep(rows)

    def cells(self, row: int) -> Sequence[Cell]:
        return [self._tape[row].reshape((-1,) * self._open_axes + self._fixed)]

    def values(self) -> Sequence[Value]:
        flat, splits = self._tape.contents()
        items = flat.reshape(-1, *self._fixed)
        return [RaggedArray(items, splits // math.prod(self._fixed)) if self._open_axes else items]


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

    def cells(self, row: int) -> Sequence[Cell]:
        return [self._items[self._ends[row] : self._ends[row + 1]]]

    def values(self) -> Sequence[Value]:
        return [RaggedArray(ByteStrings.from_objects(self._items), np.array(self._ends, np.int64))]


class _Entries:
    """One feature's sparse cells, which already have its dtype and its dense shape."""

    def __init__(self, layout: Layout) -> None:
        self.layouts: Sequence[Layout] = [layout]
        self._name, self._sizes = layout.name, layout.spec.shape[1:]
        self._indices, self._values = _Tape(INT64), _Tape(layout.spec.dtype)
        self._pack_sizes = struct.Struct(f"{len(self._sizes)}q").pack
        self._packed_sizes = self._pack_sizes(*self._sizes)

    def add(self, example: Example) -> None:
        cell = example[self._name]
        indices, values, sizes = cell.indices, cell.values, cell.dense_shape
        if (
            type(indices) is not ndarray
            or type(values) is not ndarray
            or type(sizes) not in (tuple, ndarray, list)
            or indices.shape != (len(values), len(self._sizes))
            or self._pack_sizes(*sizes) != self._packed_sizes
        ):
            raise Misfit
        self._indices.add(indices.ravel())
        self._values.add(values)

    def keep(self, rows: int) -> None:
        self._indices.keep(rows)
        self._values.keep(rows)

    def cells(self, row: int) -> Sequence[Cell]:
        indices = self._indices[row].reshape(-1, len(self._sizes))
        return [SparseArray(indices, self._values[row], np.array(self._sizes))]

    def values(self) -> Sequence[Value]:
        values, splits = self._values.contents()
        indices = new_indices(splits, 1 + len(self._sizes))
        indices[:, 1:] = self._indices.contents()[0].reshape(-1, len(self._sizes))
        return [SparseArray(indices, values, np.array([len(splits) - 1, *self._sizes], np.int64))]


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
        self._packers += map(_Scalars, scalars.values())
        self.adders = [packer.add for packer in self._packers]
        self._codecs = [codec_for(layout) for packer in self._packers for layout in packer.layouts]

    def keep(self, rows: int) -> None:
        """Forget all later examples, and any that was packed in part."""
        for packer in self._packers:
            packer.keep(rows)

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
