"""One of eight workers after two batches, in each version of the shuffle. Never rewrite the files.

Version 0.1.0 wrote those named `shuffle_1`.
"""

import json
from pathlib import Path

import pytest
import tensorflow as tf

import tfxio_lite as tl

STORED = Path(__file__).with_name("version_2")

pytestmark = pytest.mark.parametrize("version", [1, 2])


def stored(version):
    return json.loads((STORED / f"shuffle_{version}.json").read_text())


def worker(**settings):
    source = tl.open_dataset(STORED / "rows.parquet")
    return tl.Loader(source, 8, True, 7, 2, (3, 8), shuffle_buffer_size=4, **settings)


def ids(batches):
    return [row for batch in batches for row in batch["id"].numpy().tolist()]


def test_a_state_goes_on_in_its_own_order(version):
    loader = worker()
    loader.load_state_dict(stored(version)["state"])
    assert loader.state_dict() == stored(version)["state"]
    assert ids(loader) == stored(version)["remaining_ids"]


def test_a_count_of_steps_goes_on_in_the_named_order(version):
    loader = worker(shuffle_version=version)
    loader.seek(2)
    assert ids(loader) == stored(version)["remaining_ids"]


def test_an_iterator_goes_on_in_its_own_order(version):
    iterator = iter(worker().as_tf_dataset())
    tf.train.Checkpoint(rows=iterator).read(f"{STORED}/shuffle_{version}").assert_consumed()
    assert ids(iterator) == stored(version)["remaining_ids"]
