"""Two real worker processes, between which tf.distribute splits each kind of shuffled dataset."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfxio_lite as tl
from tests.datasets.samples import Given, numbered, prepared
from tests.loader.sources import flat, ids, loader, source_with
from tests.strategies import assert_same_value
from tfxio_lite import datasets as tfds
from tfxio_lite.backends import tf_distribute
from tfxio_lite.datasets.read import reading
from tfxio_lite.loader.state import Position
from tfxio_lite.text import TextDataset

ROWS = list(range(61))
# A network of their own, as `cluster.py` explains. The workers end with their parent.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child"]


@pytest.fixture(scope="module")
def epochs(tmp_path_factory):
    """For each case and epoch, the rows of the two workers."""
    if not shutil.which("unshare") or subprocess.call([*ISOLATED, "true"], timeout=60):
        pytest.skip("Keeping TensorFlow's servers on loopback takes Linux's user namespaces.")
    folder = tmp_path_factory.mktemp("cluster")
    tl.write_examples(
        folder / "rows", ({"x": x, "sentence": "a b"} for x in ROWS), rows_per_shard=9
    )
    prepared(Given({"train": numbered(ROWS)}, data_dir=folder), num_shards=4)
    command = [*ISOLATED, sys.executable, "-m", "tests.loader.cluster", folder]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2], timeout=200)
    first, second = json.loads(printed)
    return {case: list(zip(first[case], second[case], strict=True)) for case in first}


@pytest.mark.parametrize(
    "case",
    [
        "default",
        "endless",
        "loader",
        "reshuffled loader",
        "seeded",
        "text",
        "built batches",
        "built examples",
        "built, shuffled once",
    ],
)
def test_each_row_goes_to_one_worker(epochs, case):
    for first, second in epochs[case]:
        expected = ROWS
        if case == "endless":  # Three steps hold 60 rows.
            expected = sorted(set(first + second))
            assert len(expected) == 60
        assert sorted(first + second) == expected
        assert first != sorted(first) and second != sorted(second)


def test_unseeded_datasets_and_their_epochs_differ_in_order(epochs):
    orders = [tuple(first) for first, _ in epochs["default"] + epochs["default again"]]
    assert len(set(orders)) == 3
    once, again = epochs["built, shuffled once"]
    assert once == again


def test_a_dataset_that_is_not_split_is_whole_on_each_worker(epochs):
    ((first, second),) = epochs["not split"]
    assert sorted(first) == sorted(second) == ROWS and first != second


def test_shares_cut_fragments_and_name_a_bad_row_by_its_file():
    values = [[1]] * 30
    values[17] = [None]
    batches = loader(source_with([10] * 3, x=values), 4, shuffle=True)
    shares = [batches._pass(Position()).of_share(worker, 2) for worker in range(2)]
    rows = [sorted(flat(ids(share.record_batches()))) for share in shares]
    assert rows == [list(range(15)), list(range(15, 30))]
    with pytest.raises(ValueError, match="file1, tensor 'x', row 7"):
        list(shares[1].tensors(batches._decoder(), "numpy"))


def test_a_worker_can_checkpoint_its_iterator(monkeypatch, tmp_path):
    monkeypatch.setattr(tf_distribute, "is_in_cluster", lambda: True)
    options = tl.TensorFlowDatasetOptions(4, num_epochs=1)
    saved, restored = (iter(source_with([10] * 3).TensorFlowDataset(options)) for _ in range(2))
    head = ids([next(saved)])
    path = tf.train.Checkpoint(rows=saved).write(f"{tmp_path}/rows")
    tf.train.Checkpoint(rows=restored).read(path).assert_consumed()
    rest = ids(restored)
    assert rest == ids(saved) and sorted(flat(head + rest)) == list(range(30))


@pytest.mark.parametrize("kind", ["options", "loader", "text", "built"])
def test_with_a_seed_a_worker_has_the_stages_of_a_lone_process(monkeypatch, tmp_path, kind):
    def dataset():
        if kind == "built":
            config = tfds.ReadConfig(shuffle_seed=1)
            return builder.as_dataset("train", shuffle_files=True, read_config=config).batch(4)
        if kind == "text":
            return TextDataset(source, label_key="x").get_batches(4, shuffle=True, shuffle_seed=1)
        if kind == "loader":
            return tl.Loader(source, 4, shuffle=True).as_tf_dataset(reshuffle_each_iteration=True)
        options = tl.TensorFlowDatasetOptions(4, num_epochs=1, shuffle_seed=1)
        return source.TensorFlowDataset(options)

    def rows(batches):
        return [batch["label" if kind == "text" else "x"].numpy().tolist() for batch in batches]

    if kind == "built":
        builder = prepared(Given({"train": numbered(ROWS)}, data_dir=tmp_path), num_shards=2)
    else:
        tl.write_examples(tmp_path / "rows", ({"x": x, "sentence": "a b"} for x in ROWS))
        source = tl.open_dataset(tmp_path / "rows")
    saved = iter(dataset())
    next(saved)
    path = tf.train.Checkpoint(rows=saved).write(f"{tmp_path}/checkpoint")
    for module in (tf_distribute, reading):
        monkeypatch.setattr(module, "is_in_cluster", lambda: True)
    restored = iter(dataset())
    tf.train.Checkpoint(rows=restored).read(path).assert_consumed()
    assert rows(restored) == rows(saved) != []


def test_a_worker_gets_the_same_examples_as_a_lone_process(monkeypatch, tmp_path):
    words, tensor = tfds.features.Sequence(np.str_), tfds.features.Tensor
    features = {
        "words": words,
        "lines": tfds.features.Sequence(words),
        "grid": tensor(shape=(None, 2), dtype=np.int32),
        "hollow": tensor(shape=(0,), dtype=np.int32),
    }
    examples = [
        {"words": ["a"] * n, "lines": [["b"] * n, []], "grid": np.ones((n, 2), "i4"), "hollow": []}
        for n in range(4)
    ]
    builder = Given({"train": enumerate(examples)}, features, data_dir=tmp_path)
    prepared(builder, num_shards=2)
    monkeypatch.setattr(reading, "draw_seed", lambda: 1)
    alone = builder.as_dataset("train", shuffle_files=True)
    monkeypatch.setattr(reading, "is_in_cluster", lambda: True)
    worker = builder.as_dataset("train", shuffle_files=True)
    assert worker.element_spec == alone.element_spec and len(worker) == 4
    for got, expected in zip(worker, alone, strict=True):
        assert_same_value(got, expected)
