"""Finds repeated strings, so that each needs only one Python object.

    a slot:  | first 8 bytes | next 8 bytes | length | code |     bytes past the length are zero

A string's hash chooses one slot, and takes it over if another string is there. So equal strings
usually get one code, and unequal ones never do.
"""

import numpy as np

from tfxio_lite.kernels.declaring import In, Out, OutTable, kernel, step
from tfxio_lite.kernels.machine import load_i64

SLOT_BITS, SLOT_FIELDS = 14, 4
_LONGEST = 16
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@step
def _first_bytes(word: int, count: int) -> int:
    """Keeps `count` bytes, from 0 to 8. It shifts twice because 64 bits at once is undefined."""
    return word & ~(-1 << 4 * count << 4 * count)


@kernel
def code_strings(
    offsets: In[np.int64],
    data: In[np.uint8],
    slots: OutTable[np.int64],
    codes: Out[np.int64],
    firsts: Out[np.int64],
) -> int:
    """Writes each string's code, and a string that has each code. `slots` start filled with -1.

    Returns the number of codes, or -1 if an offset lies outside or the arrays do not fit.
    """
    is_table = len(slots) == 1 << SLOT_BITS and slots.shape[1] == SLOT_FIELDS
    if not is_table or not len(offsets) - 1 == len(codes) == len(firsts):
        return -1
    count = 0
    for string in range(len(codes)):
        start, stop = offsets[string], offsets[string + 1]
        if not 0 <= start <= stop <= len(data):
            return -1
        length = stop - start
        if length <= _LONGEST <= len(data) - start:
            head = _first_bytes(load_i64(data, start), min(length, 8))
            tail = _first_bytes(load_i64(data, start + 8), max(length - 8, 0))
            mixed = (np.uint64(head) ^ (np.uint64(tail ^ length) * _MIXER >> np.uint64(3))) * _MIXER
            slot = slots[mixed >> np.uint64(64 - SLOT_BITS)]
            if (slot[0] ^ head) | (slot[1] ^ tail) | (slot[2] ^ length) == 0:
                codes[string] = slot[3]
                continue
            slot[0], slot[1], slot[2], slot[3] = head, tail, length, count
        codes[string], firsts[count] = count, string
        count += 1
    return count
