"""Writes that would lose rows are refused, and a failed lookup removes nothing."""

import itertools
import json
import shutil
import warnings

import pytest

import tfxio_lite as tl
from tests.datasets.samples import REBUILD, Given, is_tidy, numbered, prepared, stored
from tests.writing.datasets import assert_tidy, contents, read_ids, write_ids
from tfxio_lite.errors import AlreadyExistsError, StorageError
from tfxio_lite.storage.documents.parsing import checksum_of
from tfxio_lite.storage.filesystems import Location

VIEWS = {
    "source": lambda source: source,
    "projection": lambda source: source.Project(["id"]),
    "concat": lambda source: tl.concat_sources([source, source]),
    "mix": lambda source: tl.mix_sources([source, source], [1, 1], seed=0),
    "zip": lambda source: tl.zip_sources([source.Project(["id"]), source.Project(["words"])]),
    "list": lambda source: [source, source],
    "loader": lambda source: tl.Loader(source, 2, framework="arrow"),
}


@pytest.mark.parametrize("view", VIEWS)
def test_an_overwrite_from_an_older_snapshot_is_refused(tmp_path, view):
    write_ids(tmp_path, [0, 1])
    older = tl.open_dataset(tmp_path)
    write_ids(tmp_path, [2, 3, 4], "append")
    before = contents(tmp_path)
    with pytest.raises(StorageError, match="would drop 3 newer rows.*Open the dataset again"):
        tl.write_batches(tmp_path, VIEWS[view](older), mode="overwrite")
    assert contents(tmp_path) == before
    assert tl.write_batches(tmp_path, VIEWS[view](tl.open_dataset(tmp_path)), mode="overwrite").rows


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_rows_that_land_during_an_overwrite_from_the_dataset_are_kept(tmp_path, monkeypatch, mode):
    def overtaken(plan, staged):
        monkeypatch.undo()
        write_ids(tmp_path, [2], mode)
        return plan.commit(staged)

    write_ids(tmp_path, [0, 1])
    monkeypatch.setattr("tfxio_lite.writing.plan.WritePlan.commit", overtaken)
    with pytest.raises(StorageError, match="1 newer rows"):
        tl.write_batches(tmp_path, tl.open_dataset(tmp_path), mode="overwrite")
    assert read_ids(tmp_path) == ([0, 1, 2] if mode == "append" else [2])
    assert_tidy(tmp_path)


def test_a_snapshot_is_known_under_another_name_but_a_backup_may_be_restored(tmp_path):
    folder = tmp_path / "data"
    write_ids(folder, [0])
    shutil.copytree(folder, tmp_path / "backup")
    (tmp_path / "link").symlink_to(folder)
    older = tl.open_dataset(tmp_path / "link" / "*.parquet")
    write_ids(folder, [1], "append")
    with pytest.raises(StorageError, match="newer rows"):
        tl.write_batches(folder, older, mode="overwrite")
    tl.write_batches(folder, older, mode="append")
    tl.write_batches(folder, tl.open_dataset(tmp_path / "backup"), mode="overwrite")
    assert read_ids(folder) == [0]


@pytest.mark.parametrize("store", ["s3-fsspec"], indirect=True)
def test_a_snapshot_is_known_through_another_client(store):
    write_ids(store.uri("data"), [0])
    older = tl.open_dataset(store.uri("data"))
    write_ids(store.uri("data"), [1], "append")
    with pytest.raises(StorageError, match="newer rows"):
        tl.write_batches(store.path("data"), older, mode="overwrite", **store.options)


def test_beam_refuses_an_overwrite_from_an_older_snapshot(tmp_path):
    beam = pytest.importorskip("apache_beam", reason="needs apache_beam")
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    def overwrite_from(source):
        pipeline = beam.Pipeline(FnApiRunner())
        _ = pipeline | "Unrelated" >> older.BeamSource()
        rows = [pipeline | "Read" >> source.BeamSource() | beam.Map(lambda batch: batch)]
        _ = rows | beam.Flatten() | tl.beam.WriteDataset(tmp_path, mode="overwrite")
        return pipeline

    write_ids(tmp_path, [0])
    older = tl.open_dataset(tmp_path)
    write_ids(tmp_path, [1], "append")
    with pytest.raises(StorageError, match="newer rows"):
        overwrite_from(older)
    pipeline = overwrite_from(tl.open_dataset(tmp_path))
    write_ids(tmp_path, [2], "append")
    with pytest.raises(Exception, match="newer rows"):
        pipeline.run().wait_until_finish()
    assert read_ids(tmp_path) == [0, 1, 2]


@pytest.mark.parametrize("store", ["local", "s3-pyarrow"], indirect=True)
def test_a_built_split_is_not_written_to(store):
    builder = prepared(Given({"train": numbered([1])}, data_dir=store.uri("data")))
    split, before = store.uri("data/given/1.0.0/train"), store.keys()
    for mode in ("append", "overwrite"):
        with pytest.raises(AlreadyExistsError, match="split of a built dataset"):
            tl.write_batches(split, tl.open_dataset(split), mode=mode)
    assert (store.keys(), stored(builder)) == (before, [1])


@pytest.mark.parametrize("text", ['{"splits": {"train": {"name": "train"}}}', "[1]", "{"])
def test_another_programs_info_stops_no_write(tmp_path, text):
    (tmp_path / "dataset_info.json").write_text(text)
    write_ids(tmp_path / "train", [1])
    assert write_ids(tmp_path / "train", [2], "append").rows == 1


@pytest.mark.parametrize("is_build", [False, True])
def test_a_store_that_once_denies_having_the_document_loses_nothing(tmp_path, is_build):
    def write(folder, ids, again):
        if is_build:
            return prepared(Given({"train": numbered(ids)}, data_dir=folder), **REBUILD)
        return write_ids(folder, ids, "overwrite" if again else "error")

    name, info = "dataset_info.json" if is_build else "_manifest.json", Location.info
    for step in itertools.count():
        folder, looks = tmp_path / str(step), itertools.count()
        write(folder, [1], again=False)

        def deny(location, step=step, looks=looks):
            is_denied = location.name == name and next(looks) == step
            return info(location.parent / "nothing" if is_denied else location)

        with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
            patch.setattr(Location, "info", deny)
            try:
                write(folder, [2], again=True)
                expected = [2]
            except StorageError:
                expected = [1]
        assert (stored(Given(None, data_dir=folder)) if is_build else read_ids(folder)) == expected
        if next(looks) <= step:
            break
    assert step > 3


def test_a_rebuild_whose_staged_split_is_gone_commits_nothing(tmp_path):
    def second():
        next(tmp_path.glob("given/1.0.0/_staging-*/a/part-*")).unlink()
        yield from numbered([3])

    builder = prepared(Given({"train": numbered([1])}, data_dir=tmp_path))
    with pytest.raises(StorageError, match="nothing is committed"):
        prepared(Given({"a": numbered([2]), "b": second()}, data_dir=tmp_path), **REBUILD)
    assert stored(builder) == [1] and is_tidy(builder)


def test_a_rebuild_that_the_first_release_left_halfway_is_finished(tmp_path):
    splits = {"train": numbered(range(4))}
    builder = prepared(Given(splits, data_dir=tmp_path), num_shards=2)
    folder, rows, mark = builder.data_path, stored(builder), f"_staging-{'0' * 16}"
    shutil.copytree(folder / "train", folder / mark / "train")
    shutil.copytree(folder / "train", folder / "dropped")
    (folder / mark / "_splits.json").write_text('["train", "dropped"]')
    (folder / f"_info-{'1' * 16}.json").write_text("{")
    for file in sorted((folder / "train").iterdir())[:2]:  # The manifest and a shard.
        file.unlink()
    info = json.loads((folder / "dataset_info.json").read_text()) | {"staged_in": mark}
    (folder / "dataset_info.json").write_text(json.dumps(info | {"checksum": checksum_of(info)}))
    assert stored(prepared(builder)) == rows and is_tidy(builder)
