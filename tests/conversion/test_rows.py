import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests.conversion.shortcuts import sparse_array
from tests.strategies import as_tensorflow, assert_same_value, specs, values
from tfxio_lite.errors import ArgumentError, DataError


@settings(max_examples=150)
@given(specs().flatmap(values), st.booleans())
def test_stack_reverses_unbatch(value, in_tensorflow):
    tensor = as_tensorflow(value) if in_tensorflow else value
    rows = tl.unbatch(tensor)
    assert len(rows) == value.shape[0]
    stacked = tl.stack(rows)
    assert type(stacked) is type(tensor)
    assert_same_value(stacked, value)


@st.composite
def fully_ragged(draw):
    rank, inner = draw(st.integers(1, 3)), draw(st.lists(st.integers(1, 2), max_size=2))
    dtype = draw(st.sampled_from(["int32", "float32", "string", "bool"]))
    splits_dtype = draw(st.sampled_from(["int32", "int64"]))
    spec = tl.RaggedSpec([None] * (rank + 1) + inner, dtype, rank, splits_dtype)
    return spec, draw(values(spec))


@settings(max_examples=60)
@given(fully_ragged())
def test_ragged_rows_agree_with_tensorflows_variants(case):
    spec, value = case
    tensor = as_tensorflow(value)

    def encode(part, batched):
        splits = getattr(part, "nested_row_splits", [])
        return tf.raw_ops.RaggedTensorToVariant(
            rt_nested_splits=splits or tf.zeros([0, 0], tensor.row_splits.dtype),
            rt_dense_values=getattr(part, "flat_values", part),
            batched_input=batched,
        )

    def decode(variant, output_rank):
        splits, flat = tf.raw_ops.RaggedTensorFromVariant(
            encoded_ragged=variant,
            input_ragged_rank=spec.ragged_rank - 1,
            output_ragged_rank=output_rank,
            Tvalues=tensor.dtype,
            Tsplits=tensor.row_splits.dtype,
        )
        return tf.RaggedTensor.from_nested_row_splits(flat, splits, validate=False)

    variants, rows = encode(tensor, True), tl.unbatch(tensor)
    assert_same_value(rows, [decode(row, spec.ragged_rank - 1) for row in tf.unstack(variants)])
    stacked = tl.stack(list(rows), as_tensorflow(spec))
    assert_same_value(stacked, tensor)
    if value.flat_values.size:  # With no values, TensorFlow forgets the inner dimensions.
        assert_same_value(stacked, decode(variants, spec.ragged_rank))
    if rows and spec.ragged_rank > 1:
        assert_same_value(tl.stack(list(rows)), tensor)


def test_sparse_rows_are_sorted_and_lose_the_batch_dimension():
    rows = tl.unbatch(tf.SparseTensor([[2, 1], [0, 3]], np.array([1, 2]), [3, 4]))
    none = sparse_array([], np.empty(0, np.int64), [4])
    assert_same_value(rows, [sparse_array([3], [2], [4]), none, sparse_array([1], [1], [4])])


def test_a_sparse_vector_unbatches_to_sparse_scalars():
    value = sparse_array([[1]], [5], [3])
    assert_same_value(tl.stack(tl.unbatch(value)), value)


def test_scalar_strings_keep_their_trailing_nuls():
    tensor = tf.constant([b"a\0", b"\0"])
    assert_same_value(tl.stack(list(tl.unbatch(tensor))), tensor)


def test_rows_without_a_spec():
    assert_same_value(tl.stack(np.ones(2, "f") for _ in range(3)), np.ones((3, 2), "f"))
    assert tl.stack([tf.constant([1]), tf.constant([2, 3])]).to_list() == [[1], [2, 3]]
    assert_same_value(tl.stack([1, 2]), np.array([1, 2]))
    assert_same_value(tl.stack([], tl.DenseSpec([None, 2], "int8")), np.empty((0, 2), np.int8))


def test_rows_own_their_memory():
    array = np.zeros((2, 2))
    tl.unbatch(array)[0][:] = 1
    assert not array.any()


@pytest.mark.parametrize("scalar", [tf.constant(1), tf.constant("a"), np.float32(1), 3, b"abc"])
def test_a_scalar_cannot_be_unbatched(scalar):
    with pytest.raises(ArgumentError, match="scalar"):
        tl.unbatch(scalar)


def test_rows_that_cannot_be_stacked():
    with pytest.raises(ArgumentError, match="Pass the batched `spec`"):
        tl.stack([])
    with pytest.raises(DataError, match="same rank"):
        tl.stack([np.ones(1), np.ones((1, 1))])
    with pytest.raises(DataError, match="row 1: a list has 3 values"):
        tl.stack([[1, 2], [1, 2, 3]], tl.DenseSpec([None, 2], "int64"))
