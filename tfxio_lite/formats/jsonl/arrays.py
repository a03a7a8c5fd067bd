"""A JSON file that is one array, cut into its items without being parsed.

Every text here starts at an item, inside the array:

    [  {"a": [1, 2]},  {"a": []}  ]
       ^ start      ^ an end      ^ the last end
"""

import dataclasses
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfxio_lite.coders.text_records import (
    CARRIAGE_RETURN,
    LINE_FEED,
    Records,
    count_lines,
    line_error,
    positions_of,
)
from tfxio_lite.errors import DataError
from tfxio_lite.formats.text_files import Extent, TextFile

_QUOTE, _BACKSLASH, _COMMA, _SPACE, _CLOSER = b'"\\, ]'
_OPENING = re.compile(rb"[ \t\r\n]*\[")
_NOT_SPACE = re.compile(rb"[^ \t\r\n]")
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_IS_MARK = bytes(code in b"[{]}," for code in range(256))


def array_opening(file: TextFile) -> bytes | None:
    """Return the text up to and with the `[` that a file starts with, if it does."""
    found = _OPENING.match(file.first_text())
    return found[0] if found else None


def array_extents(file: TextFile, opening: bytes) -> Iterator[tuple[Extent, Records]]:
    """Yield each extent with its items. The array must close, and nothing may follow it."""
    is_closed, line = False, 1
    for extent, data in file.extents(_item_ends, opening, context=_context):
        items, is_closed = _cut(data, file.name, extent.first_line, is_closed)
        line = extent.first_line + count_lines(data)
        yield extent, items
    if not is_closed:
        raise _cut_short(file.name, line)


def array_items(data: bytes, origin: str, first_line: int) -> Records:
    """Return the items of an extent, each as one line of JSON Lines."""
    return _cut(data, origin, first_line, False)[0]


class _Marks(NamedTuple):
    """The quotes around strings; the brackets and commas outside them, and the depth after each."""

    quotes: np.ndarray
    places: np.ndarray
    depths: np.ndarray


def _marks(data: bytes) -> _Marks:
    codes = np.frombuffer(data, np.uint8)
    quotes = positions_of(codes, _QUOTE)
    if b'\\"' in data:
        quotes = quotes[~_is_escaped(quotes, positions_of(codes, _BACKSLASH))]
    places = np.flatnonzero(np.frombuffer(data.translate(_IS_MARK), bool))
    places = _outside_strings(places, quotes)
    return _Marks(quotes, places, np.cumsum(_STEPS[codes[places]], dtype=np.int64))


def _is_escaped(quotes: np.ndarray, backslashes: np.ndarray) -> np.ndarray:
    """A quote is escaped if it follows an odd number of backslashes."""
    is_first = np.diff(backslashes, prepend=-2) > 1
    run_starts = backslashes[is_first]
    run_ends = backslashes[np.append(is_first[1:], True)] + 1
    return np.isin(quotes, run_ends[(run_ends - run_starts) % 2 == 1])


def _outside_strings(places: np.ndarray, quotes: np.ndarray) -> np.ndarray:
    return places[np.searchsorted(quotes, places) % 2 == 0]


def _separators(data: bytes, marks: _Marks) -> np.ndarray:
    """Return where the commas between items are, and last the bracket that closes the array."""
    is_comma = np.frombuffer(data, np.uint8)[marks.places] == _COMMA
    closers = np.flatnonzero(marks.depths < 0)[:1]
    inside = closers[0] if len(closers) else len(is_comma)
    commas = marks.places[:inside][(is_comma & (marks.depths == 0))[:inside]]
    return np.concatenate([commas, marks.places[closers]])


def _item_ends(data: bytes) -> np.ndarray:
    return _separators(data, _marks(data)) + 1


def _context(unfinished: bytes) -> bytes:
    """Return a short start of an item, after which any text reads as it does after this one."""
    marks = _marks(unfinished)
    depth = int(marks.depths[-1]) if len(marks.depths) else 0
    backslashes = len(unfinished) - len(unfinished.rstrip(b"\\"))
    return b"[" * depth + b'"' * (len(marks.quotes) % 2) + b"\\" * (backslashes % 2)


def _cut(data: bytes, origin: str, first_line: int, is_closed: bool) -> tuple[Records, bool]:
    """Return the items, and whether the array is closed after them."""
    marks = _marks(data)
    separators = _separators(data, marks)[: 0 if is_closed else None]
    end = int(separators[-1]) + 1 if len(separators) else 0
    is_closed = is_closed or (end > 0 and data[end - 1] == _CLOSER)
    if end and data[end - 1] not in (_COMMA, _CLOSER):
        line = first_line + count_lines(data[:end])
        raise line_error(origin, line, "this is not JSON: a `}` closes no object. Correct it.")
    if rest := _NOT_SPACE.search(data, end):
        line = first_line + count_lines(data[: rest.start()])
        raise _text_after_array(origin, line) if is_closed else _cut_short(origin, line)
    # Nothing moves, so an item's place in `data` still tells its line.
    codes = np.frombuffer(data, np.uint8)[:end].copy()
    for line_break in (LINE_FEED, CARRIAGE_RETURN):
        codes[_outside_strings(positions_of(codes, line_break), marks.quotes)] = _SPACE
    codes[separators] = LINE_FEED
    items = Records.cut(codes.tobytes(), separators + 1, origin, first_line)
    items = items.without(items.made_of(" \t"))
    # The line of an item is that of its first bracket, not that of the comma before it.
    starts = marks.places[np.searchsorted(marks.places, items.starts)]
    return dataclasses.replace(items, data=data, starts=starts), is_closed


def _cut_short(origin: str, line: int) -> DataError:
    problem = (
        "the JSON array is never closed. The file is cut short, or a quote or bracket is missing "
        "from here on. Restore it from a copy, or correct it."
    )
    return line_error(origin, line, problem)


def _text_after_array(origin: str, line: int) -> DataError:
    problem = (
        "more text follows a JSON array. A file holds one array of objects, or one object on each "
        "line; `jq -c '.[]'` turns several arrays into that."
    )
    return line_error(origin, line, problem)
