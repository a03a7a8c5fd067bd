"""The info, its stored form, statistics and display."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from tensorflow_metadata.proto.v0 import statistics_pb2

import tfxio_lite as tl
from tests.compatibility.test_stored import STORED
from tests.datasets.samples import (
    TRAIN_ORDER,
    Given,
    Numbers,
    SteppedNumbers,
    built,
    numbered,
    prepared,
    stored,
)
from tfxio_lite import datasets as tfds
from tfxio_lite.storage.documents.parsing import checksum_of

F = tfds.features
Mode = tfds.download.ComputeStatsMode


def test_counts_and_statistics_are_stored(tmp_path):
    builder = Numbers(data_dir=tmp_path)
    info = builder.info
    with pytest.raises(KeyError, match="before the dataset is built"):
        info.splits["train"]
    prepared(builder)
    for found in (info, Numbers(data_dir=tmp_path).info):
        assert (found.splits["test"].num_examples, found.splits.total_num_examples) == (10, 30)
        statistics = found.splits[tfds.Split.TEST].statistics
        assert isinstance(statistics, statistics_pb2.DatasetFeatureStatistics)
        numbers = statistics.features[0].num_stats
        assert (statistics.num_examples, numbers.min, numbers.mean) == (10, 20, 24.5)
        assert found.dataset_size == sum(p.stat().st_size for p in tmp_path.rglob("*.parquet"))
        assert (found.license, found.release_notes) == ("CC0", {"1.0.0": "First."})


def test_statistics_can_be_skipped_and_forced_later(tmp_path):
    builder = prepared(Numbers(data_dir=tmp_path), compute_stats=Mode.SKIP)
    train = builder.info.splits["train"]
    assert (train.num_examples, train.statistics.ByteSize()) == (20, 0)
    forced = prepared(builder, compute_stats=Mode.FORCE).info.splits["train"]
    assert (forced.statistics.num_examples, forced.filenames) == (20, train.filenames)


def test_the_description_can_be_updated_alone(tmp_path):
    first = prepared(Given({"train": numbered([1])}))
    prepared(Given(None, info={"description": "New."}), download_mode="update_dataset_info")
    found = tfds.builder_from_directory(first.data_dir)
    assert (found.info.description, stored(found)) == ("New.", [1])
    assert found.info.splits["train"].statistics.num_examples == 1


class Lines(tfds.core.Metadata):
    def save_metadata(self, data_dir):
        (data_dir / "lines.txt").write_text("\n".join(self))

    def load_metadata(self, data_dir):
        self.update(dict.fromkeys((data_dir / "lines.txt").read_text().split(), 1))


@pytest.mark.parametrize("kind", [tfds.core.MetadataDict, Lines])
def test_metadata_that_is_filled_while_generating_is_kept(kind):
    def examples():
        builder.info.metadata["seen"] = np.int64(1)
        yield 0, {"x": 0}

    builder = Given({"train": examples()}, info={"metadata": kind()})
    prepared(builder)
    assert Given(None, info={"metadata": kind()}).info.metadata == {"seen": 1}


def test_the_stored_info_follows_its_schema(tmp_path):
    jsonschema = pytest.importorskip("jsonschema", reason="needs jsonschema")
    schema = json.loads(
        (Path(__file__).parents[3] / "schemas/dataset_info.schema.json").read_text()
    )
    features = {
        "a": F.Sequence({"b": F.Image(), "c": F.ClassLabel(names=["n"])}, length=2),
        "d": F.Text(optional=True, doc="Words."),
        "e": F.Sparse(shape=(3,), dtype="int8"),
        "f": F.Ragged(shape=(None,), dtype="int8"),
    }
    rich = built(tmp_path, features, [], metadata={"k": 1})
    for builder in (rich, prepared(SteppedNumbers())):
        document = json.loads((builder.data_path / "dataset_info.json").read_text())
        jsonschema.validate(document, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document | {"features": {"type": "Audio"}}, schema)


def test_a_dataset_that_format_version_1_wrote_still_reads():
    found = tfds.builder("numbers", data_dir=STORED / "built")
    without_code = tfds.builder_from_directory(found.data_dir)
    assert stored(found) == stored(without_code) == TRAIN_ORDER
    assert without_code.info.splits["test"].statistics.features[0].num_stats.mean == 24.5


def rewritten(builder, **changes):
    path = builder.data_path / "dataset_info.json"
    document = json.loads(path.read_text()) | changes
    path.write_text(json.dumps(document | {"checksum": checksum_of(document)}))


def test_a_newer_format_is_refused_with_advice(tmp_path):
    rewritten(prepared(Numbers()), format_version=2)
    for mode in tfds.GenerateMode:
        with pytest.raises(tl.Error, match="format version 2.*pip install --upgrade"):
            prepared(Numbers(), download_mode=mode)


@pytest.mark.parametrize("changes", [{"staged_in": "../.."}, {"metadata": {"../x": ""}}])
def test_the_info_cannot_point_outside_its_folder(changes):
    rewritten(prepared(Numbers()), **changes)
    with pytest.raises(tl.errors.CorruptionError, match="dataset_info.json is damaged"):
        stored(Numbers())


def test_damaged_info_is_named_and_a_rebuild_repairs_it():
    path = prepared(Numbers()).data_path / "dataset_info.json"
    path.write_text(path.read_text().replace("Some numbers", "Same numbers"))
    with pytest.raises(tl.errors.CorruptionError, match="dataset_info.json is damaged"):
        prepared(Numbers())
    assert len(stored(prepared(Numbers(), download_mode="reuse_cache_if_exists"))) == 20


def test_a_prepared_dataset_can_be_moved(tmp_path):
    shutil.move(prepared(Numbers()).data_dir, tmp_path / "moved")
    found = tfds.builder_from_directory(tmp_path / "moved")
    assert found.info.splits["test"].path == str(tmp_path / "moved" / "test")
    assert len(stored(found, "all")) == 30


def test_the_repr_tells_what_a_dataset_is():
    shown = repr(prepared(SteppedNumbers()).info)
    for expected in (
        "full_name='stepped_numbers/plus1/0.0.1'",
        "config_description='Adds one.'",
        "'x': int64,",
        "'train': <SplitInfo num_examples=20, num_shards=1>",
        "supervised_keys=('x', 'x')",
    ):
        assert expected in shown


def test_the_display_shows_rows_and_keeps_text_inert():
    hostile = "<script>\x1b[2J"
    features = {hostile: F.Sequence(F.ClassLabel(names=[hostile])), "words": F.Text(doc=hostile)}
    splits = {"train": [(0, {hostile: [0], "words": f"hello {hostile}"})]}
    builder = Given(splits, features, {"description": f"a\n{hostile}", "homepage": hostile})
    assert "not built yet" in builder.info._repr_html_()
    page = prepared(builder).info._repr_html_()
    for expected in ("1 example", "Sequence of ClassLabel", "(None,)", "First rows", "hello &lt;"):
        assert expected in page
    assert "<script>" not in page and "\x1b" not in page + repr(builder.info)
    shutil.rmtree(builder.data_path / "train")
    assert "does not hold the shards" in builder.info._repr_html_()
