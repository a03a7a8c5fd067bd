"""Which bytes of a shard hold which rows: listed when it is sealed, and looked up by `take`.

    a listed span:   dictionary | header, levels, values | header, levels, values | ...
    fetched:         always       if it holds a wanted row; of plain numbers, only the wanted ones

A span that the seal does not list, as in older shards, is fetched whole.
"""

import re

import numpy as np

from tfxio_lite.formats.parquet.pages import Positions, Table
from tfxio_lite.kernels.parquet.fetching import Part, choose_parts
from tfxio_lite.kernels.parquet.tables import PLAIN, Stretch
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
# A request for one row's numbers costs about as much as fetching this many more bytes of a page.
_BYTES_PER_REQUEST = 16 << 10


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
    """A shard's parts: its listed pages, and its other spans. Rows count from the shard's first.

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
        span, start, values_start, rows = (
            records[name].astype(np.int64) for name in ("span", *ListedPage._fields)
        )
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

        by_column = column.argsort(kind="stable")
        self._parts = np.empty(len(span), Part.dtype)
        for name, field in zip(
            Part.__annotations__, (first_row, end_row, start, values_start, end), strict=True
        ):
            self._parts[name] = field[by_column]
        groups = len(seal.row_groups)
        keys = np.arange(columns)[:, None] * groups + np.arange(groups + 1)
        self._first_parts = (column * groups + group)[by_column].searchsorted(keys)

    def stretches(
        self, rows: Positions, groups: range, positions: Positions, columns: Table
    ) -> tuple[Table, Positions, Positions]:
        """Return what rising rows of these groups need, and where the file has each stretch.

        `positions` are those of the `columns` in the file.
        """
        most = len(self._parts)
        stretches, starts, ends = (
            np.empty(most, Stretch.dtype),
            np.empty(most, np.int64),
            np.empty(most, np.int64),
        )
        count = choose_parts(
            self._parts, self._first_parts, groups.start, groups.stop, rows, positions, columns,
            _BYTES_PER_REQUEST, stretches, starts, ends,
        )  # fmt: skip
        return stretches[:count], starts[:count], ends[:count]
