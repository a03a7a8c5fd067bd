"""TFDS's `features.json` as features.

It has had two forms. Today's is a protobuf as JSON, which leaves out whatever is zero and writes
64-bit numbers as text. The older one is `{"type": ..., "content": ...}`, with keys in snake case.
"""

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from tfxio_lite.datasets.features.audio import Audio
from tfxio_lite.datasets.features.connector import Documentation, FeatureConnector
from tfxio_lite.datasets.features.containers import (
    FeaturesDict,
    Optional,
    Sequence,
    Translation,
    Wrapper,
)
from tfxio_lite.datasets.features.image import Image
from tfxio_lite.datasets.features.labels import ClassLabel
from tfxio_lite.datasets.features.sequences import Dataset, TranslationVariableLanguages, Video
from tfxio_lite.datasets.features.tensors import BBoxFeature, Scalar, Tensor, Text
from tfxio_lite.datasets.tfds_folders import as_tfds_reads
from tfxio_lite.prepared.contract import Folder
from tfxio_lite.typing import JsonObject

if TYPE_CHECKING:
    from tfxio_lite.tensors.nesting import KeyPath

_TFDS_MODULE = "tensorflow_datasets.core.features."
# The class that each field of the protobuf describes. A user's subclass is stored in its base's.
_BASES = {
    "featuresDict": "FeaturesDict",
    "tensor": "Tensor",
    "classLabel": "ClassLabel",
    "image": "Image",
    "video": "Video",
    "audio": "Audio",
    "boundingBox": "BBoxFeature",
    "text": "Text",
    "translation": "Translation",
    "sequence": "Sequence",
}
_CLASSES = {*_BASES.values(), "Scalar", "LabeledImage", "Dataset", "TranslationVariableLanguages"}


class _Entry:
    """One feature's description, in either form.

    Attributes:
        kind: the class of TFDS that it is stored as, or None if only its own code can tell.
    """

    def __init__(self, document: JsonObject) -> None:
        base = None
        if "type" in document:
            self.class_name, content = document["type"], document["content"]
            self.is_protobuf = bool(document.get("proto_cls"))
        else:
            self.class_name = document["pythonClassName"]
            field = next((field for field in _BASES if field in document), None)
            content = (
                document["jsonFeature"].get("json", "{}") if field is None else document[field]
            )
            self.is_protobuf, base = field is not None, _BASES.get(field or "")
        self.content: JsonObject = json.loads(content) if isinstance(content, str) else content
        name = self.class_name.rpartition(".")[2]
        self.is_custom = not self.class_name.startswith(_TFDS_MODULE) or name not in _CLASSES
        self.kind: str | None = base if self.is_custom else name
        self.doc = Documentation(document.get("description"), document.get("valueRange"))
        snake_case = (re.sub("([A-Z])", r"_\1", key).lower() for key in self.content)
        self.fields: JsonObject = dict(zip(snake_case, self.content.values(), strict=True))

    @property
    def shape(self) -> tuple[int | None, ...]:
        stored = self.fields.get("shape") or []
        sizes = stored.get("dimensions", []) if isinstance(stored, dict) else stored
        return tuple(map(_size, sizes))

    @property
    def dtype(self) -> str:
        name = self.fields.get("dtype", "uint8")
        return "bool" if name == "bool_" else name

    @property
    def encoding(self) -> str:
        return self.fields.get("encoding", "none").lower()


def _size(stored: int | str | None) -> int | None:
    return None if stored is None or int(stored) == -1 else int(stored)


class FeatureReader:
    """Reads one dataset's features, and notes what they alone do not say.

    Attributes:
        encodings: "bytes" or "zlib", for each tensor that is stored as one string.
        missing_code: what became of each feature whose class is a user's own.
    """

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.encodings: dict[KeyPath, str] = {}
        self.missing_code: list[str] = []

    def read(
        self,
        document: JsonObject,
        declared: FeatureConnector | None,
        path: tuple[str, ...] = (),
        in_sequence: bool = False,
    ) -> FeatureConnector | None:
        """Return a feature, or None if it must be left out. `declared` is a builder's own."""
        entry = _Entry(document)
        if entry.kind is None or entry.fields.get("use_encoder"):
            found = None
        elif entry.kind == "FeaturesDict":
            found = self._dict(entry, declared, path, in_sequence)
        elif entry.kind in ("Sequence", "Dataset"):
            found = self._sequence(entry, declared, path)
        else:
            found = self._leaf(entry, declared, path, in_sequence)
        if entry.is_custom or entry.fields.get("use_encoder"):
            if declared is not None:
                return declared
            outcome = "left out" if found is None else f"read as the {entry.kind} that it stores"
            self.missing_code.append(f"{'/'.join(path)!r} ({entry.class_name}) is {outcome}")
        if found is not None:
            found._doc = entry.doc
        return found

    def _dict(
        self,
        entry: _Entry,
        declared: FeatureConnector | None,
        path: tuple[str, ...],
        in_sequence: bool,
    ) -> FeatureConnector | None:
        stored = entry.content.get("features", {}) if entry.is_protobuf else entry.content
        own: Mapping[str, FeatureConnector] = {}
        if isinstance(declared, FeaturesDict):
            own = dict(declared.items())
        read = {
            name: self.read(item, own.get(name), (*path, name), in_sequence)
            for name, item in stored.items()
        }
        kept = {name: feature for name, feature in read.items() if feature is not None}
        return FeaturesDict(kept) if kept else None

    def _sequence(
        self, entry: _Entry, declared: FeatureConnector | None, path: tuple[str, ...]
    ) -> FeatureConnector | None:
        own = declared.feature if isinstance(declared, Wrapper) else None
        is_dataset = entry.kind == "Dataset"
        item = self.read(entry.content["feature"], own, path, in_sequence=True)
        if item is None:
            return None
        return (Dataset if is_dataset else Sequence)(item, _size(entry.fields.get("length", 0)))

    def _leaf(
        self,
        entry: _Entry,
        declared: FeatureConnector | None,
        path: tuple[str, ...],
        in_sequence: bool,
    ) -> FeatureConnector:
        feature = self._plain_leaf(entry, path)
        if entry.encoding != "none" and not entry.fields.get("lazy_decode"):
            self.encodings[path] = entry.encoding
        if in_sequence:  # TFDS cannot write an absent value there.
            if type(feature) is Tensor and None in feature.shape:
                return as_tfds_reads.Tensor(shape=entry.shape, dtype=entry.dtype)
            return feature
        # TFDS does not record that a Text is optional, so only a builder can tell.
        is_optional = entry.fields.get("optional") or isinstance(declared, Optional)
        return as_tfds_reads.Optional(feature) if is_optional else feature

    def _plain_leaf(self, entry: _Entry, path: tuple[str, ...]) -> FeatureConnector:
        get, shape, dtype = entry.fields.get, entry.shape, entry.dtype
        match entry.kind:
            case "Scalar":
                return Scalar(dtype)
            case "Text":
                return Text()
            case "BBoxFeature":
                return BBoxFeature()
            case "ClassLabel":
                return self._label(get("num_classes"), path)
            case "Image":
                return Image(
                    shape=shape,
                    dtype=dtype,
                    encoding_format=get("encoding_format") or None,
                    use_colormap=bool(get("use_colormap")),
                )
            case "LabeledImage":
                count = get("label", {}).get("numClasses") if entry.is_protobuf else get("labels")
                label = self._label(count, path)
                return as_tfds_reads.LabeledImage(label, shape, dtype, get("encoding_format"))
            case "Video":
                options, is_mask = get("ffmpeg_extra_args", ()), bool(get("use_colormap"))
                return Video(shape, get("encoding_format") or "png", options, is_mask, dtype)
            case "Audio":
                return Audio(
                    file_format=get("file_format") or None,
                    shape=shape,
                    dtype=dtype,
                    sample_rate=int(get("sample_rate") or 0) or None,
                    lazy_decode=bool(get("lazy_decode")),
                )
            case "Translation" if not get("variable_languages_per_example"):
                return Translation(get("languages", ()))
            case "Translation" | "TranslationVariableLanguages":
                return TranslationVariableLanguages(get("languages"))
        return Tensor(shape=shape, dtype=dtype, encoding=entry.encoding)

    def _label(self, count: int | str | None, path: tuple[str, ...]) -> ClassLabel:
        name = "-".join(step.replace("/", ".") for step in path) + ".labels.txt"
        label = ClassLabel(num_classes=int(count) if count else None)
        if name in self._folder.files:
            label.names = ClassLabel(names_file=(self._folder.location / name).uri).names
        return label
