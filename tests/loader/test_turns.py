"""One process's part of a pass, without the processes."""

import copy
import itertools
import pickle
import sys
import types
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests.loader.sources import flat, ids, loader, source_with
from tfxio_lite.loader import turns


def in_process(batches, number, processes):
    info = types.SimpleNamespace(id=number, num_workers=processes, seed=number, dataset=batches)
    torch_data = types.SimpleNamespace(get_worker_info=lambda: info)
    real = sys.modules.get("torch.utils.data")
    sys.modules["torch.utils.data"] = torch_data
    try:
        return iter(batches)
    finally:
        del sys.modules["torch.utils.data"]
        if real is not None:
            sys.modules["torch.utils.data"] = real


@settings(max_examples=150)
@given(
    sizes=st.lists(st.integers(1, 9), min_size=1, max_size=40),
    batch_size=st.integers(1, 7),
    processes=st.integers(2, 4),
    skipped=st.integers(0, 9),
    large_rows=st.booleans(),
    options=st.fixed_dictionaries(
        {
            "shuffle": st.booleans(),
            "drop_remainder": st.booleans(),
            "shard": st.sampled_from([(0, 1), (0, 2), (2, 3), (5, 8)]),
            "shuffle_version": st.sampled_from([1, 2]),
            "framework": st.sampled_from(["numpy", "arrow"]),
            "bucket_by": st.sampled_from([None, None, "x"]),
            "num_threads": st.sampled_from([0, 2]),
        }
    ),
)
def test_turns_make_up_the_pass(sizes, batch_size, processes, skipped, large_rows, options):
    source = source_with(sizes, x=[[1] * (1 + row % 3) for row in range(sum(sizes))])
    batches = loader(source, batch_size, num_epochs=2, **options)
    batches.set_epoch(3)
    whole = ids(batches)
    skipped = min(skipped, len(whole))
    limits = {"LARGE_ROW_BYTES": 1 if large_rows else 1 << 30, "HELD_BYTES": 3000}
    with mock.patch.multiple(turns, **limits):
        for number in range(processes):
            batches.seek(skipped)
            own = ids(in_process(batches, number, processes))
            assert own == whole[skipped + number :: processes]


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_function_sees_each_row_once_an_epoch(shuffle):
    seen = []

    def note(batch):
        seen.extend(batch["id"].tolist())
        return {"y": batch["id"]}

    batches = loader(source_with([7] * 50).map(note), 4, shuffle=shuffle, num_epochs=2)
    seen.clear()
    rows = [flat(ids(in_process(batches, number, 3))) for number in range(3)]
    assert sorted(seen) == sorted(flat(rows)) == sorted([*range(350)] * 2)


def test_an_endless_pass_is_shared():
    batches = loader(source_with([5]), 2, num_epochs=None)
    assert ids(itertools.islice(in_process(batches, 1, 2), 4)) == [[2, 3], [0, 1], [4], [2, 3]]


@pytest.mark.parametrize("shuffle", [False, True])
def test_an_error_names_the_file_and_row(shuffle):
    source = source_with([4, 4], x=[[1] * (3 if row == 6 else 1) for row in range(8)])
    batches = loader(source, 2, shuffle=shuffle, pad={"x": tl.Pad(2)})
    with pytest.raises(ValueError, match=r"file1.*row 2"):
        [list(in_process(batches, number, 2)) for number in range(2)]


@pytest.mark.parametrize("copied", [copy.copy, lambda each: pickle.loads(pickle.dumps(each))])
def test_an_ordinary_copy_moves_on_its_own(copied):
    batches = loader(source_with([6]), 2)
    batches.seek(2)
    other = copied(batches)
    assert ids(other) == ids(batches) == [[4, 5]]


@pytest.mark.parametrize("whole", [False, True])
def test_packed_documents_are_tokenised_again_only_where_they_are_cut(whole):
    seen = []

    def tokenize(row):
        seen.append(row["id"])
        return {"tokens": [row["id"]] * (1 + row["id"] % 7)}

    packed = source_with([100] * 4).map(tokenize, per_example=True).pack("tokens", 64, whole=whole)
    batches = loader(packed, 2, shuffle=True)
    expected = [batch["tokens"].tolist() for batch in batches]
    seen.clear()
    for number in range(2):
        own = [batch["tokens"].tolist() for batch in in_process(batches, number, 2)]
        assert own == expected[number::2]
    assert 400 <= len(seen) <= 400 + (0 if whole else len(packed))
