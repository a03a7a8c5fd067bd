"""Parquet files from other writers."""

import datetime
import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.writing.datasets import FORMATS, read_table, read_tensors
from tfxio_lite.errors import CorruptionError, DataError, NotFoundError, UnknownNameError
from tfxio_lite.formats.parquet import foreign
from tfxio_lite.formats.parquet.format import ParquetFormat

REAL_FILES = [
    "taxi/data.parquet",
    *(
        f"parquet_testing/{name}.parquet"
        for name in [
            "alltypes_plain",
            "datapage_v2.snappy",
            "float16_nonzeros_and_nans",
            "int32_with_null_pages",
            "int96_from_spark",
            "list_columns",
            "nested_lists.snappy",
            "nested_maps.snappy",
            "nonnullable.impala",
            "null_list",
            "nullable.impala",
            "nulls.snappy",
            "old_list_structure",
            "repeated_no_annotation",
            "repeated_primitive_no_list",
        ]
    ),
]


def save(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def comparable(table):
    """Python can hold no far-future time, and NaN equals nothing."""
    columns = (c.cast("int64") if pa.types.is_timestamp(c.type) else c for c in table.columns)
    return table.column_names, repr([column.to_pylist() for column in columns])


@pytest.mark.parametrize("name", REAL_FILES)
def test_real_files_read_and_convert(shared_data, tmp_path, name):
    file = pq.ParquetFile(shared_data / name, coerce_int96_timestamp_unit="us")
    expected = comparable(file.read_row_groups(range(file.num_row_groups)))
    assert comparable(read_table(shared_data / name)) == expected
    source = tl.open_dataset(shared_data / name)
    for format in FORMATS:
        tl.write_batches(tmp_path / format, source, format=format)
        assert comparable(read_table(tmp_path / format)) == expected
        assert tl.open_dataset(tmp_path / format)._source.layouts == source._source.layouts


def test_rows_are_counted_by_row_group(shared_data):
    path = shared_data / "parquet_testing/repeated_no_annotation.parquet"
    assert pq.read_metadata(path).num_rows == 0
    assert len(tl.open_dataset(path)) == 6


def test_the_taxi_files_nulls_decide_its_tensors(shared_data):
    tensors = read_tensors(shared_data / "taxi/data.parquet")
    assert tensors["fare"].shape == (10_000,)
    assert len(tensors["dropoff_latitude"].values) == 10_000 - 393
    assert len(tensors["pickup_census_tract"].values) == 0


def test_int96_far_in_the_future(tmp_path):
    times = [datetime.datetime(9999, 12, 31, 3), datetime.datetime(2024, 1, 1, 0, 0, 0, 1)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    path = save(tmp_path / "t.parquet", {"t": times}, **options)
    assert read_table(path)["t"].to_pylist() == times


def test_files_without_row_groups_or_rows(tmp_path):
    table = pa.table({"x": [1]})
    pq.ParquetWriter(tmp_path / "a.parquet", table.schema).close()
    assert read_table(tmp_path).num_rows == 0
    save(tmp_path / "b.parquet", table[:0])
    save(tmp_path / "c.parquet", table)
    assert read_tensors(tmp_path)["x"].tolist() == [1]
    parquet = ParquetFormat(tmp_path)
    assert [parquet.read(fragment, ["x"]).num_rows for fragment in parquet.fragments] == [0, 1]


def test_a_dotted_name_is_a_name(tmp_path):
    parquet = ParquetFormat(save(tmp_path / "f.parquet", {"a": [{"b": 1}], "a.b": [2]}))
    (fragment,) = parquet.fragments
    assert parquet.read(fragment, ["a.b"]).to_pydict() == {"a.b": [2]}
    assert parquet.read(fragment, ["a"]).to_pydict() == {"a": [{"b": 1}]}
    with pytest.raises(UnknownNameError):
        parquet.read(fragment, ["b"])


@pytest.mark.parametrize("statistics", [True, False])
def test_nulls_are_found_with_or_without_statistics(tmp_path, statistics):
    columns = {"full": [1, 2, 3], "late": [1, 2, None], "blank": [None] * 3}
    columns["coded"] = pa.array(["a", "a", None]).dictionary_encode()
    path = save(tmp_path / "f.parquet", columns, row_group_size=1, write_statistics=statistics)
    assert [ParquetFormat(path).has_nulls(name) for name in columns] == [False, True, True, True]


def test_statistics_spare_reading_the_rows(tmp_path, monkeypatch):
    parquet = ParquetFormat(save(tmp_path / "f.parquet", {"full": [1, 2], "not": ["a", None]}))
    monkeypatch.setattr(parquet, "read", lambda *_: pytest.fail("rows were read"))
    assert not parquet.has_nulls("full") and parquet.has_nulls("not")


def test_files_may_spell_one_schema_differently(tmp_path):
    required = pa.schema(
        [
            pa.field("n", pa.int64(), False),
            ("list", pa.list_(pa.field("item", pa.int64(), False), 1)),
            ("text", pa.dictionary(pa.int8(), pa.string())),
        ]
    )
    save(tmp_path / "a.parquet", pa.table({"n": [1], "list": [[1]], "text": ["a"]}, required))
    loose = {"text": ["b"], "list": pa.array([[2, None]], pa.large_list(pa.int64())), "n": [None]}
    loose["n"] = pa.array([None], pa.int64())
    save(tmp_path / "b.parquet", loose, use_compliant_nested_type=False)
    table = read_table(tmp_path)
    table.validate(full=True)
    assert table.to_pydict() == {"n": [1, None], "list": [[1], [2, None]], "text": ["a", "b"]}


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"x": [1.5], "y": [1]}, "column 'x' is double, not int64"),
        ({"x": [[1]], "y": [1]}, "column 'x' is list"),
    ],
)
def test_drift_is_reported_by_file_and_column(tmp_path, other, message):
    save(tmp_path / "a.parquet", {"x": [1], "y": [1]})
    save(tmp_path / "b.parquet", other)
    with pytest.raises(DataError, match=f"b.parquet: {message}.*a.parquet"):
        read_table(tmp_path)


def test_two_columns_of_one_name(tmp_path):
    pq.write_table(pa.table([[1], [2]], ["x", "x"]), tmp_path / "f.parquet")
    with pytest.raises(DataError, match="f.parquet: two columns are named 'x'"):
        read_table(tmp_path)


def test_a_spark_folder(tmp_path):
    root = tmp_path / "run=7"
    folders = ["year=2023/zip=007", "year=2024/zip=a%2Fb", "year=__HIVE_DEFAULT_PARTITION__/zip=1"]
    for x, folder in enumerate(folders):
        save(root / folder / "part-0.snappy.parquet", {"x": [x, x]})
        (root / folder / ".part-0.snappy.parquet.crc").write_bytes(b"crc")
    (root / "_SUCCESS").touch()
    save(root / "_temporary/0/part-1.parquet", {"other": [1]})
    expected = {"x": [0, 1, 2], "year": [2023, 2024, None], "zip": ["007", "a/b", "1"]}
    for path in (root, root / "year=*", root / "**/*.parquet"):
        assert read_table(path).take([0, 2, 4]).to_pydict() == expected
    assert read_table(root / "year=2023").column_names == ["x", "zip"]
    assert read_tensors(root, columns=["year"])["year"].values.tolist() == [2023] * 2 + [2024] * 2
    fingerprint = ParquetFormat(root).fingerprint
    (root / "year=2023").rename(root / "year=2022")
    assert ParquetFormat(root).fingerprint != fingerprint
    save(root / "year=2025/part-0.parquet", {"x": [1]})
    with pytest.raises(DataError, match="year=2025.*partition columns"):
        read_table(root)


def test_partitions_are_read_without_pandas(tmp_path):
    save(tmp_path / "n=1/text=a/f.parquet", {"x": [1]})
    program = (
        "import sys, tfxio_lite as tl; tl.open_dataset(sys.argv[1]).take([0]); "
        "sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == 0


def test_a_partition_that_the_files_also_hold(tmp_path):
    save(tmp_path / "k=01/f.parquet", {"k": [1.0]})
    assert read_table(tmp_path).to_pydict() == {"k": [1.0]}


@pytest.mark.parametrize("content", [b"", b"PAR1", b"# Read me", b"PAR1" + b"\xff" * 30 + b"PAR1"])
def test_what_is_no_parquet_is_named(tmp_path, content):
    save(tmp_path / "a.parquet", {"x": [1]})
    (tmp_path / "b").write_bytes(content)
    with pytest.raises(CorruptionError, match=f"{tmp_path}/b "):
        read_table(tmp_path, format="parquet")


def test_an_empty_folder_or_unmatched_glob_is_named(tmp_path):
    (tmp_path / "_SUCCESS").touch()
    for path in (tmp_path, tmp_path / "*.parquet"):
        with pytest.raises(NotFoundError, match=tmp_path.name):
            ParquetFormat(path)


def test_page_checksums_are_verified(tmp_path):
    path = save(tmp_path / "f.parquet", {"x": np.arange(1000) / 7}, write_page_checksum=True)
    data = bytearray(path.read_bytes())
    data[2000] ^= 1
    path.write_bytes(data)
    with pytest.raises(CorruptionError, match="f.parquet.*CRC"):
        read_table(path)


def test_a_file_that_is_replaced_while_open(tmp_path):
    parquet = ParquetFormat(save(tmp_path / "f.parquet", {"x": [1, 2]}))
    assert parquet.read(parquet.fragments[0], ["x"]).num_rows == 2
    os.utime(save(tmp_path / "f.parquet", {"x": [3, 4]}), (0, 0))
    with pytest.raises(DataError, match="f.parquet: it has changed"):
        parquet.read(parquet.fragments[0], ["x"])


def test_the_fingerprint_sees_rows_that_changed_places(tmp_path):
    a, b = (
        save(tmp_path / n, {"x": x}, compression=None) for n, x in [("a", [1, 2]), ("b", [2, 1])]
    )
    assert ParquetFormat(a).fingerprint != ParquetFormat(b).fingerprint


def test_strings_that_may_not_fit_one_array_are_widened(tmp_path, monkeypatch):
    monkeypatch.setattr(foreign, "_LARGE_CHUNK_BYTES", 1000)
    save(tmp_path / "a.parquet", {"big": ["a"], "small": ["b"]})
    save(tmp_path / "b.parquet", {"big": ["a" * 2000], "small": ["b"]})
    table = read_table(tmp_path)
    assert table.schema.types == [pa.large_string(), pa.string()]
    assert table["big"].to_pylist() == ["a", "a" * 2000]


def test_indices_outside_a_dictionary(tmp_path):
    column = pa.array(["a", "b", "c"] * 8).dictionary_encode()
    path = save(tmp_path / "f.parquet", {"x": column}, compression=None)
    packed = bytes([0b00100100, 0b01001001])  # Eight indices of two bits each.
    assert path.read_bytes().count(packed) >= 1
    path.write_bytes(path.read_bytes().replace(packed, b"\xff\xff", 1))
    with pytest.raises(CorruptionError, match="f.parquet"):
        read_table(path)


def test_damage_gives_only_our_errors(tmp_path):
    """Without checksums a flip may change values, but it must not crash."""
    columns = {"n": [1, None, 3], "text": ["a", "b", None], "list": [[1.5], [], None]}
    original = save(tmp_path / "f.parquet", columns, store_schema=False).read_bytes()
    refused = 0
    for bit in np.random.default_rng(0).integers(8 * len(original), size=500):
        data = bytearray(original)
        data[bit // 8] ^= 1 << bit % 8
        (tmp_path / "f.parquet").write_bytes(data)
        try:
            read_table(tmp_path / "f.parquet").validate()
        except tl.Error as error:
            assert "f.parquet" in str(error)
            refused += 1
    assert refused > 100
