"""Whole numbers as what they stand for: a class's name, a date or a length of time."""

import functools
import re
from collections.abc import Callable, Sequence

import pyarrow as pa

from tfxio_lite.arrow.types import list_levels, plain_type
from tfxio_lite.metadata.class_names import class_names_in
from tfxio_lite.metadata.layout import Layout

Spelling = Callable[[int], str]


def class_names_of(schema: pa.Schema, layout: Layout) -> Sequence[str]:
    return class_names_in(schema.field(layout.values[0])).get(layout.values, ())


def spelling_of(schema: pa.Schema, layout: Layout) -> Spelling:
    """Return how to write each of a tensor's integers."""
    if names := class_names_of(schema, layout):
        return lambda label: f"{names[label]} ({label})" if 0 <= label < len(names) else str(label)
    element = plain_type(list_levels(schema.field(layout.values[0]).type)[1])
    for name in layout.values[1:]:
        element = plain_type(list_levels(element.field(name).type)[1])
    return functools.partial(_time, element) if pa.types.is_temporal(element) else str


def _time(data_type: pa.DataType, count: int) -> str:
    if pa.types.is_duration(data_type):
        return f"{count:,} {data_type.unit}"
    try:
        text = pa.scalar(count, data_type).cast(pa.string()).as_py()
    except (pa.ArrowException, OverflowError):  # Such as a time zone that is not known here.
        return str(count)
    return re.sub(r"\.0+(?!\d)", "", text)
