"""A slice for each value of a column. Unlike a query, this needs no SQL engine."""

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.types import is_list_like, list_levels
from tfxio_lite.conversion.values.columns import value_columns
from tfxio_lite.errors import ArgumentError, unknown_name
from tfxio_lite.expressions.engine import as_text
from tfxio_lite.expressions.slicing import Memberships
from tfxio_lite.metadata.class_names import class_names_in
from tfxio_lite.metadata.layout import Layouts


class ColumnSlices:
    """A row with a list is in the slice of each item. A null has a slice of its own."""

    def __init__(self, name: str, schema: pa.Schema, layouts: Layouts) -> None:
        values = value_columns(schema, layouts)
        in_structs = {key: x.values for key, x in layouts.items() if len(x.values) > 1}
        column, *self._fields = in_structs.get(name, [name])
        if column not in values:
            raise unknown_name("column to slice by", name, [*values, *in_structs])
        self._name, self._value = name, values[column]
        names = class_names_in(self._value.field).get((self._value.field.name, *self._fields), ())
        self._classes = {str(label): f"{each} ({label})" for label, each in enumerate(names)}
        is_sparse = self._value.layout is not None and self._value.layout.kind == "sparse"
        if not self._fields and (is_sparse or list_levels(self._value.field.type)[1].num_fields):
            raise ArgumentError(
                f"{name!r} has no single values to slice by. Name a scalar, a list of them, or "
                "one field of a struct, as in 'column.field'."
            )

    def _memberships(self, batch: pa.RecordBatch) -> Memberships:
        rows, items = _unnested(np.arange(len(batch)), self._value.array(batch))
        for field in self._fields:
            rows, items = _unnested(rows, access.struct_field(items, field))
        codes = as_text(items).fill_null("NULL").dictionary_encode()
        slices = access.to_numpy(codes.indices, np.dtype(np.int32)).astype(np.int64)
        texts = (self._classes.get(text, text) for text in codes.dictionary.to_pylist())
        return Memberships(rows, slices, [((self._name, text),) for text in texts])


def _unnested(rows: np.ndarray, items: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Return what lies inside any lists, and the row of each."""
    while is_list_like((items := access.plain_array(items)).type):
        offsets, items = access.list_parts(items)
        rows = rows.repeat(np.diff(offsets))
    return rows, items
