"""What sources of CSV lines and of binary records share: tfx-bsl's Beam transforms."""

import contextlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from tfxio_lite.errors import ArgumentError, CorruptionError, NotFoundError, also_raised_as
from tfxio_lite.tfxio.base import TFXIO
from tfxio_lite.tfxio.options import RecordBatchesOptions, TensorFlowDatasetOptions
from tfxio_lite.typing import PathLike

if TYPE_CHECKING:
    import apache_beam as beam
    import tensorflow as tf

    from tfxio_lite.beam.records import RawRecords, Telemetry


class SerializedTFXIO(TFXIO):
    """Rows decoded from records, which come from files or, without files, from a Beam pipeline."""

    _logical_format: str

    def __init__(
        self,
        files: "RawRecords | None",
        physical_format: str,
        telemetry_descriptors: Sequence[str] | None,
        raw_record_column_name: str | None,
    ) -> None:
        self._files, self._physical_format = files, physical_format
        self._telemetry_descriptors = telemetry_descriptors
        self._raw_record_column_name = raw_record_column_name

    @property
    def raw_record_column_name(self) -> str | None:
        """The last column, which holds each row's record as it was written, if there is one."""
        return self._raw_record_column_name

    def SupportAttachingRawRecords(self) -> bool:
        """Return True, since the source takes `raw_record_column_name`."""
        return True

    def RecordBatches(self, options: RecordBatchesOptions) -> Iterator[pa.RecordBatch]:
        """Return an iterator of RecordBatches, all full but the last.

        Args:
            options: a `RecordBatchesOptions`. By default it shuffles, and repeats without end.
        """
        with self._local_reading_errors():
            return self._with_reading_errors(super().RecordBatches(options))

    def TensorFlowDataset(self, options: TensorFlowDatasetOptions) -> "tf.data.Dataset":
        """Return a `tf.data.Dataset` of batches. Each new iterator is shuffled anew.

        Args:
            options: a `TensorFlowDatasetOptions`. By default it shuffles, and repeats without end.
        """
        with self._local_reading_errors():
            return super().TensorFlowDataset(options)

    def _with_reading_errors(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        with self._local_reading_errors():
            yield from batches

    @contextlib.contextmanager
    def _local_reading_errors(self) -> Iterator[None]:
        """tfx-bsl reads with tf.data. A caller who catches its errors has imported TensorFlow."""
        tf_errors = getattr(sys.modules.get("tensorflow"), "errors", None)
        with contextlib.ExitStack() as stack:
            if self._files is None:
                stack.enter_context(also_raised_as(NotImplementedError))
            elif tf_errors is not None:
                stack.enter_context(also_raised_as(tf_errors.DataLossError, CorruptionError))
                stack.enter_context(also_raised_as(tf_errors.InvalidArgumentError, NotFoundError))
                stack.enter_context(also_raised_as(tf_errors.InvalidArgumentError, ArgumentError))
            yield

    def _without_raw_column(self, tensor_names: Iterable[str]) -> Iterable[str]:
        """`Project` keeps the raw record's column anyway, so naming it is no mistake."""
        if isinstance(tensor_names, str) or not isinstance(tensor_names, Iterable):
            return tensor_names  # `Source.project` says what is wrong with it.
        raw, tensors = self._raw_record_column_name, self._source.layouts
        return [name for name in tensor_names if raw is None or name != raw or name in tensors]

    def BeamSource(self, batch_size: int | None = None) -> "beam.PTransform":
        """Return a `beam.PTransform` that gives RecordBatches.

        Apply it to the pipeline or, if this source has no files, to a PCollection of records.

        Args:
            batch_size: the most rows in one batch.
        """
        from tfxio_lite.beam.records import Chain, read_rows

        if self._files is None:
            return Chain(self.RawRecordBeamSource(), self.RawRecordToRecordBatch(batch_size))
        return read_rows(self._source, batch_size, self._telemetry)

    def RawRecordBeamSource(self) -> "beam.PTransform":
        """Return a `beam.PTransform` that gives each record as bytes."""
        from tfxio_lite.beam.records import ReadRecords

        return ReadRecords(self._files, self._telemetry)

    def RawRecordToRecordBatch(self, batch_size: int | None = None) -> "beam.PTransform":
        """Return a `beam.PTransform` from records to RecordBatches."""
        raise NotImplementedError

    def _file_patterns(self) -> Sequence[PathLike]:
        return () if self._files is None else self._files.patterns

    @property
    def _telemetry(self) -> "Telemetry":
        return self._telemetry_descriptors, self._logical_format, self._physical_format
