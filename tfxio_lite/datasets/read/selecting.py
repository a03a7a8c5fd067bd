"""The rows that a split expression selects, as a source that reads no others."""

import functools
import hashlib
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.datasets.build.encoding import schema_of
from tfxio_lite.datasets.features.connector import FeatureConnector
from tfxio_lite.datasets.info.splits import FileInstruction, SplitDict
from tfxio_lite.datasets.info.stored import INFO_NAME, StoredInfo
from tfxio_lite.datasets.read.config import ReadConfig, SplitLike
from tfxio_lite.errors import ArgumentError, NotFoundError, whole_number
from tfxio_lite.formats.counted.format import CountedRecords
from tfxio_lite.formats.parquet.format import ParquetFormat
from tfxio_lite.metadata.stamps import stamped_layouts
from tfxio_lite.prepared.split_expressions import Rows, share_of
from tfxio_lite.sources.contract import Format, Fragment
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.views.base import View, part_of

ID_COLUMN = "tfds_id"


class Selected(NamedTuple):
    """Rows, and how many shards hold some of them."""

    source: Source
    num_shards: int


class _Selection(View):
    """Runs of rows from the shards of a dataset's splits. Each split is a parent."""

    logical_name = physical_name = "parquet"
    has_own_tasks = True
    stored_bytes = None  # The files hold other rows too.

    def __init__(
        self,
        description: str,
        schema: pa.Schema,
        splits: Mapping[str, Format],
        fragments: Sequence[Fragment],
    ) -> None:
        parents = [Source.of(split, layouts={}) for split in splits.values()]
        super().__init__(parents, schema, description)
        self._names, self.fragments = list(splits), fragments
        self._stored_columns = frozenset(parents[0].columns)

    @functools.cached_property
    def fingerprint(self) -> str:
        content = [*zip(self._names, (p.format.fingerprint for p in self.parents), strict=True)]
        rows = [
            (self._names[f.locator.parent], f.locator.whole.locator, f.first_row, f.num_rows)
            for f in self.fragments
        ]
        return hashlib.sha256(repr([content, rows]).encode()).hexdigest()

    def parent_columns(self, columns: Sequence[str]) -> Sequence[str]:
        return [column for column in columns if column in self._stored_columns]

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        stored = super().read(fragment, columns)
        return self._with_ids(stored, fragment, range(fragment.num_rows), columns)

    def take(self, fragment: Fragment, rows: np.ndarray, columns: Sequence[str]) -> pa.RecordBatch:
        return self._with_ids(super().take(fragment, rows, columns), fragment, rows, columns)

    def _with_ids(
        self, batch: pa.RecordBatch, fragment: Fragment, rows: Iterable[int], columns: Sequence[str]
    ) -> pa.RecordBatch:
        if batch.num_columns == len(columns):
            return batch
        position, shard = fragment.locator.parent, posixpath.basename(fragment.path)
        if not isinstance(self.parents[position].format, CountedRecords):  # TFDS's have the split.
            shard = f"{self._names[position]}/{shard}"
        ids = ByteStrings.from_objects([f"{shard}__{fragment.first_row + row}" for row in rows])
        arrays = [batch[name] if name in self._stored_columns else ids.array for name in columns]
        return make_batch(arrays, self.schema_of(columns), len(ids.array))


def select(folder: Location, stored: StoredInfo, split: SplitLike, config: ReadConfig) -> Selected:
    selected = stored.splits._rows(split)
    formats = open_splits(folder, stored, dict.fromkeys(rows.split for rows in selected))
    description = f"{folder} ({split})"
    return selection(description, stored.features, stored.splits, formats, selected, config)


def open_splits(folder: Location, stored: StoredInfo, names: Iterable[str]) -> dict[str, Format]:
    if (files := stored.tfds_files) is not None:
        return {name: files.open(stored.splits[name], stored.features) for name in names}
    return {name: _open(stored.splits_root(folder) / name, stored) for name in names}


def selection(
    description: str,
    features: FeatureConnector,
    splits: SplitDict,
    formats: Mapping[str, Format],
    selected: Sequence[Rows],
    config: ReadConfig,
) -> Selected:
    """`formats` hold the rows of the selected splits, by name."""
    shards: dict[str, list[tuple[int, Fragment]]] = {}
    for position, (name, opened) in enumerate(formats.items()):
        names = map(posixpath.basename, splits[name].filenames)
        paths = dict(zip(names, splits[name].filepaths, strict=True))
        for whole in opened.fragments:
            shards.setdefault(paths[posixpath.basename(whole.path)], []).append((position, whole))
    instructions = _instructions(splits, selected, config)
    fragments = [part for each in instructions for part in _cut(shards[each.filename], each)]
    schema = schema_of(features)
    if config.add_tfds_id:
        if ID_COLUMN in schema.names:
            raise ArgumentError(f"A feature is named {ID_COLUMN!r}, so add_tfds_id cannot be used.")
        schema = schema.append(pa.field(ID_COLUMN, pa.large_binary(), nullable=False))
    source = Source.of(_Selection(description, schema, formats, fragments))
    return Selected(source, sum(each.take > 0 for each in instructions))


def _open(folder: Location, stored: StoredInfo) -> Format:
    incomplete = (
        f"{folder} does not hold the shards that {INFO_NAME} lists. Restore it, or build it "
        "again with download_mode='reuse_cache_if_exists'."
    )
    try:
        opened = ParquetFormat(folder)
    except NotFoundError as error:
        raise NotFoundError(f"{incomplete}\n{error}") from None
    split = stored.splits[folder.name]
    rows = {str(folder / name): 0 for name in split.filenames}
    for fragment in opened.fragments:
        rows[fragment.path] = rows.get(fragment.path, 0) + fragment.num_rows
    is_same = stamped_layouts(opened.schema) == stamped_layouts(schema_of(stored.features))
    if not is_same or list(rows.values()) != split.shard_lengths:
        raise NotFoundError(incomplete)
    return opened


def _instructions(
    splits: SplitDict, selected: Sequence[Rows], config: ReadConfig
) -> list[FileInstruction]:
    instructions = splits._instructions(selected)
    if config.experimental_interleave_sort_fn is not None:
        sizes = {each.filename: each.examples_in_shard for each in instructions}
        returned = config.experimental_interleave_sort_fn(instructions)
        instructions = list(returned) if isinstance(returned, Iterable) else [returned]
        for each in instructions:
            size = sizes.get(each.filename, -1) if isinstance(each, FileInstruction) else -1
            if size < 0 or not 0 <= each.skip <= each.skip + each.take <= size:
                raise ArgumentError(
                    f"experimental_interleave_sort_fn returned {each!r:.200}, which is not among "
                    "the rows of the shards that it was given. Return those in a new order."
                )
    if (context := config.input_context) is None:
        return instructions
    count = whole_number("num_input_pipelines", context.num_input_pipelines)
    index = whole_number("input_pipeline_id", context.input_pipeline_id, 0)
    if index >= count:
        raise ArgumentError(f"input_pipeline_id is {index}, but there are {count} pipelines.")
    _, start, stop = share_of(Rows("", 0, sum(each.take for each in instructions)), index, count)
    shares = []
    for each in instructions:
        first, last = max(start, 0), min(stop, each.take)
        if first < last:
            shares.append(each.replace(skip=each.skip + first, take=last - first))
        start, stop = start - each.take, stop - each.take
    return shares


def _cut(shard: Sequence[tuple[int, Fragment]], instruction: FileInstruction) -> Iterator[Fragment]:
    """`shard` holds each of its fragments, after the position of its split."""
    for position, whole in shard:
        start = instruction.skip - whole.first_row
        if rows := range(max(start, 0), min(start + instruction.take, whole.num_rows)):
            yield part_of(position, whole, rows)
