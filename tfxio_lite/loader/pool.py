"""The rows of a shuffle window, from which blocks are gathered."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import concat_batches, take_rows


class RowPool:
    def __init__(self, parts: Sequence[pa.RecordBatch]) -> None:
        self._rows = concat_batches(parts, parts[0].schema)

    def take(self, rows: np.ndarray) -> pa.RecordBatch:
        return take_rows(self._rows, rows)
