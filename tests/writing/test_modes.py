"""A write is all or nothing, and touches only what is ours."""

import pickle
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.writing.datasets import (
    SPECS,
    assert_tidy,
    contents,
    examples,
    read_ids,
    shards_of,
    write_ids,
)
from tfxio_lite.errors import (
    AlreadyExistsError,
    ArgumentError,
    CorruptionError,
    DataError,
    NotFoundError,
    SpecMismatchError,
    StorageError,
    UnsupportedError,
)
from tfxio_lite.storage import staging
from tfxio_lite.writing.dataset_writer import DatasetWriter
from tfxio_lite.writing.inputs.examples import example_batches
from tfxio_lite.writing.options import WriteOptions
from tfxio_lite.writing.plan import plan_write

SCHEMA = tl.TensorsToRecordBatchConverter(SPECS).arrow_schema()


def batches_of(ids):
    return list(example_batches(examples(ids), SCHEMA))


def never_read():
    pytest.fail("the examples were read")
    yield


def test_the_three_modes(tmp_path):
    write_ids(tmp_path, [0], "append")
    with pytest.raises(FileExistsError, match='mode="overwrite"'):
        tl.write_examples(tmp_path, never_read())
    assert write_ids(tmp_path, [1, 2], "append").rows == 2
    assert read_ids(tmp_path) == [0, 1, 2]
    write_ids(tmp_path, [3], "overwrite", format="arrow")
    assert read_ids(tmp_path) == [3]
    assert_tidy(tmp_path)


@pytest.mark.parametrize("mode", ["append", "overwrite"])
@pytest.mark.parametrize("error", [KeyError("mine"), OSError("mine"), KeyboardInterrupt()])
def test_an_exception_in_the_generator_changes_nothing(tmp_path, mode, error):
    def failing():
        yield from examples(range(5000))
        raise error

    write_ids(tmp_path, [1])
    before = contents(tmp_path)
    with pytest.raises(type(error)) as caught:
        tl.write_examples(tmp_path, failing(), SPECS, mode, rows_per_shard=1000)
    assert caught.value is error
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "specs",
    [
        SPECS | {"id": tl.DenseSpec([None], "int32")},
        SPECS | {"id": tl.DenseSpec([None, 1], "int64")},
        SPECS | {"words": tl.SparseSpec([None, None], "string")},
        SPECS | {"more": tl.DenseSpec([None], "int64")},
        {"id": SPECS["id"]},
    ],
)
def test_an_append_with_other_specs_is_refused_before_anything_is_read(tmp_path, specs):
    write_ids(tmp_path, [1])
    before = contents(tmp_path)
    with pytest.raises(SpecMismatchError, match=f"{tmp_path}: column"):
        tl.write_examples(tmp_path, never_read(), specs, "append")
    assert contents(tmp_path) == before


def test_an_append_keeps_the_file_format(tmp_path):
    write_ids(tmp_path, [1])
    with pytest.raises(ArgumentError, match="format='parquet'"):
        write_ids(tmp_path, [2], "append", format="arrow")


@pytest.mark.parametrize("mode", ["error", "overwrite", "append"])
@pytest.mark.parametrize("name", ["notes.txt", "sub/x", "part-000000-0123456789abcdef.parquet"])
def test_a_folder_with_someone_elses_files_is_refused(tmp_path, mode, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(AlreadyExistsError, match=name.split("/")[0]):
        write_ids(tmp_path, [1], mode)
    assert contents(tmp_path) == before


def test_overwrite_removes_only_what_the_manifest_lists(tmp_path):
    write_ids(tmp_path, [1])
    for name in ("_notes", ".gitignore", "_staging-mine", "README"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(AlreadyExistsError, match="README"):
        write_ids(tmp_path, [2], "overwrite")
    (tmp_path / "README").rename(tmp_path / "_README")
    write_ids(tmp_path, [2], "overwrite")
    assert list(contents(tmp_path).values()).count(b"mine") == 4
    assert read_ids(tmp_path) == [2]


def test_a_file_that_appears_during_an_overwrite_stops_it(tmp_path):
    write_ids(tmp_path, [1])
    with (
        pytest.raises(AlreadyExistsError, match="late"),
        DatasetWriter(tmp_path, SCHEMA, WriteOptions("overwrite")),
    ):
        (tmp_path / "late").write_text("mine")
    assert read_ids(tmp_path) == [1]


@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_a_damaged_manifest_is_never_replaced(tmp_path, mode):
    write_ids(tmp_path, [1])
    (tmp_path / "_manifest.json").write_text("{")
    before = contents(tmp_path)
    with pytest.raises(CorruptionError, match="_manifest.json"):
        write_ids(tmp_path, [2], mode)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("path", ["file", "file/below", "dangling"])
def test_a_path_that_can_be_no_folder(tmp_path, path):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "dangling").symlink_to("nowhere")
    with pytest.raises(StorageError, match=path.split("/")[0]):
        write_ids(tmp_path / path, [1], "overwrite")
    assert (tmp_path / "file").read_text() == "mine"


def test_a_dataset_can_be_converted_onto_itself(tmp_path):
    write_ids(tmp_path, range(9), rows_per_shard=2)
    tl.write_batches(tmp_path, tl.open_dataset(tmp_path), mode="append")
    tl.write_batches(tmp_path, tl.open_dataset(tmp_path), mode="overwrite", format="arrow")
    assert read_ids(tmp_path) == [*range(9)] * 2
    assert_tidy(tmp_path)


def test_other_peoples_parquet_cannot_be_converted_onto_itself(tmp_path):
    pq.write_table(pa.table({"x": [1]}), tmp_path / "data.parquet")
    for path in (tmp_path, tmp_path / "data.parquet"):
        with pytest.raises(AlreadyExistsError):
            tl.write_batches(path, tl.open_dataset(path), mode="overwrite")


def test_a_writer_whose_error_was_swallowed_commits_nothing(tmp_path):
    with pytest.raises(UnsupportedError), DatasetWriter(tmp_path / "data", SCHEMA) as writer:
        writer.write(*batches_of([1]))
        with pytest.raises(SpecMismatchError):
            writer.write(pa.table({"x": [1]}))
    assert not list(tmp_path.iterdir())


def test_workers_stage_shards_and_only_the_chosen_ones_are_committed(tmp_path):
    plan = pickle.loads(
        pickle.dumps(plan_write(tmp_path / "data", options=WriteOptions(rows_per_shard=2)))
    )
    assert not list(tmp_path.iterdir())
    plan.write_shards(batches_of([3, 4]))  # An attempt whose result was lost.
    second, first = plan.write_shards(batches_of([3, 4])), plan.write_shards(batches_of([0, 1, 2]))
    with pytest.raises(NotFoundError):
        read_ids(tmp_path / "data")
    staged = pickle.loads(pickle.dumps([*first, *second, *second, *plan.write_shards([])]))
    assert plan.commit(staged)[:2] == plan.commit(staged)[:2] == (5, 3)
    assert read_ids(tmp_path / "data") == [0, 1, 2, 3, 4]
    assert shards_of(tmp_path / "data") == sorted(tmp_path.glob("data/part*"))
    assert_tidy(tmp_path / "data")


def test_a_commit_of_no_shards_needs_a_schema(tmp_path):
    with pytest.raises(DataError, match="type_specs"):
        plan_write(tmp_path).commit([])
    plan_write(tmp_path, SCHEMA).commit([])
    assert read_ids(tmp_path) == []
    assert_tidy(tmp_path)


def test_workers_must_agree_on_the_schema(tmp_path):
    plan = plan_write(tmp_path / "data")
    staged = [plan.write_shards([pa.record_batch({"x": [cell]})])[0] for cell in (1, "a")]
    with pytest.raises(SpecMismatchError, match="column 'x'"):
        plan.commit(staged)
    plan.abandon()
    assert not list(tmp_path.iterdir())


def test_workers_staging_is_kept_until_its_lease_ends(tmp_path, monkeypatch):
    plan = plan_write(tmp_path, SCHEMA, WriteOptions("append"))
    staged = plan.write_shards(batches_of([1]))
    write_ids(tmp_path, [2], "append")
    assert list(tmp_path.glob("_staging-*/part*"))
    monkeypatch.setattr(staging, "LEASE_SECONDS", -1)
    write_ids(tmp_path, [3], "append")
    assert_tidy(tmp_path)
    with pytest.raises(StorageError, match="nothing is committed"):
        plan.commit(staged)
    assert read_ids(tmp_path) == [2, 3]


def test_a_moved_dataset_still_opens(tmp_path):
    write_ids(tmp_path / "here", [1])
    assert read_ids(shutil.move(tmp_path / "here", tmp_path / "odd [name]*")) == [1]
