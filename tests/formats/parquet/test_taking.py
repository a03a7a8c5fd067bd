"""Rows by index: what is fetched for them, and that all of it is checked."""

import json
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.formats.parquet import samples
from tfxio_lite.errors import CorruptionError
from tfxio_lite.formats.parquet import directory, sealed
from tfxio_lite.kernels.declaring import kernel_mode
from tfxio_lite.storage.checked_bytes import CheckedBytes
from tfxio_lite.storage.documents import seal
from tfxio_lite.storage.filesystems import resolve
from tfxio_lite.writing import encoders

ROWS = 3000


def rows_of_3_kb(kind):
    rng = np.random.default_rng(0)
    splits = np.cumsum([0, *rng.integers(700, 800, ROWS)])
    if kind == "vector":
        return rng.random((ROWS, 768), np.float32)
    if kind == "ragged":
        return tl.RaggedArray(rng.random(splits[-1], np.float32), splits)
    if kind == "codes":
        return tl.RaggedArray(rng.integers(0, 3000, splits[-1]), splits)
    return np.array([rng.bytes(size) for size in 4 * np.diff(splits)], object)


@pytest.fixture
def fetched(monkeypatch):
    """The start and size of each request for data."""
    requests, read = [], CheckedBytes._read

    def watched(self, file, start, target):
        requests.append((start, len(target)))
        read(self, file, start, target)

    monkeypatch.setattr(CheckedBytes, "_read", watched)
    return requests


@pytest.fixture
def in_miniature(monkeypatch):
    """Small tables get what large ones have: row groups, listed pages, and values taken singly."""
    monkeypatch.setattr("tfxio_lite.writing.row_groups._MAX_ROWS", 256)
    monkeypatch.setattr(seal, "_LISTED_SPAN_BYTES", 300)
    monkeypatch.setattr(seal, "_LEAST_BLOCK_BYTES", 4096)
    monkeypatch.setattr(encoders, "_LARGE_CHUNK_BYTES", 3000)
    monkeypatch.setattr(encoders, "_SMALL_PAGE_BYTES", 300)
    monkeypatch.setattr(encoders, "_PAGE_BATCH_BYTES", 300)
    monkeypatch.setattr(sealed, "_BYTES_PER_TAKEN_CELL", 0)
    monkeypatch.setattr(directory, "_BYTES_PER_REQUEST", 20)


def shard_of(folder):
    (shard,) = Path(folder).glob("*.parquet")
    return shard


def footer_of(shard):
    with pa.OSFile(str(shard)) as file:
        return seal.read_footer(file, resolve(shard), "parquet")


def reseal(shard, **changes):
    """Change keys of a shard's seal, and make its checksum agree. Returns the shard, alone."""
    footer = footer_of(shard)
    text = json.dumps(msgspec.to_builtins(msgspec.structs.replace(footer.seal, **changes))).encode()
    trailer = seal._TRAILER.pack(len(text), seal.zlib_ng.crc32(text + footer.native), seal._MAGIC)
    alone = shard.parent.with_name("alone.parquet")
    alone.write_bytes(shard.read_bytes()[: -len(footer.data)] + text + trailer + footer.native)
    return alone


@pytest.fixture
def vectors(tmp_path):
    vector = np.random.default_rng(0).random((300, 768), np.float32)
    tl.write_batches(tmp_path / "data", [{"id": np.arange(300), "vector": vector}])
    return tmp_path / "data"


@pytest.mark.parametrize("kind", ["vector", "ragged", "codes", "bytes"])
def test_a_row_of_3_kb_fetches_little_else(kind, tmp_path, fetched):
    tl.write_batches(tmp_path, [{"id": np.arange(ROWS), "x": rows_of_3_kb(kind)}])
    source, stored = tl.open_dataset(tmp_path), pq.read_table(tmp_path)
    for row in (0, 1234, ROWS - 1):
        fetched.clear()
        assert source.take([row]).to_pylist() == stored.slice(row, 1).to_pylist()
        assert 3000 < sum(size for _, size in fetched) < 150_000


def test_the_seal_of_a_large_shard_stays_small(tmp_path, monkeypatch):
    monkeypatch.setattr(seal, "_MOST_BLOCKS", 100)
    tl.write_batches(tmp_path, [{"x": rows_of_3_kb("vector")}])
    assert 50 * 4 < len(footer_of(shard_of(tmp_path)).seal.block_crcs) <= 100 * 4
    assert (
        tl.open_dataset(tmp_path).take([7]).to_pylist() == pq.read_table(tmp_path)[7:8].to_pylist()
    )
    tl.verify(tmp_path)


@pytest.mark.parametrize("mode", ["always", "checked", "never"])
@pytest.mark.parametrize("compression", ["auto", "snappy", "zstd"])
def test_any_rows_of_any_table(mode, compression, tmp_path, in_miniature):
    for seed in range(4):
        rng = np.random.default_rng([seed, len(mode), len(compression)])
        fields, arrays = zip(
            *(samples.random_column(rng, 700, depth=d) for d in (0, 0, 1, 1, 1, 2)), strict=True
        )
        table = pa.table(arrays, pa.schema(f.with_name(f"x{i}") for i, f in enumerate(fields)))
        table = table.append_column("pair", pa.array([{"a": i, "b": -i} for i in range(700)]))
        folder = tmp_path / str(seed)
        tl.write_batches(folder, [table], compression=compression, rows_per_shard=600)
        with kernel_mode(mode):
            for columns in (None, ["x4", "x1"]):
                source = tl.open_dataset(folder, columns=columns)
                expected = table.select(source.ArrowSchema().names)
                for count in (1, 5, 300):
                    rows = rng.integers(0, 700, count)
                    taken = source.take(rows)
                    taken.validate(full=True)
                    assert taken.schema.equals(source.ArrowSchema(), check_metadata=True)
                    assert pa.table(taken).equals(expected.take(rows).cast(taken.schema))


def test_rows_come_from_a_store_and_from_partitions(tmp_path, vectors):
    expected = pq.read_table(vectors).take([299, 3, 4, 150]).to_pylist()
    elsewhere = pa.fs.SubTreeFileSystem(str(tmp_path), pa.fs.LocalFileSystem())
    assert (
        tl.open_dataset("data", filesystem=elsewhere).take([299, 3, 4, 150]).to_pylist() == expected
    )
    shutil.copytree(vectors, tmp_path / "parted" / "day=1")
    taken = tl.open_dataset(tmp_path / "parted").take([299, 3, 4, 150])
    assert taken.drop_columns("day").to_pylist() == expected and taken["day"].null_count == 0


def test_every_byte_that_is_fetched_is_checked_and_no_other(vectors, fetched):
    shard = shard_of(vectors)
    sound, expected = shard.read_bytes(), tl.open_dataset(vectors).take([150])
    requests = list(fetched)
    edges = [place for start, size in requests for place in (start, start + size - 1)]
    for place in [*edges, *range(4, footer_of(shard).seal.span_ends[-1], 40_000)]:
        shard.write_bytes(sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :])
        if any(start <= place < start + size for start, size in requests):
            with pytest.raises(CorruptionError, match=f"{shard.name}.*checksum of bytes"):
                tl.open_dataset(vectors).take([150])
        else:
            assert tl.open_dataset(vectors).take([150]).equals(expected)


def test_a_shard_without_blocks_or_pages_gives_the_same_rows(vectors):
    released = reseal(shard_of(vectors), block_bytes=0, block_crcs=b"", pages=b"")
    assert b"block_" not in footer_of(released).data
    assert tl.open_dataset(released).take([9, 2]).equals(tl.open_dataset(vectors).take([9, 2]))
    tl.verify(released)


def test_verify_finds_a_wrong_checksum_of_a_block(vectors, monkeypatch):
    crcs = footer_of(shard_of(vectors)).seal.block_crcs
    with pytest.raises(CorruptionError, match="checksums of its blocks"):
        tl.verify(reseal(shard_of(vectors), block_crcs=crcs[:40] + bytes(4) + crcs[44:]))
    with monkeypatch.context() as patch:
        patch.setattr(seal.RunningCrc, "block_crcs", crcs[:-4] + bytes(4))
        tl.write_batches(vectors.with_name("listed"), tl.open_dataset(vectors))
    with pytest.raises(CorruptionError, match="checksums of its blocks"):
        tl.verify(vectors.with_name("listed"))


def test_a_wrong_list_of_pages_gives_the_right_rows_or_an_error(tmp_path, in_miniature):
    rng = np.random.default_rng(0)
    table = pa.table({"x": rng.random((400, 3)).tolist(), "y": [str(i) * 9 for i in range(400)]})
    tl.write_batches(tmp_path / "data", [table])
    shard, rows, refused = shard_of(tmp_path / "data"), [0, 130, 255, 399], 0
    pages = np.frombuffer(footer_of(shard).seal.pages, "<u4")
    with kernel_mode("checked"):
        for _ in range(150):
            forged = pages.copy()
            forged[rng.integers(len(pages))] ^= 1 << samples.pick(rng, [0, 1, 4, 9, 31])
            try:
                taken = tl.open_dataset(reseal(shard, pages=forged.tobytes())).take(rows)
            except CorruptionError:
                refused += 1
            else:
                assert taken.to_pylist() == table.take(rows).to_pylist()
    assert 20 < refused < 150


@pytest.mark.parametrize("changes", [{"block_crcs": b""}, {"pages": b"123"}, {"block_bytes": 7}])
def test_a_seal_whose_new_keys_disagree_is_refused(changes, vectors):
    with pytest.raises(CorruptionError, match="seal"):
        tl.open_dataset(reseal(shard_of(vectors), **changes)).take([0])
