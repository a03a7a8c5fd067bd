"""What a column holds in the rows that were written without it."""

import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.types import is_binary_like
from tfxio_lite.conversion.codecs.dense import DenseCodec
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.metadata.stamps import stamped_layouts
from tfxio_lite.storage.columns import conformed


def absent_column(field: pa.Field, rows: int) -> pa.Array:
    """Return rows of a column's fill value, or else of nulls."""
    nulls = pa.nulls(rows, field.type)
    layout = fill_layout(field)
    return nulls if layout is None else filled(nulls, field, layout)


def fill_layout(field: pa.Field) -> Layout | None:
    """Return the tensor whose default can be stored in this column, in place of its nulls.

    A time, a decimal or a nested list stays null, and gets its default when it becomes a tensor.
    """
    layouts = stamped_layouts(pa.schema([field]))
    if len(layouts) != 1 or layouts[0].default is None:
        return None
    element = field.type.value_type if type(field.type) is pa.LargeListType else field.type
    is_kind = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, is_binary_like)
    return layouts[0] if any(test(element) for test in is_kind) else None


def filled(column: pa.Array, field: pa.Field, layout: Layout) -> pa.Array:
    """Return a column in its field's type, with the layout's default in its null rows."""
    codec = DenseCodec(layout)
    (lists,) = codec.encode(codec.decode([column]))
    return conformed(lists if field.type.num_fields else access.list_parts(lists)[1], field)
