import zlib

import numpy as np
import pytest

import tfxio_lite as tl
from tfxio_lite.errors import CorruptionError
from tfxio_lite.kernels.declaring import kernel_mode
from tfxio_lite.kernels.parquet.fetching import Request, Run
from tfxio_lite.kernels.parquet.scattered import join_runs, read_requests

DATA = np.random.default_rng(0).bytes(100_000)


@pytest.fixture(autouse=True, params=["always", "checked"])
def mode(request):
    with kernel_mode(request.param):
        yield


def test_joined_runs_have_the_crc_of_their_bytes():
    rng = np.random.default_rng(1)
    edges = np.sort(rng.choice(len(DATA), 80, replace=False)).reshape(-1, 2).tolist()
    fetched, runs = b"", []
    for number, (start, end) in enumerate(edges):
        fetched += b"gap" if number in (7, 8, 30) else b""
        runs.append((start, end, len(fetched), zlib.crc32(DATA[:start]), zlib.crc32(DATA[:end])))
        fetched += DATA[start:end]
    joined = np.empty(len(runs), Run.dtype)
    assert join_runs(np.array(runs, Run.dtype), joined) == 4
    assert sum(joined["end"][:4] - joined["start"][:4]) == len(fetched) - 9
    for start, end, place, before, after in joined[:4].tolist():
        assert zlib.crc32(fetched[place : place + end - start], before) == after


@pytest.mark.parametrize(
    ("last", "is_whole"),
    [((99_995, 5, 10), True), ((99_996, 5, 10), False), ((0, 5, 11), False), ((-1, 5, 10), False)],
)
def test_a_request_must_lie_in_the_file_and_in_the_target(tmp_path, last, is_whole):
    (path := tmp_path / "data").write_bytes(DATA)
    requests, target = np.array([(50, 0, 5), last], Request.dtype), np.zeros(10, np.uint8)
    with path.open("rb") as file:
        assert read_requests(file.fileno(), requests, target) == is_whole
    assert target.tobytes().startswith(DATA[50:55] + (DATA[-5:] if is_whole else b""))


def test_a_flipped_bit_among_many_taken_rows_is_found(tmp_path):
    vectors = np.random.default_rng(2).random((1024, 768), np.float32)
    tl.write_batches(tmp_path, [{"vector": vectors}])
    rows = np.arange(0, 1024, 16)
    taken = tl.from_arrow(tl.open_dataset(tmp_path).take(rows), "numpy")["vector"]
    np.testing.assert_array_equal(taken, vectors[rows])
    (shard,) = tmp_path.glob("*.parquet")
    stored = bytearray(shard.read_bytes())
    stored[stored.index(vectors[512].tobytes())] ^= 1
    shard.write_bytes(stored)
    with pytest.raises(CorruptionError, match="the checksum of bytes"):
        tl.open_dataset(tmp_path).take(rows)
