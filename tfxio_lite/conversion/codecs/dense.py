"""Dense tensors: one `large_list` column, each row flattened."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.types import is_list_like, plain_type
from tfxio_lite.conversion.codecs import elements, shapes
from tfxio_lite.conversion.examples.cells import Cell, cell_shapes, flatten_cells
from tfxio_lite.errors import DataError, LimitError, SpecMismatchError
from tfxio_lite.limits import MAX_PADDED_ELEMENTS
from tfxio_lite.metadata.inference import tensor_shape
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.tensors.dtypes import storage_type
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import Dense, concatenate, splits_of


class DenseCodec:
    value_types = (np.ndarray, ByteStrings)

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._dtype = layout.spec.dtype
        self._row_shape = cast(tuple[int, ...], layout.spec.shape[1:])
        self.size = 0 if layout.shape_column else math.prod(self._row_shape)
        self._element_type = storage_type(self._dtype)
        self._list_type = pa.large_list(self._element_type)
        # The usual case takes few calls, since those are all that a batch of scalars costs.
        self.is_plain = self._dtype.kind in "iuf" and self.size > 0

    def column_types(self) -> list[pa.DataType]:
        recorded = [shapes.INDEX_COLUMN_TYPE] if self.layout.shape_column else []
        return [self._list_type, *recorded]

    def encode(self, value: Dense) -> list[pa.Array]:
        shape = value.shape
        is_as_declared = shape and shape[1:] == self._row_shape and value.dtype == self._dtype
        is_plain = self.is_plain and is_as_declared
        if is_plain and isinstance(value, np.ndarray) and value.flags.c_contiguous:
            return [access.uniform_lists(value, self._list_type, self._element_type, self.size)]
        shapes.require_shape(shape, self.layout.spec.shape)
        values = elements.cast(value, self._dtype, ())
        if not self.layout.shape_column:
            return [self._column(access.uniform_offsets(shape[0], self.size), values)]
        offsets = access.uniform_offsets(shape[0], math.prod(shape[1:]))
        recorded = np.tile(np.array(shape[1:], np.int64), (shape[0], 1))
        return [self._column(offsets, values), shapes.encode_shapes(recorded)]

    def encode_cells(self, cells: Sequence[Cell]) -> list[pa.Array]:
        if type(None) in set(map(type, cells)):
            raise SpecMismatchError(
                "it is missing or None, and a dense tensor has no null rows. Give a value, or "
                "declare it as sparse or ragged."
            )
        nested_splits, values = flatten_cells(cells, self.layout.spec)
        if not self.layout.shape_column:
            return [self._column(access.uniform_offsets(len(cells), self.size), values)]
        recorded = cell_shapes(cells, self._row_shape)
        for axis, splits in enumerate(nested_splits):
            lists_per_row = recorded[:, :axis].prod(axis=1)
            if not np.array_equal(np.diff(splits), np.repeat(recorded[:, axis], lists_per_row)):
                raise SpecMismatchError("its lists differ in length. Declare it as ragged.")
        offsets = splits_of(recorded.prod(axis=1))
        return [self._column(offsets, values), shapes.encode_shapes(recorded)]

    def _column(self, offsets: np.ndarray, values: Dense) -> pa.Array:
        encoded = elements.encode(values, self._element_type)
        return access.large_list(self._list_type, offsets, encoded)

    def decode(self, columns: Sequence[pa.Array]) -> Dense:
        column = columns[0]
        rows = len(column)
        if self.is_plain and column.type == self._list_type:
            numbers = access.uniform_numbers(column, self._dtype, self.size)
            if numbers is not None:
                return numbers.reshape((rows, *self._row_shape)) if self._row_shape else numbers
        if self.layout.shape_column:
            return decode_rows(column, self._recorded_shape(columns[1]), self._dtype)
        if type(column) is pa.LargeListArray and not column.null_count:
            offsets, values = access.list_parts(column)
            if values.type == self._element_type and access.is_uniform(offsets, self.size):
                flat = elements.decode(values, self._dtype, (offsets,))
                return flat.reshape((rows, *self._row_shape)) if self._row_shape else flat
        if self.layout.default is None or not access.plain_array(column).null_count:
            return decode_rows(column, self._row_shape, self._dtype)
        return self._decode_with_default(column)

    def _recorded_shape(self, column: pa.Array) -> tuple[int, ...]:
        recorded = shapes.decode_shapes(column, self.layout.spec.shape)
        if not len(recorded):
            return tuple(size or 0 for size in self._row_shape)
        differs = (recorded != recorded[0]).any(axis=1) | (recorded < 0).any(axis=1)
        if differs.any():
            row, remedy = int(differs.argmax()), ""
            if len(self._row_shape) == 3:
                remedy = " For images, give `size` and `channels` in open_dataset's decode=."
            raise DataError(
                f"its shape is {recorded[row].tolist()}, but the batch's first row has "
                f"{recorded[0].tolist()}. Read with batch_size=1, or store the tensor as ragged."
                + remedy,
                row=row,
            )
        return tuple(recorded[0].tolist())

    def _decode_with_default(self, column: pa.Array) -> Dense:
        if len(column) * self.size > MAX_PADDED_ELEMENTS:
            raise LimitError(
                f"filling {len(column)} rows of shape {list(self._row_shape)} is past the limit of "
                f"{MAX_PADDED_ELEMENTS:,} elements. Use smaller batches, or a sparse tensor."
            )
        _require_tensor_shape(column, self._row_shape)
        column = access.plain_array(column)
        present = ~access.null_mask(column)
        offsets, items = access.list_parts(column)
        offsets = np.append(offsets[:-1][present], len(items))
        kept = access.large_list(pa.large_list(items.type), offsets, items)
        with elements.rows_from([splits_of(present)]):
            given = decode_rows(kept, self._row_shape, self._dtype)
        filler = np.empty((1, *self._row_shape), self._dtype)
        filler[...] = np.array([self.layout.default_element], self._dtype).reshape(())
        choices = concatenate([elements.cast(filler, self._dtype, ()), given])
        return choices[np.cumsum(present) * present]


def decode_rows(column: pa.Array, shape: tuple[int, ...], dtype: np.dtype) -> Dense:
    """Read scalars, flat lists or nested lists, each of which must fill `shape`."""
    _require_tensor_shape(column, shape)
    array, rows = access.plain_array(column), len(column)
    nested_splits: list[np.ndarray] = []
    remaining = shape
    while is_list_like(array.type) or not nested_splits:
        offsets, items = access.list_parts(array)
        is_last = not is_list_like(plain_type(items.type)) or not remaining
        with elements.rows_from(nested_splits):
            if array.null_count:
                raise DataError(
                    "it is null, and a dense tensor has no null rows. Give it a default value "
                    "(`defaults=` in open_dataset), or read it as sparse or ragged.",
                    row=int(access.null_mask(array).argmax()),
                )
            size = math.prod(remaining) if is_last else remaining[0]
            shapes.require_lengths(offsets, size, f"the dense shape {list(shape)}")
        nested_splits.append(offsets)
        array, remaining = access.plain_array(items), () if is_last else remaining[1:]
    return elements.decode(array, dtype, nested_splits).reshape((rows, *shape))


def _require_tensor_shape(column: pa.Array, shape: tuple[int, ...]) -> None:
    """A tensor column may be read flat, but another shape of its rank is a mix-up of axes."""
    if isinstance(column.type, pa.FixedShapeTensorType):
        own = tensor_shape(column.type)
        if len(own) == len(shape) and own != list(shape):
            raise DataError(f"the column's shape is {own}, not {list(shape)}. Declare that one.")
