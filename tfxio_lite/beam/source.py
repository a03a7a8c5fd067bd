"""Read any format with Beam. This is what `TFXIO.BeamSource` returns."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import apache_beam as beam
import pyarrow as pa

from tfxio_lite.arrow.batches import rebatch, size_of
from tfxio_lite.arrow.ipc import batch_from_bytes, batch_to_bytes
from tfxio_lite.beam.spreading import Spread, is_on_dask
from tfxio_lite.beam.telemetry import ProfileRecordBatches
from tfxio_lite.errors import whole_number
from tfxio_lite.sources.contract import Task
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.snapshots import Snapshot

# Without a batch size: large enough to hide Beam's cost per element, and far below what any
# runner refuses to shuffle.
DEFAULT_BATCH_ROWS = 65536
DEFAULT_BATCH_BYTES = 8 << 20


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
        read = _Read(self._source, self._batch_size, is_pickled=is_on_dask(begin.pipeline))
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


def _in_default_sizes(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        fitting = batch.num_rows * DEFAULT_BATCH_BYTES // max(size_of(batch), 1)
        yield from rebatch([batch], min(max(fitting, 1), DEFAULT_BATCH_ROWS))
