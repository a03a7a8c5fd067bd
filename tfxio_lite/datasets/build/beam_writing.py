"""Write splits with Beam, in the order of a local build, with steps that every runner has.

Bundles stage sorted runs and report a sample of their keys. From the samples, one step cuts each
split's keys into ranges of about a shard. The runs are then cut and shuffled by range, and each
range is sorted and written alone. Only samples, shard names and statistics are ever gathered.
"""

import bisect
import collections
import contextlib
import functools
import hashlib
import itertools
import json
import math
import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from tfxio_lite.analysis.statistics.accumulators import StatisticsAccumulator
from tfxio_lite.arrow.ipc import batch_from_bytes, batch_to_bytes
from tfxio_lite.beam.gathering import Gather, in_one_window
from tfxio_lite.beam.running import make_pipeline
from tfxio_lite.datasets.build import beam_metadata, sorting
from tfxio_lite.datasets.build.runs import order_at, rows_through
from tfxio_lite.datasets.build.split_writing import SplitJob, observed
from tfxio_lite.datasets.download.config import DownloadConfig
from tfxio_lite.datasets.info.splits import DatasetFeatureStatistics
from tfxio_lite.errors import StorageError
from tfxio_lite.storage.documents.manifest import find_manifest
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.writing.plan import StagedShard, WritePlan

_SAMPLES_PER_RUN = 64
_Keyed = tuple[str, Any]


class _Write(NamedTuple):
    job: SplitJob
    plan: WritePlan

    @property
    def scratch(self) -> Location:
        return self.job.folder.parent / f"_beam-{self.job.name}"


class _Run(NamedTuple):
    split: str
    file: str
    rows: int
    num_bytes: int
    samples: list[bytes]


class _Cut(NamedTuple):
    """One way to cut a split into ranges, whose bounds lie in the file of this name."""

    split: str
    file: str
    rows: int


class _Range(NamedTuple):
    cut: _Cut
    number: int
    rows_received: int
    shards: list[StagedShard]
    statistics: StatisticsAccumulator | None


def pipeline_for(config: DownloadConfig) -> beam.Pipeline:
    return make_pipeline(config.beam_runner, config.beam_options)


def write_splits(
    pipeline: beam.Pipeline,
    splits: Sequence[tuple[SplitJob, beam.PTransform | beam.PCollection]],
    metadata: dict[str, object] | None,
    scratch: Location,
) -> dict[str, DatasetFeatureStatistics | None]:
    """Run the pipeline, and return each split's statistics. `metadata` gets its values."""
    writes = {job.name: _Write(job, job.plan()) for job, _ in splits}
    runs = []
    for job, examples in splits:
        writes[job.name].scratch.make_folder()
        if isinstance(examples, beam.PTransform):
            examples = pipeline | f"Generate[{job.name}]" >> examples
        runs.append(examples | f"Stage[{job.name}]" >> _Stage(writes[job.name]))
    _ = (
        runs
        | "AllRuns" >> beam.Flatten()
        | "Samples" >> Gather()
        | "ChooseRanges" >> beam.FlatMap(_choose_ranges, writes).with_output_types(_Keyed)
        | "SpreadRuns" >> beam.GroupByKey()
        | "CutRuns" >> beam.FlatMap(_cut_run, writes).with_output_types(_Keyed)
        | "ByRange" >> beam.GroupByKey()
        | "WriteRanges" >> beam.Map(_write_range, writes).with_output_types(_Keyed)
        | "BySplit" >> beam.GroupByKey()
        | "Commit" >> beam.Map(_commit, writes).with_output_types(Any)
    )
    computed = beam_metadata.add_writes(metadata, scratch)
    result = pipeline.run()
    try:
        result.wait_until_finish()
    finally:
        if hasattr(result, "client"):  # DaskRunner never closes it.
            result.client.close()
    if metadata is not None and computed:
        metadata.update({key: beam_metadata.computed_value(key, x) for key, x in computed.items()})
    return {name: _outcome(write) for name, write in writes.items()}


def _outcome(write: _Write) -> DatasetFeatureStatistics | None:
    if (write.scratch / "empty").exists():
        write.plan.commit([])
        statistics = write.job.accumulator()
        return statistics and statistics.result()
    if find_manifest(write.job.folder) is None:
        raise StorageError(
            f"The pipeline ended without writing split {write.job.name!r}. See the runner's log. "
            "All workers must be able to reach data_dir."
        )
    return DatasetFeatureStatistics.FromString((write.scratch / "statistics").read_bytes())


class _Stage(beam.PTransform):
    def __init__(self, write: _Write) -> None:
        super().__init__()
        self._write = write

    def expand(self, pairs: beam.PCollection) -> beam.PCollection:
        return in_one_window(pairs, "A builder") | beam.ParDo(_StageRuns(self._write))


@beam.typehints.with_output_types(Any)
class _StageRuns(beam.DoFn):
    """Only a bundle that succeeds tells of its runs, so a retried one adds no row twice."""

    def __init__(self, write: _Write) -> None:
        self._write = write

    def start_bundle(self) -> None:
        self._encoder = self._write.job.encoder()
        self._held: list[pa.RecordBatch] = []
        self._runs: list[_Run] = []

    def process(self, pair: object) -> None:
        for batch in self._encoder.feed([pair]):
            self._held.append(batch)
            if sum(held.nbytes for held in self._held) >= sorting.RUN_BYTES:
                self._stage()

    def finish_bundle(self) -> Iterator[Any]:
        self._held += self._encoder.flush()
        if self._held:
            self._stage()
        yield from map(GlobalWindows.windowed_value, self._runs)

    def _stage(self) -> None:
        job = self._write.job
        run = sorting.sort_batches(self._held)
        run = sorting.without_duplicates(run, job.name, job.ignore_duplicates)
        self._held, file = [], f"run-{secrets.token_hex(8)}"
        (self._write.scratch / file).write_bytes(batch_to_bytes(run))
        count = min(_SAMPLES_PER_RUN, run.num_rows)
        rows = ((number + 1) * run.num_rows // count - 1 for number in range(count))
        samples = [order_at(run, row) for row in rows]
        self._runs.append(_Run(job.name, file, run.num_rows, run.nbytes, samples))


def _choose_ranges(all_runs: list[_Run], writes: dict[str, _Write]) -> Iterator[_Keyed]:
    for name, write in writes.items():
        runs, most = [run for run in all_runs if run.split == name], write.job.max_examples
        if not runs or most == 0:
            (write.scratch / "empty").write_bytes(b"")
            continue
        bounds = [] if most else _bounds(runs, write.job)
        text = json.dumps([bound.hex() for bound in bounds]).encode()
        # A runner may compute this step again, perhaps while another worker reads the file.
        file = write.scratch / f"bounds-{secrets.token_hex(8)}-{hashlib.sha256(text).hexdigest()}"
        file.write_bytes(text)
        cut = _Cut(name, file.name, sum(min(run.rows, most or run.rows) for run in runs))
        yield from ((run.file, cut) for run in runs)


def _bounds(runs: list[_Run], job: SplitJob) -> list[bytes]:
    """Return the last order of each range but the last."""
    count = job.num_shards or math.ceil(sum(run.num_bytes for run in runs) / job.bytes_per_shard)
    samples = sorted((order, run.rows / len(run.samples)) for run in runs for order in run.samples)
    ends = list(itertools.accumulate(rows for _, rows in samples))
    chosen = (bisect.bisect_left(ends, ends[-1] * number / count) for number in range(1, count))
    return sorted({samples[index][0] for index in chosen})


@functools.lru_cache(maxsize=4)
def _read_bounds(file: Location) -> list[bytes]:
    return [bytes.fromhex(bound) for bound in json.loads(file.read_bytes())]


def _cut_run(task: tuple[str, Iterable[_Cut]], writes: dict[str, _Write]) -> Iterator[_Keyed]:
    cut = next(iter(task[1]))
    write = writes[cut.split]
    run = batch_from_bytes((write.scratch / task[0]).read_bytes()).slice(0, write.job.max_examples)
    bounds = _read_bounds(write.scratch / cut.file)
    while run.num_rows:
        number = bisect.bisect_left(bounds, order_at(run, 0))
        rows = rows_through(run, bounds[number]) if number < len(bounds) else run.num_rows
        yield f"{cut.split}/{number}", (cut, number, batch_to_bytes(run.slice(0, rows)))
        run = run.slice(rows)


def _write_range(group: tuple[str, Iterable[Any]], writes: dict[str, _Write]) -> _Keyed:
    job, plan = writes[group[0].partition("/")[0]]
    statistics, cuts = job.accumulator(), set()
    with contextlib.closing(sorting.Sorter(job.encoder().schema, None)) as sorter:
        for cut, number, piece in group[1]:  # noqa: B007
            cuts.add(cut)
            sorter.add(batch_from_bytes(piece))
        _require_one_cut(cuts, job)
        rows = observed(_first(job.final_rows(sorter), job.max_examples), statistics)
        shards = plan.write_shards(rows, number=number)
    return job.name, _Range(cut, number, sorter.num_rows, shards, statistics)


def _first(batches: Iterable[pa.RecordBatch], most: int | None) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield batch.slice(0, most)
        if most is not None and (most := most - batch.num_rows) <= 0:
            return


def _commit(group: tuple[str, Iterable[_Range]], writes: dict[str, _Write]) -> None:
    write = writes[group[0]]
    statistics, shards = write.job.accumulator(), {}
    received: collections.Counter[_Cut] = collections.Counter()
    for written in group[1]:
        received[written.cut] += written.rows_received
        shards[written.number] = written.shards
        if statistics is not None and written.statistics is not None:
            statistics.merge(written.statistics)
    _require_one_cut(received, write.job)
    if (rows := sum(received.values())) != written.cut.rows:
        raise StorageError(
            f"The runner delivered {rows} of the {written.cut.rows} examples of split "
            f"{write.job.name!r}, so nothing is committed. Build it again."
        )
    result = statistics.result() if statistics else DatasetFeatureStatistics()
    (write.scratch / "statistics").write_bytes(result.SerializeToString())
    write.plan.commit(shard for number in sorted(shards) for shard in shards[number])


def _require_one_cut(cuts: Iterable[_Cut], job: SplitJob) -> None:
    if len({(cut.file.rpartition("-")[2], cut.rows) for cut in cuts}) > 1:
        raise StorageError(
            f"The runner mixed two attempts at split {job.name!r}, which would misplace rows, so "
            "nothing is committed. Build it again."
        )
