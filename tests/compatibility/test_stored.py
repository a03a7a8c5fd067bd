"""Files that version 0.1.0 wrote, which every later version must read. Never rewrite them."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import tfxio_lite as tl
from tests.compatibility.stored_sources import SOURCES, STORED, as_json, loader_of
from tests.strategies import assert_same_value, slice_rows
from tests.writing.datasets import FORMATS, read_tensors, shards_of
from tfxio_lite.text import Vocabulary

TENSORS = {
    "dense": np.arange(12, dtype=np.float32).reshape(3, 2, 2),
    "nested": {"flag": np.array([True, False, True])},
    "ragged": tl.RaggedArray(
        np.array([b"a", b"\0", b"b"], object), np.array([0, 2, 2, 3], "int32")
    ),
    "sparse": tl.SparseArray(np.array([[0, 7], [2, 3]]), np.array([1j, 2]), np.array([3, 9])),
    "varlen": tl.SparseArray(
        np.array([[1, 0], [1, 1]]), np.array([2**53 + 1, 5]), np.array([3, 2])
    ),
}


@pytest.mark.parametrize("format", FORMATS)
def test_stored_datasets_still_read_verify_and_grow(tmp_path, format):
    folder = shutil.copytree(STORED / format, tmp_path / "data")
    assert tl.verify(folder)[:2] == (3, 2)
    assert_same_value(read_tensors(folder), TENSORS)
    last = read_tensors(shards_of(folder)[1])
    assert_same_value(last["ragged"], slice_rows(TENSORS["ragged"], 2, 3))
    tl.write_batches(folder, TENSORS, mode="append")
    assert len(tl.open_dataset(folder)) == 6


LOADERS = {
    "ordered": {"shard": (1, 2)},
    "shuffled": {"shuffle": True, "seed": 7, "shuffle_buffer_size": 4, "shard": (1, 2)},
    "bucketed": {"shuffle": True, "bucket_by": "tokens", "drop_remainder": True},
    "mixed": {"shuffle": True, "shuffle_buffer_size": 4},
}


@pytest.mark.parametrize("name", LOADERS)
def test_a_stored_loader_state_goes_on_in_the_same_order(name):
    stored = json.loads((STORED / "loader_states.json").read_text())[name]
    source = tl.open_dataset(STORED / "rows")
    if name == "mixed":
        source = tl.mix_sources([source, source], [1, 2], seed=3, stop="first_exhausted")
    loader = tl.Loader(source, 12, num_epochs=2, framework="numpy", **LOADERS[name])
    loader.load_state_dict(stored["state"])
    assert [row for batch in loader for row in batch["id"].tolist()] == stored["remaining_ids"]


@pytest.mark.parametrize("name", SOURCES)
def test_a_stored_state_of_any_source_goes_on_with_the_stored_rows(name):
    stored = json.loads((STORED / "sources.json").read_text())[name]
    loader = loader_of(name)
    loader.load_state_dict(stored["state"])
    assert [*map(as_json, loader)] == stored["remaining"]


@pytest.mark.parametrize(
    ("name", "folder", "batch_size", "settings"),
    [
        ("rows", "rows", 12, {"shuffle": True, "seed": 7, "shuffle_buffer_size": 4}),
        ("tensors", "parquet", 1, {}),
    ],
)
def test_a_stored_iterator_goes_on_after_its_two_batches(name, folder, batch_size, settings):
    loader = tl.Loader(tl.open_dataset(STORED / folder), batch_size, num_epochs=3, **settings)
    iterator = iter(loader.as_tf_dataset())
    tf.train.Checkpoint(rows=iterator).read(f"{STORED}/iterators/{name}").assert_consumed()
    stored = json.loads((STORED / "iterators" / "remaining.json").read_text())[name]
    assert [*map(as_json, iterator)] == stored


def test_a_stored_vocabulary_keeps_its_ids():
    vocabulary = Vocabulary.load(STORED / "vocabulary.json")
    assert vocabulary.encode(["b", "a", b"\xff", "other"]).tolist() == [4, 5, 6, 1]
