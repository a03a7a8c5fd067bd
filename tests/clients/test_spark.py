"""Spark reads our shards, and we read what it writes back."""

import datetime
import decimal
import sys

import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql import SparkSession

import tfxio_lite as tl

ROWS = 500
SPECS = {
    "id": tl.DenseSpec([None], "int64"),
    "flag": tl.DenseSpec([None], "bool"),
    "name": tl.DenseSpec([None], "string"),
    "image": tl.DenseSpec([None, 2, 2], "float32"),
    "tokens": tl.RaggedSpec([None, None, None], "int32"),
    "tags": tl.SparseSpec([None, None], "string"),
    "nested": {"grid": tl.SparseSpec([None, 5, 7], "float64")},
}


def example(n):
    return {
        "id": n,
        "flag": n % 2 == 0,
        "name": b"name %d" % n,
        "image": np.random.default_rng(n).random((2, 2), np.float32),
        "tokens": [list(range(n % 4)), []][: n % 3],
        "tags": [b"a\0\xff"] * (n % 3),
        "nested": {"grid": tl.SparseArray(np.array([[n % 5, n % 7]]), np.array([n / 3]), (5, 7))},
    }


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_HOSTNAME", "localhost")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


def rows_of(data):
    return sorted(pa.table(data).to_pylist(), key=lambda row: np.ravel(row["id"])[0])


def read(spark, folder):
    return rows_of(spark.read.parquet(str(folder)).toArrow())


@pytest.mark.parametrize("compression", ["auto", "none", "snappy", "zstd", "gzip", "lz4"])
def test_it_reads_our_shards(spark, tmp_path, compression):
    examples = map(example, range(ROWS))
    tl.write_examples(tmp_path / "a", examples, SPECS, rows_per_shard=200, compression=compression)
    found = read(spark, tmp_path / "a")
    assert len(found) == ROWS and found == rows_of(tl.open_dataset(tmp_path / "a"))


@pytest.mark.parametrize("dtype", ["int8", "int16", "uint8", "uint16", "uint32", "uint64"])
def test_it_reads_the_extremes_of_each_integer(spark, tmp_path, dtype):
    ends = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    tl.write_examples(tmp_path / "a", [{"id": 0, "x": np.array(ends, dtype)}])
    assert read(spark, tmp_path / "a") == [{"id": [0], "x": ends}]


def test_it_sees_only_the_present_rows(spark, tmp_path):
    tl.write_examples(tmp_path / "a", map(example, range(9)), SPECS)
    tl.write_examples(tmp_path / "a", map(example, range(5)), SPECS, mode="overwrite")
    tl.write_examples(tmp_path / "a", map(example, range(5, 7)), SPECS, mode="append")
    assert [row["id"] for row in read(spark, tmp_path / "a")] == [[n] for n in range(7)]


def test_we_read_what_it_writes_back(spark, tmp_path):
    tl.write_examples(tmp_path / "a", map(example, range(ROWS)), SPECS)
    ours = tl.open_dataset(tmp_path / "a")
    frame = spark.read.parquet(str(tmp_path / "a")).where("id[0] < 300").repartition(3)
    frame.write.parquet(str(tmp_path / "b"))
    assert rows_of(tl.open_dataset(tmp_path / "b")) == rows_of(ours[:300])

    # Spark drops the description of the tensors. A schema gives it back.
    back = tl.open_dataset(tmp_path / "b", schema=tl.infer_schema(ours))
    assert back.specs["image"] == SPECS["image"]
    assert back.specs["nested/grid"] == SPECS["nested"]["grid"]
    for row in back:
        np.testing.assert_array_equal(row["image"], example(int(row["id"]))["image"])


def test_we_read_its_own_types_and_partitions(spark, tmp_path):
    frame = spark.range(6).selectExpr(
        "id",
        "IF(id = 2, NULL, CAST(id / 4 AS DECIMAL(9, 2))) AS price",
        "timestamp'2999-01-02 03:04:05.000006' AS far",
        "date'2024-02-29' AS day",
        "named_struct('x', id, 'names', array('a', NULL)) AS point",
        "map('k', id) AS pairs",
        "CONCAT('part ', id % 2) AS part",
    )
    frame.write.partitionBy("part").parquet(str(tmp_path / "a"))
    assert rows_of(tl.open_dataset(tmp_path / "a")) == [
        {
            "id": n,
            "price": None if n == 2 else decimal.Decimal(n) / 4,
            "far": datetime.datetime(2999, 1, 2, 3, 4, 5, 6),
            "day": datetime.date(2024, 2, 29),
            "point": {"x": n, "names": ["a", None]},
            "pairs": [("k", n)],
            "part": f"part {n % 2}",
        }
        for n in range(6)
    ]
