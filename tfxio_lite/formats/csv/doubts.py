"""Warnings about rows of a CSV file that are read in one way, and may be meant in another."""

import collections
import re
import warnings
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.coders.text_records import Records, count_lines, positions_of, text_lengths
from tfxio_lite.formats.csv.layout import NUMBER, CsvLayout
from tfxio_lite.formats.csv.types import NULL_MARKERS

_TOTAL = re.compile(r'(?i)\W*((grand )?totals?)[:" ]*[,;|\t]')
# When so many cells in an extent prove to be real text of several lines, the others are too.
_MOST_EXAMINED = 100
# Shares of a column. A name that recurs once, and more rarely than this, is there by chance.
_CHANCE = 1 / 1000
# A name that recurs more often than this is a label, whatever the other columns suggest.
_OFTEN = 1 / 20
# So many cells, none of which stands alone, are taken for all the values of a category.
_FEWEST_OF_CATEGORY = 20


def warn_of_total(rows: Records) -> None:
    if total := _TOTAL.match(rows.texts[-1].as_py()):
        prefix = total.string[: total.end(1)]
        _warn(
            f"{rows.place(len(rows) - 1)}: the last row looks like a total, and is read as data. "
            f"Pass comment={prefix!r} to skip it."
        )


def warn_of_swallowed_rows(layout: CsvLayout, rows: Records) -> bool:
    """Point out two quotes that may be plain text, with rows between them. Say if there are any."""
    if b'"' not in rows.data or count_lines(rows.data) <= len(rows) - _lacks_last_break(rows):
        return False
    for index in _records_of_whole_rows(layout, rows)[:_MOST_EXAMINED]:
        text = rows.texts[index].as_py().rstrip("\r\n")
        lines = [line for line in re.split("[\r\n]+", text) if line]
        if (
            _has_stray_quotes(lines, rows)
            if len(layout.names) == 1
            else _look_like_rows(layout, lines)
        ):
            _warn(
                f"{rows.place(index)}: a quote opens a cell that runs to line "
                f"{rows.line(index) + count_lines(text.encode())}, although each of these lines "
                "looks like a row. Pass quoting=False if quotes are plain text here, or "
                "quoting=True if this is one cell."
            )
            return True
    return False


def _lacks_last_break(rows: Records) -> bool:
    return not rows.data.endswith((b"\n", b"\r"))


def _records_of_whole_rows(layout: CsvLayout, rows: Records) -> np.ndarray:
    """Return the records of several lines, each of which is empty or has all the cells of a row."""
    lines = Records.cut(rows.data, rows.line_ends, rows.origin, rows.first_line)
    codes = np.frombuffer(rows.data, np.uint8)
    delimiters = positions_of(codes, ord(layout.syntax.delimiter))
    widths = 1 + np.diff(np.searchsorted(delimiters, lines.starts), append=len(delimiters))
    first = np.searchsorted(lines.starts, rows.starts)
    stop = np.searchsorted(lines.starts, rows.starts + text_lengths(rows.texts))
    misfits = np.append(0, np.cumsum((widths != len(layout.names)) & ~lines.made_of("")))
    return np.flatnonzero((stop - first > 1) & (misfits[stop] == misfits[first]))


def _has_stray_quotes(lines: Sequence[str], rows: Records) -> bool:
    """In one column, any line looks like a row. So ask whether other rows are quoted too."""
    stand_alone = lines[0].strip() == lines[-1].strip() == '"'
    return stand_alone or (len(rows) > 1 and rows.data.count(b'"') == 2)


def _look_like_rows(layout: CsvLayout, lines: Sequence[str]) -> bool:
    """Tell rows from text that has the right number of delimiters by chance, like an address."""
    delimiter = layout.syntax.delimiter
    # Prose has a space after its commas.
    prose = None if layout.syntax.padded or delimiter == "\t" else f"{delimiter} "

    def is_row(line: str) -> bool:
        cells = [cell.strip() for cell in line.split(delimiter)]
        return (
            not (prose and prose in line)
            and all(cells[column] for column in layout.filled_columns)
            and all(_may_be_number(cells[column]) for column in layout.numeric_columns)
        )

    return 2 * sum(map(is_row, lines)) > len(lines)


def _may_be_number(cell: str) -> bool:
    return not cell.strip('"') or cell in NULL_MARKERS or bool(NUMBER.fullmatch(cell))


class HeaderWatch:
    """Gathers evidence that what was taken for a header is a row of data, which would be lost.

    A name above numbers settles the matter, and then no column is searched.
    """

    def __init__(self, layout: CsvLayout) -> None:
        self._layout = layout
        named = set(layout.names).difference(layout.unnamed, NULL_MARKERS)
        is_settled = any(layout.names[column] in named for column in layout.numeric_columns)
        watched = () if is_settled else layout.names
        self._recurrences = {name: 0 for name in watched if name not in layout.unnamed}
        self._rows = 0

    def add(self, columns: dict[str, pa.Array], rows: int) -> None:
        self._rows += rows
        for name in self._recurrences:
            is_name = pc.equal(pc.ascii_trim_whitespace(columns[name]), name)
            self._recurrences[name] += is_name.true_count

    def warn(self, origin: str) -> None:
        if evidence := self._evidence():
            line = self._layout.header_line
            _warn(
                f"{origin}, line {line}: this is read as the header, although {evidence}. If there "
                f"is no header, pass column_names=[...]. If this is it, pass header_line={line}."
            )

    def _evidence(self) -> str | None:
        counts = self._recurrences
        if len(counts) > 1 and all(counts.values()):
            return "all of its cells recur below it (remove any copies of a header)"
        for name, count in counts.items():
            if count > max(1, self._rows * _OFTEN):
                return f"{name!r:.40} recurs in its column"
        return self._weaker_evidence()

    def _weaker_evidence(self) -> str | None:
        """These signs do not count if a name is none of the few values of its column."""
        counts = self._recurrences
        layout, numeric = self._layout, set(self._layout.numeric_columns)
        below = {
            name: [row[column] for row in layout.first_rows if row[column]]
            for column, name in enumerate(layout.names)
            if name in counts
        }
        if any(_is_category(cells) and not counts[name] for name, cells in below.items()):
            return None
        for column, name in enumerate(layout.names):
            if name not in counts:
                continue
            if counts[name] > min(1, self._rows * _CHANCE):
                return f"{name!r:.40} recurs in its column"
            is_missing_number = name in NULL_MARKERS and column in numeric
            if is_missing_number or _has_form_of(name, below[name]):
                return f"{name!r:.40} looks like the cells below it"
        return None


def _is_category(cells: Sequence[str]) -> bool:
    return len(cells) >= _FEWEST_OF_CATEGORY and min(collections.Counter(cells).values()) > 1


def _has_form_of(name: str, cells: Sequence[str]) -> bool:
    """Return whether they all differ only in their digits, as dates and numbered files do."""
    forms = {re.sub(r"\d+", "0", text) for text in (name, *cells)}
    return bool(cells) and len(forms) == 1 and "0" in forms.pop()


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=3)
