"""Ragged tensors through tf.Examples, with row lengths and uniform partitions in any order."""

import itertools

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

import tfxio_lite as tl
from tests.coders.tf_example.records import example, ints
from tfxio_lite import errors

Ragged = tf.io.RaggedFeature
# A name is a feature of row lengths, and a number is a uniform length.
ORDERS = [
    tuple(f"n{place}" if varies else 2 + place % 2 for place, varies in enumerate(order))
    for depth in range(5)
    for order in itertools.product([True, False], repeat=depth)
]
CASES = [pytest.param(order, marks=[pytest.mark.slow] * (len(order) > 3)) for order in ORDERS]


def spec_of(partitions, values="v"):
    parts = [
        Ragged.RowLengths(part) if isinstance(part, str) else Ragged.UniformRowLength(part)
        for part in partitions
    ]
    return {"x": Ragged(tf.int64, values, parts, tf.int64)}


def schema_of(partitions, values="v"):
    return tl.metadata.schema_from_feature_spec(spec_of(partitions, values))


def random_rows(partitions):
    rng = np.random.default_rng(ORDERS.index(partitions))

    def item(below):
        if not below:
            return int(rng.integers(-9, 300))
        length = rng.integers(0, 4) if isinstance(below[0], str) else below[0]
        return [item(below[1:]) for _ in range(length)]

    return [item(("row", *partitions)) for _ in range(9)]


def column_of(rows, partitions, flattened=(), fixed=False):
    """Nest lists like the tensor, except for the partitions at the places in `flattened`."""

    def merged(items, place):
        if place == len(partitions):
            return items
        below = [merged(item, place + 1) for item in items]
        return list(itertools.chain(*below)) if place in flattened else below

    data_type = pa.int64()
    for place, part in reversed(list(enumerate(partitions))):
        if place not in flattened:
            is_fixed = fixed and isinstance(part, int)
            data_type = pa.list_(data_type, part) if is_fixed else pa.large_list(data_type)
    return pa.array([merged(row, 0) for row in rows], pa.large_list(data_type))


def uniform_places(partitions):
    return [place for place, part in enumerate(partitions) if isinstance(part, int)]


def encode(column, schema):
    return tl.RecordBatchToExamplesEncoder(schema).encode(pa.record_batch({"x": column}))


def parse(records, spec):
    return tf.io.parse_example(records, spec)["x"]


def records_in(path):
    return [row[0] for row in pa.table(tl.RawTfRecordTFXIO(path, "raw"))["raw"].to_pylist()]


def messages(records):
    return list(map(tf.train.Example.FromString, records))


@pytest.mark.parametrize("partitions", CASES, ids=str)
def test_every_form_of_a_tensor_gives_the_records_that_parse_to_it(partitions, tmp_path):
    rows, spec, schema = random_rows(partitions), spec_of(partitions), schema_of(partitions)
    nested = column_of(rows, partitions)
    records = encode(nested, schema)
    tensor = parse(records, spec)
    assert tensor.to_list() == rows

    converted = tl.fetches_to_arrow({"x": tensor}, schema)
    for column in [
        column_of(rows, partitions, fixed=True),
        column_of(rows, partitions, uniform_places(partitions)),
        converted["x"],
    ]:
        assert encode(column, schema) == records
        assert encode(column[2:7], schema) == records[2:7]

    tl.write_tfrecord(tmp_path / "file", converted, schema=schema)
    assert records_in(tmp_path / "file") == records
    source = tl.TFExampleRecord(tmp_path / "file", schema=schema)
    assert source.TensorAdapter().ToBatchTensors(source.take(range(9)))["x"].to_list() == rows
    assert [row for batch in tl.Loader(source, 4) for row in batch["x"].to_list()] == rows


@pytest.mark.parametrize("partitions", ORDERS, ids=str)
def test_tfx_bsl_gives_the_same_examples(partitions):
    peer = pytest.importorskip("tfx_bsl.coders.example_coder", reason="needs tfx-bsl")
    column = column_of(random_rows(partitions), partitions, uniform_places(partitions))
    column, schema = pa.concat_arrays([column, pa.nulls(1, column.type)]), schema_of(partitions)
    expected = peer.RecordBatchToExamplesEncoder(schema).encode(pa.record_batch({"x": column}))
    assert messages(encode(column, schema)) == messages(expected)


@pytest.mark.parametrize("partitions", [("n0", 3), ("n0", 3, 2), ("n0", "n1", 2)], ids=str)
def test_without_a_schema_row_lengths_count_the_rows_of_a_dense_dimension(partitions, tmp_path):
    rows = random_rows(partitions)
    inner_shape = tuple(part for part in partitions if isinstance(part, int))
    tensor = tf.ragged.constant(rows, tf.int64, inner_shape=inner_shape)
    tl.write_batches(tmp_path / "stored", [{"x": tensor}])
    named = [f"x$row_lengths{part[1]}" if isinstance(part, str) else part for part in partitions]
    for batches in [
        [{"x": tensor}],
        tl.open_dataset(tmp_path / "stored"),
        pa.table({"x": column_of(rows, partitions, fixed=True)}),
    ]:
        tl.write_tfrecord(tmp_path / "file", batches, mode="overwrite")
        assert parse(records_in(tmp_path / "file"), spec_of(named, "x")).to_list() == rows


def test_a_fixed_size_that_the_schema_leaves_out_is_flattened():
    column = column_of([[[[1, 2], [3, 4]], [[5, 6]]]], ("n", 2), fixed=True)
    assert parse(encode(column, schema_of(["n"])), spec_of(["n"])).to_list() == [
        [[1, 2, 3, 4], [5, 6]]
    ]


def test_a_null_inner_list_is_an_empty_row_only_of_a_declared_tensor(tmp_path):
    column = pa.array([[[1], None, [2]]])
    assert messages(encode(column, schema_of(["n"]))) == messages(
        [example(v=ints(1, 2), n=ints(1, 0, 1))]
    )
    with pytest.raises(errors.DataError, match="row 0: a list holds a null"):
        tl.write_tfrecord(tmp_path / "file", pa.table({"x": column}))


def test_any_group_of_the_schema_counts_and_the_default_one_wins():
    def group_of(lengths):
        return schema_of([lengths]).tensor_representation_group[""]

    schema = schema_of(["n"])
    schema.tensor_representation_group["serving"].CopyFrom(group_of("m"))
    assert messages(encode([[[7]]], schema)) == messages([example(v=ints(7), n=ints(1))])
    del schema.tensor_representation_group[""]
    assert messages(encode([[[7]]], schema)) == messages([example(v=ints(7), m=ints(1))])


def test_a_decoded_batch_is_encoded_as_it_came():
    schema, records = schema_of(["n", 2], "x"), [example(x=ints(1, 2), n=ints(0, 1))]
    batch = tl.coders.ExamplesToRecordBatchDecoder(schema.SerializeToString()).DecodeBatch(records)
    assert messages(tl.RecordBatchToExamplesEncoder(schema).encode(batch)) == messages(records)


@pytest.mark.parametrize(
    ("partitions", "rows", "message"),
    [
        ([2], [[1, 2], [3]], "row 1: a list of 1 does not divide into groups of 2"),
        (["n", 2], [[[1, 2], []], [[1, 2, 3]]], "row 1: a list of 3 does not divide"),
        ([2, "n"], [[[1], [2]], [[3]]], "row 1: a list of 1 does not divide"),
        (["n", 2], [[[[1, 2]], []], [[[3], [4]]]], "row 1: a list has the length 1, but"),
        (["n", 2], [[[[1, 2]]], [[None]]], "row 1: a list holds a null"),
        (["n", 0], [[[1]]], "at least 1"),
        (["n", "m"], [[[1]]], "needs 1 features of row lengths, but has 2"),
    ],
)
def test_lists_that_do_not_fit_the_partitions_are_refused(partitions, rows, message):
    with pytest.raises(errors.DataError, match=f"'x'.*{message}"):
        encode(rows, schema_of(partitions))
