"""Generic sparse tensors: a column of values, and one of indices for each dimension."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.conversion.codecs import elements, shapes
from tfxio_lite.conversion.examples.cells import Cell, join_arrays
from tfxio_lite.errors import DataError, LimitError, SpecMismatchError
from tfxio_lite.limits import MAX_PADDED_ELEMENTS
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.tensors.dtypes import storage_type
from tfxio_lite.tensors.specs import Spec
from tfxio_lite.tensors.values import Dense, SparseArray, row_of, splits_of

_INT64 = pa.int64()


class SparseCodec:
    value_types = (SparseArray,)

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._spec = layout.spec
        self._sizes = [-1 if size is None else size for size in layout.spec.shape[1:]]
        self._element_type = storage_type(layout.spec.dtype)
        self._list_type = pa.large_list(self._element_type)

    def column_types(self) -> list[pa.DataType]:
        return [self._list_type] + [shapes.INDEX_COLUMN_TYPE] * (len(self.layout.columns) - 1)

    def encode(self, value: SparseArray) -> list[pa.Array]:
        offsets, coordinates, values = sorted_entries(value, self._spec)
        columns = self._columns(offsets, coordinates, values, None)
        if self.layout.shape_column:
            sizes = np.maximum(value.dense_shape[1:], self._sizes)
            columns.append(shapes.encode_shapes(np.tile(sizes, (len(offsets) - 1, 1))))
        return columns

    def encode_cells(self, cells: Sequence[Cell]) -> list[pa.Array]:
        value, row_shapes, nulls = stack_cells(cells, self._spec)
        columns = self._columns(*sorted_entries(value, self._spec), nulls)
        if self.layout.shape_column:
            columns.append(shapes.encode_shapes(row_shapes, nulls))
        return columns

    def _columns(
        self, offsets: np.ndarray, coordinates: np.ndarray, values: Dense, nulls: np.ndarray | None
    ) -> list[pa.Array]:
        encoded = elements.encode(values, self._element_type)
        return [access.large_list(self._list_type, offsets, encoded, nulls)] + [
            access.large_list(
                shapes.INDEX_COLUMN_TYPE, offsets, elements.encode(axis, _INT64), nulls
            )
            for axis in coordinates
        ]

    def decode(self, columns: Sequence[pa.Array]) -> SparseArray:
        offsets, items = access.list_parts(columns[0])
        values = elements.decode(items, self._spec.dtype, (offsets,))
        indices = new_indices(offsets, len(self._spec.shape))
        rows = indices[:, 0]
        if not self._sizes:
            return SparseArray(indices, values, np.array([len(offsets) - 1], np.int64))
        row_shapes = None
        if self.layout.shape_column:
            row_shapes = shapes.decode_shapes(columns[-1], self._spec.shape)
        for axis, name in enumerate(self.layout.indices):
            own_offsets, items = access.list_parts(columns[axis + 1])
            if own_offsets.tobytes() != offsets.tobytes():
                raise DataError(
                    f"{name!r} and {self.layout.values[0]!r} differ in length. Each value needs "
                    "one index in every index column.",
                    row=int((own_offsets != offsets).argmax()) - 1,
                )
            coordinates = elements.decode_integers(items, (offsets,))
            sizes = self._sizes[axis] if row_shapes is None else row_shapes[rows, axis]
            _require_inside(coordinates, sizes, axis + 1, rows)
            indices[:, axis + 1] = coordinates
        batch_sizes = self._sizes
        if row_shapes is not None and len(row_shapes):
            unknown = (row_shapes < 0).any(axis=0)
            batch_sizes = np.where(unknown, -1, row_shapes.max(axis=0)).tolist()
        elif row_shapes is not None:
            batch_sizes = [max(size, 0) for size in self._sizes]
        return SparseArray(indices, values, np.array([len(offsets) - 1, *batch_sizes], np.int64))


def new_indices(offsets: np.ndarray, rank: int) -> np.ndarray:
    """Return `[entries, rank]` indices with the rows filled in, aligned for TensorFlow."""
    count = offsets.item(-1)
    indices: np.ndarray = np.ndarray((count, rank), np.int64, pa.allocate_buffer(count * rank * 8))
    # Count the rows that have ended by each entry. On short rows, `repeat` takes twice as long.
    np.add.accumulate(np.bincount(offsets[1:])[:count], out=indices[:, 0])
    return indices


def checked_sizes(value: SparseArray, spec: Spec) -> list[int]:
    """Check all of a sparse value but its entries. Return the sizes that those must lie within."""
    _require_well_formed(value)
    shapes.require_shape(value.shape, spec.shape)
    sizes = [
        size if declared is None else declared
        for size, declared in zip(value.dense_shape.tolist(), spec.shape, strict=True)
    ]
    if sizes[0] < 0:
        raise DataError("the first size of its dense_shape must be the number of rows, not -1.")
    if sizes[0] > MAX_PADDED_ELEMENTS:
        raise LimitError(
            f"its dense_shape has {sizes[0]:,} rows, past the limit of {MAX_PADDED_ELEMENTS:,} for "
            "one batch. The first dimension is the batch's; move a large one after it."
        )
    return sizes


def sorted_entries(value: SparseArray, spec: Spec) -> tuple[np.ndarray, np.ndarray, Dense]:
    """Check a sparse value. Return row offsets, then coordinates and values in row-major order."""
    sizes = checked_sizes(value, spec)
    coordinates, values = np.ascontiguousarray(value.indices.T), value.values
    for axis, size in enumerate(sizes):
        _require_inside(coordinates[axis], size, axis, coordinates[0])
    if not _is_row_major(coordinates):
        order = np.lexsort(coordinates[::-1])
        coordinates, values = np.take(coordinates, order, axis=1), values[order]
    offsets = splits_of(np.bincount(coordinates[0], minlength=sizes[0]))
    return offsets, coordinates[1:], elements.cast(values, spec.dtype, (offsets,))


def stack_cells(
    cells: Sequence[Cell], spec: Spec
) -> tuple[SparseArray, np.ndarray, np.ndarray | None]:
    """Return sparse cells as one value, with each row's shape and the mask of null rows."""
    rank = len(spec.shape) - 1
    declared = np.array([-1 if size is None else size for size in spec.shape[1:]], np.int64)
    nulls = None
    if set(map(type, cells)) != {SparseArray}:
        nulls = np.array([cell is None for cell in cells], bool)
        empty = SparseArray(np.empty((0, rank), np.int64), np.empty(0, spec.dtype), declared)
        cells = [empty if cell is None else cell for cell in cells]
        if set(map(type, cells)) - {SparseArray}:
            raise SpecMismatchError(
                "a sparse cell needs `indices`, `values` and `dense_shape`. Pass a SparseTensor "
                "or tl.SparseArray without the batch dimension."
            )
    indices, values, sizes = zip(*cells, strict=True) if cells else ((), (), ())
    counts = [array.size for array in values]
    is_well_formed = (
        [array.shape for array in indices] == [(count, rank) for count in counts]
        and {array.ndim for array in values} <= {1}
        and {array.shape for array in sizes} <= {(rank,)}
    )
    if not is_well_formed:
        raise SpecMismatchError(
            f"a cell of {spec} needs indices of shape [n, {rank}], n values and {rank} sizes, "
            "without the batch dimension."
        )
    offsets = splits_of(counts)
    stacked = new_indices(offsets, rank + 1)
    row_shapes = np.empty((0, rank), np.int64)
    if cells:
        stacked[:, 1:] = join_arrays(indices, elements.INT64).reshape((len(stacked), rank))
        row_shapes = np.asarray(join_arrays(sizes, elements.INT64)).reshape(len(cells), rank)
    wrong = ((row_shapes != declared) & (declared >= 0) & (row_shapes != -1)) | (row_shapes < -1)
    if wrong.any():
        found = row_shapes[row_of(int(wrong.argmax()), [access.uniform_offsets(len(cells), rank)])]
        raise SpecMismatchError(
            f"its dense_shape is {found.tolist()}, but the spec says {list(spec.shape[1:])}. Leave "
            "a size that varies as None."
        )
    row_shapes = np.maximum(row_shapes, declared)
    for axis in np.flatnonzero(declared < 0).tolist():
        _require_inside(
            stacked[:, axis + 1], row_shapes[stacked[:, 0], axis], axis + 1, stacked[:, 0]
        )
    value = SparseArray(
        stacked, join_arrays(values, spec.dtype), np.array([len(cells), *declared], np.int64)
    )
    return value, row_shapes, nulls


def _require_well_formed(value: SparseArray) -> None:
    indices, values, dense_shape = value
    if (
        values.ndim != 1
        or dense_shape.ndim != 1
        or indices.shape != (len(values), len(dense_shape))
    ):
        raise SpecMismatchError(
            f"its indices, values and dense_shape have shapes {indices.shape}, {values.shape} and "
            f"{dense_shape.shape}. They must be [n, rank], [n] and [rank]."
        )
    if min(dense_shape.tolist(), default=0) < -1:
        raise DataError(f"its dense_shape {dense_shape.tolist()} is negative. Use -1 for unknown.")


def _require_inside(
    coordinates: np.ndarray, sizes: int | np.ndarray, axis: int, rows: np.ndarray
) -> None:
    """Refuse an index outside its size, which is one number or one for each entry."""
    # Read as unsigned, a negative index is huge and an unknown size of -1 admits every other.
    if isinstance(sizes, int):
        limits: np.uint64 | np.ndarray = np.uint64(sizes if sizes >= 0 else 2**63)
        if not len(coordinates) or np.maximum.reduce(coordinates.view(np.uint64)) < limits:
            return
    else:
        limits = np.minimum(sizes.view(np.uint64), np.uint64(2**63))
    outside = coordinates.view(np.uint64) >= limits
    if outside.any():
        entry = int(outside.argmax())
        size = sizes if isinstance(sizes, int) else sizes[entry]
        raise DataError(
            f"index {coordinates[entry]} lies outside dimension {axis}, whose size is {size}. "
            "Correct the index or the dense shape.",
            row=rows[entry],
        )


def _is_row_major(coordinates: np.ndarray) -> bool:
    in_order = coordinates[-1, 1:] >= coordinates[-1, :-1]
    for axis in coordinates[-2::-1]:
        in_order &= axis[1:] == axis[:-1]
        in_order |= axis[1:] > axis[:-1]
    return np.count_nonzero(in_order) == len(in_order)
