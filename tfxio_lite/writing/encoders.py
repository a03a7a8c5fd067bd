"""Row groups to the bytes of a Parquet or Arrow file, encoded for the fastest decoding."""

import contextlib
import math
from collections.abc import Callable
from typing import Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from tfxio_lite.arrow.batches import empty_batch
from tfxio_lite.errors import ArgumentError, DataError
from tfxio_lite.formats.parquet import directory
from tfxio_lite.formats.parquet.chunks import chunk_range
from tfxio_lite.storage.documents.seal import PageLister

_CODECS = {
    "parquet": ("auto", "none", "snappy", "zstd", "lz4", "gzip", "brotli"),
    "arrow": ("auto", "none", "zstd", "lz4"),
}
# Plain, uncompressed pages decode fastest, so anything else must save at least this much. Snappy
# shrinks small integers to a third and then takes most of the decoding; long runs cost it little.
_DICTIONARY_GAIN, _STRING_DICTIONARY_GAIN, _SNAPPY_GAIN = 3, 2, 5
# A single row is fetched out of a page of plain numbers, but needs the whole of any other page. So
# where such a column's chunk is large, pages are small. That costs readers a copy of plain numbers.
_LARGE_CHUNK_BYTES, _SMALL_PAGE_BYTES, _PAGE_BATCH_BYTES = 192 << 10, 48 << 10, 16 << 10
_MOST_BATCH_VALUES = 1 << 16
_PARQUET_OPTIONS = {
    "data_page_version": "2.0",
    "data_page_size": 8 << 20,
    "write_batch_size": _MOST_BATCH_VALUES,
    "write_statistics": False,
    "write_page_checksum": True,
}

# Keyword arguments of pyarrow's writers.
Encoding = dict[str, str | int | list[str] | dict[str, str] | None]


class Encoder(Protocol):
    @property
    def list_pages(self) -> PageLister | None:
        """Finds the pages in a span of the finished file, if the format has any."""

    def write(self, batch: pa.RecordBatch) -> None:
        """Write one row group."""

    def finish(self) -> list[int]:
        """Write the footer, and return where each span after the header starts."""


def checked_compression(compression: object, file_format: str) -> str:
    name = "none" if compression is None else str(compression).lower()
    if name not in _CODECS[file_format]:
        raise ArgumentError(
            f"compression={compression!r} is not possible for format={file_format!r}. Choose "
            f"from: {', '.join(map(repr, _CODECS[file_format]))}."
        )
    return name


def require_encodable(schema: pa.Schema, file_format: str) -> None:
    """Refuse a column whose type the file format lacks."""
    if file_format != "parquet":
        return
    with contextlib.suppress(pa.ArrowException):
        _trial(empty_batch(schema), False, "none")
        return
    for field in schema:
        try:
            _trial(empty_batch(pa.schema([field])), False, "none")
        except pa.ArrowException as error:
            raise DataError(
                f"column {field.name!r} holds {field.type}, which Parquet cannot store ({error}). "
                'Drop or convert it, or pass format="arrow".'
            ) from None


def choose_options(sample: pa.RecordBatch, file_format: str, compression: str) -> Encoding:
    """Return an encoder's options, going by how well a sample shrinks."""
    if file_format == "arrow":
        return {"compression": None if compression in ("auto", "none") else compression}
    # Only a dictionary page keeps the order of a column's categories.
    coded = [field.name for field in sample.schema if isinstance(field.type, pa.DictionaryType)]
    codec = "snappy" if compression == "auto" else "none"  # A trial tells both of its sizes.
    plain, tried = _trial(sample, False, codec), _trial(sample, True, codec)
    for before, after in zip(plain, tried, strict=True):
        gain = _STRING_DICTIONARY_GAIN if before.physical_type == "BYTE_ARRAY" else _DICTIONARY_GAIN
        if before.total_uncompressed_size >= gain * after.total_uncompressed_size:
            coded.append(before.path_in_schema)
    chunks = [
        after if before.path_in_schema in coded else before
        for before, after in zip(plain, tried, strict=True)
    ]
    options: Encoding = {"use_dictionary": coded, "compression": compression}
    compressed = {chunk.path_in_schema for chunk in chunks if compression == "snappy"}
    if compression == "auto":
        compressed = {
            chunk.path_in_schema
            for chunk in chunks
            if chunk.total_uncompressed_size >= _SNAPPY_GAIN * chunk.total_compressed_size
        }
        options["compression"] = dict.fromkeys(sorted(compressed), "snappy") or "none"
    if compression in ("auto", "none", "snappy"):  # Other codecs are read a row group at a time.
        options |= _page_sizes(chunks, compressed)
    return options


def _page_sizes(chunks: list[pq.ColumnChunkMetaData], compressed: set[str]) -> Encoding:
    value_bytes = [
        chunk.total_uncompressed_size / chunk.num_values
        for chunk in chunks
        if chunk.total_uncompressed_size > _LARGE_CHUNK_BYTES
        and (
            chunk.has_dictionary_page
            or chunk.physical_type in ("BYTE_ARRAY", "BOOLEAN")
            or chunk.path_in_schema in compressed
        )
    ]
    if not value_bytes:
        return {}
    # pyarrow looks at a page's size only after each batch of values.
    batch = min(math.ceil(_PAGE_BATCH_BYTES / max(value_bytes)), _MOST_BATCH_VALUES)
    return {"data_page_size": _SMALL_PAGE_BYTES, "write_batch_size": batch}


def _trial(
    batch: pa.RecordBatch, use_dictionary: bool, compression: str
) -> list[pq.ColumnChunkMetaData]:
    options: Encoding = {"use_dictionary": use_dictionary, "compression": compression}
    encoder = ParquetEncoder(pa.MockOutputStream(), batch.schema, options)
    encoder.write(batch)
    group = encoder.close().row_group(0)
    return [group.column(leaf) for leaf in range(group.num_columns)]


def _leaf_count(data_type: pa.DataType) -> int:
    data_type = getattr(data_type, "storage_type", data_type)
    return sum(_leaf_count(data_type.field(i).type) for i in range(data_type.num_fields)) or 1


class ParquetEncoder:
    list_pages = staticmethod(directory.list_pages)

    def __init__(self, sink: pa.NativeFile, schema: pa.Schema, options: Encoding) -> None:
        self._schema = schema
        self._footers: list[pq.FileMetaData] = []
        self._writer = pq.ParquetWriter(
            sink, schema, metadata_collector=self._footers, **_PARQUET_OPTIONS | options
        )
        # Left open, its finalizer would write a footer to a sink that has failed or is closed.
        self._writer.is_open = False

    def write(self, batch: pa.RecordBatch) -> None:
        self._writer.writer.write_table(pa.Table.from_batches([batch]), max(1, batch.num_rows))

    def close(self) -> pq.FileMetaData:
        self._writer.is_open = True
        try:
            self._writer.close()
        finally:
            self._writer.is_open = False
        return self._footers[0]

    def finish(self) -> list[int]:
        footer = self.close()
        first_leaves, leaf = [], 0
        for field in self._schema:
            first_leaves.append(leaf)
            leaf += _leaf_count(field.type)
        groups = map(footer.row_group, range(footer.num_row_groups))
        return [chunk_range(group.column(leaf))[0] for group in groups for leaf in first_leaves]


class ArrowEncoder:
    list_pages = None

    def __init__(self, sink: pa.NativeFile, schema: pa.Schema, options: Encoding) -> None:
        self._sink = sink
        self._options = pa.ipc.IpcWriteOptions(allow_64bit=True, use_threads=False, **options)
        self._writer = pa.ipc.new_file(sink, schema, options=self._options)
        # The header is written only with the first batch: 8 bytes of magic, then the schema.
        self._starts = [8 + schema.serialize().size]

    def write(self, batch: pa.RecordBatch) -> None:
        self._writer.write_batch(batch)
        self._starts.append(self._sink.tell())

    def finish(self) -> list[int]:
        self._writer.close()
        return self._starts[:-1]


ENCODERS: dict[str, Callable[[pa.NativeFile, pa.Schema, Encoding], Encoder]] = {
    "parquet": ParquetEncoder,
    "arrow": ArrowEncoder,
}
