"""Copies chosen rows of many columns into flat arrays, in one call for all of them.

Columns are read through Arrow's C data interface, so that Python does nothing for each one.

    a list column    offsets  | 0 | 2 | 2 | 5 |             none where all rows have one size
    its elements     numbers  | a | b | c | d | e |         or, for strings, where each one starts
    strings' bytes            |aa|bbb|c|dddd|ee|

A *part* is one batch. A *run* is `count` neighbouring rows of a part, from its row `first`: a
shuffle has a run for each row, and reading in order has one for each part.
"""

import numpy as np

from tfxio_lite.kernels.declaring import In, InTable, Out, OutTable, kernel, step
from tfxio_lite.kernels.machine import (
    copy_bytes,
    load_i64,
    load_u8,
    load_u32,
    memory_at,
    prefetch,
    store_i64,
)

# A column's form, which follows from its type. A list without offsets has a fixed size. A string's
# width is that of its offsets.
IS_LIST, OFFSET_WIDTH, FIXED_SIZE, WIDTH, IS_TEXT = range(5)
# What `describe` finds of a column in a part. Names that end in AT are addresses. Where all
# rows have one ROW_SIZE, the first begins at element START; otherwise that size is -1.
STATE, ROWS, ROW_SIZE, START, OFFSETS_AT, ELEMENTS_AT, ELEMENTS, BYTES_AT, BYTES = range(9)
FOUND_FIELDS = 9
# A column's state, from best to worst. Null rows that are empty can be copied as empty rows.
WHOLE, NULL_ROWS, DECLINED, BROKEN = range(4)
# The places of members in Arrow's `struct ArrowArray`, then its size.
_LENGTH, _NULL_COUNT, _OFFSET, _CHILD_COUNT, _BUFFERS, _CHILDREN, _STRUCT = 0, 8, 16, 32, 40, 48, 80


@step
def _pointer(array: In[np.uint8], member: int, index: int) -> int:
    return load_i64(memory_at(load_i64(array, member) + 8 * index, 8), 0)


@step
def _offset(offsets: In[np.uint8], width: int, index: int) -> int:
    return load_i64(offsets, 8 * index) if width == 8 else load_u32(offsets, 4 * index)


@step
def _common_size(offsets: In[np.uint8], width: int, rows: int) -> int:
    """Returns the size that all rows have, -1 if they differ, and -2 if an offset falls."""
    size = _offset(offsets, width, 1) - _offset(offsets, width, 0)
    differences = signs = 0
    for row in range(rows):
        start, stop = _offset(offsets, width, row), _offset(offsets, width, row + 1)
        differences |= (stop - start) ^ size
        signs |= start | stop | (stop - start)
    if signs < 0:
        return -2
    return -1 if differences else size


@step
def _nulls_are_empty(column: In[np.uint8], offsets: In[np.uint8], width: int) -> bool:
    rows, first = load_i64(column, _LENGTH), load_i64(column, _OFFSET)
    validity = memory_at(_pointer(column, _BUFFERS, 0), (first + rows + 7) // 8)
    for row in range(rows):
        is_valid = load_u8(validity, (first + row) >> 3) >> ((first + row) & 7) & 1
        if not is_valid and _offset(offsets, width, row) != _offset(offsets, width, row + 1):
            return False
    return True


@kernel
def describe(address: int, forms: InTable[np.int64], found: OutTable[np.int64]) -> bool:
    """Fills a row of `found` for each column of a batch that has rows, and checks its offsets.

    The batch must have passed Arrow's quick validation, which sets buffers against lengths.
    """
    batch = memory_at(address, _STRUCT)
    if load_i64(batch, _CHILD_COUNT) != len(forms) or len(found) != len(forms):
        return False
    scanned_at = scanned_width = scanned_size = 0
    for place in range(len(forms)):
        form, own = forms[place], found[place]
        column = elements = memory_at(_pointer(batch, _CHILDREN, place), _STRUCT)
        rows, first = load_i64(column, _LENGTH), load_i64(column, _OFFSET)
        size, start, state = 1, 0, NULL_ROWS if load_i64(column, _NULL_COUNT) else WHOLE
        if form[IS_LIST]:
            elements = memory_at(_pointer(column, _CHILDREN, 0), _STRUCT)
            size, start = form[FIXED_SIZE], first * form[FIXED_SIZE]
        stop, width = start + rows * size, form[OFFSET_WIDTH]
        if width:
            own[OFFSETS_AT] = _pointer(column, _BUFFERS, 1) + first * width
            offsets = memory_at(own[OFFSETS_AT], (rows + 1) * width)
            # Columns of scalars often share their offsets.
            if own[OFFSETS_AT] != scanned_at or width != scanned_width:
                scanned_at, scanned_width = own[OFFSETS_AT], width
                scanned_size = _common_size(offsets, width, rows)
            size = scanned_size
            start, stop = _offset(offsets, width, 0), _offset(offsets, width, rows)
            if state == NULL_ROWS and not _nulls_are_empty(column, offsets, width):
                state = DECLINED
        elif state == NULL_ROWS:
            state = DECLINED
        count = load_i64(elements, _LENGTH)
        own[ELEMENTS_AT] = _pointer(elements, _BUFFERS, 1)
        own[ELEMENTS_AT] += load_i64(elements, _OFFSET) * form[WIDTH]
        if load_i64(elements, _NULL_COUNT) or (form[IS_TEXT] and not own[ELEMENTS_AT]):
            state = DECLINED
        elif form[IS_TEXT] and count:
            own[BYTES_AT] = _pointer(elements, _BUFFERS, 2)
            own[BYTES] = _offset(
                memory_at(own[ELEMENTS_AT], (count + 1) * form[WIDTH]), form[WIDTH], count
            )
        own[STATE] = BROKEN if size < -1 or stop > count else state
        own[ROWS], own[ROW_SIZE], own[START], own[ELEMENTS] = rows, size, start, count
    return True


# The rows of a table of runs, which has a column for each run.
PART, FIRST, COUNT = range(3)
# What `measure` finds of a column in the runs, and where `copy_rows` puts it.
OUT_STATE, OUT_ROW_SIZE, OUT_ELEMENTS, OUT_BYTES = range(4)
TO_OFFSETS, TO_ELEMENTS, TO_BYTES = range(3)
# A shuffle's rows are far apart in memory. Asked for this many runs early, they come in time.
_OFFSETS_AHEAD, _ROWS_AHEAD = 24, 8
_LINES_AHEAD, _LINE_BYTES = 5, 64


@step
def _row_start(own: In[np.int64], width: int, row: int) -> int:
    """Returns the element at which a row of a part begins."""
    if own[ROW_SIZE] >= 0:
        return own[START] + row * own[ROW_SIZE]
    return _offset(memory_at(own[OFFSETS_AT], (own[ROWS] + 1) * width), width, row)


@step
def _string_start(own: In[np.int64], width: int, element: int) -> int:
    return _offset(memory_at(own[ELEMENTS_AT], (own[ELEMENTS] + 1) * width), width, element)


@step
def _prefetch_offsets(
    found: InTable[np.int64],
    columns: int,
    place: int,
    width: int,
    runs: InTable[np.int64],
    run: int,
) -> None:
    later = min(run + _OFFSETS_AHEAD, runs.shape[1] - 1)
    prefetch(found[runs[PART, later] * columns + place, OFFSETS_AT] + runs[FIRST, later] * width)


@step
def _prefetch_row(own: In[np.int64], offset_width: int, width: int, row: int) -> None:
    """Asks for the start of a row. The processor sees by itself that the rest is wanted."""
    address = own[ELEMENTS_AT] + _row_start(own, offset_width, row) * width
    end = own[ELEMENTS_AT] + _row_start(own, offset_width, min(row + 1, own[ROWS])) * width
    for line in range(_LINES_AHEAD):
        prefetch(min(address + _LINE_BYTES * line, end - 1))


@kernel
def measure(
    found: InTable[np.int64],
    forms: InTable[np.int64],
    runs: InTable[np.int64],
    sizes: OutTable[np.int64],
) -> int:
    """Fills a row of `sizes` for each column. Returns the runs' rows, or -1 if one lies outside.

    `found` has the columns of the first part, then those of the second, and so on.
    """
    columns = len(forms)
    parts, rows = len(found) // columns, 0
    for run in range(runs.shape[1]):
        part, first, count = runs[PART, run], runs[FIRST, run], runs[COUNT, run]
        if (
            not 0 <= part < parts
            or first < 0
            or not 0 <= count <= found[part * columns, ROWS] - first
        ):
            return -1
        rows += count
    for place in range(columns):
        form, state, size = forms[place], WHOLE, found[place, ROW_SIZE]
        for part in range(parts):
            state = max(state, found[part * columns + place, STATE])
            size = size if size == found[part * columns + place, ROW_SIZE] else -1
        elements, text_bytes = rows * size, 0
        if state < DECLINED and (size < 0 or form[IS_TEXT]):
            elements = 0
            for run in range(runs.shape[1]):
                _prefetch_offsets(found, columns, place, form[OFFSET_WIDTH], runs, run)
                own, first = found[runs[PART, run] * columns + place], runs[FIRST, run]
                start = _row_start(own, form[OFFSET_WIDTH], first)
                stop = _row_start(own, form[OFFSET_WIDTH], first + runs[COUNT, run])
                elements += stop - start
                if form[IS_TEXT] and start < stop:
                    low = _string_start(own, form[WIDTH], start)
                    high = _string_start(own, form[WIDTH], stop)
                    state = state if 0 <= low <= high <= own[BYTES] else BROKEN
                    text_bytes += high - low
        out = sizes[place]
        out[OUT_STATE], out[OUT_ROW_SIZE] = state, size
        out[OUT_ELEMENTS], out[OUT_BYTES] = elements, text_bytes
    return rows


@step
def _copy_scalars(
    found: InTable[np.int64],
    columns: int,
    place: int,
    width: int,
    runs: InTable[np.int64],
    target: Out[np.uint8],
) -> None:
    """Copies runs of one row, of one number of 4 or 8 bytes. No load here waits for another."""
    parts, firsts = runs[PART], runs[FIRST]
    for run in range(len(parts)):
        own = found[np.uint64(parts[run] * columns + place)]
        source = memory_at(own[ELEMENTS_AT], own[ELEMENTS] * width)
        if width == 8:
            copy_bytes(target, 8 * run, source, 8 * (own[START] + firsts[run]), 8)
        else:
            copy_bytes(target, 4 * run, source, 4 * (own[START] + firsts[run]), 4)


@step
def _copy_string_ends(
    own: In[np.int64], width: int, start: int, stop: int, shift: int, ends: Out[np.uint8], to: int
) -> bool:
    """Writes where strings end once they have moved by `shift`. Returns whether those rise."""
    starts = memory_at(own[ELEMENTS_AT], (own[ELEMENTS] + 1) * width)
    signs = 0
    for element in range(start, stop):
        end = _offset(starts, width, element + 1)
        signs |= end | (end - _offset(starts, width, element))
        store_i64(ends, 8 * (to + 1 + element - start), end + shift)
    return signs >= 0


@kernel
def copy_rows(
    found: InTable[np.int64],
    forms: InTable[np.int64],
    runs: InTable[np.int64],
    sizes: InTable[np.int64],
    targets: InTable[np.int64],
) -> bool:
    """Copies what `measure` measured, to room of those sizes. Returns False if an offset is wrong.

    Offsets and the ends of strings are written as int64, from 0. An address of 0 gets nothing.
    """
    columns, rows, is_single = len(forms), 0, True
    for count in runs[COUNT]:
        rows, is_single = rows + count, is_single and count == 1
    for place in range(columns):
        form, size, to = forms[place], sizes[place], targets[place]
        width, total = form[WIDTH], size[OUT_ELEMENTS]
        is_text = form[IS_TEXT] != 0 and to[TO_ELEMENTS] != 0
        if size[OUT_STATE] >= DECLINED or not (to[TO_OFFSETS] or to[TO_ELEMENTS]):
            continue
        offsets = memory_at(to[TO_OFFSETS], 8 * (rows + 1))
        elements = memory_at(to[TO_ELEMENTS], 8 * (total + 1) if is_text else total * width)
        if is_single and size[OUT_ROW_SIZE] == 1 and not is_text and (width == 4 or width == 8):
            _copy_scalars(found, columns, place, width, runs, elements)
            continue
        if to[TO_OFFSETS]:
            store_i64(offsets, 0, 0)
        if is_text:
            store_i64(elements, 0, 0)
        row = element = byte = 0
        for run in range(runs.shape[1]):
            _prefetch_offsets(found, columns, place, form[OFFSET_WIDTH], runs, run)
            later = min(run + _ROWS_AHEAD, runs.shape[1] - 1)
            ahead = found[runs[PART, later] * columns + place]
            _prefetch_row(ahead, form[OFFSET_WIDTH], width, runs[FIRST, later])
            own = found[runs[PART, run] * columns + place]
            first, count = runs[FIRST, run], runs[COUNT, run]
            start = _row_start(own, form[OFFSET_WIDTH], first)
            stop = _row_start(own, form[OFFSET_WIDTH], first + count)
            if not 0 <= start <= stop <= min(own[ELEMENTS], start + total - element):
                return False
            if to[TO_OFFSETS]:
                for after in range(1, count + 1):
                    end = _row_start(own, form[OFFSET_WIDTH], first + after)
                    store_i64(offsets, 8 * (row + after), element + end - start)
            if is_text and start < stop:
                low, high = _string_start(own, width, start), _string_start(own, width, stop)
                if not 0 <= low <= high <= min(own[BYTES], low + size[OUT_BYTES] - byte):
                    return False
                if not _copy_string_ends(own, width, start, stop, byte - low, elements, element):
                    return False
                text = memory_at(to[TO_BYTES], size[OUT_BYTES])
                copy_bytes(text, byte, memory_at(own[BYTES_AT], own[BYTES]), low, high - low)
                byte += high - low
            elif to[TO_ELEMENTS] and not is_text:
                source = memory_at(own[ELEMENTS_AT], own[ELEMENTS] * width)
                copy_bytes(elements, element * width, source, start * width, (stop - start) * width)
            row, element = row + count, element + stop - start
    return True
