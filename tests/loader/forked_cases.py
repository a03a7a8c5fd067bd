"""Cases with real, forked DataLoader processes. test_torch_workers.py runs them in a new Python.

PyTorch's imports are slow, and the test process has run TensorFlow, so they share one process.
"""

import itertools
import json
import multiprocessing
import sys
import traceback
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.utils import data
from torchdata.stateful_dataloader import StatefulDataLoader

import tfxio_lite as tl
from tests.loader.sources import flat, ids, loader, source_with


def processes(dataset, kind=data.DataLoader, count=2, **options):
    return kind(
        dataset,
        batch_size=None,
        num_workers=count,
        multiprocessing_context="fork",
        timeout=60,
        **options,
    )


def assert_refused(dataset, kind, message):
    batches = iter(processes(dataset))
    with pytest.raises(kind, match=message):
        next(batches)
    batches._shutdown_workers()  # Left to the garbage collector, this takes ten seconds.


def shuffled(**options):
    return loader(source_with([5] * 5), 2, shuffle=True, framework="torch", **options)


def epoch(number):
    batches = shuffled()
    batches.set_epoch(number)
    return ids(batches)


class Wrapper(data.IterableDataset):
    def __init__(self, make):
        self.make = make

    def __iter__(self):
        yield from self.make()


class Dividing(Wrapper):
    def __iter__(self):
        info = data.get_worker_info()
        return itertools.islice(self.make(), info.id, None, info.num_workers)


def chained_loaders_give_each_row_once(folder):
    first, second, third = (loader(source_with([5], start), 2) for start in (0, 5, 10))
    chain = data.ChainDataset([first, data.ChainDataset([second, third])])
    assert sorted(flat(ids(processes(chain)))) == list(range(15))


def a_wrapper_must_say_who_divides_the_work(folder):
    plain, split, whole = (shuffled(split_workers=each) for each in (None, True, False))
    for make in (lambda: plain, shuffled):
        assert_refused(Wrapper(make), tl.Error, r"Wrapper wraps a Loader.*split_workers=True")
    assert ids(processes(Wrapper(lambda: plain), count=1)) == epoch(0)
    assert ids(processes(Wrapper(lambda: split))) == epoch(0)
    assert ids(processes(Dividing(lambda: plain))) == epoch(0)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*wraps a Loader")
        assert ids(processes(Dividing(lambda: whole))) == epoch(0)
        assert ids(processes(Dividing(shuffled))) == epoch(0)
        assert_refused(Dividing(lambda: plain), UserWarning, "rows may repeat")


def moves_reach_the_next_loop_alone(folder):
    for persistent, wrapped in itertools.product([False, True], repeat=2):
        batches = shuffled(split_workers=True)
        dataset = Wrapper(batches.__iter__) if wrapped else batches
        loop = processes(dataset, persistent_workers=persistent)
        batches.seek(3)
        state = batches.state_dict()
        for expected in (epoch(0)[3:], epoch(0)):
            torch.manual_seed(0)  # The processes of both loops get the same seeds.
            assert ids(loop) == expected
        batches.set_epoch(1)
        assert ids(loop) == epoch(1) != epoch(0)
        batches.load_state_dict(state)
        assert ids(loop) == epoch(0)[3:]
        assert ids(processes(dataset, count=3)) == ids(batches) == epoch(0)


def a_state_is_refused_while_processes_read(folder):
    batches = shuffled()
    start = batches.state_dict()
    next(iter(processes(batches)))
    with pytest.raises(tl.Error, match=r"StatefulDataLoader.*seek"):
        batches.state_dict()
    batches.set_epoch(0)
    assert batches.state_dict() == start


def a_stateful_dataloader_resumes_anywhere(folder):
    batches = shuffled()
    batches.set_epoch(2)
    batches.seek(1)
    loop = processes(batches, StatefulDataLoader)
    expected, states = epoch(2)[1:], [loop.state_dict() for _ in loop]
    for received in (1, 2, 7, 11, 12):
        batches = shuffled()
        loop = processes(batches, StatefulDataLoader, persistent_workers=received % 2 == 1)
        loop.load_state_dict(states[received - 1])
        assert ids(loop) == expected[received:]
        batches.set_epoch(3)
        assert ids(loop) == epoch(3)


def ranks_that_share_a_loader_do_not_move_each_other(folder):
    batches = shuffled()
    batches.seek(4)

    def rank():
        assert ids(processes(batches)) == epoch(0)[4:]

    for _ in range(2):
        child = multiprocessing.get_context("fork").Process(target=rank)
        child.start()
        child.join()
        assert child.exitcode == 0
    assert ids(batches) == epoch(0)[4:]


def a_function_runs_once_for_each_row(folder):
    calls = multiprocessing.Value("q")

    def double(batch):
        with calls.get_lock():
            calls.value += len(batch["id"])
        return {"y": batch["id"] * 2}

    tl.write_batches(folder / "rows", {"id": np.arange(200)}, rows_per_shard=9)
    source = tl.open_dataset(folder / "rows").map(double, fingerprint="double")
    batches = loader(source, 8, shuffle=True, framework="torch")
    expected = [batch["y"].tolist() for batch in batches]
    calls.value = 0
    assert [batch["y"].tolist() for batch in processes(batches)] == expected
    assert calls.value == 200

    def jitter(batch, rng):
        return {"y": double(batch)["y"] + rng.integers(1000)}

    batches = loader(source_with([9] * 20), 8, shuffle=True, framework="torch", transform=jitter)
    expected = [batch["y"].tolist() for batch in batches]
    calls.value = 0
    assert [batch["y"].tolist() for batch in processes(batches)] == expected
    assert calls.value == 180

    def tokenize(batch):
        return {"tokens": [[each] * 3 for each in double(batch)["y"].tolist()]}

    packed = source_with([50] * 4).map(tokenize, fingerprint="tokenize").pack("tokens", 6)
    batches = loader(packed, 4, shuffle=True, framework="torch")
    calls.value = 0  # The pass that counts the packed rows is over.
    assert sum(len(batch["tokens"]) for batch in processes(batches)) == 100
    assert calls.value == 200


def a_fork_after_tensorflow_does_not_hang(folder):
    """This comes last, as it imports TensorFlow."""
    import tensorflow as tf

    from tfxio_lite.coders.tf_example import plain_reader
    from tfxio_lite.kernels.declaring import kernel_mode

    path = folder / "x.tfrecord"
    tl.write_tfrecord(path, pa.table({"id": range(8), "blob": [b"x" * 40000] * 8}))
    # Only unusual records are left to TensorFlow's parser.
    with kernel_mode("never"), mock.patch.object(plain_reader, "by_protobuf", return_value=None):
        source = tl.open_dataset(path, defaults={"id": -1, "blob": b""})
        batches = loader(source, 2, framework="torch")
        assert flat(ids(batches)) == flat(ids(processes(batches))) == list(range(8))

    class Sizes(tl.TFGraphRecordDecoder):
        def decode_record(self, records):
            return {"id": tf.strings.length(records)}

    Sizes().save(str(folder / "decoder"))
    decoded = tl.TFRecordToTensorTFXIO(str(path), str(folder / "decoder"), ["test"])
    for dataset in (loader(decoded, 2), Wrapper(batches.as_tf_dataset)):
        assert_refused(dataset, tl.Error, 'multiprocessing_context="spawn"')


if __name__ == "__main__":
    folder, failures = Path(sys.argv[1]), {}
    for name in sys.argv[2:]:
        try:
            globals()[name](folder)
            failures[name] = None
        except (Exception, pytest.fail.Exception):
            failures[name] = traceback.format_exc()
    (folder / "failures.json").write_text(json.dumps(failures))
