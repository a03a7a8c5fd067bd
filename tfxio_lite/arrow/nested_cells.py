"""Columns from the cells that `pa.array` does not take: arrays of any rank, and everyday objects.

Lists and dicts are taken apart here, level by level, so that Arrow sees only flat scalars.
"""

import itertools
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.objects import simpler
from tfxio_lite.arrow.python_values import exact_scalars
from tfxio_lite.arrow.types import is_list_like, list_levels, plain_type, with_element
from tfxio_lite.errors import DataError, LimitError, SpecMismatchError
from tfxio_lite.limits import MAX_NESTING

# The values at one level. Their types are checked as a set.
Cells: TypeAlias = Sequence[Any] | np.ndarray
# Makes the array of some scalars, in a type if one is wanted.
Scalars: TypeAlias = Callable[[Cells, pa.DataType | None], pa.Array]

_NONE = type(None)
_MOST_DIGITS = 38
_SIMPLE_TYPES = frozenset({_NONE, bool, int, float, str, bytes, list, tuple, dict, np.ndarray})


def scalars_of(cells: Cells, _: pa.DataType | None = None) -> pa.Array:
    """Return scalars in the type that they have. A decimal's leaves room for larger ones."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind not in "OSUT":
        return pa.array(_in_arrow_units(cells) if cells.dtype.kind in "Mm" else cells)
    cells = cells.tolist() if isinstance(cells, np.ndarray) else cells
    types = set(map(type, cells)) - {_NONE}
    if types in ({np.datetime64}, {np.timedelta64}):
        return scalars_of(np.array(cells, types.pop()))
    if types and all(issubclass(each, uuid.UUID) for each in types):
        stored = pa.array([cell and cell.bytes for cell in cells], pa.binary(16))
        return pa.ExtensionArray.from_storage(pa.uuid(), stored)
    if len(types) > 1 and not types.isdisjoint({bool, np.bool_}) and types != {bool, np.bool_}:
        raise SpecMismatchError("it mixes booleans and other values. Convert them to one type.")
    try:
        array = exact_scalars(cells)
    except OverflowError:
        array = pa.array(cells, pa.uint64())
    return with_room_for_digits(array)


def with_room_for_digits(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Arrow gives decimals only as many digits as these have, and later rows may have more."""
    element = list_levels(column.type)[1]
    if not pa.types.is_decimal128(element):
        return column
    return column.cast(with_element(column.type, pa.decimal128(_MOST_DIGITS, element.scale)))


def _in_arrow_units(times: np.ndarray) -> np.ndarray:
    """Arrow has days for dates, and otherwise nothing coarser than seconds."""
    unit, _ = np.datetime_data(times.dtype)
    if times.dtype.kind == "M" and unit in ("Y", "M", "W", "D"):
        unit = "D"
    elif unit in ("W", "D", "h", "m", "generic"):
        unit = "s"
    return times.astype(f"{times.dtype.kind}8[{unit}]")


def column_of(
    cells: Cells, target: pa.DataType | None = None, scalars: Scalars = scalars_of
) -> pa.Array:
    """Return a value for each cell. Arrays of one shape, of rank 2 or more, stay dense.

    Args:
        target: the type whose lists and fields the cells must have. `scalars` fits the rest.

    Raises:
        DataError: without a row, which only the caller can tell.
    """
    try:
        return _Builder(scalars).column(cells, target, 0)
    except DataError:
        raise
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise SpecMismatchError(
            f"it has no Arrow form ({error}). Give its values one type, or drop it."
        ) from None


class _Builder:
    def __init__(self, scalars: Scalars) -> None:
        self._scalars = scalars

    def column(self, cells: Cells, target: pa.DataType | None, depth: int) -> pa.Array:
        if depth > MAX_NESTING:
            raise LimitError(f"it is nested more than {MAX_NESTING} deep; flatten it.")
        if isinstance(cells, np.ndarray) and cells.ndim > 1:
            if target is None and cells.shape[1]:
                items = self.column(_merged_axes(cells), None, depth + 1)
                return pa.FixedSizeListArray.from_arrays(items, cells.shape[1])
            cells = list(cells)
        if isinstance(cells, np.ndarray) and cells.dtype != object:
            types = {cells.dtype.type} if len(cells) else set()
        else:
            if not _SIMPLE_TYPES.issuperset(map(type, cells)):
                cells = list(map(_simple, cells))
            types = set(map(type, cells)) - {_NONE}
        if target is not None and not types:
            return pa.nulls(len(cells), target)
        if isinstance(target, pa.MapType):
            return self._lists([_entries(cell) for cell in cells], target, depth)
        if types and types <= {list, tuple, np.ndarray}:
            return self._lists(cells, target, depth)
        if types == {dict}:
            return self._structs(cells, target, depth)
        if not types.isdisjoint({list, tuple, np.ndarray, dict}):
            raise SpecMismatchError(
                "it mixes lists, dicts or single values in one place. Give them one form."
            )
        return self._scalars(cells, target)

    def _lists(self, cells: Cells, target: pa.DataType | None, depth: int) -> pa.Array:
        if target is not None and not is_list_like(plain_type(target)):
            raise misfit("a list", target)
        present = [cell for cell in cells if cell is not None]
        if _are_alike(present):
            is_dense = len(present) == len(cells) and len(set(map(len, present))) == 1
            if target is None and depth == 0 and is_dense and present[0].ndim > 1:
                return self.column(np.stack(present), None, depth)
            items: Cells = np.concatenate(present)
        else:
            items = list(itertools.chain.from_iterable(present))
        values = self.column(items, target and plain_type(target).value_type, depth + 1)
        nulls, lengths = _nulls(cells), np.zeros(len(cells) + 1, np.int64)
        lengths[1:][~nulls] = list(map(len, present))
        return access.large_list(pa.large_list(values.type), lengths.cumsum(), values, nulls)

    def _structs(self, cells: Cells, target: pa.DataType | None, depth: int) -> pa.Array:
        dicts = [cell or {} for cell in cells]
        types = dict.fromkeys(itertools.chain.from_iterable(dicts))
        if odd := [key for key in types if not isinstance(key, str)]:
            raise SpecMismatchError(f"a dict has the key {odd[0]!r}. Make its keys strings.")
        if target is not None:
            if not pa.types.is_struct(fields := plain_type(target)):
                raise misfit("a dict", target)
            if extra := types.keys() - {field.name for field in fields}:
                raise misfit(f"the key {min(extra)!r}", target)
            types = {field.name: field.type for field in fields}
        if not types:  # Parquet cannot store a struct without fields.
            raise SpecMismatchError("its dicts are all empty. Give None, or leave them out.")
        children = [
            self.column([each.get(key) for each in dicts], field_type, depth + 1)
            for key, field_type in types.items()
        ]
        mask = access.from_numpy(_nulls(cells), pa.bool_())
        return pa.StructArray.from_arrays(children, list(types), mask=mask)


def misfit(what: str, target: pa.DataType) -> SpecMismatchError:
    return SpecMismatchError(
        f"{what} does not fit the column's type {target}. Convert it, or leave it out."
    )


def _simple(cell: object) -> object:
    cell = simpler(cell)
    if type(cell) in _SIMPLE_TYPES or isinstance(cell, np.generic):
        return cell
    if hasattr(cell, "dense_shape") or hasattr(cell, "tocoo"):
        raise SpecMismatchError(
            "a sparse value cannot lie in a table's cell, or beside times or lists of dicts. Make "
            "it a feature of its own, in examples or in a dict of batches."
        )
    if np.ma.is_masked(cell):
        raise SpecMismatchError("a masked array would lose its mask. Call its `filled` method.")
    if isinstance(cell, Mapping):
        return dict(cell)
    if isinstance(cell, (list, tuple, range)):
        return list(cell)
    return np.asarray(cell)[()] if hasattr(cell, "__array__") else cell


def _entries(cell: object) -> list[dict[str, object]] | None:
    """Return a dict, or a list of pairs, as the entries of a map."""
    pairs = cell.items() if isinstance(cell, dict) else cell
    if pairs is None:
        return None
    try:
        return [{"key": key, "value": value} for key, value in pairs]  # type: ignore[attr-defined]
    except (TypeError, ValueError):
        raise SpecMismatchError(f"{cell!r:.60} does not fit a map. Give a dict.") from None


def _are_alike(cells: Cells) -> bool:
    """Return whether these are arrays that can be joined without a change of dtype."""
    is_arrays = set(map(type, cells)) == {np.ndarray}
    return is_arrays and len({(cell.dtype, cell.shape[1:]) for cell in cells}) == 1


def _merged_axes(array: np.ndarray) -> np.ndarray:
    return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])


def _nulls(cells: Cells) -> np.ndarray:
    return np.fromiter((cell is None for cell in cells), bool, len(cells))
