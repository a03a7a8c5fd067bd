from pathlib import Path

import tfxio_lite as tl
from tests.datasets.conftest import _isolated  # noqa: F401
from tfxio_lite import datasets as tfds
from tfxio_lite.cli.main import main

SCRIPT = str(Path(__file__).resolve().parents[2] / "converters" / "penguins_builder.py")
MADE_UP = """\
species,island,bill_length_mm,bill_depth_mm,flipper_length_mm,body_mass_g,sex,year
Gentoo,Biscoe,50.1,15.2,220,5000,female,2008
Adelie,Dream,NA,NA,NA,NA,NA,2009
"""


def tensors_of(name):
    source = tfds.builder(name).as_source("train")
    return next(iter(tl.Loader(source, 1000, framework="numpy")))


def test_both_configs(tmp_path):
    (tmp_path / "penguins.csv").write_text(MADE_UP)
    assert main(["build", SCRIPT, "--manual-dir", str(tmp_path)]) == 0
    measured = tensors_of("palmer_penguins")
    assert measured["body"].tolist() == [[50.1, 15.2, 220, 5000]]
    assert measured["species"].tolist() == [2]
    assert sorted(tensors_of("palmer_penguins/raw")["body_mass_g"].to_list()) == [[], [5000]]


def test_the_real_file(shared_data):
    assert main(["build", SCRIPT, "--manual-dir", str(shared_data / "penguins")]) == 0
    assert tensors_of("palmer_penguins")["body"].shape == (342, 4)
    statistics = tfds.builder("palmer_penguins/raw").info.splits["train"].statistics
    sex = next(each for each in statistics.features if each.path.step == ["sex"])
    assert (statistics.num_examples, sex.string_stats.common_stats.num_missing) == (344, 11)
