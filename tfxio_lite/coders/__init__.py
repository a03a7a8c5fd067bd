"""Serialized records to RecordBatches and back: tf.Examples, CSV lines and saved graph decoders.

Names load on first use, so importing the package loads neither TensorFlow nor Beam.
"""

import importlib
from typing import Any

_MODULES: dict[str, list[str]] = {
    "csv_decoder": ["ColumnType", "GetArrowSchema"],
    "example_decoders": ["ExamplesToRecordBatchDecoder", "SequenceExamplesToRecordBatchDecoder"],
    "example_encoder": ["RecordBatchToExamplesEncoder"],
    "graph_decoder": ["TFGraphRecordDecoder", "load_decoder", "save_decoder"],
}
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
