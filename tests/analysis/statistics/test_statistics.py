import collections
import csv
import math
import pickle
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from tensorflow_metadata.proto.v0 import schema_pb2, statistics_pb2

import tfxio_lite as tl
from tests import strategies
from tfxio_lite.analysis.render.report import report_html
from tfxio_lite.analysis.statistics.accumulators import StatisticsAccumulator
from tfxio_lite.analysis.statistics.counting import MAX_DISTINCT
from tfxio_lite.analysis.statistics.summaries import FeatureView, statistics_table
from tfxio_lite.errors import DataError


def views(data):
    result = tl.statistics(pa.table(data) if isinstance(data, dict) else data)
    assert isinstance(result, statistics_pb2.DatasetFeatureStatisticsList)
    return {view.name: view for view in map(FeatureView, result.datasets[0].features)}


def accumulated(batch, size):
    accumulator = StatisticsAccumulator(batch.schema)
    for start in range(0, len(batch), size):
        accumulator.add(batch.slice(start, size))
    return accumulator


def levels(view):
    return [
        (n.num_non_missing, n.num_missing, n.min_num_values, n.max_num_values, n.tot_num_values)
        for n in view.levels
    ]


def assert_equal_to_numpy(view, cells):
    """`cells` has a value or None for each row."""
    present = [cell for cell in cells if cell is not None]
    stats, common = view.stats, view.common
    assert (common.num_non_missing, common.num_missing) == (len(present), cells.count(None))
    assert view.approximate == [""]
    if not present:
        return
    assert view.unique == len(set(present))
    if not view.is_numeric:
        ranked = sorted(collections.Counter(present).items(), key=lambda item: (-item[1], item[0]))
        assert [(top.value, top.frequency) for top in stats.top_values] == ranked[:20]
        assert stats.avg_length == pytest.approx(np.mean([len(s.encode()) for s in present]))
        return
    values = np.array(present, np.float64)
    assert (stats.min, stats.max) == (values.min(), values.max())
    assert (stats.num_zeros, stats.median) == ((values == 0).sum(), np.median(values))
    assert (stats.mean, stats.std_dev) == pytest.approx((values.mean(), values.std()), rel=1e-10)
    equal, tenths = (histogram.buckets for histogram in stats.histograms)
    edges = [equal[0].low_value, *(bucket.high_value for bucket in equal)]
    assert [bucket.sample_count for bucket in equal] == np.histogram(values, edges)[0].tolist()
    deciles = np.quantile(values, np.arange(10) / 10)
    assert [bucket.low_value for bucket in tenths] == pytest.approx(deciles, rel=1e-12)


def test_taxi_parquet_equals_numpy(shared_data):
    path = shared_data / "taxi" / "data.parquet"
    found, columns = views(path), pq.read_table(path).to_pydict()
    assert list(found) == list(columns)
    for name, cells in columns.items():
        assert_equal_to_numpy(found[name], cells)


def test_taxi_csv_equals_numpy(shared_data):
    path = shared_data / "taxi" / "data.csv"
    found, rows = views(path), list(csv.DictReader(path.read_text().splitlines()))
    assert list(found) == list(rows[0])
    for name, view in found.items():
        parse = str if name in ("company", "payment_type") else float
        assert_equal_to_numpy(view, [parse(row[name]) if row[name] else None for row in rows])


def test_taxi_tfrecord_equals_numpy(shared_data):
    import tensorflow as tf

    folder = shared_data / "taxi" / "tfrecord"
    records = tf.data.TFRecordDataset(sorted(map(str, folder.iterdir())), "GZIP").batch(20_000)
    rows = [tf.train.Example.FromString(r).features.feature for r in next(iter(records)).numpy()]
    found = views(folder)
    assert set(found) == set(rows[0])
    for name, view in found.items():
        features = [row[name] for row in rows]
        lists = [
            getattr(f, kind).value if (kind := f.WhichOneof("kind")) else None for f in features
        ]
        assert view.common.num_missing == sum(values is None for values in lists)
        values = [v.decode() if isinstance(v, bytes) else v for each in lists for v in each or ()]
        view.common.num_non_missing, view.common.num_missing = len(values), 0
        assert_equal_to_numpy(view, values)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int64", "float16", "float32", "float64"]
)
def test_numbers_equal_numpy_across_batches_and_workers(dtype):
    values = (np.random.default_rng(0).integers(0, 400, 40_000) / 4).astype(dtype)
    batch = pa.record_batch({"x": values})
    merged = accumulated(batch.slice(0, 100), 7)
    merged.merge(StatisticsAccumulator(batch.schema))
    merged.merge(pickle.loads(pickle.dumps(accumulated(batch.slice(100), 17_000))))
    assert merged.result().num_examples == len(values)
    assert_equal_to_numpy(FeatureView(merged.result().features[0]), values.tolist())


def test_a_struct_is_a_feature_and_its_fields_are_counted_within_it():
    stops = [[{"at": [1, 2], "by": {"name": "a"}}, {"at": None, "by": None}], None, [], [None]]
    found = views({"stops": stops})
    assert [(name, view.type) for name, view in found.items()] == [
        ("stops", "STRUCT"),
        ("stops.at", "INT"),
        ("stops.by", "STRUCT"),
        ("stops.by.name", "STRING"),
    ]
    assert levels(found["stops"]) == [(3, 1, 0, 2, 3)]
    assert levels(found["stops.at"]) == [(1, 2, 2, 2, 2)]
    assert levels(found["stops.by"]) == [(1, 2, 1, 1, 1)]
    assert levels(found["stops.by.name"]) == [(1, 0, 1, 1, 1)]
    assert found["stops"].facts() == {
        "feature": "stops",
        "type": "STRUCT",
        "missing": "25.0%",
        "length": "0..2",
    }


def test_the_ranking_is_longer_than_any_domain_that_is_inferred():
    view = views({"name": [f"name {n}" for n in range(101)]})["name"]
    assert len(view.stats.rank_histogram.buckets) == 101 and not view.has_all_values


def test_presence_and_lengths_at_each_level():
    found = views(
        {"x": [[[1, None], [], None], None, [], [[2, 3, 4]]], "s": [{"a": [1]}, None] * 2}
    )
    assert levels(found["x"]) == [(3, 1, 0, 3, 4), (3, 1, 0, 3, 5)]
    assert (found["x"].custom["num_null_elements"], found["x"].stats.mean) == (1, 2.5)
    assert [b.sample_count for b in found["x"].custom["level_2_lengths"].buckets] == [1, 0, 1, 1]
    assert (found["s.a"].path, levels(found["s.a"])) == (("s", "a"), [(2, 0, 1, 1, 2)])
    assert levels(found["s"]) == [(2, 2, 1, 1, 2)]


def test_features_are_tensors_and_not_columns():
    tensors = {
        "boxes": tl.RaggedArray(np.ones((3, 4), np.float32), np.array([0, 1, 3])),
        "clicks": tl.SparseArray(np.array([[0, 1, 9]]), np.array([7]), (2, 10, 10)),
        "wave": {"z": np.array([3 + 4j, 0])},
    }
    found = views(tl.to_arrow(tensors))
    assert list(found) == ["boxes", "clicks", "wave/z"]
    assert levels(found["boxes"]) == [(2, 0, 1, 2, 3), (3, 0, 4, 4, 12)]
    assert (found["clicks"].stats.mean, found["wave/z"].stats.max) == (7, 5)


def test_a_row_that_is_no_tensor_is_named():
    ragged = {"feature_path": {"step": ["x"]}, "partition": [{"uniform_row_length": 2}]}
    schema = schema_pb2.Schema(feature=[{"name": "x", "type": "INT"}])
    representation = schema_pb2.TensorRepresentation(ragged_tensor=ragged)
    tl.metadata.SetTensorRepresentationsInSchema(schema, {"x": representation})
    with pytest.raises(DataError, match="'x', row 9000"):
        tl.statistics(tl.open_dataset(pa.table({"x": [[1, 2]] * 9000 + [[3]]}), schema=schema))


@settings(max_examples=40)
@given(strategies.batches(nested=True))
def test_any_tensors_give_statistics_and_a_report(batch):
    arrow = tl.to_arrow(batch.tensors, batch.specs, generic_sparse_tensor_names=batch.generic)
    (dataset,) = tl.statistics(arrow).datasets
    assert [FeatureView(feature).rows for feature in dataset.features] == [batch.rows] * len(
        tl.open_dataset(arrow).TensorRepresentations()
    )
    assert len(statistics_table(dataset)[1]) == len(dataset.features)
    assert '="nan"' not in report_html("", [dataset, dataset], {})


def test_nans_infinities_and_extremes():
    found = views(
        {
            "x": [math.nan, -math.inf, 0.0, -0.0, 3.0],
            "nans": [math.nan] * 5,
            "huge": [1.7e308] * 4 + [-1.7e308],
            "ids": pa.array([2**64 - 1, 2**64 - 2] * 2 + [None], pa.uint64()),
            "offset": 1e12 + np.arange(5.0),
        }
    )
    x = found["x"]
    assert (x.nans, x.custom["num_infinite"], x.stats.num_zeros, x.unique) == (1, 1, 2, 2)
    assert (x.stats.min, x.stats.max, x.stats.mean) == (-math.inf, 3, 1)
    assert (found["nans"].nans, math.isnan(found["nans"].stats.mean)) == (5, True)
    assert found["huge"].stats.mean == pytest.approx(1.02e308)
    assert found["ids"].custom["exact_min"] == str(2**64 - 2)
    assert found["offset"].stats.std_dev == pytest.approx(math.sqrt(2))


def test_text_bytes_and_times():
    long = "x" + "é" * 500
    found = views(
        {
            "text": [b"a", b"a", b"\xff"],
            "image": [b"\xff" * 1000, b"\xff" * 999 + b"a", b"\xfe"],
            "long": [long + "a", long + "b", long + "a"],
            "day": pa.array([0, 1, 2], pa.date32()),
        }
    )
    assert found["text"].top_values == [("a", 2), (r"\xff", 1)]
    assert found["text"].stats.invalid_utf8_count == 1
    image = found["image"]
    assert (image.type, image.unique, image.stats.max_num_bytes_int) == ("BYTES", 3, 1000)
    cut = [f"{long[:128]}…{zlib.crc32((long + end).encode()):08x}3ea" for end in "ab"]
    assert found["long"].shares() == {cut[0]: 2 / 3, cut[1]: 1 / 3}
    assert found["day"].facts()["max"] == "1970-01-03"


def many_values(rows, seed=0):
    rng = np.random.default_rng(seed)
    ids = np.where(rng.random(rows) < 0.2, -1, rng.integers(0, 10**9, rows))
    x = np.sort(rng.normal(size=rows))  # Sorted, so that a sample of the first rows would show.
    return pa.record_batch({"x": x, "id": ids, "word": pa.array(ids).cast(pa.string())})


@pytest.mark.parametrize("cut", [1000, 150_000, 299_000])
def test_estimates_are_close_marked_and_repeatable(cut):
    batch = many_values(300_000)

    def result():
        merged = accumulated(batch.slice(0, cut), 20_000)
        merged.merge(pickle.loads(pickle.dumps(accumulated(batch.slice(cut), 20_000))))
        return merged.result()

    first = result()
    assert first == result()
    x, ids, words = map(FeatureView, first.features)
    values, numbers = batch["x"].to_numpy(), batch["id"].to_numpy()
    assert (x.approximate, words.approximate) == (
        ["median", "histograms"],
        ["unique", "top_values"],
    )
    assert (x.stats.min, x.stats.max) == (values.min(), values.max())
    assert (x.stats.mean, x.stats.std_dev) == pytest.approx((values.mean(), values.std()))
    assert (values < x.stats.median).mean() == pytest.approx(0.5, abs=0.01)
    assert sum(b.sample_count for b in x.stats.histograms[0].buckets) == pytest.approx(len(values))
    assert words.unique == pytest.approx(len(np.unique(numbers)), rel=0.03)
    for view in (ids, words):
        assert view.top_values[0] == ("-1", pytest.approx((numbers == -1).sum(), rel=0.05))


def test_memory_is_bounded():
    accumulator = StatisticsAccumulator(many_values(1).schema)
    for seed in range(10):
        accumulator.add(many_values(50_000, seed))
        assert len(pickle.dumps(accumulator)) < 3 * MAX_DISTINCT * (16 + 16 + 25) + 500_000


def test_a_refilled_buffer_changes_nothing():
    buffer = np.zeros(3)
    accumulator = StatisticsAccumulator(pa.schema({"x": pa.float64()}))
    for step in range(3):
        buffer[:] = np.arange(3) + 3 * step
        accumulator.add(pa.record_batch({"x": buffer}))
    assert_equal_to_numpy(FeatureView(accumulator.result().features[0]), [*np.arange(9.0)])


def test_other_columns_are_refused():
    accumulator = StatisticsAccumulator(pa.schema({"x": pa.int64()}))
    for other in (pa.record_batch({"x": ["a"]}), pa.record_batch({"y": [1]})):
        with pytest.raises(DataError, match="'x'"):
            accumulator.add(other)
        with pytest.raises(DataError, match="'x'"):
            accumulator.merge(StatisticsAccumulator(other.schema))
    assert accumulator.result().num_examples == 0


def test_other_writers_files(shared_data):
    for path in sorted((shared_data / "parquet_testing").glob("*.parquet")):
        (dataset,) = tl.statistics(path).datasets
        assert dataset.num_examples == len(tl.open_dataset(path))
        assert report_html("", [dataset], {}).count("<section") == len(dataset.features)
