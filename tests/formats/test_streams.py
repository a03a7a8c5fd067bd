import concurrent.futures
import gzip
import pickle
import zlib

import numpy as np
import pytest

from tfxio_lite import errors
from tfxio_lite.formats.compressed import inflating
from tfxio_lite.formats.streams import ByteStream
from tfxio_lite.storage.filesystems import resolve

DATA = np.random.default_rng(0).integers(97, 101, 3_000_000, np.uint8).tobytes()
GZIP = gzip.compress(DATA, 1)
MEMBERS = b"".join(gzip.compress(part, 1) for part in (DATA[:70], b"", DATA[70:])) + bytes(9)


def stream(tmp_path, stored, **options):
    (tmp_path / "file.bin").write_bytes(stored)
    return ByteStream(resolve(tmp_path / "file.bin"), **options)


def size_of(opened):
    return sum(map(len, opened.chunks()))


@pytest.mark.parametrize("stored", [DATA, GZIP, MEMBERS], ids=["plain", "gzip", "members"])
def test_threads_read_any_range_of_a_pickled_stream(tmp_path, stored):
    copy = pickle.loads(pickle.dumps(stream(tmp_path, stored)))
    ranges = np.random.default_rng(1).integers(0, [3_100_000, 200_000], (30, 2)).tolist()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda each: copy.read(*each), ranges))
    assert found == [DATA[start : start + size] for start, size in ranges]
    assert (size_of(copy), copy.read(5, 0)) == (len(DATA), b"")
    assert list(copy.chunks(5, 2_000_000)) == [DATA[5:2_000_005], DATA[2_000_005:]]


def test_empty_files_and_zlib(tmp_path):
    assert size_of(stream(tmp_path, b"")) == size_of(stream(tmp_path, gzip.compress(b""))) == 0
    assert stream(tmp_path, zlib.compress(b"abc"), compression="gzip").read(1, 9) == b"bc"


@pytest.mark.parametrize(
    "stored",
    [GZIP[:5], GZIP[:9000], GZIP[:-1], GZIP[:-8] + bytes(4) + GZIP[-4:], GZIP + b"junk"],
    ids=["header", "data", "trailer", "checksum", "junk"],
)
def test_damage_names_the_file(tmp_path, stored):
    with pytest.raises(errors.CorruptionError, match=r"file\.bin"):
        list(stream(tmp_path, stored).chunks())


def test_a_changed_file_is_refused(tmp_path):
    opened = stream(tmp_path, b"abc")
    (tmp_path / "file.bin").write_bytes(b"abcd")
    with pytest.raises(errors.StorageError, match=r"file\.bin has changed"):
        opened.read(0, 1)


def test_few_checkpoints_spare_inflating_from_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(inflating, "_checkpoints", inflating._Checkpoints())
    for name, value in [("_CHECKPOINT_SPACING", 8192), ("_MAX_CHECKPOINTS", 16)]:
        monkeypatch.setattr(inflating, name, value)
    opened = stream(tmp_path, GZIP)
    assert size_of(opened) == len(DATA)
    assert inflating._checkpoints._count <= 16
    # Were the start inflated again, this would be noticed.
    (tmp_path / "file.bin").write_bytes(b"\xff" * 1000 + GZIP[1000:])
    copy = pickle.loads(pickle.dumps(opened))
    assert copy.read(2_500_000, 100) == DATA[2_500_000:2_500_100]
