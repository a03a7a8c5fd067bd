"""What a format supplies. Loaders, tf.data, Beam and projection are written once on top of it."""

import abc
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.access import plain_array
from tfxio_lite.arrow.gather import take_rows
from tfxio_lite.errors import DataError
from tfxio_lite.sources.prefetch import map_ahead
from tfxio_lite.storage.filesystems import Fetch
from tfxio_lite.storage.snapshots import Snapshot

# Files of up to this size may be read through for the sake of a display.
SMALL_BYTES = 8 << 20

# Some rows for one of Beam's workers to read. It can be pickled, and only its format looks inside.
Task: TypeAlias = Any


class Fragment(NamedTuple):
    """Rows that are decoded together: a row group, or a few megabytes of a text or record file.

    Attributes:
        path: the file, as messages name it.
        first_row: how many rows of that file come before this fragment.
        num_bytes: about what its columns take once decoded. It sizes shuffle windows, so it must
            depend on the data alone.
        locator: whatever the format needs to find the rows again. It can be pickled.
    """

    path: str
    first_row: int
    num_rows: int
    num_bytes: int
    locator: Any = None


# Some rows of a fragment, counted from its first. They are in rising order, and may repeat.
FragmentRows = tuple[Fragment, np.ndarray]


class DatasetVersion(NamedTuple):
    """A dataset, as messages name it, and the `version=` that opens these rows of it again."""

    dataset: str
    number: int


class Selection(NamedTuple):
    """Some rows of another format's fragment."""

    format: "Format"
    whole: Fragment
    rows: np.ndarray


class Format(abc.ABC):
    """A fixed snapshot of rows. It can be pickled and shared by threads, and keeps no file open.

    Construction is cheap: whatever takes a pass over the files is computed on first use and kept.
    """

    # The names under which Beam telemetry reports this format.
    logical_name = "arrow"
    physical_name = "memory"
    # A format that must make a pass to find its fragments sets this afterwards.
    is_counted = False

    @property
    @abc.abstractmethod
    def description(self) -> str:
        """Where the rows come from, in a few words, for messages."""

    @property
    @abc.abstractmethod
    def schema(self) -> pa.Schema:
        """The exact schema of what `read` returns."""

    @property
    @abc.abstractmethod
    def fragments(self) -> Sequence[Fragment]:
        """All rows, in order. A fragment may be empty."""

    @property
    @abc.abstractmethod
    def fingerprint(self) -> str:
        """A digest that changes with the content, and not when the files are moved or copied."""

    @abc.abstractmethod
    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        """Return all of a fragment's rows, with exactly these columns, in this order.

        Fragments are read in any order and by several threads at once. An error names the file.
        """

    def take(self, fragment: Fragment, rows: np.ndarray, columns: Sequence[str]) -> pa.RecordBatch:
        """Return these rows of a fragment. They are in rising order, and may repeat.

        A format that can fetch single rows does so here.
        """
        return take_rows(all_rows(self, fragment, columns), rows)

    def take_all(
        self, wanted: Sequence[FragmentRows], columns: Sequence[str]
    ) -> list[pa.RecordBatch]:
        """Return some rows of each of some fragments, in their order, in batches of any size."""
        threads = None if len(wanted) > 1 else 0
        return list(map_ahead(lambda each: self.take(*each, columns), wanted, threads))

    @property
    def is_remote(self) -> bool:
        """Whether rows come from a store, so that readers call `fetches` ahead of time."""
        return False

    def fetches(
        self, fragment: Fragment, columns: Sequence[str], rows: np.ndarray | None = None
    ) -> Sequence[Fetch]:
        """Return the requests that `read` will make of a store, or `take` for these rows.

        They have not started, and the reads of their files use them for as long as they are held.
        This runs on a thread that may wait, so it may fetch a footer. It is a hint, and may be
        incomplete.
        """
        return ()

    def selection(self, fragment: Fragment) -> "Selection | None":
        """Where a fragment is just some rows of a stored one, a reader may pick them itself."""
        return None

    @property
    def gives_new_buffers(self) -> bool:
        """Whether nothing else holds the numbers that `read` returns, so they may be changed."""
        return False

    @property
    def takes_single_rows(self) -> bool:
        """Whether `take_all` costs no more than the rows that are asked for, in whatever order."""
        return False

    @property
    def decodes_media(self) -> bool:
        """Whether rows grow so much as they are taken that a loader takes one batch at a time."""
        return False

    @property
    def stored_bytes(self) -> int | None:
        """The size of the files, where there are any."""
        return None

    @property
    def snapshots(self) -> Sequence[Snapshot]:
        """The datasets that the rows come from. A format that wraps others gives theirs."""
        return ()

    @property
    def versions(self) -> Sequence[DatasetVersion]:
        """The version of each dataset that the rows come from, where it numbers them."""
        return ()

    @property
    def is_cheap_to_count(self) -> bool:
        """Whether `fragments` is known, or can be found without a pass over large files."""
        if self.is_counted:
            return True
        return self.stored_bytes is not None and self.stored_bytes <= SMALL_BYTES

    def locate(self, fragment: Fragment, row: int, column: str) -> tuple[str, int]:
        """Return the file that a fragment's cell came from, and its row there."""
        return fragment.path, fragment.first_row + row

    def require_columns(self, columns: Sequence[str]) -> None:  # noqa: B027
        """Raise now if it is known that `read` will refuse one of these columns."""

    def has_nulls(self, column: str) -> bool:
        """Return whether any row of a scalar column is null, which decides its tensor's kind."""
        return column in self._scalar_columns_with_nulls

    @functools.cached_property
    def _scalar_columns_with_nulls(self) -> frozenset[str]:
        open_columns = [f.name for f in self.schema if f.nullable and not f.type.num_fields]
        found: set[str] = set()
        for fragment in self.fragments:
            if not open_columns:
                break
            batch = self.read(fragment, open_columns)
            found.update(name for name in open_columns if plain_array(batch[name]).null_count)
            open_columns = [name for name in open_columns if name not in found]
        return frozenset(found)

    # Beam's tasks. Unless a format says otherwise, they are its fragments.

    @property
    def reads_before_counting(self) -> bool:
        """Whether tasks can be listed and read without knowing `fragments`."""
        return False

    @property
    def subdivides_tasks(self) -> bool:
        """Whether `subdivide` may give anything but the task itself."""
        return False

    def tasks(self) -> Sequence[Task]:
        """Return all rows, in order. This runs on the launching machine.

        A format whose fragments are costly to list returns whole files here.
        """
        return self.fragments

    def subdivide(self, task: Task) -> Iterable[Task]:
        """Return the smaller tasks that one consists of. This runs on a worker."""
        return [task]

    def read_task(self, task: Task, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Yield the rows of a task that `subdivide` gave, in batches of any size."""
        yield self.read(task, columns)

    def task_fetches(self, task: Task, columns: Sequence[str]) -> Sequence[Fetch]:
        """Return the requests that `read_task` will make, as `fetches` does."""
        return self.fetches(task, columns) if isinstance(task, Fragment) else ()

    def locate_in_task(self, task: Task, row: int, column: str) -> tuple[str, int | None]:
        """Return the file of a cell that `read_task` gave and, if it is known, its row there."""
        return self.locate(task, row, column)


def all_rows(format: Format, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
    """Read a fragment, which must still have the rows that were counted."""
    batch = format.read(fragment, columns)
    if batch.num_rows != fragment.num_rows:
        raise DataError(
            f"{batch.num_rows} rows were read where {fragment.num_rows} were counted. If the "
            "file has changed, open the dataset again.",
            origin=fragment.path,
        )
    return batch
