"""JSON files: an object on each line, or one array of objects. There is a column for each key."""

import collections
import dataclasses
import warnings
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as pajson

from tfxio_lite import limits
from tfxio_lite.arrow.batches import as_batch
from tfxio_lite.coders.text_records import Records, as_mask, joined, line_ends, require_names
from tfxio_lite.errors import DataError, LimitError, unknown_name
from tfxio_lite.formats.jsonl.arrays import array_extents, array_items, array_opening
from tfxio_lite.formats.jsonl.types import Parsed, Shape, finished, parse
from tfxio_lite.formats.text_files import Extent
from tfxio_lite.formats.text_format import InferredText, Survey
from tfxio_lite.storage.filesystems import resolve_all
from tfxio_lite.typing import FileSystemLike, PathsLike

# Arrow parses whatever fits the known types. Where it stops, Python looks at so many lines.
_FEW_LINES = 32
# Arrow fills a cell for every known key in every row, even where the row lacks the key. In the time
# of one such cell, these are the cost of setting up a key, and Python's cost for a byte of JSON.
_COST_OF_KEY = 1500
_COST_OF_BYTE = 10
_FEW_KEYS = 100


@dataclasses.dataclass
class JsonOptions:
    """The options of `open_dataset` for JSON Lines. docs/reference/sources.md explains them."""

    encoding: str | None = None
    text_columns: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.text_columns = require_names("text_columns", self.text_columns)


class _Unparsed(Exception):
    """Some line does not fit the types known so far, or is not an object."""


class JsonLinesFormat(InferredText):
    logical_name, file_format = "json", "jsonl"

    def __init__(
        self, patterns: PathsLike, filesystem: FileSystemLike | None, options: JsonOptions
    ) -> None:
        super().__init__(resolve_all(patterns, filesystem), options.encoding)
        self._text_columns = options.text_columns
        self._shape = Shape()
        self._array_files: set[int] = set()

    def _take_survey(self) -> Survey:
        shape = Shape(text_keys=self._text_columns)
        extents: list[tuple[int, Extent, int]] = []
        present: collections.Counter[str] = collections.Counter()
        for index in range(len(self._files)):
            for extent, rows in self._file_rows(index):
                _learn(shape, rows, present)
                extents.append((index, extent, len(rows)))
        if not shape.fields:
            raise DataError(
                "it is empty: no line has an object with a key.", origin=self.description
            )
        if unknown := [name for name in self._text_columns if name not in shape.fields]:
            raise unknown_name("column to read as text", unknown[0], shape.fields)
        _warn_of_text(shape)
        self._shape, total = shape, sum(rows for _, _, rows in extents)
        with_nulls = frozenset(name for name in shape.fields if present[name] < total)
        return Survey(extents, pa.schema(shape.arrow_type()), with_nulls)

    def _file_rows(self, index: int) -> Iterator[tuple[Extent, Records]]:
        file = self._files[index]
        if opening := array_opening(file):
            self._array_files.add(index)
            return array_extents(file, opening)
        return (
            (extent, self._rows(index, extent, data)) for extent, data in file.extents(line_ends)
        )

    def _rows(self, index: int, extent: Extent, data: bytes) -> Records:
        if index in self._array_files:
            return array_items(data, self._files[index].name, extent.first_line)
        lines = Records.cut(data, line_ends(data), self._files[index].name, extent.first_line)
        return lines.without(lines.made_of(" \t"))

    def _decode(self, index: int, extent: Extent, columns: Sequence[str]) -> Sequence[pa.Array]:
        rows = self._rows(index, extent, self._files[index].read(extent))
        types = [self._survey.schema.field(name).type for name in columns]
        if not len(rows) or not columns:
            return [pa.nulls(0, data_type) for data_type in types]
        shape = self._shape.only(columns)
        keys = sum(len(each.fields) for each in shape.walk())
        if keys * len(rows) > limits.MAX_PADDED_ELEMENTS:
            problem = (
                f"{len(rows):,} rows with {keys:,} different keys need more than "
                f"{limits.MAX_PADDED_ELEMENTS:,} cells. Choose some with columns=, store such maps "
                "as lists of pairs, or name their column in text_columns=."
            )
            raise rows.error(0, problem, LimitError)
        try:
            batch = _parsed(shape, rows, "ignore")
        except _Unparsed as error:
            raise rows.error(0, f"a line from here on cannot be read ({error}).") from None
        return [finished(*pair) for pair in zip(batch.columns, types, strict=True)]


def _warn_of_text(shape: Shape) -> None:
    for path in (each.path for each in shape.walk() if each.has_fractions_as_text):
        warnings.warn(
            f"The numbers in {'.'.join(path)!r} are read as text, because float64 would change "
            f"one. Pass text_columns=[{path[0]!r}] if the column is text.",
            stacklevel=2,
        )


def _learn(shape: Shape, rows: Records, present: collections.Counter[str]) -> None:
    """Widen `shape` to hold these rows, and count each column's values in `present`."""
    if not len(rows):
        return
    arrow_cost = shape.places * (len(rows) + _COST_OF_KEY)
    python_cost = _COST_OF_BYTE * joined(rows.texts).size
    is_arrow_quicker = shape.places <= _FEW_KEYS or arrow_cost < python_cost
    if is_arrow_quicker and _learn_with_arrow(shape, rows, present):
        return
    if is_arrow_quicker and len(rows) > _FEW_LINES:
        _learn(shape, rows[: len(rows) // 2], present)
        _learn(shape, rows[len(rows) // 2 :], present)
    else:
        _learn_with_python(shape, rows, present)


def _learn_with_arrow(shape: Shape, rows: Records, present: collections.Counter[str]) -> bool:
    """Return False if some row does not fit `shape` as it is."""
    try:
        batch = _parsed(shape, rows, "error")
    except (_Unparsed, DataError):
        return False
    if not shape.add_parsed(batch.to_struct_array(), Parsed(rows.texts)):
        return False
    columns = zip(batch.schema.names, batch.columns, strict=True)
    present.update({name: len(batch) - column.null_count for name, column in columns})
    return True


def _learn_with_python(shape: Shape, rows: Records, present: collections.Counter[str]) -> None:
    lines = rows.texts.to_pylist()
    for index, line in enumerate(lines):
        try:
            shape.add(value := parse(line))
        except DataError as error:
            raise rows.error(index, error.problem, type(error)) from None
        present.update(key for key, item in value.items() if item is not None)
    # Arrow will read the rows, and refuses some that Python takes, such as half a surrogate pair.
    if _syntax_error(joined(rows.texts)) is None:
        return
    for index, line in enumerate(lines):
        if problem := _syntax_error(_rewritten(shape, [line])):
            raise rows.error(index, f"{problem}. Correct the line.")


def _rewritten(shape: Shape, lines: Sequence[str]) -> pa.Buffer:
    text = "\n".join(shape.rewritten(parse(line)) for line in lines)
    return pa.py_buffer(text.encode(errors="backslashreplace"))  # Arrow refuses these escapes.


def _syntax_error(data: pa.Buffer) -> str | None:
    try:
        _read_json(data, pa.schema([]), "ignore")
    except _Unparsed as error:
        return str(error).removesuffix(" in row 0").rstrip(".")
    return None


def _parsed(shape: Shape, rows: Records, unexpected_keys: str) -> pa.RecordBatch:
    # Arrow crashes on a bare `null`, and reads objects regardless of lines.
    trimmed = pc.ascii_trim_whitespace(rows.texts)
    if not (as_mask(pc.starts_with(trimmed, "{")) & as_mask(pc.ends_with(trimmed, "}"))).all():
        raise _Unparsed("this is not an object")
    data = (
        _rewritten(shape, rows.texts.to_pylist()) if shape.needs_rewriting else joined(rows.texts)
    )
    table = _read_json(data, pa.schema(shape.arrow_type(for_parser=True)), unexpected_keys)
    if table.num_rows != len(rows):
        raise _Unparsed("this is not one object")
    return as_batch(table)


def _read_json(data: pa.Buffer, schema: pa.Schema, unexpected_keys: str) -> pa.Table:
    try:
        return pajson.read_json(
            pa.BufferReader(data),
            pajson.ReadOptions(use_threads=False, block_size=data.size + 1),
            pajson.ParseOptions(explicit_schema=schema, unexpected_field_behavior=unexpected_keys),
        )
    except (pa.ArrowInvalid, UnicodeError) as error:
        raise _Unparsed(str(error)) from None
