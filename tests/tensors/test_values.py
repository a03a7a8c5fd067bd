import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests.strategies import assert_same_value, batches, slice_batch
from tfxio_lite.errors import ArgumentError
from tfxio_lite.tensors.nesting import flatten, nest
from tfxio_lite.tensors.pieces import assemble, cut, each_batch


@settings(max_examples=100)
@given(batches(min_rows=1, max_tensors=1, open_sizes=False), st.data())
def test_cut_pieces_are_the_slices_of_a_value(batch, data):
    ((name, spec),) = batch.specs.items()
    bounds = sorted({0, batch.rows, *data.draw(st.lists(st.integers(0, batch.rows), max_size=3))})
    expected = [slice_batch(batch, *pair).tensors[name] for pair in itertools.pairwise(bounds)]
    fit_width = name.startswith("varlen") and spec.shape[1] is None
    pieces = cut(batch.tensors[name], np.array(bounds), fit_width=fit_width)
    parts = [assemble(spec, arrays) for arrays in zip(*each_batch(pieces), strict=True)]
    assert_same_value(parts, expected)


def test_specs_compare_by_kind_shape_and_dtype():
    assert (
        tl.DenseSpec([None], str) == tl.DenseSpec((None,), "string") == tl.DenseSpec([None], bytes)
    )
    assert tl.DenseSpec([None], ">i4") == tl.DenseSpec([None], np.int32)
    assert tl.DenseSpec([None, 2], "int8") != tl.SparseSpec([None, 2], "int8")
    assert tl.RaggedSpec([None] * 3, "int8", 1) != tl.RaggedSpec([None] * 3, "int8", 2)


@pytest.mark.parametrize(
    "arguments",
    [
        (None, "int8"),
        ([None, -1], "int8"),
        ([None, 1.5], "int8"),
        ([None, None], None),
        ([None, None], "datetime64"),
        ([None], "int8"),
        ([None, None], "int8", 2),
        ([None, None], "int8", 1, "uint8"),
    ],
)
def test_malformed_specs_are_refused(arguments):
    with pytest.raises(ArgumentError):
        tl.RaggedSpec(*arguments)


def test_nesting_reverses_flattening_and_makes_tuples_of_positions():
    tree = {"a": {"b": 1, "c": {"d": 2}}, "e": 3}
    assert nest(flatten(tree).items()) == tree
    assert nest([((1, "x"), 2), ((0, "x"), 1)]) == ({"x": 1}, {"x": 2})


ROWS = tl.RaggedArray(np.zeros(2), np.array([0, 2]))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (np.array([0.0]), np.array([-0.0])),
        (np.zeros(1, "i4"), np.zeros(1, "f4")),
        (np.zeros((0, 1)), np.zeros((0, 2))),
        (np.array([b"a\0"], object), np.array([b"a"], object)),
        (ROWS, ROWS._replace(uniform_row_length=2)),
        (ROWS, ROWS._replace(row_splits=np.array([0, 2], "i4"))),
        ({"x": ROWS}, {"x": np.zeros((1, 2))}),
    ],
)
def test_the_comparison_that_other_tests_rely_on_is_strict(left, right):
    with pytest.raises(AssertionError):
        assert_same_value(left, right)
