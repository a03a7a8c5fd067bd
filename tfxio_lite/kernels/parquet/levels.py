"""The second pass turns the wanted rows' levels into offsets, nulls, and the pieces to decode.

    rows:        [a, b, c]   []   null   [d, null]
    repetition:   0  1  1    0     0      0   1       the depth at which a new item starts
    definition:   3  3  3    1     0      3   2       how much of it is there

Only the exceptions are listed: *starts*, which begin a list, and *holes*, which have no value.
"""

import numpy as np

from tfxio_lite.kernels.declaring import In, Out, OutTable, Records, kernel, step
from tfxio_lite.kernels.machine import load_i64, store_i64
from tfxio_lite.kernels.parquet.runs import levels_below
from tfxio_lite.kernels.parquet.tables import (
    DATA,
    DICTIONARY,
    ENTRY_OFFSETS,
    ENTRY_TEXT,
    LEVEL_BITS,
    LEVEL_MASK,
    NUMBERS,
    PADDING,
    PLAIN,
    STRINGS,
    VALIDITY,
    Column,
    Node,
    Page,
    Piece,
)

_ALIGNMENT = 64


@step
def _list_exceptions(
    data: In[np.uint8],
    page: Page,
    depth: int,
    top: int,
    starts: Out[np.int64],
    holes: Out[np.int64],
) -> bool:
    """Returns whether the levels agree with the page's header. `top` is a value's definition."""
    levels = page.levels
    for is_holes in range(2):
        first = page.definitions_at if is_holes else page.repetitions_at
        end = page.values_at if is_holes else page.definitions_at
        found = levels_below(
            data, first, end, levels, top if is_holes else depth, holes if is_holes else starts
        )
        if is_holes:
            return found == levels - page.values
        rows = found if depth else levels
        if depth > 1:
            rows = 0
            for index in range(found):
                rows += load_i64(starts, 8 * index) & LEVEL_MASK == 0
        if rows != page.rows or (depth and starts[0] != 0):
            break
    return False


@step
def _start_after(starts: In[np.int64], start: int, rows: int, depth: int) -> int:
    """Returns the start of the row that comes `rows` after that of `start`."""
    if depth <= 1:
        return start + rows * depth
    while rows:
        start += 1
        rows -= load_i64(starts, 8 * start) & LEVEL_MASK == 0
    return start


@step
def _append_items(
    place: int,
    end: int,
    starts: In[np.int64],
    start: int,
    holes: In[np.int64],
    hole: int,
    nodes: Records[Node],
    structure: Out[np.int64],
) -> int:
    """Adds the levels from `place` to `end` to a column's nodes. Returns the next hole, or -1."""
    depth = len(nodes) - 1
    top, previous = nodes[depth].valid_from, 0
    while True:
        next_start, next_hole = load_i64(starts, 8 * start), load_i64(holes, 8 * hole)
        exception = min(min(next_start, next_hole) >> LEVEL_BITS, end)
        if exception > place:  # Values that go on with the innermost list.
            if previous < nodes[depth].exists_from:
                return -1
            nodes[depth].length += exception - place
            previous = top
        if exception == end:
            return hole
        repetition, definition = depth, top
        if next_start >> LEVEL_BITS == exception:
            repetition, start = next_start & LEVEL_MASK, start + 1
        if next_hole >> LEVEL_BITS == exception:
            definition, hole = next_hole & LEVEL_MASK, hole + 1
        if min(definition, previous) < nodes[repetition].exists_from:
            return -1  # It goes on with a list that is empty or null.
        level = repetition
        while level <= depth and definition >= nodes[level].exists_from:
            node = nodes[level]
            item = node.length
            if level < depth:
                store_i64(structure, 8 * (node.offsets_at + item), nodes[level + 1].length)
            if definition < node.valid_from:
                structure[node.validity_at + (item >> 6)] &= ~(1 << (item & 63))
                node.nulls += 1
            node.length = item + 1
            level += 1
        place, previous = exception + 1, definition


@step
def _size_buffers(
    column: Column,
    nodes: Records[Node],
    structure: Out[np.int64],
    sizes: OutTable[np.int64],
) -> None:
    """Ends the offsets. Lists that are all of one size need no buffer of their own for them."""
    depth = column.depth
    for level in range(depth + 1):
        node = nodes[level]
        length = node.length
        if node.nulls:
            sizes[level, VALIDITY] = 8 * ((length + 63) >> 6)
        if level == depth:
            sizes[level, DATA] = max(1, length * column.width)
        elif column.is_simple:
            node.list_size = 1
        else:
            offsets = 8 * node.offsets_at
            store_i64(structure, offsets + 8 * length, nodes[level + 1].length)
            size, item = load_i64(structure, offsets + 8 * min(1, length)), 0
            while item <= length and load_i64(structure, offsets + 8 * item) == item * size:
                item += 1
            # Inner lists differ in number from group to group, so none could share their offsets.
            if item > length and level == 0:
                node.list_size = size
            else:
                sizes[level, DATA] = 8 * (length + 1)


@kernel
def read_levels(
    data: In[np.uint8],
    address: int,
    rows: int,
    wanted: In[np.int64],
    pages: Records[Page],
    columns: Records[Column],
    all_nodes: Records[Node],
    pieces: Records[Piece],
    all_sizes: OutTable[np.int64],
    structure: Out[np.int64],
    starts: Out[np.int64],
    holes: Out[np.int64],
) -> int:
    """Fills in `pieces` and the sizes of the buffers, and returns the number of pieces.

    `wanted` holds rising rows, or none for all rows. Each column has a piece for each page, and
    up to one more for each wanted row. `address` is that of `data`.
    """
    found = 0
    for number in range(len(columns)):
        column = columns[number]
        if column.is_declined:
            continue
        depth, is_simple, first_node = column.depth, column.is_simple, column.first_node
        nodes = all_nodes[first_node : first_node + depth + 1]
        sizes = all_sizes[first_node : first_node + depth + 1]
        outer, leaf = nodes[0], nodes[depth]
        for level in range(depth + 1):
            for word in range(nodes[level].validity_at, nodes[level].offsets_at):
                store_i64(structure, 8 * word, -1)
        column.first_piece = found
        next_wanted, text_bytes, is_sound = 0, 0, True
        stored_depth = 0 if is_simple else depth

        for page_number in range(column.first_page, column.end_page):
            page = pages[page_number]
            if page.encoding == DICTIONARY:
                piece = pieces[found]
                piece.page, piece.first, piece.count = page_number, 0, page.values
                piece.fetch_start, piece.fetch_end = 0, 0
                found += 1
                column.entries += page.values
                column.is_coded = 1
                text_bytes += page.inflated_bytes
                continue
            first_row, end_row = page.first_row, page.first_row + page.rows
            if len(wanted) and (next_wanted == len(wanted) or wanted[next_wanted] >= end_row):
                continue
            is_sound = _list_exceptions(data, page, stored_depth, leaf.valid_from, starts, holes)
            if page.encoding == PLAIN:
                text_bytes += page.inflated_bytes

            passed, start, hole = first_row, 0, 0
            while is_sound and passed < end_row:
                # The next rows that are wanted and follow each other.
                row, count = passed, end_row - passed
                if len(wanted):
                    if next_wanted == len(wanted) or wanted[next_wanted] >= end_row:
                        break
                    row, count = wanted[next_wanted], 0
                    most = min(len(wanted) - next_wanted, end_row - row)
                    while count < most and wanted[next_wanted + count] == row + count:
                        count += 1
                    next_wanted += count
                if row < passed or outer.length + count > rows:
                    is_sound = False
                    break

                # Their levels, and the holes before them.
                start = _start_after(starts, start, row - passed, stored_depth)
                end_start = _start_after(starts, start, count, stored_depth)
                place, end = row - first_row, row - first_row + count
                if stored_depth:
                    place, end = starts[start] >> LEVEL_BITS, starts[end_start] >> LEVEL_BITS
                while load_i64(holes, 8 * hole) >> LEVEL_BITS < place:
                    hole += 1
                first_value = place - hole

                if depth <= 1 and holes[hole] >> LEVEL_BITS >= end:  # Starts are offsets already.
                    to, shift = outer.offsets_at + outer.length - start, leaf.length - place
                    for index in range(start, end_start):
                        offset = (load_i64(starts, 8 * index) >> LEVEL_BITS) + shift
                        store_i64(structure, 8 * (to + index), offset)
                    leaf.length += end - place
                    outer.length += count * depth
                else:
                    hole = _append_items(place, end, starts, start, holes, hole, nodes, structure)
                    is_sound = hole >= 0
                passed, start = row + count, end_start

                piece, values = pieces[found], end - hole - first_value
                piece.page, piece.first, piece.count = page_number, first_value, values
                piece.fetch_start, piece.fetch_end = 0, 0
                if is_sound and values:
                    found += 1
                    if page.left_out_at:
                        piece.fetch_start = page.left_out_at + first_value * column.stored_width
                        piece.fetch_end = piece.fetch_start + values * column.stored_width
                    if page.encoding == PLAIN:
                        column.entries += values
            if not is_sound:
                break

        if not is_sound or outer.length != rows:
            column.is_declined, found = 1, column.first_piece
            continue
        column.end_piece = found
        _size_buffers(column, nodes, structure, sizes)
        if column.kind == STRINGS:  # Nulls get an entry of their own, which is empty.
            column.entries += leaf.nulls > 0
            column.is_coded |= leaf.nulls > 0 or len(wanted) > 0
            sizes[depth, ENTRY_OFFSETS] = 8 * (column.entries + 1)
            sizes[depth, ENTRY_TEXT] = text_bytes + PADDING
        elif column.kind == NUMBERS and found == column.first_piece + 1 and not len(wanted):
            # A view keeps all fetched bytes alive, so it must be most of them.
            page = pages[pieces[found - 1].page]
            is_verbatim = page.encoding == PLAIN and not page.is_compressed and not leaf.nulls
            is_aligned = (address + page.values_at) % _ALIGNMENT == 0
            is_same = column.width == column.stored_width and not page.left_out_at
            if is_verbatim and is_aligned and is_same and 2 * sizes[depth, DATA] > len(data):
                column.shared_at, column.end_piece = page.values_at, column.first_piece
                sizes[depth, DATA] = 0
    return found
