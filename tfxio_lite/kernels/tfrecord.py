"""The frames of a TFRecord file, and their checksums.

    | length: 8 bytes | checksum of the length: 4 | the record | checksum of the record: 4 |

Numbers are little-endian. A checksum is a CRC-32C, masked by a rotation and a sum.
"""

import numpy as np

from tfxio_lite.kernels.declaring import In, Out, kernel, step
from tfxio_lite.kernels.machine import crc32c_word, has_crc32c, load_i64, load_u8, load_u32
from tfxio_lite.limits import MAX_VALUE_BYTES

HEADER_BYTES = 12
FRAME_BYTES = HEADER_BYTES + 4

_ONES = 0xFFFFFFFF


def _crc_of_each_byte() -> np.ndarray:
    crcs = np.arange(256)
    for _ in range(8):
        crcs = crcs >> 1 ^ (crcs & 1) * 0x82F63B78
    return crcs.astype(np.uint32)


_CRC_OF_BYTE = _crc_of_each_byte()


@step
def masked(crc: int) -> int:
    """Returns a CRC-32C as the file stores it. Python calls this too."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & _ONES


@step
def _checksum(data: In[np.uint8], at: int, end: int) -> int:
    crc = _ONES
    while has_crc32c() and at + 8 <= end:
        crc = crc32c_word(crc, load_i64(data, at))
        at += 8
    while at < end:
        crc = _CRC_OF_BYTE[(crc ^ load_u8(data, at)) & 0xFF] ^ crc >> 8
        at += 1
    return masked(crc ^ _ONES)


@kernel
def walk_frames(data: In[np.uint8], bounds: Out[np.int64]) -> int:
    """Notes where each whole frame with a sound length ends, up to the first that is not.

    Returns how many there are.
    """
    at = count = 0
    while at + FRAME_BYTES <= len(data) and count < len(bounds):
        length = load_i64(data, at)
        if not 0 <= length <= min(MAX_VALUE_BYTES, len(data) - at - FRAME_BYTES):
            break
        if _checksum(data, at, at + 8) != load_u32(data, at + 8):
            break
        at += length + FRAME_BYTES
        bounds[count] = at
        count += 1
    return count


@kernel
def checksum_records(
    data: In[np.uint8], sizes: In[np.int64], at: int, gap: int, checksums: Out[np.uint32]
) -> bool:
    """Sums records that lie `gap` bytes apart, from `at` on. Returns whether all are in `data`."""
    for index in range(min(len(sizes), len(checksums))):
        if at < 0 or not 0 <= sizes[index] <= len(data) - at:
            return False
        end = at + sizes[index]
        checksums[index] = _checksum(data, at, end)
        at = end + gap
    return len(sizes) == len(checksums)
