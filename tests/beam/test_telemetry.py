import apache_beam as beam
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.beam_runners import IN_PROCESS
from tfxio_lite.beam.telemetry import ProfileRawRecords, ProfileRecordBatches

BATCH = pa.record_batch(
    {
        "ints": pa.array([[9], [1, 2], None, [], [3]], pa.large_list(pa.int64())),
        "floats": pa.array([[0.0], None, None, [1.0, 2.0, 3.0], [4.0]], pa.list_(pa.float32())),
        "text": pa.array([[], [b"a"], [b"bc", b""], None, []], pa.large_list(pa.large_binary())),
        "nested": [[[1]], [[1, 2], [3]], [], None, [[], None]],
        "structs": [[], [{"a": [1, 2], "b": ["x"]}], None, [{"a": None, "b": []}, None], []],
        "scalar": [0, 1, None, 3, 4],
        "flags": [[True], [True, False], [], [], None],
        "nothing": pa.nulls(5),
    }
).slice(1)


def metrics_of(build):
    found = IN_PROCESS.run(build).metrics().query()
    counters = {m.key.metric: m.committed for m in found["counters"]}
    distributions = {
        m.key.metric: (m.committed.count, m.committed.sum, m.committed.min, m.committed.max)
        for m in found["distributions"]
    }
    return {(key.namespace, key.name): value for key, value in (counters | distributions).items()}


def profiled(elements, transform):
    return metrics_of(lambda pipeline: pipeline | beam.Create(elements) | transform)


def by_short_name(metrics):
    return {name.rpartition("-")[2]: value for (_, name), value in metrics.items()}


def test_batch_metrics_have_the_right_values():
    batch = BATCH.select(["ints", "text", "nothing"])
    assert by_short_name(profiled([batch], ProfileRecordBatches(["a"], "x", "y"))) == {
        "num_rows": (1, 4, 4, 4),
        "record_batch_byte_size": (1, batch.nbytes, batch.nbytes, batch.nbytes),
        "num_cells[INT]": 3,
        "num_cells[STRING]": 3,
        "num_cells[NULL]": 4,
        "num_columns": (4, 10, 2, 3),
        "num_feature_values": (12, 10, 0, 2),
        "num_feature_values[INT]": (4, 3, 0, 2),
        "num_feature_values[STRING]": (4, 3, 0, 2),
        "num_feature_values[NULL]": (4, 4, 1, 1),
    }


def test_per_row_distributions_come_from_every_tenth_batch():
    metrics = by_short_name(profiled([BATCH] * 25, ProfileRecordBatches(["a"], "x", "y")))
    assert metrics["num_rows"] == (25, 100, 4, 4)
    assert metrics["num_columns"][0] == 3 * 4


def test_an_empty_batch_is_counted():
    metrics = by_short_name(profiled([BATCH.slice(0, 0)], ProfileRecordBatches([], "x", "y")))
    assert metrics["num_rows"] == (1, 0, 0, 0)


def test_a_source_reports_only_with_descriptors(tmp_path):
    tl.write_batches(tmp_path / "data", [pa.record_batch({"x": range(10)})])
    silent = tl.ParquetTFXIO(tmp_path / "data")
    assert metrics_of(lambda pipeline: pipeline | silent.BeamSource(4)) == {}
    source = tl.ParquetTFXIO(tmp_path / "data", telemetry_descriptors=["My", "Step"])
    metrics = metrics_of(lambda pipeline: pipeline | source.BeamSource(4))
    name = "LogicalFormat[parquet]-PhysicalFormat[parquet]-num_rows"
    assert metrics["tfx.My.Step.io", name] == (3, 10, 2, 4)


@pytest.mark.parametrize("arguments", [("name", "x", "y"), ([1], "x", "y"), (["a"], "x-z", "y")])
def test_bad_names_are_refused(arguments):
    with pytest.raises(tl.errors.ArgumentError):
        ProfileRecordBatches(*arguments)


class TestAgainstTfxBsl:
    @pytest.fixture
    def theirs(self):
        return pytest.importorskip("tfx_bsl.tfxio.telemetry", reason="tfx-bsl is not installed")

    def test_record_batches(self, theirs):
        names = ["My", "Step"], "tf_example", "tfrecords_gzip"
        expected = profiled([BATCH], theirs.ProfileRecordBatches(*names, 1.0))
        actual = profiled([BATCH], ProfileRecordBatches(*names))
        (size,) = (key for key in expected if key[1].endswith("byte_size"))
        # tfx-bsl also counts the closing offset of each of the 11 lists and strings.
        assert abs(expected.pop(size)[1] - actual.pop(size)[1]) <= 11 * 8
        assert len(expected) == 13
        assert actual == expected

    def test_raw_records(self, theirs):
        names, records = (["Step"], "csv", "text"), [b"", b"abc", b"12345"]
        expected = profiled(records, theirs.ProfileRawRecords(*names))
        assert len(expected) == 2
        assert profiled(records, ProfileRawRecords(*names)) == expected
