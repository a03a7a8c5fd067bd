"""Feature specs to schemas and back, held against what `tf.io.parse_example` gives."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl
from tests.conversion.shortcuts import VARLEN, representation
from tests.strategies import assert_same_value
from tfxio_lite import metadata
from tfxio_lite.errors import ArgumentError
from tfxio_lite.metadata.tfmd_schema import column_type

Fixed, Ragged, Sparse = tf.io.FixedLenFeature, tf.io.RaggedFeature, tf.io.SparseFeature
SPEC = {
    "scalar": Fixed([], tf.string),
    "matrix": Fixed([2, 1], tf.float32, [[0.1], [0.1]]),
    "varlen": tf.io.VarLenFeature(tf.int64),
    "clicks": Sparse("ad", "weight", tf.float32, 10),
    "grid": Sparse(["row", "col"], "cell", tf.string, [3, 4], already_sorted=True),
    "words": Ragged(tf.string),
    "pairs": Ragged(
        tf.int64, "ids", [Ragged.RowLengths("n"), Ragged.UniformRowLength(2)], tf.int64
    ),
}
COLUMNS = {
    "scalar": [[b"a"], [b"b"]],
    "matrix": [None, [1.0, 2.0]],
    "varlen": [[1, 2], None],
    "ad": [[7], [0, 9]],
    "weight": [[0.5], [1.5, 2.5]],
    "row": [[], [2]],
    "col": [[], [3]],
    "cell": [[], [b"c"]],
    "words": [[b"x", b"y"], []],
    "ids": [[1, 2, 3, 4], [5, 6]],
    "n": [[2, 0], [1]],
}


def serialized_examples():
    examples = [tf.train.Example(), tf.train.Example()]
    lists = {bytes: "bytes_list", int: "int64_list", float: "float_list"}
    for name, column in COLUMNS.items():
        for example, cell in zip(examples, column, strict=True):
            if cell:
                getattr(example.features.feature[name], lists[type(cell[0])]).value.extend(cell)
    return [example.SerializeToString() for example in examples]


def test_a_schema_gives_the_tensors_that_its_feature_spec_parses():
    expected = tf.io.parse_example(serialized_examples(), SPEC)
    schema = metadata.schema_from_feature_spec(SPEC)
    metadata.ValidateTensorRepresentationsInSchema(schema)
    spec = metadata.feature_spec_from_schema(schema)
    assert_same_value(tf.io.parse_example(serialized_examples(), spec), expected)
    assert spec["grid"] == SPEC["grid"]
    columns = pa.schema({feature.name: column_type(feature) for feature in schema.feature})
    representations = metadata.InferTensorRepresentationsFromMixedSchema(schema)
    adapter = tl.TensorAdapter(tl.TensorAdapterConfig(columns, representations))
    assert_same_value(adapter.ToBatchTensors(pa.record_batch(COLUMNS, columns)), expected)


def test_the_features_alone_imply_the_same_tensors_where_they_can():
    spec = {name: SPEC[name] for name in ("scalar", "varlen", "clicks", "grid")}
    spec["open"] = Sparse(["i"], "v", tf.int64, [-1])
    schema = metadata.schema_from_feature_spec(spec)
    explicit = metadata.GetTensorRepresentationsFromSchema(schema)
    assert metadata.InferTensorRepresentationsFromSchema(schema) == explicit


def test_tensors_may_share_a_feature():
    spec = {name: Sparse(["i"], f"{name}_value", tf.int64, [5]) for name in "ab"}
    schema = metadata.schema_from_feature_spec(spec)
    assert metadata.feature_spec_from_schema(schema) == spec
    with pytest.raises(ArgumentError, match="Two tensors would write the column 'i'"):
        tl.fetches_to_arrow({}, schema)


@pytest.mark.parametrize("as_schema", [False, True])
def test_fetches_become_a_batch_in_one_call(as_schema):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        fetches = session.run(tf.io.parse_example(serialized_examples(), SPEC))
    schema = metadata.schema_from_feature_spec(SPEC) if as_schema else SPEC
    batch = tl.fetches_to_arrow(fetches, schema)
    assert batch.to_pydict() == {
        **{name: column for name, column in COLUMNS.items() if name not in ("ids", "n")},
        "matrix": [[float(np.float32(0.1))] * 2, [1.0, 2.0]],
        "varlen": [[1, 2], []],
        "pairs": [[[1, 2, 3, 4], []], [[5, 6]]],
    }
    assert_same_value(tl.from_arrow(batch), fetches)


def test_fetches_of_a_sequence_feature():
    child = {"name": "x", "type": "INT"}
    struct = {"name": "seq", "type": "STRUCT", "struct_domain": {"feature": [child]}}
    schema = schema_pb2.Schema(feature=[struct])
    batch = tl.fetches_to_arrow({"seq.x": tf.ragged.constant([[[1], []]], tf.int64)}, schema)
    assert batch.to_pydict() == {"seq.x": [[[1], []]]}
    with pytest.raises(ArgumentError, match="CreateTfSequenceExampleParserConfig"):
        metadata.feature_spec_from_schema(schema)


def test_fetches_are_checked_against_the_schema():
    with pytest.raises(tl.Error, match="tensor 'x', row 1: 1.5"):
        tl.fetches_to_arrow({"x": np.array([1, 1.5])}, {"x": Fixed([], tf.int64)})
    with pytest.raises(ArgumentError, match="TFMD Schema or a tf.io feature spec"):
        tl.fetches_to_arrow({"x": [1]}, pa.schema({"x": pa.int64()}))


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        (Fixed([], tf.int32), "holds int64, float32 and string"),
        (Fixed([None], tf.int64), "open size"),
        (Fixed([2], tf.int64, [1, 2]), "one default for all elements"),
        (Fixed([], tf.int64, 0.5), "exactly as int64"),
        (tf.io.FixedLenSequenceFeature([], tf.int64), "no TensorRepresentation"),
        (Sparse(["i", "j"], "v", tf.int64, 3), "2 index keys but 1 sizes"),
        (Sparse("i", "i", tf.string, 3), "different dtype"),
        (Ragged(tf.int64, partitions=[Ragged.RowSplits("s")]), "no RowSplits partition"),
    ],
)
def test_features_that_a_schema_cannot_hold(feature, message):
    with pytest.raises(ArgumentError, match=f"Feature 'x': .*{message}"):
        metadata.schema_from_feature_spec({"x": feature})


def test_a_renamed_feature_is_not_parsed_from_the_wrong_key():
    schema = schema_pb2.Schema(feature=[{"name": "x", "type": "INT"}])
    metadata.SetTensorRepresentationsInSchema(schema, {"renamed": representation(VARLEN)})
    with pytest.raises(ArgumentError, match="'renamed' reads the feature 'x'"):
        metadata.feature_spec_from_schema(schema)
