import gzip
import json
import re

import pyarrow as pa
import pytest
import tqdm

import tfxio_lite as tl
from tests.formats.text_samples import saved, table_of
from tfxio_lite.cli.inputs import opening
from tfxio_lite.cli.main import main

CSV = "n,x,word\n1,0.5,a\n2,,b\n3,0.1,c\n"
VALUES = {"n": [1, 2, 3], "x": [0.5, None, 0.1], "word": ["a", "b", "c"]}


@pytest.fixture
def convert(tmp_path, monkeypatch, capsys):
    """Run a command line in a folder that holds data.csv, and return what it printed."""
    monkeypatch.chdir(tmp_path)
    saved(tmp_path, CSV)

    def run(line, code=0):
        found, printed = main(["convert", *line.split()]), capsys.readouterr()
        assert found == code, printed.err
        return printed

    return run


def test_csv_to_shards(convert):
    printed = convert("data.csv out")
    assert printed.out.startswith("Wrote 3 rows in 1 file (") and not printed.err
    assert table_of("out").to_pydict() == VALUES


def test_columns_sizes_formats_json_and_progress(convert, tmp_path):
    printed = convert(
        "data.csv *.csv out --columns word,n --rows-per-shard 4 --bytes-per-shard 1MiB "
        "--format arrow --compression zstd --json --progress"
    )
    summary = {"output": str(tmp_path / "out"), "rows": 6, "shards": 2, "columns": ["word", "n"]}
    assert json.loads(printed.out) == {**summary, "bytes": tl.verify("out").bytes}
    assert "100%" in printed.err
    assert len(list(tmp_path.glob("out/*.arrow"))) == 2


def test_messages_name_flags_and_the_flags_work(convert, tmp_path):
    saved(tmp_path, "a;b\n1.234;é\n2;NA\n".encode("cp1252"), "euro.txt")
    assert "--encoding 'cp1252'" in convert("euro.txt out", 1).err
    assert "--decimal '.'" in convert("euro.txt out --encoding cp1252", 1).err
    printed = convert("euro.txt out --encoding cp1252 --decimal ,")
    assert printed.err.startswith("tfxio-lite: warning: ") and "--null-values 'NA'" in printed.err
    convert("euro.txt out --encoding cp1252 --decimal , --null-values NA --mode overwrite")
    assert table_of("out").to_pydict() == {"a": [1234, 2], "b": ["é", None]}


def test_a_schema_declares_the_columns(convert, tmp_path):
    saved(tmp_path, 'feature { name: "n" type: BYTES }', "schema.pbtxt")
    convert("data.csv out --schema schema.pbtxt")
    assert table_of("out").to_pydict() == {"n": [[b"1"], [b"2"], [b"3"]]}
    assert "not a TFMD Schema" in convert("data.csv other --schema data.csv", 1).err


def test_to_tfrecord_and_back(convert):
    assert "--round-floats" in convert("data.csv out.tfrecord.gz", 1).err
    convert("data.csv out.tfrecord.gz --round-floats")
    convert("out.tfrecord.gz out.tfrecord.gz --mode overwrite")
    convert("out.tfrecord.gz back")
    assert table_of("back").to_pydict() == {
        "n": [[1], [2], [3]],
        "x": [[0.5], None, [pa.scalar(0.1, pa.float32()).as_py()]],
        "word": [[b"a"], [b"b"], [b"c"]],
    }


def test_a_dataset_can_replace_or_extend_itself(convert):
    convert("data.csv out --rows-per-shard 1")
    assert "--mode" in convert("out out", 1).err
    convert("out out --mode overwrite")
    assert (tl.verify("out").shards, table_of("out").to_pydict()) == (1, VALUES)
    convert("out out --mode append")
    assert table_of("out")["n"].to_pylist() == [1, 2, 3] * 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("data.csv data.csv --mode overwrite", "data.csv"),
        ("data.csv data.csv --mode overwrite --format tfrecord --round-floats", "data.csv"),
        ("data.csv . --mode overwrite", "data.csv"),
        (". out", "inside the input"),
        ("absent.csv out", "does not exist"),
        ("data.csv out --columns wrod", "Did you mean 'word'"),
        ("data.csv out --rows-per-shrad 1", "Unknown option --rows-per-shrad"),
        ("data.csv out --round-floats", "for TFRecord"),
        ("data.csv out.tfrecord --rows-per-shard 1", "Remove --rows-per-shard"),
    ],
)
def test_a_refusal_changes_nothing(convert, tmp_path, line, message):
    printed = convert(line, 1)
    assert message in printed.err and not printed.out
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"data.csv": CSV}


def test_beams_options_make_beam_do_the_work(convert, tmp_path, monkeypatch):
    pytest.importorskip("apache_beam", reason="Beam is not installed")
    monkeypatch.delattr("tfxio_lite.writing.write.write_batches")
    assert "Unknown option --colums" in convert("data.csv out --colums=n", 1).err
    convert("data.csv out --runner FnApiRunner --direct_num_workers=1 --rows-per-shard 2")
    assert table_of("out").sort_by("n").to_pydict() == VALUES
    printed = convert("out out --mode append --runner FnApiRunner --json")
    assert (json.loads(printed.out)["rows"], tl.verify("out").rows) == (3, 6)
    saved(tmp_path, "a,b\n", "header.csv")
    convert("header.csv empty --runner FnApiRunner")
    assert table_of("empty").to_pydict() == {"a": [], "b": []}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("text", [CSV, '{"a": 1}\n'])
def test_opening_shows_how_far_the_pass_is(convert, tmp_path, monkeypatch, text, pack):
    monkeypatch.setattr(opening, "_BAR_DELAY_SECONDS", 0)
    monkeypatch.setattr(tqdm.tqdm, "close", tqdm.tqdm.refresh)
    (tmp_path / "rows").write_bytes(pack(text.encode()))
    assert re.search(r"100%[^\r]*B/s", convert("rows out --progress").err)


def test_a_schema_may_be_json(convert, tmp_path):
    saved(tmp_path, '{"feature": [{"name": "n", "type": "INT"}]}', "schema.json")
    convert("data.csv out --schema schema.json")
    assert table_of("out").to_pydict() == {"n": [[1], [2], [3]]}
