"""Items put into rows of a fixed size, each into the first row that still has room for it.

A binary tree finds that row. Its leaves hold each row's room, and each other node the larger of
its two children's. Node 1 is the root, and the children of node n are 2n and 2n + 1.

             5
         3       5
       0   3   5   2      an item of 4 goes right, then left: into row 2
"""

import numpy as np

from tfxio_lite.kernels.declaring import In, Out, kernel, worth_compiling

# Placing one item in plain Python takes as long as a library takes for about this many bytes.
_BYTES_PER_ITEM = 256


def first_fit(sizes: np.ndarray, row_size: int) -> np.ndarray:
    """Return the row of each item. None is larger than a row."""
    leaves = 1 << len(sizes).bit_length()
    room, rows = np.full(2 * leaves, row_size, np.int64), np.empty(len(sizes), np.int64)
    place = _place if worth_compiling(len(sizes) * _BYTES_PER_ITEM) else _place.function
    if not place(np.ascontiguousarray(sizes, np.int64), room, rows):
        raise ValueError(f"An item is larger than a row of {row_size}.")
    return rows


@kernel
def _place(sizes: In[np.int64], room: Out[np.int64], rows: Out[np.int64]) -> bool:
    """Returns False if an item finds no room."""
    leaves = len(room) // 2
    if not leaves or len(rows) != len(sizes):
        return False
    for item in range(len(sizes)):
        size, node = sizes[item], 1
        if size > room[node]:
            return False
        while node < leaves:
            node = 2 * node if room[2 * node] >= size else 2 * node + 1
        rows[item] = node - leaves
        room[node] -= size
        while node > 1:
            node //= 2
            room[node] = max(room[2 * node], room[2 * node + 1])
    return True
