import hashlib

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests.loader.sources import decoded_rows, flat, global_batches, ids, loader, source_with
from tfxio_lite.sources.permutation import permutation, random_words

fragment_sizes = st.lists(st.integers(0, 12), max_size=45)


def test_random_words_are_splitmix64_of_a_hashed_key():
    state = int.from_bytes(hashlib.blake2b(b"7/x", digest_size=8).digest(), "little")
    expected = []
    for _ in range(5):
        state = word = (state + 0x9E3779B97F4A7C15) % 2**64
        word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
        expected.append(word ^ word >> 31)
    assert random_words(5, 7, "x").tolist() == expected


def test_every_permutation_is_about_equally_likely():
    _, counts = np.unique([permutation(4, key) for key in range(4800)], axis=0, return_counts=True)
    assert len(counts) == 24
    assert counts.min() > 150 and counts.max() < 250


@settings(max_examples=150)
@given(fragment_sizes, st.integers(1, 7), st.integers(1, 9), st.booleans())
def test_shares_are_disjoint_complete_and_even(sizes, batch_size, workers, shuffle):
    source = source_with(sizes)
    loaders = [
        loader(source, batch_size, shuffle=shuffle, shard=(worker, workers), num_threads=0)
        for worker in range(workers)
    ]
    shares = [ids(each) for each in loaders]
    rows = flat(map(flat, shares))
    assert (sorted(rows) if shuffle else rows) == list(range(sum(sizes)))
    size, extra = divmod(sum(sizes), workers)
    assert [len(flat(share)) for share in shares] == [size + (w < extra) for w in range(workers)]
    assert [len(share) for share in shares] == [len(each) for each in loaders]
    assert all(len(batch) == batch_size for share in shares for batch in share[:-1])


@settings(max_examples=60)
@given(fragment_sizes, st.booleans(), st.booleans())
def test_global_batches_do_not_depend_on_the_workers(sizes, drop_remainder, bucket):
    lists = [[0] * (row * 7 % 11) for row in range(sum(sizes))]
    source = source_with(sizes, words=pa.array(lists, pa.list_(pa.int64())))
    options = {"shuffle": True, "drop_remainder": drop_remainder, "num_threads": 0}
    options["bucket_by"] = "words" if bucket else None
    alone = global_batches(source, 12, 1, **options)
    for workers in (2, 3, 4, 12):
        assert global_batches(source, 12, workers, **options) == alone


@pytest.mark.parametrize("shuffle", [False, True])
def test_drop_remainder_gives_every_worker_the_same_full_batches(shuffle):
    source = source_with([9, 0, 20, 21])
    shares = [
        ids(loader(source, 3, shuffle=shuffle, shard=(worker, 8), drop_remainder=True))
        for worker in range(8)
    ]
    assert {tuple(map(len, share)) for share in shares} == {(3, 3)}
    assert len(set(flat(map(flat, shares)))) == 48


def test_fifty_rows_over_eight_workers():
    source = source_with([50])
    sizes = [len(flat(ids(loader(source, 4, shard=(worker, 8))))) for worker in range(8)]
    assert sizes == [7, 7, 6, 6, 6, 6, 6, 6]


def test_the_order_depends_on_seed_and_epoch_and_not_on_threads():
    source = source_with([10] * 40)

    def order(seed=0, epoch=0, **options):
        shuffled = loader(source, 16, shuffle=True, seed=seed, **options)
        shuffled.set_epoch(epoch)
        return tuple(flat(ids(shuffled)))

    assert order(num_threads=0) == order(num_threads=1) == order(num_threads=7)
    assert len({order(seed, epoch) for seed in range(3) for epoch in range(3)}) == 9
    assert order(num_epochs=2) == order() + order(epoch=1)


def test_data_within_the_buffer_is_shuffled_as_a_whole():
    source = source_with([2] * 8)
    firsts = [
        frozenset(ids(tl.Loader(source, 8, True, seed, framework="numpy"))[0]) for seed in range(60)
    ]
    assert any({0, 1} <= first for first in firsts) and any(not {0, 1} & first for first in firsts)


@pytest.mark.parametrize("sizes", [[64] * 100, [64] * 21, [5, 300, 7, 64, 1] * 12])
@pytest.mark.parametrize("shuffle", [False, True])
def test_each_fragment_is_decoded_about_once(sizes, shuffle):
    source = source_with(sizes)
    assert len(flat(ids(loader(source, 24, shuffle=shuffle)))) == sum(sizes)
    assert decoded_rows(source) <= sum(sizes) * 1.05


@pytest.fixture(scope="module")
def million_sizes():
    """The row groups that the writer gives a million rows of 1 kB."""
    return [4096] * 244 + [576]


def test_sorted_classes_mix(million_sizes):
    batches = loader(source_with(million_sizes), 1024, shuffle=True, shuffle_buffer_size=10_000)
    assert np.mean([len(np.unique(batch["id"] // 100_000)) for batch in batches]) > 7


@pytest.mark.parametrize("workers", [2, 4, 8])
def test_workers_together_decode_little_more_than_one(million_sizes, workers):
    source = source_with(million_sizes)
    for worker in range(workers):
        options = {"shuffle": True, "shard": (worker, workers), "shuffle_buffer_size": 10_000}
        rows = sum(len(batch["id"]) for batch in loader(source, 1024 // workers, **options))
        assert rows == 1_000_000 // workers
    assert decoded_rows(source) <= 1_100_000


@pytest.mark.slow
@pytest.mark.promise
def test_a_million_stored_rows_of_one_kilobyte_mix(tmp_path):
    batches = (
        {"label": np.full(10_000, part // 10), "payload": np.zeros((10_000, 1000), np.uint8)}
        for part in range(100)
    )
    tl.write_batches(tmp_path, batches)
    shuffled = tl.Loader(tl.open_dataset(tmp_path), 1024, shuffle=True, framework="numpy")
    assert np.mean([len(np.unique(batch["label"])) for batch in shuffled]) >= 5


@pytest.mark.parametrize(
    "settings",
    [
        {"batch_size": 0},
        {"batch_size": 2.0},
        {"shard": (2, 2)},
        {"shard": 1},
        {"seed": None},
        {"num_epochs": -1},
        {"framework": "tensorflow"},
    ],
)
def test_bad_settings_are_refused_by_name(settings):
    with pytest.raises(tl.Error, match=f"(?i){next(iter(settings))}"):
        tl.Loader(source_with([3]), **{"batch_size": 1, "framework": "numpy", **settings})


def test_a_path_is_not_a_source():
    with pytest.raises(TypeError, match="open_dataset"):
        tl.Loader("data/train", 1)
