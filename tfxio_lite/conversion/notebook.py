"""Conversions that need no specs or config, because a batch describes itself."""

import dataclasses
import functools
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import as_batch
from tfxio_lite.backends.frameworks import backend
from tfxio_lite.conversion.codecs.protocol import Codec, codec_for, decode_tensor
from tfxio_lite.conversion.converter import TensorsToRecordBatchConverter
from tfxio_lite.conversion.examples.spec_inference import batch_specs
from tfxio_lite.errors import DataError
from tfxio_lite.metadata.inference import infer_layouts
from tfxio_lite.tensors.nesting import KeyPath, name_of, nest
from tfxio_lite.tensors.specs import SparseSpec, Spec
from tfxio_lite.typing import Specs


def declared_converter(
    type_specs: Specs, generic_sparse_tensor_names: Collection[str] = ()
) -> TensorsToRecordBatchConverter:
    """Return the converter that `to_arrow`, the writers and the builders use for these specs."""
    options = TensorsToRecordBatchConverter.Options(
        generic_sparse_tensor_names=generic_sparse_tensor_names, record_shapes=True
    )
    return TensorsToRecordBatchConverter(type_specs, options)


def inferred_converter(
    specs: Mapping[KeyPath, Spec], varlen: Collection[KeyPath] = ()
) -> TensorsToRecordBatchConverter:
    """Return the converter for inferred specs, where a sparse tensor is generic."""
    generic = {
        name_of(path)
        for path, spec in specs.items()
        if isinstance(spec, SparseSpec) and path not in varlen
    }
    return declared_converter(nest(specs.items()), generic)


def to_arrow(
    tensors: Mapping[str, Any],
    type_specs: Specs | None = None,
    *,
    generic_sparse_tensor_names: Collection[str] = (),
) -> pa.RecordBatch:
    """Return a dict of batched tensors as a RecordBatch that describes itself.

    Args:
        tensors: batched tensors of any framework, or lists with an item for each row.
        type_specs: a dict of batched specs, ours or TensorFlow's. Without it, the values decide.
        generic_sparse_tensor_names: rank-2 sparse tensors whose indices are to be stored.

    Raises:
        DataError: a value does not fit its spec, or cannot be stored exactly.

    >>> import numpy as np
    >>> to_arrow({"x": np.array([[1, 2], [3, 4]]), "words": [["a"], []]}).to_pydict()
    {'words': [[b'a'], []], 'x': [[1, 2], [3, 4]]}
    """
    if type_specs is not None:
        return declared_converter(type_specs, generic_sparse_tensor_names).convert(tensors)
    return inferred_converter(*batch_specs([tensors])).convert(tensors)


def from_arrow(batch: pa.RecordBatch | pa.Table, framework: str = "tf") -> Any:
    """Return a batch's tensors, as a dict.

    A column that does not describe itself is dense if it holds scalars, varlen sparse if some of
    those are null, and ragged if it holds lists.

    Args:
        batch: a RecordBatch or a Table.
        framework: "tf", "numpy", "torch" or "jax". "arrow" returns the batch.

    Raises:
        DataError: a row does not fit its tensor. The error names both.

    >>> from_arrow(pa.record_batch({"x": [1, 2]}), framework="numpy")
    {'x': array([1, 2])}
    """
    batch = as_batch(batch)
    if framework == "arrow":
        return batch
    wrap = backend(framework).wrap
    with_nulls = frozenset(
        name
        for name, column in zip(batch.schema.names, batch.columns, strict=True)
        if not column.type.num_fields and access.plain_array(column).null_count
    )
    leaves = []
    schema = batch.schema
    for codec in _codecs(_SchemaKey(schema.serialize().to_pybytes(), schema), with_nulls):
        try:
            leaves.append((codec.layout.path, wrap(decode_tensor(codec, batch))))
        except DataError as error:
            raise error.located(tensor=codec.layout.name) from None
    return nest(leaves)


@dataclasses.dataclass(frozen=True)
class _SchemaKey:
    """Compares by bytes, because a schema's own equality ignores its metadata."""

    serialized: bytes
    schema: pa.Schema = dataclasses.field(compare=False)


@functools.lru_cache(maxsize=16)
def _codecs(key: _SchemaKey, with_nulls: frozenset[str]) -> list[Codec]:
    schema = key.schema
    layouts = infer_layouts(schema, with_nulls.__contains__).values()
    used = {column for layout in layouts for column in layout.columns}
    for field in schema:
        if field.name not in used:
            raise DataError(
                f"column {field.name!r} holds {field.type}, which has no tensor form. Drop it."
            )
    return [codec_for(layout) for layout in layouts]
