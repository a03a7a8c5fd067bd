"""Batches of values as the text of a CSV or JSON file, which is written whole or not at all."""

import collections
import contextlib
import re
import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.arrow.batches import rebatch, size_of
from tfxio_lite.coders import text_records
from tfxio_lite.conversion.values.columns import ValueColumn, value_columns
from tfxio_lite.errors import AlreadyExistsError, ArgumentError, DataError, unknown_name
from tfxio_lite.formats.detection import format_by_name
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.documents.manifest import Summary
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.storage.filesystems.replacing import atomic_file
from tfxio_lite.writing.exports.cells import count_not_finite, csv_cells, joined, json_objects

_DELIMITERS = {"csv": ",", "tsv": "\t", "psv": "|"}
_SYNONYMS = {"tab": "tsv", "ndjson": "jsonl"}
_CODECS = {"gzip": "gzip", "zstd": "zstd", "bzip2": "bz2", "none": None}
_COMPRESSION_OF = {"gz": "gzip", "gzip": "gzip", "zst": "zstd", "zstd": "zstd", "bz2": "bzip2"}
_NAME = re.compile(r"\.(csv|tsv|tab|psv|jsonl|ndjson|json)(\.(gz|gzip|zstd?|bz2))?$")
# Text takes several times the room of its values.
_CHUNK_BYTES = 4 << 20


def export_format(location: Location) -> str | None:
    """Return "csv", "tsv", "psv", "jsonl" or "json", if that is what a file's name asks for."""
    found = _NAME.search(location.name.lower())
    return found and _SYNONYMS.get(found[1], found[1])


def value_batches(source: Source, progress: bool | None) -> Generator[pa.RecordBatch, None, None]:
    """Yield rows as people think of them: a scalar is no list, and a matrix is nested."""
    values, first_row = value_columns(source.schema, source.layouts), 0
    for batch in source.scan(progress, "Writing"):
        try:
            yield pa.record_batch({name: _array(value, batch) for name, value in values.items()})
        except DataError as error:
            raise source.located(error, first_row + (error.row or 0)) from None
        first_row += len(batch)


def _array(value: ValueColumn, batch: pa.RecordBatch) -> pa.Array:
    """As a value, a UUID is only its 16 bytes. Its type gives it the usual text."""
    return batch[value.field.name] if value.field.type == pa.uuid() else value.array(batch)


class Export:
    """The text of some rows, made piece by piece as it is iterated.

    Args:
        is_raw: leave in CSV the text that a spreadsheet would run.

    Attributes:
        rows: how many have been given so far.
    """

    def __init__(
        self, names: Sequence[str], batches: Iterable[pa.RecordBatch], format: str, is_raw: bool
    ) -> None:
        self._names, self._batches, self.format, self._is_raw = names, batches, format, is_raw
        self._formulas = collections.Counter[str]()
        self._not_finite = collections.Counter[str]()
        self.rows = 0

    def __iter__(self) -> Iterator[bytes | pa.Buffer]:
        if self.format in _DELIMITERS:
            yield self._csv_lines([pa.array([name]) for name in self._names])
            yield from (self._csv_lines(batch.columns) for batch in self._chunks())
        elif self.format == "jsonl":
            yield from (self._objects(batch, "", "\n") for batch in self._chunks())
        else:
            yield b"["
            for number, batch in enumerate(self._chunks()):
                yield self._objects(batch, ",\n", "")[0 if number else 1 :]
            yield b"\n]\n"
        self._warn_of_changes()

    def _chunks(self) -> Iterator[pa.RecordBatch]:
        for batch in filter(len, self._batches):
            rows = max(len(batch) * _CHUNK_BYTES // max(size_of(batch), 1), 1)
            yield from rebatch([batch], rows)
            self.rows += len(batch)

    def _objects(self, batch: pa.RecordBatch, before: str, after: str) -> pa.Buffer:
        for name, column in zip(self._names, batch.columns, strict=True):
            self._not_finite[name] += count_not_finite(column)
        objects = json_objects(list(self._names), batch.columns)
        return text_records.joined(joined(before, objects, after))

    def _csv_lines(self, columns: Sequence[pa.Array]) -> pa.Buffer:
        texts = []
        for name, column in zip(self._names, columns, strict=True):
            cells, formulas = csv_cells(column, not self._is_raw)
            self._formulas[name] += formulas
            texts.append(cells)
        lines = joined(*texts, separator=_DELIMITERS[self.format])
        if len(texts) == 1:  # Readers skip a blank line.
            lines = pc.if_else(pc.equal(lines, ""), pa.scalar('""', lines.type), lines)
        return text_records.joined(joined(lines, "\n"))

    def _warn_of_changes(self) -> None:
        if formulas := +self._formulas:
            warnings.warn(
                f"A spreadsheet would run {formulas.total():,} of the cells in "
                f"{', '.join(map(repr, list(formulas)[:5]))} as formulas, so they now start with "
                "an apostrophe. Pass --raw to write them as they are.",
                stacklevel=2,
            )
        if numbers := +self._not_finite:
            warnings.warn(
                f"JSON has no number for {numbers.total():,} of the values in "
                f"{', '.join(map(repr, list(numbers)[:5]))}, so they are the strings "
                '"NaN", "Infinity" or "-Infinity", which other programs may take for text. CSV '
                "and Parquet keep them as numbers.",
                stacklevel=2,
            )


def require_exportable(location: Location, format: str, mode: str, compression: str | None) -> None:
    """Refuse a write before any row is read."""
    if compression not in (None, *_CODECS):
        raise unknown_name("compression for a CSV or JSON file", compression, _CODECS)
    if mode == "append":
        raise ArgumentError("Only a dataset takes an append. Write these rows to a new file.")
    if location.is_folder():
        raise AlreadyExistsError(f"{location} is a folder. Name the file to write.")
    if location.exists():
        if format_by_name(location) not in (None, "csv" if format in _DELIMITERS else "jsonl"):
            raise AlreadyExistsError(f"{location} is a file of another kind. Write elsewhere.")
        if mode != "overwrite":
            raise AlreadyExistsError(f'{location} exists. Pass mode="overwrite" to replace it.')


def write_export(location: Location, export: Export, mode: str, compression: str | None) -> Summary:
    """Without a `compression`, the end of the file's name decides."""
    by_name = _COMPRESSION_OF.get(location.name.lower().rpartition(".")[2], "none")
    codec = _CODECS[compression or by_name]
    with atomic_file(location, replace=mode == "overwrite") as file:
        stream = pa.CompressedOutputStream(file, codec) if codec else file
        try:
            for piece in export:
                with location.errors("write"):
                    stream.write(piece)
        except BaseException:
            with contextlib.suppress(OSError):  # The first error is the one to report.
                stream.close()
            raise
        if codec:
            with location.errors("write"):
                stream.close()
    return Summary(export.rows, 1, location.info().size)
