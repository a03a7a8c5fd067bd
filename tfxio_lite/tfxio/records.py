"""What all sources of binary records share, and those that leave the records undecoded."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Self, cast

import pyarrow as pa

from tfxio_lite.coders.record_decoder import NoColumns, RecordDecoder, with_raw_records
from tfxio_lite.errors import ArgumentError, UnknownNameError, also, also_raised_as
from tfxio_lite.formats.tfrecord.files import RecordFiles
from tfxio_lite.formats.tfrecord.format import RecordFormat
from tfxio_lite.metadata.representations import Representation, TensorRepresentations, source_paths
from tfxio_lite.sources.source import Source
from tfxio_lite.tfxio.options import TensorFlowDatasetOptions
from tfxio_lite.tfxio.serialized import SerializedTFXIO
from tfxio_lite.typing import (
    FileSystemLike,
    PathsLike,
)

if TYPE_CHECKING:
    import apache_beam as beam
    import tensorflow as tf

# tfx-bsl's telemetry calls every TFRecord file so, compressed or not.
FILE_FORMAT = "tfrecords_gzip"


def record_files(file_pattern: PathsLike, filesystem: FileSystemLike | None) -> RecordFiles:
    """Return the files that a source was given. tfx-bsl asserts that there is a pattern."""
    with also_raised_as(AssertionError, when=ArgumentError):
        return RecordFiles(file_pattern, filesystem)


class RecordTFXIO(SerializedTFXIO):
    """Records from TFRecord files or, without files, from a Beam pipeline."""

    _files: RecordFiles | None

    def __init__(
        self,
        files: RecordFiles | None,
        physical_format: str,
        telemetry_descriptors: Sequence[str] | None,
        raw_record_column_name: str | None,
    ) -> None:
        if not isinstance(raw_record_column_name, (str, type(None))):
            raise ArgumentError(
                f"raw_record_column_name must be a string, not {raw_record_column_name!r:.60}."
            )
        super().__init__(files, physical_format, telemetry_descriptors, raw_record_column_name)

    def RawRecordToRecordBatch(self, batch_size: int | None = None) -> "beam.PTransform":
        """Return a `beam.PTransform` from serialized records to RecordBatches.

        Args:
            batch_size: the most rows in one batch.
        """
        from tfxio_lite.beam.records import DecodeRecords

        return DecodeRecords(self._batch_decoder(), batch_size, self._telemetry)

    def RawRecordTensorFlowDataset(self, options: TensorFlowDatasetOptions) -> "tf.data.Dataset":
        """Return a `tf.data.Dataset` of string vectors. It has no use for `label_key`.

        Args:
            options: a `TensorFlowDatasetOptions`.

        Raises:
            ArgumentError: `options` is of another class.
        """
        if not hasattr(options, "label_key"):
            raise ArgumentError(f"Expected tl.TensorFlowDatasetOptions, not {options!r}.")
        raw = _RawRecords(self._files, self._physical_format, None, "record")
        labelled = raw.TensorFlowDataset(options._replace(label_key="record"))
        return labelled.map(lambda _, records: records)

    def _source_of(self, decoder: RecordDecoder, tensors: TensorRepresentations | None) -> Source:
        """Return the decoder's rows, with these representations or else with its schema's own."""
        decoder = with_raw_records(decoder, self._raw_record_column_name)
        format = RecordFormat(self._files, decoder, self._logical_format, self._physical_format)
        if tensors is not None:
            return Source.represented(format, tensors)
        source = Source.of(format)
        layouts = {n: it for n, it in source.layouts.items() if n != self._raw_record_column_name}
        return dataclasses.replace(source, layouts=layouts)

    def _ProjectImpl(self, tensor_names: Iterable[str]) -> Self:
        source = self._source.project(tensor_names)
        paths = {path for each in source.representations().values() for path in source_paths(each)}
        if self._raw_record_column_name in self._source.columns:
            paths.add((self._raw_record_column_name,))
        whole = _format_of(source)
        format = dataclasses.replace(whole, decoder=whole.decoder.select(paths))
        columns = tuple(name for name in self._source.columns if name in format.schema.names)
        return self._with_source(dataclasses.replace(source, format=format, columns=columns))

    def _batch_decoder(self) -> Callable[[list[bytes]], pa.RecordBatch]:
        source = self._source
        decoder = _format_of(source).decoder.select({(column,) for column in source.columns})
        return functools.partial(_decode, decoder, source.schema)


def _format_of(source: Source) -> RecordFormat:
    return cast(RecordFormat, source.format)


def _decode(decoder: RecordDecoder, schema: pa.Schema, records: list[bytes]) -> pa.RecordBatch:
    batch = decoder.decode(records).batch.select(schema.names)
    return pa.RecordBatch.from_arrays(batch.columns, schema=schema) if len(schema) else batch


class _RawRecords(RecordTFXIO):
    _logical_format = "bytes"

    def _open(self) -> Source:
        name = self._raw_record_column_name
        if name is None:
            error = ArgumentError("A source of raw records needs a raw_record_column_name.")
            raise also(AssertionError, error)
        scalar = Representation(dense_tensor={"column_name": name, "shape": {}})
        return self._source_of(NoColumns(), {name: scalar})

    def _ProjectImpl(self, tensor_names: Iterable[str]) -> Self:
        with also_raised_as(AssertionError, when=UnknownNameError):
            return super()._ProjectImpl(tensor_names)


class RawTfRecordTFXIO(_RawRecords):
    """TFRecord files as one column, and one dense tensor, of serialized records.

    Args:
        file_pattern: a file, folder, glob or URI, or a list of them.
        raw_record_column_name: the name of the column, and of its tensor.
        telemetry_descriptors: turns on Beam metrics, and names their namespace.
        filesystem: a pyarrow or fsspec filesystem, for paths that are not URIs.
    """

    def __init__(
        self,
        file_pattern: PathsLike,
        raw_record_column_name: str,
        telemetry_descriptors: Sequence[str] | None = None,
        *,
        filesystem: FileSystemLike | None = None,
    ) -> None:
        files = record_files(file_pattern, filesystem)
        super().__init__(files, FILE_FORMAT, telemetry_descriptors, raw_record_column_name)


class RawBeamRecordTFXIO(_RawRecords):
    """A PCollection of bytes as one column.

    Args:
        physical_format: the records' name in telemetry.
        raw_record_column_name: the name of the column, and of its tensor.
        telemetry_descriptors: turns on Beam metrics, and names their namespace.
    """

    def __init__(
        self,
        physical_format: str,
        raw_record_column_name: str,
        telemetry_descriptors: Sequence[str] | None = None,
    ) -> None:
        super().__init__(None, physical_format, telemetry_descriptors, raw_record_column_name)
