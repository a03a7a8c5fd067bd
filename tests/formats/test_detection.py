import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.formats.text_samples import saved
from tfxio_lite import errors
from tfxio_lite.formats.detection import detect_format
from tfxio_lite.writing.tfrecord import write_tfrecord

TABLE = pa.table({"a": [1, 2], "b": [3, 4]})


def write_arrow(path, new=pa.ipc.new_file):
    with new(str(path), TABLE.schema) as writer:
        writer.write_table(TABLE)


WRITERS = {
    "parquet": lambda path: pq.write_table(TABLE, path),
    "arrow": write_arrow,
    "arrow stream": lambda path: write_arrow(path, pa.ipc.new_stream),
    "csv": lambda path: path.write_text("a;b\n1;3\n2;4\n", "utf-16"),
    "csv gzip": lambda path: path.write_bytes(gzip.compress(b"a\tb\n1\t3\n2\t4\n")),
    "jsonl": lambda path: path.write_text('{"a":1,"b":3}\n{"a":2,"b":4}'),
    "tfrecord": lambda path: write_tfrecord(path, TABLE),
    "tfrecord gzip": lambda path: write_tfrecord(path, TABLE, compression="gzip"),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_is_told_by_its_content(tmp_path, kind):
    WRITERS[kind](tmp_path / "part-0")
    saved(tmp_path, "", "_SUCCESS")
    assert detect_format(tmp_path) == kind.split()[0]
    assert len(tl.open_dataset(tmp_path)) == 2


@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("a.CSV", "csv"),
        ("a.tsv.gz", "csv"),
        ("a.ndjson", "jsonl"),
        ("a.tfrecord-00000-of-00002.gz", "tfrecord"),
        ("a.snappy.parquet", "parquet"),
        ("a.feather", "arrow"),
    ],
)
def test_a_name_tells_where_the_content_does_not(tmp_path, name, format):
    assert detect_format(saved(tmp_path, "word\n", name)) == format


def test_content_outweighs_a_wrong_name(tmp_path):
    pq.write_table(TABLE, tmp_path / "data.csv")
    assert detect_format(tmp_path) == "parquet"


def test_mixed_files_are_named(tmp_path):
    tl.write_batches(tmp_path / "shards", TABLE)
    paths = [tmp_path / "shards", saved(tmp_path, "a,b\n1,2\n"), saved(tmp_path, "Hi", "README")]
    with pytest.raises(errors.ArgumentError, match=r"is parquet, .*data\.csv is csv, .*README"):
        tl.open_dataset(paths)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("blob", bytes(range(99)), "Cannot tell the format.*format="),
        ("notes.txt", "One line.\nAnother.\n", "Cannot tell the format.*format="),
        ("blob", "", "it is empty"),
        ("a.csv", "\n\n", "it is empty"),
        ("a.jsonl", "", "it is empty"),
        ("a.csv", b"PK\x03\x04rest", "Excel workbook"),
        ("a.parquet", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.csv.gz", gzip.compress(b"a,b\n1,2\n")[:-3], "cut short"),
        ("a.json", '{\n "data": [{"a": 1}]\n}', "one whole object on each line"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, message):
    with pytest.raises(tl.Error, match=message) as raised:
        tl.open_dataset(saved(tmp_path, content, name))
    assert name in str(raised.value)


def test_a_format_can_be_named(tmp_path):
    path = saved(tmp_path, "text\none, two\n", "notes.txt")
    assert tl.open_dataset(path, format="tsv").take([0]).to_pylist() == [{"text": "one, two"}]
    with pytest.raises(errors.UnknownNameError, match="Did you mean 'jsonl'"):
        tl.open_dataset(path, format="json")
