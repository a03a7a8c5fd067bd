"""A Delta table's live rows, in the schema that its log declares."""

import functools
from collections.abc import Sequence
from typing import Self

import pyarrow as pa

from tfxio_lite.errors import whole_number
from tfxio_lite.formats.parquet.format import ParquetFormat
from tfxio_lite.formats.partitions import Partition
from tfxio_lite.prepared.contract import Folder, Prepared, Request
from tfxio_lite.prepared.delta.log import LOG_FOLDER, TableVersion, read_version
from tfxio_lite.sources.contract import DatasetVersion
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.discovery import DataFile
from tfxio_lite.storage.drift import Merged
from tfxio_lite.storage.filesystems import Location


class DeltaTable(Prepared):
    kind = "a Delta table"
    takes = frozenset({"version"})
    is_unsplit = True

    def __init__(self, location: Location, version: int | None) -> None:
        self._location, self._version = location, version

    @classmethod
    def recognise(cls, folder: Folder, request: Request) -> Self | None:
        if LOG_FOLDER not in folder.folders:
            return None
        version = request.version
        return cls(
            folder.location, None if version is None else whole_number("version", version, 0)
        )

    @property
    def splits(self) -> Sequence[str]:
        return ["train"]

    def open_split(self, name: str) -> Source:
        return Source.of(_DeltaFormat(self._location, read_version(self._location, self._version)))


class _DeltaFormat(ParquetFormat):
    def __init__(self, location: Location, version: TableVersion) -> None:
        self._version = version
        files = [
            DataFile(
                location / file.path,
                file.size,
                tuple(
                    (k, None if v is None else str(v)) for k, v in sorted(file.partition.items())
                ),
            )
            for file in version.files
        ]
        self._start(files, str(location))

    @property
    def versions(self) -> Sequence[DatasetVersion]:
        return [DatasetVersion(self.description, self._version.number)]

    @functools.cached_property
    def schema(self) -> pa.Schema:
        return self._version.schema

    @functools.cached_property
    def _merged(self) -> Merged:
        """A file that is older than a column lacks it."""
        fields = [field for field in self.schema if field.name not in self._partitions]
        names = [set(outline.schema.names) for outline in self._outlines]
        blank = {
            field.name: frozenset(i for i, own in enumerate(names) if field.name not in own)
            for field in fields
        }
        return Merged(pa.schema(fields), {}, blank)

    @functools.cached_property
    def _partitions(self) -> dict[str, Partition]:
        files = self._version.files
        return {
            name: Partition(self.schema.field(name), [file.partition[name] for file in files])
            for name in self._version.partition_columns
        }
