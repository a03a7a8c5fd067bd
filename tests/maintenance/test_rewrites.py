"""`delete_rows`, `compact` and `add_columns`, alone and against other writers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.maintenance.checks import NOW, assert_others_see, delete_ids, files_with, rows_of
from tests.writing.datasets import (
    FORMATS,
    assert_tidy,
    contents,
    read_ids,
    shards_of,
    write_ids,
)
from tfxio_lite.errors import DataError, NotFoundError, StorageError, UnknownNameError
from tfxio_lite.maintenance.commit import MaintenanceCommit


def doubled(batch):
    return {"double": 2 * batch["id"]}


def test_delete_rewrites_only_the_shards_that_change(tmp_path):
    write_ids(tmp_path, range(9), rows_per_shard=3, compression="zstd")
    before = shards_of(tmp_path)
    with pytest.warns(UserWarning, match="still in .* versions before 2.*purge=True"):
        assert tl.delete_rows(tmp_path, (pc.field("id") == 1) | (pc.field("id") > 5)) == 4
    first, second = shards_of(tmp_path)
    assert first not in before and second == before[1]
    assert pq.read_metadata(first).row_group(0).column(0).compression == "ZSTD"
    write_ids(tmp_path, [9], "append")
    assert_others_see(tmp_path, [0, 2, 3, 4, 5, 9])


def test_delete_keeps_rows_whose_result_is_null(tmp_path):
    pytest.importorskip("duckdb")
    tl.write_examples(tmp_path, [{"id": 0, "user": "a"}, {"id": 1}, {"id": 2, "user": "b"}])
    assert tl.delete_rows(tmp_path, "user != 'a'", purge=True) == 1
    assert rows_of(tmp_path) == [{"id": 0, "user": "a"}, {"id": 1, "user": None}]


def test_a_tensor_keeps_its_kind_when_its_last_null_goes(tmp_path):
    tl.write_batches(tmp_path, pa.table({"id": [0, 1, 2], "x": [None, 1, 2]}), rows_per_shard=1)
    specs = tl.open_dataset(tmp_path).specs
    delete_ids(tmp_path, [0])
    tl.compact(tmp_path)
    assert tl.open_dataset(tmp_path).specs == specs


@pytest.mark.parametrize("format", FORMATS)
def test_columns_of_any_type_come_through_every_call(tmp_path, format):
    def table(*ids):
        vectors = pa.array([[n, n] for n in ids], pa.list_(pa.float32(), 2))
        return pa.table(
            {
                "id": ids,
                "kind": pa.array([f"k{n % 2}" for n in ids]).dictionary_encode(),
                "at": pa.array(ids, pa.timestamp("us", "UTC")),
                "price": pa.array(ids, pa.decimal128(9, 2)),
                "point": [{"x": n, "tags": ["a"] * n} for n in ids],
                "pairs": pa.array([[("a", n)] for n in ids], pa.map_(pa.string(), pa.int8())),
                "vector": vectors,
            }
        )

    tl.write_batches(tmp_path, table(0, 1).select(["id"]), format=format)
    tl.write_batches(tmp_path, table(2, 3, 4), mode="append", merge_schema=True)
    tl.write_batches(tmp_path, table(5), mode="append")
    specs = tl.open_dataset(tmp_path).specs
    delete_ids(tmp_path, [0, 3])
    tl.compact(tmp_path)
    tl.add_columns(tmp_path, doubled)
    source = tl.open_dataset(tmp_path)
    assert source.specs == specs | {"double": tl.DenseSpec([None], "int64")}
    expected = [dict.fromkeys(table(1).schema.names) | {"id": 1}, *table(2, 4, 5).to_pylist()]
    assert pa.table(source).drop_columns("double").to_pylist() == expected


def test_delete_in_a_shard_of_many_row_groups(tmp_path):
    tl.write_batches(tmp_path, {"id": np.arange(3000)}, bytes_per_shard=40_000)
    assert pq.read_metadata(shards_of(tmp_path)[0]).num_row_groups > 2
    gone = {0, *range(500, 1100), 2999}
    assert delete_ids(tmp_path, gone) == len(gone)
    assert_others_see(tmp_path, [n for n in range(3000) if n not in gone])


@pytest.mark.parametrize("format", FORMATS)
def test_a_dataset_without_rows_keeps_its_specs(tmp_path, format):
    write_ids(tmp_path, range(3), rows_per_shard=1, format=format)
    specs = tl.open_dataset(tmp_path).specs
    assert delete_ids(tmp_path, range(3)) == 3
    assert tl.open_dataset(tmp_path).specs == specs
    assert_others_see(tmp_path, [])
    tl.add_columns(tmp_path, doubled)
    tl.write_examples(tmp_path, [{"id": 4, "double": 8}], mode="append")
    assert_others_see(tmp_path, [4])


@pytest.mark.parametrize("is_deleted_first", [False, True])
def test_a_purge_leaves_no_byte_of_the_rows(tmp_path, is_deleted_first):
    rows = [{"id": n, "mail": f"person-{n}@example.org"} for n in range(4)]
    tl.write_examples(tmp_path, rows, rows_per_shard=2, compression="none")
    tl.compact(tmp_path)
    if is_deleted_first:
        delete_ids(tmp_path, [1])
    assert len(files_with(tmp_path, b"person-1@")) == 2
    assert delete_ids(tmp_path, [1], purge=True) == (0 if is_deleted_first else 1)
    assert not files_with(tmp_path, b"person-1@") and files_with(tmp_path, b"person-2@")
    assert [commit.version for commit in tl.history(tmp_path)] == [3]
    assert_tidy(tmp_path)


def test_a_refused_call_changes_nothing(tmp_path):
    write_ids(tmp_path, range(300), rows_per_shard=200)
    before = contents(tmp_path)
    with pytest.raises(UnknownNameError, match="'user'"):
        tl.delete_rows(tmp_path, pc.field("user") == 1)
    with pytest.raises(DataError, match="row 50.*ZeroDivisionError"):
        tl.add_columns(tmp_path, lambda row: {"x": 1 / (row["id"] - 250)}, per_example=True)
    with pytest.raises(NotFoundError, match="write_batches"):
        tl.compact(shards_of(tmp_path)[0])
    assert contents(tmp_path) == before


def test_compact_merges_neighbours_and_leaves_large_shards(tmp_path):
    sizes, start = [1, 2, 8, 1, 7, 4, 4, 4, 1], 0
    for size in sizes:
        write_ids(tmp_path, range(start, start := start + size), "append")
    before = shards_of(tmp_path)
    assert tl.compact(tmp_path, rows_per_shard=10)[:2] == (16, 3)
    after = shards_of(tmp_path)
    assert [pq.read_metadata(shard).num_rows for shard in after] == [3, 8, 1, 7, 8, 5]
    assert after[1:4] == before[2:5]
    assert_others_see(tmp_path, list(range(start)))
    assert tl.compact(tmp_path, rows_per_shard=10) == (0, 0, 0) and len(tl.history(tmp_path)) == 10


@pytest.mark.parametrize("plain_columns", [False, True])
def test_add_columns_keeps_every_other_spec_and_both_writers_append(tmp_path, plain_columns):
    specs = {
        "id": tl.DenseSpec([None], "int16"),
        "in": {"grid": tl.DenseSpec([None, 2, 2], "uint8")},
        "tokens": tl.RaggedSpec([None, None], "int32", row_splits_dtype="int32"),
        "cells": tl.SparseSpec([None, 3, 3], "float32"),
    }
    cells = tl.SparseArray(np.array([[1, 2]]), np.array([0.5], "float32"), (3, 3))
    row = {"id": 1, "in": {"grid": [[1, 2], [3, 4]]}, "tokens": [5], "cells": cells}
    tl.write_examples(tmp_path, [row] * 3, specs, rows_per_shard=2, plain_columns=plain_columns)
    added = tl.add_columns(tmp_path, lambda row: {"name": f"n{row['id']}"}, per_example=True)
    assert added[:2] == (3, 2)
    source = tl.open_dataset(tmp_path)
    assert source.specs == specs | {"name": tl.DenseSpec([None], "string")}
    assert pa.types.is_large_string(source.schema.field("name").type) == plain_columns
    tl.write_examples(tmp_path, [row | {"name": "x"}], mode="append")
    tl.write_batches(tmp_path, tl.Loader(source, 3, framework="numpy"), mode="append")
    tl.write_batches(tmp_path, source[:1], mode="append")
    assert [row["name"] for row in tl.open_dataset(tmp_path)] == ["n1"] * 3 + ["x"] + ["n1"] * 4
    assert tl.open_dataset(tmp_path, version=1).specs == specs


def test_add_columns_to_a_table_gives_scalars(tmp_path):
    times = pa.array([1, 2], pa.timestamp("ms"))
    tl.write_batches(tmp_path, pa.table({"id": [1, 2], "at": times, "old": [0, 0]}))
    tl.add_columns(tmp_path, doubled, drop=["old"])
    more = pa.table({"id": [3], "at": times[:1], "double": [6]})
    tl.write_batches(tmp_path, more, mode="append")
    table = pq.read_table(tmp_path)
    assert table.schema.types == more.schema.types and table["double"].to_pylist() == [2, 4, 6]


def test_progress_is_shown(tmp_path, capsys):
    write_ids(tmp_path, range(4), rows_per_shard=2)
    tl.compact(tmp_path, progress=True)
    tl.add_columns(tmp_path, doubled, progress=True)
    delete_ids(tmp_path, [1], progress=True)
    tl.vacuum(tmp_path, older_than=NOW, progress=True)
    shown = capsys.readouterr().err
    assert all(f"{t}: 100%" in shown for t in ("Compacting", "columns", "Deleting", "Removing"))


# Other writers.

CALLS = {
    "delete_rows": lambda path, **options: delete_ids(path, [1, 9], **options),
    "purge": lambda path, **options: delete_ids(path, [1, 9], purge=True, **options),
    "compact": tl.compact,
    "add_columns": lambda path, **options: tl.add_columns(path, doubled, **options),
}


@pytest.fixture
def before_commit(monkeypatch):
    """Runs each given call just before one of the next attempts to commit a rewrite."""
    waiting, replace = [], MaintenanceCommit.replace

    def hooked(*arguments, **options):
        if waiting:
            waiting.pop(0)()
        return replace(*arguments, **options)

    monkeypatch.setattr(MaintenanceCommit, "replace", hooked)
    return waiting.extend


@pytest.mark.parametrize("name", CALLS)
def test_rows_that_are_appended_meanwhile_stay(tmp_path, name, before_commit):
    write_ids(tmp_path, range(4), rows_per_shard=2)
    before_commit([lambda: write_ids(tmp_path, [9], "append", append_id="nine")])
    CALLS[name](tmp_path)
    ids = [0, 2, 3, 9] if name in ("delete_rows", "purge") else [0, 1, 2, 3, 9]
    assert read_ids(tmp_path) == ids
    assert_others_see(tmp_path, ids)
    if name == "add_columns":
        assert [row["double"] for row in rows_of(tmp_path)] == [2 * n for n in ids]
    with pytest.warns(UserWarning, match="already holds"):
        write_ids(tmp_path, [9], "append", append_id="nine")


@pytest.mark.parametrize("name", CALLS)
def test_a_column_that_is_merged_in_meanwhile_stays(tmp_path, name, before_commit):
    write_ids(tmp_path, range(4), rows_per_shard=2)
    new = [{"id": 5, "age": 30}]
    before_commit([lambda: tl.write_examples(tmp_path, new, mode="append", merge_schema=True)])
    if name == "add_columns":
        with pytest.raises(StorageError, match="Call add_columns again"):
            CALLS[name](tmp_path)
    else:
        CALLS[name](tmp_path)
    *older, last = [row["age"] for row in rows_of(tmp_path)]
    assert set(older) == {None} and last == 30


@pytest.mark.parametrize("other", ["delete_rows", "add_columns", "overwrite"])
@pytest.mark.parametrize("name", CALLS)
def test_two_rewrites_of_one_shard_conflict(tmp_path, name, other, before_commit):
    def interfere():
        CALLS.get(other, lambda path: write_ids(path, [7], "overwrite"))(tmp_path)
        left.update({f: data for f, data in contents(tmp_path).items() if "_staging" not in str(f)})

    left = {}
    write_ids(tmp_path, range(4), rows_per_shard=2)
    before_commit([interfere])
    with pytest.raises(StorageError, match="now at version 2, so nothing is committed"):
        CALLS[name](tmp_path)
    assert contents(tmp_path) == left


def test_deletes_in_different_shards_both_land(tmp_path, before_commit):
    write_ids(tmp_path, range(4), rows_per_shard=2)
    before_commit([lambda: delete_ids(tmp_path, [3])])
    delete_ids(tmp_path, [0])
    assert [read_ids(tmp_path, version=n) for n in (2, 3)] == [[0, 1, 2], [1, 2]]


def test_add_columns_gives_up_on_endless_appends(tmp_path, before_commit):
    write_ids(tmp_path, [0])
    before_commit([lambda: write_ids(tmp_path, [1], "append")] * 99)
    with pytest.raises(StorageError, match="keep appending"):
        tl.add_columns(tmp_path, doubled)
    assert read_ids(tmp_path) == [0] + [1] * 9
    assert_tidy(tmp_path)


def test_an_append_that_add_columns_overtakes_is_refused(tmp_path):
    def rows():
        yield {"id": 1}
        tl.add_columns(tmp_path, doubled)

    write_ids(tmp_path, [0])
    with pytest.raises(DataError, match="'double' is missing.*merge_schema=True"):
        tl.write_examples(tmp_path, rows(), mode="append")
    assert_others_see(tmp_path, [0])
