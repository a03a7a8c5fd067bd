"""Where CSV records end, and their cells as text.

Arrow's parser makes the cells. It cannot say where a record lies in a file, so quotes are also
followed here, by the same rules: a quote is special only at the start of a cell.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv as pacsv

from tfxio_lite.arrow.access import plain_array
from tfxio_lite.coders.text_records import (
    CARRIAGE_RETURN,
    LINE_FEED,
    Records,
    joined,
    line_ends,
    positions_of,
)
from tfxio_lite.errors import ArgumentError

_QUOTE, _SPACE = b'" '
_FEW_SPACES = 4
_BOM = "\ufeff".encode()


def require_delimiter(name: str, value: object) -> str:
    if not (isinstance(value, str) and len(value) == 1 and value.isascii()) or value in '"\r\n\0':
        raise ArgumentError(
            f"{name} must be one ASCII character, and no quote or line break, not {value!r:.40}."
        )
    return value


class _Quotes(NamedTuple):
    """The runs of quote characters in some text."""

    starts: np.ndarray
    stops: np.ndarray
    opens_cell: np.ndarray
    inside: np.ndarray  # Before each run, and after the last.

    def outside(self, positions: np.ndarray) -> np.ndarray:
        return ~self.inside[np.searchsorted(self.starts, positions)]


@dataclasses.dataclass(frozen=True)
class CsvSyntax:
    """How records are written.

    Attributes:
        quoting: whether a cell may be in double quotes.
        padded: whether spaces around a cell are only layout.
        strict: whether to refuse text after a closing quote, which parsers would silently mangle.
    """

    delimiter: str = ","
    quoting: bool = True
    padded: bool = False
    strict: bool = False

    def record_ends(self, data: bytes) -> np.ndarray:
        """Return the offset after each whole record of text that starts with a record."""
        ends = line_ends(data)
        return ends[self._quotes(data).outside(ends - 1)]

    def records(self, data: bytes, origin: str, first_line: int | None) -> Records:
        """Cut text that starts and ends with a record, and check its quotes."""
        data = self._without_padding(data) if self.padded else data
        quotes, ends = self._quotes(data), line_ends(data)
        records = Records.cut(data, ends[quotes.outside(ends - 1)], origin, first_line)
        remedy = ", or pass quoting=False if quotes are plain text here." if self.strict else "."
        if self.strict and len(stray := self._stray_closings(data, quotes)):
            index = int(np.searchsorted(records.starts, stray[0], side="right")) - 1
            problem = "a quoted cell goes on after its closing quote. Double the quotes inside it"
            raise records.error(index, problem + remedy)
        if quotes.inside[-1]:
            raise records.error(len(records) - 1, "a quote is never closed. Close it" + remedy)
        return records

    def split(self, record: bytes) -> list[str]:
        """Return one record's cells, without quotes or padding. This is for headers."""
        if b'"' not in record:
            return [cell.strip() for cell in record.decode().split(self.delimiter)]
        cuts = self._delimiters(record).tolist()
        bounds = zip([-1, *cuts], [*cuts, len(record)], strict=True)
        cells = (record[start + 1 : stop].decode().strip() for start, stop in bounds)
        return [
            cell[1:-1].replace('""', '"').strip()
            if self.quoting and len(cell) > 1 and cell[0] == cell[-1] == '"'
            else cell
            for cell in cells
        ]

    def columns(
        self, records: Records, width: int, chosen: Sequence[int], advice: str = ""
    ) -> list[pa.Array]:
        """Return these columns as large strings, in which an empty cell is null."""
        if not len(records):
            return [pa.nulls(0, pa.large_string()) for _ in chosen]
        data, names = joined(records.texts), [str(index) for index in range(width)]
        if data[:3].to_pybytes() == _BOM:
            data = pa.py_buffer(_BOM + data.to_pybytes())  # Arrow drops one, but this is a cell's.
        wanted = [names[index] for index in chosen] or names[:1]
        try:
            table = pacsv.read_csv(
                pa.BufferReader(data),
                pacsv.ReadOptions(use_threads=False, block_size=data.size + 1, column_names=names),
                pacsv.ParseOptions(
                    delimiter=self.delimiter,
                    quote_char='"' if self.quoting else False,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                ),
                pacsv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(wanted, pa.large_string()),
                    include_columns=wanted,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid as error:
            self._require_width(records, width, advice)
            raise records.error(0, f"the text from here on is not CSV ({error}).") from None
        return [plain_array(column) for column in table.columns[: len(chosen)]]

    def _require_width(self, records: Records, width: int, advice: str) -> None:
        delimiters = self._delimiters(records.data)
        ends = np.append(self.record_ends(records.data), len(records.data))
        stops = ends[np.searchsorted(ends, records.starts, side="right")]
        counts = np.searchsorted(delimiters, stops) - np.searchsorted(delimiters, records.starts)
        misfits = np.flatnonzero((counts + 1 != width) & ~records.made_of(""))
        if not len(misfits):
            return
        index = misfits[0]
        problem = (
            f"expected {width} cells separated by {self.delimiter!r}, but found "
            f"{counts[index] + 1}. Correct the row{advice}."
        )
        if self.strict and self.quoting and '"' in records.texts[index].as_py():
            problem += " If its quotes are plain text, pass quoting=False."
        raise records.error(index, problem)

    def _delimiters(self, data: bytes) -> np.ndarray:
        found = positions_of(np.frombuffer(data, np.uint8), ord(self.delimiter))
        return found[self._quotes(data).outside(found)]

    def _quotes(self, data: bytes) -> _Quotes:
        if not self.quoting or b'"' not in data:
            none = np.zeros(0, np.int64)
            return _Quotes(none, none, np.zeros(0, bool), np.zeros(1, bool))
        codes = np.frombuffer(data, np.uint8)
        starts, stops = _runs(codes, _QUOTE)
        before = _past_spaces(codes, starts - 1, -1) if self.padded else starts - 1
        opens_cell = self._is_boundary(codes, before)
        # An even run changes nothing. An odd one at a cell's start opens, or closes if a quote is
        # open. After any other odd run, no quote is open.
        is_odd = (stops - starts) % 2 == 1
        toggles = np.cumsum(is_odd & opens_cell)
        toggles -= np.maximum.accumulate(np.where(is_odd & ~opens_cell, toggles, 0))
        return _Quotes(starts, stops, opens_cell, np.append(False, toggles % 2 == 1))

    def _is_boundary(self, codes: np.ndarray, positions: np.ndarray) -> np.ndarray:
        found = codes.take(positions, mode="clip")
        is_break = (found == LINE_FEED) | (found == CARRIAGE_RETURN)
        is_beyond = (positions < 0) | (positions >= len(codes))
        return is_break | is_beyond | (found == ord(self.delimiter))

    def _stray_closings(self, data: bytes, quotes: _Quotes) -> np.ndarray:
        codes = np.frombuffer(data, np.uint8)
        closings = quotes.stops[(quotes.inside[:-1] | quotes.opens_cell) & ~quotes.inside[1:]]
        after = closings if self.delimiter == " " else _past_spaces(codes, closings, 1)
        return closings[~self._is_boundary(codes, after)] - 1

    def _without_padding(self, data: bytes) -> bytes:
        codes = np.frombuffer(data, np.uint8)
        starts, stops = _runs(codes, _SPACE)
        is_padding = self._is_boundary(codes, starts - 1) | self._is_boundary(codes, stops)
        is_padding &= self._quotes(data).outside(starts)
        steps = np.zeros(len(codes) + 1, np.int8)
        steps[starts[is_padding]], steps[stops[is_padding]] = 1, -1
        return codes[np.cumsum(steps[:-1], dtype=np.int8) == 0].tobytes()


def _runs(codes: np.ndarray, code: int) -> tuple[np.ndarray, np.ndarray]:
    """Return where each run of this character starts and stops."""
    found = positions_of(codes, code)
    is_first = np.diff(found, prepend=-2) > 1
    is_last = np.roll(is_first, -1)
    return found[is_first], found[is_last] + 1


def _past_spaces(codes: np.ndarray, positions: np.ndarray, step: int) -> np.ndarray:
    """Move each position that is on a space to the nearest other character in that direction."""
    # Finding all runs of spaces takes many times the text's size, and a few steps seldom need it.
    for steps_left in reversed(range(_FEW_SPACES)):
        on_space = codes.take(positions, mode="clip") == _SPACE
        on_space &= (positions >= 0) & (positions < len(codes))
        if not on_space.any():
            return positions
        if steps_left:
            positions = positions + step * on_space
    starts, stops = _runs(codes, _SPACE)
    run = np.searchsorted(starts, positions, side="right") - 1
    return np.where(on_space, stops[run] if step > 0 else starts[run] - 1, positions)
