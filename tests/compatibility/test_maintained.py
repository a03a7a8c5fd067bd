"""Datasets with a manifest of version 2, which later releases must read. Never rewrite them."""

import json
import shutil
from pathlib import Path

import pytest

import tfxio_lite as tl
from tests.maintenance.checks import NOW, delete_ids, rows_of
from tests.storage.documents.test_stored_format import validate
from tests.writing.datasets import assert_tidy, manifest_of

STORED = Path(__file__).with_name("version_2") / "maintained"
each_dataset = pytest.mark.parametrize("name", ["parquet", "plain", "arrow"])

FIRST = [{"id": n, "name": f"n{n}"} for n in range(6)]
ADDED = [row | {"double": 2 * row["id"]} for row in FIRST]
LAST = {"id": 6, "name": "n6", "double": 12, "age": 30, "city": "Oslo"}
MERGED = [*(row | {"age": -1, "city": None} for row in ADDED), LAST]
VERSIONS = [
    ("write", FIRST[:4]),
    ("append", FIRST),
    ("compact", FIRST),
    ("add_columns", ADDED),
    ("append", MERGED),
    ("delete_rows", MERGED[1:]),
]


@each_dataset
def test_every_stored_version_reads_and_verifies(name):
    commits = tl.history(STORED / name)
    assert [(c.operation, rows_of(STORED / name, version=c.version)) for c in commits] == VERSIONS
    assert all(tl.verify(STORED / name, version=c.version).rows == c.rows for c in commits)


@each_dataset
def test_a_stored_dataset_is_maintained_further(tmp_path, name):
    path = shutil.copytree(STORED / name, tmp_path / "data")
    with pytest.warns(UserWarning, match="already holds"):
        tl.write_examples(path, [LAST], mode="append", append_id="tuesday")
    tl.write_examples(
        path, [{"id": 7, "name": "n7", "double": 0}], mode="append", merge_schema=True
    )
    delete_ids(path, [1])
    tl.compact(path)
    assert tl.vacuum(path, older_than=NOW).versions == tuple(range(1, 9))
    assert [row["age"] for row in rows_of(path)] == [-1] * 4 + [30, -1]
    assert_tidy(path)


def test_a_stored_state_goes_on_in_its_version():
    stored = json.loads((STORED / "loader_state.json").read_text())
    (version,) = stored["state"]["dataset_versions"]
    source = tl.open_dataset(STORED / "parquet", version=version)
    loader = tl.Loader(source, 2, shuffle=True, seed=7, framework="numpy")
    loader.load_state_dict(stored["state"])
    assert [n for batch in loader for n in batch["id"].tolist()] == stored["remaining_ids"]


def test_the_stored_manifests_follow_the_schema():
    manifest = manifest_of(STORED / "parquet")
    assert manifest["features"] == ["history", "append_ids", "absent_columns"]
    listings = [json.loads(file.read_text()) for file in STORED.glob("parquet/_versions/*.json")]
    for document in [manifest, *listings]:
        validate(document, "manifest")
