"""tf.Examples and SequenceExamples as TFXIOs."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.coders.record_decoder import with_raw_records
from tfxio_lite.coders.tf_example.features import SEQUENCE_COLUMN, parse_schema
from tfxio_lite.coders.tf_example.rows import ExampleRows
from tfxio_lite.errors import (
    ArgumentError,
    DataError,
    UnknownNameError,
    also_raised_as,
    unknown_name,
)
from tfxio_lite.formats.tfrecord.files import RecordFiles, errors_in
from tfxio_lite.metadata import schema_tools
from tfxio_lite.metadata.representations import Representation
from tfxio_lite.metadata.tfmd_schema import checked_schema, declared_representations
from tfxio_lite.sources.source import Source
from tfxio_lite.tfxio.base import TFXIO
from tfxio_lite.tfxio.records import FILE_FORMAT, RecordTFXIO, record_files
from tfxio_lite.typing import (
    FileSystemLike,
    PathsLike,
)


class _Examples(RecordTFXIO):
    _logical_format = "tf_example"
    _sequence_column: str | None = None
    _is_inferred_by_batch = True

    def __init__(
        self,
        files: RecordFiles | None,
        physical_format: str | None,
        telemetry_descriptors: Sequence[str] | None,
        schema: schema_pb2.Schema | None,
        raw_record_column_name: str | None,
    ) -> None:
        physical_format = "unknown" if physical_format is None else physical_format
        super().__init__(files, physical_format, telemetry_descriptors, raw_record_column_name)
        self._serialized_schema = (
            None if schema is None else checked_schema(schema).SerializeToString()
        )

    def _open(self) -> Source:
        if self._serialized_schema is not None:
            schema = parse_schema(self._serialized_schema)
            rows = ExampleRows.declared(schema, self._sequence_column)
            return self._source_of(rows, declared_representations(schema))
        if self._files is None:
            raise ArgumentError(
                "Without a TFMD Schema, each batch of a pipeline's records has its own columns. "
                "Pass schema=."
            )
        return self._inferred_source(_scanned(self._files, self._sequence_column))

    def _inferred_source(self, rows: ExampleRows) -> Source:
        """Give each feature the tensor that a schema of only names and types would."""
        tensors = {
            name: Representation(varlen_sparse_tensor={"column_name": name})
            for name in rows.features
        }
        for name in rows.feature_lists:
            path = {"step": [rows.sequence_column, name]}
            tensors[f"{rows.sequence_column}.{name}"] = Representation(
                ragged_tensor={"feature_path": path}
            )
        return self._source_of(rows, tensors)

    def _with_source(self, source: Source) -> Self:
        changed = super()._with_source(source)
        changed._is_inferred_by_batch = False  # Its columns have been chosen.
        return changed

    def _batch_decoder(self) -> Callable[[list[bytes]], pa.RecordBatch]:
        if self._serialized_schema is not None or not self._is_inferred_by_batch:
            return super()._batch_decoder()
        return functools.partial(_decode_alone, self._sequence_column, self._raw_record_column_name)


def _scanned(files: RecordFiles, sequence_column: str | None) -> ExampleRows:
    rows = ExampleRows(sequence_column=sequence_column)
    for frames in files.scan():
        with errors_in(frames):
            rows = rows.having_seen(frames.joined())
    return rows


def _decode_alone(
    sequence_column: str | None, raw_column: str | None, records: list[bytes]
) -> pa.RecordBatch:
    rows = ExampleRows(sequence_column=sequence_column).having_seen(records)
    return with_raw_records(rows, raw_column).decode(records).batch


class _SequenceExamples(_Examples):
    _logical_format = "tf_sequence_example"
    _sequence_column = SEQUENCE_COLUMN

    def _ProjectImpl(self, tensor_names: Iterable[str]) -> Self:
        with also_raised_as(TypeError, when=UnknownNameError):
            return super()._ProjectImpl(tensor_names)

    @property
    def schema(self) -> schema_pb2.Schema:
        """The TFMD Schema that was given, or what `Project` has left of it."""
        if self._serialized_schema is None:
            raise ArgumentError("This source was given no TFMD Schema. See its ArrowSchema().")
        schema = parse_schema(self._serialized_schema)
        if self._unprojected is None:
            return schema
        tensors = self.TensorRepresentations()
        schema_tools.SetTensorRepresentationsInSchema(schema, tensors)
        return schema_tools.ProjectTensorRepresentationsInSchema(schema, tensors)


class TFExampleRecord(_Examples):
    """TFRecord files of `tf.train.Example`s, plain or compressed.

    Args:
        file_pattern: a file, folder, glob or URI, or a list of them.
        validate: taken for tfx-bsl's sake. Files are always checked, when they are first needed.
        schema: a TFMD Schema of the features to read. Without one, a pass over all records finds
            them, and each is a varlen sparse tensor.
        raw_record_column_name: adds the serialized record as the last column.
        telemetry_descriptors: turns on Beam metrics, and names their namespace.
        filesystem: a pyarrow or fsspec filesystem, for paths that are not URIs.

    >>> import tempfile, tfxio_lite as tl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = tl.write_tfrecord(f"{folder}/data.gz", pa.table({"x": [[1, 2], [], None]}))
    ...     TFExampleRecord(folder).take([2, 1, 0]).to_pydict()
    {'x': [None, [], [1, 2]]}
    """

    def __init__(
        self,
        file_pattern: PathsLike,
        validate: bool = True,
        schema: schema_pb2.Schema | None = None,
        raw_record_column_name: str | None = None,
        telemetry_descriptors: Sequence[str] | None = None,
        *,
        filesystem: FileSystemLike | None = None,
    ) -> None:
        files = record_files(file_pattern, filesystem)
        super().__init__(files, FILE_FORMAT, telemetry_descriptors, schema, raw_record_column_name)


class TFExampleBeamRecord(_Examples):
    """A PCollection of serialized Examples.

    Args:
        physical_format: the records' name in telemetry.
        telemetry_descriptors: turns on Beam metrics, and names their namespace.
        schema: a TFMD Schema of the features to read. Without one, each batch has those of its
            records.
        raw_record_column_name: adds a last column that holds each record as it was written.
    """

    def __init__(
        self,
        physical_format: str,
        telemetry_descriptors: Sequence[str] | None = None,
        schema: schema_pb2.Schema | None = None,
        raw_record_column_name: str | None = None,
    ) -> None:
        super().__init__(
            None, physical_format, telemetry_descriptors, schema, raw_record_column_name
        )


class TFSequenceExampleRecord(_SequenceExamples):
    """TFRecord files of `tf.train.SequenceExample`s, plain or compressed.

    Each feature list is a field of the struct column `##SEQUENCE##`, and a ragged tensor.

    Args:
        file_pattern: a file, folder, glob or URI, or a list of them.
        telemetry_descriptors: turns on Beam metrics, and names their namespace.
        validate: taken for tfx-bsl's sake. Files are always checked, when they are first needed.
        schema: a TFMD Schema of the features to read. Without one, a pass over all records finds
            them.
        raw_record_column_name: adds a last column that holds each record as it was written.
        filesystem: a pyarrow or fsspec filesystem, for paths that are not URIs.
    """

    def __init__(
        self,
        file_pattern: PathsLike,
        telemetry_descriptors: Sequence[str] | None = None,
        validate: bool = True,
        schema: schema_pb2.Schema | None = None,
        raw_record_column_name: str | None = None,
        *,
        filesystem: FileSystemLike | None = None,
    ) -> None:
        files = record_files(file_pattern, filesystem)
        super().__init__(files, FILE_FORMAT, telemetry_descriptors, schema, raw_record_column_name)


class TFSequenceExampleBeamRecord(_SequenceExamples):
    """A PCollection of serialized SequenceExamples.

    Args:
        physical_format: the records' name in telemetry.
        telemetry_descriptors: turns on Beam metrics, and names their namespace.
        schema: a TFMD Schema of the features to read. Without one, each batch has those of its
            records.
        raw_record_column_name: adds a last column that holds each record as it was written.
    """

    def __init__(
        self,
        physical_format: str,
        telemetry_descriptors: Sequence[str] | None = None,
        schema: schema_pb2.Schema | None = None,
        raw_record_column_name: str | None = None,
    ) -> None:
        super().__init__(
            None, physical_format, telemetry_descriptors, schema, raw_record_column_name
        )


def open_tfrecord(
    path: PathsLike,
    schema: schema_pb2.Schema | None,
    filesystem: FileSystemLike | None,
    **options: Any,
) -> TFXIO:
    """Open SequenceExamples if the schema, or else any record, has a feature list."""
    if unknown := options.keys() - {"raw_record_column_name"}:
        raise unknown_name("option for TFRecord files", min(unknown), ["raw_record_column_name"])
    if schema is not None:
        names = [feature.name for feature in checked_schema(schema).feature]
        source_class = TFSequenceExampleRecord if SEQUENCE_COLUMN in names else TFExampleRecord
        return source_class(path, schema=schema, filesystem=filesystem, **options)
    files = RecordFiles(path, filesystem)
    rows = _scanned(files, SEQUENCE_COLUMN)
    opened: _Examples
    if rows.feature_lists:
        opened = TFSequenceExampleRecord(path, filesystem=filesystem, **options)
    else:
        opened = TFExampleRecord(path, filesystem=filesystem, **options)
        rows = ExampleRows(rows.features)
    if files.extents and not len(rows.schema) and opened.raw_record_column_name is None:
        problem = "no record has a tf.Example feature. Read other records with RawTfRecordTFXIO."
        raise DataError(problem, origin=str(files))
    opened._files = files
    opened._use(opened._inferred_source(rows))
    return opened
