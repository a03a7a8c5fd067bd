"""Inputs that invite a silently wrong result."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

import tfxio_lite as tl
from tests.conversion.shortcuts import (
    VARLEN,
    adapt,
    convert,
    dense,
    null_row_over_values,
    ragged,
    sparse,
    sparse_array,
)
from tests.strategies import assert_same_value
from tfxio_lite.errors import DataError, SpecMismatchError

GENERIC = {"generic_sparse_tensor_names": {"t"}}


def test_generic_sparse_entries_out_of_order_keep_their_indices():
    value = tf.SparseTensor([[1, 3], [0, 7]], [10, 20], [2, 8])
    batch = convert(tf.SparseTensorSpec([None, 8], tf.int32), value, **GENERIC)
    assert batch.to_pydict() == {"t$values": [[20], [10]], "t$index0": [[7], [3]]}


def test_repeated_sparse_indices_keep_every_value_in_order():
    value = sparse_array([[1, 0], [0, 2], [0, 2]], [1, 2, 3], [2, 3])
    batch = convert(tl.SparseSpec([None, 3], "int64"), value, **GENERIC)
    assert batch.to_pydict() == {"t$values": [[2, 3], [1]], "t$index0": [[2, 2], [0]]}


def test_varlen_entries_out_of_order_keep_their_places():
    value = tf.SparseTensor([[1, 0], [0, 1], [0, 0]], ["c", "b", "a"], [3, 2])
    batch = convert(tf.SparseTensorSpec([None, None], tf.string), value)
    assert batch.to_pydict() == {"t": [[b"a", b"b"], [b"c"], []]}


@pytest.mark.parametrize(("indices", "row"), [([[0, 3], [1, 7]], 0), ([[1, 0], [1, 0]], 1)])
def test_varlen_with_a_gap_or_repeat_points_to_generic(indices, row):
    with pytest.raises(DataError, match=f"tensor 't', row {row}: .*generic_sparse_tensor_names"):
        convert(tl.SparseSpec([None, None], "int64"), sparse_array(indices, [1, 2], [2, 8]))


@pytest.mark.parametrize("declared", [8, None])
@pytest.mark.parametrize("index", [[0, 8], [2, 0], [0, -1], [-1, 0]])
def test_writing_an_index_outside_the_dense_shape(index, declared):
    value = sparse_array([index], [1], [2, 8])
    with pytest.raises(DataError, match="tensor 't'.*lies outside"):
        convert(tl.SparseSpec([None, declared], "int64"), value, **GENERIC)


@pytest.mark.parametrize(("size", "index"), [(8, 8), (8, -1), (-1, -1), (0, 0)])
def test_reading_an_index_outside_the_dense_shape(size, index):
    with pytest.raises(DataError, match="tensor 't', row 1: .*lies outside"):
        adapt(sparse(i=size), [[], [1]], i=[[], [index]])


def test_an_unknown_size_admits_any_index():
    value = sparse_array([[0, 2**62]], [1], [1, -1])
    batch = convert(tl.SparseSpec([None, None], "int64"), value, **GENERIC)
    assert_same_value(tl.from_arrow(batch)["t"], value)


@pytest.mark.parametrize(
    ("start", "stop", "values", "splits"),
    [(1, 3, [3, 4], [0, 1, 2]), (0, 2, [1, 2, 3], [0, 2, 3]), (1, 2, [3], [0, 1]), (2, 2, [], [0])],
)
def test_a_ragged_slice_has_only_its_own_values(start, stop, values, splits):
    tensor = adapt(ragged(), pa.array([[1, 2], [3], [4]])[start:stop])
    assert_same_value(tensor, tl.RaggedArray(np.array(values, np.int64), np.array(splits)))


def test_dense_rows_of_the_wrong_lengths_but_the_right_total():
    with pytest.raises(DataError, match="tensor 't', row 0: a list has 1 values") as caught:
        adapt(dense(2), [[1], [2, 3, 4]])
    assert (caught.value.tensor, caught.value.row) == ("t", 0)


@pytest.mark.parametrize("text", [dense(2), dense(2, default="int_value: 0"), VARLEN, ragged()])
def test_a_null_inside_a_list_names_its_row(text):
    column = pa.array([[0, None], [1, 2], [3, 4], [5, None]])
    with pytest.raises(DataError, match="tensor 't', row 2: a list holds a null"):
        adapt(text, column[1:])


def test_a_null_deep_inside_names_the_outermost_row():
    with pytest.raises(DataError, match="tensor 't', row 2: a list holds a null"):
        adapt(ragged(), [[[1], [2, 3]], [], [[4], [None]]])


def test_a_null_row_that_covers_values_is_empty_or_the_default():
    column = null_row_over_values()
    assert adapt(ragged(), column).to_list() == [[1, 2], [], [5, 6]]
    expected = sparse_array([[0, 0], [0, 1], [2, 0], [2, 1]], [1, 2, 5, 6], [3, 2])
    assert_same_value(adapt(VARLEN, column), expected)
    filled = adapt(dense(2, default="int_value: -1"), column)
    assert_same_value(filled, np.array([[1, 2], [-1, -1], [5, 6]]))
    with pytest.raises(DataError, match="row 1: it is null.*default"):
        adapt(dense(2), column)


@pytest.mark.parametrize("container", [list, np.array])
@pytest.mark.parametrize(
    ("bad", "dtype"),
    [(1.5, "int64"), (2**40, "int32"), (2**32 + 5, "int32"), (-1, "uint64"), (2, "bool")],
)
def test_a_value_that_the_dtype_cannot_hold(bad, dtype, container):
    with pytest.raises(SpecMismatchError, match=f"tensor 't', row 1: .*exactly as {dtype}"):
        convert(tl.DenseSpec([None, 2], dtype), container([[0, 1], [1, bad]]))


@pytest.mark.parametrize("framework", ["tf", "numpy"])
def test_hard_values_survive(framework):
    tensors = {
        "big": np.array([2**53 + 1, -(2**63)]),
        "nan32": np.array([0x7F800001, 0xFFC12345], np.uint32).view(np.float32),
        "nan64": np.array([0x7FF0000000000001, 2**63], np.uint64).view(np.float64),
        "nuls": np.array([b"a\0b\0", b"\0"], object),
    }
    back = tl.from_arrow(tl.to_arrow(tensors), framework)
    assert_same_value(back, tensors)
    assert_same_value(tl.from_arrow(tl.to_arrow(back), framework), tensors)


@pytest.mark.parametrize("items", [[b"a\0b", b"\0c"], ["a\0b", "\0c"]])
def test_fixed_width_numpy_strings_are_not_cut_at_a_nul(items):
    assert tl.to_arrow({"x": np.array(items)}).to_pydict() == {"x": [[b"a\0b"], [b"\0c"]]}


def test_a_batch_does_not_alias_the_callers_arrays():
    flat, splits, indices = np.array([1, 2]), np.array([0, 1, 2]), np.array([[0, 0], [1, 0]])
    batch = tl.to_arrow(
        {
            "dense": flat,
            "ragged": tl.RaggedArray(flat, splits),
            "sparse": tl.SparseArray(indices, flat, np.array([2, 1])),
        }
    )
    before = batch.to_pydict()
    flat[:], splits[:], indices[:] = 0, 0, 1
    assert batch.to_pydict() == before


def test_an_array_with_missing_values_never_becomes_floats():
    pd = pytest.importorskip("pandas", reason="pandas is not installed")
    pl = pytest.importorskip("polars", reason="Polars is not installed")
    for column in (
        pa.array([1, None]),
        pa.chunked_array([[1], [None]], pa.int64()),
        pd.Series([1, None], dtype="Int64"),
        pl.Series([1, None]),
        np.ma.array([1, 2], mask=[False, True]),
    ):
        with pytest.raises(SpecMismatchError, match="tensor 'x'.*[Ff]ill"):
            tl.to_arrow({"x": column})
        assert tl.to_arrow({"x": column[:1]}).to_pydict() == {"x": [[1]]}
