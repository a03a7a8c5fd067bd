"""Records made by protobuf and TensorFlow themselves, for tests to read."""

import numpy as np
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2

SEQUENCE = "##SEQUENCE##"
NO_LIST = {}


def ints(*values):
    return {"int64_list": {"value": values}}


def floats(*values):
    return {"float_list": {"value": values}}


def strings(*values):
    return {"bytes_list": {"value": values}}


def field(number, body):
    """Return a field of under 128 bytes."""
    return bytes([number << 3 | 2, len(body)]) + body


def _features(features):
    """Older protobuf releases take no dict as a map's value."""
    return {"feature": {name: tf.train.Feature(**lists) for name, lists in features.items()}}


def example(**features):
    return tf.train.Example(features=_features(features)).SerializeToString()


def sequence_example(context=None, **lists):
    lists = {name: tf.train.FeatureList(feature=steps) for name, steps in lists.items()}
    return tf.train.SequenceExample(
        context=_features(context or {}), feature_lists={"feature_list": lists}
    ).SerializeToString()


def schema_of(lists=None, **types):
    def features(types):
        return [{"name": name, "type": kind} for name, kind in types.items()]

    schema = schema_pb2.Schema(feature=features(types))
    if lists:
        schema.feature.add(name=SEQUENCE, type="STRUCT", struct_domain={"feature": features(lists)})
    return schema


def write_records(path, records, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record)
    return path


RANDOM_TYPES = {"i": "INT", "f": "FLOAT", "s": "BYTES", "naïve" * 30: "INT"}


def _random_feature(rng, kind, bits=64):
    if rng.random() < 0.15:
        return NO_LIST
    count = rng.choice([0, 1, 1, 2, 150])
    if kind == "INT":
        wide = rng.integers(-(2**63), 2**63, count)
        return ints(*(wide >> rng.integers(64 - bits, 64, count)).tolist())
    if kind == "FLOAT":
        return floats(*rng.standard_normal(count, np.float32).tolist())
    # One value looks like a feature with an empty list.
    choices = [b"", b"\0", b"\xff\xfe", b"word", example(i=ints()), b"x" * 200]
    return strings(*(choices[index] for index in rng.integers(0, len(choices), count)))


def _some_types(rng, types=RANDOM_TYPES):
    return [item for item in types.items() if rng.random() < 0.75]


def _random_features(rng, types=RANDOM_TYPES):
    return {name: _random_feature(rng, kind) for name, kind in _some_types(rng, types)}


def random_examples(seed, count, types=RANDOM_TYPES):
    rng = np.random.default_rng(seed)
    return [example(**_random_features(rng, types)) for _ in range(count)]


def random_sequence_examples(seed, count, step_bits=64):
    rng = np.random.default_rng(seed)

    def lists():
        return {
            name: [_random_feature(rng, kind, step_bits) for _ in range(rng.integers(0, 4))]
            for name, kind in _some_types(rng)
        }

    return [sequence_example(_random_features(rng), **lists()) for _ in range(count)]
