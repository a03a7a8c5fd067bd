"""Where tfx-bsl accepts an input and is right about it, we give what it gives."""

import inspect

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests.conversion.shortcuts import VARLEN, dense, ragged, representation, sparse
from tests.strategies import (
    FLOAT_DTYPES,
    INTEGER_DTYPES,
    KINDS,
    as_tensorflow,
    assert_same_value,
    values,
)

REASON = "tfx-bsl is not installed"
their_adapter = pytest.importorskip("tfx_bsl.tfxio.tensor_adapter", reason=REASON)
their_converter = pytest.importorskip("tfx_bsl.tfxio.tensor_to_arrow", reason=REASON)
ADAPTERS, CONVERTERS = (tl, their_adapter), (tl, their_converter)


@st.composite
def shared_cases(draw):
    dtype = draw(st.sampled_from([*INTEGER_DTYPES, *FLOAT_DTYPES, "string"]))
    kind, sizes = draw(st.sampled_from(KINDS)), draw(st.lists(st.integers(1, 3), max_size=2))
    rank, splits = draw(st.integers(1, 3)), draw(st.sampled_from(["int32", "int64"]))
    spec = {
        "dense": tl.DenseSpec([None, *sizes], dtype),
        "varlen": tl.SparseSpec([None, None], dtype),
        "sparse": tl.SparseSpec([None, draw(st.sampled_from([3, None])), *sizes], dtype),
        "ragged": tl.RaggedSpec([None] * (rank + 1) + sizes, dtype, rank, splits),
    }[kind]
    value = draw(values(spec, draw(st.integers(1, 5)), varlen=kind == "varlen"))
    return as_tensorflow(spec), as_tensorflow(value), {"t"} if kind == "sparse" else set()


def converter(module, specs, generic=frozenset()):
    kind = module.TensorsToRecordBatchConverter
    return kind(specs, kind.Options(generic_sparse_tensor_names=generic))


def adapter(module, schema, representations, original=None):
    return module.TensorAdapter(module.TensorAdapterConfig(schema, representations, original))


def assert_same_tensors(schema, representations, batch):
    ours, theirs = (adapter(module, schema, representations) for module in ADAPTERS)
    assert ours.TypeSpecs() == theirs.TypeSpecs()
    for eager in (True, False):
        actual, expected = (side.ToBatchTensors(batch, eager)["t"] for side in (ours, theirs))
        assert type(actual) is type(expected)
        if isinstance(expected, tf.compat.v1.SparseTensorValue):  # Theirs may hold a list.
            expected = expected._replace(dense_shape=np.asarray(expected.dense_shape))
        assert_same_value(actual, expected)


@settings(max_examples=150)
@given(shared_cases())
def test_schemas_representations_batches_and_tensors(case):
    spec, tensor, generic = case
    ours, theirs = (converter(module, {"t": spec}, generic) for module in CONVERTERS)
    assert ours.arrow_schema().equals(theirs.arrow_schema())
    assert ours.tensor_representations() == theirs.tensor_representations()
    batch, their_batch = ours.convert({"t": tensor}), theirs.convert({"t": tensor})
    assert repr(batch.to_pydict()) == repr(their_batch.to_pydict())  # By repr, NaN equals NaN.
    assert_same_tensors(batch.schema, ours.tensor_representations(), batch)
    assert_same_tensors(their_batch.schema, ours.tensor_representations(), their_batch)


LISTS = [[1, 2], None, [3, 4, 5, 6]]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (dense(2, default="int_value: -1"), {"x": [[1, 2], None]}),
        (dense(default="bytes_value: 'a'"), {"x": [None, [b"b"]]}),
        (dense(1, 1, default="float_value: 0.25"), {"x": [None, [1.5]]}),
        (VARLEN, {"x": LISTS}),
        (VARLEN, {"x": [["a"], []]}),
        (sparse(i=7), {"x": LISTS, "i": LISTS}),
        (sparse(i=-1, j=9), {"x": LISTS, "i": LISTS, "j": LISTS}),
        (ragged(), {"x": LISTS}),
        (ragged(2, splits="INT32"), {"x": LISTS}),
        (ragged("n"), {"x": LISTS, "n": [[2], None, [3, 1]]}),
        (ragged("n", 2), {"x": LISTS, "n": [[1], [], [0, 2]]}),
        (ragged(2, "n"), {"x": LISTS, "n": [[1, 1], [], [3, 1]]}),
        (ragged(path="xa"), {"x": [[{"a": [1]}, {"a": None}], []]}),
        (ragged("n", path="xa"), {"x": [[{"a": [1, 2], "n": [1, 1]}, {"a": [3], "n": [1]}]]}),
    ],
)
def test_representations_that_the_converter_never_makes(text, columns):
    batch = pa.record_batch(columns)
    assert_same_tensors(batch.schema, {"t": representation(text)}, batch)


DENSE, SPARSE = tf.TensorSpec([None, 2], tf.int32), tf.SparseTensorSpec([None, 2, 2], tf.int32)


@pytest.mark.parametrize(
    ("specs", "tensors", "error"),
    [
        ({"t": DENSE}, {"t": tf.ones([1, 3], tf.int32)}, TypeError),
        ({"t": DENSE}, {"t": tf.ones([1, 2], tf.int64)}, TypeError),
        ({"t": DENSE}, {"t": tf.ragged.constant([[1, 2]])}, TypeError),
        ({"t": DENSE}, {"u": tf.ones([1, 2], tf.int32)}, KeyError),
        ({"t": SPARSE}, {"t": tf.SparseTensor([[0, 0, 0]], [1], [1, 2, 3])}, TypeError),
        ({"t": SPARSE, "t$values": DENSE}, {}, ValueError),
        ({"t": tf.TensorSpec([None, None], tf.int32)}, {}, ValueError),
        ({"t": tf.TensorSpec([], tf.int32)}, {}, ValueError),
    ],
)
def test_converter_exception_classes(specs, tensors, error):
    for module in CONVERTERS:
        with pytest.raises(error):
            converter(module, specs).convert(tensors)


@pytest.mark.parametrize(
    ("text", "original"),
    [
        (dense(3), None),
        (dense(default="bytes_value: 'a'"), None),
        (ragged(4), None),
        (ragged("x"), None),
        (ragged(path="xa"), None),
        (sparse(i=9), None),
        (VARLEN, {"t": DENSE}),
        ("", None),
    ],
)
def test_adapter_exception_classes(text, original):
    batch = pa.record_batch({"x": LISTS, "i": [[0], [], []]})
    for module in ADAPTERS:
        with pytest.raises(ValueError):
            adapter(module, batch.schema, {"t": representation(text)}, original).ToBatchTensors(
                batch
            )


def test_arguments_keep_their_names_and_order():
    def names(function):
        return list(inspect.signature(function).parameters)

    ours, theirs = (module.TensorsToRecordBatchConverter for module in CONVERTERS)
    assert names(ours) == names(theirs)
    assert names(ours.convert) == names(theirs.convert)
    assert names(ours.Options) == [*names(theirs.Options), "record_shapes"]
    assert vars(ours.Options()) == {**vars(theirs.Options()), "record_shapes": False}
    assert names(tl.TensorAdapterConfig) == names(their_adapter.TensorAdapterConfig)
    assert names(tl.TensorAdapter) == names(their_adapter.TensorAdapter)
    assert names(tl.TensorAdapter.ToBatchTensors) == names(
        their_adapter.TensorAdapter.ToBatchTensors
    )
