import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests import strategies
from tests.loader.sources import flat, ids, loader, source_with

ROWS = [[1], [], [2, 3, 4], [5, 6], [7, 8, 9, 10, 11]]


def padded(rule, rows=ROWS, batch_size=2):
    batches = loader(source_with([2, len(rows) - 2], x=rows), batch_size, pad={"x": rule})
    return [batch["x"].tolist() for batch in batches]


def test_padding_to_the_longest_row_a_length_or_a_multiple():
    assert padded(tl.Pad()) == [[[1], [0]], [[2, 3, 4], [5, 6, 0]], [[7, 8, 9, 10, 11]]]
    assert padded(tl.Pad(5, value=-1))[0] == [[1, -1, -1, -1, -1], [-1] * 5]
    assert [len(batch[0]) for batch in padded(tl.Pad(multiple=2))] == [2, 4, 6]


def test_strings_and_batches_without_values():
    assert padded(tl.Pad(value="?"), [[], [], ["a\0"], []]) == [[[], []], [[b"a\0"], [b"?"]]]


@settings(max_examples=60)
@given(st.data())
def test_padding_agrees_with_tensorflow(data):
    dtypes = ("int32", "float64", "string", "bool")
    spec = data.draw(strategies.specs("ragged", dtypes=dtypes, zero_sizes=False))
    value = data.draw(strategies.values(spec, rows=4))
    source = tl.open_dataset(tl.to_arrow({"x": value}, {"x": spec}))
    (batch,) = tl.Loader(source, 4, pad=["x"])
    if value.flat_values.size:  # Without values, TensorFlow forgets the uniform sizes.
        strategies.assert_same_value(batch["x"], strategies.as_tensorflow(value).to_tensor())
    assert tl.Loader(source, 4, pad=["x"]).element_spec["x"].is_compatible_with(batch["x"])


def test_a_long_row_is_an_error_that_names_it():
    with pytest.raises(ValueError, match=r"file1, tensor 'x', row 2: its length is 5.*truncate"):
        padded(tl.Pad(3))


def test_truncating_is_counted():
    rule = tl.Pad(2, overflow="truncate", length_key="length")
    batches = loader(source_with([5], x=ROWS), 5, pad={"x": rule})
    (batch,) = batches
    assert batch["x"].tolist() == [[1, 0], [0, 0], [2, 3], [5, 6], [7, 8]]
    assert batch["length"].tolist() == [1, 0, 2, 2, 2]
    assert (batches.truncated_rows, batches.dropped_rows) == (2, 0)


def test_truncating_nested_lists():
    rows = [[[1], [2, 3], [4]], [[5]], []]
    expected = [[[1, 0], [2, 3]], [[5, 0], [0, 0]], [[0, 0], [0, 0]]]
    assert padded(tl.Pad(2, overflow="truncate"), rows, 3) == [expected]


def test_dropping_is_counted_and_keeps_batches_full():
    batches = loader(source_with([2, 1, 2], x=ROWS), 2, pad={"x": tl.Pad(2, overflow="drop")})
    assert ids(batches) == [[0, 1], [3]]
    assert (batches.dropped_rows, batches.truncated_rows, len(batches)) == (2, 0, 2)


def test_an_error_after_dropped_rows_names_the_stored_row():
    source = source_with([4], x=[[1, 2], [1, 2], [1], [1]], y=[[1], [1], [1], [None]])
    with pytest.raises(ValueError, match="file0, tensor 'y', row 3"):
        list(loader(source, 2, pad={"x": tl.Pad(1, overflow="drop")}))


def test_padding_to_billions_of_cells_is_refused():
    with pytest.raises(tl.errors.LimitError, match="past the limit"):
        padded(tl.Pad(2**31))


@pytest.mark.parametrize("shuffle", [False, True])
def test_buckets_cut_padding_and_keep_other_tensors_aligned(shuffle):
    lengths = np.random.default_rng(0).integers(1, 100, 4000)
    source = source_with(
        [100] * 40,
        x=[[row] * length for row, length in enumerate(lengths)],
        other=[[row] * (row % 3) for row in range(4000)],
        sparse=[None if row % 2 else row for row in range(4000)],
    )
    options = {"pad": {"x": tl.Pad(multiple=4, value=-1)}, "bucket_by": "x", "shuffle": shuffle}
    batches = list(loader(source, 32, **options))
    assert sorted(flat(ids(batches))) == list(range(4000))
    assert sum(batch["x"].size for batch in batches) < 1.3 * lengths.sum()
    for batch in batches:
        rows = batch["id"]
        assert batch["x"].shape[1] % 4 == 0
        assert ((batch["x"] == rows[:, None]).sum(axis=1) == lengths[rows]).all()
        assert batch["other"].to_list() == [[row] * (row % 3) for row in rows]
        assert batch["sparse"].values.tolist() == rows[rows % 2 == 0].tolist()
    widths = [batch["x"].shape[1] for batch in batches[:20]]
    assert (widths != sorted(widths)) == shuffle


def test_tf_data_gives_the_same_padded_batches():
    source = source_with([2, 3], x=ROWS, s=[[str(v) for v in row] for row in ROWS])
    rules = {"x": tl.Pad(6, length_key="n"), "s": tl.Pad(multiple=2)}
    batches = tl.Loader(source, 2, pad=rules)
    dataset = batches.as_tf_dataset()
    assert dataset.element_spec == batches.element_spec
    assert dataset.element_spec["x"] == tf.TensorSpec([None, 6], tf.int64)
    for got, expected in zip(dataset, batches, strict=True):
        strategies.assert_same_value(got, expected)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"pad": ["y"]}, "Unknown tensor in `pad`"),
        ({"pad": ["id"]}, "needs a ragged"),
        ({"pad": {"x": 5}}, "tl.Pad"),
        ({"pad": {"x": tl.Pad(value=0.5)}}, "padding value"),
        ({"pad": {"x": tl.Pad(length_key="id")}}, "taken"),
        ({"pad": ["x"], "framework": "arrow"}, "arrow"),
        ({"bucket_by": "id"}, "needs a ragged"),
    ],
)
def test_bad_padding_is_refused_at_once(options, message):
    with pytest.raises(tl.Error, match=message):
        loader(source_with([5], x=pa.array(ROWS)), 2, **options)


@pytest.mark.parametrize(
    "options", [{"length": 0}, {"length": 4, "multiple": 2}, {"overflow": "drop"}, {"overflow": ""}]
)
def test_contradictory_rules_are_refused(options):
    with pytest.raises(tl.Error):
        tl.Pad(**options)
