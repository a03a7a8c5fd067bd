"""Examples, SequenceExamples and raw records as sources."""

import inspect
import pickle

import pyarrow as pa
import pytest
import tensorflow as tf

import tfxio_lite as tl
from tests.coders.tf_example.records import (
    NO_LIST,
    SEQUENCE,
    example,
    floats,
    ints,
    schema_of,
    sequence_example,
    strings,
    write_records,
)
from tests.tfxio.contract import SourceContract, in_order
from tfxio_lite import errors
from tfxio_lite.formats.tfrecord import framing

EXAMPLES = [
    example(id=ints(0), words=strings(b"a", b"b"), score=floats(0.5)),
    example(id=ints(1), words=strings()),
    example(id=ints(2), words=NO_LIST, score=floats(1.5)),
    example(id=ints(3), never=NO_LIST),
    example(id=ints(4), words=strings(b"c"), late=ints(7)),
]
SEQUENCES = [
    sequence_example({"id": ints(0)}),
    sequence_example({"id": ints(1)}, clicks=[ints(1, 2), ints()], pages=[strings(b"a")]),
    sequence_example({"id": ints(2)}, clicks=[]),
    sequence_example({"id": ints(3)}, clicks=[NO_LIST, ints(3)]),
]
SEQUENCE_SCHEMA = schema_of({"clicks": "INT", "pages": "BYTES"}, id="INT")
ONE_EPOCH = tl.TensorFlowDatasetOptions(2, num_epochs=1, shuffle=False)


def example_schema():
    schema = schema_of(words="BYTES", id="INT", score="FLOAT")
    schema.feature[1].shape.SetInParent()
    schema.feature[1].presence.min_fraction = 1
    return schema


@pytest.fixture(autouse=True)
def small_extents(monkeypatch):
    monkeypatch.setattr(framing, "EXTENT_BYTES", 100)


def two_files(folder, records):
    folder.mkdir()
    write_records(folder / "a", records[:3])
    write_records(folder / "b", records[3:], "GZIP")
    return folder


@pytest.fixture
def examples(tmp_path):
    return two_files(tmp_path / "examples", EXAMPLES)


@pytest.fixture
def sequences(tmp_path):
    return two_files(tmp_path / "sequences", SEQUENCES)


class TestDeclaredExamples(SourceContract):
    @pytest.fixture
    def source(self, examples):
        return tl.TFExampleRecord(examples, schema=example_schema())


class TestInferredExamples(SourceContract):
    @pytest.fixture
    def source(self, examples):
        return tl.TFExampleRecord([examples / "a", examples / "b*"])


class TestSequenceExamples(SourceContract):
    @pytest.fixture
    def source(self, sequences):
        return tl.TFSequenceExampleRecord(sequences, ["test"], schema=SEQUENCE_SCHEMA)


class TestRawRecords(SourceContract):
    @pytest.fixture
    def source(self, examples):
        return tl.RawTfRecordTFXIO(examples, "raw", ["test"])


def test_a_schema_is_inferred_from_all_records_of_all_files(examples):
    source = tl.TFExampleRecord(examples)
    assert list(in_order(source).to_pydict().items()) == [
        ("id", [[0], [1], [2], [3], [4]]),
        ("late", [None, None, None, None, [7]]),
        ("never", [None] * 5),
        ("score", [[0.5], None, [1.5], None, None]),
        ("words", [[b"a", b"b"], [], None, None, [b"c"]]),
    ]
    assert source.TensorAdapter().TypeSpecs()["id"] == tf.SparseTensorSpec([None, None], tf.int64)


@pytest.mark.parametrize("schema", [None, example_schema()])
@pytest.mark.parametrize("bad", [example(id=floats(1)), b"\xff"])
def test_a_bad_record_is_named_by_file_and_row(examples, schema, bad):
    write_records(examples / "c", [*EXAMPLES, bad])
    with pytest.raises(errors.DataError, match="examples/c, (tensor 'id', )?row 5: "):
        in_order(tl.TFExampleRecord(examples, schema=schema))


def test_the_raw_record_is_the_last_column_also_after_projection(examples):
    source = tl.TFExampleRecord(examples, schema=example_schema(), raw_record_column_name="raw")
    assert source.SupportAttachingRawRecords() and source.raw_record_column_name == "raw"
    assert "raw" not in source.TensorRepresentations()
    assert next(iter(source.TensorFlowDataset(ONE_EPOCH))).keys() == {"id", "score", "words"}
    batch = in_order(source.Project(["score", "id"]).Project(["id"]))
    assert batch.schema.names == ["id", "raw"]
    assert batch["raw"].type == pa.large_list(pa.large_binary())
    assert batch["raw"].to_pylist() == [[record] for record in EXAMPLES]
    with pytest.raises(errors.ArgumentError, match="'id' is already a column"):
        tl.TFExampleRecord(examples, raw_record_column_name="id").ArrowSchema()


def test_features_that_are_projected_away_are_not_parsed(sequences):
    wrong = schema_of({"clicks": "INT", "pages": "FLOAT"}, id="BYTES")
    source = tl.TFSequenceExampleRecord(sequences, schema=wrong)
    with pytest.raises(errors.SpecMismatchError):
        in_order(source)
    assert in_order(source.Project([f"{SEQUENCE}.clicks"])).to_pydict() == {
        SEQUENCE: [{"clicks": cell} for cell in (None, [[1, 2], []], [], [None, [3]])]
    }


def test_with_a_schema_no_file_is_needed_until_rows_are(tmp_path):
    source = tl.TFExampleRecord(tmp_path / "later*", schema=example_schema())
    assert source.Project(["id"]).TensorAdapter().TypeSpecs() == {
        "id": tf.TensorSpec([None], tf.int64)
    }
    with pytest.raises(errors.NotFoundError, match="later"):
        len(source)


def test_raw_records_as_a_tensorflow_dataset(examples):
    source = tl.TFExampleRecord(examples, schema=example_schema())
    dataset = source.RawRecordTensorFlowDataset(ONE_EPOCH._replace(label_key="id"))
    assert [list(batch) for batch in dataset.as_numpy_iterator()] == [
        EXAMPLES[:2],
        EXAMPLES[2:4],
        EXAMPLES[4:],
    ]


def test_a_beam_record_class_has_all_that_needs_no_file(sequences):
    source = tl.TFSequenceExampleBeamRecord("memory", ["test"], SEQUENCE_SCHEMA, "raw")
    with_files = tl.TFSequenceExampleRecord(sequences, None, True, SEQUENCE_SCHEMA, "raw")
    assert source.schema == SEQUENCE_SCHEMA
    assert pickle.loads(pickle.dumps(source)).ArrowSchema() == with_files.ArrowSchema()
    assert source.Project(["id"]).TensorRepresentations().keys() == {"id"}
    assert [feature.name for feature in source.Project(["id"]).schema.feature] == ["id"]
    for needs_files in (source.RecordBatches, source.TensorFlowDataset):
        with pytest.raises(errors.UnsupportedError, match="no files"):
            needs_files(ONE_EPOCH)
    with pytest.raises(ValueError, match="Pass schema="):
        tl.TFExampleBeamRecord("memory").ArrowSchema()


def test_open_dataset_tells_the_kind_of_record(examples, sequences):
    for path, schema, kind in [
        (examples, None, tl.TFExampleRecord),
        (examples / "b", example_schema(), tl.TFExampleRecord),
        (sequences, None, tl.TFSequenceExampleRecord),
        (sequences, SEQUENCE_SCHEMA, tl.TFSequenceExampleRecord),
    ]:
        opened = tl.open_dataset(path, schema=schema)
        assert type(opened) is kind
        assert in_order(opened) == in_order(kind(path, schema=schema))
    chosen = tl.open_dataset(examples, ["score"], {"score": -1.0})
    assert next(iter(tl.Loader(chosen, 3, framework="numpy")))["score"].tolist() == [0.5, -1, 1.5]


def test_open_dataset_does_not_pass_off_other_protos_as_empty_examples(tmp_path):
    path = write_records(tmp_path / "other", [b"\x18\x01"])
    with pytest.raises(errors.DataError, match="other: .*RawTfRecordTFXIO"):
        tl.open_dataset(path)
    assert tl.open_dataset(path, raw_record_column_name="raw").ArrowSchema().names == ["raw"]
    with pytest.raises(errors.UnknownNameError, match="delimiter"):
        tl.open_dataset(path, delimiter=",")


def test_the_fingerprint_goes_by_content_alone(tmp_path):
    def fingerprint(name, records, compression=""):
        source = tl.RawTfRecordTFXIO(write_records(tmp_path / name, records, compression), "raw")
        return source._source.format.fingerprint

    assert fingerprint("a", EXAMPLES) == fingerprint("b", EXAMPLES, "GZIP")
    assert fingerprint("a", [b"1", b"2"]) != fingerprint("a", [b"2", b"1"])


PEER_CLASSES = {
    "tfxio.tf_example_record": ["TFExampleRecord", "TFExampleBeamRecord"],
    "tfxio.tf_sequence_example_record": ["TFSequenceExampleRecord", "TFSequenceExampleBeamRecord"],
    "tfxio.raw_tf_record": ["RawTfRecordTFXIO", "RawBeamRecordTFXIO"],
    "tfxio.record_to_tensor_tfxio": ["TFRecordToTensorTFXIO", "BeamRecordToTensorTFXIO"],
    "coders.example_coder": ["RecordBatchToExamplesEncoder"],
    "coders.tf_graph_record_decoder": ["TFGraphRecordDecoder"],
}


@pytest.mark.parametrize("module", PEER_CLASSES)
def test_classes_have_tfx_bsls_arguments_and_methods(module):
    peer = pytest.importorskip(f"tfx_bsl.{module}", reason="needs tfx-bsl")
    for name in PEER_CLASSES[module]:
        theirs, ours = getattr(peer, name), getattr(tl, name)
        assert {member for member in dir(theirs) if member[0] != "_"} <= set(dir(ours))
        expected = inspect.signature(theirs).parameters
        found = inspect.signature(ours).parameters
        assert [key for key, it in found.items() if it.kind != it.KEYWORD_ONLY] == list(expected)
        for key, parameter in expected.items():
            assert parameter.default in (parameter.empty, found[key].default)


def test_all_that_tfx_bsl_exports_is_at_the_top_level():
    peer = pytest.importorskip("tfx_bsl.public.tfxio", reason="needs tfx-bsl")
    assert set(peer.__all__) <= set(tl.__all__)


def test_a_copy_keeps_the_raw_records_unless_its_columns_are_chosen(tmp_path):
    path = write_records(tmp_path / "data", EXAMPLES)
    source = tl.TFExampleRecord(path, schema=example_schema(), raw_record_column_name="raw")
    tensors = list(source.TensorRepresentations())
    tl.write_batches(tmp_path / "whole", source)
    assert in_order(tl.open_dataset(tmp_path / "whole"))["raw"].flatten().to_pylist() == EXAMPLES
    tl.write_batches(tmp_path / "chosen", tl.open_dataset(source, tensors))
    copy = tl.open_dataset(tmp_path / "chosen")
    assert copy.TensorAdapter().TypeSpecs() == source.TensorAdapter().TypeSpecs()


@pytest.mark.parametrize(
    "call",
    [
        lambda schema: tl.TFExampleRecord("data", schema=schema),
        lambda schema: tl.CsvTFXIO("data", ["x"], schema=schema),
        lambda schema: tl.BeamRecordCsvTFXIO("memory", ["x"], schema=schema),
        lambda schema: tl.ParquetTFXIO("data", schema=schema),
        lambda schema: tl.coders.GetArrowSchema(["x"], schema),
    ],
)
@pytest.mark.parametrize("schema", ["schema.pbtxt", pa.schema([]), tf.train.Example()])
def test_only_a_tfmd_schema_is_taken_for_one(call, schema):
    with pytest.raises(errors.ArgumentError, match="Expected a TFMD Schema.*text_format.Parse"):
        call(schema)
