"""Parquet: our datasets, their single shards, and anyone else's files."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tfxio_lite.arrow.batches import as_batch, make_batch, with_schema
from tfxio_lite.errors import CorruptionError
from tfxio_lite.formats.columnar import ColumnarFormat
from tfxio_lite.formats.columnar_files import FileReader, SealedShard, footer_of
from tfxio_lite.formats.parquet.chunks import chunk_range, leaves_by_column
from tfxio_lite.formats.parquet.foreign import ForeignParquet, open_reader, parse_footer
from tfxio_lite.formats.parquet.pages import PageDecoder
from tfxio_lite.formats.parquet.shapes import Shape, shape_of
from tfxio_lite.kernels.declaring import worth_compiling
from tfxio_lite.kernels.parquet.tables import PADDING, Stretch
from tfxio_lite.storage.discovery import DataFile
from tfxio_lite.storage.documents.parsing import damaged
from tfxio_lite.storage.documents.seal import Footer, Seal

# pyarrow gives a dictionary 32-bit offsets.
_CODE_BYTES, _MAX_CODED_BYTES = 4, 1 << 30
_KEPT_CHOICES = 8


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


class _Choice(NamedTuple):
    """Some of a shard's columns, and how they are decoded.

    Attributes:
        positions: of the columns among a row group's spans.
        compiled: which of the columns `decoder` reads.
    """

    schema: pa.Schema
    positions: NDArray[np.int64]
    compiled: list[int]
    decoder: PageDecoder


class _SealedParquet(SealedShard):
    """Checks our own CRCs, which is several times faster than pyarrow's check of the pages'."""

    def __init__(self, footer: Footer, sealed: Seal) -> None:
        super().__init__(footer, sealed)
        reader = parse_footer(footer)
        self._metadata: pq.FileMetaData = reader.metadata
        self._stored: pa.Schema = reader.schema_arrow
        self._leaves = leaves_by_column(reader)
        self._positions = {name: position for position, name in enumerate(self._leaves)}
        self._strings = {field.name for field in self.schema if _holds_strings(field.type)}
        self._choices: dict[tuple[str, ...], _Choice] = {}

    def read(
        self, opened: pa.NativeFile, group: int, columns: Sequence[str], keeps_codes: bool = False
    ) -> pa.RecordBatch:
        choice, (rows, num_bytes) = self._choice(columns), self.seal.row_groups[group]
        spans = choice.positions + (1 + group * len(self._positions))
        starts, ends = self.checked.span_edges[spans], self.checked.span_edges[spans + 1]
        aligned = self._numbers_start(group, choice, columns, starts, ends)
        start, data = self.checked.spans(opened, sorted(spans.tolist()), aligned, PADDING)

        arrays: list[pa.Array | None] = [None] * len(columns)
        if choice.compiled and worth_compiling(num_bytes * len(columns) // len(self._positions)):
            stretches = np.zeros(len(choice.compiled), Stretch.dtype)
            stretches["column"], stretches["end_row"] = np.arange(len(stretches)), rows
            stretches["start"] = starts[choice.compiled] - start
            stretches["end"] = ends[choice.compiled] - start
            decoded = choice.decoder.decode(
                data, stretches, rows, num_bytes, keeps_codes=keeps_codes
            )
            for place, array in zip(choice.compiled, decoded, strict=True):
                arrays[place] = array
        if declined := [place for place, array in enumerate(arrays) if array is None]:
            remaining = {columns[place]: spans.item(place) for place in declined}
            batch = self._decode(group, remaining, start, data)
            for place, array in zip(declined, batch.columns, strict=True):
                arrays[place] = array
        return make_batch(arrays, choice.schema, rows)

    def _choice(self, columns: Sequence[str]) -> _Choice:
        key = tuple(columns)
        if (choice := self._choices.get(key)) is None:
            shapes = {place: s for place, name in enumerate(key) if (s := self._shape(name))}
            choice = _Choice(
                pa.schema(map(self.schema.field, key)),
                np.array([self._positions[name] for name in key], np.int64),
                list(shapes),
                PageDecoder(list(shapes.values())),
            )
            if len(self._choices) >= _KEPT_CHOICES:
                self._choices = {}
            self._choices[key] = choice
        return choice

    def _shape(self, name: str) -> Shape | None:
        leaf, *others = self._leaves[name]
        if others:
            return None
        return shape_of(
            self.schema.field(name).type,
            self._stored.field(name),
            self._metadata.schema.column(leaf),
            self._metadata.row_group(0).column(leaf).compression,
        )

    def _numbers_start(
        self,
        group: int,
        choice: _Choice,
        columns: Sequence[str],
        starts: NDArray[np.int64],
        ends: NDArray[np.int64],
    ) -> int | None:
        """Guess where the largest chunk's numbers start. Aligned there, they need no copy."""
        largest = int((ends - starts).argmax())
        if largest not in choice.compiled:
            return None
        width = choice.decoder.shapes[choice.compiled.index(largest)].stored_width
        chunk = self._metadata.row_group(group).column(self._leaves[columns[largest]][0])
        return ends.item(largest) - chunk.num_values * width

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
