"""Versions of a dataset."""

import builtins
import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence

from tfxio_lite.datasets.errors import VersionError

_PART = re.compile(r"0|[1-9][0-9]{0,17}")
LATEST = "experimental_latest"


@functools.total_ordering
class Version:
    """A dataset's version.

    Args:
        version: `major.minor.patch`, or another `Version`.
        experiments: taken for TFDS's sake.
        tfds_version_to_prepare: says that only this older code can build the version.

    Raises:
        VersionError: the text has another form.

    >>> Version("1.2.3").match("1.*.*"), Version("1.10.0") > "1.9.0"
    (True, True)
    """

    def __init__(
        self,
        version: "str | Version",
        experiments: object = None,
        tfds_version_to_prepare: str | None = None,
    ) -> None:
        if isinstance(experiments, str):
            raise VersionError("A Version takes no description. Put it in RELEASE_NOTES.")
        inherited = getattr(version, "tfds_version_to_prepare", None)
        self.tfds_version_to_prepare: str | None = tfds_version_to_prepare or inherited
        self.major, self.minor, self.patch = map(int, _parts(version, wildcards=False))

    @property
    def tuple(self) -> builtins.tuple[int, int, int]:
        """The major, minor and patch numbers."""
        return self.major, self.minor, self.patch

    def match(self, other_version: "str | Version") -> bool:
        """Return whether this fits a version in which any part may be `*`.

        Args:
            other_version: such as "1.*.*".
        """
        wanted = _parts(other_version, wildcards=True)
        return all(part in ("*", str(own)) for part, own in zip(wanted, self.tuple, strict=True))

    @classmethod
    def is_valid(cls, version: object) -> bool:
        """Return whether a `Version` can be made of this.

        Args:
            version: any object.
        """
        try:
            _parts(version, wildcards=False)
        except VersionError:
            return False
        return True

    def __eq__(self, other: object) -> bool:
        return self.is_valid(other) and str(self) == str(other)

    def __lt__(self, other: "str | Version") -> bool:
        return self.tuple < Version(other).tuple

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"

    def __repr__(self) -> str:
        return f"Version('{self}')"


def _parts(version: object, wildcards: bool) -> list[str]:
    parts = str(version).split(".") if isinstance(version, (str, Version)) else []
    if len(parts) != 3 or not all(_PART.fullmatch(p) or (wildcards and p == "*") for p in parts):
        raise VersionError(
            f"Invalid version {version!r:.60}. Format should be x.y.z, with numbers that have no "
            f"leading zeros{', or *' if wildcards else ''}."
        )
    return parts


@dataclasses.dataclass(frozen=True)
class BlockedVersions:
    """A builder's `BLOCKED_VERSIONS`, which are neither built nor read.

    Args:
        versions: the reason, or None, for each version that is blocked in all configs.
        configs: for each version, the reason for each config in which it is blocked.
    """

    versions: Mapping[str, str | None] = dataclasses.field(default_factory=dict)
    configs: Mapping[str, Mapping[str, str | None]] = dataclasses.field(default_factory=dict)

    def _require_open(self, name: str, version: Version, config: str | None) -> None:
        text, configs = str(version), self.configs.get(str(version), {})
        if text in self.versions or config in configs:
            reason = self.versions.get(text) or configs.get(config or "")
            raise VersionError(
                f"{name} is blocked at {text}. {reason or 'Choose another version.'}"
            )


def pick_version(
    name: str, available: Sequence[Version], requested: str | Version | None
) -> Version:
    """Return the first available version that fits the request."""
    if isinstance(requested, str) and requested == LATEST:
        return max(available)
    for version in available:
        if requested is None or version.match(requested):
            return version
    listed = ", ".join(map(str, available))
    raise VersionError(f"Dataset {name} cannot be loaded at version {requested}, only: {listed}.")


def require_buildable(name: str, version: Version, available: Sequence[Version]) -> None:
    if version.tfds_version_to_prepare:
        others = ", ".join(str(each) for each in available if not each.tfds_version_to_prepare)
        raise VersionError(
            f"{name}:{version} can be read, but can only be generated using code synced @ "
            f"{version.tfds_version_to_prepare} or earlier. Prepare it with that code, or choose "
            f"another version (available for `download_and_prepare`: {others or 'none'})."
        )
