"""The processor's own operations, for kernels and steps. `instructions` generates their code.

Places count bytes from the start of a contiguous array of any type, and need no alignment. Words
are little-endian. The caller checks the bounds; the "checked" mode raises IndexError if it did not.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

_Operation = TypeVar("_Operation", bound=Callable[..., object])


def _operation(declaration: _Operation) -> _Operation:
    vars(declaration)["is_operation"] = True
    return declaration


# mypy: disable-error-code="empty-body"


@_operation
def load_u8(array: np.ndarray, place: int) -> int:
    """The byte at `place`, as an int64. Unlike an index, it spends no time on negative places."""


@_operation
def load_u32(array: np.ndarray, place: int) -> int:
    """The four bytes at `place`, as an int64 that is not negative."""


@_operation
def load_i64(array: np.ndarray, place: int) -> int:
    """The eight bytes at `place`, as an int64."""


@_operation
def store_u32(array: np.ndarray, place: int, value: int) -> None:
    """Writes the low four bytes of `value` at `place`."""


@_operation
def store_i64(array: np.ndarray, place: int, value: int) -> None:
    """Writes the eight bytes of `value` at `place`."""


@_operation
def copy_bytes(target: np.ndarray, to: int, source: np.ndarray, start: int, size: int) -> None:
    """C's memmove. A small constant size becomes one load and one store."""


@_operation
def read_at(descriptor: int, target: np.ndarray, to: int, size: int, position: int) -> int:
    """C's pread. Returns how many bytes of the open file it read, or -1."""


@_operation
def trailing_zeros(word: int) -> int:
    """The number of zero bits below the lowest one bit: 64 for 0."""


@_operation
def count_ones(word: int) -> int:
    """The number of one bits among the 64."""


@_operation
def high_bits(array: np.ndarray, place: int) -> int:
    """The highest bit of each of the 64 bytes at `place`. The first byte's is the lowest."""


@_operation
def memory_at(address: int, size: int) -> np.ndarray:
    """A buffer that the kernel's caller keeps alive, as bytes. So one call can fill many."""


@_operation
def has_crc32c() -> int:
    """1 if the processor that the kernel is compiled for has `crc32c_word`, or else 0."""


@_operation
def crc32c_word(crc: int, word: int) -> int:
    """Feeds eight bytes into a CRC-32C. Use it only if `has_crc32c()`."""


@_operation
def prefetch(address: int) -> None:
    """Asks for the memory at `address` to be cached. It is a hint, so any address is safe."""
