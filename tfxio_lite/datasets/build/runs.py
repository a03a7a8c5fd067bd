"""Runs: rows that are sorted by their last column, and are read once, a block at a time."""

import bisect
import collections
import contextlib
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

# The system takes a few large writes at half the cost of many small ones.
_WRITE_BYTES = 1 << 20
_SHRINK_BYTES = 1 << 20


def order_at(batch: pa.RecordBatch, row: int) -> bytes:
    return batch.column(batch.num_columns - 1)[row].as_py()


def rows_through(batch: pa.RecordBatch, bound: bytes) -> int:
    """Return how many rows of a sorted batch do not come after `bound`."""
    order = batch.column(batch.num_columns - 1)
    return bisect.bisect_right(order, bound, key=lambda scalar: scalar.as_py())  # type: ignore[arg-type]


class Block(NamedTuple):
    last_order: bytes
    num_bytes: int


class Run:
    """Its `blocks` are those that have rows left."""

    def __init__(
        self, blocks: Iterable[Block], batches: Generator[pa.RecordBatch, None, None]
    ) -> None:
        self.blocks = collections.deque(blocks)
        self._batches = batches
        self._rest: pa.RecordBatch | None = None

    def take_through(self, bound: bytes) -> Iterator[pa.RecordBatch]:
        """Yield the remaining rows that do not come after `bound`."""
        while self.blocks:
            batch, self._rest = self._rest or next(self._batches), None
            if self.blocks[0].last_order > bound:
                if rows := rows_through(batch, bound):
                    yield batch.slice(0, rows)
                self._rest = batch.slice(rows) if rows else batch
                return
            self.blocks.popleft()
            yield batch

    def close(self) -> None:
        self._batches.close()


def held_run(batch: pa.RecordBatch, block_bytes: int) -> Run:
    blocks, slices = _cut(batch, block_bytes)
    return Run(blocks, (part for part in slices))


def spilled_run(batches: Iterable[pa.RecordBatch], block_bytes: int, path: str) -> Run:
    """Write each batch to a file whose name starts with `path`.

    A file holds its last block first, so it can shrink as it is read. The shards then take over
    its room on the disk and in the page cache, and most of it never reaches the disk at all.
    """
    blocks: list[Block] = []
    paths = []
    for number, batch in enumerate(batches):
        cut_blocks, slices = _cut(batch, block_bytes)
        blocks += cut_blocks
        paths.append(f"{path}-{number}.arrow")
        with (
            pa.output_stream(paths[-1], compression=None, buffer_size=_WRITE_BYTES) as sink,
            pa.ipc.new_file(sink, batch.schema) as writer,
        ):
            writer.write_table(pa.Table.from_batches(slices[::-1]))
    return Run(blocks, _consumed(paths))


def _cut(batch: pa.RecordBatch, block_bytes: int) -> tuple[list[Block], Sequence[pa.RecordBatch]]:
    row_bytes = batch.nbytes // batch.num_rows + 1
    rows = max(1, block_bytes // row_bytes)
    slices = [batch.slice(start, rows) for start in range(0, batch.num_rows, rows)]
    return [Block(order_at(part, -1), part.num_rows * row_bytes) for part in slices], slices


def _consumed(paths: Iterable[str]) -> Generator[pa.RecordBatch, None, None]:
    for path in paths:
        with pa.OSFile(path) as file:
            reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
            size = needed = file.size()
            for number in range(reader.num_record_batches - 1, 0, -1):
                yield (batch := reader.get_batch(number))
                needed -= batch.get_total_buffer_size()  # With its header, it took more than that.
                if size - needed >= _SHRINK_BYTES:
                    with contextlib.suppress(PermissionError):  # Some systems protect open files.
                        os.truncate(path, size := needed)
            batch = reader.get_batch(0)
        os.unlink(path)
        yield batch
