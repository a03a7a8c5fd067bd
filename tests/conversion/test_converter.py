import pickle

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

import tfxio_lite as tl
from tests.conversion.shortcuts import Converter, adapter_of, convert, sparse_array
from tests.strategies import DTYPES, as_tensorflow, assert_same_value, random_value
from tfxio_lite.errors import ArgumentError, DataError, SpecMismatchError, UnknownNameError


def one_of_each_kind(dtype):
    specs = {
        "dense": tl.DenseSpec([None, 2, 3], dtype),
        "ragged": tl.RaggedSpec([None, None, None, 2], dtype, 2, "int32"),
        "sparse": tl.SparseSpec([None, 3, 4], dtype),
        "varlen": tl.SparseSpec([None, None], dtype),
    }
    rng = np.random.default_rng(0)
    return specs, {k: random_value(rng, s, 5, varlen=k == "varlen") for k, s in specs.items()}


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_kind_and_dtype_from_tensors_and_from_arrays(dtype):
    specs, arrays = one_of_each_kind(dtype)
    converter = Converter(as_tensorflow(specs))
    for tensors in (arrays, as_tensorflow(arrays)):
        assert_same_value(adapter_of(converter).ToBatchTensors(converter.convert(tensors)), arrays)


def test_columns_come_in_name_order_and_follow_the_templates():
    options = Converter.Options("v_{tensor_name}", "i{index}_{tensor_name}", {"b"})
    specs = {
        "c": tl.RaggedSpec([None, None, None, 2], "string"),
        "b": tl.SparseSpec([None, 9], "float32"),
        "a": tl.DenseSpec([None, 2, 2], "uint8"),
    }
    schema = Converter(specs, options).arrow_schema()
    assert list(zip(schema.names, schema.types, strict=True)) == [
        ("a", pa.large_list(pa.uint8())),
        ("v_b", pa.large_list(pa.float32())),
        ("i0_b", pa.large_list(pa.int64())),
        ("c", pa.large_list(pa.large_list(pa.large_binary()))),
    ]


@pytest.mark.parametrize("dtype", ["int32", "string", "bool", "bfloat16", "complex64"])
def test_graph_mode_feeds_and_fetches(dtype):
    specs, arrays = one_of_each_kind(dtype)
    converter = Converter(specs)
    batch, adapter = converter.convert(arrays), adapter_of(converter)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        inputs = {
            name: tf.nest.pack_sequence_as(
                spec,
                [
                    tf.compat.v1.placeholder(part.dtype, part.shape)
                    for part in tf.nest.flatten(spec, expand_composites=True)
                ],
                expand_composites=True,
            )
            for name, spec in adapter.TypeSpecs().items()
        }
        feeds = adapter.ToBatchTensors(batch)
        assert isinstance(feeds["dense"], np.ndarray)
        assert isinstance(feeds["varlen"], tf.compat.v1.SparseTensorValue)
        assert isinstance(feeds["ragged"], tf.compat.v1.ragged.RaggedTensorValue)
        feed_dict = {inputs[name]: feeds[name] for name in feeds}
        for fetched in (session.run(inputs, feed_dict), session.run(tl.from_arrow(batch))):
            assert_same_value(tl.from_arrow(converter.convert(fetched), "numpy"), arrays)
        with pytest.raises(RuntimeError, match="graph mode"):
            adapter.ToBatchTensors(batch, produce_eager_tensors=True)
        with pytest.raises(SpecMismatchError, match="tensor 'dense': a symbolic tensor"):
            converter.convert(inputs)


def test_a_variable_is_read_at_the_call():
    variable = tf.Variable([1, 2])
    batch = tl.to_arrow({"x": variable})
    variable.assign_add([5, 5])
    assert batch.to_pydict() == {"x": [[1], [2]]}


def test_strided_and_big_endian_arrays():
    array = np.arange(24).reshape(4, 6)
    for view in (array.T, array[::-2, ::3], array.astype(">i8"), np.broadcast_to(array[0], (2, 6))):
        assert tl.to_arrow({"x": view}).to_pydict() == {"x": view.tolist()}


def test_record_shapes_keeps_open_sizes():
    spec = tl.DenseSpec([None, None, 2], "int64")
    with pytest.raises(ArgumentError, match="record_shapes=True"):
        Converter({"t": spec})
    short, long = (convert(spec, np.ones((1, n, 2), int), record_shapes=True) for n in (1, 3))
    assert long.to_pydict() == {"t": [[1] * 6], "t$shape": [[3, 2]]}
    with pytest.raises(DataError, match=r"row 1: its shape is \[3, 2\].*batch_size=1"):
        tl.from_arrow(pa.Table.from_batches([short, long]))


def test_sparse_rows_of_several_shapes_take_the_largest():
    spec = tl.SparseSpec([None, None], "int64")
    options = {"generic_sparse_tensor_names": {"t"}, "record_shapes": True}
    parts = [convert(spec, sparse_array([[0, 1]], [7], [1, n]), **options) for n in (2, 5)]
    expected = sparse_array([[0, 1], [1, 1]], [7, 7], [2, 5])
    assert_same_value(tl.from_arrow(pa.Table.from_batches(parts))["t"], expected)


def test_a_fixed_batch_size_is_held():
    spec = tf.TensorSpec([2, 1], tf.int32)
    assert convert(spec, tf.constant([[1], [2]])).to_pydict() == {"t": [[1], [2]]}
    with pytest.raises(SpecMismatchError, match="tensor 't'.*3 rows.*fixes 2"):
        convert(spec, tf.constant([[1], [2], [3]]))


def test_ragged_rank_0_is_dense():
    batch = convert(tf.RaggedTensorSpec([None, 2], tf.int32, 0), tf.constant([[1, 2]]))
    assert_same_value(tl.from_arrow(batch)["t"], np.array([[1, 2]], np.int32))


def test_a_sparse_vector_has_one_optional_value_a_row():
    value = sparse_array([[0], [3]], [7, 8], [5])
    assert_same_value(tl.from_arrow(tl.to_arrow({"t": value}))["t"], value)


def test_a_pickled_converter_converts_alike():
    specs, arrays = one_of_each_kind("string")
    converter = Converter(specs)
    batch = pickle.loads(pickle.dumps(converter)).convert(arrays)
    assert batch.equals(converter.convert(arrays), check_metadata=True)


RAGGED = tl.RaggedSpec([None, None], "int64")


@pytest.mark.parametrize(
    ("spec", "value", "message"),
    [
        (tl.DenseSpec([None, 2], "int64"), np.ones((2, 3), int), r"shape is \[2, 3\]"),
        (tl.DenseSpec([None], "int64"), np.int64(1), r"shape is \[\]"),
        (tl.DenseSpec([None], "int64"), tf.constant([1]), "dtype is int32"),
        (tl.DenseSpec([None], "string"), np.array([1]), "not bytes"),
        (tl.DenseSpec([None], "string"), ["\ud800"], "not bytes or valid text"),
        (tl.DenseSpec([None], "int64"), np.array(["1"]), "exactly as int64"),
        (tl.DenseSpec([None], "int64"), None, "not a tensor"),
        (tl.DenseSpec([None, 1], "int64"), sparse_array([], [], [1, 1]), "does not fit"),
        (RAGGED, np.ones((1, 1), int), "does not fit"),
        (RAGGED, tf.ragged.constant([[[1]]], tf.int64), "ragged rank is 2"),
        (RAGGED, tl.RaggedArray(np.arange(3), np.array([0, 2, 1, 3])), "row_splits must rise"),
        (RAGGED, tl.RaggedArray(np.arange(3), np.array([1, 3])), "row_splits must rise"),
        (RAGGED, tl.RaggedArray(np.arange(3), np.array([0, 4])), "row_splits must rise"),
        (RAGGED, tl.RaggedArray(np.arange(3), np.array([0, 1.5, 3])), "an index or size"),
        (RAGGED, tl.RaggedArray(np.ones((1, 2), int), np.array([0, 1])), "its shape is"),
        (RAGGED.with_shape((None, 2)), tf.ragged.constant([[1, 2], [3]], tf.int64), "row 1"),
        (tl.SparseSpec([None, 2], "int64"), sparse_array([], [], [1, 3]), "its shape is"),
        (tl.SparseSpec([None, 2], "int64"), sparse_array([], [], [-1, 2]), "number of rows"),
        (tl.SparseSpec([None, 2], "int64"), tl.SparseArray([[0, 0]], [1, 2], [1, 2]), "must be"),
    ],
)
def test_a_value_that_does_not_fit_is_named(spec, value, message):
    with pytest.raises(DataError, match=message) as caught:
        convert(spec, value)
    assert caught.value.tensor == "t"


def test_names_and_row_counts_must_agree():
    converter = Converter(dict.fromkeys(["left", "right"], tl.DenseSpec([None], "int64")))
    with pytest.raises(SpecMismatchError, match="'right': it has a spec but no value"):
        converter.convert({"left": [1]})
    with pytest.raises(UnknownNameError, match="Did you mean 'right'"):
        converter.convert({"left": [1], "rigth": [1]})
    with pytest.raises(SpecMismatchError, match="2 rows, but 'left' has 1"):
        converter.convert({"left": [1], "right": [1, 2]})


SPARSE = tl.SparseSpec([None, 2, 2], "int64")


@pytest.mark.parametrize(
    ("specs", "options", "message"),
    [
        ({"t": tf.TensorSpec([], tf.int64)}, {}, "batch dimension"),
        ({"t": tf.TensorSpec(None, tf.int64)}, {}, "known rank"),
        ({"t": tf.TensorSpec([None], tf.variant)}, {}, "not a supported dtype"),
        ({"t": tf.TensorSpec([None], tf.qint8)}, {}, "not a supported dtype"),
        ({"t": tf.RaggedTensorSpec([None] * 3, tf.int64, 1)}, {}, "inner size open"),
        ({"t": "int64"}, {}, "not a spec"),
        ({"t": {}}, {}, "empty dict"),
        ({1: RAGGED}, {}, "must be strings"),
        ({"a/b": RAGGED, "a": {"b": RAGGED}}, {}, "Two tensors are named"),
        ({"t": SPARSE, "t$values": RAGGED}, {}, "which is taken"),
        ({"t": SPARSE}, {"sparse_tensor_index_column_name_template": "i"}, "which is taken"),
        ({"t": SPARSE}, {"sparse_tensor_value_column_name_template": "{x}"}, "malformed"),
        ({"t": SPARSE}, {"generic_sparse_tensor_names": "t"}, "not one string"),
    ],
)
def test_unusable_specs_are_refused_at_construction(specs, options, message):
    with pytest.raises(ArgumentError, match=message):
        Converter(specs, Converter.Options(**options))
