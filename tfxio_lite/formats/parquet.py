"""Parquet: our datasets, their single shards, and anyone else's files."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tfxio_lite.arrow.batches import as_batch, with_schema
from tfxio_lite.errors import CorruptionError
from tfxio_lite.formats.columnar import ColumnarFormat
from tfxio_lite.formats.columnar_files import FileReader, SealedShard, footer_of
from tfxio_lite.formats.parquet_foreign import ForeignParquet, open_reader, parse_footer
from tfxio_lite.storage.discovery import DataFile
from tfxio_lite.storage.documents import damaged
from tfxio_lite.storage.encoders import chunk_range, leaves_by_column
from tfxio_lite.storage.seal import Footer, Seal


class ParquetFormat(ColumnarFormat):
    """A file, folder or glob, or a list of these. A manifest spares reading the footers."""

    logical_name = physical_name = file_format = "parquet"

    def _load(self, opened: pa.NativeFile, file: DataFile) -> FileReader:
        footer = footer_of(opened, file, self.file_format)
        if footer is None:
            raise CorruptionError(
                f"{file.location} does not end as a Parquet file does. It is cut short, or of "
                "another format; a glob such as '*.parquet' leaves other files out."
            )
        if footer.seal is None:
            return ForeignParquet(footer)
        return _SealedParquet(footer, footer.seal)


class _SealedParquet(SealedShard):
    """Checks our own CRCs, which is several times faster than pyarrow's check of the pages'."""

    def __init__(self, footer: Footer, sealed: Seal) -> None:
        super().__init__(footer, sealed)
        reader = parse_footer(footer)
        self._metadata: pq.FileMetaData = reader.metadata
        self._leaves = leaves_by_column(reader)
        self._positions = {name: position for position, name in enumerate(self._leaves)}
        self._plans: dict[tuple[str, ...], Any] = {}

    def read(self, opened: pa.NativeFile, group: int, columns: Sequence[str]) -> pa.RecordBatch:
        leaves, schema = self._plan(tuple(columns))
        first_span = 1 + group * len(self._positions)
        spans = {first_span + self._positions[name]: name for name in columns}
        self._require_chunks_in_spans(group, spans)
        start, data = self.fetch(opened, sorted(spans))
        # The footer counts from the start of the file, so the buffer pretends to begin there.
        # The check above keeps the decoder within the part that exists.
        as_file = pa.foreign_buffer(data.address - start, start + data.size, base=data)
        reader = open_reader(pa.BufferReader(as_file), self._metadata)
        table = reader.read_row_group(group, leaves, use_threads=False)
        return with_schema(as_batch(table).select(columns), schema)

    def _plan(self, columns: tuple[str, ...]) -> tuple[list[int], pa.Schema]:
        if (plan := self._plans.get(columns)) is None:
            leaves = [leaf for name in dict.fromkeys(columns) for leaf in self._leaves[name]]
            plan = leaves, pa.schema(map(self.schema.field, columns))
            self._plans = {columns: plan}
        return plan

    def _require_chunks_in_spans(self, group: int, spans: dict[int, str]) -> None:
        chunk_of = self._metadata.row_group(group).column
        for span, name in spans.items():
            low, high = self.seal.span(span)
            for leaf in self._leaves[name]:
                start, end = chunk_range(chunk_of(leaf))
                if not low <= start <= end <= high:
                    raise damaged(self.location, f"its footer and its seal disagree on {name!r}")
