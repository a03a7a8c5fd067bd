"""Locks that make writers take turns: an flock where there is one, and otherwise a claim."""

import contextlib
import logging
import os
import random
import re
import secrets
import sys
import threading
import time
from collections.abc import Iterator

from tfxio_lite.errors import StorageError
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.storage.filesystems.durability import UNSUPPORTED, make_durable_folder
from tfxio_lite.storage.filesystems.outcome import interrupt_deferred

# A claim that has not been renewed for this long was left by a writer that died.
CLAIM_SECONDS = 120
RENEWAL_SECONDS = 30
# Where a store tells no file's age, a dead writer's claim never expires.
_PATIENCE_SECONDS = 3600
# Writers that commit at the same moment wait for less, which is no cause for a warning.
QUIET_WAIT_SECONDS = 5.0

_FOLDER_CLAIM = "_commit-"
_LOG = logging.getLogger("tfxio_lite.storage")


class BusyError(StorageError):
    """Someone else holds a lock for which the caller would not wait."""


class LocalLock:
    """An flock on a local file or folder. The system lifts it when its holder dies."""

    def __init__(self, location: Location) -> None:
        with _no_fork:
            self._descriptor = os.open(location.path, os.O_RDONLY)
            _open_locks.add(self)

    @classmethod
    def acquire(cls, location: Location, wait: bool) -> "LocalLock | None":
        """Return None where such locks do not exist. Raise BusyError unless it is to `wait`."""
        if sys.platform == "win32" or not location.is_local:
            return None
        with location.errors("lock"):
            lock = cls(location)
            try:
                lock._take(location, wait)
            except BaseException as error:
                lock._close()
                if isinstance(error, OSError) and error.errno in UNSUPPORTED:
                    return None
                raise
        return lock

    def _take(self, location: Location, wait: bool) -> None:
        import fcntl

        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not wait:
                raise BusyError(f"Another writer holds the lock on {location}.") from None
            with logged_wait(f"another writer's lock on {location}"):
                fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def is_on(self, location: Location) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return os.path.samestat(os.fstat(self._descriptor), os.stat(location.path))
        return False

    def release(self) -> None:
        import fcntl

        try:
            if self in _open_locks:  # A child that was forked outside Python may hold a copy.
                fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        finally:
            self._close()

    def _close(self) -> None:
        with _no_fork:
            if self in _open_locks:
                _open_locks.remove(self)
                os.close(self._descriptor)


_open_locks: set[LocalLock] = set()
_no_fork = threading.RLock()


def _close_inherited_locks() -> None:
    """A forked child shares its parent's flocks, and would keep them if the parent were killed."""
    for lock in list(_open_locks):
        lock._close()
    _no_fork.release()


if sys.platform != "win32":
    os.register_at_fork(
        before=_no_fork.acquire,
        after_in_parent=_no_fork.release,
        after_in_child=_close_inherited_locks,
    )


@contextlib.contextmanager
def logged_wait(awaited: str) -> Iterator[None]:
    """Log a wait at once, and again as a warning, which shows by default, if it lasts."""
    _LOG.info("Waiting for %s", awaited)
    reminder = threading.Timer(QUIET_WAIT_SECONDS, _LOG.warning, ["Still waiting for %s", awaited])
    reminder.daemon = True
    reminder.start()
    try:
        yield
    finally:
        reminder.cancel()


@contextlib.contextmanager
def exclusive(folder: Location, wait: bool = True) -> Iterator[None]:
    """Create the folder, and keep other writers from committing to it during the block."""
    while True:
        make_durable_folder(folder)
        try:
            lock = LocalLock.acquire(folder, wait)
        except FileNotFoundError:  # A failed first write has just removed the empty folder.
            continue
        if lock is None:
            with claimed(folder, _FOLDER_CLAIM, wait):
                yield
            return
        try:
            if lock.is_on(folder):
                yield
                return
        finally:
            lock.release()


def is_expired_claim(file: Location) -> bool:
    """Whether a dead writer's lock on its folder seems to lie here. The next lock removes it."""
    if not _is_claim(file.name, _FOLDER_CLAIM):
        return False
    renewed = file.modified()
    return renewed is not None and time.time() - renewed > CLAIM_SECONDS


def _is_claim(name: str, prefix: str) -> bool:
    return re.fullmatch(f"{re.escape(prefix)}[0-9a-f]{{16}}", name) is not None


def growing_pauses() -> Iterator[float]:
    """Yield seconds to wait between tries. They are random, so that rivals fall out of step."""
    longest = 0.05
    while True:
        yield random.SystemRandom().uniform(0, longest)
        longest = min(2 * longest, 5)


@contextlib.contextmanager
def claimed(folder: Location, prefix: str, wait: bool = True) -> Iterator[None]:
    """Lock with files alone: put a claim, list the folder, and step back if there is another.

    Of two writers, at least one sees the other's claim, if listings show every finished write.
    Only claims with the same prefix exclude each other.
    """
    claim = _Claim(folder, prefix)
    try:
        if rival := claim.attempt():
            if not wait:
                raise BusyError(f"Another writer holds the lock on {folder}.")
            with logged_wait(f"{rival}, which expires in {CLAIM_SECONDS} s if its writer is dead"):
                claim.keep_trying()
        with claim.renewed():
            yield
    finally:
        claim.give_up()


class _Claim:
    def __init__(self, folder: Location, prefix: str) -> None:
        self._folder, self._prefix = folder, prefix
        self._file: Location | None = None

    def attempt(self) -> Location | None:
        """Take the lock, or return the claim that is in the way."""
        # Each attempt has a new name, because GCS takes about one write a second to one name.
        self._file = own = self._folder / f"{self._prefix}{secrets.token_hex(8)}"
        with interrupt_deferred():
            own.write_bytes(b"")
        for name in self._folder.file_names():
            if _is_claim(name, self._prefix) and name != own.name:
                rival = self._folder / name
                made, now = rival.modified(), own.modified()  # By the store's clock, not by ours.
                if now is None or (made is not None and now - made < CLAIM_SECONDS):
                    self.give_up()
                    return rival
                rival.delete()
        return None

    def keep_trying(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for pause in growing_pauses():
            time.sleep(pause)
            if (rival := self.attempt()) is None:
                return
            if time.monotonic() > deadline:
                raise StorageError(
                    f"Other writers keep {self._folder} busy. If there are none, delete {rival}."
                )

    @contextlib.contextmanager
    def renewed(self) -> Iterator[None]:
        """Keep the claim from expiring. A commit that copies shards can take long."""
        file, is_over = self._file, threading.Event()

        def renew() -> None:
            while file is not None and not is_over.wait(RENEWAL_SECONDS):
                with contextlib.suppress(StorageError):  # There are more tries before it expires.
                    file.write_bytes(b"")

        thread = threading.Thread(target=renew, name="tfxio_lite-claim", daemon=True)
        thread.start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()

    def give_up(self) -> None:
        """A claim that stays makes the next writer wait until it expires, so try twice."""
        for _ in range(2):
            if self._file is not None:
                with interrupt_deferred(), contextlib.suppress(StorageError):
                    self._file.delete()
                    self._file = None
