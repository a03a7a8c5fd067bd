"""RecordBatches to batches of tensors."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

import pyarrow as pa

from tfxio_lite.arrow.batches import as_batch
from tfxio_lite.backends.frameworks import backend
from tfxio_lite.conversion.codecs.dense_group import DenseGroup
from tfxio_lite.conversion.codecs.protocol import codec_for, decode_tensor
from tfxio_lite.errors import ArgumentError, UnsupportedError
from tfxio_lite.metadata.representations import (
    Representation,
    TensorRepresentations,
    from_representations,
)
from tfxio_lite.tensors.nesting import nest
from tfxio_lite.typing import Batch, SpecLike

if TYPE_CHECKING:
    import tensorflow as tf


class TensorAdapterConfig:
    """All that is needed to build a `TensorAdapter`. It can be pickled.

    Args:
        arrow_schema: that of the RecordBatches.
        tensor_representations: how each tensor is made from the columns.
        original_type_specs: the specs that the source had before it was projected.
    """

    def __init__(
        self,
        arrow_schema: pa.Schema,
        tensor_representations: TensorRepresentations,
        original_type_specs: Mapping[str, SpecLike] | None = None,
    ) -> None:
        self.arrow_schema = arrow_schema
        self.tensor_representations = tensor_representations
        self.original_type_specs = original_type_specs

    def __reduce__(self) -> tuple[object, ...]:
        # Some picklers cannot find the classes of generated protos.
        serialized = {
            name: representation.SerializeToString()
            for name, representation in self.tensor_representations.items()
        }
        return _restore_config, (self.arrow_schema, serialized, _original_specs(self))


def _restore_config(
    schema: pa.Schema,
    serialized: dict[str, bytes],
    original_type_specs: Mapping[str, SpecLike] | None,
) -> TensorAdapterConfig:
    representations = {name: Representation.FromString(data) for name, data in serialized.items()}
    return config_class()(schema, representations, original_type_specs)


def config_class() -> type[TensorAdapterConfig]:
    """Return the class of a source's config: for a user of Transform, one that it takes too."""
    if "tensorflow_transform" not in sys.modules:
        return TensorAdapterConfig
    from tfxio_lite.conversion.for_transform import TransformConfig

    return TransformConfig


def _original_specs(config: TensorAdapterConfig) -> Mapping[str, SpecLike] | None:
    """Return them as they were given: a config for Transform shows them flattened."""
    return getattr(config, "_nested_specs", config.original_type_specs)


def _require_config(config: TensorAdapterConfig) -> None:
    if not hasattr(config, "tensor_representations"):
        raise ArgumentError(
            f"Expected a TensorAdapterConfig, not {type(config).__name__}. A source gives one, "
            "with source.TensorAdapterConfig()."
        )
    if not isinstance(config.arrow_schema, pa.Schema):
        raise ArgumentError(
            f"arrow_schema must be a pyarrow Schema, not {config.arrow_schema!r:.80}. A source "
            "gives one, with source.ArrowSchema()."
        )
    given = config.tensor_representations
    if not isinstance(given, Mapping) or not all(hasattr(x, "WhichOneof") for x in given.values()):
        raise ArgumentError(
            f"tensor_representations must map names to TensorRepresentations, not {given!r:.80}."
        )


class TensorAdapter:
    """Turns RecordBatches into dicts of tensors. It can be pickled, and shared by threads.

    Args:
        config: the batches' Arrow schema, and how each tensor is made of their columns.

    Raises:
        ArgumentError: `config` is no `TensorAdapterConfig`, or a tensor does not fit its columns.

    >>> import pyarrow as pa
    >>> batch = pa.record_batch({"x": [[1, 2], [3]]})
    >>> ragged = Representation(ragged_tensor={"feature_path": {"step": ["x"]}})
    >>> adapter = TensorAdapter(TensorAdapterConfig(batch.schema, {"x": ragged}))
    >>> adapter.ToBatchTensors(batch)
    {'x': <tf.RaggedTensor [[1, 2], [3]]>}
    """

    def __init__(self, config: TensorAdapterConfig) -> None:
        _require_config(config)
        self._config = config
        layouts = from_representations(config.arrow_schema, config.tensor_representations)
        self._codecs = [codec_for(layout) for layout in layouts.values()]
        self._group = DenseGroup(self._codecs)
        self._paths = [layout.path for layout in layouts.values()]
        if (original := _original_specs(config)) is not None:
            self._require_original_specs(original)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._config,)

    def TypeSpecs(self) -> "dict[str, tf.TypeSpec]":
        """Return the `tf.TypeSpec` of each tensor."""
        type_spec = backend("tf").type_spec
        return nest((codec.layout.path, type_spec(codec.layout.spec)) for codec in self._codecs)

    def OriginalTypeSpecs(self) -> "dict[str, tf.TypeSpec]":
        """Return the specs that the source had before it was projected."""
        original = _original_specs(self._config)
        return self.TypeSpecs() if original is None else dict(original)

    def ToBatchTensors(
        self, record_batch: pa.RecordBatch | pa.Table, produce_eager_tensors: bool | None = None
    ) -> Batch:
        """Return eager tensors or, for feeding a graph, arrays and TensorFlow's value objects.

        Args:
            record_batch: rows of the adapter's schema.
            produce_eager_tensors: by default, tensors are eager exactly when TensorFlow is.

        Raises:
            DataError: a row does not fit its tensor. The error names both.
            UnsupportedError: eager tensors are asked for in graph mode.
        """
        tensorflow = backend("tf")
        is_eager = tensorflow.executing_eagerly()
        if produce_eager_tensors and not is_eager:
            raise UnsupportedError(
                "Eager tensors cannot be made in graph mode. Pass produce_eager_tensors=False and "
                "feed the values."
            )
        wants_tensors = is_eager if produce_eager_tensors is None else produce_eager_tensors
        wrap = tensorflow.wrap_eager if wants_tensors else tensorflow.wrap_for_feeding
        batch = as_batch(record_batch)
        tensors = self._group.decode(batch) if wants_tensors else {}
        for path, codec in zip(self._paths, self._codecs, strict=True):
            if path not in tensors:
                tensors[path] = wrap(decode_tensor(codec, batch))
        return nest(zip(self._paths, map(tensors.__getitem__, self._paths), strict=True))

    def _require_original_specs(self, original: object) -> None:
        for codec in self._codecs:
            layout, found = codec.layout, original
            for key in layout.path:
                found = found.get(key) if isinstance(found, Mapping) else None
            if found != backend("tf").type_spec(layout.spec):
                raise ArgumentError(
                    f"original_type_specs must include every tensor unchanged, but it has {found} "
                    f"for {layout.name!r}, which is {layout.spec}."
                )
