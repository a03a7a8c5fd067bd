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
VALUES, NULLS, VALUE_BYTES, TEXT_BYTES, OFFSETS_AT, VALIDITY_AT, TEXT_AT, SIZE = range(8)
LAYOUT_COLUMNS = 8

# Up to this many bytes are copied by one move of this size, which later copies write over.
_SHORT = 32
# Columns take turns at this many rows, whose records then stay in the processor's cache.
_TILE_ROWS = 128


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


@step
def _measure_cell(
    data: In[np.uint8], cell: Out[np.int64], kind: int, counts: Out[np.int64]
) -> bool:
    if cell[0] == cell[1]:
        cell[0] = cell[1] = ABSENT
        counts[NULLS] += 1
        return True
    at, end = _payload_of(data, cell[0], cell[1], kind)
    if kind == _INT:
        count = _count_integers(data, at, end)
    elif kind == _FLOAT:
        count = DECLINED if end - at & 3 else end - at >> 2
    else:
        count, size = _count_strings(data, at, end)
        counts[TEXT_BYTES] += size
    cell[0] = at
    counts[VALUES] += count
    return end != DECLINED and count != DECLINED


@step
def _aligned(place: int) -> int:
    return place + 63 & -64


@kernel
def measure_lists(
    data: In[np.uint8], cells: OutTable[np.int64], kinds: In[np.int64], layout: OutTable[np.int64]
) -> bool:
    """Lays out each column, and narrows each cell to its payload. Returns False to decline."""
    rows = len(cells)
    for column in range(len(kinds)):
        layout[column, VALUES] = layout[column, NULLS] = layout[column, TEXT_BYTES] = 0
    for tile in range(0, rows, _TILE_ROWS):
        for column in range(len(kinds)):
            kind, own = kinds[column], layout[column]
            for row in range(tile, min(tile + _TILE_ROWS, rows)):
                if not _measure_cell(data, cells[row][2 * column :], kind, own):
                    return False
    for column in range(len(kinds)):
        own = layout[column]
        if kinds[column] == _BYTES:
            own[VALUE_BYTES] = 8 * (own[VALUES] + 1)
        else:
            own[VALUE_BYTES] = own[VALUES] * (4 if kinds[column] == _FLOAT else 8)
        own[OFFSETS_AT] = _aligned(own[VALUE_BYTES] + _SHORT)
        own[VALIDITY_AT] = _aligned(own[OFFSETS_AT] + 8 * (rows + 1))
        own[TEXT_AT] = _aligned(own[VALIDITY_AT] + (rows + 7 >> 3))
        own[SIZE] = own[TEXT_AT] + own[TEXT_BYTES] + _SHORT
    return True


@step
def _copy(out: Out[np.uint8], to: int, data: In[np.uint8], start: int, size: int) -> None:
    if size <= _SHORT:
        copy_bytes(out, to, data, start, _SHORT)
    else:
        copy_bytes(out, to, data, start, size)


@step
def _seven_bits_of_each_byte(word: int) -> int:
    """Closes the gaps: between bytes, between their pairs, and between the two halves.

    The first two sums move the lower part up to meet the higher, by three bits in all.
    """
    word = (word & 0x7F7F7F7F7F7F7F7F) + (word & 0x007F007F007F007F)
    word += 3 * (word & 0x0000FFFF0000FFFF)
    return (word >> 35 << 28) + ((word & 0xFFFFFFFF) >> 3)


@step
def _without_lowest(bits: int) -> int:
    return bits & int(np.int64(np.uint64(bits) - np.uint64(1)))  # Unsigned, as it may overflow.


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
            at, count, ends = last + 1, count + 1, _without_lowest(ends)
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
    rows = len(cells)
    for column in range(len(kinds)):
        own = layout[column]
        out = memory_at(addresses[column], own[SIZE])
        store_i64(out, 0, 0)
        store_i64(out, own[OFFSETS_AT], 0)
        if own[NULLS]:
            _write_validity(cells, column, out, own[VALIDITY_AT])
    for tile in range(0, rows, _TILE_ROWS):
        for column in range(len(kinds)):
            kind, own = kinds[column], layout[column]
            out = memory_at(addresses[column], own[SIZE])
            offsets_at, text_at = own[OFFSETS_AT], own[TEXT_AT]
            count = load_i64(out, offsets_at + 8 * tile)
            for row in range(tile, min(tile + _TILE_ROWS, rows)):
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
    return True
