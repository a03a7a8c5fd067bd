"""TFDS's `dataset_info.json`, with the files beside it, as the info of a prepared dataset."""

import base64
import posixpath
import re

import msgspec
from google.protobuf import json_format  # type: ignore[import-untyped]

from tfxio_lite.datasets.features.connector import FeatureConnector
from tfxio_lite.datasets.info.splits import DatasetFeatureStatistics, Size, SplitDict, SplitInfo
from tfxio_lite.datasets.info.stored import INFO_NAME, Keys, StoredInfo, require_named
from tfxio_lite.datasets.info.versions import Version
from tfxio_lite.datasets.tfds_folders.features import FeatureReader
from tfxio_lite.datasets.tfds_folders.files import TfdsFiles
from tfxio_lite.errors import ArgumentError, UnsupportedError
from tfxio_lite.prepared.contract import Folder
from tfxio_lite.storage.documents import parsing
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.typing import JsonObject
from tfxio_lite.versioned import Count

_FEATURES_NAME, _METADATA_NAME = "features.json", "metadata.json"
_LEAST_DIGITS = 5


class _Split(msgspec.Struct, rename="camel"):
    name: str
    shard_lengths: list[Count] = []
    num_bytes: Count = 0
    filepath_template: str = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
    statistics: JsonObject = {}


class _Info(msgspec.Struct, rename="camel"):
    name: str
    version: str
    splits: list[_Split] = []
    file_format: str = "tfrecord"
    features: JsonObject | None = None
    config_name: str | None = None
    config_description: str | None = None
    description: str = ""
    citation: str = ""
    location: dict[str, list[str]] = {}
    redistribution_info: dict[str, str] = {}
    release_notes: dict[str, str] = {}
    supervised_keys: JsonObject | None = None
    disable_shuffling: bool = False
    download_size: Count = 0


def read_info(location: Location, declared: FeatureConnector | None) -> StoredInfo:
    """Return what TFDS prepared in a version's folder. `declared` are a builder's features."""
    folder = Folder(location)
    with parsing.parsing(location / INFO_NAME, "its content"):
        info = msgspec.convert(folder.read_json(INFO_NAME), _Info, strict=False)
        splits = SplitDict(_split_info(split, info, location) for split in info.splits)
        keys = _supervised_keys(info.supervised_keys)
    reader = FeatureReader(folder)
    metadata = None
    if _METADATA_NAME in folder.files:
        text = msgspec.json.encode(folder.read_json(_METADATA_NAME))
        metadata = {_METADATA_NAME: base64.b64encode(text).decode()}
    features = require_named(_features(folder, info, reader, declared))
    sizes = _shard_sizes(folder, splits)
    return StoredInfo(
        name=info.name,
        version=Version(info.version),
        config_name=info.config_name,
        config_description=info.config_description,
        default_config_name=None,
        description=info.description,
        homepage=next(iter(info.location.get("urls", [])), ""),
        citation=info.citation,
        license=info.redistribution_info.get("license", ""),
        release_notes=info.release_notes,
        supervised_keys=keys,
        disable_shuffling=info.disable_shuffling,
        download_size=info.download_size,
        features=features,
        metadata=metadata,
        splits=splits,
        tfds_files=TfdsFiles(
            location, info.file_format, sizes, reader.encodings, reader.missing_code
        ),
    )


def default_config_name(dataset: Location) -> str | None:
    """Return what TFDS noted in the folder that holds a dataset's configs."""
    notes = Folder(dataset / ".config")
    if _METADATA_NAME not in notes.files:
        return None
    return notes.read_json(_METADATA_NAME).get("default_config_name")


def _features(
    folder: Folder, info: _Info, reader: FeatureReader, declared: FeatureConnector | None
) -> FeatureConnector | None:
    document = info.features
    if _FEATURES_NAME in folder.files:
        document = folder.read_json(_FEATURES_NAME)
    features = declared
    if document is not None:
        with parsing.parsing(folder.location / _FEATURES_NAME, "its content"):
            try:
                features = reader.read(document, declared)
            except (ArgumentError, AttributeError) as error:
                raise ValueError(str(error)) from None
    if features is None:
        raise UnsupportedError(
            f"{folder} was prepared by TFDS, but has no {_FEATURES_NAME} that can be read without "
            "its builder. Restore that file, or import the builder and use load()."
        )
    return features


def _shard_sizes(folder: Folder, splits: SplitDict) -> dict[str, int]:
    parents = {posixpath.dirname(name) for split in splits.values() for name in split.filenames}
    return {
        posixpath.join(parent, name): size
        for parent in parents
        for name, size in (folder / parent if parent else folder).files.items()
    }


def _split_info(split: _Split, info: _Info, folder: Location) -> SplitInfo:
    count = len(split.shard_lengths)
    digits = max(len(str(count)), _LEAST_DIGITS)

    def file_name(index: int) -> str:
        values = {
            "DATASET": info.name,
            "SPLIT": split.name,
            "FILEFORMAT": info.file_format,
            "SHARD_INDEX": f"{index:0{digits}}",
            "NUM_SHARDS": f"{count:0{digits}}",
            "SHARD_X_OF_Y": f"{index:0{digits}}-of-{count:0{digits}}",
        }
        name = re.sub(r"\{(\w+)\}", lambda found: values[found[1]], split.filepath_template)
        if name.startswith("/") or ".." in name.split("/"):
            raise ValueError(f"the shards of {split.name!r:.60} lie outside its folder")
        return name

    statistics = DatasetFeatureStatistics()
    try:
        json_format.ParseDict(split.statistics, statistics, ignore_unknown_fields=True)
    except json_format.ParseError as error:
        raise ValueError(str(error)) from None
    if not count and (split.num_bytes or statistics.num_examples):
        raise ValueError(f"the split {split.name!r:.60} has no shardLengths")
    names = [file_name(index) for index in range(count)]
    size = Size(split.num_bytes)
    return SplitInfo(split.name, split.shard_lengths, size, statistics, names, folder.uri)


def _supervised_keys(stored: JsonObject | None) -> Keys:
    if not stored:
        return None
    if "input" in stored:
        return stored["input"], stored["output"]
    if "tuple" in stored:
        return tuple(map(_supervised_keys, stored["tuple"].get("items", [])))
    if "dict" in stored:
        return {key: _supervised_keys(item) for key, item in stored["dict"].get("dict", {}).items()}
    return stored["featureKey"]
