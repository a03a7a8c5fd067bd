"""A file on a store, which threads share, and the parts of it that are on their way."""

import collections
import contextlib
import contextvars
import functools
import math
import os
import threading
import time
import weakref
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from tfxio_lite.storage.filesystems.fetching import clients
from tfxio_lite.storage.filesystems.fetching.clients import Bytes, Handle
from tfxio_lite.storage.filesystems.fetching.disk_cache import CachedFile
from tfxio_lite.storage.filesystems.fetching.jobs import Job
from tfxio_lite.storage.filesystems.fetching.ranges import Range, as_requests
from tfxio_lite.storage.filesystems.fetching.retrying import LastingError, retried

if TYPE_CHECKING:
    from tfxio_lite.storage.filesystems.location import Location

# More than a shuffled read and its fetching ahead draw on at a time.
KEPT_FILES = 128
# Most clients fetch from whatever now has a file's name. So a file that stays open is looked up
# again at least this often.
TRUSTED_SECONDS = 30.0


class ChangedError(LastingError):
    """A file was replaced while it was open."""


class Fetch(Job[Bytes]):
    """One request. While anyone holds it, reads of its file take their bytes from it."""

    def __init__(self, file: "RemoteFile", start: int, stop: int) -> None:
        super().__init__(functools.partial(file.fetch, start, stop))
        self.size = stop - start


class _Version(NamedTuple):
    size: int
    tag: str
    cached: CachedFile | None


class RemoteFile:
    """The version of a file that is there when it is first used.

    Attributes:
        has_checksums: whether its reader would notice another version's bytes, if it has said.
    """

    def __init__(self, location: "Location") -> None:
        self.location = location
        self._opening, self._lock = threading.Lock(), threading.Lock()
        self._confirming = threading.Lock()
        self._version: _Version | None = None
        self._fetches: weakref.WeakValueDictionary[Range, Fetch] = weakref.WeakValueDictionary()
        self.is_stale = False
        self.has_checksums: bool | None = None

    @property
    def version(self) -> _Version:
        with self._opening:
            if self._version is None:
                self._version = retried(self._open)
            return self._version

    def _open(self) -> _Version:
        location, cached = self.location, None
        self._checked_at, self._handle = time.monotonic(), clients.open_handle(location)
        if location.cache is not None and (name := clients.version_of(location, self._handle)):
            cached = CachedFile(location.cache, name, self._handle.size)
        return _Version(self._handle.size, self._handle.tag, cached)

    def fetches(self, ranges: Iterable[Range]) -> list[Fetch]:
        """Return the requests for these ranges, which may not have started."""
        with self._lock:
            known, found = list(self._fetches.items()), []
            for start, stop in as_requests(ranges):
                covering = (fetch for (first, end), fetch in known if first <= start < stop <= end)
                if (fetch := next(covering, None)) is None:
                    fetch = self._fetches[start, stop] = Fetch(self, start, stop)
                found.append(fetch)
            return found

    def read(self, start: int, stop: int) -> Bytes:
        """Return bytes of the file. Only those that no `Fetch` has are fetched now."""
        with self._lock:
            exact = self._fetches.get((start, stop))
            known = [] if exact else sorted(self._fetches.items(), key=lambda item: item[0])
        if exact:
            return exact.result()
        parts: list[Bytes] = []
        for (first, end), fetch in known:
            if max(first, start) < min(end, stop):
                if start < first:
                    parts.append(self.fetch(start, first))
                    start = first
                parts.append(memoryview(fetch.result())[start - first : stop - first])
                start = min(end, stop)
        if start < stop:
            parts.append(self.fetch(start, stop))
        return parts[0] if len(parts) == 1 else b"".join(parts)

    def fetch(self, start: int, stop: int) -> Bytes:
        size, _, cached = self.version
        if start >= (stop := min(stop, size)):
            return b""
        return cached.read(start, stop, self._download) if cached else self._download(start, stop)

    def _download(self, start: int, stop: int) -> Bytes:
        def request(handle: Handle) -> Bytes:
            with self.location.requesting("read"):
                data = handle.read(start, stop - start)
                clients.require_all(data, stop - start)
            return data

        def first_try() -> Bytes:
            is_trusted = time.monotonic() - self._checked_at < TRUSTED_SECONDS
            return request(self._handle if is_trusted else self._reopened())

        data = retried(first_try, again=lambda: request(self._reopened()))
        if self._needs_confirming:
            self._confirm(time.monotonic())
        return data

    @property
    def _needs_confirming(self) -> bool:
        """Whether another version's bytes could pass unnoticed, now or later from the cache."""
        if self.has_checksums or not (self.location.is_object_store and self.version.tag):
            return False
        return self.has_checksums is False or self.version.cached is not None

    def _confirm(self, arrived_at: float) -> None:
        """Require a lookup that began after some bytes arrived. Threads that wait share one."""
        with self._confirming:
            if self._checked_at <= arrived_at:
                self.require_unchanged()

    def _reopened(self) -> Handle:
        asked_at, handle = time.monotonic(), clients.open_handle(self.location)
        if (handle.size, handle.tag) != self.version[:2]:
            self.is_stale, self._checked_at = True, -math.inf
            raise ChangedError(f"{self.location} has changed since it was opened. Open it again.")
        self._handle, self._checked_at = handle, asked_at
        return handle

    def require_unchanged(self) -> None:
        retried(self._reopened)

    def distrust(self) -> None:
        """Forget bytes that turned out to be damaged, which they may have been on their way."""
        self.is_stale = True
        if cached := self.version.cached:
            cached.forget()


class OpenFiles:
    """Files that stay open between reads. A copy, or a forked process, starts without any."""

    def __init__(self) -> None:
        self._process, self._lock = os.getpid(), threading.Lock()
        self._alive: weakref.WeakValueDictionary[Location, RemoteFile]
        self._alive = weakref.WeakValueDictionary()
        self._recent: collections.OrderedDict[Location, RemoteFile] = collections.OrderedDict()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Whatever this thread opens inside the block is one of these files."""
        token = _in_use.set(self)
        try:
            yield
        finally:
            _in_use.reset(token)

    def get(self, location: "Location") -> RemoteFile:
        if self._process != os.getpid():
            OpenFiles.__init__(self)
        with self._lock:
            file = self._alive.get(location)
            if file is None or file.is_stale or file.location.cache != location.cache:
                file = self._alive[location] = RemoteFile(location)
            self._recent[location] = file
            self._recent.move_to_end(location)
            if len(self._recent) > KEPT_FILES:
                self._recent.popitem(last=False)
            return file


_in_use = contextvars.ContextVar[OpenFiles | None]("open files", default=None)


def remote_file(location: "Location") -> RemoteFile:
    files = _in_use.get()
    return files.get(location) if files and is_shared(location) else RemoteFile(location)


def is_shared(location: "Location") -> bool:
    """Manifests and locks, whose names are hidden, are always read afresh."""
    return _in_use.get() is not None and not location.name.startswith(("_", "."))
