"""The dataset card: the YAML at the top of a repository's README.md."""

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

from tfxio_lite.errors import DataError, LimitError, UnsupportedError
from tfxio_lite.limits import MAX_CARD_BYTES, MAX_CARD_FEATURES
from tfxio_lite.metadata.hugging_face import Features
from tfxio_lite.prepared.contract import Folder
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.typing import Json

NAME, DEFAULT_CONFIG = "README.md", "default"
_FRONT_MATTER = re.compile(rb"(?:\xef\xbb\xbf)?\s*---[ \t]*\r?\n(.*?)^---[ \t]*\r?$", re.S | re.M)
_IDLE_SETTINGS = {"description", "version"}


class _SplitFiles(msgspec.Struct):
    split: str | int
    path: str | list[str]


class _Config(msgspec.Struct):
    config_name: str | int = DEFAULT_CONFIG
    data_files: str | list[str | _SplitFiles] | dict[str, str | list[str]] | None = None
    data_dir: str | None = None
    default: bool = False
    features: object = None
    sep: str | None = None
    delimiter: str | None = None


class _SplitSize(msgspec.Struct):
    name: str | int
    num_examples: int | None = None


class _Info(msgspec.Struct):
    config_name: str | int = DEFAULT_CONFIG
    features: list[object] = []
    splits: list[_SplitSize] = []


class _Card(msgspec.Struct):
    configs: list[dict[str, object] | str] | None = None
    dataset_info: _Info | list[_Info] | None = None


class Config(NamedTuple):
    """One config of a repository.

    Attributes:
        folder: where its files are, from the repository's own folder.
        patterns: the globs of each split. Without any, the files' names tell the splits.
        rows: how many each split is said to have.
        delimiter: of its CSV files, if the card states one.
        settings: the others for their readers, which ours do not follow.
    """

    name: str
    is_default: bool
    folder: str
    patterns: Mapping[str, list[str]]
    features: Features
    rows: Mapping[str, int | None]
    delimiter: str | None
    settings: tuple[str, ...]

    def require_plain(self, card: Location) -> None:
        if self.settings:
            raise UnsupportedError(
                f"{card} gives the config {self.name!r} the setting {self.settings[0]!r}, which "
                "is not supported. Open its files by a glob, or pass the Dataset of load_dataset."
            )


def bare_configs() -> list[Config]:
    """Return the one config of a repository that has no card."""
    return _configs(_Card())


def read_configs(folder: Folder) -> list[Config] | None:
    """Return the configs of a folder's card, or None if it has no card."""
    if NAME not in folder.files:
        return None
    import yaml

    location = folder.location / NAME
    text = location.read_range(0, MAX_CARD_BYTES).to_pybytes()
    if not (front := _FRONT_MATTER.match(text)):
        if folder.files[NAME] > MAX_CARD_BYTES and text.startswith(b"---"):
            problem = f"its YAML is past the limit of {MAX_CARD_BYTES:,} bytes."
            raise LimitError(problem, origin=str(location))
        return None
    try:
        document = yaml.safe_load(front[1])
        if not isinstance(document, dict):  # Just some text between two rules.
            return None
        return _configs(msgspec.convert(document, _Card))
    except (yaml.YAMLError, msgspec.ValidationError, ValueError, RecursionError) as error:
        raise DataError(
            f"its YAML is no dataset card: {' '.join(str(error).split()):.300}. Correct it, or "
            "pass format= to read the files without it.",
            origin=str(location),
        ) from None


def _configs(card: _Card) -> list[Config]:
    infos = [card.dataset_info] if isinstance(card.dataset_info, _Info) else card.dataset_info or []
    info_of = {str(info.config_name): info for info in infos}
    # Early cards listed only the names of configs, which a script then made.
    entries = [entry for entry in card.configs or () if isinstance(entry, dict)]
    if not entries:
        entries = [{"config_name": next(iter(info_of)) if len(infos) == 1 else DEFAULT_CONFIG}]
    configs, counter = [], itertools.count()
    for entry in entries:
        config = msgspec.convert(entry, _Config)
        name = str(config.config_name)
        info = info_of.get(name, _Info())
        features = _feature(config.features or info.features, counter)
        configs.append(
            Config(
                name,
                config.default or name == DEFAULT_CONFIG or len(entries) == 1,
                config.data_dir or "",
                _patterns(config),
                features if isinstance(features, dict) else {},
                {str(split.name): split.num_examples for split in info.splits},
                _delimiter(config),
                tuple(sorted(entry.keys() - _Config.__struct_fields__ - _IDLE_SETTINGS)),
            )
        )
    return configs


def _delimiter(config: _Config) -> str | None:
    """Outside double quotes, YAML keeps the backslash of a tab. pandas takes that for a tab too."""
    delimiter = config.delimiter or config.sep
    return "\t" if delimiter == r"\t" else delimiter


def _patterns(config: _Config) -> dict[str, list[str]]:
    files = config.data_files
    if not files:
        return {}
    if isinstance(files, dict):
        pairs = list(files.items())
    else:
        entries = [files] if isinstance(files, str) else files
        pairs = [("train", e) if isinstance(e, str) else (str(e.split), e.path) for e in entries]
    patterns: dict[str, list[str]] = {}
    for split, globs in pairs:
        patterns.setdefault(split, []).extend([globs] if isinstance(globs, str) else globs)
    return patterns


def _feature(node: object, counter: Iterator[int]) -> Json:
    """Turn a card's spelling of a feature into the one that files hold."""
    if next(counter) > MAX_CARD_FEATURES:  # YAML's aliases can multiply a few lines without end.
        raise ValueError(f"it has more than {MAX_CARD_FEATURES:,} features")
    if isinstance(node, str):
        kind = {"image": "Image", "audio": "Audio"}.get(node, "Value")
        return {"_type": kind, "dtype": node}
    if isinstance(node, list):
        fields = [field for field in node if isinstance(field, dict)]
        return {str(field.get("name")): _feature(field, counter) for field in fields}
    for key, inner in node.items() if isinstance(node, dict) else ():
        if key in ("dtype", "struct"):
            return _feature(inner, counter)
        if key in ("list", "large_list", "sequence"):
            return {"_type": "List", "feature": _feature(inner, counter)}
        if key in ("image", "audio"):
            settings = inner if isinstance(inner, dict) else {}
            return {**settings, "_type": key.capitalize()}
        if key == "class_label" and isinstance(inner, dict):
            return {"_type": "ClassLabel", "names": _class_names(inner.get("names"))}
        if (rank := re.fullmatch(r"array([2-5])_d", str(key))) and isinstance(inner, dict):
            return {**inner, "_type": f"Array{rank[1]}D"}
    return None


def _class_names(names: object) -> list[str]:
    if isinstance(names, dict):
        by_label = {str(label): name for label, name in names.items()}
        if by_label.keys() != set(map(str, range(len(names)))):
            raise ValueError("the labels of a class_label do not count up from 0")
        names = [by_label[str(label)] for label in range(len(names))]
    if not isinstance(names, list):
        return []
    if any(isinstance(name, (list, dict)) for name in names):
        raise ValueError("a class's name is not text")
    return list(map(str, names))
