"""Mirrors, and datasets on an object store."""

import shutil

import pyarrow.fs as pafs
import pytest

import tfxio_lite as tl
from tests.datasets.samples import (
    REBUILD,
    TRAIN_ORDER,
    Given,
    Numbers,
    files_in,
    is_tidy,
    numbered,
    prepared,
    stored,
)
from tests.s3_server import s3, s3_server  # noqa: F401
from tfxio_lite import datasets as tfds
from tfxio_lite.analysis.statistics.accumulators import StatisticsAccumulator
from tfxio_lite.datasets import registry
from tfxio_lite.storage import staging

Mode = tfds.download.ComputeStatsMode


@pytest.fixture
def mirror(tmp_path):
    prepared(Numbers(data_dir=tmp_path / "mirror"))
    return tmp_path / "mirror"


@pytest.fixture
def work(mirror, monkeypatch):
    """Records whether examples were generated, and whether statistics were computed."""
    done = set()

    def record(owner, method, label):
        original = getattr(owner, method)
        monkeypatch.setattr(owner, method, lambda *a, **k: done.add(label) or original(*a, **k))

    record(Numbers, "_generate_examples", "generated")
    record(StatisticsAccumulator, "add", "computed")
    return done


def test_there_is_no_mirror_by_default(mirror):
    assert not Numbers().info.splits


def test_info_and_statistics_are_known_before_building(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("TFXIO_LITE_MIRROR", mirror.as_uri())
    for builder in (Numbers(), Numbers(mirror=mirror)):
        assert builder.info.splits["train"].statistics.num_examples == 20
        assert builder.info.splits["train[:75%]"].num_examples == 15
        assert not builder.is_prepared()
    assert not Numbers(mirror="").info.splits and not Numbers(version="2.0.0").info.splits
    assert not (tmp_path / "default").exists()


@pytest.mark.parametrize("has_code", [True, False])
def test_prepared_shards_are_copied(mirror, work, has_code):
    if not has_code:
        registry._classes.remove(Numbers)
    builder = prepared(tfds.builder("numbers", mirror=mirror))
    shutil.rmtree(mirror)
    assert (stored(builder), work) == (TRAIN_ORDER, set())
    assert builder.info.splits["test"].statistics.num_examples == 10 and is_tidy(builder)


def test_load_takes_a_mirror(mirror, work):
    assert (len(tfds.load("numbers", split="test", mirror=mirror)), work) == (10, set())


@pytest.mark.parametrize(
    ("config", "expected", "counted"),
    [
        ({"try_download_gcs": False}, {"generated"}, 20),
        (REBUILD, {"generated"}, 20),
        ({"max_examples_per_split": 5}, {"generated", "computed"}, 5),
        ({"compute_stats": Mode.FORCE}, {"computed"}, 20),
        ({"compute_stats": Mode.FORCE, "try_download_gcs": False}, {"generated", "computed"}, 20),
        ({"compute_stats": Mode.SKIP, "max_examples_per_split": 5}, {"generated"}, 0),
    ],
)
def test_known_statistics_are_kept_unless_the_splits_differ(
    mirror, work, config, expected, counted
):
    builder = prepared(Numbers(mirror=mirror), **config)
    assert (work, builder.info.splits["train"].statistics.num_examples) == (expected, counted)


def test_a_mirror_of_info_alone_leads_to_generating(mirror, work):
    for split in ("train", "test"):
        shutil.rmtree(mirror / "numbers" / "1.0.0" / split)
    builder = prepared(Numbers(mirror=mirror))
    assert (work, builder.info.splits["test"].statistics.num_examples) == ({"generated"}, 10)


def test_other_values_of_the_same_count_get_their_own_statistics(tmp_path):
    prepared(Given({"train": numbered([1, 2])}, data_dir=tmp_path / "mirror"))
    builder = Given({"train": numbered([1, 9])}, mirror=tmp_path / "mirror")
    statistics = prepared(builder, try_download_gcs=False).info.splits["train"].statistics
    assert statistics.features[0].num_stats.max == 9


def test_a_mirror_with_other_features_is_not_copied(tmp_path):
    prepared(Given({"train": numbered([1])}, data_dir=tmp_path / "mirror"))
    builder = Given({"train": [(0, {"x": 0.5})]}, {"x": "float32"}, mirror=tmp_path / "mirror")
    with pytest.warns(UserWarning, match="not copied"):
        assert stored(prepared(builder)) == [0.5]


@pytest.mark.parametrize("harm", ["flip", "remove"])
def test_a_damaged_mirror_is_refused(mirror, tmp_path, harm):
    shard = next(mirror.glob("*/*/test/*.parquet"))
    data = bytearray(shard.read_bytes())
    data[20] ^= 1
    shard.write_bytes(data) if harm == "flip" else shard.unlink()
    with pytest.raises(tl.errors.CorruptionError, match=f"(?s)mirror.*{shard.name}"):
        prepared(Numbers(mirror=mirror))
    assert files_in(tmp_path / "default") == []


def test_building_and_rebuilding_on_s3(s3, monkeypatch):  # noqa: F811
    first = prepared(Given({"train": numbered(range(20)), "old": []}, data_dir=s3.uri("data")))
    assert first.data_dir.startswith(f"s3://{s3.name}/data/given/1.0.0?")
    assert stored(first) == TRAIN_ORDER
    debris = f"{s3.name}/data/given/1.0.0/_staging-{'0' * 16}/lease"
    s3.pyarrow().open_output_stream(debris).close()
    monkeypatch.setattr(staging, "LEASE_SECONDS", -10)
    second = Given({"train": numbered([7])}, data_dir=f"{s3.name}/data", filesystem=s3.pyarrow())
    assert stored(prepared(second, **REBUILD)) == stored(first) == [7]
    assert len(s3.keys()) == 3
    assert len(tl.open_dataset(s3.uri("data/given/1.0.0/train"))) == 1
    copy = prepared(tfds.builder("given", mirror=s3.uri("data")))
    assert stored(copy) == [7] and is_tidy(copy)


def test_on_an_object_store_the_first_build_to_finish_wins(s3):  # noqa: F811
    def overtaken():
        prepared(Given({"train": numbered([1])}, data_dir=s3.uri("data")))
        yield from numbered([2])

    assert stored(prepared(Given({"train": overtaken()}, data_dir=s3.uri("data")))) == [1]
    assert len(s3.keys()) == 3


def test_a_filesystem_serves_both_data_dir_and_mirror(mirror, work, tmp_path):
    filesystem = pafs.SubTreeFileSystem(str(tmp_path), pafs.LocalFileSystem())
    builder = prepared(Numbers(data_dir="copy", mirror="mirror", filesystem=filesystem))
    assert (builder.data_path, work) == (tmp_path / "copy" / "numbers" / "1.0.0", set())


def test_an_fsspec_filesystem(tmp_path):
    fsspec = pytest.importorskip("fsspec", reason="needs fsspec")
    place = {"data_dir": f"/{tmp_path.name}", "filesystem": fsspec.filesystem("memory")}
    prepared(prepared(Numbers(**place)), **REBUILD)
    registry._classes.remove(Numbers)
    assert stored(tfds.builder("numbers", **place)) == TRAIN_ORDER


def test_another_number_of_shards_is_generated(tmp_path):
    prepared(Numbers(data_dir=tmp_path / "first"))
    builder = Numbers(data_dir=tmp_path / "second", mirror=tmp_path / "first")
    assert prepared(builder, num_shards=2).info.splits["train"].shard_lengths == [10, 10]
