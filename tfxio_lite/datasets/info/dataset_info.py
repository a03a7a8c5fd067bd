"""What a dataset is: its features, its splits and where it comes from."""

import copy
import inspect
import textwrap
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tfxio_lite.datasets.absent import AbsentAttribute
from tfxio_lite.datasets.features.containers import FeatureLike, to_feature
from tfxio_lite.datasets.features.documents import adopt
from tfxio_lite.datasets.info.metadata import MetadataDict, load_files, saved_files
from tfxio_lite.datasets.info.splits import Size, SplitDict
from tfxio_lite.datasets.info.stored import Keys, StoredInfo, checked_keys, require_named
from tfxio_lite.storage.filesystems import Location

if TYPE_CHECKING:
    from tfxio_lite.datasets.builders import DatasetBuilder


class DatasetInfo:
    """What a builder's `_info` returns. The splits and sizes are filled in by a build.

    Args:
        builder: the one that is described.
        description: what the dataset holds.
        features: a `FeaturesDict`, or a plain dict of features and dtypes.
        supervised_keys: the features that `as_supervised` gives, as (input, target).
        disable_shuffling: store the examples in the order of their keys, not of the keys' hashes.
        nondeterministic_order: taken for TFDS's sake. The order always follows from the keys.
        homepage: the dataset's address.
        citation: how to cite it.
        metadata: a `MetadataDict`, for whatever else is to be kept.
        license: the terms of its use.
        redistribution_info: TFDS's older form of the same, a dict with the key "license".
    """

    as_proto = AbsentAttribute("as_json")
    write_to_directory = AbsentAttribute("as_json")
    module_name = AbsentAttribute("builder.code_path")
    file_format = AbsentAttribute("the endings of splits[name].filenames")
    redistribution_info = AbsentAttribute("license")

    def __init__(
        self,
        *,
        builder: "DatasetBuilder",
        description: str | None = None,
        features: FeatureLike | None = None,
        supervised_keys: Keys = None,
        disable_shuffling: bool = False,
        nondeterministic_order: bool = False,
        homepage: str | None = None,
        citation: str | None = None,
        metadata: Mapping[str, object] | None = None,
        license: str | None = None,
        redistribution_info: Mapping[str, str] | None = None,
    ) -> None:
        config, default = builder.builder_config, builder.default_builder_config
        self.name, self.version, self.data_dir = builder.name, builder.version, builder.data_dir
        self.config_name = config.name if config else None
        self.config_description = _text(config.description) or None if config else None
        self._default_config_name = default.name if default else None
        notes = builder.release_notes.items()
        self.release_notes = {str(version): str(note) for version, note in notes}
        self.description, self.citation = _text(description), _text(citation)
        self.homepage = _text(homepage)
        self.license = _text(license or (redistribution_info or {}).get("license"))
        self.features: Any = None if features is None else to_feature(features)
        self.supervised_keys = checked_keys(supervised_keys)
        self.disable_shuffling = bool(disable_shuffling)
        self.nondeterministic_order = bool(nondeterministic_order)
        is_plain = metadata is not None and not hasattr(metadata, "save_metadata")
        self.metadata: Any = MetadataDict(metadata or {}) if is_plain else metadata
        self.splits = SplitDict()
        self.download_size = Size(0)
        self._is_restored = False
        self._config_settings: dict[str, list[str]] | None = None
        self._prepared_in: Location | None = None

    @property
    def full_name(self) -> str:
        """The name, any config and the version, joined by slashes."""
        return "/".join(filter(None, [self.name, self.config_name, str(self.version)]))

    @property
    def dataset_size(self) -> Size:
        """The bytes of all splits' files."""
        return Size(sum(split.num_bytes for split in self.splits.values()))

    @property
    def initialized(self) -> bool:
        """Whether the splits are known, from prepared data or from a mirror."""
        return bool(self.splits)

    @property
    def as_json(self) -> str:
        """The text of `dataset_info.json`."""
        return self._stored().to_text()

    def _stored(self) -> StoredInfo:
        return StoredInfo(
            self.name,
            self.version,
            self.config_name,
            self.config_description,
            self._default_config_name,
            self.description,
            self.homepage,
            self.citation,
            self.license,
            self.release_notes,
            self.supervised_keys,
            self.disable_shuffling,
            int(self.download_size),
            require_named(self.features),
            None if self.metadata is None else saved_files(self.metadata),
            self.splits,
            config_settings=self._config_settings,
        )

    def _describes(self, stored: StoredInfo) -> bool:
        """Return whether this declares what is stored. Nothing here changes."""
        is_same_order = self.disable_shuffling == stored.disable_shuffling
        declared = copy.deepcopy(self.features)
        return is_same_order and declared is not None and adopt(declared, stored.features)

    def _restore(self, stored: StoredInfo, prepared_in: Location | None = None) -> None:
        """Take on what a build found. The declared features stay, as they may hold code."""
        if stored.tfds_files is not None:  # Its features already hold the declared ones' code.
            declared = self.features if self.features is not None else stored.features
            if declared.get_serialized_info() != stored.features.get_serialized_info():
                warnings.warn(
                    f"TFDS prepared {self.full_name} with other features than its builder now "
                    "declares. It is read as it was prepared.",
                    stacklevel=4,
                )
            self.features = stored.features
        elif self.features is None or not adopt(self.features, stored.features):
            if self.features is not None:
                warnings.warn(
                    f"{self.full_name} was prepared with other features than its builder now "
                    "declares, and is read as it was prepared. Raise VERSION, or build it again "
                    "with download_mode='reuse_cache_if_exists'.",
                    stacklevel=4,
                )
            self.features = stored.features
        if stored.metadata is not None:
            self.metadata = MetadataDict() if self.metadata is None else self.metadata
            load_files(self.metadata, stored.metadata)
        self.splits, self.download_size = stored.splits, Size(stored.download_size)
        self.disable_shuffling, self._is_restored = stored.disable_shuffling, True
        self._prepared_in, self._config_settings = prepared_in, stored.config_settings

    def __repr__(self) -> str:
        splits = "".join(f"    {name!r}: {split},\n" for name, split in self.splits.items())
        fields = {
            "name": repr(self.name),
            "full_name": repr(self.full_name),
            "description": _quoted(self.description),
            "config_description": _quoted(self.config_description),
            "homepage": _quoted(self.homepage),
            "data_dir": repr(self.data_dir),
            "download_size": self.download_size and repr(self.download_size),
            "dataset_size": self.dataset_size and repr(self.dataset_size),
            "features": repr(self.features),
            "supervised_keys": repr(self.supervised_keys),
            "disable_shuffling": repr(self.disable_shuffling),
            "splits": f"{{\n{splits}}}" if splits else "{}",
            "citation": _quoted(self.citation),
            "license": _quoted(self.license),
        }
        lines = "".join(f"{name}={shown},\n" for name, shown in fields.items() if shown)
        return f"DatasetInfo(\n{textwrap.indent(lines, '    ')})"

    def _repr_html_(self) -> str:
        from tfxio_lite.datasets.info.display import info_html

        return info_html(self)


def _text(value: object) -> str:
    return inspect.cleandoc(str(value)).strip() if value else ""


def _quoted(text: str | None) -> str:
    """Quote line by line, which also escapes whatever a terminal would act on."""
    if not text or "\n" not in text:
        return repr(text) if text else ""
    return '"""\n' + "".join(f"{repr(line)[1:-1]}\n" for line in text.split("\n")) + '"""'
