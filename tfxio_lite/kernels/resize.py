"""Antialiased bilinear resizing of 8-bit pixels, with the very numbers that Pillow gives.

Blending whole rows is a loop that the compiler vectorizes, and blending neighbours within a row is
not. So the width is changed by blending the rows of the transposed image.
"""

import numpy as np

from tfxio_lite.kernels.declaring import In, Out, kernel, step
from tfxio_lite.kernels.machine import copy_bytes

# A weight's bits below the point. With 8 for the sample, a sum stays within an int32.
_WEIGHT_BITS = 22
# Rows that are transposed together, so that they stay in the processor's nearest caches.
STRIP_ROWS = 64


@kernel
def resize_width(
    source: In[np.uint8],
    width: int,
    channels: int,
    target: Out[np.uint8],
    new_width: int,
    strips: Out[np.uint8],
    sums: Out[np.int32],
) -> bool:
    """`strips` has room for a strip of both widths, and `sums` for one of its columns."""
    if (channels != 1 and channels != 3) or width < 1 or new_width < 1:
        return False
    height, column = len(source) // (width * channels), STRIP_ROWS * channels
    has_room = len(strips) >= (width + new_width) * column and len(sums) >= column
    if not has_room or len(target) != height * new_width * channels:
        return False
    before, after = strips[: width * column], strips[width * column :]
    for top in range(0, height, STRIP_ROWS):
        rows = min(STRIP_ROWS, height - top)
        _transpose(source[top * width * channels :], rows, width, channels, before)
        _blend_rows(before, width, after, new_width, sums[: rows * channels])
        _transpose(after, new_width, rows, channels, target[top * new_width * channels :])
    return True


@kernel
def resize_height(source: In[np.uint8], target: Out[np.uint8], sums: Out[np.int32]) -> bool:
    """`sums` is as long as a row."""
    if not 0 < len(sums) <= min(len(source), len(target)):
        return False
    _blend_rows(source, len(source) // len(sums), target, len(target) // len(sums), sums)
    return True


@step
def _transpose(
    source: In[np.uint8], rows: int, columns: int, channels: int, target: Out[np.uint8]
) -> None:
    for column in range(columns):
        if channels == 1:
            for row in range(rows):
                copy_bytes(target, column * rows + row, source, row * columns + column, 1)
            continue
        for row in range(rows):
            copy_bytes(target, 3 * (column * rows + row), source, 3 * (row * columns + column), 3)


@step
def _blend_rows(
    source: In[np.uint8], rows: int, target: Out[np.uint8], new_rows: int, sums: Out[np.int32]
) -> None:
    """Each new row is the mean of the old ones near it, weighted by a triangle."""
    size, scale = len(sums), rows / new_rows
    reach = max(scale, 1.0)
    slope = 1.0 / reach
    for new_row in range(new_rows):
        centre = (new_row + 0.5) * scale
        first, stop = max(int(centre - reach + 0.5), 0), min(int(centre + reach + 0.5), rows)
        total = 0.0
        for row in range(first, stop):
            total += _triangle((row - centre + 0.5) * slope)
        for place in range(size):
            sums[place] = 1 << (_WEIGHT_BITS - 1)
        for row in range(first, stop):
            share = _triangle((row - centre + 0.5) * slope) / total
            weight, samples = np.int32(0.5 + share * (1 << _WEIGHT_BITS)), source[row * size :]
            for place in range(size):
                sums[place] += np.int32(samples[place]) * weight
        blended = target[new_row * size :]
        for place in range(size):
            blended[place] = min(np.int32(sums[place] >> _WEIGHT_BITS), np.int32(255))


@step
def _triangle(distance: float) -> float:
    return max(1.0 - abs(distance), 0.0)
