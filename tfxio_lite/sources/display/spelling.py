"""Whole numbers as what they stand for: a class's name, a date or a length of time."""

import functools
import re
from collections.abc import Callable

import pyarrow as pa

from tfxio_lite.arrow.types import list_levels, plain_type
from tfxio_lite.metadata.class_names import class_names_of
from tfxio_lite.metadata.layout import Layout

Spelling = Callable[[int], str]

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def spelling_of(schema: pa.Schema, layout: Layout) -> Spelling:
    """Return how to write each of a tensor's integers."""
    if names := class_names_of(schema, layout):
        return lambda label: f"{names[label]} ({label})" if 0 <= label < len(names) else str(label)
    element = plain_type(list_levels(schema.field(layout.values[0]).type)[1])
    for name in layout.values[1:]:
        element = plain_type(list_levels(element.field(name).type)[1])
    return functools.partial(_time, element) if pa.types.is_temporal(element) else str


def span_text(months: int, days: int, nanoseconds: int) -> str:
    """Return a length of time exactly. Each part has its own sign, as in SQL.

    >>> span_text(0, 0, 90_500_000_000), span_text(1, 2, 0), span_text(0, 0, -25 * 3600 * 10**9)
    ('0:01:30.5', '1 month 2 days', '-25:00:00')
    """
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    clock = f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    clock += f".{fraction:09}".rstrip(".0")
    parts = [f"{n} {unit}{'s' * (n != 1)}" for n, unit in ((months, "month"), (days, "day")) if n]
    if nanoseconds or not parts:
        parts.append(f"-{clock}" if nanoseconds < 0 else clock)
    return " ".join(parts)


def _time(data_type: pa.DataType, count: int) -> str:
    if pa.types.is_duration(data_type):
        return span_text(0, 0, count * _NANOSECONDS[data_type.unit])
    try:
        text = pa.scalar(count, data_type).cast(pa.string()).as_py()
    except (pa.ArrowException, OverflowError):  # Such as a time zone that is not known here.
        return str(count)
    return re.sub(r"\.0+(?!\d)", "", text)
