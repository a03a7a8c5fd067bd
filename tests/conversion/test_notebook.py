import datetime
import decimal
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfxio_lite as tl
from tests.conversion.shortcuts import sparse_array
from tests.strategies import assert_same_value
from tfxio_lite.errors import ArgumentError, DataError, UnknownNameError


def test_results_are_the_frameworks_own_types():
    tensors = {
        "dense": tf.ones([2, 3]),
        "nested": {"ragged": tf.ragged.constant([["a"], []])},
        "sparse": tf.SparseTensor([[1, 7]], [1], [2, 9]),
    }
    batch = tl.to_arrow(tensors)
    assert batch.schema.names == ["dense", "nested/ragged", "sparse$values", "sparse$index0"]
    for framework, kinds in {
        "tf": (tf.Tensor, tf.RaggedTensor, tf.SparseTensor),
        "numpy": (np.ndarray, tl.RaggedArray, tl.SparseArray),
    }.items():
        back = tl.from_arrow(batch, framework)
        assert_same_value(back, tensors)
        assert all(
            map(isinstance, (back["dense"], back["nested"]["ragged"], back["sparse"]), kinds)
        )


def test_columns_that_do_not_describe_themselves():
    batch = pa.record_batch(
        {
            "whole": [1, 2],
            "holes": [None, 2**53 + 1],
            "lists": [[1.5], None],
            "fixed": pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)),
            "struct": [{"a": 1}, None],
            "map": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int64())),
            "day": [datetime.date(1970, 1, 3)] * 2,
            "time": pa.array([5, 6], pa.timestamp("ms")),
            "price": [decimal.Decimal("1.50")] * 2,
        }
    )
    first_row_only = np.array([0, 1, 1])
    expected = {
        "whole": np.array([1, 2]),
        "holes": sparse_array([[1, 0]], [2**53 + 1], [2, 1]),
        "lists": tl.RaggedArray(np.array([1.5]), first_row_only),
        "fixed": np.array([[1, 2], [3, 4]], np.int8),
        "struct.a": tl.RaggedArray(np.array([1]), first_row_only),
        "map.key": tl.RaggedArray(np.array([b"k"], object), first_row_only),
        "map.value": tl.RaggedArray(np.array([1]), first_row_only),
        "day": np.array([2, 2], np.int32),
        "time": np.array([5, 6]),
        "price": np.array([b"1.50"] * 2, object),
    }
    assert_same_value(tl.from_arrow(batch, "numpy"), expected)


def test_a_batch_may_be_edited_as_arrow():
    batch = tl.to_arrow({"a": np.ones((3, 2, 2), bool), "s": sparse_array([[2, 1]], [5], [3, 2])})
    table = pa.Table.from_batches([batch]).append_column("id", [[7, 8, 9]])
    edited = table.filter([False, True, True]).sort_by([("id", "descending")])
    expected = {
        "a": np.ones((2, 2, 2), bool),
        "s": sparse_array([[0, 1]], [5], [2, 2]),
        "id": np.array([9, 8]),
    }
    assert_same_value(tl.from_arrow(edited, "numpy"), expected)
    renamed = edited.select(["a"]).rename_columns(["b"])
    assert_same_value(tl.from_arrow(renamed, "numpy"), {"b": expected["a"]})
    with pytest.raises(UnknownNameError, match=r"tensor 's'.*'s\$index0'"):
        tl.from_arrow(table.drop_columns("s$index0"))


def test_inputs_with_no_tensor_form():
    with pytest.raises(DataError, match="'x' holds month_day_nano_interval.*Drop it"):
        tl.from_arrow(pa.record_batch({"x": pa.nulls(1, pa.month_day_nano_interval())}))
    with pytest.raises(DataError, match="two columns are named 'x'"):
        tl.from_arrow(pa.record_batch([[1], [2]], names=["x", "x"]))
    with pytest.raises(ArgumentError, match="RecordBatch or Table"):
        tl.from_arrow({"x": [1]})
    with pytest.raises(ArgumentError, match="a dict keyed by tensor name"):
        tl.to_arrow(np.ones(2))
    with pytest.raises(DataError, match="tensor 'x': it is a scalar"):
        tl.to_arrow({"x": 1})


def test_parquet_to_numpy_imports_nothing_heavy(tmp_path):
    tensors = {"n": np.ones((2, 2), bool), "words": [["a"], []], "maybe": ["a", None]}
    table = pa.table(tl.to_arrow(tensors)).append_column("text", [["a", None]])
    pq.write_table(table, tmp_path / "x.parquet")
    script = """
import sys
import tfxio_lite as tl, tfxio_lite.arrow, tfxio_lite.metadata
def loaded(*names): return [name for name in names if name in sys.modules]
heavy = "tensorflow", "tensorflow_metadata", "apache_beam", "pandas", "pyarrow.dataset"
print(loaded(*heavy, "pyarrow.compute"))
import pyarrow.parquet as pq
tensors = tl.from_arrow(pq.ParquetFile(sys.argv[1]).read(), "numpy")
print(tensors["words"].to_list(), tensors["text"].values.tolist(), loaded(*heavy))
"""
    command = [sys.executable, "-c", script, tmp_path / "x.parquet"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output.splitlines() == ["[]", "[[b'a'], []] [b'a'] []"]
