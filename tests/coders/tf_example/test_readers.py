"""The kernels and protobuf give what TensorFlow's parser gives, or decline."""

import pickle
import random

import numpy as np
import pyarrow as pa
import pytest

from tests.coders.tf_example.damage import damaged_batch
from tests.coders.tf_example.records import (
    NO_LIST,
    example,
    field,
    floats,
    ints,
    random_examples,
    sequence_example,
    strings,
)
from tfxio_lite.coders.tf_example import entries, feature_parser, plain_reader
from tfxio_lite.coders.tf_example.compiled_reader import (
    FeatureListReader,
    FeatureReader,
    Spans,
    found_kinds,
    spans_of,
)
from tfxio_lite.coders.tf_example.entries import FEATURE_LISTS, FEATURES, infer_kinds
from tfxio_lite.coders.tf_example.feature_parser import FeatureParser
from tfxio_lite.coders.tf_example.features import Kind
from tfxio_lite.kernels.declaring import kernel_mode

KINDS = {"s": Kind.BYTES, "i": Kind.INT, "f": Kind.FLOAT, "naïve name": Kind.INT, "": Kind.BYTES}
TYPES = {name: kind.name for name, kind in KINDS.items()}


@pytest.fixture(autouse=True, params=["always", "checked"])
def with_and_without_bounds_checks(request):
    with kernel_mode(request.param):
        yield


def assert_read(kinds, records):
    columns = FeatureReader(kinds).read(spans_of(records))
    assert columns == FeatureParser(kinds).parse(records)
    assert columns == plain_reader.by_protobuf(records, kinds)
    batch = pa.record_batch(columns, list(kinds))
    batch.validate(full=True)
    return batch


def as_bits(column):
    """Return a column in a form in which a NaN equals itself."""
    column.validate(full=True)
    if pa.types.is_large_list(column.type):
        return column.offsets, column.is_null(), as_bits(column.values)
    return column.view(pa.uint32()) if column.type == pa.float32() else column


@pytest.mark.parametrize("rows", [1, 2, 260])
@pytest.mark.parametrize(
    "kinds",
    [KINDS, {"i": Kind.INT}, {"absent": Kind.FLOAT, "s": Kind.BYTES}],
    ids=["all", "one", "absent"],
)
def test_random_records(kinds, rows):
    assert_read(kinds, random_examples(rows, rows, TYPES))


def test_lists_of_every_size_around_a_longer_length():
    sizes = [*range(150), 4095, 4096, *range(16_375, 16_390)]
    lists = [{"s": strings(b"x" * n), "i": ints(*[1] * n), "f": floats(*[0.5] * n)} for n in sizes]
    assert_read(KINDS, [example(**each) for each in [*lists, {"s": strings(bytes(3 << 20))}]])


def test_an_integer_of_every_width_at_every_place_of_a_word():
    rows = [
        [0] * before + [-1 if width == 10 else 2 ** (7 * width) - 1, 5]
        for before in range(52, 68)
        for width in range(1, 11)
    ]
    assert assert_read(KINDS, [example(i=ints(*row)) for row in rows])["i"].to_pylist() == rows


def test_integers_of_every_width():
    values = [sign * 2**bits + step for bits in range(63) for sign in (1, -1) for step in (-1, 0)]
    values += [2**63 - 1, -(2**63)]
    batch = assert_read({"i": Kind.INT}, [example(i=ints(value, 1)) for value in values])
    assert batch["i"].to_pylist() == [[value, 1] for value in values]


@pytest.mark.parametrize(
    "odd", [b"", b"\n", b"ten bytes!", b"\nten byte\n", b"a\n\x01b", b"\n\n\n", b"x" * 128]
)
def test_strings_that_look_like_their_framing(odd):
    rows = [[b"a", odd, b"b"], [odd], [], [odd, odd], [b""] * 20, [odd]]
    batch = assert_read({"s": Kind.BYTES}, [example(s=strings(*row)) for row in rows])
    assert batch["s"].to_pylist() == rows


def test_many_names_that_are_nearly_alike():
    names = [f"{'long' * (i % 20)}{i}" + "\0" * (i % 3) for i in range(1100)]
    records = [example(**{name: ints(place) for place, name in enumerate(names)})]
    batch = assert_read(dict.fromkeys(names[:1000], Kind.INT), records)
    assert [column.to_pylist() for column in batch.columns] == [[[place]] for place in range(1000)]
    assert found_kinds(spans_of(records), FEATURES, {}) == dict.fromkeys(names, Kind.INT)


@pytest.mark.parametrize("size", [500, 5000])
def test_a_column_holds_only_its_own_values(size):
    records = [example(a=ints(1), b=ints(*range(size)), c=ints(2)), example(a=ints(), c=NO_LIST)]
    batch = assert_read(dict.fromkeys("abc", Kind.INT), records)
    assert batch["c"].values.to_pylist() == [2]
    assert len(pickle.dumps(batch["c"])) < 1000


def entry(key, value):
    return field(1, field(1, key) + field(2, value))


@pytest.mark.parametrize(
    "record",
    [
        example(i=floats(1)),
        example(i=ints(1)) + example(i=ints(2)),
        field(1, entry(b"i", b"") + entry(b"i", field(3, field(1, b"\1")))),
        field(1, entry(b"i", field(3, b"\x08\x01"))),
        field(1, entry(b"i", field(3, field(1, b"\1") + field(1, b"\2")))),
        field(1, entry(b"i", field(3, field(1, b"\x81")))),
        field(1, entry(b"i", field(3, field(1, b"\xff" * 9 + b"\2")))),
        field(1, entry(b"i", field(3, field(1, b"\xff" * 10 + b"\1")))),
        field(1, entry(b"f", field(2, field(1, b"abc")))),
        field(1, entry(b"s", field(1, b"\n"))),
        field(1, entry(b"s", field(1, b"\n\2a"))),
        field(1, entry(b"s", field(1, field(1, b"a") + field(2, b"b")))),
        field(1, field(1, b"\n\x7f")),
        field(1, field(1, b"")),
        field(1, b"\n\xff\x7f"),
        field(1, b"\xff\xff\xff"),
        field(1, field(1, b"\xff\0\0\0")),
        b"\n" + b"\xff" * 9 + b"\1",
        b"\n\x80\x80\x80\x80\x80\0",
        b"\n",
    ],
)
def test_anything_unusual_is_declined(record):
    sound = example(i=ints(1), s=strings(b""), f=floats(1))
    for records in ([record], [sound, record], [record, sound]):
        assert FeatureReader(KINDS).read(spans_of(records)) is None
        assert plain_reader.by_protobuf(records, KINDS) is None


def test_the_kernels_take_joined_examples_and_contexts():
    records = [example(i=ints(1)) + example(f=floats(2)), sequence_example({"i": ints()}, i=[])]
    assert FeatureReader(KINDS).read(spans_of(records)) == FeatureParser(KINDS).parse(records)


@pytest.mark.parametrize(("start", "size"), [(-1, 1), (2, -1), (0, 21), (1, 2**63 - 1)])
def test_a_span_outside_the_buffer_is_declined(start, size):
    spans = Spans(np.zeros(100, np.uint8), np.array([size]), start, 0)
    assert FeatureReader(KINDS).read(spans) is None
    assert found_kinds(spans, FEATURES, {}) is None


def test_a_column_keeps_no_other_alive():
    spans, before = (
        spans_of([example(i=ints(1), s=strings(bytes(1 << 20)))]),
        pa.total_allocated_bytes(),
    )
    kept = FeatureReader(KINDS).read(spans)[1]
    assert kept.to_pylist() == [[1]]
    assert pa.total_allocated_bytes() - before < 10_000


@pytest.mark.parametrize("count", [600, pytest.param(50_000, marks=pytest.mark.slow)])
def test_damaged_records_are_declined_or_read_as_the_parsers_read_them(count, monkeypatch):
    rng, taken = random.Random(count), np.zeros(5, int)
    features, lists, parser = FeatureReader(KINDS), FeatureListReader(KINDS), FeatureParser(KINDS)
    by_protobuf = plain_reader.by_protobuf
    monkeypatch.setattr(plain_reader, "by_protobuf", lambda *_: None)
    # As in a large batch. In a small one, the parser may also refuse features that it skips.
    monkeypatch.setattr(feature_parser, "_PARALLEL_ROWS", 0)
    monkeypatch.setattr(entries, "_FEW_LOOKUPS", 0)
    comparisons = [
        (lambda: features.read(spans), lambda: parser.parse(records)),
        (lambda: by_protobuf(records, KINDS), lambda: parser.parse(records)),
        (lambda: lists.read(spans), lambda: plain_reader.read_feature_lists(records, KINDS, "")),
        (lambda: found_kinds(spans, FEATURES, {}), lambda: infer_kinds(records, {})),
        (
            lambda: found_kinds(spans, FEATURE_LISTS, {}),
            lambda: plain_reader.infer_list_kinds(records, {}, ""),
        ),
    ]
    for number in range(count):
        records = damaged_batch(rng)
        spans = spans_of(records)
        for place, (ours, oracle) in enumerate(comparisons):
            found = ours()
            if isinstance(found, list) and (place != 2 or number % 3 == 0):
                assert list(map(as_bits, found)) == list(map(as_bits, oracle())), records
            if isinstance(found, dict):
                assert list(found.items()) == list(oracle().items()), records
            taken[place] += found is not None
    assert (taken > count // 3).all() and (taken < count).all()
