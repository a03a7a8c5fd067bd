"""One feature's cells from many examples, gathered into flat arrays with few calls into NumPy.

Errors raised here do not know their row. The caller finds it by trying the cells in halves.
"""

import datetime
import decimal
import itertools
import operator
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tfxio_lite.arrow import access
from tfxio_lite.arrow.nested_cells import column_of
from tfxio_lite.arrow.objects import TYPED_SCALARS, is_scipy_matrix, simpler
from tfxio_lite.backends.frameworks import unwrap
from tfxio_lite.conversion.codecs import shapes
from tfxio_lite.errors import LimitError, SpecMismatchError
from tfxio_lite.limits import MAX_NESTING
from tfxio_lite.tensors.casting import array_of_scalars, cast_exactly
from tfxio_lite.tensors.dtypes import STRING
from tfxio_lite.tensors.specs import Shape, Spec
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import Dense, RaggedArray, SparseArray, Value, concatenate, splits_of
from tfxio_lite.typing import Scalar

# What one example holds of one feature, once `snapshot` has copied it.
Cell: TypeAlias = (
    Scalar | np.generic | np.ndarray | SparseArray | Sequence["Cell"] | Mapping[str, "Cell"] | None
)

IMMUTABLE_TYPES = frozenset(
    {type(None), bool, int, float, complex, bytes, str, *np.sctypeDict.values()} - {np.void}
)
_UNCHANGING_TYPES = (np.generic, int, float, str, bytes, *TYPED_SCALARS)
_PYTHON_TIMES = (datetime.date, datetime.time, datetime.timedelta)
_SEQUENCE_TYPES = frozenset({list, tuple, np.ndarray})
_dtype_of, _shape_of, _rank_of = (operator.attrgetter(key) for key in ("dtype", "shape", "ndim"))


def snapshot(cell: Any, depth: int = 0) -> Any:
    """Copy a cell, which its generator may refill, into a scalar, list, array, dict or sparse."""
    cell_type = type(cell)
    if cell_type is np.ndarray and not cell.dtype.hasobject:
        return cell.copy() if cell.ndim else cell[()]
    if cell_type in IMMUTABLE_TYPES:
        return cell
    if depth > MAX_NESTING:
        raise LimitError(f"it is nested more than {MAX_NESTING} deep; flatten it.")
    if cell_type is np.ndarray:
        if cell.ndim and IMMUTABLE_TYPES.issuperset(map(type, cell.flat)):
            return cell.copy()
        return snapshot(cell.tolist(), depth + 1)
    if cell_type is list or cell_type is tuple or cell_type is range:
        if IMMUTABLE_TYPES.issuperset(map(type, cell)):
            return list(cell)
        return [snapshot(item, depth + 1) for item in cell]
    if hasattr(cell, "dense_shape") and type(getattr(cell, "indices", None)) is np.ndarray:
        indices, values = cell.indices, cell.values
        if indices.ndim == 2 and type(values) is np.ndarray:
            return SparseArray(indices.copy(), values.copy(), np.array(cell.dense_shape))
    if cell_type is dict or (isinstance(cell, Mapping) and not is_scipy_matrix(cell)):
        return {key: snapshot(item, depth + 1) for key, item in cell.items()}
    if (simple := simpler(cell)) is not cell:
        return snapshot(simple, depth + 1)
    if isinstance(cell, _UNCHANGING_TYPES):
        return cell
    if isinstance(cell, (bytearray, memoryview)):
        return bytes(cell)
    if isinstance(cell, list):
        return snapshot(list(cell), depth)
    return _as_cell(unwrap(cell))


class RaggedCell(list[Cell]):
    """The rows of a ragged tensor that is one example's cell, with the spec that they came from."""

    value: RaggedArray


def _as_cell(value: Value) -> Any:
    if isinstance(value, ByteStrings):
        value = value.to_objects()
    if isinstance(value, SparseArray):
        return value._replace(values=_as_cell(value.values))
    if not isinstance(value, RaggedArray):
        return value if value.ndim else value[()]
    items, splits = _as_cell(value.values), value.row_splits.tolist()
    if not splits or splits[0] or splits[-1] != len(items) or splits != sorted(splits):
        raise SpecMismatchError("its row_splits must rise from 0 to the number of values.")
    rows = RaggedCell(items[start:stop] for start, stop in itertools.pairwise(splits))
    rows.value = value
    return rows


def empty_where_null(cells: Sequence[Cell]) -> tuple[Sequence[Cell], np.ndarray | None]:
    """Return the cells with an empty list for each None, and the mask of those rows."""
    if type(None) not in set(map(type, cells)):
        return cells, None
    nulls = np.array([cell is None for cell in cells])
    return [() if cell is None else cell for cell in cells], nulls


def flatten_cells(cells: Sequence[Cell], spec: Spec) -> tuple[list[np.ndarray], Dense]:
    """Return the splits of each dimension of the cells, and all their elements."""
    rank = len(spec.shape) - 1
    nested_splits: list[np.ndarray] = []
    items: Sequence[Any] = cells  # Each level is checked by its set of types.
    while len(nested_splits) < rank:
        types = set(map(type, items))
        remaining = rank - len(nested_splits)
        if types == {np.ndarray} and set(map(_rank_of, items)) == {remaining}:
            nested_splits += _array_splits(items, remaining)
            values = join_arrays(items, spec.dtype)
            break
        if not types <= _SEQUENCE_TYPES | {RaggedCell}:
            odd = next(
                item
                for item in items
                if not isinstance(item, (list, tuple, np.ndarray)) or isinstance(item, SparseArray)
            )
            raise SpecMismatchError(
                f"{odd!r:.60} stands where the spec {spec} needs a list. Specs include the batch "
                "dimension, so a scalar has the shape [None]."
            )
        nested_splits.append(splits_of(np.fromiter(map(len, items), np.int64, len(items))))
        items = list(itertools.chain.from_iterable(items))
    else:
        values = _scalars(items, spec)
    for axis, size in enumerate(spec.shape[1:]):
        if size is not None:
            shapes.require_lengths(nested_splits[axis], size, f"the shape {list(spec.shape[1:])}")
    return nested_splits, values


def _scalars(items: Sequence[Cell], spec: Spec) -> Dense:
    try:
        return array_of_scalars(items, spec.dtype)
    except SpecMismatchError as error:
        if isinstance(items[error.row or 0], _PYTHON_TIMES):
            return _counts(items, spec.dtype)
        if isinstance(items[error.row or 0], (decimal.Decimal, uuid.UUID)) and spec.dtype == STRING:
            return array_of_scalars(list(map(_as_string, items)), STRING)
        if isinstance(items[error.row or 0], (list, tuple, np.ndarray)):
            raise SpecMismatchError(
                f"it has more dimensions than the spec {spec}. Specs include the batch dimension, "
                "so a vector of 3 has the shape [None, 3]."
            ) from None
        raise


def _as_string(item: object) -> object:
    if isinstance(item, uuid.UUID):
        return item.bytes
    return str(item) if isinstance(item, decimal.Decimal) else item


def _counts(times: Sequence[Cell], dtype: np.dtype) -> np.ndarray:
    """A spec has no unit, so it takes only Python's: days for dates, and else microseconds."""
    if all(isinstance(time, _PYTHON_TIMES) for time in times):
        array = column_of(times)
        if getattr(array.type, "unit", "") != "ns" and dtype == f"int{array.type.bit_width}":
            return access.to_numpy(array, dtype)
    raise SpecMismatchError(
        "a spec takes dates as int32 days, and other times as int64 microseconds, with nothing "
        "else among them. Declare that, convert them yourself, or leave out type_specs."
    )


def _array_splits(arrays: Sequence[np.ndarray], rank: int) -> list[np.ndarray]:
    if rank == 1:
        return [splits_of(np.fromiter(map(len, arrays), np.int64, len(arrays)))]
    sizes = np.array(list(map(_shape_of, arrays)), np.int64)
    return [splits_of(sizes[:, axis].repeat(sizes[:, :axis].prod(axis=1))) for axis in range(rank)]


def join_arrays(arrays: Sequence[np.ndarray], dtype: np.dtype) -> Dense:
    """Return the elements of all arrays, flattened and cast exactly."""
    dtypes = set(map(_dtype_of, arrays))
    if len(dtypes) == 1:
        return cast_exactly(np.concatenate(arrays, axis=None), dtype)
    if dtype == STRING:
        objects = [array.astype(object) for array in arrays]
        return cast_exactly(np.concatenate([np.empty(0, object), *objects], axis=None), dtype)
    return concatenate([np.empty(0, dtype), *(cast_exactly(a.reshape(-1), dtype) for a in arrays)])


def cell_shapes(cells: Sequence[Cell], declared: Shape) -> np.ndarray:
    """Return the shape of each dense cell, going by its first items."""
    return np.array([_cell_shape(cell, declared) for cell in cells], np.int64).reshape(
        len(cells), len(declared)
    )


def _cell_shape(cell: Any, declared: Shape) -> tuple[int, ...]:
    if isinstance(cell, np.ndarray) and cell.ndim == len(declared):
        return cell.shape
    if not declared:
        return ()
    if not len(cell):
        return (0, *(size or 0 for size in declared[1:]))
    return (len(cell), *_cell_shape(cell[0], declared[1:]))
