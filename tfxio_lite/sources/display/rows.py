"""A batch's rows as tensors: in JSON's terms, and as short text."""

import base64
import decimal
import math
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from tfxio_lite.backends.frameworks import backend
from tfxio_lite.conversion.codecs.protocol import codec_for, decode_tensor
from tfxio_lite.conversion.rows import unbatch
from tfxio_lite.errors import DataError
from tfxio_lite.metadata.layout import Layout, Layouts
from tfxio_lite.sources.display.spelling import Spelling, span_text
from tfxio_lite.sources.display.tables import shortened
from tfxio_lite.tensors.values import RaggedArray, SparseArray
from tfxio_lite.typing import Json


def tensor_rows(batch: pa.RecordBatch, layouts: Layouts) -> list[dict[str, object]]:
    """Return each row's tensors. A varlen row is its values, and None where it is null."""
    columns = {name: _cells(batch, layout) for name, layout in layouts.items()}
    return [{name: cells[row] for name, cells in columns.items()} for row in range(len(batch))]


def _cells(batch: pa.RecordBatch, layout: Layout) -> list[object]:
    column = batch.column(layout.values[0])
    try:
        cells = unbatch(backend("numpy").wrap(decode_tensor(codec_for(layout), batch)))
    except DataError:
        # No tensor holds such a row, as with a null in a list. Someone looking for it must see it.
        if len(batch) == 1:
            return column.to_pylist()
        return [_cells(batch.slice(row, 1), layout)[0] for row in range(len(batch))]
    if layout.kind != "varlen":
        return cells
    nulls = column.is_null().to_pylist()
    return [None if is_null else cell.values for cell, is_null in zip(cells, nulls, strict=True)]


def json_value(value: object) -> Json:
    """Return a value in strict JSON's terms, with nothing lost.

    >>> json_value([np.array([1.5, np.nan]), b"text", b"\\xff", 1j])
    [[1.5, 'NaN'], 'text', {'base64': '/w=='}, {'real': 0.0, 'imag': 1.0}]
    """
    if value is None or isinstance(value, (bool, int, str)):
        return value
    if isinstance(value, float):
        names = {math.inf: "Infinity", -math.inf: "-Infinity"}  # As in protobuf's JSON.
        return value if math.isfinite(value) else names.get(value, "NaN")
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, decimal.Decimal) and value.as_tuple().exponent == 0:
        return int(value)  # DuckDB sums integers into decimals.
    if isinstance(value, complex):
        return json_value({"real": value.real, "imag": value.imag})
    if isinstance(value, pa.MonthDayNano):
        return span_text(*value)
    if isinstance(value, SparseArray):
        return json_value(value._asdict())
    if isinstance(value, RaggedArray):
        return json_value(value.to_list())
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist() if value.dtype.kind in "biu" else json_value(value.tolist())
    if isinstance(value, dict):
        return {str(key): json_value(item) for key, item in value.items()}
    return [*map(json_value, value)] if isinstance(value, (list, tuple)) else str(value)


def text_value(value: object, width: int, spell: Spelling = str) -> str:
    """Return a value in at most `width` characters. A cut one ends with its shape.

    `spell` writes its integers.

    >>> text_value(np.arange(100).reshape(10, 10), 30), text_value(b"abc", 30)
    ('[[0, 1, 2, 3, 4, 5, … [10, 10]', "'abc'")
    """
    text = _text(value, width, spell)
    if len(text) <= width:
        return text
    sizes = value.shape if isinstance(value, (np.ndarray, RaggedArray, SparseArray)) else ()
    shape = f" {list(sizes)}" if sizes else ""
    return shortened(text, max(width - len(shape), 2)) + shape


def _text(value: object, room: int, spell: Spelling) -> str:
    """Stop soon after `room` characters, so that a large tensor costs no more than a small one."""
    if isinstance(value, pa.MonthDayNano):
        return span_text(*value)
    if isinstance(value, SparseArray):
        pairs = zip(value.indices[:room].tolist(), value.values, strict=False)
        entries = (f"{tuple(at)}: {_text(item, room, spell)}" for at, item in pairs)
        return _joined("{}", entries, room)
    if isinstance(value, RaggedArray):
        value = unbatch(value)
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(value, (np.ndarray, list, tuple)):
        return _joined("[]", (_text(item, room, spell) for item in value), room)
    if isinstance(value, dict):
        entries = (f"{key}: {_text(item, room, spell)}" for key, item in value.items())
        return _joined("{}", entries, room)
    if isinstance(value, (int, np.integer)) and not isinstance(value, bool):
        return spell(int(value))
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError:
            return repr(value) if len(value) <= 8 else f"<{len(value):,} bytes>"
    return repr(value[:room]) if isinstance(value, str) else "null" if value is None else str(value)


def _joined(brackets: str, items: Iterable[str], room: int) -> str:
    parts = []
    for item in items:
        parts.append(item)
        if (room := room - len(item) - 2) < 0:
            break
    return f"{brackets[0]}{', '.join(parts)}{brackets[1]}"
