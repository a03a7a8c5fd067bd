"""The keys of examples, and the order that they give."""

import functools
import hashlib
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.errors import SpecMismatchError
from tfxio_lite.kernels.declaring import worth_compiling
from tfxio_lite.kernels.hashes.md5 import BLOCK_BYTES, DIGEST_BYTES, salted_digests
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import splits_of

try:  # For a few bytes, CPython's own MD5 takes a third of the time of OpenSSL's.
    from _md5 import md5
except ImportError:
    md5 = functools.partial(hashlib.md5, usedforsecurity=False)

_INTEGER_LIMIT = 1 << 127


def key_fields(shuffles: bool) -> list[pa.Field]:
    """The last two columns of rows that are being sorted: the key's text, and what orders it."""
    order = pa.binary(DIGEST_BYTES) if shuffles else pa.large_binary()
    return [pa.field("key", pa.large_binary()), pa.field("order", order)]


def key_columns(keys: Sequence[Any], split: str, shuffles: bool) -> list[pa.Array]:
    """Return those two columns. An error's `row` is the key's position."""
    if set(map(type, keys)) == {int}:
        texts = _decimals(keys)
    else:
        keys = [_plain(key, row) for row, key in enumerate(keys)]
        # TFDS hashes a path alike on every system.
        texts = _binary(
            [k if isinstance(k, bytes) else _encoded(str(k).replace("\\", "/")) for k in keys]
        )
    if not shuffles:
        return [texts, _binary([_ordered(key, row) for row, key in enumerate(keys)])]
    buffers = [None, pa.py_buffer(_digests(split.encode(), texts))]
    return [texts, pa.Array.from_buffers(pa.binary(DIGEST_BYTES), len(texts), buffers, 0)]


def _decimals(keys: Sequence[int]) -> pa.Array:
    try:
        numbers = np.fromiter(keys, np.int64, len(keys))
    except OverflowError:
        return _binary([b"%d" % key for key in keys])
    return access.from_numpy(numbers, pa.int64()).cast(pa.large_string()).view(pa.large_binary())


def _digests(salt: bytes, texts: pa.Array) -> bytes | np.ndarray:
    strings = ByteStrings(texts)
    if worth_compiling(texts.nbytes):
        ends, data = strings.buffers()
        message = np.empty(len(salt) + np.diff(ends).max(initial=0) + 2 * BLOCK_BYTES, np.uint8)
        message[: len(salt)] = np.frombuffer(salt, np.uint8)
        digests = np.empty(DIGEST_BYTES * len(texts), np.uint8)
        if salted_digests(ends, np.frombuffer(data, np.uint8), message, len(salt), digests):
            return digests
    return b"".join([md5(salt + text).digest() for text in strings.to_objects()])


def _plain(key: object, row: int) -> int | str | bytes:
    if isinstance(key, (np.ndarray, np.generic)) and key.size == 1:
        key = key.item()
    if not isinstance(key, (int, str, bytes)):
        raise SpecMismatchError(
            f"a key is an int, str or bytes, not a {type(key).__name__}. Convert it with str().",
            row=row,
        )
    return key


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # A file's name need not be valid text.


def _ordered(key: int | str | bytes, row: int) -> bytes:
    """Return bytes that sort as the keys do: integers by value, and then texts."""
    if not isinstance(key, int):
        return b"t" + (key if isinstance(key, bytes) else _encoded(key))
    if not -_INTEGER_LIMIT <= key < _INTEGER_LIMIT:
        raise SpecMismatchError("with disable_shuffling, a key must fit in 128 bits.", row=row)
    return b"i" + (operator.index(key) + _INTEGER_LIMIT).to_bytes(DIGEST_BYTES)


def _binary(items: Sequence[bytes]) -> pa.Array:
    offsets = splits_of(np.fromiter(map(len, items), np.int64, len(items)))
    return ByteStrings.from_buffers(offsets, b"".join(items)).array
