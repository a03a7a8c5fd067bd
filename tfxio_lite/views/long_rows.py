"""Rows that are longer than padding allows: counting them, and a view without them."""

import functools
import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.gather import take_rows
from tfxio_lite.conversion.codecs.protocol import codec_for, decode_tensor
from tfxio_lite.errors import DataError
from tfxio_lite.metadata.layout import Layout, as_ragged
from tfxio_lite.sources.contract import Format, Fragment
from tfxio_lite.sources.prefetch import map_ahead
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.snapshots import Snapshot


def row_lengths(layout: Layout, batch: pa.RecordBatch) -> np.ndarray:
    """Return the length of each row of a ragged or varlen tensor."""
    value = decode_tensor(codec_for(as_ragged(layout, "A row length")), batch)
    return np.diff(value.row_splits)  # type: ignore[union-attr]


def count_long_rows(source: Source, limits: Mapping[str, int]) -> list[int]:
    """Return how many rows of each fragment are past a limit. Only those tensors are read."""
    narrow = source.project(limits)

    def count(fragment: Fragment) -> int:
        return int(_is_long(narrow, limits, fragment, narrow.read(fragment)).sum())

    return list(map_ahead(count, narrow.fragments))


def _is_long(
    source: Source, limits: Mapping[str, int], fragment: Fragment, batch: pa.RecordBatch
) -> np.ndarray:
    is_long = np.zeros(batch.num_rows, bool)
    for name, limit in limits.items():
        layout = source.layouts[name]
        try:
            is_long |= row_lengths(layout, batch) > limit
        except DataError as error:
            path, row = source.format.locate(fragment, error.row or 0, layout.values[0])
            raise error.located(origin=path, row=row) from None
    return is_long


class WithoutLongRows(Format):
    """The other rows. Finding them first keeps batches full, and counts and resuming exact."""

    def __init__(self, source: Source, limits: Mapping[str, int]) -> None:
        self._source = source.project(limits)
        self._limits = dict(limits)

    @property
    def description(self) -> str:
        return self._source.format.description

    @property
    def schema(self) -> pa.Schema:
        return self._source.format.schema

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        dropped = count_long_rows(self._source, self._limits)
        return [
            whole._replace(num_rows=whole.num_rows - count, locator=whole)
            for whole, count in zip(self._source.fragments, dropped, strict=True)
        ]

    @property
    def snapshots(self) -> Sequence[Snapshot]:
        return self._source.format.snapshots

    @property
    def fingerprint(self) -> str:
        text = f"{self._source.format.fingerprint} {sorted(self._limits.items())}"
        return hashlib.sha256(text.encode()).hexdigest()

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        whole = fragment.locator
        if whole.num_rows == fragment.num_rows:
            return self._source.format.read(whole, columns)
        needed = list(dict.fromkeys([*columns, *self._source.columns]))
        batch = self._source.format.read(whole, needed)
        kept = np.flatnonzero(~_is_long(self._source, self._limits, whole, batch))
        return take_rows(batch.select(columns), kept)

    def locate(self, fragment: Fragment, row: int, column: str) -> tuple[str, int]:
        whole = fragment.locator
        batch = self._source.read(whole)
        kept = np.flatnonzero(~_is_long(self._source, self._limits, whole, batch))
        return self._source.format.locate(whole, int(kept[row]), column)
