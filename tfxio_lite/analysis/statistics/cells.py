"""A column taken apart into list levels and elements. Unlike a tensor, it may hold nulls."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.types import is_list_like
from tfxio_lite.conversion.codecs import elements
from tfxio_lite.conversion.codecs.protocol import codec_for, decode_tensor
from tfxio_lite.metadata.inference import element_dtype
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.tensors.specs import RaggedSpec
from tfxio_lite.tensors.strings import ByteStrings


class Level(NamedTuple):
    """The lists at one depth. A null list is empty, and `nulls` is None if there is none."""

    offsets: np.ndarray
    nulls: np.ndarray | None = None


@dataclasses.dataclass(frozen=True)
class Cells:
    """Levels, outermost first, and the elements that the last one indexes."""

    levels: list[Level]
    elements: pa.Array

    def without_nulls(self) -> tuple[pa.Array, np.ndarray | None]:
        """Return the elements that are not null, and their positions if any is."""
        if not self.elements.null_count:
            return self.elements, None
        positions = np.flatnonzero(~access.null_mask(self.elements))
        return access.take(self.elements, access.from_numpy(positions, pa.int64())), positions

    def values(self) -> np.ndarray | pa.Array:
        """Return what is not null: numbers for NumPy, and strings as a `large_binary` array."""
        array, _ = self.without_nulls()
        dtype = element_dtype(array.type)
        if dtype is None:  # Complex numbers, the only struct that is an element.
            dtype = np.dtype(f"complex{2 * array.type[0].type.bit_width}")
        values = elements.decode(array, dtype, [])
        return values.array if isinstance(values, ByteStrings) else values

    def rows_of(self, positions: np.ndarray, depth: int | None = None) -> np.ndarray:
        """Return the row of each element, or of each list at this depth."""
        for level in reversed(self.levels[:depth]):
            positions = np.searchsorted(level.offsets, positions, side="right") - 1
        return positions

    def elements_per_row(self) -> np.ndarray:
        offsets = self.levels[0].offsets
        for level in self.levels[1:]:
            offsets = level.offsets[offsets]
        return np.diff(offsets)


def array_cells(array: pa.Array, fields: Sequence[str] = ()) -> Cells:
    """Take apart an array, or a struct field below it. A scalar acts as a list of one."""
    levels: list[Level] = []
    array = _descend(array, levels)
    for step in fields:
        array = _descend(access.struct_field(array, step), levels)
    if not levels:
        array = _descend_once(array, levels)
    return Cells(levels, array)


def tensor_cells(batch: pa.RecordBatch, layout: Layout) -> Cells:
    """Take apart a tensor's values, with a level for each of its ragged dimensions."""
    cells, spec = array_cells(batch.column(layout.values[0]), layout.values[1:]), layout.spec
    if not isinstance(spec, RaggedSpec):
        return cells
    is_flattened = bool(spec.inner_shape) and len(cells.levels) <= spec.ragged_rank
    if not (layout.partitions or is_flattened):
        return cells
    splits = decode_tensor(codec_for(layout), batch).nested_row_splits  # type: ignore[union-attr]
    levels = [Level(each.astype(np.int64, copy=False)) for each in splits]
    levels[0] = Level(levels[0].offsets, cells.levels[0].nulls)
    if spec.inner_shape:
        size = math.prod(size or 0 for size in spec.inner_shape)
        levels.append(Level(access.uniform_offsets(splits[-1].item(-1), size)))
    return Cells(levels, cells.elements)


def _descend(array: pa.Array, levels: list[Level]) -> pa.Array:
    while is_list_like((array := access.plain_array(array)).type):
        array = _descend_once(array, levels)
    return array


def _descend_once(array: pa.Array, levels: list[Level]) -> pa.Array:
    offsets, items = access.list_parts(array)
    levels.append(Level(offsets, access.null_mask(array) if array.null_count else None))
    return items
