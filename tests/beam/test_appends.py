"""`WriteDataset` with `append_id`, `merge_schema` and `plain_columns`."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.beam.test_sink import write
from tests.maintenance.checks import rows_of
from tfxio_lite.beam import WriteDataset


def bundles(*ids, **more):
    return [[{"id": n, "name": f"n{n}", **more}] for n in ids]


def test_a_daily_pipeline(tmp_path):
    def daily(day, **options):
        return WriteDataset(tmp_path, mode="append", append_id=day, plain_columns=True, **options)

    assert write(daily("monday"), *bundles(0, 1)).rows == 2
    merging = {"merge_schema": True, "defaults": {"age": -1}}
    first, rival = daily("tuesday", **merging), daily("tuesday", **merging)
    assert write(first, *bundles(2, 3, age=30, city="Oslo")).rows == 2
    tl.compact(tmp_path)
    with pytest.warns(UserWarning, match="already holds the append 'tuesday'"):
        assert write(rival, *bundles(4)).rows == 0
    rows = sorted(rows_of(tmp_path), key=lambda row: row["id"])
    assert [(row["age"], row["city"]) for row in rows] == [(-1, None)] * 2 + [(30, "Oslo")] * 2
    types = [pa.int64(), pa.large_string()] * 2
    assert pq.read_table(tmp_path).schema.types == types and len(tl.history(tmp_path)) == 3


def test_the_refusal_of_a_new_feature_names_the_option(tmp_path):
    tl.write_examples(tmp_path, [{"id": 0}])
    with pytest.raises(Exception, match="merge_schema=True"):
        write(WriteDataset(tmp_path, mode="append"), *bundles(1))
