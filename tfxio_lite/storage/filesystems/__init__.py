"""Files on any filesystem: local disks, object stores, pyarrow's and fsspec's.

Only "not found" means absent. Any other failure of a store or its client is a `StorageError`.
"""

from tfxio_lite.storage.filesystems.failures import without_secrets
from tfxio_lite.storage.filesystems.fetching.files import Fetch, OpenFiles, remote_file
from tfxio_lite.storage.filesystems.location import Location, LocationText, is_hidden, read_range
from tfxio_lite.storage.filesystems.remote_files import RemoteInput
from tfxio_lite.storage.filesystems.resolving import resolve, resolve_all

__all__ = [
    "Fetch",
    "Location",
    "LocationText",
    "OpenFiles",
    "RemoteInput",
    "is_hidden",
    "read_range",
    "remote_file",
    "resolve",
    "resolve_all",
    "without_secrets",
]
