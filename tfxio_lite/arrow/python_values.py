"""Mend, or refuse, what `pa.array` changes when it converts Python objects.

Arrow takes a column's type from its first value and forces the others into it, stops at
microseconds, and takes every NaN of a pandas column for a null, even inside a vector.
"""

import contextlib
import datetime
import functools
import itertools
import operator
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.types import holds, is_list_like, list_levels, without_views
from tfxio_lite.errors import DataError, SpecMismatchError

# In this order, because a datetime is also a date.
_TIME_KINDS = {
    "datetimes": (datetime.datetime, np.datetime64),
    "dates": (datetime.date,),
    "times of day": (datetime.time,),
    "durations": (datetime.timedelta, np.timedelta64),
}


def exact_column(
    name: str, converted: pa.Array | pa.ChunkedArray, values: Iterable[object]
) -> pa.Array | pa.ChunkedArray:
    """Return `converted`, which Arrow made of `values`, or what it should have been."""
    dtype: Any = getattr(values, "dtype", None)
    if hasattr(dtype, "categories"):  # A pandas Categorical.
        categories = exact_column(name, (codes := _whole(converted)).dictionary, dtype.categories)
        if categories.type == codes.dictionary.type:
            return converted
        return pa.DictionaryArray.from_arrays(codes.indices, categories, ordered=dtype.ordered)
    holds_objects = dtype is None or (isinstance(dtype, np.dtype) and dtype.kind == "O")
    is_arrow = hasattr(values, "__arrow_array__") or hasattr(values, "__arrow_c_array__")
    if is_arrow or not holds_objects or not holds(converted.type, _may_be_changed):
        return converted
    whole = _whole(converted)
    try:
        exact = _exact(whole, _objects(values))
    except DataError as error:
        raise DataError(f"column {name!r} {error.problem}") from None
    except pa.ArrowException as error:
        raise DataError(
            f"column {name!r} has no type that holds all its values ({error}). Round them, or "
            "give them one type."
        ) from error
    return converted if exact is whole else exact


def exact_scalars(cells: Sequence[object]) -> pa.Array:
    """Return Python's scalars as an array. NaN is a value."""
    array = _whole(pa.array(cells, from_pandas=False))
    try:
        return _exact(array, _objects(cells))
    except DataError as error:
        raise SpecMismatchError(f"it {error.problem}") from None


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    if column.num_chunks > 1:  # Arrow splits a column whose strings outgrow 32-bit offsets.
        column = column.cast(without_views(column.type))
    return access.concat(column.chunks) if column.num_chunks else access.empty_array(column.type)


def _objects(values: Iterable[object]) -> np.ndarray:
    return np.fromiter(values, object)


def _may_be_changed(data_type: pa.DataType) -> bool:
    return is_list_like(data_type) or _is_time(data_type)


def _is_time(data_type: pa.DataType) -> bool:
    return pa.types.is_temporal(data_type) and not pa.types.is_interval(data_type)


def _exact(array: pa.Array, cells: np.ndarray) -> pa.Array:
    """Return `array` itself, unless one of its values differs from its cell."""
    if _is_time(array.type):
        return _exact_times(array, cells)
    if is_list_like(array.type):
        return _exact_lists(array, cells)
    if pa.types.is_struct(array.type):
        return _exact_structs(array, cells)
    return array


def _exact_structs(array: pa.Array, cells: np.ndarray) -> pa.Array:
    nulls = access.null_mask(array)
    dicts = np.where(nulls, _objects([{}]), cells)
    names, children = [field.name for field in array.type], array.flatten()
    exact = [
        _exact(child, _objects(map(operator.methodcaller("get", name), dicts)))
        if holds(child.type, _may_be_changed)
        else child
        for name, child in zip(names, children, strict=True)
    ]
    if all(map(operator.is_, exact, children)):
        return array
    return pa.StructArray.from_arrays(exact, names, mask=pa.array(nulls))


def _exact_lists(array: pa.Array, cells: np.ndarray) -> pa.Array:
    nulls = access.null_mask(array)
    lists = cells[~nulls]
    if np.ma.MaskedArray in set(map(type, lists)) and any(map(np.ma.is_masked, lists)):
        raise DataError("holds masked arrays, whose masks would be lost. Call their `filled`.")
    offsets, values = access.list_parts(array)
    if _has_null_numbers(array):
        # Without pandas' rule NaN stays. That fails only where a list also holds `pd.NA`.
        with contextlib.suppress(pa.ArrowException):
            with_nans = pa.array(cells, mask=nulls, from_pandas=False)
            return array if with_nans.equals(array) else with_nans
    elif not holds(values.type, lambda each: _is_time(each) or pa.types.is_struct(each)):
        return array
    items = _objects(itertools.chain.from_iterable(lists))
    if _is_number(values.type):
        exact = pa.array(items, mask=_is_pandas(items, "NA"), from_pandas=False)
    else:
        exact = _exact(values, items)
    if exact is values or exact.equals(values):
        return array
    return type(array).from_arrays(
        pa.array(offsets, array.offsets.type), exact, mask=pa.array(nulls)
    )


def _is_number(data_type: pa.DataType) -> bool:
    """Lists of nothing but NaN come out with the null type."""
    kinds = (pa.types.is_floating, pa.types.is_integer, pa.types.is_null)
    return any(is_kind(data_type) for is_kind in kinds)


def _has_null_numbers(lists: pa.Array) -> bool:
    levels, element = list_levels(lists.type)
    leaves = functools.reduce(lambda level, _: level.values, levels, lists)
    return _is_number(element) and leaves.null_count > 0


def _is_pandas(cells: np.ndarray, constant: str) -> np.ndarray:
    """Return True for each cell that is `pd.NA`, or `pd.NaT`."""
    if "pandas" not in sys.modules:
        return np.zeros(len(cells), bool)
    wanted = itertools.repeat(getattr(sys.modules["pandas"], constant))
    return np.fromiter(map(operator.is_, cells, wanted), bool, len(cells))


def _exact_times(array: pa.Array, cells: np.ndarray) -> pa.Array:
    # Among dates, Arrow reads NaT as the first day of the year 1.
    nulls = access.null_mask(array) | _is_pandas(cells, "NaT")
    times = cells[~nulls]
    classes = set(map(type, times))
    _require_one_kind(classes)
    _require_zones_kept(times, classes)
    data_type = array.type
    if _has_nanoseconds(times, classes):
        is_moment = pa.types.is_timestamp(data_type)
        data_type = pa.timestamp("ns", data_type.tz) if is_moment else pa.duration("ns")
    if data_type == array.type and nulls.sum() == array.null_count:
        return array
    return pa.array(cells, data_type, mask=nulls)


def _require_one_kind(classes: Collection[type]) -> None:
    def kind_of(cls: type) -> str:
        kinds = (kind for kind, bases in _TIME_KINDS.items() if issubclass(cls, bases))
        return next(kinds, "numbers")

    kinds = sorted(set(map(kind_of, classes)))
    if len(kinds) > 1:
        raise DataError(
            f"mixes {' and '.join(kinds)}, and a column has one type. Convert them all to one, "
            "for instance with pandas.to_datetime."
        )


def _require_zones_kept(times: np.ndarray, classes: Collection[type]) -> None:
    """Datetimes of several zones are no trouble: each keeps its instant."""
    if not all(issubclass(cls, (datetime.datetime, datetime.time)) for cls in classes):
        return
    zones = map(operator.attrgetter("tzinfo"), times)
    naive = sum(map(operator.is_, zones, itertools.repeat(None)))
    if naive < len(times) and isinstance(times[0], datetime.time):
        raise DataError(
            "holds times of day with a time zone, which Arrow cannot keep. Give datetimes, or "
            "remove the zone with `replace(tzinfo=None)`."
        )
    if 0 < naive < len(times):
        raise DataError(
            "mixes datetimes with and without a time zone, so the instants of some are unknown. "
            "Give each its zone, with `replace(tzinfo=...)`."
        )


def _has_nanoseconds(times: np.ndarray, classes: Collection[type]) -> bool:
    """Only pandas' Timestamp and Timedelta have them."""
    for name in ("nanosecond", "nanoseconds"):
        if any(hasattr(cls, name) for cls in classes):
            return any(map(getattr, times, itertools.repeat(name), itertools.repeat(0)))
    return False
