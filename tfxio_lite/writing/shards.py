"""A stream of batches to sealed, staged shards."""

import collections
import contextlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa

from tfxio_lite.arrow.batches import empty_batch
from tfxio_lite.errors import DataError, Error
from tfxio_lite.metadata.stamps import Stamped
from tfxio_lite.storage.agreement import Conformer
from tfxio_lite.storage.documents.manifest import Shard
from tfxio_lite.storage.documents.parsing import RowGroup
from tfxio_lite.storage.documents.seal import seal_file
from tfxio_lite.storage.filesystems import Location, resolve
from tfxio_lite.storage.filesystems.durability import sync
from tfxio_lite.writing.encoders import (
    ENCODERS,
    Encoder,
    Encoding,
    choose_options,
    require_encodable,
)
from tfxio_lite.writing.options import WriteOptions
from tfxio_lite.writing.row_groups import Group, RowGrouper

_SLICE_ROWS = 1 << 16  # Bounds the scratch arrays that one huge batch needs.
_GROUPS_IN_FLIGHT = 2
_EARLY_SYNC_BYTES = 16 << 20


class ShardWriter:
    """Checks and groups rows in the caller's thread, and encodes them in another."""

    def __init__(
        self, stored: Stamped, options: WriteOptions, place: Callable[[int], Location]
    ) -> None:
        """`stored` is a storable schema, and `place` says where the shard of each number goes."""
        self.schema, self._options, self._place = stored.schema, options, place
        self.conformer = Conformer(stored, options.file_format, options.merge_schema)
        require_encodable(self.conformer.disk_schema, options.file_format)
        self._grouper = RowGrouper(
            len(self.schema), options.rows_per_shard, options.bytes_per_shard
        )
        self._rows = 0
        self._thread = ThreadPoolExecutor(1, "tfxio_lite-writer")
        self._in_flight: collections.deque[Future[None]] = collections.deque()
        self._encoding: Encoding | None = None
        self._file: _ShardFile | None = None
        self._shards: list[Shard] = []
        self._failed = False

    def write(self, batch: pa.RecordBatch, is_lent: bool = True) -> None:
        """The caller may refill a lent batch. An error's `row` counts all rows written."""
        self.conformer.accept(batch.schema)
        for start in range(0, batch.num_rows, _SLICE_ROWS):
            try:
                part = self.conformer.conform(batch.slice(start, _SLICE_ROWS))
                self._submit(self._grouper.add(part, is_lent))
            except DataError as error:
                if error.row is None:
                    raise
                raise error.located(row=self._rows + error.row) from None
            self._rows += part.num_rows

    def finish(self, at_least_one: bool = False) -> list[Shard]:
        """Return the shards. One without rows tells other readers an empty dataset's schema."""
        self._submit(self._grouper.finish())
        while self._in_flight:
            self._in_flight.popleft().result()
        # Ctrl-C does not reach that thread, so no upload goes on behind the clean-up's back.
        self._thread.submit(self._end_last_shard, at_least_one).result()
        self._thread.shutdown()
        return self._shards

    def close(self) -> None:
        """Stop, and drop the shard that is under way."""
        self._thread.shutdown(cancel_futures=True)
        if self._file is not None:
            self._file.discard()
            self._file = None

    def _submit(self, groups: Iterable[Group]) -> None:
        for group in groups:
            while len(self._in_flight) >= _GROUPS_IN_FLIGHT:
                self._in_flight.popleft().result()
            self._in_flight.append(self._thread.submit(self._encode, group))

    def _encode(self, group: Group) -> None:
        if self._failed:  # An encoder must not be used after an error, which is on its way up.
            return
        self._failed = True
        limit = self._options.bytes_per_shard
        if limit and self._file is not None and self._file.size_with(group) > limit:
            self._end_shard()
        if self._file is None:
            self._file = self._open(group.batch)
        self._file.write(group)
        if group.ends_shard:
            self._end_shard()
        self._failed = False

    def _open(self, sample: pa.RecordBatch) -> "_ShardFile":
        file_format, compression = self._options.file_format, self._options.compression or "none"
        if self._encoding is None:
            with _storing():
                self._encoding = choose_options(sample, file_format, compression)
        target = self._place(len(self._shards))
        return _ShardFile(target, file_format, sample.schema, self._encoding)

    def _end_last_shard(self, at_least_one: bool) -> None:
        if at_least_one and not self._rows:
            self._file = self._open(empty_batch(self.conformer.disk_schema))
        self._end_shard()

    def _end_shard(self) -> None:
        if self._file is not None:
            self._shards.append(self._file.finish(self.schema))
            self._file = None


@contextlib.contextmanager
def _storing() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowCapacityError) as error:
        raise DataError(f"the rows cannot be stored: {error}") from error


class _ShardFile:
    """One shard under way. It is sealed in a local file, and uploaded if it belongs elsewhere."""

    def __init__(
        self, target: Location, file_format: str, schema: pa.Schema, encoding: Encoding
    ) -> None:
        self._target, self._format = target, file_format
        self._scratch = None
        self._local = target
        if not target.is_local:
            with target.errors("make a temporary file for"):
                self._scratch = tempfile.TemporaryDirectory(prefix="tfxio_lite-")
            self._local = resolve(os.path.join(self._scratch.name, target.name))
        self._groups: list[RowGroup] = []
        self._with_nulls: set[str] = set()
        self._sync_thread = ThreadPoolExecutor(1, "tfxio_lite-sync")
        self._syncing: Future[None] | None = None
        self._synced_bytes = 0
        self._sink = self._local.open_output()
        with self._local.errors("write"):
            self._encoder: Encoder = ENCODERS[file_format](self._sink, schema, encoding)
        # The footer holds the schema up to three times, and some 100 bytes for each chunk.
        self._footer_bytes, self._chunk_bytes = 3 * schema.serialize().size, 100 * len(schema)

    def size_with(self, group: Group) -> float:
        """Estimate the size of the file, were it to end with this group."""
        written = sum(done.num_bytes for done in self._groups)
        footer = self._footer_bytes + self._chunk_bytes * (len(self._groups) + 1)
        return self._sink.tell() * (1 + group.num_bytes / written) + footer

    def write(self, group: Group) -> None:
        batch = group.batch
        with self._local.errors("write"), _storing():
            self._encoder.write(batch)
        self._groups.append(RowGroup(batch.num_rows, group.num_bytes))
        columns = zip(batch.schema.names, batch.columns, strict=True)
        self._with_nulls.update(name for name, column in columns if column.null_count)
        if self._scratch is None and self._sink.tell() - self._synced_bytes >= _EARLY_SYNC_BYTES:
            self._sync_early()

    def _sync_early(self) -> None:
        """Let the disk work while rows are encoded, so that the last sync has little left to do."""
        if self._syncing is not None:
            if not self._syncing.done():
                return
            self._syncing.result()  # The system tells of a failed write only once.
        self._synced_bytes = self._sink.tell()
        self._syncing = self._sync_thread.submit(sync, self._local)

    def finish(self, schema: pa.Schema) -> Shard:
        with self._local.errors("write"):
            starts = self._encoder.finish()
            self._sink.close()
            with_nulls = sorted(self._with_nulls)
            shard = seal_file(
                self._local.path,
                self._format,
                starts,
                schema,
                self._groups,
                with_nulls,
                self._encoder.list_pages,
            )
        self._sync_thread.shutdown()
        if self._syncing is not None:
            self._syncing.result()
        if self._scratch is None:
            sync(self._local)
        else:
            self._local.copy_to(self._target)
            self._scratch.cleanup()
        return shard

    def discard(self) -> None:
        self._sync_thread.shutdown()
        with contextlib.suppress(Error, OSError):
            self._sink.close()
            self._local.delete()
        if self._scratch is not None:
            self._scratch.cleanup()
