"""One file of a known number of records, which is read in parts."""

import abc

import numpy as np
import pyarrow as pa

from tfxio_lite.coders.joined_records import JoinedRecords
from tfxio_lite.errors import CorruptionError, StorageError
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.storage.filesystems.fetching.ranges import Range

# About the size of a fragment. Shuffled orders depend on it.
_PART_BYTES = 4 << 20


class Shard(abc.ABC):
    """Its parts follow from its size and count alone, so listing them reads nothing.

    Args:
        least_record_bytes: what a record is known to take once decoded, however it is packed.
    """

    def __init__(self, location: Location, size: int, count: int, least_record_bytes: int) -> None:
        self.location, self.size, self.count = location, size, count
        self.record_bytes = max(size // max(count, 1), least_record_bytes, 1)
        num_parts = max(-(-count * self.record_bytes // _PART_BYTES), 1)
        self._part_records = max(-(-count // num_parts), 1)

    @property
    def num_parts(self) -> int:
        return -(-self.count // self._part_records)

    def rows_of(self, part: int) -> range:
        return range(part * self._part_records, min((part + 1) * self._part_records, self.count))

    @abc.abstractmethod
    def read(self, part: int) -> JoinedRecords:
        """Return the records of one part."""

    def take(self, part: int, rows: np.ndarray) -> JoinedRecords:
        """Return some records of a part, counted from its first. They are in rising order."""
        return picked(self.read(part), rows)

    def requests(self, part: int, rows: np.ndarray | None) -> list[Range]:
        """Return about what reading a part, or some of its rows, will ask a store for."""
        return []

    def _open(self) -> pa.NativeFile:
        file = self.location.open_input()
        if file.size() != self.size:
            file.close()
            raise StorageError(f"{self.location} has changed since it was opened. Open it again.")
        return file

    def _miscounted(self, found: str) -> CorruptionError:
        return CorruptionError(
            f"{self.location} holds {found} records, but its dataset's info says {self.count:,}. "
            "Restore the file, or prepare the dataset again."
        )


def joined_spans(data: bytes | np.ndarray, starts: np.ndarray, stops: np.ndarray) -> bytes:
    """Return these spans of bytes, one after another. They lie within `data`."""
    if not len(starts):
        return b""
    # The spans are every other string of an array, which Arrow gathers without looking at the rest.
    offsets = np.stack([starts, stops], axis=1).astype(np.int64).ravel()
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    strings = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers, 0)
    every_other = pa.py_buffer(np.arange(0, len(offsets), 2))
    spans = strings.take(pa.Array.from_buffers(pa.int64(), len(starts), [None, every_other]))
    return spans.buffers()[2].slice(0, int((stops - starts).sum())).to_pybytes()


def picked(records: JoinedRecords, rows: np.ndarray) -> JoinedRecords:
    stops = (np.cumsum(records.sizes + records.gap) + (records.first - records.gap))[rows]
    sizes = records.sizes[rows]
    return JoinedRecords(joined_spans(records.data, stops - sizes, stops), sizes)
