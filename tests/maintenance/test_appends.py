"""`append_id`, `merge_schema` and `plain_columns`."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.maintenance.checks import NOW, assert_others_see, delete_ids, rows_of
from tests.writing.datasets import (
    FORMATS,
    contents,
    examples,
    read_ids,
    read_tensors,
    shards_of,
    write_ids,
)
from tfxio_lite.errors import ArgumentError, DataError, SpecMismatchError
from tfxio_lite.formats.parquet import sealed

MERGE = {"mode": "append", "merge_schema": True}
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def column(path, name):
    return [row[name] for row in rows_of(path)]


def test_an_append_id_holds_through_all_maintenance(tmp_path):
    def unread():
        pytest.fail("the input was read")
        yield

    write_ids(tmp_path, [0, 1], "append", append_id="monday")
    write_ids(tmp_path, [], "append", append_id="holiday")
    write_ids(tmp_path, [2], "append", append_id="tuesday")
    for step in (
        tl.compact,
        lambda path: tl.vacuum(path, older_than=NOW),
        lambda path: delete_ids(path, [1], purge=True),
        lambda path: tl.write_batches(path, tl.open_dataset(path), mode="overwrite"),
    ):
        step(tmp_path)
        before = contents(tmp_path)
        for write, day in [(tl.write_examples, "monday"), (tl.write_batches, "holiday")]:
            with pytest.warns(UserWarning, match=f"holds the append '{day}', so nothing was added"):
                assert write(tmp_path, unread(), mode="append", append_id=day) == (0, 0, 0)
        assert contents(tmp_path) == before
    write_ids(tmp_path, [5], "overwrite")
    write_ids(tmp_path, [6], "append", append_id="monday")
    assert read_ids(tmp_path) == [5, 6]


def test_an_append_that_was_undone_can_be_repeated(tmp_path):
    for day, name in enumerate(["monday", "tuesday"]):
        write_ids(tmp_path, [day], "append", append_id=name)
    tl.write_batches(tmp_path, tl.open_dataset(tmp_path, version=1), mode="overwrite")
    write_ids(tmp_path, [1], "append", append_id="tuesday")
    with pytest.warns(UserWarning, match="already holds"):
        write_ids(tmp_path, [0], "append", append_id="monday")
    assert read_ids(tmp_path) == [0, 1]


def test_of_two_appends_with_one_id_the_first_to_commit_counts(tmp_path):
    def overtaken():
        yield from examples([1])
        write_ids(tmp_path, [2], "append", append_id="day")

    write_ids(tmp_path, [0])
    with pytest.warns(UserWarning, match="already holds"):
        assert tl.write_examples(tmp_path, overtaken(), mode="append", append_id="day").rows == 0
    assert_others_see(tmp_path, [0, 2])


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"append_id": "a"}, "Only an append"),
        ({"merge_schema": True, "mode": "overwrite"}, "Only an append"),
        ({"mode": "append", "append_id": 20260131}, "must be text"),
        ({"mode": "append", "append_id": ""}, "must be text"),
        ({"mode": "append", "defaults": {"id": 0}}, "merge_schema=True"),
        ({"mode": "append", "plain_columns": True}, "overwrite the dataset with it"),
    ],
)
def test_options_that_cannot_apply_are_refused(tmp_path, options, problem):
    write_ids(tmp_path, [0])
    with pytest.raises(ArgumentError, match=problem):
        write_ids(tmp_path, [1], **options)


WRITERS = {
    "examples": lambda path, rows, **options: tl.write_examples(path, rows, **options),
    "tensors": lambda path, rows, **options: tl.write_batches(
        path, {name: np.array([row[name] for row in rows]) for name in rows[0]}, **options
    ),
    "table": lambda path, rows, **options: tl.write_batches(
        path, pa.Table.from_pylist(rows), **options
    ),
    "source": lambda path, rows, **options: tl.write_batches(
        path, tl.open_dataset(pa.Table.from_pylist(rows)), **options
    ),
}
each_writer = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
each_form = pytest.mark.parametrize(
    "form",
    [{}, {"plain_columns": True}, pytest.param({"format": "arrow"}, marks=pytest.mark.slow)],
    ids=["lists", "plain", "arrow"],
)


@each_writer
@pytest.mark.parametrize("row", [{"id": 1}, {"id": 1, "x": 1, "y": 1}], ids=["missing", "new"])
def test_the_refusal_of_other_columns_names_the_option(tmp_path, write, row):
    write(tmp_path, [{"id": 0, "x": 0}])
    with pytest.raises(tl.Error, match="merge_schema=True"):
        write(tmp_path, [row], mode="append")


@each_writer
@each_form
def test_new_and_missing_columns_read_as_null(tmp_path, write, form):
    write(tmp_path, [{"id": 0, "old": 0.5}], **form)
    (first,) = shards_of(tmp_path)
    write(tmp_path, [{"id": 1, "old": 1.5, "new": "a"}], **MERGE)
    write(tmp_path, [{"id": 2, "old": 2.5, "new": "b"}], mode="append")
    with pytest.warns(
        UserWarning, match="'old', which readers will no longer get as dense"
    ) as told:
        write(tmp_path, [{"id": 3, "new": "c"}], **MERGE)
    assert len(told) == 1
    assert shards_of(tmp_path)[0] == first
    expected = [[0, 0.5, None], [1, 1.5, "a"], [2, 2.5, "b"], [3, None, "c"]]
    expected = [dict(zip(("id", "old", "new"), row, strict=True)) for row in expected]
    assert rows_of(tmp_path) == expected and rows_of(tmp_path, version=1) == [{"id": 0, "old": 0.5}]
    assert read_tensors(tmp_path)["new"].indices[:, 0].tolist() == [1, 2, 3]
    assert tl.open_dataset(tmp_path).take([0])["new"].to_pylist() == [None]
    assert_others_see(tmp_path, [0, 1, 2, 3])
    tl.compact(tmp_path, rows_per_shard=1)
    assert rows_of(tmp_path) == expected


@each_writer
@each_form
def test_a_fill_value_keeps_a_tensor_dense(tmp_path, write, form):
    write(tmp_path, [{"id": 0, "old": 5}], **form)
    write(
        tmp_path,
        [{"id": 1, "age": 30, "tag": "t"}],
        defaults={"age": -1, "old": 7, "tag": "?"},
        **MERGE,
    )
    write(tmp_path, [{"id": 2}], **MERGE)
    write(tmp_path, [{"id": 3, "old": 6, "age": 9, "tag": "u"}], mode="append")
    expected = {"id": [0, 1, 2, 3], "old": [5, 7, 7, 6], "age": [-1, 30, -1, 9]}
    expected["tag"] = [b"?", b"t", b"?", b"u"]
    for _ in range(2):
        (batch,) = tl.Loader(tl.open_dataset(tmp_path), 4, framework="numpy")
        assert {name: tensor.tolist() for name, tensor in batch.items()} == expected
        tl.compact(tmp_path)
    with pytest.raises(ArgumentError, match="'age' read as is settled"):
        write(tmp_path, [{"id": 4}], defaults={"age": 0}, **MERGE)


def test_merged_examples_keep_the_datasets_specs_and_may_differ_from_each_other(tmp_path):
    specs = {"id": tl.DenseSpec([None], "int8"), "in": {"x": tl.DenseSpec([None], "float32")}}
    tl.write_examples(tmp_path, [{"id": 0, "in": {"x": 1}}], specs)
    rows = [{"id": 1, "in": {"x": 2, "y": 3}}, {"id": 2, "in": None, "tokens": [1, 2]}]
    tl.write_examples(tmp_path, rows, defaults={"in/x": 0, "in/y": -1}, **MERGE)
    tensors = read_tensors(tmp_path)
    assert (tensors["id"].dtype, tensors["in"]["x"].dtype) == (np.int8, np.float32)
    assert [tensors["in"][name].tolist() for name in "xy"] == [[1, 2, 0], [-1, 3, -1]]
    assert tensors["tokens"].to_list() == [[], [], [1, 2]]


def test_every_kind_of_tensor_can_be_added_and_left_out(tmp_path):
    specs = {
        "id": tl.DenseSpec([None], "int64"),
        "grid": tl.DenseSpec([None, 2, 3], "uint8"),
        "vector": tl.DenseSpec([None, 2], "float32"),
        "cells": tl.SparseSpec([None, None, 3], "float32"),
        "lines": tl.RaggedSpec([None, None, None], "string"),
    }
    cells = tl.SparseArray(np.array([[1, 2]]), np.array([0.5], "float32"), (2, 3))
    row = {"id": 1, "grid": np.ones((2, 3), "uint8"), "vector": [1, 2], "cells": cells}
    row["lines"] = [["a"]]
    tl.write_examples(tmp_path, [{"id": 0}])
    tl.write_examples(tmp_path, [row], specs, defaults={"vector": 0}, **MERGE)
    tl.write_batches(tmp_path, {"id": np.array([2])}, **MERGE)
    tl.write_examples(tmp_path, [row], specs, "append")
    for _ in range(2):
        assert tl.open_dataset(tmp_path).specs == specs | {
            "grid": tl.RaggedSpec([None, None, 3], "uint8")
        }
        tensors = read_tensors(tmp_path)
        assert tensors["grid"].to_list() == [[], [[1] * 3] * 2] * 2
        assert tensors["vector"].tolist() == [[0, 0], [1, 2]] * 2
        assert tensors["cells"].indices.tolist() == [[1, 1, 2], [3, 1, 2]]
        assert tensors["lines"].to_list() == [[], [[b"a"]]] * 2
        tl.compact(tmp_path)


def test_a_merge_changes_no_type_and_guesses_no_shape(tmp_path):
    tl.write_batches(tmp_path, {"id": np.arange(2), "x": np.zeros((2, 3))})
    before = contents(tmp_path)
    for wrong in ({"id": ["a"]}, {"id": [1], "x": [[0.0]]}):
        with pytest.raises(DataError):
            tl.write_batches(tmp_path, pa.table(wrong), **MERGE)
    image = {"id": tl.DenseSpec([None], "int64"), "image": tl.DenseSpec([None, None, 2], "uint8")}
    with pytest.raises(SpecMismatchError, match="'image'.*Store it as ragged"):
        tl.write_examples(tmp_path, [], image, **MERGE)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("writer", "old", "new", "problem"),
    [
        ("examples", {"n": {"a": 1}}, {"n": 1}, "lies inside"),
        ("examples", {"n": 1}, {"n": {"a": 1}}, "lies inside"),
        ("table", {"n": {"a": 1}}, {"n": 1}, "lies inside"),
        ("table", {}, {"x": None}, "'x'.*only nulls"),
        ("table", {}, {"x": []}, "'x'.*only nulls"),
    ],
)
def test_a_column_that_would_spoil_the_dataset_is_refused(tmp_path, writer, old, new, problem):
    tl.write_examples(tmp_path, [{"id": 0} | old])
    before = contents(tmp_path)
    with pytest.raises(tl.Error, match=problem):
        WRITERS[writer](tmp_path, [{"id": 1} | new], **MERGE)
    assert contents(tmp_path) == before


def test_a_new_column_takes_no_name_from_a_structs_field(tmp_path):
    tl.write_batches(tmp_path, pa.table({"n": [{"a": 1}]}))
    with pytest.raises(SpecMismatchError, match=r"'n\.a'.*Rename"):
        tl.write_batches(tmp_path, pa.table({"n": [{"a": 1}], "n.a": [2]}), **MERGE)


def test_other_programs_read_a_merged_dataset_after_a_delete_and_get_all_after_compact(tmp_path):
    tl.write_examples(tmp_path, [{"id": n} for n in range(4)], rows_per_shard=2, plain_columns=True)
    tl.write_examples(tmp_path, [{"id": 4, "age": 30}], defaults={"age": -1}, **MERGE)
    delete_ids(tmp_path, [0])
    assert_others_see(tmp_path, [1, 2, 3, 4])
    assert column(tmp_path, "age") == [-1, -1, -1, 30]
    tl.compact(tmp_path, rows_per_shard=2)
    assert pq.read_table(tmp_path)["age"].to_pylist() == [-1, -1, -1, 30]


def test_examples_append_after_a_table_has_added_a_column(tmp_path):
    tl.write_examples(tmp_path, [{"id": 0}])
    tl.write_batches(tmp_path, pa.table({"id": [1], "tag": ["a"]}), **MERGE)
    tl.write_examples(tmp_path, [{"id": 2, "tag": "b"}, {"id": 3}], mode="append")
    assert column(tmp_path, "tag") == [None, "a", "b", None]


ROWS = [
    {"label": n % 2, "name": f"né{n}", "raw": b"\xff", "words": ["a"] * n, "one": np.ones(1)}
    | ({"age": 0.5} if n else {})
    for n in range(3)
]


@pytest.mark.parametrize("format", FORMATS)
def test_plain_columns_give_the_same_tensors(tmp_path, format):
    for name, is_plain in [("lists", False), ("plain", True)]:
        tl.write_examples(tmp_path / name, ROWS, format=format, plain_columns=is_plain)
        tl.write_examples(tmp_path / name, ROWS, mode="append")
    tl.write_batches(tmp_path / "copy", tl.open_dataset(tmp_path / "lists"), plain_columns=True)
    lists, plain, copy = (tl.open_dataset(tmp_path / name) for name in ("lists", "plain", "copy"))
    assert all(map(pa.types.is_large_list, lists.schema.types))
    assert copy.schema.types == plain.schema.types
    assert {field.name: field.type for field in plain.schema} == {
        "age": pa.float64(),
        "label": pa.int64(),
        "name": pa.large_string(),
        "one": pa.large_list(pa.float64()),
        "raw": pa.large_binary(),
        "words": pa.large_list(pa.large_string()),
    }
    assert plain.specs == lists.specs and rows_of(plain) == rows_of(lists)
    for options in ({}, {"shuffle": True, "seed": 0}):
        ours, theirs = (list(tl.Loader(s, 4, framework="numpy", **options)) for s in (plain, lists))
        assert repr(ours) == repr(theirs)


def test_plain_columns_suit_other_programs(tmp_path):
    duckdb = pytest.importorskip("duckdb")
    tl.write_examples(tmp_path, ROWS, plain_columns=True)
    sql = "SELECT name FROM read_parquet(?) WHERE label = 1 AND name LIKE 'n%'"
    assert duckdb.execute(sql, [f"{tmp_path}/*.parquet"]).fetchall() == [("né1",)]
    frame = pytest.importorskip("pandas").read_parquet(tmp_path)
    assert frame[frame.label == 1].name.tolist() == ["né1"]


def test_plain_columns_refuse_what_they_cannot_hold(tmp_path):
    tl.write_examples(tmp_path, ROWS, plain_columns=True)
    for change, problem in [({"name": b"\xff"}, "not UTF-8"), ({"age": [1.0, 2.0]}, "2 values")]:
        with pytest.raises(DataError, match=f"row 1.*{problem}"):
            tl.write_examples(tmp_path, [ROWS[0], ROWS[1] | change], mode="append")


def test_plain_columns_are_read_by_the_kernels(tmp_path, monkeypatch):
    tl.write_examples(tmp_path, ROWS, plain_columns=True)
    expected = rows_of(tmp_path)
    monkeypatch.setattr(sealed, "worth_compiling", lambda size: True)
    monkeypatch.setattr(sealed.SealedParquet, "_decode", lambda *_: pytest.fail("pyarrow decoded"))
    assert rows_of(tmp_path) == expected
    assert not pq.read_schema(shards_of(tmp_path)[0]).field("label").nullable
