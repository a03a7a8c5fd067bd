"""Locks on a dataset's folder."""

import contextlib
import os
import random
import re
import secrets
import sys
import time
from collections.abc import Iterator

from tfxio_lite.errors import StorageError
from tfxio_lite.storage.durability import UNSUPPORTED, make_durable_folder
from tfxio_lite.storage.filesystems import Location

# A commit takes a few requests. A claim this old was left by a writer that died in one.
CLAIM_SECONDS = 120
_CLAIM = re.compile(r"_commit-[0-9a-f]{16}")


class FolderLock:
    """An flock on a local folder. The system lifts it when its holder dies."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    @classmethod
    def acquire(cls, folder: Location, wait: bool) -> "FolderLock | None":
        """Return None where such locks do not exist. BlockingIOError says that it is taken."""
        if sys.platform == "win32" or not folder.is_local:
            return None
        import fcntl

        descriptor = os.open(folder.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BaseException as error:
            os.close(descriptor)
            if isinstance(error, OSError) and error.errno in UNSUPPORTED:
                return None
            raise
        return cls(descriptor)

    def is_on(self, folder: Location) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return os.path.samestat(os.fstat(self._descriptor), os.stat(folder.path))
        return False

    def release(self) -> None:
        import fcntl

        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)  # A forked child may hold a copy.
        finally:
            os.close(self._descriptor)


@contextlib.contextmanager
def exclusive(folder: Location) -> Iterator[None]:
    """Create the folder, and keep other writers from committing to it during the block."""
    while True:
        make_durable_folder(folder)
        try:
            with folder.errors("lock"):
                lock = FolderLock.acquire(folder, wait=True)
        except FileNotFoundError:  # A failed first write has just removed the empty folder.
            continue
        if lock is None:
            with _claimed(folder):
                yield
            return
        try:
            if lock.is_on(folder):
                yield
                return
        finally:
            lock.release()


@contextlib.contextmanager
def _claimed(folder: Location) -> Iterator[None]:
    """Lock with files alone: put a claim, list the folder, and step back if there is another.

    Of two writers, at least one sees the other's claim, if listings show every finished write.
    """
    claim = folder / f"_commit-{secrets.token_hex(8)}"
    deadline, pause = time.monotonic() + 3 * CLAIM_SECONDS, 0.05
    try:
        while rival := _claim(claim):
            claim.delete()
            if time.monotonic() > deadline:
                raise StorageError(f"Other writers keep {folder} busy ({rival}). Try again later.")
            time.sleep(random.SystemRandom().uniform(0, pause))
            pause = min(2 * pause, 5)
        yield
    finally:
        with contextlib.suppress(StorageError):  # It expires.
            claim.delete()


def _claim(claim: Location) -> str | None:
    claim.write_bytes(b"")
    for info in claim.parent.children():
        if _CLAIM.fullmatch(info.base_name) and info.base_name != claim.name:
            rival = claim.at(info.path)
            made, now = rival.modified(), claim.modified()  # By the store's clock, not by ours.
            if now is None or (made is not None and now - made < CLAIM_SECONDS):
                return rival.name
            rival.delete()
    return None
