"""Ragged tensors: one `large_list` for each ragged dimension, inner dense ones flattened."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.types import is_list_like
from tfxio_lite.conversion.codecs import elements, shapes
from tfxio_lite.conversion.codecs.dense import decode_rows
from tfxio_lite.conversion.examples.cells import Cell, empty_where_null, flatten_cells
from tfxio_lite.errors import DataError, SpecMismatchError
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.tensors.dtypes import storage_type
from tfxio_lite.tensors.specs import RaggedSpec
from tfxio_lite.tensors.values import Dense, RaggedArray, nest_ragged, splits_of


class RaggedCodec:
    value_types = (RaggedArray,)

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._spec = spec = cast(RaggedSpec, layout.spec)
        self._inner_shape = cast(tuple[int, ...], spec.inner_shape)
        self._inner_size = math.prod(self._inner_shape)
        self._has_uniform_partition = any(n is not None for n in spec.shape[: spec.ragged_rank + 1])
        # The element type, then one list type for each level, from the inside out.
        self._types = [storage_type(spec.dtype)]
        for _ in range(spec.ragged_rank + layout.inner_lists):
            self._types.append(pa.large_list(self._types[-1]))

    def column_types(self) -> list[pa.DataType]:
        return [self._types[-1]]

    def encode(self, value: RaggedArray) -> list[pa.Array]:
        flat, nested_splits = value.flat_values, value.nested_row_splits
        if len(nested_splits) != self._spec.ragged_rank:
            raise SpecMismatchError(
                f"its ragged rank is {len(nested_splits)}, but the spec says "
                f"{self._spec.ragged_rank}. Declare the ragged_rank that it has."
            )
        require_valid_splits(nested_splits, flat)
        if flat.shape[1:] != self._inner_shape:
            shapes.require_shape(value.shape, self._spec.shape)
        nested_splits = tuple(np.ascontiguousarray(splits, np.int64) for splits in nested_splits)
        self._require_uniform_partitions(nested_splits)
        flat = elements.cast(flat, self._spec.dtype, nested_splits)
        return [self._column(nested_splits, flat, None)]

    def encode_cells(self, cells: Sequence[Cell]) -> list[pa.Array]:
        cells, nulls = empty_where_null(cells)
        nested_splits, values = flatten_cells(cells, self._spec)
        return [self._column(nested_splits[: self._spec.ragged_rank], values, nulls)]

    def _column(
        self, nested_splits: Sequence[np.ndarray], values: Dense, nulls: np.ndarray | None
    ) -> pa.Array:
        levels = list(nested_splits)
        if self.layout.inner_lists:
            levels.append(access.uniform_offsets(levels[-1].item(-1), self._inner_size))
        elif self._inner_size != 1:
            levels[-1] = levels[-1] * self._inner_size
        array = elements.encode(values, self._types[0])
        for list_type in self._types[1:]:
            offsets = levels.pop()
            array = access.large_list(list_type, offsets, array, None if levels else nulls)
        return array

    def decode(self, columns: Sequence[pa.Array]) -> RaggedArray:
        spec = self._spec
        levels: list[np.ndarray] = []
        array, struct = columns[0], None
        for step in self.layout.values[1:]:
            struct = access.below_lists(array, levels)
            array = _child(struct, step)
        lengths, above_struct = self._length_arrays(columns, struct), len(levels)
        while len(levels) < spec.ragged_rank - len(self.layout.partitions):
            if levels and not _is_list_or_null(array := access.plain_array(array)):
                raise SpecMismatchError(f"the column has too few list levels for {spec}.")
            offsets, array = access.list_parts(array)
            levels.append(offsets)
        flat = self._decode_values(array, levels)
        if self.layout.partitions:
            levels = self._with_partitions(levels, lengths, above_struct)
        self._require_uniform_partitions(levels)
        if spec.row_splits_dtype.itemsize == 4:
            if max(splits.item(-1) for splits in levels) >= 2**31:
                raise DataError(
                    "the batch has too many values for int32 splits. Use smaller batches."
                )
            levels = [splits.astype(np.int32) for splits in levels]
        return nest_ragged(flat, levels, spec.shape)

    def _decode_values(self, array: pa.Array, levels: list[np.ndarray]) -> Dense:
        """Return the flat values, and make the last of `levels` count them and not elements."""
        if not self._inner_shape:
            return elements.decode(array, self._spec.dtype, levels)
        if self.layout.inner_lists or _is_list_or_null(access.plain_array(array)):
            with elements.rows_from(levels):
                return decode_rows(array, self._inner_shape, self._spec.dtype)
        values = elements.decode(array, self._spec.dtype, levels)
        levels[-1] = _divided(levels[-1], self._inner_size, levels[:-1])
        return values.reshape((levels[-1].item(-1), *self._inner_shape))

    def _length_arrays(
        self, columns: Sequence[pa.Array], struct: pa.Array | None
    ) -> list[pa.Array]:
        if struct is None:
            return list(columns[1:])
        return [_child(struct, part) for part in self.layout.partitions if isinstance(part, str)]

    def _with_partitions(
        self, levels: list[np.ndarray], lengths: list[pa.Array], above_struct: int
    ) -> list[np.ndarray]:
        """Split the innermost lists further, working outwards from their values."""
        *outer, offsets = levels
        inner: list[np.ndarray] = []
        for part in reversed(self.layout.partitions):
            if isinstance(part, int):
                offsets = _divided(offsets, part, outer)
                inner.insert(0, access.uniform_offsets(offsets.item(-1), part))
                continue
            own_levels: list[np.ndarray] = []
            column = access.below_lists(lengths.pop(), own_levels)
            if not own_levels:
                own_offsets, column = access.list_parts(column)
                own_levels.append(own_offsets)
            is_parallel = len(own_levels) - 1 == len(outer[above_struct:]) and all(
                map(np.array_equal, own_levels, outer[above_struct:])
            )
            if not is_parallel or len(own_levels[-1]) != len(offsets):
                raise DataError(f"the row lengths in {part!r} are not nested like the values.")
            sizes = elements.decode_integers(column, [*outer, own_levels[-1]])
            splits = splits_of(sizes.clip(-1, offsets.item(-1) + 1))
            wrong = np.diff(splits[own_levels[-1]]) != np.diff(offsets)
            wrong |= np.diff(splits_of(sizes < 0)[own_levels[-1]]) > 0
            if wrong.any():
                with elements.rows_from(outer):
                    raise DataError(
                        f"the row lengths in {part!r} are negative, or do not add up to the "
                        "number of values. Correct that column.",
                        row=int(wrong.argmax()),
                    )
            inner.insert(0, splits)
            offsets = own_levels[-1]
        return [*outer, offsets, *inner]

    def _require_uniform_partitions(self, levels: Sequence[np.ndarray]) -> None:
        if not self._has_uniform_partition:
            return
        for level, size in enumerate(self._spec.shape[1 : len(levels) + 1]):
            if size is not None:
                with elements.rows_from(levels[:level]):
                    shapes.require_lengths(levels[level], size, f"dimension {level + 1}")


def require_valid_splits(nested_splits: Sequence[np.ndarray], flat: Dense) -> None:
    """Refuse splits that do not rise from 0 to the number of items below them."""
    count = len(flat) if flat.ndim else -1
    for splits in reversed(nested_splits):
        is_vector = splits.ndim == 1 and len(splits) > 0
        has_ends = is_vector and splits.item(0) == 0 and splits.item(-1) == count
        if not has_ends or np.count_nonzero(splits[1:] < splits[:-1]):
            raise DataError(
                f"its row_splits must rise from 0 to the number of values ({count}). Rebuild it "
                "from row lengths."
            )
        count = len(splits) - 1


def _divided(offsets: np.ndarray, size: int, outer: Sequence[np.ndarray]) -> np.ndarray:
    if not size:
        raise DataError("a dimension of size 0 cannot be read from a flat list.")
    quotient, remainder = np.divmod(offsets, size)
    if remainder.any():
        position = int((remainder != 0).argmax()) - 1
        count = offsets[position + 1] - offsets[position]
        with elements.rows_from(outer):
            raise DataError(
                f"a list of {count} values does not divide into groups of {size}. Correct the "
                "uniform_row_length.",
                row=position,
            )
    return quotient


def _is_list_or_null(array: pa.Array) -> bool:
    return is_list_like(array.type) or pa.types.is_null(array.type)


def _child(struct: pa.Array, name: str) -> pa.Array:
    if pa.types.is_null(struct.type):
        return struct
    if not pa.types.is_struct(struct.type) or struct.type.get_field_index(name) < 0:
        raise SpecMismatchError(f"the column has no struct field {name!r}; it holds {struct.type}.")
    return access.struct_field(struct, name)
