import gc

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given, settings

import tfxio_lite as tl
from tests.conversion.shortcuts import adapter_for, dense
from tests.strategies import DTYPES, assert_same_value, random_array, specs, values
from tfxio_lite.backends import tensorflow_backend, tensorflow_internals
from tfxio_lite.tensors.strings import ByteStrings

PUBLIC = (tensorflow_internals.public_ragged, tensorflow_internals.public_sparse)


def address(tensor):
    return np.asarray(tensor).ctypes.data


def column_at(offset, count=32):
    """Return int32s that start `offset` bytes past an aligned, read-only address."""
    memory = pa.allocate_buffer(offset + 4 * count)
    np.frombuffer(memory, np.int32, count, offset)[:] = range(count)
    frozen = pa.foreign_buffer(memory.address + offset, 4 * count, memory)
    return pa.Array.from_buffers(pa.int32(), count, [None, frozen])


@pytest.mark.parametrize("offset", [0, 4, 8, 16, 32, 64])
def test_memory_is_shared_only_when_aligned(offset):
    column = column_at(offset, 10_000)  # Small read-only arrays are always copied.
    tensor = tl.from_arrow(pa.record_batch({"x": column}))["x"]
    assert address(tensor) % 64 == 0  # Otherwise the next op would abort the process.
    assert (address(tensor) == column.buffers()[1].address) == (offset % 64 == 0)
    assert (tensor + 1).numpy().tolist() == list(range(1, 10_001))


def test_a_tensor_keeps_its_batchs_memory_alive():
    tensor = tl.from_arrow(pa.record_batch({"x": column_at(0, 4096)}))["x"]
    gc.collect()
    for buffer in [pa.allocate_buffer(4 * 4096) for _ in range(8)]:
        np.frombuffer(buffer, np.uint8)[:] = 255
    assert_same_value(tensor, np.arange(4096, dtype=np.int32))


def test_tensorflow_never_writes_into_a_batch():
    batch = pa.record_batch({"x": column_at(0)})
    variable = tf.Variable(tl.from_arrow(batch)["x"])
    variable.assign_add(tf.ones(32, tf.int32))
    variable.scatter_nd_update([[0]], [9])
    tf.function(lambda x: tf.tensor_scatter_nd_add(-x, [[0]], [9]))(tl.from_arrow(batch)["x"])
    fed = adapter_for(batch.schema, dense()).ToBatchTensors(batch, False)["t"]
    assert not fed.flags.writeable
    assert batch["x"].to_pylist() == list(range(32))


def test_a_tensor_made_from_an_array_does_not_alias_it_into_a_batch():
    array = np.frombuffer(pa.allocate_buffer(256), np.int32)
    array[:] = 1
    batch = tl.to_arrow({"x": tf.convert_to_tensor(array)})
    array[:] = 2
    assert batch["x"].to_pylist() == [[1]] * 64


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0,), (1, 1), (3, 0, 2), (1600,), (40, 5, 9)])
def test_arrays_of_every_dtype_both_ways(dtype, shape):
    """The larger string tensors take the bulk path."""
    array = random_array(np.random.default_rng(0), dtype, shape)
    neutral = tensorflow_backend.unwrap(tf.constant(array, tf.as_dtype(dtype)))
    assert_same_value(neutral, array)
    assert_same_value(tf.identity(tensorflow_backend.wrap(neutral)), array)


def test_bulk_strings_from_a_slice_or_all_empty():
    words = random_array(np.random.default_rng(1), "string", (4000,))
    assert_same_value(tensorflow_backend.wrap(ByteStrings.from_objects(words)[777:]), words[777:])
    blank = np.full(2000, b"", object)
    assert_same_value(tensorflow_backend.wrap(tensorflow_backend.unwrap(tf.constant(blank))), blank)


def test_this_tensorflow_admits_the_fast_constructors():
    assert not set(tensorflow_internals.choose_constructors()) & set(PUBLIC)


def test_changed_internals_select_the_public_constructors(monkeypatch):
    monkeypatch.setitem(tensorflow_internals._EMPTY_PARTITION, "_renamed", None)
    monkeypatch.setattr(tensorflow_internals, "_direct_sparse", lambda *_: object().missing)
    assert tensorflow_internals.choose_constructors() == PUBLIC


@settings(max_examples=50)
@given(
    (specs("ragged", dtypes=["int32"]) | specs("sparse", dtypes=["float32"])).flatmap(values),
)
def test_fast_and_public_constructors_agree(value):
    if isinstance(value, tl.SparseArray) and len(value.values) % 2:
        value.dense_shape[-1] = -1
    fast = tensorflow_backend.wrap(value)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tensorflow_backend, "_constructors", lambda: PUBLIC)
        public = tensorflow_backend.wrap(value)
    assert_same_value(fast, public)
    assert fast.shape.as_list() == public.shape.as_list()
    assert tf.type_spec_from_value(fast) == tf.type_spec_from_value(public)
    assert repr(fast) == repr(public)
    assert_same_value(tf.nest.map_structure(tf.identity, fast, expand_composites=True), public)


def test_fast_composites_work_in_ops_and_functions():
    entries = tl.SparseArray(np.array([[0, 1]]), np.array([5]), np.array([2, 2]))
    tensors = tl.from_arrow(tl.to_arrow({"r": [[1, 2], [3]], "s": entries}))

    def total(r, s):
        return r.to_tensor() + tf.sparse.to_dense(s) + r.row_lengths()[:, None]

    for function in (total, tf.function(total, autograph=False)):
        assert function(**tensors).numpy().tolist() == [[3, 9], [4, 1]]


@pytest.mark.parametrize("has_private_name", [True, False])
def test_ops_run_at_once_inside_a_graph(monkeypatch, has_private_name):
    if not has_private_name:
        monkeypatch.delattr(tf.__internal__.eager_context, "eager_mode")
    with tf.Graph().as_default() as graph:
        assert tensorflow_internals.eagerly(tf.add, 1, 2).numpy() == 3
    assert not graph.get_operations()
