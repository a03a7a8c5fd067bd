"""The forms that a cell may take, and the specs that are inferred from cells."""

import collections
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests.conversion.shortcuts import encode_examples, infer, sparse_array
from tests.strategies import as_tensorflow, assert_same_value, batches
from tfxio_lite import DenseSpec, RaggedSpec, SparseSpec
from tfxio_lite.conversion.examples.spec_inference import batch_specs
from tfxio_lite.errors import DataError
from tfxio_lite.writing.inputs.examples import example_batches


def column(cells, spec=None, generic=()):
    return encode_examples(({"x": cell} for cell in cells), spec and {"x": spec}, generic)


@settings(max_examples=200)
@given(batches(min_rows=1, max_tensors=2), st.booleans())
def test_the_rows_of_a_batch_encode_as_the_batch_does(batch, in_tensorflow):
    tensors = as_tensorflow(batch.tensors) if in_tensorflow else batch.tensors
    rows = zip(*map(tl.unbatch, tensors.values()), strict=True)
    examples = [dict(zip(tensors, row, strict=True)) for row in rows]
    arrow = encode_examples(examples, batch.specs, batch.generic)
    assert_same_value(tl.from_arrow(arrow, "numpy"), batch.tensors)


Pair = collections.namedtuple("Pair", "left right")


@pytest.mark.parametrize(
    "cell",
    [
        [[1, 2], [3, 4]],
        ((1, 2.0), range(3, 5)),
        [np.array([1, 2]), [np.int8(3), np.array(4)]],
        [tf.constant([1, 2]), [tf.constant(3), 4]],
        Pair([1, 2], [3, 4]),
        np.array([[1, 3], [2, 4]], np.uint8).T,
        np.array([[1, 2], [3, 4]], object),
        np.array([[1, 2], [3, 4]], ">f4"),
        tf.constant([[1, 2], [3, 4]]),
        tf.ragged.constant([[1, 2], [3, 4]]),
        tl.RaggedArray([1, 2, 3, 4], [0, 2, 4]),
    ],
)
def test_cell_forms(cell):
    cells, rows = [cell, np.array([[5, 6], [7, 8]])], [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]
    dense = tl.from_arrow(column(cells, DenseSpec([None, 2, 2], "int16")), "numpy")["x"]
    assert_same_value(dense, np.array(rows, np.int16))
    assert column(cells, RaggedSpec([None] * 3, "int16"))["x"].to_pylist() == rows


def test_string_cell_forms():
    cells = [
        "\u00e9\0",
        b"\xff\0",
        bytearray(b"b"),
        np.str_("u"),
        tf.constant(b"t\0"),
        np.array("z"),
    ]
    expected = [[b"\xc3\xa9\0"], [b"\xff\0"], [b"b"], [b"u"], [b"t\0"], [b"z"]]
    assert column(cells)["x"].to_pylist() == expected


@pytest.mark.parametrize(
    "cell",
    [
        tf.SparseTensor([[4], [1]], [7, 8], [5]),
        tf.compat.v1.SparseTensorValue(np.array([[4], [1]]), np.array([7, 8]), (5,)),
        SimpleNamespace(indices=[[4], [1]], values=[7, 8], dense_shape=[5]),
        SimpleNamespace(indices=np.array([4, 1], np.int32), values=(7, 8), dense_shape=(5,)),
    ],
)
def test_sparse_cell_forms(cell):
    batch = column([cell, None])
    assert batch.to_pydict() == {"x$values": [[8, 7], None], "x$index0": [[1, 4], None]}
    assert tl.from_arrow(batch)["x"].shape == (2, 5)


def test_varlen_cell_forms():
    cells = [[1, 2], 3, None, [], np.array([4]), sparse_array([1, 0], [6, 5], [2])]
    expected = [[1, 2], [3], None, [], [4], [5, 6]]
    spec = SparseSpec([None, None], "int64")
    assert column(cells, spec)["x"].to_pylist() == expected
    assert column(cells[:-1], spec)["x"].to_pylist() == expected[:-1]


def test_a_generator_may_refill_its_buffers():
    def examples():
        array, items, holder = np.zeros(1, np.int64), [0], np.empty(1, object)
        holder[0] = array
        entries = tl.SparseArray(np.zeros((1, 1), np.int64), array, np.array([1]))
        example = {"a": array, "b": items, "c": [array], "d": holder, "e": entries}
        for array[0] in range(3):
            items[0] = int(array[0])
            yield example

    batch = encode_examples(examples())
    for name in ("a", "b", "c", "d", "e$values"):
        assert np.ravel(batch[name].to_pylist()).tolist() == [0, 1, 2], name


def test_missing_keys_and_none_are_null():
    examples = [{"n": 1, "d": {"list": [1]}}, {"n": None, "d": None}, {"d": {}}, {}]
    expected = [[1], None, None, None]
    assert encode_examples(examples).to_pydict() == {"d/list": expected, "n": expected}


@pytest.mark.parametrize(
    ("cells", "spec"),
    [
        ([[], None, [1]], RaggedSpec([None, None], "int64")),
        ([[], [[]], [["a"]]], RaggedSpec([None] * 3, "string")),
        ([1, 2.5, True], DenseSpec([None], "float64")),
        ([True, False], DenseSpec([None], "bool")),
        ([1, 2**63], DenseSpec([None], "uint64")),
        ([[2**63, True, 1], [1, True]], RaggedSpec([None, None], "uint64")),
        ([np.array([2**63, 1], object)], DenseSpec([None, 2], "uint64")),
        ([1, 2j], DenseSpec([None], "complex128")),
        (["a", b"b", None], SparseSpec([None, None], "string")),
        ([np.int8(1), np.uint8(200)], DenseSpec([None], "int16")),
        ([np.array([]), np.ones(2, "i4")], RaggedSpec([None, None], "int32")),
        ([np.ones((2, 3), "f4")] * 2, DenseSpec([None, 2, 3], "float32")),
        ([np.ones((2, 3)), np.ones((1, 3)), []], RaggedSpec([None, None, 3], "float64")),
        ([np.ones((2, 3)), None], RaggedSpec([None, None, 3], "float64")),
        (
            [tf.ragged.constant([[1], []], row_splits_dtype=tf.int32), None],
            RaggedSpec([None] * 3, "int32", 2, "int32"),
        ),
        (
            [sparse_array([[0, 0]], [1.5], [2, 3]), sparse_array([], [], [2, 4]), None],
            SparseSpec([None, 2, None], "float64"),
        ),
    ],
)
def test_inference_ignores_the_order_of_rows(cells, spec):
    for order in itertools.permutations(cells):
        assert infer({"x": cell} for cell in order).specs == {("x",): spec}
        assert batch_specs([{"x": list(order)}]).specs == {("x",): spec}
        assert column(order).num_rows == len(cells)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([None, []], "dtype is unknown. Pass type_specs"),
        ([1, "a"], "mixes strings and numbers"),
        ([[1], [[1]]], "example 1.*same rank"),
        ([[1, None]], "example 0.*a list holds None"),
        ([[1], sparse_array([0], [1], [1])], "only some of its values are sparse"),
        ([[sparse_array([0], [1], [1])]], "example 0.*a list holds"),
        ([1, {1, 2}], "example 1.*a set is not a tensor"),
        ([np.void(b"a")], "not a supported dtype"),
        ([2**53 + 1, 0.5], "example 0.*exactly as float64"),
        ([-1, 2**63], "example 0.*exactly as uint64"),
    ],
)
def test_cells_with_no_common_spec(cells, message):
    with pytest.raises(DataError, match=message) as caught:
        list(example_batches({"x": cell} for cell in cells))
    assert caught.value.tensor == "x"


SPARSE = SparseSpec([None, None, 2], "int64")
ENTRY = sparse_array([[0, 0]], [1], [1, 2])


@pytest.mark.parametrize(
    ("spec", "good", "bad", "message"),
    [
        (DenseSpec([None], "int64"), 1, 1.5, "Declare a dtype"),
        (DenseSpec([None], "int64"), 1, None, "declare it as sparse or ragged"),
        (DenseSpec([None], "int64"), 1, [1], "more dimensions"),
        (DenseSpec([None], "int64"), 1, {"a": 1}, "dict"),
        (DenseSpec([None], "float32"), 0.1, 1e39, "exactly as float32"),
        (DenseSpec([None], "string"), "a", 1, "not bytes"),
        (DenseSpec([None], "string"), "a", np.ones(1, np.uint8), "more dimensions"),
        (DenseSpec([None, 2], "int64"), [1, 2], [1], "use a ragged or varlen"),
        (DenseSpec([None, 2], "string"), ["a", "b"], "ab", "needs a list"),
        (DenseSpec([None, 2, 3], "int64"), np.ones((2, 3)), np.ones((3, 2)), "needs 2"),
        (DenseSpec([None, None, None], "int64"), [[1]], [[1], []], "Declare it as ragged"),
        (RaggedSpec([None, None], "int64"), [1], [None], "None cannot be held"),
        (RaggedSpec([None, None], "int64"), [1], np.ones((1, 1)), "more dimensions"),
        (RaggedSpec([None, None, 2], "int64"), [[1, 2]], [[1]], "needs 2"),
        (SparseSpec([None, 1], "int64"), [1], [1, 2], "width is 1"),
        (SparseSpec([None, None], "int64"), [1], sparse_array([1], [1], [2]), "generic_sparse"),
        (SPARSE, ENTRY, [1], "a sparse cell needs"),
        (SPARSE, ENTRY, sparse_array([[1, 0]], [1], [1, 2]), "lies outside"),
        (SPARSE, ENTRY, sparse_array([[0, 0]], [1], [1, 3]), "dense_shape is"),
        (SPARSE, ENTRY, sparse_array([[0, 0, 0]], [1], [1, 1, 2]), "without the batch"),
    ],
)
def test_a_cell_that_does_not_fit_is_found(spec, good, bad, message):
    with pytest.raises(DataError, match=message) as caught:
        column([good] * 5 + [bad, good, bad], spec)
    assert (caught.value.tensor, caught.value.row) == ("x", 5)


def test_examples_of_the_wrong_structure():
    specs = {"label": DenseSpec([None], "int64"), "d": {"a": RaggedSpec([None, None], "int64")}}
    with pytest.raises(DataError, match="row 1.*Did you mean 'label'"):
        encode_examples([{"label": 1, "d": None}, {"lable": 1, "d": None}], specs)
    with pytest.raises(DataError, match="tensor 'd', row 0.*a dict of"):
        encode_examples([{"label": 1, "d": [1]}], specs)
    with pytest.raises(DataError, match="example 1: it is a tuple"):
        list(example_batches([{"label": 1}, (1, 2)]))


def test_sizes_that_differ_between_batches_are_left_open():
    inferred = batch_specs([{"x": np.ones((1, n, 2), "i4")} for n in (3, 4)])
    assert inferred.specs == {("x",): DenseSpec([None, None, 2], "int32")}
