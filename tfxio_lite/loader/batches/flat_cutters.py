"""The usual kinds of tensor, cut straight from gathered columns.

A cutter gives None for anything that is not exactly as declared. The tensor's codec then converts
it, or words the error.
"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.gather import Flat
from tfxio_lite.kernels import batches as kernels
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.tensors.dtypes import STRING
from tfxio_lite.tensors.pieces import Piece
from tfxio_lite.tensors.specs import RaggedSpec, Shape
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import Dense

# Takes a tensor's columns, and the row at which each batch begins.
FlatCutter = Callable[[Sequence[Flat], np.ndarray], list[Piece] | None]


def flat_cutter(layout: Layout, dtypes: Sequence[np.dtype | None]) -> FlatCutter | None:
    """Return the cutter, if the tensor has one. `dtypes` are its columns', with None for text."""
    spec, values_dtype = layout.spec, STRING if dtypes[0] is None else dtypes[0]
    is_nested = len(layout.values) > 1 or layout.partitions or layout.inner_lists
    if is_nested or layout.shape_column or values_dtype != spec.dtype:
        return None
    if layout.kind == "dense":
        row_shape = tuple(size or 0 for size in spec.shape[1:])
        return (
            functools.partial(_dense, math.prod(row_shape), row_shape) if all(row_shape) else None
        )
    if isinstance(spec, RaggedSpec):
        return _ragged if spec.shape == (None, None) and spec.row_splits_dtype == np.int64 else None
    if any(dtype is None or dtype != np.int64 for dtype in dtypes[1:]):
        return None
    return functools.partial(_sparse, spec.shape, layout.kind == "varlen")


def _dense(
    size: int, row_shape: tuple[int, ...], columns: Sequence[Flat], bounds: np.ndarray
) -> list[Piece] | None:
    (column,) = columns
    if column.row_size != size:  # A null row is empty.
        return None
    values = _values(column)
    return [Piece(values.reshape((bounds[-1], *row_shape)) if row_shape else values, bounds)]


def _ragged(columns: Sequence[Flat], bounds: np.ndarray) -> list[Piece] | None:
    (column,) = columns
    offsets = column.row_offsets(bounds.item(-1))
    splits = access.aligned_empty((len(offsets) + len(bounds) - 2,))
    if not kernels.restart_splits(offsets, bounds, splits):
        return None
    return [
        Piece(_values(column), offsets[bounds]),
        Piece(splits, bounds + np.arange(len(bounds))),
    ]


def _sparse(
    shape: Shape, is_varlen: bool, columns: Sequence[Flat], bounds: np.ndarray
) -> list[Piece] | None:
    rows, rank, values = bounds.item(-1), len(shape), _values(columns[0])
    offsets = columns[0].row_offsets(rows)
    sizes = [-1 if size is None else size for size in shape]
    indices, longest = (
        access.aligned_empty((len(values), rank)),
        np.empty(len(bounds) - 1, np.int64),
    )
    if not kernels.number_entries(offsets, bounds, is_varlen, indices, longest):
        return None
    for axis, column in enumerate(columns[1:], 1):
        own = column.row_offsets(rows)
        if own is not offsets and not np.array_equal(own, offsets):
            return None
        if not kernels.place_coordinates(column.elements, axis, sizes[axis], indices):
            return None
    shapes = np.empty((len(longest), rank), np.int64)
    shapes[:], shapes[:, 0] = sizes, bounds[1:] - bounds[:-1]
    if is_varlen and sizes[1] < 0:
        shapes[:, 1] = longest
    elif is_varlen and longest.max() > sizes[1]:
        return None
    entries = offsets[bounds]
    return [
        Piece(indices, entries),
        Piece(values, entries),
        Piece(shapes.reshape(-1), np.arange(0, shapes.size + 1, rank)),
    ]


def _values(column: Flat) -> Dense:
    elements = column.elements
    return ByteStrings(elements) if isinstance(elements, pa.Array) else elements
