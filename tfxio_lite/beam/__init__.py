"""Beam transforms that convert, write and describe data. They run on the runner that you have.

To read, use a source's `BeamSource`.
"""

import importlib
from typing import Any

from tfxio_lite.errors import import_optional

import_optional("apache_beam", "tfxio-lite[beam]")
# Workers import this package to load any of its transforms, and so get the coder too.
importlib.import_module(f"{__name__}.coder")

_MODULE_OF = {
    "CSVToRecordBatch": "csv",
    "ExamplesToRecordBatches": "examples",
    "GenerateStatistics": "statistics",
    "StatisticsCombineFn": "statistics",
    "ToTensors": "tensors",
    "WriteDataset": "sink",
}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
