"""Columns as the text of JSON values and of CSV cells, a whole array at a time."""

import json
import uuid

import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.arrow import access
from tfxio_lite.arrow.types import is_binary_like, is_list_like
from tfxio_lite.sources.display.rows import json_value

_TEXT = pa.large_string()
# The backslash comes first, so that those of the other escapes stay as they are.
_ESCAPED = ["\\", '"', *map(chr, range(32))]
_JSON_WORDS = {"nan": '"NaN"', "inf": '"Infinity"', "-inf": '"-Infinity"'}
# A spreadsheet runs what starts so, even between quotes. It reads a signed number as that number.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"^[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
# Readers guess the delimiter, and some drop the spaces around a cell.
_NEEDS_QUOTES = r'[,;|\t"\r\n]|^\s|\s$|^$'


def joined(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    """Join texts row by row. A row is null if one of its parts is."""
    texts = [pa.scalar(x, _TEXT) if isinstance(x, str) else x for x in (*parts, separator)]
    return pc.binary_join_element_wise(*texts)


def json_texts(column: pa.Array) -> pa.Array:
    """Return each value as strict JSON, by the rules of `json_value`."""
    return _json_or_null(column).fill_null("null")


def json_objects(names: list[str], columns: list[pa.Array]) -> pa.Array:
    keys = (f"{json.dumps(name, ensure_ascii=False)}:" for name in names)
    pairs = (joined(key, json_texts(column)) for key, column in zip(keys, columns, strict=True))
    return joined("{", joined(*pairs, separator=","), "}")


def count_not_finite(column: pa.Array) -> int:
    """Count the numbers, at any depth, that JSON can hold only as strings."""
    column = access.plain_array(column)
    if is_list_like(column.type):
        return count_not_finite(access.list_parts(column)[1])
    if pa.types.is_struct(column.type):
        return sum(map(count_not_finite, column.flatten()))
    if not pa.types.is_floating(column.type):
        return 0
    return pc.sum(pc.invert(pc.is_finite(column.cast(pa.float64()))), min_count=0).as_py()


def _json_or_null(column: pa.Array) -> pa.Array:
    if (texts := _bare_texts(column)) is not None:
        return _json_scalars(texts, access.plain_array(column).type)
    column = access.plain_array(column)
    if is_list_like(column.type):
        offsets, items = access.list_parts(column)
        nulls = access.null_mask(column)
        lists = access.large_list(pa.large_list(_TEXT), offsets, json_texts(items), nulls)
        return joined("[", pc.binary_join(lists, pa.scalar(",", _TEXT)), "]")
    if pa.types.is_struct(column.type) and column.type.num_fields:
        objects = json_objects([field.name for field in column.type], column.flatten())
        return pc.if_else(column.is_valid(), objects, pa.scalar(None, _TEXT))
    values = map(json_value, column.to_pylist())  # Bytes that are no text, and rare types.
    texts = [None if each is None else json.dumps(each, ensure_ascii=False) for each in values]
    return pa.array(texts, _TEXT)


def _json_scalars(texts: pa.Array, data_type: pa.DataType) -> pa.Array:
    if pa.types.is_floating(data_type):
        for word, quoted in _JSON_WORDS.items():
            texts = pc.if_else(pc.equal(texts, word), pa.scalar(quoted, _TEXT), texts)
        return texts
    is_whole = pa.types.is_decimal(data_type) and data_type.scale == 0
    if is_whole or pa.types.is_integer(data_type) or pa.types.is_boolean(data_type):
        return texts
    data = texts.buffers()[2].to_pybytes() if texts.buffers()[2] else b""
    for character in _ESCAPED:
        if character.encode() in data:
            texts = pc.replace_substring(texts, character, json.dumps(character)[1:-1])
    return joined('"', texts, '"')


def _bare_texts(column: pa.Array) -> pa.Array | None:
    """Return scalars as text without quotes, or None for values that have no such form."""
    if column.type == pa.uuid():
        values = column.storage.to_pylist()
        return pa.array([each and str(uuid.UUID(bytes=each)) for each in values], _TEXT)
    column = access.plain_array(column)
    data_type = column.type
    if pa.types.is_floating(data_type):
        texts = (column.cast(pa.float32()) if data_type == pa.float16() else column).cast(_TEXT)
        # Without a point, a reader would take the column for integers.
        return pc.if_else(
            pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-")), joined(texts, ".0"), texts
        )
    if pa.types.is_duration(data_type):
        return joined(column.view(pa.int64()).cast(_TEXT), data_type.unit)
    if pa.types.is_interval(data_type):  # In a query, the difference of two times.
        return pa.array(map(json_value, column.to_pylist()), _TEXT)
    if data_type.num_fields:
        return None
    try:
        return (column.cast(pa.large_binary()) if is_binary_like(data_type) else column).cast(_TEXT)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def csv_cells(column: pa.Array, escapes_formulas: bool) -> tuple[pa.Array, int]:
    """Return the cells, with JSON for nested values, and how many formulas were escaped."""
    is_strings = is_binary_like(access.plain_array(column).type)
    texts = _bare_texts(column)
    if texts is not None and not is_strings:
        return texts.fill_null(""), 0
    if texts is None:
        texts = _some_as_base64(column) if is_strings else _json_or_null(column)
    formulas = 0
    if escapes_formulas and is_strings:
        is_number = pc.match_substring_regex(texts, _SIGNED_NUMBER)
        is_formula = pc.and_not(pc.match_substring_regex(texts, _FORMULA), is_number)
        if formulas := pc.sum(is_formula, min_count=0).as_py():
            texts = pc.if_else(is_formula, joined("'", texts), texts)
    quoted = joined('"', pc.replace_substring(texts, '"', '""'), '"')
    cells = pc.if_else(pc.match_substring_regex(texts, _NEEDS_QUOTES), quoted, texts)
    return cells.fill_null(""), formulas


def _some_as_base64(column: pa.Array) -> pa.Array:
    values = map(json_value, column.to_pylist())
    return pa.array([json.dumps(x) if isinstance(x, dict) else x for x in values], _TEXT)
