"""TensorFlow Data Validation takes our batches, and our statistics as it takes its own."""

import multiprocessing
import os
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest
from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2, statistics_pb2

import tfxio_lite as tl

SERVER = Path(__file__).with_name("data_validation_server.py")
ROWS = 600


class DataValidation:
    def __init__(self, connection):
        self._connection = connection

    def _call(self, *call):
        self._connection.send(call)
        answer = self._connection.recv()  # An EOFError means that it has aborted.
        assert isinstance(answer, bytes), answer
        return answer

    def statistics(self, source, beam_output=None):
        options = tl.RecordBatchesOptions(256 if beam_output else ROWS, num_epochs=1, shuffle=False)
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), source.ArrowSchema()) as stream:
            for batch in source.RecordBatches(options):
                stream.write_batch(batch)
        answer = self._call("statistics", sink.getvalue().to_pybytes(), beam_output)
        return statistics_pb2.DatasetFeatureStatisticsList.FromString(answer)

    def infer_schema(self, statistics):
        answer = self._call("infer_schema", statistics.SerializeToString())
        return schema_pb2.Schema.FromString(answer)

    def validate(self, *protos):
        answer = self._call("validate", *(each.SerializeToString() for each in protos))
        return anomalies_pb2.Anomalies.FromString(answer)


@pytest.fixture(scope="module")
def tfdv():
    ours, theirs = multiprocessing.Pipe()
    command = [os.environ["TFXIO_LITE_TEST_TFDV_PYTHON"], SERVER, str(theirs.fileno())]
    with subprocess.Popen(command, pass_fds=[theirs.fileno()]) as process:
        theirs.close()
        try:
            yield DataValidation(ours)
        finally:
            process.kill()


def trips(cities=5, shift=0):
    """Lists, which are all that it computes statistics of."""
    numbers = range(ROWS)
    stop = [{"minutes": [3], "place": [{"zone": ["north"]}]}, {"minutes": None, "place": []}]
    columns = {
        "fare": [[n % 40 / 4 + shift] for n in numbers],
        "tolls": [None if n % 3 else [1] * (n % 4) for n in numbers],
        "city": [[f"city {n % cities}"] for n in numbers],
        "driver": [[f"driver {n % 300}"] for n in numbers],
        "route": [[[n, 1], [2]][: 1 + n % 2] for n in numbers],
        "stops": [stop[: n % 3] if n % 5 else None for n in numbers],
        "legs": [[[{"miles": [n]}] * 3] * (n % 3) for n in numbers],
        "car": [{"seats": [4 + n % 2]} if n % 4 else None for n in numbers],
    }
    return tl.open_dataset(pa.table(columns))


def by_path(statistics):
    return {tuple(each.path.step): each for each in statistics.datasets[0].features}


def outline(features, domains):
    """A schema's features, in no order, with their domains in place."""
    found = {}
    for feature in features:
        plain = schema_pb2.Feature.FromString(feature.SerializeToString())
        plain.ClearField("struct_domain")
        fields = outline(feature.struct_domain.feature, domains)
        found[feature.name] = plain, sorted(domains.get(feature.domain, [])), fields
    return found


def outline_of(schema):
    return outline(schema.feature, {each.name: each.value for each in schema.string_domain})


def reasons(anomalies):
    name = anomalies_pb2.AnomalyInfo.Type.Name
    return {
        key: [name(r.type) for r in info.reason] for key, info in anomalies.anomaly_info.items()
    }


@pytest.fixture(scope="module")
def theirs(tfdv):
    return tfdv.statistics(trips())


@pytest.mark.parametrize("kind", ["shards", "CSV", "CSV with a schema", "TFRecord"])
def test_it_takes_our_record_batches(tfdv, tmp_path, kind):
    rows = [{"fare": n / 4, "city": f"city {n % 5}"} for n in range(ROWS)]
    (csv := tmp_path / "a.csv").write_text(
        "fare,city\n" + "".join(f"{row['fare']},{row['city']}\n" for row in rows)
    )
    tl.write_examples(tmp_path / "shards", rows)
    source = tl.open_dataset(tmp_path / "shards")
    if kind == "CSV":
        source = tl.CsvTFXIO(str(csv), ["fare", "city"], skip_header_lines=1)
    elif kind == "CSV with a schema":
        source = tl.open_dataset(csv, schema=tl.infer_schema(tl.open_dataset(csv)))
    elif kind == "TFRecord":
        tl.write_tfrecord(tmp_path / "a.tfrecord", source)
        source = tl.open_dataset(tmp_path / "a.tfrecord")
    beam_output = str(tmp_path / "statistics") if kind == "shards" else None
    found, ours = by_path(tfdv.statistics(source, beam_output)), by_path(tl.statistics(source))
    fare, city = found["fare",].num_stats, found["city",].string_stats
    assert (fare.common_stats.num_non_missing, fare.max, city.unique) == (ROWS, 149.75, 5)
    assert fare.mean == pytest.approx(ours["fare",].num_stats.mean)
    assert fare.std_dev == pytest.approx(ours["fare",].num_stats.std_dev)


def test_it_infers_from_our_statistics_the_schema_that_it_infers_from_its_own(tfdv, theirs):
    schema = tfdv.infer_schema(tl.statistics(trips()))
    assert outline_of(schema) == outline_of(tfdv.infer_schema(theirs))
    # 300 values are no categorical feature, however few of them are ranked.
    assert sorted(domain.name for domain in schema.string_domain) == ["city", "stops.place.zone"]


def test_it_validates_our_statistics(tfdv, theirs):
    schema = tfdv.infer_schema(theirs)
    assert reasons(tfdv.validate(tl.statistics(trips()), schema)) == {}
    found = reasons(tfdv.validate(tl.statistics(trips(cities=6)), schema))
    assert found == {"city": ["ENUM_TYPE_UNEXPECTED_STRING_VALUES"]}


def test_it_finds_a_rare_value_outside_a_large_domain(tfdv):
    names = [f"name {n}" for n in range(400)]
    schema = schema_pb2.Schema(
        feature=[{"name": "name", "type": "BYTES", "string_domain": {"value": names}}]
    )
    statistics = tl.statistics(pa.table({"name": [*names, *names, "stranger"]}))
    found = reasons(tfdv.validate(statistics, schema))
    assert found == {"name": ["ENUM_TYPE_UNEXPECTED_STRING_VALUES"]}


def test_it_tells_apart_long_values_that_start_alike(tfdv):
    def described(ends):
        return tl.statistics(pa.table({"url": ["x" * 300 + end for end in ends]}))

    schema = tfdv.infer_schema(described("aab"))
    assert reasons(tfdv.validate(described("abb"), schema)) == {}
    found = reasons(tfdv.validate(described("abc"), schema))
    assert found == {"url": ["ENUM_TYPE_UNEXPECTED_STRING_VALUES"]}
    schema.feature[0].drift_comparator.infinity_norm.threshold = 0.01
    (drift,) = tfdv.validate(described("abbb"), schema, described("aaab")).drift_skew_info
    assert drift.drift_measurements[0].value == 0.5


def test_it_makes_no_domain_of_escaped_bytes(tfdv):
    statistics = tl.statistics(pa.table({"name": [b"a", b"b", b"\xff"]}))
    assert not tfdv.infer_schema(statistics).string_domain


def test_it_measures_drift_in_our_statistics(tfdv, theirs):
    schema = tfdv.infer_schema(theirs)
    features = {feature.name: feature for feature in schema.feature}
    features["city"].drift_comparator.infinity_norm.threshold = 0.01
    features["fare"].drift_comparator.jensen_shannon_divergence.threshold = 0.05
    before, after = trips(), trips(cities=4, shift=5)

    def drift(current, previous):
        anomalies = tfdv.validate(current, schema, previous)
        sizes = {i.path.step[0]: i.drift_measurements[0].value for i in anomalies.drift_skew_info}
        return reasons(anomalies), sizes

    assert drift(tl.statistics(before), tl.statistics(before)) == ({}, {"city": 0, "fare": 0})
    found, sizes = drift(tl.statistics(after), tl.statistics(before))
    expected, expected_sizes = drift(tfdv.statistics(after), theirs)
    assert found == expected and found.keys() == {"city", "fare"}
    assert sizes == pytest.approx(expected_sizes, abs=0.02)


def test_it_takes_our_statistics_of_what_it_cannot_describe_itself(tfdv):
    table = pa.table(
        {
            "plain": [1, None],
            "flag": [True, False],
            "point": [{"x": 1.0, "deep": {"name": "a"}}, None],
            "pairs": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int64())),
        }
    )
    statistics = tl.statistics(table)
    schema = tfdv.infer_schema(statistics)
    assert sorted(outline_of(schema)["point"][2]) == ["deep", "x"]
    assert reasons(tfdv.validate(statistics, schema)) == {}
