"""The bridge to tf.data: one Python call for each block of rows, and TensorFlow ops for each batch.

A block is a pure function of its index, which is what lets an iterator be checkpointed.
"""

import dataclasses
import secrets
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfxio_lite.backends.exit_gate import GATE
from tfxio_lite.backends.tensorflow_backend import compose, split_bytes, tf_dtype
from tfxio_lite.tensors.dtypes import STRING
from tfxio_lite.tensors.pieces import Piece, assemble, piece_specs
from tfxio_lite.tensors.specs import DenseSpec, RaggedSpec, SparseSpec, Spec
from tfxio_lite.tensors.strings import ByteStrings

_ENDLESS = np.iinfo(np.int64).max


@dataclasses.dataclass(frozen=True)
class BlockFeed:
    """What the bridge needs to know about a stream of blocks.

    Attributes:
        specs: the spec of each tensor of a batch.
        structure: builds a dataset element from the tensors.
        begin: called as an iterator starts. Its integers are kept in checkpoints.
        read: takes those integers and a block index, and returns the pieces of all tensors.
        blocks, batches: how many there are, or None without end.
        fingerprint: a checkpoint with another one is refused.
    """

    specs: Sequence[Spec]
    structure: Callable[[Sequence[Any]], Any]
    begin: Callable[[], Sequence[int]]
    read: Callable[[tuple[int, ...], int], Sequence[Piece]]
    blocks: int | None
    batches: int | None
    fingerprint: str


def make_dataset(feed: BlockFeed, threads: int, prefetch: int = -1) -> tf.data.Dataset:
    """Return the feed's batches. A `prefetch` of -1 leaves it to tf.data."""
    arrays = [array for spec in feed.specs for array in piece_specs(spec)]
    output_types = [dtype for array in arrays for dtype in _transport_types(array)]

    def begin(_: np.ndarray) -> np.ndarray:
        with GATE.passage():
            return np.array(feed.begin(), np.int64)

    def read(run: np.ndarray, index: np.ndarray) -> list[Any]:
        with GATE.passage():
            return _transport(feed.read(tuple(run.tolist()), int(index)))

    def start(zero: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        run = tf.numpy_function(begin, [zero], tf.int64, stateful=False)
        return _shaped(run, [None]), tf.constant(feed.fingerprint)

    def read_block(run: tf.Tensor, index: tf.Tensor) -> tuple[tf.Tensor, ...]:
        outputs = tf.numpy_function(read, [run, index], [tf.int64, *output_types], stateful=False)
        return _received(arrays, outputs)

    def iterate(run: tf.Tensor, fingerprint: tf.Tensor) -> tf.data.Dataset:
        # Restoring an iterator calls this again with the saved element, so this check runs then.
        check = tf.debugging.Assert(
            tf.equal(fingerprint, feed.fingerprint),
            [
                "The checkpoint is of other data or settings:",
                fingerprint,
                "is now",
                feed.fingerprint,
            ],
        )
        with tf.control_dependencies([check]):
            count = tf.identity(
                tf.constant(_ENDLESS if feed.blocks is None else feed.blocks, tf.int64)
            )
        blocks = tf.data.Dataset.range(count).map(
            lambda index: (index, read_block(run, index)), threads, deterministic=True
        )
        blocks = blocks.scan(tf.constant(0, tf.int64), _refuse_gaps)
        return blocks.flat_map(lambda *block: _batches(feed, arrays, block))

    dataset = tf.data.Dataset.range(1).map(start).flat_map(iterate)
    cardinality = tf.data.INFINITE_CARDINALITY if feed.batches is None else feed.batches
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(cardinality))
    return dataset.prefetch(prefetch) if prefetch else dataset


def draw_seed() -> int:
    """Return a random seed or, if `tf.random.set_seed` was called, one that follows from that."""
    global_seed, own_seed = tf.compat.v1.random.get_seed(None)
    return secrets.randbits(63) if global_seed is None else int(global_seed) << 31 ^ int(own_seed)


def without_auto_sharding(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Keep tf.distribute from splitting again what is already one worker's share."""
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return dataset.with_options(options)


def _refuse_gaps(expected: tf.Tensor, indexed_block: Any) -> tuple[tf.Tensor, Any]:
    """After an error, tf.data would carry on with the next block and lose the failed one's rows."""
    index, block = indexed_block
    check = tf.debugging.Assert(
        tf.equal(index, expected), ["An earlier read failed, so rows are missing."]
    )
    with tf.control_dependencies([check]):
        return expected + 1, block


def _varies(array: DenseSpec) -> bool:
    return None in array.shape[1:]


def _transport_types(array: DenseSpec) -> list[tf.DType]:
    elements = [tf.string, tf.int64] if array.dtype == STRING else [tf_dtype(array.dtype)]
    return [*elements, tf.int64] if _varies(array) else elements


def _transport(pieces: Sequence[Piece]) -> list[Any]:
    """Flatten pieces for `numpy_function`: a table of bounds, then each piece's arrays."""
    outputs: list[Any] = [np.stack([piece.bounds for piece in pieces], axis=1)]
    for array, _, shapes in pieces:
        if isinstance(array, ByteStrings):
            offsets, data = array.buffers()
            outputs += [np.array(data, object), offsets]
        else:
            outputs.append(array)
        if shapes is not None:
            outputs.append(shapes)
    return outputs


def _received(arrays: Sequence[DenseSpec], outputs: Sequence[tf.Tensor]) -> tuple[tf.Tensor, ...]:
    """Restore static shapes, and make the block's strings while still on a reader thread."""
    remaining = iter(outputs)
    tensors = [_shaped(next(remaining), [None, len(arrays)])]
    for column, array in enumerate(arrays):
        shape = [None] if _varies(array) else [None, *array.shape[1:]]
        if array.dtype == STRING:
            flat = split_bytes(_shaped(next(remaining), []), _shaped(next(remaining), [None]))
            rows = tensors[0][-1, column]
            elements = flat if len(shape) == 1 else tf.reshape(flat, [rows, *shape[1:]])
        else:
            elements = next(remaining)
        tensors.append(_shaped(elements, shape))
        if _varies(array):
            tensors.append(_shaped(next(remaining), [None, len(array.shape)]))
    return tuple(tensors)


def _batches(
    feed: BlockFeed, arrays: Sequence[DenseSpec], block: Sequence[tf.Tensor]
) -> tf.data.Dataset:
    bounds = block[0][:, :, None]

    def cut(index: tf.Tensor, starts: tf.Tensor, stops: tf.Tensor) -> Any:
        remaining = iter(block[1:])
        parts = []
        for array, start, stop in zip(arrays, tf.unstack(starts), tf.unstack(stops), strict=True):
            part = tf.strided_slice(next(remaining), start, stop)
            if _varies(array):
                part = tf.reshape(part, next(remaining)[index])
            parts.append(_shaped(part, array.shape))
        return feed.structure(_tensors(feed.specs, parts))

    indices = tf.range(tf.shape(bounds)[0] - 1)
    return tf.data.Dataset.from_tensor_slices((indices, bounds[:-1], bounds[1:])).map(cut)


def _tensors(specs: Sequence[Spec], parts: Sequence[tf.Tensor]) -> list[Any]:
    remaining = iter(parts)
    tensors = []
    for spec in specs:
        arrays = [next(remaining) for _ in piece_specs(spec)]
        if isinstance(spec, RaggedSpec) and spec.shape[0] is not None:
            arrays[1].set_shape([spec.shape[0] + 1])
        tensor = compose(assemble(spec, arrays))
        if isinstance(spec, SparseSpec):
            tensor.set_shape(spec.shape)
        tensors.append(tensor)
    return tensors


def _shaped(tensor: tf.Tensor, shape: Sequence[int | None]) -> tf.Tensor:
    tensor.set_shape(shape)
    return tensor
