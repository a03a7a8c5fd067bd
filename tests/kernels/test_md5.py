"""The kernel's digests are hashlib's, and it refuses what it cannot hold."""

import hashlib

import numpy as np
import pytest

from tfxio_lite.datasets.build.keys import key_columns
from tfxio_lite.kernels.declaring import kernel_mode
from tfxio_lite.kernels.hashes.md5 import salted_digests


@pytest.mark.parametrize("mode", ["never", "always", "checked"])
def test_texts_of_every_length_around_a_block(mode):
    random = np.random.default_rng(0)
    keys = [random.bytes(size) for size in random.permutation(200)]
    for split in ("", "train", "é" * 40):
        with kernel_mode(mode):
            _, order = key_columns(keys, split, shuffles=True)
        expected = [hashlib.md5(split.encode() + key, usedforsecurity=False) for key in keys]
        assert order.to_pylist() == [each.digest() for each in expected]


@pytest.mark.parametrize("keys", [[0, -1, 2**63 - 1, -(2**63)], [7, 2**63], [7, -(10**30)]])
def test_integers_are_hashed_as_their_decimals(keys):
    assert key_columns(keys, "a", True) == key_columns([*map(str, keys)], "a", True)


@pytest.mark.parametrize(
    ("ends", "room", "salt", "digest_bytes"),
    [
        *(([-1, 2], 200, 0, 16), ([3, 2], 200, 0, 16), ([0, 5], 200, 0, 16)),
        *(([0, 4], 131, 0, 16), ([0, 4], 200, -1, 16), ([0, 4], 200, 69, 16), ([0, 4], 200, 0, 15)),
    ],
)
def test_bad_places_are_refused(ends, room, salt, digest_bytes):
    texts, message, digests = (np.zeros(size, np.uint8) for size in (4, room, digest_bytes))
    with kernel_mode("checked"):
        assert not salted_digests(np.array(ends), texts, message, salt, digests)
