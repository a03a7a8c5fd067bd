import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests.coders.tf_example.records import (
    NO_LIST,
    RANDOM_TYPES,
    SEQUENCE,
    example,
    field,
    floats,
    ints,
    random_examples,
    random_sequence_examples,
    schema_of,
    sequence_example,
    strings,
)
from tfxio_lite import errors
from tfxio_lite.backends import tensorflow_backend
from tfxio_lite.coders import ExamplesToRecordBatchDecoder, SequenceExamplesToRecordBatchDecoder
from tfxio_lite.coders.tf_example import entries, feature_parser, plain_reader
from tfxio_lite.kernels.declaring import kernel_mode


@pytest.fixture(autouse=True, params=["kernels", "protobuf", "a small batch", "a large batch"])
def every_way(request, monkeypatch):
    if "batch" in request.param:
        monkeypatch.setattr(plain_reader, "by_protobuf", lambda *_: None)
    if request.param == "a large batch":
        monkeypatch.setattr(feature_parser, "_PARALLEL_ROWS", 0)
        monkeypatch.setattr(tensorflow_backend, "_BULK_STRINGS_OUT", 0)
        monkeypatch.setattr(entries, "_FEW_LOOKUPS", 0)
    with kernel_mode("always" if request.param == "kernels" else "never"):
        yield


def decoder(**types):
    return ExamplesToRecordBatchDecoder(schema_of(**types).SerializeToString() if types else None)


def sequence_decoder(schema=None):
    return SequenceExamplesToRecordBatchDecoder(SEQUENCE, schema and schema.SerializeToString())


def list_of(feature):
    kind = feature.WhichOneof("kind")
    return None if kind is None else list(getattr(feature, kind).value)


@pytest.mark.parametrize("types", [{}, {"f": "FLOAT", "i": "INT", "s": "BYTES"}])
def test_an_absent_feature_is_null_and_an_empty_one_is_an_empty_list(types):
    records = [
        example(i=ints(-1, 2**63 - 1), f=floats(), s=NO_LIST),
        example(),
        example(i=ints(), f=NO_LIST, s=strings(b"", b"\0")),
        b"",
        example(i=NO_LIST, f=floats(0.5), s=strings()),
    ]
    batch = decoder(**types).DecodeBatch(records)
    batch.validate(full=True)
    assert batch.schema.types == [
        pa.large_list(each) for each in (pa.float32(), pa.int64(), pa.large_binary())
    ]
    assert batch.to_pydict() == {
        "f": [[], None, None, None, [0.5]],
        "i": [[-1, 2**63 - 1], None, [], None, None],
        "s": [None, None, [b"", b"\0"], None, []],
    }


def test_nulls_are_told_from_empty_lists_whatever_else_a_record_holds():
    records = [example(a=ints(1)), example(b=ints(2), a=NO_LIST), example(other=ints(3))]
    both = decoder(a="INT", b="INT")
    assert both.DecodeBatch(records[:2]).to_pydict() == {"a": [[1], None], "b": [None, [2]]}
    assert both.DecodeBatch([*records, example(b=ints())]).to_pydict() == {
        "a": [[1], None, None, None],
        "b": [None, [2], None, []],
    }


def test_a_schema_chooses_and_orders_the_columns():
    chosen = decoder(z="INT", a="BYTES")
    batch = chosen.DecodeBatch([example(other=floats(1), z=ints(1))])
    assert batch.schema == chosen.ArrowSchema()
    assert list(batch.to_pydict().items()) == [("z", [[1]]), ("a", [None])]
    assert chosen.DecodeBatch([]).schema == batch.schema


def test_without_a_schema_columns_are_sorted_and_an_unknown_type_is_null():
    batch = decoder().DecodeBatch([example(z=ints(1), a=NO_LIST)])
    assert batch.schema == pa.schema({"a": pa.null(), "z": pa.large_list(pa.int64())})
    assert [decoder().DecodeBatch(records).shape for records in ([], [b""] * 2)] == [(0, 0), (2, 0)]
    with pytest.raises(errors.UnsupportedError, match="schema"):
        decoder().ArrowSchema()


def test_without_a_schema_a_batch_owes_nothing_to_those_before():
    batches = [
        [example(a=ints(1), b=floats(2))],
        [example(a=ints(1)), example(b=floats())],
        [example(a=ints(1))],
        [example(a=ints(1), c=strings(b"new"))],
        [example(a=ints(1), c=NO_LIST)],
        [example(a=ints(1), c=ints(3))],
        [example(a=floats(1), c=ints(3))],
        [],
        [b""],
    ]
    reused = decoder()
    for records in batches + batches[::-1]:
        assert reused.DecodeBatch(records) == decoder().DecodeBatch(records)


def test_floats_keep_their_bits():
    bits = np.array([0x7FC00001, 0x7F800001, 0x80000000, 0x00000001, 0xFF800000], "<u4")
    record = field(1, field(1, field(1, b"x") + field(2, field(2, field(1, bits.tobytes())))))
    values = decoder().DecodeBatch([record])["x"].values
    assert values.view(pa.uint32()).to_pylist() == bits.tolist()


@pytest.mark.parametrize("types", [{}, {"x": "INT"}])
def test_unusual_encodings_mean_what_protobuf_says(types):
    key, seven = field(1, b"x"), field(3, field(1, b"\x07"))
    records = [
        example(x=ints(1)) + example(x=ints()),
        example(x=ints()) + example(x=NO_LIST),
        field(1, field(1, field(2, seven) + key)),  # The value before the key.
        field(1, field(1, key)),
        field(1, field(1, key + field(2, field(3, b"\x08\x01\x08\x02")))),  # Not packed.
        field(1, field(1, key + field(2, field(3, field(1, b""))))),
        field(1, field(1, key + field(2, b"\x20\x01" + seven))),  # An unknown field.
        field(9, b"unknown") + example(x=ints(3)),
    ]
    expected = [[], None, [7], None, [1, 2], [], [7], [3]]
    assert decoder(**types).DecodeBatch(records)["x"].to_pylist() == expected
    for record, cell in zip(records, expected, strict=True):
        assert decoder(**types).DecodeBatch([record])["x"].to_pylist() == [cell]


@pytest.mark.parametrize("types", [{}, {"x": "INT"}])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (example(x=floats()), "'x', row 2: the feature holds FLOAT"),
        (b"\xff\xfe", "row 2: .* is not a serialized tf.train.Example"),
        (example(x=ints(1))[:2], "row 2: .* is not a serialized"),
    ],
)
def test_a_bad_record_is_named(types, bad, message):
    with pytest.raises(errors.DataError, match=message):
        decoder(**types).DecodeBatch([example(x=ints(1)), example(x=ints(2)), bad])


@pytest.mark.parametrize(
    "wrap", [tuple, iter, pa.array, tf.constant, lambda records: np.array(records, object)]
)
def test_records_come_in_any_container(wrap):
    assert decoder(x="INT").DecodeBatch(wrap([example(x=ints(0))])).to_pydict() == {"x": [[0]]}


@pytest.mark.parametrize(
    "call",
    [
        lambda: decoder().DecodeBatch(example()),
        lambda: decoder().DecodeBatch([None]),
        lambda: decoder().DecodeBatch([tf.train.Example()]),
        lambda: decoder().DecodeBatch(np.array([example(x=ints(0))])),
        lambda: decoder(x="STRUCT"),
        lambda: ExamplesToRecordBatchDecoder(schema_of(x="INT")),
        lambda: ExamplesToRecordBatchDecoder(b"\xff"),
        lambda: SequenceExamplesToRecordBatchDecoder(b""),
        lambda: sequence_decoder(schema_of(**{SEQUENCE: "INT"})),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(errors.ArgumentError):
        call()


def test_a_decoder_works_in_threads_in_a_graph_and_after_pickling():
    shared, records = decoder(**RANDOM_TYPES), random_examples(0, 30)
    expected = shared.DecodeBatch(records)
    with ThreadPoolExecutor(4) as pool:
        assert all(batch == expected for batch in pool.map(shared.DecodeBatch, [records] * 16))
    assert pickle.loads(pickle.dumps(shared)).DecodeBatch(records) == expected
    with tf.Graph().as_default():
        assert decoder(new="BYTES", i="INT").DecodeBatch(records)["i"] == expected["i"]


def test_sequence_features_have_nulls_at_both_levels():
    records = [
        sequence_example({"c": ints(1)}, s=[ints(1, 2), NO_LIST, ints()], none=[NO_LIST]),
        sequence_example(),
        sequence_example(s=[]),
    ]
    batch = sequence_decoder().DecodeBatch(records)
    batch.validate(full=True)
    assert batch.schema.field(SEQUENCE).type == pa.struct(
        {"none": pa.large_list(pa.null()), "s": pa.large_list(pa.large_list(pa.int64()))}
    )
    assert batch.to_pydict() == {
        "c": [[1], None, None],
        SEQUENCE: [
            {"none": [None], "s": [[1, 2], None, []]},
            {"none": None, "s": None},
            {"none": None, "s": []},
        ],
    }


@pytest.mark.parametrize("schema", [None, schema_of({"s": "INT"})])
def test_a_step_of_the_wrong_kind_is_named(schema):
    records = [sequence_example(s=[ints(1)] * 5), sequence_example(s=[ints(1), strings(b"")])]
    with pytest.raises(errors.SpecMismatchError, match=f"'{SEQUENCE}.s', row 1: .* holds BYTES"):
        sequence_decoder(schema).DecodeBatch(records)


@pytest.mark.parametrize("rows", [1, 2, 200])
@pytest.mark.parametrize("declared", [False, True])
def test_random_records_decode_as_in_tfx_bsl(rows, declared):
    peer = pytest.importorskip("tfx_bsl.coders.example_coder", reason="needs tfx-bsl")
    from tfx_bsl.coders import sequence_example_coder

    arguments = [schema_of(**RANDOM_TYPES).SerializeToString()] * declared
    records = random_examples(rows, rows)
    expected = peer.ExamplesToRecordBatchDecoder(*arguments).DecodeBatch(records)
    assert ExamplesToRecordBatchDecoder(*arguments).DecodeBatch(records) == expected

    schema = schema_of(RANDOM_TYPES, **RANDOM_TYPES)
    arguments = [SEQUENCE, *[schema.SerializeToString()] * declared]
    records = random_sequence_examples(rows, rows, step_bits=32)  # tfx-bsl cuts off the rest.
    theirs = sequence_example_coder.SequenceExamplesToRecordBatchDecoder(*arguments)
    ours = SequenceExamplesToRecordBatchDecoder(*arguments)
    assert ours.DecodeBatch(records) == theirs.DecodeBatch(records)


@pytest.mark.parametrize("rows", [1, 200])
def test_records_with_short_names_decode_as_in_tfx_bsl(rows):
    peer = pytest.importorskip("tfx_bsl.coders.example_coder", reason="needs tfx-bsl")
    types = {"i": "INT", "f": "FLOAT", "s": "BYTES", "j": "INT", "t": "BYTES"}
    records = random_examples(rows, rows, types)
    theirs = peer.ExamplesToRecordBatchDecoder(schema_of(**types).SerializeToString())
    assert decoder(**types).DecodeBatch(records) == theirs.DecodeBatch(records)


def test_a_list_in_several_parts_is_read_as_tf_io_reads_it():
    parts = field(3, field(1, b"\x01") + field(1, b"\x02"))
    records = [field(1, field(1, field(1, b"x") + field(2, parts)))]
    expected = tf.io.parse_example(records, {"x": tf.io.RaggedFeature(tf.int64)})["x"].to_list()
    assert decoder(x="INT").DecodeBatch(records)["x"].to_pylist() == expected == [[1]]


def test_random_records_decode_as_in_protobuf():
    records = random_sequence_examples(1, 60)
    rows = sequence_decoder().DecodeBatch(records).to_pylist()
    for row, parsed in zip(rows, map(tf.train.SequenceExample.FromString, records), strict=True):
        lists = parsed.feature_lists.feature_list
        for name in RANDOM_TYPES:
            assert row[name] == list_of(parsed.context.feature[name])
            steps = list(map(list_of, lists[name].feature)) if name in lists else None
            assert row[SEQUENCE][name] == steps


SOUND = sequence_example(
    {"i": ints(1, 300), "s": strings(b"ab", b""), "f": floats(1.5), "e": ints()},
    i=[ints(1), NO_LIST],
    s=[strings(b"c")],
)


@st.composite
def mutated(draw):
    data = bytearray(SOUND)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.sampled_from([0, 1, 1, 4, 999]))] = draw(st.binary(max_size=2))
    return bytes(data)


@settings(max_examples=150)
@given(mutated() | st.binary(max_size=24))
def test_any_bytes_give_valid_rows_or_our_error(record):
    types = {"i": "INT", "s": "BYTES", "f": "FLOAT"}
    for each in (decoder(), sequence_decoder(), sequence_decoder(schema_of(types, **types))):
        try:
            batch = each.DecodeBatch([SOUND, record, SOUND])
        except tl.Error:
            continue
        batch.validate(full=True)
        assert batch["i"].to_pylist()[::2] == [[1, 300]] * 2
