"""The page kernels against pyarrow's reader."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.formats.parquet import samples
from tests.formats.parquet.samples import Chunk
from tests.strategies import DTYPES, assert_same_value, random_array
from tfxio_lite.formats.parquet.format import ParquetFormat
from tfxio_lite.formats.parquet.sealed import SealedParquet
from tfxio_lite.kernels.declaring import kernel_mode


@pytest.fixture(params=["always", "checked"])
def with_and_without_bounds_checks(request):
    with kernel_mode(request.param):
        yield


@pytest.fixture
def no_pyarrow(monkeypatch):
    def refuse(self, group, spans, *_):
        raise AssertionError(f"{list(spans)} were left to pyarrow")

    monkeypatch.setattr(SealedParquet, "_decode", refuse)


def all_rows(folder):
    stored = ParquetFormat(str(folder))
    return pa.Table.from_batches([stored.read(f, stored.schema.names) for f in stored.fragments])


def test_any_column_comes_back_whole_and_in_part(with_and_without_bounds_checks):
    for seed in range(150):
        samples.check_valid(seed)


def test_damage_is_declined_or_read_as_pyarrow_reads_it(with_and_without_bounds_checks):
    """Only a forged file gets this far, since its checksums would have to agree."""
    assert sum(map(samples.check_damaged, range(100))) > 800


@pytest.mark.slow
def test_many_more_columns_sound_and_damaged():
    with kernel_mode("checked"):
        for seed in range(1000, 4000):
            samples.check_valid(seed)
            samples.check_damaged(seed)


def test_a_chunk_that_is_cut_or_has_other_rows_is_declined():
    rng = np.random.default_rng(0)
    chunk = Chunk.of(*samples.random_column(rng, 20, pa.binary(), 1), use_dictionary=True)
    with kernel_mode("checked"):
        assert chunk.decode() is not None
        assert all(
            chunk._replace(end=end).decode() is None for end in range(chunk.start, chunk.end)
        )
        assert chunk._replace(rows=21).decode() is None and chunk._replace(rows=19).decode() is None


@pytest.mark.parametrize("use_dictionary", [False, True])
def test_long_runs_and_wide_codes_come_back(use_dictionary):
    offsets = np.cumsum([0, 3, 1 << 21, 0, 8190, 8199, 8200, 5])
    values = np.arange(offsets[-1], dtype=np.int32) // 9 % 100_000
    lists = pa.LargeListArray.from_arrays(offsets, values)
    chunk = Chunk.of(pa.field("x", lists.type), lists, use_dictionary=use_dictionary)
    assert chunk.decode().equals(lists)


def test_a_few_bytes_that_claim_millions_of_values_are_declined():
    lists = pa.LargeListArray.from_arrays([0, 1 << 20], np.zeros(1 << 20, np.int8))
    chunk = Chunk.of(pa.field("x", lists.type), lists, use_dictionary=True)
    assert chunk.decode().equals(lists) and chunk._replace(num_bytes=100).decode() is None


@pytest.mark.parametrize(
    "options",
    [{"use_byte_stream_split": True}, {"data_page_version": "1.0"}, {"write_statistics": True}],
)
def test_other_pages_are_declined_or_right(options):
    lists = pa.array([[1.0, 2.0] * 25] * 50, pa.large_list(pa.float32()))
    decoded = Chunk.of(pa.field("x", lists.type), lists, **options).decode()
    assert decoded is None or ("write_statistics" in options and decoded.equals(lists))


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if "complex" not in str(dtype)])
def test_every_dtype_of_a_tensor_is_read_by_the_kernels(dtype, tmp_path, no_pyarrow):
    value = random_array(np.random.default_rng(0), tl.DenseSpec([], dtype).dtype, (300, 3))
    tl.write_batches(tmp_path, [{"x": value}])
    (batch,) = tl.Loader(tl.open_dataset(tmp_path), 300, framework="numpy", num_threads=0)
    assert_same_value(batch["x"], value)


@pytest.mark.parametrize("compression", ["auto", "snappy"])
@pytest.mark.parametrize("name", ["taxi/data.parquet", "taxi/data.csv", "penguins/penguins.csv"])
def test_real_data_is_read_by_the_kernels(name, compression, shared_data, tmp_path, no_pyarrow):
    tl.write_batches(tmp_path, tl.open_dataset(shared_data / name), compression=compression)
    ours = all_rows(tmp_path)
    assert ours.equals(pq.read_table(tmp_path).cast(ours.schema))


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_what_the_kernels_decline_is_read_beside_the_rest(compression, tmp_path):
    table = pa.table(
        {
            "pair": [{"a": 1, "b": "x"}, None],
            "plain": [1.5, None],
            "kind": pa.array(["u", "v"]).dictionary_encode(),
            "second": pa.array([1, 2], pa.timestamp("s")),
            "day": pa.array([86_400_000, 0], pa.date64()),
            "nothing": [None, None],
            "words": [["a"], []],
        }
    )
    tl.write_batches(tmp_path, [table], compression=compression)
    assert all_rows(tmp_path).to_pylist() == table.to_pylist()


def test_values_are_aligned_and_a_small_column_keeps_no_large_one_alive(tmp_path):
    vectors = np.random.default_rng(0).random((2000, 100), np.float32)
    tl.write_batches(tmp_path, [{"label": np.arange(2000), "vector": vectors}])
    before = pa.total_allocated_bytes()
    table = all_rows(tmp_path)
    assert [column.chunk(0).values.buffers()[1].address % 64 for column in table] == [0, 0]
    assert pa.total_allocated_bytes() - before < 1.1 * vectors.nbytes
    labels, table = table["label"], None
    assert pa.total_allocated_bytes() - before <= labels.nbytes


def test_a_look_at_a_small_dataset_does_not_import_numba(tmp_path):
    code = (
        "import sys, tfxio_lite as tl\n"
        "tl.write_examples(sys.argv[1], [{'x': i} for i in range(100)])\n"
        "source = tl.open_dataset(sys.argv[1])\n"
        "assert len(list(tl.Loader(source, 100, framework='numpy'))) == len(source.take([7]))\n"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True, timeout=120)
