import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.internal import pickler

import tfxio_lite as tl
from tests.beam.samples import SPECS, example, ids_in
from tests.beam_runners import IN_PROCESS, Runner
from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.beam import WriteDataset, source
from tfxio_lite.beam.running import make_pipeline
from tfxio_lite.formats.parquet.format import ParquetFormat


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    path = tmp_path_factory.mktemp("dataset")
    tl.write_examples(path, map(example, range(50)), SPECS, rows_per_shard=20)
    return path


def read(tfxio, batch_size=None):
    return IN_PROCESS.collect(lambda pipeline: pipeline | tfxio.BeamSource(batch_size))


def all_ids(batches):
    return sorted(number for batch in batches for number in ids_in(batch))


def test_batches_have_the_sources_schema_and_rows(dataset):
    tfxio = tl.open_dataset(dataset).Project(["id", "tokens"])
    batches = read(tfxio, 8)
    assert sorted(batch.num_rows for batch in batches) == [2, 4, 4, 8, 8, 8, 8, 8]
    assert all(batch.schema.equals(tfxio.ArrowSchema(), check_metadata=True) for batch in batches)
    assert pa.Table.from_batches(sorted(batches, key=ids_in)).equals(pa.table(tfxio))


def test_the_default_size_bounds_rows_and_bytes():
    rows = source.DEFAULT_BATCH_ROWS
    narrow = pa.record_batch({"x": np.zeros(rows + 1, np.int8)})
    assert [batch.num_rows for batch in source._in_default_sizes([narrow])] == [rows, 1]
    wide = pa.record_batch({"x": [bytes(3 << 20)] * 5})
    assert [batch.num_rows for batch in read(tl.open_dataset(pa.table(wide)))].count(2) == 2
    huge = pa.record_batch({"x": [bytes(9 << 20)] * 2})
    assert [batch.num_rows for batch in source._in_default_sizes([huge])] == [1, 1]


@pytest.mark.parametrize("batch_size", [0, 1.5, "8"])
def test_a_bad_batch_size_is_refused(dataset, batch_size):
    with pytest.raises(tl.errors.ArgumentError, match="batch_size"):
        tl.open_dataset(dataset).BeamSource(batch_size)


def test_several_patterns(tmp_path):
    for number, name in enumerate(["a1", "a2", "b", "c"]):
        pq.write_table(pa.table({"id": [number]}), tmp_path / f"{name}.parquet")
    tfxio = tl.ParquetTFXIO([str(tmp_path / "a*.parquet"), str(tmp_path / "c.parquet")])
    assert all_ids(read(tfxio)) == [0, 1, 3]


def test_with_a_manifest_the_launching_machine_reads_no_footer(dataset, monkeypatch):
    loaded, load = [], ParquetFormat._load
    monkeypatch.setattr(ParquetFormat, "_load", lambda *args: loaded.append(1) or load(*args))
    pipeline = make_pipeline()
    tfxio = tl.open_dataset(dataset)
    pipeline | tfxio.BeamSource()
    tfxio.TensorAdapterConfig()
    assert not loaded
    pipeline.run()
    assert len(loaded) == 3


@pytest.mark.parametrize("library", ["cloudpickle", "dill_unsafe"])
def test_both_of_beams_picklers_work(dataset, tmp_path, library):
    if library != "cloudpickle":
        pytest.importorskip("dill", reason="dill is not installed")
    tfxio = tl.ParquetTFXIO(dataset, telemetry_descriptors=["test"])
    try:
        Runner(*IN_PROCESS.flags, f"--pickle_library={library}").run(
            lambda pipeline: pipeline | tfxio.BeamSource() | WriteDataset(tmp_path)
        )
    finally:
        pickler.set_library("default")
    assert all_ids(pa.table(tl.open_dataset(tmp_path)).to_batches()) == list(range(50))


class TestCoder:
    coder = beam.coders.registry.get_coder(pa.RecordBatch)

    def test_a_slice_leaves_its_parent_behind(self):
        part = tl.to_arrow({"x": np.arange(1_000_000)}).slice(500, 10)
        encoded = self.coder.encode(part)
        assert len(encoded) < 2000
        assert self.coder.decode(encoded).equals(part, check_metadata=True)

    def test_a_batch_without_columns_keeps_its_rows(self):
        batch = make_batch([], pa.schema([]), 7)
        assert self.coder.decode(self.coder.encode(batch)).num_rows == 7

    def test_a_source_declares_its_element_type(self, dataset):
        batches = make_pipeline() | tl.open_dataset(dataset).BeamSource()
        assert batches.element_type is pa.RecordBatch
