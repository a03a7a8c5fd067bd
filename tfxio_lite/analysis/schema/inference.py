"""The TFMD Schema that a source's data keeps to."""

import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.analysis.statistics.accumulators import StatisticsAccumulator
from tfxio_lite.analysis.statistics.summaries import FeatureView
from tfxio_lite.arrow.types import STAMP_KEY, list_levels
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.metadata.representations import Representation
from tfxio_lite.metadata.tfmd_schema import column_type, inferred_representations
from tfxio_lite.sources.source import Source

_TYPES = {"INT": schema_pb2.INT, "FLOAT": schema_pb2.FLOAT}


def source_schema(source: Source, progress: bool | None) -> schema_pb2.Schema:
    """Return a feature for each column, and representations unless the features imply them."""
    # Without the tensors' descriptions, each index and shape column has statistics of its own.
    accumulator = StatisticsAccumulator(pa.schema(f.remove_metadata() for f in source.schema))
    for batch in source.scan(progress, "Inferring"):
        accumulator.add(batch)
    schema, features = schema_pb2.Schema(), {}
    statistics = accumulator.result()
    if not statistics.num_examples:
        schema.dataset_constraints.min_examples_count = 0  # Else no rows would be an anomaly.
    for view in map(FeatureView, statistics.features):
        if view.type == "STRUCT":
            continue  # It is added with its first field.
        features[view.path] = feature = _new_feature(schema, view.path)
        _describe_values(feature, view)
        if len(view.path) == 1:
            _describe_rows(feature, view)
    own, representations = source.representations(), {}
    for name, layout in source.layouts.items():
        feature = features.get(layout.values)
        representations[name] = _fitted(own[name], layout, feature, source)
        parts = [layout.values[0]] if layout.spec.dtype.kind == "c" else []
        if layout.shape_column is not None and not representations[name].HasField("ragged_tensor"):
            parts.append(layout.shape_column)
        for part in (each for each in schema.feature if each.name in parts) if parts else ():
            # It is read all the same. Live, it would also become a tensor of its own.
            part.lifecycle_stage = schema_pb2.DEBUG_ONLY
        for column, size in zip(layout.indices, layout.spec.shape[1:], strict=False):
            if size:
                features[(column,)].int_domain.min = 0
                features[(column,)].int_domain.max = size - 1
    _add_representations(schema, representations)
    return schema


def _new_feature(schema: schema_pb2.Schema, path: tuple[str, ...]) -> schema_pb2.Feature:
    """Add a leaf. The fields of one struct come one after another."""
    siblings = schema.feature
    for step in path[:-1]:
        if not siblings or siblings[-1].name != step:
            siblings.add(name=step, type=schema_pb2.STRUCT)
        siblings = siblings[-1].struct_domain.feature
    return siblings.add(name=path[-1])


def _describe_values(feature: schema_pb2.Feature, view: FeatureView) -> None:
    feature.type = _TYPES.get(view.type, schema_pb2.BYTES)
    if view.type == "STRING" and view.has_all_values:
        feature.string_domain.value.extend(sorted(value for value, _ in view.top_values))


def _describe_rows(feature: schema_pb2.Feature, view: FeatureView) -> None:
    common = view.common
    feature.presence.min_count = min(common.num_non_missing, 1)
    if not common.num_non_missing:
        return
    if not common.num_missing:
        feature.presence.min_fraction = 1
    if len(view.levels) == 1:
        counts = [feature.value_count]
    else:
        counts = [feature.value_counts.value_count.add() for _ in view.levels]
    for count, level in zip(counts, view.levels, strict=True):
        if level.min_num_values == level.max_num_values > 0:
            count.min = count.max = level.min_num_values
        elif level.min_num_values:
            count.min = 1


def _fitted(
    representation: Representation, layout: Layout, feature: schema_pb2.Feature, source: Source
) -> Representation:
    """Give a dense tensor's feature its shape, and return how the tensor is read."""
    if feature is None or len(layout.values) > 1:
        return representation
    field = source.format.schema.field(layout.values[0])
    if layout.shape_column is not None and layout.kind == "dense":
        # Only the column's own description says where the shape is, and retyping drops that.
        is_kept = field.type in (column_type(feature), pa.large_list(pa.float64()))
        flat = Representation(ragged_tensor={"feature_path": {"step": layout.values}})
        return representation if is_kept else flat
    if feature.presence.min_fraction < 1:
        return representation
    is_guess = layout.name not in source.declared and STAMP_KEY not in (field.metadata or {})
    size = feature.value_count.max
    if is_guess and layout.kind in ("ragged", "varlen") and size:
        is_scalar = size == 1 and (layout.kind == "varlen" or not list_levels(field.type)[0])
        shape = {} if is_scalar else {"dim": [{"size": size}]}
        representation = Representation(dense_tensor={"column_name": field.name, "shape": shape})
    dense = representation.dense_tensor
    if representation.HasField("dense_tensor"):
        has_any_count = size or feature.HasField("value_counts")
        if has_any_count or 0 in layout.spec.shape:
            feature.shape.CopyFrom(dense.shape)
            feature.shape.SetInParent()
    return representation


def _add_representations(schema: schema_pb2.Schema, wanted: dict[str, Representation]) -> None:
    if any(each.HasField("ragged_tensor") for each in wanted.values()):
        schema.represent_variable_length_as_ragged = True
    if _comparable(inferred_representations(schema)) != _comparable(wanted):
        group = schema.tensor_representation_group[""].tensor_representation
        for name, representation in wanted.items():
            group[name].CopyFrom(representation)


def _comparable(representations: dict[str, Representation]) -> dict[str, Representation]:
    """Spell out the defaults that one representation states and an equal one leaves out."""
    copies = {
        name: Representation.FromString(r.SerializeToString())
        for name, r in representations.items()
    }
    for each in copies.values():
        if each.HasField("dense_tensor"):
            each.dense_tensor.shape.SetInParent()
        if each.HasField("ragged_tensor") and not each.ragged_tensor.row_partition_dtype:
            each.ragged_tensor.row_partition_dtype = Representation.INT64
    return copies
