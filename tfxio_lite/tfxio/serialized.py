"""What sources of CSV lines and of binary records share: tfx-bsl's Beam transforms."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tfxio_lite.tfxio.base import TFXIO

if TYPE_CHECKING:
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
        return True

    def BeamSource(self, batch_size: int | None = None) -> Any:
        """Return a `beam.PTransform` that gives RecordBatches.

        Apply it to the pipeline or, if this source has no files, to a PCollection of records.
        """
        from tfxio_lite.beam.records import Chain, read_rows

        if self._files is None:
            return Chain(self.RawRecordBeamSource(), self.RawRecordToRecordBatch(batch_size))
        return read_rows(self._source, batch_size, self._telemetry)

    def RawRecordBeamSource(self) -> Any:
        """Return a `beam.PTransform` that gives each record as bytes."""
        from tfxio_lite.beam.records import ReadRecords

        return ReadRecords(self._files, self._telemetry)

    def RawRecordToRecordBatch(self, batch_size: int | None = None) -> Any:
        """Return a `beam.PTransform` from records to RecordBatches."""
        raise NotImplementedError

    def _file_patterns(self) -> Sequence[Any]:
        return () if self._files is None else self._files.patterns

    @property
    def _telemetry(self) -> "Telemetry":
        return self._telemetry_descriptors, self._logical_format, self._physical_format
