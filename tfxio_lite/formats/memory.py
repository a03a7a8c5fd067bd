"""Rows that are already in memory."""

import functools
import hashlib
from collections.abc import Sequence

import pyarrow as pa

from tfxio_lite.arrow.batches import as_batch, relabelled, size_of
from tfxio_lite.arrow.ipc import batch_to_bytes
from tfxio_lite.metadata.hugging_face import with_noted_meanings
from tfxio_lite.sources.contract import Format, Fragment

# A power of two, so that usual batch sizes never straddle fragments.
_FRAGMENT_ROWS = 8192


class MemoryFormat(Format):
    """A table, cut by row count alone, so that its chunks have no bearing on a shuffle."""

    is_cheap_to_count = True

    def __init__(self, table: pa.Table, fragment_rows: int = _FRAGMENT_ROWS) -> None:
        self._table = table
        self._fragment_rows = fragment_rows

    @property
    def description(self) -> str:
        return "memory"

    @functools.cached_property
    def schema(self) -> pa.Schema:
        return with_noted_meanings(self._table.schema)

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        rows, size = self._table.num_rows, self._fragment_rows
        parts = ((start, self._table.slice(start, size)) for start in range(0, rows, size))
        return [
            Fragment("memory", start, min(size, rows - start), size_of(part))
            for start, part in parts
        ]

    @functools.cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for fragment in self.fragments:
            digest.update(batch_to_bytes(self._rows(fragment).select(self.schema.names)))
        return digest.hexdigest()

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        return relabelled(self._rows(fragment), self.schema).select(columns)

    def _rows(self, fragment: Fragment) -> pa.RecordBatch:
        return as_batch(self._table.slice(fragment.first_row, fragment.num_rows))
