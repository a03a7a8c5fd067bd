"""Every constraint of a schema is checked, or else named in a warning."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl
from tfxio_lite.cli.main import main

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PNG = b"\x89PNG\r\n\x1a\n"


def anomalies(data, schema, **options):
    data = pa.table(data) if isinstance(data, dict) else data
    return tl.validate(data, text_format.Parse(schema, schema_pb2.Schema()), **options)


@pytest.mark.parametrize(
    ("rows", "constraints", "expected"),
    [
        (0, "", ["The data has no rows"]),
        (0, "min_examples_count: 0", []),
        (0, "min_examples_count: 2", ["The data has 0 rows, but min_examples_count is 2"]),
        (1, "min_examples_count: 2", ["The data has 1 row, but min_examples_count is 2"]),
        (2, "min_examples_count: 2 max_examples_count: 2", []),
        (3, "max_examples_count: 2", ["The data has 3 rows, but max_examples_count is 2"]),
    ],
)
def test_the_number_of_rows(rows, constraints, expected):
    schema = f"{tl.infer_schema({'x': [1]})} dataset_constraints {{ {constraints} }}"
    assert list(map(str, anomalies({"x": np.arange(rows)}, schema))) == expected


@pytest.mark.parametrize(
    ("cells", "distinct"),
    [
        ([0, 0, 0], 1),
        ([[1, 2], None, [2, None, 3]], 3),
        (["a", "b", "a", None], 2),
        ([0.0, -0.0, np.nan, -np.nan, 0.5], 3),
        (np.float16([1, 1, 2]), 2),
        (np.uint64([2**64 - 1, 2**64 - 2]), 2),
        ([True, False, True], 2),
        (pa.array(["a", "b", "a"]).dictionary_encode(), 2),
        (pa.nulls(2), 0),
    ],
)
def test_distinct_values_are_counted_exactly(cells, distinct):
    def kinds(bounds):
        schema = f'feature {{ name: "x" unique_constraints {{ {bounds} }} }}'
        return [each.kind for each in anomalies({"x": cells}, schema)]

    assert kinds(f"min: {distinct} max: {distinct}") == []
    assert kinds(f"min: {distinct + 1}") == kinds(f"max: {distinct - 1}") == ["unique"]


def test_distinct_values_are_counted_over_all_batches(tmp_path):
    pq.write_table(pa.table({"x": np.arange(1000) % 301}), tmp_path / "a", row_group_size=70)
    schema = 'feature {{ name: "x" unique_constraints {{ min: {} max: {} }} }}'.format
    assert anomalies(tmp_path, schema(301, 301)) == []
    assert "has 301 distinct values" in str(*anomalies(tmp_path, schema(302, 400)))
    assert "more than the 300 distinct" in str(*anomalies(tmp_path, schema(1, 300)))


def language(constraints):
    return f"natural_language_domain {{ {constraints} }}"


def packed(hour, minute):
    return (hour << 42) + (minute << 36)


@pytest.mark.parametrize(
    ("feature", "good", "bad"),
    [
        ("int_domain {}", ["1", "-2"], "x"),
        ("int_domain {}", [1.0], 1.5),
        ("float_domain { min: 0 }", ["1.5"], "x"),
        ("bool_domain {}", ["0", "1"], "x"),
        ('bool_domain { true_value: "y" false_value: "n" }', ["y", "n"], "0"),
        ('type: BYTES bool_domain { false_value: "n" }', ["n"], "x"),
        ("shape { dim { size: -1 } dim { size: 2 } }", [[1, 2], []], [1, 2, 3]),
        ("float_domain { is_embedding: true embedding_dim: 2 }", [[1.0, 2, 3, 4], None], [1.0]),
        ("group_presence { required: true }", [1], None),
        ("url_domain {}", ["https://example.org/a?b"], "example org"),
        ("mid_domain {}", ["/m/02mjmr", "/g/11b6d_x"], "m02"),
        ('time_domain { string_format: "%Y-%m-%d" }', ["2024-02-29"], "2023-02-29"),
        ('time_domain { string_format: "%Y%m%d" }', [20240229], 20241301),
        ("time_domain { integer_format: UNIX_DAYS }", ["19000"], "soon"),
        ('time_of_day_domain { string_format: "%H:%M" }', ["23:59"], "24:00"),
        ("time_of_day_domain { integer_format: PACKED_64_NANOS }", [packed(23, 59)], packed(1, 60)),
        ("time_of_day_domain { integer_format: PACKED_64_NANOS }", [0], -1),
        ("image_domain { max_image_byte_size: 8 }", [PNG], PNG + b"."),
        ("image_domain { minimum_supported_image_fraction: 1 }", [PNG, b"\xff\xd8\xff"], b"<p>"),
        ("image_domain { minimum_supported_image_fraction: 0.1 }", [PNG, *[b""] * 9], b""),
        (language("sequence_length_constraints { min_sequence_length: 1 }"), [[1], None], []),
        (
            language("sequence_length_constraints {max_sequence_length: 1 excluded_int_value: 0}"),
            [[5, 0, 0]],
            [5, 5],
        ),
        (language('token_constraints { string_value: "a" min_per_sequence: 1 }'), [["a"]], ["b"]),
        (language("token_constraints { int_value: 1 max_per_sequence: 1 }"), [[1, 2]], [1, 1]),
        (
            language("token_constraints { int_value: 1 min_fraction_of_sequences: 0.1 }"),
            [[1], *[[2]] * 9],
            [2],
        ),
        (
            language("token_constraints { int_value: 1 max_fraction_of_sequences: 0.7 }"),
            [*[[1]] * 7, *[[2]] * 3],
            [1],
        ),
        (
            'struct_domain { feature { name: "a" group_presence { required: true } } }',
            [[{"a": 1}]],
            [{"a": 1}, {"a": None}],
        ),
        (
            'struct_domain { sparse_feature { name: "s" index_feature { name: "i" } '
            'value_feature { name: "v" } } }',
            [{"i": [0], "v": [1]}],
            {"i": [0], "v": []},
        ),
    ],
)
def test_one_more_row_breaks_a_constraint(feature, good, bad):
    schema = f'feature {{ name: "x" {feature} }}'
    assert anomalies({"x": good}, schema) == []
    (found,) = anomalies({"x": [*good, bad]}, schema)
    assert "fraction" in feature or (found.count, found.row) == (1, len(good))


NEEDED = 'struct_domain { feature { name: "a" presence { min_count: 1 min_fraction: 1 } } }'


@pytest.mark.parametrize(
    ("feature", "cells", "kind"),
    [
        (NEEDED, pa.nulls(1), "missing"),
        (NEEDED, pa.array([[]], pa.list_(pa.struct({"a": pa.int64()}))), "missing"),
        (NEEDED, [1], "type"),
        ("int_domain { max: 1 }", [{"a": 2}], "type"),
        ("unique_constraints { max: 1 }", [{"a": 1}, {"a": 2}], "type"),
    ],
)
def test_constraints_do_not_lapse_where_the_data_has_another_form(feature, cells, kind):
    (found,) = anomalies({"x": cells}, f'feature {{ name: "x" {feature} }}')
    assert found.kind == kind


SPARSE = """sparse_feature { name: "s" index_feature { name: "i" } index_feature { name: "j" }
    value_feature { name: "v" } is_sorted: true
    dense_shape { dim { size: 2 } dim { size: -1 } } }"""


@pytest.mark.parametrize(
    ("i", "j", "problem"),
    [
        ([0, 1], [9, 0], None),
        ([1, 0], [0, 9], "not sorted"),
        ([1, 1], [1, 0], "not sorted"),
        ([0, 2], [0, 0], "'i' that are not integers from 0 to 1"),
        ([0, 1], [-1, 0], "'j' that are not integers from 0 up"),
        ([0, None], [0, 1], "'i' that are not integers"),
        ([1], [0, 1], "unequal lengths"),
    ],
)
def test_sparse_features(i, j, problem):
    found = anomalies({"i": [[1], None, i], "j": [[5], None, j], "v": [[1], None, [1, 2]]}, SPARSE)
    assert [each.row for each in found] == ([2] if problem else [])
    assert all(problem in each.description for each in found)


def test_a_sparse_tensor_needs_all_its_parts():
    schema = """tensor_representation_group { key: "" value { tensor_representation { key: "s"
        value { sparse_tensor { index_column_names: "i" value_column_name: "v" } } } } }"""
    assert anomalies({"i": [[0]], "v": [[1]]}, schema) == []
    assert [each.kind for each in anomalies({"v": [[1]]}, schema)] == ["shape"]


def test_weights_are_as_many_as_their_values():
    schema = """
        default_environment: "TRAINING" default_environment: "SERVING"
        feature { name: "x" } feature { name: "w" not_in_environment: "SERVING" }
        weighted_feature { name: "xw" feature { step: "x" step: "a" } weight_feature { step: "w" } }
    """
    data = {"x": [{"a": ["p"]}, {"a": ["p", "q"]}], "w": [[1.0], [1.0]]}
    (found,) = anomalies(data, schema)
    assert (found.feature, found.kind, found.row) == ("xw", "shape", 1)
    assert anomalies({"x": data["x"]}, schema, environment="SERVING") == []


@pytest.mark.parametrize(
    ("feature", "name"),
    [
        ("drift_comparator { infinity_norm { threshold: 0.1 } }", "drift_comparator"),
        ("skew_comparator {}", "skew_comparator"),
        ("lifecycle_stage: VALIDATION_DERIVED", "VALIDATION_DERIVED"),
        ("validation_derived_source {}", "validation_derived_source"),
        ("image_domain {}", "image_domain"),
        ("time_domain {}", "time_domain"),
        ('time_domain { string_format: "%E4Y" }', "time_domain"),
        ("type: BYTES bool_domain {}", "bool_domain"),
        ("distribution_constraints { min_domain_mass: 0.5 }", "distribution_constraints"),
        (language("coverage { min_coverage: 0.5 }"), "natural_language_domain.coverage"),
        ("type: BYTES " + language("token_constraints { int_value: 1 }"), "need a vocabulary"),
    ],
)
def test_a_constraint_that_is_not_checked_is_named(feature, name):
    with pytest.warns(UserWarning, match=f"not checked: .*{name}.* of 'x'") as caught:
        assert anomalies({"x": ["a"]}, f'feature {{ name: "x" {feature} }}') == []
    assert [each.filename for each in caught] == [__file__]


def test_only_what_would_be_checked_is_named():
    schema = """
        feature { name: "old" deprecated: true drift_comparator {} }
        feature { name: "x" annotation { tag: "t" } sequence_metadata { joint_group: "g" }
                  struct_domain { feature { name: "a" drift_comparator {} } } }
        dataset_constraints { num_examples_drift_comparator {} min_examples_count: 1 }"""
    listed = r"dataset_constraints.num_examples_drift_comparator; drift_comparator of 'x.a'\. "
    with pytest.warns(UserWarning, match=f"not checked: {listed}"):
        assert anomalies({"x": [{"a": 1}]}, schema) == []


def test_an_environment_without_features_warns():
    schema = 'feature { name: "x" type: BYTES } feature { name: "y" not_in_environment: "SERVING" }'
    with pytest.warns(UserWarning, match="No feature is checked.*default_environment"):
        assert anomalies({"x": [1]}, schema, environment="SERVING") == []


def test_the_command_shows_what_is_not_checked_and_what_is_empty(tmp_path, capsys):
    (schema := tmp_path / "schema").write_text('feature { name: "x" drift_comparator {} }')
    command = ["validate", str(data := tmp_path / "a.parquet"), str(schema)]
    pq.write_table(pa.table({"x": [1]}), data)
    assert main(command) == 0
    out, err = capsys.readouterr()
    assert "no anomalies in 1 row, but see the warning" in out
    assert err.startswith("tfxio-lite: warning: ") and "drift_comparator of 'x'" in err
    pq.write_table(pa.table({"x": np.arange(0)}), data)
    assert main(command) == 3
    assert "has no rows" in capsys.readouterr().out
    assert main([*command, "--json"]) == 3
    assert [each["kind"] for each in json.loads(capsys.readouterr().out)] == ["size"]


def test_rows_must_fit_a_dense_tensor():
    schema = """feature { name: "x" type: INT }
        tensor_representation_group { key: "" value { tensor_representation { key: "t" value {
            dense_tensor { column_name: "x" shape { dim { size: 3 } } } } } } }"""
    assert anomalies({"x": [[1, 2, 3], None]}, schema) == []
    (found,) = anomalies({"x": [[1, 2, 3], [1, 2]]}, schema)
    assert "do not fit its 3 values" in str(found)
