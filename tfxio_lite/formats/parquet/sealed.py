"""A Parquet shard of ours: read by the page kernels, and what they decline by pyarrow."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tfxio_lite.arrow.batches import as_batch, concat_batches, make_batch, with_schema
from tfxio_lite.arrow.gather import take_rows
from tfxio_lite.formats.columnar_files import SealedShard
from tfxio_lite.formats.parquet.chunks import chunk_range, leaves_by_column
from tfxio_lite.formats.parquet.directory import (
    Directory,
)
from tfxio_lite.formats.parquet.foreign import open_reader, parse_footer
from tfxio_lite.formats.parquet.pages import PageDecoder, Table
from tfxio_lite.formats.parquet.shapes import Shape, shape_of
from tfxio_lite.kernels.declaring import SMALL_INPUT_BYTES, worth_compiling
from tfxio_lite.kernels.parquet.tables import PADDING, Stretch
from tfxio_lite.storage.documents import parsing
from tfxio_lite.storage.documents.parsing import damaged
from tfxio_lite.storage.documents.seal import Footer, Seal
from tfxio_lite.storage.filesystems.fetching.ranges import Range

# pyarrow gives a dictionary 32-bit offsets.
_CODE_BYTES, _MAX_CODED_BYTES = 4, 1 << 30
_KEPT_CHOICES = 8


# Fetching one value by itself costs about as much as decoding this many bytes of a row group.
_BYTES_PER_TAKEN_CELL = 256
# From a shard this small, a row's few checked blocks are most of the file anyway.
_BYTES_FETCHED_WHOLE = 256 << 10


class _Plan(NamedTuple):
    """Where a row group keeps some columns.

    Attributes:
        spans: of the columns, in their order.
        aligned: the position in the file that should get an aligned address.
        stretches: of the columns that the kernels read, counted from the first span's start.
    """

    spans: list[int]
    aligned: int | None
    stretches: Table


class _Choice(NamedTuple):
    """Some of a shard's columns, and how they are decoded.

    Attributes:
        positions: of the columns among a row group's spans.
        compiled: which of the columns `decoder` reads.
        plans: of the row groups that have been read.
    """

    schema: pa.Schema
    positions: NDArray[np.int64]
    compiled: list[int]
    compiled_positions: NDArray[np.int64]
    decoder: PageDecoder
    plans: dict[int, _Plan]


class _Cells(NamedTuple):
    """The stretches that hold some rows, their ranges of the file, and their row groups' size."""

    stretches: Table
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    num_bytes: int


class SealedParquet(SealedShard):
    """Checks our own CRCs, which is several times faster than pyarrow's check of the pages'."""

    def __init__(self, footer: Footer, sealed: Seal) -> None:
        super().__init__(footer, sealed)
        reader = parse_footer(footer)
        self._metadata: pq.FileMetaData = reader.metadata
        self._stored: pa.Schema = reader.schema_arrow
        self._leaves = leaves_by_column(reader)
        self._positions = {name: position for position, name in enumerate(self._leaves)}
        self._strings = {field.name for field in self.schema if _holds_strings(field.type)}
        self._choices: dict[tuple[str, ...], _Choice] = {}

    def read(self, opened: pa.NativeFile, group: int, columns: Sequence[str]) -> pa.RecordBatch:
        choice, (rows, num_bytes) = self._choice(columns), self.seal.row_groups[group]
        if (plan := choice.plans.get(group)) is None:
            plan = choice.plans[group] = self._plan(group, choice)
        start, data = self.checked.spans(opened, sorted(plan.spans), plan.aligned, PADDING)

        arrays: list[pa.Array | None] = [None] * len(columns)
        if choice.compiled and worth_compiling(num_bytes * len(columns) // len(self._positions)):
            decoded = choice.decoder.decode(data, plan.stretches, rows, num_bytes)
            for place, array in zip(choice.compiled, decoded, strict=True):
                arrays[place] = array
        if declined := [place for place, array in enumerate(arrays) if array is None]:
            remaining = {columns[place]: plan.spans[place] for place in declined}
            batch = self._decode(group, remaining, start, data)
            for place, array in zip(declined, batch.columns, strict=True):
                arrays[place] = array
        return make_batch(arrays, choice.schema, rows)

    def take(
        self, opened: pa.NativeFile, rows: NDArray[np.int64], columns: Sequence[str]
    ) -> pa.RecordBatch:
        """Return rows, counted from the shard's first. They rise, and do not repeat."""
        choice = self._choice(columns)
        arrays: list[pa.Array | None] = [None] * len(columns)
        if self._takes_cells(choice):
            for place, array in zip(
                choice.compiled, self._take_cells(opened, rows, choice), strict=False
            ):
                arrays[place] = array
        if declined := [place for place, array in enumerate(arrays) if array is None]:
            batch = self._take_from_groups(opened, rows, [columns[place] for place in declined])
            for place, array in zip(declined, batch.columns, strict=True):
                arrays[place] = array
        return make_batch(arrays, choice.schema, len(rows))

    def requests(self, group: int, columns: Sequence[str], rows: np.ndarray | None) -> list[Range]:
        choice = self._choice([name for name in columns if name in self._positions])
        positions, cells = choice.positions, []
        if rows is not None and len(rows) and self._takes_cells(choice):
            found = self._cells(np.unique(rows) + self._directory.group_starts[group], choice)
            if found is not None:
                cells = self.checked.range_requests(found.starts, found.ends)
                positions = np.setdiff1d(positions, choice.compiled_positions)
        spans = positions + (1 + group * len(self._positions))
        return cells + self.checked.span_requests(spans.tolist())

    def _takes_cells(self, choice: _Choice) -> bool:
        size = self.seal.span_ends[-1]
        # Only the kernels can fetch less than a row group, which pays sooner from a store.
        if not self.location.is_local and size > _BYTES_FETCHED_WHOLE:
            size += SMALL_INPUT_BYTES
        return bool(choice.compiled) and worth_compiling(size)

    @functools.cached_property
    def _directory(self) -> Directory:
        with parsing.parsing(self.location, "its seal"):
            return Directory(self.seal)

    def _cells(self, rows: NDArray[np.int64], choice: _Choice) -> _Cells | None:
        """Return where these rows lie, or None if they need most of their row groups."""
        groups = set(self._directory.group_starts[1:].searchsorted(rows, side="right").tolist())
        num_bytes = sum(self.seal.row_groups[group].num_bytes for group in groups)
        if len(rows) > 1 and len(rows) * len(self._positions) * _BYTES_PER_TAKEN_CELL > num_bytes:
            return None
        stretches, starts, ends = self._directory.stretches(
            rows,
            range(min(groups), max(groups) + 1),
            choice.compiled_positions,
            choice.decoder.columns,
        )
        return _Cells(stretches, starts, ends, num_bytes)

    def _take_cells(
        self, opened: pa.NativeFile, rows: NDArray[np.int64], choice: _Choice
    ) -> list[pa.Array | None]:
        """Fetch and decode only what the rows need. Returns nothing if that is most of it all."""
        if (cells := self._cells(rows, choice)) is None:
            return []
        stretches, starts, ends, num_bytes = cells
        fetch = functools.partial(self.checked.ranges, opened, padding=PADDING)
        data, places = fetch(starts, ends)
        stretches["start"], stretches["end"] = places, places + stretches["end"]
        return choice.decoder.decode(
            data, stretches, len(rows), num_bytes, wanted=rows, fetch=fetch
        )

    def _take_from_groups(
        self, opened: pa.NativeFile, rows: NDArray[np.int64], columns: Sequence[str]
    ) -> pa.RecordBatch:
        starts = self._directory.group_starts
        edges = rows.searchsorted(starts)
        parts = [
            take_rows(self.read(opened, g, columns), rows[edges[g] : edges[g + 1]] - starts[g])
            for g in np.diff(edges).nonzero()[0].tolist()
        ]
        return concat_batches(parts, parts[0].schema)

    def _choice(self, columns: Sequence[str]) -> _Choice:
        key = tuple(columns)
        if (choice := self._choices.get(key)) is None:
            shapes = {place: s for place, name in enumerate(key) if (s := self._shape(name))}
            positions = np.array([self._positions[name] for name in key], np.int64)
            choice = _Choice(
                pa.schema(map(self.schema.field, key)),
                positions,
                list(shapes),
                positions[list(shapes)],
                PageDecoder(list(shapes.values())),
                {},
            )
            if len(self._choices) >= _KEPT_CHOICES:
                self._choices = {}
            self._choices[key] = choice
        return choice

    def _shape(self, name: str) -> Shape | None:
        leaf, *others = self._leaves[name]
        if others:
            return None
        return shape_of(
            self.schema.field(name).type,
            self._stored.field(name),
            self._metadata.schema.column(leaf),
            self._metadata.row_group(0).column(leaf).compression,
        )

    def _plan(self, group: int, choice: _Choice) -> _Plan:
        spans = choice.positions + (1 + group * len(self._positions))
        starts, ends = self.checked.span_edges[spans], self.checked.span_edges[spans + 1]
        stretches = np.zeros(len(choice.compiled), Stretch.dtype)
        stretches["column"] = np.arange(len(stretches))
        stretches["start"] = starts[choice.compiled] - starts.min()
        stretches["end"] = ends[choice.compiled] - starts.min()
        stretches["end_row"] = self.seal.row_groups[group].rows
        # Guess where the largest chunk's numbers start. Aligned there, they need no copy.
        aligned, largest = None, int((ends - starts).argmax())
        if largest in choice.compiled:
            width = choice.decoder.shapes[choice.compiled.index(largest)].stored_width
            (leaf,) = self._leaves[choice.schema.field(largest).name]
            values = self._metadata.row_group(group).column(leaf).num_values
            aligned = ends.item(largest) - values * width
        return _Plan(spans.tolist(), aligned, stretches)

    def _decode(
        self, group: int, spans: dict[str, int], start: int, data: pa.Buffer
    ) -> pa.RecordBatch:
        chunk_of = self._metadata.row_group(group).column
        chunks = {name: list(map(chunk_of, self._leaves[name])) for name in spans}
        for name, span in spans.items():
            self._require_in_span(name, span, chunks[name])
        coded = [self._leaves[n][0] for n in spans if n in self._strings and _is_coded(*chunks[n])]
        # The footer counts from the start of the file, so the buffer pretends to begin there.
        # The check above keeps the decoder within the part that exists.
        as_file = pa.foreign_buffer(data.address - start, start + data.size, base=data)
        reader = open_reader(pa.BufferReader(as_file), self._metadata, read_dictionary=coded)
        leaves = [leaf for name in spans for leaf in self._leaves[name]]
        table = reader.read_row_group(group, leaves, use_threads=False)
        schema = pa.schema(map(self.schema.field, spans))
        return with_schema(as_batch(table).select(list(spans)), schema)

    def _require_in_span(
        self, name: str, span: int, chunks: Sequence[pq.ColumnChunkMetaData]
    ) -> None:
        low, high = self.seal.span(span)
        for start, end in map(chunk_range, chunks):
            if not low <= start <= end <= high:
                raise damaged(self.location, f"its footer and its seal disagree on {name!r}")


def _holds_strings(data_type: pa.DataType) -> bool:
    while type(data_type) is pa.LargeListType:
        data_type = data_type.value_type
    return data_type in (pa.large_binary(), pa.large_string())


def _is_coded(chunk: pq.ColumnChunkMetaData) -> bool:
    """Arrow's `take` looks strings up much faster than its Parquet reader does.

    A chunk of more bytes than codes would need has outgrown its dictionary, and goes on plain.
    """
    most_bytes = min(_CODE_BYTES * chunk.num_values, _MAX_CODED_BYTES)
    return chunk.has_dictionary_page and chunk.total_uncompressed_size <= most_bytes
