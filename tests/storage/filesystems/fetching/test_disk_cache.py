"""`cache_dir=`: what is fetched again, and what never may be served."""

import errno
import logging
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.storage.filesystems.fetching import samples
from tests.storage.filesystems.fetching.samples import IDS, epoch, gets
from tests.stores.fixtures import OBJECT_STORES
from tests.stores.proxy import proxy_to
from tfxio_lite.errors import ArgumentError, CorruptionError, StorageError
from tfxio_lite.storage.filesystems.fetching import clients, disk_cache
from tfxio_lite.storage.filesystems.fetching.disk_cache import BLOCK_BYTES, CachedFile, DiskCache

DATA = np.random.default_rng(0).bytes(40 * BLOCK_BYTES + 123)


@pytest.fixture
def cache_dir(tmp_path):
    return tmp_path / "cache"


def segments(cache_dir):
    return sorted(cache_dir.glob("*/*-*"))


def size_on_disk(cache_dir):
    return sum(512 * path.stat().st_blocks for path in segments(cache_dir))


def read(cache, name="file", start=0, stop=None):
    """Read `DATA` through a cache. Return the ranges that had to be fetched."""
    fetched, stop = [], len(DATA) if stop is None else stop

    def download(start, stop):
        fetched.append((start, stop))
        return DATA[start:stop]

    assert CachedFile(cache, name, len(DATA)).read(start, stop, download) == DATA[start:stop]
    return fetched


@pytest.mark.parametrize("kind", ["parquet", "foreign", "arrow", "csv", "csv.gz", "tfrecord"])
def test_a_second_epoch_and_a_second_run_fetch_nothing(far, cache_dir, kind):
    samples.write(far.folder / "data", kind)
    source = tl.open_dataset("data", filesystem=far, cache_dir=cache_dir)
    assert epoch(source) == IDS and gets(far)
    far.link.clear()
    assert sorted(epoch(pickle.loads(pickle.dumps(source)), shuffle=True)) == IDS
    again = tl.open_dataset("data", filesystem=far, cache_dir=cache_dir)
    assert epoch(again) == IDS and samples.ids_of([again[1234]]) == [1234]
    assert gets(far) == []


def test_a_folder_of_images_is_cached(far, cache_dir):
    image = pytest.importorskip("PIL.Image", reason="needs Pillow")
    for shade, name in enumerate(["cat/a.png", "cat/b.png", "dog/c.png"]):
        (far.folder / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
        image.new("L", (2, 2), shade).save(far.folder / "pets" / name)
    source = tl.open_dataset("pets", filesystem=far, cache_dir=cache_dir)
    first = source.take([0, 1, 2])
    far.link.clear()
    assert source.take([0, 1, 2]) == first and gets(far) == []


@pytest.mark.parametrize("store", OBJECT_STORES, indirect=True)
def test_each_store_is_read_once_and_a_change_is_seen(store, cache_dir):
    def put(ids):
        for name, part in enumerate(np.array_split(ids, 2)):
            sink = pa.BufferOutputStream()
            pq.write_table(pa.table({"id": part}), sink, row_group_size=5, compression="none")
            store.put(f"data/{name}.parquet", sink.getvalue())

    put(IDS[:60])
    with proxy_to(store.address) as proxy:
        options = type(store)(store.root, store.client, proxy.address).options

        def run():
            return epoch(tl.open_dataset(store.path("data"), cache_dir=cache_dir, **options))

        def downloads():
            asked = proxy.fail()
            if store.kind == "gcs":
                return [each for each in asked if "alt=media" in each]
            return [each for each in asked if each.startswith("GET") and each.endswith(".parquet")]

        assert run() == IDS[:60] and downloads()
        clients._kept_open.cache_clear()  # As in a new process.
        assert run() == IDS[:60]
        assert downloads() == []
        put(IDS[59::-1])  # The files keep their sizes.
        assert run() == IDS[59::-1]


def test_a_changed_file_of_the_same_size_is_not_served(far, cache_dir):
    path = far.folder / "data.csv"
    path.write_text("id\n1\n")
    source = tl.open_dataset("data.csv", filesystem=far, cache_dir=cache_dir)
    assert epoch(source) == [1]
    samples.replace(path, b"id\n2\n")
    with pytest.raises(StorageError, match="has changed since it was opened"):
        epoch(source)
    assert epoch(tl.open_dataset("data.csv", filesystem=far, cache_dir=cache_dir)) == [2]


def test_a_file_without_a_tag_is_cached_once_its_time_can_tell_a_change(tmp_path, cache_dir):
    pytest.importorskip("fsspec", reason="needs fsspec")
    from tests.faults.simulated_stores import Share

    path = tmp_path / "data.csv"
    path.write_text("id\n1\n")
    for seconds, is_kept in [(4e9, False), (1e9, True)]:
        os.utime(path, (seconds, seconds))
        assert epoch(tl.open_dataset(str(path), filesystem=Share(), cache_dir=cache_dir)) == [1]
        assert bool(segments(cache_dir)) == is_kept
    samples.replace(path, b"id\n2\n")
    assert epoch(tl.open_dataset(str(path), filesystem=Share(), cache_dir=cache_dir)) == [2]


def test_bytes_that_arrived_damaged_are_not_kept(far, cache_dir):
    tl.write_batches(far.folder / "data", samples.table())
    (path,) = far.folder.glob("data/part-*")
    sound, status = path.read_bytes(), path.stat()

    def put(data):
        path.write_bytes(data)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    source = tl.open_dataset("data", filesystem=far, cache_dir=cache_dir)
    put(sound[:100] + b"damage" + sound[106:])
    with pytest.raises(CorruptionError):
        epoch(source)
    put(sound)
    assert epoch(source) == IDS


def test_only_missing_blocks_are_fetched(cache_dir, monkeypatch):
    monkeypatch.setattr(disk_cache, "_SEGMENT_BLOCKS", 8)
    cache = DiskCache.at(cache_dir)
    assert read(cache, start=5, stop=10 * BLOCK_BYTES - 1) == [(0, 10 * BLOCK_BYTES)]
    assert read(cache) == [(10 * BLOCK_BYTES, len(DATA))]
    for start, stop in np.sort(np.random.default_rng(0).choice(len(DATA), (20, 2))).tolist():
        assert read(cache, start=start, stop=stop) == []


@pytest.mark.parametrize("harm", ["flip", "cut", "zeros", "swap", "ledger", "remove"])
def test_what_is_damaged_on_disk_is_fetched_again(cache_dir, harm):
    cache = DiskCache.at(cache_dir)
    read(cache)
    (path,) = segments(cache_dir)
    data = path.read_bytes()
    if harm == "swap":  # Another file's segment under this one's name.
        CachedFile(cache, "other", len(DATA)).read(0, len(DATA), lambda *_: DATA[::-1])
        (other,) = set(segments(cache_dir)) - {path}
        other.replace(path)
    elif harm == "remove":
        for each in path.parent.iterdir():
            each.unlink()
        path.parent.rmdir()
    else:
        flipped = data[:50_000] + bytes([data[50_000] ^ 1]) + data[50_001:]
        path.write_bytes({"flip": flipped, "cut": data[:-1]}.get(harm, bytes(len(data))))
        if harm == "ledger":
            (path.parent / "used").write_bytes(b"\xff-1")
    assert len(read(cache)) == 1
    assert read(cache) == []


def test_a_full_cache_keeps_what_this_run_uses_and_makes_room_for_the_next(cache_dir):
    limit = int(3.5 * len(DATA))
    first = DiskCache.at(cache_dir, limit)
    (foreign := cache_dir / "tfxio-lite-1" / "notes.txt").write_text("not ours")
    for expected in ([1, 1, 1, 1, 1], [0, 0, 0, 1, 1], [0, 0, 0, 1, 1]):
        assert [len(read(first, name)) for name in "abcde"] == expected
        assert size_on_disk(cache_dir) <= limit
    later = DiskCache.at(cache_dir, limit)
    assert [len(read(later, name)) for name in "axyaxy"] == [0, 1, 1, 0, 0, 0]
    assert size_on_disk(cache_dir) <= limit and foreign.exists()


def test_a_full_disk_stops_only_the_caching(far, cache_dir, monkeypatch, caplog):
    samples.write(far.folder / "data", "parquet")

    def full(path):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(disk_cache, "REST_SECONDS", 0)
    with monkeypatch.context() as patched, caplog.at_level(logging.WARNING):
        patched.setattr(disk_cache, "_open_or_create", full)
        source = tl.open_dataset("data", filesystem=far, cache_dir=cache_dir)
        assert epoch(source) == IDS
    (record,) = caplog.records
    assert "No space left" in record.getMessage() and not segments(cache_dir)
    assert epoch(source) == IDS and segments(cache_dir)


_RANK = """
import os, signal, sys
import numpy as np
from tfxio_lite.storage.filesystems.fetching import disk_cache

folder, limit, rank = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
cache, noise = disk_cache.DiskCache.at(folder, limit), np.random.default_rng(rank)
files = [np.random.default_rng(number).bytes(1_000_000) for number in range(8)]
if not rank:  # It dies while it holds the lock, between a block and its checksum.
    class Dying:
        def __init__(self, file): self.file, self.seek = file, file.seek
        def __enter__(self): return self
        def __exit__(self, *_): pass
        def write(self, data):
            self.file.write(data[: len(data) // 2])
            self.file.flush()
            os.kill(os.getpid(), signal.SIGKILL)
    real = disk_cache._open_or_create
    disk_cache._open_or_create = lambda p: real(p) if p.endswith("used") else Dying(real(p))
for number in noise.integers(8, size=200).tolist():
    start, stop = sorted(noise.choice(1_000_000, 2, replace=False).tolist())
    data = files[number]
    cached = disk_cache.CachedFile(cache, str(number), len(data))
    if cached.read(start, stop, lambda start, stop: data[start:stop]) != data[start:stop]:
        sys.exit("wrong bytes")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_ranks_share_a_cache_within_its_limit_after_one_was_killed(cache_dir):
    limit, root = 5_000_000, os.path.dirname(os.path.dirname(tl.__file__))

    def start(rank):
        command = [sys.executable, "-c", _RANK, cache_dir, str(limit), str(rank)]
        return subprocess.Popen(command, cwd=root)

    assert start(0).wait() == -signal.SIGKILL
    ranks = [start(1), start(2)]
    assert [each.wait() for each in ranks] == [0, 0]
    assert 0 < size_on_disk(cache_dir) <= limit


def test_local_files_are_not_copied(tmp_path, cache_dir):
    tl.write_batches(tmp_path / "data", samples.table())
    assert epoch(tl.open_dataset(tmp_path / "data", cache_dir=cache_dir)) == IDS
    assert not segments(cache_dir)


def test_mistaken_arguments(tmp_path):
    (file := tmp_path / "file.csv").write_text("id\n1\n")
    for options, message in [
        ({"cache_dir": "s3://bucket/cache"}, "folder on a local disk"),
        ({"cache_dir": True}, "folder on a local disk"),
        ({"cache_dir": tmp_path, "cache_bytes": 0}, "cache_bytes"),
        ({"cache_bytes": 10**9}, "needs a cache_dir"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            tl.open_dataset(file, **options)
    with pytest.raises(StorageError, match="Cannot keep a cache in .*file.csv"):
        tl.open_dataset(file, cache_dir=file)
    with pytest.raises(ArgumentError, match="Opening a table takes no option 'cache_dir'"):
        tl.open_dataset(samples.table(), cache_dir=tmp_path)
