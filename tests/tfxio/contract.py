"""What every source must do. A test class supplies the `source` fixture and inherits the rest."""

import pickle
import uuid

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.strategies import assert_same_value
from tfxio_lite.arrow.batches import as_batch
from tfxio_lite.arrow.ipc import batch_from_bytes, batch_to_bytes


def in_order(source):
    """Return all rows as one RecordBatch."""
    options = tl.RecordBatchesOptions(1000, num_epochs=1, shuffle=False)
    return as_batch(pa.Table.from_batches(source.RecordBatches(options), source.ArrowSchema()))


def beam_batches(transform, folder):
    """Run a transform that reads RecordBatches, and return them in any order."""
    beam = pytest.importorskip("apache_beam", reason="Beam is not installed")
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    folder.mkdir()
    with beam.Pipeline(FnApiRunner()) as pipeline:
        save = beam.Map(
            lambda batch: (folder / uuid.uuid4().hex).write_bytes(batch_to_bytes(batch))
        )
        pipeline | transform | save
    return [batch_from_bytes(path.read_bytes()) for path in folder.iterdir()]


def rows_of(batches):
    return [repr(row) for batch in batches for row in batch.to_pylist()]


class SourceContract:
    """The `source` has at least four rows and at least one tensor."""

    def test_record_batches_have_the_schema_and_are_full(self, source):
        batches = list(source.RecordBatches(tl.RecordBatchesOptions(3, False, 1, False)))
        assert [len(batch) for batch in batches] == [
            min(3, len(source) - start) for start in range(0, len(source), 3)
        ]
        for batch in batches:
            batch.validate(full=True)
            assert batch.schema.equals(source.ArrowSchema(), check_metadata=True)

    def test_all_ways_to_tensors_agree(self, source):
        adapter = source.TensorAdapter()
        options = tl.TensorFlowDatasetOptions(3, num_epochs=1, shuffle=False)
        dataset, loader = source.TensorFlowDataset(options), tl.Loader(source, 3)
        assert dataset.element_spec == loader.element_spec == adapter.TypeSpecs()
        assert dataset.cardinality() == len(loader)
        rebuilt = tl.TensorAdapter(
            tl.TensorAdapterConfig(source.ArrowSchema(), source.TensorRepresentations())
        )
        readers = (source.RecordBatches(options), dataset, loader)
        for batch, from_dataset, from_loader in zip(*readers, strict=True):
            expected = adapter.ToBatchTensors(batch)
            for tensors in (from_dataset, from_loader, rebuilt.ToBatchTensors(batch)):
                assert_same_value(tensors, expected)

    def test_beam_gives_the_same_rows(self, source, tmp_path):
        pytest.importorskip("apache_beam", reason="Beam is not installed")
        batches = beam_batches(source.BeamSource(batch_size=3), tmp_path / "_beam")
        assert all(0 < len(batch) <= 3 for batch in batches)
        assert all(batch.schema == source.ArrowSchema() for batch in batches)
        assert sorted(rows_of(batches)) == sorted(rows_of([in_order(source)]))

    def test_each_tensor_can_be_projected(self, source):
        whole = in_order(source)
        for name, representation in source.TensorRepresentations().items():
            projected = source.Project([name])
            adapter = projected.TensorAdapter()
            assert projected.TensorRepresentations() == {name: representation}
            assert adapter.OriginalTypeSpecs() == source.TensorAdapter().TypeSpecs()
            assert in_order(projected).schema == projected.ArrowSchema()
            expected = adapter.ToBatchTensors(whole)
            assert_same_value(adapter.ToBatchTensors(in_order(projected)), expected)

    def test_shuffled_workers_share_the_rows_and_resume(self, source):
        rows = []
        for worker in range(2):
            first, resumed = (
                tl.Loader(each, 1, shuffle=True, shard=(worker, 2), framework="arrow")
                for each in (source, pickle.loads(pickle.dumps(source)))
            )
            rows += rows_of([next(iter(first))])
            resumed.load_state_dict(first.state_dict())
            rows += rows_of(resumed)
        assert sorted(rows) == sorted(rows_of([in_order(source)]))

    def test_take_and_the_arrow_stream(self, source):
        whole = rows_of([in_order(source)])
        chosen = np.random.default_rng(0).integers(0, len(source), 6)
        assert rows_of([source.take(chosen)]) == [whole[row] for row in chosen]
        assert rows_of([pa.table(source)]) == whole

    def test_a_copy_has_the_same_tensors(self, source, tmp_path):
        tl.write_batches(tmp_path / "_copy", source)
        copy = tl.open_dataset(tmp_path / "_copy")
        for got, expected in zip(tl.Loader(copy, 3), tl.Loader(source, 3), strict=True):
            assert_same_value(got, expected)
