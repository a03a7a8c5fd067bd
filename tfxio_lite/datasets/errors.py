"""The errors of builders. Each is also the class that a TFDS script would catch."""

from tfxio_lite.errors import (
    ArgumentError,
    CorruptionError,
    DataError,
    NotFoundError,
    StorageError,
    UnknownNameError,
)

__all__ = [
    "DatasetNotFoundError",
    "DownloadError",
    "DuplicatedKeysError",
    "ExtractError",
    "ManualDownloadError",
    "NonMatchingChecksumError",
    "NotPreparedError",
    "VersionError",
]


class DatasetNotFoundError(UnknownNameError):
    """No builder and no prepared data has this name."""


class VersionError(ArgumentError, AssertionError):
    """A version is malformed, unsupported, or cannot be built by this code."""


class NotPreparedError(NotFoundError, AssertionError):
    """A dataset is read before it is built."""


class DuplicatedKeysError(DataError, AssertionError):
    """Two examples of one split have the same key."""


class DownloadError(StorageError):
    """A file could not be fetched."""


class NonMatchingChecksumError(CorruptionError):
    """A download is not the file that its checksum describes."""


class ExtractError(StorageError):
    """An archive is damaged, or has a member that would land outside its folder."""


class ManualDownloadError(NotFoundError, AssertionError):
    """Files that the user must fetch are missing."""
