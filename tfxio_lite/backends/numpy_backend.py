"""NumPy arrays, and any object with the attributes of a ragged or sparse tensor."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tfxio_lite.arrow.objects import is_scipy_matrix
from tfxio_lite.errors import SpecMismatchError
from tfxio_lite.tensors.casting import cast_exactly
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import Dense, RaggedArray, SparseArray, Value, map_arrays

_INT64 = np.dtype(np.int64)


def wrap(value: Value) -> Value:
    """Return writable arrays that share no memory with anything else."""
    return map_arrays(value, own_array, np.array)


def own_array(array: Dense) -> np.ndarray:
    return array.to_objects() if isinstance(array, ByteStrings) else array.copy()


def unwrap(value: object, unwrap_part: Callable[[object], Any]) -> Value:
    """Copy a value. `unwrap_part` reads its arrays, which may be any framework's."""
    if isinstance(value, (np.ndarray, np.generic)):
        return _own_copy(value)
    if isinstance(value, ByteStrings):
        return value
    if is_scipy_matrix(value):
        return _from_scipy(value)
    if hasattr(value, "row_splits") and hasattr(value, "values"):
        splits = unwrap_part(value.row_splits)
        splits = splits if splits.dtype == np.int32 else _index_array(splits)
        uniform = value.uniform_row_length if isinstance(value, RaggedArray) else None
        return RaggedArray(unwrap_part(value.values), splits, uniform)
    if hasattr(value, "indices") and hasattr(value, "values") and hasattr(value, "dense_shape"):
        shape = _index_array(unwrap_part(value.dense_shape))
        indices = _index_array(unwrap_part(value.indices))
        if indices.ndim == 1 and (shape.size == 1 or not indices.size):
            indices = indices.reshape(len(indices), shape.size)
        return SparseArray(indices, unwrap_part(value.values), shape)
    if isinstance(value, (list, tuple, bytes, str)):
        return _python_array(value)
    if isinstance(value, (int, float, complex)) or hasattr(value, "__array__"):
        if _has_nulls(value):
            raise SpecMismatchError("it holds nulls, which a tensor cannot. Fill or drop them.")
        return _own_copy(np.asarray(value))
    raise SpecMismatchError(
        f"a {type(value).__name__} is not a tensor. Pass a list, an array, a tensor, or an object "
        "with `values` and `row_splits`, or with `indices`, `values` and `dense_shape`."
    )


def _from_scipy(matrix: Any) -> SparseArray:
    """Return its entries in row-major order. As in SciPy, those at one place add up."""
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()
    axes = np.array(getattr(entries, "coords", None) or (entries.row, entries.col), np.int64)
    order = np.lexsort(axes[::-1])
    return SparseArray(axes.T[order], entries.data[order], np.array(entries.shape, np.int64))


def _has_nulls(column: object) -> bool:
    """NumPy would turn these Arrow, Polars and pandas columns into floats with NaNs."""
    count = getattr(column, "null_count", 0)
    if callable(count):
        return bool(np.any(count()))
    is_whole = getattr(getattr(column, "dtype", None), "kind", None) in ("b", "i", "u")
    return bool(count or (is_whole and getattr(column, "hasnans", False)))


def _own_copy(array: np.ndarray | np.generic) -> np.ndarray:
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        raise SpecMismatchError("a masked array has no tensor form. Call its `filled` method.")
    return np.array(
        array, array.dtype.newbyteorder("=") if not array.dtype.isnative else None, order="C"
    )


def _python_array(value: object) -> np.ndarray:
    """Keep Python's own objects unless NumPy can hold all of them as they are."""
    objects = np.array(value, object)
    types = set(map(type, objects.reshape(-1)))
    if len(types) == 1 and not issubclass(types.pop(), (bytes, str, list, tuple, float)):
        typed = np.array(value)
        if typed.tolist() == objects.tolist():
            return typed
    return objects


def _index_array(array: np.ndarray) -> np.ndarray:
    try:
        return np.asarray(cast_exactly(array, _INT64))
    except SpecMismatchError as error:
        raise error.located(row=None, problem=f"an index or size: {error.problem}") from None
