import numpy as np
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.strategies import DTYPES, assert_same_value, random_array
from tfxio_lite.formats.parquet_dense import DensePage

ROWS = 2048


@pytest.fixture
def short_cuts(monkeypatch):
    """Whether each attempt at the short cut applied."""
    results, decode = [], DensePage.decode

    def watched(self, chunk):
        results.append((array := decode(self, chunk)) is not None)
        return array

    monkeypatch.setattr(DensePage, "decode", watched)
    return results


def round_trip(folder, value, monkeypatch):
    monkeypatch.setattr("tfxio_lite.storage.row_groups._MAX_ROWS", 256)
    tl.write_batches(folder, [{"x": value}])
    source = tl.open_dataset(folder)
    (batch,) = tl.Loader(source, ROWS, framework="numpy", num_threads=0)
    assert_same_value(batch, tl.from_arrow(pq.read_table(folder), "numpy"))
    return batch["x"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_reads_as_pyarrow_reads_it(dtype, tmp_path, monkeypatch):
    value = random_array(np.random.default_rng(0), tl.DenseSpec([], dtype).dtype, (ROWS, 3))
    assert_same_value(round_trip(tmp_path, value, monkeypatch), value)


def test_random_floats_take_the_short_cut(tmp_path, monkeypatch, short_cuts):
    value = np.random.default_rng(0).random((ROWS, 20), np.float32)
    assert_same_value(round_trip(tmp_path, value, monkeypatch), value)
    assert short_cuts == [True] * 7


def test_other_lists_with_as_many_values_do_not(tmp_path, monkeypatch, short_cuts):
    splits = np.arange(ROWS + 1) * 20
    splits[300] -= 1
    value = tl.RaggedArray(np.random.default_rng(0).random(ROWS * 20), splits)
    assert_same_value(round_trip(tmp_path, value, monkeypatch), value)
    assert short_cuts == [False] + [True] * 6
