"""A number for each row that follows from its key's value and a seed, and from nothing else.

Splits rely on these exact numbers: a change here would move users between train and validation.

Each value is first spelled in bytes that do not depend on its type. A whole number is its digits,
so 17, 17.0 and "17" are one key. A fraction is its first 15 digits, so 1.1 and a decimal 1.10
are one too. A time is its seconds since 1970, and then its nanoseconds.
"""

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.types import is_binary_like, is_list_like, list_levels
from tfxio_lite.conversion.values.columns import ValueColumn, lone_values, value_columns
from tfxio_lite.errors import ArgumentError, DataError, unknown_name
from tfxio_lite.metadata.inference import element_dtype
from tfxio_lite.metadata.layout import Layouts
from tfxio_lite.sources.permutation import random_words, scramble
from tfxio_lite.tensors.strings import ByteStrings

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SECONDS_PER_DAY = 86_400


class Key:
    """One or more scalar tensors.

    Attributes:
        columns: the stored columns that it needs.
    """

    def __init__(self, names: Sequence[str], schema: pa.Schema, layouts: Layouts) -> None:
        values = value_columns(schema, layouts)
        if unknown := [name for name in names if name not in values]:
            raise unknown_name("column", unknown[0], values)
        self._values = [values[name] for name in names]
        if unfit := [value.name for value in self._values if not _may_be_scalar(value)]:
            raise ArgumentError(
                f"A key is one number, string or time in each row, and {unfit[0]!r} is not. "
                "Choose another column, or map this one to a scalar."
            )
        self.columns = tuple(dict.fromkeys(c for value in self._values for c in value.columns))

    def hashes(self, batch: pa.RecordBatch, seed: int) -> np.ndarray:
        """Return a uniform uint64 for each row."""
        salt = random_words(1, seed, "key")[0]
        hashes = np.full(len(batch), salt)
        for value in self._values:
            try:
                distinct = _present(value.array(batch)).dictionary_encode()
            except DataError as error:
                raise error.located(tensor=value.name) from None
            codes = access.to_numpy(distinct.indices, np.dtype(np.int32))
            hashes += _hashed(_spelled(distinct.dictionary), salt)[codes]
            scramble(hashes)
        return hashes


def _may_be_scalar(value: ValueColumn) -> bool:
    layout = value.layout
    if layout is None or element_dtype(list_levels(value.field.type)[1]) is None:
        return False
    return layout.kind == "varlen" or layout.spec.shape[1:] in ((), (1,))


def _present(keys: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    keys = lone_values(keys) if is_list_like(keys.type) else keys
    if pa.types.is_floating(keys.type):
        keys = keys.cast(pa.float64())
    elif is_binary_like(keys.type):
        keys = keys.cast(pa.large_binary())
    missing = access.to_numpy(pc.is_null(keys, nan_is_null=True), np.dtype(bool))
    if missing.any():
        raise DataError(
            "the key is null or NaN, so the row belongs to no part. Filter such rows out first, "
            "or open the dataset with `defaults=`.",
            row=int(missing.argmax()),
        )
    return keys


def _spelled(keys: pa.Array) -> pa.Array:
    if pa.types.is_floating(keys.type):
        return _spelled_floats(access.to_numpy(keys, np.dtype(np.float64)))
    if pa.types.is_temporal(keys.type):
        return _spelled_times(keys)
    if pa.types.is_decimal(keys.type):
        return _spelled_decimals(keys)
    if pa.types.is_boolean(keys.type):
        keys = keys.cast(pa.int8())
    return _digits(keys) if pa.types.is_integer(keys.type) else keys.cast(pa.large_binary())


def _digits(integers: pa.Array | np.ndarray) -> pa.Array:
    array = pa.array(integers) if isinstance(integers, np.ndarray) else integers
    return array.cast(pa.large_string()).cast(pa.large_binary())


def _joined(first: pa.Array, separator: bytes, second: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    return pc.binary_join_element_wise(first, second, pa.scalar(separator, pa.large_binary()))


def _spelled_floats(numbers: np.ndarray) -> pa.Array:
    """What is infinite, or too large for any integer type, is spelled by its bits."""
    import pyarrow.compute as pc

    is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0**64)
    sizes = _digits(np.where(is_whole, np.abs(numbers), 0).astype(np.uint64))
    nothing = pa.repeat(pa.scalar(b"", pa.large_binary()), len(numbers))
    whole = pc.if_else(numbers < 0, _joined(nothing, b"-", sizes), sizes)
    bits = _joined(nothing, b"bits ", _digits(numbers.view(np.uint64)))
    is_fraction = numbers != np.floor(numbers)
    fractions = _spelled_fractions(numbers[is_fraction])
    return pc.replace_with_mask(pc.if_else(is_whole, whole, bits), is_fraction, fractions)


def _spelled_fractions(numbers: np.ndarray) -> pa.Array:
    """Any later digits are noise: Arrow's cast of a decimal often misses the nearest float."""
    spell = functools.partial(np.format_float_positional, precision=15, fractional=False, trim="-")
    return pa.array(map(spell, numbers), pa.large_binary())


def _spelled_decimals(keys: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    numbers = keys.to_pylist()
    whole = pa.array([str(int(x)) if x == int(x) else None for x in numbers], pa.large_binary())
    return pc.coalesce(whole, _spelled_floats(np.array(numbers, np.float64)))


def _spelled_times(times: pa.Array) -> pa.Array:
    counts = access.to_numpy(times, np.dtype(f"int{times.type.bit_width}")).astype(np.int64)
    if pa.types.is_date32(times.type):
        counts, per_second = counts * _SECONDS_PER_DAY, 1
    else:
        per_second = _PER_SECOND[getattr(times.type, "unit", "ms")]
    seconds, rest = np.divmod(counts, per_second)
    return _joined(_digits(seconds), b" s ", _digits(rest * (10**9 // per_second)))


def _hashed(strings: pa.Array, salt: np.uint64) -> np.ndarray:
    """Return, for each string, the sum of a random word for each of its bytes and its place."""
    offsets, data = ByteStrings(strings).buffers()
    places = np.arange(len(data)) - np.repeat(offsets[:-1], np.diff(offsets))
    words = (places * 256 + np.frombuffer(data, np.uint8)).astype(np.uint64)
    words *= np.uint64(0x9E3779B97F4A7C15)
    words += salt
    sums = np.zeros(len(data) + 1, np.uint64)
    np.cumsum(scramble(words), out=sums[1:])
    return np.diff(sums[offsets])
