"""A group of dense tensors gives what their codecs give, errors included."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

import tfxio_lite as tl
from tests.conversion.shortcuts import adapter_of
from tests.strategies import assert_same_value, random_array
from tfxio_lite.backends import tensorflow_backend
from tfxio_lite.conversion.codecs import dense_group

MEMBERS = {"a": ("int64", ()), "b": ("float16", (2, 3)), "c": ("uint8", (1,)), "d": ("int64", (2,))}
OTHERS = {"flag": ("bool", ()), "text": ("string", ()), "wide": ("float32", (50,))}
SPECS = {
    name: tf.TensorSpec([None, *shape], dtype)
    for name, (dtype, shape) in (OTHERS | MEMBERS).items()
}


def tensors_of(rows):
    rng = np.random.default_rng(rows)
    return {
        name: tf.constant(random_array(rng, dtype, (rows, *shape)), tf.as_dtype(dtype))
        for name, (dtype, shape) in (MEMBERS | OTHERS).items()
    }


def outcomes(call):
    """Return what the call gives or raises, with a group and without one."""
    results = []
    for least in (dense_group._MIN_MEMBERS, 1000):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(dense_group, "_MIN_MEMBERS", least)
            try:
                results.append(call(tl.TensorsToRecordBatchConverter(SPECS)))
            except tl.Error as error:
                results.append((type(error), str(error)))
    return results


def test_the_usual_batch_is_taken_by_the_group():
    converter, tensors = tl.TensorsToRecordBatchConverter(SPECS), tensors_of(5)
    members = [(name,) for name in MEMBERS]
    assert list(converter._group.encode({(k,): v for k, v in tensors.items()})) == members
    for batch in (converter.convert(tensors), converter.convert(tensors).slice(1, 3)):
        assert sorted(adapter_of(converter)._group.decode(batch)) == members


@pytest.mark.parametrize("rows", [0, 1, 5])
@pytest.mark.parametrize("name", ["a", "d"])
@pytest.mark.parametrize(
    "change",
    [
        lambda tensor: tensor,
        lambda tensor: tensor.numpy(),
        lambda tensor: tensor.numpy().tolist(),
        tf.Variable,
        tf.strings.as_string,
        lambda tensor: tf.cast(tensor, tf.uint64),
        lambda tensor: tensor[1:],
        lambda tensor: tensor[..., None],
        tf.reduce_max,
        tf.sparse.from_dense,
        lambda tensor: None,
    ],
)
def test_converting(change, name, rows):
    tensors = tensors_of(rows)
    tensors[name] = change(tensors[name])
    grouped, alone = outcomes(lambda converter: converter.convert(tensors).serialize())
    assert grouped == alone


def test_symbolic_tensors_are_refused():
    with tf.Graph().as_default():
        grouped, alone = outcomes(lambda converter: converter.convert(tensors_of(2)))
    assert grouped == alone and "symbolic" in grouped[1]


def with_column(cells, list_type=None):
    column = pa.array(cells, list_type or pa.large_list(pa.int64()))
    return lambda batch: batch.drop_columns("d").append_column("d", column)


@pytest.mark.parametrize(
    "change",
    [
        lambda batch: batch,
        lambda batch: batch.slice(1),
        lambda batch: batch.slice(0, 2),
        lambda batch: batch.slice(0, 0),
        lambda batch: batch.select(batch.schema.names[::-1]),
        lambda batch: pa.Table.from_batches([batch] * 2000),
        lambda batch: batch.drop_columns("d"),
        lambda batch: batch.append_column("d", batch["d"]),
        with_column([[1, 2], None, [5, 6]]),
        with_column([[1, 2], [3, None], [5, 6]]),
        with_column([[1, 2], [3], [4, 5, 6]]),
        with_column([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int64())),
        with_column([[1, 2], [3, 4], [5, 6]], pa.large_list(pa.float64())),
        lambda batch: with_column([[1, None], [3, 4], [5, 6]])(batch).slice(1),
    ],
)
def test_adapting(change):
    tensors = tensors_of(3)
    grouped, alone = outcomes(
        lambda converter: adapter_of(converter).ToBatchTensors(change(converter.convert(tensors)))
    )
    if isinstance(alone, tuple):
        assert grouped == alone
        return
    assert list(grouped) == list(alone)
    for name, tensor in grouped.items():
        assert_same_value(tf.identity(tensor), alone[name])


def test_a_buffer_that_is_not_aligned_is_copied():
    memory = pa.allocate_buffer(72)
    np.frombuffer(memory, np.int64)[:] = range(9)
    (tensor,) = tensorflow_backend.wrap_buffers([memory.slice(8)], [(np.dtype(np.int64), (8,))])
    assert np.asarray(tensor).ctypes.data % 64 == 0
    assert (tensor + 0).numpy().tolist() == list(range(1, 9))
