"""A Parquet file from any other writer."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.arrow.types import is_list_like, plain_type
from tfxio_lite.formats.columnar_files import Outline
from tfxio_lite.formats.parquet.chunks import chunk_range, leaves_by_column
from tfxio_lite.storage.documents.parsing import RowGroup, damaged
from tfxio_lite.storage.documents.seal import Footer
from tfxio_lite.storage.filesystems import RemoteInput
from tfxio_lite.storage.filesystems.fetching.ranges import Range, merged

_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}
_SIZED_BY_SCHEMA = "FIXED_LEN_BYTE_ARRAY"
# One `string` array ends at 2 GiB. A column that may come near that is read as `large_string`.
_LARGE_CHUNK_BYTES = 1 << 30
_LARGE_TYPES = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}


def open_reader(
    source: pa.NativeFile, metadata: pq.FileMetaData | None, **options: Any
) -> pq.ParquetReader:
    reader = pq.ParquetReader()
    # In nanoseconds, an INT96 timestamp after the year 2262 wraps around.
    fixed = {"coerce_int96_timestamp_unit": "us", "arrow_extensions_enabled": True}
    reader.open(source, metadata=metadata, **{"pre_buffer": False, **fixed, **options})
    return reader


def parse_footer(footer: Footer) -> pq.ParquetReader:
    """Return a reader that knows the file's schema and row groups, but has none of its data."""
    return open_reader(pa.BufferReader(b"PAR1" + footer.native), None)


class ForeignParquet:
    def __init__(self, footer: Footer) -> None:
        self._location, self.digest = footer.location, footer.sha256
        reader = parse_footer(footer)
        self._metadata: pq.FileMetaData = reader.metadata
        self._leaves = leaves_by_column(reader)
        self._schema: pa.Schema = reader.schema_arrow
        # The footer's own count of rows can be wrong, so each row group is asked.
        self._groups = list(map(self._metadata.row_group, range(self._metadata.num_row_groups)))
        if any(group.num_rows < 0 for group in self._groups):
            raise damaged(self._location, "a row group has fewer than no rows")
        self._has_sound_chunks = _has_sound_chunks(self._metadata, footer.file_size)
        for position, field in enumerate(self._schema):
            if field.type in _LARGE_TYPES and self._may_be_large(field.name):
                self._schema = self._schema.set(position, field.with_type(_LARGE_TYPES[field.type]))
        self._int96_columns = self._columns_with_int96()

    def _columns_with_int96(self) -> set[str]:
        if b"org.apache.spark.version" in (self._metadata.metadata or {}):
            return set()  # Spark's timestamps end at microseconds, so there is nothing to check.
        leaf_of = self._metadata.schema.column
        return {
            name
            for name, leaves in self._leaves.items()
            if any(leaf_of(leaf).physical_type == "INT96" for leaf in leaves)
        }

    def _may_be_large(self, column: str) -> bool:
        return self._has_sound_chunks and any(
            group.column(self._leaves[column][0]).total_uncompressed_size >= _LARGE_CHUNK_BYTES
            for group in self._groups
            if group.total_byte_size >= _LARGE_CHUNK_BYTES
        )

    def outline(self, opened: pa.NativeFile) -> Outline:
        with_nulls, unsure = set(), set()
        for field in self._schema:
            counts = self._null_counts(field) if field.nullable else []
            if any(counts):
                with_nulls.add(field.name)
            elif None in counts:
                unsure.add(field.name)
        groups = tuple(RowGroup(g.num_rows, max(0, self._decoded_bytes(g))) for g in self._groups)
        return Outline(
            self._schema, groups, self.digest, frozenset(with_nulls), frozenset(unsure), False
        )

    def _null_counts(self, field: pa.Field) -> list[int | None]:
        """Return each row group's count of nulls, or None where its statistics do not tell."""
        # The count of a nested column's leaf includes empty lists.
        if plain_type(field.type).num_fields or not self._has_sound_chunks:
            return [None]
        leaf = self._leaves[field.name][0]
        chunks = [group.column(leaf) for group in self._groups if group.num_rows]
        # pyarrow aborts the process if a minimum is shorter than the schema's type says.
        types = {self._metadata.schema.column(leaf).physical_type}
        if types.union(chunk.physical_type for chunk in chunks) != types - {_SIZED_BY_SCHEMA}:
            return [None]
        statistics = (chunk.statistics for chunk in chunks)
        return [s.null_count if s is not None and s.has_null_count else None for s in statistics]

    def _decoded_bytes(self, group: pq.RowGroupMetaData) -> int:
        if not self._has_sound_chunks:
            return group.total_byte_size
        return sum(
            chunk.num_values * _VALUE_BYTES.get(chunk.physical_type, 8)
            + (chunk.total_uncompressed_size if "ARRAY" in chunk.physical_type else 0)
            for chunk in map(group.column, range(group.num_columns))
        )

    def read(self, opened: pa.NativeFile, group: int, columns: Sequence[str]) -> pa.RecordBatch:
        leaves = [leaf for name in dict.fromkeys(columns) for leaf in self._leaves[name]]
        if isinstance(opened, RemoteInput):
            opened.expect(self.requests(group, columns, None))
        reader = open_reader(opened, self._metadata, page_checksum_verification=True)
        table = reader.read_row_group(group, leaves, use_threads=False)
        schema = pa.schema(map(self._schema.field, columns))
        arrays = [_joined(table.column(field.name), field.type) for field in schema]
        for name, array in zip(columns, arrays, strict=True):
            if name in self._int96_columns:
                self._warn_of_nanoseconds(opened, group, name, array)
        return make_batch(arrays, schema, table.num_rows)

    def requests(self, group: int, columns: Sequence[str], rows: np.ndarray | None) -> list[Range]:
        if not self._has_sound_chunks:
            return []
        leaves = (leaf for name in columns for leaf in self._leaves.get(name, ()))
        return merged(chunk_range(self._groups[group].column(leaf)) for leaf in leaves)

    def _warn_of_nanoseconds(
        self, opened: pa.NativeFile, group: int, name: str, array: pa.Array
    ) -> None:
        """Read a column of INT96 timestamps again, to see whether microseconds held them."""
        reader = open_reader(opened, self._metadata, coerce_int96_timestamp_unit="ns")
        fine = reader.read_row_group(group, self._leaves[name], use_threads=False).column(0)
        for micros, nanos in zip(_timestamps(array), _timestamps(fine), strict=True):
            # Past the year 2262, both sides wrap around alike.
            if micros.type != nanos.type and (_counts(micros) * 1000 != _counts(nanos)).any():
                warnings.warn(
                    f"{self._location}: column {name!r} holds INT96 timestamps with nanoseconds, "
                    "which are cut to microseconds. To keep them, open "
                    "pyarrow.parquet.read_table(path), or write that table to a new file.",
                    stacklevel=2,
                )
                return


def _timestamps(column: pa.Array | pa.ChunkedArray) -> Iterator[pa.Array]:
    """Yield the timestamps of each leaf."""
    array = access.plain_array(column)
    if pa.types.is_timestamp(array.type):
        yield array
    elif is_list_like(array.type):
        yield from _timestamps(array.flatten())
    elif pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from _timestamps(child)


def _counts(timestamps: pa.Array) -> np.ndarray:
    return access.to_numpy(timestamps, np.dtype(np.int64))[~access.null_mask(timestamps)]


def _joined(column: pa.ChunkedArray, data_type: pa.DataType) -> pa.Array:
    if column.type != data_type:
        column = column.cast(data_type)
    if isinstance(data_type, pa.DictionaryType):  # The decoder leaves its indices unchecked.
        column.validate(full=True)
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks)


def _has_sound_chunks(metadata: pq.FileMetaData, file_size: int) -> bool:
    """Return whether `row_group.column` is safe: on a damaged chunk, it aborts the process.

    A read makes the same checks on all chunks before it touches any data, and raises instead. So
    this reads from a source that is already closed, and sees which error comes first.
    """
    anchor = pa.allocate_buffer(1)
    source = pa.BufferReader(pa.foreign_buffer(anchor.address, file_size, base=anchor))
    reader = open_reader(source, metadata, pre_buffer=True)
    source.close()
    try:
        reader.read_all(use_threads=False)
    except (pa.ArrowException, OSError, ValueError) as error:
        return "closed" in str(error)
    return True
