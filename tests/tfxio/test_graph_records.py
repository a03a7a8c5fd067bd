import os
import subprocess
import sys

import pytest
import tensorflow as tf
from tensorflow.python.lib.io import file_io

import tfxio_lite as tl
from tests.coders.tf_example.records import write_records
from tests.strategies import assert_same_value
from tests.tfxio.contract import SourceContract, beam_batches, in_order
from tfxio_lite import errors
from tfxio_lite.coders import load_decoder, save_decoder
from tfxio_lite.formats.tfrecord import framing

LINES = [b"1 2", b"", b"3", b"4 5 6", b"7"]


class Numbers(tl.TFGraphRecordDecoder):
    def decode_record(self, records):
        words = tf.strings.split(records)
        return {
            "size": tf.strings.length(records)[:, None],
            "numbers": tf.strings.to_number(words, tf.int64),
            "words": tf.compat.v1.strings.split(records),
        }


class RowPerWord(tl.TFGraphRecordDecoder):
    record_index_tensor_name = "record"

    def decode_record(self, records):
        words = tf.strings.split(records)
        index = tf.RaggedTensor.from_row_lengths(
            words.value_rowids(), tf.ones_like(words.value_rowids())
        )
        return {"word": words.values[:, None], "record": index}


def decoder_of(function, index_name=None):
    members = {"decode_record": staticmethod(function), "record_index_tensor_name": index_name}
    return type("Decoder", (tl.TFGraphRecordDecoder,), members)()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoders")
    Numbers().save(folder / "numbers")
    save_decoder(RowPerWord(), folder / "words")
    return folder


@pytest.fixture
def lines(tmp_path, monkeypatch):
    monkeypatch.setattr(framing, "EXTENT_BYTES", 40)
    return write_records(tmp_path / "lines", LINES)


class TestOneRowARecord(SourceContract):
    @pytest.fixture
    def source(self, lines, saved):
        return tl.TFRecordToTensorTFXIO(lines, saved / "numbers", ["test"])


class TestManyRowsARecord(SourceContract):
    @pytest.fixture
    def source(self, lines, saved):
        return tl.TFRecordToTensorTFXIO(lines, saved / "words")


def test_a_loaded_decoder_acts_like_the_saved_one(lines, saved):
    loaded, records = load_decoder(saved / "numbers"), tf.constant(LINES)
    assert loaded.output_type_specs() == Numbers().output_type_specs()
    assert loaded.record_index_tensor_name is None
    assert load_decoder(saved / "words").record_index_tensor_name == "record"
    source, expected = (
        tl.TFRecordToTensorTFXIO(lines, saved / "numbers"),
        Numbers().decode_record(records),
    )
    assert_same_value(source.DecodeFunction()(records), expected)
    assert_same_value(next(iter(tl.Loader(source, 5))), expected)


def test_each_row_has_its_own_record_and_that_records_place(lines, saved):
    source = tl.TFRecordToTensorTFXIO(lines, saved / "words", None, "raw")
    places = [0, 0, 2, 3, 3, 3, 4]
    assert source.TensorRepresentations().keys() == {"record", "word"}
    assert in_order(source)["record"].to_pylist() == [[place] for place in places]
    assert in_order(source.Project(["word"])).to_pydict() == {
        "word": [[word] for word in b"1 2 3 4 5 6 7".split()],
        "raw": [[LINES[place]] for place in places],
    }


def test_a_lookup_table_is_saved_with_its_decoder(lines, tmp_path):
    class Lookup(tl.TFGraphRecordDecoder):
        def __init__(self):
            pairs = tf.lookup.KeyValueTensorInitializer([b"3"], [30])
            self.table = tf.lookup.StaticHashTable(pairs, -1)

        def decode_record(self, records):
            return {"id": self.table.lookup(records)}

    Lookup().save(tmp_path / "lookup")
    source = tl.TFRecordToTensorTFXIO(lines, tmp_path / "lookup")
    assert source.take([1, 2]).to_pydict() == {"id": [[-1], [30]]}


@pytest.mark.parametrize("record", [b"x", b"\xff"])
def test_a_failing_decoder_names_the_file(tmp_path, saved, record):
    source = tl.TFRecordToTensorTFXIO(write_records(tmp_path / "bad", [record]), saved / "numbers")
    with pytest.raises(errors.DataError, match="bad: the decoder in .*numbers failed"):
        in_order(source)


def test_rows_that_match_no_record_are_refused(lines, tmp_path):
    def one_too_far(records):
        ones = tf.ones_like(records, tf.int64)
        return {"i": tf.RaggedTensor.from_row_lengths(tf.cumsum(ones), ones)}

    for decoder, message in [
        (decoder_of(lambda records: {"x": records[:1]}), "record_index_tensor_name"),
        (decoder_of(one_too_far, "i"), "one record index"),
        (decoder_of(lambda records: {"i": records}, "i"), "ragged or sparse tensor of integers"),
    ]:
        decoder.save(tmp_path / "decoder")
        with pytest.raises(tl.Error, match=message):
            in_order(tl.TFRecordToTensorTFXIO(lines, tmp_path / "decoder"))


def test_what_is_no_decoder_is_refused(tmp_path):
    with pytest.raises(errors.NotFoundError, match="save_decoder"):
        load_decoder(tmp_path)
    with pytest.raises(errors.UnknownNameError, match="'missing'"):
        decoder_of(lambda records: {"x": records}, "missing").save(tmp_path)
    with pytest.raises(errors.ArgumentError, match="dict"):
        decoder_of(lambda records: records).save(tmp_path)
    tf.saved_model.save(tf.Module(), tmp_path)
    with pytest.raises(errors.ArgumentError, match="not a decoder"):
        load_decoder(tmp_path)
    (tmp_path / "saved_model.pb").write_bytes(b"\xff")
    with pytest.raises(errors.CorruptionError):
        load_decoder(tmp_path)


@pytest.mark.parametrize("request_name", ["file_exists", "FileIO"])
@pytest.mark.parametrize("failure", [tf.errors.UnavailableError, tf.errors.PermissionDeniedError])
def test_a_failed_request_is_neither_damage_nor_absence(
    tmp_path, monkeypatch, request_name, failure
):
    def fail(*_):
        raise failure(None, None, "The store did not answer.")

    (tmp_path / "saved_model.pb").write_bytes(b"")
    monkeypatch.setattr(file_io, request_name, fail)
    with pytest.raises(errors.StorageError, match="did not answer") as raised:
        load_decoder(tmp_path)
    assert type(raised.value) is errors.StorageError


@pytest.mark.parametrize("decoder", [Numbers(), RowPerWord()], ids=["numbers", "words"])
def test_tfx_bsl_and_we_read_each_others_decoders_alike(tmp_path, decoder):
    peer = pytest.importorskip("tfx_bsl.tfxio.record_to_tensor_tfxio", reason="needs tfx-bsl")
    import apache_beam as beam
    from tfx_bsl.coders import tf_graph_record_decoder as graphs

    members = {name: value for name, value in vars(type(decoder)).items() if name[0] != "_"}
    type("Theirs", (graphs.TFGraphRecordDecoder,), members)().save(str(tmp_path / "theirs"))
    decoder.save(tmp_path / "ours")
    ours = tl.BeamRecordToTensorTFXIO(tmp_path / "theirs", ["test"], "memory", "raw")
    theirs = peer.BeamRecordToTensorTFXIO(str(tmp_path / "ours"), ["test"], "memory", "raw")
    assert ours.ArrowSchema() == theirs.ArrowSchema()
    assert ours.TensorRepresentations() == theirs.TensorRepresentations()
    got, expected = (
        beam_batches(beam.Create(LINES, reshuffle=False) | each.BeamSource(5), tmp_path / name)
        for name, each in [("got", ours), ("expected", theirs)]
    )
    assert got == expected


ONE_THREAD = """
import sys, tfxio_lite as tl
source = tl.TFRecordToTensorTFXIO(*sys.argv[1:])
print(len(list(source.TensorFlowDataset(tl.TensorFlowDatasetOptions(1, num_epochs=4)))))
"""


@pytest.mark.slow
@pytest.mark.promise
def test_a_graph_inside_tf_data_needs_no_spare_thread(lines, saved):
    threads = {"TF_NUM_INTEROP_THREADS": "1", "TF_NUM_INTRAOP_THREADS": "1"}
    command = [sys.executable, "-c", ONE_THREAD, lines, saved / "numbers"]
    assert subprocess.check_output(command, env=os.environ | threads, timeout=90).split() == [b"20"]
