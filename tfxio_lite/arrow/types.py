"""Arrow types, compared by what they mean and not by how a writer spelled them."""

from collections.abc import Callable

import pyarrow as pa

# The field metadata that says which tensors a column holds.
STAMP_KEY = b"tfxio_lite"

_LIST_TYPES = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)
_BINARY_IDS = frozenset(
    arrow_type.id
    for arrow_type in (
        pa.binary(),
        pa.large_binary(),
        pa.binary_view(),
        pa.binary(1),
        pa.string(),
        pa.large_string(),
        pa.string_view(),
    )
)


def is_list_like(data_type: pa.DataType) -> bool:
    """Return whether the type is a list of any width or layout.

    Args:
        data_type: an Arrow type.

    >>> is_list_like(pa.large_list(pa.int64())), is_list_like(pa.int64())
    (True, False)
    """
    return isinstance(data_type, _LIST_TYPES) and not isinstance(data_type, pa.MapType)


def is_binary_like(data_type: pa.DataType) -> bool:
    """Return whether the type holds bytes or text.

    Args:
        data_type: an Arrow type.

    >>> is_binary_like(pa.string()), is_binary_like(pa.int64())
    (True, False)
    """
    return data_type.id in _BINARY_IDS


def plain_type(data_type: pa.DataType) -> pa.DataType:
    """Strip dictionary, run-end and extension wrappers. A map is a list of its entries."""
    while True:
        if isinstance(data_type, pa.BaseExtensionType):
            data_type = data_type.storage_type
        elif isinstance(data_type, (pa.DictionaryType, pa.RunEndEncodedType)):
            data_type = data_type.value_type
        elif isinstance(data_type, pa.MapType):
            return pa.list_(pa.struct([data_type.key_field, data_type.item_field]))
        else:
            return data_type


def holds(data_type: pa.DataType, is_kind: Callable[[pa.DataType], bool]) -> bool:
    """Return whether the type, or one nested in it, passes the test."""
    if isinstance(data_type, pa.BaseExtensionType):
        return holds(data_type.storage_type, is_kind)
    fields = map(data_type.field, range(data_type.num_fields))
    return is_kind(data_type) or any(holds(field.type, is_kind) for field in fields)


def list_levels(data_type: pa.DataType) -> tuple[list[int | None], pa.DataType]:
    """Return the size of each list level (None where it varies) and the element type."""
    sizes: list[int | None] = []
    while is_list_like(data_type := plain_type(data_type)):
        sizes.append(getattr(data_type, "list_size", None))
        data_type = data_type.value_type
    return sizes, data_type


def in_large_lists(element: pa.DataType, depth: int) -> pa.DataType:
    """Return the type of `depth` levels of large lists around an element."""
    return in_large_lists(pa.large_list(element), depth - 1) if depth else element


def with_element(data_type: pa.DataType, element: pa.DataType) -> pa.DataType:
    """Return the same list levels around another element."""
    if not is_list_like(data_type := plain_type(data_type)):
        return element
    items = data_type.value_field.with_type(with_element(data_type.value_type, element))
    if isinstance(data_type, pa.FixedSizeListType):
        return pa.list_(items, data_type.list_size)
    return pa.list_(items) if isinstance(data_type, pa.ListType) else pa.large_list(items)


def without_views(data_type: pa.DataType) -> pa.DataType:
    """Return the type with large strings in place of string views, which few kernels take."""
    if isinstance(data_type, pa.StructType):
        return pa.struct([field.with_type(without_views(field.type)) for field in data_type])
    if isinstance(data_type, pa.MapType):
        return pa.map_(without_views(data_type.key_type), without_views(data_type.item_type))
    if is_list_like(data_type):
        return pa.large_list(without_views(data_type.value_type))
    if is_binary_like(data_type):
        return pa.large_string() if is_text(data_type) else pa.large_binary()
    return data_type


def with_wide_dictionaries(data_type: pa.DataType) -> pa.DataType:
    """Return the type with int32 for narrower dictionary indices, which overflow when joined."""
    if isinstance(data_type, pa.DictionaryType) and data_type.index_type.bit_width < 32:
        return pa.dictionary(pa.int32(), data_type.value_type, data_type.ordered)
    if not isinstance(data_type, (pa.StructType, pa.ListType, pa.LargeListType)):
        return data_type
    fields = [data_type.field(index) for index in range(data_type.num_fields)]
    wide = [field.with_type(with_wide_dictionaries(field.type)) for field in fields]
    if wide == fields or isinstance(data_type, pa.MapType):
        return data_type
    return pa.struct(wide) if isinstance(data_type, pa.StructType) else pa.large_list(wide[0])


def same_meaning(left: pa.DataType, right: pa.DataType) -> bool:
    """Compare types, ignoring offset widths, child names, nullability and dictionaries."""
    if left == right:
        return True
    if isinstance(left, pa.FixedShapeTensorType) or isinstance(right, pa.FixedShapeTensorType):
        return False
    left, right = plain_type(left), plain_type(right)
    if is_list_like(left) and is_list_like(right):
        return same_meaning(left.value_type, right.value_type)
    if pa.types.is_struct(left) and pa.types.is_struct(right):
        return len(left) == len(right) and all(
            a.name == b.name and same_meaning(a.type, b.type)
            for a, b in zip(left, right, strict=True)
        )
    if is_binary_like(left) and is_binary_like(right):
        return is_text(left) == is_text(right)
    return bool(left == right)


def is_text(data_type: pa.DataType) -> bool:
    return data_type in (pa.string(), pa.large_string(), pa.string_view())
