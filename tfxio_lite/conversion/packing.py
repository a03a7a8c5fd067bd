"""A quick way to copy the commonest cells: straight to the bytes that their column will hold.

Keeping a Python object for each cell until its chunk is full takes several times as long. Only
cells that need no cast and no explanation are packed. All others are left to `ExampleEncoder`.
"""

import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.conversion.codecs import codec_for
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.tensors.dtypes import STRING
from tfxio_lite.tensors.specs import RaggedSpec
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import RaggedArray, splits_of

_STRUCT_CODES = {
    **{"int8": "b", "int16": "h", "int32": "i", "int64": "q", "float32": "f", "float64": "d"},
    **{"uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q"},
}
_ROUNDING_TYPES = frozenset({float, np.float64})
_BYTES = frozenset({bytes})
_END = b"\x1f"  # It ends each packed string, so strings that hold one are not packed.


class Misfit(Exception):
    """A cell is not of the kind that its feature's cells have been so far."""


# What packing a cell of another kind raises.
MISFITS = (Misfit, KeyError, TypeError, OverflowError, UnicodeError, struct.error)


class _Scalars:
    """All single numbers of one dtype."""

    def __init__(self, layouts: Sequence[Layout]) -> None:
        self.layouts, self._dtype = layouts, layouts[0].spec.dtype

    def packer(self) -> Callable[[Any], Any]:
        names = [layout.name for layout in self.layouts]
        pack = struct.Struct(f"={len(names)}{_STRUCT_CODES[self._dtype.name]}").pack
        first, own_type = names[0], frozenset({self._dtype.type})
        get: Any = operator.itemgetter(*names) if names[1:] else lambda example: (example[first],)

        def integers(example: Any) -> bytes:
            return pack(*get(example))  # It takes integers alone, and checks their range.

        def floats(example: Any) -> bytes:
            cells = get(example)
            if own_type.issuperset(map(type, cells)):
                return b"".join(cells)  # Going through a double would alter some NaNs.
            if not _ROUNDING_TYPES.issuperset(map(type, cells)):
                raise Misfit
            return pack(*cells)

        return floats if self._dtype.kind == "f" else integers

    def values(self, parts: list[Any]) -> list[Any]:
        table = np.frombuffer(b"".join(parts), self._dtype).reshape(len(parts), -1)
        return list(np.ascontiguousarray(table.T))


class _Arrays:
    """One feature's arrays of numbers, which already have its dtype."""

    def __init__(self, layout: Layout) -> None:
        self.layouts, self._dtype = [layout], layout.spec.dtype
        self._open_axes = int(layout.kind == "ragged")
        self._fixed: Any = layout.spec.shape[1 + self._open_axes :]

    def packer(self) -> Callable[[Any], Any]:
        name, dtype, fixed, skipped = (
            self.layouts[0].name,
            self._dtype,
            self._fixed,
            self._open_axes,
        )

        def array(example: Any) -> bytes:
            cell = example[name]
            if type(cell) is not np.ndarray or cell.dtype != dtype:
                raise Misfit
            if cell.shape[skipped:] != fixed or not cell.ndim:
                raise Misfit
            return cell.tobytes()

        return array

    def values(self, parts: list[Any]) -> list[Any]:
        flat = np.frombuffer(b"".join(parts), self._dtype).reshape(-1, *self._fixed)
        if not self._open_axes:
            return [flat]
        item_bytes = math.prod(self._fixed) * self._dtype.itemsize
        return [RaggedArray(flat, _splits(parts) // item_bytes)]


class _Words:
    """One feature's lists of strings."""

    def __init__(self, layout: Layout) -> None:
        self.layouts = [layout]

    def packer(self) -> Callable[[Any], Any]:
        name, end_text = self.layouts[0].name, _END.decode()

        def words(example: Any) -> bytes:
            cell = example[name]
            items = cell.tolist() if type(cell) is np.ndarray else list.copy(cell)
            if type(items) is not list:
                raise Misfit
            if _BYTES.issuperset(map(type, items)):  # `join` would take any buffer.
                items.append(b"")
                joined = _END.join(items)
            else:
                items.append("")
                joined = end_text.join(items).encode()
            if joined.count(_END) != len(items) - 1:
                raise Misfit
            return joined

        return words

    def values(self, parts: list[Any]) -> list[Any]:
        joined = b"".join(parts)
        ends = np.flatnonzero(np.frombuffer(joined, np.uint8) == ord(_END))
        offsets = np.append(0, ends - np.arange(len(ends)))
        strings = ByteStrings.from_buffers(offsets, joined.translate(None, _END))
        return [RaggedArray(strings, np.searchsorted(ends, _splits(parts)))]


_Group = _Scalars | _Arrays | _Words


def _splits(parts: list[Any]) -> np.ndarray:
    return splits_of(np.fromiter(map(len, parts), np.int64, len(parts)))


def _group_of(layout: Layout) -> _Group | None:
    spec = layout.spec
    is_flat_ragged = (
        isinstance(spec, RaggedSpec) and spec.ragged_rank == 1 and spec.shape[1] is None
    )
    is_fixed = layout.kind == "dense" and layout.shape_column is None
    if len(layout.path) > 1 or not (is_flat_ragged or is_fixed) or 0 in spec.shape:
        return None
    if spec.dtype == STRING:
        return _Words(layout) if spec.shape == (None, None) else None
    if spec.dtype.name not in _STRUCT_CODES:
        return None
    return _Arrays(layout) if len(spec.shape) > 1 else _Scalars([layout])


def is_packable(layout: Layout) -> bool:
    return _group_of(layout) is not None


def packs(layout: Layout, example: Any) -> bool:
    """Return whether this example's cell of a feature can be packed."""
    if (group := _group_of(layout)) is None:
        return False
    try:
        group.packer()(example)
    except MISFITS:
        return False
    return True


class Packing:
    """Packs the cells of some features.

    Attributes:
        packers: each takes an example, and returns a copy of some of its cells.
    """

    def __init__(self, layouts: Sequence[Layout]) -> None:
        self._groups: list[_Group] = []
        scalars: dict[np.dtype, list[Layout]] = {}
        for layout in layouts:
            if isinstance(group := _group_of(layout), _Scalars):
                scalars.setdefault(layout.spec.dtype, []).append(layout)
            elif group is not None:
                self._groups.append(group)
        self._groups += map(_Scalars, scalars.values())
        self.packers = [group.packer() for group in self._groups]
        self._codecs = {layout.name: codec_for(layout) for layout in layouts}

    def columns(self, parts: list[Any]) -> dict[str, pa.Array]:
        """`parts` holds what each packer gave for the first example, then for the next one."""
        columns = {}
        for position, group in enumerate(self._groups):
            values = group.values(parts[position :: len(self._groups)])
            for layout, value in zip(group.layouts, values, strict=True):
                (columns[layout.name],) = self._codecs[layout.name].encode(value)
        return columns
