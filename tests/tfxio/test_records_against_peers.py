"""Record sources beside tfx-bsl's and beside `tf.io`, on real files and on every kind of tensor."""

import pyarrow as pa
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl
from tests.coders.tf_example.records import SEQUENCE, example, floats, ints, strings, write_records
from tests.strategies import assert_same_value
from tests.tfxio.contract import in_order

ONE_EPOCH = tl.TensorFlowDatasetOptions(5000, num_epochs=1, shuffle=False)
SPEC = {
    "dense": tf.io.FixedLenFeature([2], tf.int64),
    "filled": tf.io.FixedLenFeature([], tf.float32, -1.0),
    "varlen": tf.io.VarLenFeature(tf.string),
    "sparse": tf.io.SparseFeature("index", "weight", tf.float32, 9),
    "ragged": tf.io.RaggedFeature(tf.int64, "items", [tf.io.RaggedFeature.RowLengths("lengths")]),
}
EVERY_KIND = [
    example(dense=ints(1, 2), filled=floats(3), index=ints(1, 8), weight=floats(0.5, 2)),
    example(dense=ints(3, 4), varlen=strings(b"a", b""), items=ints(1, 2), lengths=ints(0, 2)),
    example(dense=ints(5, 6), varlen=strings(), items=ints(), lengths=ints(0)),
]


@pytest.fixture
def peer():
    return pytest.importorskip("tfx_bsl.public.tfxio", reason="needs tfx-bsl")


def read_schema(path):
    return text_format.Parse(path.read_text(), schema_pb2.Schema())


def records_of(folder):
    files = sorted(map(str, folder.iterdir()))
    return next(iter(tf.data.TFRecordDataset(files, "GZIP").batch(20_000))).numpy().tolist()


def assert_same_interface(ours, theirs):
    for names in (None, *([name] for name in theirs.TensorRepresentations())):
        left, right = (each.Project(names) if names else each for each in (ours, theirs))
        assert left.ArrowSchema() == right.ArrowSchema()
        assert left.TensorRepresentations() == right.TensorRepresentations()
        assert left.TensorAdapter().TypeSpecs() == right.TensorAdapter().TypeSpecs()


def test_every_kind_of_tensor_equals_tf_ios(tmp_path):
    path = write_records(tmp_path / "data", EVERY_KIND)
    source = tl.TFExampleRecord(path, schema=tl.metadata.schema_from_feature_spec(SPEC))
    expected = tf.io.parse_example(EVERY_KIND, SPEC)
    ((features, label),) = source.TensorFlowDataset(ONE_EPOCH._replace(label_key="dense"))
    assert_same_value(features | {"dense": label}, expected)


def test_every_kind_of_tensor_equals_tfx_bsls(tmp_path, peer):
    path = str(write_records(tmp_path / "data", EVERY_KIND))
    arguments = {
        "schema": tl.metadata.schema_from_feature_spec(SPEC),
        "raw_record_column_name": "raw",
    }
    ours, theirs = (module.TFExampleRecord(path, **arguments) for module in (tl, peer))
    assert_same_interface(ours, theirs)
    options = tl.RecordBatchesOptions(2, num_epochs=2, shuffle=False)
    assert list(ours.RecordBatches(options)) == list(theirs.RecordBatches(options))


def test_raw_records_equal_tfx_bsls(tmp_path, peer):
    from tfx_bsl.tfxio.raw_tf_record import RawTfRecordTFXIO

    path = str(write_records(tmp_path / "data", EVERY_KIND))
    ours, theirs = (kind(path, "raw", ["test"]) for kind in (tl.RawTfRecordTFXIO, RawTfRecordTFXIO))
    assert_same_interface(ours, theirs)
    assert_same_value(*(next(iter(each.TensorFlowDataset(ONE_EPOCH))) for each in (ours, theirs)))


def taxi_schema(folder):
    """Return the schema that comes with the records, with the types that they really have."""
    schema = read_schema(folder.parent / "tfrecord_schema.pbtxt")
    (first,) = tf.data.TFRecordDataset(str(min(folder.iterdir())), "GZIP").batch(500).take(1)
    types = {"int64_list": "INT", "float_list": "FLOAT", "bytes_list": "BYTES"}
    for parsed in map(tf.train.Example.FromString, first.numpy()):
        for feature in schema.feature:
            kind = parsed.features.feature[feature.name].WhichOneof("kind")
            feature.type = types.get(kind, feature.type)
    return schema


def test_the_taxi_schemas_wrong_type_is_named(shared_data):
    schema = read_schema(shared_data / "taxi" / "tfrecord_schema.pbtxt")
    with pytest.raises(tl.errors.SpecMismatchError, match="00000-of-00002.gz, .*declared INT"):
        in_order(tl.TFExampleRecord(shared_data / "taxi" / "tfrecord", schema=schema))


def test_taxi_records_equal_tf_ios(shared_data):
    folder = shared_data / "taxi" / "tfrecord"
    schema = taxi_schema(folder)
    source = tl.open_dataset(folder, schema=schema)
    assert len(source) == tl.verify(folder).rows == 15_000
    expected = tf.io.parse_example(records_of(folder), tl.metadata.feature_spec_from_schema(schema))
    assert_same_value(next(iter(tl.Loader(source, 15_000))), expected)


def test_taxi_records_equal_tfx_bsls(shared_data, peer):
    from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

    folder = shared_data / "taxi" / "tfrecord"
    schema, records = taxi_schema(folder), records_of(folder)
    assert in_order(tl.open_dataset(folder)) == ExamplesToRecordBatchDecoder().DecodeBatch(records)
    source = tl.TFExampleRecord(folder, schema=schema)
    expected = ExamplesToRecordBatchDecoder(schema.SerializeToString()).DecodeBatch(records)
    assert in_order(source) == expected
    assert_same_interface(source, peer.TFExampleRecord(f"{folder}/*", schema=schema))


@pytest.mark.parametrize(("split", "rows"), [("train", 10_500), ("eval", 4_500)])
def test_real_sequence_examples_equal_tf_ios(shared_data, split, rows):
    folder = shared_data / "sequence_example" / f"Split-{split}"
    schema = read_schema(folder.parent / "schema.pbtxt")
    source = tl.open_dataset(folder, schema=schema)
    assert len(source) == rows
    config = tl.metadata.CreateTfSequenceExampleParserConfig(schema)
    context, lists, _ = tf.io.parse_sequence_example(records_of(folder), *config)
    assert_same_value(next(iter(tl.Loader(source, rows))), context | lists)


def test_real_sequence_examples_equal_tfx_bsls(shared_data, peer):
    from tfx_bsl.coders.sequence_example_coder import SequenceExamplesToRecordBatchDecoder

    folder = shared_data / "sequence_example" / "Split-eval"
    schema, records = read_schema(folder.parent / "schema.pbtxt"), records_of(folder)
    for given in (None, schema):
        serialized = given.SerializeToString() if given else b""
        expected = SequenceExamplesToRecordBatchDecoder(SEQUENCE, serialized).DecodeBatch(records)
        assert pa.table(tl.open_dataset(folder, schema=given)) == pa.table(expected)
    assert_same_interface(
        *(module.TFSequenceExampleRecord(f"{folder}/*", [], schema=schema) for module in (tl, peer))
    )
