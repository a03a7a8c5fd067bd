"""JSON Lines files: an object on each line, and a column for each key."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as pajson

from tfxio_lite.arrow.batches import as_batch
from tfxio_lite.coders.text_records import Records, as_mask, joined, line_ends, require_names
from tfxio_lite.errors import DataError, unknown_name
from tfxio_lite.formats.json_types import Parsed, Shape, finished, parse
from tfxio_lite.formats.text_files import Block
from tfxio_lite.formats.text_format import InferredText, Survey
from tfxio_lite.storage.filesystems import resolve_all

# Arrow parses whatever fits the known types. Where it stops, Python looks at so many lines.
_FEW_LINES = 32


@dataclasses.dataclass
class JsonOptions:
    """The options of `open_dataset` for JSON Lines. docs/sources.md explains them."""

    encoding: str | None = None
    text_columns: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.text_columns = require_names("text_columns", self.text_columns)


class _Unparsed(Exception):
    """Some line does not fit the types known so far, or is not an object."""


class JsonLinesFormat(InferredText):
    logical_name = "json"

    def __init__(self, patterns: Any, filesystem: Any, options: JsonOptions) -> None:
        super().__init__(resolve_all(patterns, filesystem), options.encoding)
        self._text_columns = options.text_columns
        self._shape = Shape()

    def _take_survey(self) -> Survey:
        shape = Shape(text_keys=self._text_columns)
        blocks: list[tuple[int, Block, int]] = []
        present: collections.Counter[str] = collections.Counter()
        for index, file in enumerate(self._files):
            for block, data in file.blocks(line_ends):
                rows = self._rows(index, block, data)
                for batch in _learn(shape, rows):
                    columns = zip(batch.schema.names, batch.columns, strict=True)
                    present.update({name: len(batch) - a.null_count for name, a in columns})
                blocks.append((index, block, len(rows)))
        if not shape.fields:
            raise DataError(
                "it is empty: no line has an object with a key.", origin=self.description
            )
        for name in set(self._text_columns).difference(shape.fields):
            raise unknown_name("column to read as text", name, shape.fields)
        self._shape, total = shape, sum(rows for _, _, rows in blocks)
        with_nulls = frozenset(name for name in shape.fields if present[name] < total)
        return Survey(blocks, pa.schema(shape.arrow_type()), with_nulls)

    def _rows(self, index: int, block: Block, data: bytes) -> Records:
        lines = Records.cut(data, line_ends(data), self._files[index].name, block.first_line)
        return lines.without(lines.made_of(" \t"))

    def _decode(self, index: int, block: Block, columns: Sequence[str]) -> Sequence[pa.Array]:
        rows = self._rows(index, block, self._files[index].read(block))
        types = [self._survey.schema.field(name).type for name in columns]
        if not len(rows) or not columns:
            return [pa.nulls(0, data_type) for data_type in types]
        batch = _parsed(self._shape.only(columns), rows, "ignore")
        return [finished(*pair) for pair in zip(batch.columns, types, strict=True)]


def _learn(shape: Shape, rows: Records) -> Iterator[pa.RecordBatch]:
    """Widen `shape` to hold these rows, and yield them as Arrow parsed them on the way."""
    if not len(rows):
        return
    try:
        batch = _parsed(shape, rows, "error")
        if shape.add_parsed(batch.to_struct_array(), Parsed(rows.texts)):
            yield batch
            return
    except (_Unparsed, DataError):
        pass
    if len(rows) > _FEW_LINES:
        yield from _learn(shape, rows[: len(rows) // 2])
        yield from _learn(shape, rows[len(rows) // 2 :])
        return
    for index, line in enumerate(rows.texts.to_pylist()):
        try:
            shape.add(parse(line))
        except DataError as error:
            raise rows.error(index, error.problem, type(error)) from None
    yield from _parsed_or_refused(shape, rows)


def _parsed_or_refused(shape: Shape, rows: Records) -> Iterator[pa.RecordBatch]:
    try:
        yield _parsed(shape, rows, "error")
    except (_Unparsed, DataError) as error:
        if len(rows) == 1:
            kind = type(error) if isinstance(error, DataError) else DataError
            problem = str(error).removesuffix(" in row 0").rstrip(".")
            raise rows.error(0, f"{problem}. Correct the line.", kind) from None
        for index in range(len(rows)):
            yield from _parsed_or_refused(shape, rows[index : index + 1])


def _parsed(shape: Shape, rows: Records, unexpected_keys: str) -> pa.RecordBatch:
    # Arrow crashes on a bare `null`, and reads objects regardless of lines.
    trimmed = pc.ascii_trim_whitespace(rows.texts)
    if not (as_mask(pc.starts_with(trimmed, "{")) & as_mask(pc.ends_with(trimmed, "}"))).all():
        raise _Unparsed("this is not an object")
    try:
        data = joined(rows.texts)
        if shape.needs_rewriting:
            lines = (shape.rewritten(parse(line)) for line in rows.texts.to_pylist())
            data = pa.py_buffer("\n".join(lines).encode())
        table = pajson.read_json(
            pa.BufferReader(data),
            pajson.ReadOptions(use_threads=False, block_size=data.size + 1),
            pajson.ParseOptions(
                explicit_schema=pa.schema(shape.arrow_type(for_parser=True)),
                unexpected_field_behavior=unexpected_keys,
            ),
        )
    except (pa.ArrowInvalid, UnicodeError) as error:
        raise _Unparsed(str(error)) from None
    if table.num_rows != len(rows):
        raise _Unparsed("this is not one object")
    return as_batch(table)
