import gc
import itertools
import json
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests import strategies
from tests.loader.sources import as_record_batch, flat, ids, loader, source_with
from tfxio_lite.loader.passes import Pass
from tfxio_lite.loader.tf_dataset import _Runs

# In batches of 800, an epoch is three blocks of two batches, from two lanes if shuffled.
SIZES = [1500, 0, 700, 1500, 900]


@settings(max_examples=25)
@given(strategies.batches(nested=True, max_rows=12), st.integers(1, 5), st.booleans())
def test_the_dataset_gives_the_loaders_batches(batch, batch_size, drop_remainder):
    source = tl.open_dataset(as_record_batch(batch))
    batches = tl.Loader(source, batch_size, shuffle=True, drop_remainder=drop_remainder)
    dataset = batches.as_tf_dataset()
    assert dataset.element_spec == batches.element_spec
    assert dataset.cardinality() == len(batches)
    for got, expected in zip(dataset, batches, strict=True):
        strategies.assert_same_value(got, expected)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_checkpoint_restores_at_every_position(shuffle, tmp_path):
    def dataset():
        return loader(source_with(SIZES), 800, shuffle=shuffle, num_epochs=2).as_tf_dataset()

    iterator, other = iter(dataset()), dataset()
    paths, whole = [tf.train.Checkpoint(rows=iterator).write(f"{tmp_path}/0")], []
    for batch in iterator:
        whole += ids([batch])
        paths.append(tf.train.Checkpoint(rows=iterator).write(f"{tmp_path}/{len(whole)}"))
    assert len(whole) == 12
    for consumed, path in enumerate(paths):
        restored = iter(other)
        tf.train.Checkpoint(rows=restored).read(path).assert_consumed()
        assert ids(restored) == whole[consumed:]


def test_a_checkpoint_keeps_a_drawn_seed_and_the_epoch(tmp_path):
    options = tl.TensorFlowDatasetOptions(800, num_epochs=1)
    dataset = source_with(SIZES).TensorFlowDataset(options)
    first_epoch, iterator = ids(dataset), iter(dataset)
    head = ids(itertools.islice(iterator, 3))
    path = tf.train.Checkpoint(rows=iterator).write(f"{tmp_path}/rows")
    restored = iter(source_with(SIZES).TensorFlowDataset(options))
    tf.train.Checkpoint(rows=restored).read(path)
    assert ids(restored) == ids(iterator)
    assert head != first_epoch[:3]


def test_a_checkpoint_of_other_data_or_settings_is_refused(tmp_path):
    def iterator(first_id=0, seed=0, name="id"):
        source = source_with(SIZES, first_id, x=np.arange(sum(SIZES))).Project([name])
        return iter(loader(source, 800, shuffle=True, seed=seed).as_tf_dataset())

    saved = iterator()
    next(saved)
    path = tf.train.Checkpoint(rows=saved).write(f"{tmp_path}/rows")
    for other in ({"first_id": 1}, {"seed": 1}, {"name": "x"}):
        with pytest.raises(tf.errors.OpError, match="other data or settings"):
            tf.train.Checkpoint(rows=iterator(**other)).read(path)


def test_a_dropped_iterator_lets_go_of_its_rows_and_a_live_one_keeps_them(monkeypatch):
    streams, open_stream = [], Pass.open

    def watched_open(self):
        streams.append(weakref.ref(stream := open_stream(self)))
        return stream

    monkeypatch.setattr(Pass, "open", watched_open)
    source = source_with([2000] * 16)
    next(iter(source.TensorFlowDataset(tl.TensorFlowDatasetOptions(1000))))
    live = iter(source.TensorFlowDataset(tl.TensorFlowDatasetOptions(1000)))
    assert len(ids(itertools.islice(live, 20))) == 20
    assert [stream() is None for stream in streams] == [True, False]


def test_the_dataset_starts_at_the_loaders_place():
    batches = loader(source_with(SIZES), 800, shuffle=True, num_epochs=2)
    whole = ids(batches)
    batches.seek(7)
    dataset = batches.as_tf_dataset()
    assert len(dataset) == 5 and ids(dataset) == ids(dataset) == whole[7:]
    with pytest.raises(ValueError, match="resumed pass"):
        batches.as_tf_dataset(reshuffle_each_iteration=True)


def test_each_iterator_can_take_the_next_epoch():
    source = source_with([20] * 5)
    dataset = loader(source, 10, shuffle=True).as_tf_dataset(reshuffle_each_iteration=True)
    assert ids(dataset) + ids(dataset) == ids(loader(source, 10, shuffle=True, num_epochs=2))


def test_no_row_follows_an_error_even_if_later_blocks_were_read_first(monkeypatch):
    later_block_is_read, read = threading.Event(), _Runs.read

    def read_out_of_turn(self, key, block):
        if block == 2:  # As on busy cores, where this call may begin after the next has ended.
            assert later_block_is_read.wait(60)
        pieces = read(self, key, block)
        if block == 3:
            later_block_is_read.set()
        return pieces

    monkeypatch.setattr(_Runs, "read", read_out_of_turn)
    source = source_with([2000] * 6, words=[["a"]] * 12_000)
    source._source.format.failing = "file2"
    iterator = iter(loader(source, 1000, num_threads=2).as_tf_dataset())
    assert flat(ids(itertools.islice(iterator, 4))) == list(range(4000))
    for _ in range(20):
        with pytest.raises(tf.errors.OpError, match="file2 is damaged(.|\n)*rows are missing"):
            next(iterator)


def test_a_failed_iterator_goes_on_from_an_earlier_checkpoint_but_not_from_a_later(tmp_path):
    source = source_with([2000] * 12)
    options = tl.TensorFlowDatasetOptions(
        2000, num_epochs=1, shuffle=False, prefetch_buffer_size=0, reader_num_threads=2
    )
    source._source.format.failing = "file8"
    iterator = iter(source.TensorFlowDataset(options))
    checkpoint = tf.train.Checkpoint(rows=iterator)
    next(iterator)
    before = checkpoint.write(f"{tmp_path}/before")
    with pytest.raises(tf.errors.OpError, match="file8 is damaged"):
        list(iterator)
    after = checkpoint.write(f"{tmp_path}/after")
    source._source.format.failing = None
    checkpoint.read(before)
    assert flat(ids(iterator)) == list(range(2000, 24_000))
    restored = iter(source.TensorFlowDataset(options))
    tf.train.Checkpoint(rows=restored).read(after)
    with pytest.raises(tf.errors.OpError, match="rows are missing"):
        next(restored)


def test_a_bad_value_stays_an_invalid_argument():
    iterator = iter(loader(source_with([2], x=[[1], [None]]), 2).as_tf_dataset())
    for _ in range(2):
        with pytest.raises(tf.errors.InvalidArgumentError, match="row 1: a list holds a null"):
            next(iterator)


@pytest.mark.parametrize(("num_epochs", "size"), [(None, 2), (-1, None), (1, None)])
def test_an_endless_dataset_has_a_static_batch_size(num_epochs, size):
    options = tl.TensorFlowDatasetOptions(2, num_epochs=num_epochs, shuffle=False)
    dataset = source_with([3], x=[[1], [], [2, 3]]).TensorFlowDataset(options)
    assert [spec.shape[0] for spec in dataset.element_spec.values()] == [size, size]
    assert ids(dataset.take(2)) == [[0, 1], [2] if num_epochs == 1 else [2, 0]]


def test_graph_mode():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        dataset = loader(source_with([3], x=[["a"], [], ["b"]]), 2).as_tf_dataset()
        batch = tf.compat.v1.data.make_one_shot_iterator(dataset).get_next()
        assert session.run(batch)["x"].to_list() == [[b"a"], []]


def test_keras_resumes_in_mid_epoch_with_the_same_weights(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
    source = tl.open_dataset(tl.to_arrow({"x": x, "y": x.sum(axis=1)}))

    def new_model():
        layer = tf.keras.layers.Dense(1, kernel_initializer="zeros")
        model = tf.keras.Sequential([tf.keras.Input([3]), layer])
        model.compile("adam", "mse")
        return model

    def train(model, steps=-1):
        batches = tl.Loader(source, 20, shuffle=True, num_epochs=2)
        batches.seek(int(model.optimizer.iterations))
        dataset = batches.as_tf_dataset().take(steps).map(lambda batch: (batch["x"], batch["y"]))
        model.fit(dataset, verbose=0, shuffle=False)
        return model

    train(new_model(), steps=7).save(tmp_path / "model.keras")
    resumed = train(tf.keras.models.load_model(tmp_path / "model.keras"))
    assert int(resumed.optimizer.iterations) == 20
    np.testing.assert_array_equal(resumed.get_weights()[0], train(new_model()).get_weights()[0])


NEW_PROCESS = """
import gc; gc.disable()  # Collecting takes much of the time of importing TensorFlow.
import json, os, sys, tensorflow as tf, tfxio_lite as tl
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
source = tl.open_dataset(sys.argv[1])

def dataset(batch_size, shard=(0, 1)):
    return tl.Loader(source, batch_size, shuffle=True, shard=shard).as_tf_dataset()

def per_replica(context):
    size = context.get_per_replica_batch_size(10)
    return dataset(size, (context.input_pipeline_id, context.num_input_pipelines))

@tf.function(autograph=False)
def step(batch):
    return strategy.run(lambda own: own["x"].values, (batch,))

def rows(distributed):
    local = strategy.experimental_local_results
    return [[part.numpy().tolist() for part in local(step(batch))] for batch in distributed]

restored = iter(dataset(10))
tf.train.Checkpoint(rows=restored).read(sys.argv[2])
print(json.dumps({
    "restored": [batch["id"].numpy().tolist() for batch in restored],
    "split": rows(strategy.experimental_distribute_dataset(dataset(10))),
    "from_function": rows(strategy.distribute_datasets_from_function(per_replica)),
}), flush=True)
os._exit(0)  # test_exit.py covers the slow, orderly way.
"""


def test_a_new_process_restores_a_checkpoint_and_feeds_two_replicas(tmp_path):
    tensors = {"id": np.arange(40), "x": [[row] for row in range(40)]}
    tl.write_batches(tmp_path / "data", [tensors], rows_per_shard=8)
    batches = tl.Loader(tl.open_dataset(tmp_path / "data"), 10, shuffle=True)
    iterator = iter(batches.as_tf_dataset())
    next(iterator)
    path = tf.train.Checkpoint(rows=iterator).write(f"{tmp_path}/rows")
    command = [sys.executable, "-c", NEW_PROCESS, tmp_path / "data", path]
    result = json.loads(subprocess.check_output(command, timeout=250))
    assert result["restored"] == ids(batches)[1:]
    assert result["split"] == [[batch[:5], batch[5:]] for batch in ids(batches)]
    assert sorted(flat(flat(result["from_function"]))) == list(range(40))


def test_an_iterator_goes_on_inside_a_function_and_in_asynchronous_mode():
    options = tl.TensorFlowDatasetOptions(1, shuffle=False, num_epochs=1, label_key="id")
    iterator = iter(source_with([4], x=[[row] for row in range(4)]).TensorFlowDataset(options))
    passed, captured = tf.function(lambda rows: next(rows)), tf.function(lambda: next(iterator))
    steps = [next(iterator), passed(iterator), captured()]
    tf.config.experimental.set_synchronous_execution(False)
    try:
        steps += iterator
    finally:
        tf.config.experimental.set_synchronous_execution(True)
    found = [(features["x"].to_list(), label.numpy().tolist()) for features, label in steps]
    assert found == [([[row]], [row]) for row in range(4)]


def test_a_dataset_keeps_its_callbacks_alive():
    dataset = tl.Loader(tl.open_dataset({"id": [1, 2, 3]}), 2).as_tf_dataset()
    iterator = dataset.as_numpy_iterator()
    del dataset
    gc.collect()
    assert [batch["id"].tolist() for batch in iterator] == [[1, 2], [3]]
