import os

import apache_beam as beam
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.beam.test_telemetry import by_short_name, metrics_of
from tests.beam_runners import IN_PROCESS, runner_timeout
from tests.coders.tf_example.records import (
    SEQUENCE,
    example,
    ints,
    schema_of,
    sequence_example,
    strings,
    write_records,
)
from tests.tfxio.contract import in_order, rows_of
from tfxio_lite.formats.tfrecord import framing

RECORDS = [example(x=ints(*range(row)), y=strings(b"y")) for row in range(6)]
SCHEMA = schema_of(x="INT", y="BYTES")


def decoded(transform, records=RECORDS):
    return IN_PROCESS.collect(lambda pipeline: pipeline | beam.Create(records) | transform)


@pytest.fixture
def path(tmp_path):
    return write_records(tmp_path / "data", RECORDS)


def test_raw_records_of_several_patterns_are_read_and_then_decoded(path, tmp_path):
    write_records(tmp_path / "more.gz", RECORDS[:2], "GZIP")
    source = tl.TFExampleRecord([path, tmp_path / "*.gz"], True, SCHEMA, "raw").Project(["x"])
    records = IN_PROCESS.collect(lambda pipeline: pipeline | source.RawRecordBeamSource())
    assert sorted(records) == sorted(RECORDS + RECORDS[:2])
    batches = decoded(source.RawRecordToRecordBatch(3), records)
    assert sorted(map(len, batches)) == [2, 3, 3]
    assert all(batch.schema.equals(source.ArrowSchema(), check_metadata=True) for batch in batches)
    assert sorted(rows_of(batches)) == sorted(rows_of([in_order(source)]))


@pytest.mark.parametrize(
    ("source", "record", "row"),
    [
        (tl.TFExampleBeamRecord("memory", schema=SCHEMA), example(x=ints()), {"x": [], "y": None}),
        (tl.TFExampleBeamRecord("memory", None, None, "raw"), b"", {"raw": [b""]}),
        (
            tl.TFSequenceExampleBeamRecord("memory", ["test"]),
            sequence_example({"c": ints(1)}, s=[ints(2)]),
            {"c": [1], SEQUENCE: {"s": [[2]]}},
        ),
        (tl.RawBeamRecordTFXIO("memory", "raw", ["test"]), b"\xff", {"raw": [b"\xff"]}),
    ],
)
def test_a_pipelines_own_records_are_decoded(source, record, row):
    (batch,) = decoded(source.BeamSource(), [record] * 2)
    assert batch.to_pylist() == [row] * 2


def test_chosen_columns_hold_for_records_that_are_decoded_later(path):
    (batch,) = decoded(tl.open_dataset(path, ["y"]).RawRecordToRecordBatch())
    assert batch.schema.names == ["y"]


def test_damage_fails_the_pipeline_and_names_the_file(path):
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(Exception, match="data is damaged: it ends inside record 5"):
        IN_PROCESS.run(
            lambda pipeline: pipeline | tl.TFExampleRecord(path, True, SCHEMA).BeamSource()
        )


def test_a_plain_file_is_cut_on_a_worker_and_gzip_is_not(path, tmp_path, monkeypatch):
    monkeypatch.setattr(framing, "EXTENT_BYTES", 60)
    files = [path, write_records(tmp_path / "packed", RECORDS, "GZIP")]
    format = tl.RawTfRecordTFXIO(files, "raw")._source.format
    with monkeypatch.context() as launching:
        launching.delattr(tl.storage.filesystems.Location, "open_input")
        tasks = format.tasks()
    plain, packed = (list(format.subdivide(task)) for task in tasks)
    assert len(plain) > 2 and len(packed) == 1
    for shares in (plain, packed):
        batches = [batch for share in shares for batch in format.read_task(share, ["raw"])]
        assert pa.table(pa.concat_batches(batches))["raw"].to_pylist() == [[r] for r in RECORDS]


@runner_timeout
def test_one_large_file_spreads_over_workers(tmp_path, two_processes):
    sizes = range(1 << 20, (1 << 20) + 32)
    source = tl.RawTfRecordTFXIO(write_records(tmp_path / "large", map(bytes, sizes)), "raw")
    # As a lambda, it spares the workers this module's imports.
    measure = beam.Map(lambda b: (list(map(len, b["raw"].flatten().to_pylist())), os.getpid()))
    found = two_processes.collect(lambda pipeline: pipeline | source.BeamSource() | measure)
    assert sorted(size for some, _ in found for size in some) == list(sizes)
    assert len({process for _, process in found}) == 2


@pytest.mark.slow
@pytest.mark.promise
@runner_timeout
def test_workers_decode_what_a_local_read_does(tmp_path, workers):
    records = [example(x=ints(row), y=strings(bytes(200_000))) for row in range(60)]
    files = [write_records(tmp_path / "a", records), write_records(tmp_path / "b", RECORDS, "GZIP")]
    source = tl.TFExampleRecord(files, schema=SCHEMA, telemetry_descriptors=["a"]).Project(["x"])
    batches = workers.collect(lambda pipeline: pipeline | source.BeamSource(16))
    assert sorted(rows_of(batches)) == sorted(rows_of([in_order(source)]))


def test_telemetry_counts_records_and_rows(path):
    source = tl.TFExampleRecord(path, schema=SCHEMA, telemetry_descriptors=["a", "b"])
    metrics = metrics_of(lambda pipeline: pipeline | source.BeamSource())
    assert {(space, name.rpartition("-")[0]) for space, name in metrics} == {
        ("tfx.a.b.io", "LogicalFormat[tf_example]-PhysicalFormat[tfrecords_gzip]")
    }
    sizes, metrics = list(map(len, RECORDS)), by_short_name(metrics)
    assert metrics["num_raw_records"] == metrics["num_rows"][1] == 6
    assert metrics["raw_record_byte_size"] == (6, sum(sizes), min(sizes), max(sizes))


@pytest.mark.parametrize(
    ("module", "name", "arguments"),
    [
        ("tf_example_record", "TFExampleRecord", {"schema": SCHEMA}),
        ("tf_sequence_example_record", "TFSequenceExampleRecord", {"schema": SCHEMA}),
        ("raw_tf_record", "RawTfRecordTFXIO", {"raw_record_column_name": "raw"}),
    ],
)
def test_telemetry_equals_tfx_bsls(path, module, name, arguments):
    peer = pytest.importorskip(f"tfx_bsl.tfxio.{module}", reason="needs tfx-bsl")

    def metrics(package):
        source = getattr(package, name)(str(path), telemetry_descriptors=["a"], **arguments)
        found = metrics_of(lambda pipeline: pipeline | source.BeamSource(6))
        return {key: value for key, value in found.items() if key[0] == "tfx.a.io"}

    ours, theirs = metrics(tl), metrics(peer)
    assert len(theirs) >= 5 and theirs.keys() <= ours.keys()  # It samples some metrics at random.
    # The size of a batch in memory depends on which buffers each library leaves out.
    assert [key for key in theirs if ours[key] != theirs[key] and "batch_byte" not in key[1]] == []


@pytest.mark.parametrize(
    "transform",
    [
        tl.TFExampleBeamRecord("memory", schema=SCHEMA).BeamSource,
        tl.TFExampleBeamRecord("memory", schema=SCHEMA).RawRecordToRecordBatch,
        tl.BeamRecordCsvTFXIO("memory", ["x", "y"], schema=SCHEMA).BeamSource,
    ],
)
def test_a_transform_without_files_cannot_start_a_pipeline(transform):
    with pytest.raises(tl.errors.ArgumentError, match="Apply it to a PCollection"):
        IN_PROCESS.collect(lambda pipeline: pipeline | transform())
