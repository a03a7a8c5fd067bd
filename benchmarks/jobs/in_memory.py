"""`adapt`, `convert` and `decode`: one call per batch, beside tfx-bsl, on the same objects."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.coders import example_coder
from tfx_bsl.tfxio import tensor_adapter, tensor_to_arrow

import tfxio_lite as tl
from benchmarks import values
from benchmarks.contest import Contest, Settings, Side, drain, seconds_of
from benchmarks.inputs import Inputs

_Batch = TypeVar("_Batch")


def adapt(inputs: Inputs, settings: Settings) -> Contest:
    converter = tensor_to_arrow.TensorsToRecordBatchConverter(inputs.specs)
    batches = [converter.convert(batch) for batch in inputs.tensor_batches(settings.batch_size)]
    config = (converter.arrow_schema(), converter.tensor_representations())
    ours = tl.TensorAdapter(tl.TensorAdapterConfig(*config))
    peer = tensor_adapter.TensorAdapter(tensor_adapter.TensorAdapterConfig(*config))
    return _contest(inputs, batches, ours.ToBatchTensors, peer.ToBatchTensors)


def convert(inputs: Inputs, settings: Settings) -> Contest:
    batches = list(inputs.tensor_batches(settings.batch_size))
    ours = tl.TensorsToRecordBatchConverter(inputs.specs)
    peer = tensor_to_arrow.TensorsToRecordBatchConverter(inputs.specs)
    return _contest(inputs, batches, ours.convert, peer.convert)


def decode(inputs: Inputs, settings: Settings) -> Contest:
    types = {"i": "INT", "f": "FLOAT", "O": "BYTES"}
    columns = values.columns_of(next(inputs.batches(1)))
    features = [{"name": name, "type": types[c.values.dtype.kind]} for name, c in columns.items()]
    schema = schema_pb2.Schema(feature=features).SerializeToString()
    return _decoding(inputs, settings, schema)


def decode_without_schema(inputs: Inputs, settings: Settings) -> Contest:
    return _decoding(inputs, settings)


def _decoding(inputs: Inputs, settings: Settings, *schema: bytes) -> Contest:
    records = tf.data.TFRecordDataset(str(inputs.tfrecord)).batch(settings.batch_size)
    batches = [batch.numpy().tolist() for batch in records]
    ours = tl.coders.ExamplesToRecordBatchDecoder(*schema)
    peer = example_coder.ExamplesToRecordBatchDecoder(*schema)
    return _contest(inputs, batches, ours.DecodeBatch, peer.DecodeBatch)


def _contest(
    inputs: Inputs,
    batches: Sequence[_Batch],
    ours: Callable[[_Batch], object],
    peer: Callable[[_Batch], object],
) -> Contest:
    def side(name: str, call: Callable[[_Batch], object]) -> Side:
        return Side(
            name,
            run=lambda: seconds_of(lambda: drain(map(call, batches))),
            check=lambda: values.require_rows(
                values.digests_of(map(call, batches)), inputs.digests
            ),
        )

    return Contest([side("tfxio_lite", ours)], [side("tfx-bsl", peer)])
