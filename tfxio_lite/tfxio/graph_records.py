"""Records of any kind as TFXIOs, decoded by a saved `TFGraphRecordDecoder`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Self

from tfxio_lite.formats.tfrecord.graph_rows import GraphRows
from tfxio_lite.tfxio.records import FILE_FORMAT, RecordTFXIO, record_files
from tfxio_lite.typing import Batch, FileSystemLike, PathsLike, PathText, Tensor


class _GraphRecords(RecordTFXIO):
    _logical_format = "tensor"

    def _load(self, saved_decoder_path: PathText) -> None:
        self._rows = GraphRows(saved_decoder_path)
        self._use(self._source_of(self._rows, None))

    def _ProjectImpl(self, tensor_names: Iterable[str]) -> Self:
        return super()._ProjectImpl(self._without_raw_column(tensor_names))

    def DecodeFunction(self) -> Callable[[Tensor], Batch]:
        """Return the decoder's function from a vector of strings to all of its tensors."""
        return self._rows.loaded.decode_record


class TFRecordToTensorTFXIO(_GraphRecords):
    """TFRecord files, plain or compressed, as the tensors that a saved decoder makes of them.

    Args:
        file_pattern: a file, folder, glob or URI, or a list of them.
        saved_decoder_path: what `save_decoder` wrote. Beam's workers must be able to read it.
        telemetry_descriptors: turns on Beam metrics, and names their namespace.
        raw_record_column_name: adds each row's serialized record as the last column.
        filesystem: a pyarrow or fsspec filesystem, for paths that are not URIs.
    """

    def __init__(
        self,
        file_pattern: PathsLike,
        saved_decoder_path: PathText,
        telemetry_descriptors: Sequence[str] | None = None,
        raw_record_column_name: str | None = None,
        *,
        filesystem: FileSystemLike | None = None,
    ) -> None:
        files = record_files(file_pattern, filesystem)
        super().__init__(files, FILE_FORMAT, telemetry_descriptors, raw_record_column_name)
        self._load(saved_decoder_path)


class BeamRecordToTensorTFXIO(_GraphRecords):
    """A PCollection of bytes, as the tensors that a saved decoder makes of them.

    Args:
        saved_decoder_path: what `save_decoder` wrote. Beam's workers must be able to read it.
        telemetry_descriptors: turns on Beam metrics, and names their namespace.
        physical_format: the records' name in telemetry.
        raw_record_column_name: adds a last column that holds each record as it was written.
        experimental_use_singleton_decoder: taken for tfx-bsl's sake. A process always shares one.
    """

    def __init__(
        self,
        saved_decoder_path: PathText,
        telemetry_descriptors: Sequence[str] | None,
        physical_format: str,
        raw_record_column_name: str | None,
        experimental_use_singleton_decoder: bool = False,
    ) -> None:
        super().__init__(None, physical_format, telemetry_descriptors, raw_record_column_name)
        self._load(saved_decoder_path)
