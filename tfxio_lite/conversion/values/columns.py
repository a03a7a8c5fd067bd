"""A batch's values as Arrow arrays, for predicates, keys and data frames."""

import bisect
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.types import is_binary_like, is_list_like, is_text, list_levels
from tfxio_lite.conversion.codecs import elements, shapes
from tfxio_lite.conversion.codecs.protocol import codec_for, decode_tensor
from tfxio_lite.errors import DataError
from tfxio_lite.metadata.layout import Layout, Layouts
from tfxio_lite.metadata.meanings import Meaning, meaning_of
from tfxio_lite.tensors.dtypes import storage_type
from tfxio_lite.tensors.nesting import KeyPath, name_of
from tfxio_lite.tensors.specs import RaggedSpec
from tfxio_lite.tensors.values import RaggedArray, Value, splits_of


class ValueColumn(NamedTuple):
    """One named value of each row: a tensor, or a column of structs or of no tensor form."""

    path: KeyPath
    field: pa.Field
    layout: Layout | None
    meaning: Meaning

    @property
    def name(self) -> str:
        return name_of(self.path)

    @property
    def columns(self) -> tuple[str, ...]:
        """The stored columns that it is made from."""
        return (self.field.name,) if self.layout is None else self.layout.columns

    @property
    def is_varlen_list(self) -> bool:
        """Whether it is stored as lists that may well stand for scalars, some of them missing."""
        is_varlen = self.layout is not None and self.layout.kind == "varlen"
        return is_varlen and bool(list_levels(self.field.type)[0])

    def array(self, batch: pa.RecordBatch) -> pa.Array:
        """Return the values. An error names this column, and its row in the batch."""
        try:
            array = _shaped(batch, self.field.name, self.layout)
            if self.meaning.scalar and self.is_varlen_list and has_lone_values(array):
                array = lone_values(array)
            return as_strings(array) if self.meaning.text else array
        except DataError as error:
            raise error.located(tensor=self.name) from None


def value_columns(schema: pa.Schema, layouts: Layouts) -> dict[str, ValueColumn]:
    """Return the values that a source's rows hold, by name, in the order of its columns."""
    tensors: dict[str, list[Layout]] = {}
    for layout in layouts.values():
        if len(layout.values) == 1:
            tensors.setdefault(layout.values[0], []).append(layout)
    parts = {name for found in tensors.values() for layout in found for name in layout.columns}
    places = _places(layouts)
    values = []
    for field in schema:
        meaning = meaning_of(field)
        values += [ValueColumn(x.path, field, x, meaning) for x in tensors.get(field.name, ())]
        if field.name not in parts:
            values.append(ValueColumn(_path_of(field.name, places), field, None, meaning))
    return {value.name: value for value in values}


def _places(layouts: Layouts) -> set[KeyPath]:
    """Return where each input of a zipped source lies in its tuples."""
    zipped = [layout.path for layout in layouts.values() if isinstance(layout.path[0], int)]
    return {tuple(key for key in path if isinstance(key, int)) for path in zipped}


def _path_of(column: str, places: set[KeyPath]) -> KeyPath:
    for place in places:
        if column.startswith(prefix := f"{name_of(place)}/"):
            return (*place, column.removeprefix(prefix))
    return (column,)


def _shaped(batch: pa.RecordBatch, column: str, layout: Layout | None) -> pa.Array:
    array = access.plain_array(batch.column(column))
    if layout is None or layout.kind == "varlen":
        return array
    if layout.kind == "sparse":
        parts = [access.plain_array(batch.column(name)) for name in layout.columns]
        names = ["values", *(f"index{axis}" for axis in range(len(layout.indices))), "shape"]
        return pa.StructArray.from_arrays(parts, names[: len(parts)])
    if isinstance(layout.spec, RaggedSpec):
        if not (layout.partitions or layout.spec.inner_shape):
            return array
        return _with_nulls_of(array, _as_lists(decode_tensor(codec_for(layout), batch)))
    if layout.shape_column is not None:
        sizes = shapes.decode_shapes(batch.column(layout.shape_column), layout.spec.shape)
        return _unflattened(array, sizes)
    if layout.default is not None and array.null_count:
        filled = _as_lists(decode_tensor(codec_for(layout), batch))
        return _with_elements_like(filled, list_levels(array.type)[1])
    shape = layout.spec.shape[1:]
    if not is_list_like(array.type) or len(list_levels(array.type)[0]) == len(shape):
        return array
    if not shape:
        return lone_values(array)
    return _unflattened(array, np.tile(np.array(shape, np.int64), (len(array), 1)))


def _with_elements_like(array: pa.Array, element: pa.DataType) -> pa.Array:
    """Undo what makes a tensor of a time, a decimal or a string."""
    if pa.types.is_temporal(element):
        return map_elements(array, lambda counts: counts.view(element))
    if pa.types.is_decimal(element):
        return map_elements(array, lambda digits: as_strings(digits).cast(element))
    return array


def _as_lists(value: Value) -> pa.Array:
    if isinstance(value, RaggedArray):
        return _lists(value.row_splits.astype(np.int64), _as_lists(value.values))
    array = elements.encode(value, storage_type(value.dtype))  # type: ignore[arg-type]
    shape = [size or 0 for size in value.shape]
    for axis in range(len(shape) - 1, 0, -1):
        array = _lists(access.uniform_offsets(int(np.prod(shape[:axis])), shape[axis]), array)
    return array


def _unflattened(array: pa.Array, sizes: np.ndarray) -> pa.Array:
    """Nest each row's elements in lists of that row's sizes."""
    offsets, items = access.list_parts(array)
    while is_list_like((items := access.plain_array(items)).type):
        inner, items = access.list_parts(items)
        offsets = inner[offsets]
    sizes = sizes * ~access.null_mask(array)[:, None]
    wrong = (np.diff(offsets) != sizes.prod(axis=1)) | (sizes < 0).any(axis=1)
    if wrong.any():
        row = int(wrong.argmax())
        raise DataError(f"it does not fill the shape {sizes[row].tolist()}. Correct that.", row=row)
    for axis in reversed(range(sizes.shape[1])):
        items = _lists(splits_of(sizes[:, axis].repeat(sizes[:, :axis].prod(axis=1))), items)
    return _with_nulls_of(array, items)


def _lists(offsets: np.ndarray, items: pa.Array, nulls: np.ndarray | None = None) -> pa.Array:
    return access.large_list(pa.large_list(items.type), offsets, items, nulls)


def _with_nulls_of(model: pa.Array, lists: pa.Array) -> pa.Array:
    return _lists(*access.list_parts(lists), access.null_mask(model)) if model.null_count else lists


def has_lone_values(lists: pa.Array) -> bool:
    return bool(np.diff(access.list_parts(lists)[0]).max(initial=0) <= 1)


def lone_values(lists: pa.Array) -> pa.Array:
    """Return each list's one value, or null where it has none."""
    offsets, items = access.list_parts(lists)
    items = access.plain_array(items)
    if access.is_uniform(offsets, 1):
        return items
    lengths = np.diff(offsets)
    if (several := lengths > 1).any():
        row = int(several.argmax())
        problem = f"it has {lengths[row]} values where one is needed. Treat it as a list."
        raise DataError(problem, row=row)
    return access.take(items, pa.array(offsets[:-1], mask=lengths == 0))


def map_elements(array: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Change what lies inside any lists. The position in an error becomes a row."""
    array = access.plain_array(array)
    if not is_list_like(array.type):
        return change(array)
    offsets, items = access.list_parts(array)
    with elements.rows_from([offsets]):
        items = map_elements(items, change)
    return _lists(offsets, items, access.null_mask(array) if array.null_count else None)


def as_strings(array: pa.Array) -> pa.Array:
    """Return the same rows with Arrow strings in place of bytes, which must be UTF-8."""
    element = list_levels(array.type)[1]
    if is_text(element) or not is_binary_like(element):
        return array
    return map_elements(array, _decoded)


def _decoded(values: pa.Array) -> pa.Array:
    values = values.cast(pa.large_binary())
    try:
        return values.cast(pa.large_string())
    except pa.ArrowInvalid:
        row = first_failing(values, lambda part: part.cast(pa.large_string()), [pa.ArrowInvalid])
    raise DataError(
        f'{values[row].as_py()!r:.60} is not UTF-8, so it is not text. Cast it to "bytes".', row=row
    )


def first_failing(
    rows: pa.Array | pa.RecordBatch,
    work: Callable[[pa.Array | pa.RecordBatch], object],
    failures: Sequence[type[Exception]],
) -> int:
    """Return the first of some rows on which `work` fails, given that it fails on all together."""

    def fails_by(row: int) -> bool:
        try:
            work(rows.slice(0, row + 1))
        except tuple(failures):
            return True
        return False

    return bisect.bisect_left(range(len(rows) - 1), True, key=fails_by)
