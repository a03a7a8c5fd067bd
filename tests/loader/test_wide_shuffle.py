"""Version 2 of the shuffle, which many workers use, and how it lives beside version 1."""

import numpy as np
import pytest

import tfxio_lite as tl
from tests.loader.sources import decoded_rows, flat, global_batches, ids, loader, source_with
from tfxio_lite.loader.order import Order, Windows, shuffle_version_for
from tfxio_lite.sources.contract import Fragment

SIZES = [5, 9, 0, 7] * 15


def shuffled(source, batch_size=8, shard=(3, 8), **settings):
    return loader(source, batch_size, shuffle=True, shard=shard, num_threads=0, **settings)


def fragments_of(count, rows=4096, size=4 << 20):
    return [Fragment("file", 0, rows, size, 0)] * count


@pytest.mark.parametrize("groups", [12, 25, 26, 60, 104, 245])
def test_each_of_eight_workers_sees_most_of_ten_sorted_classes(groups):
    source, classes = source_with([512] * groups), []
    for worker in range(8):
        batches = shuffled(source, 256, (worker, 8))
        classes += [len(np.unique(batch["id"] * 10 // len(source))) for batch in batches]
    assert np.mean(classes) >= 7
    if groups >= 104:
        assert decoded_rows(source) <= 1.1 * len(source)


@pytest.mark.parametrize("groups", [25, 100, 207, 1000, 10_000])
def test_a_worker_holds_few_row_groups_however_many_there_are(groups):
    windows = Windows(fragments_of(groups), Order(256, True, worker=5, workers=8, version=2))
    order = windows.fragment_order(0)
    assert max(len(windows.spans(order, window)) for window in range(windows.count)) <= 28


@pytest.mark.parametrize(
    ("order", "fragments", "version"),
    [
        (Order(8, True, workers=8), fragments_of(100), 2),
        (Order(8, True, workers=7), fragments_of(100), 1),
        (Order(7, True, workers=8), fragments_of(100), 1),
        (Order(8, False, workers=8), fragments_of(100), 1),
        (Order(8, True, workers=8), fragments_of(100, rows=100), 1),
        (Order(8, True, workers=8), fragments_of(100, size=128 << 20), 1),
        (Order(8, True, workers=8), [], 1),
    ],
)
def test_the_order_changes_only_where_it_mixes_better(order, fragments, version):
    assert shuffle_version_for(fragments, order, None) == version


@pytest.mark.parametrize("version", [1, 2])
def test_in_one_version_global_batches_do_not_depend_on_the_workers(version):
    source, options = source_with(SIZES), {"shuffle": True, "shuffle_version": version}
    alone = global_batches(source, 72, 1, num_threads=0, **options)
    assert sorted(flat(alone)) == list(range(sum(SIZES)))
    for workers in (3, 8, 9):
        assert global_batches(source, 72, workers, num_threads=0, **options) == alone


@pytest.mark.parametrize(("before", "after", "version"), [(8, 1, 2), (8, 4, 2), (2, 8, 1)])
def test_a_state_keeps_its_order_on_another_number_of_workers(before, after, version):
    source = source_with(SIZES)
    whole = global_batches(source, 64, before, shuffle=True, num_epochs=2, num_threads=0)
    first = shuffled(source, 64 // before, (0, before), num_epochs=2)
    next(iter(first))
    shares = []
    for worker in range(after):
        resumed = shuffled(source, 64 // after, (worker, after), num_epochs=2)
        resumed.load_state_dict(first.state_dict())
        shares.append(ids(resumed))
        resumed.set_epoch(5)
        assert resumed.state_dict()["version"] == version
    assert [*map(flat, zip(*shares, strict=True))] == whole[1:]


def test_a_named_version_must_be_the_states():
    source = source_with(SIZES)
    with pytest.raises(tl.Error, match="shuffle_version was 2 and is now 1"):
        shuffled(source, shuffle_version=1).load_state_dict(shuffled(source).state_dict())
    with pytest.raises(tl.Error, match="shuffle_version must be"):
        shuffled(source, shuffle_version=3)


def test_seek_asks_for_the_version_where_the_default_is_not_the_first():
    source = source_with(SIZES)
    with pytest.warns(UserWarning, match="shuffle_version"):
        shuffled(source).seek(2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("version", [1, 2])
def test_seek_goes_on_in_the_named_version(version):
    named = shuffled(source_with(SIZES), shuffle_version=version)
    whole = ids(named)
    named.seek(2)
    assert ids(named) == whole[2:]
