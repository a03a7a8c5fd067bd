"""Rows that are longer than padding allows: counting them, and a view without them."""

import functools
import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.conversion.codecs.protocol import codec_for, decode_tensor
from tfxio_lite.metadata.layout import Layout, Layouts, as_ragged
from tfxio_lite.sources.contract import Fragment
from tfxio_lite.sources.source import Source
from tfxio_lite.views.filter import Filter


def row_lengths(layout: Layout, batch: pa.RecordBatch) -> np.ndarray:
    """Return the length of each row of a ragged or varlen tensor."""
    value = decode_tensor(codec_for(as_ragged(layout, "A row length")), batch)
    return np.diff(value.row_splits)  # type: ignore[union-attr]


def count_long_rows(source: Source, limits: Mapping[str, int]) -> int:
    """Return how many rows are past a limit. Only those tensors are read."""
    is_long = functools.partial(_is_long, source.layouts, limits)
    return sum(int(mask.sum()) for mask in source.project(limits).map_batches(is_long))


def _is_long(layouts: Layouts, limits: Mapping[str, int], batch: pa.RecordBatch) -> np.ndarray:
    is_long = np.zeros(batch.num_rows, bool)
    for name, limit in limits.items():
        is_long |= row_lengths(layouts[name], batch) > limit
    return is_long


class WithoutLongRows(Filter):
    def __init__(self, parent: Source, limits: Mapping[str, int]) -> None:
        super().__init__(parent, parent.project(limits))
        self._limits = dict(limits)

    @functools.cached_property
    def fingerprint(self) -> str:
        text = f"{self.parents[0].format.fingerprint} {sorted(self._limits.items())}"
        return hashlib.sha256(text.encode()).hexdigest()

    def kept_fragments(self) -> Sequence[Fragment]:
        """Each keeps its parent's size in bytes, since saved states hold those sizes."""
        kept = super().kept_fragments()
        return [part._replace(num_bytes=part.locator.whole.num_bytes) for part in kept]

    def keeps(self, batch: pa.RecordBatch) -> np.ndarray:
        return ~_is_long(self.parents[0].layouts, self._limits, batch)
