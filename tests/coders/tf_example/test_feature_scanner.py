"""The scanner gives what TensorFlow's parser gives, or declines."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import tfxio_lite as tl
from tests.coders.tf_example.records import (
    NO_LIST,
    example,
    field,
    floats,
    ints,
    random_examples,
    strings,
)
from tfxio_lite.coders.tf_example import feature_parser
from tfxio_lite.coders.tf_example.feature_parser import FeatureParser
from tfxio_lite.coders.tf_example.feature_scanner import FeatureScanner
from tfxio_lite.coders.tf_example.features import Kind

KINDS = {"s": Kind.BYTES, "i": Kind.INT, "f": Kind.FLOAT, "naïve name": Kind.INT, "": Kind.BYTES}
TYPES = {name: kind.name for name, kind in KINDS.items()}


def assert_scanned(kinds, records):
    batch = FeatureScanner(kinds).scan(records)
    assert batch is not None
    batch.validate(full=True)
    assert batch.equals(FeatureParser(kinds).parse(records))
    return batch


def as_bits(outcome):
    """Return a batch in a form in which a NaN equals itself, or an error's class and text."""
    if isinstance(outcome, Exception):
        return type(outcome), str(outcome)
    return outcome.drop_columns("f").to_pydict(), outcome["f"].is_null(), bits_of(outcome["f"])


def bits_of(lists):
    return lists.offsets.to_pylist(), lists.flatten().to_numpy().tobytes()


def outcome_of(read, records):
    try:
        return read(records)
    except tl.Error as error:
        return error


@pytest.mark.parametrize("rows", [1, 2, 100])
@pytest.mark.parametrize(
    "kinds",
    [KINDS, {"i": Kind.INT}, {"absent": Kind.FLOAT, "none": Kind.NONE, "s": Kind.BYTES}],
    ids=["all", "one", "absent"],
)
def test_random_records(kinds, rows):
    records = [record for record in random_examples(rows, rows, TYPES) if len(record) < 16_000]
    assert_scanned(kinds, records)


def test_lists_of_every_size_around_a_longer_length():
    for size in [*range(150), 4000]:
        lists = {"s": strings(b"x" * size), "i": ints(*[1] * size), "f": floats(*[0.5] * size)}
        for name, values in lists.items():
            assert_scanned({name: KINDS[name]}, [example(**{name: values})] * 2)


def test_records_around_the_largest_size_are_scanned_or_declined():
    scanner, sizes = FeatureScanner({"i": Kind.INT}), range(16_350, 16_400)
    batches = [scanner.scan([example(i=ints(*[1] * size)), example(i=ints())]) for size in sizes]
    assert batches[0] is not None and batches[-1] is None
    for size, batch in zip(sizes, batches, strict=True):
        assert batch is None or batch["i"].to_pylist() == [[1] * size, []]


def test_integers_of_every_width():
    values = [sign * 2**bits + step for bits in range(63) for sign in (1, -1) for step in (-1, 0)]
    values += [2**63 - 1, -(2**63)]
    batch = assert_scanned({"i": Kind.INT}, [example(i=ints(value, 1)) for value in values])
    assert batch["i"].to_pylist() == [[value, 1] for value in values]


@pytest.mark.parametrize(
    "odd", [b"", b"\n", b"ten bytes!", b"\nten byte\n", b"a\n\x01b", b"\n\n\n", b"x" * 128]
)
def test_strings_that_look_like_their_framing(odd):
    rows = [[b"a", odd, b"b"], [odd], [], [odd, odd], [b""] * 20, [odd]]
    batch = assert_scanned({"s": Kind.BYTES}, [example(s=strings(*row)) for row in rows])
    assert batch["s"].to_pylist() == rows


def test_many_names_that_are_nearly_alike():
    names = [f"{'long' * (i % 20)}{i}" + "\0" * (i % 3) for i in range(260)]
    records = [example(**{name: ints(place) for place, name in enumerate(names)})]
    batch = assert_scanned(dict.fromkeys(names[:250], Kind.INT), records)
    assert [column.to_pylist() for column in batch.columns] == [[[place]] for place in range(250)]


def test_long_or_very_many_names_are_declined():
    for names in (["x" * 128], map(str, range(256))):
        assert FeatureScanner(dict.fromkeys(names, Kind.INT)).scan([example(x=ints(1))]) is None


@pytest.mark.parametrize("size", [500, 5000])
def test_a_column_holds_only_its_own_values(size):
    records = [example(a=ints(1), b=ints(*range(size)), c=ints(2)), example(a=ints(), c=NO_LIST)]
    batch = assert_scanned(dict.fromkeys("abc", Kind.INT), records)
    assert batch["c"].values.to_pylist() == [2]
    assert len(pickle.dumps(batch["c"])) < 1000


def entry(key, value):
    return field(1, field(1, key) + field(2, value))


@pytest.mark.parametrize(
    "record",
    [
        example(i=floats(1)),
        example(i=ints(1)) + example(f=floats(1)),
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
        example(**{f"other{i}": NO_LIST for i in range(50)}),
    ],
)
def test_anything_unusual_is_declined(record):
    sound = example(i=ints(1), s=strings(b""), f=floats(1))
    for records in ([record], [sound, record], [record, sound]):
        assert FeatureScanner(KINDS).scan(records) is None


@pytest.mark.parametrize("in_pool", [False, True])
@pytest.mark.parametrize("count", [3000, pytest.param(200_000, marks=pytest.mark.slow)])
def test_damaged_records_are_declined_or_read_as_the_parser_reads_them(in_pool, count, monkeypatch):
    if in_pool:
        monkeypatch.setattr(feature_parser, "_PARALLEL_ROWS", 0)
    scanner, parser, rng = FeatureScanner(KINDS), FeatureParser(KINDS), np.random.default_rng(0)
    sound = [
        example(i=ints(1, 300, -1), s=strings(b"ab", b"", b"ten bytes!"), f=floats(1.5)),
        example(i=ints(), f=NO_LIST, s=strings(b"x" * 130), other=ints(7)),
        example(s=strings(b"a"), **{"": strings(b"\n"), "naïve name": ints(2**40)}),
    ]
    telling, scanned = [0, 1, 2, 3, 0x0A, 0x12, 0x1A, 0x7F, 0x80, 0x81, 0xFF], 0
    for _ in range(count):
        records = [bytearray(sound[choice]) for choice in rng.integers(0, 3, rng.integers(1, 4))]
        for _ in range(rng.integers(1, 3)):
            record = records[rng.integers(len(records))]
            at = rng.integers(len(record))
            byte = rng.choice([*telling, (record[at] + 1) % 256, (record[at] - 1) % 256])
            record[at : at + rng.choice([1, 1, 1, 1, 0, 2])] = [byte]
        records = list(map(bytes, records))
        outcome = outcome_of(scanner.scan, records)
        if outcome is not None:
            scanned += 1
            assert as_bits(outcome) == as_bits(outcome_of(parser.parse, records)), records
    assert scanned > count // 10


def test_usual_records_are_decoded_without_tensorflow():
    program = (
        "import sys, tfxio_lite as tl;"
        f"batch = tl.coders.ExamplesToRecordBatchDecoder().DecodeBatch([{example(x=ints(7))!r}]);"
        "print(batch.to_pydict(), 'tensorflow' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed == "{'x': [[7]]} False\n"
