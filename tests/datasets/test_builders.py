"""Defining, naming, building and rebuilding."""

import logging
import pickle
import subprocess
import sys
import threading

import numpy as np
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.datasets.samples import (
    REBUILD,
    TRAIN_ORDER,
    Given,
    Numbers,
    SteppedNumbers,
    files_in,
    is_tidy,
    numbered,
    prepared,
    stored,
)
from tfxio_lite import datasets as tfds
from tfxio_lite.datasets import registry


def test_each_split_is_an_ordinary_dataset_folder(tmp_path):
    builder = prepared(Numbers(data_dir=tmp_path))
    folder = tmp_path / "numbers" / "1.0.0" / "train"
    assert builder.info.splits["train"].path == str(folder)
    assert pq.read_table(folder).to_pydict() == {"x": [[x] for x in TRAIN_ORDER]}
    batch = tl.open_dataset(folder).take(range(20))
    assert tl.from_arrow(batch, "numpy")["x"].tolist() == TRAIN_ORDER
    assert tl.verify(folder).rows == 20
    assert is_tidy(builder)


def test_prepared_data_needs_no_builder_code(tmp_path):
    original = prepared(SteppedNumbers(data_dir=tmp_path))
    prepared(SteppedNumbers(data_dir=tmp_path, config="plus2"))
    registry._classes.remove(SteppedNumbers)
    for found in (
        tfds.builder("stepped_numbers", data_dir=tmp_path),
        tfds.builder_from_directory(original.data_dir),
    ):
        assert stored(prepared(found)) == [x + 1 for x in TRAIN_ORDER]
        assert found.info.as_json == original.info.as_json
        assert stored(pickle.loads(pickle.dumps(found)), "train[:1]") == [7]
    assert stored(tfds.builder("stepped_numbers/plus2:0.*.*", data_dir=tmp_path))[0] == 8
    with pytest.raises(tfds.core.DatasetNotFoundError, match="Did you mean 'plus2'"):
        tfds.builder("stepped_numbers/plus22", data_dir=tmp_path)
    with pytest.raises(RuntimeError, match="needs its builder"):
        prepared(found, **REBUILD)
    with pytest.raises(FileNotFoundError, match="holds no dataset_info.json"):
        tfds.builder_from_directory(tmp_path)


def test_subclasses_register_under_their_snake_case_name():
    class MyHTTPLogs2(Numbers):
        pass

    class Renamed(Numbers):
        name = "other_name"

    class Unfinished(tfds.core.GeneratorBasedBuilder):
        pass

    assert tfds.builder_cls("my_http_logs2") is MyHTTPLogs2
    assert type(tfds.builder("MyHTTPLogs2")) is MyHTTPLogs2
    assert type(tfds.builder("other_name")) is Renamed
    assert {"my_http_logs2", "other_name", "numbers"} <= set(tfds.list_builders())
    assert {"unfinished", "given", "renamed"}.isdisjoint(tfds.list_builders())
    with pytest.raises(tfds.core.DatasetNotFoundError, match="abstract.*_generate_examples"):
        tfds.builder("unfinished")


def test_a_hook_that_would_be_ignored_is_refused():
    class OwnReader(Numbers):
        def _as_dataset(self, **_):
            return []

    with pytest.raises(RuntimeError, match="_as_dataset, which would never be called"):
        OwnReader()


def test_an_unknown_name_gets_suggestions():
    with pytest.raises(ValueError, match="Dataset numbres not found.*Did you mean 'numbers'"):
        tfds.load("numbres")


def test_a_name_may_carry_arguments():
    class Scaled(Numbers):
        def __init__(self, *, rate, loud, **kwargs):
            super().__init__(**kwargs)
            self.settings = rate, loud

    assert tfds.builder("scaled:2.*.*/rate=0.5,loud=True").settings == (0.5, True)
    with pytest.raises(ValueError, match="version is given twice"):
        tfds.builder("numbers:1.0.0", version="2.0.0")


@pytest.mark.parametrize("library", ["pickle", "dill", "cloudpickle"])
def test_builders_survive_pickling(library, tmp_path):
    library = pytest.importorskip(library, reason=f"needs {library}")
    config = SteppedNumbers.BUILDER_CONFIGS[1]
    builder = SteppedNumbers(data_dir=tmp_path, config=config, version="0.0.1")
    builder.lock = threading.Lock()
    copy = library.loads(library.dumps(builder))
    assert (copy.builder_config, copy.version, copy.data_dir) == (config, "0.0.1", builder.data_dir)
    assert stored(prepared(copy))[0] == 8
    assert library.loads(library.dumps(builder.info)).splits["test"].num_examples == 10


@pytest.mark.parametrize("library", ["dill", "cloudpickle"])
def test_a_class_that_is_pickled_by_value_survives_too(library, tmp_path):
    library = pytest.importorskip(library, reason=f"needs {library}")

    class Local(Numbers):
        name = "chosen_name"

    copy = library.loads(library.dumps(Local(data_dir=tmp_path)))
    assert copy.name == "chosen_name"
    assert stored(prepared(copy)) == stored(tfds.builder("chosen_name", data_dir=tmp_path))


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ({"all": []}, "special"),
        ([tfds.core.SplitGenerator("all")], "special"),
        ({"../up": []}, "cannot name a split"),
        ({"a": [], "A": []}, "name of its own"),
        ({}, "one split or more"),
        (None, "must return a dict"),
        ({"train": 3}, "must yield"),
        ({"train": [{"x": 1}]}, r"must yield \(key, example\)"),
        ({"train": [(1.5, {"x": 1})]}, "a key is an int, str or bytes"),
    ],
)
def test_bad_splits_are_refused_and_leave_nothing(splits, message, tmp_path):
    with pytest.raises(ValueError, match=message) as caught:
        prepared(Given(splits, data_dir=tmp_path))
    assert isinstance(caught.value, tl.Error)
    assert files_in(tmp_path) == []


def failing_splits():
    def failing():
        yield from numbered(range(5000))
        raise ZeroDivisionError

    return {"train": numbered([100]), "extra": failing()}


def test_a_failed_build_leaves_no_half_dataset(tmp_path):
    builder = Given(failing_splits(), data_dir=tmp_path)
    with pytest.raises(ZeroDivisionError):
        prepared(builder)
    assert not builder.data_path.exists()
    assert not builder.is_prepared() and not builder.info.splits
    with pytest.raises(AssertionError, match="could not find data"):
        builder.as_source("train")


def test_a_failed_rebuild_keeps_the_earlier_dataset(tmp_path):
    prepared(Given({"train": numbered([1])}, data_dir=tmp_path))
    before, builder = files_in(tmp_path), Given(failing_splits(), data_dir=tmp_path)
    with pytest.raises(ZeroDivisionError):
        prepared(builder, **REBUILD)
    assert builder.info.splits.total_num_examples == 1
    assert (files_in(tmp_path), stored(builder)) == (before, [1])


@pytest.mark.parametrize("mode", ["reuse_cache_if_exists", tfds.GenerateMode.FORCE_REDOWNLOAD])
def test_reuse_is_logged_and_a_rebuild_can_be_forced(mode, tmp_path, caplog):
    first = prepared(Given({"train": numbered([1]), "old": numbered([3])}, data_dir=tmp_path))
    second = Given({"train": numbered([2])}, data_dir=tmp_path)
    with caplog.at_level(logging.INFO):
        assert stored(prepared(second)) == [1]
    assert f"Reusing dataset given ({second.data_dir})" in caplog.text
    assert stored(prepared(second, download_mode=mode)) == stored(first) == [2]
    assert list(first.info.splits) == ["train"] and is_tidy(second)


def test_changed_features_warn_until_the_rebuild(tmp_path):
    prepared(Given({"train": numbered([1])}, data_dir=tmp_path))
    changed = Given({"train": [(0, {"x": 0.5})]}, {"x": np.float32}, data_dir=tmp_path)
    with pytest.warns(UserWarning, match="other features"):
        assert stored(changed) == [1]
    assert stored(prepared(changed, **REBUILD)) == [0.5]


def test_other_peoples_files_are_never_replaced(tmp_path):
    builder = Numbers(data_dir=tmp_path)
    (builder.data_path / "test").mkdir(parents=True)
    (builder.data_path / "test" / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="notes.txt"):
        prepared(builder)
    (builder.data_path / "dataset_info.json").write_text('{"name": "numbers", "splits": []}')
    with pytest.raises(RuntimeError, match="prepared by TFDS"):
        prepared(builder, **REBUILD)
    assert files_in(builder.data_dir) == ["dataset_info.json", "test/notes.txt"]


def test_the_data_dir_defaults_to_the_environment_and_then_home(tmp_path, monkeypatch):
    assert Numbers().data_path == tmp_path / "default" / "numbers" / "1.0.0"
    monkeypatch.delenv("TFXIO_LITE_DATA_DIR")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert Numbers().data_path == tmp_path / "tfxio_lite_datasets" / "numbers" / "1.0.0"


def test_shards_and_caps(tmp_path):
    builder = prepared(Numbers(data_dir=tmp_path), num_shards=3)
    assert builder.info.splits["train"].shard_lengths == [7, 6, 7]
    assert stored(builder) == TRAIN_ORDER
    prepared(builder, max_examples_per_split=5, num_shards=8, **REBUILD)
    assert stored(builder) == [x for x in TRAIN_ORDER if x < 5]
    assert builder.info.splits["test"].shard_lengths == [1] * 5
    prepared(builder, max_examples_per_split=0, **REBUILD)
    assert stored(builder, "all") == [] and builder.info.splits.total_num_examples == 0
    large = prepared(Given({"train": numbered(range(20_000))}), max_shard_size=50_000)
    assert large.info.splits["train"].num_shards > 1


def test_progress_can_be_switched_on_and_off(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(tfds.progress, "_wanted", None)
    tfds.enable_progress_bar()
    builder = prepared(Numbers(data_dir=tmp_path))
    assert "Generating train" in capsys.readouterr().err
    tfds.disable_progress_bar()
    prepared(builder, **REBUILD)
    assert capsys.readouterr().err == ""


def test_building_loads_neither_tensorflow_nor_beam(tmp_path):
    code = (
        "import sys; from tests.datasets.samples import *\n"
        "assert stored(prepared(Numbers())) == TRAIN_ORDER; repr(Numbers().info)\n"
        "print([name for name in ('tensorflow', 'apache_beam') if name in sys.modules])"
    )
    root = __file__.rpartition("tests")[0]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True) == "[]\n"


def test_a_builder_knows_its_file():
    assert Numbers.code_path.name == Numbers().code_path.name == "samples.py"
