"""Estimates of the memory that examples take, which decide where a batch of them ends."""

import numpy as np

from tfxio_lite.conversion.examples.cells import Cell

# What a Python object, and an array, take beside their content.
OBJECT_BYTES, ARRAY_BYTES = 32, 100


def weight_of(cell: Cell) -> int:
    """Return about how many bytes an example, or one of its cells, takes in memory."""
    if isinstance(cell, np.ndarray):
        is_objects = cell.dtype == object
        return weight_of(cell.ravel().tolist()) if is_objects else cell.nbytes + ARRAY_BYTES
    if isinstance(cell, (bytes, str)):
        return len(cell) + OBJECT_BYTES
    if isinstance(cell, dict):
        return sum(map(weight_of, cell.values())) + OBJECT_BYTES
    if isinstance(cell, list) and cell and isinstance(cell[0], (int, float)):
        return len(cell) * OBJECT_BYTES
    if isinstance(cell, (list, tuple)):
        sample = cell[:: len(cell) // 8 + 1]
        return sum(map(weight_of, sample)) * len(cell) // max(1, len(sample)) + OBJECT_BYTES
    return OBJECT_BYTES


def weight_of_strings(strings: list[bytes | str]) -> int:
    """The same, for a list that is known to hold only strings."""
    sample = strings[:: len(strings) // 8 + 1]
    sampled = sum(map(len, sample)) + OBJECT_BYTES * len(sample)
    return sampled * len(strings) // max(1, len(sample)) + OBJECT_BYTES
