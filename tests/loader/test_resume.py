import itertools
import json
import subprocess
import sys

import numpy as np
import pytest

import tfxio_lite as tl
from tests.loader.sources import decoded_rows, flat, global_batches, ids, loader, source_with

SIZES = [4, 0, 7, 4, 4, 1] * 6 + [3]


def through_json(state):
    return json.loads(json.dumps(state))


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"drop_remainder": True},
        {"shard": (4, 5)},
        {"bucket_by": "words", "pad": {"words": tl.Pad(multiple=2)}},
        {"pad": {"words": tl.Pad(3, overflow="drop")}},
    ],
)
def test_every_position_resumes_exactly(shuffle, options):
    source = source_with(SIZES, words=[[1] * (row % 5) for row in range(sum(SIZES))])

    def new():
        return loader(source, 6, shuffle=shuffle, num_epochs=2, num_threads=0, **options)

    first = new()
    states, whole = [first.state_dict()], []
    for batch in first:
        whole += ids([batch])
        states.append(first.state_dict())
    assert first.state_dict() == states[-1]
    for consumed, state in enumerate(states):
        resumed, sought = new(), new()
        resumed.load_state_dict(through_json(state))
        sought.seek(consumed)
        assert resumed.state_dict() == sought.state_dict() == state
        assert ids(resumed) == whole[consumed:]


def test_at_the_end_nothing_remains_and_the_next_pass_starts_again():
    batches = loader(source_with([5]), 2)
    with pytest.raises(ValueError, match=r"seek\(4\) is past the end.* 3 batches.*set_epoch"):
        batches.seek(4)
    batches.seek(3)
    assert ids(batches) == []
    assert ids(batches) == [[0, 1], [2, 3], [4]]


def test_a_finished_run_can_be_given_more_epochs():
    source = source_with(SIZES)
    short, long = (loader(source, 6, shuffle=True, num_epochs=count) for count in (1, None))
    done = ids(short)
    whole = ids(itertools.islice(long, 50))
    long.load_state_dict(short.state_dict())
    assert done + ids(itertools.islice(long, 50 - len(done))) == whole


def test_the_state_counts_what_was_consumed_and_is_small():
    batches = loader(source_with([10] * 300), 5, shuffle=True, num_threads=4)
    iterator = iter(batches)
    for _ in range(3):
        next(iterator)
    assert batches.state_dict()["step"] == 3
    assert len(json.dumps(batches.state_dict())) < 400


@pytest.mark.parametrize("shuffle", [False, True])
def test_resuming_does_not_read_the_epoch_again(shuffle):
    source = source_with([50] * 200)
    batches = loader(source, 50, shuffle=shuffle)
    batches.seek(195)
    assert len(ids(batches)) == 5
    assert decoded_rows(source) <= 25 * 50


@pytest.mark.parametrize("before, after", [(1, 4), (4, 2), (6, 3)])
def test_a_shuffled_run_resumes_on_another_number_of_workers(before, after):
    source = source_with(SIZES)
    whole = global_batches(source, 12, 1, shuffle=True)
    for step in range(len(whole)):
        last_worker = loader(source, 12 // before, shuffle=True, shard=(before - 1, before))
        assert len(list(itertools.islice(last_worker, step))) == step
        rest = []
        for worker in range(after):
            resumed = loader(source, 12 // after, shuffle=True, shard=(worker, after))
            resumed.load_state_dict(last_worker.state_dict())
            rest.append(ids(resumed))
        joined = [flat(filter(None, parts)) for parts in itertools.zip_longest(*rest)]
        assert joined == whole[step:]


def test_set_epoch_keeps_a_place_that_was_loaded_in_that_epoch():
    source = source_with(SIZES)
    first, resumed = (loader(source, 6, shuffle=True) for _ in range(2))
    first.set_epoch(3)
    whole = ids(first)
    first.seek(2)
    resumed.load_state_dict(first.state_dict())
    resumed.set_epoch(3)
    assert ids(resumed) == whole[2:]
    resumed.set_epoch(4)
    assert ids(resumed) != whole and sorted(flat(ids(resumed))) == sorted(flat(whole))


@pytest.mark.parametrize(
    "saved_with, loaded_with, difference",
    [
        ({"shuffle": True}, {"shuffle": True, "seed": 5}, "seed was 0 and is now 5"),
        ({"shuffle": True}, {}, "shuffle was True"),
        ({"shuffle": True}, {"shuffle": True, "shard": (0, 2)}, "global_batch_size was 6"),
        ({}, {"shard": (0, 2)}, "workers was 1 and is now 2"),
        ({}, {"drop_remainder": True}, "drop_remainder was False"),
    ],
)
def test_other_settings_are_refused(saved_with, loaded_with, difference):
    state = loader(source_with(SIZES), 6, **saved_with).state_dict()
    with pytest.raises(ValueError, match=f"other settings.*{difference}"):
        loader(source_with(SIZES), 6, **loaded_with).load_state_dict(state)


@pytest.mark.parametrize(
    "other, difference",
    [
        (source_with([4, 5]), "rows was 8 and is now 9"),
        (source_with([4, 4], first_id=1), "fingerprint"),
        (source_with([3, 5]), "fingerprint"),
    ],
)
def test_other_data_is_refused(other, difference):
    with pytest.raises(ValueError, match=f"other data.*{difference}"):
        loader(other, 2).load_state_dict(loader(source_with([4, 4]), 2).state_dict())


@pytest.mark.parametrize(
    "change, message",
    [
        ({"version": 3}, "Upgrade"),
        ({"version": 2}, "not a loader state"),
        ({"step": -1}, "not a loader state"),
        ({"step": "1"}, "not a loader state"),
        ({"settings": None}, "not a loader state"),
        ({"step": 4}, "outside an epoch"),
    ],
)
def test_a_malformed_state_is_refused(change, message):
    batches = loader(source_with([8]), 2)
    with pytest.raises(tl.Error, match=message):
        batches.load_state_dict(batches.state_dict() | change)


def test_a_new_process_resumes_on_a_moved_dataset(tmp_path):
    tl.write_batches(tmp_path / "a", [{"id": np.arange(500)}], rows_per_shard=20)
    batches = loader(tl.open_dataset(tmp_path / "a"), 16, shuffle=True)
    iterator = iter(batches)
    for _ in range(7):
        next(iterator)
    state, rest = json.dumps(batches.state_dict()), ids(iterator)
    (tmp_path / "a").rename(tmp_path / "b")
    program = """if True:
        import json, sys, tfxio_lite as tl
        source = tl.open_dataset(sys.argv[1])
        loader = tl.Loader(source, 16, True, framework="numpy", shuffle_buffer_size=2)
        loader.load_state_dict(json.loads(sys.argv[2]))
        print([batch["id"].tolist() for batch in loader])"""
    command = [sys.executable, "-c", program, tmp_path / "b", state]
    assert json.loads(subprocess.check_output(command, timeout=120)) == rest
