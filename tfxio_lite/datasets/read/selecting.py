"""The rows that a split expression selects, as a source that reads no others."""

import functools
import hashlib
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.datasets.build.encoding import schema_of
from tfxio_lite.datasets.info.split_expressions import Rows, share_of
from tfxio_lite.datasets.info.splits import FileInstruction, SplitDict
from tfxio_lite.datasets.info.stored import INFO_NAME, StoredInfo
from tfxio_lite.datasets.read.config import ReadConfig
from tfxio_lite.errors import ArgumentError, NotFoundError, whole_number
from tfxio_lite.formats.parquet.format import ParquetFormat
from tfxio_lite.metadata.stamps import stamped_layouts
from tfxio_lite.sources.contract import Format, Fragment
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.tensors.strings import ByteStrings

ID_COLUMN = "tfds_id"


class Selected(NamedTuple):
    """Rows, and how many shards hold some of them."""

    source: Source
    num_shards: int


class _Piece(NamedTuple):
    """A fragment's locator: which whole fragment of which split it is cut from."""

    split: str
    whole: Fragment


class Slices(Format):
    """Runs of rows from the shards of a dataset's splits."""

    logical_name = physical_name = "parquet"
    fragments: Sequence[Fragment] = ()

    def __init__(
        self,
        description: str,
        schema: pa.Schema,
        splits: Mapping[str, Format],
        fragments: Sequence[Fragment],
    ) -> None:
        self._description, self._schema = description, schema
        self._splits, self.fragments = splits, fragments

    @property
    def description(self) -> str:
        return self._description

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    @functools.cached_property
    def fingerprint(self) -> str:
        content = [(name, split.fingerprint) for name, split in self._splits.items()]
        rows = [(f.locator.split, f.locator.whole.locator, *f[1:3]) for f in self.fragments]
        return hashlib.sha256(repr([content, rows]).encode()).hexdigest()

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        name, whole = fragment.locator
        split = self._splits[name]
        stored = [column for column in columns if column in self._stored_columns]
        batch = split.read(whole, stored)
        batch = batch.slice(fragment.first_row - whole.first_row, fragment.num_rows)
        if len(stored) == len(columns):
            return batch
        shard = f"{name}/{posixpath.basename(fragment.path)}"
        rows = range(fragment.first_row, fragment.first_row + fragment.num_rows)
        ids = ByteStrings.from_objects([f"{shard}__{row}" for row in rows]).array
        arrays = [batch.column(column) if column in stored else ids for column in columns]
        return make_batch(arrays, pa.schema(map(self._schema.field, columns)), len(rows))

    @functools.cached_property
    def _stored_columns(self) -> frozenset[str]:
        return frozenset(next(iter(self._splits.values())).schema.names)


def select(folder: Location, stored: StoredInfo, split: Any, config: ReadConfig) -> Selected:
    selected = stored.splits._rows(split)
    root = stored.splits_root(folder)
    formats = {
        name: _open(root / name, stored) for name in dict.fromkeys(r.split for r in selected)
    }
    description = f"{folder} ({split})"
    return selection(description, stored.features, stored.splits, formats, selected, config)


def selection(
    description: str,
    features: Any,
    splits: SplitDict,
    formats: Mapping[str, Format],
    selected: Sequence[Rows],
    config: ReadConfig,
) -> Selected:
    """`formats` hold the rows of the selected splits, by name."""
    pieces: dict[str, list[_Piece]] = {}
    for name, opened in formats.items():
        paths = dict(zip(splits[name].filenames, splits[name].filepaths, strict=True))
        for fragment in opened.fragments:
            path = paths[posixpath.basename(fragment.path)]
            pieces.setdefault(path, []).append(_Piece(name, fragment))
    instructions = _instructions(splits, selected, config)
    fragments = [part for each in instructions for part in _cut(pieces[each.filename], each)]
    schema = schema_of(features)
    if config.add_tfds_id:
        if ID_COLUMN in schema.names:
            raise ArgumentError(f"A feature is named {ID_COLUMN!r}, so add_tfds_id cannot be used.")
        schema = schema.append(pa.field(ID_COLUMN, pa.large_binary(), nullable=False))
    source = Source.of(Slices(description, schema, formats, fragments))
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


def _cut(pieces: Sequence[_Piece], instruction: FileInstruction) -> Iterator[Fragment]:
    for piece in pieces:
        whole = piece.whole
        start = max(whole.first_row, instruction.skip)
        stop = min(whole.first_row + whole.num_rows, instruction.skip + instruction.take)
        if start < stop:
            num_bytes = whole.num_bytes * (stop - start) // whole.num_rows
            yield Fragment(whole.path, start, stop - start, num_bytes, piece)
