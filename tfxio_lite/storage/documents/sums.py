"""The CRC-32 of a file so far, noted at the end of each of its blocks."""

from typing import BinaryIO

import numpy as np
from zlib_ng import zlib_ng

# zlib-ng lets go of the GIL for anything larger. Beside a busy thread, each such step takes 5 ms.
STEP_BYTES = 4 << 10
_CHUNK_BYTES = 1 << 20  # Stays in the processor's cache between the read and the sum.


class RunningCrc:
    """Sums a file from its start. `block_bytes` is a multiple of `STEP_BYTES`, or 0 for none."""

    def __init__(self, block_bytes: int) -> None:
        self.crc = self.position = 0
        self._block_bytes = block_bytes
        self._at_block_ends: list[int] = []

    def add(self, data: memoryview) -> None:
        crc, crc32, done = self.crc, zlib_ng.crc32, 0
        if self._block_bytes:
            for end in range(STEP_BYTES - self.position % STEP_BYTES, len(data) + 1, STEP_BYTES):
                crc, done = crc32(data[done:end], crc), end
                if not (self.position + end) % self._block_bytes:
                    self._at_block_ends.append(crc)
        self.crc, self.position = crc32(data[done:], crc), self.position + len(data)

    def add_next(self, file: BinaryIO, size: int, chunk_bytes: int = _CHUNK_BYTES) -> None:
        """Add the file's next `size` bytes, in bounded memory."""
        while size and (chunk := file.read(min(size, chunk_bytes))):
            self.add(memoryview(chunk))
            size -= len(chunk)

    def crc_since(self, crc: int, position: int) -> int:
        """Return the CRC of just the bytes that were added since this was the sum."""
        return zlib_ng.crc32_combine(crc, self.crc, self.position - position)

    @property
    def block_crcs(self) -> bytes:
        """The sum at the end of each block so far, as the seal holds them."""
        return np.array(self._at_block_ends, "<u4").tobytes()
