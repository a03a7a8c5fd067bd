"""What the text formats share: one pass finds extents and types, then each is read alone."""

import abc
import functools
import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.errors import UnsupportedError
from tfxio_lite.formats.partitions import Partition, partitions_of
from tfxio_lite.formats.sidecars import files_in
from tfxio_lite.formats.streams import ByteStream
from tfxio_lite.formats.text_files import Extent, TextFile, require_encoding
from tfxio_lite.sources.contract import Format, Fragment
from tfxio_lite.storage.discovery import DataFile, discover
from tfxio_lite.storage.filesystems import Fetch, Location

# Saved loader states hold a digest of this text, so it must never change.
_EXTENT_TEXT = (
    "(({0}, Block(offset={1.offset}, size={1.size}, first_line={1.first_line}, "
    "checksum={1.checksum})), {2})"
)


class Survey(NamedTuple):
    """What a pass over all files found.

    Attributes:
        extents: each extent, after the index of its file and before its number of rows.
    """

    extents: list[tuple[int, Extent, int]]
    schema: pa.Schema
    with_nulls: frozenset[str]


class TextFiles(Format):
    """Files that are read in extents. A fragment's locator is a file's index and an extent."""

    physical_name = file_format = "text"

    def __init__(self, patterns: Sequence[Location], encoding: str | None) -> None:
        self.patterns, self._encoding = patterns, require_encoding(encoding)

    @property
    def has_files(self) -> bool:
        return bool(self.patterns)

    @functools.cached_property
    def _found(self) -> list[DataFile]:
        if not self.has_files:
            raise UnsupportedError(
                "This source has no files: its lines come from a Beam pipeline. Apply its "
                "BeamSource to them, or read files with CsvTFXIO."
            )
        return discover(self.patterns, pick=files_in(self.file_format))

    @functools.cached_property
    def _files(self) -> list[TextFile]:
        return [TextFile(ByteStream(f.location, f.size), self._encoding) for f in self._found]

    @property
    @abc.abstractmethod
    def _extents(self) -> Iterable[tuple[int, Extent, int]]:
        """What `Survey.extents` holds. The pass that finds it sets `is_counted`."""

    @property
    def description(self) -> str:
        return ", ".join(map(str, self.patterns[:3])) + ", ..." * (len(self.patterns) > 3)

    @property
    def stored_bytes(self) -> int:
        return sum(file.size for file in self._found)

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        fragments, rows_before = [], [0] * len(self._files)
        for index, extent, rows in self._extents:
            name = self._files[index].name
            fragments.append(Fragment(name, rows_before[index], rows, extent.size, (index, extent)))
            rows_before[index] += rows
        return fragments

    @property
    def is_remote(self) -> bool:
        return not all(pattern.is_local for pattern in self.patterns)

    def fetches(
        self, fragment: Fragment, columns: Sequence[str], rows: np.ndarray | None = None
    ) -> Sequence[Fetch]:
        index, extent = fragment.locator
        return self._files[index].stream.fetches(extent.offset, extent.size)

    @functools.cached_property
    def fingerprint(self) -> str:
        extents = ", ".join(_EXTENT_TEXT.format(*each) for each in self._extents)
        partitions = [file.partition for file in self._found]
        text = f"([{extents}], {partitions!r}, {self._identifying_schema()!r})"
        return hashlib.sha256(text.encode()).hexdigest()

    def _identifying_schema(self) -> str:
        return self.schema.to_string()


class InferredText(TextFiles):
    """Text files whose types come from all of their values, with their `key=value` folders."""

    @abc.abstractmethod
    def _take_survey(self) -> Survey: ...

    @abc.abstractmethod
    def _decode(self, index: int, extent: Extent, columns: Sequence[str]) -> Sequence[pa.Array]:
        """Return some of the surveyed columns."""

    @functools.cached_property
    def _survey(self) -> Survey:
        survey = self._take_survey()
        self.is_counted = True
        return survey

    @property
    def _extents(self) -> Iterable[tuple[int, Extent, int]]:
        return self._survey.extents

    @functools.cached_property
    def schema(self) -> pa.Schema:
        added = [partition.field for partition in self._partitions.values()]
        return pa.schema([*self._survey.schema, *added])

    def _identifying_schema(self) -> str:
        """Leave out the columns that only a list of folders adds, as saved states do."""
        listed = {key for key, _ in self._found[0].listed_partition} & self._partitions.keys()
        return pa.schema(field for field in self.schema if field.name not in listed).to_string()

    def has_nulls(self, column: str) -> bool:
        if column in self._partitions:
            return None in self._partitions[column].value_of_file
        return column in self._survey.with_nulls

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        index, extent = fragment.locator
        stored = [name for name in columns if name not in self._partitions]
        arrays = dict(zip(stored, self._decode(index, extent, stored), strict=True))
        for key in self._partitions.keys() & columns:
            arrays[key] = self._partitions[key].column(index, fragment.num_rows)
        schema = pa.schema([self.schema.field(name) for name in columns])
        return make_batch([arrays[name] for name in columns], schema, fragment.num_rows)

    @functools.cached_property
    def _partitions(self) -> dict[str, Partition]:
        return partitions_of(self._found, set(self._survey.schema.names))
