"""The three kinds of list that a `tf.train.Feature` holds, and the features a schema declares."""

import enum
from collections.abc import Iterable

import pyarrow as pa
from google.protobuf.message import DecodeError
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.errors import ArgumentError, also

SEQUENCE_COLUMN = "##SEQUENCE##"


class Kind(enum.IntEnum):
    """Which list a feature holds. The values are the field numbers of `tf.train.Feature`."""

    NONE = 0
    BYTES = 1
    FLOAT = 2
    INT = 3


Kinds = dict[str, Kind]

COLUMN_TYPES = {
    Kind.NONE: pa.null(),
    Kind.BYTES: pa.large_list(pa.large_binary()),
    Kind.FLOAT: pa.large_list(pa.float32()),
    Kind.INT: pa.large_list(pa.int64()),
}
_KIND_OF = {schema_pb2.BYTES: Kind.BYTES, schema_pb2.FLOAT: Kind.FLOAT, schema_pb2.INT: Kind.INT}


def schema_of(kinds: Kinds) -> pa.Schema:
    return pa.schema([(name, COLUMN_TYPES[kind]) for name, kind in kinds.items()])


def parse_schema(serialized: object) -> schema_pb2.Schema:
    if not isinstance(serialized, bytes):
        raise ArgumentError(
            f"Expected a serialized TFMD Schema, not {type(serialized).__name__}. Pass "
            "schema.SerializeToString()."
        )
    try:
        return schema_pb2.Schema.FromString(serialized)
    except DecodeError:
        error = ArgumentError("These bytes are not a serialized TFMD Schema.")
        raise also(RuntimeError, error) from None


def declared_kinds(features: Iterable[schema_pb2.Feature]) -> Kinds:
    """Return the kinds of a schema's features. Of two with one name, the first counts."""
    kinds: Kinds = {}
    for feature in features:
        if feature.type not in _KIND_OF:
            raise ArgumentError(
                f"Feature {feature.name!r} must have the type INT, FLOAT or BYTES. Only a "
                f"SequenceExample has a STRUCT, which is named {SEQUENCE_COLUMN!r}."
            )
        kinds.setdefault(feature.name, _KIND_OF[feature.type])
    return kinds
