"""Every real input file converts, and reads back with its known values and the peers' values."""

import csv
import math

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from tests.formats.text_samples import table_of
from tfxio_lite.cli.main import main


@pytest.fixture
def converted(shared_data, tmp_path):
    def convert(name, *options):
        output = tmp_path / str(len(list(tmp_path.iterdir())))
        assert main(["convert", str(shared_data / name), str(output), *map(str, options)]) == 0
        return table_of(output)

    return convert


def assert_same_rows(table, expected):
    assert table.column_names == expected.column_names
    for name in table.column_names:  # `repr` lets NaN equal NaN.
        found, wanted = table[name], expected[name].cast(table[name].type)
        assert found.equals(wanted) or repr(found.to_pylist()) == repr(wanted.to_pylist()), name


def test_each_data_file_has_a_test(shared_data):
    found = {path.relative_to(shared_data).parts[0] for path in shared_data.glob("*/*")}
    assert found - {"licenses"} == {
        "csv_edge",
        "parquet_testing",
        "penguins",
        "sequence_example",
        "taxi",
    }


def test_csv_files_equal_pyarrows_reading(converted, shared_data):
    tables = {}
    for path in shared_data.glob("*/*.csv"):
        tables[path.stem] = table = converted(path)
        expected = pyarrow.csv.read_csv(
            path,
            parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
            convert_options=pyarrow.csv.ConvertOptions(strings_can_be_null=True),
        )
        assert_same_rows(table, expected)
        with path.open(newline="") as file:
            assert len(table) == len(list(csv.reader(file))) - 1
    taxi, penguins = tables["data"], tables["penguins"]
    assert (taxi.shape, taxi["trip_seconds"].null_count) == ((15_002, 18), 6)
    assert math.isclose(pc.sum(taxi["fare"]).as_py(), 176_546.78, abs_tol=1e-6)
    assert (len(penguins), penguins["sex"].null_count) == (344, 11)
    assert penguins["body_mass_g"].type == pa.int64()
    assert tables["empty_fields"]["B"].to_pylist() == [None] * 3
    assert tables["multi_line"]["B"].to_pylist() == ["2", '"2,\n"3",\n4\n5"', "2"]


def test_parquet_files_equal_pyarrows_reading(converted, shared_data):
    tables = {path.stem: (path, converted(path)) for path in shared_data.glob("*/*.parquet")}
    for path, table in tables.values():
        file = pq.ParquetFile(path, coerce_int96_timestamp_unit="us")
        assert_same_rows(table, file.read_row_groups(range(file.num_row_groups)))
    assert (len(tables), len(tables["repeated_no_annotation"][1])) == (16, 6)
    taxi = tables["data"][1]
    assert (len(taxi), taxi["pickup_census_tract"].null_count) == (10_000, 10_000)
    assert taxi["dropoff_latitude"].null_count == 393


@pytest.mark.parametrize(
    ("folder", "schema", "rows"),
    [
        ("taxi/tfrecord", None, 15_000),
        ("sequence_example/Split-train", None, 10_500),
        ("sequence_example/Split-eval", "sequence_example/schema.pbtxt", 4_500),
    ],
)
def test_records_equal_tfx_bsls_decoding(converted, shared_data, folder, schema, rows):
    table = converted(folder, *(["--schema", shared_data / schema] if schema else []))
    assert len(table) == rows
    pytest.importorskip("tfx_bsl", reason="tfx-bsl is not installed")
    import tensorflow as tf
    from tfx_bsl.coders import example_coder, sequence_example_coder

    from tests.tfxio.test_parquet import tfmd

    files = sorted(map(str, (shared_data / folder).iterdir()))
    records = next(iter(tf.data.TFRecordDataset(files, "GZIP").batch(rows))).numpy().tolist()
    declared = [tfmd((shared_data / schema).read_text()).SerializeToString()] if schema else []
    if folder.startswith("taxi"):
        decoder = example_coder.ExamplesToRecordBatchDecoder(*declared)
    else:
        decoder = sequence_example_coder.SequenceExamplesToRecordBatchDecoder(
            "##SEQUENCE##", *declared
        )
    assert_same_rows(table, pa.table(decoder.DecodeBatch(records)))
