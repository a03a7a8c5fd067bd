"""Variants of one dataset."""

import dataclasses
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from tfxio_lite.datasets.info.versions import Version
from tfxio_lite.errors import ArgumentError, unknown_name

if TYPE_CHECKING:
    from tfxio_lite.datasets.builders import DatasetBuilder

# A version, or its text such as "1.2.0".
VersionLike: TypeAlias = str | Version

# Each is one folder's name.
CONFIG_NAME = re.compile(r"(?!\.+$)[\w+.=, -]+")


@dataclasses.dataclass(eq=False)
class BuilderConfig:
    """One variant. Subclass it to add whatever the builder needs to know.

    Args:
        name: the variant's name, which is also its folder's.
        version: its version, in place of the builder's `VERSION`.
        release_notes: what changed in each version, in place of `RELEASE_NOTES`.
        supported_versions: the other versions that the code can read.
        description: what sets this variant apart.
        tags: free labels.
    """

    name: str
    version: VersionLike | None = None
    release_notes: dict[str, str] | None = None
    supported_versions: list[VersionLike] = dataclasses.field(default_factory=list)
    description: str | None = None
    tags: list[str] = dataclasses.field(default_factory=list)


def configs_by_name(configs: Sequence[BuilderConfig]) -> dict[str, BuilderConfig]:
    named = {config.name: config for config in configs}
    if len(named) < len(configs):
        names = [config.name for config in configs]
        raise ArgumentError(f"Names in BUILDER_CONFIGS must not be duplicated, but are {names}.")
    return named


def pick_config(
    builder_class: "type[DatasetBuilder]", requested: str | BuilderConfig | None
) -> BuilderConfig | None:
    known = builder_class.builder_configs
    if requested is None:
        config = builder_class.default_builder_config
    elif isinstance(requested, str):
        if requested not in known:
            raise unknown_name(f"config of {builder_class.name}", requested, known)
        config = known[requested]
    elif not isinstance(requested, BuilderConfig):
        raise ArgumentError(f"config must be a name or a BuilderConfig, not {requested!r:.60}.")
    elif known.get(requested.name, requested) is not requested:
        raise ArgumentError(
            f"Cannot name a custom BuilderConfig {requested.name!r}, like one of the builder's "
            "own: they would share a folder. Change the name."
        )
    else:
        config = requested
    if config is not None and not CONFIG_NAME.fullmatch(str(config.name or "")):
        raise ArgumentError(f"{config.name!r} cannot name a config, as it cannot name a folder.")
    return config
