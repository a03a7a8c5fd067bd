"""Delta tables, as deltalake writes them and reads them back."""

import datetime
import json
import pickle
import shutil
import sys
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite.errors import (
    ArgumentError,
    DataError,
    MissingDependencyError,
    NotFoundError,
    UnsupportedError,
)

deltalake = pytest.importorskip("deltalake")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

MOMENT = datetime.datetime(2024, 5, 6, 7, 8, 9, 10)
ROWS = pa.table(
    {
        "id": [1, 2, 3, 4],
        "place": ["a b/%20:é", "x", None, "x"],
        "day": [MOMENT.date()] * 4,
        "at": pa.array([MOMENT] * 4, pa.timestamp("us", "UTC")),
        "local": [MOMENT] * 4,
        "small": pa.array([1, 2, 2, 2], "int16"),
        "flag": [True, False, False, False],
        "price": [Decimal("1.50")] * 4,
        "tags": [["a"], [], None, ["b", "c"]],
        "user": [{"age": n} for n in range(4)],
    }
)


def by_id(table):
    return sorted(table.to_pylist(), key=lambda row: row["id"])


def assert_as_deltalake_reads(source, path, version=None):
    theirs = deltalake.DeltaTable(path, version=version).to_pyarrow_dataset().to_table()
    ours = pa.table(source)
    ours.validate(full=True)
    assert ours.schema.equals(theirs.schema) and by_id(ours) == by_id(theirs)


def ids(source):
    return [n for batch in tl.Loader(source, 3, framework="numpy") for n in batch["id"].tolist()]


def commit(path, number, *actions):
    text = "".join(json.dumps(action) + "\n" for action in actions)
    (path / "_delta_log" / f"{number:020}.json").write_text(text)


@pytest.fixture
def table(tmp_path):
    deltalake.write_deltalake(tmp_path / "t", ROWS.select(["id"]))
    return tmp_path / "t"


@pytest.mark.parametrize("partitions", [None, ["place", "day"], ["at", "small", "flag", "price"]])
def test_every_version_has_its_live_rows_and_its_schema(tmp_path, partitions):
    deltalake.write_deltalake(tmp_path, ROWS, partition_by=partitions)
    deltalake.DeltaTable(tmp_path).delete("id = 2")
    later = {**ROWS.slice(0, 1).to_pylist()[0], "id": 5, "user": {"age": 1, "name": "n"}, "w": 0.5}
    user = pa.field("user", pa.struct({"age": pa.int64(), "name": pa.string()}))
    schema = ROWS.schema.set(9, user).append(pa.field("w", pa.float64()))
    added = pa.Table.from_pylist([later], schema)
    deltalake.write_deltalake(tmp_path, added, mode="append", schema_mode="merge")
    deltalake.DeltaTable(tmp_path).create_checkpoint()
    deltalake.DeltaTable(tmp_path).update({"id": "40"}, predicate="id = 4")
    for version in (0, 1, 2, 3, None):
        source = tl.open_dataset(tmp_path, version=version)
        assert_as_deltalake_reads(source, tmp_path, version)
        assert source.version == (3 if version is None else version)
    assert sorted(ids(pickle.loads(pickle.dumps(source)))) == [1, 3, 5, 40]
    assert isinstance(source.specs["w"], tl.SparseSpec)
    assert source.specs["small"] == tl.DenseSpec([None], "int16")


def test_rows_come_as_they_were_added_and_a_copy_resumes(table, tmp_path):
    deltalake.write_deltalake(table, pa.table({"id": [5, 6]}), mode="append")
    # Two commits may fall within one millisecond, so the log is given its times.
    for number in (0, 1):
        lines = (table / "_delta_log" / f"{number:020}.json").read_text().splitlines()
        actions = list(map(json.loads, lines))
        for action in (each["add"] for each in actions if "add" in each):
            action["modificationTime"] = number
        commit(table, number, *actions)
    assert ids(tl.open_dataset(table)) == [1, 2, 3, 4, 5, 6]
    assert ids(tl.open_dataset(table, split="train[50%:]")) == [4, 5, 6]
    loader, resumed = (
        tl.Loader(tl.open_dataset(path), 2, shuffle=True, seed=1, framework="numpy")
        for path in (table, shutil.copytree(table, tmp_path / "copy"))
    )
    batches = iter(loader)
    next(batches)
    resumed.load_state_dict(loader.state_dict())
    assert [b["id"].tolist() for b in resumed] == [b["id"].tolist() for b in batches]


def test_a_table_with_no_rows_has_its_columns(tmp_path):
    deltalake.DeltaTable.create(tmp_path, ROWS.schema, partition_by=["day"])
    source = tl.open_dataset(tmp_path)
    assert (len(source), source.schema.names) == (0, ROWS.column_names)


@pytest.mark.parametrize("name", ["s3-pyarrow", "gcs-fsspec"])
def test_a_table_on_a_store(table, make_store, name):
    store = make_store(name)
    deltalake.DeltaTable(table).delete("id = 2")
    deltalake.DeltaTable(table).create_checkpoint()
    deltalake.DeltaTable(table).delete("id = 3")
    for file in filter(lambda path: path.is_file(), table.rglob("*")):
        store.put(f"t/{file.relative_to(table)}", file.read_bytes())
    assert ids(tl.open_dataset(store.path("t"), **store.options)) == [1, 4]
    assert ids(tl.open_dataset(store.path("t"), version=0, **store.options)) == [1, 2, 3, 4]


def test_versions_that_are_gone_or_never_were(table):
    deltalake.DeltaTable(table).delete("id = 2")
    deltalake.DeltaTable(table).vacuum(0, dry_run=False, enforce_retention_duration=False)
    with pytest.raises(NotFoundError, match="parquet is missing.*vacuumed"):
        tl.open_dataset(table, version=0)
    for version, message in ((99, "has no version 99"), (-1, "version"), ("1.0.0", "version")):
        with pytest.raises(ArgumentError, match=message):
            tl.open_dataset(table, version=version)
    deltalake.DeltaTable(table).create_checkpoint()
    (table / "_delta_log" / f"{0:020}.json").unlink()
    assert ids(tl.open_dataset(table)) == [1, 3, 4]
    with pytest.raises(NotFoundError, match="lacks commit 0"):
        tl.open_dataset(table, version=0)


def test_a_checkpoint_that_lacks_a_part_is_passed_over(table):
    (table / "_delta_log" / f"{0:020}.checkpoint.{1:010}.{2:010}.parquet").write_bytes(b"")
    assert ids(tl.open_dataset(table)) == [1, 2, 3, 4]


def checkpoint_alone(table):
    """Return the actions of a checkpoint of version 1, and leave nothing else in the log."""
    deltalake.DeltaTable(table).delete("id = 2")
    deltalake.DeltaTable(table).create_checkpoint()
    actions = pq.read_table(table / "_delta_log" / f"{1:020}.checkpoint.parquet")
    for file in (table / "_delta_log").iterdir():
        file.unlink()
    return actions


def test_a_checkpoint_in_several_parts(table):
    actions = checkpoint_alone(table)
    for part in range(len(actions)):
        name = f"{1:020}.checkpoint.{part + 1:010}.{len(actions):010}.parquet"
        pq.write_table(actions.slice(part, 1), table / "_delta_log" / name)
    commit(table, 2, {"commitInfo": {}})
    assert ids(tl.open_dataset(table)) == [1, 3, 4]


def test_a_v2_checkpoint_with_a_sidecar(table):
    lines = (table / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    (metadata,) = (each for each in map(json.loads, lines) if "metaData" in each)
    actions = checkpoint_alone(table)
    sidecar = table / "_delta_log" / "_sidecars" / f"{uuid.UUID(int=1)}.parquet"
    sidecar.parent.mkdir()
    pq.write_table(actions.select(["add", "remove"]), sidecar)
    features = {"readerFeatures": ["v2Checkpoint"], "writerFeatures": ["v2Checkpoint"]}
    file = {"path": sidecar.name, "sizeInBytes": sidecar.stat().st_size, "modificationTime": 0}
    protocol = {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}
    commit(table, 1, {"checkpointMetadata": {"version": 1}}, protocol, metadata, {"sidecar": file})
    log = table / "_delta_log"
    (log / f"{1:020}.json").rename(log / f"{1:020}.checkpoint.{uuid.UUID(int=2)}.json")
    commit(table, 2, {"commitInfo": {}})
    assert ids(tl.open_dataset(table)) == [1, 3, 4]


def test_deletion_vectors_are_refused_only_where_a_file_has_one(tmp_path):
    turned_on = {"delta.enableDeletionVectors": "true"}
    deltalake.write_deltalake(tmp_path, ROWS.select(["id"]), configuration=turned_on)
    lines = (tmp_path / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    (file,) = (each["add"] for each in map(json.loads, lines) if "add" in each)
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "sizeInBytes": 34, "cardinality": 1}
    removal = {"remove": {"path": file["path"], "dataChange": True}}
    commit(tmp_path, 1, removal, {"add": {**file, "deletionVector": {**vector, "offset": 1}}})
    assert ids(tl.open_dataset(tmp_path, version=0)) == [1, 2, 3, 4]
    with pytest.raises(UnsupportedError, match="deletionVectors"):
        tl.open_dataset(tmp_path)
    deltalake.DeltaTable(tmp_path).create_checkpoint()
    with pytest.raises(UnsupportedError, match="deletionVectors"):
        tl.open_dataset(tmp_path)


@pytest.mark.parametrize("feature", ["typeWidening", "somethingNew"])
def test_a_feature_that_we_cannot_honour_is_named(table, feature):
    features = {"readerFeatures": [feature], "writerFeatures": [feature]}
    commit(table, 1, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(tl.Error, match=feature):
        tl.open_dataset(table)
    assert ids(tl.open_dataset(table, version=0)) == [1, 2, 3, 4]


def test_column_mapping_is_named(tmp_path):
    deltalake.write_deltalake(tmp_path, ROWS, configuration={"delta.columnMapping.mode": "name"})
    with pytest.raises(UnsupportedError, match="columnMapping"):
        tl.open_dataset(tmp_path)


@pytest.mark.parametrize("path", ["../other/a.parquet", "file:///other/a.parquet"])
def test_the_log_sends_us_nowhere_else(table, path):
    file = {"path": path, "size": 1, "modificationTime": 0, "dataChange": True}
    commit(table, 1, {"add": {**file, "partitionValues": {}}})
    with pytest.raises(UnsupportedError, match="outside its folder"):
        tl.open_dataset(table)


def test_a_damaged_log_is_named(table):
    (table / "_delta_log" / f"{1:020}.json").write_text('{"add": ')
    with pytest.raises(DataError, match=f"{table}: deltalake cannot read version 1"):
        tl.open_dataset(table)


def test_the_extra_is_named(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(MissingDependencyError, match=r"tfxio-lite\[delta\]"):
        tl.open_dataset(table)


def test_a_column_of_splits_is_not_passed_over_in_silence(tmp_path):
    rows = pa.table({"id": [1, 2], "split": ["train", "test"]})
    deltalake.write_deltalake(tmp_path, rows, partition_by=["split"])
    with pytest.warns(UserWarning, match="'train' is all its rows") as caught:
        tl.open_dataset(tmp_path, split="train")
    assert caught[0].filename == __file__
    assert ids(tl.open_dataset(tmp_path).filter("split = 'train'")) == [1]
