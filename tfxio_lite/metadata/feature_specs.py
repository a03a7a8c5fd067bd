"""TFMD Schemas to and from the feature specs that `tf.io.parse_example` takes."""

import math
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.errors import ArgumentError, DataError, also, also_raised_as, unknown_name
from tfxio_lite.metadata.representations import Representation, value_path
from tfxio_lite.metadata.schema_tools import SetTensorRepresentationsInSchema
from tfxio_lite.metadata.tfmd_schema import (
    declared_representations,
    explicit_representations,
    leaf_features,
)
from tfxio_lite.tensors.casting import array_of_scalars
from tfxio_lite.tensors.dtypes import as_dtype
from tfxio_lite.tensors.strings import ByteStrings

_DTYPES = {schema_pb2.INT: tf.int64, schema_pb2.FLOAT: tf.float32, schema_pb2.BYTES: tf.string}
_FEATURE_TYPES = {dtype: feature_type for feature_type, dtype in _DTYPES.items()}
_DEFAULT_FIELDS = {tf.int64: "int_value", tf.float32: "float_value", tf.string: "bytes_value"}


FeatureSpec: TypeAlias = (
    tf.io.FixedLenFeature | tf.io.VarLenFeature | tf.io.SparseFeature | tf.io.RaggedFeature
)


def CreateTfExampleParserConfig(
    tensor_representation: Representation, feature_type: int
) -> FeatureSpec:
    """Return the `tf.io` feature that parses a tensor whose values have this TFMD type.

    Args:
        tensor_representation: a TFMD `TensorRepresentation`.
        feature_type: `schema_pb2.INT`, `FLOAT` or `BYTES`.

    Raises:
        ArgumentError: the type is another, or the tensor's values lie in a struct.
    """
    with also_raised_as(NotImplementedError):
        path = value_path(tensor_representation)
    if len(path) != 1:
        raise ArgumentError(
            f"A tf.Example has no feature at the path {list(path)}. For sequence features, use "
            "CreateTfSequenceExampleParserConfig."
        )
    if feature_type not in _DTYPES:
        raise ArgumentError(f"Feature {path[0]!r} must have the type INT, FLOAT or BYTES.")
    dtype, kind = _DTYPES[feature_type], tensor_representation.WhichOneof("kind")
    tensor = getattr(tensor_representation, kind)
    if kind == "dense_tensor":
        return _fixed_length_feature(tensor, dtype)
    if kind == "varlen_sparse_tensor":
        return tf.io.VarLenFeature(dtype)
    if kind == "sparse_tensor":
        sizes = [dim.size for dim in tensor.dense_shape.dim]
        keys = list(tensor.index_column_names)
        return tf.io.SparseFeature(keys, path[0], dtype, sizes, tensor.already_sorted)
    splits_dtype = tf.int32 if tensor.row_partition_dtype == Representation.INT32 else tf.int64
    partitions = [_parser_partition(part) for part in tensor.partition]
    return tf.io.RaggedFeature(dtype, path[0], partitions, splits_dtype)


def CreateTfSequenceExampleParserConfig(
    schema: schema_pb2.Schema,
) -> tuple[dict[str, FeatureSpec], dict[str, FeatureSpec]]:
    """Return the context and sequence features for `tf.io.parse_sequence_example`.

    The schema must hold representations. Sequence features are the fields of a struct feature.

    Args:
        schema: a TFMD Schema.

    Raises:
        ArgumentError: the schema has no representations, or has a struct within a struct.
    """
    representations = explicit_representations(schema)
    if representations is None:
        raise ArgumentError(
            "The schema has no TensorRepresentations. Add them with "
            "SetTensorRepresentationsInSchema."
        )
    leaves = leaf_features(schema.feature)
    context, sequence = {}, {}
    for name, representation in representations.items():
        path, feature_type = value_path(representation), _value_type(representation, leaves)
        if len(path) == 1:
            context[name] = CreateTfExampleParserConfig(representation, feature_type)
            continue
        if len(path) > 2:
            raise ArgumentError(f"Tensor {name!r}: a SequenceExample has no nested structs.")
        below_struct = Representation(ragged_tensor=representation.ragged_tensor)
        del below_struct.ragged_tensor.feature_path.step[0]
        sequence[name] = CreateTfExampleParserConfig(below_struct, feature_type)
    return context, sequence


def feature_spec_from_schema(schema: schema_pb2.Schema) -> dict[str, FeatureSpec]:
    """Return the spec with which `tf.io.parse_example` gives the schema's tensors.

    Args:
        schema: a TFMD Schema.

    Raises:
        ArgumentError: `tf.io` cannot parse one of the tensors as it is declared.

    >>> feature_spec_from_schema(schema_pb2.Schema(feature=[{"name": "x", "type": "INT"}]))
    {'x': VarLenFeature(dtype=tf.int64)}
    """
    leaves = leaf_features(schema.feature)
    spec = {}
    for name, representation in declared_representations(schema).items():
        feature = CreateTfExampleParserConfig(representation, _value_type(representation, leaves))
        (column,) = value_path(representation)
        if column != name and not hasattr(feature, "value_key"):
            raise ArgumentError(
                f"Tensor {name!r} reads the feature {column!r}, but tf.io finds a "
                f"{type(feature).__name__} by the tensor's name. Give both one name."
            )
        spec[name] = feature
    return spec


def schema_from_feature_spec(feature_spec: Mapping[str, FeatureSpec]) -> schema_pb2.Schema:
    """Return a schema with the features that a spec parses, and a representation for each tensor.

    Args:
        feature_spec: a dict of `tf.io` features, as `tf.io.parse_example` takes.

    Raises:
        ArgumentError: a schema cannot describe one of them.

    >>> schema = schema_from_feature_spec({"x": tf.io.FixedLenFeature([2], tf.int64)})
    >>> feature_spec_from_schema(schema)
    {'x': FixedLenFeature(shape=[2], dtype=tf.int64, default_value=None)}
    """
    builder = _SchemaBuilder()
    representations = {}
    for name, feature in feature_spec.items():
        try:
            representations[name] = builder.add(name, feature)
        except (ArgumentError, DataError) as error:
            raise ArgumentError(f"Feature {name!r}: {error}") from None
    SetTensorRepresentationsInSchema(builder.schema, representations)
    return builder.schema


def _value_type(
    representation: Representation, leaves: Mapping[tuple[str, ...], schema_pb2.Feature]
) -> int:
    path = value_path(representation)
    if path not in leaves:
        raise unknown_name("feature", ".".join(path), map(".".join, leaves))
    return leaves[path].type


def _fixed_length_feature(
    dense: schema_pb2.TensorRepresentation.DenseTensor, dtype: tf.DType
) -> tf.io.FixedLenFeature:
    shape = [dim.size for dim in dense.shape.dim]
    field = dense.default_value.WhichOneof("kind")
    if field is None:
        return tf.io.FixedLenFeature(shape, dtype)
    if field != _DEFAULT_FIELDS[dtype]:
        raise ArgumentError(
            f"The default of {dense.column_name!r} is a {field}, but the feature is {dtype.name}. "
            f"Use {_DEFAULT_FIELDS[dtype]}."
        )
    default = [getattr(dense.default_value, field)] * math.prod(shape)
    return tf.io.FixedLenFeature(shape, dtype, default)


def _parser_partition(part: schema_pb2.TensorRepresentation.RaggedTensor.Partition) -> object:
    if part.HasField("row_length"):
        return tf.io.RaggedFeature.RowLengths(part.row_length)
    if part.HasField("uniform_row_length"):
        return tf.io.RaggedFeature.UniformRowLength(part.uniform_row_length)
    error = ArgumentError("A ragged partition is empty. Set row_length or uniform_row_length.")
    raise also(NotImplementedError, error)


class _SchemaBuilder:
    """Adds the stored features of each tensor. Tensors may share one, such as row lengths."""

    def __init__(self) -> None:
        self.schema = schema_pb2.Schema()
        self._features: dict[str, schema_pb2.Feature] = {}

    def add(self, name: str, spec: FeatureSpec) -> Representation:
        if isinstance(spec, tf.io.FixedLenFeature):
            return self._dense(name, spec)
        if isinstance(spec, tf.io.VarLenFeature):
            self._feature(name, spec.dtype)
            return Representation(varlen_sparse_tensor={"column_name": name})
        if isinstance(spec, tf.io.SparseFeature):
            return self._sparse(name, spec)
        if isinstance(spec, tf.io.RaggedFeature):
            return self._ragged(name, spec)
        raise ArgumentError(
            f"a {type(spec).__name__} has no TensorRepresentation. Use tf.io's FixedLenFeature, "
            "VarLenFeature, SparseFeature or RaggedFeature."
        )

    def _feature(self, name: str, dtype: tf.DType) -> schema_pb2.Feature:
        feature_type = _FEATURE_TYPES.get(tf.as_dtype(dtype))
        if feature_type is None:
            raise ArgumentError(f"a tf.Example holds int64, float32 and string, not {dtype!r}.")
        if name not in self._features:
            self._features[name] = self.schema.feature.add(name=name, type=feature_type)
        if self._features[name].type != feature_type:
            raise ArgumentError(f"another tensor reads {name!r} with a different dtype.")
        return self._features[name]

    def _dense(self, name: str, spec: tf.io.FixedLenFeature) -> Representation:
        feature, shape = self._feature(name, spec.dtype), tf.TensorShape(spec.shape)
        if not shape.is_fully_defined():
            raise ArgumentError(f"the shape {shape} has an open size. Use a RaggedFeature.")
        dims = schema_pb2.FixedShape(dim=[{"size": size} for size in shape.as_list()])
        dense = Representation.DenseTensor(column_name=name, shape=dims)
        if spec.default_value is None:
            feature.shape.CopyFrom(dims)
            feature.presence.min_fraction = 1
        else:  # TFMD allows a shape only on a feature that is always present.
            feature.value_count.min = feature.value_count.max = shape.num_elements()
            field = _DEFAULT_FIELDS[tf.as_dtype(spec.dtype)]
            setattr(dense.default_value, field, _single_default(spec))
        return Representation(dense_tensor=dense)

    def _sparse(self, name: str, spec: tf.io.SparseFeature) -> Representation:
        keys = [spec.index_key] if isinstance(spec.index_key, str) else list(spec.index_key)
        sizes = [-1 if size is None else int(size) for size in np.ravel(spec.size)]
        if len(sizes) != len(keys):
            raise ArgumentError(f"it has {len(keys)} index keys but {len(sizes)} sizes.")
        is_unshared = self._features.keys().isdisjoint([*keys, spec.value_key])
        for key, size in zip(keys, sizes, strict=True):
            index = self._feature(key, tf.int64)
            if size >= 0 and is_unshared:
                index.int_domain.min, index.int_domain.max = 0, size - 1
        self._feature(spec.value_key, spec.dtype)
        if is_unshared:  # A TFMD SparseFeature owns its parts; a representation need not.
            self.schema.sparse_feature.add(
                name=name,
                index_feature=[{"name": key} for key in keys],
                value_feature={"name": spec.value_key},
                is_sorted=spec.already_sorted or None,
            )
        sparse = Representation.SparseTensor(
            dense_shape={"dim": [{"size": size} for size in sizes]},
            index_column_names=keys,
            value_column_name=spec.value_key,
            already_sorted=spec.already_sorted or None,
        )
        return Representation(sparse_tensor=sparse)

    def _ragged(self, name: str, spec: tf.io.RaggedFeature) -> Representation:
        key = spec.value_key or name
        self._feature(key, spec.dtype)
        is_narrow = spec.row_splits_dtype == tf.int32
        ragged = Representation.RaggedTensor(
            feature_path={"step": [key]},
            row_partition_dtype=Representation.INT32 if is_narrow else Representation.INT64,
        )
        for part in spec.partitions:
            if isinstance(part, tf.io.RaggedFeature.UniformRowLength):
                ragged.partition.add(uniform_row_length=part.length)
            elif isinstance(part, tf.io.RaggedFeature.RowLengths):
                self._feature(part.key, tf.int64)
                ragged.partition.add(row_length=part.key)
            else:
                raise ArgumentError(
                    f"a TensorRepresentation has no {type(part).__name__} partition. Use "
                    "RowLengths or UniformRowLength."
                )
        return Representation(ragged_tensor=ragged)


def _single_default(spec: tf.io.FixedLenFeature) -> object:
    items = np.array(spec.default_value, object).reshape(-1).tolist()
    typed = array_of_scalars(items, as_dtype(spec.dtype))
    elements = typed.to_objects() if isinstance(typed, ByteStrings) else typed
    if len(np.unique(elements)) != 1:
        raise ArgumentError(
            "a TensorRepresentation holds one default for all elements, but default_value has "
            f"{items!r:.60}. Repeat one value."
        )
    return elements.item(0)
