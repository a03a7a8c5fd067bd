"""The index arrays of each batch in a block, from the offsets of the block's rows.

    bounds    | 0         | 2     | 3 |      the row at which each batch begins
    offsets   | 0 | 2     | 3     | 5 |      the value at which each row begins
    splits    | 0   2   3 | 0   2 |          every batch counts its values from 0
    rows      | 0 0   1   | 0 0   |          and its rows, in the first column of sparse indices
    places    | 0 1   0   | 0 1   |          the second column, where rows are left-aligned

Each kernel returns False if its input does not fit together, and then its output means nothing.
"""

import numpy as np

from tfxio_lite.kernels.declaring import In, Out, OutTable, kernel, step
from tfxio_lite.kernels.machine import store_i64


@step
def _rises_to(numbers: In[np.int64], end: int) -> bool:
    """Returns whether there are numbers, and they go from 0 to `end` without falling."""
    signs = 0
    for place in range(1, len(numbers)):
        signs |= numbers[place] | (numbers[place] - numbers[place - 1])
    return len(numbers) > 0 and signs >= 0 and numbers[0] == 0 and numbers[-1] == end


@kernel
def restart_splits(offsets: In[np.int64], bounds: In[np.int64], splits: Out[np.int64]) -> bool:
    """Writes the row splits of one batch after those of the other."""
    if not _rises_to(bounds, len(offsets) - 1) or len(splits) != len(offsets) + len(bounds) - 2:
        return False
    for batch in range(len(bounds) - 1):
        first = offsets[bounds[batch]]
        for row in range(bounds[batch], bounds[batch + 1] + 1):
            store_i64(splits, 8 * (row + batch), offsets[row] - first)
    return True


@kernel
def number_entries(
    offsets: In[np.int64],
    bounds: In[np.int64],
    is_left_aligned: bool,
    indices: OutTable[np.int64],
    longest: Out[np.int64],
) -> bool:
    """Writes each entry's row and perhaps its place, and the longest row of each batch."""
    rank = indices.shape[1]
    if not _rises_to(bounds, len(offsets) - 1) or not _rises_to(offsets, len(indices)):
        return False
    if rank < 1 + is_left_aligned or len(longest) != len(bounds) - 1:
        return False
    for batch in range(len(longest)):
        first, most = bounds[batch], 0
        for row in range(first, bounds[batch + 1]):
            start, stop = offsets[row], offsets[row + 1]
            most = max(most, stop - start)
            for entry in range(start, stop):
                store_i64(indices, 8 * rank * entry, row - first)
                if is_left_aligned:
                    store_i64(indices, 8 * rank * entry + 8, entry - start)
        longest[batch] = most
    return True


@kernel
def place_coordinates(
    coordinates: In[np.int64], axis: int, size: int, indices: OutTable[np.int64]
) -> bool:
    """Writes one column of the indices, whose coordinates must lie below `size` unless it is -1."""
    rank = indices.shape[1]
    if len(coordinates) != len(indices) or not 0 <= axis < rank:
        return False
    lowest, highest = 0, -1
    for entry in range(len(coordinates)):
        coordinate = coordinates[entry]
        lowest, highest = min(lowest, coordinate), max(highest, coordinate)
        store_i64(indices, 8 * (rank * entry + axis), coordinate)
    return lowest >= 0 and (size < 0 or highest < size)
