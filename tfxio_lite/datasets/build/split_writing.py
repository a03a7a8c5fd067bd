"""Sorted rows to the shards and statistics of a split. Local builds and Beam's workers share it."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from tfxio_lite.analysis.statistics.accumulators import StatisticsAccumulator
from tfxio_lite.datasets.build.encoding import KeyedEncoder, schema_of, without_keys
from tfxio_lite.datasets.build.sorting import Sorter, without_duplicates
from tfxio_lite.datasets.features.connector import FeatureConnector
from tfxio_lite.datasets.info.splits import DatasetFeatureStatistics, Size, SplitInfo
from tfxio_lite.errors import NotFoundError
from tfxio_lite.formats.parquet.format import ParquetFormat
from tfxio_lite.progress import counting
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.documents.manifest import find_manifest
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.writing.options import WriteOptions
from tfxio_lite.writing.plan import StagedShard, WritePlan, plan_write


@dataclasses.dataclass(frozen=True)
class SplitJob:
    """How one split is to be written. It can be pickled."""

    name: str
    folder: Location
    features: FeatureConnector
    shuffles: bool
    ignore_duplicates: bool
    computes_statistics: bool
    max_examples: int | None
    num_shards: int | None
    bytes_per_shard: int

    def encoder(self) -> KeyedEncoder:
        return KeyedEncoder(self.features, self.name, self.shuffles)

    def plan(self) -> WritePlan:
        """Choose the write's id. With `num_shards`, the caller alone ends shards."""
        options = (
            WriteOptions(rows_per_shard=1 << 47)
            if self.num_shards
            else WriteOptions(bytes_per_shard=self.bytes_per_shard)
        )
        return plan_write(self.folder, schema_of(self.features), options, is_reported=False)

    def accumulator(self) -> StatisticsAccumulator | None:
        return StatisticsAccumulator(schema_of(self.features)) if self.computes_statistics else None

    def final_rows(self, sorter: Sorter) -> Iterator[pa.RecordBatch]:
        schema = schema_of(self.features)
        for batch in sorter.sorted():
            yield without_keys(without_duplicates(batch, self.name, self.ignore_duplicates), schema)


def write_split(
    job: SplitJob, pairs: Iterable[object], progress: bool | None
) -> DatasetFeatureStatistics | None:
    """Generate a split in this process, and return its statistics if they are wanted."""
    encoder, plan, statistics = job.encoder(), job.plan(), job.accumulator()
    scratch = job.folder.parent.path if job.folder.is_local else None
    with contextlib.ExitStack() as cleanup:
        sorter = cleanup.enter_context(contextlib.closing(Sorter(encoder.schema, scratch)))
        advance = cleanup.enter_context(counting(progress, f"Generating {job.name}", None))
        chosen = pairs if job.max_examples is None else itertools.islice(pairs, job.max_examples)
        for batch in itertools.chain(encoder.feed(chosen), encoder.flush()):
            sorter.add(batch)
            advance(batch.num_rows)
        rows = observed(job.final_rows(sorter), statistics)
        count = job.num_shards or 1
        ends = [round(sorter.num_rows * number / count) for number in range(1, count + 1)]
        plan.commit(write_shards(plan, rows, ends))
    return statistics and statistics.result()


def observed(
    batches: Iterable[pa.RecordBatch], statistics: StatisticsAccumulator | None
) -> Iterator[pa.RecordBatch]:
    """Pass batches on, while another thread adds them to the statistics."""
    if statistics is None:
        yield from batches
        return
    with ThreadPoolExecutor(1, "tfxio_lite-statistics") as thread:
        adding = None
        for batch in batches:
            if adding is not None:
                adding.result()
            adding = thread.submit(statistics.add, batch)
            yield batch
        if adding is not None:
            adding.result()


def write_shards(
    plan: WritePlan, batches: Iterable[pa.RecordBatch], ends: Sequence[int]
) -> list[StagedShard]:
    """Stage rows so that a shard ends at each of these row numbers."""
    staged: list[StagedShard] = []
    for _, pieces in itertools.groupby(_numbered(batches, ends), key=lambda piece: piece[0]):
        staged += plan.write_shards((batch for _, batch in pieces), number=len(staged))
    return staged


def _numbered(
    batches: Iterable[pa.RecordBatch], ends: Sequence[int]
) -> Iterator[tuple[int, pa.RecordBatch]]:
    done = number = 0
    for batch in batches:
        while batch.num_rows:
            while ends[number] <= done:
                number += 1
            piece = batch.slice(0, ends[number] - done)
            yield number, piece
            batch, done = batch.slice(piece.num_rows), done + piece.num_rows


def describe_split(
    folder: Location, statistics: DatasetFeatureStatistics | None = None
) -> SplitInfo:
    if (manifest := find_manifest(folder)) is None:
        raise NotFoundError(f"{folder} was not written. All workers must see one filesystem.")
    return SplitInfo(
        folder.name,
        [shard.rows for shard in manifest.shards],
        Size(sum(shard.size for shard in manifest.shards)),
        DatasetFeatureStatistics() if statistics is None else statistics,
        [shard.name for shard in manifest.shards],
        folder.uri,
        ParquetFormat(folder).fingerprint,
    )


def scanned_statistics(folder: Location) -> DatasetFeatureStatistics:
    source = Source.of(ParquetFormat(folder))
    statistics = StatisticsAccumulator(source.schema)
    for batch in source.scan():
        statistics.add(batch)
    return statistics.result()
