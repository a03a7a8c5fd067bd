"""NumPy arrays over memory that another object owns."""

import numpy as np


class _Memory:
    __slots__ = ("__array_interface__", "owner")

    def __init__(self, interface: dict[str, object], owner: object) -> None:
        self.__array_interface__, self.owner = interface, owner


def array_at(address: int, count: int, dtype: np.dtype, owner: object) -> np.ndarray:
    """Return a writable view, which keeps `owner` alive. Arrow marks even a slice read-only."""
    interface = {"data": (address, False), "shape": (count,), "typestr": dtype.str, "version": 3}
    return np.asarray(_Memory(interface, owner))
