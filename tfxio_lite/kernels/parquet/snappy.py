"""Snappy's raw format: the inflated size as a varint, and then elements, told apart by two bits.

literal:  size - 1 (6 bits), 00 | from 60 on, the size follows in 1 to 4 bytes | the bytes
copy:     distance's high 3 bits, size - 4 (3 bits), 01 | the distance's low byte
          size - 1 (6 bits), 10 or 11                   | the distance, in 2 or 4 bytes
"""

import numpy as np

from tfxio_lite.kernels.declaring import In, Out, step
from tfxio_lite.kernels.machine import copy_bytes, load_u8, load_u32
from tfxio_lite.kernels.parquet.tables import PADDING

_LONG_LITERAL = 60


@step
def inflate(
    data: In[np.uint8], place: int, end: int, target: Out[np.uint8], start: int, size: int
) -> bool:
    """Returns whether the bytes gave exactly `size` at `start`. Both arrays must have padding."""
    stated, shift, byte = 0, 0, 0x80
    while byte >= 0x80:
        if place == end or shift > 28:
            return False
        byte = load_u8(data, place)
        stated |= (byte & 0x7F) << shift
        place, shift = place + 1, shift + 7
    to, target_end = start, start + size
    if stated != size or target_end + PADDING > len(target):
        return False

    while place < end:
        tag, following = load_u8(data, place), load_u32(data, place + 1)
        kind, length = tag & 3, (tag >> 2) + 1
        if kind == 0:
            extra = max(0, length - _LONG_LITERAL)
            if extra:
                length = (following & (1 << 8 * extra) - 1) + 1
            place += 1 + extra
            if length > end - place or length > target_end - to:
                return False
            copy_bytes(target, to, data, place, PADDING)  # One move, where most are short.
            if length > PADDING:
                copy_bytes(target, to, data, place, length)
            place += length
        else:
            if kind == 1:
                distance, place = tag >> 5 << 8 | following & 0xFF, place + 2
                length = (tag >> 2 & 7) + 4
            elif kind == 2:
                distance, place = following & 0xFFFF, place + 3
            else:
                distance, place = following, place + 5
            if distance == 0 or distance > to - start or length > target_end - to:
                return False
            # A copy may overlap what it writes, and then repeats a pattern. Each step doubles the
            # pattern, until whole words can be copied.
            done = 0
            while done < length:
                copy_bytes(target, to + done, target, to + done - distance, 8)
                done += min(distance, 8)
                if distance < 8:
                    distance *= 2
        to += length
    return place == end and to == target_end
