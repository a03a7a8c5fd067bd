"""The rows of a source that pass a test."""

import abc
import functools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.gather import take_rows
from tfxio_lite.errors import DataError
from tfxio_lite.sources.contract import Fragment, Task
from tfxio_lite.sources.source import Source, placed
from tfxio_lite.views.base import Origin, View


class Filter(View):
    """Finding the rows first keeps batches full, and counts and resuming exact.

    That takes one pass over the tested columns, and a bit for each row. Beam needs no such pass.

    Args:
        tested: the parent, with only the columns that `keeps` needs.
        progress: whether that pass shows a bar, as in `Source.scan`.
    """

    def __init__(self, parent: Source, tested: Source, progress: bool | None = False) -> None:
        super().__init__([parent])
        self._tested, self._progress = tested, progress

    @abc.abstractmethod
    def keeps(self, batch: pa.RecordBatch) -> np.ndarray:
        """Return a bool for each row of a batch that has at least the tested columns."""

    @property
    def is_cheap_to_count(self) -> bool:
        return self.is_counted

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        masks = self._tested.map_batches(self.keeps, self._progress, "Filtering")
        fragments = []
        for mask, whole in zip(masks, self._tested.fragments, strict=True):
            count = int(mask.sum())
            kept = range(count) if count == whole.num_rows else np.packbits(mask).tobytes()
            fragments.append(whole._replace(num_rows=count, locator=Origin(0, whole, kept)))
        self.is_counted = True
        return fragments

    def read_task(self, task: Task, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for batch, kept, _ in self._tested_batches(task, columns):
            yield take_rows(batch.select(columns), kept)

    def locate_in_task(self, task: Task, row: int, column: str) -> tuple[str, int | None]:
        rows = np.concatenate([start + kept for _, kept, start in self._tested_batches(task, [])])
        return super().locate_in_task(task, int(rows[row]), column)

    def _tested_batches(
        self, task: Task, columns: Sequence[str]
    ) -> Iterator[tuple[pa.RecordBatch, np.ndarray, int]]:
        """Yield each of the parent's batches, its rows that pass, and its start in the task."""
        needed, start = list(dict.fromkeys([*columns, *self._tested.columns])), 0
        for batch in super().read_task(task, needed):
            try:
                kept = np.flatnonzero(self.keeps(batch))
            except DataError as error:
                column = self._tested.column_of(error)
                place = super().locate_in_task(task, start + (error.row or 0), column)
                raise placed(error, *place) from error.__cause__
            yield batch, kept, start
            start += batch.num_rows
