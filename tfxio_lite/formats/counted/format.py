"""Counted shards as a format. A fragment is one part of a shard."""

import functools
import hashlib
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.coders.joined_records import JoinedRecords
from tfxio_lite.coders.record_decoder import RecordDecoder
from tfxio_lite.errors import DataError
from tfxio_lite.formats.counted.shard import Shard
from tfxio_lite.sources.contract import Format, Fragment
from tfxio_lite.storage.filesystems import Fetch, remote_file

# So much of the first and the last shard goes into the fingerprint, which must take no pass.
_SAMPLED_BYTES = 1 << 16
# Of a shard that is one of Beam's tasks, this many parts are fetched ahead.
_FIRST_PARTS = 32


class CountedRecords(Format):
    """Its rows are counted, and its fragments listed, without reading a record."""

    is_counted = True

    def __init__(
        self, description: str, name: str, shards: Sequence[Shard], decoder: RecordDecoder
    ) -> None:
        self._description, self._shards, self._decoder = description, shards, decoder
        self.logical_name = self.physical_name = name

    @property
    def description(self) -> str:
        return self._description

    @property
    def schema(self) -> pa.Schema:
        return self._decoder.schema

    @property
    def stored_bytes(self) -> int:
        return sum(shard.size for shard in self._shards)

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        return [fragment for task in self.tasks() for fragment in self._fragments_of(task)]

    @functools.cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr([(each.size, each.count) for each in self._shards]).encode())
        for shard in dict.fromkeys([*self._shards[:1], *self._shards[-1:]]):
            digest.update(shard.location.read_range(0, _SAMPLED_BYTES))
        return digest.hexdigest()

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        shard, part = fragment.locator
        records = self._shards[shard].read(part)
        return self._decode(records, fragment, range(fragment.num_rows), columns)

    def take(self, fragment: Fragment, rows: np.ndarray, columns: Sequence[str]) -> pa.RecordBatch:
        shard, part = fragment.locator
        return self._decode(self._shards[shard].take(part, rows), fragment, rows, columns)

    @property
    def is_remote(self) -> bool:
        return any(not shard.location.is_local for shard in self._shards[:1])

    def fetches(
        self, fragment: Fragment, columns: Sequence[str], rows: np.ndarray | None = None
    ) -> Sequence[Fetch]:
        index, part = fragment.locator
        shard = self._shards[index]
        if shard.location.is_local:
            return ()
        return remote_file(shard.location).fetches(shard.requests(part, rows))

    # A task is a whole shard: a worker that starts inside a TFRecord file passes all before that.

    def tasks(self) -> Sequence[int]:
        return range(len(self._shards))

    def read_task(self, task: int, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return (self.read(fragment, columns) for fragment in self._fragments_of(task))

    def task_fetches(self, task: int, columns: Sequence[str]) -> Sequence[Fetch]:
        first = itertools.islice(self._fragments_of(task), _FIRST_PARTS)
        return list(dict.fromkeys(each for part in first for each in self.fetches(part, columns)))

    def locate_in_task(self, task: int, row: int, column: str) -> tuple[str, int | None]:
        return str(self._shards[task].location), row

    def _fragments_of(self, index: int) -> Iterator[Fragment]:
        shard = self._shards[index]
        path = str(shard.location)
        for part in range(shard.num_parts):
            rows = shard.rows_of(part)
            size = len(rows) * shard.record_bytes
            yield Fragment(path, rows.start, len(rows), size, (index, part))

    def _decode(
        self,
        records: JoinedRecords,
        fragment: Fragment,
        rows: range | np.ndarray,
        columns: Sequence[str],
    ) -> pa.RecordBatch:
        decoder = self._decoder.select({(column,) for column in columns})
        try:
            return decoder.decode_joined(records).batch.select(columns)
        except DataError as error:
            row = None if error.row is None else fragment.first_row + int(rows[error.row])
            raise error.located(origin=fragment.path, row=row) from error.__cause__
