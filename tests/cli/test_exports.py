"""CSV and JSON output, --where, --slice-by and head's table."""

import csv
import datetime
import decimal
import importlib.util
import io
import json
import shlex
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.cli.main import main
from tfxio_lite.metadata.meanings import Meaning, with_meanings
from tfxio_lite.writing.exports import file as exports

HAS_SQL = all(map(importlib.util.find_spec, ("duckdb", "sqlglot")))
needs_sql = pytest.mark.skipif(not HAS_SQL, reason="needs the sql extra")
ROWS = [
    {"n": 1, "word": 'a,"b"\n\\é', "x": 2.0},
    {"n": 2**53 + 1, "word": " b\x01", "x": None},
    {"n": -3, "word": None, "x": -1e-7},
]


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command line in a folder whose dataset `data` holds ROWS."""
    monkeypatch.chdir(tmp_path)
    tl.write_examples("data", ROWS, rows_per_shard=2)

    def run(line, code=0):
        found, printed = main(shlex.split(line)), capsys.readouterr()
        assert found == code, printed.err
        return printed

    return run


def csv_rows(path):
    return list(csv.reader(io.StringIO(Path(path).read_bytes().decode(), newline="")))


def json_lines(path):
    lines = Path(path).read_bytes().splitlines()
    return [json.loads(line, parse_constant=pytest.fail) for line in lines]


@pytest.mark.parametrize(
    "name", ["a.csv", "a.TSV", "a.jsonl", "a.json", "a.csv.gz", "a.jsonl.zst", "a.json.bz2"]
)
def test_a_file_reads_back_as_its_rows(cli, name):
    printed = cli(f"convert data {name} --json")
    summary = json.loads(printed.out)
    assert (summary["rows"], summary["bytes"], printed.err) == (3, Path(name).stat().st_size, "")
    assert pa.table(tl.open_dataset(name)).to_pylist() == ROWS


def test_other_readers_agree(cli):
    cli("convert data a.csv"), cli("convert data a.jsonl"), cli("convert data a.json")
    assert csv_rows("a.csv") == [
        ["n", "word", "x"],
        ["1", ROWS[0]["word"], "2.0"],
        [str(2**53 + 1), " b\x01", ""],
        ["-3", "", "-1e-7"],
    ]
    assert json_lines("a.jsonl") == json.loads(Path("a.json").read_bytes()) == ROWS


def test_values_of_every_kind(cli):
    row = {
        "at": datetime.datetime(2026, 1, 2, 3, 4, 5, 6),
        "blob": b"\xff",
        "flag": True,
        "id": uuid.UUID(int=0),
        "matrix": np.float32([[0.1, np.nan], [-np.inf, 1]]),
        "price": decimal.Decimal("1.10"),
        "took": datetime.timedelta(seconds=1),
        "turns": [{"say": 'a"'}, None, {"say": None}],
    }
    tl.write_examples("kinds", [row])
    cli("convert kinds a.jsonl"), cli("convert kinds a.csv")
    expected = {
        "at": "2026-01-02 03:04:05.000006",
        "blob": {"base64": "/w=="},
        "flag": True,
        "id": str(row["id"]),
        "matrix": [[0.1, "NaN"], ["-Infinity", 1.0]],
        "price": "1.10",
        "took": "1000000us",
        "turns": row["turns"],
    }
    assert json_lines("a.jsonl") == [expected]
    for name, cell in zip(*csv_rows("a.csv"), strict=True):
        assert (cell if isinstance(expected[name], str) else json.loads(cell)) == expected[name]


def test_formulas_are_escaped_unless_raw(cli):
    texts = ["=1+1", "+a", "-2+3", "@x", "\tx", "\rx", " =1", "-1.5", "+7", "a=b", None]
    tl.write_batches("risky", pa.table({"=name": texts}))
    warning = cli("convert risky a.csv").err
    assert warning.count("\n") == 1 and "8 of the cells" in warning and "--raw" in warning
    cells = ["=name", *texts[:-1], ""]
    assert csv_rows("a.csv") == [["'" * (n < 8) + cell] for n, cell in enumerate(cells)]
    assert not cli("convert risky b.csv --raw").err and not cli("convert risky a.jsonl").err
    assert csv_rows("b.csv") == [[cell] for cell in cells]


def test_no_rows(cli):
    tl.write_examples("none", [], {"n": tl.DenseSpec([None], "int64")})
    for name, text in {"a.csv": "n\n", "a.jsonl": "", "a.json": "[\n]\n"}.items():
        cli(f"convert none {name}")
        assert Path(name).read_text() == text


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_failed_write_leaves_the_old_file(cli, monkeypatch, name):
    cli(f"convert data {name} --columns n")
    before, real = Path(name).read_bytes(), exports.value_batches
    assert '--mode "overwrite"' in cli(f"convert data {name}", 1).err

    def failing(*arguments):
        yield next(real(*arguments))
        raise OSError("the disk is gone")

    with monkeypatch.context() as patch:
        patch.setattr(exports, "value_batches", failing)
        assert "the disk is gone" in cli(f"convert data {name} --mode overwrite", 1).err
    assert Path(name).read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == [name, "data"]
    cli(f"convert data {name} --mode overwrite")
    assert tl.open_dataset(name).schema.names == ["n", "word", "x"]


def test_options_that_do_not_fit_a_file(cli):
    cli("convert data folder.csv --format parquet"), cli("convert data a.tfrecord --columns n")
    for line, message in {
        "folder.csv --mode overwrite": "--format parquet",
        "a.csv --mode append": "Only a dataset",
        "a.csv --rows-per-shard 2": "Remove --rows-per-shard",
        "a.csv --compression snappy": "gzip",
        "a.tfrecord --format csv --mode overwrite": "another kind",
        "data/a.csv": "inside the input",
    }.items():
        assert message in cli(f"convert data {line}", 1).err


@needs_sql
def test_a_query_is_written_or_printed(cli):
    query = "query data \"SELECT n, '=' || n AS n FROM data WHERE n < 2\""
    printed = cli(f"{query} -o a.csv")
    assert printed.out.startswith("Wrote 2 rows") and "--raw" in printed.err
    assert csv_rows("a.csv") == [["n", "n_1"], ["1", "'=1"], ["-3", "'=-3"]]
    assert cli(f"{query} --format csv --raw --max-rows 1").out == "n,n_1\n1,=1\n-3,=-3\n"
    cli("query data 'SELECT sum(n) AS total FROM data' --output a.jsonl")
    assert json_lines("a.jsonl") == [{"total": 2**53 - 1}]
    assert "--format" in cli(f"{query} -o a.xlsx", 1).err
    assert "--mode" in cli(f"{query} -o a.csv", 1).err


def test_a_dash_is_no_name_of_a_file(cli):
    assert "query PATH 'FROM data' --format csv" in cli("convert data -", 1).err
    if HAS_SQL:
        assert cli("query data 'FROM data' --format csv -o -").out.startswith("n,word,x\n")
    assert not Path("-").exists()


@needs_sql
def test_a_wrong_table_name(cli):
    error = cli("query data 'SELECT * FROM train'", 1).err
    assert "no table 'train'" in error and "FROM data" in error and "pg_" not in error


@needs_sql
def test_where(cli):
    where = "data --where 'x < 1' --columns n"
    assert json.loads(cli(f"head {where} --json").out) == {"n": -3}
    assert json.loads(cli(f"inspect {where} --json").out)["rows"] == 1
    assert "size    -" in cli(f"inspect {where}").out
    assert "data: 1 row" in cli(f"stats {where}").out
    Path("schema.pbtxt").write_text(cli(f"schema {where}").out)
    assert "no anomalies in 1 row" in cli(f"validate {where} schema.pbtxt").out
    assert json.loads(cli(f"query {where} 'FROM data' --json").out) == {"n": -3}
    cli(f"convert {where} a.csv"), cli(f"convert {where} shards")
    assert csv_rows("a.csv") == [["n"], ["-3"]] and len(tl.open_dataset("shards")) == 1
    assert "'word'" in cli("head data --where 'wrod = 1'", 1).err


def test_slice_by(cli):
    turns = [[{"who": "a"}, {"who": "a"}, {"who": "b"}], [{"who": "a"}], []]
    tl.write_examples(
        "chats", [{"k": k, "t": t} for k, t in zip([10, None, 9], turns, strict=True)]
    )
    found = json.loads(cli("stats chats --slice-by k --slice-by t.who --json").out)["datasets"]
    sizes = [(each["name"], int(each["num_examples"])) for each in found[1:]]
    assert sizes == [("k=9", 1), ("k=10", 1), ("k=NULL", 1), ("t.who=a", 2), ("t.who=b", 1)]
    assert "'word'" in cli("stats data --slice-by wrod", 1).err
    assert "'column.field'" in cli("stats chats --slice-by t", 1).err


def test_the_table_of_head_has_scalars_where_the_data_has(cli):
    Path("a.jsonl").write_text(
        '{"x": 0.5, "w": "a\\u001b", "xs": [1], "in": {"n": 7}}\n{"xs": [], "in": {"n": 8}}'
    )
    assert [line.split() for line in cli("head a.jsonl --table").out.splitlines()] == [
        ["x", "w", "xs", "in.n"],
        ["0.5", "a\\x1b", "[1]", "7"],
        ["null", "null", "[]", "8"],
    ]
    assert cli("head data --table --columns x -n 2").out.split() == ["x", "2.0", "null"]


def test_numbers_that_json_lacks_are_counted_and_read_back(cli):
    table = pa.table({"x": [np.nan, 1.0, None], "in": [{"y": [-np.inf, 2.0]}, None, {"y": []}]})
    tl.write_batches("odd", table)
    assert "2 of the values in 'x', 'in'" in cli("convert odd a.jsonl").err
    assert repr(pa.table(tl.open_dataset("a.jsonl")).to_pylist()) == repr(table.to_pylist())
    assert not cli("convert odd a.csv").err


@needs_sql
@pytest.mark.parametrize("form", ["", "--json", "--format csv", "--format jsonl"])
def test_an_interval_is_a_length_of_time(cli, form):
    span = "TIMESTAMP '2026-01-03 00:01:30.5' - TIMESTAMP '2026-01-01'"
    assert "2 days 0:01:30.5" in cli(f'query data "SELECT {span} AS span" {form}').out


def test_slices_of_a_label_that_is_not_among_the_columns(cli):
    write_labels()
    found = json.loads(cli("stats pets --columns n --slice-by label --json").out)["datasets"]
    sizes = [(each["name"], int(each["num_examples"])) for each in found[1:]]
    assert sizes == [("label=cat (0)", 1), ("label=dog (1)", 2)]


@needs_sql
def test_where_says_how_to_write_a_class_and_a_text(cli):
    write_labels()
    assert "for 'dog' write 1" in cli("head pets --where \"label = 'dog'\"", 1).err
    assert "single quotes" in cli("head data --where 'word = \"b\"'", 1).err


def write_labels():
    table = pa.table({"n": [5, 6, 7], "label": [1, 0, 1]})
    schema = with_meanings(table.schema, {"label": Meaning(class_names=("cat", "dog"))})
    tl.write_batches("pets", pa.table(table.columns, schema=schema))


def test_a_report_replaces_a_report_but_no_data(cli):
    cli("convert data a.csv")
    before = Path("a.csv").read_bytes()
    assert "--html report.html" in cli("stats --html a.csv data", 1).err
    assert Path("a.csv").read_bytes() == before
    assert "no folder" in cli("stats data --html missing/report.html", 1).err
    cli("stats data --html report"), cli("stats data --html report")
