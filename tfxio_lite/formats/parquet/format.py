"""Parquet: our datasets, their single shards, and anyone else's files."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import relabelled
from tfxio_lite.arrow.gather import take_rows
from tfxio_lite.errors import CorruptionError
from tfxio_lite.formats.columnar import ColumnarFormat
from tfxio_lite.formats.columnar_files import FileReader, footer_of
from tfxio_lite.formats.parquet.foreign import ForeignParquet
from tfxio_lite.formats.parquet.sealed import SealedParquet
from tfxio_lite.sources.contract import Fragment, FragmentRows
from tfxio_lite.sources.prefetch import map_ahead
from tfxio_lite.storage.discovery import DataFile

# Rows are taken from several row groups of a local shard at once, up to this size of them, since
# much of the cost is that of starting.
_BYTES_TAKEN_FROM = 64 << 20


class ParquetFormat(ColumnarFormat):
    """A file, folder or glob, or a list of these. A manifest spares reading the footers."""

    logical_name = physical_name = file_format = "parquet"

    @property
    def gives_new_buffers(self) -> bool:
        return True

    def _load(self, opened: pa.NativeFile, file: DataFile) -> FileReader:
        footer = footer_of(opened, file, self.file_format)
        if footer is None:
            raise CorruptionError(
                f"{file.location} does not end as a Parquet file does. It is cut short, or of "
                "another format; a glob such as '*.parquet' leaves other files out."
            )
        if footer.seal is None:
            return ForeignParquet(footer)
        return SealedParquet(footer, footer.seal)

    def take(self, fragment: Fragment, rows: np.ndarray, columns: Sequence[str]) -> pa.RecordBatch:
        if len(rows) and self._is_direct(fragment.locator[0], columns):
            return self._take_from_shard([(fragment, rows)], columns)
        return super().take(fragment, rows, columns)

    def take_all(
        self, wanted: Sequence[FragmentRows], columns: Sequence[str]
    ) -> list[pa.RecordBatch]:
        shares: list[list[FragmentRows]] = []
        index, room = -1, 0
        for fragment, rows in wanted:
            if fragment.locator[0] != index or fragment.num_bytes > room:
                index = fragment.locator[0]
                shares.append([])
                # A store's requests are slow, so each row group gets a thread to make its own.
                is_shared = self._files[index].location.is_local and self._is_direct(index, columns)
                room = _BYTES_TAKEN_FROM if is_shared else -1
            shares[-1].append((fragment, rows))
            room -= fragment.num_bytes

        def take(share: list[FragmentRows]) -> pa.RecordBatch:
            if len(share) == 1:
                return self.take(*share[0], columns)
            return self._take_from_shard(share, columns)

        return list(map_ahead(take, shares, None if len(shares) > 1 else 0))

    def _is_direct(self, index: int, columns: Sequence[str]) -> bool:
        """Whether a file is a shard of ours that holds these columns just as we return them."""
        outline = self._outlines[index]
        if not columns or not outline.is_sealed or self._absent_columns(index) & set(columns):
            return False
        self._chosen_schema(tuple(columns))  # Refuses an unknown name.
        return self._partitions.keys().isdisjoint(columns) and (
            outline.schema is self._stored_schema or outline.schema.equals(self._stored_schema)
        )

    def _take_from_shard(
        self, wanted: Sequence[FragmentRows], columns: Sequence[str]
    ) -> pa.RecordBatch:
        rows = np.concatenate(
            [fragment.first_row + own for fragment, own in wanted], dtype=np.int64
        )
        distinct, places = rows, None
        if len(rows) > 1 and (rows[1:] == rows[:-1]).any():
            distinct, places = np.unique(rows, return_inverse=True)
        batch = self._use(
            wanted[0][0].locator[0],
            lambda opened, reader: cast(SealedParquet, reader).take(opened, distinct, columns),
        )
        batch = relabelled(batch, self._chosen_schema(tuple(columns)))
        return batch if places is None else take_rows(batch, places)
