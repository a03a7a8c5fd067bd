"""The `TensorAdapterConfig` that TensorFlow Transform takes. Only its users import this module.

Transform checks that a config is of tfx-bsl's class, and builds tfx-bsl's adapter from it. That
adapter's own handlers take only whole batches of list columns, and know nothing of our stamps. So
our configs mark their schema, and one more handler takes the tensors of marked schemas. Schemas
from anywhere else are handled as before.
"""

from collections.abc import Mapping

import pyarrow as pa
import tensorflow as tf
from tfx_bsl.tfxio import tensor_adapter

from tfxio_lite.backends.frameworks import backend
from tfxio_lite.conversion.adapter import TensorAdapterConfig
from tfxio_lite.conversion.codecs.protocol import codec_for, decode_tensor
from tfxio_lite.metadata.representations import (
    Representation,
    TensorRepresentations,
    from_representations,
    source_paths,
    value_path,
)
from tfxio_lite.tensors.nesting import flatten, name_of
from tfxio_lite.typing import SpecLike

_MARK = b"tfxio_lite.adapter"


class TransformConfig(TensorAdapterConfig, tensor_adapter.TensorAdapterConfig):
    """A config of both classes. Transform knows no nested dicts, so the specs go by flat names."""

    def __init__(
        self,
        arrow_schema: pa.Schema,
        tensor_representations: TensorRepresentations,
        original_type_specs: Mapping[str, SpecLike] | None = None,
    ) -> None:
        super().__init__(arrow_schema, tensor_representations, original_type_specs)
        if isinstance(arrow_schema, pa.Schema):  # The adapter says what is wrong with another.
            metadata = {**(arrow_schema.metadata or {}), _MARK: b""}
            self.arrow_schema = arrow_schema.with_metadata(metadata)
        self._nested_specs = original_type_specs
        if isinstance(original_type_specs, Mapping):
            specs = flatten(original_type_specs)
            self.original_type_specs = {name_of(path): spec for path, spec in specs.items()}


class _Handler:
    """Gives one tensor as our own adapter does, through the interface of tfx-bsl's handlers."""

    def __init__(self, schema: pa.Schema, representation: Representation) -> None:
        name = ".".join(value_path(representation))
        # With the whole schema, each tensor would parse the stamps of all the others.
        columns = dict.fromkeys(path[0] for path in source_paths(representation))
        own = pa.schema(map(schema.field, columns))
        (layout,) = from_representations(own, {name: representation}).values()
        self._codec = codec_for(layout)
        self.type_spec: tf.TypeSpec = backend("tf").type_spec(layout.spec)

    @staticmethod
    def CanHandle(schema: pa.Schema, representation: Representation) -> bool:
        return _MARK in (schema.metadata or {})

    def GetTensor(self, batch: pa.RecordBatch, produce_eager_tensors: bool) -> object:
        tensorflow = backend("tf")
        wrap = tensorflow.wrap_eager if produce_eager_tensors else tensorflow.wrap_for_feeding
        return wrap(decode_tensor(self._codec, batch))


for _handlers in tensor_adapter._TYPE_HANDLER_MAP.values():
    _handlers.insert(0, _Handler)
