"""The first release's own code: we maintain what it writes, and it never misreads what we write."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.maintenance.checks import NOW, assert_others_see, delete_ids, rows_of

RELEASE = "e565622"

_PREAMBLE = """
import json, sys
import pyarrow as pa
import tfxio_lite as tl
assert tl.__file__.startswith(sys.argv[1]), tl.__file__

def rows(*ids):
    return [{"id": n, "name": f"n{n}"} for n in ids]
"""
_WRITES = """
for format in ("parquet", "arrow"):
    tl.write_examples(format, rows(0, 1, 2), rows_per_shard=2, format=format)
    tl.write_examples(format, rows(3), mode="append")
tl.write_batches("table", pa.Table.from_pylist(rows(0, 1, 2)), rows_per_shard=2)
tl.write_batches("table", pa.Table.from_pylist(rows(3)), mode="append")
"""
_USES = """
def read(path):
    tensors = tl.from_arrow(pa.table(tl.open_dataset(path)), "numpy")
    return [tensors["id"].tolist(), [name.decode() for name in tensors["name"]]]

def outcome(use, path):
    try:
        return use(path)
    except tl.Error as error:
        return "refused" if "format version 2" in str(error) else repr(error)

def append(path):
    return tl.write_batches(path, tl.open_dataset(path), mode="append").rows

uses = {
    "read": read,
    "glob": lambda path: read(f"{path}/*.parquet"),
    "verify": lambda path: tl.verify(path).rows,
    "append": append,
    "overwrite": lambda path: tl.write_examples(path + "-copy", rows(9), mode="overwrite").rows,
}
print(json.dumps({p: {n: outcome(use, p) for n, use in uses.items()} for p in sys.argv[2:]}))
"""


@pytest.fixture(scope="module")
def run_released(tmp_path_factory):
    if shutil.which("git") is None:
        pytest.skip("needs git, to get the first release")
    command = ["git", "archive", RELEASE, "tfxio_lite"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout lacks the first release, commit {RELEASE}")
    code = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(code, filter="data")

    def run(script, folder, *arguments):
        command = [sys.executable, "-c", _PREAMBLE + script, code, *arguments]
        environment = os.environ | {"PYTHONPATH": str(code)}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="module")
def released_datasets(run_released, tmp_path_factory):
    run_released(_WRITES, folder := tmp_path_factory.mktemp("written"))
    return folder


def rows(*ids, **more):
    return [{"id": n, "name": f"n{n}", **more} for n in ids]


def append(path, new, **options):
    tl.write_batches(path, pa.Table.from_pylist(new), mode="append", **options)


# Each call, and the ids that it leaves.
CALLS = {
    "append_id": (lambda path: append(path, rows(4), append_id="day"), [0, 1, 2, 3, 4]),
    "merge": (lambda path: append(path, rows(4, age=1), merge_schema=True), [0, 1, 2, 3, 4]),
    "add_columns": (lambda path: tl.add_columns(path, lambda b: {"x": b["id"]}), [0, 1, 2, 3]),
    "delete": (lambda path: delete_ids(path, [1]), [0, 2, 3]),
    "purge": (lambda path: delete_ids(path, [1], purge=True), [0, 2, 3]),
    "compact": (tl.compact, [0, 1, 2, 3]),
    "vacuum": (lambda path: tl.vacuum(path, older_than=NOW), [0, 1, 2, 3]),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    "kind", ["parquet", "table", pytest.param("arrow", marks=pytest.mark.slow)]
)
def test_its_datasets_take_every_call(released_datasets, tmp_path, kind, name):
    path = shutil.copytree(released_datasets / kind, tmp_path / "data")
    commits, before = tl.history(path), rows_of(path)
    assert [commit[:3] for commit in commits] == [(1, "write", 3), (2, "append", 4)]
    assert all(commit.time for commit in commits) and tl.vacuum(path).versions == ()
    call, ids = CALLS[name]
    call(path)
    assert_others_see(path, ids)
    assert [row["id"] for row in rows_of(path)] == ids
    if name not in ("purge", "vacuum"):
        assert rows_of(path, version=1) == before[:3]


def test_it_reads_what_we_write_or_refuses_it(run_released, tmp_path):
    readable = {"lists": {}, "plain": {"plain_columns": True}}
    for name, options in {**readable, **{name: {} for name in CALLS}}.items():
        tl.write_examples(tmp_path / name, rows(0, 1, 2), rows_per_shard=2, **options)
        tl.write_examples(tmp_path / name, rows(3), mode="append")
        if name in CALLS:
            CALLS[name][0](tmp_path / name)
        shutil.copytree(tmp_path / name, tmp_path / f"{name}-copy")
    found = json.loads(run_released(_USES, tmp_path, *readable, *CALLS))

    whole = [[0, 1, 2, 3], ["n0", "n1", "n2", "n3"]]
    for name in readable:
        assert found[name] == {
            "read": whole,
            "glob": whole,
            "verify": 4,
            "append": 4,
            "overwrite": 1,
        }
        # Its append has dropped our history, and the versions still have their numbers.
        assert [commit.rows for commit in tl.history(tmp_path / name)] == [3, 4, 8]
        assert rows_of(tmp_path / name) == rows(0, 1, 2, 3) * 2
    for name, (_, ids) in CALLS.items():
        assert set(map(str, found[name].values())) == {"refused"}, name
        assert_others_see(tmp_path / name, ids)
