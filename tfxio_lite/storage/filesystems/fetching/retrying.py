"""Trying a read again. A client's errors do not say whether they will last, so most are retried."""

import logging
import random
import time
from collections.abc import Callable
from typing import TypeVar

from tfxio_lite.errors import StorageError
from tfxio_lite.storage.filesystems.fetching.jobs import is_exiting

Result = TypeVar("Result")

# Each is shortened by up to half, so that workers that failed together do not return together.
PAUSE_SECONDS = (0.1, 0.5, 2.0, 8.0, 16.0)
_QUIET_SECONDS = 1.0
_LASTING = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)
_LOG = logging.getLogger("tfxio_lite.storage")
_JITTER = random.SystemRandom()  # The user's seeded generator must not advance.


class LastingError(StorageError):
    """The store answered, and would give the same answer again."""


def retried(request: Callable[[], Result], again: Callable[[], Result] | None = None) -> Result:
    """Return what `request` gives. Later tries call `again`, if there is one."""
    for pause in PAUSE_SECONDS:
        try:
            return request()
        except StorageError as error:
            if not _may_pass(error) or is_exiting():
                raise
            level = logging.INFO if pause < _QUIET_SECONDS else logging.WARNING
            _LOG.log(level, "%s Trying again.", error)
        time.sleep(pause * _JITTER.uniform(0.5, 1))
        request = again or request
    return request()


def _may_pass(error: StorageError) -> bool:
    return not any(isinstance(each, (LastingError, *_LASTING)) for each in (error, error.__cause__))
