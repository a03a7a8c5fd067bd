import copy
import pickle
import threading

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

import tfxio_lite as tl
from tests.loader.sources import flat, ids, loader, source_with
from tests.loader.test_turns import in_process

WORDS = [[row] * (row % 4) for row in range(10)]


@pytest.fixture(scope="module")
def source():
    names = [f"n{row}" for row in range(10)]
    return source_with([4, 6], words=pa.array(WORDS, pa.list_(pa.int64())), name=names)


def add_noise(batch, rng):
    return batch | {"noise": rng.integers(1 << 30, size=len(batch["id"]))}


def noise_of(batches):
    return [np.asarray(batch["noise"]).tolist() for batch in batches]


@pytest.mark.parametrize("framework", ["torch", "tf", "arrow", "tf.data"])
def test_every_framework_gives_the_same_batches_from_one_call_each(source, framework):
    calls = []

    def counted(batch, rng):
        calls.append(type(batch["id"]))
        return add_noise(batch, rng)

    options = {"shuffle": True, "num_epochs": 2}
    expected = list(loader(source, 4, transform=add_noise, **options))
    other = loader(source, 4, transform=counted, framework=framework.split(".")[0], **options)
    found = list(other.as_tf_dataset() if framework == "tf.data" else other)
    if framework == "arrow":
        found = [tl.from_arrow(batch, "numpy") for batch in found]
    assert calls == [np.ndarray] * 6
    assert (ids(found), noise_of(found)) == (ids(expected), noise_of(expected))
    for batch, wanted in zip(found, expected, strict=True):
        assert batch["words"].to_list() == wanted["words"].to_list()
        assert np.asarray(batch["name"]).tolist() == wanted["name"].tolist()


def test_the_generator_follows_from_seed_epoch_and_place(source):
    def firsts(**options):
        batches = loader(source, 2, transform=add_noise, num_epochs=2, **options)
        return [noise[0] for noise in noise_of(batches)]

    drawn = firsts(shard=(0, 2)) + firsts(shard=(1, 2)) + firsts(seed=-1)
    assert len(set(drawn)) == len(drawn) == 22
    assert firsts(num_threads=0) == firsts(num_threads=3)


def test_resumed_runs_and_copies_agree(source):
    first = loader(source, 3, shuffle=True, num_epochs=2, transform=lambda b, r: add_noise(b, r))
    whole, resumed = noise_of(first), pickle.loads(pickle.dumps(first))
    resumed.seek(5)
    assert noise_of(resumed.as_tf_dataset()) == noise_of(resumed) == whole[5:]
    resumed.seek(8)
    assert noise_of(resumed.as_tf_dataset()) == []


def test_a_data_loaders_processes_agree_and_share_the_calls():
    calls = []

    def counted(batch, rng):
        calls.append(len(batch["id"]))
        return add_noise(batch, rng)

    options = {"shuffle": True, "shard": (1, 8), "num_epochs": 2}
    whole = list(loader(source_with([4] * 60), 8, transform=add_noise, **options))
    shared = loader(source_with([4] * 60), 8, transform=counted, **options)
    for number in range(3):
        own, expected = list(in_process(copy.copy(shared), number, 3)), whole[number::3]
        assert (ids(own), noise_of(own)) == (ids(expected), noise_of(expected))
    assert len(calls) == len(whole)


def test_sparse_results_reach_tf_data_and_varlen_ones_are_padded():
    cells = tl.SparseArray(np.array([[0, 0], [2, 0], [2, 1]]), np.arange(1, 4), np.array([3, 2]))
    specs = dict.fromkeys("ab", tl.SparseSpec([None, None], "int64"))
    varlen = tl.open_dataset(tl.to_arrow({"a": cells, "b": cells}, specs))
    same = loader(varlen, 2, pad=["b"], transform=lambda batch, rng: batch)
    found = [(tf.sparse.to_dense(each["a"]), each["b"]) for each in same.as_tf_dataset()]
    assert [[x.numpy().tolist() for x in pair] for pair in found] == [
        [[[1], [0]]] * 2,
        [[[2, 3]]] * 2,
    ]


def test_the_arrow_schema_is_that_of_the_results(source):
    batches = loader(source, 4, framework="arrow", transform=add_noise)
    assert batches.element_spec == next(iter(batches)).schema
    assert "noise" in batches.element_spec.names


def test_it_runs_on_the_loaders_threads_and_may_reuse_a_buffer(source):
    threads, buffer = set(), np.empty(2, np.int64)

    def doubled(batch, rng):
        threads.add(threading.current_thread())
        return {"id": np.multiply(batch["id"], 2, out=buffer)}

    batches = list(loader(source, 2, transform=doubled, num_epochs=2, num_threads=2))
    assert flat(ids(batches)) == [*range(0, 20, 2)] * 2
    assert threading.current_thread() not in threads


def test_padding_comes_after_it(source):
    def longer(batch, rng):
        return {"tokens": [[*row, 9] for row in batch["words"].to_list()], "words": batch["words"]}

    pad = {"tokens": tl.Pad(length_key="length"), "words": tl.Pad(3)}
    padded = loader(source, 2, transform=longer, pad=pad)
    assert padded.element_spec["tokens"].shape == (None, None)
    for batches in (list(padded), list(padded.as_tf_dataset().as_numpy_iterator())):
        assert batches[0]["tokens"].tolist() == [[9, 0], [1, 9]]
        assert batches[1]["tokens"].tolist() == [[2, 2, 9, 0], [3, 3, 3, 9]]
        assert batches[1]["length"].tolist() == [3, 4]
        assert batches[0]["words"].tolist() == [[0, 0, 0], [1, 0, 0]]


def test_zipped_sources_come_and_go_as_tuples(source):
    pairs = tl.zip_sources(source.Project(["id"]), source.Project(["name"]))
    left, right = next(iter(loader(pairs, 2, transform=lambda batch, rng: batch[::-1])))
    assert (left["name"].tolist(), right["id"].tolist()) == ([b"n0", b"n1"], [0, 1])


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda batch: batch["absent"], r"\(batch 0 of epoch 0\) raised KeyError"),
        (lambda batch: None, "returned None"),
        (lambda batch: {"id": batch["id"][:1]}, "the batch has 2 rows"),
        (lambda batch: {"id": [[1], [1, 2]]}, "Name it in `pad`"),
    ],
)
def test_an_error_names_the_function(source, result, message):
    def augment(batch, rng):
        return result(batch)

    with pytest.raises(tl.Error, match=f"'augment'.*{message}"):
        list(loader(source, 2, transform=augment))


def test_tf_data_refuses_a_shape_that_changes(source):
    def grow(batch, rng):
        return {"x": np.zeros((2, batch["id"][0] + 1))}

    with pytest.raises(tf.errors.OpError, match=r"'grow'.*the first batch made it"):
        list(loader(source, 2, transform=grow).as_tf_dataset())
