"""The first pass reads the pages' headers, and works out how much room the others need.

a page:    header | repetition levels | definition levels | values, perhaps compressed
a header:  field ... | a struct: field ... 0 | 0
a field:   its number less the last field's (4 bits), its type (4 bits) | a zigzag varint
"""

import numpy as np

from tfxio_lite.kernels.declaring import In, Out, Records, kernel, step
from tfxio_lite.kernels.machine import load_u8
from tfxio_lite.kernels.parquet.tables import (
    BOOLEANS,
    CODES,
    DICTIONARY,
    NUMBERS,
    PADDING,
    PLAIN,
    RUNS,
    Column,
    Node,
    Page,
    Room,
    Stretch,
)

_TRUE, _FALSE, _INT32, _STRUCT = 1, 2, 5, 12  # Thrift's types.
# A header's fields are kept by their numbers, and those of its struct after them.
_INNER, HEADER_FIELDS = 16, 32
_TYPE, _INFLATED_SIZE, _STORED_SIZE, _DICTIONARY_STRUCT, _DATA_STRUCT = 1, 2, 3, 7, 8
_COUNT, _DICTIONARY_ENCODING = _INNER + 1, _INNER + 2
_NULLS, _ROWS, _ENCODING, _DEFINITION_BYTES, _REPETITION_BYTES, _COMPRESSED = range(18, 24)
_DICTIONARY_PAGE, _DATA_PAGE = 2, 3


@step
def _read_header(data: In[np.uint8], place: int, end: int, header: Out[np.int64]) -> int:
    """Returns where the header ends, or -1. An absent field is -1."""
    for field in range(HEADER_FIELDS):
        header[field] = -1
    first, number, outer_number = 0, 0, 0
    while place < end:
        byte = load_u8(data, place)
        place += 1
        if byte == 0:
            if first == 0:
                return place
            first, number = 0, outer_number
            continue
        number += byte >> 4
        kind = byte & 15
        if byte < 16 or number >= _INNER:
            return -1
        if kind == _INT32:
            zigzag, shift = 0, 0
            while True:
                if place == end or shift > 28:
                    return -1
                byte = load_u8(data, place)
                zigzag |= (byte & 0x7F) << shift
                place, shift = place + 1, shift + 7
                if byte < 0x80:
                    break
            header[first + number] = -1 if zigzag & 1 else zigzag >> 1
        elif kind == _TRUE or kind == _FALSE:  # noqa: SIM109
            header[first + number] = kind == _TRUE
        elif kind == _STRUCT and first == 0 and outer_number == 0:
            header[number] = 1
            first, outer_number, number = _INNER, number, 0
        elif kind == _STRUCT and place < end and load_u8(data, place) == 0:
            place += 1  # Statistics, with nothing in them.
        else:
            return -1
    return -1


@step
def _describe(header: In[np.int64], body: int, column: Column, page: Page) -> bool:
    """Fills in a page's record. Returns whether it is one that the other passes can read."""
    levels, kind = header[_COUNT], column.kind
    nulls, rows, repetition_bytes, definition_bytes = 0, 0, 0, 0
    if header[_TYPE] == _DICTIONARY_PAGE and header[_DICTIONARY_STRUCT] == 1:
        encoding = DICTIONARY
        is_known = header[_DICTIONARY_ENCODING] == PLAIN and kind != BOOLEANS
    elif header[_TYPE] == _DATA_PAGE and header[_DATA_STRUCT] == 1:
        encoding, nulls, rows = header[_ENCODING], header[_NULLS], header[_ROWS]
        repetition_bytes, definition_bytes = header[_REPETITION_BYTES], header[_DEFINITION_BYTES]
        is_known = encoding == PLAIN or encoding == (RUNS if kind == BOOLEANS else CODES)
    else:
        return False
    values, level_bytes = levels - nulls, repetition_bytes + definition_bytes
    stored, inflated = header[_STORED_SIZE] - level_bytes, header[_INFLATED_SIZE] - level_bytes
    is_compressed = column.is_snappy != 0 and header[_COMPRESSED] != 0 and stored > 0
    if (nulls | values | rows | levels - rows | repetition_bytes | definition_bytes | stored) < 0:
        return False
    if inflated < 0 or (stored != inflated and not is_compressed):
        return False
    if encoding <= PLAIN:  # A string takes at least the four bytes of its size.
        least = (values + 7) >> 3 if kind == BOOLEANS else values * column.stored_width
        if inflated < least:
            return False
    page.encoding, page.rows, page.levels, page.values = encoding, rows, levels, values
    page.repetitions_at, page.definitions_at = body, body + repetition_bytes
    page.values_at, page.stored_bytes = body + level_bytes, stored
    page.inflated_bytes, page.is_compressed = inflated, is_compressed
    return is_known


@step
def _reserve(
    column: Column,
    pages: Records[Page],
    nodes: Records[Node],
    rows: int,
    limit: int,
    room: Room,
) -> bool:
    """Gives each node its place in `structure`. Returns whether the column is within the limit."""
    depth, all_rows, all_levels, all_values, all_bytes = column.depth, 0, 0, 0, 0
    for number in range(column.first_page, column.end_page):
        page = pages[number]
        all_bytes += page.inflated_bytes
        if all_bytes > limit or all_levels + page.levels > limit:
            return False
        inflated = page.inflated_bytes if page.is_compressed else 0
        if page.encoding == DICTIONARY:
            room.dictionary_bytes = max(room.dictionary_bytes, inflated)
        else:
            room.page_bytes = max(room.page_bytes, inflated)
            all_rows += page.rows
            all_levels += page.levels
            all_values += page.values
            starts = page.levels if depth > 1 else page.rows
            room.start_words = max(room.start_words, starts + 1)
            room.hole_words = max(room.hole_words, page.levels - page.values + 1)
    column.is_simple = depth <= 1 and all_rows == all_levels and all_levels == all_values
    for level in range(depth + 1):
        node = nodes[column.first_node + level]
        items = all_levels if level else rows
        node.validity_at = room.structure_words
        if all_values < all_levels:
            room.structure_words += (items + 63) >> 6
        node.offsets_at = room.structure_words
        if level < depth and not column.is_simple:
            room.structure_words += items + 1
    return True


@kernel
def read_headers(
    data: In[np.uint8],
    stretches: Records[Stretch],
    rows: int,
    limit: int,
    columns: Records[Column],
    nodes: Records[Node],
    pages: Records[Page],
    header: Out[np.int64],
    room: Records[Room],
) -> int:
    """Returns the number of pages, or -1 if `pages` is too short for them.

    `rows` will be decoded. A column may claim up to `limit` levels, and as many bytes.
    """
    found = 0
    for number in range(len(stretches)):
        stretch = stretches[number]
        column = columns[stretch.column]
        if column.end_page == 0:
            column.first_page = found
        place, end, row = stretch.start, stretch.end, stretch.first_row
        left_out = stretch.left_out_end - stretch.left_out_start
        is_sound = place >= 0 and place < end and end + PADDING <= len(data) and left_out >= 0
        while is_sound and place < end:
            if found == len(pages):
                return -1
            page = pages[found]
            body = _read_header(data, place, end, header)
            is_sound = body >= 0 and _describe(header, body, column, page)
            if is_sound:
                page.first_row, page.left_out_at = row, stretch.left_out_start if left_out else 0
                place, row = page.values_at + page.stored_bytes, row + page.rows
                found += 1
                if left_out:
                    is_plain = page.encoding == PLAIN and not page.is_compressed
                    is_sound = is_plain and column.kind == NUMBERS and page.values_at == end
        column.end_page = found
        has_its_rows = row == stretch.end_row or row == stretch.first_row  # A dictionary has none.
        if not (is_sound and place == end + left_out and has_its_rows):
            column.is_declined = 1
    for number in range(len(columns)):
        column = columns[number]
        if not column.is_declined and not _reserve(column, pages, nodes, rows, limit, room[0]):
            column.is_declined = 1
    return found
