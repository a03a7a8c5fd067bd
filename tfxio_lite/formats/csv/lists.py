"""CSV files as tfx-bsl reads them: the caller names the columns, and each cell is a list."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.coders.csv.decoder import ColumnTypes, CsvDecoder, raw_records, widest_types
from tfxio_lite.coders.text_records import Records, line_ends, text_lengths
from tfxio_lite.formats.text_files import Extent
from tfxio_lite.formats.text_format import TextFiles
from tfxio_lite.sources.contract import Fragment
from tfxio_lite.storage.filesystems import Location

_HEADER_BYTES = 64 << 10


class CsvListsFormat(TextFiles):
    """With a TFMD Schema, Beam's launcher reads no file: workers find where the records lie."""

    logical_name = file_format = "csv"
    reads_before_counting = subdivides_tasks = True
    # Called with the sizes of the records of each task that Beam reads.
    observe: Callable[[np.ndarray], None] | None = None

    def __init__(
        self,
        patterns: Sequence[Location],
        decoder: CsvDecoder,
        schema: schema_pb2.Schema | None,
        skip_header_lines: int = 0,
        encoding: str | None = None,
    ) -> None:
        super().__init__(patterns, encoding)
        self.decoder, self._skip_header_lines = decoder, skip_header_lines
        self._types = None if schema is None else decoder.declared_types(schema)

    @functools.cached_property
    def _survey(self) -> tuple[list[tuple[int, Extent, int]], ColumnTypes]:
        extents, types = [], self._types or {}
        for index in range(len(self._files)):
            for extent, data in self._cut(index):
                rows = self.decoder.rows(self._records(index, extent, data))
                extents.append((index, extent, len(rows)))
                if self._types is None:
                    types = widest_types([types, self.decoder.infer(rows)])
        self.is_counted = True
        return extents, types

    @property
    def _extents(self) -> Iterable[tuple[int, Extent, int]]:
        return self._survey[0]

    @functools.cached_property
    def schema(self) -> pa.Schema:
        return self.decoder.arrow_schema(self._types or self._survey[1])

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        return next(self.read_task(fragment.locator, columns))

    def tasks(self) -> Sequence[int]:
        return range(len(self._files))

    def subdivide(self, task: int) -> Iterable[tuple[int, Extent]]:
        return ((task, extent) for extent, _ in self._cut(task))

    def read_task(
        self, task: tuple[int, Extent], columns: Sequence[str]
    ) -> Iterator[pa.RecordBatch]:
        schema = pa.schema([self.schema.field(name) for name in columns])
        records = self._read(*task)
        if self.observe is not None:
            self.observe(text_lengths(raw_records(records)))
        yield self.decoder.decode(self.decoder.rows(records), schema)

    def locate_in_task(self, task: tuple[int, Extent], row: int, column: str) -> tuple[str, None]:
        return self._files[task[0]].name, None  # The rows of earlier extents are not counted.

    def read_raw(self, task: tuple[int, Extent]) -> list[bytes]:
        """Return the records of one task, blank ones too, without their line breaks."""
        return raw_records(self._read(*task)).view(pa.large_binary()).to_pylist()

    def _read(self, index: int, extent: Extent) -> Records:
        return self._records(index, extent, self._files[index].read(extent))

    def _records(self, index: int, extent: Extent, data: bytes) -> Records:
        return self.decoder.syntax.records(data, self._files[index].name, extent.first_line)

    def _cut(self, index: int) -> Iterator[tuple[Extent, bytes]]:
        return self._files[index].extents(self.decoder.syntax.record_ends, self._header(index))

    def _header(self, index: int) -> bytes:
        header, missing = b"", self._skip_header_lines
        for _, data in self._files[index].extents(line_ends, size=_HEADER_BYTES) if missing else ():
            ends = line_ends(data)
            if len(ends) >= missing:
                return header + data[: ends[missing - 1]]
            header, missing = header + data, missing - len(ends)
        return header
