"""The outputs of a preprocessing graph as a RecordBatch, with the specs that a schema declares."""

import dataclasses
import functools
from collections.abc import Mapping

import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.conversion.converter import TensorsToRecordBatchConverter
from tfxio_lite.errors import ArgumentError
from tfxio_lite.metadata.representations import from_representations
from tfxio_lite.metadata.stamps import stamp, stamped_layouts
from tfxio_lite.metadata.tfmd_schema import column_type, declared_representations
from tfxio_lite.typing import TensorLike


def fetches_to_arrow(
    fetches: Mapping[str, TensorLike], schema: schema_pb2.Schema | Mapping[str, object]
) -> pa.RecordBatch:
    """Return tensors, or the result of `Session.run`, as a RecordBatch that describes itself.

    Args:
        fetches: a batch of each of the schema's tensors.
        schema: a TFMD Schema or a `tf.io` feature spec. Columns take the names of its features,
            except that a ragged tensor is one column of nested lists under the tensor's name.

    Raises:
        ArgumentError: `schema` is neither.
        DataError: a value does not fit the schema.

    >>> import tensorflow as tf
    >>> clicks = tf.SparseTensor([[0, 7]], [0.5], [1, 10])
    >>> spec = {"clicks": tf.io.SparseFeature("ad", "weight", tf.float32, 10)}
    >>> fetches_to_arrow({"clicks": clicks}, spec).to_pydict()
    {'weight': [[0.5]], 'ad': [[7]]}
    """
    if isinstance(schema, Mapping):
        from tfxio_lite.metadata.feature_specs import schema_from_feature_spec

        schema = schema_from_feature_spec(schema)
    if not isinstance(schema, schema_pb2.Schema):
        raise ArgumentError(
            f"Expected a TFMD Schema or a tf.io feature spec, not {type(schema).__name__}."
        )
    converter, arrow_schema = _plan(schema.SerializeToString(deterministic=True))
    batch = converter.convert(fetches)
    return make_batch(batch.columns, arrow_schema, batch.num_rows)


@functools.lru_cache(maxsize=16)
def _plan(serialized_schema: bytes) -> tuple[TensorsToRecordBatchConverter, pa.Schema]:
    """Return the converter for a schema's tensors, and its columns under the features' names."""
    schema = schema_pb2.Schema.FromString(serialized_schema)
    typed = [(feature.name, column_type(feature)) for feature in schema.feature if feature.type]
    declared = from_representations(pa.schema(typed), declared_representations(schema))
    generic = {name for name, layout in declared.items() if layout.kind == "sparse"}
    converter = TensorsToRecordBatchConverter(
        {name: layout.spec for name, layout in declared.items()},
        TensorsToRecordBatchConverter.Options(generic_sparse_tensor_names=generic),
    )
    layouts = []
    for layout in stamped_layouts(converter.arrow_schema()):
        named = layout if layout.kind == "ragged" else declared[layout.name]
        layouts.append(dataclasses.replace(layout, values=named.values, indices=named.indices))
    names = [column for layout in layouts for column in layout.columns]
    if len(set(names)) < len(names):
        shared = next(name for name in names if names.count(name) > 1)
        raise ArgumentError(
            f"Two tensors would write the column {shared!r}. Give each its own features."
        )
    fields = zip(names, converter.arrow_schema().types, strict=True)
    return converter, stamp(pa.schema(list(fields)), layouts)
