"""The type that holds every value of two others."""

import pyarrow as pa

from tfxio_lite.arrow.types import is_binary_like, is_list_like, is_text, plain_type

_UNITS = ("s", "ms", "us", "ns")
_MOST_DECIMAL128_DIGITS, _MOST_DECIMAL256_DIGITS = 38, 76


def wider_type(left: pa.DataType, right: pa.DataType) -> pa.DataType | None:
    """Return the narrowest type that holds both without loss, or None if there is none.

    >>> print(wider_type(pa.uint8(), pa.int8()), wider_type(pa.int64(), pa.float64()))
    int16 None
    """
    if left == right or pa.types.is_null(right):
        return left
    if pa.types.is_null(left):
        return right
    if isinstance(left, pa.FixedShapeTensorType) or isinstance(right, pa.FixedShapeTensorType):
        return None
    left, right = plain_type(left), plain_type(right)
    if is_list_like(left) and is_list_like(right):
        return _wider_list(left, right)
    if pa.types.is_struct(left) and pa.types.is_struct(right):
        return _wider_struct(left, right)
    if is_binary_like(left) and is_binary_like(right):
        return pa.large_string() if is_text(left) and is_text(right) else pa.large_binary()
    if _is_number(left) and _is_number(right):
        return _wider_number(left, right)
    if pa.types.is_decimal(left) and pa.types.is_decimal(right):
        return _wider_decimal(left, right)
    return left if left == right else _finer_time(left, right)


def _wider_list(left: pa.DataType, right: pa.DataType) -> pa.DataType | None:
    if (items := wider_type(left.value_type, right.value_type)) is None:
        return None
    size = getattr(left, "list_size", None)
    is_fixed = size is not None and size == getattr(right, "list_size", None)
    return pa.list_(items, size) if is_fixed else pa.large_list(items)


def _wider_struct(left: pa.StructType, right: pa.StructType) -> pa.DataType | None:
    fields = {field.name: field for field in left}
    for field in right:
        known = fields.get(field.name, field)
        if (common := wider_type(known.type, field.type)) is None:
            return None
        fields[field.name] = (field if pa.types.is_null(known.type) else known).with_type(common)
    return pa.struct(field.with_nullable(True) for field in fields.values())


def _is_number(data_type: pa.DataType) -> bool:
    return pa.types.is_integer(data_type) or pa.types.is_floating(data_type)


def _wider_number(left: pa.DataType, right: pa.DataType) -> pa.DataType | None:
    """A float needs twice an integer's bits to hold it, as a signed one does an unsigned one's."""
    kinds = (
        ("float", pa.types.is_floating),
        ("int", pa.types.is_signed_integer),
        ("uint", pa.types.is_unsigned_integer),
    )
    name, is_kind = next(kind for kind in kinds if kind[1](left) or kind[1](right))
    bits = max(each.bit_width * (1 if is_kind(each) else 2) for each in (left, right))
    return getattr(pa, f"{name}{bits}")() if bits <= 64 else None


def _wider_decimal(left: pa.DataType, right: pa.DataType) -> pa.DataType | None:
    scale = max(left.scale, right.scale)
    digits = scale + max(each.precision - each.scale for each in (left, right))
    if digits > _MOST_DECIMAL256_DIGITS:
        return None
    return (pa.decimal128 if digits <= _MOST_DECIMAL128_DIGITS else pa.decimal256)(digits, scale)


def _finer_time(left: pa.DataType, right: pa.DataType) -> pa.DataType | None:
    if pa.types.is_date(left) and pa.types.is_date(right):
        return pa.date64()
    kinds = (pa.types.is_timestamp, pa.types.is_duration, pa.types.is_time)
    is_one_kind = any(is_kind(left) and is_kind(right) for is_kind in kinds)
    if not is_one_kind or getattr(left, "tz", None) != getattr(right, "tz", None):
        return None
    return max(left, right, key=lambda each: _UNITS.index(each.unit))
