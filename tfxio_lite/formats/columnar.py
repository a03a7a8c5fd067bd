"""What Parquet and Arrow files share: manifests, agreeing schemas, partitions and footers."""

import abc
import contextlib
import functools
import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self, SupportsIndex, TypeVar

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.access import plain_array
from tfxio_lite.arrow.batches import make_batch, relabelled
from tfxio_lite.arrow.pandas_index import described_index
from tfxio_lite.arrow.types import plain_type
from tfxio_lite.errors import ArgumentError, DataError, NotFoundError, unknown_name
from tfxio_lite.formats.columnar_files import (
    FileReader,
    Outline,
    SealedShard,
    decoding,
    opened_on_store,
)
from tfxio_lite.formats.footer_cache import FileState, FooterCache
from tfxio_lite.formats.partitions import Partition, partitions_of
from tfxio_lite.formats.range_indexes import warn_of_trusted_index, with_index_columns
from tfxio_lite.formats.sidecars import files_in
from tfxio_lite.metadata.inference import require_distinct_names
from tfxio_lite.metadata.stamps import stamped_layouts
from tfxio_lite.sources.contract import DatasetVersion, Format, Fragment, Task
from tfxio_lite.sources.fragments import MANY_FRAGMENTS, FragmentTable
from tfxio_lite.sources.prefetch import STORE_THREADS
from tfxio_lite.storage.columns import conformed
from tfxio_lite.storage.discovery import DataFile, PartitionValues, discover, shards_of
from tfxio_lite.storage.documents.manifest import Manifest
from tfxio_lite.storage.documents.parsing import damaged
from tfxio_lite.storage.drift import Merged, merged_schema
from tfxio_lite.storage.evolution.fills import absent_column
from tfxio_lite.storage.filesystems import (
    Fetch,
    Location,
    OpenFiles,
    RemoteInput,
    read_range,
    resolve_all,
)
from tfxio_lite.storage.snapshots import Snapshot
from tfxio_lite.storage.versions import following_retirement, manifest_at, require_manifest
from tfxio_lite.tensors.values import splits_of
from tfxio_lite.typing import (
    FileSystemLike,
    PathsLike,
)

# Files without checksums are told apart by their footer and this many windows of their data.
_WINDOWS, _WINDOW_BYTES = 4, 256 << 10
# A pipeline is sent to its runner whole, so very many fragments start as this many of Beam's tasks.
_FIRST_TASKS = 1000
T = TypeVar("T")


class ColumnarFormat(Format):
    """Files of one columnar format. They are listed at once, which fixes the snapshot."""

    file_format: str
    is_cheap_to_count = True
    _last_choice: tuple[tuple[str, ...], pa.Schema] | None = None
    # Those of the files' footers, once all have been read.
    _digests: Sequence[str] = ()

    def __init__(
        self,
        patterns: PathsLike,
        filesystem: FileSystemLike | None = None,
        manifest: Manifest | None = None,
    ) -> None:
        """With a `manifest`, `patterns` is its folder, and the rows are those of its version."""
        locations = resolve_all(patterns, filesystem)
        more = f" and {len(locations) - 1} more" if len(locations) > 1 else ""
        if manifest is None:
            files = discover(locations, pick=files_in(self.file_format))
        else:
            files = shards_of(locations[0], manifest)
        self._start(files, f"{locations[0]}{more}")

    @classmethod
    def listed(cls, files: Sequence[DataFile], description: str) -> Self:
        """Return the format of files that are known already, without asking the store again."""
        format = cls.__new__(cls)
        format._start(files, description)
        return format

    def _start(self, files: Sequence[DataFile], description: str) -> None:
        self._files, self._description = files, description
        for file in self._files:
            if file.manifest is not None and file.manifest.format != self.file_format:
                raise ArgumentError(
                    f"{file.location.parent} holds {file.manifest.format} shards, not "
                    f"{self.file_format} ones. Open it by itself, with open_dataset."
                )
        self._has_nulls: dict[str, bool] = {}
        self._tags: dict[int, str] = {}
        self._warned_of_index = False
        self._footers = FooterCache()
        self._shards = OpenFiles()

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        """A very large dataset is pickled as its folder and version, and opened again."""
        if self._has_many_fragments and len(self._datasets) == 1:
            ((folder, manifest),) = self._datasets
            is_whole = [file.shard for file in self._files] == list(manifest.shards)
            if is_whole and not self._partitions:
                return _reopened, (type(self), folder, manifest.version, self.fingerprint)
        return super().__reduce_ex__(protocol)

    @abc.abstractmethod
    def _load(self, opened: pa.NativeFile, file: DataFile) -> FileReader:
        """Read a file's footer."""

    def _open(self, file: DataFile) -> pa.NativeFile:
        return file.location.open_input()

    @property
    def description(self) -> str:
        return self._description

    @functools.cached_property
    def _datasets(self) -> list[tuple[Location, Manifest]]:
        distinct = {id(file.manifest): file for file in self._files}.values()
        return [(file.location.parent, file.manifest) for file in distinct if file.manifest]

    @property
    def snapshots(self) -> Sequence[Snapshot]:
        return [Snapshot.of(folder, manifest) for folder, manifest in self._datasets]

    @property
    def versions(self) -> Sequence[DatasetVersion]:
        return [DatasetVersion(str(folder), each.version) for folder, each in self._datasets]

    @property
    def stored_bytes(self) -> int:
        return sum(file.size for file in self._files)

    @functools.cached_property
    def schema(self) -> pa.Schema:
        stored = self._stored_schema
        return pa.schema([*stored, *(p.field for p in self._partitions.values())], stored.metadata)

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        if self._has_many_fragments:
            groups = itertools.chain.from_iterable(each.row_groups for each in self._outlines)
            sizes = np.fromiter(itertools.chain.from_iterable(groups), np.int64).reshape(-1, 2)
            starts = splits_of([len(each.row_groups) for each in self._outlines])
            return FragmentTable(sizes, starts, [file.location for file in self._files])
        fragments = []
        for index, outline in enumerate(self._outlines):
            path, first_row = str(self._files[index].location), 0
            for number, group in enumerate(outline.row_groups):
                fragments.append(Fragment(path, first_row, *group, (index, number)))
                first_row += group.rows
        return fragments

    @functools.cached_property
    def _has_many_fragments(self) -> bool:
        """Only shards count, since only their row groups are never empty."""
        shards = [file.shard for file in self._files if file.shard]
        count = sum(len(shard.row_groups) for shard in shards)
        return len(shards) == len(self._files) and count >= MANY_FRAGMENTS

    @property
    def subdivides_tasks(self) -> bool:
        return self._has_many_fragments

    def tasks(self) -> Sequence[Task]:
        if not self.subdivides_tasks:
            return self.fragments
        every = range(len(self.fragments))
        step = -(-len(every) // _FIRST_TASKS)
        return [every[start : start + step] for start in every[::step]]

    def subdivide(self, task: Task) -> Iterable[Task]:
        return self.fragments[task.start : task.stop] if isinstance(task, range) else [task]

    @functools.cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr(self._for_each_file(self._identity)).encode()).hexdigest()

    def has_nulls(self, column: str) -> bool:
        if column in self._partitions:
            return None in self._partitions[column].value_of_file
        if column in self._merged.conflicts:  # It is refused if it is chosen.
            return False
        if any(self._rows_in(index) for index in self._merged.blank.get(column, ())):
            return True
        if column not in self._has_nulls:
            outlines = self._outlines
            fragments = self.fragments if any(o.unsure_of_nulls for o in outlines) else ()
            unsure = (f for f in fragments if column in outlines[f.locator[0]].unsure_of_nulls)
            self._has_nulls[column] = any(column in o.with_nulls for o in outlines) or any(
                plain_array(self.read(fragment, [column])[0]).null_count for fragment in unsure
            )
        return self._has_nulls[column]

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        index, number = fragment.locator
        schema = self._chosen_schema(tuple(columns))
        arrays: dict[str, pa.Array] = {}
        described = self._outlines[index].range_index
        if described is not None and described.name in columns:
            if not self._warned_of_index:
                warn_of_trusted_index(described, self._description)
                self._warned_of_index = True
            numbers = described.column(fragment.first_row, fragment.num_rows)
            arrays[described.name] = _widened(numbers, schema.field(described.name), fragment)
        for name in self._absent_columns(index).intersection(columns):
            arrays[name] = absent_column(schema.field(name), fragment.num_rows)
        blank = self._merged.blank
        stored = [
            name
            for name in columns
            if not (name in self._partitions or name in arrays or index in blank.get(name, ()))
        ]
        if stored and fragment.num_rows:
            batch = self._use(index, lambda opened, reader: reader.read(opened, number, stored))
            with decoding(self._files[index].location):
                if batch.num_rows != fragment.num_rows:
                    raise damaged(
                        self._files[index].location,
                        f"row group {number} has {batch.num_rows} rows, not {fragment.num_rows}",
                    )
                if batch.schema.equals(schema):
                    return relabelled(batch, schema)
                for name, array in zip(stored, batch.columns, strict=True):
                    arrays[name] = _widened(array, schema.field(name), fragment)
        for field in (field for field in schema if field.name not in arrays):
            partition = self._partitions.get(field.name)
            if partition is None:
                arrays[field.name] = pa.nulls(fragment.num_rows, field.type)
            else:
                arrays[field.name] = partition.column(index, fragment.num_rows)
        return make_batch([arrays[name] for name in columns], schema, fragment.num_rows)

    @functools.cached_property
    def is_remote(self) -> bool:
        return not all(file.location.is_local for file in self._files)

    def fetches(
        self, fragment: Fragment, columns: Sequence[str], rows: np.ndarray | None = None
    ) -> Sequence[Fetch]:
        index, number = fragment.locator
        if self._files[index].location.is_local or not fragment.num_rows or not columns:
            return ()

        def fetches_of(opened: RemoteInput, reader: FileReader) -> Sequence[Fetch]:
            return opened.file.fetches(reader.requests(number, columns, rows))

        return self._use(index, fetches_of)

    def require_columns(self, columns: Sequence[str]) -> None:
        if conflict := next(filter(None, map(self._merged.conflicts.get, columns)), None):
            raise DataError(
                f"{conflict.problem}, unlike in {self._files[conflict.earlier].location}. "
                f"{conflict.remedy}.",
                origin=str(self._files[conflict.later].location),
            )

    def _chosen_schema(self, columns: tuple[str, ...]) -> pa.Schema:
        last = self._last_choice
        if last is None or last[0] != columns:
            if unknown := set(columns).difference(self.schema.names):
                raise unknown_name("column", min(unknown), self.schema.names)
            self.require_columns(columns)
            last = (columns, pa.schema(map(self.schema.field, columns), self.schema.metadata))
            self._last_choice = last
        return last[1]

    def _absent_columns(self, index: int) -> frozenset[str]:
        """Return the columns that were added to a shard's dataset after it was written."""
        shard = self._files[index].shard
        return frozenset(shard.absent_columns if shard else ())

    def _use(self, index: int, work: Callable[[pa.NativeFile, FileReader], T]) -> T:
        """Return what `work` makes of an open file. A shard is followed if it is retired."""
        file = self._files[index]

        def at(location: Location) -> T:
            with self._reading(index, file._replace(location=location)) as (opened, reader):
                return work(opened, reader)

        return following_retirement(file.location, at) if file.shard else at(file.location)

    @contextlib.contextmanager
    def _reading(self, index: int, file: DataFile) -> Iterator[tuple[pa.NativeFile, FileReader]]:
        try:
            with self._opened(file) as opened, decoding(file.location):
                reader = self._reader_of(index, file, opened)
                if isinstance(opened, RemoteInput) and not isinstance(reader, SealedShard):
                    self._hold_to_its_tag(index, opened)
                yield opened, reader
        except NotFoundError:
            raise NotFoundError(
                f"{file.location} is missing. If the dataset was overwritten after it was opened, "
                "or vacuumed or purged, open it again; otherwise restore the file."
            ) from None

    def _hold_to_its_tag(self, index: int, opened: RemoteInput) -> None:
        """Other rows can have the same footer, so without checksums only the store can tell."""
        opened.file.has_checksums = False
        tag = opened.file.version.tag
        if self._tags.setdefault(index, tag) != tag:
            raise _changed(self._files[index])

    def _opened(self, file: DataFile) -> contextlib.AbstractContextManager[pa.NativeFile]:
        return self._open(file) if file.location.is_local else opened_on_store(file, self._shards)

    def _reader_of(self, index: int, file: DataFile, opened: pa.NativeFile) -> FileReader:
        def load() -> FileReader:
            reader = self._load(opened, file)
            if self._digests and reader.digest != self._digests[index]:
                raise _changed(file)
            return reader

        state = FileState(index, opened.size(), _modified(file, opened))
        return self._footers.get(state, load, file.location.is_local)

    def _for_each_file(self, work: Callable[[int], T]) -> list[T]:
        indices = range(len(self._files))
        if all(file.location.is_local or file.shard for file in self._files):
            return list(map(work, indices))
        with ThreadPoolExecutor(STORE_THREADS, "tfxio_lite-footers") as pool:
            return list(pool.map(work, indices))

    @functools.cached_property
    def _outlines(self) -> list[Outline]:
        latest: list[pa.Schema] = []

        def outline_of(index: int) -> Outline:
            file = self._files[index]
            if file.manifest is not None and (shard := file.shard) is not None:
                nulls = frozenset(shard.columns_with_nulls)
                return Outline(
                    file.manifest.schema,
                    shard.row_groups,
                    shard.footer_sha256,
                    nulls,
                    is_sealed=True,
                )
            with self._reading(index, file) as (opened, reader):
                outline = reader.outline(opened)
                if not isinstance(reader, SealedShard):
                    outline = outline._replace(range_index=described_index(outline.schema))
            for schema in latest[-1:]:  # Thousands of files share one schema object.
                if schema.equals(outline.schema, check_metadata=True):
                    return outline._replace(schema=schema)
            latest[:] = [outline.schema]
            return outline

        outlines = self._for_each_file(outline_of)
        self._digests = [outline.digest for outline in outlines]
        return with_index_columns(outlines, self._description)

    def _identity(self, index: int) -> tuple[str, str, PartitionValues]:
        file, outline = self._files[index], self._outlines[index]
        sample = hashlib.sha256()
        if not outline.digest_covers_data:
            size = file.size
            step = max(_WINDOW_BYTES, (size - _WINDOW_BYTES) // (_WINDOWS - 1))
            with file.location.open_input() as opened, file.location.errors("read"):
                for start in range(0, size, step)[:_WINDOWS]:
                    sample.update(read_range(opened, start, _WINDOW_BYTES))
        return outline.digest, sample.hexdigest(), file.partition

    @property
    def _stored_schema(self) -> pa.Schema:
        return self._merged.schema

    @functools.cached_property
    def _merged(self) -> Merged:
        schemas: list[pa.Schema] = []
        for file, outline in zip(self._files, self._outlines, strict=True):
            if schemas and (
                outline.schema is schemas[-1] or schemas[-1].equals(outline.schema, True)
            ):
                schemas.append(schemas[-1])
            else:
                self._require_readable(file, outline.schema)
                schemas.append(outline.schema)
        return merged_schema(schemas, self._stored_column)

    def _rows_in(self, index: int) -> int:
        return sum(group.rows for group in self._outlines[index].row_groups)

    def _stored_column(self, index: int, column: str) -> Iterator[pa.Array]:
        """Yield a file's column as the file has it, a row group at a time."""

        def read(number: int) -> pa.RecordBatch:
            return self._use(index, lambda opened, reader: reader.read(opened, number, [column]))

        groups = () if column in self._absent_columns(index) else self._outlines[index].row_groups
        described = self._outlines[index].range_index
        if described is not None and described.name == column:
            yield described.column(0, self._rows_in(index))
        else:
            yield from (read(number)[0] for number, group in enumerate(groups) if group.rows)

    @staticmethod
    def _require_readable(file: DataFile, schema: pa.Schema) -> None:
        """Meet repeated or undecodable names and bad stamps here, where the file is known."""
        with decoding(file.location):
            require_distinct_names(schema)
            stamped_layouts(schema)
            fields = list(schema)
            while fields:  # A name is decoded only when it is asked for.
                data_type = plain_type(fields.pop().type)
                children = map(data_type.field, range(data_type.num_fields))
                fields += {child.name: child for child in children}.values()

    @functools.cached_property
    def _partitions(self) -> dict[str, Partition]:
        return partitions_of(self._files, set(self._stored_schema.names))


def _reopened(
    kind: type[ColumnarFormat], folder: Location, version: int, fingerprint: str
) -> ColumnarFormat:
    format = kind(folder, manifest=manifest_at(folder, require_manifest(folder), version))
    if format.fingerprint != fingerprint:
        raise DataError(
            "it was written anew since it was opened. Open it again.", origin=str(folder)
        )
    return format


def _changed(file: DataFile) -> DataError:
    return DataError(
        "it has changed since it was opened. Open the dataset again.", origin=str(file.location)
    )


def _modified(file: DataFile, opened: pa.NativeFile) -> int | str | None:
    """Tell a replaced file from the one whose footer is cached. A shard's CRCs do so anyway."""
    if file.shard is not None:
        return None
    if isinstance(opened, RemoteInput):
        return opened.file.version.tag
    return os.stat(file.location.path).st_mtime_ns


def _widened(array: pa.Array, field: pa.Field, fragment: Fragment) -> pa.Array:
    """Return a file's column in the type that it has in all files together."""
    if array.type == field.type:
        return array
    try:
        return conformed(array, field)
    except pa.ArrowInvalid as error:  # A time may lie beyond the range of a finer unit.
        raise DataError(
            f"column {field.name!r} does not fit {field.type}, which other files have ({error}). "
            "Open these files apart.",
            origin=fragment.path,
        ) from None
