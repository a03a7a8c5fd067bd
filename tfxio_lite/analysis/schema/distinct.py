"""An exact count of distinct values, which stops once it is past the number that matters."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.analysis.statistics.cells import Cells
from tfxio_lite.arrow import access


class DistinctCount:
    """It holds about twice `enough` values at most, beside one batch's. NaN is one value."""

    def __init__(self, enough: int) -> None:
        self._enough = enough
        self._merged = 0
        self._parts: list[pa.Array] = []
        self._held = 0

    def add(self, values: pa.Array) -> None:
        if self._merged >= self._enough or not len(values):
            return
        self._parts.append(pc.unique(_comparable(values)))
        self._held += len(self._parts[-1])
        if self._held > 2 * self._merged:  # Merging by doubling keeps the work linear.
            self._merge()

    def result(self) -> int:
        """Return the count, or some number from `enough` up if there are that many."""
        self._merge()
        return self._merged

    def _merge(self) -> None:
        if self._parts:
            self._parts = [pc.unique(pa.chunked_array(self._parts))]
            self._held = self._merged = len(self._parts[0])


def _comparable(values: pa.Array) -> pa.Array:
    plain = Cells([], values).values()
    if isinstance(plain, pa.Array):
        return plain
    if plain.dtype.kind in "iub":
        return access.from_numpy(plain.astype(np.int64), pa.int64())
    # Arrow compares bits, by which there are two zeros and many NaNs.
    floats = plain.astype(np.float64) + 0.0
    return access.from_numpy(np.where(np.isnan(floats), np.nan, floats), pa.float64())
