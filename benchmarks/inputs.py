"""One workload in each of the forms that the jobs start from."""

import functools
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tfxio_lite as tl
from benchmarks import values, workloads
from benchmarks.workloads import Batch, Ragged, Sparse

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
    def specs(self) -> dict[str, Any]:
        return workloads.type_specs(self.workload)

    @functools.cached_property
    def digests(self) -> np.ndarray:
        return values.digests_of(self.batches(_ROWS_PER_STEP))

    def batches(self, size: int) -> Iterator[Batch]:
        for start in range(0, self.rows, size):
            yield rows_between(self.batch, start, min(start + size, self.rows))

    def tensor_batches(self, size: int) -> Iterator[dict[str, Any]]:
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
        import tensorflow as tf
        from tfx_bsl.coders.example_coder import RecordBatchToExamples

        content = hashlib.sha256(self.digests.tobytes()).hexdigest()[:12]
        path = self._cache / f"{self.workload}-{self.rows}-{content}.tfrecord"
        if not path.exists():
            unfinished = self.scratch / path.name
            with tf.io.TFRecordWriter(str(unfinished)) as writer:
                for batch in self.batches(_ROWS_PER_STEP):
                    for record in RecordBatchToExamples(values.to_lists(batch)):
                        writer.write(record)
            os.replace(unfinished, path)
        return path


def rows_between(batch: Batch, start: int, stop: int) -> Batch:
    def cut(column: Any) -> Any:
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
