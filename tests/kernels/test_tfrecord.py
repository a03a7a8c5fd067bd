"""The framing kernels agree with google_crc32c and a walk in Python, on any bytes."""

import random

import numpy as np
import pyarrow as pa
import pytest

from tfxio_lite.coders.joined_records import JoinedRecords
from tfxio_lite.formats.tfrecord.framing import checksums, frame_bounds
from tfxio_lite.kernels.declaring import kernel_mode
from tfxio_lite.writing.tfrecord import framed

pytestmark = pytest.mark.parametrize("mode", ["always", "checked"])


def test_checksums_at_every_length_and_alignment(mode):
    records = JoinedRecords(random.Random(0).randbytes(20_000), np.array([*range(70), 9999]), 1, 2)
    with kernel_mode("never"):
        expected = checksums(records)
    with kernel_mode(mode):
        assert checksums(records).tolist() == expected.tolist()


@pytest.mark.parametrize(("start", "size"), [(-1, 1), (2, -1), (0, 9), (1, 2**63 - 1)])
def test_a_span_outside_the_buffer_is_refused(mode, start, size):
    with kernel_mode(mode), pytest.raises(IndexError, match="outside its buffer"):
        checksums(JoinedRecords(bytes(8), np.array([size]), start))


@pytest.mark.parametrize("count", [1000, pytest.param(300_000, marks=pytest.mark.slow)])
def test_damaged_frames_end_where_a_walk_in_python_ends(mode, count):
    rng, counts = random.Random(count), set()
    whole = framed(
        pa.array(map(rng.randbytes, [0, 5, 0, 16, 1, 40]), pa.large_binary())
    ).to_pybytes()
    for _ in range(count):
        data = bytearray(whole)
        for _ in range(rng.randrange(3)):
            at, other = rng.randint(0, len(data)), rng.randrange(len(whole))
            patch = rng.choice([b"", rng.randbytes(1), b"\xff" * 8, whole[other : other + 28]])
            data[at : at + rng.choice([len(patch), 0, 1, 999])] = patch
        with kernel_mode("never"):
            expected = frame_bounds(bytes(data)).tolist()
        with kernel_mode(mode):
            assert frame_bounds(bytes(data)).tolist() == expected, data
        counts.add(len(expected) - 1)
    assert counts >= set(range(7))
