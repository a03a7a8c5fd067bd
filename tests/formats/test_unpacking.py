"""Zstandard and bzip2 work wherever gzip does."""

import bz2
import concurrent.futures
import gc
import pickle
import random

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.errors import CorruptionError
from tfxio_lite.formats.compressed import unpacking
from tfxio_lite.formats.streams import ByteStream
from tfxio_lite.storage.filesystems import resolve

PACKERS = {"zst": lambda data: pa.compress(data, "zstd", asbytes=True), "bz2": bz2.compress}
DATA = np.random.default_rng(0).integers(97, 103, 40_000, np.uint8).tobytes()
each_kind = pytest.mark.parametrize("suffix", PACKERS)


@pytest.fixture
def small_blocks(monkeypatch):
    """Returns a list that grows by one for each block that is decompressed."""
    monkeypatch.setattr(unpacking, "_BLOCK_BYTES", 500)
    monkeypatch.setattr(unpacking, "_RECENT_BLOCKS", 4)
    calls, real = [], unpacking._Decompressor.next_block
    monkeypatch.setattr(
        unpacking._Decompressor, "next_block", lambda *given: calls.append(1) or real(*given)
    )
    return calls


def stream_of(tmp_path, stored):
    (tmp_path / "data").write_bytes(stored)
    return ByteStream(resolve(tmp_path / "data"))


@each_kind
@pytest.mark.parametrize(
    ("name", "text"),
    [("a.csv", b"id\n1\n2\n"), ("a.jsonl", b'{"id":1}\n{"id":2}'), ("a", b'[{"id":1},{"id":2}]')],
)
def test_text_in_several_frames(tmp_path, suffix, name, text):
    path = tmp_path / f"{name}.{suffix}"
    path.write_bytes(b"".join(map(PACKERS[suffix], [text[:4], b"", text[4:]])))
    assert pa.table(tl.open_dataset(path)).to_pydict() == {"id": [1, 2]}


@each_kind
def test_tfrecord(tmp_path, suffix):
    tl.write_tfrecord(tmp_path / "plain.tfrecord", pa.table({"id": [1, 2]}))
    path = tmp_path / f"records.{suffix}"
    path.write_bytes(PACKERS[suffix]((tmp_path / "plain.tfrecord").read_bytes()))
    assert pa.table(tl.open_dataset(path)).to_pydict() == {"id": [[1], [2]]}


def test_a_frame_to_be_skipped_comes_first(tmp_path):
    skipped = b"\x50\x2a\x4d\x18\x04\0\0\0abcd"
    assert stream_of(tmp_path, skipped + PACKERS["zst"](b"text")).read(0, 9) == b"text"


@each_kind
def test_every_cut_is_loud(tmp_path, suffix):
    first, second = PACKERS[suffix](DATA[:200]), PACKERS[suffix](DATA[200:400])
    for size in set(range(10, len(first + second))) - {len(first)}:
        with pytest.raises(CorruptionError, match="cut short"):
            list(stream_of(tmp_path, (first + second)[:size]).chunks())


@each_kind
@pytest.mark.parametrize("size", [250, 499, 500, 1000])
def test_frames_that_end_with_a_block(tmp_path, suffix, size, small_blocks):
    frames = [PACKERS[suffix](DATA[start : start + size]) for start in range(0, 4 * size, size)]
    stored = PACKERS[suffix](b"").join(frames)
    assert stream_of(tmp_path, stored).read(0, 9000) == DATA[: 4 * size]
    for lost in (1, len(frames[-1]) - 1):
        with pytest.raises(CorruptionError, match="cut short"):
            stream_of(tmp_path, stored[:-lost]).read(0, 9000)


@each_kind
def test_trailing_rubbish_is_loud(tmp_path, suffix):
    with pytest.raises(CorruptionError, match="damaged"):
        list(stream_of(tmp_path, PACKERS[suffix](DATA) + b"rubbish").chunks())


def test_a_window_that_is_too_large_names_the_remedy(tmp_path):
    frame = b"\x28\xb5\x2f\xfd\x00\xa8" + b"\x09\x00\x00a"
    with pytest.raises(tl.Error, match="--long=31"):
        stream_of(tmp_path, frame).read(0, 1)


def test_a_failed_fetch_is_not_called_damage(tmp_path, small_blocks, monkeypatch):
    stream = stream_of(tmp_path, PACKERS["zst"](DATA))

    def failing(*_):
        raise ConnectionResetError("reset")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="reset") as caught:
        patch.setattr(unpacking, "read_range", failing)
        stream.read(0, 10)
    assert not isinstance(caught.value, CorruptionError)
    assert stream.read(0, len(DATA)) == DATA


@each_kind
def test_passes_in_order_need_no_temporary_file(tmp_path, suffix, small_blocks, monkeypatch):
    monkeypatch.setattr(unpacking, "_Scratch", None)
    stream = stream_of(tmp_path, PACKERS[suffix](DATA))
    for _ in range(3):
        assert b"".join(stream.read(start, 700) for start in range(0, 40_000, 700)) == DATA
    assert len(small_blocks) == 3 * 81


@each_kind
def test_shuffled_reads_cost_a_few_passes(tmp_path, suffix, small_blocks):
    stream = stream_of(tmp_path, PACKERS[suffix](DATA))
    for start in random.Random(0).choices(range(41_000), k=400):
        assert stream.read(start, 700) == DATA[start : start + 700]
    assert len(small_blocks) < 6 * 81
    scratch = unpacking._process._scratch
    assert scratch() is not None
    del stream
    gc.collect()
    assert scratch() is None


def test_threads_and_copies_share_a_file(tmp_path, small_blocks):
    stream = stream_of(tmp_path, PACKERS["zst"](DATA))
    starts = random.Random(1).choices(range(40_000), k=200)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        read = pool.map(lambda at: pickle.loads(pickle.dumps(stream)).read(at, 900), starts)
        assert list(read) == [DATA[start : start + 900] for start in starts]
