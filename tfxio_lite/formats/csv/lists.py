"""CSV files as tfx-bsl reads them: the caller names the columns, and each cell is a list."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.coders.csv.decoder import ColumnTypes, CsvDecoder, raw_records, widest_types
from tfxio_lite.coders.text_records import Records, line_ends, text_lengths
from tfxio_lite.formats.text_files import Block
from tfxio_lite.formats.text_format import TextFiles
from tfxio_lite.sources.contract import Fragment
from tfxio_lite.storage.filesystems import Location

_HEADER_BYTES = 64 << 10


class CsvListsFormat(TextFiles):
    """With a TFMD Schema, Beam's launcher reads no file: workers find where the records lie."""

    logical_name = "csv"
    # Called with the sizes of the records of each share that Beam reads.
    observe: Callable[[np.ndarray], None] | None = None

    def __init__(
        self,
        patterns: Sequence[Location],
        decoder: CsvDecoder,
        schema: Any,
        skip_header_lines: int = 0,
        encoding: str | None = None,
    ) -> None:
        super().__init__(patterns, encoding)
        self.decoder, self._skip_header_lines = decoder, skip_header_lines
        self._types = None if schema is None else decoder.declared_types(schema)

    @functools.cached_property
    def _survey(self) -> tuple[list[tuple[int, Block, int]], ColumnTypes]:
        blocks, types = [], self._types or {}
        for index in range(len(self._files)):
            for block, data in self._cut(index):
                rows = self.decoder.rows(self._records(index, block, data))
                blocks.append((index, block, len(rows)))
                if self._types is None:
                    types = widest_types([types, self.decoder.infer(rows)])
        return blocks, types

    @property
    def _blocks(self) -> Iterable[tuple[int, Block, int]]:
        return self._survey[0]

    @functools.cached_property
    def schema(self) -> pa.Schema:
        return self.decoder.arrow_schema(self._types or self._survey[1])

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        return next(self.read_split(fragment.locator, columns))

    def splits(self) -> Sequence[int]:
        return range(len(self._files))

    def subdivide(self, split: int) -> Iterable[tuple[int, Block]]:
        return ((split, block) for block, _ in self._cut(split))

    def read_split(
        self, split: tuple[int, Block], columns: Sequence[str]
    ) -> Iterator[pa.RecordBatch]:
        schema = pa.schema([self.schema.field(name) for name in columns])
        records = self._read(*split)
        if self.observe is not None:
            self.observe(text_lengths(raw_records(records)))
        yield self.decoder.decode(self.decoder.rows(records), schema)

    def read_raw(self, split: tuple[int, Block]) -> list[bytes]:
        """Return the records of one share, blank ones too, without their line breaks."""
        return raw_records(self._read(*split)).view(pa.large_binary()).to_pylist()

    def _read(self, index: int, block: Block) -> Records:
        return self._records(index, block, self._files[index].read(block))

    def _records(self, index: int, block: Block, data: bytes) -> Records:
        return self.decoder.syntax.records(data, self._files[index].name, block.first_line)

    def _cut(self, index: int) -> Iterator[tuple[Block, bytes]]:
        return self._files[index].blocks(self.decoder.syntax.record_ends, self._header(index))

    def _header(self, index: int) -> bytes:
        header, missing = b"", self._skip_header_lines
        for _, data in self._files[index].blocks(line_ends, size=_HEADER_BYTES) if missing else ():
            ends = line_ends(data)
            if len(ends) >= missing:
                return header + data[: ends[missing - 1]]
            header, missing = header + data, missing - len(ends)
        return header
