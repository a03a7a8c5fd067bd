"""The element types that we convert. A dtype is a NumPy dtype; `object` stands for strings."""

import numpy as np
import pyarrow as pa

from tfxio_lite.errors import ArgumentError
from tfxio_lite.typing import DTypeLike

STRING = np.dtype(object)

_STORAGE: dict[str, pa.DataType] = {
    "bool": pa.bool_(),
    "int8": pa.int8(),
    "int16": pa.int16(),
    "int32": pa.int32(),
    "int64": pa.int64(),
    "uint8": pa.uint8(),
    "uint16": pa.uint16(),
    "uint32": pa.uint32(),
    "uint64": pa.uint64(),
    "float16": pa.float16(),
    "float32": pa.float32(),
    "float64": pa.float64(),
    "string": pa.large_binary(),
}
# Arrow has no type for these. float32 holds every bfloat16 bit, and other tools can read it.
_BORROWED_STORAGE: dict[str, pa.DataType] = {
    "bfloat16": pa.float32(),
    "complex64": pa.struct([("real", pa.float32()), ("imag", pa.float32())]),
    "complex128": pa.struct([("real", pa.float64()), ("imag", pa.float64())]),
}
_NAMES = (*_STORAGE, *_BORROWED_STORAGE)
_BY_ARROW_ID = {
    arrow.id: STRING if name == "string" else np.dtype(name) for name, arrow in _STORAGE.items()
}


def as_dtype(dtype: DTypeLike) -> np.dtype:
    """Return the dtype that a name, or a NumPy, TensorFlow or Python type, stands for."""
    name = dtype if isinstance(dtype, str) else getattr(dtype, "name", None)
    if name == "string":
        return STRING
    if name == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    try:
        found = np.dtype(name if name in _NAMES else dtype)  # type: ignore[arg-type]
    except (TypeError, ValueError, SyntaxError):
        found = None
    if found is not None and dtype is not None:
        if found.kind in "OSUT":
            return STRING
        if found.name in _NAMES:
            return found.newbyteorder("=") if not found.isnative else found
    raise ArgumentError(f"{dtype!r} is not a supported dtype. Use one of: {', '.join(_NAMES)}.")


def dtype_name(dtype: np.dtype) -> str:
    """Return the name that TensorFlow and our stored metadata use."""
    return "string" if dtype == STRING else dtype.name


def storage_type(dtype: np.dtype) -> pa.DataType:
    """Return the Arrow type in which elements of `dtype` are stored."""
    name = dtype_name(dtype)
    return _STORAGE[name] if name in _STORAGE else _BORROWED_STORAGE[name]


def dtype_of_storage(arrow_type: pa.DataType) -> np.dtype | None:
    """Return the dtype whose own Arrow type this is, if there is one."""
    return _BY_ARROW_ID.get(arrow_type.id)


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or (dtype.kind == "V" and dtype.name == "bfloat16")
