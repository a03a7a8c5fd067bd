"""A failed read, sent through tf.data as a block whose batches are errors without end.

An error that a stage raises costs only that element: the next call goes on with the next block.
Sent as data, the failure keeps its place in the order, and nothing behind it is ever reached.
"""

import traceback

import numpy as np
import tensorflow as tf

from tfxio_lite.backends.exit_gate import GATE

# TensorFlow chooses the class of its own error by these, so the first that fits is kept.
_CLASSES = (ValueError, TypeError, MemoryError, NotImplementedError, RuntimeError)
_ADVICE = "No later batch is given, because rows are missing. Start again or restore a checkpoint."


def failure_table(error: BaseException, width: int) -> np.ndarray:
    """Return what stands for a table of bounds: a negative row for the class, then the text."""
    kinds = (kind for kind, base in enumerate(_CLASSES) if isinstance(error, base))
    text = "".join([*traceback.format_exception(error), _ADVICE])
    codes = [-1 - next(kinds, len(_CLASSES) - 1), *text.encode(errors="backslashreplace")]
    return np.array(codes, np.int64)[:, None, None].repeat(width, axis=1)


def batch_numbers(table: tf.Tensor) -> tf.data.Dataset:
    """Return the number of each batch in a block's table of bounds, or its failure for ever."""

    def numbers() -> tf.data.Dataset:
        return tf.data.Dataset.range(tf.shape(table, tf.int64)[0])

    def errors() -> tf.data.Dataset:
        codes = tf.data.Dataset.from_tensors(table[:, 0, 0]).repeat()
        return codes.map(_failing_number, synchronous=True)

    return tf.cond(table[0, 0, 0] < 0, errors, numbers)


@tf.autograph.experimental.do_not_convert
def _failing_number(codes: tf.Tensor) -> tf.Tensor:
    number = tf.numpy_function(_raise, [codes], tf.int64, stateful=False)
    number.set_shape([])
    return number


def _raise(codes: np.ndarray) -> None:
    with GATE.passage():
        raise _CLASSES[-1 - codes[0]](codes[1:].astype(np.uint8).tobytes().decode())
