import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import tensorflow as tf

import tfxio_lite as tl
from tests.conversion.shortcuts import (
    VARLEN,
    adapt,
    adapter_for,
    dense,
    ragged,
    representation,
    sparse,
    sparse_array,
)
from tests.strategies import assert_same_value
from tfxio_lite.conversion.codecs.protocol import codec_for
from tfxio_lite.errors import ArgumentError, DataError, SpecMismatchError, UnknownNameError
from tfxio_lite.metadata.representations import from_representations

LISTS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view, lambda t: pa.list_(t, 2)]
STRINGS = [
    *(pa.string(), pa.large_string(), pa.string_view()),
    *(pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(2)),
]
WRAPPERS = {
    "plain": lambda array: array,
    "sliced": lambda array: pa.concat_arrays([array[-1:], array, array])[1 : len(array) + 1],
    "chunked": lambda array: pa.chunked_array([array[:1], array[:0], array[1:]]),
    "dictionary": lambda array: pa.DictionaryArray.from_arrays([*range(len(array))], array),
}
each_wrapper = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)


@each_wrapper
@pytest.mark.parametrize("list_type", LISTS)
@pytest.mark.parametrize("element", [pa.int32(), pa.string_view()])
def test_every_list_type(list_type, element, wrap):
    a, b, c, d, z = (1, 2, 3, 4, 0) if element == pa.int32() else (b"a", b"b", b"c", b"d", b"")
    column = wrap(pa.array([[a, b], None, [c, d]], list_type(element)))
    default = "bytes_value: ''" if z == b"" else "int_value: 0"
    assert adapt(ragged(), column).to_list() == [[a, b], [], [c, d]]
    assert adapt(dense(2, default=default), column).numpy().tolist() == [[a, b], [z, z], [c, d]]
    assert adapt(dense(2, 1), column[2:]).numpy().tolist() == [[[c], [d]]]
    assert tf.sparse.to_dense(adapt(VARLEN, column)).numpy().tolist() == [[a, b], [z, z], [c, d]]


@each_wrapper
@pytest.mark.parametrize("string_type", STRINGS, ids=str)
def test_every_string_type_as_scalars_and_in_lists(string_type, wrap):
    scalars = wrap(pa.array([b"a\0", None, b"cd"], string_type))
    assert adapt(ragged(), scalars).to_list() == [[b"a\0"], [], [b"cd"]]
    filled = adapt(dense(default=r"bytes_value: '?\000'"), scalars)
    assert filled.numpy().tolist() == [b"a\0", b"?\0", b"cd"]
    lists = wrap(pa.array([[b"a\0", b"cd"], []], pa.list_(string_type)))
    assert adapt(ragged(), lists).to_list() == [[b"a\0", b"cd"], []]


@pytest.mark.parametrize("encode", [lambda a: a, pc.dictionary_encode, pc.run_end_encode])
def test_plain_scalars(encode):
    column = encode(pa.array([9, 2**53 + 1, 2**53 + 1, None]))
    assert_same_value(adapt(dense(), column[1:3]), np.array([2**53 + 1] * 2))
    assert_same_value(adapt(dense(1), column[:1]), np.array([[9]]))
    assert_same_value(adapt(VARLEN, column[2:]), sparse_array([[0, 0]], [2**53 + 1], [2, 1]))
    with pytest.raises(DataError, match="row 3: it is null"):
        adapt(dense(), column)


def test_dictionary_elements_and_sliced_bools():
    words = pa.ListArray.from_arrays([0, 2, 3], pa.array(["b", "a", "b"]).dictionary_encode())
    assert adapt(ragged(), words).to_list() == [[b"b", b"a"], [b"b"]]
    flags = np.arange(20) % 3 == 0
    assert_same_value(adapt(dense(), pa.array(flags)[11:]), flags[11:])


@pytest.mark.parametrize("column", [pa.nulls(2), pa.nulls(2, pa.list_(pa.null()))])
def test_a_null_typed_column_takes_its_dtype_from_the_schema(column):
    def read(text, depth=1):
        column_type = pa.list_(pa.string()) if depth == 1 else pa.list_(pa.list_(pa.string()))
        schema = pa.schema({"x": column_type, "i": pa.list_(pa.int64())})
        batch = pa.record_batch({"x": column, "i": column})
        return adapter_for(schema, text).ToBatchTensors(batch)["t"]

    nothing = np.empty(0, object)
    assert_same_value(read(ragged()), tl.RaggedArray(nothing, np.zeros(3, np.int64)))
    assert read(ragged(), 2).to_list() == read(ragged("i")).to_list() == [[], []]
    assert_same_value(read(VARLEN), sparse_array([], nothing, [2, 0]))
    assert_same_value(read(sparse(i=4)), sparse_array([], nothing, [2, 4]))
    assert read(dense(1, default="bytes_value: 'd'")).numpy().tolist() == [[b"d"], [b"d"]]
    assert_same_value(adapt(dense(default="int_value: 7"), column), np.array([7, 7]))


@pytest.mark.parametrize("permutation", [None, [0, 1, 2], [2, 0, 1], [1, 2, 0], [0, 2, 1]])
def test_fixed_shape_tensors_honour_their_permutation(permutation):
    physical = np.arange(72).reshape(3, 2, 3, 4)
    storage = pa.array([*physical.reshape(3, 24).tolist(), None], pa.list_(pa.int64(), 24))
    tensor_type = pa.fixed_shape_tensor(pa.int64(), [2, 3, 4], permutation=permutation)
    column = pa.ExtensionArray.from_storage(tensor_type, storage)
    logical = physical.transpose(0, *(axis + 1 for axis in permutation or range(3)))
    assert_same_value(tl.from_arrow(pa.table({"x": column[1:3]}))["x"], logical[1:])
    filled = adapt(dense(*logical.shape[1:], default="int_value: 0"), column)
    assert_same_value(filled, np.concatenate([logical, logical[:1] * 0]))


def test_a_fixed_shape_tensor_is_not_read_in_another_shape_of_its_rank():
    column = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(6).reshape(1, 2, 3))
    assert adapt(dense(6), column).shape == (1, 6)
    with pytest.raises(DataError, match=r"shape is \[2, 3\], not \[3, 2\]"):
        adapt(dense(3, 2), column)


def test_a_permuted_tensor_is_in_logical_order_wherever_it_is_read():
    tensor_type = pa.fixed_shape_tensor(pa.int64(), [2, 3], permutation=[1, 0])
    storage = pa.array([[1, 2, 3, 4, 5, 6]], tensor_type.storage_type)
    column = pa.ExtensionArray.from_storage(tensor_type, storage)
    assert adapt(ragged(), column).to_list() == [[1, 4, 2, 5, 3, 6]]
    assert adapt(VARLEN, column).values.numpy().tolist() == [1, 4, 2, 5, 3, 6]
    listed = pa.record_batch({"x": pa.ListArray.from_arrays([0, 1], column)})
    assert tl.from_arrow(listed)["x"].to_list() == [[[[1, 4], [2, 5], [3, 6]]]]


def test_nested_lists_as_dense():
    assert_same_value(adapt(dense(2, 1), [[[1], [2]]]), np.array([[[1], [2]]]))
    with pytest.raises(DataError, match="row 1: a list has 2 values"):
        adapt(dense(2, 1), [[[1], [2]], [[3], [4, 5]]])


@pytest.mark.parametrize(
    ("arrow_type", "default", "expected"),
    [
        (pa.uint64(), f"uint_value: {2**64 - 1}", np.uint64(2**64 - 1)),
        (pa.int8(), "int_value: -128", np.int8(-128)),
        (pa.float32(), "float_value: 0.1", np.float32(0.1)),
        (pa.float64(), "float_value: 0.1", np.float64(0.1)),
        (pa.bool_(), "int_value: 1", np.True_),
    ],
)
def test_default_values(arrow_type, default, expected):
    tensor = adapt(dense(2, default=default), pa.nulls(1, pa.list_(arrow_type)))
    assert_same_value(tensor, np.full((1, 2), expected))


def test_an_empty_row_is_not_a_null_row():
    with pytest.raises(DataError, match="row 2: a list has 0 values"):
        adapt(dense(1, default="int_value: 0"), [None, [1], []])


def test_sparse_from_columns_of_any_integer_type():
    i = pa.array([[9], [1, 0], None, [2]], pa.list_(pa.uint8()))
    j = pa.array([[9], [5, 6], [], [7]], pa.large_list(pa.int32()))
    tensor = adapt(sparse(i=3, j=-1), [[1.5, 2.5], [], [3.5]], i=i[1:], j=j[1:])
    indices = [[0, 1, 5], [0, 0, 6], [2, 2, 7]]
    assert_same_value(tensor, sparse_array(indices, [1.5, 2.5, 3.5], [3, 3, -1]))
    with pytest.raises(DataError, match="row 0: 'i' and 'x' differ in length"):
        adapt(sparse(i=3), [[1], [2, 3]], i=[[0, 1], [2]])


@pytest.mark.parametrize(
    ("partitions", "expected", "ragged_rank"),
    [
        ((2,), [[[1, 2], [3, 4]], [], [[5, 6], [7, 8]]], 1),
        ((2, 2), [[[[1, 2], [3, 4]]], [], [[[5, 6], [7, 8]]]], 1),
        (("n",), [[[1], [2, 3, 4]], [], [[], [5, 6, 7, 8]]], 2),
        (("pairs", 2), [[[[1, 2], [3, 4]]], [], [[[5, 6]], [[7, 8]]]], 2),
        ((2, "n"), [[[[1], [2, 3, 4]]], [], [[[], [5, 6, 7, 8]]]], 3),
        (("pairs", "n"), [[[[1], [2, 3, 4]]], [], [[[]], [[5, 6, 7, 8]]]], 3),
    ],
)
@pytest.mark.parametrize("in_struct", [False, True])
def test_ragged_partitions(partitions, expected, ragged_rank, in_struct):
    columns = {
        "x": pa.array([[0], [1, 2, 3, 4], None, [5, 6, 7, 8]]),
        "n": pa.array([[1], [1, 3], None, [0, 4]]),
        "pairs": pa.array([[1], [2], [], [1, 1]]),
    }
    if in_struct:
        columns = {"x": pa.StructArray.from_arrays(list(columns.values()), list(columns))}
    text = ragged(*partitions, path=["x"] * (1 + in_struct), splits="INT32")
    tensor = adapt(text, **{name: column[1:] for name, column in columns.items()})
    assert (tensor.to_list(), tensor.ragged_rank) == (expected, ragged_rank)
    assert {splits.dtype for splits in tensor.nested_row_splits} == {tf.int32}


@pytest.mark.parametrize("lengths", [[[2], [1, 2]], [[2], [3, -1]], [[2], [2**62] * 4 + [2]]])
def test_row_lengths_that_do_not_add_up(lengths):
    with pytest.raises(DataError, match="row 1: the row lengths in 'n'"):
        adapt(ragged("n"), [[1, 2], [3, 4]], n=lengths)


def test_row_lengths_must_be_nested_like_their_values():
    assert adapt(ragged("n"), [[[1], [2, 3]]], n=[[[1], [1, 1]]]).to_list() == [[[[1]], [[2], [3]]]]
    with pytest.raises(DataError, match="'n' are not nested like the values"):
        adapt(ragged("n"), [[[1], [2]], []], n=[[[1]], [[1]]])


def test_a_uniform_length_must_divide_each_row():
    with pytest.raises(DataError, match="row 1: a list of 3 values"):
        adapt(ragged(2), [[1, 2], [1, 2, 3], [4]])


def test_struct_paths_through_lists_and_null_parents():
    hidden = pa.StructArray.from_arrays(
        [pa.array([[1], [2], [3, 4]])], ["a"], mask=pa.array([False, True, False])
    )
    assert adapt(ragged(path="xa"), hidden).to_list() == [[1], [], [3, 4]]
    assert adapt(ragged(path="xa"), hidden[1:]).to_list() == [[], [3, 4]]
    listed = pa.ListArray.from_arrays([0, 1, 3], hidden)
    assert adapt(ragged(path="xa"), listed[1:]).to_list() == [[[], [3, 4]]]
    deep = [{"a": [{"b": 1}, {"b": 2}]}, None]
    assert adapt(ragged(path="xab"), deep).to_list() == [[1, 2], []]


def test_columns_are_found_by_name():
    adapter = adapter_for(pa.schema({"x": pa.large_list(pa.int64()), "y": pa.int8()}), ragged())
    batch = pa.record_batch({"extra": ["a"], "y": [1], "x": [[1, 2]]})
    assert adapter.ToBatchTensors(batch)["t"].to_list() == [[1, 2]]
    assert adapter.ToBatchTensors(batch.schema.empty_table())["t"].to_list() == []
    with pytest.raises(UnknownNameError, match="'x'.*Choose from: 'extra', 'y'"):
        adapter.ToBatchTensors(batch.drop_columns("x"))
    with pytest.raises(DataError, match="two columns are named 'x'"):
        adapter.ToBatchTensors(batch.append_column("x", [[3]]))
    with pytest.raises(SpecMismatchError, match="holds double, but the tensor is int64"):
        adapter.ToBatchTensors(pa.record_batch({"x": [[1.0]]}))
    with pytest.raises(SpecMismatchError, match="holds list"):
        adapter.ToBatchTensors(pa.record_batch({"x": [[[1]]]}))
    with pytest.raises(ArgumentError, match="RecordBatch or Table"):
        adapter.ToBatchTensors({"x": [[1]]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (dense(-1), "open size"),
        (dense(default="int_value: 300"), "default of 't' does not fit"),
        (dense(default="bytes_value: 'a'"), "default of 't' does not fit"),
        (ragged(0), "at least 1"),
        (ragged(path=[]), "empty feature_path"),
        (ragged(path="xa"), "Unknown column"),
        (ragged(path="s"), "no tensor form"),
        (ragged("f"), "must hold integers"),
        (sparse(f=3), "must hold integers"),
        (sparse(nowhere=3), "Unknown column"),
        ("sparse_tensor { value_column_name: 'x' index_column_names: 'x' }", "but 0 sizes"),
        ("varlen_sparse_tensor { column_name: 'deep' }", "Read it as ragged"),
    ],
)
def test_unusable_representations_are_refused_at_construction(text, message):
    small = pa.list_(pa.int8())
    types = {"x": small, "deep": pa.list_(small), "f": pa.float32(), "s": pa.struct({"a": small})}
    with pytest.raises(ValueError, match=message) as caught:
        adapter_for(pa.schema(types), text)
    assert isinstance(caught.value, tl.Error)


def test_original_type_specs_and_pickling():
    batch = pa.record_batch({"x": [[1], [2, 3]]})
    representations = {"t": representation(ragged())}
    own = {"t": tf.RaggedTensorSpec([None, None], tf.int64, 1)}
    original = {**own, "dropped": tf.TensorSpec([None], tf.string)}
    config = tl.TensorAdapterConfig(batch.schema, representations, original)
    for adapter in (
        tl.TensorAdapter(pickle.loads(pickle.dumps(config))),
        pickle.loads(pickle.dumps(tl.TensorAdapter(config))),
    ):
        assert (adapter.TypeSpecs(), adapter.OriginalTypeSpecs()) == (own, original)
        assert adapter.ToBatchTensors(batch)["t"].to_list() == [[1], [2, 3]]
    assert adapter_for(batch.schema, ragged()).OriginalTypeSpecs() == own
    with pytest.raises(ArgumentError, match="must include every tensor unchanged"):
        tl.TensorAdapter(tl.TensorAdapterConfig(batch.schema, representations, {}))


def test_a_pickled_layout_fills_strings():
    column, text = pa.array(["a", None]), dense(default="bytes_value: '?'")
    layouts = from_representations(pa.schema({"x": column.type}), {"t": representation(text)})
    codec = codec_for(pickle.loads(pickle.dumps(layouts["t"])))
    assert_same_value(codec.decode([column]), np.array([b"a", b"?"], object))


def test_threads_share_an_adapter():
    batch = pa.record_batch({"x": [[str(n)] * (n % 40) for n in range(300)]})
    adapter = adapter_for(batch.schema, VARLEN)

    def read(start):
        return adapter.ToBatchTensors(batch[start:])

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(read, range(0, 300, 5)))
    assert_same_value(together, [read(start) for start in range(0, 300, 5)])


@pytest.mark.parametrize(
    "config, message",
    [
        (pa.schema([]), "Expected a TensorAdapterConfig"),
        (tl.TensorAdapterConfig(None, {}), "must be a pyarrow Schema"),
        (tl.TensorAdapterConfig(pa.schema([]), {"x": "dense"}), "to TensorRepresentations"),
    ],
)
def test_what_is_no_config_is_refused(config, message):
    with pytest.raises(ArgumentError, match=message):
        tl.TensorAdapter(config)
