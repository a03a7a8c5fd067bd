import io
import itertools
import sys
import tempfile
import types

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests.strategies import assert_same_value, batches
from tests.writing.datasets import (
    FORMATS,
    SPECS,
    examples,
    manifest_of,
    read_ids,
    read_table,
    read_tensors,
    write_ids,
)
from tfxio_lite.errors import ArgumentError, DataError
from tfxio_lite.writing.inputs import examples as chunking


@settings(max_examples=40)
@given(batches(min_rows=1, zero_sizes=False, open_sizes=False), st.sampled_from(FORMATS))
def test_random_tensors_survive_as_examples(batch, format):
    cells = {name: tl.unbatch(value) for name, value in batch.tensors.items()}
    rows = [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        options = {"generic_sparse_tensor_names": batch.generic, "format": format}
        tl.write_examples(folder, rows, batch.specs, rows_per_shard=3, **options)
        assert_same_value(read_tensors(folder), batch.tensors)


@pytest.mark.parametrize("order", list(itertools.permutations([[], None, [1]])))
def test_inference_ignores_the_order_of_rows(tmp_path, order):
    tl.write_examples(tmp_path, ({"x": cell} for cell in order))
    table = read_table(tmp_path)
    assert table["x"].type == pa.large_list(pa.int64())
    assert table["x"].to_pylist() == list(order)


def test_cells_of_every_kind(tmp_path):
    sparse = types.SimpleNamespace(indices=[[1, 2]], values=[0.5], dense_shape=[2, 3])
    row = {"meta": {"name": "n\u00e9e"}, "image": np.ones((2, 2), np.uint8), "sparse": sparse}
    tl.write_examples(tmp_path, [row | {"maybe": 3}, row])
    tensors = read_tensors(tmp_path)
    assert tensors["meta"]["name"].tolist() == ["n\u00e9e".encode()] * 2
    assert_same_value(tensors["image"], np.ones((2, 2, 2), np.uint8))
    assert tensors["sparse"].indices.tolist() == [[0, 1, 2], [1, 1, 2]]
    assert read_table(tmp_path)["maybe"].to_pylist() == [[3], None]


def test_a_generator_may_refill_one_buffer(tmp_path):
    def generate():
        example = {"x": np.zeros(2, np.int64), "y": [0]}
        for n in range(5):
            example["x"][:], example["y"][0] = n, n
            yield example

    tl.write_examples(tmp_path, generate())
    expected = {"x": [[n, n] for n in range(5)], "y": [[n] for n in range(5)]}
    assert read_table(tmp_path).to_pydict() == expected


def test_a_late_row_that_does_not_fit_says_what_to_declare(tmp_path):
    def generate():
        yield from itertools.repeat({"x": 1}, 12_345)
        yield {"x": 1.5}

    advice = r"example 12345, tensor 'x': .*'x': tl.DenseSpec\(\[None\], 'float64'\)"
    with pytest.raises(DataError, match=advice):
        tl.write_examples(tmp_path / "data", generate())
    assert not list(tmp_path.iterdir())
    tl.write_examples(tmp_path, generate(), {"x": tl.DenseSpec([None], "float64")})
    assert read_tensors(tmp_path)["x"][-2:].tolist() == [1.0, 1.5]


def test_inference_waits_for_a_feature_to_show_its_type(tmp_path):
    tl.write_examples(tmp_path, [*[{"x": []}] * 15_000, {"x": ["a"]}])
    assert read_table(tmp_path)["x"][-1].as_py() == [b"a"]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"id": 1.5, "words": []}, "example 3000, tensor 'id'"),
        ({"words": []}, "example 3000, tensor 'id'.*missing"),
        ({"id": 1, "words": [], "word": 1}, "example 3000, tensor 'word'.*Did you mean"),
        ((1, []), "example 3000: it is a tuple"),
    ],
)
def test_errors_name_the_example_and_the_feature(tmp_path, bad, message):
    with pytest.raises(DataError, match=message):
        tl.write_examples(tmp_path, [*examples(range(3000)), bad], SPECS)


def test_an_append_without_specs_takes_the_datasets(tmp_path):
    tl.write_examples(tmp_path, [{"x": [1]}], {"x": tl.RaggedSpec([None, None], "int16")})
    tl.write_examples(tmp_path, [{"x": []}, {}], mode="append")
    assert read_table(tmp_path)["x"].to_pylist() == [[1], [], None]
    assert read_tensors(tmp_path)["x"].dtype == np.int16


def test_examples_can_be_appended_to_plain_columns(tmp_path):
    tl.write_batches(tmp_path, pa.table({"x": [1]}))
    tl.write_examples(tmp_path, [{"x": 2}], mode="append")
    assert pa.table(tl.open_dataset(tmp_path)).to_pydict() == {"x": [1, 2]}


@pytest.mark.parametrize("format", FORMATS)
def test_no_examples(tmp_path, format):
    with pytest.raises(DataError, match="Pass type_specs"):
        tl.write_examples(tmp_path, [], format=format)
    assert write_ids(tmp_path, [], format=format).rows == 0
    assert read_ids(tmp_path) == []
    assert tl.write_examples(tmp_path, [], mode="append") == (0, 0, 0)
    write_ids(tmp_path, [4], "append")
    assert read_ids(tmp_path) == [4]
    assert manifest_of(tmp_path)["format"] == format


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"examples": examples}, "Call it"),
        ({"examples": {"id": [1]}}, "write_batches"),
        ({"examples": pa.table({"id": [1]})}, "write_batches"),
        ({"examples": 3}, "must yield dicts"),
        ({"examples": [{}]}, "no features"),
        ({"type_specs": "append"}, "mode='append'"),
        ({"mode": "overwite"}, "Did you mean 'overwrite'"),
        ({"format": "csv"}, "'parquet', 'arrow'"),
        ({"compression": "zip"}, "'zstd'"),
        ({"compression": "snappy", "format": "arrow"}, "'lz4'"),
        ({"rows_per_shard": 0}, "rows_per_shard"),
        ({"bytes_per_shard": "1MB"}, "bytes_per_shard"),
    ],
)
def test_bad_arguments_leave_nothing(tmp_path, arguments, message):
    with pytest.raises(ValueError, match=message) as caught:
        tl.write_examples(tmp_path / "data", **{"examples": examples([1]), **arguments})
    assert isinstance(caught.value, tl.Error)
    assert not list(tmp_path.iterdir())


def test_a_path_is_needed():
    with pytest.raises(ArgumentError, match="path"):
        tl.write_examples(None, examples([1]))


@pytest.mark.parametrize("cell", [np.zeros(1 << 20, np.uint8), [b"x" * (1 << 19)] * 2])
def test_large_examples_come_in_small_chunks(cell):
    schema = tl.to_arrow({"x": [cell]}).schema
    chunks = chunking.example_batches(itertools.repeat({"x": cell}, 12), schema)
    assert [batch.num_rows for batch in chunks] == [4, 4, 4]


@pytest.mark.parametrize(
    ("terminal", "progress", "shown"),
    [(True, None, True), (False, None, False), (False, True, True), (True, False, False)],
)
def test_a_bar_shows_only_where_it_is_watched(tmp_path, monkeypatch, terminal, progress, shown):
    class Stream(io.StringIO):
        def isatty(self):
            return terminal

    monkeypatch.setattr(sys, "stderr", Stream())
    write_ids(tmp_path, range(5), progress=progress)
    assert ("100%" in sys.stderr.getvalue()) == shown
