"""An ArrayRecord shard: a Riegeli file that ends in an index of its chunks.

| signature | chunks of records | the index, a chunk | padding | the postscript, a last block |
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.coders.joined_records import JoinedRecords
from tfxio_lite.errors import UnsupportedError
from tfxio_lite.formats.counted import riegeli
from tfxio_lite.formats.counted.shard import Shard, picked
from tfxio_lite.storage.documents.parsing import damaged
from tfxio_lite.storage.filesystems import read_range
from tfxio_lite.storage.filesystems.fetching.ranges import Range
from tfxio_lite.tensors.values import splits_of

_MAGIC = 0x71930E704FDAE05E
# The postscript and the index's entries are protobufs of varints. These are their fields' tags.
_INDEX_OFFSET, _MAGIC_NUMBER = 0x08, 0x10
_CHUNK_OFFSET, _CHUNK_RECORDS = 0x08, 0x18


class _Index(NamedTuple):
    """The first byte and the first record of each chunk, and then the end of the last."""

    offsets: np.ndarray
    first_records: np.ndarray


class ArrayRecordShard(Shard):
    _index: _Index | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_index": None}

    def read(self, part: int) -> JoinedRecords:
        return self.take(part, np.arange(len(self.rows_of(part))))

    def take(self, part: int, rows: np.ndarray) -> JoinedRecords:
        if not len(rows):
            return JoinedRecords(b"", np.zeros(0, np.int64))
        rows = rows + self.rows_of(part).start
        with self._indexed() as (file, (offsets, first_records)):
            chunk_of_row = first_records.searchsorted(rows, "right") - 1
            chunks, among_read = np.unique(chunk_of_row, return_inverse=True)
            records = _read_chunks(file, offsets[chunks], int(offsets[chunks[-1] + 1]))
            starts = splits_of(first_records[chunks + 1] - first_records[chunks])
            if starts[-1] != len(records):
                raise ValueError("its index does not count the records of its chunks")
        places = starts[among_read] + rows - first_records[chunk_of_row]
        is_all = np.array_equal(places, np.arange(len(records)))
        return records if is_all else picked(records, places)

    def requests(self, part: int, rows: np.ndarray | None) -> list[Range]:
        wanted = self.rows_of(part)
        ends = [wanted[0], wanted[-1]] if rows is None else wanted.start + rows[[0, -1]]
        with self._indexed() as (_, (offsets, first_records)):
            first, end = first_records.searchsorted(ends, "right")
            return [(int(offsets[first - 1]), int(offsets[end]))]

    @contextlib.contextmanager
    def _indexed(self) -> Iterator[tuple[pa.NativeFile, _Index]]:
        with self._open() as file, self.location.errors("read"), self._naming_damage():
            self._index = self._index or self._read_index(file)
            yield file, self._index

    def _read_index(self, file: pa.NativeFile) -> _Index:
        last_block = self.size - riegeli.BLOCK_BYTES
        if last_block <= 0 or last_block % riegeli.BLOCK_BYTES:
            raise ValueError("it does not end as an ArrayRecord file does")
        postscript = _read_chunks(file, np.array([last_block]), self.size).data
        places = _field(postscript, _INDEX_OFFSET)
        if _MAGIC not in _field(postscript, _MAGIC_NUMBER) or not 0 < places[0] < last_block:
            raise ValueError("it does not end as an ArrayRecord file does")
        index = _read_chunks(file, places[:1], last_block)
        entries = index.data[index.sizes[0] :]  # The first record describes the writer.
        offsets = np.append(_field(entries, _CHUNK_OFFSET), places[0])
        first_records = splits_of(_field(entries, _CHUNK_RECORDS))
        if len(offsets) != len(first_records) or (np.diff(offsets) <= 0).any():
            raise ValueError("its index is malformed")
        if first_records[-1] != self.count:
            raise self._miscounted(f"{first_records[-1]:,}")
        return _Index(offsets, first_records)

    @contextlib.contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except UnsupportedError as error:
            raise UnsupportedError(f"{self.location} cannot be read: {error}") from None
        except ValueError as error:
            if type(error) is not ValueError:
                raise
            raise damaged(self.location, str(error)) from None


def _read_chunks(file: pa.NativeFile, offsets: np.ndarray, stop: int) -> JoinedRecords:
    start = int(offsets[0])
    return riegeli.records_of(read_range(file, start, stop - start).to_pybytes(), start, offsets)


def _field(messages: bytes, tag: int) -> np.ndarray:
    """Return one field's values, from messages of varints that follow one another."""
    tags, values = riegeli.varints(messages).reshape(-1, 2).T
    return values[tags == tag]
