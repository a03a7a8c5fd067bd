"""CSV records as list columns, by tfx-bsl's rules of type and null."""

import csv
import enum
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.coders.csv.syntax import CsvSyntax, require_delimiter
from tfxio_lite.coders.text_records import Records, as_mask, joined, require_names, text_lengths
from tfxio_lite.errors import ArgumentError, DataError, SpecMismatchError, also, unknown_name
from tfxio_lite.metadata.tfmd_schema import checked_schema
from tfxio_lite.typing import TfmdSchema


class ColumnType(enum.IntEnum):
    """What a CSV column holds. Inference takes the greatest type among its cells."""

    IGNORE = -2
    UNKNOWN = -1
    INT = 0
    FLOAT = 1
    STRING = 2


ColumnTypes = Mapping[str, ColumnType]

_DECLARED = {
    schema_pb2.INT: ColumnType.INT,
    schema_pb2.FLOAT: ColumnType.FLOAT,
    schema_pb2.BYTES: ColumnType.STRING,
}
_ARROW_TYPES = {
    ColumnType.UNKNOWN: pa.null(),
    ColumnType.INT: pa.large_list(pa.int64()),
    ColumnType.FLOAT: pa.large_list(pa.float32()),
    ColumnType.STRING: pa.large_list(pa.large_binary()),
}
# What Python's `int` and `float` accept.
_SPACES, _DIGITS = r"[ \t-\r]*", r"\d+(_\d+)*"
_DECIMAL = rf"({_DIGITS}(\.({_DIGITS})?)?|\.{_DIGITS})(e[+-]?{_DIGITS})?"
_PATTERNS = {
    ColumnType.INT: rf"^{_SPACES}[+-]?{_DIGITS}{_SPACES}$",
    ColumnType.FLOAT: rf"(?i)^{_SPACES}[+-]?({_DECIMAL}|nan|inf|infinity){_SPACES}$",
}
_SAFE_DIGITS = 18


def GetArrowSchema(
    column_names: Sequence[str], schema: TfmdSchema, raw_record_column_name: str | None = None
) -> pa.Schema:
    """Return the schema of the batches: the columns that a TFMD Schema names, in the file's order.

    Args:
        column_names: every column of the records, in order.
        schema: a TFMD Schema of the columns to read.
        raw_record_column_name: adds a last column that holds each record as it was written.

    >>> schema = schema_pb2.Schema(feature=[{"name": "b", "type": "FLOAT"}])
    >>> GetArrowSchema(["a", "b"], schema).field("b").type
    LargeListType(large_list<item: float>)
    """
    decoder = CsvDecoder(column_names, raw_record_column_name=raw_record_column_name)
    return decoder.arrow_schema(decoder.declared_types(schema))


def widest_types(found: Iterable[ColumnTypes]) -> dict[str, ColumnType]:
    widest: dict[str, ColumnType] = {}
    for types in found:
        widest.update({name: max(own, widest.get(name, own)) for name, own in types.items()})
    return widest


class CsvDecoder:
    """Infers types from records, and decodes them. The arguments are those of `CsvTFXIO`."""

    def __init__(
        self,
        column_names: Sequence[str],
        delimiter: str | None = ",",
        skip_blank_lines: bool | None = True,
        multivalent_columns: Iterable[str] | None = None,
        secondary_delimiter: str | None = None,
        raw_record_column_name: str | None = None,
    ) -> None:
        self.names = require_names("column_names", column_names)
        if not self.names:
            raise ArgumentError("column_names is empty. Name each column of the file, in order.")
        if raw_record_column_name in self.names:
            raise ArgumentError(
                f"raw_record_column_name {raw_record_column_name!r} is a column of the file. "
                "Choose another name."
            )
        if isinstance(multivalent_columns, str):
            multivalent_columns = [multivalent_columns]
        self._multivalent = frozenset(multivalent_columns or ())
        if unknown := self._multivalent.difference(self.names):
            raise unknown_name("multivalent column", min(unknown, key=str), self.names)
        if self._multivalent and not (secondary_delimiter and len(secondary_delimiter) == 1):
            problem = "multivalent_columns needs a secondary_delimiter of one character."
            raise also(AssertionError, ArgumentError(problem))
        self.syntax = CsvSyntax(require_delimiter("delimiter", delimiter))
        self._skip_blank_lines, self._secondary = skip_blank_lines, secondary_delimiter or ""
        self.raw_name = raw_record_column_name

    def declared_types(self, schema: TfmdSchema) -> ColumnTypes:
        declared = {}
        for feature in checked_schema(schema).feature:
            if feature.name not in self.names:
                raise unknown_name("column (in the schema)", feature.name, self.names)
            if feature.type not in _DECLARED:
                raise ArgumentError(f"Feature {feature.name!r} must be INT, FLOAT or BYTES in CSV.")
            declared[feature.name] = _DECLARED[feature.type]
        return {name: declared.get(name, ColumnType.IGNORE) for name in self.names}

    def arrow_schema(self, types: ColumnTypes) -> pa.Schema:
        """Return the schema for these types. A column that they leave out is UNKNOWN."""
        known = {name: types.get(name, ColumnType.UNKNOWN) for name in self.names}
        if self.raw_name is not None:
            known[self.raw_name] = ColumnType.STRING
        return pa.schema(
            (name, _ARROW_TYPES[own]) for name, own in known.items() if own != ColumnType.IGNORE
        )

    def rows(self, records: Records) -> Records:
        return records.without(records.made_of("")) if self._skip_blank_lines else records

    def rows_of_lines(self, lines: Sequence[str | bytes]) -> Records:
        """Return the rows of separate lines, each of which must be one whole record."""
        try:
            texts = pa.array(lines, pa.large_string())
        except (pa.ArrowException, UnicodeError) as error:
            problem = f"a CSV line is not UTF-8 text ({error}). Decode it first."
            raise also(UnicodeDecodeError, DataError(problem)) from None
        if texts.null_count:
            raise DataError("a CSV line is None. Filter such elements out.")
        ended = pc.binary_join_element_wise(
            pc.ascii_rtrim(texts, "\r\n"), *pa.array(["", "\n"], pa.large_string())
        )
        ends = np.cumsum(text_lengths(ended))
        data = joined(ended).to_pybytes()
        records = Records.cut(data, ends, "CSV line", None)
        misplaced_ends = np.setxor1d(ends, self.syntax.record_ends(data))
        if misplaced_ends.size:
            raise records.error(
                int(np.searchsorted(ends, misplaced_ends[0])),
                "it is not one whole record: a quote is left open, or a line break is not in "
                "quotes. To read files whose cells hold line breaks, use CsvTFXIO.",
            )
        return self.rows(records)

    def infer(self, rows: Records) -> ColumnTypes:
        cells = self._cells(rows, self.names)
        return {name: _type_of(self._values(rows, name, cells[name])[1]) for name in self.names}

    def decode(self, rows: Records, schema: pa.Schema) -> pa.RecordBatch:
        """Return the columns of a schema that `arrow_schema` gave, or of a part of one."""
        cells = self._cells(rows, [name for name in schema.names if name != self.raw_name])
        if self.raw_name is not None:
            cells[self.raw_name] = raw_records(rows)
        columns = [self._column(rows, field, cells[field.name]) for field in schema]
        return make_batch(columns, schema, len(rows))

    def _cells(self, rows: Records, names: Sequence[str]) -> dict[str, pa.Array]:
        position = {name: index for index, name in enumerate(self.names)}
        chosen = [position[name] for name in names]
        columns = self.syntax.columns(rows, len(self.names), chosen, " or column_names")
        return dict(zip(names, columns, strict=True))

    def _values(self, rows: Records, name: str, cells: pa.Array) -> tuple[np.ndarray, pa.Array]:
        if name not in self._multivalent:
            return access.list_parts(cells)
        lists = pc.split_pattern(cells, self._secondary)
        quoted = np.flatnonzero(as_mask(pc.match_substring(cells, '"'))).tolist()
        if len(quoted):  # Values have quotes of their own, which is rare.
            parts = [self._quoted_values(rows, index, cells[index].as_py()) for index in quoted]
            order = np.arange(len(cells))
            order[quoted] = len(cells) + np.arange(len(quoted))
            lists = pa.concat_arrays([lists, pa.array(parts, lists.type)]).take(order)
        return access.list_parts(lists)

    def _quoted_values(self, rows: Records, index: int, cell: str) -> list[str]:
        try:
            return next(csv.reader([cell], delimiter=self._secondary))
        except csv.Error as error:
            raise rows.error(index, f"cannot split {cell!r:.60} into values ({error}).") from None

    def _column(self, rows: Records, field: pa.Field, cells: pa.Array) -> pa.Array:
        if pa.types.is_null(field.type):
            return pa.nulls(len(cells))
        offsets, texts = self._values(rows, field.name, cells)
        if pa.types.is_large_binary(field.type.value_type):
            values = texts.view(pa.large_binary())
        else:
            own = ColumnType.INT if field.type.value_type == pa.int64() else ColumnType.FLOAT
            fits = is_number = _matches(texts, own)
            if own == ColumnType.INT:
                fits = is_number & ~_beyond_int64(texts, is_number)
            if not fits.all():
                bad = int(fits.argmin())
                error = rows.error(
                    int(np.searchsorted(offsets, bad, side="right")) - 1,
                    f"column {field.name!r} is {own.name}, but holds {texts[bad].as_py()!r:.60}. "
                    "Correct the cell or the schema. If this is a header, skip it.",
                    SpecMismatchError,
                )
                raise also(OverflowError, error) if is_number[bad] else error
            values = _numbers(texts, field.type.value_type)
        nulls = access.null_mask(cells) if cells.null_count else None
        return access.large_list(field.type, offsets, values, nulls)


def raw_records(records: Records) -> pa.Array:
    """Return the records as they were written, without their line breaks."""
    return pc.ascii_rtrim(records.texts, "\r\n")


def _matches(texts: pa.Array, own: ColumnType) -> np.ndarray:
    return as_mask(pc.match_substring_regex(texts, _PATTERNS[own]))


def _beyond_int64(texts: pa.Array, is_integer: np.ndarray) -> np.ndarray:
    beyond = is_integer & (text_lengths(texts) > _SAFE_DIGITS)
    if beyond.any():
        long = texts.filter(access.from_numpy(beyond, pa.bool_()))
        digits = pc.ascii_ltrim(pc.replace_substring_regex(long, r"\D", ""), "0")
        is_negative = as_mask(pc.match_substring(long, "-"))
        is_greater = np.where(
            is_negative,
            as_mask(pc.greater(digits, str(2**63))),
            as_mask(pc.greater(digits, str(2**63 - 1))),
        )
        size = text_lengths(digits)
        beyond[beyond.copy()] = (size > _SAFE_DIGITS + 1) | (size > _SAFE_DIGITS) & is_greater
    return beyond


def _numbers(texts: pa.Array, data_type: pa.DataType) -> pa.Array:
    wide = pa.float64() if data_type == pa.float32() else data_type  # Round as tfx-bsl does.
    try:
        return texts.cast(wide).cast(data_type)
    except pa.ArrowInvalid:
        return pc.replace_substring_regex(texts, r"[ \t-\r_+]", "").cast(wide).cast(data_type)


def _type_of(texts: pa.Array) -> ColumnType:
    is_blank = text_lengths(texts) == 0
    if is_blank.all():
        return ColumnType.UNKNOWN
    is_integer = _matches(texts, ColumnType.INT)
    if _beyond_int64(texts, is_integer).any():
        return ColumnType.STRING
    if (is_integer | is_blank).all():
        return ColumnType.INT
    is_number = _matches(texts, ColumnType.FLOAT)
    return ColumnType.FLOAT if (is_number | is_blank).all() else ColumnType.STRING
