"""Features that are stored as plain Arrow columns, as they would be from a table.

Those are times, decimals, UUIDs and lists of dicts, whose types say more than a tensor's; and the
columns of a dataset that was first written from a table.
"""

import bisect
import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.nested_cells import Cells, column_of, misfit, scalars_of
from tfxio_lite.arrow.objects import TYPED_SCALARS
from tfxio_lite.arrow.types import holds, is_binary_like, plain_type, without_views
from tfxio_lite.conversion.examples.buffer import FULL_BYTES, FULL_ROWS, ExampleBuffer
from tfxio_lite.conversion.examples.cells import Cell
from tfxio_lite.conversion.examples.encoder import Example, snapshot_example
from tfxio_lite.conversion.examples.weights import weight_of
from tfxio_lite.errors import DataError, SpecMismatchError, unknown_name
from tfxio_lite.tensors.casting import array_of_scalars, cast_exactly
from tfxio_lite.tensors.dtypes import dtype_of_storage

_FAMILIES = (
    *(pa.types.is_timestamp, pa.types.is_date, pa.types.is_time, pa.types.is_duration),
    *(pa.types.is_decimal, is_binary_like),
)


def needs_plain_column(cell: Cell, is_in_list: bool = False) -> bool:
    """Return whether a copied cell holds something that no tensor's spec describes."""
    if isinstance(cell, dict):
        return is_in_list or any(map(needs_plain_column, cell.values()))
    if isinstance(cell, list):
        return any(needs_plain_column(item, True) for item in cell)
    if isinstance(cell, np.ndarray):
        return cell.dtype.kind in "Mm"
    return isinstance(cell, TYPED_SCALARS)


def inferred_field(name: str, cells: Cells) -> pa.Field:
    """Return a field for these cells and others like them. An error's `row` is a cell's place."""
    return pa.field(name, without_views(plain_column(name, cells).type))


def is_settled(field: pa.Field) -> bool:
    """Return whether each place in a field has shown a value, and so its type."""
    return not holds(field.type, pa.types.is_null)


def plain_column(name: str, cells: Cells, target: pa.DataType | None = None) -> pa.Array:
    """Return the cells in a type of the target's meaning. An error's `row` is a cell's place."""
    if target is not None and not pa.types.is_floating(target) and float in set(map(type, cells)):
        cells = [None if _is_nan(cell) else cell for cell in cells]  # As a frame's rows have it.

    def error_up_to(row: int) -> DataError | None:
        try:
            column_of(cells[: row + 1], target, _fitted)
        except DataError as error:
            return error
        return None

    try:
        return column_of(cells, target, _fitted)
    except DataError as error:
        row = bisect.bisect_left(range(len(cells) - 1), True, key=lambda n: bool(error_up_to(n)))
        raise (error_up_to(row) or error).located(tensor=name, row=row) from None


def _is_nan(cell: object) -> bool:
    return type(cell) is float and cell != cell


def _fitted(cells: Cells, target: pa.DataType | None) -> pa.Array:
    if target is None:
        return scalars_of(cells)
    wanted = plain_type(target)
    if pa.types.is_integer(wanted) or pa.types.is_floating(wanted) or wanted == pa.bool_():
        return _numbers(cells, wanted)
    typed = scalars_of(cells)
    if typed.type == pa.uuid() and wanted in (pa.string(), pa.large_string(), pa.string_view()):
        raise SpecMismatchError("a UUID's 16 bytes are not text. Give `str(value)`.")
    given = access.plain_array(typed)
    if not given.null_count < len(given):
        return pa.nulls(len(given), target)
    if not _can_hold(wanted, given.type):
        raise misfit(f"a value of type {given.type}", target)
    try:
        fitted = given.cast(without_views(wanted) if wanted == target else wanted)
    except pa.ArrowInvalid as error:
        remedy = "Convert it" if is_binary_like(wanted) else "Round it"
        raise SpecMismatchError(
            f"the column's type {target} cannot hold it exactly ({error}). {remedy}."
        ) from None
    is_extension = isinstance(target, pa.BaseExtensionType)
    return pa.ExtensionArray.from_storage(target, fitted) if is_extension else fitted


def _can_hold(target: pa.DataType, given: pa.DataType) -> bool:
    """Arrow would also parse text, take numbers for times, and take local times for UTC."""
    if pa.types.is_timestamp(target) and pa.types.is_timestamp(given):
        return (target.tz is None) == (given.tz is None)
    return any(is_of(target) and is_of(given) for is_of in _FAMILIES)


def _numbers(cells: Cells, target: pa.DataType) -> pa.Array:
    dtype = np.dtype(dtype_of_storage(target))
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        return pa.array(cast_exactly(cells, dtype))
    nulls = np.fromiter((cell is None for cell in cells), bool, len(cells))
    numbers = np.zeros(len(cells), dtype)
    numbers[~nulls] = array_of_scalars(list(itertools.compress(cells, ~nulls)), dtype)
    return pa.array(numbers, mask=nulls)


def with_plain_columns(
    tensors: pa.RecordBatch | None, cells: Mapping[str, Cells | pa.Array], plain: pa.Schema
) -> pa.RecordBatch:
    """Return a converter's batch with the plain columns, all in the order of their names."""
    pairs = [] if tensors is None else list(zip(tensors.schema, tensors.columns, strict=True))
    for field in plain:
        column = cells[field.name]
        if isinstance(column, pa.Array) and column.type != field.type:
            column = column.to_pylist()
        if not isinstance(column, pa.Array):
            column = plain_column(field.name, column, field.type)
        if pairs and len(column) != len(pairs[0][1]):
            first, rows = pairs[0][0].name, len(pairs[0][1])
            problem = f"it has {len(column)} rows, but {first!r} has {rows}. They must agree."
            raise SpecMismatchError(problem, field.name)
        pairs.append((pa.field(field.name, column.type), column))
    pairs.sort(key=lambda pair: pair[0].name)
    fields, columns = zip(*pairs, strict=True)
    return pa.RecordBatch.from_arrays(list(columns), schema=pa.schema(fields))


def require_known(given: Iterable[str], known: Sequence[str]) -> None:
    if extra := [name for name in given if name not in known]:
        problem = f"{unknown_name('feature', extra[0], known)} Give it a spec, or leave it out."
        raise SpecMismatchError(problem, extra[0])


class MixedBuffer:
    """An `ExampleBuffer` for examples of which some features, or all, are plain columns.

    Args:
        tensors: the buffer of the other features, if there are any.
    """

    def __init__(
        self,
        tensors: ExampleBuffer | None,
        plain: pa.Schema,
        *,
        full_rows: int | None = None,
        full_bytes: float = FULL_BYTES,
    ) -> None:
        self._tensors, self._plain, self._names = tensors, plain, dict.fromkeys(plain.names)
        self._known = {*plain.names, *(tensors.names if tensors else ())}
        self._full_rows, self._full_bytes = full_rows or FULL_ROWS, full_bytes
        self._held: list[Example] = []
        self._bytes = 0
        self.refused: Example | None = None

    @property
    def rows(self) -> int:
        return len(self._held)

    def add(self, example: Example) -> bool:
        """Copy an example, and return whether it is time to `take`."""
        self.refused = None
        try:
            rest = snapshot_example(example)
            if not rest.keys() <= self._known:
                require_known(rest, sorted(self._known))
        except DataError as error:
            raise error.located(row=self.rows) from None
        own = {name: rest.pop(name, None) for name in self._names}
        try:
            is_full = self._tensors is not None and self._tensors.add(rest)
        except DataError:
            self._follow_tensors()
            raise
        self._held.append(own)
        self._bytes += weight_of(own)
        return is_full or self.rows >= self._full_rows or self._bytes >= self._full_bytes

    def take(self) -> pa.RecordBatch:
        """Return the examples, and start afresh."""
        try:
            tensors = None if self._tensors is None else self._tensors.take()
        except DataError:
            self._follow_tensors()
            raise
        held, self._held, self._bytes = self._held, [], 0
        cells = {name: [example[name] for example in held] for name in self._names}
        try:
            return with_plain_columns(tensors, cells, self._plain)
        except DataError as error:
            self.refused = held[error.row or 0]
            raise

    def _follow_tensors(self) -> None:
        """After an error there, drop what that buffer has dropped."""
        if self._tensors is not None:
            self.refused = self._tensors.refused
            del self._held[self._tensors.rows :]
