"""What is prepared in a version's folder, by us or by TFDS. Builds use `stored.find_info`."""

from collections.abc import Callable

from tfxio_lite.datasets.features.connector import FeatureConnector
from tfxio_lite.datasets.info.stored import PreparedByTfdsError, StoredInfo, find_info
from tfxio_lite.storage.filesystems import Location


def find_readable(
    folder: Location, declared: Callable[[], FeatureConnector | None] = lambda: None
) -> StoredInfo | None:
    """Return None if nothing is prepared. `declared` gives a builder's own features."""
    try:
        return find_info(folder)
    except PreparedByTfdsError:
        from tfxio_lite.datasets.tfds_folders.info import read_info

    return read_info(folder, declared())
