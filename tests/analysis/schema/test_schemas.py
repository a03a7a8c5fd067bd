import numpy as np
import pyarrow as pa
import pytest
from google.protobuf import text_format
from hypothesis import given, settings
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl
from tests import strategies
from tfxio_lite.errors import ArgumentError, UnknownNameError


def parsed(text):
    return text_format.Parse(text, schema_pb2.Schema())


def tensors_of(source):
    return tl.from_arrow(source.take(range(len(source))), "numpy")


def assert_fits_its_own_data(data):
    schema = tl.infer_schema(data)
    assert tl.validate(data, schema) == []
    declared = tl.open_dataset(data, schema=schema)
    assert tl.validate(declared, schema) == []
    names = {name for name in declared.TensorRepresentations() if not name.endswith("$shape")}
    assert names == set(tl.open_dataset(data).TensorRepresentations())
    return declared


def test_an_inferred_schema_reads_plainly():
    table = pa.table(
        {"n": [1, 2], "pair": [[1.0, 2], [3, 4]], "tag": ["b", None], "free": [[], [b"\xff"]]}
    )
    schema = tl.infer_schema(table)
    del schema.tensor_representation_group[""]
    assert list(schema.feature) == list(
        parsed("""
        feature { name: "n" type: INT presence { min_fraction: 1 min_count: 1 } shape {} }
        feature { name: "pair" type: FLOAT presence { min_fraction: 1 min_count: 1 }
                  shape { dim { size: 2 } } }
        feature { name: "tag" type: BYTES presence { min_count: 1 } value_count { min: 1 max: 1 }
                  string_domain { value: "b" } }
        feature { name: "free" type: BYTES presence { min_fraction: 1 min_count: 1 } }
        """).feature
    )
    assert not tl.infer_schema(table.select(["n", "tag"])).tensor_representation_group
    assert tensors_of(assert_fits_its_own_data(table))["pair"].shape == (2, 2)


def test_only_a_small_set_of_short_texts_is_a_domain():
    columns = {"few": [str(i % 100) for i in range(101)], "many": [*map(str, range(101))]}
    schema = tl.infer_schema(pa.table({**columns, "long": ["a" * 300] * 101}))
    assert [len(feature.string_domain.value) for feature in schema.feature] == [100, 0, 0]


@settings(max_examples=30)
@given(
    strategies.batches(nested=True, dtypes=("int64", "float32", "float64", "string", "complex64"))
)
def test_a_schema_gives_back_the_same_tensors(batch):
    arrow = tl.to_arrow(batch.tensors, batch.specs, generic_sparse_tensor_names=batch.generic)
    found = tensors_of(assert_fits_its_own_data(arrow))
    strategies.assert_same_value(found, tl.from_arrow(arrow, "numpy"))


@settings(max_examples=30)
@given(strategies.batches(dtypes=("int8", "uint32", "bool", "float16", "bfloat16")))
def test_a_schema_fits_narrow_types(batch):
    arrow = tl.to_arrow(batch.tensors, batch.specs, generic_sparse_tensor_names=batch.generic)
    assert tensors_of(assert_fits_its_own_data(arrow)).keys() >= batch.tensors.keys()


def test_a_schema_fits_plain_arrow_types():
    table = pa.table(
        {
            "none": pa.nulls(2),
            "empty": pa.array([[], []], pa.list_(pa.string())),
            "time": pa.array([1, None], pa.timestamp("ms")),
            "price": pa.array([1, 2]).cast(pa.decimal128(21, 2)),
            "coded": pa.array(["a", "b"]).dictionary_encode(),
            "matrix": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((2, 2, 3))),
            "grid": pa.array([[[1, 2]], [[3, 4]]], pa.list_(pa.list_(pa.int8(), 2), 1)),
            "deep": [[[1], []], None],
            "items": [[{"a": 1, "b": {"c": ["x"]}}], []],
            "map": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int32())),
        }
    )
    assert tensors_of(assert_fits_its_own_data(table))["matrix"].shape == (2, 2, 3)


@pytest.mark.parametrize(
    "pattern",
    [
        *("taxi/data.*", "taxi/tfrecord", "csv_edge/**/*.csv", "penguins/*.csv"),
        *("parquet_testing/*.parquet", "sequence_example/**/*.gz"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*is read as text")
def test_a_schema_fits_real_files(shared_data, pattern):
    paths = sorted(shared_data.glob(pattern))
    assert paths
    for path in paths[-1:] if "sequence" in pattern else paths:
        assert len(assert_fits_its_own_data(path)) == len(tl.open_dataset(path))


@pytest.mark.parametrize(
    ("feature", "cells", "expected"),
    [
        ("type: INT", ["a", None, "b"], [("type", 2, 0, "a")]),
        ("type: FLOAT", [[], [1, 2]], [("type", 1, 1, 1)]),
        ("type: BYTES", pa.array([None], pa.int64()), []),
        ("type: STRUCT", [1], [("type", 1, 0, 1)]),
        ("presence { min_fraction: 1 }", [[1], None, [], None], [("missing", 2, 1, None)]),
        ("presence { min_fraction: 0.5 }", [1, None], []),
        ("presence { min_fraction: 0.6 }", [1, None], [("missing", 1, 1, None)]),
        ("presence { min_count: 2 }", [None, 1], [("missing", 1, 0, None)]),
        ("shape { dim { size: 2 } }", [[1, 2], [1], [1, 2, 3]], [("shape", 2, 1, 1)]),
        ("shape { dim { size: 1 } dim { size: 2 } }", [[[1, 2]], [[1]]], [("shape", 1, 1, 1)]),
        (
            "value_count { min: 1 max: 1 }",
            [None, [], [1, 2]],
            [("shape", 1, 1, 0), ("shape", 1, 2, 2)],
        ),
        ("value_count { min: 1 }", [[[1]]], [("shape", 1, 0, 1)]),
        (
            "value_counts { value_count {} value_count { max: 1 } }",
            [[[1]], [[1, 2], [3, 4]]],
            [("shape", 1, 1, 2)],
        ),
        (
            "int_domain { min: 0 max: 5 }",
            [[0, 5], [None, -1, -2], [9]],
            [("domain", 1, 1, -1), ("domain", 1, 2, 9)],
        ),
        (f"int_domain {{ max: {2**62} }}", [2**62, 2**62 + 1], [("domain", 1, 1, 2**62 + 1)]),
        ("int_domain { min: -1 max: 1000 }", pa.array([255], pa.uint8()), []),
        ("float_domain { min: 0.1 }", [0.1, np.nan, 0.09], [("domain", 1, 2, 0.09)]),
        ("float_domain { disallow_inf: true }", [0, np.inf], [("domain", 1, 1, np.inf)]),
        ("bool_domain {}", [0, 1, 2], [("domain", 1, 2, 2)]),
        (
            "type: BYTES int_domain { max: 5 }",
            ["+1", "x", "7"],
            [("domain", 1, 1, "x"), ("domain", 1, 2, "7")],
        ),
        ('string_domain { value: "a" }', [[b"a"], [b"a", b"\xff"]], [("domain", 1, 1, b"\xff")]),
        ('domain: "letters"', ["a", "z"], [("domain", 1, 1, "z")]),
        ('domain: "letters" distribution_constraints { min_domain_mass: 0.5 }', ["a", "z"], []),
        ("type: INT deprecated: true", ["a"], []),
        (
            'struct_domain { feature { name: "a" int_domain { max: 1 } } feature { name: "b" } }',
            [[], [{"a": 1}, None], [{"a": 2}, {"a": 3}]],
            [("missing", 2, 1, None), ("domain", 1, 2, 2)],
        ),
    ],
)
def test_anomalies(feature, cells, expected):
    schema = parsed(
        f'feature {{ name: "x" {feature} }} string_domain {{ name: "letters" value: "a" }}'
    )
    found = tl.validate(pa.table({"x": cells}), schema)
    assert {(each.kind, each.count, each.row, each.value) for each in found} == set(expected)
    assert len(found) == len(expected)


def test_an_anomaly_names_its_row_in_the_source_and_in_its_file(tmp_path):
    x = np.where(np.arange(30) % 13 == 12, np.nan, 0)
    tl.write_batches(tmp_path, [{"x": x}], rows_per_shard=10)
    schema = parsed("""
        feature { name: "gone" type: INT }
        feature { name: "x" float_domain { disallow_nan: true } }
        feature { name: "optional" presence { min_count: 0 } }""")
    gone, nans = tl.validate(tmp_path, schema)
    assert str(gone) == "'gone' is not in the data (30 rows, such as row 0)"
    assert (nans.count, nans.row, nans.file_row) == (2, 12, 2)
    assert np.isnan(tensors_of(tl.open_dataset(nans.file))["x"][2])
    assert [each.feature for each in tl.validate(pa.table({"x": x[:0]}), schema)] == ["", "gone"]


@pytest.mark.filterwarnings("ignore:.*is read as text")
def test_a_csv_cell_fits_any_type_that_can_read_it(tmp_path):
    (path := tmp_path / "a.csv").write_text("a,b,c,d\n1,1,1,1\n2,2,oops,2.5\n3,3,9,3\n")
    schema = parsed("""
        feature { name: "a" type: FLOAT } feature { name: "b" type: BYTES }
        feature { name: "c" type: INT int_domain { min: 1 max: 5 } }
        feature { name: "d" type: INT }""")
    found = [
        (each.feature, each.kind, each.count, each.value) for each in tl.validate(path, schema)
    ]
    assert found == [("c", "type", 1, "oops"), ("c", "domain", 1, 9), ("d", "type", 1, 2.5)]


def test_sparse_parts_must_be_equally_long():
    schema = parsed("""
        feature { name: "i" } feature { name: "v" }
        sparse_feature { name: "s" index_feature { name: "i" } value_feature { name: "v" } }""")
    (found,) = tl.validate(pa.table({"i": [[1], [1, 2]], "v": [[1], [1]]}), schema)
    assert (found.feature, found.kind, found.row) == ("s", "shape", 1)


def test_environments_and_bad_arguments():
    schema = parsed("""
        default_environment: "TRAINING" default_environment: "SERVING"
        feature { name: "label" not_in_environment: "SERVING" }""")
    table = pa.table({"x": [1]})
    counts = [len(tl.validate(table, schema, environment=e)) for e in (None, "TRAINING", "SERVING")]
    assert counts == [1, 1, 0]
    with pytest.raises(UnknownNameError, match="Did you mean 'SERVING'"):
        tl.validate(table, schema, environment="SERVIN")
    with pytest.raises(UnknownNameError, match="domain"):
        tl.validate(table, parsed('feature { name: "x" domain: "lost" }'))
    with pytest.raises(ArgumentError, match="TFMD Schema"):
        tl.validate(table, table.schema)


def test_csv_cells_meet_a_string_domain_as_they_are_spelt(tmp_path):
    (tmp_path / "a.csv").write_text("size,flag\n1.50,True\nNA,False\n1.5,True\n")
    features = [
        {"name": "size", "type": "BYTES", "string_domain": {"value": ["1.50"]}},
        {"name": "flag", "type": "BYTES", "string_domain": {"value": ["True", "False"]}},
    ]
    source = tl.open_dataset(tmp_path / "a.csv")
    (found,) = tl.validate(source, schema_pb2.Schema(feature=features))
    assert (found.feature, found.count, found.row, found.value) == ("size", 1, 2, "1.5")
    assert source.take([0]).to_pylist() == [{"size": 1.5, "flag": True}]
