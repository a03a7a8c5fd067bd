"""`dataset_info.json`, which says what a prepared dataset consists of. Writing it is the commit."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, TypeAlias, cast

import msgspec
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from msgspec import Meta

from tfxio_lite.datasets.features.connector import FeatureConnector
from tfxio_lite.datasets.features.containers import FeaturesDict
from tfxio_lite.datasets.features.documents import StoredFeature, from_stored, to_stored
from tfxio_lite.datasets.info.metadata import MetadataDict, load_files
from tfxio_lite.datasets.info.splits import DatasetFeatureStatistics, Size, SplitDict, SplitInfo
from tfxio_lite.datasets.info.versions import Version
from tfxio_lite.errors import ArgumentError, Error, LimitError, NotFoundError, UnsupportedError
from tfxio_lite.limits import MAX_MANIFEST_BYTES
from tfxio_lite.prepared.split_expressions import SPLIT_NAME, Split
from tfxio_lite.storage.documents import parsing
from tfxio_lite.storage.documents.manifest import write_id_of
from tfxio_lite.storage.documents.parsing import Checksum
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.storage.staging import STAGING_NAME
from tfxio_lite.typing import JsonObject
from tfxio_lite.versioned import Count, Readers
from tfxio_lite.writing.targets import INFO_NAME as INFO_NAME

if TYPE_CHECKING:
    from tfxio_lite.datasets.tfds_folders.files import TfdsFiles

# Feature names, in the shape that `as_supervised` gives their values.
Keys: TypeAlias = str | Sequence["Keys"] | Mapping[str, "Keys"] | None


class PreparedByTfdsError(UnsupportedError):
    """A folder that may be read, but is never written to."""


class SplitV1(msgspec.Struct):
    name: Annotated[str, Meta(description="Also the name of its folder.")]
    num_examples: Count
    num_bytes: Count
    fingerprint: str
    shards: Annotated[
        dict[str, Count], Meta(description="The rows of each file. The names sort as the rows do.")
    ]
    statistics: Annotated[
        bytes,
        Meta(description="A serialized TFMD DatasetFeatureStatistics, empty if they were skipped."),
    ]


class InfoV1(msgspec.Struct, kw_only=True, omit_defaults=True, tag_field="format_version", tag=1):
    """A built dataset's dataset_info.json."""

    name: str
    version: Annotated[str, Meta(description="The dataset's own, as major.minor.patch.")]
    config_name: str | None
    config_description: str | None
    default_config_name: Annotated[
        str | None, Meta(description="The config that a name without one stands for.")
    ]
    description: str
    homepage: str
    citation: str
    license: str
    release_notes: dict[str, str]
    supervised_keys: Annotated[object, Meta(description="Feature names, in arrays and objects.")]
    disable_shuffling: bool
    download_size: Count
    features: StoredFeature
    metadata: Annotated[
        dict[str, str] | None,
        Meta(description="The files that the builder's metadata saved, by name and in base64."),
    ]
    splits: Annotated[list[SplitV1], Meta(min_length=1)]
    staged_in: Annotated[
        str | None,
        Meta(description="The subfolder that holds the splits while they replace older ones."),
    ]
    config_settings: Annotated[
        dict[str, list[str]] | None,
        Meta(
            description="For each attribute that the config's class adds, the SHA-256 of its value "
            "(or `unset`) before and after the build."
        ),
    ] = None
    checksum: Checksum


@dataclasses.dataclass(frozen=True)
class StoredInfo:
    """What the file means, whichever version it has. `InfoV1` describes the fields.

    Attributes:
        tfds_files: how the shards are read, if TFDS prepared them.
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
    supervised_keys: Keys
    disable_shuffling: bool
    download_size: int
    features: FeaturesDict
    metadata: dict[str, str] | None
    splits: SplitDict
    staged_in: str | None = None
    config_settings: dict[str, list[str]] | None = None
    tfds_files: "TfdsFiles | None" = None

    def splits_root(self, folder: Location) -> Location:
        return folder / self.staged_in if self.staged_in else folder

    def at(self, folder: Location) -> "StoredInfo":
        """Return this with the paths that its splits have in a version's folder."""
        root = self.splits_root(folder)
        placed = (split.replace(path=(root / name).uri) for name, split in self.splits.items())
        return dataclasses.replace(self, splits=SplitDict(placed))

    def to_text(self) -> str:
        fields: JsonObject = vars(self) | {
            "version": str(self.version),
            "features": to_stored(self.features),
            "supervised_keys": _plain_keys(self.supervised_keys),
            "splits": [_stored_split(split) for split in self.splits.values()],
        }
        del fields["tfds_files"]
        return json.dumps(parsing.with_checksum(InfoV1(**fields, checksum="")), indent=1) + "\n"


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
        document = msgspec.convert(json.loads(data), JsonObject)
        if "format_version" not in document and "checksum" not in document and "name" in document:
            raise PreparedByTfdsError(
                f"{location.parent} was prepared by TFDS. tfxio_lite reads it where it lies, as a "
                "data_dir, but never changes or copies it. Choose another data_dir to build in."
            )
        return parsing.read_intact(location, document, READERS)


def _read_version_1(document: JsonObject) -> StoredInfo:
    model = msgspec.convert(document, InfoV1)
    if model.staged_in is not None and not STAGING_NAME.fullmatch(model.staged_in):
        raise ValueError("its splits lie outside its folder")
    if len({split.name for split in model.splits}) < len(model.splits):
        raise ValueError("its splits are repeated")
    try:
        if model.metadata is not None:
            load_files(MetadataDict(), model.metadata)
        fields: JsonObject = msgspec.structs.asdict(model) | {
            "version": Version(model.version),
            "features": require_named(from_stored(model.features)),
            "supervised_keys": _plain_keys(model.supervised_keys),
            "splits": SplitDict(map(_split_of, model.splits)),
        }
    except (Error, DecodeError) as error:
        raise ValueError(str(error)) from None
    del fields["checksum"]
    return StoredInfo(**fields)


READERS = Readers("format_version", {1: _read_version_1})


def require_named(features: FeatureConnector | None) -> FeaturesDict:
    if features is None or not isinstance(features.get_serialized_info(), dict):
        raise ArgumentError(
            f"A dataset's features need names, but are {features!r}. Pass DatasetInfo a "
            f"{FeaturesDict.__name__}."
        )
    return cast(FeaturesDict, features)  # Or what acts as one, such as a sequence of one.


def checked_split_name(name: object) -> str:
    if isinstance(name, str) and name.lower() == Split.ALL:
        raise ArgumentError(
            "'all' is a special split name: it stands for all splits together. Choose another."
        )
    if not isinstance(name, str) or not SPLIT_NAME.fullmatch(name) or name.startswith("_"):
        raise ArgumentError(
            f"{name!r:.60} cannot name a split. Use letters, digits, - and _, with no _ in front."
        )
    return str(name)


def _stored_split(split: SplitInfo) -> SplitV1:
    return SplitV1(
        split.name,
        split.num_examples,
        split.num_bytes,
        split.fingerprint,
        dict(zip(split.filenames, split.shard_lengths, strict=True)),
        split.statistics.SerializeToString(),
    )


def _split_of(stored: SplitV1) -> SplitInfo:
    names = sorted(stored.shards)  # They sort as their rows do, and JSON's keys have no order.
    if not all(map(write_id_of, names)) or sum(stored.shards.values()) != stored.num_examples:
        raise ValueError(f"the shards of {stored.name!r:.60} are not what a build writes")
    return SplitInfo(
        checked_split_name(stored.name),
        [stored.shards[name] for name in names],
        Size(stored.num_bytes),
        DatasetFeatureStatistics.FromString(stored.statistics),
        names,
        fingerprint=stored.fingerprint,
    )


def _plain_keys(keys: object) -> Keys:
    if keys is None or isinstance(keys, str):
        return keys
    if isinstance(keys, dict) and all(isinstance(name, str) for name in keys):
        return {name: _plain_keys(item) for name, item in keys.items()}
    if isinstance(keys, (tuple, list)):
        return tuple(map(_plain_keys, keys))
    raise ArgumentError(f"supervised_keys holds feature names, tuples and dicts, not {keys!r:.60}.")


def checked_keys(keys: object) -> Keys:
    """Return `supervised_keys` as they are once stored and read back."""
    if keys is not None and (not isinstance(keys, (tuple, list)) or len(keys) not in (2, 3)):
        raise ArgumentError(
            f"supervised_keys is (input, target) or (input, target, weight), not {keys!r:.60}."
        )
    return _plain_keys(keys)
