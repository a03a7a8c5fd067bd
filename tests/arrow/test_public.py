"""`tfxio_lite.arrow`, alone and against tfx-bsl."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.conversion.shortcuts import null_row_over_values
from tfxio_lite import arrow
from tfxio_lite.arrow import ColumnPath
from tfxio_lite.errors import UnsupportedError


def theirs(module):
    return pytest.importorskip(f"tfx_bsl.arrow.{module}", reason="tfx-bsl is not installed")


def batches_of(*columns):
    return [pa.record_batch(column) for column in columns]


def describe(path_type):
    path = path_type(["a", "b.c"]).child("d")
    derived = [path.parent(), path.prefix(1), path.suffix(1), path_type.from_proto(path.to_proto())]
    ordered = sorted({path, path_type("b"), path_type([]), *derived})
    return [(p.steps(), str(p), repr(p), len(p), p.initial_step() if p else None) for p in ordered]


def test_column_paths():
    path = ColumnPath(["a", "b"])
    assert pickle.loads(pickle.dumps(path)) == path == ColumnPath("a").child("b")
    assert ColumnPath("a.b") != path != "a.b"
    assert ColumnPath("a") < path <= path < ColumnPath("b")
    for refused in (ColumnPath([]).parent, ColumnPath([]).initial_step, lambda: ColumnPath(b"a")):
        with pytest.raises(ValueError, match="ColumnPath"):
            refused()


def test_column_paths_agree_with_tfx_bsl():
    assert describe(ColumnPath) == describe(theirs("path").ColumnPath)


def test_type_predicates():
    lists = [kind(pa.int8()) for kind in (pa.list_, pa.large_list, pa.list_view)]
    strings = [pa.string(), pa.large_binary(), pa.string_view(), pa.binary(3)]
    every = [*lists, *strings, pa.null(), pa.int8(), pa.map_(pa.int8(), pa.int8()), pa.struct([])]
    assert list(filter(arrow.is_list_like, every)) == lists
    assert list(filter(arrow.is_binary_like, every)) == strings


def test_values_under_a_null_row_are_not_counted():
    column = pa.chunked_array([null_row_over_values()[1:], null_row_over_values()[:1]])
    assert arrow.ListLengthsFromListArray(column).to_pylist() == [0, 2, 2]
    values, rows = arrow.flatten_nested(column, return_parent_indices=True)
    assert (values.to_pylist(), rows.tolist()) == ([5, 6, 1, 2], [1, 1, 2, 2])
    assert arrow.flatten_nested(column)[1] is None
    with pytest.raises(UnsupportedError, match="not int64"):
        arrow.ListLengthsFromListArray(values)


ARRAYS = [
    pa.array([[9], [1, None], None, [], [2]])[1:],
    pa.array([[[1.5], None], None, [[], [2.5, 3]]], pa.large_list(pa.list_(pa.float32()))),
    pa.array([[True], [False]]),
    pa.array([[], None]),
    pa.array([], pa.list_(pa.uint8())),
    pa.array(["z", "\u00e9", None, ""])[1:],
    pa.array([2**64 - 1, None], pa.uint64()),
    pa.array([-1, 2], pa.int8()),
    pa.array([True, None]),
    pa.nulls(2),
]


@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: str(array.type))
def test_arrays_agree_with_tfx_bsl(array):
    arrays, tables = theirs("array_util"), theirs("table_util")
    (values, rows), expected = arrow.flatten_nested(array, True), arrays.flatten_nested(array, True)
    assert (values, rows.tolist()) == (expected[0], expected[1].tolist())
    if arrays.is_list_like(array.type) or pa.types.is_string(array.type):
        assert arrow.ListLengthsFromListArray(array) == arrays.ListLengthsFromListArray(array)
    batch = pa.record_batch({"x": array})
    canonical = arrow.CanonicalizeRecordBatch(batch)
    canonical.validate(full=True)
    assert canonical == tables.CanonicalizeRecordBatch(batch)


def test_canonical_form_of_dictionaries_views_and_fixed_lists():
    batch = pa.record_batch(
        {
            "d": pa.array(["a", None]).dictionary_encode(),
            "v": pa.array([None, "b"], pa.string_view()),
            "f": pa.array([None, [1]], pa.list_(pa.int8(), 1)),
        }
    )
    canonical = arrow.CanonicalizeRecordBatch(batch)
    assert canonical.to_pydict() == {"d": [[b"a"], None], "v": [None, [b"b"]], "f": [None, [1]]}
    assert canonical["f"].type == pa.large_list(pa.int64())
    assert arrow.CanonicalizeRecordBatch(batch.select([])).num_rows == 2
    with pytest.raises(UnsupportedError, match="'t' holds timestamp"):
        arrow.CanonicalizeRecordBatch(pa.record_batch({"t": pa.array([1], pa.timestamp("s"))}))


NO_COLUMNS = pa.record_batch({"x": [1, 2]}).select([])


@pytest.mark.parametrize(
    "batches",
    [
        [],
        batches_of({"x": [[1]]}, {"x": null_row_over_values().cast(pa.list_(pa.int64()))[1:]}),
        batches_of({"z": [[1]], "b": [1]}, {"a": ["x"], "z": [None]}),
        batches_of({"x": [None]}, {"x": [[]]}, {"x": [[1]]}),
        batches_of({"s": [[{"q": 1, "b": []}]]}, {"s": [[{"a": "x", "b": [2]}, None]]}),
        batches_of({"s": [{"a": 1, "b": 2}]}, {"s": [{"b": 3, "a": 4}]}),
        [NO_COLUMNS, NO_COLUMNS],
        [NO_COLUMNS, pa.record_batch({"x": [1]})],
    ],
)
def test_merging_agrees_with_tfx_bsl(batches):
    merged = arrow.MergeRecordBatches(batches)
    assert merged.num_rows == sum(map(len, batches))
    assert merged == theirs("table_util").MergeRecordBatches(batches)


def test_merging_never_changes_a_type_or_a_shape():
    with pytest.raises(RuntimeError, match="int64 vs double"):
        arrow.MergeRecordBatches(batches_of({"x": [2**53 + 1]}, {"x": [0.5]}))
    wide, tall = (tl.to_arrow({"x": np.ones(shape)}) for shape in [(1, 2, 3), (1, 3, 2)])
    with pytest.raises(UnsupportedError, match="'x' holds tensors of different specs"):
        arrow.MergeRecordBatches([wide, tall])
    assert tl.from_arrow(arrow.MergeRecordBatches([tall, tall]), "numpy")["x"].shape == (2, 3, 2)
    assert arrow.MergeRecordBatches([wide[:0], wide[:0]]) == wide[:0]
