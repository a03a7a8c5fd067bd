"""Specs of batched tensors. They mirror TensorFlow's three TypeSpecs without importing it."""

import dataclasses
import math
from typing import Self

import numpy as np

from tfxio_lite.errors import ArgumentError, LimitError, whole_number
from tfxio_lite.limits import MAX_NESTING
from tfxio_lite.tensors.dtypes import as_dtype, dtype_name
from tfxio_lite.typing import DTypeLike, ShapeLike

Shape = tuple[int | None, ...]

# NumPy refuses a shape whose byte count overflows, even for an array with no elements.
_MAX_ROW_ELEMENTS = 1 << 40


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class Spec:
    """A shape, whose first size is the batch's and where None is open, and a dtype."""

    shape: Shape
    dtype: np.dtype

    def __init__(self, shape: ShapeLike, dtype: DTypeLike) -> None:
        try:
            given = tuple(shape)
        except (TypeError, ValueError):
            raise ArgumentError(
                f"A spec needs a known rank, such as [None, 3], but its shape is {shape}."
            ) from None
        if len(given) > MAX_NESTING:
            raise LimitError(f"rank {len(given)} is past the limit of {MAX_NESTING}; reshape it.")
        sizes = tuple(None if n is None else whole_number("A size", n, 0) for n in given)
        self._require_addressable(sizes)
        object.__setattr__(self, "shape", sizes)
        object.__setattr__(self, "dtype", as_dtype(dtype))

    def _require_addressable(self, sizes: Shape) -> None:
        if math.prod(size or 1 for size in sizes[1:]) > _MAX_ROW_ELEMENTS:
            raise LimitError(
                f"a row of shape {list(sizes[1:])} is past the limit of {_MAX_ROW_ELEMENTS:,} "
                "elements. Use a sparse tensor."
            )

    def with_shape(self, shape: Shape) -> Self:
        """Return the same spec with another shape.

        Args:
            shape: the sizes, with None where they vary.
        """
        return dataclasses.replace(self, shape=shape)

    def _arguments(self) -> str:
        return f"{list(self.shape)}, {dtype_name(self.dtype)!r}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._arguments()})"


class DenseSpec(Spec):
    """A dense tensor.

    Args:
        shape: the sizes, with the batch's first, and None where they vary.
        dtype: the type of the elements, such as "int64" or a NumPy or TensorFlow dtype.

    Raises:
        ArgumentError: the shape or the dtype is not valid.

    >>> DenseSpec([None, 28, 28], "uint8")
    DenseSpec([None, 28, 28], 'uint8')
    """


class SparseSpec(Spec):
    """A sparse tensor. At rank 2 it is varlen, unless named in `generic_sparse_tensor_names`.

    Args:
        shape: the dense shape, with the batch's size first, and None where sizes vary.
        dtype: the type of the elements, such as "int64" or a NumPy or TensorFlow dtype.

    Raises:
        ArgumentError: the shape or the dtype is not valid.

    >>> SparseSpec([None, 100, 100], "float32").shape
    (None, 100, 100)
    """

    def _require_addressable(self, sizes: Shape) -> None:
        if any(size is not None and size >= 2**63 for size in sizes):
            raise LimitError(f"the shape {list(sizes)} has a size past int64. Leave it as None.")


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class RaggedSpec(Spec):
    """A ragged tensor.

    Args:
        shape: the sizes, with the batch's first, and None where they vary.
        dtype: the type of the elements, such as "int64" or a NumPy or TensorFlow dtype.
        ragged_rank: how many dimensions have row splits. By default, all up to the last open size.
        row_splits_dtype: "int64" or "int32".

    Raises:
        ArgumentError: one of these is not valid, or the shape is too short for `ragged_rank`.

    >>> RaggedSpec([None, None, 2], "int32").ragged_rank
    1
    """

    ragged_rank: int
    row_splits_dtype: np.dtype

    def __init__(
        self,
        shape: ShapeLike,
        dtype: DTypeLike,
        ragged_rank: int | None = None,
        row_splits_dtype: DTypeLike = "int64",
    ) -> None:
        super().__init__(shape, dtype)
        if ragged_rank is None:
            ragged_rank = max([1, *(axis for axis, n in enumerate(self.shape) if n is None)])
        if whole_number("ragged_rank", ragged_rank, 0) >= len(self.shape):
            raise ArgumentError(f"ragged_rank {ragged_rank} needs more dimensions than {shape}.")
        splits_dtype = as_dtype(row_splits_dtype)
        if splits_dtype.name not in ("int32", "int64"):
            raise ArgumentError(f"row_splits_dtype must be int32 or int64, not {splits_dtype}.")
        object.__setattr__(self, "ragged_rank", int(ragged_rank))
        object.__setattr__(self, "row_splits_dtype", splits_dtype)

    @property
    def inner_shape(self) -> Shape:
        """The dense dimensions below the last row partition."""
        return self.shape[self.ragged_rank + 1 :]

    def _arguments(self) -> str:
        narrow = ", row_splits_dtype='int32'" if self.row_splits_dtype == np.int32 else ""
        return f"{super()._arguments()}, ragged_rank={self.ragged_rank}{narrow}"
