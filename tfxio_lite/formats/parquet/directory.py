"""Which bytes of a shard hold which rows: listed when it is sealed, and looked up by `take`.

    a listed span:   dictionary | header, levels, values | header, levels, values | ...
    fetched:         always       if it holds a wanted row; of plain numbers, only the wanted ones

A span that the seal does not list, as in older shards, is fetched whole.
"""

import re

import numpy as np
from numpy.typing import NDArray

from tfxio_lite.kernels.parquet.tables import PLAIN
from tfxio_lite.storage.documents.seal import PAGE, ListedPage, Seal
from tfxio_lite.tensors.values import splits_of

_INTEGER = rb"\x15([\x80-\xff]{0,4}[\x00-\x7f])"
_SKIPPED = rb"\x15[\x80-\xff]{0,4}[\x00-\x7f]"
# Thrift's compact form of the two headers that we write. Both have a type, two sizes and a
# checksum. A version 2 page goes on with its numbers of levels, nulls and rows, its encoding, the
# sizes of its two kinds of levels, and whether it is compressed.
_SIZES = _SKIPPED + _INTEGER + _SKIPPED
_DICTIONARY = re.compile(rb"\x15\x04%b\x3c%b[\x11\x12]?\x00\x00" % (_SIZES, _SKIPPED * 2))
_DATA = re.compile(
    rb"\x15\x06%b\x4c%b([\x11\x12])(?:\x1c\x00)?\x00\x00" % (_SIZES, _SKIPPED * 2 + _INTEGER * 4)
)
_FALSE = b"\x12"

# A part is a listed page, or a span that is not listed. These are the columns of their table.
COLUMN, FIRST_ROW, END_ROW, START, VALUES_START, END = range(6)


def list_pages(span: memoryview, rows: int) -> list[ListedPage]:
    """Return the pages of one column of a row group, or none unless they are a single chunk."""
    pages, start = [], 0
    while start < len(span):
        if header := _DATA.match(span, start):
            *numbers, is_compressed = header.groups()
            size, page_rows, encoding, definitions, repetitions = map(_magnitude, numbers)
            is_plain = encoding == PLAIN and is_compressed == _FALSE
            values_start = header.end() + definitions + repetitions if is_plain else 0
            pages.append(ListedPage(start, values_start, page_rows))
        elif header := _DICTIONARY.match(span, start):
            size = _magnitude(header[1])
            pages.append(ListedPage(start, 0, 0))
        else:
            return []
        start = header.end() + size
    return pages if start == len(span) and sum(page.rows for page in pages) == rows else []


def _magnitude(zigzag: bytes) -> int:
    number = 0
    for byte in reversed(zigzag):
        number = number << 7 | byte & 0x7F
    return number >> 1


class Directory:
    """All parts of a shard, in the order of the file. Rows count from the shard's first.

    Attributes:
        group_starts: each row group's first row, and then the number of rows.
    """

    def __init__(self, seal: Seal) -> None:
        edges, listed = np.array([0, *seal.span_ends]), np.frombuffer(seal.pages, PAGE)
        self.group_starts = splits_of([group.rows for group in seal.row_groups])
        columns = (len(edges) - 2) // len(seal.row_groups)

        whole = np.setdiff1d(np.arange(1, len(edges) - 1), listed["span"])
        records = np.concatenate([listed, np.zeros(len(whole), PAGE)])
        records["span"][len(listed) :] = whole
        records = records[np.argsort(records["span"], kind="stable")]
        span, start, values_start, rows = (records[name].astype(np.int64) for name in PAGE.names)
        group, column = np.divmod(span - 1, columns)

        # A part without rows of its own, such as a dictionary, serves its whole row group.
        rows_before = np.cumsum(rows) - rows
        rows_before -= rows_before[span.searchsorted(span)]
        first_row = self.group_starts[group] + np.where(rows, rows_before, 0)
        end_row = np.where(rows, first_row + rows, self.group_starts[group + 1])
        ends_span = np.append(span[1:] != span[:-1], True)
        span_rows, group_rows = (rows_before + rows)[ends_span], np.diff(self.group_starts)
        is_listed = np.isin(span[ends_span], listed["span"])
        if not np.array_equal(span_rows, group_rows.repeat(columns) * is_listed):
            raise ValueError("its pages do not add up to their row groups")

        start += edges[span]
        end = np.append(start[1:], edges[-1])
        values_start = np.where(values_start, edges[span] + values_start, end)
        if not ((start < values_start) & (values_start <= end) & (end <= edges[span + 1])).all():
            raise ValueError("its pages do not lie in their spans")
        self._parts = np.stack([column, first_row, end_row, start, values_start, end], axis=1)
        self._first_parts = group.searchsorted(np.arange(len(self.group_starts)))

    def groups_of(self, rows: NDArray[np.int64]) -> NDArray[np.intp]:
        return self.group_starts.searchsorted(rows, side="right") - 1

    def parts_with(self, rows: NDArray[np.int64], places: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the parts that rising rows need, column by column.

        `places` gives each of the shard's columns a new number, or -1 to leave it out.
        """
        first, last = self.groups_of(rows[[0, -1]]).tolist()
        parts = self._parts[self._first_parts[first] : self._first_parts[last + 1]]
        columns = places.take(parts[:, COLUMN])
        holds_one = rows.searchsorted(parts[:, FIRST_ROW]) < rows.searchsorted(parts[:, END_ROW])
        chosen = (holds_one & (columns >= 0)).nonzero()[0]
        chosen = chosen[columns[chosen].argsort(kind="stable")]
        needed = parts.take(chosen, axis=0)
        needed[:, COLUMN] = columns[chosen]
        return needed
