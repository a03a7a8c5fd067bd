"""Versions: listing them, reading them, resuming in them and vacuuming them."""

import datetime
import json
import pickle

import pytest

import tfxio_lite as tl
from tests.maintenance.checks import NOW, assert_others_see, delete_ids
from tests.writing.datasets import (
    FORMATS,
    assert_tidy,
    contents,
    manifest_of,
    read_ids,
    rewrite_manifest,
    write_ids,
)
from tfxio_lite.errors import (
    ArgumentError,
    CorruptionError,
    NotFoundError,
    StorageError,
    UnsupportedError,
)

IDS = {1: [0, 1, 2], 2: [0, 1, 2, 3], 3: [0, 2, 3], 4: [0, 2, 3], 5: [0, 2, 3, 4]}


def five_versions(path, **options):
    write_ids(path, [0, 1, 2], rows_per_shard=2, **options)
    write_ids(path, [3], "append")
    delete_ids(path, [1])
    tl.compact(path)
    write_ids(path, [4], "append", append_id="last")


def backdate(path, days):
    document = manifest_of(path)
    now = datetime.datetime.now(datetime.UTC)
    for version, age in zip(document["history"], days, strict=True):
        version["time"] = (now - datetime.timedelta(age)).isoformat()
    rewrite_manifest(path, document)


@pytest.mark.parametrize("format", FORMATS)
def test_every_commit_is_a_version_that_opens(tmp_path, format):
    start = datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=1)
    five_versions(tmp_path, format=format)
    commits = tl.history(tmp_path)
    operations = ["write", "append", "delete_rows", "compact", "append"]
    assert [c[:3] for c in commits] == [
        (number, operation, len(IDS[number])) for number, operation in enumerate(operations, 1)
    ]
    assert all(commit.time > start for commit in commits) and commits[-1].append_id == "last"
    for number, ids in IDS.items():
        assert read_ids(tmp_path, version=number) == ids
        assert tl.open_dataset(tmp_path, version=number)[1:].version == number
        assert tl.verify(tmp_path, version=number).rows == len(ids)
    assert tl.open_dataset(tmp_path).version == 5
    assert_others_see(tmp_path, IDS[5])


def test_plain_files_and_mixes_have_no_version(tmp_path):
    five_versions(tmp_path)
    assert tl.open_dataset(min(tmp_path.glob("*.parquet"))).version is None
    both = [tl.open_dataset(tmp_path, version=number) for number in (1, 2)]
    assert tl.concat_sources(both).version is None
    with pytest.raises(NotFoundError, match="no version 6. It has versions 1 to 5"):
        tl.open_dataset(tmp_path, version=6)
    with pytest.raises(ArgumentError, match="version"):
        tl.open_dataset(tmp_path, version="1.0.0")
    with pytest.raises(NotFoundError, match="not the folder of a tfxio_lite dataset"):
        tl.history(tmp_path / "absent")


def test_the_format_version_rises_only_with_maintenance(tmp_path):
    write_ids(tmp_path, [0])
    write_ids(tmp_path, [1], "append")
    write_ids(tmp_path, [2, 3], "overwrite")
    assert delete_ids(tmp_path, [9]) == 0 and tl.compact(tmp_path).shards == 0
    assert manifest_of(tmp_path)["format_version"] == 1
    delete_ids(tmp_path, [2])
    write_ids(tmp_path, [4], "overwrite")
    assert manifest_of(tmp_path)["format_version"] == 2


def test_an_unknown_feature_is_refused_and_a_wrong_history_is_damage(tmp_path):
    five_versions(tmp_path)
    document = manifest_of(tmp_path)
    rewrite_manifest(tmp_path, document | {"features": ["history", "teleport"]})
    for use in (read_ids, tl.vacuum, lambda path: write_ids(path, [2], "overwrite")):
        with pytest.raises(UnsupportedError, match="needs the feature 'teleport'.*upgrade"):
            use(tmp_path)
    rewrite_manifest(tmp_path, document | {"history": document["history"][:-1]})
    with pytest.raises(CorruptionError, match="history does not lead"):
        read_ids(tmp_path)
    document["history"][0]["listing"] = "../../elsewhere"
    rewrite_manifest(tmp_path, document)
    with pytest.raises(CorruptionError, match="listing"):
        read_ids(tmp_path, version=1)


@pytest.mark.parametrize("format", FORMATS)
def test_an_open_source_keeps_its_rows_until_a_vacuum(tmp_path, format):
    write_ids(tmp_path, range(4), rows_per_shard=1, format=format)
    source = tl.open_dataset(tmp_path)
    rows = iter(source)
    assert next(rows)["id"] == 0
    delete_ids(tmp_path, [2])
    tl.add_columns(tmp_path, lambda batch: {"id": -batch["id"]})
    assert [row["id"] for row in rows] == [1, 2, 3]
    assert pickle.loads(pickle.dumps(source)).take([3, 2])["id"].to_pylist() == [[3], [2]]
    assert tl.vacuum(tmp_path) == ((), 0, 0) and read_ids(source) == [0, 1, 2, 3]
    tl.vacuum(tmp_path, older_than=NOW)
    with pytest.raises(NotFoundError, match="vacuumed"):
        read_ids(source)
    assert_tidy(tmp_path)


def test_a_loader_state_names_the_version_to_open(tmp_path):
    def loader(**options):
        source = tl.open_dataset(tmp_path, ["id"], **options)
        return tl.Loader(source, 2, shuffle=True, seed=1, framework="numpy")

    write_ids(tmp_path, range(9), rows_per_shard=4)
    batches = iter(first := loader())
    next(batches)
    state = json.loads(json.dumps(first.state_dict()))
    remaining = [batch["id"].tolist() for batch in batches]
    assert state["dataset_versions"] == [1]
    write_ids(tmp_path, [9], "append")
    tl.compact(tmp_path)
    with pytest.raises(ArgumentError, match="is open at version 3: pass version=1 to open_dataset"):
        loader().load_state_dict(state)
    resumed = loader(version=1)
    resumed.load_state_dict(state)
    assert [batch["id"].tolist() for batch in resumed] == remaining


def test_an_overwrite_removes_all_earlier_versions_and_goes_on_counting(tmp_path):
    five_versions(tmp_path)
    write_ids(tmp_path, [7], "overwrite")
    assert [commit[:3] for commit in tl.history(tmp_path)] == [(6, "overwrite", 1)]
    assert_tidy(tmp_path)
    with pytest.raises(NotFoundError, match="no version 1. An overwrite.*only version 6"):
        read_ids(tmp_path, version=1)


def test_an_earlier_version_can_be_restored_but_not_by_accident(tmp_path):
    write_ids(tmp_path, [0, 1], rows_per_shard=1)
    stale = tl.open_dataset(tmp_path)
    delete_ids(tmp_path, [1])
    with pytest.raises(StorageError, match="bring back deleted rows"):
        tl.write_batches(tmp_path, stale, mode="overwrite")
    tl.write_batches(tmp_path, tl.open_dataset(tmp_path, version=1), mode="overwrite")
    assert read_ids(tmp_path) == [0, 1]


def test_vacuum_goes_by_when_a_version_was_replaced(tmp_path):
    five_versions(tmp_path)
    backdate(tmp_path, [40, 30, 8, 6, 1])
    before = contents(tmp_path)
    planned = tl.vacuum(tmp_path, dry_run=True)
    assert planned[:2] == ((1, 2), 1) and contents(tmp_path) == before
    assert tl.vacuum(tmp_path) == planned
    gone = [
        data for file, data in before.items() if file.suffix == ".retired" and not file.exists()
    ]
    assert [len(data) for data in gone] == [planned.bytes]
    assert {c.version: read_ids(tmp_path, version=c.version) for c in tl.history(tmp_path)} == {
        number: IDS[number] for number in (3, 4, 5)
    }
    assert tl.vacuum(tmp_path, older_than=NOW)[:2] == ((3, 4), 3)
    assert_tidy(tmp_path)
    for wrong in (7, -datetime.timedelta(1)):
        with pytest.raises(ArgumentError, match="timedelta"):
            tl.vacuum(tmp_path, older_than=wrong)


def test_vacuum_leaves_other_peoples_files(tmp_path):
    five_versions(tmp_path)
    notes = [tmp_path / "_versions/notes.json", tmp_path / "notes.retired"]
    for file in notes:
        file.touch()
    tl.vacuum(tmp_path, older_than=NOW)
    assert all(file.exists() for file in notes) and len(list(notes[0].parent.iterdir())) == 1
