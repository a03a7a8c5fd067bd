"""Parquet: our datasets, their single shards, and anyone else's files."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from tfxio_lite.arrow.batches import as_batch, make_batch, with_schema
from tfxio_lite.errors import CorruptionError
from tfxio_lite.formats.columnar import ColumnarFormat
from tfxio_lite.formats.columnar_files import FileReader, SealedShard, footer_of
from tfxio_lite.formats.parquet.chunks import chunk_range, leaves_by_column
from tfxio_lite.formats.parquet.foreign import ForeignParquet, open_reader, parse_footer
from tfxio_lite.formats.parquet.plain import PlainLists
from tfxio_lite.storage.discovery import DataFile
from tfxio_lite.storage.documents.parsing import damaged
from tfxio_lite.storage.documents.seal import Footer, Seal

# pyarrow gives a dictionary 32-bit offsets.
_CODE_BYTES, _MAX_CODED_BYTES = 4, 1 << 30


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
        stored, leaf_of = reader.schema_arrow, self._metadata.schema.column
        self._plain = {
            name: PlainLists.of(field.type, stored.field(name), leaf_of(self._leaves[name][0]))
            for name, field in zip(self.schema.names, self.schema, strict=True)
        }
        self._strings = {field.name for field in self.schema if _holds_strings(field.type)}

    def read(self, opened: pa.NativeFile, group: int, columns: Sequence[str]) -> pa.RecordBatch:
        first_span, rows = 1 + group * len(self._positions), self.seal.row_groups[group].rows
        spans = {name: first_span + self._positions[name] for name in columns}
        start, data = self.fetch(opened, sorted(spans.values()), self._numbers_start(group, spans))
        arrays: dict[str, pa.Array] = {}
        for name, span in spans.items():
            if (plain := self._plain[name]) is not None:
                low, high = self.seal.span(span)
                if (array := plain.decode(data.slice(low - start, high - low), rows)) is not None:
                    arrays[name] = array
        if remaining := {name: span for name, span in spans.items() if name not in arrays}:
            decoded = self._decode(group, remaining, start, data)
            arrays.update(zip(remaining, decoded.columns, strict=True))
        schema = pa.schema(map(self.schema.field, columns))
        return make_batch([arrays[name] for name in columns], schema, rows)

    def _numbers_start(self, group: int, spans: dict[str, int]) -> int | None:
        """Guess where the largest chunk's numbers start. Aligned there, they need no copy."""
        ends = self.seal.span_ends
        name = max(spans, key=lambda name: ends[spans[name]] - ends[spans[name] - 1])
        if (plain := self._plain[name]) is None:
            return None
        chunk = self._metadata.row_group(group).column(self._leaves[name][0])
        return ends[spans[name]] - chunk.num_values * plain.value_bytes

    def _decode(
        self, group: int, spans: dict[str, int], start: int, data: pa.Buffer
    ) -> pa.RecordBatch:
        chunk_of = self._metadata.row_group(group).column
        chunks = {name: list(map(chunk_of, self._leaves[name])) for name in spans}
        for name, span in spans.items():
            self._require_in_span(name, span, chunks[name])
        coded = [self._leaves[n][0] for n in spans if n in self._strings and _is_coded(*chunks[n])]
        # The footer counts from the start of the file, so the buffer pretends to begin there.
        # The check above keeps the decoder within the part that exists.
        as_file = pa.foreign_buffer(data.address - start, start + data.size, base=data)
        reader = open_reader(pa.BufferReader(as_file), self._metadata, read_dictionary=coded)
        leaves = [leaf for name in spans for leaf in self._leaves[name]]
        table = reader.read_row_group(group, leaves, use_threads=False)
        schema = pa.schema(map(self.schema.field, spans))
        return with_schema(as_batch(table).select(list(spans)), schema)

    def _require_in_span(
        self, name: str, span: int, chunks: Sequence[pq.ColumnChunkMetaData]
    ) -> None:
        low, high = self.seal.span(span)
        for start, end in map(chunk_range, chunks):
            if not low <= start <= end <= high:
                raise damaged(self.location, f"its footer and its seal disagree on {name!r}")


def _holds_strings(data_type: pa.DataType) -> bool:
    while type(data_type) is pa.LargeListType:
        data_type = data_type.value_type
    return data_type in (pa.large_binary(), pa.large_string())


def _is_coded(chunk: pq.ColumnChunkMetaData) -> bool:
    """Arrow's `take` looks strings up much faster than its Parquet reader does.

    A chunk of more bytes than codes would need has outgrown its dictionary, and goes on plain.
    """
    most_bytes = min(_CODE_BYTES * chunk.num_values, _MAX_CODED_BYTES)
    return chunk.has_dictionary_page and chunk.total_uncompressed_size <= most_bytes
