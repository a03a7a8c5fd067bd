"""TensorFlow's tensors and specs."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfxio_lite.backends import tensorflow_internals
from tfxio_lite.errors import SpecMismatchError, UnsupportedError
from tfxio_lite.tensors.dtypes import dtype_name
from tfxio_lite.tensors.specs import RaggedSpec, SparseSpec, Spec
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import Dense, RaggedArray, SparseArray, Value, map_arrays, splits_of
from tfxio_lite.typing import Tensor

# A buffer with less alignment imports by DLPack, then aborts the process at its first op.
_ALIGNMENT = 64
# Copying this much takes less time than making a read-only array exportable.
_SMALL_BYTES = 32 << 10
# Below this many strings, going in and coming out, a Python object for each is cheaper than ops.
_BULK_STRINGS_IN, _BULK_STRINGS_OUT = 1500, 2000

_UNREADABLE = (tf.errors.OpError, ValueError, BufferError)
_from_dlpack = tf.experimental.dlpack.from_dlpack
_constructors = functools.cache(tensorflow_internals.choose_constructors)

executing_eagerly = tf.executing_eagerly


def tf_dtype(dtype: np.dtype) -> tf.DType:
    return tf.as_dtype(dtype_name(dtype))


def type_spec(spec: Spec) -> tf.TypeSpec:
    dtype = tf_dtype(spec.dtype)
    if isinstance(spec, RaggedSpec):
        splits_dtype = tf_dtype(spec.row_splits_dtype)
        return tf.RaggedTensorSpec(spec.shape, dtype, spec.ragged_rank, splits_dtype)
    kind = tf.SparseTensorSpec if isinstance(spec, SparseSpec) else tf.TensorSpec
    return kind(spec.shape, dtype)


def wrap(value: Value) -> Tensor:
    """Return eager tensors or, while a graph is being built, constants."""
    if tf.executing_eagerly():
        return wrap_eager(value)
    return compose(map_arrays(value, _constant, _constant))


def wrap_eager(value: Value) -> Tensor:
    """Return eager tensors, sharing the value's memory where it is aligned."""
    if type(value) is np.ndarray:
        return _numbers(value)
    if isinstance(value, RaggedArray):
        values, splits = wrap_eager(value.values), _numbers(value.row_splits)
        if value.uniform_row_length is not None:
            return _uniform(values, splits, value.uniform_row_length)
        return _constructors()[0](values, splits)
    if isinstance(value, SparseArray):
        indices, shape = _numbers(value.indices), _numbers(value.dense_shape)
        return _constructors()[1](indices, wrap_eager(value.values), shape, value.shape)
    return _strings(value) if isinstance(value, ByteStrings) else _numbers(value)


def wrap_buffers(
    buffers: Sequence[pa.Buffer], forms: Sequence[tuple[str, tuple[int, ...]]]
) -> list[tf.Tensor]:
    """Return eager tensors of the numbers in buffers, each with a dtype and a shape, not empty."""
    return [
        _from_dlpack(np.ndarray(shape, dtype, buffer).__dlpack__())
        if buffer.is_mutable and not buffer.address % _ALIGNMENT
        else _numbers(np.ndarray(shape, dtype, buffer))
        for buffer, (dtype, shape) in zip(buffers, forms, strict=True)
    ]


def wrap_for_feeding(value: Value) -> Tensor:
    """Return the arrays and value objects that `Session.run` takes and gives."""
    if isinstance(value, RaggedArray):
        values = wrap_for_feeding(value.values)
        return tf.compat.v1.ragged.RaggedTensorValue(values, value.row_splits.copy())
    if isinstance(value, SparseArray):
        values = wrap_for_feeding(value.values)
        return tf.compat.v1.SparseTensorValue(value.indices, values, value.dense_shape)
    view = _plain(value).view()
    view.flags.writeable = view.dtype == object  # Numbers are still the batch's own memory.
    return view


def compose(value: Tensor) -> tf.Tensor | tf.RaggedTensor | tf.SparseTensor:
    """Turn a neutral value whose arrays are tensors into TensorFlow's own composite."""
    if isinstance(value, RaggedArray):
        values = compose(value.values)
        if value.uniform_row_length is not None:
            return _uniform(values, value.row_splits, value.uniform_row_length)
        return tensorflow_internals.public_ragged(values, value.row_splits)
    return tf.SparseTensor(*value) if isinstance(value, SparseArray) else value


def unwrap(tensor: tf.Tensor | tf.RaggedTensor | tf.SparseTensor) -> Value:
    """Return a view of an eager value. TensorFlow's tensors cannot be changed."""
    kind = _kind_of(tensor.__class__)
    if kind is tf.RaggedTensor:
        uniform = tensor.uniform_row_length
        length = None if uniform is None else int(_view(uniform))
        return RaggedArray(unwrap(tensor.values), _view(tensor.row_splits), length)
    if kind is tf.SparseTensor:
        return SparseArray(_view(tensor.indices), unwrap(tensor.values), _view(tensor.dense_shape))
    if kind is tf.Variable:
        tensor = tensor.read_value()
    return unwrap_strings(tensor) if tensor.dtype is tf.string else _view(tensor)


def views(tensors: Sequence[tf.Tensor]) -> list[memoryview] | None:
    """Return the memory of eager, dense tensors of numbers, or None if one is anything else."""
    if not all(issubclass(kind, tf.Tensor) for kind in set(map(type, tensors))):
        return None
    try:
        return [memoryview(tensor) for tensor in tensors]
    except (TypeError, *_UNREADABLE):
        return None


@functools.cache
def _kind_of(tensor_type: type) -> type:
    """These are abstract classes, for which `isinstance` is slow."""
    kinds = (tf.RaggedTensor, tf.SparseTensor, tf.Variable)
    return next((kind for kind in kinds if issubclass(tensor_type, kind)), tf.Tensor)


def _view(tensor: tf.Tensor) -> np.ndarray:
    try:
        return np.asarray(tensor)
    except NotImplementedError:
        raise SpecMismatchError(
            "a symbolic tensor has no values. Pass eager tensors or the result of Session.run."
        ) from None
    except _UNREADABLE as error:
        if tensor.dtype is tf.bfloat16:  # As a scalar, its `__array__` gives no array.
            return np.asarray(tensor.numpy())
        raise UnsupportedError(f"Cannot read a {tensor.dtype.name} tensor: {error}") from None


def unwrap_strings(tensor: tf.Tensor) -> ByteStrings:
    """Copy the strings of a tensor into one buffer."""
    is_eager = tf.executing_eagerly() and not tf.is_symbolic_tensor(tensor)
    shape = tuple(tensor.shape.as_list()) if is_eager else ()
    if math.prod(shape) < _BULK_STRINGS_OUT or not is_eager:
        return ByteStrings.from_objects(_view(tensor))
    lengths = np.frombuffer(tf.raw_ops.StringLength(input=tensor), np.int32)
    offsets = splits_of(lengths)
    data = tf.raw_ops.ReduceJoin(inputs=tensor, reduction_indices=_every_axis(len(shape))).numpy()
    return ByteStrings(ByteStrings.from_buffers(offsets, data).array, shape)


@functools.cache
def _every_axis(rank: int) -> tf.Tensor:
    """ReduceJoin reduces the axes in the order given, so row-major order has the last one first."""
    return tf.constant(np.arange(rank, dtype=np.int32)[::-1])


def _numbers(array: np.ndarray) -> tf.Tensor:
    if array.dtype.kind in "bV" or not array.size:  # DLPack support for these varies.
        return tf.constant(array)
    flags = array.flags
    is_quicker_to_copy = not flags.writeable and array.nbytes <= _SMALL_BYTES
    if is_quicker_to_copy or not flags.c_contiguous or pa.py_buffer(array).address % _ALIGNMENT:
        array = aligned_copy(array)
    elif not flags.writeable:
        array = np.asarray(_Exportable(array))
    return _from_dlpack(array.__dlpack__())


def aligned_copy(array: np.ndarray) -> np.ndarray:
    """Copy into Arrow's pool, whose memory TensorFlow can use as it is."""
    copy = np.ndarray(array.shape, array.dtype, pa.allocate_buffer(array.nbytes))
    copy[...] = array
    return copy


class _Exportable:
    """NumPy will not export read-only memory, though TensorFlow never writes to what it borrows."""

    def __init__(self, array: np.ndarray) -> None:
        self.owner = array
        interface = array.__array_interface__
        self.__array_interface__ = {**interface, "data": (interface["data"][0], False)}


def _strings(strings: ByteStrings) -> tf.Tensor:
    if strings.size < _BULK_STRINGS_IN:
        return tf.constant(strings.to_objects(), tf.string)
    offsets, data = strings.buffers()
    starts, lengths = _numbers(offsets[:-1]), _numbers(offsets[1:] - offsets[:-1])
    flat = tf.raw_ops.Substr(input=data, pos=starts, len=lengths)
    return flat if strings.ndim == 1 else tf.reshape(flat, strings.shape)


def _uniform(
    values: tf.Tensor | tf.RaggedTensor, row_splits: tf.Tensor, length: int
) -> tf.RaggedTensor:
    dtype = row_splits.dtype
    static_count = row_splits.shape[0]
    rows = (
        tf.size(row_splits, dtype) - 1
        if static_count is None
        else tf.constant(static_count - 1, dtype)
    )
    return tf.RaggedTensor.from_uniform_row_length(
        values, tf.constant(length, dtype), nrows=rows, validate=False
    )


def _plain(array: Dense) -> np.ndarray:
    return array.to_objects() if isinstance(array, ByteStrings) else array


def _constant(array: Dense) -> tf.Tensor:
    return tf.constant(_plain(array), tf_dtype(array.dtype))
