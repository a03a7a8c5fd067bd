"""JAX arrays. Strings, which JAX lacks, stay NumPy object arrays."""

import jax
import numpy as np

from tfxio_lite.errors import SpecMismatchError
from tfxio_lite.tensors.casting import cast_exactly
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import Dense, Value, map_arrays
from tfxio_lite.typing import Tensor

_REMEDY = "Call jax.config.update('jax_enable_x64', True), or read with framework='numpy' and cast."


def wrap(value: Value) -> Tensor:
    return map_arrays(value, _elements, _indices)


def _elements(array: Dense) -> jax.Array | np.ndarray:
    if isinstance(array, ByteStrings):
        return array.to_objects()
    _refuse_narrowing(array.dtype)
    return jax.numpy.array(array)


def _indices(array: np.ndarray) -> jax.Array:
    """Splits and indices take JAX's index type, provided that every one of them fits."""
    try:
        return jax.numpy.array(cast_exactly(array, jax.dtypes.canonicalize_dtype(array.dtype)))
    except SpecMismatchError:
        raise SpecMismatchError(f"an index or size does not fit JAX's int32. {_REMEDY}") from None


def _refuse_narrowing(dtype: np.dtype) -> None:
    narrowed = jax.dtypes.canonicalize_dtype(dtype)
    if narrowed != dtype:
        raise SpecMismatchError(f"JAX would turn {dtype} into {narrowed}. {_REMEDY}")


def unwrap(array: jax.Array) -> Value:
    return np.array(array, order="C")
