import runpy
from pathlib import Path

import numpy as np

import tfxio_lite as tl
from tests.formats.text_samples import saved

SCRIPT = str(Path(__file__).resolve().parents[2] / "converters" / "penguins_csv.py")
MADE_UP = """\
species,island,bill_length_mm,bill_depth_mm,flipper_length_mm,body_mass_g,sex,year
Gentoo,Biscoe,50.1,15.2,220,5000,female,2008
Adelie,Dream,NA,NA,NA,NA,NA,2009
"""


def converted(path, output, monkeypatch):
    monkeypatch.setattr("sys.argv", [SCRIPT, str(path), str(output)])
    runpy.run_path(SCRIPT, run_name="__main__")
    return next(iter(tl.Loader(tl.open_dataset(output), 1000, framework="numpy")))


def test_every_tensor_is_dense(tmp_path, monkeypatch):
    tensors = converted(saved(tmp_path, MADE_UP), tmp_path / "out", monkeypatch)
    assert {tensor.shape for tensor in tensors.values()} == {(2,)}
    assert tensors["sex"].tolist() == [b"female", b"unknown"]
    np.testing.assert_array_equal(tensors["bill_length_mm"], [50.1, np.nan])


def test_the_real_file(shared_data, tmp_path, monkeypatch):
    tensors = converted(shared_data / "penguins" / "penguins.csv", tmp_path, monkeypatch)
    assert (len(tensors["species"]), np.isnan(tensors["body_mass_g"]).sum()) == (344, 2)
