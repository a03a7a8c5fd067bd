"""A snapshot of TFRecord files, and the extents of records in them."""

import contextlib
import functools
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tfxio_lite.errors import DataError
from tfxio_lite.formats.sidecars import files_in
from tfxio_lite.formats.streams import ByteStream
from tfxio_lite.formats.tfrecord import framing
from tfxio_lite.formats.tfrecord.framing import Frames
from tfxio_lite.sources.ahead import ReadAhead
from tfxio_lite.storage.discovery import DataFile, discover
from tfxio_lite.storage.filesystems import Fetch, resolve_all
from tfxio_lite.typing import FileSystemLike, PathsLike


class Extent(NamedTuple):
    """Where some whole records lie, and a digest of their checksums."""

    file: int
    offset: int
    size: int
    first_record: int
    num_records: int
    digest: bytes

    @classmethod
    def of(cls, file: int, frames: Frames) -> "Extent":
        digest = hashlib.sha256(frames.stored_checksums().tobytes()).digest()[:16]
        return cls(
            file, frames.offset, frames.size, frames.first_record, frames.num_records, digest
        )


# What one Beam worker reads: a whole file, by its number, or an extent.
RecordTask = int | Extent


class RecordFiles:
    """Files are listed, and their records counted, when that is first needed."""

    def __init__(self, patterns: PathsLike, filesystem: FileSystemLike | None = None) -> None:
        self.patterns = resolve_all(patterns, filesystem)
        self._streams: dict[int, ByteStream] = {}
        self._extents: list[Extent] | None = None

    def __str__(self) -> str:
        more = len(self.patterns) - 1
        return f"{self.patterns[0]}" + (f" and {more} more" if more else "")

    @functools.cached_property
    def entries(self) -> Sequence[DataFile]:
        return discover(self.patterns, as_records=True, pick=files_in("tfrecord"))

    @property
    def is_remote(self) -> bool:
        return not all(pattern.is_local for pattern in self.patterns)

    @property
    def stored_bytes(self) -> int:
        return sum(entry.size for entry in self.entries)

    @property
    def extents(self) -> Sequence[Extent]:
        if self._extents is None:
            for _ in self.scan():
                pass
        return self._extents or []

    def scan(self) -> Iterator[Frames]:
        """Yield all frames. A whole pass also finds the extents, which saves another."""
        extents = []
        ahead = ReadAhead(lambda want: self.fetches(want.fragment), self.is_remote)
        for file in ahead.in_order(len(self.entries)):
            for frames in ahead.through(file, functools.partial(self.frames_of, file)):
                extents.append(Extent.of(file, frames))
                yield frames
        if self._extents is None:
            self._extents = extents

    def frames_of(self, task: RecordTask) -> Iterable[Frames]:
        if isinstance(task, Extent):
            return [self.read(task)]
        return framing.all_frames(self._stream(task))

    def read(self, extent: Extent) -> Frames:
        stream = self._stream(extent.file)
        frames = framing.read_frames(stream, extent.offset, extent.size, extent.first_record)
        if Extent.of(extent.file, frames) != extent:
            raise stream.changed()
        return frames

    def fetches(self, task: RecordTask) -> Sequence[Fetch]:
        """Of a whole file, this is only the start. Reading in order fetches the rest ahead."""
        if isinstance(task, Extent):
            return self._stream(task.file).fetches(task.offset, task.size)
        return self._stream(task).fetches(0, framing.EXTENT_BYTES)

    def read_raw(self, task: RecordTask) -> Iterator[bytes]:
        for frames in self.frames_of(task):
            yield from frames.records()

    def tasks(self) -> Sequence[int]:
        return range(len(self.entries))

    def subdivide(self, file: int) -> Iterable[RecordTask]:
        """Cut a large plain file into extents.

        That takes a pass over its headers: bytes inside a record may look like any number of
        frames, so only the chain from the start tells where a record begins.
        """
        if self.entries[file].size <= framing.EXTENT_BYTES or self._stream(file).compressed:
            return [file]
        return (Extent.of(file, frames) for frames in self.frames_of(file))

    def _stream(self, file: int) -> ByteStream:
        if file not in self._streams:
            entry = self.entries[file]
            self._streams.setdefault(file, framing.record_stream(entry.location, entry.size))
        return self._streams[file]


@contextlib.contextmanager
def errors_in(frames: Frames) -> Iterator[None]:
    """Name the file, and the record's place there, in an error about one of these records."""
    try:
        yield
    except DataError as error:
        row = None if error.row is None else frames.first_record + error.row
        raise error.located(origin=str(frames.location), row=row) from error.__cause__
