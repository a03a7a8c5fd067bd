"""MD5 (RFC 1321) of many short texts behind one salt. It orders examples, and protects nothing.

| salt | text | 0x80 | zeros | bits in salt and text: 8 bytes |     whole blocks of 64 bytes
"""

import numpy as np

from tfxio_lite.kernels.declaring import In, Out, kernel, step
from tfxio_lite.kernels.machine import copy_bytes, load_u32, store_i64, store_u32

BLOCK_BYTES, DIGEST_BYTES = 64, 16

_FIRST_AB, _FIRST_CD = 0xEFCDAB89_67452301 - 2**64, 0x10325476_98BADCFE
_SINES = np.floor(np.abs(np.sin(np.arange(1.0, 65.0))) * 2**32).astype(np.int64)
_TURNS = np.array([7, 12, 17, 22, 5, 9, 14, 20, 4, 11, 16, 23, 6, 10, 15, 21], np.int64)


@step
def _stirred(a: int, b: int, added: int, move: int) -> int:
    """The new `b` after one of a block's 64 moves. Only the low 32 bits of a word count."""
    total, turn = np.uint32(a + added + _SINES[move]), _TURNS[move // 16 * 4 + move % 4]
    return b + np.uint32(total << turn | total >> 32 - turn)  # type: ignore[return-value]


@step
def _absorb(block: Out[np.uint8], digests: Out[np.uint8], at: int) -> None:
    """Adds a block to the digest that is growing at `at`."""
    a0, b0 = load_u32(digests, at), load_u32(digests, at + 4)
    c0, d0 = load_u32(digests, at + 8), load_u32(digests, at + 12)
    a, b, c, d = a0, b0, c0, d0
    for move in range(16):
        added = (d ^ b & (c ^ d)) + load_u32(block, 4 * move)
        a, b, c, d = d, _stirred(a, b, added, move), b, c
    for move in range(16, 32):
        added = (c ^ d & (b ^ c)) + load_u32(block, 4 * (5 * move + 1 & 15))
        a, b, c, d = d, _stirred(a, b, added, move), b, c
    for move in range(32, 48):
        added = (b ^ c ^ d) + load_u32(block, 4 * (3 * move + 5 & 15))
        a, b, c, d = d, _stirred(a, b, added, move), b, c
    for move in range(48, 64):
        added = (c ^ (b | ~d)) + load_u32(block, 4 * (7 * move & 15))
        a, b, c, d = d, _stirred(a, b, added, move), b, c
    store_u32(digests, at, a0 + a)
    store_u32(digests, at + 4, b0 + b)
    store_u32(digests, at + 8, c0 + c)
    store_u32(digests, at + 12, d0 + d)


@kernel
def salted_digests(
    ends: In[np.int64],
    texts: In[np.uint8],
    message: Out[np.uint8],
    salt_bytes: int,
    digests: Out[np.uint8],
) -> bool:
    """`message` starts with the salt, and has room for the longest text and two blocks more.

    False if a text lies outside `texts`, or if room is short.
    """
    if salt_bytes < 0 or (len(ends) - 1) * DIGEST_BYTES > len(digests):
        return False
    for row in range(len(ends) - 1):
        start, stop, at = ends[row], ends[row + 1], row * DIGEST_BYTES
        size = salt_bytes + stop - start
        padded = (size + 8 + BLOCK_BYTES) // BLOCK_BYTES * BLOCK_BYTES
        if start < 0 or stop < start or stop > len(texts) or size + 2 * BLOCK_BYTES > len(message):
            return False
        copy_bytes(message, salt_bytes, texts, start, stop - start)
        store_i64(message, size, 0x80)
        for place in range(8, BLOCK_BYTES, 8):
            store_i64(message, size + place, 0)
        store_i64(message, padded - 8, 8 * size)
        store_i64(digests, at, _FIRST_AB)
        store_i64(digests, at + 8, _FIRST_CD)
        for place in range(0, padded, BLOCK_BYTES):
            _absorb(message[place:], digests, at)
    return True
