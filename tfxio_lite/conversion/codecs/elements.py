"""Flat elements between NumPy and Arrow. An error's `row` is the element's position."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.errors import DataError, SpecMismatchError
from tfxio_lite.metadata.inference import element_dtype
from tfxio_lite.tensors.casting import cast_exactly
from tfxio_lite.tensors.dtypes import STRING, dtype_name, dtype_of_storage, storage_type
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import Dense, row_of

INT64 = np.dtype(np.int64)


def encode(values: Dense, arrow_type: pa.DataType) -> pa.Array:
    """Wrap elements, flattened, as an array of their storage type."""
    if isinstance(values, ByteStrings):
        return values.array
    kind = values.dtype.kind
    if kind == "c":
        parts = [encode(part, arrow_type[0].type) for part in (values.real, values.imag)]
        return pa.StructArray.from_arrays(parts, fields=list(arrow_type))
    if not values.flags.c_contiguous:
        values = values.copy()
    if kind == "V":  # A bfloat16 is the upper half of a float32. A cast would alter NaN payloads.
        values = values.view(np.uint16).astype(np.uint32) << 16
    return access.from_numpy(values, arrow_type)


def decode(values: pa.Array, dtype: np.dtype, nested_splits: Sequence[np.ndarray]) -> Dense:
    """Return the elements below `nested_splits`, as a view where that is possible."""
    stored = dtype_of_storage(values.type)
    # An unpickled dtype is equal to NumPy's own, but is another object.
    if stored is not None and stored == dtype and not values.null_count:
        return ByteStrings(values) if stored is STRING else access.to_numpy(values, dtype)
    with rows_from(nested_splits):
        return _decode_any(access.plain_array(values), dtype)


def decode_integers(values: pa.Array, nested_splits: Sequence[np.ndarray]) -> Any:
    """Return indices, lengths or sizes of any integer type as int64."""
    values = access.plain_array(values)
    dtype = dtype_of_storage(values.type) if pa.types.is_integer(values.type) else None
    integers = decode(values, INT64 if dtype is None else dtype, nested_splits)
    return integers if integers.dtype is INT64 else cast(integers, INT64, nested_splits)


def cast(values: Dense, dtype: np.dtype, nested_splits: Sequence[np.ndarray]) -> Dense:
    """Cast exactly; an error names the row above `nested_splits`."""
    if values.dtype == dtype and (not dtype.hasobject or isinstance(values, ByteStrings)):
        return values
    try:
        return cast_exactly(values, dtype)
    except DataError as error:
        item = (error.row or 0) // max(values.size // max(len(values), 1), 1)
        raise error.located(row=row_of(item, nested_splits)) from None


@contextlib.contextmanager
def rows_from(nested_splits: Sequence[np.ndarray]) -> Iterator[None]:
    """Turn the position in an error into the row that holds it."""
    try:
        yield
    except DataError as error:
        if error.row is None:
            raise
        raise error.located(row=row_of(error.row, nested_splits)) from None


def _decode_any(values: pa.Array, dtype: np.dtype) -> Dense:
    if values.null_count:
        raise DataError(
            "a list holds a null, and a tensor has no null elements. Fill or drop the nulls.",
            row=int(access.null_mask(values).argmax()),
        )
    arrow_type = values.type
    if pa.types.is_null(arrow_type):
        values = pa.nulls(0, arrow_type := storage_type(dtype))
    if dtype.kind == "c" and arrow_type.num_fields == 2 and pa.types.is_struct(arrow_type):
        result = np.empty(len(values), dtype)
        for position, part in enumerate((result.real, result.imag)):
            part[...] = np.asarray(_decode_any(values.field(position), part.dtype))
        return result
    if dtype.kind == "V" and arrow_type == pa.float32():
        bits = access.to_numpy(values, np.dtype(np.uint32))
        if (bits & 0xFFFF).any():
            position = int((bits & 0xFFFF != 0).argmax())
            raise DataError("a value is not a bfloat16. Read the column as float32.", row=position)
        return (bits >> 16).astype(np.uint16).view(dtype)
    found = element_dtype(arrow_type)
    if found is None or found != dtype:
        raise SpecMismatchError(
            f"the column holds {arrow_type}, but the tensor is {dtype_name(dtype)}. Build the "
            "adapter from this batch's schema, or cast the column."
        )
    if dtype != STRING:
        return access.to_numpy(values, dtype)
    if pa.types.is_decimal(arrow_type):
        values = values.cast(pa.large_string())
    return ByteStrings(values.cast(pa.large_binary()))
