"""Helpers for Arrow's nested columns, under the names that tfx-bsl gives them."""

from tfxio_lite.arrow.lists import CanonicalizeRecordBatch, ListLengthsFromListArray, flatten_nested
from tfxio_lite.arrow.merging import MergeRecordBatches
from tfxio_lite.arrow.paths import ColumnPath
from tfxio_lite.arrow.types import is_binary_like, is_list_like

__all__ = [
    "CanonicalizeRecordBatch",
    "ColumnPath",
    "ListLengthsFromListArray",
    "MergeRecordBatches",
    "flatten_nested",
    "is_binary_like",
    "is_list_like",
]
