"""What CSV and JSON Lines share: one pass that finds the blocks and types, then reads by block."""

import abc
import functools
import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa

from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.errors import DataError, UnsupportedError
from tfxio_lite.formats.contract import Format, Fragment
from tfxio_lite.formats.streams import ByteStream
from tfxio_lite.formats.text_files import Block, TextFile, require_encoding
from tfxio_lite.storage.discovery import DataFile, discover
from tfxio_lite.storage.filesystems import Location

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Survey(NamedTuple):
    """What a pass over all files found.

    Attributes:
        blocks: each block, after the index of its file and before its number of rows.
    """

    blocks: list[tuple[int, Block, int]]
    schema: pa.Schema
    with_nulls: frozenset[str]


class TextFiles(Format):
    """Files that are read in blocks. A fragment's locator is a file's index and a block."""

    physical_name = "text"

    def __init__(self, patterns: Sequence[Location], encoding: str | None) -> None:
        self._patterns, self._encoding = patterns, require_encoding(encoding)

    @property
    def has_files(self) -> bool:
        return bool(self._patterns)

    @functools.cached_property
    def _found(self) -> list[DataFile]:
        if not self.has_files:
            raise UnsupportedError(
                "This source has no files: its lines come from a Beam pipeline. Apply its "
                "BeamSource to them, or read files with CsvTFXIO."
            )
        return discover(self._patterns)

    @functools.cached_property
    def _files(self) -> list[TextFile]:
        return [TextFile(ByteStream(f.location, f.size), self._encoding) for f in self._found]

    @property
    @abc.abstractmethod
    def _blocks(self) -> Iterable[tuple[int, Block, int]]:
        """What `Survey.blocks` holds."""

    @property
    def description(self) -> str:
        return ", ".join(map(str, self._patterns[:3])) + ", ..." * (len(self._patterns) > 3)

    @property
    def stored_bytes(self) -> int:
        return sum(file.size for file in self._found)

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        fragments, rows_before = [], [0] * len(self._files)
        for index, block, rows in self._blocks:
            name = self._files[index].name
            fragments.append(Fragment(name, rows_before[index], rows, block.size, (index, block)))
            rows_before[index] += rows
        return fragments

    @functools.cached_property
    def fingerprint(self) -> str:
        blocks = [(fragment.locator, fragment.num_rows) for fragment in self.fragments]
        content = blocks, [file.partition for file in self._found], self.schema.to_string()
        return hashlib.sha256(repr(content).encode()).hexdigest()


class InferredText(TextFiles):
    """Text files whose types come from all of their values, with their `key=value` folders."""

    @abc.abstractmethod
    def _take_survey(self) -> Survey: ...

    @abc.abstractmethod
    def _decode(self, index: int, block: Block, columns: Sequence[str]) -> Sequence[pa.Array]:
        """Return some of the surveyed columns."""

    @functools.cached_property
    def _survey(self) -> Survey:
        return self._take_survey()

    @property
    def _blocks(self) -> Iterable[tuple[int, Block, int]]:
        return self._survey.blocks

    @functools.cached_property
    def schema(self) -> pa.Schema:
        added = [pa.field(key, values.type) for key, values in self._partitions.items()]
        return pa.schema([*self._survey.schema, *added])

    def has_nulls(self, column: str) -> bool:
        if column in self._partitions:
            return bool(self._partitions[column].null_count)
        return column in self._survey.with_nulls

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        index, block = fragment.locator
        stored = [name for name in columns if name not in self._partitions]
        arrays = dict(zip(stored, self._decode(index, block, stored), strict=True))
        for key in self._partitions.keys() & columns:
            arrays[key] = pa.repeat(self._partitions[key][index], fragment.num_rows)
        schema = pa.schema([self.schema.field(name) for name in columns])
        return make_batch([arrays[name] for name in columns], schema, fragment.num_rows)

    @functools.cached_property
    def _partitions(self) -> dict[str, pa.Array]:
        """The value of each key for each file."""
        stored = set(self._survey.schema.names)
        found = [{k: v for k, v in file.partition if k not in stored} for file in self._found]
        for file, values in zip(self._files, found, strict=True):
            if values.keys() != found[0].keys():
                raise DataError(
                    f"its folders give the columns {list(values)}, but those of "
                    f"{self._files[0].name} give {list(found[0])}. Open them separately.",
                    origin=file.name,
                )
        partitions = {}
        for key in found[0]:
            texts = [values[key] for values in found]
            is_integer = all(text is None or _PLAIN_INTEGER.fullmatch(text) for text in texts)
            array = pa.array(texts, pa.string())
            partitions[key] = array.cast(pa.int64()) if is_integer else array
        return partitions
