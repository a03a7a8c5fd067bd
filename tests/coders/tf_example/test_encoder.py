import datetime
import decimal
import pickle

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl
from tests.coders.tf_example.records import (
    NO_LIST,
    RANDOM_TYPES,
    example,
    floats,
    ints,
    random_examples,
    schema_of,
    strings,
)
from tfxio_lite import errors
from tfxio_lite.coders import ExamplesToRecordBatchDecoder
from tfxio_lite.coders.tf_example import encoder as example_encoder


def parsed(records):
    return list(map(tf.train.Example.FromString, records))


def encoded(columns, *arguments, **options):
    encoder = tl.RecordBatchToExamplesEncoder(*arguments, **options)
    return pickle.loads(pickle.dumps(encoder)).encode(pa.record_batch(columns))


def ragged_schema(*lengths):
    ragged = {
        "feature_path": {"step": ["values"]},
        "partition": [{"row_length": name} for name in lengths],
    }
    schema = schema_of()
    representation = schema_pb2.TensorRepresentation(ragged_tensor=ragged)
    tl.metadata.SetTensorRepresentationsInSchema(schema, {"x": representation})
    return schema


@pytest.fixture(scope="module")
def random_batch():
    decoder = ExamplesToRecordBatchDecoder(schema_of(**RANDOM_TYPES).SerializeToString())
    return decoder.DecodeBatch(random_examples(2, 120))


@pytest.mark.parametrize(
    ("column", "features"),
    [
        (pa.array([[1, -1], [], None]), [ints(1, -1), ints(), NO_LIST]),
        (pa.array([7, None], pa.int8()), [ints(7), NO_LIST]),
        (pa.array([2**63 - 1], pa.uint64()), [ints(2**63 - 1)]),
        (pa.array([[True, False]]), [ints(1, 0)]),
        (pa.array([0.5, float("inf")]), [floats(0.5), floats(float("inf"))]),
        (pa.array(np.array([1.5], np.float16)), [floats(1.5)]),
        (pa.array(["é", "", None]).dictionary_encode(), [strings("é".encode()), strings(b""), {}]),
        (pa.array([["a\0"]], pa.list_(pa.string_view())), [strings(b"a\0")]),
        (pa.array([decimal.Decimal("1.10")]), [strings(b"1.10")]),
        (pa.array([datetime.date(1970, 1, 3)]), [ints(2)]),
        (pa.array([[[1, 2], [3, 4]]], pa.list_(pa.list_(pa.int32(), 2))), [ints(1, 2, 3, 4)]),
        (pa.nulls(2), [NO_LIST, NO_LIST]),
        (pa.array([], pa.list_(pa.string())), []),
    ],
)
def test_each_column_type_gives_protobufs_own_bytes(column, features):
    assert encoded({"x": column}) == [example(x=feature) for feature in features]


def test_integers_of_every_width():
    values = [sign * (2**bits + step) for bits in range(63) for step in (-1, 0) for sign in (1, -1)]
    values += [-(2**63), 2**63 - 1]
    assert encoded({"x": [values]}) == [example(x=ints(*values))]


@pytest.mark.parametrize("start", [0, 3, 120])
def test_decoding_gives_the_batch_back(random_batch, start):
    batch = random_batch.slice(start, 100)
    decoder = ExamplesToRecordBatchDecoder(schema_of(**RANDOM_TYPES).SerializeToString())
    assert decoder.DecodeBatch(tl.RecordBatchToExamplesEncoder().encode(batch)) == batch


def test_rows_without_columns_are_empty_examples(random_batch):
    records = tl.RecordBatchToExamplesEncoder().encode(random_batch.select([]).slice(0, 2))
    assert records == [example(), example()]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pa.array([[0.5, 1.0], [0.1]]), "row 1: .*float32.* 0.1 exactly. .*round_floats"),
        (pa.array([1, 2**63], pa.uint64()), "row 1: .*int64"),
        (pa.array([[1, 2], [None]]), "row 1: a list holds a null"),
        (pa.array([{"a": 1}]), "not struct"),
        (pa.array([[[1]]]), "row_length"),
    ],
)
def test_what_an_example_cannot_hold_is_refused(column, message):
    with pytest.raises(errors.DataError, match=f"'x'.*{message}"):
        encoded({"x": column})


def test_floats_round_only_on_request_and_never_to_infinity():
    assert encoded({"x": [0.1]}, round_floats=True) == [example(x=floats(0.1))]
    with pytest.raises(errors.DataError, match="1e\\+300"):
        encoded({"x": [1e300]}, round_floats=True)


def test_a_record_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(example_encoder, "MAX_VALUE_BYTES", 100)
    with pytest.raises(errors.LimitError, match="row 1"):
        encoded({"x": [b"", bytes(100)]})


def test_tf_io_parses_nested_lists_by_their_row_lengths():
    rows = [[[[1, 2], []], [[3]]], [], [[]]]
    records = encoded({"x": rows}, ragged_schema("outer", "inner"))
    partitions = list(map(tf.io.RaggedFeature.RowLengths, ["outer", "inner"]))
    spec = {"x": tf.io.RaggedFeature(tf.int64, "values", partitions)}
    assert tf.io.parse_example(records, spec)["x"].to_list() == rows
    with pytest.raises(errors.DataError, match="also gives the feature 'n'"):
        encoded({"x": [[[1]]], "n": [1]}, ragged_schema("n"))


def test_tfx_bsl_gives_the_same_examples(random_batch):
    peer = pytest.importorskip("tfx_bsl.coders.example_coder", reason="needs tfx-bsl")
    nested = pa.array([[[1], [2, 3], []], [], None], pa.large_list(pa.large_list(pa.int64())))
    for batch, schema in [
        (random_batch, None),
        (pa.record_batch({"x": nested}), ragged_schema("n")),
    ]:
        expected = peer.RecordBatchToExamplesEncoder(schema).encode(batch)
        assert parsed(tl.RecordBatchToExamplesEncoder(schema).encode(batch)) == parsed(expected)
