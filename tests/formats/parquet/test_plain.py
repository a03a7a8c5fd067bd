import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.strategies import DTYPES, assert_same_value, random_array
from tfxio_lite.formats.parquet import plain
from tfxio_lite.formats.parquet.plain import PlainLists
from tfxio_lite.writing import encoders

ROWS = 2048
# Runs of up to 63, 8,191 and 2**20 - 1 levels have varints of one, two and three bytes.
LENGTHS = {
    "short": [0, 1, 2, 3],
    "mostly one": [1] * 30 + [0, 9],
    "mostly empty": [0] * 30 + [1, 70],
    "mixed": [0, 1, 7, 8, 9, 63, 64, 65, 72, 73, 300],
    "long": [8190, 8199, 8200, 8201],
    "none": [0],
}


@pytest.fixture
def short_cuts(monkeypatch):
    """Whether each attempt at the short cut applied."""
    results, decode = [], PlainLists.decode

    def watched(self, *arguments):
        results.append((array := decode(self, *arguments)) is not None)
        return array

    monkeypatch.setattr(PlainLists, "decode", watched)
    return results


@pytest.fixture
def at_any_cost(monkeypatch):
    monkeypatch.setattr(plain, "_VALUES_TO_START", 0)
    monkeypatch.setattr(plain, "_VALUES_PER_LEVEL_BYTE", 0)


def round_trip(folder, value, monkeypatch):
    monkeypatch.setattr("tfxio_lite.writing.row_groups._MAX_ROWS", 256)
    tl.write_batches(folder, [{"x": value}])
    source = tl.open_dataset(folder)
    (batch,) = tl.Loader(source, ROWS, framework="numpy", num_threads=0)
    assert_same_value(batch, tl.from_arrow(pq.read_table(folder), "numpy"))
    return batch["x"]


def lists_of(lengths, nulls=None, holes=None):
    values = pa.array(np.random.default_rng(0).random(lengths.sum(), np.float32), mask=holes)
    mask = None if nulls is None else pa.array(nulls & (lengths == 0))
    return pa.LargeListArray.from_arrays(np.cumsum([0, *lengths]), values, mask=mask)


def stored(lists, may_be_null=True, may_have_holes=False, **options):
    """Return a decoder, and the chunk that pyarrow writes."""
    element = pa.field("item", pa.float32(), may_have_holes)
    schema = pa.schema([pa.field("x", pa.large_list(element), may_be_null)])
    options = encoders._PARQUET_OPTIONS | {"use_dictionary": False, "compression": "none"} | options
    pq.write_table(pa.table([lists], schema), file := io.BytesIO(), len(lists), **options)
    footer = pq.read_metadata(file)
    start, end = encoders.chunk_range(footer.row_group(0).column(0))
    decoder = PlainLists.of(lists.type, schema[0], footer.schema.column(0))
    return decoder, pa.py_buffer(file.getvalue()[start:end])


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_reads_as_pyarrow_reads_it(dtype, tmp_path, monkeypatch):
    value = random_array(np.random.default_rng(0), tl.DenseSpec([], dtype).dtype, (ROWS, 3))
    assert_same_value(round_trip(tmp_path, value, monkeypatch), value)


def test_random_floats_take_the_short_cut(tmp_path, monkeypatch, short_cuts):
    value = np.random.default_rng(0).random((ROWS, 20), np.float32)
    assert_same_value(round_trip(tmp_path, value, monkeypatch), value)
    assert short_cuts == [True] * 8


def test_other_lists_with_as_many_values_keep_their_lengths(tmp_path, monkeypatch):
    splits = np.arange(ROWS + 1) * 20
    splits[300] -= 1
    value = tl.RaggedArray(np.random.default_rng(0).random(ROWS * 20), splits)
    assert_same_value(round_trip(tmp_path, value, monkeypatch), value)


@pytest.mark.parametrize(("length", "is_taken"), [(3, False), (1000, True)])
def test_ragged_rows_take_it_if_long(length, is_taken, tmp_path, monkeypatch, short_cuts):
    rng = np.random.default_rng(0)
    splits = np.cumsum([0, *rng.integers(0, 2 * length, 512)])
    value = tl.RaggedArray(rng.random(splits[-1]), splits)
    assert_same_value(round_trip(tmp_path, value, monkeypatch), value)
    assert short_cuts == [is_taken] * 2


@pytest.mark.parametrize("choices", LENGTHS)
@pytest.mark.parametrize("may_be_null", [False, True])
@pytest.mark.parametrize("may_have_holes", [False, True])
@pytest.mark.parametrize("pages", [{}, {"data_page_size": 64, "write_batch_size": 50}])
def test_any_lists_come_back(choices, may_be_null, may_have_holes, pages, at_any_cost):
    rng = np.random.default_rng(0)
    for rows in (1, 7, 8, 9, 33, 100, 30 if choices == "long" else 1500):
        nulls = rng.random(rows) < 0.5 if may_be_null else None
        lists = lists_of(rng.choice(LENGTHS[choices], rows), nulls)
        decoder, chunk = stored(lists, may_be_null, may_have_holes, **pages)
        decoded = decoder.decode(chunk, rows)
        decoded.validate(full=True)
        assert decoded.equals(lists)


def test_a_list_of_millions_comes_back():
    lists = lists_of(np.array([3, 1 << 21, 0, 5]))
    decoder, chunk = stored(lists, data_page_size=1 << 30)
    assert decoder.decode(chunk, 4).equals(lists)


@pytest.mark.parametrize("lengths", [[1, 1, 1], [3, 0, 0], [0, 2, 1]])
def test_a_null_in_a_list_is_left_to_pyarrow(lengths, at_any_cost):
    lists = lists_of(np.array(lengths), holes=np.array([False, True, False]))
    decoder, chunk = stored(lists, may_have_holes=True)
    assert decoder.decode(chunk, 3) is None


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "snappy"},
        {"use_dictionary": True},
        {"use_byte_stream_split": True},
        {"data_page_version": "1.0"},
    ],
)
def test_other_encodings_are_left_to_pyarrow(options):
    lists = pa.array([[1.0] * 50] * 50, pa.large_list(pa.float32()))
    decoder, chunk = stored(lists, **options)
    assert decoder.decode(chunk, 50) is None


def test_no_header_or_levels_give_an_invalid_array(at_any_cost):
    """Only a forged file gets this far, since its checksums would have to agree."""
    rng = np.random.default_rng(0)
    lists = lists_of(rng.choice(LENGTHS["mixed"], 20), rng.random(20) < 0.5)
    decoder, chunk = stored(lists)
    refused = 0
    for bit in range(8 * (chunk.size - lists.values.nbytes)):
        forged = bytearray(chunk)
        forged[bit // 8] ^= 1 << bit % 8
        decoded = decoder.decode(pa.py_buffer(forged), 20)
        refused += decoded is None
        if decoded is not None:
            decoded.validate(full=True)
            assert len(decoded) == 20 and decoded.values.equals(lists.values)
    assert refused > 400
    assert decoder.decode(chunk, 21) is None and decoder.decode(chunk[:-4], 20) is None
