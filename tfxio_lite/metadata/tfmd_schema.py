"""The columns and tensors that a TFMD Schema declares."""

from collections.abc import Iterable

import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.errors import ArgumentError, also, unknown_name
from tfxio_lite.metadata.representations import Representation, TensorRepresentations, source_paths

_ELEMENT_TYPES = {
    schema_pb2.INT: pa.int64(),
    schema_pb2.FLOAT: pa.float32(),
    schema_pb2.BYTES: pa.large_binary(),
}
_LIVE_STAGES = (schema_pb2.UNKNOWN_STAGE, schema_pb2.BETA, schema_pb2.PRODUCTION)


def checked_schema(schema: object) -> schema_pb2.Schema:
    """Return an argument that must be a TFMD Schema, or refuse it."""
    if not isinstance(schema, schema_pb2.Schema):
        kind = f"{type(schema).__module__}.{type(schema).__name__}".removeprefix("builtins.")
        error = ArgumentError(
            f"Expected a TFMD Schema, not {kind}. tl.infer_schema gives one, and "
            "google.protobuf.text_format.Parse reads one from a file's text."
        )
        raise also(AttributeError, error)
    return schema


def column_type(feature: schema_pb2.Feature) -> pa.DataType:
    """Return the Arrow type of a feature's column."""
    if feature.type == schema_pb2.STRUCT:
        children = feature.struct_domain.feature
        return pa.large_list(pa.struct([(child.name, column_type(child)) for child in children]))
    if feature.type not in _ELEMENT_TYPES:
        raise ArgumentError(f"Feature {feature.name!r} has no type. Set INT, FLOAT or BYTES.")
    return pa.large_list(_ELEMENT_TYPES[feature.type])


def leaf_features(
    features: Iterable[schema_pb2.Feature],
) -> dict[tuple[str, ...], schema_pb2.Feature]:
    """Return each feature that is not a struct, under its path."""
    leaves = {}
    for feature in features:
        if feature.type == schema_pb2.STRUCT:
            below = leaf_features(feature.struct_domain.feature)
            leaves.update({(feature.name, *path): leaf for path, leaf in below.items()})
        else:
            leaves[(feature.name,)] = feature
    return leaves


def explicit_representations(
    schema: schema_pb2.Schema, group_name: str = ""
) -> TensorRepresentations | None:
    """Return the representations that a schema holds, or None if it lacks the group."""
    group = schema.tensor_representation_group.get(group_name)
    return None if group is None else dict(sorted(group.tensor_representation.items()))


def declared_representations(schema: schema_pb2.Schema) -> TensorRepresentations:
    """Return the schema's own representations, and inferred ones for its other features."""
    explicit = explicit_representations(schema) or {}
    used = {".".join(path) for own in explicit.values() for path in source_paths(own)}
    inferred = {
        name: representation
        for name, representation in inferred_representations(schema).items()
        if name not in explicit and name not in used
    }
    return explicit | inferred


def inferred_representations(schema: schema_pb2.Schema) -> TensorRepresentations:
    """Return the representation that each live feature's shape and presence imply."""
    features = {feature.name: feature for feature in schema.feature}
    representations = {
        sparse.name: _take_sparse(sparse, features)
        for sparse in filter(is_live, schema.sparse_feature)
    }
    for name, feature in features.items():
        if not is_live(feature):
            continue
        if feature.type == schema_pb2.STRUCT:
            leaves = leaf_features([feature])
            representations.update({".".join(path): _ragged(path) for path in leaves})
        elif feature.HasField("shape"):
            representations[name] = _dense(feature)
        elif schema.represent_variable_length_as_ragged:
            representations[name] = _ragged((name,))
        else:
            representations[name] = Representation(varlen_sparse_tensor={"column_name": name})
    return representations


def is_live(feature: schema_pb2.Feature | schema_pb2.SparseFeature) -> bool:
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


def _take_sparse(
    sparse: schema_pb2.SparseFeature, unused: dict[str, schema_pb2.Feature]
) -> Representation:
    """Remove a sparse feature's parts from `unused`, since no other tensor is inferred of them."""
    parts = []
    for part in (*sparse.index_feature, sparse.value_feature):
        if part.name not in unused:
            what = f"or twice-used feature (in sparse feature {sparse.name!r})"
            raise unknown_name(what, part.name, unused)
        parts.append(unused.pop(part.name))
    *indices, values = parts
    tensor = Representation.SparseTensor(
        dense_shape={"dim": [{"size": _index_size(index)} for index in indices]},
        index_column_names=[index.name for index in indices],
        value_column_name=values.name,
        already_sorted=sparse.is_sorted or None,
    )
    return Representation(sparse_tensor=tensor)


def _index_size(index: schema_pb2.Feature) -> int:
    if not index.HasField("int_domain"):
        return -1
    domain = index.int_domain
    if not (domain.HasField("min") and domain.HasField("max")) or domain.min != 0:
        raise ArgumentError(
            f"The int_domain of index feature {index.name!r} needs `min: 0` and a `max`. Remove "
            "it if the size is unknown."
        )
    return domain.max + 1
