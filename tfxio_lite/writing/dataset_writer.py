"""A write from one process: all of its batches are committed, or none."""

from collections.abc import Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Self

import pyarrow as pa

from tfxio_lite.errors import ArgumentError, UnsupportedError
from tfxio_lite.progress import progress_bar
from tfxio_lite.storage.documents.manifest import Summary
from tfxio_lite.storage.filesystems.locks import LocalLock, exclusive
from tfxio_lite.storage.snapshots import Snapshot
from tfxio_lite.typing import PathLike
from tfxio_lite.writing.options import DEFAULT_OPTIONS, WriteOptions
from tfxio_lite.writing.plan import StagedShard, plan_write
from tfxio_lite.writing.shards import ShardWriter

if TYPE_CHECKING:
    from tqdm import tqdm


class DatasetWriter:
    """Commits when its `with` block ends, unless by an exception. `summary` then tells how much.

    Without a schema, that of the dataset being appended to or of the first batch is used.
    """

    def __init__(
        self,
        path: PathLike,
        schema: pa.Schema | None = None,
        options: WriteOptions = DEFAULT_OPTIONS,
        *,
        progress: bool | None = None,
        total_rows: int | None = None,
        inputs: Sequence[Snapshot] = (),
    ) -> None:
        self.plan = plan_write(path, schema, options, inputs=inputs)
        self._progress = (progress, f"Writing {self.plan.staging.dataset.name}", total_rows)
        self._bar: tqdm | None = None
        self._lock: LocalLock | None = None
        self._shards: ShardWriter | None = None
        self._is_new, self._accepts_rows = True, False
        self.summary = Summary(0, 0, 0)

    def __enter__(self) -> Self:
        if not self._is_new:
            raise UnsupportedError("A DatasetWriter writes once. Make another.")
        self._is_new = False
        staging = self.plan.staging
        try:
            if (folder := staging.dataset).is_local:  # Elsewhere, each shard renews a lease.
                with exclusive(folder):
                    # The commit would clear them too, but they may be what has filled the disk.
                    self.plan.ending().clear_dead_writes()
                    self._lock = staging.lock()
            self._bar = progress_bar(*self._progress)
        except BaseException:
            self._release(committed=False)
            raise
        self._accepts_rows = True
        return self

    def write(self, batch: pa.RecordBatch | pa.Table, is_lent: bool = True) -> None:
        """Add rows. Lent ones are copied, so the caller may reuse its buffers."""
        self._require_usable()
        self._accepts_rows = False  # A batch that failed halfway must not be committed.
        if not isinstance(batch, (pa.RecordBatch, pa.Table)):
            raise ArgumentError(f"Expected a RecordBatch or Table, not {type(batch).__name__}.")
        if self._shards is None:
            self._shards = self.plan.shard_writer(batch.schema, is_locked=bool(self._lock))
        self._shards.conformer.accept(batch.schema)
        for part in batch.to_batches() if isinstance(batch, pa.Table) else [batch]:
            self._shards.write(part, is_lent)
            if self._bar is not None:
                self._bar.update(part.num_rows)
        self._accepts_rows = True

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        committed = False
        try:
            if kind is None:
                self._require_usable()
                self.summary = self.plan.commit(self._finish())
                committed = True
        finally:
            self._release(committed)

    def _require_usable(self) -> None:
        if not self._accepts_rows:
            raise UnsupportedError(
                "A DatasetWriter works only inside its `with` block, and not after an error."
            )

    def _finish(self) -> list[StagedShard]:
        if self._shards is None:
            if self.plan.schema is None:
                return []
            self._shards = self.plan.shard_writer(self.plan.schema, is_locked=bool(self._lock))
        shards = self._shards.finish(at_least_one=not self.plan.first_number)
        return [StagedShard(shard, self._shards.schema) for shard in shards]

    def _release(self, committed: bool) -> None:
        self._accepts_rows = False
        try:
            if self._shards is not None:
                self._shards.close()
            if not committed:
                self.plan.abandon()
        finally:
            if self._lock is not None:
                self._lock.release()
            if self._bar is not None:
                self._bar.close()
