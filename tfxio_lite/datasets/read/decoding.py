"""Plan how one example's stored tensors are decoded, through any dicts and sequences."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tfxio_lite.datasets.decode import Decoder, SkipDecoding
from tfxio_lite.datasets.features.connector import (
    FeatureConnector,
    TensorInfo,
    map_leaves,
)
from tfxio_lite.datasets.features.containers import FeaturesDict, Wrapper
from tfxio_lite.datasets.features.sequences import Dataset
from tfxio_lite.errors import ArgumentError, unknown_name
from tfxio_lite.typing import Batch, Nested, Tensor

Decode = Callable[[Any], Any]


def plan_decoding(
    feature: FeatureConnector, decoders: Nested[Decoder] | None, depth: int = 0
) -> Decode | None:
    """Return the function that decodes a feature inside `depth` sequences, or None for no work."""
    if isinstance(decoders, SkipDecoding):
        return None
    is_own = feature._needs_decoding()
    if isinstance(feature, Dataset) and not is_own and not isinstance(decoders, Decoder):
        return _plan_dataset(feature, decoders, depth)
    if isinstance(feature, Wrapper) and not isinstance(feature, Dataset) and not is_own:
        return plan_decoding(feature.feature, decoders, depth + 1)
    if isinstance(decoders, Decoder):
        decoder = copy.copy(decoders)  # One object may serve several features.
        decoder.setup(feature=feature)
        decode: Decode = decoder.decode_example
    elif isinstance(feature, FeaturesDict) and not is_own and isinstance(decoders, Mapping | None):
        return _plan_dict(feature, decoders or {}, depth)
    elif decoders is not None:
        raise ArgumentError(
            "decoders is a dict like the features, with a decode.Decoder for some of them, but "
            f"has {decoders!r:.60} for {feature!r:.60}."
        )
    elif is_own:
        decode = feature.decode_example
    else:
        return None
    return functools.partial(_each_item, decode, depth) if depth else decode


def _plan_dict(
    features: FeaturesDict, decoders: Mapping[str, Nested[Decoder]], depth: int
) -> Decode | None:
    if unknown := decoders.keys() - features.keys():
        raise unknown_name("feature in `decoders`", min(unknown, key=str), features)
    plans = {
        name: plan_decoding(item, decoders.get(name), depth) for name, item in features.items()
    }
    work = {name: plan for name, plan in plans.items() if plan is not None}

    def decode(stored: Batch) -> Batch:
        return {name: work[name](item) if name in work else item for name, item in stored.items()}

    return decode if work else None


def _plan_dataset(dataset: Dataset, decoders: Nested[Decoder] | None, depth: int) -> Decode:
    if depth:
        raise ArgumentError(
            "A Dataset inside a Sequence or an Optional cannot be a tensor. Make the outer one a "
            "Dataset too, or read it with decode.SkipDecoding()."
        )
    decode, infos = plan_decoding(dataset.feature, decoders), dataset.feature.get_serialized_info()

    def declared(item: tf.Tensor | tf.RaggedTensor, info: TensorInfo) -> Tensor:
        return item if info._reads_as_ragged else tf.ensure_shape(_dense(item), info.shape)

    @tf.autograph.experimental.do_not_convert
    def decode_item(stored: Nested[Tensor]) -> Nested[Tensor]:
        item = map_leaves(declared, stored, infos)
        return item if decode is None else decode(item)

    return lambda stored: tf.data.Dataset.from_tensor_slices(stored).map(decode_item)


def _each_item(decode: Decode, depth: int, stored: Nested[Tensor]) -> Nested[Tensor]:
    """Decode the items below `depth` sequences. Within an example, they must come out alike."""
    if depth > 1:
        outer = tf.nest.flatten(stored)[0]
        inner = _each_item(decode, depth - 1, map_leaves(lambda each: each.values, stored))
        return tf.nest.map_structure(outer.with_values, inner)
    specs = map_leaves(_item_spec, stored)
    output = tf.function(decode, autograph=False).get_concrete_function(specs).structured_outputs
    signature = tf.nest.map_structure(tf.type_spec_from_value, output)

    def no_items() -> Nested[Tensor]:
        return tf.nest.map_structure(empty_batch, signature)

    def items() -> Nested[Tensor]:
        return tf.map_fn(
            lambda item: decode(map_leaves(_dense, item)), stored, fn_output_signature=signature
        )

    first = tf.nest.flatten(stored)[0]
    count = first.nrows() if isinstance(first, tf.RaggedTensor) else tf.shape(first)[0]
    # With no item, map_fn cannot tell the sizes that the signature leaves open.
    decoded = tf.cond(count > 0, items, no_items)
    return tf.nest.map_structure(
        lambda each, spec: tf.ensure_shape(each, [first.shape[0], *spec.shape]), decoded, signature
    )


def _item_spec(sequence: tf.Tensor | tf.RaggedTensor) -> tf.TensorSpec:
    return tf.TensorSpec(sequence.shape[1:], sequence.dtype)


def _dense(item: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
    return item.to_tensor() if isinstance(item, tf.RaggedTensor) else item


def empty_batch(row: tf.TensorSpec) -> tf.Tensor:
    return tf.zeros([0, *(size or 0 for size in row.shape)], row.dtype)
