"""The commands that keep a dataset alive, and `--version` in those that read."""

import json

import pytest

import tfxio_lite as tl
from tests.cli.test_inspecting import cli as cli
from tests.maintenance.checks import assert_others_see, rows_of


def test_a_dataset_lives_on_the_command_line(cli, tmp_path):
    pytest.importorskip("duckdb")
    (tmp_path / "monday.csv").write_text("id,name\n1,a\n2,b\n")
    (tmp_path / "tuesday.csv").write_text("id,name,age\n3,c,30\n")
    (tmp_path / "features.py").write_text("def square(row):\n    return {'sq': row['id'] ** 2}\n")
    cli("convert", "monday.csv", "data", "--plain-columns")
    append = ["convert", "tuesday.csv", "data", "--mode", "append", "--append-id", "tuesday"]
    assert "pass --merge-schema" in cli(*append, code=1).err
    append += ["--merge-schema", "--defaults", "age=-1"]
    assert "Wrote 1 row" in cli(*append).out
    again = cli(*append)
    assert "Wrote 0 rows" in again.out and "already holds the append 'tuesday'" in again.err
    assert "Rewrote 3 rows as 1 file" in cli("compact", "data", "--bytes-per-shard", "1M").out
    assert json.loads(cli("compact", "data", "--json").out)["shards"] == 0
    cli("add-columns", "data", "features.py:square", "--per-example", "--drop", "name")
    deleted = cli("delete-rows", "data", "id = 2")
    assert deleted.out == "Deleted 1 row.\n" and "again with --purge" in deleted.err
    assert rows_of("data") == [{"id": 1, "age": -1, "sq": 1}, {"id": 3, "age": 30, "sq": 9}]
    assert_others_see(tmp_path / "data", [1, 3])

    commits = json.loads(cli("history", "data", "--json").out)
    assert [commit["rows"] for commit in commits] == [2, 3, 3, 3, 2]
    assert cli("history", "data").out.splitlines()[2].split()[::5] == ["2", "tuesday"]
    assert json.loads(cli("inspect", "data", "--version", 2, "--json").out)["rows"] == 3
    assert '"name": "a"' in cli("head", "data", "--version", 1, "--json").out
    assert "3 rows" in cli("verify", "data", "--version", 3).out
    cli("convert", "data", "monday", "--version", 1)
    assert len(tl.open_dataset("monday")) == 2

    assert "Removed 0 versions" in cli("vacuum", "data").out
    assert "Would remove 4 versions" in cli("vacuum", "data", "--older-than", "0", "--dry-run").out
    cli("delete-rows", "data", "id = 2", "--purge")
    assert "only version 5" in cli("head", "data", "--version", 1, code=1).err


@pytest.mark.parametrize(
    ("argv", "code", "problem"),
    [
        (["history", "absent"], 1, "not the folder of a tfxio_lite dataset"),
        (["vacuum", "data", "--older-than", "7"], 2, "such as 7d"),
        (["add-columns", "data", "square"], 1, "FILE.py:NAME"),
        (["add-columns", "data", "absent.py:f"], 1, "absent.py does not exist"),
        (["add-columns", "data", "absent_module:f"], 1, "or name a file"),
        (["add-columns", "data", "math:pi"], 1, "defines no function 'pi'"),
        (["convert", "data", "a.tfrecord", "--plain-columns"], 1, "not for TFRecord"),
    ],
)
def test_a_mistake_is_one_line(cli, argv, code, problem):
    tl.write_examples("data", [{"id": 1}])
    (line,) = cli(*argv, code=code).err.splitlines()
    assert problem in line
