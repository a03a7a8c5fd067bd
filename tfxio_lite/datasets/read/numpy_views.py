"""Datasets and tensors as NumPy values, in eager mode and in a graph."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tfxio_lite.errors import ArgumentError
from tfxio_lite.typing import Nested

if TYPE_CHECKING:
    import tensorflow as tf


def as_numpy(dataset: object) -> Any:
    """Turn each tensor into an array, and each dataset into an iterable of arrays, in any nesting.

    As in TFDS, ragged tensors stay as they are, and so do sparse ones. In a graph, they come as
    the values that `Session.run` gives.

    Args:
        dataset: a `tf.data.Dataset` or a tensor, or lists, tuples and dicts of them.

    Returns:
        The arrays and iterables, nested in the same way.

    Raises:
        ArgumentError: something in it is neither a tensor nor a dataset.
    """
    import tensorflow as tf

    leaves = tf.nest.flatten(dataset)
    composite = (tf.RaggedTensor, tf.SparseTensor)
    for leaf in leaves:
        if leaf is not None and not isinstance(leaf, (tf.Tensor, tf.data.Dataset, *composite)):
            raise ArgumentError(f"as_numpy takes tensors and datasets, not {leaf!r:.60}.")
    tensors = {
        i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, (tf.Tensor, *composite))
    }
    if tf.executing_eagerly() or not tensors:
        values = {i: t if isinstance(t, composite) else t.numpy() for i, t in tensors.items()}
    else:
        with tf.compat.v1.Session() as session:  # One run, so that they are of the same rows.
            values = session.run(tensors)
    values |= {i: _Arrays(x) for i, x in enumerate(leaves) if isinstance(x, tf.data.Dataset)}
    return tf.nest.pack_sequence_as(dataset, [values.get(i) for i in range(len(leaves))])


class _Arrays:
    """A dataset's elements. It can be iterated many times."""

    def __init__(self, dataset: "tf.data.Dataset") -> None:
        import tensorflow as tf

        self._dataset, self._graph = dataset, None
        if not tf.executing_eagerly():
            iterator = tf.compat.v1.data.make_initializable_iterator(dataset)
            self._graph, self._next = tf.compat.v1.get_default_graph(), iterator.get_next()
            self._initializers = [tf.compat.v1.tables_initializer(), iterator.initializer]

    @property
    def element_spec(self) -> "Nested[tf.TypeSpec]":
        return self._dataset.element_spec

    def __len__(self) -> int:
        return len(self._dataset)

    def __iter__(self) -> Iterator[object]:
        return map(as_numpy, self._dataset) if self._graph is None else self._run()

    def _run(self) -> Iterator[object]:
        import tensorflow as tf

        session = tf.compat.v1.Session(graph=self._graph)
        try:
            for initializer in self._initializers:
                session.run(initializer)
            while True:
                yield session.run(self._next)
        except tf.errors.OutOfRangeError:
            return
        finally:
            session.close()
