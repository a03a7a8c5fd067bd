"""Features as JSON, from which prepared data is read without its builder's code."""

from collections.abc import Mapping
from typing import Annotated

import msgspec
from msgspec import Meta

from tfxio_lite.datasets.features.audio import Audio
from tfxio_lite.datasets.features.connector import (
    Documentation,
    FeatureConnector,
    TensorInfo,
    shown_dtype,
)
from tfxio_lite.datasets.features.containers import FeaturesDict, Optional, Sequence, Wrapper
from tfxio_lite.datasets.features.image import Image
from tfxio_lite.datasets.features.labels import ClassLabel
from tfxio_lite.datasets.features.sequences import Dataset, TranslationVariableLanguages, Video
from tfxio_lite.datasets.features.tensors import Ragged, Scalar, Sparse, Tensor, Text
from tfxio_lite.typing import JsonObject, Nested
from tfxio_lite.versioned import to_document

_TENSORS: dict[str, type[Tensor | Ragged | Sparse]] = {
    "dense": Tensor,
    "ragged": Ragged,
    "sparse": Sparse,
}
# Subclasses come before their bases.
_CONTAINERS = (FeaturesDict, Dataset, Sequence, Optional)
_KNOWN = (*_CONTAINERS, Image, Audio, ClassLabel, Text, Scalar, Ragged, Sparse, Tensor)
_READING_METHODS = ("get_tensor_info", "get_serialized_info", "decode_example")


class _Role(msgspec.Struct, tag=lambda name: name.removesuffix("Role")): ...


class DatasetRole(_Role): ...


class VideoRole(_Role): ...


class TranslationsRole(_Role):
    languages: list[str] | None


class AudioRole(_Role):
    shape: tuple[int | None, ...]
    dtype: str
    sample_rate: int | None
    file_format: str | None


class _Stored(
    msgspec.Struct, kw_only=True, omit_defaults=True, tag=lambda name: name.removeprefix("Stored")
):
    doc: Annotated[
        tuple[str | None, ...],
        Meta(max_length=2, description="A description and a range of values."),
    ] = ()
    role: Annotated[
        DatasetRole | VideoRole | TranslationsRole | AudioRole | None,
        Meta(description="What a sequence or tensor stands for. Without it, it reads as stored."),
    ] = None


class StoredFeaturesDict(_Stored):
    features: "dict[str, StoredFeature]"


class StoredSequence(_Stored):
    feature: "StoredFeature"
    length: int | None


class StoredOptional(_Stored):
    feature: "StoredFeature"


class StoredClassLabel(_Stored):
    num_classes: int | None
    names: list[str] | None


class StoredTensor(_Stored):
    shape: tuple[int | None, ...]
    dtype: str


class StoredScalar(StoredTensor): ...


class StoredText(StoredTensor): ...


class StoredRagged(StoredTensor): ...


class StoredSparse(StoredTensor): ...


class StoredImage(StoredTensor):
    encoding_format: Annotated[str | None, Meta(description="png or jpeg, if it was chosen.")]


StoredFeature = (
    StoredFeaturesDict
    | StoredSequence
    | StoredOptional
    | StoredClassLabel
    | StoredTensor
    | StoredScalar
    | StoredText
    | StoredRagged
    | StoredSparse
    | StoredImage
)
_SHAPED: dict[type, type[StoredTensor]] = {
    Tensor: StoredTensor,
    Scalar: StoredScalar,
    Text: StoredText,
    Ragged: StoredRagged,
    Sparse: StoredSparse,
}


def known_class(feature: FeatureConnector) -> type | None:
    """Return the class of ours that reads as this feature does, if there is one."""
    for known in _KNOWN:
        if isinstance(feature, known):
            own = type(feature)
            is_same = all(getattr(own, name) is getattr(known, name) for name in _READING_METHODS)
            return known if is_same else None
    return None


def to_stored(feature: FeatureConnector) -> StoredFeature:
    """Describe a feature. One that decodes in its own way is described by what it stores."""
    known = known_class(feature)
    if known is None:
        return to_stored(_plain(feature.get_serialized_info()))
    doc = tuple(feature.doc) if any(feature.doc) else ()
    match feature:
        case FeaturesDict():
            items = {name: to_stored(item) for name, item in feature.items()}
            return StoredFeaturesDict(items, doc=doc)
        case Sequence():
            return StoredSequence(
                to_stored(feature.feature), feature._length, doc=doc, role=_role(feature)
            )
        case Optional():
            return StoredOptional(to_stored(feature.feature), doc=doc)
        case ClassLabel():
            names = None if feature._names is None else list(feature._names)
            return StoredClassLabel(feature.num_classes, names, doc=doc)
    shape, dtype = tuple(feature.shape), shown_dtype(feature.np_dtype)
    if isinstance(feature, Audio):
        role = AudioRole(shape, dtype, feature.sample_rate, feature.file_format)
        kept = feature.get_serialized_info()
        return StoredTensor(tuple(kept.shape), shown_dtype(kept.np_dtype), doc=doc, role=role)
    if isinstance(feature, Image):
        return StoredImage(shape, dtype, feature.encoding_format, doc=doc)
    return _SHAPED[known](shape, dtype, doc=doc)


def _role(sequence: Sequence) -> DatasetRole | VideoRole | TranslationsRole | None:
    if isinstance(sequence, TranslationVariableLanguages):
        return TranslationsRole(sequence.languages)
    if isinstance(sequence, Dataset):
        return DatasetRole()
    return VideoRole() if isinstance(sequence, Video) else None


def from_stored(stored: StoredFeature) -> FeatureConnector:
    """Reverse `to_stored`. The features' own errors tell what they cannot be."""
    doc = Documentation(*stored.doc)
    match stored:
        case StoredFeaturesDict(items):
            return FeaturesDict({name: from_stored(item) for name, item in items.items()}, doc=doc)
        case StoredSequence(feature, length, role=DatasetRole()):
            return Dataset(from_stored(feature), length, doc=doc)
        case StoredSequence(StoredImage(shape, dtype, encoding_format), length, role=VideoRole()):
            return Video((length, *shape), encoding_format or "png", dtype=dtype, doc=doc)
        case StoredSequence(role=TranslationsRole(languages)):
            return TranslationVariableLanguages(languages, doc=doc)
        case StoredTensor(role=AudioRole(shape, dtype, sample_rate, file_format)):
            return Audio(
                file_format=file_format,
                shape=shape,
                dtype=dtype,
                sample_rate=sample_rate,
                doc=doc,
                lazy_decode=not stored.shape,
            )
        case StoredSequence(feature, length):
            return Sequence(from_stored(feature), length, doc=doc)
        case StoredOptional(feature):
            return Optional(from_stored(feature), doc=doc)
        case StoredClassLabel(num_classes, names):
            label = ClassLabel(num_classes=num_classes, doc=doc)
            if names is not None:
                label.names = names
            return label
        case StoredImage(shape, dtype, encoding_format):
            return Image(shape=shape, dtype=dtype, encoding_format=encoding_format, doc=doc)
        case StoredText():
            return Text(doc=doc)
        case StoredScalar():
            return Scalar(stored.dtype, doc=doc)
        case StoredRagged():
            return Ragged(shape=stored.shape, dtype=stored.dtype, doc=doc)
        case StoredSparse():
            return Sparse(shape=stored.shape, dtype=stored.dtype, doc=doc)
    return Tensor(shape=stored.shape, dtype=stored.dtype, doc=doc)


def adopt(declared: FeatureConnector, stored: FeatureConnector) -> bool:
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
    return _meaning(to_document(to_stored(declared))) == _meaning(to_document(to_stored(stored)))


def _meaning(document: JsonObject) -> JsonObject:
    kept = {key: value for key, value in document.items() if key != "doc"}
    if "feature" in kept:
        kept["feature"] = _meaning(kept["feature"])
    if "features" in kept:
        kept["features"] = {name: _meaning(item) for name, item in kept["features"].items()}
    return kept


def _plain(stored: Nested[TensorInfo]) -> FeatureConnector:
    if isinstance(stored, Mapping):
        return FeaturesDict({name: _plain(item) for name, item in stored.items()})
    depth = stored.sequence_rank
    feature: FeatureConnector = _TENSORS[stored.kind](
        shape=stored.shape[depth:], dtype=stored.np_dtype
    )
    for axis in reversed(range(depth)):
        is_optional = stored.optional and axis == 0
        feature = Optional(feature) if is_optional else Sequence(feature, stored.shape[axis])
    return feature
