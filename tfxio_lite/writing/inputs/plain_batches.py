"""The entries of a dict of batches that are no tensors, as the cells of plain columns."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.nested_cells import Cells
from tfxio_lite.arrow.objects import TYPED_SCALARS, is_image, is_scipy_matrix, simpler
from tfxio_lite.arrow.tables import as_table
from tfxio_lite.arrow.types import holds
from tfxio_lite.backends.frameworks import unwrap
from tfxio_lite.conversion.examples.cells import snapshot
from tfxio_lite.conversion.examples.plain_columns import inferred_field
from tfxio_lite.errors import ArgumentError, DataError, SpecMismatchError
from tfxio_lite.limits import MAX_NESTING

if TYPE_CHECKING:
    import pandas as pd

_Entry = TypeVar("_Entry")

_COLUMN_LIBRARIES = ("pandas", "polars", "pyarrow")
_ELEMENTS = (str, bytes, int, float, np.number, np.bool_)


def with_simple_entries(batch: Mapping[str, object], depth: int = 0) -> Mapping[str, object]:
    """Return a batch with lists for arrays of objects, and our sparse arrays for SciPy's."""
    return {key: _simple_entry(entry, depth) for key, entry in batch.items()}


def _simple_entry(entry: object, depth: int) -> object:
    dtype = getattr(entry, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.hasobject and hasattr(entry, "tolist"):
        first = next((item for item in np.asarray(entry).flat if item is not None), "")
        if isinstance(first, _ELEMENTS):
            return entry
        return _objects(entry)
    if type(entry) is np.ndarray:
        return entry
    if is_scipy_matrix(entry):  # One kind of them is a dict.
        return unwrap(entry)
    is_nested = isinstance(entry, Mapping) and depth < MAX_NESTING
    return with_simple_entries(entry, depth + 1) if is_nested else entry  # type: ignore[arg-type]


def _objects(entry: "np.ndarray | pd.Series") -> object:
    objects = np.array(entry)
    if not isinstance(entry, np.ndarray) and hasattr(entry, "isna"):
        objects[np.asarray(entry.isna())] = None  # In a frame, NaN stands for a missing row.
    return objects.tolist()


def without(batch: Mapping[str, _Entry], names: Collection[str]) -> Mapping[str, _Entry]:
    return {name: entry for name, entry in batch.items() if name not in names} if names else batch


def is_plain(entry: object, depth: int = 0) -> bool:
    """Return whether an entry holds times, decimals, UUIDs or rows of dicts."""
    if depth > MAX_NESTING:
        return False
    if isinstance(entry, Mapping):
        return any(is_plain(inner, depth + 1) for inner in entry.values())
    if _is_library_column(entry):
        return holds(_as_arrow("", entry).type, _is_plain_type)
    if type(entry) in (list, tuple):
        return _starts_plain(entry, depth) is True
    return isinstance(entry, np.ndarray) and entry.dtype.kind in "Mm"


def _starts_plain(value: object, depth: int) -> bool | None:
    """Go by the first element, and return None if there is none."""
    if isinstance(value, (list, tuple)) and not hasattr(value, "_fields") and depth < MAX_NESTING:
        found = (_starts_plain(item, depth + 1) for item in value)
        return next((each for each in found if each is not None), None)
    if isinstance(value, np.ndarray):
        is_objects = value.dtype.hasobject
        return _starts_plain(value.tolist(), depth + 1) if is_objects else value.dtype.kind in "Mm"
    if is_image(value):
        return False
    if (value := simpler(value)) is None:
        return None
    return isinstance(value, (*TYPED_SCALARS, Mapping)) and not is_scipy_matrix(value)


def _is_plain_type(data_type: pa.DataType) -> bool:
    kinds = (pa.types.is_temporal, pa.types.is_decimal, pa.types.is_struct)
    return data_type == pa.binary(16) or any(is_kind(data_type) for is_kind in kinds)


def _is_library_column(entry: object) -> bool:
    library = type(entry).__module__.partition(".")[0]
    is_column = hasattr(entry, "dtype") or hasattr(entry, "type")
    return library in _COLUMN_LIBRARIES and is_column and hasattr(entry, "__len__")


def _as_arrow(name: str, entry: object) -> pa.Array:
    table = as_table({name: entry})
    chunks = table.column(0).chunks
    return access.concat(chunks) if chunks else access.empty_array(table.schema[0].type)


def plain_cells(batch: Mapping[str, object], names: Collection[str]) -> dict[str, Cells | pa.Array]:
    """Return a copy of each of these entries, with a cell for each row."""
    cells = {}
    for name in names:
        if name not in batch:
            raise SpecMismatchError("it has a spec but no value. Add it.", name)
        try:
            cells[name] = _cells(name, batch[name])
        except ArgumentError as error:
            raise SpecMismatchError(str(error), name) from None
        except DataError as error:
            raise error.located(tensor=name) from None
    return cells


def _cells(name: str, entry: object) -> Cells | pa.Array:
    if _is_library_column(entry) or (isinstance(entry, np.ndarray) and is_plain(entry)):
        return _as_arrow(name, entry)
    if isinstance(entry, Mapping):
        columns = [_as_list(_cells(name, inner)) for inner in entry.values()]
        if len(set(map(len, columns))) != 1:
            raise SpecMismatchError("its entries differ in their number of rows. They must agree.")
        return [dict(zip(entry, row, strict=True)) for row in zip(*columns, strict=True)]
    cells = snapshot(entry)
    if not isinstance(cells, (list, np.ndarray)):
        raise SpecMismatchError(
            f"a {type(entry).__name__} does not fit a plain column. Give a list or an array, with "
            "a value for each row."
        )
    return cells


def _as_list(cells: Cells | pa.Array) -> Cells:
    return cells.to_pylist() if isinstance(cells, pa.Array) else cells


def plain_schema(batches: Sequence[Mapping[str, object]], names: Collection[str]) -> pa.Schema:
    """Return the types that the first batches give to these entries."""
    fields = []
    for name in names:
        parts = [plain_cells(batch, [name])[name] for batch in batches if name in batch]
        if typed := [part for part in parts if isinstance(part, pa.Array)]:
            fields.append(pa.field(name, typed[0].type))
        else:
            fields.append(inferred_field(name, list(itertools.chain.from_iterable(parts))))
    return pa.schema(fields)
