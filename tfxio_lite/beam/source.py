"""Read any format with Beam. This is what `TFXIO.BeamSource` returns."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.windowed_value import WindowedValue

from tfxio_lite.arrow.batches import rebatch, size_of
from tfxio_lite.arrow.ipc import batch_from_bytes, batch_to_bytes
from tfxio_lite.beam.spreading import Spread, is_on_dask
from tfxio_lite.beam.telemetry import ProfileRecordBatches
from tfxio_lite.errors import whole_number
from tfxio_lite.sources.ahead import ReadAhead, Want
from tfxio_lite.sources.contract import Task
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.snapshots import Snapshot

# Without a batch size: large enough to hide Beam's cost per element, and far below what any
# runner refuses to shuffle.
DEFAULT_BATCH_ROWS = 65536
DEFAULT_BATCH_BYTES = 8 << 20
# A runner cannot hand these tasks to another worker any more, so they are few.
_TASKS_AHEAD = 16


class ReadSource(beam.PTransform):
    """Read a source's rows, in no order, as RecordBatches of at most `batch_size` rows."""

    def __init__(
        self,
        source: Source,
        batch_size: int | None = None,
        telemetry_descriptors: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        self._source = dataclasses.replace(source)  # Without its cached list of all fragments.
        self._batch_size = None if batch_size is None else whole_number("batch_size", batch_size)
        names = source.format.logical_name, source.format.physical_name
        self._profile = ProfileRecordBatches(telemetry_descriptors, *names)

    @property
    def snapshots(self) -> Sequence[Snapshot]:
        return self._source.format.snapshots

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        format = self._source.format
        # Where there is nothing to subdivide, a shuffle and a copy of the format are saved.
        subdivide = format.subdivide if format.subdivides_tasks else None
        reader = _ReadAhead if format.is_remote else _Read
        read = reader(self._source, self._batch_size, is_pickled=is_on_dask(begin.pipeline))
        return (
            begin
            | "Spread" >> Spread(format.tasks(), subdivide, format.stored_bytes)
            | "Read" >> beam.ParDo(read)
            | "Telemetry" >> self._profile
        )


@beam.typehints.with_output_types(pa.RecordBatch)
class _Read(beam.DoFn):
    def __init__(self, source: Source, batch_size: int | None, is_pickled: bool) -> None:
        self._source, self._batch_size, self._is_pickled = source, batch_size, is_pickled

    def process(self, task: Task) -> Iterator[pa.RecordBatch]:
        read, size = self._source.read_task(task), self._batch_size
        for batch in _in_default_sizes(read) if size is None else rebatch(read, size):
            # A pickled slice would take its whole parent along.
            yield batch_from_bytes(batch_to_bytes(batch)) if self._is_pickled else batch


@beam.typehints.with_output_types(pa.RecordBatch)
class _ReadAhead(_Read):
    """Reads each task some elements late, and fetches it from its store in the meantime."""

    def start_bundle(self) -> None:
        tasks: dict[int, Task] = {}
        format, columns = self._source.format, self._source.columns
        self._tasks, self._numbers = tasks, itertools.count()
        self._ahead = ReadAhead(lambda want: format.task_fetches(tasks[want.fragment], columns))

    def process(self, task: Task) -> Iterator[pa.RecordBatch]:
        self._tasks[next(self._numbers)] = task
        self._ahead.expect(map(Want, self._tasks))
        if len(self._tasks) > _TASKS_AHEAD:
            yield from self._read_oldest()

    def finish_bundle(self) -> Iterator[WindowedValue]:
        while self._tasks:
            yield from map(GlobalWindows.windowed_value_at_end_of_window, self._read_oldest())
        del self._ahead, self._tasks, self._numbers

    def _read_oldest(self) -> Iterator[pa.RecordBatch]:
        number = next(iter(self._tasks))
        read = functools.partial(super().process, self._tasks[number])
        yield from self._ahead.through(number, read)
        del self._tasks[number]


def _in_default_sizes(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        fitting = batch.num_rows * DEFAULT_BATCH_BYTES // max(size_of(batch), 1)
        yield from rebatch([batch], min(max(fitting, 1), DEFAULT_BATCH_ROWS))
