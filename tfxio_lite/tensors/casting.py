"""Casts that keep every value or fail. An error's `row` is the flat position of the value."""

import contextlib
import numbers
import warnings
from collections.abc import Sequence
from typing import cast

import numpy as np

from tfxio_lite.errors import SpecMismatchError
from tfxio_lite.tensors.dtypes import STRING, dtype_name, is_float
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import Dense


def cast_exactly(array: Dense, dtype: np.dtype, *, round_floats: bool = False) -> Dense:
    """Return `array` as `dtype`. `round_floats` lets a finite float take the nearest value."""
    if isinstance(array, ByteStrings):
        if dtype == STRING:
            return array
        array = array.to_objects()
    if dtype == STRING:
        return ByteStrings.from_objects(array)
    if array.dtype == dtype:
        return array
    if array.dtype == STRING:
        return array_of_scalars(array.reshape(-1).tolist(), dtype).reshape(array.shape)
    if not array.size:
        return np.empty(array.shape, dtype)
    if array.dtype.kind not in "biufc" and not is_float(array.dtype):
        raise _lossy(array.flat[0], dtype, 0)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        result = array.astype(dtype)
        kept = _survived(array, result, round_floats)
    if not kept.all():
        position = int(np.argmin(kept.reshape(-1)))
        raise _lossy(array.flat[position], dtype, position)
    return result


def array_of_scalars(items: Sequence[object], dtype: np.dtype) -> Dense:
    """Return Python or NumPy scalars as `dtype`. Python floats, having no dtype, may round."""
    if dtype == STRING:
        return ByteStrings.from_objects(items)
    types = set(map(type, items))
    if types == {dtype.type}:
        return np.fromiter(items, dtype, len(items))
    if len(types) == 1:
        return _array_of_one_type(items, types.pop(), dtype)
    # NumPy would promote a mix to float64, which cannot hold every int64.
    result = np.empty(len(items), dtype)
    for item_type in types:
        positions = [i for i, item in enumerate(items) if type(item) is item_type]
        try:
            result[positions] = _array_of_one_type([items[i] for i in positions], item_type, dtype)
        except SpecMismatchError as error:
            raise error.located(row=positions[error.row or 0]) from None
    return result


def _array_of_one_type(items: Sequence[object], item_type: type, dtype: np.dtype) -> Dense:
    if issubclass(item_type, np.generic) and not issubclass(item_type, (float, complex)):
        return cast_exactly(np.array(items), dtype)
    if issubclass(item_type, (float, complex)):
        return cast_exactly(np.array(items), dtype, round_floats=True)
    if not issubclass(item_type, numbers.Integral):
        raise _lossy(items[0], dtype, 0)
    return _array_of_integers(cast("Sequence[int]", items), dtype)


def _array_of_integers(items: Sequence[int], dtype: np.dtype) -> Dense:
    with contextlib.suppress(OverflowError):
        return cast_exactly(np.array(items, np.int64), dtype)
    if min(items) >= 0 and max(items) < 2**64:  # NumPy 1 would wrap a negative one.
        return cast_exactly(np.array(items, np.uint64), dtype)
    for position, item in enumerate(items):
        if dtype.kind in "biu":
            fits = item in (0, 1) or (dtype.kind != "b" and _in_range(item, dtype))
        else:
            fits = abs(item) < 2**1023 and float(item) == item
        if not fits:
            raise _lossy(item, dtype, position)
    return cast_exactly(np.array(items, np.float64), dtype)


def _in_range(item: int, dtype: np.dtype) -> bool:
    return bool(np.iinfo(dtype).min <= item <= np.iinfo(dtype).max)


def _survived(source: np.ndarray, result: np.ndarray, round_floats: bool) -> np.ndarray:
    if source.dtype.kind in "iu" and result.dtype.kind in "iu":
        return (result.astype(source.dtype) == source) & ((source < 0) == (result < 0))
    kept = result.astype(source.dtype) == source
    if source.dtype.kind in "iu":
        return kept & _within(result, source.dtype)
    if result.dtype.kind in "iu":
        return kept & _within(source, result.dtype)
    if result.dtype.kind == "b":
        return kept
    if source.dtype.kind == "c" and result.dtype.kind != "c":
        return (source.imag == 0) & _survived(source.real, result, round_floats)
    kept |= np.isnan(source) & np.isnan(result)
    return kept | np.isfinite(result) if round_floats else kept


def _within(floats: np.ndarray, integer: np.dtype) -> np.ndarray:
    """Outside this range a cast to an integer is undefined, and may look like a round trip."""
    wide, limits = floats.real.astype(np.float64), np.iinfo(integer)
    return (wide >= float(limits.min)) & (wide < float(limits.max + 1))


def _lossy(item: object, dtype: np.dtype, position: int) -> SpecMismatchError:
    shown = "None" if item is None else f"{item!s:.60} ({type(item).__name__})"
    return SpecMismatchError(
        f"{shown} cannot be held exactly as {dtype_name(dtype)}. Declare a dtype that holds it, "
        "or convert the value yourself.",
        row=position,
    )
