"""A batch's rows as examples: dicts of NumPy values, or of Python's own."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.types import is_text, list_levels, plain_type
from tfxio_lite.conversion.codecs.protocol import codec_for, decode_tensor
from tfxio_lite.conversion.rows import rows_of
from tfxio_lite.conversion.values.columns import ValueColumn, as_strings, value_columns
from tfxio_lite.errors import DataError
from tfxio_lite.metadata.layout import Layout, Layouts, as_ragged
from tfxio_lite.metadata.meanings import meaning_of
from tfxio_lite.tensors.nesting import KeyPath, nest
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import Dense, RaggedArray, SparseArray, map_arrays


def python_examples(batch: pa.RecordBatch, schema: pa.Schema, layouts: Layouts) -> list[Any]:
    """Return each row as a dict of numbers, `str`, `bytes`, lists and None. A struct is a dict.

    `schema` and `layouts` are the source's. A generic sparse tensor's row is a `SparseArray`.
    """
    values = value_columns(schema, layouts).values()
    return _transposed({value.path: python_cells(batch, value) for value in values}, len(batch))


def python_cells(batch: pa.RecordBatch, value: ValueColumn) -> list[Any]:
    layout = value.layout
    if layout is None or (layout.kind != "sparse" and layout.spec.dtype.kind != "c"):
        return value.array(batch).to_pylist()
    return [_as_python(cell) for cell in numpy_cells(batch, value.field, layout)]


def _as_python(cell: object) -> object:
    if isinstance(cell, RaggedArray):
        return cell.to_list()
    return cell.tolist() if isinstance(cell, (np.ndarray, np.generic)) else cell


def numpy_examples(batch: pa.RecordBatch, schema: pa.Schema, layouts: Layouts) -> list[Any]:
    """Return each row's tensors, nested as in a batch. `schema` and `layouts` are the source's."""
    cells = {
        layout.path: numpy_cells(batch, schema.field(layout.values[0]), layout)
        for layout in layouts.values()
    }
    return _transposed(cells, len(batch))


def numpy_cells(batch: pa.RecordBatch, field: pa.Field, layout: Layout) -> list[Any]:
    """Return a tensor's rows. A varlen row is its values, and a missing row is None."""
    if layout.shape_column is None:
        return _cells(batch, field, layout)
    cells: list[Any] = []
    for row in range(len(batch)):  # Their shapes may differ, so no one tensor holds them.
        try:
            cells += _cells(batch.slice(row, 1), field, layout)
        except DataError as error:
            raise error.located(row=row) from None
    return cells


def _cells(batch: pa.RecordBatch, field: pa.Field, layout: Layout) -> list[Any]:
    meaning, is_varlen = meaning_of(field), layout.kind == "varlen"
    column = access.plain_array(batch.column(field.name))
    if meaning.text:
        try:
            as_strings(column)
        except DataError as error:
            raise error.located(tensor=layout.name) from None
    holds_text = meaning.text or _holds_strings(field.type, layout.values[1:])

    def own(array: Dense) -> np.ndarray:
        if not isinstance(array, ByteStrings):
            return array.copy()
        strings = array.array.view(pa.large_string()) if holds_text else array.array
        return np.fromiter(strings.to_pylist(), object, array.size).reshape(array.shape)

    read_as = as_ragged(layout, "An example") if is_varlen else layout
    value = map_arrays(decode_tensor(codec_for(read_as), batch), own, np.array)
    if not isinstance(value, (RaggedArray, SparseArray)):
        return list(value)
    cells: list[Any] = list(rows_of(value))
    if is_varlen and (meaning.scalar or not list_levels(field.type)[0]):
        return [cell if len(cell) > 1 else next(iter(cell), None) for cell in cells]
    for row in np.flatnonzero(access.null_mask(column)).tolist():
        cells[row] = None
    return cells


def _holds_strings(data_type: pa.DataType, fields: Sequence[str]) -> bool:
    element = list_levels(data_type)[1]
    if fields:
        return _holds_strings(plain_type(element).field(fields[0]).type, fields[1:])
    return is_text(element) or pa.types.is_decimal(element)


def _transposed(cells: Mapping[KeyPath, Sequence[object]], count: int) -> list[Any]:
    rows = zip(*cells.values(), strict=True) if cells else itertools.repeat((), count)
    if all(len(path) == 1 for path in cells):
        names = [path[0] for path in cells]
        return [dict(zip(names, row, strict=True)) for row in rows]
    return [nest(zip(cells, row, strict=True)) for row in rows]
