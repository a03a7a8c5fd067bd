import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

import tfxio_lite as tl
from tests.coders.tf_example.records import example, ints, random_sequence_examples, write_records
from tests.s3_server import s3, s3_server  # noqa: F401
from tfxio_lite import errors
from tfxio_lite.writing import tfrecord

TABLE = pa.table({"x": [1, 2, 3]})


def records_in(path, compression=""):
    return list(tf.data.TFRecordDataset(str(path), compression).as_numpy_iterator())


@pytest.mark.parametrize(
    ("name", "compression", "read_as"),
    [("a", None, ""), ("a.gz", None, "GZIP"), ("a", "gzip", "GZIP"), ("a.gz", "none", "")],
)
def test_tensorflow_reads_what_is_written(tmp_path, name, compression, read_as):
    path = tmp_path / "new" / name
    summary = tl.write_tfrecord(path, TABLE, compression=compression)
    assert summary == (3, 1, path.stat().st_size) == tl.verify(path)
    assert records_in(path, read_as) == [example(x=ints(value)) for value in (1, 2, 3)]


def test_tensors_and_nested_lists_parse_with_tf_io(tmp_path):
    rows = [[[1], [], [2, 3]], []]
    tensors = {"r": tf.ragged.constant(rows), "d": np.arange(8, dtype=np.float32).reshape(2, 2, 2)}
    tl.write_tfrecord(tmp_path / "a", [tensors])
    lengths = tf.io.RaggedFeature.RowLengths("r$row_lengths0")
    spec = {
        "r": tf.io.RaggedFeature(tf.int64, partitions=[lengths]),
        "d": tf.io.FixedLenFeature([2, 2], tf.float32),
    }
    parsed = tf.io.parse_example(records_in(tmp_path / "a"), spec)
    assert parsed["r"].to_list() == rows
    np.testing.assert_array_equal(parsed["d"], tensors["d"])


def test_sequence_examples_come_back(tmp_path):
    source = tl.TFSequenceExampleRecord(
        write_records(tmp_path / "a", random_sequence_examples(3, 40))
    )
    tl.write_tfrecord(tmp_path / "b", source)
    assert pa.table(tl.TFSequenceExampleRecord(tmp_path / "b")) == pa.table(source)


@pytest.mark.parametrize("name", ["a", "a.gz"])
def test_a_failed_write_names_the_row_and_leaves_the_old_file(tmp_path, monkeypatch, name):
    monkeypatch.setattr(tfrecord, "EXTENT_BYTES", 64)
    path, inexact = tmp_path / name, pa.table({"x": [0.5] * 50 + [0.1]})
    tl.write_tfrecord(path, TABLE)
    before = path.read_bytes()
    with pytest.raises(errors.DataError, match="'x', row 50"):
        tl.write_tfrecord(path, inexact, mode="overwrite")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == before
    assert tl.write_tfrecord(path, inexact, mode="overwrite", round_floats=True).rows == 51


def test_nothing_is_replaced_unasked(tmp_path):
    def batches():
        yield TABLE
        (tmp_path / "a").write_bytes(b"theirs")

    for path, mode in [
        (tmp_path / "a", "error"),
        (tmp_path / "a", "error"),
        (tmp_path, "overwrite"),
    ]:
        with pytest.raises(errors.AlreadyExistsError):
            tl.write_tfrecord(path, batches(), mode=mode)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"theirs"]


@pytest.mark.parametrize("option", [{"mode": "append"}, {"compression": "zstd"}])
def test_unknown_options_are_refused(tmp_path, option):
    with pytest.raises(errors.UnknownNameError):
        tl.write_tfrecord(tmp_path / "a", TABLE, **option)


def test_a_file_can_be_rewritten_from_itself(tmp_path):
    tl.write_tfrecord(tmp_path / "a", TABLE)
    tl.write_tfrecord(tmp_path / "a", tl.TFExampleRecord(tmp_path / "a"), mode="overwrite")
    assert len(records_in(tmp_path / "a")) == 3


def test_an_object_store_by_uri_and_by_filesystem(s3):  # noqa: F811
    tl.write_tfrecord(s3.uri("data/a.gz"), TABLE)
    tl.write_tfrecord(f"{s3.name}/data/b", TABLE, filesystem=s3.fsspec())
    assert s3.keys() == ["data/a.gz", "data/b"]
    for source in (
        tl.TFExampleRecord([s3.uri("data/*.gz"), s3.uri("data/b")]),
        tl.TFExampleRecord(f"{s3.name}/data", filesystem=s3.pyarrow()),
        tl.TFExampleRecord(f"{s3.name}/data/*", filesystem=s3.fsspec()),
    ):
        assert pa.table(source).to_pydict() == {"x": [[1], [2], [3]] * 2}
    assert tl.verify(s3.uri("data")).rows == 6
