"""Short ways to build the adapters, converters and columns that these tests need."""

import numpy as np
import pyarrow as pa
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl
from tfxio_lite.conversion.examples.encoder import ExampleEncoder, snapshot_example
from tfxio_lite.conversion.examples.spec_inference import ExampleSpecInference
from tfxio_lite.conversion.notebook import declared_converter, inferred_converter

Converter = tl.TensorsToRecordBatchConverter

VARLEN = "varlen_sparse_tensor { column_name: 'x' }"


def dense(*sizes, default=""):
    dims = " ".join(f"dim {{ size: {size} }}" for size in sizes)
    default = default and f"default_value {{ {default} }}"
    return f"dense_tensor {{ column_name: 'x' shape {{ {dims} }} {default} }}"


def ragged(*partitions, path=("x",), splits="UNSPECIFIED"):
    parts = " ".join(
        f"partition {{ {'row_length' if isinstance(p, str) else 'uniform_row_length'}: {p!r} }}"
        for p in partitions
    )
    steps = f"feature_path {{ step: {list(path)} }}"
    return f"ragged_tensor {{ {steps} {parts} row_partition_dtype: {splits} }}"


def sparse(**sizes):
    dims = " ".join(f"dim {{ size: {size} }}" for size in sizes.values())
    columns = f"value_column_name: 'x' index_column_names: {list(sizes)}"
    return f"sparse_tensor {{ {columns} dense_shape {{ {dims} }} }}"


def representation(text):
    return text_format.Parse(text, schema_pb2.TensorRepresentation())


def adapter_for(schema, text):
    """Return an adapter of one tensor, named "t"."""
    return tl.TensorAdapter(tl.TensorAdapterConfig(schema, {"t": representation(text)}))


def adapt(text, x, **other_columns):
    table = pa.table({"x": x, **other_columns})
    adapter = adapter_for(table.schema, text)
    tensor = adapter.ToBatchTensors(table)["t"]
    assert adapter.TypeSpecs()["t"].is_compatible_with(tensor)
    return tensor


def adapter_of(converter):
    config = tl.TensorAdapterConfig(converter.arrow_schema(), converter.tensor_representations())
    return tl.TensorAdapter(config)


def convert(spec, value, **options):
    return Converter({"t": spec}, Converter.Options(**options)).convert({"t": value})


def sparse_array(indices, values, dense_shape):
    indices = np.array(indices, np.int64).reshape(len(values), len(dense_shape))
    return tl.SparseArray(indices, np.array(values), np.array(dense_shape, np.int64))


def null_row_over_values():
    """Return [[1, 2], None, [5, 6]], whose null row's offsets cover 3 and 4."""
    buffers = [pa.py_buffer(bytes([0b101])), pa.py_buffer(np.array([0, 2, 4, 6], np.int64))]
    children = [pa.array([1, 2, 3, 4, 5, 6])]
    return pa.Array.from_buffers(pa.large_list(pa.int64()), 3, buffers, children=children)


def infer(examples):
    inference = ExampleSpecInference()
    for example in examples:
        inference.see(snapshot_example(example))
    return inference.result()


def encode_examples(examples, specs=None, generic=()):
    """Encode examples as the writers do."""
    held = [snapshot_example(example) for example in examples]
    converter = declared_converter(specs, generic) if specs else inferred_converter(*infer(held))
    batch = ExampleEncoder(converter.arrow_schema()).encode(held)
    batch.validate(full=True)
    return batch
