"""Antialiased bilinear resizing of 8-bit pixels, with the very numbers that Pillow gives.

Blending whole rows is a loop that the compiler vectorizes, and blending neighbours within a row is
not. So the width is changed by blending the rows of the transposed image.
"""

import numpy as np

from tfxio_lite.kernels.declaring import In, Out, kernel, step
from tfxio_lite.kernels.machine import copy_bytes, load_i64, store_i64

# A weight's bits below the point. With 8 for the sample, a sum stays within an int32.
_WEIGHT_BITS = 22
# Rows that are transposed together, so that they stay in the processor's nearest caches.
STRIP_ROWS = 64
# Every other half, pair of bytes and byte of a word.
_HALF, _PAIRS, _BYTES = 0x0000_0000_FFFF_FFFF, 0x0000_FFFF_0000_FFFF, 0x00FF_00FF_00FF_00FF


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
    if channels < 1 or width < 1 or new_width < 1:
        return False
    height, column = len(source) // (width * channels), STRIP_ROWS * channels
    has_room = len(strips) >= (width + new_width) * column and len(sums) >= column
    if not has_room or len(target) != height * new_width * channels:
        return False
    before, after = strips[: width * column], strips[width * column :]
    for top in range(0, height, STRIP_ROWS):
        rows = min(STRIP_ROWS, height - top)
        _transpose(source[top * width * channels :], rows, width * channels, before)
        _blend_rows(before, width, after, new_width, sums[: rows * channels])
        _transpose(after, new_width * channels, rows, target[top * new_width * channels :])
    return True


@kernel
def resize_height(source: In[np.uint8], target: Out[np.uint8], sums: Out[np.int32]) -> bool:
    """`sums` is as long as a row."""
    if not 0 < len(sums) <= min(len(source), len(target)):
        return False
    _blend_rows(source, len(source) // len(sums), target, len(target) // len(sums), sums)
    return True


@step
def _transpose(source: In[np.uint8], rows: int, columns: int, target: Out[np.uint8]) -> None:
    """Transpose a table of bytes, in tiles of 8 by 8 and then along the two edges that are left."""
    tiled_rows, tiled_columns = rows - rows % 8, columns - columns % 8
    for column in range(0, tiled_columns, 8):
        for row in range(0, tiled_rows, 8):
            _transpose_tile(
                source, row * columns + column, columns, target, column * rows + row, rows
            )
    for column in range(columns):
        for row in range(tiled_rows if column < tiled_columns else 0, rows):
            copy_bytes(target, column * rows + row, source, row * columns + column, 1)


@step
def _transpose_tile(
    source: In[np.uint8], start: int, pitch: int, target: Out[np.uint8], to: int, new_pitch: int
) -> None:
    """Each of the tile's rows is one word. Its corners trade places, then theirs, then theirs."""
    a, e = _trade(load_i64(source, start), load_i64(source, start + 4 * pitch), 32, _HALF)
    b, f = _trade(load_i64(source, start + pitch), load_i64(source, start + 5 * pitch), 32, _HALF)
    c, g = _trade(
        load_i64(source, start + 2 * pitch), load_i64(source, start + 6 * pitch), 32, _HALF
    )
    d, h = _trade(
        load_i64(source, start + 3 * pitch), load_i64(source, start + 7 * pitch), 32, _HALF
    )
    _store_four(a, b, c, d, target, to, new_pitch)
    _store_four(e, f, g, h, target, to + 4 * new_pitch, new_pitch)


@step
def _store_four(a: int, b: int, c: int, d: int, target: Out[np.uint8], to: int, pitch: int) -> None:
    a, c = _trade(a, c, 16, _PAIRS)
    b, d = _trade(b, d, 16, _PAIRS)
    a, b = _trade(a, b, 8, _BYTES)
    c, d = _trade(c, d, 8, _BYTES)
    store_i64(target, to, a)
    store_i64(target, to + pitch, b)
    store_i64(target, to + 2 * pitch, c)
    store_i64(target, to + 3 * pitch, d)


@step
def _trade(upper: int, lower: int, shift: int, mask: int) -> tuple[int, int]:
    """Swap the bits of `lower` under the mask with those of `upper` that are `shift` higher."""
    difference = ((upper >> shift) ^ lower) & mask
    return upper ^ (difference << shift), lower ^ difference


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
        # Rows are added three at a time, which spares loads and stores. Spare ones weigh nothing.
        for row in range(first, stop, 3):
            a, b, c = row, min(row + 1, stop - 1), min(row + 2, stop - 1)
            weight_a = _weight((a - centre + 0.5) * slope, total)
            weight_b = _weight((b - centre + 0.5) * slope, total) * np.int32(b > a)
            weight_c = _weight((c - centre + 0.5) * slope, total) * np.int32(c > b)
            row_a, row_b, row_c = source[a * size :], source[b * size :], source[c * size :]
            for place in range(size):
                sums[place] += (
                    row_a[place] * weight_a + row_b[place] * weight_b + row_c[place] * weight_c
                )
        blended = target[new_row * size :]
        for place in range(size):
            blended[place] = min(np.int32(sums[place] >> _WEIGHT_BITS), np.int32(255))


@step
def _weight(distance: float, total: float) -> np.int32:
    return np.int32(0.5 + _triangle(distance) / total * (1 << _WEIGHT_BITS))


@step
def _triangle(distance: float) -> float:
    return max(1.0 - abs(distance), 0.0)
