"""What the calls that rewrite shards share: the version they read, and staging new shards."""

import contextlib
import itertools
import secrets
from collections.abc import Callable, Iterator, Sequence
from types import TracebackType
from typing import Self

import pyarrow as pa

from tfxio_lite.formats.parquet.foreign import parse_footer
from tfxio_lite.formats.shards import format_of
from tfxio_lite.maintenance.commit import REWRITE_MARK, MaintenanceCommit, Replacement
from tfxio_lite.metadata.stamps import Stamped
from tfxio_lite.progress import counting
from tfxio_lite.sources.contract import Fragment
from tfxio_lite.sources.prefetch import map_ahead
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.documents.manifest import Manifest, Shard, number_of, shard_name
from tfxio_lite.storage.documents.seal import read_listed_footer
from tfxio_lite.storage.filesystems import Location, resolve
from tfxio_lite.storage.filesystems.locks import LocalLock, exclusive
from tfxio_lite.storage.filesystems.outcome import Outcome
from tfxio_lite.storage.staging import Staging
from tfxio_lite.storage.versions import following_retirement, require_manifest
from tfxio_lite.typing import FileSystemLike, PathLike
from tfxio_lite.writing.encoders import checked_compression
from tfxio_lite.writing.options import WriteOptions
from tfxio_lite.writing.shards import ShardWriter
from tfxio_lite.writing.targets import refuse_built_split

# The codecs that "auto" never chooses, by their names in a Parquet footer.
_CHOSEN_CODECS = {"ZSTD": "zstd", "LZ4": "lz4", "GZIP": "gzip", "BROTLI": "brotli"}


def open_for_change(path: PathLike, filesystem: FileSystemLike | None) -> tuple[Location, Manifest]:
    folder = resolve(path, filesystem)
    manifest = require_manifest(folder)
    refuse_built_split(folder)
    return folder, manifest


def source_at(folder: Location, manifest: Manifest) -> Source:
    return Source.of(format_of(folder, manifest))


def new_commit(folder: Location) -> MaintenanceCommit:
    return MaintenanceCommit(Staging(folder, secrets.token_hex(8)), Outcome(folder))


class Rewrite:
    """Stages shards in its `with` block. What `commit` has not published by its end is removed."""

    def __init__(self, folder: Location, file_format: str, compression: str | None) -> None:
        self.commit, self._format = new_commit(folder), file_format
        self._compression = compression and checked_compression(compression, file_format)
        self._staging = self.commit.staging
        self._lock: LocalLock | None = None
        self._serials = itertools.count()

    def __enter__(self) -> Self:
        folder = self._staging.dataset
        try:
            if folder.is_local:
                with exclusive(folder):
                    self.commit.clear_dead_writes()
                    self._lock = self._staging.lock()
            if self._lock is None:
                self._staging.renew_lease()
                (self._staging.folder / REWRITE_MARK).write_bytes(b"")
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if kind is not None:
                self.commit.abandon()
        finally:
            if self._lock is not None:
                self._lock.release()

    def stage(
        self,
        source: Source,
        groups: Sequence[Sequence[Shard]],
        schema_of: Callable[[Sequence[Shard]], pa.Schema],
        read: Callable[[Fragment], pa.RecordBatch],
        progress: tuple[bool | None, str],
    ) -> list[Replacement]:
        """Write one shard for each group of shards, a few fragments at a time.

        Args:
            source: has the groups' rows, fragment by fragment.
            schema_of: gives the stored schema of a group's new shard.
            read: gives the rows to store for a fragment. It runs on several threads.
            progress: whether to show a bar, and its title.
        """
        by_path = {
            path: list(fragments)
            for path, fragments in itertools.groupby(source.fragments, lambda each: each.path)
        }
        folder = self._staging.dataset
        fragments = [
            [each for shard in group for each in by_path.get(str(folder / shard.name), ())]
            for group in groups
        ]
        total = sum(shard.rows for group in groups for shard in group)
        batches = map_ahead(read, [each for own in fragments for each in own], None)

        def batches_of(own: Sequence[Fragment]) -> Iterator[pa.RecordBatch]:
            for fragment in own:
                yield next(batches)
                advance(fragment.num_rows)

        with contextlib.closing(batches), counting(*progress, total) as advance:
            return [
                self.write(group, schema_of(group), batches_of(own))
                for group, own in zip(groups, fragments, strict=True)
            ]

    def write(
        self, group: Sequence[Shard], schema: pa.Schema, batches: Iterator[pa.RecordBatch]
    ) -> Replacement:
        """Stage these rows as one shard, whose name sorts where the group's names do."""
        staging = self._staging
        serial = f"{next(self._serials):016x}"  # Beam gives many shards one number.
        name = shard_name(number_of(group[0].name), staging.write_id, self._format, serial)

        def place(_: int) -> Location:
            if self._lock is None:
                staging.renew_lease()
            return staging.shard_folder / name

        compression = self._compression or self._compression_of(group[0])
        options = WriteOptions(compression=compression, format=self._format)
        with contextlib.closing(ShardWriter(Stamped.read(schema), options, place)) as writer:
            for batch in batches:
                writer.write(batch, is_lent=False)
            return Replacement(group, writer.finish(at_least_one=True), schema.names)

    def _compression_of(self, shard: Shard) -> str:
        """Return the codec that a Parquet shard's writer asked for. Arrow's footer names none."""

        def codec_of(location: Location) -> str:
            with location.open_input() as file, location.errors("read"):
                footer = read_listed_footer(file, location, self._format, shard)
            return parse_footer(footer).metadata.row_group(0).column(0).compression

        if self._format != "parquet" or not shard.rows:
            return "auto"
        codec = following_retirement(self._staging.dataset / shard.name, codec_of)
        return _CHOSEN_CODECS.get(codec, "auto")
