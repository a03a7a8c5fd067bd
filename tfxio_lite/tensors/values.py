"""Batched values outside TensorFlow: dense arrays, `RaggedArray` and `SparseArray`."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfxio_lite.tensors.specs import DenseSpec, RaggedSpec, Shape, SparseSpec, Spec
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.typing import Tensor


class RaggedArray(NamedTuple):
    """Rows of varying length: row `i` is `values[row_splits[i]:row_splits[i + 1]]`.

    Args:
        values: an array or, for each further ragged dimension, another `RaggedArray`.
        row_splits: where each row begins in `values`, and then where the last one ends.
        uniform_row_length: the length of every row, if it is fixed.

    >>> RaggedArray(np.array([1, 2, 3]), np.array([0, 2, 2, 3])).to_list()
    [[1, 2], [], [3]]
    """

    values: Any
    row_splits: Any
    uniform_row_length: int | None = None

    @property
    def flat_values(self) -> Any:
        """The array below all ragged dimensions."""
        return self.values.flat_values if isinstance(self.values, RaggedArray) else self.values

    @property
    def nested_row_splits(self) -> tuple[Any, ...]:
        """The row splits of each ragged dimension, from the outermost."""
        inner = self.values.nested_row_splits if isinstance(self.values, RaggedArray) else ()
        return (self.row_splits, *inner)

    @property
    def ragged_rank(self) -> int:
        """How many dimensions have row splits."""
        return len(self.nested_row_splits)

    @property
    def dtype(self) -> Any:
        """The type of the elements."""
        return self.flat_values.dtype

    @property
    def shape(self) -> Shape:
        """The sizes, with None for each dimension whose length varies."""
        return (len(self.row_splits) - 1, self.uniform_row_length, *self.values.shape[1:])

    def to_list(self) -> list[Any]:
        """Return the rows as nested Python lists."""
        values = self.values
        items = values.to_list() if isinstance(values, RaggedArray) else values.tolist()
        splits = self.row_splits.tolist()
        return [items[start:stop] for start, stop in itertools.pairwise(splits)]


class SparseArray(NamedTuple):
    """A sparse tensor in coordinate form: `values[i]` lies at `indices[i]`.

    Args:
        indices: a matrix with a row of coordinates for each value.
        values: a vector of the elements that are present.
        dense_shape: a vector of the sizes.

    >>> SparseArray(np.array([[0, 3]]), np.array([1.5]), np.array([2, 10])).shape
    (2, 10)
    """

    indices: Any
    values: Any
    dense_shape: Any

    @property
    def dtype(self) -> Any:
        """The type of the elements."""
        return self.values.dtype

    @property
    def shape(self) -> Shape:
        """The dense shape, with None for a size that is not known."""
        return tuple(None if size < 0 else int(size) for size in self.dense_shape)


Dense = np.ndarray | ByteStrings
Value = Dense | RaggedArray | SparseArray


def spec_of(value: Value) -> Spec:
    """Return the tightest spec of a value, with the batch size left open."""
    shape = (None, *value.shape[1:])
    if isinstance(value, RaggedArray):
        return RaggedSpec(shape, value.dtype, value.ragged_rank, value.row_splits.dtype)
    kind = SparseSpec if isinstance(value, SparseArray) else DenseSpec
    return kind(shape, value.dtype)


def nest_ragged(
    flat_values: Dense, nested_splits: Sequence[np.ndarray], shape: Shape
) -> RaggedArray:
    """Build a ragged value. A static size in `shape` marks a uniform partition."""
    value: Any = flat_values
    for axis in range(len(nested_splits), 0, -1):
        value = RaggedArray(value, nested_splits[axis - 1], shape[axis])
    return value


def map_arrays(
    value: Value, on_values: Callable[[Dense], Tensor], on_indices: Callable[[np.ndarray], Tensor]
) -> Any:
    """Rebuild a value from its converted element and index arrays."""
    if isinstance(value, RaggedArray):
        inner = map_arrays(value.values, on_values, on_indices)
        return RaggedArray(inner, on_indices(value.row_splits), value.uniform_row_length)
    if isinstance(value, SparseArray):
        indices, shape = on_indices(value.indices), on_indices(value.dense_shape)
        return SparseArray(indices, on_values(value.values), shape)
    return on_values(value)


def concatenate(parts: Sequence[Any]) -> Dense:
    """Join dense values along their first axis."""
    if isinstance(parts[0], ByteStrings):
        return ByteStrings.concatenate(parts)
    return np.concatenate(parts)


def splits_of(lengths: np.ndarray | Sequence[int]) -> np.ndarray:
    """Return the int64 row splits of rows with these lengths."""
    splits = np.empty(len(lengths) + 1, np.int64)
    splits[0], splits[1:] = 0, lengths
    return np.add.accumulate(splits, out=splits)


def row_of(position: int, nested_splits: Sequence[np.ndarray]) -> int:
    """Return the outermost row that holds the item at `position` below the last splits."""
    for splits in reversed(nested_splits):
        position = int(np.searchsorted(splits, position, side="right")) - 1
    return position
