"""Which columns the page kernels can read, and how those are stored."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from tfxio_lite.kernels.parquet.tables import BOOLEANS, MAX_DEPTH, NUMBERS, STRINGS

_NUMBER_BYTES = {"INT32": 4, "INT64": 8, "FLOAT": 4, "DOUBLE": 8}
_CODE_BYTES = 4
# Entries are decoded with 64-bit offsets.
LARGE_STRINGS = {
    pa.large_binary(): pa.large_binary(),
    pa.binary(): pa.large_binary(),
    pa.large_string(): pa.large_string(),
    pa.string(): pa.large_string(),
}


class Shape(NamedTuple):
    """A column of values, in lists to some depth.

    Attributes:
        types: the column's type, then its items', down to the values'.
        levels: for each type, the definition levels from which an item exists, and is not null.
    """

    types: tuple[pa.DataType, ...]
    levels: tuple[tuple[int, int], ...]
    kind: int
    stored_width: int
    width: int
    is_snappy: bool


def shape_of(
    data_type: pa.DataType, stored: pa.Field, leaf: pq.ColumnSchema, compression: str
) -> Shape | None:
    """Return None for a column that pyarrow must decode. `stored` is the field in the footer."""
    types, levels = [data_type], [(0, int(stored.nullable))]
    while type(types[-1]) in (pa.LargeListType, pa.ListType) and stored.type.num_fields == 1:
        stored, exists_from = stored.type.field(0), levels[-1][1] + 1
        types.append(types[-1].value_type)
        levels.append((exists_from, exists_from + stored.nullable))
    depth = len(types) - 1
    if (depth, levels[-1][1]) != (leaf.max_repetition_level, leaf.max_definition_level):
        return None
    if depth > MAX_DEPTH or compression not in ("UNCOMPRESSED", "SNAPPY"):
        return None
    if isinstance(types[-1], pa.BaseExtensionType) or stored.type != types[-1]:
        return None
    if (values := _values(types[-1], leaf)) is None:
        return None
    return Shape(tuple(types), tuple(levels), *values, compression == "SNAPPY")


def _values(data_type: pa.DataType, leaf: pq.ColumnSchema) -> tuple[int, int, int] | None:
    """Return the kind of the values, and their widths in a page and decoded."""
    physical = leaf.physical_type
    if physical == "BOOLEAN":
        return (BOOLEANS, 1, 1) if data_type == pa.bool_() else None
    if physical == "BYTE_ARRAY":
        return (STRINGS, _CODE_BYTES, _CODE_BYTES) if data_type in LARGE_STRINGS else None
    if not _is_stored_bit_for_bit(data_type):
        return None
    stored = leaf.length if physical == "FIXED_LEN_BYTE_ARRAY" else _NUMBER_BYTES.get(physical, 0)
    width = data_type.byte_width
    is_widened = physical == "INT32" and pa.types.is_integer(data_type) and width < stored
    return (NUMBERS, stored, width) if is_widened or 0 < width == stored else None


def _is_stored_bit_for_bit(data_type: pa.DataType) -> bool:
    types = pa.types
    if types.is_timestamp(data_type) or types.is_time(data_type):
        return data_type.unit != "s"  # Parquet has no seconds.
    kinds = types.is_integer, types.is_floating, types.is_date32, types.is_duration
    return any(is_kind(data_type) for is_kind in (*kinds, types.is_fixed_size_binary))
