"""The columns and tensors that a TFMD Schema declares."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.errors import ArgumentError, unknown_name
from tfxio_lite.metadata.representations import Representation, TensorRepresentations, value_path

_ELEMENT_TYPES = {
    schema_pb2.INT: pa.int64(),
    schema_pb2.FLOAT: pa.float32(),
    schema_pb2.BYTES: pa.large_binary(),
}
_LIVE_STAGES = (schema_pb2.UNKNOWN_STAGE, schema_pb2.BETA, schema_pb2.PRODUCTION)


def column_type(feature: schema_pb2.Feature) -> pa.DataType:
    """Return the Arrow type of a feature's column."""
    if feature.type == schema_pb2.STRUCT:
        children = feature.struct_domain.feature
        return pa.large_list(pa.struct([(child.name, column_type(child)) for child in children]))
    if feature.type not in _ELEMENT_TYPES:
        raise ArgumentError(f"Feature {feature.name!r} has no type. Set INT, FLOAT or BYTES.")
    return pa.large_list(_ELEMENT_TYPES[feature.type])


def declared_representations(schema: schema_pb2.Schema) -> TensorRepresentations:
    """Return the schema's own representations, and inferred ones for its other features."""
    group = schema.tensor_representation_group.get("")
    explicit = dict(group.tensor_representation) if group is not None else {}
    used = {value_path(representation) for representation in explicit.values()}
    inferred = {
        name: representation
        for name, representation in inferred_representations(schema).items()
        if name not in explicit and value_path(representation) not in used
    }
    return explicit | inferred


def inferred_representations(schema: schema_pb2.Schema) -> TensorRepresentations:
    """Return the representation that each live feature's shape and presence imply."""
    features = {feature.name: feature for feature in schema.feature}
    representations = {}
    for sparse in schema.sparse_feature:
        representations[sparse.name] = _sparse(sparse, features)
    for sparse in schema.sparse_feature:
        for part in (sparse.value_feature, *sparse.index_feature):
            features.pop(part.name, None)
    for name, feature in features.items():
        if not _is_live(feature):
            continue
        if feature.type == schema_pb2.STRUCT:
            representations.update(_struct_leaves((name,), feature))
        elif feature.HasField("shape"):
            representations[name] = _dense(feature)
        elif schema.represent_variable_length_as_ragged:
            representations[name] = _ragged((name,))
        else:
            representations[name] = Representation(varlen_sparse_tensor={"column_name": name})
    return representations


def _is_live(feature: schema_pb2.Feature) -> bool:
    return not feature.deprecated and feature.lifecycle_stage in _LIVE_STAGES


def _dense(feature: schema_pb2.Feature) -> Representation:
    if feature.presence.min_fraction != 1:
        raise ArgumentError(
            f"Feature {feature.name!r} has a shape but may be absent. Set presence.min_fraction "
            "to 1, or use value_count in place of the shape."
        )
    return Representation(dense_tensor={"column_name": feature.name, "shape": feature.shape})


def _ragged(path: tuple[str, ...]) -> Representation:
    return Representation(ragged_tensor={"feature_path": {"step": path}})


def _struct_leaves(
    path: tuple[str, ...], feature: schema_pb2.Feature
) -> Iterator[tuple[str, Representation]]:
    for child in filter(_is_live, feature.struct_domain.feature):
        child_path = (*path, child.name)
        if child.type == schema_pb2.STRUCT:
            yield from _struct_leaves(child_path, child)
        else:
            yield ".".join(child_path), _ragged(child_path)


def _sparse(sparse: Any, features: dict[str, schema_pb2.Feature]) -> Representation:
    for part in (sparse.value_feature, *sparse.index_feature):
        if part.name not in features:
            raise unknown_name(f"feature (in sparse feature {sparse.name!r})", part.name, features)
    representation = Representation()
    tensor = representation.sparse_tensor
    tensor.value_column_name = sparse.value_feature.name
    if sparse.is_sorted:
        tensor.already_sorted = True
    for index in sparse.index_feature:
        domain = features[index.name].int_domain
        if domain.min != 0:
            raise ArgumentError(f"The int_domain of index feature {index.name!r} must start at 0.")
        tensor.index_column_names.append(index.name)
        tensor.dense_shape.dim.add(size=domain.max + 1 if domain.HasField("max") else -1)
    return representation
