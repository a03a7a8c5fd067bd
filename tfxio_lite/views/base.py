"""The base of every format that is made from other sources, its parents.

By default a view gives each parent's rows in turn, unchanged. A subclass says what differs:

    other columns, row for row    `parent_columns` and `convert`        cast.py, concat.py
    a range of the rows           `fragments`, made by `part_of`        slice.py
    the rows that pass a test     derive from `Filter`                  long_rows.py
    rows from many fragments      derive from `Recut`                   zip.py, mix.py
"""

import functools
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import concat_batches
from tfxio_lite.arrow.gather import take_rows
from tfxio_lite.errors import DataError
from tfxio_lite.sources.contract import (
    DatasetVersion,
    Format,
    Fragment,
    FragmentRows,
    Selection,
    Task,
)
from tfxio_lite.sources.source import Source, placed
from tfxio_lite.storage.filesystems import Fetch
from tfxio_lite.storage.snapshots import Snapshot
from tfxio_lite.typing import Json

# Where fewer rows than one in this many are kept, taking them may spare most of the decoding.
_ROWS_WORTH_ONE_TAKEN = 16


class Origin(NamedTuple):
    """The locator of a view's fragment: some rows of one fragment of one parent.

    Attributes:
        kept: a range of those rows, or a bit for each of them, from `np.packbits`.
    """

    parent: int
    whole: Fragment
    kept: range | bytes

    def rows(self) -> np.ndarray:
        if isinstance(self.kept, range):
            return np.arange(self.kept.start, self.kept.stop, self.kept.step)
        return np.flatnonzero(np.unpackbits(np.frombuffer(self.kept, np.uint8)).view(bool))


class _ParentTask(NamedTuple):
    parent: int
    task: Task


def part_of(parent: int, whole: Fragment, rows: range) -> Fragment:
    """Return a view's fragment that holds a range of the rows of a parent's."""
    size = whole.num_bytes * len(rows) // whole.num_rows
    origin = Origin(parent, whole, rows)
    return Fragment(whole.path, whole.first_row + rows.start, len(rows), size, origin)


def call_text(kind: str, parents: Sequence[Source]) -> str:
    """Return the description of a view that combines its parents."""
    return f"{kind}({', '.join(parent.format.description for parent in parents)})"


class View(Format):
    """Forwards all of `Format` to its parents.

    Attributes:
        kind, recipe: with the parents, all that decides the rows. Saved states hold a digest of
            their `repr`, so they are plain values and never change.
        keeps_fingerprint: whether it only chooses or types its one parent's columns. Then it needs
            no `kind`, and takes the parent's saved states.
        has_own_tasks: whether Beam's tasks are this view's fragments, for which the parents must
            be counted. Otherwise they are the parents' tasks.
        converts_to_new_buffers: whether each column of `convert` is new, or the only user of one
            of its batch's. Then a loader need not copy it.
    """

    kind: str
    recipe: Json = None
    keeps_fingerprint = False
    has_own_tasks = False
    converts_to_new_buffers = False

    def __init__(
        self,
        parents: Sequence[Source],
        schema: pa.Schema | None = None,
        description: str | None = None,
    ) -> None:
        self.parents = list(parents)
        first = parents[0]
        self._schema = first.schema if schema is None else schema
        self._description = first.format.description if description is None else description
        if description is None:  # It goes by its parent's name, in telemetry too.
            self.logical_name = first.format.logical_name
            self.physical_name = first.format.physical_name

    def parent_columns(self, columns: Sequence[str]) -> Sequence[str]:
        """Return the parent's columns that these are made from."""
        return columns

    def convert(self, batch: pa.RecordBatch, columns: Sequence[str]) -> pa.RecordBatch:
        """Make these columns, row for row, from their `parent_columns`.

        A `DataError` gives its row in the batch. The view then names the file, and the row there.
        """
        return batch

    def schema_of(self, columns: Sequence[str]) -> pa.Schema:
        return pa.schema([self._schema.field(name) for name in columns])

    @property
    def description(self) -> str:
        return self._description

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    @functools.cached_property
    def fingerprint(self) -> str:
        parents = [parent.format.fingerprint for parent in self.parents]
        if self.keeps_fingerprint:
            return parents[0]
        return hashlib.sha256(repr([self.kind, self.recipe, parents]).encode()).hexdigest()

    @property
    def snapshots(self) -> Sequence[Snapshot]:
        return [snapshot for parent in self.parents for snapshot in parent.format.snapshots]

    @property
    def versions(self) -> Sequence[DatasetVersion]:
        return [version for parent in self.parents for version in parent.format.versions]

    @property
    def stored_bytes(self) -> int | None:
        sizes = [parent.format.stored_bytes for parent in self.parents]
        return None if None in sizes else sum(size or 0 for size in sizes)

    @property
    def is_cheap_to_count(self) -> bool:
        return all(parent.format.is_cheap_to_count for parent in self.parents)

    # Fragments.

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        return [
            part_of(position, whole, range(whole.num_rows))
            for position, parent in enumerate(self.parents)
            for whole in parent.fragments
        ]

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        position, whole, kept = fragment.locator
        if not isinstance(kept, range) or kept.step != 1:
            return self.take(fragment, np.arange(fragment.num_rows), columns)
        batch = self.parents[position].read(whole, self.parent_columns(columns))
        return self._converted(batch.slice(kept.start, len(kept)), columns, fragment.locator, kept)

    def take(self, fragment: Fragment, rows: np.ndarray, columns: Sequence[str]) -> pa.RecordBatch:
        origin = fragment.locator
        parent, rows = self.parents[origin.parent], origin.rows()[rows]
        needed = self.parent_columns(columns)
        if isinstance(origin.kept, range) and origin.kept.step < 0:  # A parent takes rising rows.
            rising = parent.take(origin.whole, rows[::-1].copy(), needed)
            batch = take_rows(rising, np.arange(len(rows) - 1, -1, -1))
        else:
            batch = parent.take(origin.whole, rows, needed)
        return self._converted(batch, columns, origin, rows)

    @property
    def gives_new_buffers(self) -> bool:
        converts = type(self).convert is not View.convert
        if type(self).read is not View.read or (converts and not self.converts_to_new_buffers):
            return False
        return all(parent.format.gives_new_buffers for parent in self.parents)

    @property
    def takes_single_rows(self) -> bool:
        return self._takes_from_parents and all(p.format.takes_single_rows for p in self.parents)

    @property
    def decodes_media(self) -> bool:
        return self._takes_from_parents and any(p.format.decodes_media for p in self.parents)

    @property
    def _takes_from_parents(self) -> bool:
        return type(self).take is View.take

    def take_all(
        self, wanted: Sequence[FragmentRows], columns: Sequence[str]
    ) -> list[pa.RecordBatch]:
        if not self.takes_single_rows:
            return super().take_all(wanted, columns)
        runs = itertools.groupby(wanted, lambda each: each[0].locator.parent)
        return [self._take_together(self.parents[at], list(run), columns) for at, run in runs]

    def _take_together(
        self, parent: Source, wanted: Sequence[FragmentRows], columns: Sequence[str]
    ) -> pa.RecordBatch:
        """Ask a parent once and convert once, since each fragment may give only a row or two."""
        places = [(each.locator.whole, each.locator.rows()[rows]) for each, rows in wanted]
        needed = self.parent_columns(columns)
        parts = parent.take_all(places, needed)
        try:
            return self.convert(concat_batches(parts, parts[0].schema), columns)
        except DataError as error:
            whole, row = [(whole, row) for whole, rows in places for row in rows][error.row or 0]
            place = parent.format.locate(whole, int(row), parent.column_of(error))
            raise placed(error, *place) from error.__cause__

    @property
    def is_remote(self) -> bool:
        return any(parent.format.is_remote for parent in self.parents)

    def fetches(
        self, fragment: Fragment, columns: Sequence[str], rows: np.ndarray | None = None
    ) -> Sequence[Fetch]:
        origin = fragment.locator
        if not isinstance(origin, Origin):
            return ()
        if rows is not None:
            rows = np.sort(origin.rows()[rows])
        elif not isinstance(origin.kept, range) or origin.kept.step != 1:
            rows = np.sort(origin.rows())
        parent = self.parents[origin.parent].format
        return parent.fetches(origin.whole, self.parent_columns(columns), rows)

    def selection(self, fragment: Fragment) -> Selection | None:
        origin = fragment.locator
        if not isinstance(origin, Origin) or isinstance(origin.kept, range):
            return None
        stored = self.parents[origin.parent].format
        is_sparse = fragment.num_rows * _ROWS_WORTH_ONE_TAKEN < origin.whole.num_rows
        # Another view could work on, or fail on, the rows that are left out.
        if is_sparse or isinstance(stored, View) or type(self).convert is not View.convert:
            return None
        return Selection(stored, origin.whole, origin.rows())

    def locate(self, fragment: Fragment, row: int, column: str) -> tuple[str, int]:
        origin = fragment.locator
        parent = self.parents[origin.parent]
        row = int(origin.rows()[row])
        return parent.format.locate(origin.whole, row, self._parent_column(parent, column))

    def _converted(
        self,
        batch: pa.RecordBatch,
        columns: Sequence[str],
        origin: Origin,
        rows: range | np.ndarray,
    ) -> pa.RecordBatch:
        try:
            return self.convert(batch, columns)
        except DataError as error:
            parent, row = self.parents[origin.parent], int(rows[error.row or 0])
            place = parent.format.locate(origin.whole, row, parent.column_of(error))
            raise placed(error, *place) from error.__cause__

    def _parent_column(self, parent: Source, column: str) -> str:
        return next(iter(self.parent_columns([column]) or parent.columns))

    # Beam's tasks.

    @property
    def reads_before_counting(self) -> bool:
        formats = [parent.format for parent in self.parents]
        return not self.has_own_tasks and all(
            format.reads_before_counting or format.is_cheap_to_count for format in formats
        )

    @property
    def subdivides_tasks(self) -> bool:
        return not self.has_own_tasks and any(p.format.subdivides_tasks for p in self.parents)

    def tasks(self) -> Sequence[Task]:
        if self.has_own_tasks:
            return super().tasks()
        return [
            _ParentTask(position, task)
            for position, parent in enumerate(self.parents)
            for task in parent.format.tasks()
        ]

    def subdivide(self, task: Task) -> Iterable[Task]:
        if self.has_own_tasks:
            return super().subdivide(task)
        position, inner = cast(_ParentTask, task)
        parts = self.parents[position].format.subdivide(inner)
        return (_ParentTask(position, part) for part in parts)

    def read_task(self, task: Task, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        if self.has_own_tasks:
            yield from super().read_task(task, columns)
            return
        position, inner = cast(_ParentTask, task)
        parent, rows_before = self.parents[position], 0
        for batch in parent.read_task(inner, self.parent_columns(columns)):
            try:
                converted = self.convert(batch, columns)
            except DataError as error:
                in_task = rows_before + (error.row or 0)
                place = parent.format.locate_in_task(inner, in_task, parent.column_of(error))
                raise placed(error, *place) from error.__cause__
            rows_before += batch.num_rows
            yield converted

    def task_fetches(self, task: Task, columns: Sequence[str]) -> Sequence[Fetch]:
        if self.has_own_tasks:
            return super().task_fetches(task, columns)
        position, inner = cast(_ParentTask, task)
        return self.parents[position].format.task_fetches(inner, self.parent_columns(columns))

    def locate_in_task(self, task: Task, row: int, column: str) -> tuple[str, int | None]:
        if self.has_own_tasks:
            return super().locate_in_task(task, row, column)
        position, inner = cast(_ParentTask, task)
        parent = self.parents[position]
        return parent.format.locate_in_task(inner, row, self._parent_column(parent, column))
