import abc
import itertools
import pickle
import sys
import types

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests import strategies
from tests.loader.sources import as_record_batch, flat, ids, loader, source_with


@settings(max_examples=120)
@given(strategies.batches(nested=True, max_rows=12), st.integers(1, 5), st.booleans())
def test_tensors_equal_those_of_the_record_batches(batch, batch_size, shuffle):
    source = tl.open_dataset(as_record_batch(batch))
    arrow = loader(source, batch_size, shuffle=shuffle, framework="arrow")
    for framework in ("numpy", "tf"):
        tensors = loader(source, batch_size, shuffle=shuffle, framework=framework)
        for got, record_batch in zip(tensors, arrow, strict=True):
            strategies.assert_same_value(got, tl.from_arrow(record_batch, framework))


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_writing_to_a_batch_alters_no_other(framework):
    pytest.importorskip(framework, reason=f"{framework} is not installed")
    source = source_with([6], x=[[1], [2, 3]] * 3)
    seen = []
    for batch in loader(source, 2, num_epochs=2, framework=framework):
        seen.append((batch["id"].tolist(), batch["x"].to_list()))
        batch["id"][:] = batch["x"].values[:] = batch["x"].row_splits[:] = -1
    assert seen == [([row, row + 1], [[1], [2, 3]]) for row in (0, 2, 4)] * 2


def test_jax_keeps_dtypes_or_says_why_not():
    jax = pytest.importorskip("jax", reason="jax is not installed")
    source = source_with([4], x=pa.array([1.5] * 4, pa.float32()))
    (batch,) = loader(source.Project(["x"]), 4, framework="jax")
    assert isinstance(batch["x"], jax.Array) and batch["x"].dtype == np.float32
    with pytest.raises(TypeError, match=r"'id'.*jax_enable_x64"):
        list(loader(source, 4, framework="jax"))


def test_dataloader_processes_give_the_loaders_own_batches(tmp_path):
    torch = pytest.importorskip("torch", reason="torch is not installed")
    tl.write_batches(tmp_path, [{"id": np.arange(100)}], rows_per_shard=8)
    batches = loader(tl.open_dataset(tmp_path), 6, shuffle=True, shard=(1, 2), framework="torch")
    expected = ids(batches)
    batches.set_epoch(1)
    later = ids(batches)
    batches.set_epoch(0)
    batches.seek(2)
    processes = torch.utils.data.DataLoader(
        batches,
        batch_size=None,
        num_workers=2,
        multiprocessing_context="spawn",
        timeout=200,
        persistent_workers=True,
    )
    assert ids(processes) == expected[2:]
    assert ids(processes) == expected
    batches.set_epoch(1)
    assert ids(processes) == later != expected
    assert len(flat(expected)) == 50


def test_a_loader_made_before_torch_is_imported_is_iterable_to_it(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch.utils.data", raising=False)
    batches = pickle.loads(pickle.dumps(loader(source_with([8]), 2)))
    late = types.SimpleNamespace(IterableDataset=abc.ABCMeta("IterableDataset", (), {}))
    monkeypatch.setitem(sys.modules, "torch.utils.data", late)
    assert isinstance(batches, late.IterableDataset)


@pytest.mark.parametrize("received", [1, 3])
def test_a_dataloader_process_resumes_from_its_own_state_in_its_own_turn(received, monkeypatch):
    batches = loader(source_with([7]), 1)
    process = types.SimpleNamespace(id=1, num_workers=2, seed=1, dataset=batches)
    torch_data = types.SimpleNamespace(get_worker_info=lambda: process)
    monkeypatch.setitem(sys.modules, "torch.utils.data", torch_data)
    head = ids(itertools.islice(batches, received))
    batches.load_state_dict(batches.state_dict())
    assert head + ids(batches) == [[1], [3], [5]]


def test_run_end_encoded_rows_shuffle():
    source = source_with([3, 3], x=pa.RunEndEncodedArray.from_arrays([2, 6], [7, 8]))
    (batch,) = loader(source, 6, shuffle=True)
    assert batch["x"].tolist() == [7 if row < 2 else 8 for row in batch["id"]]
