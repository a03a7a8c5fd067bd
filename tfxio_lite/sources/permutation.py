"""Random orders that are the same on every platform and NumPy version.

Saved loader states rely on these exact numbers: a change here is a new state version.
"""

import hashlib

import numpy as np


def random_words(count: int, *key: int | str) -> np.ndarray:
    """Return `count` uniform uint64: SplitMix64, started from a hash of the key.

    Hashing keeps (seed 0, epoch 1) unrelated to (seed 1, epoch 0).
    """
    digest = hashlib.blake2b("/".join(map(str, key)).encode(), digest_size=8).digest()
    words = np.arange(1, count + 1, dtype=np.uint64)
    words *= np.uint64(0x9E3779B97F4A7C15)
    words += np.uint64(int.from_bytes(digest, "little"))
    return scramble(words)


def scramble(words: np.ndarray) -> np.ndarray:
    """Apply SplitMix64's last step in place, so that each bit of a word moves all the others."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    words ^= words >> np.uint64(31)
    return words


def permutation(count: int, *key: int | str) -> np.ndarray:
    """Return 0 to `count - 1` in the order that the key chooses."""
    # With its index in the low bits each word is unique, so every sort algorithm agrees.
    index_bits = np.uint64((1 << count.bit_length()) - 1)
    words = random_words(count, *key)
    words &= ~index_bits
    words |= np.arange(count, dtype=np.uint64)
    words.sort()
    words &= index_bits
    return words.view(np.int64)
