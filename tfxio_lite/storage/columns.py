"""The types in which columns are stored, and arrays brought into those types."""

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.types import is_binary_like, is_list_like, list_levels, plain_type
from tfxio_lite.errors import DataError, LimitError
from tfxio_lite.limits import MAX_NESTING
from tfxio_lite.metadata.inference import infer_layouts, require_distinct_names
from tfxio_lite.metadata.stamps import Stamped, stamp, stamped_layouts
from tfxio_lite.tensors.values import row_of

_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def storable_schema(schema: pa.Schema, file_format: str) -> Stamped:
    """Return the schema that readers will get. Sizes that leave a type go into its stamp."""
    if not len(schema):
        raise DataError("there are no columns to write. Give at least one feature.")
    require_distinct_names(schema)
    for field in schema:
        if _depth(field.type) > MAX_NESTING:
            raise LimitError(
                f"column {field.name!r} is nested more than {MAX_NESTING} deep; flatten it."
            )
    stamped, present = stamped_layouts(schema), set(schema.names)
    for layout in stamped:
        if missing := [column for column in layout.columns if column not in present]:
            problem = f"its column {missing[0]!r} is missing. Keep all its columns, or none."
            raise DataError(problem, layout.name)
    taken = {column for layout in stamped for column in layout.columns}
    sized = pa.schema(f for f in schema if f.name not in taken and _has_fixed_size(f.type))
    stamped += infer_layouts(sized, lambda _: False).values()
    fields = [field.with_type(_column_type(field.type, file_format)) for field in schema]
    return Stamped(stamp(pa.schema(fields, schema.metadata), stamped), stamped)


def _column_type(data_type: pa.DataType, file_format: str) -> pa.DataType:
    # An Arrow file admits one dictionary, and Parquet gives only those of strings back.
    if file_format == "parquet" and isinstance(data_type, pa.DictionaryType):
        values = storable_type(data_type.value_type)
        if values in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
            return pa.dictionary(pa.int32(), values, data_type.ordered)
    return storable_type(data_type)


def storable_type(data_type: pa.DataType, relaxed: bool = False) -> pa.DataType:
    """Replace what Parquet cannot give back or Arrow cannot join. `relaxed` allows any null."""

    def child(field: pa.Field) -> pa.Field:
        field = field.with_type(storable_type(field.type, relaxed))
        return field.with_nullable(field.nullable or relaxed)

    if isinstance(data_type, pa.BaseExtensionType):
        storage = storable_type(data_type.storage_type, relaxed)
        return data_type if storage == data_type.storage_type else storage
    if isinstance(data_type, (pa.DictionaryType, pa.RunEndEncodedType)):
        return storable_type(data_type.value_type, relaxed)
    if isinstance(data_type, pa.MapType):
        key = data_type.key_field.with_type(storable_type(data_type.key_type))
        return pa.map_(key, child(data_type.item_field), data_type.keys_sorted)
    if is_list_like(data_type):
        make = pa.list_ if isinstance(data_type, pa.ListType) else pa.large_list
        return make(child(data_type.value_field))
    if isinstance(data_type, pa.StructType):
        return pa.struct(map(child, data_type))
    return _WITHOUT_VIEWS.get(data_type, data_type)


def disk_schema(stamped: Stamped) -> pa.Schema:
    """Declare not-null whatever the converter never leaves null, which decodes much faster."""
    schema, layouts = stamped
    rows_may_be_null = {
        column: layout.kind != "dense"
        for layout in layouts
        if layout.null_free
        for column in layout.columns
    }
    fields = [
        field.with_type(_without_nulls(field.type)).with_nullable(rows_may_be_null[field.name])
        if field.name in rows_may_be_null
        and (isinstance(field.type, pa.LargeListType) or not field.type.num_fields)
        else field
        for field in schema
    ]
    return pa.schema(fields, schema.metadata)


def _without_nulls(data_type: pa.DataType) -> pa.DataType:
    if not isinstance(data_type, pa.LargeListType) or pa.types.is_null(data_type.value_type):
        return data_type
    field = data_type.value_field
    return pa.large_list(field.with_type(_without_nulls(field.type)).with_nullable(False))


def conformed(array: pa.Array, field: pa.Field) -> pa.Array:
    """Return the same values in a field's type, with nothing hidden under a null list."""
    if not field.nullable and (plain := access.plain_array(array)).null_count:
        raise DataError(
            "it holds a null where its schema or its tensor's spec allows none. Fill it, or "
            "declare the column anew.",
            row=int(access.null_mask(plain).argmax()),
        )
    return _in_type(array, field.type)


def _in_type(array: pa.Array, target: pa.DataType) -> pa.Array:
    if isinstance(target, pa.DictionaryType):
        if not isinstance(array, pa.DictionaryArray) or array.dictionary.null_count:
            array = _in_type(array, target.value_type).dictionary_encode()
        indices, values = array.indices.cast(target.index_type), array.dictionary
        return pa.DictionaryArray.from_arrays(
            indices, values.cast(target.value_type), ordered=target.ordered
        )
    if isinstance(target, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(target, _in_type(array, target.storage_type))
    array = access.plain_array(array)
    if pa.types.is_null(array.type):
        return pa.nulls(len(array), target)
    if isinstance(target, (pa.LargeListType, pa.ListType, pa.MapType)):
        return _list_in_type(array, target)
    if isinstance(target, pa.FixedSizeListType) and array.type != target:
        return _fixed_list_in_type(array, target)
    if isinstance(target, pa.StructType):
        children = [_in_type(_child_or_nulls(array, f.name), f.type) for f in target]
        for position, child in enumerate(target):
            if not child.nullable:  # Only the struct's own nulls may stand for this one's.
                children[position] = _in_type(array.field(child.name), child.type)
        return pa.Array.from_buffers(
            target, len(array), [access.validity_of(array)], -1, 0, children
        )
    return array if array.type == target else array.cast(target)


def _child_or_nulls(structs: pa.Array, name: str) -> pa.Array:
    is_absent = structs.type.get_field_index(name) < 0
    return pa.nulls(len(structs)) if is_absent else access.struct_field(structs, name)


def _fixed_list_in_type(array: pa.Array, target: pa.FixedSizeListType) -> pa.Array:
    offsets, values = access.list_parts(array)
    size, nulls, lengths = target.list_size, access.null_mask(array), np.diff(offsets)
    if (wrong := (lengths != size) & ~nulls).any():
        row = int(wrong.argmax())
        problem = f"a list has {lengths[row]} values, where its declared shape has {size}."
        raise DataError(f"{problem} Correct the shape or the row.", row=row)
    try:
        values = _in_type(values, target.value_type)
    except DataError as error:
        raise error.located(row=row_of(error.row or 0, [offsets])) from None
    if nulls.any():  # A null row takes up its places too.
        places = (offsets[:-1, None] + np.arange(size)).ravel()
        values = access.take(values, pa.array(places, mask=nulls.repeat(size)))
    return pa.Array.from_buffers(target, len(array), [access.validity_of(array)], -1, 0, [values])


def _list_in_type(array: pa.Array, target: pa.DataType) -> pa.Array:
    offsets, values = access.list_parts(array)
    try:
        values = conformed(values, target.field(0))
    except DataError as error:
        raise error.located(row=row_of(error.row or 0, [offsets])) from None
    if not isinstance(target, pa.LargeListType):
        if offsets[-1] >= 1 << 31:
            raise LimitError("its lists hold over 2**31 values. Make it a large_list.")
        offsets = offsets.astype(np.int32)
    buffers = [access.validity_of(array), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(target, len(array), buffers, array.null_count, 0, [values])


def holds_values_of(target: pa.DataType, given: pa.DataType) -> bool:
    """Return whether a converter's column can take scalars or lists of another spelling."""
    (target_levels, target_element), (levels, element) = list_levels(target), list_levels(given)
    if len(levels) != len(target_levels) and (levels or len(target_levels) != 1):
        return False
    both_strings = is_binary_like(element) and target_element == pa.large_binary()
    return both_strings or element == target_element or pa.types.is_null(element)


def _children(data_type: pa.DataType) -> list[pa.DataType]:
    data_type = plain_type(data_type)
    return [data_type.field(index).type for index in range(data_type.num_fields)]


def _has_fixed_size(data_type: pa.DataType) -> bool:
    is_fixed = isinstance(plain_type(data_type), pa.FixedSizeListType)
    return is_fixed or any(map(_has_fixed_size, _children(data_type)))


def _depth(data_type: pa.DataType) -> int:
    depth, level = 0, _children(data_type)
    while level:
        depth, level = depth + 1, [child for parent in level for child in _children(parent)]
    return depth
