"""Input past a limit is refused before anything large is made."""

import functools
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.conversion.shortcuts import adapter_for, dense, encode_examples, sparse_array
from tests.strategies import assert_same_value
from tfxio_lite.errors import LimitError
from tfxio_lite.limits import MAX_NESTING


def nested(wrap, depth, leaf):
    return functools.reduce(lambda inner, _: wrap(inner), range(depth), leaf)


def in_lists(depth):
    return nested(lambda inner: [inner], depth, 1)


def in_dicts(depth):
    return nested(lambda inner: {"k": inner}, depth, np.ones(1))


def test_the_deepest_allowed_nesting_works():
    lists = in_lists(MAX_NESTING)
    assert tl.from_arrow(tl.to_arrow({"x": lists}), "numpy")["x"].to_list() == lists
    for tensors in (in_dicts(MAX_NESTING), {"x": np.ones([1] * MAX_NESTING)}):
        assert_same_value(tl.from_arrow(tl.to_arrow(tensors), "numpy"), tensors)


@pytest.mark.parametrize("depth", [MAX_NESTING + 1, 5000])
def test_deeper_values_are_refused(depth):
    for tensors in ({"x": in_lists(depth)}, in_dicts(depth)):
        with pytest.raises(LimitError, match=str(MAX_NESTING)):
            tl.to_arrow(tensors)
        with pytest.raises(LimitError, match=str(MAX_NESTING)):
            encode_examples([tensors])
    with pytest.raises(LimitError, match=f"rank {depth}"):
        tl.DenseSpec([1] * depth, "int8")


def test_values_that_contain_themselves_are_refused():
    items, features = [], {}
    items.append(items)
    features["again"] = features
    for tensors in ({"x": items}, features):
        with pytest.raises(LimitError):
            tl.to_arrow(tensors)
        with pytest.raises(LimitError):
            encode_examples([tensors])


@pytest.mark.parametrize("depth", [MAX_NESTING + 1, 200])
@pytest.mark.parametrize(
    "wrap", [pa.list_, lambda inner: pa.list_(inner, 1), lambda inner: pa.struct({"k": inner})]
)
def test_deeper_columns_are_refused(wrap, depth):
    batch = pa.record_batch({"x": pa.nulls(1, nested(wrap, depth, pa.int8()))})
    with pytest.raises(LimitError, match=str(MAX_NESTING)):
        tl.from_arrow(batch, "numpy")


def test_huge_claimed_sizes_are_refused_without_allocating():
    nulls = pa.record_batch({"x": pa.nulls(1000, pa.list_(pa.int8()))})
    padding = adapter_for(nulls.schema, dense(3000, 3000, default="int_value: 0"))
    padding.TypeSpecs()  # Imports TensorFlow, whose memory is not to be counted.
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match="tensor 't': filling 1000 rows.*smaller batches"):
            padding.ToBatchTensors(nulls)
        with pytest.raises(LimitError, match="tensor 'x': its dense_shape has 1,099,511,627,776"):
            tl.to_arrow({"x": sparse_array([[0, 0]], [1], [2**40, 1])})
        with pytest.raises(LimitError, match="Use a sparse tensor"):
            adapter_for(nulls.schema, dense(2**62, 2**62))
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_a_sparse_shape_may_be_vast():
    value = sparse_array([[0, 2**62 - 1, 5]], [1], [1, 2**62, 2**62])
    assert_same_value(tl.from_arrow(tl.to_arrow({"x": value}), "numpy")["x"], value)
    with pytest.raises(LimitError, match="past int64"):
        tl.SparseSpec([None, 2**63], "int8")
