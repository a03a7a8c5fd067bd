"""One workload in each of the forms that the jobs start from."""

import functools
import hashlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

import tfxio_lite as tl
from benchmarks import values, workloads
from benchmarks.workloads import Batch, Ragged, Sparse
from tfxio_lite.typing import Specs, Tensors

_ROWS_PER_STEP = 4096


class Inputs:
    """Each form is made on first use. The peers' files stay in `cache`; ours go in `scratch`."""

    def __init__(self, workload: str, rows: int, cache: Path, scratch: Path) -> None:
        self.workload = workload
        self.rows = rows
        self.scratch = scratch
        self._cache = cache

    @functools.cached_property
    def batch(self) -> Batch:
        return workloads.make(self.workload, self.rows)

    @functools.cached_property
    def specs(self) -> Specs:
        return workloads.type_specs(self.workload)

    @functools.cached_property
    def digests(self) -> np.ndarray:
        def write(path: Path) -> None:
            np.save(path, values.digests_of(self.batches(_ROWS_PER_STEP)))

        return np.load(self._kept("npy", write))

    def batches(self, size: int) -> Iterator[Batch]:
        for start in range(0, self.rows, size):
            yield rows_between(self.batch, start, min(start + size, self.rows))

    def tensor_batches(self, size: int) -> Iterator[Tensors]:
        return map(workloads.to_tensorflow, self.batches(size))

    @functools.cached_property
    def dataset(self) -> Path:
        """Our shards, written afresh with default settings."""
        folder = self.scratch / f"{self.workload}-{self.rows}"
        tl.write_batches(str(folder), self.tensor_batches(_ROWS_PER_STEP), self.specs)
        return folder

    @functools.cached_property
    def tfrecord(self) -> Path:
        """The rows as uncompressed tf.Examples."""

        def write(path: Path) -> None:
            import tensorflow as tf
            from tfx_bsl.coders.example_coder import RecordBatchToExamples

            with tf.io.TFRecordWriter(str(path)) as writer:
                for batch in self.batches(_ROWS_PER_STEP):
                    for record in RecordBatchToExamples(values.to_lists(batch)):
                        writer.write(record)

        return self._kept("tfrecord", write)

    @property
    def table(self) -> pa.Table:
        """The rows as the peers hold them best: plain scalars, vectors of a fixed size, lists."""
        return pa.Table.from_batches(map(values.to_plain_columns, self.batches(_ROWS_PER_STEP)))

    @functools.cached_property
    def hugging_face(self) -> Path:
        """An Arrow stream, which is what Hugging Face keeps and maps. No batch spans two chunks."""

        def write(path: Path) -> None:
            table = self.table
            with pa.ipc.new_stream(str(path), table.schema) as writer:
                writer.write_table(table)

        return self._kept("arrow", write)

    @functools.cached_property
    def lance(self) -> Path:
        """A Lance dataset, written with default settings."""
        import lance

        return self._kept(
            f"{lance.__version__}.lance", lambda to: lance.write_dataset(self.table, to)
        )

    def _kept(self, suffix: str, write: Callable[[Path], object]) -> Path:
        """Return a file of the cache. Its name changes with all that its content follows from."""
        code = [Path(module.__file__ or "").read_bytes() for module in (workloads, values)]
        version = hashlib.sha256(b"".join([*code, np.__version__.encode()])).hexdigest()[:12]
        path = self._cache / f"{self.workload}-{self.rows}-{version}.{suffix}"
        if not path.exists():
            write(unfinished := self.scratch / path.name)
            if not path.exists():  # Another run may have been quicker.
                os.replace(unfinished, path)
        return path


def rows_between(batch: Batch, start: int, stop: int) -> Batch:
    def cut(column: np.ndarray | Ragged | Sparse) -> np.ndarray | Ragged | Sparse:
        if isinstance(column, Ragged):
            splits = column.row_splits[start : stop + 1]
            return Ragged(column.values[splits[0] : splits[-1]], splits - splits[0], column.varlen)
        if isinstance(column, Sparse):
            width = len(column.values) // column.dense_shape[0]
            part = slice(start * width, stop * width)
            indices = column.indices[part].copy()
            indices[:, 0] -= start
            return Sparse(indices, column.values[part], (stop - start, *column.dense_shape[1:]))
        return column[start:stop]

    return {name: cut(column) for name, column in batch.items()}


def size_on_disk(path: Path) -> int:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())
