"""Whole pipelines on two worker processes."""

import os
import pickle

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.beam import samples
from tests.beam.samples import SPECS, example
from tests.beam_runners import runner_timeout
from tests.strategies import assert_same_value
from tfxio_lite.beam import ExamplesToRecordBatches, ToTensors, WriteDataset
from tfxio_lite.beam.spreading import Spread

pytestmark = runner_timeout


def test_generate_write_read_equals_the_local_result(workers, tmp_path):
    tl.write_examples(tmp_path / "local", map(example, range(600)), SPECS)
    (summary,) = workers.collect(
        lambda pipeline: (
            pipeline
            | Spread([range(600)], iter)
            | beam.Map(example)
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


def test_one_large_file_spreads_over_the_workers(workers, tmp_path):
    rows = 64_000
    pq.write_table(pa.table({"id": range(rows)}), tmp_path / "one.parquet", row_group_size=1000)
    source = tl.open_dataset(tmp_path / "one.parquet")
    shares = workers.collect(
        lambda pipeline: pipeline | source.BeamSource() | beam.Map(samples.with_process)
    )
    assert sorted(number for _, ids in shares for number in ids) == list(range(rows))
    assert len({process for process, _ in shares} - {os.getpid()}) == 2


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
            | Spread([range(2000)], iter)
            | beam.Map(example)
            | beam.ParDo(samples.DieOnce(dataset, marker))
            | WriteDataset(dataset, SPECS, rows_per_shard=100)
        )
    )
    assert marker.exists()
    assert sorted(samples.ids_in(pq.read_table(dataset).combine_chunks().to_batches()[0])) == list(
        range(2000)
    )
    summary = tl.verify(dataset)
    assert (summary.rows, summary.shards + 1) == (2000, len(os.listdir(dataset)))
    dask.cluster.wait_for_workers(2, timeout=120)
