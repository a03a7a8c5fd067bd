"""The order of examples, and the sort that gives it."""

import contextlib
import hashlib
import random

import numpy as np
import pyarrow as pa
import pytest

from tests.datasets.samples import TRAIN_ORDER, Given, Numbers, is_tidy, numbered, prepared, stored
from tfxio_lite import datasets as tfds
from tfxio_lite.datasets.build import encoding, runs, sorting


@pytest.fixture(params=["in memory", "spilled", "merged twice"])
def budget(request, monkeypatch):
    if request.param != "in memory":
        monkeypatch.setattr("tfxio_lite.conversion.examples.buffer._FULL_ROWS", 1)
        monkeypatch.setattr(sorting, "RUN_BYTES", 10_000)
        monkeypatch.setattr(sorting, "_BLOCK_BYTES", 1_000)
        monkeypatch.setattr(sorting, "_STEP_BYTES", 5_000)
    if request.param == "merged twice":
        monkeypatch.setattr(sorting, "MAX_RUNS", 3)


def by_hash(split, keys):
    return sorted(keys, key=lambda key: hashlib.md5(f"{split}{key}".encode()).digest())


def test_the_documented_order(tmp_path):
    assert stored(prepared(Numbers(data_dir=tmp_path))) == TRAIN_ORDER


def test_examples_are_sorted_by_the_md5_of_split_and_key(budget):
    builder = prepared(Given({"other": numbered(range(3000))}))
    assert stored(builder, "other") == by_hash("other", range(3000))
    assert is_tidy(builder)


def test_wide_rows_stay_whole(budget):
    features = {"x": "int64"} | {f"list{n}": tfds.features.Sequence("int64") for n in range(8)}
    pairs = [(x, dict.fromkeys(features, [x] * (x % 3)) | {"x": x}) for x in range(500)]
    rows = prepared(Given({"train": pairs}, features)).as_source("train").take(range(500))
    assert rows["list7"].to_pylist() == [[x] * (x % 3) for x in by_hash("train", range(500))]


def test_every_kind_of_key_hashes_by_its_text():
    keys = [0, "1", b"2", np.int32(3), np.array([4]), np.str_("5"), *range(6, 20)]
    builder = prepared(Given({"train": [(key, {"x": x}) for x, key in enumerate(keys)]}))
    assert stored(builder) == TRAIN_ORDER


def test_disable_shuffling_sorts_by_the_keys_themselves(budget):
    keys = random.Random(0).sample(range(-(2**61), 2**61), 2000)
    splits = {
        "train": numbered(keys),
        "texts": [(key, {"x": x}) for key, x in [("b", 2), ("ab", 1), ("a", 0)]],
    }
    builder = prepared(Given(splits, info={"disable_shuffling": True}))
    assert stored(builder) == sorted(keys)
    assert stored(builder, "texts") == [0, 1, 2]


@pytest.mark.parametrize("disable_shuffling", [False, True])
def test_a_duplicate_key_is_named(budget, disable_shuffling):
    splits = {"train": numbered([*range(1500), 737])}
    builder = Given(splits, info={"disable_shuffling": disable_shuffling})
    with pytest.raises(tfds.errors.DuplicatedKeysError, match="'train'.*same key '737'"):
        prepared(builder)
    assert not builder.data_path.exists()


def test_ignored_duplicates_keep_the_first_example(budget):
    pairs = [(x % 700, {"x": x}) for x in range(2000)]
    builder = prepared(Given({"train": pairs}), ignore_duplicates=True)
    assert stored(builder) == by_hash("train", range(700))
    assert builder.info.splits["train"].statistics.num_examples == 700


def test_hashes_that_begin_alike_are_told_apart():
    digests = [bytes(8) + bytes([n]) * 8 for n in (3, 1, 2)]
    batch = pa.record_batch({"order": pa.array(digests, pa.binary(16))})
    assert sorting.sort_batches([batch])["order"].to_pylist() == sorted(digests)


def test_wide_rows_of_sliced_grids_spill_in_order():
    grids = [[[n, n + 10], [n + 20, n + 30]] for n in range(5)]
    column = pa.array(grids, pa.list_(pa.list_(pa.int64(), 2), 2))
    batch = pa.record_batch({f"grid{n}": column for n in range(9)} | {"order": [0, 0, 3, 1, 2]})
    result = sorting.sort_batches([batch.slice(2)], to_spill=True)
    assert result["grid0"].to_pylist() == [grids[3], grids[4], grids[2]]


def test_the_sort_holds_a_bounded_part_of_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(sorting, "RUN_BYTES", 1 << 20)
    monkeypatch.setattr(sorting, "_STEP_BYTES", 1 << 19)
    monkeypatch.setattr(sorting, "_BLOCK_BYTES", 1 << 14)
    features = tfds.features.FeaturesDict({"x": tfds.features.Tensor(shape=(512,), dtype="int64")})
    encoder = encoding.KeyedEncoder(features, "train", shuffles=True)
    sorter = sorting.Sorter(encoder.schema, str(tmp_path))
    before, peak, rows = pa.total_allocated_bytes(), 0, 0
    for start in range(0, 10_000, 100):  # 40 MB
        list(encoder.feed((key, {"x": np.full(512, key)}) for key in range(start, start + 100)))
        sorter.add(pa.concat_batches(list(encoder.flush())))
        peak = max(peak, pa.total_allocated_bytes() - before)
    for batch in sorter.sorted():
        peak, rows = max(peak, pa.total_allocated_bytes() - before), rows + batch.num_rows
    sorter.close()
    assert rows == 10_000 and 0 < peak < 8 << 20
    assert list(tmp_path.iterdir()) == []


def test_the_spill_shrinks_as_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(sorting, "RUN_BYTES", 1 << 20)
    monkeypatch.setattr(sorting, "_STEP_BYTES", 1 << 18)
    monkeypatch.setattr(sorting, "_BLOCK_BYTES", 1 << 14)
    monkeypatch.setattr(runs, "_SHRINK_BYTES", 1)
    orders = [order.to_bytes(2) for order in random.Random(0).sample(range(4000), 4000)]
    cells = [None if order[1] % 5 == 0 else [order * 20] * (order[1] % 50) for order in orders]
    rows = pa.record_batch({"x": cells, "order": orders})
    sorter = sorting.Sorter(rows.schema, str(tmp_path))
    for start in range(0, 4000, 100):
        sorter.add(rows.slice(start, 100))
    batches, sizes = [], []
    for batch in sorter.sorted():
        batches.append(batch)
        sizes.append(sum(file.stat().st_size for file in tmp_path.glob("*/*")))
    sorter.close()
    assert pa.concat_batches(batches).equals(rows.sort_by("order"))
    assert sizes[0] > 2 << 20 and sizes[len(sizes) // 2] < 0.6 * sizes[0] and sizes[-1] == 0


def test_a_generator_may_refill_one_buffer():
    def refilling():
        example = {"x": np.zeros(1, np.int64)}
        for key in range(20):
            example["x"][0] = key
            yield key, example

    features = {"x": tfds.features.Tensor(shape=(1,), dtype=np.int64)}
    assert stored(prepared(Given({"train": refilling()}, features))) == [[x] for x in TRAIN_ORDER]


def test_merged_batches_do_not_depend_on_which_thread_sorted(monkeypatch, tmp_path):
    monkeypatch.setattr(sorting, "RUN_BYTES", 1)
    monkeypatch.setattr(sorting, "_BLOCK_BYTES", 40_000)
    monkeypatch.setattr(sorting, "_STEP_BYTES", 1)
    cells, random_bytes = (
        pa.array([[1]] * 500, pa.large_list(pa.int64())),
        random.Random(0).randbytes,
    )
    orders = [pa.array([random_bytes(16) for _ in cells], pa.binary(16)) for _ in range(4)]
    batches = [pa.record_batch([cells] * 40 + [each], [*map(str, range(41))]) for each in orders]

    def lengths(is_behind):
        with monkeypatch.context() as patch:
            patch.setattr(sorting.Future, "done", lambda _: not is_behind)
            with contextlib.closing(sorting.Sorter(batches[0].schema, str(tmp_path))) as sorter:
                for batch in batches:
                    sorter.add(batch)
                return [*map(len, sorter.sorted())]

    assert lengths(is_behind=True) == lengths(is_behind=False)
