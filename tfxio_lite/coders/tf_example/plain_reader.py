"""Serialized tf.Examples as Arrow columns, without the kernels.

Protobuf reads records that are, byte for byte, what it would write, so a look at a small file loads
neither Numba nor TensorFlow. What damage and odd encodings mean is decided in `feature_parser`.
"""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
from google.protobuf.message import DecodeError, Message

from tfxio_lite.arrow.access import from_numpy, large_list
from tfxio_lite.coders.tf_example.entries import (
    FEATURE_LISTS,
    MESSAGES,
    Entries,
    entries_of,
    infer_kinds,
    map_entries,
    names_in,
    rewritten,
    steps_of,
)
from tfxio_lite.coders.tf_example.features import COLUMN_TYPES, Kind, Kinds
from tfxio_lite.coders.tf_example.wire import Pieces, in_row, map_entry
from tfxio_lite.errors import DataError
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import splits_of

if TYPE_CHECKING:
    from tfxio_lite.coders.tf_example.feature_parser import FeatureParser

_STEP = "step"


def read_features(records: Sequence[bytes], kinds: Kinds) -> list[pa.Array]:
    """Return a column for each feature. They must all have a kind."""
    columns = by_protobuf(records, kinds)
    return _parser(tuple(kinds.items())).parse(records) if columns is None else columns


@functools.lru_cache(maxsize=64)
def _parser(kinds: tuple[tuple[str, Kind], ...]) -> "FeatureParser":
    from tfxio_lite.coders.tf_example.feature_parser import FeatureParser  # It loads TensorFlow.

    return FeatureParser(dict(kinds))


def by_protobuf(records: Sequence[bytes], kinds: Kinds) -> list[pa.Array] | None:
    """Return what `FeatureParser` would, or None to leave the records to it."""
    try:
        maps = [_plain_entries(record) for record in records]
        return [_column(maps, name.encode(), kind) for name, kind in kinds.items()]
    except DecodeError:
        return None


def _plain(message_class: type[Message], serialized: bytes) -> Message:
    message = message_class.FromString(serialized)
    message.DiscardUnknownFields()
    if message.SerializeToString() != serialized:
        raise DecodeError("protobuf would not write these bytes")
    return message


def _plain_entries(record: bytes) -> Entries:
    message = _plain(MESSAGES["Features"], record)
    entries = entries_of(message)
    if entries is None or len(entries) != len(message.map.entries):
        raise DecodeError("a key or a value is missing or repeated")
    return entries


def _column(maps: Sequence[Entries], key: bytes, kind: Kind) -> pa.Array:
    features, message_class = [entries.get(key, b"") for entries in maps], MESSAGES[kind.name]
    lists = [_plain(message_class, feature).list.items[:] for feature in features]
    offsets, items = _offsets_of(lists), itertools.chain.from_iterable(lists)
    if kind == Kind.INT:
        values = from_numpy(np.fromiter(items, np.int64), pa.int64())
    elif kind == Kind.BYTES:
        values = _binary(list(items))
    elif (offsets % 4).any():
        raise DecodeError("a float is cut short")
    else:
        values = from_numpy(np.frombuffer(b"".join(lists), np.float32), pa.float32())
        offsets //= 4
    nulls = None if all(features) else np.array([not feature for feature in features])
    return large_list(COLUMN_TYPES[kind], offsets, values, nulls)


def _offsets_of(lists: Sequence[Sequence[object]]) -> np.ndarray:
    return splits_of(np.fromiter(map(len, lists), np.int64, len(lists)))


def _binary(strings: Sequence[bytes]) -> pa.Array:
    """`pa.array` would import pandas."""
    return ByteStrings.from_buffers(_offsets_of(strings), b"".join(strings)).array


def infer_list_kinds(records: Sequence[bytes], known: Kinds, column: str) -> Kinds:
    """Return `known` with the feature lists of these records, by name."""
    maps, kinds = map_entries(records, FEATURE_LISTS), dict(known)
    for name in names_in(maps):
        steps = _steps(records, maps, name)
        with _errors_in(f"{column}.{name}", steps):
            kinds[name] = infer_kinds(steps.examples, {_STEP: kinds.get(name, Kind.NONE)})[_STEP]
    return dict(sorted(kinds.items()))


def read_feature_lists(records: Sequence[bytes], kinds: Kinds, column: str) -> list[pa.Array]:
    """Return a column for each feature list."""
    maps, columns = map_entries(records, FEATURE_LISTS), []
    for name, kind in kinds.items():
        steps = _steps(records, maps, name)
        with _errors_in(f"{column}.{name}", steps):
            no_lists = [pa.nulls(len(steps.examples))]
            (values,) = read_features(steps.examples, {_STEP: kind}) if kind else no_lists
        nulls = steps.is_absent if steps.is_absent.any() else None
        columns.append(large_list(pa.large_list(values.type), steps.offsets, values, nulls))
    return columns


class _Steps(NamedTuple):
    """One feature list of every record. Each step is made an Example, so one parser does all."""

    offsets: np.ndarray
    is_absent: np.ndarray
    examples: list[bytes]


def _steps(records: Sequence[bytes], maps: Sequence[Entries], name: str) -> _Steps:
    key = name.encode()
    lists = [steps for entries in maps if (steps := steps_of(entries.get(key, b""))) is not None]
    if len(lists) < len(maps):
        rewritten(records, FEATURE_LISTS)  # It names the record.
        raise DataError(f"the feature list {name!r} is malformed. Write the records again.")
    features = Pieces.of(_binary(list(itertools.chain.from_iterable(lists))))
    examples = ByteStrings(map_entry(_STEP, features).as_field(1).joined()).to_objects()
    is_absent = np.array([key not in entries for entries in maps], bool)
    return _Steps(_offsets_of(lists), is_absent, examples.tolist())


@contextlib.contextmanager
def _errors_in(tensor: str, steps: _Steps) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise in_row(error, steps.offsets).located(tensor=tensor) from None
