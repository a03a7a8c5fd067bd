"""The third pass decodes the pieces into each column's own buffers.

    plain numbers:   value | value ...          plain booleans:  a bit each, lowest first
    plain strings:   size (4 bytes) | bytes ... booleans in runs:  their size (4 bytes) | runs
    a dictionary:    plain values               codes:  bits in each (1 byte) | runs

Every stored string, in a dictionary or not, becomes an *entry*, and a value is an entry's number.
"""

import numpy as np

from tfxio_lite.kernels.declaring import In, InTable, Out, Records, kernel, step
from tfxio_lite.kernels.machine import (
    copy_bytes,
    load_i64,
    load_u8,
    load_u32,
    memory_at,
    store_i64,
    store_u32,
)
from tfxio_lite.kernels.parquet.runs import run_at, unpack
from tfxio_lite.kernels.parquet.snappy import inflate
from tfxio_lite.kernels.parquet.tables import (
    BOOLEANS,
    DATA,
    DICTIONARY,
    ENTRY_OFFSETS,
    ENTRY_TEXT,
    PADDING,
    PLAIN,
    RUNS,
    STRINGS,
    VALIDITY,
    Column,
    Node,
    Page,
    Piece,
)

# Codes are unpacked this many at a time, and stay in the nearest cache until they are looked up.
CODES_AT_ONCE = 1024


@step
def _look_up(
    codes: In[np.uint32],
    source: In[np.uint8],
    start: int,
    stride: int,
    width: int,
    target: Out[np.uint8],
    to: int,
) -> None:
    """Copies the first `width` bytes of each code's value. A constant width makes a fast loop."""
    if width == 8:
        for index in range(len(codes)):
            copy_bytes(target, to + 8 * index, source, start + 8 * load_u32(codes, 4 * index), 8)
    elif width == 4:
        for index in range(len(codes)):
            copy_bytes(target, to + 4 * index, source, start + 4 * load_u32(codes, 4 * index), 4)
    elif width == 2:
        for index in range(len(codes)):
            place = start + stride * load_u32(codes, 4 * index)
            copy_bytes(target, to + 2 * index, source, place, 2)
    elif width == 1:
        for index in range(len(codes)):
            copy_bytes(target, to + index, source, start + stride * load_u32(codes, 4 * index), 1)
    else:
        for index in range(len(codes)):
            place = start + stride * load_u32(codes, 4 * index)
            copy_bytes(target, to + width * index, source, place, width)


@step
def _add_entries(
    source: In[np.uint8],
    place: int,
    end: int,
    skipped: int,
    count: int,
    offsets: Out[np.uint8],
    text: Out[np.uint8],
    entries: int,
) -> int:
    """Appends `count` plain strings that follow `skipped` others. Returns their end, or -1."""
    used = load_i64(offsets, 8 * entries)
    for index in range(-skipped, count):
        size = load_u32(source, place)
        place += 4
        if size > end - place:
            return -1
        if index >= 0:
            copy_bytes(text, used, source, place, PADDING)  # One move, where most are short.
            if size > PADDING:
                copy_bytes(text, used, source, place, size)
            used += size
            store_i64(offsets, 8 * (entries + index + 1), used)
        place += size
    return place


@step
def _spread(
    values: Out[np.uint8], width: int, validity: In[np.uint8], node: Node, fill: int
) -> None:
    """Moves the values to their places among the nulls, from the back, and gives those `fill`."""
    left = node.length - node.nulls
    item = node.length - 1
    while item >= left:
        if load_u8(validity, item >> 3) >> (item & 7) & 1:
            left -= 1
            if width == 8:
                copy_bytes(values, 8 * item, values, 8 * left, 8)
            elif width == 4:
                copy_bytes(values, 4 * item, values, 4 * left, 4)
            else:
                copy_bytes(values, width * item, values, width * left, width)
        elif width == 8:
            store_i64(values, 8 * item, fill)
        elif width == 4:
            store_u32(values, 4 * item, fill)
        else:
            values[width * item : width * (item + 1)] = 0
        item -= 1


@kernel
def read_values(
    data: In[np.uint8],
    left_out: In[np.uint8],
    pages: Records[Page],
    pieces: Records[Piece],
    nodes: Records[Node],
    structure: In[np.int64],
    sizes: InTable[np.int64],
    addresses: InTable[np.int64],
    columns: Records[Column],
    inflated: Out[np.uint8],
    page_start: int,
    codes: Out[np.uint32],
) -> None:
    """Fills the buffers at `addresses`, which have the `sizes` that `read_levels` asked for.

    `left_out` holds the numbers that pieces asked to have fetched. `inflated` has room for a
    dictionary, and from `page_start` on for a page.
    """
    for number in range(len(columns)):
        column = columns[number]
        if column.is_declined:
            continue
        leaf = column.first_node + column.depth
        for node in range(column.first_node, leaf + 1):
            for buffer in range(VALIDITY, DATA + (node < leaf)):
                built = nodes[node].offsets_at if buffer == DATA else nodes[node].validity_at
                copy = memory_at(addresses[node, buffer], sizes[node, buffer])
                copy_bytes(copy, 0, structure, 8 * built, len(copy))

        kind, stride, width = column.kind, column.stored_width, column.width
        target = memory_at(addresses[leaf, DATA], sizes[leaf, DATA])
        offsets = memory_at(addresses[leaf, ENTRY_OFFSETS], sizes[leaf, ENTRY_OFFSETS])
        text = memory_at(addresses[leaf, ENTRY_TEXT], sizes[leaf, ENTRY_TEXT])
        to, entries, is_sound = 0, 0, True
        # The latest dictionary: where its values are, or for strings its first entry.
        dictionary, dictionary_start, dictionary_size = data, 0, 0
        # The latest page: its values, and how many of them lie before `place`.
        current, source, place, end, passed, bits = -1, data, 0, 0, 0, 0
        if kind == STRINGS:
            store_i64(offsets, 0, 0)
        elif kind == BOOLEANS:
            store_u32(inflated, 0, 0x0100)  # The bytes 0 and 1.
            dictionary, dictionary_size = inflated, 2

        for piece_number in range(column.first_piece, column.end_piece):
            piece = pieces[piece_number]
            page = pages[piece.page]
            encoding, first, count = page.encoding, piece.first, piece.count
            if piece.page != current:
                current, source, passed = piece.page, data, 0
                place, end = page.values_at, page.values_at + page.stored_bytes
                if page.is_compressed:
                    start = 0 if encoding == DICTIONARY else page_start
                    is_sound = inflate(data, place, end, inflated, start, page.inflated_bytes)
                    source, place, end = inflated, start, start + page.inflated_bytes
                if is_sound and encoding == RUNS:
                    is_sound = load_u32(source, place) == end - place - 4
                    bits, place = 1, place + 4
                elif is_sound and encoding > PLAIN:
                    bits, place = load_u8(source, place), place + 1
                    is_sound = bits <= 32
                if not is_sound:
                    break

            if encoding == DICTIONARY:
                dictionary, dictionary_size = source, count
                dictionary_start = entries if kind == STRINGS else place
            if encoding > PLAIN:
                while is_sound and count:
                    length, is_packed, body, after = run_at(source, place, end, bits)
                    skipped = first - passed
                    if skipped >= length:
                        place, passed, is_sound = after, passed + length, length > 0
                        continue
                    lead = skipped & 7 if is_packed else 0
                    taken = min(length - skipped, count, CODES_AT_ONCE - lead)
                    chosen = codes[lead : lead + taken]
                    if is_packed:
                        groups = (lead + taken + 7) >> 3
                        unpack(source, body + (skipped >> 3) * bits, bits, groups, codes)
                    else:
                        repeated = load_u32(source, body) & (1 << 8 * (after - body)) - 1
                        for index in range(taken):
                            store_u32(chosen, 4 * index, repeated)
                    highest = np.uint32(0)
                    for index in range(len(chosen)):
                        highest = max(highest, chosen[index])
                    if highest >= dictionary_size:
                        is_sound = False
                    elif kind == STRINGS:
                        for index in range(taken):
                            entry = dictionary_start + load_u32(chosen, 4 * index)
                            store_u32(target, to + 4 * index, entry)
                    else:
                        _look_up(chosen, dictionary, dictionary_start, stride, width, target, to)
                    first, count, to = first + taken, count - taken, to + taken * width
            elif kind == STRINGS:
                place = _add_entries(
                    source, place, end, first - passed, count, offsets, text, entries
                )
                passed, is_sound = first + count, place >= 0
                if encoding == PLAIN:
                    for index in range(count):
                        store_u32(target, to + 4 * index, entries + index)
                    to += 4 * count
                entries += count
            elif kind == BOOLEANS:
                for index in range(first, first + count):
                    target[to] = load_u8(source, place + (index >> 3)) >> (index & 7) & 1
                    to += 1
            elif encoding == PLAIN:
                numbers, start = source, place + first * stride
                if page.left_out_at:
                    numbers, start = left_out, piece.fetched_at
                    if start < 0 or start + count * stride > len(left_out):
                        is_sound = False
                        break
                if width == stride:
                    copy_bytes(target, to, numbers, start, count * width)
                elif width == 1:
                    for index in range(count):
                        copy_bytes(target, to + index, numbers, start + 4 * index, 1)
                else:
                    for index in range(count):
                        copy_bytes(target, to + 2 * index, numbers, start + 4 * index, 2)
                to += count * width
            if not is_sound:
                break

        if not is_sound:
            column.is_declined = 1
            continue
        if nodes[leaf].nulls:
            if kind == STRINGS:
                store_i64(offsets, 8 * (entries + 1), load_i64(offsets, 8 * entries))
            validity = memory_at(addresses[leaf, VALIDITY], sizes[leaf, VALIDITY])
            _spread(target, width, validity, nodes[leaf], entries)
        if kind == STRINGS and column.is_coded:
            spelled = 0
            for index in range(nodes[leaf].length):
                entry = 8 * load_u32(target, 4 * index)
                spelled += load_i64(offsets, entry + 8) - load_i64(offsets, entry)
            column.spelled_bytes = spelled


@kernel
def spell_out(
    codes: In[np.uint32],
    entry_offsets: In[np.int64],
    entry_text: In[np.uint8],
    offsets: Out[np.int64],
    text: Out[np.uint8],
) -> None:
    """Writes each code's entry. The arrays are as `read_values` left and measured them."""
    used = 0
    store_i64(offsets, 0, 0)
    for index in range(len(codes)):
        entry = 8 * load_u32(codes, 4 * index)
        start = load_i64(entry_offsets, entry)
        size = load_i64(entry_offsets, entry + 8) - start
        copy_bytes(text, used, entry_text, start, PADDING)  # One move, where most are short.
        if size > PADDING:
            copy_bytes(text, used, entry_text, start, size)
        used += size
        store_i64(offsets, 8 * index + 8, used)
