"""The bridge to tf.data: one Python call for each block of rows, and TensorFlow ops for each batch.

A block is a pure function of its index, which is what lets an iterator be checkpointed.
"""

import dataclasses
import itertools
import secrets
import weakref
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfxio_lite.arrow import access
from tfxio_lite.backends.exit_gate import GATE
from tfxio_lite.backends.failed_blocks import batch_numbers, failure_table
from tfxio_lite.backends.inline_map import map_inline
from tfxio_lite.backends.tensorflow_backend import aligned_copy, compose, tf_dtype
from tfxio_lite.backends.tf_distribute import own_share
from tfxio_lite.tensors.dtypes import STRING
from tfxio_lite.tensors.pieces import Piece, assemble, piece_specs
from tfxio_lite.tensors.specs import DenseSpec, RaggedSpec, SparseSpec, Spec
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.typing import Tensor

_ENDLESS = np.iinfo(np.int64).max
_as_is = tf.autograph.experimental.do_not_convert


@dataclasses.dataclass(frozen=True)
class BlockFeed:
    """What the bridge needs to know about a stream of blocks.

    Attributes:
        specs: the spec of each tensor of a batch.
        structure: builds a dataset element from the tensors.
        begin: called as an iterator starts, with nothing or with a worker's index and the number
            of workers. Its integers are kept in checkpoints.
        blocks: takes those integers, and returns how many blocks there are, or None without end.
        read: takes those integers and a block index, and returns the pieces of all tensors.
        end: takes those integers some time after the iterator is gone.
        batches: how many there are, or None without end.
        fingerprint: a checkpoint with another one is refused.
    """

    specs: Sequence[Spec]
    structure: Callable[[Sequence[Tensor]], object]
    begin: Callable[[Sequence[int]], Sequence[int]]
    blocks: Callable[[tuple[int, ...]], int | None]
    read: Callable[[tuple[int, ...], int], Sequence[Piece]]
    end: Callable[[tuple[int, ...]], None]
    batches: int | None
    fingerprint: str


@_as_is
def make_dataset(
    feed: BlockFeed, threads: int, prefetch: int = -1, asks_for_share: bool = False
) -> tf.data.Dataset:
    """Return the feed's batches. A `prefetch` of -1 leaves it to tf.data.

    With `asks_for_share`, tf.distribute tells `begin` the worker instead of dealing out batches.
    Users' checkpoints name each stage and hold blocks as `_Wire` sends them, so both are fixed.
    """
    wire = _Wire(feed.specs)

    def begin(share: np.ndarray) -> np.ndarray:
        with GATE.passage():
            return _watched(tuple(feed.begin(share.tolist() if asks_for_share else ())), feed.end)

    def count_blocks(run: np.ndarray) -> np.int64:
        with GATE.passage():
            blocks = feed.blocks(tuple(run.tolist()))
            return np.int64(_ENDLESS if blocks is None else blocks)

    def read(run: np.ndarray, index: np.ndarray) -> list[tf.Tensor | np.ndarray]:
        with GATE.passage():
            try:
                return wire.send(feed.read(tuple(run.tolist()), int(index)))
            except BaseException as error:  # Whatever escapes, tf.data would skip the block.
                return wire.send_failure(error)

    def start(share: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        run = tf.numpy_function(begin, [share], tf.int64, stateful=False)
        return _shaped(run, [None]), tf.constant(feed.fingerprint)

    def number_blocks(run: tf.Tensor, fingerprint: tf.Tensor) -> tf.data.Dataset:
        # Restoring an iterator calls this again with the saved element, so this check runs then.
        message = ["The checkpoint is of other data or settings:", fingerprint, "is now"]
        check = tf.raw_ops.Assert(
            condition=tf.equal(fingerprint, feed.fingerprint), data=[*message, feed.fingerprint]
        )
        with tf.control_dependencies([check]):
            blocks = tf.numpy_function(count_blocks, [run], tf.int64, stateful=False)
        return _numbered(run, tf.data.Dataset.range(_shaped(blocks, [])))

    def read_block(index: tf.Tensor, run: tf.Tensor) -> tuple[tf.Tensor, ...]:
        outputs = tf.numpy_function(read, [run, index], wire.dtypes, stateful=False)
        return tuple(map(_shaped, outputs, wire.shapes))

    def number_batches(*block: tf.Tensor) -> tf.data.Dataset:
        return _numbered(block, batch_numbers(block[0]))

    def cut(index: tf.Tensor, block: Sequence[tf.Tensor]) -> object:
        return feed.structure(_tensors(feed.specs, wire.receive(block, index)))

    # tf.data renames a map that it runs in parallel, and checkpoints name it: those of eager
    # datasets hold plain maps, and those of datasets in a graph hold what tf.data chose.
    is_eager = tf.executing_eagerly()
    dataset = own_share() if asks_for_share else tf.data.Dataset.range(1)
    dataset = dataset.map(_as_is(start), synchronous=is_eager).flat_map(_as_is(number_blocks))
    # Threads of its own, since reads that wait on files must not occupy those that run a model.
    dataset = dataset.map(
        _as_is(read_block), threads, deterministic=True, use_unbounded_threadpool=True
    )
    dataset = dataset.flat_map(_as_is(number_batches))
    dataset = map_inline(dataset, cut) if is_eager else dataset.map(_as_is(cut))
    cardinality = tf.data.INFINITE_CARDINALITY if feed.batches is None else feed.batches
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(cardinality))
    return dataset.prefetch(prefetch) if prefetch else dataset


@_as_is
def watch_ends(
    dataset: tf.data.Dataset, batches: int, reached: Callable[[int], None]
) -> tf.data.Dataset:
    """Call `reached` with the index of the first and the last batch, as each is handed out."""

    def report(index: np.ndarray) -> np.bool_:
        with GATE.passage():
            reached(int(index))
        return np.True_

    def passes(index: tf.Tensor, _: object) -> tf.Tensor:
        return tf.cond(
            tf.equal(index, 0) | tf.equal(index, batches - 1),
            lambda: _shaped(tf.numpy_function(report, [index], tf.bool, stateful=False), []),
            lambda: tf.constant(True),
        )

    # Nothing after the filter may read ahead, or a look at one batch would pass for a whole read.
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False
    dataset = dataset.enumerate().filter(_as_is(passes))
    dataset = dataset.map(_as_is(lambda _, batch: batch), synchronous=True)
    return dataset.apply(tf.data.experimental.assert_cardinality(batches)).with_options(options)


def _watched(
    numbers: tuple[int, ...], when_dropped: Callable[[tuple[int, ...]], None]
) -> tf.Tensor:
    """Return an array whose end tells of its iterator's, which tf.data does not report.

    TensorFlow wraps an aligned array without copying it, and lets go of it with the tensor.
    """
    array = aligned_copy(np.array(numbers, np.int64))
    weakref.finalize(array, when_dropped, numbers).atexit = False
    return array


def _numbered(element: object, numbers: tf.data.Dataset) -> tf.data.Dataset:
    return tf.data.Dataset.zip(numbers, tf.data.Dataset.from_tensors(element).repeat())


def draw_seed() -> int:
    """Return a random seed or, if `tf.random.set_seed` was called, one that follows from that."""
    global_seed, own_seed = tf.compat.v1.random.get_seed(None)
    return secrets.randbits(63) if global_seed is None else int(global_seed) << 31 ^ int(own_seed)


class _Wire:
    """How a block crosses from Python to TensorFlow: a table of bounds, then each piece's arrays.

    Strings cross as one buffer, with their starts and lengths.
    """

    def __init__(self, specs: Sequence[Spec]) -> None:
        self._arrays = [array for spec in specs for array in piece_specs(spec)]
        is_whole_rows = [
            isinstance(spec, DenseSpec) and not _varies(spec)
            for spec in specs
            for _ in piece_specs(spec)
        ]
        # The piece whose bounds each one has. Dense tensors share theirs, which saves ops.
        self._bounded_like = [
            is_whole_rows.index(True) if whole else piece
            for piece, whole in enumerate(is_whole_rows)
        ]
        self._cuts = [_rows_between if whole else _values_between for whole in is_whole_rows]
        self._bounded = sorted(set(self._bounded_like))
        parts: list[tuple[tf.DType, Sequence[int | None]]] = [
            (tf.int64, [None, 2 * len(self._bounded), 1])
        ]
        for array in self._arrays:
            shape = [None] if _varies(array) else [None, *array.shape[1:]]
            if array.dtype == STRING:
                parts += [(tf.string, []), (tf.int64, shape), (tf.int64, shape)]
            else:
                parts.append((tf_dtype(array.dtype), shape))
            if _varies(array):
                parts.append((tf.int64, [None, len(array.shape)]))
        self.dtypes, self.shapes = map(list, zip(*parts, strict=True))

    def send(self, pieces: Sequence[Piece]) -> list[tf.Tensor | np.ndarray]:
        bounds = np.stack([pieces[piece].bounds for piece in self._bounded], axis=1)
        outputs: list[tf.Tensor | np.ndarray] = [np.hstack([bounds[:-1], bounds[1:]])[:, :, None]]
        for array, _, shapes in pieces:
            if isinstance(array, ByteStrings):
                offsets, data = array.buffers()
                lengths = access.aligned_empty((array.size,))
                spans = (offsets[:-1], np.subtract(offsets[1:], offsets[:-1], out=lengths))
                outputs += [np.array(data, object), *(part.reshape(array.shape) for part in spans)]
            else:
                outputs.append(array)
            if shapes is not None:
                outputs.append(shapes)
        return outputs

    def send_failure(self, error: BaseException) -> list[tf.Tensor | np.ndarray]:
        """Return a block that holds the error in place of its bounds, and nothing else."""
        empty = [
            np.array(b"", object)
            if dtype == tf.string
            else np.zeros([size or 0 for size in shape], dtype.as_numpy_dtype)
            for dtype, shape in zip(self.dtypes[1:], self.shapes[1:], strict=True)
        ]
        return [failure_table(error, 2 * len(self._bounded)), *empty]

    def receive(self, block: Sequence[tf.Tensor], index: tf.Tensor) -> list[tf.Tensor]:
        """Return the arrays of one batch."""
        remaining = iter(block)
        edges = tf.unstack(tf.gather(next(remaining), index))
        stops = edges[len(self._bounded) :]
        bounds = dict(zip(self._bounded, zip(edges, stops, strict=False), strict=True))
        parts = []
        for array, piece, cut in zip(self._arrays, self._bounded_like, self._cuts, strict=True):
            if array.dtype == STRING:
                data, starts, lengths = itertools.islice(remaining, 3)
                part = _substrings(data, *(cut(x, *bounds[piece]) for x in (starts, lengths)))
            else:
                part = cut(next(remaining), *bounds[piece])
            if _varies(array):
                part = tf.reshape(part, tf.gather(next(remaining), index))
            parts.append(_shaped(part, array.shape))
        return parts


def _rows_between(tensor: tf.Tensor, start: tf.Tensor, stop: tf.Tensor) -> tf.Tensor:
    """This is a view where `start` is aligned, as it is for whole batches of usual sizes."""
    return tf.strided_slice(tensor, start, stop, tf.ones_like(start))


def _values_between(tensor: tf.Tensor, start: tf.Tensor, stop: tf.Tensor) -> tf.Tensor:
    """A matrix is cut by memcpy. A vector would go value by value through a pool of threads."""
    if tensor.shape.rank != 1:
        return _rows_between(tensor, start, stop)
    zero, one = (tf.constant([number], tf.int64) for number in (0, 1))
    corners = tf.concat([zero, start], 0), tf.concat([one, stop], 0)
    return tf.reshape(_rows_between(tf.reshape(tensor, [1, -1]), *corners), [-1])


def _substrings(data: tf.Tensor, starts: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    if starts.shape.rank == 1:
        return tf.raw_ops.Substr(input=data, pos=starts, len=lengths)
    flat = _substrings(data, tf.reshape(starts, [-1]), tf.reshape(lengths, [-1]))
    return tf.reshape(flat, tf.shape(starts))


def _varies(array: Spec) -> bool:
    return None in array.shape[1:]


def _tensors(specs: Sequence[Spec], parts: Sequence[tf.Tensor]) -> list[Tensor]:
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
