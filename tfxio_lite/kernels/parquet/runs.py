"""Runs, in which Parquet stores both levels and a dictionary's codes.

repeated:  varint 2 * count      | one value, in whole bytes
packed:    varint 2 * groups + 1 | groups of eight values of `bits` bits each, lowest bit first
"""

import numpy as np

from tfxio_lite.kernels.declaring import In, Out, step
from tfxio_lite.kernels.machine import load_i64, load_u8, store_i64, store_u32, trailing_zeros
from tfxio_lite.kernels.parquet.tables import LEVEL_BITS


@step
def run_at(data: In[np.uint8], place: int, end: int, bits: int) -> tuple[int, bool, int, int]:
    """Returns a run's count (0 if it is damaged), whether it is packed, and its values' range."""
    if place >= end:
        return 0, False, 0, 0
    byte = load_u8(data, place)
    varint, shift, body = byte & 0x7F, 7, place + 1
    while byte >= 0x80:
        if body == end or shift > 28:
            return 0, False, 0, 0
        byte = load_u8(data, body)
        varint |= (byte & 0x7F) << shift
        body, shift = body + 1, shift + 7
    count, is_packed = varint >> 1, varint & 1 == 1
    after = body + (count * bits if is_packed else (bits + 7) >> 3)
    if after > end:
        return 0, False, 0, 0
    return 8 * count if is_packed else count, is_packed, body, after


@step
def levels_below(
    data: In[np.uint8], place: int, end: int, count: int, top: int, found: Out[np.int64]
) -> int:
    """Lists the levels below `top`, which are few: most levels only say that a list goes on.

    Each is kept with its place above it, and `count` follows them as the place of a last one.
    Returns how many there are, or -1 if the runs are damaged or `found` is too short.
    """
    bits, room, kept = 0, len(found) - 1, 0
    while top >> bits:
        bits += 1
    passed = 0 if top else count  # Levels that can only be 0 are not stored.
    while passed < count:
        length, is_packed, body, place = run_at(data, place, end, bits)
        if length == 0:
            return -1
        length = min(length, count - passed)
        if not is_packed:
            level = load_u8(data, body)
            if level != top:
                if level > top or kept + length > room:
                    return -1
                for index in range(length):
                    store_i64(found, 8 * (kept + index), passed + index << LEVEL_BITS | level)
                kept += length
        elif bits == 1:
            done = 0
            while done < length:
                zeros = ~load_i64(data, body + (done >> 3)) & (1 << min(length - done, 56)) - 1
                while zeros:
                    if kept == room:
                        return -1
                    store_i64(found, 8 * kept, passed + done + trailing_zeros(zeros) << LEVEL_BITS)
                    kept += 1
                    zeros &= zeros - 1
                done += 56
        else:
            for index in range(length):
                bit = index * bits
                level = load_i64(data, body + (bit >> 3)) >> (bit & 7) & (1 << bits) - 1
                if level != top:
                    if level > top or kept == room:
                        return -1
                    store_i64(found, 8 * kept, passed + index << LEVEL_BITS | level)
                    kept += 1
        passed += length
    store_i64(found, 8 * kept, count << LEVEL_BITS)
    return kept


@step
def unpack(data: In[np.uint8], start: int, bits: int, groups: int, codes: Out[np.uint32]) -> None:
    """Unpacks whole groups of eight values."""
    mask = (1 << bits) - 1
    if bits <= 16:  # Four values fit into a word, even when they start in the middle of a byte.
        for quarter in range(2 * groups):
            bit = 4 * quarter * bits
            word = load_i64(data, start + (bit >> 3)) >> (bit & 7)
            low = word & mask | (word >> bits & mask) << 32
            high = word >> 2 * bits & mask | (word >> 3 * bits & mask) << 32
            store_i64(codes, 16 * quarter, low)
            store_i64(codes, 16 * quarter + 8, high)
    else:
        for index in range(8 * groups):
            bit = index * bits
            store_u32(codes, 4 * index, load_i64(data, start + (bit >> 3)) >> (bit & 7) & mask)
