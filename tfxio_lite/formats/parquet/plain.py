"""A short cut for lists of numbers in plain, uncompressed pages, where levels are all the work.

Such a page is a header, the levels, and then the numbers as Arrow holds them. The levels of long
lists are a few runs, and those of dense tensors are the same in every page.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfxio_lite.arrow import access
from tfxio_lite.formats.parquet.levels import levels_below
from tfxio_lite.storage.documents.seal import ALIGNMENT

_FIELD = rb"\x15([\x80-\xff]{0,4}[\x00-\x7f])"
# Thrift's compact form of a version 2 page: its two sizes and its checksum; its numbers of levels,
# nulls and rows; plain encoding; the sizes of its two kinds of levels; no compression.
_HEADER = re.compile(
    rb"\x15\x06%b\x4c%b\x15\x00%b\x12(?:\x1c\x00)?\x00\x00" % (_FIELD * 3, _FIELD * 3, _FIELD * 2)
)
_PHYSICAL_BYTES = {"INT32": 4, "INT64": 8, "FLOAT": 4, "DOUBLE": 8}
# pyarrow decodes this many values in the time that we take to start, and to read a byte of levels.
_VALUES_TO_START, _VALUES_PER_LEVEL_BYTE = 100_000, 8


class _Page(NamedTuple):
    levels: int
    rows: int
    repetitions: bytes
    definitions: bytes
    values: int


class _Lists(NamedTuple):
    offsets: np.ndarray
    nulls: np.ndarray | None


class PlainLists:
    """Decodes the chunks of one column. Threads may share it."""

    def __init__(self, list_type: pa.DataType, is_nullable: bool, value_level: int) -> None:
        self._type, self._element = list_type, list_type.value_type
        self.value_bytes: int = self._element.byte_width
        self._empty_level, self._value_level = int(is_nullable), value_level
        self._latest: dict[bool, tuple[_Page, _Lists]] = {}

    @classmethod
    def of(
        cls, list_type: pa.DataType, stored: pa.Field, leaf: pq.ColumnSchema
    ) -> "PlainLists | None":
        """Return None for a column that is not lists of numbers, stored bit for bit."""
        if type(list_type) is not pa.LargeListType or stored.type.num_fields != 1:
            return None
        element = list_type.value_type
        is_number = pa.types.is_integer(element) or pa.types.is_floating(element)
        if not is_number or stored.type.field(0).type != element:
            return None
        if element.byte_width != _PHYSICAL_BYTES.get(leaf.physical_type):
            return None
        return cls(list_type, stored.nullable, leaf.max_definition_level)

    def decode(self, chunk: pa.Buffer, rows: int) -> pa.Array | None:
        """Return the lists, or None if pyarrow should decode this chunk."""
        view, position, numbers = memoryview(chunk).cast("B"), 0, []
        parts: list[_Lists] = []
        while position < len(view):
            header = _HEADER.match(view, position)
            if header is None:
                return None
            _, size, _, count, _, page_rows, defining, repeating = map(_zigzag, header.groups())
            middle = header.end() + repeating
            first, position = middle + defining, header.end() + size
            values, rest = divmod(position - first, self.value_bytes)
            if rest or values < 0 or position > len(view) or not 0 < page_rows <= rows:
                return None
            levels = (view[header.end() : middle].tobytes(), view[middle:first].tobytes())
            lists = self._lists(_Page(count, page_rows, *levels, values), is_first=not parts)
            if lists is None:
                return None
            parts.append(lists)
            numbers.append(chunk.slice(first, position - first))
        if not parts or sum(len(part.offsets) - 1 for part in parts) != rows:
            return None
        if len(parts) == 1:
            return self._array(parts[0], _aligned(numbers[0]))
        return access.concat([*map(self._array, parts, numbers)])

    def _array(self, lists: _Lists, numbers: pa.Buffer) -> pa.Array:
        values = pa.Array.from_buffers(self._element, lists.offsets.item(-1), [None, numbers], 0)
        return access.large_list(self._type, lists.offsets, values, lists.nulls)

    def _lists(self, page: _Page, is_first: bool) -> _Lists | None:
        # A chunk's last page is shorter, and must not displace its first.
        latest = self._latest.get(is_first)
        if latest is not None and latest[0] == page:
            return latest[1]
        level_bytes = len(page.repetitions) + len(page.definitions)
        is_long = page.levels >= _VALUES_TO_START + _VALUES_PER_LEVEL_BYTE * level_bytes
        may_be_dense = page.levels == page.values and page.levels % page.rows == 0
        lists = self._read_levels(page) if is_long or may_be_dense else None
        if lists is not None and may_be_dense:
            self._latest[is_first] = page, lists
        return lists

    def _read_levels(self, page: _Page) -> _Lists | None:
        if not page.values <= page.levels <= page.values + page.rows:
            return None
        found = levels_below(page.repetitions, page.levels, 1)
        if found is None or len(found[0]) != page.rows or found[0][0]:
            return None
        offsets, nulls = np.append(found[0], page.levels), None
        if page.values < page.levels:  # An empty or null list has a level, but no value.
            found = levels_below(page.definitions, page.levels, self._value_level)
            if found is None or len(found[0]) != page.levels - page.values:
                return None
            places, levels = found
            hollow = offsets.searchsorted(places, side="right") - 1
            if levels.max() > self._empty_level or (np.diff(offsets)[hollow] != 1).any():
                return None  # A list holds a null.
            if levels.min() < self._empty_level:
                nulls = np.zeros(page.rows, bool)
                nulls[hollow[levels == 0]] = True
            offsets -= places.searchsorted(offsets)
        offsets.flags.writeable = False
        return _Lists(offsets, nulls)


def _aligned(numbers: pa.Buffer) -> pa.Buffer:
    """Keep a view only of what is most of its buffer, since a view keeps all of that alive."""
    whole = numbers
    while whole.parent is not None:
        whole = whole.parent
    if numbers.address % ALIGNMENT == 0 and 2 * numbers.size > whole.size:
        return numbers
    copy = pa.allocate_buffer(numbers.size)
    np.frombuffer(copy, np.uint8)[:] = np.frombuffer(numbers, np.uint8)
    return copy


def _zigzag(varint: bytes) -> int:
    """Return a Thrift integer's magnitude. Only the checksum can be negative."""
    number = 0
    for byte in reversed(varint):
        number = number << 7 | byte & 0x7F
    return number >> 1
