"""How rows are cut into shards and row groups, encoded, and read by other programs."""

import errno
import os
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.strategies import assert_same_value
from tests.writing.datasets import (
    FORMATS,
    examples,
    manifest_of,
    random_vectors,
    read_ids,
    shards_of,
    write_ids,
)
from tfxio_lite.arrow.batches import rebatch
from tfxio_lite.formats.parquet.format import ParquetFormat
from tfxio_lite.writing import shards


def chunks_of(folder):
    group = pq.read_metadata(shards_of(folder)[0]).row_group(0)
    chunks = map(group.column, range(group.num_columns))
    return {chunk.path_in_schema.split(".")[0]: chunk for chunk in chunks}


@pytest.mark.parametrize("format", FORMATS)
def test_rows_per_shard_is_exact(tmp_path, format):
    summary = write_ids(tmp_path, range(25), rows_per_shard=10, format=format)
    assert [shard["rows"] for shard in manifest_of(tmp_path)["shards"]] == [10, 10, 5]
    assert summary == (25, 3, sum(shard.stat().st_size for shard in shards_of(tmp_path)))
    assert read_ids(tmp_path) == list(range(25))


@pytest.mark.parametrize("format", FORMATS)
def test_bytes_per_shard_bounds_the_files(tmp_path, format):
    tl.write_batches(tmp_path, random_vectors(4000), bytes_per_shard=100_000, format=format)
    sizes = [shard.stat().st_size for shard in shards_of(tmp_path)]
    assert max(sizes) <= 100_000 and min(sizes[:-1]) > 70_000


def test_a_row_larger_than_a_shard_gets_its_own(tmp_path):
    assert tl.write_batches(tmp_path, random_vectors(3), bytes_per_shard=1).shards == 3


def test_row_groups_do_not_depend_on_how_rows_were_batched(tmp_path):
    lengths = np.random.default_rng(0).integers(500, size=8000)
    splits = np.concatenate([[0], np.cumsum(lengths)])
    whole = tl.to_arrow({"x": tl.RaggedArray(np.arange(splits[-1]), splits)})
    fingerprints = set()
    for size in (7, 1000, 8000):
        tl.write_batches(tmp_path / str(size), rebatch([whole], size))
        written = ParquetFormat(tmp_path / str(size))
        assert [fragment.num_rows for fragment in written.fragments] == [2048, 2048, 2048, 1856]
        fingerprints.add(written.fingerprint)
    assert len(fingerprints) == 1


def test_a_failure_that_only_an_early_sync_sees_stops_the_write(tmp_path, monkeypatch):
    def fsync(descriptor):
        if threading.current_thread().name.startswith("tfxio_lite-sync"):
            raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(shards, "_EARLY_SYNC_BYTES", 1)
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(tl.errors.StorageError, match="Cannot sync.*Input/output"):
        write_ids(tmp_path / "data", range(5))
    assert not list(tmp_path.iterdir())


def test_encodings_are_chosen_by_column(tmp_path):
    rng = np.random.default_rng(0)
    columns = {
        "noise": rng.random(5000),
        "label": rng.integers(4, size=5000),
        "pages": np.array([b"%d" % n + b" " * 200 for n in range(5000)], object),
    }
    tl.write_batches(tmp_path, columns)
    found = {
        name: (c.has_dictionary_page, c.compression) for name, c in chunks_of(tmp_path).items()
    }
    assert found == {
        "noise": (False, "UNCOMPRESSED"),
        "label": (True, "UNCOMPRESSED"),
        "pages": (False, "SNAPPY"),
    }


@pytest.mark.parametrize("codec", ["snappy", "zstd", "lz4", "gzip", "brotli", "none", None])
def test_a_named_compression_is_used(tmp_path, codec):
    write_ids(tmp_path, range(9), compression=codec)
    expected = "UNCOMPRESSED" if codec in ("none", None) else codec.upper()
    assert {chunk.compression for chunk in chunks_of(tmp_path).values()} == {expected}
    assert read_ids(tmp_path) == list(range(9))


@pytest.mark.parametrize("codec", ["zstd", "lz4"])
def test_arrow_shards_can_be_compressed(tmp_path, codec):
    plain = write_ids(tmp_path / "plain", range(2000), format="arrow")
    assert write_ids(tmp_path / "z", range(2000), format="arrow", compression=codec) < plain
    assert read_ids(tmp_path / "z") == list(range(2000))


@pytest.fixture
def appended(tmp_path):
    write_ids(tmp_path, [])
    write_ids(tmp_path, range(20), "append", rows_per_shard=8)
    write_ids(tmp_path, range(20, 30), "append")
    return tmp_path


ROWS = [{"id": [row["id"]], "words": row["words"]} for row in examples(range(30))]


def test_pyarrow_reads_the_folder_and_each_shard(appended):
    table = pq.read_table(appended, page_checksum_verification=True)
    assert table.to_pylist() == ROWS
    assert_same_value(tl.from_arrow(table, "numpy")["id"], np.arange(30))
    batch = next(pq.ParquetFile(shards_of(appended)[1]).iter_batches())
    assert_same_value(tl.from_arrow(batch, "numpy")["id"], np.arange(8))


def test_duckdb_reads_the_folder(appended):
    duckdb = pytest.importorskip("duckdb", reason="needs duckdb")
    rows = duckdb.sql(f"select * from read_parquet('{appended}/*.parquet')").fetchall()
    assert rows == [tuple(row.values()) for row in ROWS]


def test_polars_reads_the_folder(appended):
    polars = pytest.importorskip("polars", reason="needs polars")
    assert polars.read_parquet(appended / "*.parquet").to_dicts() == ROWS


def test_other_readers_take_arrow_shards(tmp_path):
    write_ids(tmp_path, range(30), format="arrow")
    assert pa.ipc.open_file(shards_of(tmp_path)[0]).read_all().to_pylist() == ROWS
    polars = pytest.importorskip("polars", reason="needs polars")
    assert polars.read_ipc(shards_of(tmp_path)[0]).to_dicts() == ROWS


def test_page_checksums_protect_other_readers_too(tmp_path):
    tl.write_batches(tmp_path, random_vectors(100))
    (shard,) = shards_of(tmp_path)
    data = bytearray(shard.read_bytes())
    data[5000] ^= 1
    shard.write_bytes(data)
    with pytest.raises(OSError, match="CRC"):
        pq.read_table(shard, page_checksum_verification=True)
