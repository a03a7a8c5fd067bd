"""Plain columns: a scalar tensor as scalars and text as strings, as other programs expect them."""

import collections

import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.types import in_large_lists, is_binary_like, is_text, list_levels
from tfxio_lite.conversion.values.columns import as_strings, lone_values
from tfxio_lite.errors import DataError
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.metadata.meanings import meaning_of, with_meaning
from tfxio_lite.metadata.stamps import Stamped

# The schema metadata which says that columns are to be plain, also those that are added later.
_KEY = b"tfxio_lite.plain_columns"


def is_plain(schema: pa.Schema) -> bool:
    return _KEY in (schema.metadata or {})


def marked_plain(schema: pa.Schema) -> pa.Schema:
    return schema.with_metadata({**(schema.metadata or {}), _KEY: b"true"})


def in_plain_columns(stamped: Stamped) -> Stamped:
    """Return the same tensors in plain columns."""
    schema, layouts = stamped
    uses = collections.Counter(column for layout in layouts for column in layout.columns)
    own = {layout.values[0]: layout for layout in layouts if uses[layout.values[0]] == 1}
    fields = [_plain_field(field, own.get(field.name)) for field in schema]
    return Stamped(marked_plain(pa.schema(fields, schema.metadata)), layouts)


def _plain_field(field: pa.Field, layout: Layout | None) -> pa.Field:
    meaning, (levels, element) = meaning_of(field), list_levels(field.type)
    depth = len(levels)
    if depth == 1 and layout is not None:
        is_scalar = meaning.scalar if layout.kind == "varlen" else layout.spec.shape == (None,)
        depth = 0 if is_scalar else 1
    if meaning.text and is_binary_like(element) and not is_text(element):
        element = pa.large_string()
    elif depth == len(levels):
        return field
    return with_meaning(field.with_type(in_large_lists(element, depth)), meaning)


def takes_tensors(stored: Stamped) -> bool:
    """Whether tensors' lists and bytes become this dataset's scalars and strings."""
    return is_plain(stored.schema) or any(layout.null_free for layout in stored.layouts)


def plain_type_for(given: pa.DataType, layout: Layout, stored: pa.DataType) -> pa.DataType:
    """Return the type that `as_plain` gives a tensor's column, to suit one that is stored."""
    (levels, element), (stored_levels, stored_element) = list_levels(given), list_levels(stored)
    is_scalar = layout.spec.shape == (None,) or layout.kind == "varlen"
    depth = 0 if is_scalar and len(levels) == 1 and not stored_levels else len(levels)
    if is_text(stored_element) and is_binary_like(element) and not is_text(element):
        return in_large_lists(pa.large_string(), depth)
    return given if depth == len(levels) else element


def as_plain(column: pa.Array, stored: pa.DataType, may_be_empty: bool) -> pa.Array:
    """Return a tensor's column as the scalars or strings that are stored."""
    column = access.plain_array(column)
    stored_levels, stored_element = list_levels(stored)
    if list_levels(column.type)[0] and not stored_levels:
        values = lone_values(column)
        if not may_be_empty and values.null_count > column.null_count:
            row = int((access.null_mask(values) & ~access.null_mask(column)).argmax())
            raise DataError("it has no value where one is needed. Give one.", row=row)
        column = values
    return as_strings(column) if is_text(stored_element) else column
