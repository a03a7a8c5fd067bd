"""`read` and `shuffle`: epochs from files in the page cache, consumed as a training loop does."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfxio_lite as tl
from benchmarks import gil, values
from benchmarks.contest import Contest, Settings, Side
from benchmarks.inputs import Inputs, size_on_disk
from benchmarks.jobs.limit import limit
from benchmarks.values import WrongValuesError
from benchmarks.workloads import Ragged, Sparse

_SHUFFLE_BUFFER = 10_000

Feature = tf.io.FixedLenFeature | tf.io.VarLenFeature | tf.io.RaggedFeature | tf.io.SparseFeature


def read(inputs: Inputs, settings: Settings, shuffled: bool = False) -> Contest:
    def side(name: str, files: Path, dataset_of: Callable[[int], tf.data.Dataset]) -> Side:
        def check() -> None:
            order = "shuffled" if shuffled else "same"
            values.require_rows(values.digests_of(dataset_of(1)), inputs.digests, order)

        training = _Training(dataset_of, inputs.rows, settings)
        return Side(
            name,
            run=training.epoch_seconds,
            check=check,
            disk_bytes=size_on_disk(files),
            first_batch_seconds=training.first_batch_seconds,
            gil_share=training.gil_share if files == inputs.dataset else None,
        )

    size = settings.batch_size
    return Contest(
        [
            side(
                "tfxio_lite",
                inputs.dataset,
                lambda n: our_epochs(inputs.dataset, size, shuffled, n),
            )
        ],
        [side("TFRecord", inputs.tfrecord, lambda n: _tfrecord_epochs(inputs, size, shuffled, n))],
        limit=limit(inputs.dataset),
    )


def shuffle(inputs: Inputs, settings: Settings) -> Contest:
    return read(inputs, settings, shuffled=True)


def our_epochs(folder: Path, batch_size: int, shuffled: bool, epochs: int) -> tf.data.Dataset:
    options = tl.TensorFlowDatasetOptions(batch_size, num_epochs=epochs, shuffle=shuffled)
    return tl.open_dataset(str(folder)).TensorFlowDataset(options)


class _Training:
    """Steps through one iterator inside a `tf.function`, touching every tensor.

    The clock starts after the first batch. The dataset goes on past the last timed step, so what a
    side had read ahead by the start, it reads ahead again by the end.
    """

    def __init__(
        self, dataset_of: Callable[[int], tf.data.Dataset], rows: int, settings: Settings
    ) -> None:
        self._batch_size = settings.batch_size
        self._steps = math.ceil(settings.epochs * rows / settings.batch_size)
        self._epochs = self._steps * settings.batch_size / rows
        self._dataset = dataset_of(math.ceil((self._steps + 1) * settings.batch_size / rows) + 1)
        spec = tf.data.IteratorSpec(self._dataset.element_spec), tf.TensorSpec([], tf.int32)
        self._consume = tf.function(_consume, autograph=False).get_concrete_function(*spec)
        self.first_batch_seconds: list[float] = []

    def epoch_seconds(self) -> float:
        start = time.perf_counter()
        iterator = self._started()
        started = time.perf_counter()
        self._step(iterator, self._steps)
        self.first_batch_seconds.append(started - start)
        return (time.perf_counter() - started) / self._epochs

    def gil_share(self) -> float | None:
        iterator = self._started()
        return gil.share_during(lambda: self._step(iterator, self._steps))

    def _started(self) -> tf.data.Iterator:
        iterator = iter(self._dataset)
        self._step(iterator, 1)
        return iterator

    def _step(self, iterator: tf.data.Iterator, steps: int) -> None:
        _, rows, _ = self._consume(iterator, tf.constant(steps))
        if int(rows) != steps * self._batch_size:
            raise WrongValuesError(f"{steps:,} steps gave {int(rows):,} rows.")


def _consume(iterator: tf.data.Iterator, steps: tf.Tensor) -> list[tf.Tensor]:
    """Return the numbers of steps, rows and elements."""

    def step(done: tf.Tensor, rows: tf.Tensor, elements: tf.Tensor) -> list[tf.Tensor]:
        batch = next(iterator)
        sizes = [tf.size(part, tf.int64) for part in tf.nest.flatten(batch, expand_composites=True)]
        return [done + 1, rows + tf.size(batch["label"], tf.int64), elements + tf.add_n(sizes)]

    zero = tf.constant(0, tf.int64)
    return tf.while_loop(lambda done, *_: done < steps, step, [0, zero, zero])


def _tfrecord_epochs(
    inputs: Inputs, batch_size: int, shuffled: bool, epochs: int
) -> tf.data.Dataset:
    features = {name: _feature(name, column) for name, column in inputs.batch.items()}
    records = tf.data.TFRecordDataset([str(inputs.tfrecord)] * epochs)
    if shuffled:
        records = records.shuffle(_SHUFFLE_BUFFER)
    parsed = records.batch(batch_size).map(
        lambda batch: tf.io.parse_example(batch, features), num_parallel_calls=tf.data.AUTOTUNE
    )
    return parsed.prefetch(tf.data.AUTOTUNE)


def _feature(name: str, column: np.ndarray | Ragged | Sparse) -> Feature:
    """Parse to the kind of tensor that we give. The peer is spared a cast of int64 to int32."""
    elements = column.values if isinstance(column, Ragged | Sparse) else column
    dtype = {"i": tf.int64, "f": tf.float32, "O": tf.string}[elements.dtype.kind]
    if isinstance(column, Sparse):
        shape = column.dense_shape[1:]
        indices = [f"{name}$index{axis}" for axis in range(len(shape))]
        return tf.io.SparseFeature(indices, f"{name}$values", dtype, shape, already_sorted=True)
    if not isinstance(column, Ragged):
        return tf.io.FixedLenFeature(column.shape[1:], dtype)
    if column.varlen:
        return tf.io.VarLenFeature(dtype)
    return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
