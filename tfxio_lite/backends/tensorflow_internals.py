"""The only use of TensorFlow's private names. Each has a public fallback that does the same.

The public constructors of composites take 30 to 150 microseconds, which is most of a batch's
conversion. The public `map` optimises its function anew for each iterator, and hands each of its
ops to another thread. If a release changes these names, a probe fails and the public ones are used.
"""

import functools
import importlib
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf


def eagerly(function: Callable[..., Any], *arguments: Any) -> Any:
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


def public_ragged(values: Any, row_splits: tf.Tensor) -> tf.RaggedTensor:
    return tf.RaggedTensor.from_row_splits(values, row_splits, validate=False)


def public_sparse(
    indices: tf.Tensor, values: tf.Tensor, dense_shape: tf.Tensor, shape: tuple[int | None, ...]
) -> tf.SparseTensor:
    del shape
    return tf.SparseTensor(indices, values, dense_shape)


def _direct_ragged(values: Any, row_splits: tf.Tensor) -> tf.RaggedTensor:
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


def _same_state(direct: Any, public: Any) -> bool:
    if isinstance(public, (tf.RaggedTensor, tf.SparseTensor, tf.experimental.RowPartition)):
        ours, theirs = vars(direct), vars(public)
        return ours.keys() == theirs.keys() and all(_same_state(ours[k], theirs[k]) for k in ours)
    return direct is public or (isinstance(public, tf.TensorShape) and direct == public)


def _checked(direct: Callable[..., Any], public: Callable[..., Any], *probe: Any) -> Any:
    try:
        return direct if _same_state(direct(*probe), public(*probe)) else public
    except (AttributeError, TypeError):
        return public


def choose_constructors() -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return the fastest correct ragged and sparse constructors. Call it in eager mode."""
    values, splits, indices, shape = (
        tf.constant(items, tf.int64) for items in ([7], [0, 1], [[0, 0]], [1, 1])
    )
    return (
        _checked(_direct_ragged, public_ragged, values, splits),
        _checked(_direct_sparse, public_sparse, indices, values, shape, (1, 1)),
    )


class PublicStages:
    """The steps of a tf.data pipeline. Each keeps the order of the elements."""

    def map(self, dataset: Any, function: Callable[..., Any], threads: int | None = None) -> Any:
        deterministic = None if threads is None else True
        return dataset.map(_as_is(function), threads, deterministic=deterministic)

    def flat_map(self, dataset: Any, function: Callable[..., Any]) -> Any:
        return dataset.flat_map(_as_is(function))

    def finish(self, dataset: Any) -> Any:
        return dataset


_as_is = tf.autograph.experimental.do_not_convert


class _DirectStages(PublicStages):
    """The same ops and checkpoints, with functions that run as they are, in the calling thread."""

    def __init__(self, structure: Any, iterator_class: type) -> None:
        self._structure, self._iterator_class = structure, iterator_class

    def map(self, dataset: Any, function: Callable[..., Any], threads: int | None = None) -> Any:
        inline = {"use_inter_op_parallelism": False, "preserve_cardinality": True}
        if threads is None:
            operation, own = tf.raw_ops.MapDataset, {"force_synchronous": True}
            return self._stage(dataset, function, operation, inline | own)
        # Threads of its own, since reads that wait on files must not occupy those that run a model.
        pool = {"num_parallel_calls": threads, "use_unbounded_threadpool": True}
        attributes = inline | pool | {"deterministic": "true"}
        return self._stage(dataset, function, tf.raw_ops.ParallelMapDatasetV2, attributes)

    def flat_map(self, dataset: Any, function: Callable[..., Any]) -> Any:
        return self._stage(dataset, function, tf.raw_ops.FlatMapDataset, {})

    def finish(self, dataset: Any) -> Any:
        return _QuickDataset(dataset, self._iterator_class)

    def _stage(
        self, dataset: Any, function: Callable[..., Any], operation: Any, attributes: dict[str, Any]
    ) -> Any:
        structure, spec = self._structure, None

        def stage(*tensors: tf.Tensor) -> Any:
            nonlocal spec
            element = structure.from_compatible_tensor_list(dataset.element_spec, tensors)
            result = function(*element) if isinstance(element, tuple) else function(element)
            spec = structure.type_spec_from_value(result)
            return structure.to_tensor_list(spec, result)

        # tf.data takes this attribute to mean one device, and then neither places nor optimises.
        on_one_device = {"experimental_ints_on_device": True}
        traced = tf.function(stage, autograph=False, experimental_attributes=on_one_device)
        concrete = traced.get_concrete_function(
            *structure.get_flat_tensor_specs(dataset.element_spec)
        )
        spec = getattr(spec, "element_spec", spec)
        variant = operation(
            input_dataset=tf.data.experimental.to_variant(dataset),
            other_arguments=concrete.captured_inputs,
            f=concrete,
            output_types=structure.get_flat_tensor_types(spec),
            output_shapes=structure.get_flat_tensor_shapes(spec),
            **attributes,
        )
        return _Stage(dataset, variant, spec, concrete)


class _Stage(tf.data.Dataset):
    def __init__(self, before: Any, variant: tf.Tensor, spec: Any, function: Any = None) -> None:
        self._before, self._spec, self._function = before, spec, function
        super().__init__(variant)

    def _inputs(self) -> list[Any]:
        return [self._before]

    @property
    def element_spec(self) -> Any:
        return self._spec


class _QuickDataset(_Stage):
    """The same dataset, whose eager iterators are quicker."""

    def __init__(self, dataset: Any, iterator_class: type) -> None:
        super().__init__(dataset, tf.data.experimental.to_variant(dataset), dataset.element_spec)
        self._iterator_class = iterator_class

    def __iter__(self) -> Any:
        if not tf.executing_eagerly():
            return super().__iter__()
        with tf.device(self._variant_tensor.device):
            return self._iterator_class(self)


def _direct_iterator(plain_iterator: Any) -> type:
    class DirectIterator(plain_iterator):
        """tf.data's own takes 0.3 ms to rebuild each ragged or sparse tensor of an element."""

        def __init__(self, dataset: Any) -> None:
            super().__init__(dataset)
            self._unpack = _unpacker(dataset.element_spec, itertools.count())

        def _next_internal(self) -> Any:
            if not (tf.executing_eagerly() and tf.config.experimental.get_synchronous_execution()):
                return super()._next_internal()
            tensors = tf.raw_ops.IteratorGetNext(
                iterator=self._iterator_resource,
                output_types=self._flat_output_types,
                output_shapes=self._flat_output_shapes,
            )
            return self._unpack(tensors)

    return DirectIterator


def _unpacker(spec: Any, places: Iterator[int]) -> Callable[[Sequence[tf.Tensor]], Any]:
    """Return what builds an element from its flat tensors, in which a composite is one variant."""
    if isinstance(spec, dict):
        by_key = {key: _unpacker(spec[key], places) for key in sorted(spec)}
        entries = [(key, by_key[key]) for key in spec]
        return lambda tensors: {key: unpack(tensors) for key, unpack in entries}
    if isinstance(spec, tuple):
        parts = [_unpacker(part, places) for part in spec]
        return lambda tensors: tuple(unpack(tensors) for unpack in parts)
    place, (make_ragged, make_sparse) = next(places), choose_constructors()

    def sparse(tensors: Sequence[tf.Tensor]) -> tf.SparseTensor:
        parts = tf.raw_ops.DeserializeSparse(serialized_sparse=tensors[place], dtype=spec.dtype)
        sizes = np.asarray(parts[2]).tolist()
        return make_sparse(*parts, tuple(None if size < 0 else size for size in sizes))

    def ragged(tensors: Sequence[tf.Tensor]) -> tf.RaggedTensor:
        nested_splits, value = tf.raw_ops.RaggedTensorFromVariant(
            encoded_ragged=tensors[place],
            input_ragged_rank=-1,
            output_ragged_rank=spec.ragged_rank,
            Tvalues=spec.dtype,
            Tsplits=spec.row_splits_dtype,
        )
        return functools.reduce(make_ragged, reversed(nested_splits), value)

    if isinstance(spec, tf.TensorSpec):
        return operator.itemgetter(place)
    if isinstance(spec, tf.SparseTensorSpec):
        return sparse
    if not set(spec.shape[1 : spec.ragged_rank + 1]) - {None}:
        return ragged
    return lambda tensors: spec._from_compatible_tensor_list([tensors[place]])


_STRUCTURE_MODULE = "tensorflow.python.data.util.structure"


def choose_stages() -> PublicStages:
    """Return the fastest correct stages."""
    return _eager_stages(_STRUCTURE_MODULE) if tf.executing_eagerly() else PublicStages()


@functools.cache
def _eager_stages(structure_module: str) -> PublicStages:
    try:
        ones = tf.data.Dataset.range(1, 2)
        structure = importlib.import_module(structure_module)
        stages = _DirectStages(structure, _direct_iterator(type(iter(ones))))
        zeros = stages.map(stages.flat_map(ones, tf.data.Dataset.range), tf.identity, 1)
        ((ragged, sparse, _),) = stages.finish(stages.map(zeros, _probe))
        is_right = ragged.to_list() == [[0]] and sparse.shape == [1, 1]
    except (ImportError, AttributeError, TypeError, ValueError, tf.errors.OpError):
        return PublicStages()
    return stages if is_right else PublicStages()


def _probe(zero: tf.Tensor) -> tuple[Any, ...]:
    return public_ragged([zero], [0, 1]), tf.SparseTensor([[0, 0]], [zero], [1, 1]), tf.size(zero)
