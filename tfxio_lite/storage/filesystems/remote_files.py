"""Files that are not on a local disk, in the form in which pyarrow reads and writes them."""

import collections
import contextlib
import io
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

import pyarrow as pa

from tfxio_lite.storage.filesystems.fetching import clients
from tfxio_lite.storage.filesystems.fetching.clients import Bytes
from tfxio_lite.storage.filesystems.fetching.files import Fetch, RemoteFile, is_shared, remote_file
from tfxio_lite.storage.filesystems.fetching.ranges import Range
from tfxio_lite.storage.filesystems.fetching.retrying import retried

if TYPE_CHECKING:
    from tfxio_lite.storage.filesystems.location import Location

# Once reads have followed each other for two steps, the next steps are fetched ahead.
STEP_BYTES, _MOST_STEPS = 4 << 20, 16


class RemoteInput(pa.PythonFile):
    """A seekable file."""

    file: RemoteFile
    ranges: "_Ranges"

    def expect(self, ranges: Iterable[Range]) -> None:
        """Start to fetch all of these at once. They are held until the next call."""
        self.ranges.expected = fetches = self.file.fetches(ranges)
        for fetch in fetches[1:]:  # The caller is about to run the first.
            fetch.start()


def open_input(location: "Location") -> RemoteInput:
    file = remote_file(location)
    ranges = _Ranges(file)
    opened = RemoteInput(ranges, "r")
    opened.file, opened.ranges = file, ranges
    return opened


def read_bytes(location: "Location") -> bytes:
    """Return a whole file. This works for some objects that cannot be read in ranges."""
    if location.cache is not None or is_shared(location):
        with contextlib.suppress(clients.EncodedError):
            file = remote_file(location)
            return bytes(file.read(0, file.version.size))
    return retried(lambda: clients.read_whole(location))


def open_output(location: "Location") -> pa.NativeFile:
    with location.requesting("write"):
        stream = location.filesystem.open_output_stream(location.path, compression=None)
    return pa.PythonFile(_Output(location, stream), "w")


class _Ranges(io.IOBase):
    """A position in a file.

    Attributes:
        expected: what the reader says that it will want. If it does not say, that is guessed.
    """

    def __init__(self, file: RemoteFile) -> None:
        self._file, self._size = file, file.version.size
        self._position = 0
        self.expected: list[Fetch] = []
        self._run = range(0)  # The bytes of the latest reads that followed each other.
        self._steps: collections.OrderedDict[int, list[Fetch]] = collections.OrderedDict()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> Bytes:
        start = self._position
        stop = self._size if size < 0 else min(start + size, self._size)
        if stop <= start:
            return b""
        if not self.expected:
            self._fetch_ahead_of(start, stop)
        data = self._file.read(start, stop)
        self._position = stop
        return data

    def _fetch_ahead_of(self, start: int, stop: int) -> None:
        """The further a file has been read in order, the further it is fetched ahead."""
        if start != self._run.stop:
            self._run = range(start, start)
            self._steps.clear()
        passed = len(self._run) // STEP_BYTES
        self._run = range(self._run.start, stop)
        while self._steps and next(iter(self._steps)) + STEP_BYTES <= start:
            self._steps.popitem(last=False)
        reached = max(next(reversed(self._steps)) + STEP_BYTES, stop) if self._steps else stop
        goal = min(stop + min(2 * (passed - 1), _MOST_STEPS) * STEP_BYTES, self._size)
        for offset in range(reached, goal, STEP_BYTES):
            self._steps[offset] = self._file.fetches([(offset, offset + STEP_BYTES)])
            for fetch in self._steps[offset]:
                fetch.start()

    def close(self) -> None:
        self.expected = []
        self._steps.clear()
        super().close()


class _Output:
    def __init__(self, location: "Location", stream: pa.NativeFile) -> None:
        self._location, self._stream = location, stream
        self.closed = False

    def write(self, data: pa.Buffer | bytes) -> int:
        with self._location.requesting("write"):
            return self._stream.write(data)

    def flush(self) -> None:
        with self._location.requesting("write"):
            self._stream.flush()

    def close(self) -> None:
        self.closed = True
        with self._location.requesting("write"):
            self._stream.close()
