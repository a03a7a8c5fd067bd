"""Sort keyed rows in bounded memory: sorted runs spill to disk as Arrow IPC, and are merged."""

import contextlib
import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import concat_batches
from tfxio_lite.arrow.gather import take_from_parts, take_rows
from tfxio_lite.datasets.build.runs import Run, held_run, spilled_run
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


def sort_batches(parts: Sequence[pa.RecordBatch], to_spill: bool = False) -> pa.RecordBatch:
    """Join batches, sorted by the last column. Equal rows keep their order.

    Wide rows that are to spill go through Arrow, whose calls wait least for the GIL beside a
    generator. They do so in any thread, since Arrow's result is a little larger: its size decides
    where merged batches end, and that decides which values the statistics sample.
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
        return take_from_parts(parts, rows)
    joined = concat_batches(parts, schema)
    if to_spill and len(schema) > _FEW_COLUMNS:
        indices = access.from_numpy(rows.astype(np.int64), pa.int64())
        columns = [access.take(column, indices) for column in joined.columns]
        return pa.RecordBatch.from_arrays(columns, schema=schema)
    return take_rows(joined, rows)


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


def _merged(runs: Sequence[Run], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    # Each step cuts a block of every run in two, so with many runs it must take more.
    step_bytes = max(_STEP_BYTES, len(runs) * _BLOCK_BYTES // 2) * _scale(schema)
    blocks, size = sorted(block for run in runs for block in run.blocks), 0
    for number, (bound, num_bytes) in enumerate(blocks, 1):
        size += num_bytes
        if size >= step_bytes or number == len(blocks):
            size = 0
            if parts := [part for run in runs for part in run.take_through(bound)]:
                yield sort_batches(parts)


class Sorter:
    """A stable sort by the last column. Rows of one order always come out in one batch.

    Spilling runs beside the caller, in a temporary folder below `scratch`.
    """

    def __init__(self, schema: pa.Schema, scratch: str | None) -> None:
        self._schema, self._scratch = schema, scratch
        self._block_bytes = _BLOCK_BYTES * _scale(schema)
        self._held: list[pa.RecordBatch] = []
        self._held_bytes = self.num_rows = 0
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._run_numbers = itertools.count()
        # A level's runs are merged from those of the level before, so their rows came earlier.
        self._levels: list[list[Run]] = [[]]
        self._thread = ThreadPoolExecutor(1, "tfxio_lite-spill")
        self._spilling: Future[None] | None = None

    def add(self, batch: pa.RecordBatch) -> None:
        self._held.append(batch)
        self._held_bytes += batch.nbytes
        self.num_rows += batch.num_rows
        if self._held_bytes < RUN_BYTES:
            return
        held, self._held, self._held_bytes = self._held, [], 0
        is_behind = self._spilling is not None and not self._spilling.done()
        if is_behind:  # Rather than wait for the thread, take some of its work.
            held = [sort_batches(held, to_spill=True)]
        if self._spilling is not None:
            self._spilling.result()
        self._spilling = self._thread.submit(self._spill, held, is_sorted=is_behind)

    def sorted(self) -> Iterator[pa.RecordBatch]:
        last, self._held = [sort_batches(self._held)] if self._held else [], []
        if self._spilling is None:
            yield from last
            return
        self._spilling.result()
        runs = [run for level in reversed(self._levels) for run in level]
        if last:
            runs.append(held_run(last.pop(), self._block_bytes))
        with self._disk_errors():
            yield from _merged(runs, self._schema)

    def close(self) -> None:
        self._thread.shutdown()
        for run in itertools.chain(*self._levels):
            run.close()
        if self._folder is not None:
            self._folder.cleanup()

    def _spill(self, held: list[pa.RecordBatch], is_sorted: bool) -> None:
        with self._disk_errors():
            if not is_sorted:
                held[:] = [sort_batches(held, to_spill=True)]
            self._levels[0].append(self._spilled(held))
            held.clear()
            for depth, runs in enumerate(self._levels):
                # Each run that is being merged keeps a file open, so later levels hold fewer.
                if len(runs) >= max(2, MAX_RUNS // _scale(self._schema) >> depth):
                    if depth + 1 == len(self._levels):
                        self._levels.append([])
                    self._levels[depth + 1].append(self._spilled(_merged(runs, self._schema)))
                    runs.clear()

    def _spilled(self, batches: Iterable[pa.RecordBatch]) -> Run:
        if self._folder is None:
            self._folder = tempfile.TemporaryDirectory(prefix="_sort-", dir=self._scratch)
        path = os.path.join(self._folder.name, str(next(self._run_numbers)))
        return spilled_run(batches, self._block_bytes, path)

    def _disk_errors(self) -> contextlib.AbstractContextManager[None]:
        return resolve(self._scratch or tempfile.gettempdir()).errors("sort examples in")
