"""Features as JSON, from which prepared data is read without its builder's code."""

from typing import Any

from tfxio_lite.datasets.features.connector import (
    Documentation,
    FeatureConnector,
    TensorInfo,
    shown_dtype,
)
from tfxio_lite.datasets.features.containers import FeaturesDict, Optional, Sequence, Wrapper
from tfxio_lite.datasets.features.image import Image
from tfxio_lite.datasets.features.labels import ClassLabel
from tfxio_lite.datasets.features.tensors import Ragged, Scalar, Sparse, Tensor, Text
from tfxio_lite.storage.documents.parsing import names, typed

_TENSORS: dict[str, Any] = {"dense": Tensor, "ragged": Ragged, "sparse": Sparse}
_SHAPED = {kind.__name__: kind for kind in _TENSORS.values()}
# Subclasses come before their bases.
_KNOWN = (FeaturesDict, Sequence, Optional, Image, ClassLabel, Text, Scalar, Ragged, Sparse, Tensor)
_READING_METHODS = ("get_tensor_info", "get_serialized_info", "decode_example")


def known_class(feature: FeatureConnector) -> type | None:
    """Return the class of ours that reads as this feature does, if there is one."""
    for known in _KNOWN:
        if isinstance(feature, known):
            own = type(feature)
            is_same = all(getattr(own, name) is getattr(known, name) for name in _READING_METHODS)
            return known if is_same else None
    return None


def to_json(feature: Any) -> dict[str, Any]:
    """Describe a feature. One that decodes in its own way is described by what it stores."""
    known = known_class(feature)
    if known is None:
        return to_json(_plain(feature.get_serialized_info()))
    document: dict[str, Any] = {"type": known.__name__}
    if known is FeaturesDict:
        document["features"] = {name: to_json(item) for name, item in feature.items()}
    elif issubclass(known, Wrapper):
        document["feature"] = to_json(feature.feature)
        document |= {"length": feature._length} if known is Sequence else {}
    elif known is ClassLabel:
        document |= {"num_classes": feature.num_classes, "names": feature._names}
    else:
        document |= {"shape": list(feature.shape), "dtype": shown_dtype(feature.np_dtype)}
        document |= {"encoding_format": feature.encoding_format} if known is Image else {}
    return document | ({"doc": list(feature.doc)} if any(feature.doc) else {})


def from_json(document: Any) -> Any:
    """Reverse `to_json`. A malformed document raises a ValueError, TypeError or LookupError."""
    kind = typed(typed(document, dict)["type"], str)
    notes = typed(document.get("doc", []), list)
    doc = Documentation(*(note if note is None else typed(note, str) for note in notes))
    if kind == "FeaturesDict":
        items = typed(document["features"], dict).items()
        return FeaturesDict({name: from_json(item) for name, item in items}, doc=doc)
    if kind == "Sequence":
        return Sequence(from_json(document["feature"]), document["length"], doc=doc)
    if kind == "Optional":
        return Optional(from_json(document["feature"]), doc=doc)
    if kind == "ClassLabel":
        label = ClassLabel(num_classes=document["num_classes"], doc=doc)
        if document["names"] is not None:
            label.names = names(document["names"])
        return label
    shape, dtype = typed(document["shape"], list), typed(document["dtype"], str)
    if kind == "Image":
        return Image(shape=shape, dtype=dtype, encoding_format=document["encoding_format"], doc=doc)
    if kind in ("Text", "Scalar"):
        return Text(doc=doc) if kind == "Text" else Scalar(dtype, doc=doc)
    return _SHAPED[kind](shape=shape, dtype=dtype, doc=doc)


def adopt(declared: Any, stored: Any) -> bool:
    """Give declared labels the classes that a build found. Return whether all else agrees."""
    if isinstance(declared, ClassLabel) and isinstance(stored, ClassLabel):
        if declared._names is None and declared.num_classes in (None, stored.num_classes):
            vars(declared).update(_num_classes=stored.num_classes, _names=stored._names)
            declared._numbers = stored._numbers
    elif isinstance(declared, FeaturesDict) and isinstance(stored, FeaturesDict):
        for name in declared.keys() & stored.keys():
            adopt(declared[name], stored[name])
    elif isinstance(declared, Wrapper) and isinstance(stored, Wrapper):
        adopt(declared.feature, stored.feature)
    return _meaning(to_json(declared)) == _meaning(to_json(stored))


def _meaning(document: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in document.items() if key != "doc"}
    if "feature" in kept:
        kept["feature"] = _meaning(kept["feature"])
    if "features" in kept:
        kept["features"] = {name: _meaning(item) for name, item in kept["features"].items()}
    return kept


def _plain(stored: TensorInfo | dict[str, Any]) -> FeatureConnector:
    if isinstance(stored, dict):
        return FeaturesDict({name: _plain(item) for name, item in stored.items()})
    depth = stored.sequence_rank
    feature = _TENSORS[stored.kind](shape=stored.shape[depth:], dtype=stored.np_dtype)
    for axis in reversed(range(depth)):
        is_optional = stored.optional and axis == 0
        feature = Optional(feature) if is_optional else Sequence(feature, stored.shape[axis])
    return feature
