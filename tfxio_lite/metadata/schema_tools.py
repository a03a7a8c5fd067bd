"""Read, write, project and check the TensorRepresentations in a TFMD Schema."""

from collections.abc import Iterable, Iterator, Mapping

from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.arrow.paths import ColumnPath
from tfxio_lite.errors import ArgumentError, also_raised_as, unknown_name
from tfxio_lite.metadata.representations import (
    Representation,
    TensorRepresentations,
    source_paths,
    value_path,
)
from tfxio_lite.metadata.tfmd_schema import (
    declared_representations,
    explicit_representations,
    inferred_representations,
    leaf_features,
)


def GetTensorRepresentationsFromSchema(
    schema: schema_pb2.Schema, tensor_representation_group_name: str = ""
) -> TensorRepresentations | None:
    """Return the representations of a group, or None if the schema has no such group.

    Args:
        schema: a TFMD Schema.
        tensor_representation_group_name: which of the schema's groups. "" is the default one.
    """
    return explicit_representations(schema, tensor_representation_group_name)


def SetTensorRepresentationsInSchema(
    schema: schema_pb2.Schema,
    tensor_representations: Mapping[str, Representation],
    tensor_representation_group_name: str = "",
) -> None:
    """Replace a group of the schema, in place.

    Args:
        schema: a TFMD Schema.
        tensor_representations: the group's new content, by the tensors' names.
        tensor_representation_group_name: which of the schema's groups. "" is the default one.
    """
    # Copied first, because the representations may be the group's own.
    group = schema_pb2.TensorRepresentationGroup(tensor_representation=tensor_representations)
    schema.tensor_representation_group[tensor_representation_group_name].CopyFrom(group)


def InferTensorRepresentationsFromSchema(schema: schema_pb2.Schema) -> TensorRepresentations:
    """Return the representations that the features imply, ignoring those that the schema holds.

    A feature with a shape is dense, a `SparseFeature` is sparse, and a struct's leaf is ragged.
    Any other is varlen sparse, or ragged under `represent_variable_length_as_ragged`.

    Args:
        schema: a TFMD Schema.

    >>> schema = schema_pb2.Schema(feature=[{"name": "x", "type": "INT"}])
    >>> InferTensorRepresentationsFromSchema(schema)["x"].WhichOneof("kind")
    'varlen_sparse_tensor'
    """
    return inferred_representations(schema)


def InferTensorRepresentationsFromMixedSchema(schema: schema_pb2.Schema) -> TensorRepresentations:
    """Return the schema's own representations, and inferred ones for features they do not use.

    Args:
        schema: a TFMD Schema.
    """
    return declared_representations(schema)


def GetSourceColumnsFromTensorRepresentation(
    tensor_representation: Representation,
) -> list[ColumnPath]:
    """Return every column that a tensor is read from: values, indices and row lengths.

    Args:
        tensor_representation: a TFMD `TensorRepresentation`.
    """
    return [ColumnPath(path) for path in source_paths(tensor_representation)]


def GetSourceValueColumnFromTensorRepresentation(
    tensor_representation: Representation,
) -> ColumnPath:
    """Return the column that holds a tensor's elements.

    Args:
        tensor_representation: a TFMD `TensorRepresentation`.
    """
    with also_raised_as(KeyError):
        return ColumnPath(value_path(tensor_representation))


def ProjectTensorRepresentationsInSchema(
    schema: schema_pb2.Schema, tensor_names: Iterable[str]
) -> schema_pb2.Schema:
    """Return a schema of just these tensors and the features that they are read from.

    Representations are inferred if the schema has none. A struct keeps only the fields in use.

    Args:
        schema: a TFMD Schema.
        tensor_names: the tensors to keep.

    Raises:
        UnknownNameError: the schema has no such tensor.
        ArgumentError: one string is given in place of a list.
    """
    if isinstance(tensor_names, str):
        raise ArgumentError("tensor_names is a list of names, not one string.")
    available = explicit_representations(schema)
    if available is None:
        available = inferred_representations(schema)
    chosen = {}
    for name in tensor_names:
        if name not in available:
            raise unknown_name("tensor", name, available)
        chosen[name] = available[name]
    projected = schema_pb2.Schema(feature=_pruned(schema.feature, _used_paths(schema, chosen)))
    SetTensorRepresentationsInSchema(projected, chosen)
    return projected


def ValidateTensorRepresentationsInSchema(
    schema: schema_pb2.Schema, tensor_representation_group_name: str = ""
) -> None:
    """Raise a ValueError unless the group exists, and uses all the features and no others.

    Args:
        schema: a TFMD Schema.
        tensor_representation_group_name: which of the schema's groups. "" is the default one.

    Raises:
        UnknownNameError: there is no such group.
        ArgumentError: no representation uses one of the features.
    """
    representations = explicit_representations(schema, tensor_representation_group_name)
    if representations is None:
        groups = sorted(schema.tensor_representation_group)
        raise unknown_name("TensorRepresentation group", tensor_representation_group_name, groups)
    unused = leaf_features(schema.feature).keys() - _used_paths(schema, representations)
    if unused:
        raise ArgumentError(
            f"No TensorRepresentation uses the features {sorted(map('.'.join, unused))}. Add "
            "representations for them, or remove them from the schema."
        )


def _used_paths(
    schema: schema_pb2.Schema, representations: TensorRepresentations
) -> set[tuple[str, ...]]:
    leaves = leaf_features(schema.feature)
    used = set()
    for name, representation in representations.items():
        for path in source_paths(representation):
            if path not in leaves:
                names = map(".".join, leaves)
                raise unknown_name(f"feature (for tensor {name!r})", ".".join(path), names)
            used.add(path)
    return used


def _pruned(
    features: Iterable[schema_pb2.Feature], paths: set[tuple[str, ...]]
) -> Iterator[schema_pb2.Feature]:
    for feature in features:
        below = {path[1:] for path in paths if path[0] == feature.name}
        if not below:
            continue
        kept = schema_pb2.Feature()
        kept.CopyFrom(feature)
        if feature.type == schema_pb2.STRUCT:
            children = _pruned(feature.struct_domain.feature, below)
            kept.struct_domain.CopyFrom(schema_pb2.StructDomain(feature=children))
        yield kept
