"""The base of views whose fragments cut across their parents'."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.sources.contract import Format, Fragment
from tfxio_lite.sources.ranges import RangeReader
from tfxio_lite.sources.source import Source
from tfxio_lite.views.base import View


class Recut(View):
    """A subclass defines `fragments`, `read` and `locate`, on a reader of each parent's ranges."""

    has_own_tasks = True

    def __init__(self, parents: Sequence[Source], schema: pa.Schema, description: str) -> None:
        super().__init__(parents, schema, description)
        self.readers = [RangeReader(parent) for parent in parents]

    def take(self, fragment: Fragment, rows: np.ndarray, columns: Sequence[str]) -> pa.RecordBatch:
        return Format.take(self, fragment, rows, columns)  # No one parent's fragment has them.
