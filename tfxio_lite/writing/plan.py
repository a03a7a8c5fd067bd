"""One write, in steps that may run in different processes: plan, write shards, commit."""

import contextlib
import dataclasses
import os
import secrets
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa

from tfxio_lite.errors import ArgumentError, DataError, SpecMismatchError
from tfxio_lite.metadata.meanings import meanings_in, with_meanings
from tfxio_lite.metadata.stamps import Stamped
from tfxio_lite.storage.agreement import Conformer, schema_difference
from tfxio_lite.storage.columns import storable_schema
from tfxio_lite.storage.documents.manifest import Manifest, Shard, Summary, shard_name
from tfxio_lite.storage.evolution.merging import merged, with_defaults
from tfxio_lite.storage.evolution.plain import in_plain_columns
from tfxio_lite.storage.filesystems import Location, resolve
from tfxio_lite.storage.filesystems.locks import exclusive
from tfxio_lite.storage.filesystems.outcome import Outcome
from tfxio_lite.storage.snapshots import Snapshot
from tfxio_lite.storage.staging import Staging
from tfxio_lite.typing import PathLike
from tfxio_lite.writing.dataset_commit import DatasetCommit, warn_of_repeat
from tfxio_lite.writing.encoders import checked_compression
from tfxio_lite.writing.options import DEFAULT_OPTIONS, WriteOptions
from tfxio_lite.writing.shards import ShardWriter
from tfxio_lite.writing.targets import inspect_target, require_format

# With the process id, this tells a worker from those on other machines.
_MACHINE_TOKEN = secrets.token_hex(4)


class StagedShard(NamedTuple):
    """A shard that waits for the commit. It can be pickled."""

    shard: Shard
    schema: pa.Schema


@dataclasses.dataclass(frozen=True)
class WritePlan:
    """What all writers of one write share. It can be pickled.

    Attributes:
        options: checked ones, with the format that the shards will have.
        stored: the dataset's schema, if it is declared or the dataset is being appended to.
        first_number: that of the first shard. It is 0 unless there are shards that will stay.
        inputs: the datasets that the rows come from, as far as that is known.
        is_reported: False where this is only a step of a larger write.
        is_repeat: the dataset has had an append with this id, so nothing is to be written.
    """

    staging: Staging
    options: WriteOptions
    stored: Stamped | None
    first_number: int
    makes_folder: bool
    inputs: tuple[Snapshot, ...]
    is_reported: bool
    is_repeat: bool = False

    @property
    def schema(self) -> pa.Schema | None:
        return None if self.stored is None else self.stored.schema

    @property
    def merges(self) -> bool:
        """Whether the rows may change the columns of a dataset that is there."""
        return self.options.merge_schema and self.first_number > 0

    def shard_writer(
        self, schema: pa.Schema, *, is_locked: bool = False, attempt: str = "", number: int = 0
    ) -> ShardWriter:
        """Return a writer for batches like `schema`. Unless locked, each shard renews a lease."""

        def place(index: int) -> Location:
            if not is_locked:
                is_one_of_many = attempt and self.staging.dataset.is_object_store
                self.staging.renew_lease(f"{_MACHINE_TOKEN}{os.getpid()}" if is_one_of_many else "")
            position = self.first_number + number + (0 if attempt else index)
            suffix = f"{attempt}{index:06x}" if attempt else ""
            name = shard_name(position, self.staging.write_id, self.options.file_format, suffix)
            return self.staging.shard_folder / name

        return ShardWriter(self.stored_for(schema), self.options, place)

    def stored_for(self, schema: pa.Schema) -> Stamped:
        """Return the dataset's schema once it holds batches like `schema`."""
        options = self.options
        if self.stored is not None and self.first_number:
            if not options.merge_schema:
                return self.stored
            given = storable_schema(schema, options.file_format)
            return merged(self.stored, given, options.defaults or {})
        stored = self.stored or storable_schema(schema, options.file_format)
        # Declared specs do not say which bytes are text. The rows do.
        stored = stored._replace(schema=with_meanings(stored.schema, meanings_in(schema)))
        stored = with_defaults(stored, options.defaults) if options.defaults else stored
        return in_plain_columns(stored) if options.plain_columns else stored

    def write_shards(
        self, batches: Iterable[pa.RecordBatch], *, number: int = 0
    ) -> list[StagedShard]:
        """Stage some of the rows. Any number of processes may call this, and may repeat a call.

        Where shards are not renamed by the commit, their names sort by `number`.
        """
        with contextlib.ExitStack() as cleanup:
            writer = None
            for batch in batches:
                if writer is None:
                    writer = self.leased_writer(batch.schema, number)
                    cleanup.callback(writer.close)
                writer.write(batch)
            if writer is None:
                return []
            return [StagedShard(shard, writer.schema) for shard in writer.finish()]

    def leased_writer(self, schema: pa.Schema, number: int = 0) -> ShardWriter:
        """Return a writer for a process that holds no lock, with shard names of its own."""
        if self.staging.dataset.is_local:
            with exclusive(self.staging.dataset):  # Or it could be cleared before it has a lease.
                self.staging.renew_lease()
        return self.shard_writer(schema, attempt=secrets.token_hex(5), number=number)

    def commit(self, staged: Iterable[StagedShard]) -> Summary:
        """Publish these shards in this order, and delete all others that this write staged.

        A shard that is given twice counts once, and a repeated commit changes nothing.
        """
        if self.is_repeat:
            return Summary(0, 0, 0)
        entries = list({entry.shard.name: entry for entry in staged}.values())
        schema = entries[0].schema if entries else self.schema
        if schema is None:
            raise DataError(
                "there are no rows, so their specs are unknown. Pass type_specs to write an empty "
                "dataset.",
                origin=str(self.staging.dataset),
            )
        for entry in entries:
            if problem := schema_difference(schema, entry.schema):
                raise SpecMismatchError(
                    f"some rows differ from others: {problem}. Pass type_specs."
                )
        shards = [entry.shard for entry in entries]
        if not shards and not self.first_number:
            with contextlib.closing(self.leased_writer(schema)) as writer:
                shards, schema = writer.finish(at_least_one=True), writer.schema
        staged_rows = Manifest(self.options.file_format, schema, tuple(shards))
        planned_on = self.schema if self.first_number else None
        is_added = self.ending().commit(self.options, staged_rows, self.inputs, planned_on)
        return Summary.of(shards if is_added else [])

    def abandon(self) -> None:
        """Remove whatever was staged and not committed."""
        self.ending().abandon(self.makes_folder)

    def ending(self) -> DatasetCommit:
        return DatasetCommit(self.staging, Outcome(self.staging.dataset, self.is_reported))


def plan_write(
    path: PathLike,
    schema: pa.Schema | None = None,
    options: WriteOptions = DEFAULT_OPTIONS,
    *,
    inputs: Sequence[Snapshot] = (),
    is_reported: bool = True,
) -> WritePlan:
    """Check the arguments and the folder, and choose the write's id. Nothing is written.

    Without `format`, an append keeps the dataset's, and any other write gives Parquet.
    """
    options = options.checked()
    folder = resolve(path, options.filesystem)
    existing = inspect_target(folder, options.mode, inputs)
    kept = existing if options.mode == "append" else None
    format = options.format or (kept.format if kept else options.file_format)
    compression = checked_compression(options.compression, format)
    options = dataclasses.replace(options, format=format, compression=compression, filesystem=None)
    if kept is None:
        stored = None if schema is None else storable_schema(schema, format)
    else:
        require_format(folder, kept, format)
        stored = Stamped.read(kept.schema)
        if options.plain_columns and in_plain_columns(stored).schema.types != kept.schema.types:
            raise ArgumentError(
                f"{folder} keeps its scalars in lists or its text as bytes, and an append cannot "
                "change that. Leave out plain_columns=True, or overwrite the dataset with it."
            )
    staging = Staging(folder, secrets.token_hex(8))
    first_number = kept.next_number if kept else 0
    makes_folder = not folder.exists()
    inputs = tuple(inputs) if options.mode == "overwrite" else ()  # Beam sends it to each worker.
    plan = WritePlan(staging, options, stored, first_number, makes_folder, inputs, is_reported)
    if kept is not None and options.append_id in kept.append_ids:
        warn_of_repeat(folder, options.append_id)
        return dataclasses.replace(plan, is_repeat=True)
    if kept is not None and schema is not None:
        try:
            Conformer(plan.stored_for(schema), format, options.merge_schema).accept(schema)
        except SpecMismatchError as error:
            raise error.located(origin=str(folder)) from None
    return plan
