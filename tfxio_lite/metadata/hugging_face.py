"""What Hugging Face's features say of columns: class names, images, audio and arrays' shapes.

A feature is JSON. `{"_type": "List", "feature": ...}` and a list of one item are lists, a dict
without a `_type` is a struct, and the rest are leaves.
"""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec
import pyarrow as pa

from tfxio_lite.arrow.types import STAMP_KEY, list_levels, with_element
from tfxio_lite.metadata.meanings import Meaning, meaning_of, with_meaning
from tfxio_lite.typing import Json

if TYPE_CHECKING:
    import datasets

Features = Mapping[str, Json]

SCHEMA_KEY = b"huggingface"
_LISTS = ("List", "LargeList", "Sequence")
_MEDIA = {"Image": "image", "Audio": "audio"}
_CHANNELS = {"L": 1, "RGB": 3, "RGBA": 4}


def features_in(schema: pa.Schema) -> Features:
    """Return the features that Hugging Face noted in a file or table, if it noted any."""
    try:
        features = json.loads((schema.metadata or {})[SCHEMA_KEY])["info"]["features"]
    except (LookupError, TypeError, ValueError, RecursionError):
        return {}
    return features if isinstance(features, dict) else {}


def features_of(dataset: "datasets.Dataset | datasets.IterableDataset") -> Features:
    """Return the features of a dataset in this process. A streaming one may not know them."""
    features = dataset.features
    return json.loads(json.dumps(features.to_dict(), default=str)) if features else {}


def with_noted_meanings(schema: pa.Schema) -> pa.Schema:
    """Return the schema with the meanings of its own features. No type or tensor changes."""
    if not (features := features_in(schema)):
        return schema
    # A stamped column has been through a source, which may have changed it since the note.
    fields = [
        field if STAMP_KEY in (field.metadata or {}) else marked(field, features.get(field.name))
        for field in schema
    ]
    return pa.schema(fields, schema.metadata)


def kind_of(feature: Json) -> str | None:
    kind = feature.get("_type") if isinstance(feature, dict) else None
    return kind if isinstance(kind, str) else None


def item_of(feature: Json) -> Json:
    """Return the feature of a list's items, or None if this is no list."""
    if isinstance(feature, list):
        return feature[0] if feature else None
    return (
        feature.get("feature") if isinstance(feature, dict) and kind_of(feature) in _LISTS else None
    )


def element_of(feature: Json) -> Json:
    """Return the feature below all levels of lists."""
    while (item := item_of(feature)) is not None:
        feature = item
    return feature


def marked(field: pa.Field, feature: Json) -> pa.Field:
    """Return the field with a feature's meaning, as far as its type can have that meaning."""
    if not isinstance(feature := element_of(feature), dict):
        return field
    kind, element = kind_of(feature), list_levels(field.type)[1]
    is_struct = isinstance(element, pa.StructType)
    if kind is None and is_struct:
        children = [marked(child, feature.get(child.name)) for child in element]
        if all(
            new.equals(old, check_metadata=True) for new, old in zip(children, element, strict=True)
        ):
            return field
        return field.with_type(with_element(field.type, pa.struct(children)))
    if kind == "ClassLabel" and pa.types.is_integer(element):
        names = class_names_of(feature)
        return with_meaning(field, msgspec.structs.replace(meaning_of(field), class_names=names))
    if kind in _MEDIA and is_struct and element.get_field_index("bytes") >= 0:
        return with_meaning(field, _media_meaning(_MEDIA[kind], feature))
    return field


def _media_meaning(media: str, feature: Features) -> Meaning:
    def count(setting: str) -> int:
        value = feature.get(setting)
        return value if type(value) is int and value > 0 else 0

    if media == "image":
        return Meaning(media=media, channels=_CHANNELS.get(str(feature.get("mode")), 0))
    channels = count("num_channels") or int(feature.get("mono") is True)
    return Meaning(media=media, channels=channels, sample_rate=count("sampling_rate"))


def class_names_of(label: Features) -> tuple[str, ...]:
    names = label.get("names")
    return tuple(map(str, names)) if isinstance(names, list) else ()
