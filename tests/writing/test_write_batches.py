import datetime
import decimal
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests.strategies import assert_same_value, batches, slice_batch
from tests.writing.datasets import FORMATS, SPECS, read_ids, read_table, read_tensors, write_ids
from tfxio_lite.errors import ArgumentError, DataError, SpecMismatchError
from tfxio_lite.formats.arrow_ipc import ArrowIpcFormat
from tfxio_lite.formats.parquet.format import ParquetFormat
from tfxio_lite.metadata import stamps

each_format = pytest.mark.parametrize("format", FORMATS)
READERS = {"parquet": ParquetFormat, "arrow": ArrowIpcFormat}


@settings(max_examples=80)
@given(batches(nested=True), st.sampled_from(FORMATS), st.data())
def test_random_slices_of_random_tensors_survive(batch, format, data):
    start = data.draw(st.integers(0, batch.rows))
    stop = data.draw(st.integers(start, batch.rows))
    arrow = tl.to_arrow(batch.tensors, batch.specs, generic_sparse_tensor_names=batch.generic)
    expected = slice_batch(batch, start, stop).tensors
    with tempfile.TemporaryDirectory() as folder:
        tl.write_batches(folder, arrow[start:stop], rows_per_shard=3, format=format)
        assert_same_value(read_tensors(folder), expected)
        assert READERS[format](folder).schema.equals(arrow.schema, check_metadata=True)
        if format == "parquet":
            assert_same_value(tl.from_arrow(pq.read_table(folder), "numpy"), expected)


def test_nan_payloads_and_signed_zeros_survive_a_dictionary(tmp_path):
    bits = np.tile(np.array([0x7FC00001, 0x7FC00002, 0xFF800001, 0, 1 << 31], np.uint32), 2000)
    tl.write_batches(tmp_path, {"x": bits.view(np.float32)})
    assert pq.read_metadata(next(tmp_path.glob("part*"))).row_group(0).column(0).has_dictionary_page
    assert_same_value(read_tensors(tmp_path)["x"].view(np.uint32), bits)


def covering_nulls():
    mask = pa.array([False, True, False])
    return pa.ListArray.from_arrays([0, 1, 3, 4], pa.array([1, 2, 3, 4]), mask=mask)


COLUMNS = {
    "int8": pa.array([1, None, -3], pa.int8()),
    "uint64": pa.array([2**64 - 1, 0, None], pa.uint64()),
    "half": pa.array(np.array([1, 2, 3], np.float16)),
    "bool": pa.array([True, None, False]),
    "null": pa.nulls(3),
    "text": pa.array(["a\0", None, ""]),
    "view": pa.array(["long enough to lie outside", None, ""], pa.string_view()),
    "views": pa.array([["a"], None, [None]], pa.large_list(pa.string_view())),
    "fixed_bytes": pa.array([b"ab", None, b"\0\0"], pa.binary(2)),
    "decimal": pa.array([decimal.Decimal("1.50"), None, 0], pa.decimal128(5, 2)),
    "seconds": pa.array([1, None, 2**33], pa.timestamp("s", "UTC")),
    "time": pa.array([1, None, 3], pa.time32("s")),
    "date": pa.array([datetime.date(2020, 1, 2), None, None], pa.date64()),
    "duration": pa.array([1, None, 3], pa.duration("s")),
    "category": pa.array(["b", None, "a"], pa.dictionary(pa.int8(), pa.string())),
    "large_category": pa.array(["b", None, "a"], pa.large_string()).dictionary_encode(),
    "null_category": pa.DictionaryArray.from_arrays([0, 1, 0], ["a", None]),
    "coded_ints": pa.array([5, None, 5]).dictionary_encode(),
    "coded_lists": pa.ListArray.from_arrays([0, 2, 2, 2], pa.array(["a", "a"]).dictionary_encode()),
    "runs": pa.RunEndEncodedArray.from_arrays([2, 3], [7, None]),
    "covered": covering_nulls(),
    "list_view": pa.array([[1], None, []], pa.list_view(pa.int32())),
    "null_lists": pa.array([[None], None, []]),
    "null_vector": pa.array([[1, 2], None, [3, None]], pa.list_(pa.int64(), 2)),
    "no_vector": pa.array([[], [], []], pa.list_(pa.int64(), 0)),
    "struct": pa.array([{"a": [1], "b": {"c": "x"}}, None, {"a": None, "b": None}]),
    "required": pa.array([{"a": 1}, None, {"a": 2}], pa.struct([pa.field("a", pa.int8(), False)])),
    "structs": pa.array([[{"a": 1, "b": 2.0}, None], None, []]),
    "map": pa.array([[("k", 1), ("l", None)], None, []], pa.map_(pa.string(), pa.int64())),
    "uuid": pa.array([b"0" * 16, None, b"1" * 16], pa.uuid()),
    "a.b": pa.array([1, 2, 3]),
    "a": pa.array([{"b": 4}] * 3),
}


@each_format
@pytest.mark.parametrize("name", COLUMNS)
def test_arrow_columns_keep_their_values(tmp_path, format, name):
    batch = pa.record_batch({name: COLUMNS[name], "last": [1, 2, 3]})
    tl.write_batches(tmp_path, [batch, batch[1:], batch[:0], batch[2:]], format=format)
    expected = [batch.to_pylist()[row] for row in (0, 1, 2, 1, 2, 2)]
    for path in (tmp_path, next(tmp_path.glob("part*"))):
        reader = READERS[format](path)
        read = reader.read(reader.fragments[0], reader.schema.names)
        read.validate(full=True)
        assert read.to_pylist() == expected
        assert read.schema.equals(reader.schema, check_metadata=True)
        assert reader.has_nulls(name) == any(row[name] is None for row in expected)


def test_plain_types_are_kept_exactly(tmp_path):
    kept = ["int8", "text", "decimal", "seconds", "date", "covered", "struct", "map", "uuid"]
    table = pa.table({name: COLUMNS[name] for name in kept}, metadata={"by": "me"})
    tl.write_batches(tmp_path, table)
    assert ParquetFormat(tmp_path).schema.equals(table.schema, check_metadata=True)


def test_categories_keep_their_order(tmp_path):
    sizes = pa.DictionaryArray.from_arrays([2, 0], ["small", "medium", "large"], ordered=True)
    tl.write_batches(tmp_path, pa.table({"size": sizes}))
    assert read_table(tmp_path)["size"].chunk(0).dictionary == sizes.dictionary


@each_format
def test_fixed_sizes_are_stored_as_large_lists_and_stay_dense(tmp_path, format):
    permuted = np.arange(48).reshape(2, 2, 3, 4).transpose(0, 3, 1, 2)
    tensor_type = pa.fixed_shape_tensor(pa.int64(), [2, 3, 4], permutation=[2, 0, 1])
    storage = pa.FixedSizeListArray.from_arrays(pa.array(np.arange(48)), 24)
    columns = {
        "tensor": pa.ExtensionArray.from_storage(tensor_type, storage),
        "nested": pa.array([[[1], [2]]] * 2, pa.list_(pa.list_(pa.int64(), 1), 2)),
        "none": pa.array([[], []], pa.list_(pa.int64(), 0)),
    }
    tl.write_batches(tmp_path, pa.table(columns), format=format)
    assert all(pa.types.is_large_list(field.type) for field in read_table(tmp_path).schema)
    expected = {"nested": np.array([[[1], [2]]] * 2), "none": np.zeros((2, 0), np.int64)}
    assert_same_value(read_tensors(tmp_path), expected | {"tensor": permuted})


@pytest.mark.parametrize("kind", ["dict", "batch", "untyped"])
def test_a_generator_may_refill_one_buffer(tmp_path, kind):
    def generate():
        buffer = np.zeros(2, np.int64)
        for n in range(12):
            buffer[:] = n
            blank = {"blank": pa.nulls(2)} if kind == "untyped" else {}
            yield {"x": buffer} if kind == "dict" else pa.record_batch({"x": buffer, **blank})

    tl.write_batches(tmp_path, generate())
    assert read_tensors(tmp_path)["x"].tolist() == np.arange(12).repeat(2).tolist()


def test_sizes_that_vary_between_the_first_batches_are_left_open(tmp_path):
    tl.write_batches(tmp_path, [{"x": np.ones((1, width))} for width in (2, 3)])
    assert tl.from_arrow(read_table(tmp_path)[1:], "numpy")["x"].shape == (1, 3)


def test_a_late_batch_that_does_not_fit_is_named(tmp_path):
    given = [{"x": np.ones((1, width))} for width in [2] * 9 + [3]]
    with pytest.raises(DataError, match="batch 9, tensor 'x'.*Pass type_specs"):
        tl.write_batches(tmp_path, given)


def test_a_column_of_only_none_takes_its_type_from_other_batches(tmp_path):
    cells = [None, [], [1], None, []]
    tl.write_batches(tmp_path, (pa.table({"x": [cell]}) for cell in cells))
    assert read_table(tmp_path)["x"].to_pylist() == cells


def test_batches_may_differ_in_spelling_but_not_in_meaning(tmp_path):
    first = pa.table({"a": [[1]], "b": ["x"]})
    other = {
        "b": pa.array(["y"]).dictionary_encode(),
        "a": pa.array([[2]], pa.large_list(pa.int64())),
    }
    tl.write_batches(tmp_path, [first, pa.table(other)])
    assert read_table(tmp_path).to_pydict() == {"a": [[1], [2]], "b": ["x", "y"]}
    with pytest.raises(SpecMismatchError, match="column 'a' is list<item: double>"):
        tl.write_batches(tmp_path, [first, pa.table({"a": [[1.5]], "b": ["x"]})], mode="overwrite")


def test_plain_columns_are_checked_against_declared_specs(tmp_path):
    tl.write_batches(tmp_path, pa.table({"words": [["w1"]], "id": [1]}), SPECS)
    assert read_ids(tmp_path) == [1]
    for ids, words, message in [
        ([[1], [2, 3]], [[], []], "'id', row 1"),
        ([1, None], [[], []], "'id', row 1: it holds a null"),
        ([1, 2], [["a", "b"], ["c", None]], "'words', row 1: it holds a null"),
    ]:
        with pytest.raises(DataError, match=message):
            tl.write_batches(tmp_path, pa.table({"id": ids, "words": words}), mode="append")
    assert read_ids(tmp_path) == [1]


def test_nulls_cannot_be_appended_to_a_column_that_is_declared_dense(tmp_path):
    tl.write_batches(tmp_path, tl.open_dataset(pa.table({"x": [1], "y": [None], "z": [[1]]})))
    with pytest.raises(DataError, match="tensor 'x', row 1"):
        more = pa.table({"x": [2, None], "y": [None, None], "z": [[2], []]})
        tl.write_batches(tmp_path, tl.open_dataset(more), mode="append")


def test_a_source_can_be_appended_to_plain_columns(tmp_path):
    table = pa.table({"x": [1, None], "z": [[1], []]})
    tl.write_batches(tmp_path, table)
    tl.write_batches(tmp_path, tl.open_dataset(table), mode="append")
    assert read_table(tmp_path).to_pylist() == table.to_pylist() * 2
    tl.write_batches(tmp_path, table.select(["z"]), mode="overwrite")
    tl.write_batches(tmp_path, {"z": np.array([[2]])}, mode="append")
    assert read_table(tmp_path)["z"].to_pylist() == [[1], [], [2]]
    with pytest.raises(SpecMismatchError, match="DenseSpec"):
        tl.write_batches(tmp_path, tl.to_arrow({"z": np.array([[1]])}), mode="append")


def test_a_source_keeps_its_tensors_even_when_empty(tmp_path):
    write_ids(tmp_path / "empty", [])
    tl.write_batches(tmp_path / "copy", tl.open_dataset(tmp_path / "empty"))
    write_ids(tmp_path / "copy", [1], "append")
    assert read_ids(tmp_path / "copy") == [1]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_data_frames(tmp_path, library):
    columns = {"x": [1, 2], "name": ["a", None]}
    frame = pytest.importorskip(library, reason=f"needs {library}").DataFrame(columns)
    tl.write_batches(tmp_path, frame)
    tl.write_batches(tmp_path, [frame, frame], mode="append")
    assert read_table(tmp_path).to_pydict() == {key: cells * 3 for key, cells in columns.items()}


def test_a_frame_stores_its_index_unless_that_is_row_numbers(tmp_path):
    frame = pytest.importorskip("pandas", reason="needs pandas").DataFrame({"x": [5, 1, 7, 6]})
    filtered = frame[frame.x > 1]
    tl.write_batches(tmp_path / "numbered", [filtered, frame, frame.sort_values("x")])
    assert read_table(tmp_path / "numbered").to_pydict() == {"x": [5, 7, 6, 5, 1, 7, 6, 1, 5, 6, 7]}
    tl.write_batches(tmp_path / "named", filtered.rename_axis("id"))
    assert read_table(tmp_path / "named").to_pydict() == {"x": [5, 7, 6], "id": [0, 2, 3]}


@pytest.mark.parametrize(
    ("given", "kind", "message"),
    [
        ([], DataError, "Pass type_specs"),
        (lambda: [], ArgumentError, "Call it"),
        ([np.zeros(3)], ArgumentError, "Batch 0 is a ndarray"),
        ([{"x": 3}], DataError, "batch dimension"),
        ([{"x": object()}], DataError, "'x'"),
        (pa.table({}), DataError, "no columns"),
        (pa.table([[1], [2]], ["x", "x"]), DataError, "two columns"),
        (pa.table({"x": [{}]}), DataError, "column 'x'.*Parquet cannot store"),
        (pa.table({"x": [pa.MonthDayNano([1, 2, 3])]}), DataError, "column 'x'"),
    ],
)
def test_what_cannot_be_written_leaves_nothing(tmp_path, given, kind, message):
    with pytest.raises(kind, match=message):
        tl.write_batches(tmp_path / "data", given)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_a_write_parses_layouts_only_on_the_way_in_and_for_the_manifest(
    tmp_path, monkeypatch, mode
):
    tl.write_batches(tmp_path, [{"x": np.arange(4)}])
    parsed, read = [], stamps.READERS.read
    monkeypatch.setattr(stamps.READERS, "read", lambda stamp: parsed.append(stamp) or read(stamp))
    tl.write_batches(tmp_path, [{"x": np.arange(4)}] * 3, mode=mode, rows_per_shard=4)
    assert len(parsed) == 2
