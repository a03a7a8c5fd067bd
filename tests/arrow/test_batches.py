"""Buffer access and batch operations, held against Arrow's own view of the rows."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conversion.shortcuts import null_row_over_values
from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import concat_batches, empty_batch, rebatch, with_schema
from tfxio_lite.arrow.gather import take_rows
from tfxio_lite.arrow.ipc import batch_from_bytes, batch_to_bytes
from tfxio_lite.arrow.types import same_meaning

ELEMENTS = {
    pa.int16(): st.integers(-9, 9),
    pa.bool_(): st.booleans(),
    pa.large_binary(): st.binary(max_size=3),
    pa.string_view(): st.text("ab", max_size=14),
    pa.large_list(pa.int8()): st.lists(st.integers(0, 9), max_size=2),
}


@st.composite
def sliced_lists(draw):
    element = draw(st.sampled_from(list(ELEMENTS)))
    items, size = ELEMENTS[element], draw(st.sampled_from([None, None, 2]))
    items = draw(st.sampled_from([items, items, items | st.none()]))
    row = st.lists(items, min_size=size or 0, max_size=size or 3)
    rows = draw(st.lists(draw(st.sampled_from([row, row | st.none()])), min_size=1, max_size=12))
    list_type = draw(st.sampled_from([pa.large_list(element), pa.list_(element, size or -1)]))
    return pa.array(rows, list_type)[draw(st.integers(0, len(rows) - 1)) :]


@settings(max_examples=200)
@given(sliced_lists(), st.data())
def test_parts_and_gathered_rows_match_the_rows(array, data):
    rows = array.to_pylist()
    offsets, values = access.list_parts(array)
    assert offsets.tolist() == np.cumsum([0, *(len(row or ()) for row in rows)]).tolist()
    assert values.to_pylist() == [item for row in rows for item in row or ()]
    assert access.null_mask(array).tolist() == [row is None for row in rows]
    chosen = data.draw(st.lists(st.integers(0, len(rows) - 1), max_size=6))
    taken = take_rows(pa.record_batch({"x": array}), np.array(chosen, np.int64))
    taken.validate(full=True)
    assert (taken["x"].type, taken["x"].to_pylist()) == (array.type, [rows[i] for i in chosen])


def test_values_hidden_by_a_null_stay_hidden():
    batch = pa.record_batch({"x": null_row_over_values()})
    assert take_rows(batch, np.array([2, 1, 0]))["x"].to_pylist() == [[5, 6], None, [1, 2]]
    struct = pa.StructArray.from_arrays([[1, 2, 3]], ["a"], mask=pa.array([False, True, False]))
    assert access.struct_field(struct[1:], "a").to_pylist() == [None, 3]


@pytest.mark.parametrize("rows", [3, 70_000])
def test_uniform_offsets_check_every_row(rows):
    offsets = access.uniform_offsets(rows, 2).copy()
    assert access.is_uniform(offsets, 2)
    offsets[1] = 1
    assert not access.is_uniform(offsets, 2)


def test_rebatch_fills_batches_across_inputs():
    batch = pa.record_batch({"x": range(10)})
    parts = rebatch([batch[:1], batch[1:1], batch[1:9], batch[9:]], 4)
    assert [part["x"].to_pylist() for part in parts] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def test_a_batch_with_no_columns_keeps_its_row_count():
    batch = pa.record_batch({"x": range(5)}).select([])
    assert concat_batches([batch, batch], batch.schema).num_rows == 10
    assert take_rows(batch, np.array([0, 4])).num_rows == 2
    assert batch_from_bytes(batch_to_bytes(batch)).num_rows == 5
    assert empty_batch(batch.schema).num_rows == 0


def test_a_serialized_slice_leaves_its_parent_behind():
    part = pa.record_batch({"x": np.arange(100_000)})[5:15]
    assert len(batch_to_bytes(part)) < 1000 < len(pickle.dumps(part))
    assert batch_from_bytes(batch_to_bytes(part)) == part


def test_types_are_compared_and_restored_by_meaning():
    ours = pa.large_list(pa.large_list(pa.int64()))
    inner = pa.field("element", pa.int64(), nullable=False)
    for list_type in (pa.list_, pa.large_list):
        spelled = list_type(pa.field("element", list_type(inner)))
        assert same_meaning(spelled, ours)
        batch = pa.record_batch({"x": pa.array([[[0]], [[1], []], None], spelled)})[1:]
        restored = with_schema(batch, pa.schema({"x": ours}))
        assert restored["x"].type.equals(ours, check_metadata=True)
        assert restored["x"].to_pylist() == [[[1], []], None]
    assert not same_meaning(pa.list_(pa.int64()), pa.list_(pa.int32()))
    assert not same_meaning(pa.string(), pa.binary())
    assert not same_meaning(pa.struct({"a": pa.int8()}), pa.struct({"b": pa.int8()}))
