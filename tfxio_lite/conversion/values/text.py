"""Notice which tensors are given as `str` or as images, before their columns no longer tell."""

from collections.abc import Iterable, Mapping
from typing import Self

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.objects import is_image, simpler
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

    A tensor is text if its first element is a `str`, and all of the first batch is UTF-8. It holds
    pixels if its first element is a Pillow image.

    Attributes:
        scalars: varlen tensors that are scalars with missing values.
        pending: the tensors that have shown no element yet.
    """

    def __init__(self, paths: Iterable[KeyPath] = (), scalars: Iterable[KeyPath] = ()) -> None:
        self.pending = set(paths)
        self.scalars = set(scalars)
        self._kinds: dict[KeyPath, str] = {}
        self._meanings: dict[str, Meaning] = {}
        self._unmarked = self._schema = pa.schema([])

    @classmethod
    def of(cls, schema: pa.Schema, scalars: Iterable[KeyPath] = ()) -> Self:
        """Watch the tensors of a converter's schema that hold strings or single bytes."""
        fields = pa.schema(f for f in schema if _may_have_meaning(list_levels(f.type)[1]))
        return cls((layout.path for layout in stamped_layouts(fields)), scalars)

    def watch(self, paths: Iterable[KeyPath]) -> None:
        self.pending.update(path for path in paths if path not in self._kinds)

    def see(self, tensors: object) -> None:
        for path in list(self.pending):
            value = tensors
            for key in path:
                value = value if is_image(value) else simpler(value)
                value = value.get(key) if isinstance(value, Mapping) else None
            if (kind := _first_kind(value)) is not None:
                self._kinds[path] = kind
                self.pending.remove(path)

    def marked(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return a converter's batch with its meanings. The first one settles them for all."""
        self.pending.clear()
        if not (self.scalars or any(self._kinds.values())):
            return batch
        if not self._meanings:
            self._meanings = {
                layout.values[0]: Meaning(
                    self._kinds.get(layout.path) == "text" and _is_utf8(batch[layout.values[0]]),
                    layout.kind == "varlen" and layout.path in self.scalars,
                    media="pixels" if self._kinds.get(layout.path) == "pixels" else "",
                )
                for layout in stamped_layouts(batch.schema)
            }
        if batch.schema != self._unmarked:
            self._unmarked, self._schema = batch.schema, with_meanings(batch.schema, self._meanings)
        return pa.RecordBatch.from_arrays(batch.columns, schema=self._schema)


def _may_have_meaning(element: pa.DataType) -> bool:
    return is_binary_like(element) or element == pa.uint8()


def _first_kind(value: object, depth: int = 0) -> str | None:
    """Return "text", "pixels" or "" for the first element, or None if there are no elements."""
    if is_image(value):
        return "pixels"
    if isinstance(value := simpler(value), str):
        return "text"
    if value is None or depth > MAX_NESTING:
        return None
    if hasattr(value, "row_splits") or hasattr(value, "dense_shape"):
        return _first_kind(getattr(value, "values", None), depth + 1)
    if type(value).__module__.partition(".")[0] in ("pandas", "polars", "pyarrow"):
        value = np.asarray(value)
    if isinstance(value, np.ndarray):
        value = value.reshape(-1)[:1].tolist() if value.dtype != STRING else list(value.flat)
    if not isinstance(value, (list, tuple)):
        return ""
    found = (_first_kind(item, depth + 1) for item in value)
    return next((each for each in found if each is not None), None)


def _is_utf8(column: pa.Array) -> bool:
    try:
        as_strings(column)
    except DataError:
        return False
    return True
