"""Builders whose splits are PTransforms."""

import pytest

import tfxio_lite as tl
from tests.beam_runners import IN_PROCESS, dask, runner_timeout, two_processes, workers  # noqa: F401
from tests.cli.test_build import SOURCE
from tests.datasets.build.beam_samples import Anywhere, SharedPipeline, beam
from tests.datasets.samples import TRAIN_ORDER, files_in, is_tidy, prepared, stored
from tests.s3_server import s3, s3_server  # noqa: F401
from tfxio_lite import datasets as tfds
from tfxio_lite.cli.main import main
from tfxio_lite.datasets.build import beam_writing, sorting

pytestmark = runner_timeout
SPLITS = {"train": [(n, n + 250) for n in range(0, 2000, 250)], "test": [(5, 9)], "none": [(0, 0)]}


def rows(builder, split):
    source = builder.as_source(split)
    return source.take(range(len(source))).to_pydict()


def test_workers_give_the_rows_of_a_local_build_in_its_order(workers, tmp_path):  # noqa: F811
    local = prepared(Anywhere(SPLITS, uses_beam=False, data_dir=tmp_path / "local"))
    spread = Anywhere(SPLITS, data_dir=tmp_path / "spread")
    prepared(spread, beam_options=workers.flags, num_shards=4)
    assert rows(spread, "all") == rows(local, "all") and is_tidy(spread)
    assert spread.info.splits["train"].num_shards == 4
    for name, split in spread.info.splits.items():
        expected = local.info.splits[name].statistics
        assert split.statistics.num_examples == expected.num_examples
        assert [f.num_stats.common_stats for f in split.statistics.features] == [
            f.num_stats.common_stats for f in expected.features
        ]


@pytest.mark.parametrize("runner", [pytest.param("two_processes", marks=pytest.mark.slow), "dask"])
def test_duplicate_keys_are_caught_across_workers(runner, request, tmp_path):
    builder = Anywhere({"train": [(0, 100), (100, 200), (150, 151)]})
    with pytest.raises(Exception, match="share the same key '150'"):
        prepared(builder, beam_options=request.getfixturevalue(runner).flags)
    assert not builder.is_prepared()


@pytest.mark.parametrize("is_ordered", [False, True])
def test_no_step_gathers_a_whole_split(is_ordered, tmp_path, monkeypatch):
    local = prepared(Anywhere(SPLITS, False, is_ordered, data_dir=tmp_path / "local"))
    monkeypatch.setattr("tfxio_lite.conversion.examples.buffer._FULL_ROWS", 100)
    monkeypatch.setattr(sorting, "RUN_BYTES", 10_000)
    sizes, sort = [], sorting.sort_batches
    monkeypatch.setattr(
        sorting,
        "sort_batches",
        lambda parts, **_: sizes.append(sum(map(len, parts))) or sort(parts),
    )
    spread = Anywhere(SPLITS, True, is_ordered)
    prepared(spread, beam_runner="FnApiRunner", max_shard_size=20_000)
    assert rows(spread, "all") == rows(local, "all")
    assert 0 < max(sizes) < 500


def test_duplicates_in_different_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("tfxio_lite.conversion.examples.buffer._FULL_ROWS", 1)
    monkeypatch.setattr(sorting, "RUN_BYTES", 1)
    builder = Anywhere({"train": [(0, 20), (7, 8)]})
    with pytest.raises(Exception, match="share the same key '7'"):
        prepared(builder)
    assert files_in(tmp_path) == []
    assert stored(prepared(builder, ignore_duplicates=True)) == TRAIN_ORDER


def test_the_pipeline_argument_and_a_cap():
    builder = prepared(SharedPipeline(None), max_examples_per_split=5)
    assert stored(builder) == TRAIN_ORDER[:5] and len(stored(builder, "local")) == 3


def test_rows_that_a_runner_loses_or_doubles_are_never_committed(monkeypatch):
    cut_run = beam_writing._cut_run
    monkeypatch.setattr(beam_writing, "_cut_run", lambda *a: list(cut_run(*a))[1:])
    builder = Anywhere({"train": [(0, 20)]})
    with pytest.raises(Exception, match="delivered 10 of the 20 examples"):
        prepared(builder, num_shards=2)
    assert not builder.is_prepared()


def test_building_on_s3_and_reading_with_beam(s3):  # noqa: F811
    builder = prepared(Anywhere({"train": [(0, 20)]}, data_dir=s3.uri("data")), num_shards=2)
    assert stored(builder) == TRAIN_ORDER and len(s3.keys()) == 4
    source = builder.as_source("train[5:15]")
    found = IN_PROCESS.collect(
        lambda p: (
            p
            | source.BeamSource()
            | beam.FlatMap(lambda b: tl.from_arrow(b, "numpy")["x"].tolist())
        )
    )
    assert sorted(found) == sorted(TRAIN_ORDER[5:15])


@pytest.mark.slow
@pytest.mark.promise
def test_the_command_line_sends_a_files_builder_to_the_workers(workers, tmp_path):  # noqa: F811
    with_beam = "beam.Create(range(20)) | beam.Map(self._pair)"
    source = SOURCE.replace("map(self._pair, range(20))", with_beam)
    (file := tmp_path / "sent_dataset_builder.py").write_text(
        f"import apache_beam as beam\n{source}"
    )
    assert main(["build", str(file), "--config=local", *workers.flags]) == 0
    assert stored(tfds.builder("sent")) == TRAIN_ORDER
