import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.beam.samples import SPECS, example, ids_in
from tests.beam_runners import IN_PROCESS
from tests.strategies import assert_same_value
from tfxio_lite.beam import ExamplesToRecordBatches, ToTensors
from tfxio_lite.beam.examples import bundle_batcher


def encoded(transform, count=10):
    return IN_PROCESS.collect(
        lambda pipeline: pipeline | beam.Create(range(count)) | beam.Map(example) | transform
    )


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    path = tmp_path_factory.mktemp("local")
    tl.write_examples(path, map(example, range(10)), SPECS)
    return tl.open_dataset(path)


def test_examples_become_the_local_writers_batches(local):
    batches = encoded(ExamplesToRecordBatches(SPECS, batch_size=4))
    assert sorted(batch.num_rows for batch in batches) == [2, 4, 4]
    for batch in batches:
        assert batch.equals(local.take(ids_in(batch)))
        assert batch.schema.equals(local.ArrowSchema(), check_metadata=True)


def test_windows_are_not_mixed():
    batches = IN_PROCESS.collect(
        lambda pipeline: (
            pipeline
            | beam.Create(range(6))
            | beam.Map(lambda n: beam.window.TimestampedValue(example(n), n % 2))
            | beam.WindowInto(beam.window.FixedWindows(1))
            | ExamplesToRecordBatches(SPECS)
            | beam.Map(lambda b, w=beam.DoFn.WindowParam: (int(w.start), sorted(ids_in(b))))
        )
    )
    assert sorted(batches) == [(0, [0, 2, 4]), (1, [1, 3, 5])]


def batcher_of(spec):
    return bundle_batcher(tl.TensorsToRecordBatchConverter({"id": spec}).arrow_schema())


def test_a_refilled_buffer_is_copied():
    batcher, buffer = batcher_of(tl.DenseSpec([None, 1], "int64")), np.zeros(1, np.int64)
    for buffer[0] in range(3):
        batcher.add({"id": buffer})
    assert ids_in(batcher.flush()[0]) == [0, 1, 2]


def test_large_examples_make_short_batches():
    batcher = batcher_of(tl.DenseSpec([None], "string"))
    batches = [batch for _ in range(9) for batch in batcher.add({"id": bytes(1 << 20)})]
    assert [batch.num_rows for batch in batches] == [4, 4]


def test_an_error_shows_the_example():
    batcher = batcher_of(tl.DenseSpec([None], "int64"))
    with pytest.raises(tl.errors.DataError, match=r"example \(1, 2\): it is a tuple"):
        batcher.add((1, 2))
    for number in (1, 2.5, 3):
        batcher.add({"id": number})
    with pytest.raises(tl.errors.DataError, match=r"example \{'id': 2.5\}, tensor 'id'"):
        batcher.flush()


@pytest.mark.parametrize("framework", ["tf", "numpy"])
def test_tensors_are_the_adapters(local, framework):
    batch = local.take(range(10))
    to_tensors = ToTensors(local.TensorAdapterConfig(), framework=framework)
    (tensors,) = IN_PROCESS.collect(lambda pipeline: pipeline | beam.Create([batch]) | to_tensors)
    assert_same_value(tensors, local.TensorAdapter().ToBatchTensors(batch))
    assert isinstance(tensors["id"], np.ndarray) == (framework == "numpy")


def test_bad_arguments_fail_at_once(local):
    with pytest.raises(tl.errors.ArgumentError, match="TensorAdapterConfig"):
        ToTensors(pa.schema([]))
    with pytest.raises(tl.errors.UnknownNameError, match="numpy"):
        ToTensors(local.TensorAdapterConfig(), framework="numpi")
    with pytest.raises(tl.errors.ArgumentError, match="batch_size"):
        ExamplesToRecordBatches(SPECS, batch_size=0)
    with pytest.raises(tl.errors.ArgumentError, match="dict"):
        ExamplesToRecordBatches(None)
