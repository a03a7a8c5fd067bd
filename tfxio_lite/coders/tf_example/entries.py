"""The names and bodies of each record's features, by protobuf and without TensorFlow.

This is the slow way, for a few records and for those that the kernels decline. A feature's body
is left as bytes, so that damage in a feature that nobody reads does no harm.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError, Message

from tfxio_lite.coders.tf_example.features import Kind, Kinds
from tfxio_lite.errors import DataError, SpecMismatchError

# The fields of a SequenceExample. An Example has only the first.
FEATURES, FEATURE_LISTS = 1, 2

# One map of one record. Of two entries with one key, the last is kept.
Entries = dict[bytes, bytes]

# Up to about here, records in which a feature gave no values are parsed whole.
_FEW_LOOKUPS = 200
# An empty field that is put after each record, to see that none runs into the next.
_END_FIELD = 15
_END = bytes([_END_FIELD << 3 | 2, 0])
_KIND_OF_TAG = {b"": Kind.NONE, b"\x0a": Kind.BYTES, b"\x12": Kind.FLOAT, b"\x1a": Kind.INT}


def _message_classes() -> dict[str, type[Message]]:
    def field(name: str, number: int, of: str = "", label: str = "LABEL_OPTIONAL") -> Message:
        kind = {"type": "TYPE_MESSAGE", "type_name": f".{of}"} if of else {"type": "TYPE_BYTES"}
        return descriptor_pb2.FieldDescriptorProto(name=name, number=number, label=label, **kind)

    def many(name: str, number: int, of: str = "") -> Message:
        return field(name, number, of, "LABEL_REPEATED")

    integers = many("items", 1)
    integers.type, integers.options.packed = integers.TYPE_INT64, True
    messages = {
        "Entry": [many("keys", 1), many("values", 2)],
        "Map": [many("entries", 1, "Entry")],
        "Features": [field("map", FEATURES, "Map"), field("other", FEATURE_LISTS)],
        "FeatureLists": [field("other", FEATURES), field("map", FEATURE_LISTS, "Map")],
        # Messages that are joined end to end merge, so these gather the lists of a whole batch.
        "Lists": [many(kind.name, kind) for kind in Kind if kind],
        "ListsEntry": [field("value", 2, "Lists")],
        "ListsMap": [field("entry", 1, "ListsEntry")],
        "Counted": [field("map", FEATURES, "ListsMap"), many("ends", _END_FIELD)],
        "Repeated": [many("items", 1)],
        "Packed": [field("items", 1)],
        "Integers": [integers],
        # Floats stay bytes: a Python float would change the bits of some NaNs.
        "BYTES": [field("list", Kind.BYTES, "Repeated")],
        "FLOAT": [field("list", Kind.FLOAT, "Packed")],
        "INT": [field("list", Kind.INT, "Integers")],
    }
    types = [descriptor_pb2.DescriptorProto(name=n, field=each) for n, each in messages.items()]
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorProto(name="entries.proto", message_type=types))
    return {n: message_factory.GetMessageClass(pool.FindMessageTypeByName(n)) for n in messages}


MESSAGES = _message_classes()
_RECORDS = {FEATURES: MESSAGES["Features"], FEATURE_LISTS: MESSAGES["FeatureLists"]}


def record_of(keys: Iterable[bytes]) -> bytes:
    """Return an Example with these features, which hold no lists."""
    entries = [{"keys": [key], "values": [b""]} for key in keys]
    return _RECORDS[FEATURES](map={"entries": entries}).SerializeToString()


def entries_of(record: Message) -> Entries | None:
    """Return None unless each entry has one key and one value."""
    entries = {}
    try:
        for entry in record.map.entries:
            (key,), (value,) = entry.keys, entry.values
            entries[key] = value
    except ValueError:
        return None
    return entries


def map_entries(records: Sequence[bytes], field: int) -> list[Entries]:
    maps = _maps(records, field)
    if maps is None:
        maps = _maps(rewritten(records, field), field)
    if maps is None:
        raise DataError("the records are not tf.Examples. Check what wrote them.")
    return maps


def _maps(records: Sequence[bytes], field: int) -> list[Entries] | None:
    try:
        maps = [entries_of(_RECORDS[field].FromString(record)) for record in records]
    except DecodeError:
        return None
    sound = [entries for entries in maps if entries is not None]
    return sound if len(sound) == len(maps) else None


def names_in(maps: Sequence[Entries]) -> list[str]:
    """Return the keys as text, in order."""
    names = []
    for key in sorted(set().union(*maps)):
        try:
            names.append(key.decode())
        except UnicodeDecodeError:
            row = next(row for row, entries in enumerate(maps) if key in entries)
            problem = f"the feature name {key!r:.60} is not UTF-8. Write the record again."
            raise DataError(problem, row=row) from None
    return names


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
        merged = MESSAGES["Counted"].FromString(_END.join([*records, b""]))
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
    maps, keys = map_entries(records, FEATURES), [name.encode() for name in names]
    return np.array([[bool(entries.get(key)) for entries in maps] for key in keys])


def steps_of(feature_list: bytes) -> list[bytes] | None:
    """Return the serialized Features of a FeatureList, or None if it is malformed."""
    try:
        return MESSAGES["Repeated"].FromString(feature_list).items[:]
    except DecodeError:
        return None


def rewritten(records: Sequence[bytes], field: int) -> list[bytes]:
    """Return the records as protobuf itself writes them, or name the one that it cannot read.

    This is slow, and is needed only for damage and for unusual encodings.
    """
    messages = _parsed(records, field)
    for message in messages:
        message.DiscardUnknownFields()
    return [message.SerializeToString() for message in messages]


def _parsed(records: Sequence[bytes], field: int) -> list[Message]:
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
    maps = map_entries(records, FEATURES)
    if any(value[:1] not in _KIND_OF_TAG for entries in maps for value in entries.values()):
        maps = map_entries(rewritten(records, FEATURES), FEATURES)
    names = {name.encode(): name for name in names_in(maps) if add_names or name in known}
    kinds = dict.fromkeys(names.values(), Kind.NONE) | known
    for row, entries in enumerate(maps):
        for key, value in entries.items():
            if value and key in names:
                name, holds = names[key], _KIND_OF_TAG[value[:1]]
                kinds[name] = kinds[name] or holds
                if holds != kinds[name]:
                    raise SpecMismatchError(_mismatch(holds, kinds[name], add_names), name, row)
    return dict(sorted(kinds.items()))


def _mismatch(holds: Kind, expected: Kind, is_inferred: bool) -> str:
    return f"the feature holds {holds.name} values, but " + (
        f"earlier records hold {expected.name}. Give a schema that leaves it out."
        if is_inferred
        else f"is declared {expected.name}. Correct the schema, or leave it out."
    )
