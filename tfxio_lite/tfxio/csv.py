"""CSV as tfx-bsl presents it. `open_dataset` reads CSV too, with no arguments, as plain columns."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self

from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.coders.csv.decoder import CsvDecoder
from tfxio_lite.errors import ArgumentError, also_raised_as, whole_number
from tfxio_lite.formats.csv.lists import CsvListsFormat
from tfxio_lite.metadata.representations import Representation
from tfxio_lite.metadata.tfmd_schema import checked_schema, declared_representations
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.filesystems import resolve_all
from tfxio_lite.tfxio.serialized import SerializedTFXIO
from tfxio_lite.typing import (
    FileSystemLike,
    PathsLike,
)

if TYPE_CHECKING:
    import apache_beam as beam


class _CsvTFXIO(SerializedTFXIO):
    _logical_format = CsvListsFormat.logical_name

    def __init__(
        self,
        format: CsvListsFormat,
        physical_format: str,
        schema: schema_pb2.Schema | None,
        telemetry_descriptors: Sequence[str] | None,
    ) -> None:
        files = format if format.has_files else None
        super().__init__(files, physical_format, telemetry_descriptors, format.decoder.raw_name)
        self._format = format
        self._serialized_schema = (
            None if schema is None else checked_schema(schema).SerializeToString()
        )

    def RawRecordToRecordBatch(self, batch_size: int | None = None) -> "beam.PTransform":
        """Return a `beam.PTransform` from records to RecordBatches.

        Args:
            batch_size: the most rows in one batch.
        """
        from tfxio_lite.beam.csv import DecodeLines

        is_known = self._format.has_files or self._serialized_schema is not None
        schema = self.ArrowSchema() if is_known else None
        return DecodeLines(self._format.decoder, schema, batch_size, self._telemetry)

    def _open(self) -> Source:
        if self._serialized_schema is not None:
            schema = schema_pb2.Schema.FromString(self._serialized_schema)
            return Source.represented(self._format, declared_representations(schema))
        if not self._format.has_files:
            raise ArgumentError("The types are unknown until the pipeline runs. Pass schema=.")
        tensors = {
            field.name: Representation(varlen_sparse_tensor={"column_name": field.name})
            for field in self._format.schema
            if field.name != self.raw_record_column_name and field.type.num_fields
        }
        return Source.represented(self._format, tensors)

    def _ProjectImpl(self, tensor_names: Iterable[str]) -> Self:
        source = self._source.project(self._without_raw_column(tensor_names))
        kept = {*source.columns, self.raw_record_column_name}
        columns = tuple(name for name in self._source.columns if name in kept)
        return self._with_source(dataclasses.replace(source, columns=columns))


class CsvTFXIO(_CsvTFXIO):
    """CSV files as lists of int64, float32 or bytes. A blank cell is null.

    Args:
        file_pattern: a file, folder, glob or URI, or a list of them. Compression is detected.
        column_names: every column of the files, in order.
        telemetry_descriptors: turns on Beam metrics, and names their namespace.
        validate: taken for tfx-bsl's sake. Files are always checked, when they are first needed.
        delimiter: the character between cells.
        skip_blank_lines: otherwise an empty line is a row of nulls.
        multivalent_columns: the columns whose cells `secondary_delimiter` cuts into values.
        secondary_delimiter: the character between the values in a cell of `multivalent_columns`.
        schema: a TFMD Schema of the columns to read. Without one, a pass over the files gives the
            types, and each column that has values is a varlen sparse tensor.
        raw_record_column_name: adds a last column that holds each row as it was written.
        skip_header_lines: how many lines to skip at the top of each file.
        encoding: that of files without a byte order mark, if not UTF-8. Values come as UTF-8.
        filesystem: a pyarrow or fsspec filesystem, for paths that are not URIs.
    """

    def __init__(
        self,
        file_pattern: PathsLike,
        column_names: Sequence[str],
        telemetry_descriptors: Sequence[str] | None = None,
        validate: bool = True,
        delimiter: str | None = ",",
        skip_blank_lines: bool | None = True,
        multivalent_columns: Iterable[str] | None = None,
        secondary_delimiter: str | None = None,
        schema: schema_pb2.Schema | None = None,
        raw_record_column_name: str | None = None,
        skip_header_lines: int = 0,
        *,
        encoding: str | None = None,
        filesystem: FileSystemLike | None = None,
    ) -> None:
        decoder = CsvDecoder(
            column_names,
            delimiter,
            skip_blank_lines,
            multivalent_columns,
            secondary_delimiter,
            raw_record_column_name,
        )
        skipped = whole_number("skip_header_lines", skip_header_lines, 0)
        with also_raised_as(AssertionError, when=ArgumentError):
            patterns = resolve_all(file_pattern, filesystem)
        format = CsvListsFormat(patterns, decoder, schema, skipped, encoding)
        super().__init__(format, format.physical_name, schema, telemetry_descriptors)


class BeamRecordCsvTFXIO(_CsvTFXIO):
    """A PCollection of CSV records as bytes.

    Args:
        physical_format: the records' name in telemetry.
        column_names: every column of the records, in order.
        delimiter: the character between cells.
        skip_blank_lines: whether to skip an empty line, which is otherwise a row of nulls.
        multivalent_columns: the columns whose cells `secondary_delimiter` cuts into values.
        secondary_delimiter: the character between the values in a cell of `multivalent_columns`.
        schema: a TFMD Schema of the columns to read. Without one, only the Beam transforms work.
        raw_record_column_name: adds a last column that holds each record as it was written.
        telemetry_descriptors: turns on Beam metrics, and names their namespace.
    """

    def __init__(
        self,
        physical_format: str,
        column_names: Sequence[str],
        delimiter: str | None = ",",
        skip_blank_lines: bool = True,
        multivalent_columns: Iterable[str] | None = None,
        secondary_delimiter: str | None = None,
        schema: schema_pb2.Schema | None = None,
        raw_record_column_name: str | None = None,
        telemetry_descriptors: Sequence[str] | None = None,
    ) -> None:
        decoder = CsvDecoder(
            column_names,
            delimiter,
            skip_blank_lines,
            multivalent_columns,
            secondary_delimiter,
            raw_record_column_name,
        )
        format = CsvListsFormat([], decoder, schema)
        super().__init__(format, physical_format, schema, telemetry_descriptors)
