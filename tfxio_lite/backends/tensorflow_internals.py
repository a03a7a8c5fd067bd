"""The only use of TensorFlow's private names. Each has a public fallback that does the same.

They serve the adapter and the record decoders; datasets are built from public names alone. The
public constructors of composites take 30 to 150 microseconds, which is most of a batch's
conversion. If a release changes these names, a probe fails and the public ones are used.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import tensorflow as tf

_Result = TypeVar("_Result")


def eagerly(function: Callable[..., _Result], *arguments: object) -> _Result:
    """Run TensorFlow ops now, even while a graph is being built."""
    if tf.executing_eagerly():
        return function(*arguments)
    try:
        eager_mode = tf.__internal__.eager_context.eager_mode()
    except AttributeError:
        with ThreadPoolExecutor(1) as thread:  # A graph is the default only in its own thread.
            return thread.submit(function, *arguments).result()
    with eager_mode:
        return function(*arguments)


def public_ragged(values: tf.Tensor | tf.RaggedTensor, row_splits: tf.Tensor) -> tf.RaggedTensor:
    return tf.RaggedTensor.from_row_splits(values, row_splits, validate=False)


def public_sparse(
    indices: tf.Tensor, values: tf.Tensor, dense_shape: tf.Tensor, shape: tuple[int | None, ...]
) -> tf.SparseTensor:
    del shape
    return tf.SparseTensor(indices, values, dense_shape)


def _direct_ragged(values: tf.Tensor | tf.RaggedTensor, row_splits: tf.Tensor) -> tf.RaggedTensor:
    partition = object.__new__(tf.experimental.RowPartition)
    partition.__dict__.update(_EMPTY_PARTITION, _row_splits=row_splits)
    tensor = object.__new__(tf.RaggedTensor)
    tensor.__dict__.update(_values=values, _row_partition=partition)
    return tensor


def _direct_sparse(
    indices: tf.Tensor, values: tf.Tensor, dense_shape: tf.Tensor, shape: tuple[int | None, ...]
) -> tf.SparseTensor:
    tensor = object.__new__(tf.SparseTensor)
    tensor.__dict__.update(
        _indices=indices,
        _values=values,
        _dense_shape=dense_shape,
        _dense_shape_default=tf.TensorShape(shape),
    )
    return tensor


_EMPTY_PARTITION = dict.fromkeys(
    ["_row_lengths", "_value_rowids", "_nrows", "_uniform_row_length", "_nvals"]
)


def _same_state(direct: object, public: object) -> bool:
    if isinstance(public, (tf.RaggedTensor, tf.SparseTensor, tf.experimental.RowPartition)):
        ours, theirs = vars(direct), vars(public)
        return ours.keys() == theirs.keys() and all(_same_state(ours[k], theirs[k]) for k in ours)
    return direct is public or (isinstance(public, tf.TensorShape) and direct == public)


def _checked(
    direct: Callable[..., _Result], public: Callable[..., _Result], *probe: object
) -> Callable[..., _Result]:
    try:
        return direct if _same_state(direct(*probe), public(*probe)) else public
    except (AttributeError, TypeError):
        return public


def choose_constructors() -> tuple[Callable[..., tf.RaggedTensor], Callable[..., tf.SparseTensor]]:
    """Return the fastest correct ragged and sparse constructors. Call it in eager mode."""
    values, splits, indices, shape = (
        tf.constant(items, tf.int64) for items in ([7], [0, 1], [[0, 0]], [1, 1])
    )
    return (
        _checked(_direct_ragged, public_ragged, values, splits),
        _checked(_direct_sparse, public_sparse, indices, values, shape, (1, 1)),
    )
