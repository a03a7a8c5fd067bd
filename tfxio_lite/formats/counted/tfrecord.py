"""A TFRecord shard. It has no index, so a part is found by passing the parts before it, once."""

import os
import threading

import numpy as np
import pyarrow as pa

from tfxio_lite.coders.joined_records import JoinedRecords
from tfxio_lite.formats.counted.shard import Shard
from tfxio_lite.formats.tfrecord.framing import Frames, frame_bounds, starts_with_record
from tfxio_lite.kernels.tfrecord import FRAME_BYTES, HEADER_BYTES
from tfxio_lite.storage.filesystems import Location, read_range
from tfxio_lite.storage.filesystems.fetching.ranges import Range

# Records differ in size. Reading this much more than their mean usually spares a second request.
_MARGIN = 1.1
# Reading a record of this size costs more than going to the next header, on a disk and on a store.
_WORTH_A_SEEK, _WORTH_A_REQUEST = 16 << 10, 4 << 20
# Of the parts that must be passed to find one, this many are fetched ahead.
_MOST_PASSED_PARTS = 32


class TfRecordShard(Shard):
    def __init__(self, location: Location, size: int, count: int, least_record_bytes: int) -> None:
        super().__init__(location, size, count, least_record_bytes)
        self._offsets = [0]  # Of each part that has been reached.
        # By process, since a fork may copy a lock that is held.
        self._locks: dict[int, threading.Lock] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_locks": {}, "_offsets": self._offsets.copy()}

    def read(self, part: int) -> JoinedRecords:
        with self._open() as file, self.location.errors("read"):
            frames = self._walk_to(file, part) if len(self._offsets) <= part + 1 else None
            if frames is None:
                frames = self._frames(file, part, self._offsets[part + 1] - self._offsets[part])
        return frames.joined()

    def requests(self, part: int, rows: np.ndarray | None) -> list[Range]:
        if part < (unknown := len(self._offsets) - 1):
            return [(self._offsets[part], self._offsets[part + 1])]
        # Even shares of the file stand in for the parts, and each may reach into its neighbours'.
        shares = range(max(unknown - 1, 0), min(part + 2, self.num_parts))[:_MOST_PASSED_PARTS]
        step = -(-self.size // self.num_parts)
        return [(share * step, min((share + 1) * step, self.size)) for share in shares]

    def _walk_to(self, file: pa.NativeFile, wanted: int) -> Frames | None:
        """Find where a part ends. Return its frames, unless another thread came by first."""
        frames = None
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            while (part := len(self._offsets) - 1) <= wanted:
                rows, offset = self.rows_of(part), self._offsets[part]
                if part < wanted and (end := self._end_by_headers(file, part)) is not None:
                    self._offsets.append(end)
                    continue
                share = len(rows) / (self.count - rows.start)
                frames = self._frames(file, part, int((self.size - offset) * share * _MARGIN))
                if rows.stop == self.count and offset + frames.size != self.size:
                    raise self._miscounted("more")
                self._offsets.append(offset + frames.size)
        return frames

    def _end_by_headers(self, file: pa.NativeFile, part: int) -> int | None:
        """Pass large records unread. Return None for small ones, and for whatever is wrong."""
        least = _WORTH_A_SEEK if self.location.is_local else _WORTH_A_REQUEST
        if self.size // self.count < least:
            return None
        offset = self._offsets[part]
        for _ in self.rows_of(part):
            header = read_range(file, offset, HEADER_BYTES).to_pybytes()
            if not starts_with_record(header):
                return None
            offset += int.from_bytes(header[:8], "little") + FRAME_BYTES
        return offset if offset < self.size else None

    def _frames(self, file: pa.NativeFile, part: int, likely_size: int) -> Frames:
        rows, offset = self.rows_of(part), self._offsets[part]
        data = read_range(file, offset, likely_size).to_pybytes()
        while True:
            bounds = np.ascontiguousarray(frame_bounds(data)[: len(rows) + 1])
            frames = Frames(self.location, offset, rows.start, data, bounds)
            if frames.num_records == len(rows):
                return frames
            missing = frames.size + frames.next_frame_size() - len(data)
            if offset + frames.size == self.size:
                raise self._miscounted(f"{rows.start + frames.num_records:,}")
            more = read_range(file, offset + len(data), max(missing, len(data) // 2))
            if more.size < missing:
                raise frames.cut_short()
            data += more.to_pybytes()
