"""The output of TensorFlow Transform, as RecordBatches that describe their tensors."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import apache_beam as beam
import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import empty_batch, relabelled
from tfxio_lite.errors import DataError
from tfxio_lite.metadata.representations import from_representations
from tfxio_lite.metadata.stamps import stamp
from tfxio_lite.metadata.tfmd_schema import column_type, declared_representations

if TYPE_CHECKING:
    from tensorflow_transform import DatasetMetadata

# The rows and their metadata, as `TransformDataset` returns them.
Transformed: TypeAlias = tuple[beam.PCollection, "DatasetMetadata"]
# With `output_record_batches=True`: a batch, and the passthrough values that have no row in it.
_Output: TypeAlias = tuple[pa.RecordBatch, Mapping[str, pa.Array]]


def is_transformed(value: object) -> bool:
    is_pair = isinstance(value, tuple) and len(value) == 2
    return is_pair and isinstance(value[0], beam.PCollection) and hasattr(value[1], "schema")  # type: ignore[index]


def is_output_batch(element: object) -> TypeGuard[_Output]:
    return isinstance(element, tuple) and [*map(type, element)] == [pa.RecordBatch, dict]


def batch_of(output: _Output) -> pa.RecordBatch:
    batch, without_rows = output
    if without_rows:
        raise DataError(
            f"preprocessing_fn changed the number of rows, so the passthrough keys "
            f"{sorted(without_rows)} belong to none of them. Remove them from passthrough_keys."
        )
    return batch


def described_batches(transformed: Transformed) -> beam.PCollection:
    """Return the rows as stamped batches. For no rows there is one empty batch."""
    rows, metadata = transformed
    # Some sizes, such as a vocabulary's, are known only once the analyzers have run.
    final = getattr(metadata, "deferred_metadata", None)
    if final is None:
        final = rows.pipeline | "Metadata" >> beam.Create([metadata])
    if getattr(metadata, "dataset_metadata", metadata)._output_record_batches:
        schema = beam.pvalue.AsSingleton(final | "Schema" >> beam.Map(_schema_of_batches))
        batches = rows | "Describe" >> beam.Map(_described, schema)
    else:
        schema = beam.pvalue.AsSingleton(final | "Schema" >> beam.Map(_schema_of_instances))
        lists = rows | "Collect" >> beam.BatchElements(min_batch_size=100)
        batches = lists | "Encode" >> beam.Map(_encoded, schema)
    count = batches | "Count" >> beam.combiners.Count.Globally()
    return (batches, count | "IfEmpty" >> beam.FlatMap(_if_empty, schema)) | beam.Flatten()


def _schema_of_batches(metadata: "DatasetMetadata") -> pa.Schema:
    from tensorflow_transform.impl_helper import make_tensor_to_arrow_converter

    converter = make_tensor_to_arrow_converter(metadata.schema)
    schema = converter.arrow_schema()
    return stamp(schema, from_representations(schema, converter.tensor_representations()).values())


def _described(output: _Output, schema: pa.Schema) -> pa.RecordBatch:
    batch = batch_of(output)
    passthrough = [batch.schema.field(i) for i in range(len(schema), batch.num_columns)]
    return relabelled(batch, pa.schema([*schema, *passthrough]))


def _schema_of_instances(metadata: "DatasetMetadata") -> pa.Schema:
    """An instance is laid out as a tf.Example: a flat list for each feature of the schema."""
    schema = pa.schema((each.name, column_type(each)) for each in metadata.schema.feature)
    representations = declared_representations(metadata.schema)
    return stamp(schema, from_representations(schema, representations).values())


def _encoded(instances: Sequence[Any], schema: pa.Schema) -> pa.RecordBatch:
    columns = [pa.array([_flat(each[f.name]) for each in instances], f.type) for f in schema]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _flat(value: object) -> list[object] | None:
    # As objects, since NumPy's own bytes drop trailing NULs.
    return None if value is None else np.asarray(value, object).ravel().tolist()


def _if_empty(count: int, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    if not count:
        yield empty_batch(schema)
