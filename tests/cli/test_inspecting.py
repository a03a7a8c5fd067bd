import importlib.util
import io
import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite.cli.main import COMMANDS as ALL_COMMANDS
from tfxio_lite.cli.main import main
from tfxio_lite.formats.parquet.format import ParquetFormat

HAS_SQL = all(map(importlib.util.find_spec, ("duckdb", "sqlglot")))
needs_sql = pytest.mark.skipif(not HAS_SQL, reason="needs the sql extra")
# Each command, and what it takes after the path.
READERS = {"inspect": [], "head": [], "stats": [], "schema": [], "validate": ["schema.pbtxt"]}
READERS |= {"query": ["SELECT * FROM data"]} if HAS_SQL else {}
COMMANDS = {**READERS, "verify": []}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspecting") / "train"
    examples = (
        {
            "label": i % 2,
            "matrix": np.array([[i, 1], [2, np.nan]], np.float32),
            "words": ["a", "né"][: i % 3],
            "clicks": tl.SparseArray(np.array([[1, i]]), np.array([0.5]), (2, 9)),
        }
        for i in range(6)
    )
    tl.write_examples(folder, examples, rows_per_shard=4)
    return folder


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in a folder with an empty schema, and returns both of its outputs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TFXIO_LITE_TRACEBACK", raising=False)
    (tmp_path / "schema.pbtxt").touch()

    def run(*argv, code=0):
        found = main([*map(str, argv)])
        captured = capsys.readouterr()
        assert found == code, captured.err
        return captured

    return run


def json_lines(captured):
    return [json.loads(line, parse_constant=pytest.fail) for line in captured.out.splitlines()]


def test_inspect(cli, data):
    found = json.loads(cli("inspect", data, "--json").out)
    size = sum(path.stat().st_size for path in data.glob("*.parquet"))
    assert [found[key] for key in ("format", "rows", "files", "bytes")] == ["parquet", 6, 2, size]
    clicks = {"name": "clicks", "kind": "sparse", "dtype": "float64", "shape": [None, 2, 9]}
    assert found["tensors"][0] == clicks and "clicks$index0" in found["columns"]
    assert "matrix  dense   float32  [None, 2, 2]" in cli("inspect", data).out


def test_head_gives_tensors_and_not_columns(cli, data):
    rows = json_lines(cli("head", data, "--json"))
    assert len(rows) == 5
    assert rows[2] == {
        "clicks": {"indices": [[1, 2]], "values": [0.5], "dense_shape": [2, 9]},
        "label": 0,
        "matrix": [[2, 1], [2, "NaN"]],
        "words": ["a", "né"],
    }
    assert cli("head", data, "-n", 1, "--columns", "matrix,clicks").out.splitlines() == [
        "row 0",
        "  clicks  {(1, 0): 0.5}",
        "  matrix  [[0.0, 1.0], [2.0, nan]]",
    ]
    assert cli("head", data, "-n", 0).out == ""
    assert "whole number" in cli("head", data, "-n", "x", code=2).err


def test_stats_of_one_dataset_and_of_two(cli, data, tmp_path):
    lines = cli("stats", data, "--columns", "label").out.splitlines()
    assert lines[0] == "train: 6 rows"
    assert dict(zip(lines[1].split(), lines[2].split(), strict=True))["mean"] == "0.5"
    (tmp_path / "test.csv").write_text("label\n1\n")
    found = json.loads(cli("stats", data, "test.csv", "--json", "--html", "report.html").out)
    assert [(each["name"], each["num_examples"]) for each in found["datasets"]] == [
        ("train", "6"),
        ("test.csv", "1"),
    ]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<title>train and test.csv</title>" in page and "absent in test.csv" in page


@needs_sql
def test_stats_by_slice(cli, data, tmp_path):
    by_label = ("--slice-sql", "SELECT STRUCT(label) FROM example.label")
    assert "\nlabel=1: 3 rows\n" in cli("stats", data, *by_label).out
    by_cell = ("--slice-sql", "SELECT STRUCT(i) FROM example.`clicks$index1` i")
    cli("stats", data, *by_label, *by_cell, "--html", "report.html")
    assert "The 5 largest of 8 slices" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_schema_then_validate(cli, data, tmp_path, options):
    (tmp_path / "schema").write_text(cli("schema", data, *options).out)
    assert "no anomalies in 6 rows" in cli("validate", data, "schema").out
    assert cli("head", data, "--schema", "schema").out == cli("head", data).out
    pq.write_table(pa.table({"label": [1, 1], "words": [["a"], ["new"]]}), "new.parquet")
    assert "is not in the data" in cli("validate", "new.parquet", "schema", code=3).out
    chosen = ("--columns", "words", "--json")
    (found,) = json.loads(cli("validate", "new.parquet", "schema", *chosen, code=3).out)
    assert [found[key] for key in ("feature", "count", "row", "value")] == ["words", 1, 1, "new"]
    assert "is not a TFMD Schema" in cli("validate", data, "new.parquet", code=1).err


@needs_sql
@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT count(*) n FROM data", [{"n": 6}]),
        (
            "SELECT label, sum(matrix[1][1]) s FROM data GROUP BY 1 ORDER BY 1",
            [{"label": 0, "s": 6}, {"label": 1, "s": 9}],
        ),
        ("SELECT sum(label) s FROM data WHERE 'né' IN words", [{"s": 1}]),
        ("SELECT count(*) n FROM data a JOIN data b USING (label)", [{"n": 18}]),
        ("SELECT d.label, d.label FROM data d LIMIT 1", [{"label": 0, "label_1": 0}]),
        ("SELECT COLUMNS('wor.*') FROM data LIMIT 1", [{"words": []}]),
        ('SELECT "clicks$index1" i FROM data OFFSET 5', [{"i": [5]}]),
        ("FROM data WHERE label > 5", []),
    ],
)
def test_query(cli, data, sql, expected):
    assert json_lines(cli("query", data, sql, "--json")) == expected


@needs_sql
def test_query_reads_only_its_columns_and_says_when_it_cuts(cli, data, monkeypatch):
    columns, read = set(), ParquetFormat.read
    monkeypatch.setattr(ParquetFormat, "read", lambda *a: columns.update(a[2]) or read(*a))
    found = cli("query", data, "SELECT label FROM data", "--max-rows", 2)
    assert (found.out.split(), columns) == (["label", "0", "1"], {"label"})
    assert "first 2 rows" in found.err


@needs_sql
@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELEC 1", "not valid"),
        ("SELECT lable FROM data", "lable"),
        ("SELECT 1; SELECT 2", "one SELECT"),
        ("COPY data TO 'out.csv'", "one SELECT"),
        ("SELECT * FROM read_text('schema.pbtxt')", "disabled"),
        ("SELECT words[1]::INT FROM data", "failed on a value"),
    ],
)
def test_a_bad_query(cli, data, sql, message):
    assert message in cli("query", data, sql, code=1).err


def test_verify_and_the_readers_name_a_damaged_shard(cli, data, tmp_path):
    assert "intact. 6 rows in 2 files" in cli("verify", data).out
    assert json.loads(cli("verify", data, "--json").out)["rows"] == 6
    shard = min(shutil.copytree(data, tmp_path / "copy").glob("*.parquet"))
    shard.write_bytes(b"PAR1" + bytes(8) + shard.read_bytes()[12:])
    assert json.loads(cli("verify", "copy", "--json", code=1).out)["ok"] is False
    for name in COMMANDS.keys() - {"inspect"}:
        error = cli(name, "copy", *COMMANDS[name], code=1).err
        assert shard.name in error and error.count("\n") == 1 and "TRACEBACK" not in error


@pytest.mark.parametrize("name", COMMANDS)
def test_help_errors_and_progress(cli, data, name):
    assert {"--json", "Example:"} <= set(cli(name, "--help").out.split())
    failed = cli(name, "absent", *COMMANDS[name], code=1)
    assert (failed.out, failed.err.count("\n")) == ("", 1) and "absent" in failed.err
    quiet, watched = (cli(name, data, *COMMANDS[name], *flag) for flag in ([], ["--progress"]))
    assert (quiet.err, quiet.out) == ("", watched.out)
    assert (
        "100%" if name in ("stats", "schema", "validate", "query") else str(data)
    ) in watched.err


def test_format_options(cli, tmp_path):
    (tmp_path / "rows").write_text("007|-\n")
    options = ["--input-format", "csv", "--delimiter", "|", "--column-names", "a,b"]
    found = cli("head", "rows", *options, "--text-columns", "a", "--null-values=-", "--json")
    assert json_lines(found) == [{"a": "007", "b": None}]


@pytest.mark.parametrize("options", [[], ["--json"]])
@pytest.mark.parametrize("name", READERS)
def test_a_terminal_gets_only_text(cli, tmp_path, name, options):
    hostile = "\x1b[2J\x9b\r\x7f\u202e"
    pq.write_table(pa.table({hostile: [hostile]}), path := "a\x1b.parquet")
    schema = {"feature": [{"name": hostile, "type": "INT"}]}
    (tmp_path / "schema.pbtxt").write_text(json.dumps(schema))
    out = cli(name, path, *READERS[name], *options, code=3 * (name == "validate")).out
    assert "[2J" in out and out.replace("\n", "").isprintable()


def test_a_narrow_encoding_gets_escapes(data, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "ascii"))
    assert main(["head", str(data)]) == 0
    assert rb"n\xe9" in written.getvalue()


def test_no_command_loads_tensorflow(data, tmp_path):
    (tmp_path / "schema.pbtxt").touch()
    (tmp_path / "a.csv").write_text("x\n1\n")
    lines = [[name, str(data), *rest] for name, rest in COMMANDS.items()]
    lines.append(["stats", "a.csv", "--html", "report.html"])
    script = f"""
import sys
from tfxio_lite.cli.main import main
assert not any(map(main, {lines!r}))
assert not {{"tensorflow", "apache_beam"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)


@needs_sql
@pytest.mark.parametrize("code", [130, 141], ids=["ctrl-c", "closed pipe"])
def test_a_running_query_ends_quietly(tmp_path, code):
    pq.write_table(pa.table({"x": np.arange(500_000)}), tmp_path / "a.parquet", 10_000)
    sql = "SELECT count(*) FROM data a, data b WHERE a.x + b.x = 7" if code == 130 else "FROM data"
    command = [sys.executable, "-m", "tfxio_lite", "query", tmp_path / "a.parquet", sql, "--json"]
    command += ["--progress"] * (code == 130)
    # A test run in the background ignores Ctrl-C, and so would its child.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    signal.signal(signal.SIGINT, before)
    with process:
        try:
            if code == 130:
                next(line for line in process.stderr if b"Querying" in line)
                process.send_signal(signal.SIGINT)
            else:
                assert process.stdout.readline() == b'{"x": 0}\n'
                process.stdout.close()
            assert process.wait(60) == code
            assert b"error" not in process.stderr.read().lower()
        finally:
            process.kill()


def test_the_manual_has_every_command_and_no_option_that_is_gone(cli):
    page = (Path(__file__).parents[2] / "docs/reference/command-line.md").read_text("utf-8")
    sections = dict(re.findall(r"(?ms)^## ([\w-]+)$(.*?)(?=^## |\Z)", page))
    assert sections.keys() == ALL_COMMANDS.keys()
    for name, text in sections.items():
        shown = set(re.findall(r"--\w[\w-]*", cli(name, "--help").out))
        beams_own = {"--name", "--project"}
        assert set(re.findall(r"--\w[\w-]*", text)) - beams_own <= shown
