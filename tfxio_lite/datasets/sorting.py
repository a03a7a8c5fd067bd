"""Sort keyed rows in bounded memory: sorted runs spill to disk as Arrow IPC, and are merged."""

import bisect
import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import concat_batches
from tfxio_lite.arrow.gather import RowPool, take_rows
from tfxio_lite.datasets.errors import DuplicatedKeysError
from tfxio_lite.storage.filesystems import resolve

# Rows are held up to this size, and then spilled.
RUN_BYTES = 16 << 20
# A merge holds one block of each run, and takes on more rows in steps.
_BLOCK_BYTES, _STEP_BYTES = 128 << 10, 4 << 20
# More runs than this are first merged into longer ones.
MAX_RUNS = 128
# With more columns, the cost of each call shows, so blocks and steps are twice as large.
_FEW_COLUMNS = 8
# Parts with fewer rows are cheaper to join than to gather from one by one.
_FEW_ROWS = 256


def sort_batches(parts: Sequence[pa.RecordBatch], beside_python: bool = False) -> pa.RecordBatch:
    """Join batches, sorted by the last column. Equal rows keep their order.

    Beside a thread that runs Python, each call into Arrow then waits 5 ms for the GIL. With many
    columns, Arrow's two slower calls are then quicker than our several for each column.
    """
    schema = parts[0].schema
    order, rows = pa.concat_arrays([part.column(len(schema) - 1) for part in parts]), None
    if pa.types.is_fixed_size_binary(order.type):
        halves = np.frombuffer(order.buffers()[1], ">u8", 2 * len(order), 16 * order.offset)
        prefixes = halves[::2].astype(np.uint64)
        rows = np.argsort(prefixes)
        if not np.diff(prefixes[rows]).all():
            rows = None
    if rows is None:
        rows = access.to_numpy(pc.sort_indices(order), np.dtype(np.uint64))
    if (rows[1:] > rows[:-1]).all():
        return concat_batches(parts, schema)
    if len(schema) <= _FEW_COLUMNS and len(rows) >= _FEW_ROWS * len(parts):
        return RowPool(parts).take(rows)
    joined = concat_batches(parts, schema)
    if beside_python and len(schema) > _FEW_COLUMNS:
        return joined.take(access.from_numpy(rows.astype(np.int64), pa.int64()))
    return take_rows(joined, rows)


def order_at(batch: pa.RecordBatch, row: int) -> bytes:
    return batch.column(batch.num_columns - 1)[row].as_py()


def rows_through(batch: pa.RecordBatch, bound: bytes) -> int:
    """Return how many rows of a sorted batch do not come after `bound`."""
    order = batch.column(batch.num_columns - 1)
    return bisect.bisect_right(order, bound, key=lambda scalar: scalar.as_py())  # type: ignore[arg-type]


def without_duplicates(batch: pa.RecordBatch, split: str, ignore: bool) -> pa.RecordBatch:
    """Refuse a repeated key in a sorted batch or, with `ignore`, keep its first example."""
    keys, order = batch.columns[-2:]
    repeats = access.to_numpy(pc.equal(order[1:], order[:-1]), np.dtype(bool))
    if not repeats.any():
        return batch
    if ignore:
        return take_rows(batch, np.flatnonzero(np.append(True, ~repeats)))
    key = keys[int(repeats.argmax())].as_py().decode(errors="backslashreplace")
    raise DuplicatedKeysError(
        f"two examples share the same key {key!r:.200}. Make each key unique, or pass "
        "DownloadConfig(ignore_duplicates=True).",
        origin=f"split {split!r}",
    )


def _scale(schema: pa.Schema) -> int:
    return 1 if len(schema) <= _FEW_COLUMNS else 2


class _Run(NamedTuple):
    """Where a run lies in its file, and the last order and the size of each of its blocks."""

    offset: int
    size: int
    blocks: list[tuple[bytes, int]]


class _RunFile:
    def __init__(self, path: str, schema: pa.Schema) -> None:
        self._path, self._schema = path, schema
        self._sink = pa.OSFile(path, "wb")
        self._source = pa.OSFile(path)
        self.runs: list[_Run] = []

    def append(self, batches: Iterable[pa.RecordBatch]) -> None:
        offset, blocks = self._sink.tell(), []
        with pa.ipc.new_stream(self._sink, self._schema) as writer:
            for batch in batches:
                row_bytes = batch.nbytes // batch.num_rows + 1
                rows = max(1, _BLOCK_BYTES * _scale(self._schema) // row_bytes)
                writer.write_table(pa.Table.from_batches([batch]), max_chunksize=rows)
                for start in range(0, batch.num_rows, rows):
                    stop = min(start + rows, batch.num_rows)
                    blocks.append((order_at(batch, stop - 1), (stop - start) * row_bytes))
        self.runs.append(_Run(offset, self._sink.tell() - offset, blocks))

    def cursors(self) -> list["_Cursor"]:
        streams = (self._source.get_stream(run.offset, run.size) for run in self.runs)
        return [_Cursor(stream, run) for stream, run in zip(streams, self.runs, strict=True)]

    def discard(self) -> None:
        self._source.close()
        with contextlib.suppress(OSError):
            self._sink.close()
            os.unlink(self._path)


class _Cursor:
    def __init__(self, stream: pa.NativeFile, run: _Run) -> None:
        self.blocks = run.blocks
        self._reader = iter(
            pa.ipc.open_stream(stream, options=pa.ipc.IpcReadOptions(use_threads=False))
        )
        self._block = next(self._reader, None)

    def take_through(self, bound: bytes) -> Iterator[pa.RecordBatch]:
        while self._block is not None and order_at(self._block, -1) <= bound:
            yield self._block
            self._block = next(self._reader, None)
        if self._block is not None and (rows := rows_through(self._block, bound)):
            yield self._block.slice(0, rows)
            self._block = self._block.slice(rows)


def _merged(cursors: Sequence[_Cursor], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    blocks, size = sorted(block for cursor in cursors for block in cursor.blocks), 0
    for number, (bound, num_bytes) in enumerate(blocks, 1):
        size += num_bytes
        if size >= _STEP_BYTES * _scale(schema) or number == len(blocks):
            size = 0
            if parts := [part for cursor in cursors for part in cursor.take_through(bound)]:
                yield sort_batches(parts)


class Sorter:
    """A stable sort by the last column. Rows of one order always come out in one batch.

    Spilling runs beside the caller, in a temporary folder below `scratch`.
    """

    def __init__(self, schema: pa.Schema, scratch: str | None) -> None:
        self._schema, self._scratch = schema, scratch
        self._held: list[pa.RecordBatch] = []
        self._held_bytes = self.num_rows = 0
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._levels: list[_RunFile] = []
        self._thread = ThreadPoolExecutor(1, "tfxio_lite-spill")
        self._spilling: Future[None] | None = None

    def add(self, batch: pa.RecordBatch) -> None:
        self._held.append(batch)
        self._held_bytes += batch.nbytes
        self.num_rows += batch.num_rows
        if self._held_bytes >= RUN_BYTES:
            self._start_spill()

    def sorted(self) -> Iterator[pa.RecordBatch]:
        if self._spilling is None:
            if self._held:
                yield sort_batches(self._held)
            return
        self._start_spill()
        self._spilling.result()
        with self._disk_errors():
            cursors = [cursor for level in reversed(self._levels) for cursor in level.cursors()]
            yield from _merged(cursors, self._schema)

    def close(self) -> None:
        self._thread.shutdown()
        for level in self._levels:
            level.discard()
        if self._folder is not None:
            self._folder.cleanup()

    def _start_spill(self) -> None:
        if self._spilling is not None:
            self._spilling.result()
        if self._held:
            self._spilling = self._thread.submit(self._spill, self._held)
            self._held, self._held_bytes = [], 0

    def _spill(self, held: list[pa.RecordBatch]) -> None:
        with self._disk_errors():
            run = sort_batches(held, beside_python=True)
            held.clear()
            self._level(0).append([run])
            del run
            for depth, level in enumerate(self._levels):
                if len(level.runs) * _scale(self._schema) >= MAX_RUNS:
                    self._level(depth + 1).append(_merged(level.cursors(), self._schema))
                    level.discard()
                    self._levels[depth] = self._new_file(depth)

    def _level(self, depth: int) -> _RunFile:
        if depth == len(self._levels):
            self._levels.append(self._new_file(depth))
        return self._levels[depth]

    def _new_file(self, depth: int) -> _RunFile:
        if self._folder is None:
            self._folder = tempfile.TemporaryDirectory(prefix="_sort-", dir=self._scratch)
        return _RunFile(os.path.join(self._folder.name, f"{depth}.arrows"), self._schema)

    def _disk_errors(self) -> contextlib.AbstractContextManager[None]:
        return resolve(self._scratch or tempfile.gettempdir()).errors("sort examples in")
