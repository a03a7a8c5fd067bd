"""`load`, `as_dataset`, `as_source` and `ReadConfig`."""

import shutil

import numpy as np
import pytest
import tensorflow as tf

import tfxio_lite as tl
from tests.datasets.samples import (
    TRAIN_ORDER,
    Numbers,
    built,
    plain,
    prepared,
    stored,
    xs,
)
from tfxio_lite import datasets as tfds


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    return prepared(Numbers(data_dir=tmp_path_factory.mktemp("numbers")), num_shards=4)


def test_load_gives_one_split_a_list_or_a_dict(tmp_path):
    splits, info = tfds.load("numbers", data_dir=tmp_path, with_info=True)
    assert set(splits) == {"train", "test"} and info.splits.total_num_examples == 30
    assert xs(splits[tfds.Split.TRAIN]) == TRAIN_ORDER
    both = tfds.load("numbers", data_dir=tmp_path, split=["train[:2]", tfds.Split.TEST])
    assert xs(both[0]) == [6, 16] and sorted(xs(both[1])) == list(range(20, 30))
    assert len(tfds.load("numbers", data_dir=tmp_path, split="train+test", download=False)) == 30


def test_load_passes_its_arguments_on(tmp_path):
    with pytest.raises(AssertionError, match="download=True"):
        tfds.load("numbers", data_dir=tmp_path, download=False)
    found = tfds.load(
        "stepped_numbers",
        builder_kwargs={"config": "plus2", "data_dir": tmp_path},
        download_and_prepare_kwargs={
            "download_config": tfds.download.DownloadConfig(max_examples_per_split=3)
        },
        as_dataset_kwargs={"split": "train", "batch_size": -1},
        try_gcs=True,
    )
    assert plain(found) == {"x": [2, 3, 4]}


@pytest.mark.parametrize(
    ("split", "rows"),
    [
        ("train[:75%]", slice(15)),
        ("train[10:20]", slice(10, 20)),
        ("train[:0]", slice(0)),
        ("train[-3:]", slice(17, 20)),
        ("train[-25%:-10%]", slice(15, 18)),
        ("train[12.5%:37.5%]", slice(2, 8)),
        ("train[9:4]", slice(0)),
        ("train[1shard]", slice(5, 10)),
        ("train[-1shard]", slice(15, 20)),
        ("train[:2shard]", slice(10)),
        ("train[:4] + train[4:7]", slice(7)),
        (tfds.core.ReadInstruction("train", to=10, unit="%") + "train[2:3]", slice(3)),
    ],
)
def test_a_slice_is_those_rows_of_the_whole_split(builder, split, rows):
    assert stored(builder, split) == TRAIN_ORDER[rows]
    assert builder.info.splits[split].num_examples == len(TRAIN_ORDER[rows])


def test_all_and_even_splits(builder):
    assert (
        stored(builder, "all") == stored(builder, "train+test") == stored(builder, tfds.Split.ALL)
    )
    parts = [stored(builder, part) for part in tfds.even_splits("train", 3)]
    assert parts == [TRAIN_ORDER[:7], TRAIN_ORDER[7:14], TRAIN_ORDER[14:]]
    even = tfds.even_splits("all", 3, drop_remainder=True)
    assert [builder.info.splits[part].num_examples for part in even] == [9, 9, 9]


@pytest.mark.parametrize(
    "split",
    ["", "trian", "train[", "train[:]", "train[3]", "train[:21]", "train[:101%]", "all[:1]", 3],
)
def test_bad_splits(builder, split):
    with pytest.raises(ValueError) as caught:
        builder.as_source(split)
    assert isinstance(caught.value, tl.Error)


def test_counts_are_known_without_reading(tmp_path):
    builder = prepared(Numbers(data_dir=tmp_path))
    for shard in tmp_path.rglob("*.parquet"):
        shard.unlink()
    assert len(builder.as_dataset("train[:75%]+test")) == 25
    assert len(builder.as_dataset("train", batch_size=8)) == 3
    assert len(builder.as_source("train[10:]")) == 10


def test_batch_sizes(builder):
    assert builder.as_dataset("train").element_spec == {"x": tf.TensorSpec([], tf.int64)}
    batches = builder.as_dataset("train", batch_size=16)
    assert batches.element_spec == {"x": tf.TensorSpec([None], tf.int64)}
    assert [plain(batch["x"]) for batch in batches] == [TRAIN_ORDER[:16], TRAIN_ORDER[16:]]
    assert tfds.as_numpy(builder.as_dataset(batch_size=-1))["train"]["x"].tolist() == TRAIN_ORDER
    assert builder.as_dataset("train[:0]", batch_size=-1)["x"].shape == (0,)
    assert xs(builder.as_dataset("train[:0]")) == []
    with pytest.raises(ValueError, match="batch_size"):
        builder.as_dataset("train", batch_size=-2)


def test_as_supervised(builder, tmp_path):
    pairs = tfds.as_numpy(builder.as_dataset("train[:2]", as_supervised=True))
    assert list(pairs) == list(pairs) == [(6, 6), (16, 16)] and len(pairs) == 2
    features, example = {"a": np.int8, "b": {"c": np.int8}}, {"a": 1, "b": {"c": 2}}
    nested = built(tmp_path / "1", features, [example], supervised_keys=({"in": "b/c"}, "a", "a"))
    assert list(tfds.as_numpy(nested.as_dataset("train", as_supervised=True))) == [
        ({"in": 2}, 1, 1)
    ]
    with pytest.raises(ValueError, match="does not support a supervised"):
        built(tmp_path / "2", features, [example]).as_dataset("train", as_supervised=True)


def shuffled(builder, **config):
    return builder.as_dataset("train", shuffle_files=True, read_config=tfds.ReadConfig(**config))


def test_shuffling(builder):
    dataset = shuffled(builder, shuffle_seed=1)
    first, second = xs(dataset), xs(dataset)
    assert sorted(first) == sorted(second) == list(range(20))
    assert TRAIN_ORDER != first != second
    assert xs(shuffled(builder, shuffle_seed=1).repeat(2)) == first + second
    assert xs(shuffled(builder, shuffle_seed=2)) != first
    fixed = shuffled(builder, shuffle_reshuffle_each_iteration=False, try_autocache=False)
    assert xs(fixed) == xs(fixed) != TRAIN_ORDER


def test_an_ordered_dataset_is_guarded(tmp_path):
    ordered = built(tmp_path, None, [{"x": 1}])
    with pytest.raises(ValueError, match="ordered dataset"):
        shuffled(ordered)
    assert xs(shuffled(ordered, enable_ordering_guard=False)) == [1]


@pytest.mark.parametrize(
    ("split", "shuffle_files", "config", "is_cached"),
    [
        ("train", False, {}, True),
        ("train", False, {"try_autocache": False}, False),
        ("train", True, {}, False),
        ("train", True, {"shuffle_reshuffle_each_iteration": False}, True),
        ("train[:5]+test[:0]", True, {}, True),
    ],
)
def test_when_a_small_dataset_is_cached(split, shuffle_files, config, is_cached, tmp_path):
    builder = prepared(Numbers(data_dir=tmp_path), num_shards=4)
    config = tfds.ReadConfig(**config)
    dataset = builder.as_dataset(split, shuffle_files=shuffle_files, read_config=config)
    first = xs(dataset)
    shutil.rmtree(builder.data_dir)
    if is_cached:
        assert xs(dataset) == first
    else:
        with pytest.raises(tf.errors.OpError, match="is missing"):
            xs(dataset)


def test_a_large_dataset_is_not_cached_unless_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("tfxio_lite.datasets.read.reading._AUTOCACHE_BYTES", 10)
    builder = prepared(Numbers(data_dir=tmp_path))
    streamed = builder.as_dataset("train")
    held = tfds.load("numbers", data_dir=tmp_path, split="train", in_memory=True)
    assert xs(streamed) == TRAIN_ORDER
    shutil.rmtree(builder.data_dir)
    assert xs(held) == TRAIN_ORDER
    with pytest.raises(tf.errors.OpError, match="is missing"):
        xs(streamed)


def test_options_are_set_on_the_dataset(builder):
    options = tf.data.Options()
    options.experimental_slack = True
    options.threading.private_threadpool_size = 3
    found = builder.as_dataset("train", read_config=tfds.ReadConfig(options=options)).options()
    assert (found.experimental_slack, found.threading.private_threadpool_size) == (True, 3)


def test_options_can_be_changed_in_place(builder):
    config = tfds.ReadConfig()
    config.options.deterministic = False
    assert builder.as_dataset("train", read_config=config).options().deterministic is False
    assert tfds.ReadConfig().options.deterministic is None


def test_shards_can_be_reordered(builder):
    config = tfds.ReadConfig(experimental_interleave_sort_fn=lambda shards: shards[::-1])
    found = xs(builder.as_dataset("train[3:12]", read_config=config))
    assert found == TRAIN_ORDER[10:12] + TRAIN_ORDER[5:10] + TRAIN_ORDER[3:5]
    config.experimental_interleave_sort_fn = lambda shards: [shards[0].replace(take=99)]
    with pytest.raises(ValueError, match="not among the rows"):
        builder.as_dataset("train", read_config=config)


def test_input_pipelines_share_the_rows_even_when_shuffled(builder):
    shares = [
        xs(shuffled(builder, input_context=tf.distribute.InputContext(3, i))) for i in range(3)
    ]
    expected = [TRAIN_ORDER[:7], TRAIN_ORDER[7:14], TRAIN_ORDER[14:]]
    assert list(map(sorted, shares)) == list(map(sorted, expected))


def test_ids_and_repetition(builder):
    config = tfds.ReadConfig(add_tfds_id=True, repeat_filenames=True)
    dataset = builder.as_dataset("train[4:6]", read_config=config).take(3)
    names = builder.info.splits["train"].filenames
    ids = [f"train/{names[0]}__4", f"train/{names[1]}__0", f"train/{names[0]}__4"]
    assert [each["tfds_id"].decode() for each in tfds.as_numpy(dataset)] == ids


@pytest.mark.parametrize("device", ["/cpu:0", "/gpu:0"])
def test_a_graph_with_a_session(builder, device):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        with tf.device(device):
            dataset = builder.as_dataset("train")
            batches = builder.as_dataset("train", batch_size=20, shuffle_files=True)
            whole = builder.as_dataset("train", batch_size=-1, in_memory=True)
        example = dataset.make_one_shot_iterator().get_next()
        assert [session.run(example)["x"] for _ in range(20)] == TRAIN_ORDER
        with pytest.raises(tf.errors.OutOfRangeError):
            session.run(example)
        iterator = batches.make_initializable_iterator()
        session.run(iterator.initializer)
        assert sorted(session.run(iterator.get_next())["x"]) == list(range(20))
        assert tfds.as_numpy(whole)["x"].tolist() == xs(dataset) == TRAIN_ORDER


def test_nested_sequences_and_options_in_a_graph(tmp_path):
    rows = [[[1], []], [], [[2, 3]]]
    nested = tfds.features.Sequence(tfds.features.Sequence(np.int32))
    builder = built(tmp_path, {"x": nested}, [{"x": row} for row in rows])
    options = tf.data.Options()
    options.experimental_slack = True
    with tf.Graph().as_default():
        dataset = builder.as_dataset("train", read_config=tfds.ReadConfig(options=options))
        assert dataset.options().experimental_slack
        assert [plain(each["x"]) for each in tfds.as_numpy(dataset)] == rows
        assert [plain(each["x"]) for each in tfds.as_numpy(dataset.batch(3))] == [rows]


def test_a_dataset_can_be_made_inside_a_function(builder, caplog):
    @tf.function
    def total():
        return builder.as_dataset("train").reduce(np.int64(0), lambda sum, each: sum + each["x"])

    assert total() == 190 and "AutoGraph" not in caplog.text


def test_eager_mode_under_a_device(builder):
    with tf.device("/cpu:0"):
        assert xs(builder.as_dataset("train")) == TRAIN_ORDER


def test_a_source_serves_a_resumable_loader(builder):
    source = builder.as_source("train[3:]")
    assert isinstance(source, tl.TFXIO) and set(builder.as_source()) == {"train", "test"}
    loader = tl.Loader(source, 4, shuffle=True, framework="numpy")
    batches = iter(loader)
    seen = next(batches)["x"].tolist()
    resumed = tl.Loader(builder.as_source("train[3:]"), 4, shuffle=True, framework="numpy")
    resumed.load_state_dict(loader.state_dict())
    seen += [x for batch in resumed for x in batch["x"].tolist()]
    assert sorted(seen) == sorted(TRAIN_ORDER[3:])
    other = tl.Loader(builder.as_source("train[:-3]"), 4, shuffle=True, framework="numpy")
    with pytest.raises(tl.Error):
        other.load_state_dict(loader.state_dict())


def test_swapped_splits_are_noticed(tmp_path):
    folder = prepared(Numbers(data_dir=tmp_path)).data_path
    shutil.rmtree(folder / "train")
    shutil.copytree(folder / "test", folder / "train")
    with pytest.raises(tl.Error, match="does not hold the shards"):
        tfds.load("numbers", data_dir=tmp_path, split="train")


def test_a_parsed_expression_is_a_split(builder):
    assert stored(builder, tfds.core.ReadInstruction.from_spec("train[:2]")) == [6, 16]


@pytest.mark.parametrize(
    "wrong", [{"options": "fast"}, {"experimental_interleave_sort_fn": list.reverse}]
)
def test_a_wrong_read_config_is_named(builder, wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        builder.as_dataset("train", read_config=tfds.ReadConfig(**wrong))


def test_a_lost_split_can_be_built_again(tmp_path):
    builder = prepared(Numbers(data_dir=tmp_path))
    (builder.data_path / "train").rename(tmp_path / "moved")
    with pytest.raises(FileNotFoundError, match="build it again"):
        builder.as_source("train")
    assert stored(prepared(builder, download_mode="reuse_cache_if_exists")) == TRAIN_ORDER
