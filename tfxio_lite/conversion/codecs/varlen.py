"""Varlen sparse tensors: rank 2 and left-aligned, so one `large_list` implies the indices."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.conversion.codecs import elements
from tfxio_lite.conversion.codecs.sparse import (
    checked_sizes,
    new_indices,
    sorted_entries,
    stack_cells,
)
from tfxio_lite.conversion.examples.cells import Cell, empty_where_null, flatten_cells
from tfxio_lite.errors import DataError
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.tensors.dtypes import storage_type
from tfxio_lite.tensors.specs import RaggedSpec
from tfxio_lite.tensors.values import Dense, SparseArray, row_of, splits_of

_SCALAR_TYPES = (int, float, complex, bytes, str, np.generic)


class VarlenCodec:
    value_types = (SparseArray,)

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._spec = layout.spec
        self._element_type = storage_type(layout.spec.dtype)
        self._list_type = pa.large_list(self._element_type)

    def column_types(self) -> list[pa.DataType]:
        return [self._list_type]

    def encode(self, value: SparseArray) -> list[pa.Array]:
        return [self._column(*self._left_aligned(value), None)]

    def encode_cells(self, cells: Sequence[Cell]) -> list[pa.Array]:
        """A cell is a sparse vector, a list of its values, or a lone value."""
        types = set(map(type, cells))
        if SparseArray in types:
            value, _, nulls = stack_cells([self._as_sparse(cell) for cell in cells], self._spec)
            return [self._column(*self._left_aligned(value), nulls)]
        if any(issubclass(cell_type, _SCALAR_TYPES) for cell_type in types):
            cells = [(cell,) if isinstance(cell, _SCALAR_TYPES) else cell for cell in cells]
        cells, nulls = empty_where_null(cells)
        (offsets,), values = flatten_cells(cells, RaggedSpec([None, None], self._spec.dtype))
        self._width(offsets)
        return [self._column(offsets, values, nulls)]

    def _as_sparse(self, cell: Cell) -> SparseArray | None:
        if cell is None or isinstance(cell, SparseArray):
            return cell
        values = self.decode(self.encode_cells([cell])).values
        plain = values if isinstance(values, np.ndarray) else values.to_objects()
        return SparseArray(np.arange(len(values))[:, None], plain, np.array([-1], np.int64))

    def _left_aligned(self, value: SparseArray) -> tuple[np.ndarray, Dense]:
        offsets = _offsets_if_left_aligned(value.indices, *checked_sizes(value, self._spec))
        if offsets is not None:
            return offsets, elements.cast(value.values, self._spec.dtype, (offsets,))
        offsets, (columns,), values = sorted_entries(value, self._spec)
        misplaced = columns != _indices(offsets)[:, 1]
        if misplaced.any():
            entry = int(misplaced.argmax())
            raise DataError(
                f"an entry at index {columns[entry]} is repeated or follows a gap, but a varlen "
                "tensor's rows are left-aligned. To keep its indices, name the tensor in "
                "`generic_sparse_tensor_names`.",
                row=row_of(entry, [offsets]),
            )
        return offsets, values

    def _column(self, offsets: np.ndarray, values: Dense, nulls: np.ndarray | None) -> pa.Array:
        encoded = elements.encode(values, self._element_type)
        return access.large_list(self._list_type, offsets, encoded, nulls)

    def decode(self, columns: Sequence[pa.Array]) -> SparseArray:
        offsets, items = access.list_parts(columns[0])
        values = elements.decode(items, self._spec.dtype, (offsets,))
        dense_shape = np.array([len(offsets) - 1, self._width(offsets)], np.int64)
        return SparseArray(_indices(offsets), values, dense_shape)

    def _width(self, offsets: np.ndarray) -> int:
        lengths = offsets[1:] - offsets[:-1]
        longest, declared = int(lengths.max(initial=0)), self._spec.shape[1]
        if declared is not None and longest > declared:
            raise DataError(
                f"it has {longest} values, but the spec's width is {declared}. Leave it as None.",
                row=int(lengths.argmax()),
            )
        return longest if declared is None else declared


def _indices(offsets: np.ndarray) -> np.ndarray:
    """Return each value's row, and its position within that."""
    indices = new_indices(offsets, 2)
    np.subtract(np.arange(len(indices)), offsets[indices[:, 0]], indices[:, 1])
    return indices


def _offsets_if_left_aligned(indices: np.ndarray, height: int, width: int) -> np.ndarray | None:
    """Return the row offsets of indices that are inside these sizes, in order and without gaps."""
    rows, columns = np.ascontiguousarray(indices.T)
    if not len(rows) or rows.item(0) < 0 or rows.item(-1) >= height:
        return None
    if np.count_nonzero(rows[1:] < rows[:-1]) or 0 <= width <= columns.max():
        return None
    offsets = splits_of(np.bincount(rows, minlength=height))
    positions = np.arange(len(rows)) - offsets.take(rows)
    return None if np.count_nonzero(positions != columns) else offsets
