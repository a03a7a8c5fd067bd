"""Notice which tensors are given as `str`, before their columns hold only bytes."""

from collections.abc import Iterable, Mapping
from typing import Self

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.types import is_binary_like, list_levels
from tfxio_lite.conversion.values.columns import as_strings
from tfxio_lite.errors import DataError
from tfxio_lite.limits import MAX_NESTING
from tfxio_lite.metadata.meanings import Meaning, with_meanings
from tfxio_lite.metadata.stamps import stamped_layouts
from tfxio_lite.tensors.dtypes import STRING
from tfxio_lite.tensors.nesting import KeyPath


class TextWitness:
    """Sees examples or batches, and marks the columns that they become.

    A tensor is text if its first element is a `str`, and all of the first batch is UTF-8.

    Attributes:
        scalars: varlen tensors that are scalars with missing values.
        pending: the tensors that have shown no element yet.
    """

    def __init__(self, paths: Iterable[KeyPath] = (), scalars: Iterable[KeyPath] = ()) -> None:
        self.pending = set(paths)
        self.scalars = set(scalars)
        self._is_str: dict[KeyPath, bool] = {}
        self._schema: pa.Schema | None = None

    @classmethod
    def of(cls, schema: pa.Schema, scalars: Iterable[KeyPath] = ()) -> Self:
        """Watch the string tensors of a converter's schema."""
        strings = pa.schema(f for f in schema if is_binary_like(list_levels(f.type)[1]))
        return cls((layout.path for layout in stamped_layouts(strings)), scalars)

    def watch(self, paths: Iterable[KeyPath]) -> None:
        self.pending.update(path for path in paths if path not in self._is_str)

    def see(self, tensors: object) -> None:
        for path in list(self.pending):
            value = tensors
            for key in path:
                value = value.get(key) if isinstance(value, Mapping) else None
            if (is_str := _starts_with_str(value)) is not None:
                self._is_str[path] = is_str
                self.pending.remove(path)

    def marked(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return a converter's batch with its meanings. The first one settles them for all."""
        self.pending.clear()
        if not (self.scalars or any(self._is_str.values())):
            return batch
        if self._schema is None:
            meanings = {
                layout.values[0]: Meaning(
                    self._is_str.get(layout.path, False) and _is_utf8(batch[layout.values[0]]),
                    layout.kind == "varlen" and layout.path in self.scalars,
                )
                for layout in stamped_layouts(batch.schema)
            }
            self._schema = with_meanings(batch.schema, meanings)
        return pa.RecordBatch.from_arrays(batch.columns, schema=self._schema)


def _starts_with_str(value: object, depth: int = 0) -> bool | None:
    """Return whether the first element is a `str`, or None if there are no elements."""
    if isinstance(value, str):
        return True
    if value is None or depth > MAX_NESTING:
        return None
    if hasattr(value, "row_splits") or hasattr(value, "dense_shape"):
        return _starts_with_str(getattr(value, "values", None), depth + 1)
    if type(value).__module__.partition(".")[0] in ("pandas", "polars", "pyarrow"):
        value = np.asarray(value)
    if isinstance(value, np.ndarray):
        value = value.reshape(-1)[:1].tolist() if value.dtype != STRING else list(value.flat)
    if not isinstance(value, (list, tuple)):
        return False
    found = (_starts_with_str(item, depth + 1) for item in value)
    return next((each for each in found if each is not None), None)


def _is_utf8(column: pa.Array) -> bool:
    try:
        as_strings(column)
    except DataError:
        return False
    return True
