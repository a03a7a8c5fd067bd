"""`dataset_info.json`, which says what a prepared dataset consists of. Writing it is the commit."""

import base64
import dataclasses
import json
from typing import Any

from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from tfxio_lite.datasets.features.containers import FeaturesDict
from tfxio_lite.datasets.features.documents import from_json, to_json
from tfxio_lite.datasets.info.metadata import MetadataDict, load_files
from tfxio_lite.datasets.info.split_expressions import SPLIT_NAME, Split
from tfxio_lite.datasets.info.splits import DatasetFeatureStatistics, Size, SplitDict, SplitInfo
from tfxio_lite.datasets.info.versions import Version
from tfxio_lite.errors import ArgumentError, Error, LimitError, NotFoundError, UnsupportedError
from tfxio_lite.limits import MAX_MANIFEST_BYTES
from tfxio_lite.storage.documents import parsing
from tfxio_lite.storage.documents.manifest import write_id_of
from tfxio_lite.storage.documents.parsing import FORMAT_VERSION, checksum_of, count, typed
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.storage.staging import STAGING_NAME
from tfxio_lite.writing.targets import INFO_NAME as INFO_NAME

_TEXTS = ("name", "description", "homepage", "citation", "license")
_OPTIONAL_TEXTS = ("config_name", "config_description", "default_config_name")


@dataclasses.dataclass(frozen=True)
class StoredInfo:
    """The content of the file.

    Attributes:
        metadata: the files that the builder's metadata saved, in base64.
        staged_in: the subfolder that holds the splits while they replace those of an older build.
        config_settings: digests of the config's settings. The first release stored none.
    """

    name: str
    version: Version
    config_name: str | None
    config_description: str | None
    default_config_name: str | None
    description: str
    homepage: str
    citation: str
    license: str
    release_notes: dict[str, str]
    supervised_keys: Any
    disable_shuffling: bool
    download_size: int
    features: Any
    metadata: dict[str, str] | None
    splits: SplitDict
    staged_in: str | None = None
    config_settings: dict[str, list[str]] | None = None

    def splits_root(self, folder: Location) -> Location:
        return folder / self.staged_in if self.staged_in else folder

    def at(self, folder: Location) -> "StoredInfo":
        """Return this with the paths that its splits have in a version's folder."""
        root = self.splits_root(folder)
        placed = (split.replace(path=(root / name).uri) for name, split in self.splits.items())
        return dataclasses.replace(self, splits=SplitDict(placed))

    def to_text(self) -> str:
        document = {"format_version": FORMAT_VERSION, **vars(self)} | {
            "version": str(self.version),
            "supervised_keys": keys_to_json(self.supervised_keys),
            "features": to_json(self.features),
            "splits": [_split_to_json(split) for split in self.splits.values()],
        }
        if self.config_settings is None:
            del document["config_settings"]
        return json.dumps(document | {"checksum": checksum_of(document)}, indent=1) + "\n"


def find_info(folder: Location) -> StoredInfo | None:
    """Return what is prepared in a version's folder, or None if nothing is."""
    location = folder / INFO_NAME
    found = location.info()
    if not found.is_file:
        return None
    if found.size > MAX_MANIFEST_BYTES:
        raise _too_large(location)
    try:
        return parse_info(location.read_bytes(), location).at(folder)
    except NotFoundError:
        return None


def info_to_bytes(info: StoredInfo, folder: Location) -> bytes:
    """Return the content of the file in a version's folder."""
    data = info.to_text().encode()
    if len(data) > MAX_MANIFEST_BYTES:
        raise _too_large(folder / INFO_NAME)
    return data


def _too_large(location: Location) -> LimitError:
    return LimitError(
        f"it is past the limit of {MAX_MANIFEST_BYTES:,} bytes.", origin=str(location)
    )


def parse_info(data: bytes, location: Location) -> StoredInfo:
    with parsing.parsing(location, "its content"):
        document = typed(json.loads(data), dict)
        if "format_version" not in document and "checksum" not in document and "name" in document:
            raise UnsupportedError(
                f"{location.parent} was prepared by TFDS, whose files tfxio_lite neither loads nor "
                "replaces. Choose another data_dir."
            )
        parsing.require_intact(location, document)
        try:
            return _from_document(document)
        except (Error, DecodeError) as error:
            raise ValueError(str(error)) from None


def _from_document(document: dict[str, Any]) -> StoredInfo:
    texts: dict[str, Any] = {key: typed(document[key], str) for key in _TEXTS}
    for key in (*_OPTIONAL_TEXTS, "staged_in"):
        texts[key] = None if document[key] is None else typed(document[key], str)
    if texts["staged_in"] is not None and not STAGING_NAME.fullmatch(texts["staged_in"]):
        raise ValueError("its splits lie outside its folder")
    splits = [_parse_split(entry) for entry in typed(document["splits"], list)]
    if len(SplitDict(splits)) < len(splits) or not splits:
        raise ValueError("its splits are missing or repeated")
    if (metadata := document["metadata"]) is not None:
        load_files(MetadataDict(), typed(metadata, dict))
    if (settings := document.get("config_settings")) is not None:
        settings = {key: list(parsing.names(each)) for key, each in typed(settings, dict).items()}
    notes = typed(document["release_notes"], dict)
    return StoredInfo(
        **texts,
        version=Version(document["version"]),
        release_notes={version: typed(note, str) for version, note in notes.items()},
        supervised_keys=_keys_from_json(document["supervised_keys"]),
        disable_shuffling=typed(document["disable_shuffling"], bool),
        download_size=count(document["download_size"]),
        features=require_named(from_json(document["features"])),
        metadata=metadata,
        splits=SplitDict(splits),
        config_settings=settings,
    )


def require_named(features: Any) -> Any:
    if features is None or not isinstance(features.get_serialized_info(), dict):
        raise ArgumentError(
            f"A dataset's features need names, but are {features!r}. Pass DatasetInfo a "
            f"{FeaturesDict.__name__}."
        )
    return features


def checked_split_name(name: Any) -> str:
    if isinstance(name, str) and name.lower() == Split.ALL:
        raise ArgumentError(
            "'all' is a special split name: it stands for all splits together. Choose another."
        )
    if not isinstance(name, str) or not SPLIT_NAME.fullmatch(name) or name.startswith("_"):
        raise ArgumentError(
            f"{name!r:.60} cannot name a split. Use letters, digits, - and _, with no _ in front."
        )
    return str(name)


def _split_to_json(split: SplitInfo) -> dict[str, Any]:
    return {
        "name": split.name,
        "num_examples": split.num_examples,
        "num_bytes": int(split.num_bytes),
        "fingerprint": split.fingerprint,
        "shards": dict(zip(split.filenames, split.shard_lengths, strict=True)),
        "statistics": base64.b64encode(split.statistics.SerializeToString()).decode(),
    }


def _parse_split(entry: Any) -> SplitInfo:
    shards = typed(typed(entry, dict)["shards"], dict)
    statistics = base64.b64decode(typed(entry["statistics"], str), validate=True)
    names = sorted(shards)  # Shards' names sort as their rows do, and JSON's keys have no order.
    split = SplitInfo(
        checked_split_name(entry["name"]),
        [count(shards[name]) for name in names],
        Size(count(entry["num_bytes"])),
        DatasetFeatureStatistics.FromString(statistics),
        names,
        fingerprint=typed(entry["fingerprint"], str),
    )
    if not all(map(write_id_of, shards)) or split.num_examples != count(entry["num_examples"]):
        raise ValueError(f"the shards of {split.name!r} are not what a build writes")
    return split


def keys_to_json(keys: Any) -> Any:
    if keys is None or isinstance(keys, str):
        return keys
    if isinstance(keys, dict) and all(isinstance(name, str) for name in keys):
        return {name: keys_to_json(item) for name, item in keys.items()}
    if isinstance(keys, (tuple, list)):
        return [keys_to_json(item) for item in keys]
    raise ArgumentError(f"supervised_keys holds feature names, tuples and dicts, not {keys!r:.60}.")


def _keys_from_json(keys: Any) -> Any:
    if isinstance(keys, dict):
        return {name: _keys_from_json(item) for name, item in keys.items()}
    if isinstance(keys, list):
        return tuple(map(_keys_from_json, keys))
    return None if keys is None else typed(keys, str)


def checked_keys(keys: Any) -> Any:
    """Return `supervised_keys` as they are once stored and read back."""
    if keys is not None and (not isinstance(keys, (tuple, list)) or len(keys) not in (2, 3)):
        raise ArgumentError(
            f"supervised_keys is (input, target) or (input, target, weight), not {keys!r:.60}."
        )
    return _keys_from_json(keys_to_json(keys))
