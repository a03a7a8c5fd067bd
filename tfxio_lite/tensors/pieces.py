"""A block of rows, cut into batches without copying its elements.

Each array of a tensor becomes one `Piece`. Python and tf.data then make a batch by slicing every
piece, which is far cheaper than converting each batch on its own.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from tfxio_lite.tensors.specs import DenseSpec, RaggedSpec, SparseSpec, Spec
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import (
    Dense,
    RaggedArray,
    SparseArray,
    Value,
    concatenate,
    nest_ragged,
    splits_of,
)


class Piece(NamedTuple):
    """Batch `i` is `array[bounds[i]:bounds[i + 1]]`, reshaped to `shapes[i]` if given."""

    array: Dense
    bounds: np.ndarray
    shapes: np.ndarray | None = None

    def copy(self) -> "Piece":
        """Strings need no copy, since nothing writes to them."""
        return (
            self if isinstance(self.array, ByteStrings) else self._replace(array=self.array.copy())
        )


def each_batch(pieces: Sequence[Piece]) -> list[Iterator[Dense]]:
    """Return each piece's batches. No Python code runs for a batch of a plain NumPy array."""
    slices: dict[int, list[slice]] = {}  # Dense tensors share their bounds.
    batches: list[Iterator[Dense]] = []
    for array, bounds, shapes in pieces:
        if id(bounds) not in slices:
            edges = bounds.tolist()
            slices[id(bounds)] = [*map(slice, edges, edges[1:])]
        parts = cast("Iterator[Dense]", map(array.__getitem__, slices[id(bounds)]))
        batches.append(parts if shapes is None else map(_reshaped, parts, shapes.tolist()))
    return batches


def _reshaped(part: Dense, shape: list[int]) -> Dense:
    return part.reshape(tuple(shape))


def piece_specs(spec: Spec) -> list[DenseSpec]:
    """Return the spec of each array of a batch, in the order of `cut` and `join`."""
    if isinstance(spec, RaggedSpec):
        splits = DenseSpec([None], spec.row_splits_dtype)
        return [DenseSpec([None, *spec.inner_shape], spec.dtype), *[splits] * spec.ragged_rank]
    if isinstance(spec, SparseSpec):
        rank = len(spec.shape)
        indices, shape = DenseSpec([None, rank], "int64"), DenseSpec([rank], "int64")
        return [indices, DenseSpec([None], spec.dtype), shape]
    return [DenseSpec(spec.shape, spec.dtype)]


def assemble(spec: Spec, arrays: Sequence[Any]) -> Value:
    """Build a value from the arrays that `piece_specs` describes."""
    if isinstance(spec, RaggedSpec):
        return nest_ragged(arrays[0], arrays[1:], spec.shape)
    return SparseArray(*arrays) if isinstance(spec, SparseSpec) else arrays[0]


def cut(value: Value, bounds: np.ndarray, *, fit_width: bool = False) -> list[Piece]:
    """Cut a value at the row `bounds`. A sparse value's indices are rewritten in place.

    `fit_width` makes each batch of a varlen tensor as wide as its own longest row.
    """
    if isinstance(value, SparseArray):
        return _cut_sparse(value, bounds, fit_width)
    partitions = []
    while isinstance(value, RaggedArray):
        splits, counts = value.row_splits, np.diff(bounds) + 1
        # Neighbouring batches share a split, and each batch's splits restart at 0.
        packed = np.insert(splits, bounds[1:-1], splits[bounds[1:-1]])
        packed -= np.repeat(splits[bounds[:-1]], counts)
        partitions.append(Piece(packed, splits_of(counts)))
        value, bounds = value.values, splits[bounds].astype(np.int64)
    return [Piece(value, bounds), *partitions]


def _cut_sparse(value: SparseArray, bounds: np.ndarray, fit_width: bool) -> list[Piece]:
    indices = value.indices
    entries = np.searchsorted(indices[:, 0], bounds)
    counts = np.diff(entries)
    shapes = np.tile(value.dense_shape, (len(counts), 1))
    shapes[:, 0] = np.diff(bounds)
    if fit_width and len(indices):
        filled = counts > 0
        shapes[:, 1] = 0
        shapes[filled, 1] = np.maximum.reduceat(indices[:, 1], entries[:-1][filled]) + 1
    indices[:, 0] -= np.repeat(bounds[:-1], counts)
    shape_bounds = np.arange(len(bounds)) * shapes.shape[1]
    return [
        Piece(indices, entries),
        Piece(value.values, entries),
        Piece(shapes.reshape(-1), shape_bounds),
    ]


def join(spec: Spec, batches: Sequence[Any]) -> list[Piece]:
    """Pack dense or sparse batches whose shapes differ, so that they had to be made apart."""
    if isinstance(spec, SparseSpec):
        return [_joined(arrays) for arrays in zip(*batches, strict=True)]
    if None not in spec.shape[1:]:
        return [_joined(batches)]
    flat = _joined([batch.reshape(-1) for batch in batches])
    return [flat._replace(shapes=np.array([batch.shape for batch in batches], np.int64))]


def _joined(arrays: Sequence[Dense]) -> Piece:
    return Piece(concatenate(arrays), splits_of([len(array) for array in arrays]))
