import runpy
from pathlib import Path

import numpy as np
import pytest

import tfxio_lite as tl
from tests.coders.tf_example.records import example, floats, ints, strings, write_records

SCRIPT = str(Path(__file__).resolve().parents[2] / "converters" / "taxi_tfrecord.py")
TRIP = {
    **dict.fromkeys(["fare", "tips", "trip_miles"], floats(2.5)),
    **dict.fromkeys(["pickup_latitude", "pickup_longitude"], floats(42)),
    **{f"trip_start_{unit}": ints(1) for unit in ("timestamp", "month", "day", "hour")},
    "pickup_community_area": ints(8),
    "payment_type": strings(b"Cash"),
}


def converted(pattern, output, monkeypatch):
    monkeypatch.setattr("sys.argv", [SCRIPT, str(pattern), str(output)])
    runpy.run_path(SCRIPT, run_name="__main__")
    return next(iter(tl.Loader(tl.open_dataset(output), 20_000, framework="numpy")))


def test_features_that_may_be_absent_are_filled_or_sparse(tmp_path, monkeypatch):
    records = [example(**TRIP), example(**TRIP, company=strings(b"A"), dropoff_latitude=floats(41))]
    tensors = converted(write_records(tmp_path / "a", records), tmp_path / "out", monkeypatch)
    assert tensors["fare"].tolist() == [2.5, 2.5]
    assert tensors["company"].tolist() == [b"unknown", b"A"]
    assert tensors["dropoff_latitude"].indices.tolist() == [[1, 0]]


def test_the_real_files(shared_data, tmp_path, monkeypatch):
    tensors = converted(shared_data / "taxi" / "tfrecord" / "*.gz", tmp_path, monkeypatch)
    assert (len(tensors["fare"]), np.isnan(tensors["trip_seconds"]).sum()) == (15_000, 6)
    assert tensors["fare"].sum(dtype=np.float64) == pytest.approx(176_532.53, abs=0.01)
