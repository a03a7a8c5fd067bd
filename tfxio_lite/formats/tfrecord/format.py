"""Serialized records as a format: in TFRecord files, or in a pipeline that brings its own."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.coders.record_decoder import RecordDecoder
from tfxio_lite.errors import UnsupportedError
from tfxio_lite.formats.tfrecord.files import Extent, RecordFiles, RecordTask, errors_in
from tfxio_lite.formats.tfrecord.framing import Frames
from tfxio_lite.sources.contract import Format, Fragment
from tfxio_lite.storage.filesystems import Fetch


@dataclasses.dataclass(eq=False)
class RecordFormat(Format):
    """A fragment is one extent of a file.

    Attributes:
        observe: is shown the sizes of the records of each extent that Beam reads.
    """

    files: RecordFiles | None
    decoder: RecordDecoder
    logical_name: str
    physical_name: str
    observe: Callable[[np.ndarray], None] | None = None

    reads_before_counting = subdivides_tasks = True

    @property
    def description(self) -> str:
        return str(self.files or "a pipeline's records")

    @property
    def schema(self) -> pa.Schema:
        return self.decoder.schema

    @property
    def stored_bytes(self) -> int:
        return self._files.stored_bytes

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        fragments, first_row = [], 0
        for extent in self._files.extents:
            rows = extent.num_records
            if not self.decoder.one_row_a_record:
                rows = self._decode(self._files.read(extent), []).num_rows
            first_row = first_row if extent.offset else 0
            path = str(self._files.entries[extent.file].location)
            fragments.append(Fragment(path, first_row, rows, extent.size, extent))
            first_row += rows
        self.is_counted = True
        return fragments

    @functools.cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(b"".join(extent.digest for extent in self._files.extents)).hexdigest()

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        return self._decode(self._files.read(fragment.locator), columns)

    @property
    def is_remote(self) -> bool:
        return self.files is not None and self.files.is_remote

    def fetches(
        self, fragment: Fragment, columns: Sequence[str], rows: np.ndarray | None = None
    ) -> Sequence[Fetch]:
        return self._files.fetches(fragment.locator)

    def task_fetches(self, task: RecordTask, columns: Sequence[str]) -> Sequence[Fetch]:
        return self._files.fetches(task)

    def tasks(self) -> Sequence[int]:
        return self._files.tasks()

    def subdivide(self, task: int) -> Iterable[RecordTask]:
        return self._files.subdivide(task)

    def read_task(self, task: RecordTask, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for frames in self._files.frames_of(task):
            if self.observe is not None:
                self.observe(frames.record_sizes())
            yield self._decode(frames, columns)

    def locate_in_task(self, task: RecordTask, row: int, column: str) -> tuple[str, int | None]:
        file, first = (task.file, task.first_record) if isinstance(task, Extent) else (task, 0)
        path = str(self._files.entries[file].location)
        return path, first + row if self.decoder.one_row_a_record else None

    @property
    def _files(self) -> RecordFiles:
        if self.files is None:
            raise UnsupportedError(
                "This source has no files: it decodes the records of a Beam pipeline. Apply its "
                "BeamSource to them, or open files with tl.open_dataset."
            )
        return self.files

    def _decode(self, frames: Frames, columns: Sequence[str]) -> pa.RecordBatch:
        decoder = self.decoder.select({(column,) for column in columns})
        with errors_in(frames):
            return decoder.decode_joined(frames.joined(), frames.first_record).batch.select(columns)
