"""Batches as TFDS gives them: dense tensors whose shapes vary are padded."""

import tensorflow as tf

from tfxio_lite.datasets.features.connector import TensorInfo, TensorInfos
from tfxio_lite.datasets.read.decoding import empty_batch
from tfxio_lite.tensors.nesting import flatten, nest
from tfxio_lite.typing import Batch


def _stays_ragged(info: TensorInfo) -> bool:
    """Padding would pass an absent value off as a zero."""
    return info._reads_as_ragged or info.optional or info.kind == "ragged"


def padded_tensor(
    info: TensorInfo, batch: tf.Tensor | tf.RaggedTensor | tf.SparseTensor
) -> tf.Tensor | tf.RaggedTensor | tf.SparseTensor:
    if not isinstance(batch, tf.RaggedTensor) or _stays_ragged(info):
        return batch
    return tf.ensure_shape(batch.to_tensor(), [None, *info.shape])


def batched(dataset: tf.data.Dataset, size: int, stored: TensorInfos) -> tf.data.Dataset:
    """Batch examples, and pad the dense tensors whose shapes vary."""
    specs, infos = flatten(dataset.element_spec), flatten(stored)
    dense = {path: spec for path, spec in specs.items() if isinstance(spec, tf.TensorSpec)}
    varying = {path for path, spec in dense.items() if not spec.shape.is_fully_defined()}
    padded = {path for path in varying if path not in infos or not _stays_ragged(infos[path])}
    if not varying:
        return dataset.batch(size)
    if len(dense) == len(specs) and padded == varying:
        return dataset.padded_batch(size)

    def pad(batch: Batch) -> Batch:
        tensors = flatten(batch)
        for path in sorted(padded):
            tensors[path] = tf.ensure_shape(tensors[path].to_tensor(), [None, *specs[path].shape])
        return nest(tensors.items())

    return dataset.ragged_batch(size).map(pad)


def no_rows(spec: tf.TypeSpec) -> tf.Tensor | tf.RaggedTensor | tf.SparseTensor:
    if isinstance(spec, tf.SparseTensorSpec):
        indices = tf.zeros([0, spec.shape.rank], tf.int64)
        return tf.SparseTensor(indices, tf.zeros([0], spec.dtype), [0, *spec.shape[1:]])
    depth = spec.ragged_rank if isinstance(spec, tf.RaggedTensorSpec) else 0
    values = empty_batch(tf.TensorSpec(spec.shape[depth + 1 :], spec.dtype))
    return tf.RaggedTensor.from_nested_row_splits(values, [[0]] * depth) if depth else values
