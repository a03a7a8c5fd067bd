"""A CSV file's delimiter and header, told from its first records."""

import collections
import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfxio_lite import limits
from tfxio_lite.coders.csv.syntax import CsvSyntax, require_delimiter
from tfxio_lite.coders.text_records import (
    Records,
    line_ends,
    line_error,
    repeated,
    require_names,
)
from tfxio_lite.errors import ArgumentError, DataError, LimitError, whole_number
from tfxio_lite.formats.text_files import TextFile

_DELIMITERS = ("\t", ";", ",", "|")
_SAMPLE_BYTES = 64 << 10
# A sample is long at this share of the limit on a record, which is 16 MiB.
_LONG_SHARE = 1 / 64
_SAMPLE_RECORDS = 100
# Below so many records, even a file of very long ones is read further.
_FEWEST_RECORDS = 5
_MOST_TITLE_ROWS = 30
_EXCEL_HINT = re.compile(rb'"?sep=([\t -!#-~])"?\1*(\r\n|\r|\n)')
NUMBER = re.compile(r"[+-]?(\d[\d.,]*|\.\d+)([eE][+-]?\d+)?")
_YEAR = re.compile(r"(19|20)\d\d")


@dataclasses.dataclass
class CsvOptions:
    """The options of `open_dataset` for CSV. docs/reference/sources.md explains them."""

    delimiter: str | None = None
    encoding: str | None = None
    header_line: int | None = None
    column_names: Sequence[str] | None = None
    comment: str | None = None
    quoting: bool | None = None
    strip_spaces: bool | None = None
    skip_blank_lines: bool = True
    decimal: str | None = None
    null_values: Sequence[str] | None = None
    text_columns: Sequence[str] = ()
    accounting: bool = False

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            require_delimiter("delimiter", self.delimiter)
        if self.header_line is not None:
            whole_number("header_line", self.header_line)
        if self.decimal not in (None, ".", ","):
            raise ArgumentError(f"decimal must be '.' or ',', not {self.decimal!r:.40}.")
        if self.comment is not None and not (isinstance(self.comment, str) and self.comment):
            raise ArgumentError(f"comment must be text, such as '#', not {self.comment!r:.40}.")
        for name in ("quoting", "strip_spaces", "skip_blank_lines", "accounting"):
            if (switch := getattr(self, name)) not in (True, False, getattr(CsvOptions, name)):
                raise ArgumentError(f"{name} must be True or False, not {switch!r:.40}.")
        self.quoting = None if self.quoting is None else bool(self.quoting)
        self.text_columns = require_names("text_columns", self.text_columns)
        if self.null_values is not None:
            self.null_values = require_names("null_values", self.null_values)
        if self.column_names is not None:
            self.column_names = require_names("column_names", self.column_names)
            if not self.column_names or "" in self.column_names:
                raise ArgumentError("column_names must give each column of the file a name.")


class CsvLayout(NamedTuple):
    """How one file is written.

    Attributes:
        unnamed: those of the `names` that were made up for blank cells of the header.
        preamble: the text before the first row.
        header_line: the line that holds the names, if one does.
        first_rows: the cells of some rows from the top.
        numeric_columns: the positions at which those rows have mostly numbers.
        filled_columns: the positions at which none of them is blank.
    """

    syntax: CsvSyntax
    names: tuple[str, ...]
    unnamed: frozenset[str]
    preamble: bytes
    header_line: int | None
    first_rows: list[list[str]]
    numeric_columns: list[int]
    filled_columns: list[int]


class _Row(NamedTuple):
    cells: list[str]
    text: bytes
    line: int
    stop: int
    follows_blank: bool

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def has_numbers(self) -> bool:
        return any(map(NUMBER.fullmatch, self.cells))


def detect_layout(file: TextFile, options: CsvOptions) -> CsvLayout | None:
    """Return None for a file that holds nothing."""
    sample, is_whole = _sample(file, options)
    hint = _EXCEL_HINT.match(sample)
    start, given = (hint.end(), hint[1].decode()) if hint else (0, None)
    given = options.delimiter or given
    readings = {
        delimiter: _rows(sample, start, is_whole, delimiter, options)
        for delimiter in _candidates(sample, given)
    }
    delimiter = given or _choose_delimiter(file.name, readings, options)
    rows = readings[delimiter]
    if options.header_line is not None and (not rows or rows[0].line != options.header_line):
        if not sample.strip():
            return None
        problem = "header_line names this line, but no row starts on it. Lines count from 1."
        raise line_error(file.name, options.header_line, problem)
    if not rows:
        if is_whole:
            return None
        raise _no_header(file.name, sample)
    if options.header_line is None and options.column_names is None:
        rows = rows[_header_index(file.name, rows) :]
        _require_header(file.name, rows)
    padded = _is_padded(rows, delimiter) if options.strip_spaces is None else options.strip_spaces
    quoting = options.quoting is not False
    syntax = CsvSyntax(delimiter, quoting, padded and delimiter != " ", strict=True)
    has_header = options.header_line is not None or options.column_names is None
    if options.column_names is None:
        names = _names(file.name, rows[0], syntax)
        unnamed = frozenset(names) - set(rows[0].cells)
    else:
        names, unnamed = tuple(options.column_names), frozenset()
    below = rows[1:] if has_header else rows
    cells = [row.cells for row in below if len(row.cells) == len(names)]
    return CsvLayout(
        syntax,
        names,
        unnamed,
        preamble=sample[: rows[0].stop if has_header else start],
        header_line=rows[0].line if has_header else None,
        first_rows=cells,
        numeric_columns=_numeric_columns(below, len(names)),
        filled_columns=[i for i, column in enumerate(zip(*cells, strict=True)) if all(column)],
    )


def _names(origin: str, header: _Row, syntax: CsvSyntax) -> tuple[str, ...]:
    padded = dataclasses.replace(syntax, padded=syntax.delimiter != " ")
    padded.records(header.text, origin, header.line)  # This refuses stray quotes.
    names = tuple(cell or f"column_{number}" for number, cell in enumerate(header.cells, 1))
    if (twice := repeated(names)) is not None:
        raise line_error(
            origin,
            header.line,
            f"two columns are named {twice!r}. Rename one, or pass column_names=[...] with "
            f"header_line={header.line}. If this is a row of data, pass column_names alone.",
        )
    return names


def _sample(file: TextFile, options: CsvOptions) -> tuple[bytes, bool]:
    """Return the first lines, enough to hold some whole records, and whether they are all."""
    grown, wanted = bytearray(), _SAMPLE_BYTES // 2
    for _, data in file.extents(line_ends, size=_SAMPLE_BYTES):
        grown += data
        if len(grown) < wanted:
            continue
        sample, wanted = bytes(grown), 2 * len(grown)
        delimiters = _candidates(sample, options.delimiter)
        found = [len(_rows(sample, 0, False, d, options, _FEWEST_RECORDS)) for d in delimiters]
        is_long = len(sample) > limits.MAX_VALUE_BYTES * _LONG_SHARE
        # An open quote could run to the end of a huge file. Reading the rows will report it.
        if min(found) >= _FEWEST_RECORDS or (max(found) and is_long):
            return sample, False
        if is_long and options.header_line is None:
            # The first record is still open. If it is too long, this refuses it without holding it.
            next(file.extents(CsvSyntax(delimiters[0], options.quoting is not False).record_ends))
        if len(sample) > limits.MAX_VALUE_BYTES:
            raise _no_header(file.name, sample)
    return bytes(grown), True


def _no_header(name: str, sample: bytes) -> LimitError:
    return LimitError(
        f"no header ends within the first {len(sample):,} bytes. Look for a quote that is never "
        "closed, or check header_line=.",
        origin=name,
    )


def _candidates(sample: bytes, given: str | None) -> list[str]:
    return [given] if given else [d for d in _DELIMITERS if d == "," or d.encode() in sample]


def _rows(
    sample: bytes,
    start: int,
    is_whole: bool,
    delimiter: str,
    options: CsvOptions,
    most: int = _SAMPLE_RECORDS,
) -> list[_Row]:
    """Return the first records that are neither blank nor comments, from `header_line` on."""
    syntax = CsvSyntax(delimiter, options.quoting is not False, delimiter != " ")
    breaks = line_ends(sample)
    if (above := (options.header_line or 1) - 1) > len(breaks):
        return []
    start = max(start, breaks[above - 1]) if above else start
    data = sample[start:]
    ends = syntax.record_ends(data)
    records = Records.cut(data, ends, "", None)[: None if is_whole else len(ends)]
    is_blank = records.made_of(" \t" + delimiter)
    rows = []
    for index in np.flatnonzero(~is_blank & ~records.starting_with(options.comment))[:most]:
        text, first = records.texts[index].as_py().encode(), start + int(records.starts[index])
        line = 1 + int(np.searchsorted(breaks, first, side="right"))
        follows_blank = bool(index and is_blank[index - 1])
        rows.append(_Row(syntax.split(text), text, line, first + len(text), follows_blank))
    return rows


def _usual_width(rows: Sequence[_Row]) -> tuple[int, int]:
    """Return the commonest number of cells above one, and how many rows have it."""
    widths = collections.Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return widths.most_common(1)[0] if widths else (1, 0)


def _choose_delimiter(name: str, readings: dict[str, list[_Row]], options: CsvOptions) -> str:
    scores = {}
    for delimiter, rows in readings.items():
        width, count = _usual_width(rows)
        if options.column_names is not None:
            is_likely = width == len(options.column_names) > 1
        else:
            may_have_title = options.header_line is None and 2 * count >= len(rows) and count > 1
            is_likely = count > 0 and (len(rows[0].cells) > 1 or may_have_title)
        if is_likely:
            # Counts alone mislead: a wrong delimiter takes the lines of a quoted cell for rows.
            scores[delimiter] = _SAMPLE_RECORDS + 1 if count == len(rows) > 1 else count
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and best[0] != "\t":  # Text seldom holds a tab on every line.
        raise DataError(
            f"the cells could be separated by {best[0]!r} or by {best[1]!r}. Pass delimiter=.",
            origin=name,
        )
    return best[0] if best else ","


def _header_index(name: str, rows: list[_Row]) -> int:
    """Return how many rows are titles. Nothing is skipped on weak evidence."""
    width, count = _usual_width(rows)
    if count < 2:
        return 0
    used = max(row.filled for row in rows if len(row.cells) == width)
    full = (
        index
        for index, row in enumerate(rows[:_MOST_TITLE_ROWS])
        # pandas leaves the name of its index blank.
        if len(row.cells) == width and row.filled + (not row.cells[0] and row.filled > 0) >= used
    )
    index = next(full, 0)
    if not index or rows[index].has_numbers:
        return 0
    is_apart = rows[index].follows_blank
    is_sparse = all(2 * row.filled <= used for row in rows[:index])
    has_contrast = bool(_numeric_columns(rows[index + 1 :], width))
    evidence = is_apart + is_sparse + has_contrast
    if evidence == 1:
        raise DataError(
            f"the header could be line {rows[0].line} or line {rows[index].line}, which has more "
            "cells. Pass header_line= with its number.",
            origin=name,
        )
    return index if evidence else 0


def _numeric_columns(rows: Sequence[_Row], width: int) -> list[int]:
    columns = zip(*(row.cells for row in rows if len(row.cells) == width), strict=True)
    return [
        index
        for index, cells in enumerate(columns)
        if 2 * sum(map(bool, map(NUMBER.fullmatch, cells))) > sum(map(bool, cells))
    ]


def _require_header(name: str, rows: list[_Row]) -> None:
    """Refuse to take a row of data for the names, which would lose it."""
    header = rows[0]
    numbers = [cell for cell in header.cells if NUMBER.fullmatch(cell)]
    are_positions = len(numbers) > 1 and numbers == list(map(str, range(len(numbers))))
    years = [index for index, cell in enumerate(header.cells) if _YEAR.fullmatch(cell)]
    below = [row.cells[i] for row in rows[1:] for i in years if any(row.cells[i : i + 1])]
    name_years = len(years) == len(numbers) and not (below and all(map(_YEAR.fullmatch, below)))
    if are_positions or name_years:
        return
    above_numbers = (header.cells[i] for i in _numeric_columns(rows[1:], len(header.cells)))
    if all(not cell or NUMBER.fullmatch(cell) for cell in above_numbers):
        raise line_error(
            name,
            header.line,
            f"this looks like data ({numbers[0]!r:.40}), not a header. If there is no header, pass "
            f"column_names=[...]. If this is the header, pass header_line={header.line}.",
        )


def _is_padded(rows: Sequence[_Row], delimiter: str) -> bool:
    """Return whether a space follows every delimiter, except before quotes and blank cells."""
    text = re.sub(r'"[^"]*"', "", b"\n".join(row.text for row in rows).decode())
    mark = re.escape(delimiter)
    return f"{delimiter} " in text and not re.search(rf"{mark}[^ \r\n{mark}]", text)
