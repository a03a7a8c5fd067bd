"""Random specs and values come back bit for bit, whole or sliced, through Arrow and Parquet."""

import io
import tempfile

import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests.strategies import as_tensorflow, assert_same_value, batches, slice_batch


def to_arrow(batch):
    return tl.to_arrow(batch.tensors, batch.specs, generic_sparse_tensor_names=batch.generic)


def draw_bounds(data, rows):
    start = data.draw(st.integers(0, rows))
    return start, data.draw(st.integers(start, rows))


@settings(max_examples=200)
@given(batches(nested=True), st.data())
def test_through_arrow(batch, data):
    arrow = to_arrow(batch)
    arrow.validate(full=True)
    assert_same_value(tl.from_arrow(arrow, "numpy"), batch.tensors)
    start, stop = draw_bounds(data, batch.rows)
    expected = slice_batch(batch, start, stop).tensors
    assert_same_value(tl.from_arrow(arrow[start:stop], "numpy"), expected)


@settings(max_examples=120)
@given(batches(nested=True), st.data())
def test_tensorflow_through_converter_and_adapter(batch, data):
    options = tl.TensorsToRecordBatchConverter.Options(
        generic_sparse_tensor_names=batch.generic, record_shapes=True
    )
    specs = as_tensorflow(batch.specs)
    converter = tl.TensorsToRecordBatchConverter(specs, options)
    arrow = converter.convert(as_tensorflow(batch.tensors))
    assert arrow.schema.equals(converter.arrow_schema(), check_metadata=True)
    config = tl.TensorAdapterConfig(converter.arrow_schema(), converter.tensor_representations())
    adapter = tl.TensorAdapter(config)
    assert adapter.TypeSpecs() == specs
    start, stop = draw_bounds(data, batch.rows)
    expected = slice_batch(batch, start, stop).tensors
    assert_same_value(adapter.ToBatchTensors(arrow[start:stop]), expected)
    assert_same_value(adapter.ToBatchTensors(arrow[start:stop], False), expected)


@settings(max_examples=100)
@given(batches(nested=True), st.data())
def test_through_plain_parquet(batch, data):
    file = io.BytesIO()
    table = pa.Table.from_batches([to_arrow(batch)])
    pq.write_table(table, file, row_group_size=data.draw(st.integers(1, 8)))
    parquet = pq.ParquetFile(file)
    start, stop = draw_bounds(data, batch.rows)
    expected = slice_batch(batch, start, stop).tensors
    assert_same_value(tl.from_arrow(parquet.read()[start:stop], "numpy"), expected)
    start = 0
    for part in parquet.iter_batches(batch_size=3):
        expected = slice_batch(batch, start, start + len(part)).tensors
        assert_same_value(tl.from_arrow(part, "numpy"), expected)
        start += len(part)
    assert start == batch.rows


@settings(max_examples=30)
@given(batches(nested=True, min_rows=1), st.integers(1, 8), st.data())
def test_through_a_dataset(batch, rows_per_shard, data):
    cut = data.draw(st.integers(1, batch.rows))
    bounds = [(0, cut), (cut, batch.rows)] if cut < batch.rows else [(0, cut)]
    parts = [slice_batch(batch, *pair).tensors for pair in bounds]
    start, stop = draw_bounds(data, batch.rows)
    with tempfile.TemporaryDirectory() as parent:
        folder = f"{parent}/data"
        options = {"rows_per_shard": rows_per_shard, "generic_sparse_tensor_names": batch.generic}
        tl.write_batches(folder, parts, batch.specs, **options)
        source = tl.open_dataset(folder)
        taken = source.TensorAdapter().ToBatchTensors(source.take(range(start, stop)))
        assert_same_value(taken, slice_batch(batch, start, stop).tensors)
        assert_same_value(list(tl.Loader(source, batch.rows, framework="numpy")), [batch.tensors])
        assert_same_value(tl.from_arrow(pq.read_table(folder), "numpy"), batch.tensors)


@settings(max_examples=100)
@given(batches(kinds=("dense", "sparse", "ragged"), nested=True, min_rows=1))
def test_without_specs(batch):
    assert_same_value(tl.from_arrow(tl.to_arrow(batch.tensors), "numpy"), batch.tensors)
