"""Write a PCollection as a dataset: each bundle stages shards, and one step commits them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.windowed_value import WindowedValue

from tfxio_lite.arrow.batches import empty_batch
from tfxio_lite.beam.examples import bundle_batcher
from tfxio_lite.beam.gathering import Gather, in_one_window
from tfxio_lite.beam.merging import Merge, groups_to_merge, merge, with_merges
from tfxio_lite.beam.source import ReadSource
from tfxio_lite.beam.transformed import (
    Transformed,
    batch_of,
    described_batches,
    is_output_batch,
    is_transformed,
)
from tfxio_lite.conversion.notebook import declared_converter
from tfxio_lite.errors import AlreadyExistsError, Error, SpecMismatchError
from tfxio_lite.storage.agreement import schema_difference
from tfxio_lite.storage.documents.manifest import Summary
from tfxio_lite.storage.snapshots import Snapshot
from tfxio_lite.typing import FileSystemLike, PathLike, Scalar, Specs
from tfxio_lite.writing.appending import MergingBatcher, advising_merge
from tfxio_lite.writing.dataset_commit import committed_shards
from tfxio_lite.writing.inputs.examples import ExampleBatcher
from tfxio_lite.writing.inputs.forms import Forms
from tfxio_lite.writing.options import WriteOptions
from tfxio_lite.writing.plan import StagedShard, WritePlan, plan_write
from tfxio_lite.writing.shards import ShardWriter

_Keyed = tuple[int, Any]


class WriteDataset(beam.PTransform):
    """Write RecordBatches, Tables or examples, in no order: all of them once, or none.

    Without `type_specs`, each bundle infers its own specs, and the write fails unless they agree.
    The output is one element, which appears after the commit and has the `rows`, `shards` and
    `bytes` that were written.

    It also takes the pair of rows and metadata that TensorFlow Transform returns, and stores the
    tensors that the metadata describes.

    Args:
        path: the dataset's folder, as a path or a URI.
        type_specs: a dict of batched specs, ours or TensorFlow's.
        mode: "error", "overwrite" or "append", for when a dataset is already there.
        generic_sparse_tensor_names: rank-2 sparse tensors whose indices are to be stored.
        rows_per_shard: the most rows in one file.
        bytes_per_shard: about the largest size of one file: 128 MiB, if neither bound is given.
        compression: "auto" compresses only the columns that shrink a lot; or "none", "snappy",
            "zstd", "lz4", "gzip" or "brotli".
        format: "parquet" or "arrow". By default an append keeps the dataset's, and any other write
            gives Parquet.
        filesystem: a pyarrow or fsspec filesystem, for paths that are not URIs.
        merge_schema: an append may have new columns, and lack others.
        defaults: with `merge_schema`, a value for the rows that lack each named tensor.
        append_id: a second append with this id adds nothing.
        plain_columns: store scalars as scalars and text as strings, for other programs' sake.

    Raises:
        AlreadyExistsError: when it is applied, if a dataset is there and `mode` is "error".
    """

    def __init__(
        self,
        path: PathLike,
        type_specs: Specs | None = None,
        mode: str = "error",
        *,
        generic_sparse_tensor_names: Collection[str] = (),
        rows_per_shard: int | None = None,
        bytes_per_shard: int | None = None,
        compression: str | None = "auto",
        format: str | None = None,
        filesystem: FileSystemLike | None = None,
        merge_schema: bool = False,
        defaults: Mapping[str, Scalar] | None = None,
        append_id: str | None = None,
        plain_columns: bool = False,
    ) -> None:
        super().__init__()
        schema = None
        if type_specs is not None:
            schema = declared_converter(type_specs, generic_sparse_tensor_names).arrow_schema()
        self._path = path
        self._options = WriteOptions(
            mode,
            rows_per_shard,
            bytes_per_shard,
            compression,
            format,
            filesystem,
            merge_schema,
            defaults,
            append_id,
            plain_columns,
        )
        self._declared_schema = schema
        self._plans: list[WritePlan] = []

    def _extract_input_pvalues(self, given: Any) -> tuple[object, object]:
        """Beam asks which parts of the input are PCollections. Transform's metadata is none."""
        if not is_transformed(given):
            return super()._extract_input_pvalues(given)
        parts = given[0], getattr(given[1], "deferred_metadata", None)
        return given, [part for part in parts if part is not None]

    def expand(self, rows: "beam.PCollection | Transformed") -> beam.PCollection:
        """Return the PCollection of one summary, which follows the commit. Beam calls this.

        Args:
            rows: a PCollection of rows, or the pair that TensorFlow Transform returns.
        """
        rows = described_batches(rows) if is_transformed(rows) else rows
        rows = in_one_window(rows, "WriteDataset")
        # The id is chosen here, since Dask has no usable side inputs.
        plan = plan_write(
            self._path, self._declared_schema, self._options, inputs=_snapshots_upstream(rows)
        )
        self._plans.append(plan)
        staged = rows | "Stage" >> beam.ParDo(_Stage(plan, self._declared_schema))
        return (
            staged
            | "Staged" >> Gather()
            | "PlanMerges" >> beam.FlatMap(_plan_merges, plan).with_output_types(_Keyed)
            | "SpreadMerges" >> beam.GroupByKey()
            | "Merge" >> beam.FlatMap(_merge, plan).with_output_types(Any)
            | "Merged" >> Gather()
            | "Commit" >> beam.Map(_commit, plan).with_output_types(Any)
        )

    def abandon(self) -> None:
        """Remove the files that a failed pipeline staged. Call it once the pipeline has stopped."""
        for plan in self._plans:
            plan.abandon()


def _snapshots_upstream(rows: beam.PCollection) -> list[Snapshot]:
    """Return the snapshots that the pipeline reads on the way to these rows."""
    steps, waiting = set(), [rows.producer]
    while waiting:
        step = waiting.pop()
        if step is not None and step not in steps:
            steps.add(step)
            values = [*step.main_inputs.values(), *(side.pvalue for side in step.side_inputs)]
            waiting += [step.parent, *(value.producer for value in values)]
    reads = (step.transform for step in steps if isinstance(step.transform, ReadSource))
    return [snapshot for read in reads for snapshot in read.snapshots]


@beam.typehints.with_output_types(Any)
class _Stage(beam.DoFn):
    """Only a bundle that succeeds tells of its shards. The commit deletes all others."""

    def __init__(self, plan: WritePlan, declared_schema: pa.Schema | None) -> None:
        self._plan, self._declared_schema = plan, declared_schema
        self._writer: ShardWriter | None = None
        self._batcher: ExampleBatcher | MergingBatcher | None = None

    def start_bundle(self) -> None:
        self.teardown()

    def process(self, element: object) -> None:
        if self._plan.is_repeat:
            return
        if isinstance(element, pa.RecordBatch):
            self._write([element])
        elif isinstance(element, pa.Table):
            self._write(element.to_batches() or [empty_batch(element.schema)])
        elif is_output_batch(element):
            self._write([batch_of(element)])
        else:
            if self._batcher is None:
                self._batcher = self._new_batcher()
            try:
                batches = self._batcher.add(element)
            except Error as error:
                raise advising_merge(error, self._plan) from error.__cause__
            self._write(batches)

    def finish_bundle(self) -> Iterator[WindowedValue]:
        if self._batcher is not None:
            try:
                batches = self._batcher.flush()
            except Error as error:
                raise advising_merge(error, self._plan) from error.__cause__
            self._write(batches)
        if self._writer is None:
            return
        # Batches without rows still tell the schema of an empty dataset.
        shards = self._writer.finish(at_least_one=self._plan.schema is None)
        staged = [StagedShard(shard, self._writer.schema) for shard in shards]
        self.teardown()
        _clear_if_late(self._plan)
        yield from map(GlobalWindows.windowed_value, staged)

    def teardown(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._writer = self._batcher = None

    def _write(self, batches: Iterable[pa.RecordBatch]) -> None:
        for batch in batches:
            if self._writer is None:
                self._writer = self._plan.leased_writer(batch.schema)
            self._writer.write(batch)

    def _new_batcher(self) -> ExampleBatcher | MergingBatcher:
        if self._declared_schema is None and self._plan.merges:
            return MergingBatcher(self._plan, bundle_batcher)
        return bundle_batcher(self._schema_for_examples())

    def _schema_for_examples(self) -> pa.Schema | None:
        if self._declared_schema is not None or self._plan.stored is None:
            return self._declared_schema
        return Forms.of(self._plan.stored).schema


def _clear_if_late(plan: WritePlan) -> None:
    """A runner's spare copy of a bundle may end after the commit, which then missed its shards."""
    if committed_shards(plan.staging):
        plan.staging.renew_lease()  # The commit removed this mark, and clearing goes by it.
        plan.abandon()


def _plan_merges(staged: list[StagedShard], plan: WritePlan) -> Iterator[_Keyed]:
    """Yield the list of all shards under the key 0, then each group to merge."""
    staged = [entry for entry in staged if entry.shard.rows] or staged[:1]
    schema = staged[0].schema if staged else None
    for entry in staged:
        if problem := schema_difference(schema, entry.schema):
            raise SpecMismatchError(
                f"some bundles differ from others: {problem}. Pass type_specs.",
                origin=str(plan.staging.dataset),
            )
    # One schema object is pickled once.
    staged = [
        entry._replace(schema=schema) if entry.schema.equals(schema, check_metadata=True) else entry
        for entry in staged
    ]
    yield from enumerate([staged, *groups_to_merge(staged, plan.options)])


def _merge(numbered: tuple[int, Iterable[Any]], plan: WritePlan) -> Iterator[Any]:
    number, shards = numbered[0], next(iter(numbered[1]))
    if number == 0:
        yield shards
    elif not committed_shards(plan.staging):  # After the commit, the small shards are gone.
        yield merge(plan, shards)
        _clear_if_late(plan)


def _commit(gathered: list[Any], plan: WritePlan) -> Summary:
    staged = next(item for item in gathered if not isinstance(item, Merge))
    shards = with_merges(staged, (item for item in gathered if isinstance(item, Merge)))
    earlier = committed_shards(plan.staging)
    summary = plan.commit(shards)
    if earlier and Summary.of(earlier).rows != summary.rows:
        raise AlreadyExistsError(
            f"An earlier run of this pipeline wrote other rows to {plan.staging.dataset}, and a "
            "pipeline commits only once. Construct it anew for each run."
        )
    return Summary.of(earlier) if earlier else summary
