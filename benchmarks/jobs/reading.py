"""`read`, `shuffle` and `limits`: whole epochs from files in the page cache, to tensors."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

import tfxio_lite as tl
from benchmarks import values
from benchmarks.contest import Contest, Settings, Side, drain, seconds_of
from benchmarks.inputs import Inputs, size_on_disk
from benchmarks.workloads import Ragged, Sparse

_SHUFFLE_BUFFER = 10_000


def read(inputs: Inputs, settings: Settings, shuffled: bool = False) -> Contest:
    ours = our_epoch(inputs.dataset, settings.batch_size, shuffled)
    peer = _tfrecord_epoch(inputs, settings.batch_size, shuffled)
    order = "shuffled" if shuffled else "same"
    return Contest(
        [_side("tfxio_lite", ours, inputs, inputs.dataset, order)],
        [_side("TFRecord", peer, inputs, inputs.tfrecord, order)],
    )


def shuffle(inputs: Inputs, settings: Settings) -> Contest:
    return read(inputs, settings, shuffled=True)


def limits(inputs: Inputs, settings: Settings) -> Contest:
    """Set `read` against each of its halves: decoding the files, and handing out batches."""
    ours = our_epoch(inputs.dataset, settings.batch_size, shuffled=False)
    return Contest(
        [_side("tfxio_lite", ours, inputs, inputs.dataset)],
        # The check fills the cache, so every timed epoch replays it.
        [_bare_decode(inputs), _side("tf.data replay from memory", ours.cache(), inputs)],
        each_peer=True,
    )


def our_epoch(folder: Path, batch_size: int, shuffled: bool) -> tf.data.Dataset:
    options = tl.TensorFlowDatasetOptions(batch_size=batch_size, num_epochs=1, shuffle=shuffled)
    return tl.open_dataset(str(folder)).TensorFlowDataset(options)


def epoch_seconds(epoch: tf.data.Dataset) -> float:
    """Time making an iterator and using it up, but not destroying it.

    On either side, that often waits for the next tick of tf.data's autotuner. The ticks double, so
    an epoch would read as 0.3, 0.6, 1.3 or 2.6 seconds, whatever it took.
    """
    start = time.perf_counter()
    iterator = iter(epoch)
    drain(iterator)
    return time.perf_counter() - start


def _side(
    name: str, epoch: Any, inputs: Inputs, files: Path | None = None, order: str = "same"
) -> Side:
    return Side(
        name,
        run=lambda: epoch_seconds(epoch),
        check=lambda: values.require_rows(values.digests_of(epoch), inputs.digests, order),
        disk_bytes=size_on_disk(files) if files else None,
    )


def _tfrecord_epoch(inputs: Inputs, batch_size: int, shuffled: bool) -> tf.data.Dataset:
    features = {name: _feature(name, column) for name, column in inputs.batch.items()}
    records = tf.data.TFRecordDataset(str(inputs.tfrecord))
    if shuffled:
        records = records.shuffle(_SHUFFLE_BUFFER)
    parsed = records.batch(batch_size).map(
        lambda batch: tf.io.parse_example(batch, features), num_parallel_calls=tf.data.AUTOTUNE
    )
    return parsed.prefetch(tf.data.AUTOTUNE)


def _feature(name: str, column: Any) -> Any:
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


def _bare_decode(inputs: Inputs) -> Side:
    """Decode every row group on all cores, with no checksums and no tensors."""
    footers = {path: pq.read_metadata(path) for path in sorted(inputs.dataset.glob("*.parquet"))}
    groups = [(path, i) for path, footer in footers.items() for i in range(footer.num_row_groups)]

    def decode(group: tuple[Path, int]) -> pa.Table:
        path, index = group
        with pq.ParquetFile(path, metadata=footers[path]) as file:
            return file.read_row_group(index, use_threads=False)

    def decode_all() -> None:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            drain(pool.map(lambda group: decode(group).num_rows, groups))

    return Side(
        "pyarrow's decode alone",
        run=lambda: seconds_of(decode_all),
        check=lambda: values.require_rows(values.digests_of(map(decode, groups)), inputs.digests),
        disk_bytes=size_on_disk(inputs.dataset),
    )
