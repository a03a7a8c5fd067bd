"""A NumPy batch is the user's own, also where it is the very memory that was decoded."""

import functools
import gc
import sys

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.kernels.declaring import kernel_mode

ROWS = 8192
COLUMNS = {
    "id": np.arange(ROWS),
    "vector": np.arange(ROWS * 16, dtype=np.float32).reshape(ROWS, 16),
    "lists": pa.array([[row] * (row % 3) for row in range(ROWS)]),
    "words": pa.array([[b"word%d" % (row % 50)] * (row % 4) for row in range(ROWS)]),
}
KEPT = np.ones(ROWS, np.int64)


def kept_tensors():
    import tensorflow as tf

    ones = functools.cache(lambda rows: tf.ones([rows, 256], tf.int8))
    return lambda batch: {"one": ones(len(batch["id"]))}


VIEWS = {
    "stored": lambda source: source,
    "slice": lambda source: source[100:],
    "rename": lambda source: source.rename({"vector": "other"}),
    "concat": lambda source: tl.concat_sources([source, source]),
    "map": lambda source: source.map(lambda b: {"twin": b["id"], "one": KEPT[: len(b["id"])]}),
    "map to a kept tensor": lambda source: source.map(kept_tensors()),
    "memory": lambda source: tl.open_dataset(source.take(range(ROWS))),
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own") / "day=7"
    table = pa.table(
        {**COLUMNS, "vector": pa.FixedShapeTensorArray.from_numpy_ndarray(COLUMNS["vector"])}
    )
    tl.write_batches(folder, [table])
    return tl.open_dataset(folder)


def arrays_of(batch):
    for value in batch.values():
        if isinstance(value, np.ndarray):
            yield value
        else:
            yield from (value.values, getattr(value, "row_splits", getattr(value, "indices", None)))


@pytest.mark.parametrize("view", VIEWS)
def test_changing_an_array_changes_no_other_and_no_later_epoch(source, view):
    loader = tl.Loader(VIEWS[view](source), ROWS, num_epochs=3, framework="numpy")
    with kernel_mode("never"):
        expected = [[array.tolist() for array in arrays_of(batch)] for batch in loader]
    with kernel_mode("always"):
        for batch, lists in zip(loader, expected, strict=True):
            for array, values in zip(arrays_of(batch), lists, strict=True):
                assert array.tolist() == values
                array.fill(0)


def test_arrays_and_words_outlive_their_loader(source):
    with kernel_mode("always"):
        (batch,) = tl.Loader(source, ROWS, framework="numpy")
        gc.collect()
        list(tl.Loader(source[1:], ROWS, framework="numpy"))  # It would reuse freed memory.
    np.testing.assert_array_equal(batch["vector"], COLUMNS["vector"])
    words = batch.pop("words").values
    assert words.tolist() == COLUMNS["words"].flatten().to_pylist()
    word = words[0]
    uses, references = sum(other is word for other in words), sys.getrefcount(word)
    del words
    assert uses > 1 and sys.getrefcount(word) == references - uses
