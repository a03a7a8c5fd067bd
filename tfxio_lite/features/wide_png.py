"""Write PNG with 16 bits a sample. Pillow does so for one channel only."""

import struct
import zlib

import numpy as np

# By the number of channels: grey, grey and alpha, RGB, RGBA.
COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_DIFFERENCE_FROM_ABOVE = 2


def encode_wide_png(pixels: np.ndarray) -> bytes:
    """`pixels` is uint16, of shape (height, width, channels)."""
    height, width, channels = pixels.shape
    rows = np.ascontiguousarray(pixels, ">u2").reshape(height, -1).view(np.uint8)
    differences = np.diff(rows, axis=0, prepend=np.uint8(0))  # These compress better.
    filtered = np.insert(differences, 0, _DIFFERENCE_FROM_ABOVE, axis=1)
    header = struct.pack(">IIBBxxx", width, height, 16, COLOUR_TYPES[channels])
    data = zlib.compress(filtered.tobytes())
    return _SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"IDAT", data) + _chunk(b"IEND", b"")


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
