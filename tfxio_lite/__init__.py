"""Arrow-native datasets: tensors to Parquet shards and back, exactly or with a clear error.

Names load on first use, so importing the package loads neither TensorFlow nor Beam.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_MODULES = {
    "errors": ["Error"],
    "tensors.specs": ["DenseSpec", "RaggedSpec", "SparseSpec"],
    "tensors.values": ["RaggedArray", "SparseArray"],
    "metadata.representations": ["TensorRepresentations"],
    "conversion.adapter": ["TensorAdapter", "TensorAdapterConfig"],
    "conversion.converter": ["TensorsToRecordBatchConverter"],
    "conversion.fetches": ["fetches_to_arrow"],
    "conversion.notebook": ["from_arrow", "to_arrow"],
    "conversion.rows": ["stack", "unbatch"],
    "coders.example_encoder": ["RecordBatchToExamplesEncoder"],
    "coders.graph_decoder": ["TFGraphRecordDecoder"],
    "storage.writing": ["write_batches", "write_examples"],
    "analysis.slicing": ["RecordBatchSQLSliceQuery"],
    "formats.tfrecord_writing": ["write_tfrecord"],
    "loader.loader": ["Loader"],
    "loader.padding": ["Pad"],
    "tfxio.base": ["TFXIO"],
    "tfxio.combining": ["concat_sources", "mix_sources", "zip_sources"],
    "tfxio.csv": ["BeamRecordCsvTFXIO", "CsvTFXIO"],
    "tfxio.examples": [
        "TFExampleBeamRecord",
        "TFExampleRecord",
        "TFSequenceExampleBeamRecord",
        "TFSequenceExampleRecord",
    ],
    "tfxio.graph_records": ["BeamRecordToTensorTFXIO", "TFRecordToTensorTFXIO"],
    "tfxio.inspecting": ["infer_schema", "statistics", "validate"],
    "tfxio.opening": ["open_dataset"],
    "tfxio.options": ["RecordBatchesOptions", "TensorFlowDatasetOptions"],
    "tfxio.parquet": ["ParquetTFXIO"],
    "tfxio.records": ["RawBeamRecordTFXIO", "RawTfRecordTFXIO"],
    "tfxio.verifying": ["verify"],
}
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names}
_SUBPACKAGES = ("arrow", "beam", "coders", "datasets", "errors", "metadata", "text")

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]
