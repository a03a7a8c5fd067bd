"""Making local files and folders survive a loss of power."""

import errno
import os
import sys

from tfxio_lite.storage.filesystems import Location

# How a filesystem says that it cannot sync or lock.
UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EINVAL, errno.EBADF)


def sync(location: Location) -> None:
    """Force a local file or folder to disk."""
    if not location.is_local or (sys.platform == "win32" and os.path.isdir(location.path)):
        return
    with location.errors("sync"):
        descriptor = os.open(location.path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in UNSUPPORTED:
                raise
        finally:
            os.close(descriptor)


def make_durable_folder(folder: Location) -> None:
    if not folder.is_local:
        folder.make_folder()
    elif not os.path.isdir(folder.path):
        make_durable_folder(folder.parent)
        folder.make_folder()
        sync(folder.parent)
