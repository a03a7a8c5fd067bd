"""The rows of a source that pass a test."""

import abc
import dataclasses
import functools
import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.gather import take_rows
from tfxio_lite.errors import DataError
from tfxio_lite.expressions.predicates import Predicate, PredicateLike
from tfxio_lite.sources.contract import Fragment, Task
from tfxio_lite.sources.source import Source, placed
from tfxio_lite.storage.filesystems import Fetch
from tfxio_lite.views.base import Origin, View


def filtered(source: Source, condition: PredicateLike, progress: bool | None) -> Source:
    predicate = Predicate(condition, source.schema, source.layouts)
    return dataclasses.replace(source, format=Where(source, predicate, progress))


def with_columns(source: Source, columns: Sequence[str]) -> Source:
    """Return just these columns, and the tensors that they hold."""
    layouts = {name: x for name, x in source.layouts.items() if set(x.columns) <= set(columns)}
    return Source(source.format, tuple(columns), layouts)


def kept_part(whole: Fragment, mask: np.ndarray) -> Fragment:
    """Return a view's fragment that holds the rows of its parent's where the mask is True."""
    count = int(np.count_nonzero(mask))
    kept = range(count) if count == whole.num_rows else np.packbits(mask).tobytes()
    size = whole.num_bytes * count // whole.num_rows
    return whole._replace(num_rows=count, num_bytes=size, locator=Origin(0, whole, kept))


def kept_rows_digest(view: View) -> str:
    """Return a fingerprint of which rows are kept, however the test for that was spelled."""
    digest = hashlib.sha256(f"rows of {view.parents[0].format.fingerprint}".encode())
    for fragment in view.fragments:
        kept = fragment.locator.kept
        digest.update(b"all" if isinstance(kept, range) else b"some" + kept)
    return digest.hexdigest()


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
        fragments = self.kept_fragments()
        self.is_counted = True
        return fragments

    def kept_fragments(self) -> Sequence[Fragment]:
        masks = self._tested.map_batches(self.keeps, self._progress, "Filtering")
        pairs = zip(masks, self._tested.fragments, strict=True)
        return [kept_part(whole, mask) for mask, whole in pairs]

    @functools.cached_property
    def fingerprint(self) -> str:
        return kept_rows_digest(self)

    def read_task(self, task: Task, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for batch, kept, _ in self._tested_batches(task, columns):
            yield take_rows(batch.select(columns), kept)

    def task_fetches(self, task: Task, columns: Sequence[str]) -> Sequence[Fetch]:
        return super().task_fetches(task, list(dict.fromkeys([*columns, *self._tested.columns])))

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


class Where(Filter):
    stored_bytes = None  # The files hold other rows too.

    def __init__(self, parent: Source, predicate: Predicate, progress: bool | None) -> None:
        super().__init__(parent, with_columns(parent, predicate.columns), progress)
        self._predicate = predicate

    def keeps(self, batch: pa.RecordBatch) -> np.ndarray:
        return self._predicate.keeps(batch)
