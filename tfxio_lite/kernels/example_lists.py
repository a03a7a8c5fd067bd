"""Turns the `tf.train.Feature`s that `example_maps` found into Arrow's list columns.

    no list   nothing                                                a null
    bytes     0A n |  0A n | string   0A n | string ...
    floats    12 n |  0A n | four bytes for each                     an empty list may
    integers  1A n |  0A n | a varint for each                       end after `n`

`measure_lists` checks every length and sizes a buffer for each column, and `fill_lists` fills it:

    | numbers, or the strings' offsets | the lists' offsets | validity bits | the strings' bytes |
"""

import numpy as np

from tfxio_lite.kernels.declaring import In, InTable, Out, OutTable, kernel, step
from tfxio_lite.kernels.example_maps import ABSENT, DECLINED, FIRST_TAG, field_at
from tfxio_lite.kernels.machine import (
    copy_bytes,
    count_ones,
    high_bits,
    load_i64,
    load_u8,
    memory_at,
    store_i64,
    trailing_zeros,
)

_BYTES, _FLOAT, _INT = 1, 2, 3

# The columns of a layout: counts, then where the parts of a column's buffer start, then its size.
VALUES, NULLS, TEXT_BYTES, OFFSETS_AT, VALIDITY_AT, TEXT_AT, SIZE = range(7)
LAYOUT_COLUMNS = 7

# Up to this many bytes are copied by one move of this size, which later copies write over.
_SHORT = 32


@step
def _payload_of(data: In[np.uint8], at: int, end: int, kind: int) -> tuple[int, int]:
    """Returns where a Feature's strings or packed numbers start and end, or DECLINED twice."""
    start, stop = field_at(data, at, end, kind << 3 | 2)
    if stop == end and kind != _BYTES and start < end:
        start, stop = field_at(data, start, end, FIRST_TAG)
    return (start, stop) if stop == end else (DECLINED, DECLINED)


@step
def _varint_ends(data: In[np.uint8], at: int, end: int) -> int:
    """Returns a bit for each of the next 64 bytes before `end`: whether it ends a varint."""
    return ~high_bits(data, at) & ~(-2 << min(end - at, 64) - 1)


@step
def _count_integers(data: In[np.uint8], at: int, end: int) -> int:
    if at < end and load_u8(data, end - 1) >= 0x80:
        return DECLINED
    count = 0
    while at < end:
        count, at = count + count_ones(_varint_ends(data, at, end)), at + 64
    return count


@step
def _count_strings(data: In[np.uint8], at: int, end: int) -> tuple[int, int]:
    """Returns the number of strings, or DECLINED, and their bytes."""
    count = size = 0
    while at < end:
        start, at = field_at(data, at, end, FIRST_TAG)
        if at == DECLINED:
            return DECLINED, 0
        count, size = count + 1, size + at - start
    return count, size


@kernel
def measure_lists(
    data: In[np.uint8], cells: OutTable[np.int64], kinds: In[np.int64], layout: OutTable[np.int64]
) -> bool:
    """Lays out each column, and narrows each cell to its payload. Returns False to decline."""
    rows = len(cells)
    for column in range(len(kinds)):
        kind, values, nulls, text_bytes = kinds[column], 0, 0, 0
        for row in range(rows):
            at, end = cells[row, 2 * column], cells[row, 2 * column + 1]
            if at == end:
                cells[row, 2 * column] = cells[row, 2 * column + 1] = ABSENT
                nulls += 1
                continue
            at, end = _payload_of(data, at, end, kind)
            if kind == _INT:
                count = _count_integers(data, at, end)
            elif kind == _FLOAT:
                count = DECLINED if end - at & 3 else end - at >> 2
            else:
                count, size = _count_strings(data, at, end)
                text_bytes += size
            if end == DECLINED or count == DECLINED:
                return False
            cells[row, 2 * column] = at
            values += count
        own = layout[column]
        own[VALUES], own[NULLS], own[TEXT_BYTES] = values, nulls, text_bytes
        own[OFFSETS_AT] = values * (4 if kind == _FLOAT else 8) + _SHORT + 63 & -64
        own[VALIDITY_AT] = own[OFFSETS_AT] + 8 * (rows + 1) + 63 & -64
        own[TEXT_AT] = own[VALIDITY_AT] + (rows + 7 >> 3) + 63 & -64
        own[SIZE] = own[TEXT_AT] + text_bytes + _SHORT
    return True


@step
def _copy(out: Out[np.uint8], to: int, data: In[np.uint8], start: int, size: int) -> None:
    if size <= _SHORT:
        copy_bytes(out, to, data, start, _SHORT)
    else:
        copy_bytes(out, to, data, start, size)


@step
def _seven_bits_of_each_byte(word: int) -> int:
    word = word & 0x007F007F007F007F | (word & 0x7F007F007F007F00) >> 1
    word = word & 0x00003FFF00003FFF | (word & 0x3FFF00003FFF0000) >> 2
    return word & 0x000000000FFFFFFF | (word & 0x0FFFFFFF00000000) >> 4


@step
def _write_integers(data: In[np.uint8], at: int, end: int, out: Out[np.uint8], count: int) -> int:
    """Returns the new count, or DECLINED for a varint of more than 64 bits.

    The ends of varints are found 64 bytes at a time, so that no varint waits for the one before.
    """
    block = at
    while block < end:
        ends = _varint_ends(data, block, end)
        while ends:
            last = block + trailing_zeros(ends)
            if last - at < 8:
                value = _seven_bits_of_each_byte(load_i64(data, at) & ~(-256 << 8 * (last - at)))
            else:
                top = load_u8(data, last) if last - at == 9 else 0
                if last - at > 9 or top > 1:
                    return DECLINED
                value = _seven_bits_of_each_byte(load_i64(data, at))
                value |= (load_u8(data, at + 8) & 0x7F) << 56 | top << 63
            store_i64(out, 8 * count, value)
            at, count, ends = last + 1, count + 1, ends & ends - 1
        block += 64
    return count


@step
def _write_strings(
    data: In[np.uint8], at: int, end: int, out: Out[np.uint8], count: int, text_at: int
) -> int:
    """Returns the new count."""
    size = load_i64(out, 8 * count)
    while at < end:
        start, at = field_at(data, at, end, FIRST_TAG)
        _copy(out, text_at + size, data, start, at - start)
        count, size = count + 1, size + at - start
        store_i64(out, 8 * count, size)
    return count


@step
def _write_validity(cells: InTable[np.int64], column: int, out: Out[np.uint8], at: int) -> None:
    bits = 0
    for row in range(len(cells)):
        bits = (bits if row & 7 else 0) | (cells[row, 2 * column] != ABSENT) << (row & 7)
        out[at + (row >> 3)] = bits


@kernel
def fill_lists(
    data: In[np.uint8],
    cells: InTable[np.int64],
    kinds: In[np.int64],
    layout: InTable[np.int64],
    addresses: In[np.int64],
) -> bool:
    """Fills the buffers that `measure_lists` asked for. Returns False to decline."""
    for column in range(len(kinds)):
        kind, own, count = kinds[column], layout[column], 0
        out, offsets_at, text_at = (
            memory_at(addresses[column], own[SIZE]),
            own[OFFSETS_AT],
            own[TEXT_AT],
        )
        store_i64(out, 0, 0)
        store_i64(out, offsets_at, 0)
        for row in range(len(cells)):
            at, end = cells[row, 2 * column], cells[row, 2 * column + 1]
            if kind == _INT:
                count = _write_integers(data, at, end, out, count)
                if count == DECLINED:
                    return False
            elif kind == _BYTES:
                count = _write_strings(data, at, end, out, count, text_at)
            elif at < end:
                _copy(out, 4 * count, data, at, end - at)
                count += end - at >> 2
            store_i64(out, offsets_at + 8 * (row + 1), count)
        if own[NULLS]:
            _write_validity(cells, column, out, own[VALIDITY_AT])
    return True
