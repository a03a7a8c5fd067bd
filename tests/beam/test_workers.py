"""Whole pipelines on two worker processes."""

import os
import pickle

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.beam import samples
from tests.beam.samples import SPECS, example
from tests.beam_runners import runner_timeout
from tests.s3_server import s3, s3_server  # noqa: F401
from tests.strategies import assert_same_value
from tfxio_lite.beam import ExamplesToRecordBatches, GenerateStatistics, ToTensors, WriteDataset
from tfxio_lite.beam.spreading import Spread

pytestmark = runner_timeout


def test_generate_write_read_equals_the_local_result(workers, tmp_path):
    tl.write_examples(tmp_path / "local", map(example, range(600)), SPECS)
    (summary,) = workers.collect(
        lambda pipeline: (
            pipeline
            | Spread([range(start, 600, 12) for start in range(12)])
            | beam.FlatMap(samples.examples_of)
            | ExamplesToRecordBatches(SPECS)
            | WriteDataset(tmp_path / "beam", rows_per_shard=200)
        )
    )
    assert summary == tl.verify(tmp_path / "beam")
    source, local = tl.open_dataset(tmp_path / "beam"), tl.open_dataset(tmp_path / "local")
    to_tensors = ToTensors(source.TensorAdapterConfig(), framework="numpy")
    batches = workers.collect(lambda pipeline: pipeline | source.BeamSource(64) | to_tensors)
    assert sorted(np.concatenate([batch["id"] for batch in batches])) == list(range(600))
    for batch in batches:
        assert_same_value(batch, tl.from_arrow(local.take(batch["id"]), "numpy"))


LARGE_ROWS = 6400


def large_file(path):
    """Write some eight blocks or row groups."""
    table = pa.table({"id": range(LARGE_ROWS), "filler": ["x" * 5000] * LARGE_ROWS})
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=LARGE_ROWS // 8)
    elif path.suffix == ".csv":
        pyarrow.csv.write_csv(table, path)
    else:
        tl.write_tfrecord(path, table)
    return path


# The tests of CSV and of records run those formats on two processes.
@pytest.mark.parametrize(
    ("runner", "name"),
    [
        ("two_processes", "parquet"),
        ("dask", "parquet"),
        ("dask", "csv"),
        pytest.param("dask", "tfrecord", marks=pytest.mark.slow),  # Workers import TensorFlow.
    ],
)
def test_one_large_file_spreads_over_the_workers(request, tmp_path, runner, name):
    source = tl.open_dataset(large_file(tmp_path / f"one.{name}"), ["id"])
    (meeting_place := tmp_path / "processes").mkdir()
    shares = request.getfixturevalue(runner).collect(
        lambda pipeline: (
            pipeline | source.BeamSource() | beam.Map(samples.with_process, meeting_place)
        )
    )
    assert sorted(number for _, _, ids in shares for number in ids) == list(range(LARGE_ROWS))
    assert len({process for _, process, _ in shares} - {os.getpid()}) == 2


def test_statistics_on_dask_equal_local_ones(dask, tmp_path):
    tl.write_examples(tmp_path, map(example, range(200)), SPECS, rows_per_shard=25)
    source = tl.open_dataset(tmp_path, ["id", "tokens", "tags"])
    (result,) = dask.collect(lambda pipeline: pipeline | source.BeamSource() | GenerateStatistics())
    (local,) = tl.statistics(source).datasets
    assert result.datasets[0].num_examples == 200
    for found, expected in zip(result.datasets[0].features, local.features, strict=True):
        for name in ("mean", "std_dev"):  # Sums in another order round in another way.
            assert getattr(found.num_stats, name) == pytest.approx(
                getattr(expected.num_stats, name)
            )
            for feature in (found, expected):
                if feature.HasField("num_stats"):
                    feature.num_stats.ClearField(name)
        assert found == expected


def test_dask_writes_to_s3_and_reads_from_it(dask, s3):  # noqa: F811
    def write(path, mode, start, **options):
        sink = WriteDataset(path, SPECS, mode, **options)
        numbers = range(start, start + 200)
        dask.run(lambda pipeline: pipeline | beam.Create(numbers) | beam.Map(example) | sink)

    refusals = iter([True, True])
    s3.server.refuse = lambda request: (
        request.path.endswith(".parquet") and request.method != "HEAD" and next(refusals, False)
    )
    write(s3.uri("data"), "error", 0)
    write(f"{s3.name}/data", "append", 200, filesystem=s3.pyarrow())
    assert next(refusals, None) is None
    copied = {request.path.rpartition("/")[2] for request in s3.server.requests if request.is_copy}
    assert copied == {"_manifest.json"}  # From its draft. Shards go straight to their place.
    assert tl.verify(s3.uri("data"))[:2] == (400, 2)
    assert len(s3.keys()) == 3
    source = tl.open_dataset(s3.uri("data"))
    batches = dask.collect(lambda pipeline: pipeline | source.BeamSource())
    assert sorted(number for batch in batches for number in samples.ids_in(batch)) == [*range(400)]


def test_dask_which_has_no_coders_moves_small_batches(dask, tmp_path):
    pq.write_table(pa.table({"id": range(100_000)}), tmp_path / "one.parquet")
    source = tl.open_dataset(tmp_path / "one.parquet")
    batches = dask.collect(lambda pipeline: pipeline | source.BeamSource(10_000))
    assert len(batches) == 10
    assert max(len(pickle.dumps(batch)) for batch in batches) < 90_000


def test_dask_writes_an_empty_dataset(dask, tmp_path):
    dask.run(lambda pipeline: pipeline | beam.Create([]) | WriteDataset(tmp_path, SPECS))
    assert tl.verify(tmp_path)[:2] == (0, 1)


def test_a_failure_on_dask_publishes_nothing(dask, tmp_path):
    rows = [{"id": number} for number in [*range(300), 0.5]]
    sink = WriteDataset(tmp_path, {"id": SPECS["id"]})
    with pytest.raises(tl.errors.DataError, match="0.5"):
        dask.run(lambda pipeline: pipeline | beam.Create(rows) | sink)
    assert all(name.startswith("_staging-") for name in os.listdir(tmp_path))


def test_killing_a_dask_worker_in_mid_write_loses_and_doubles_no_row(dask, tmp_path):
    dataset, marker = tmp_path / "data", tmp_path / "died"
    dask.run(
        lambda pipeline: (
            pipeline
            | Spread([range(start, 2000, 20) for start in range(20)])
            | beam.FlatMap(samples.examples_of)
            | beam.ParDo(samples.DieOnce(dataset, marker))
            | WriteDataset(dataset, SPECS, rows_per_shard=100)
        )
    )
    assert marker.exists()
    assert sorted(pq.read_table(dataset)["id"].to_pylist()) == [[n] for n in range(2000)]
    summary = tl.verify(dataset)
    assert (summary.rows, summary.shards + 1) == (2000, len(os.listdir(dataset)))
