"""The keys of examples, and the order that they give."""

import functools
import hashlib
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.errors import SpecMismatchError
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import splits_of

try:  # For a few bytes, CPython's own MD5 takes a third of the time of OpenSSL's.
    from _md5 import md5
except ImportError:
    md5 = functools.partial(hashlib.md5, usedforsecurity=False)

_DIGEST_BYTES = 16
_INTEGER_LIMIT = 1 << 127


def key_fields(shuffles: bool) -> list[pa.Field]:
    """The last two columns of rows that are being sorted: the key's text, and what orders it."""
    order = pa.binary(_DIGEST_BYTES) if shuffles else pa.large_binary()
    return [pa.field("key", pa.large_binary()), pa.field("order", order)]


def key_columns(keys: Sequence[Any], split: str, shuffles: bool) -> list[pa.Array]:
    """Return those two columns. An error's `row` is the key's position."""
    if set(map(type, keys)) == {int}:
        texts = [b"%d" % key for key in keys]
    else:
        keys = [_plain(key, row) for row, key in enumerate(keys)]
        # TFDS hashes a path alike on every system.
        texts = [k if isinstance(k, bytes) else _encoded(str(k).replace("\\", "/")) for k in keys]
    if not shuffles:
        return [_binary(texts), _binary([_ordered(key, row) for row, key in enumerate(keys)])]
    salt = split.encode()
    digests = pa.py_buffer(b"".join([md5(salt + text).digest() for text in texts]))
    order = pa.Array.from_buffers(pa.binary(_DIGEST_BYTES), len(texts), [None, digests], 0)
    return [_binary(texts), order]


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
    return b"i" + (operator.index(key) + _INTEGER_LIMIT).to_bytes(_DIGEST_BYTES)


def _binary(items: Sequence[bytes]) -> pa.Array:
    offsets = splits_of(np.fromiter(map(len, items), np.int64, len(items)))
    return ByteStrings.from_buffers(offsets, b"".join(items)).array
