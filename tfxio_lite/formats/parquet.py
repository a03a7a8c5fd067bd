"""Parquet: our datasets, their single shards, and anyone else's files."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from tfxio_lite.arrow.batches import as_batch, make_batch, with_schema
from tfxio_lite.errors import CorruptionError
from tfxio_lite.formats.columnar import ColumnarFormat
from tfxio_lite.formats.columnar_files import FileReader, SealedShard, footer_of
from tfxio_lite.formats.parquet_dense import DensePage, dense_page_of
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
        self._dense_pages: dict[tuple[str, int], DensePage | None] = {}

    def read(self, opened: pa.NativeFile, group: int, columns: Sequence[str]) -> pa.RecordBatch:
        first_span, rows = 1 + group * len(self._positions), self.seal.row_groups[group].rows
        spans = {name: first_span + self._positions[name] for name in columns}
        start, data = self.fetch(opened, sorted(spans.values()))
        view = memoryview(data).cast("B")

        def chunk(name: str) -> memoryview:
            low, high = self.seal.span(spans[name])
            return view[low - start : high - start]

        arrays = {}
        for name in spans:
            page = self._dense_pages.get((name, rows))
            arrays[name] = None if page is None else page.decode(chunk(name))
        if remaining := {name: spans[name] for name, array in arrays.items() if array is None}:
            decoded = self._decode(group, remaining, start, data)
            for name, array in zip(remaining, decoded.columns, strict=True):
                arrays[name] = array
                if (name, rows) not in self._dense_pages:
                    metadata = self._metadata.row_group(group).column(self._leaves[name][0])
                    self._dense_pages[name, rows] = dense_page_of(chunk(name), metadata, array)
        schema = pa.schema(map(self.schema.field, columns))
        return make_batch([arrays[name] for name in columns], schema, rows)

    def _decode(
        self, group: int, spans: dict[str, int], start: int, data: pa.Buffer
    ) -> pa.RecordBatch:
        self._require_chunks_in_spans(group, spans)
        # The footer counts from the start of the file, so the buffer pretends to begin there.
        # The check above keeps the decoder within the part that exists.
        as_file = pa.foreign_buffer(data.address - start, start + data.size, base=data)
        reader = open_reader(pa.BufferReader(as_file), self._metadata)
        leaves = [leaf for name in spans for leaf in self._leaves[name]]
        table = reader.read_row_group(group, leaves, use_threads=False)
        schema = pa.schema(map(self.schema.field, spans))
        return with_schema(as_batch(table).select(list(spans)), schema)

    def _require_chunks_in_spans(self, group: int, spans: dict[str, int]) -> None:
        chunk_of = self._metadata.row_group(group).column
        for name, span in spans.items():
            low, high = self.seal.span(span)
            for leaf in self._leaves[name]:
                start, end = chunk_range(chunk_of(leaf))
                if not low <= start <= end <= high:
                    raise damaged(self.location, f"its footer and its seal disagree on {name!r}")
