"""The names and bodies of the features in many records, found by one protobuf parse.

Messages that are joined end to end merge, and repeated fields then gather all their values. So
under a definition in which a map's entry is one message with repeated keys and values, a whole
batch parses into two lists. A marker between the records tells the rows apart.
"""

import itertools
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from tfxio_lite.coders.tf_example.features import Kind, Kinds
from tfxio_lite.errors import DataError, SpecMismatchError
from tfxio_lite.tensors.strings import ByteStrings

# The fields of a SequenceExample. An Example has only the first.
FEATURES, FEATURE_LISTS = 1, 2

_MARKER = secrets.token_bytes(16)  # No stored record can know it.
# Up to about here, looking at each record costs less than the fixed steps of a bulk parse.
_FEW_LOOKUPS = 200
_END_FIELD = 15
_NO_KIND = 255
_KIND_OF_TAG = np.full(256, _NO_KIND, np.uint8)
_KIND_OF_TAG[[0x0A, 0x12, 0x1A]] = Kind.BYTES, Kind.FLOAT, Kind.INT


def _field(number: int, body: bytes) -> bytes:
    return bytes([number << 3 | 2, len(body)]) + body


def _message_classes() -> dict[str, Any]:
    def many(name: str, number: int) -> dict[str, Any]:
        return {"name": name, "number": number, "type": "TYPE_BYTES", "label": "LABEL_REPEATED"}

    def one(name: str, number: int, message: str) -> dict[str, Any]:
        return many(name, number) | {
            "type": "TYPE_MESSAGE",
            "label": "LABEL_OPTIONAL",
            "type_name": f".{message}",
        }

    messages: dict[str, Any] = {
        "Entry": [many("keys", 1), many("values", 2)],
        "Map": [one("entry", 1, "Entry")],
        "Repeated": [many("items", 1)],
        "Lists": [many(kind.name, kind.value) for kind in (Kind.BYTES, Kind.FLOAT, Kind.INT)],
        "ListsEntry": [one("value", 2, "Lists")],
        "ListsMap": [one("entry", 1, "ListsEntry")],
        "Counted": [one("map", FEATURES, "ListsMap"), many("ends", _END_FIELD)],
        "Features": [one("map", FEATURES, "Map")],
        "FeatureLists": [one("map", FEATURE_LISTS, "Map")],
    }
    types: Any = [{"name": name, "field": fields} for name, fields in messages.items()]
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorProto(name="merged.proto", message_type=types))
    return {n: message_factory.GetMessageClass(pool.FindMessageTypeByName(n)) for n in messages}


_CLASSES = _message_classes()
_MERGED = {FEATURES: _CLASSES["Features"], FEATURE_LISTS: _CLASSES["FeatureLists"]}
_SEPARATORS = {
    field: _field(field, _field(1, _field(1, _MARKER) + _field(2, b""))) for field in _MERGED
}


class Entries(NamedTuple):
    """The entries of one map of each record, by row. Of two with one key, the last is kept.

    Attributes:
        codes: a number for each distinct key.
        keys, rows, values: each entry's code, its record, and its serialized value.
    """

    codes: dict[bytes, int]
    keys: np.ndarray
    rows: np.ndarray
    values: np.ndarray

    def names(self) -> dict[str, int]:
        """Return the codes of the keys as text, in order."""
        names = {}
        for key, code in sorted(self.codes.items()):
            try:
                names[key.decode()] = code
            except UnicodeDecodeError:
                problem = f"the feature name {key!r:.60} is not UTF-8. Write the record again."
                raise DataError(problem, row=self.rows[self.keys == code][0]) from None
        return names


def map_entries(records: Sequence[bytes], field: int) -> Entries:
    entries = _merged_entries(records, field)
    if entries is None:
        entries = _merged_entries(rewritten(records, field), field)
    if entries is None:
        raise DataError("the records are not tf.Examples. Check what wrote them.")
    return entries


def _merged_entries(records: Sequence[bytes], field: int) -> Entries | None:
    try:
        entry = _MERGED[field].FromString(_SEPARATORS[field].join([*records, b""])).map.entry
    except DecodeError:
        return None
    keys, values = entry.keys[:], entry.values[:]
    codes = dict(zip(dict.fromkeys([_MARKER, *keys]), itertools.count()))
    coded = np.fromiter(map(codes.__getitem__, keys), np.int64, len(keys))
    rows = np.cumsum(coded == 0)
    if len(keys) != len(values) or (rows[-1] if keys else 0) != len(records):
        return None
    cells = rows * len(codes) + coded
    order = np.argsort(cells, kind="stable")
    kept = order[np.append(np.diff(cells[order]) > 0, True)[: len(keys)] & (coded[order] > 0)]
    del codes[_MARKER]
    return Entries(codes, coded[kept], rows[kept], np.fromiter(values, object, len(values))[kept])


def null_cells(
    records: Sequence[bytes], names: Sequence[str], is_empty: np.ndarray
) -> np.ndarray | None:
    """Of the features that gave no values, by name and then by record, tell which have no list."""
    if not np.count_nonzero(is_empty):
        return None
    rows = np.flatnonzero(is_empty.any(axis=0))
    doubtful = list(map(records.__getitem__, rows.tolist()))
    if _count_lists(doubtful) == len(is_empty) * len(rows) - np.count_nonzero(is_empty):
        return is_empty  # No list is empty.
    places = np.flatnonzero(is_empty.any(axis=1))
    try:
        is_listed = _have_lists(doubtful, [names[place] for place in places.tolist()])
    except DataError as error:
        raise error.located(row=None if error.row is None else rows[error.row]) from None
    nulls = np.zeros_like(is_empty)
    nulls[places[:, None], rows] = ~is_listed
    return nulls


def _count_lists(records: Sequence[bytes]) -> int | None:
    """Return how many lists the Examples hold in all, or None if one is not sound."""
    try:
        merged = _CLASSES["Counted"].FromString(_field(_END_FIELD, b"").join([*records, b""]))
    except DecodeError:
        return None
    lists = merged.map.entry.value
    count = len(lists.BYTES) + len(lists.FLOAT) + len(lists.INT)
    return count if len(merged.ends) == len(records) else None


def _have_lists(records: Sequence[bytes], names: Sequence[str]) -> np.ndarray:
    """Return, by name and then by record, whether the feature is there and holds a list."""
    if len(records) * (len(names) + 8) <= _FEW_LOOKUPS:
        maps = [message.features.feature for message in _parsed(records, FEATURES)]
        found = [[n in each and each[n].WhichOneof("kind") for each in maps] for n in names]
        return np.array(found, object).astype(bool)
    entries = map_entries(records, FEATURES)
    place_of = np.full(len(entries.codes) + 1, -1)
    place_of[[entries.codes.get(name.encode(), 0) for name in names]] = np.arange(len(names))
    wanted = np.flatnonzero(place_of[entries.keys] >= 0)
    is_listed = np.zeros((len(names), len(records)), bool)
    features = entries.values[wanted]
    is_listed[place_of[entries.keys[wanted]], entries.rows[wanted]] = features.astype(bool)
    return is_listed


def repeated_bytes(message: bytes) -> list[bytes] | None:
    """Return a BytesList's strings or a FeatureList's steps, or None if it is malformed."""
    try:
        return _CLASSES["Repeated"].FromString(message).items[:]
    except DecodeError:
        return None


def steps_of(feature_lists: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the offsets and serialized Features of FeatureLists, or None if one is malformed."""
    steps = repeated_bytes(_field(1, _MARKER).join([*feature_lists, b""]))
    if steps is None:
        return None
    is_marker = np.fromiter(map(_MARKER.__eq__, steps), bool, len(steps))
    ends = np.flatnonzero(is_marker)
    if len(ends) != len(feature_lists):
        return None
    offsets = np.append(0, ends - np.arange(len(ends)))
    return offsets, np.fromiter(steps, object, len(steps))[~is_marker]


def rewritten(records: Sequence[bytes], field: int) -> list[bytes]:
    """Return the records as protobuf itself writes them, or name the one that it cannot read.

    This is slow, and is needed only for damage and for unusual encodings.
    """
    messages = _parsed(records, field)
    for message in messages:
        message.DiscardUnknownFields()
    return [message.SerializeToString() for message in messages]


def _parsed(records: Sequence[bytes], field: int) -> list[Any]:
    from tensorflow.core.example import example_pb2

    message_class = example_pb2.Example if field == FEATURES else example_pb2.SequenceExample
    messages = []
    for row, record in enumerate(records):
        try:
            messages.append(message_class.FromString(record))
        except (DecodeError, UnicodeDecodeError):
            raise DataError(
                f"{record!r:.60} is not a serialized tf.train.{message_class.__name__}. Read "
                "records of another kind with RawTfRecordTFXIO.",
                row=row,
            ) from None
    return messages


def infer_kinds(records: Sequence[bytes], known: Kinds, *, add_names: bool = True) -> Kinds:
    """Return `known` with the features of these records, by name. A feature keeps one kind."""
    entries = map_entries(records, FEATURES)
    found = _kinds_of(entries.values)
    if (found == _NO_KIND).any():
        entries = map_entries(rewritten(records, FEATURES), FEATURES)
        found = _kinds_of(entries.values)
    typed = np.flatnonzero(found)
    expected = np.zeros(len(entries.codes) + 1, np.uint8)
    codes, firsts = np.unique(entries.keys[typed], return_index=True)
    expected[codes] = found[typed[firsts]]
    names = {name: code for name, code in entries.names().items() if add_names or name in known}
    kinds = known | {name: known.get(name) or Kind(expected[code]) for name, code in names.items()}
    expected[:] = Kind.NONE
    expected[list(names.values())] = [kinds[name] for name in names]
    wrong = np.flatnonzero((found != expected[entries.keys]) & (found * expected[entries.keys] > 0))
    if len(wrong):
        name = next(name for name, code in names.items() if code == entries.keys[wrong[0]])
        holds = Kind(found[wrong[0]]).name
        raise SpecMismatchError(
            f"the feature holds {holds} values, but "
            + (
                f"earlier records hold {kinds[name].name}. Give a schema that leaves it out."
                if add_names
                else f"is declared {kinds[name].name}. Correct the schema, or leave it out."
            ),
            name,
            entries.rows[wrong[0]],
        )
    return dict(sorted(kinds.items()))


def _kinds_of(features: np.ndarray) -> np.ndarray:
    offsets, data = ByteStrings.from_objects(features).buffers()
    tags = np.frombuffer(data + b"\0", np.uint8)[offsets[:-1]]
    return _KIND_OF_TAG[tags] * (np.diff(offsets) > 0)
