"""The constraints of a TFMD Schema that validation does not check.

Fields are listed as known, so one that a later TFMD adds is reported until it is dealt with here.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator

from google.protobuf.message import Message
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.analysis.schema.domains import resolved_domain
from tfxio_lite.analysis.schema.semantic_domains import (
    needs_vocabulary,
    semantic_rules,
    sequence_rules,
)
from tfxio_lite.metadata.tfmd_schema import is_live

# By message, the fields that are checked or that ask nothing of the data.
_KNOWN = {
    "Schema": "feature sparse_feature weighted_feature string_domain float_domain int_domain "
    "default_environment represent_variable_length_as_ragged annotation dataset_constraints "
    "tensor_representation_group",
    "DatasetConstraints": "min_examples_count max_examples_count",
    "Feature": "name deprecated lifecycle_stage in_environment not_in_environment annotation "
    "sequence_metadata presence group_presence shape value_count value_counts type domain "
    "int_domain float_domain string_domain bool_domain struct_domain natural_language_domain "
    "image_domain mid_domain url_domain time_domain time_of_day_domain distribution_constraints "
    "unique_constraints",
    "SparseFeature": "name deprecated lifecycle_stage dense_shape index_feature is_sorted "
    "value_feature",
    "IntDomain": "name min max is_categorical",
    "FloatDomain": "name min max disallow_nan disallow_inf is_categorical is_embedding "
    "embedding_dim embedding_type",
    "StringDomain": "name value is_categorical",
    "BoolDomain": "name true_value false_value",
    "NaturalLanguageDomain": "vocabulary token_constraints sequence_length_constraints",
    "ImageDomain": "minimum_supported_image_fraction max_image_byte_size",
}
_MOST_NAMED = 10
_SEMANTIC = ("image_domain", "time_domain", "time_of_day_domain")

Applies = Callable[[schema_pb2.Feature], bool]


def warn_of_unchecked(schema: schema_pb2.Schema, applies: Applies, environment: str | None) -> None:
    if unchecked := _unchecked_constraints(schema, applies):
        listed = "; ".join(name + _naming(features) for name, features in unchecked.items())
        warnings.warn(
            f"These parts of the schema are not checked: {listed}. Check them in another way, or "
            "clear them in the schema.",
            stacklevel=4,
        )
    is_default = environment is None or environment in schema.default_environment
    if not is_default and not any(map(applies, schema.feature)):
        warnings.warn(
            f"No feature is checked, because none is in the environment {environment!r}. Add it "
            "to the schema's default_environment.",
            stacklevel=4,
        )


def _naming(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return f" of {', '.join(map(repr, names[:_MOST_NAMED]))}{more}" if names else ""


def _unchecked_constraints(schema: schema_pb2.Schema, applies: Applies) -> dict[str, list[str]]:
    """Return each such constraint's name, with the features that have it."""
    unchecked: dict[str, list[str]] = {name: [] for name in _unknown_fields(schema)}
    for feature, name in _of_features(schema, schema.feature, schema.sparse_feature, applies):
        unchecked.setdefault(name, []).append(feature)
    return unchecked


def _of_features(
    schema: schema_pb2.Schema,
    features: Iterable[schema_pb2.Feature],
    sparse_features: Iterable[schema_pb2.SparseFeature],
    applies: Applies,
) -> Iterator[tuple[str, str]]:
    for feature in features:
        if feature.lifecycle_stage == schema_pb2.VALIDATION_DERIVED:
            yield feature.name, "VALIDATION_DERIVED"
        elif applies(feature):
            yield from ((feature.name, name) for name in _of_feature(feature, schema))
            struct = feature.struct_domain
            below = _of_features(schema, struct.feature, struct.sparse_feature, applies)
            yield from ((f"{feature.name}.{field}", name) for field, name in below)
    for sparse in filter(is_live, sparse_features):
        yield from ((sparse.name, f"sparse_feature.{name}") for name in _unknown_fields(sparse))


def _of_feature(feature: schema_pb2.Feature, schema: schema_pb2.Schema) -> Iterator[str]:
    yield from _unknown_fields(feature)
    kind, domain = resolved_domain(feature, schema)
    if kind in _SEMANTIC and not semantic_rules(feature):
        yield kind
    if kind == "natural_language_domain" and needs_vocabulary(feature):
        yield "natural_language_domain (its tokens need a vocabulary)"
    elif kind == "natural_language_domain" and not any(sequence_rules(feature)):
        yield kind
    names_no_value = kind == "bool_domain" and not (domain.true_value or domain.false_value)
    if names_no_value and feature.type == schema_pb2.BYTES:
        yield "bool_domain (it names no values)"
    lists_values = kind == "string_domain" and len(domain.value) > 0
    if feature.HasField("distribution_constraints") and not lists_values:
        yield "distribution_constraints"


def _unknown_fields(message: Message) -> Iterator[str]:
    known = _KNOWN[message.DESCRIPTOR.name].split()
    for field, value in message.ListFields():
        if field.name not in known:
            yield field.name
        elif isinstance(value, Message) and value.DESCRIPTOR.name in _KNOWN:
            yield from (f"{field.name}.{name}" for name in _unknown_fields(value))
