"""String tensors kept in one buffer, so that no Python object is made per string."""

import math
import sys
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa

from tfxio_lite.errors import SpecMismatchError
from tfxio_lite.tensors.dtypes import STRING

_TEXT_TYPES = (bytes, str, bytearray)


class ByteStrings:
    """A shaped view of a `large_binary` array without nulls. It acts like a small ndarray."""

    __slots__ = ("array", "shape")
    dtype = STRING

    def __init__(self, array: pa.Array, shape: tuple[int, ...] | None = None) -> None:
        self.array = array
        self.shape = (len(array),) if shape is None else shape

    @classmethod
    def from_buffers(
        cls, offsets: np.ndarray, data: pa.Buffer | np.ndarray | bytes
    ) -> "ByteStrings":
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        return cls(pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers, 0))

    @classmethod
    def from_objects(cls, items: Sequence[object] | np.ndarray) -> "ByteStrings":
        """Copy `bytes` and `str` (as UTF-8) items. An error's `row` is the flat position."""
        shape: tuple[int, ...] = (len(items),) if not isinstance(items, np.ndarray) else items.shape
        if isinstance(items, np.ndarray):
            # Arrow would cut fixed-width NumPy strings at their first NUL.
            items = items.astype(object, copy=False).reshape(-1)
        try:
            array = pa.array(items, pa.large_binary(), from_pandas=False)
        except (pa.ArrowException, TypeError, UnicodeError):
            array = None
        if array is None or array.null_count:
            position = next((i for i, item in enumerate(items) if not _is_text(item)), 0)
            raise SpecMismatchError(
                f"{items[position]!r:.60} is not bytes or valid text. Convert it, or declare the "
                "dtype that it has.",
                row=position,
            )
        return cls(array, shape)

    @classmethod
    def concatenate(cls, parts: Sequence["ByteStrings"]) -> "ByteStrings":
        rows = sum(len(part) for part in parts)
        return cls(pa.concat_arrays([part.array for part in parts]), (rows, *parts[0].shape[1:]))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return len(self.array)

    def __len__(self) -> int:
        return self.shape[0]

    def reshape(self, shape: Literal[-1] | Sequence[int]) -> "ByteStrings":
        return ByteStrings(self.array, (self.size,) if shape == -1 else tuple(map(int, shape)))

    def __getitem__(self, rows: slice | np.ndarray) -> "ByteStrings":
        """Select along the first axis, by a slice without a step or by an index array."""
        inner = self.shape[1:]
        width = math.prod(inner)
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            count = max(stop - start, 0)
            return ByteStrings(self.array.slice(start * width, count * width), (count, *inner))
        flat = (np.asarray(rows, np.int64)[:, None] * width + np.arange(width)).reshape(-1)
        positions = pa.Array.from_buffers(pa.int64(), len(flat), [None, pa.py_buffer(flat)])
        return ByteStrings(self.array.take(positions), (len(rows), *inner))

    def buffers(self) -> tuple[np.ndarray, bytes]:
        """Return offsets that start at 0, and the bytes that they index."""
        if not self.size:
            return np.zeros(1, np.int64), b""
        _, offset_buffer, data = self.array.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64, self.size + 1, self.array.offset * 8)
        start, stop = int(offsets[0]), int(offsets[-1])
        if start == stop:
            return offsets - start, b""
        return offsets - start if start else offsets, data.slice(start, stop - start).to_pybytes()

    def to_objects(self) -> np.ndarray:
        """Return a new object array of `bytes`."""
        if "pandas" in sys.modules:  # Otherwise Arrow's faster `to_numpy` would import it.
            return self.array.to_numpy(zero_copy_only=False).reshape(self.shape)
        return np.fromiter(self.array.to_pylist(), object, self.size).reshape(self.shape)


def _is_text(item: object) -> bool:
    if isinstance(item, str):
        return not any("\ud800" <= character <= "\udfff" for character in item)
    return isinstance(item, _TEXT_TYPES)
