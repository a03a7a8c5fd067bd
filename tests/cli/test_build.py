"""`tfxio-lite build`."""

import json

import pytest

from tests.datasets.conftest import _isolated  # noqa: F401
from tests.datasets.samples import TRAIN_ORDER, stored
from tfxio_lite import datasets as tfds
from tfxio_lite.cli.main import main

SOURCE = """
from tfxio_lite import datasets as tfds

class Builder(tfds.core.GeneratorBasedBuilder):
    VERSION = "1.0.0"
    BUILDER_CONFIGS = [tfds.core.BuilderConfig("local"), tfds.core.BuilderConfig("second")]

    def _info(self):
        return self.dataset_info_from_configs(features={"x": "int64"})

    def _split_generators(self, dl_manager):
        print("chatter")
        return {"train": self._generate_examples()}

    def _pair(self, n):
        return n, {"x": n}

    def _generate_examples(self):
        return map(self._pair, range(20))
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "counted").mkdir()
    (tmp_path / "counted" / "README.md").write_text("Counted things.\n")
    (path := tmp_path / "counted" / "counted_dataset_builder.py").write_text(SOURCE)
    return path


def test_a_file_builds_every_config_and_then_reuses_them(file, tmp_path, capsys):
    assert main(["build", str(file), "--data-dir", str(tmp_path), "--json"]) == 0
    out, err = capsys.readouterr()
    assert [(each["name"], each["splits"]["train"]["rows"]) for each in json.loads(out)] == [
        ("counted/local/1.0.0", 20),
        ("counted/second/1.0.0", 20),
    ]
    assert "Generating dataset counted" in err
    found = tfds.builder_from_directory(tmp_path / "counted" / "second" / "1.0.0")
    assert (stored(found), found.info.description) == (TRAIN_ORDER, "Counted things.")
    assert main(["build", str(file.parent), f"--data_dir={tmp_path}", "--config=local"]) == 0
    out, err = capsys.readouterr()
    assert "Reusing dataset" in err and "second" not in out and "train        20" in out


def test_a_name_with_options(tmp_path, capsys):
    command = ["build", "stepped_numbers/plus2", "--imports", "tests.datasets.samples"]
    assert main([*command, "--data-dir", str(tmp_path / "mirror")]) == 0
    assert main([*command, "--mirror", str(tmp_path / "mirror")]) == 0
    assert "Copying dataset" in capsys.readouterr().err
    assert main([*command, "--overwrite", "--max_examples_per_split=4", "--num-shards=2"]) == 0
    assert tfds.builder("stepped_numbers/plus2").info.splits["test"].shard_lengths == [2, 2]
    assert not tfds.builder("stepped_numbers/plus1").is_prepared()


def test_beams_options_reach_the_pipeline(file, monkeypatch):
    pytest.importorskip("apache_beam", reason="Beam is not installed")
    from apache_beam.options.pipeline_options import DirectOptions

    from tfxio_lite.datasets.build import beam_writing

    with_beam = "beam.Create(range(20)) | beam.Map(self._pair)"
    source = SOURCE.replace("map(self._pair, range(20))", with_beam)
    file.write_text(f"import apache_beam as beam\n{source}")
    pipelines, write = [], beam_writing.write_splits
    monkeypatch.setattr(
        beam_writing, "write_splits", lambda p, *rest: pipelines.append(p) or write(p, *rest)
    )
    flags = ["--runner=FnApiRunner", "--direct_num_workers", "2"]
    assert main(["build", str(file), "--config", "local", *flags]) == 0
    assert pipelines[0].options.view_as(DirectOptions).direct_num_workers == 2
    assert stored(tfds.builder("counted")) == TRAIN_ORDER
    assert main(["build", str(file), "--direct_num_wrokers=2"]) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["numbres"], "Did you mean 'numbers'"),
        (["missing.py"], "missing.py does not exist"),
        (["empty.py"], "defines no builder"),
        (["numbers:9.0.0"], "only: 1.0.0"),
        (["numbers", "--over-write"], "Unknown option --over-write"),
        (["numbers", "more"], "Unexpected argument more"),
        (["numbers", "--num-shards=0"], "at least 1"),
    ],
)
def test_a_failure_is_one_line(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.py").touch()
    assert main(["build", *arguments]) == 1
    out, err = capsys.readouterr()
    assert out == "" and message in err and err.count("\n") == 1
