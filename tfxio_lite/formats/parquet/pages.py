"""Fetched pages to Arrow arrays: the kernels fill in the buffers, and this file allocates them.

Each buffer is an allocation of its own from Arrow's pool, which aligns and reuses them. In one
shared allocation, a label that the user keeps would keep its whole row group in memory.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfxio_lite.arrow.access import uniform_offset_buffer
from tfxio_lite.formats.parquet.shapes import LARGE_STRINGS, Shape
from tfxio_lite.kernels.parquet import tables
from tfxio_lite.kernels.parquet.headers import HEADER_FIELDS, read_headers
from tfxio_lite.kernels.parquet.levels import read_levels
from tfxio_lite.kernels.parquet.tables import BUFFERS, DATA, PADDING
from tfxio_lite.kernels.parquet.values import CODES_AT_ONCE, read_values, spell_out

Table = NDArray[np.void]
Positions = NDArray[np.int64]
# Takes where ranges of the file start and end. Returns their bytes, and where each starts in them.
Fetch = Callable[[Positions, Positions], tuple[pa.Buffer, Positions]]

_ALL_ROWS, _NO_BYTES = np.empty(0, np.int64), np.empty(0, np.uint8)
# A few bytes can claim a billion levels. No sound column is much larger in pages than in memory.
_MOST_GROWTH, _SLACK_BYTES = 8, 1 << 16
_MAX_INT32 = (1 << 31) - 1
_BYTE, _BOOL = pa.uint8(), pa.bool_()
_from_buffers = pa.Array.from_buffers


class PageDecoder:
    """Decodes one choice of columns. Threads may share it."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        self.shapes = shapes
        self._first_nodes = np.cumsum([0, *(len(shape.types) for shape in shapes)]).tolist()
        self.columns = np.zeros(len(shapes), tables.Column.dtype)
        self.columns["depth"] = [len(shape.types) - 1 for shape in shapes]
        self.columns["first_node"] = self._first_nodes[:-1]
        for name in ("kind", "stored_width", "width", "is_snappy"):
            self.columns[name] = [getattr(shape, name) for shape in shapes]
        nodes = np.zeros(self._first_nodes[-1], tables.Node.dtype)
        for place, name in enumerate(("exists_from", "valid_from")):
            nodes[name] = [levels[place] for shape in shapes for levels in shape.levels]
        # Each call fills in a copy. NumPy would copy records field by field, so bytes are kept.
        self._column_bytes, self._node_bytes = self.columns.tobytes(), nodes.tobytes()
        self._usual_pages = 2 * len(shapes)

    def decode(
        self,
        data: pa.Buffer,
        stretches: Table,
        rows: int,
        num_bytes: int,
        *,
        wanted: Positions = _ALL_ROWS,
        fetch: Fetch | None = None,
    ) -> list[pa.Array | None]:
        """Return each column, or None for one that the kernels decline.

        Args:
            data: the pages, followed by `PADDING` bytes.
            stretches: where in `data` each column's pages are.
            rows: how many rows are wanted.
            num_bytes: what the row groups take in memory, by their seal.
            wanted: which rows, rising, if not all.
            fetch: gets the numbers that `stretches` leave out.
        """
        source = np.frombuffer(data, np.uint8)
        limit = min(_MOST_GROWTH * num_bytes + _SLACK_BYTES, _MAX_INT32)
        columns, nodes, pages, room = self._read_headers(source, stretches, rows, limit)
        structure_words, start_words, hole_words, dictionary_bytes, page_bytes = room.item()

        structure = np.empty(structure_words, np.int64)
        starts, holes = np.empty(start_words, np.int64), np.empty(hole_words, np.int64)
        pieces = np.empty(len(pages) + len(columns) * len(wanted), tables.Piece.dtype)
        sizes = np.zeros((len(nodes), BUFFERS), np.int64)
        count = read_levels(
            source, data.address, rows, wanted, pages, columns, nodes, pieces, sizes,
            structure, starts, holes,
        )  # fmt: skip
        left_out = _NO_BYTES if fetch is None else _fetch_pieces(pieces[:count], fetch)

        buffers, addresses = _allocate(sizes)
        page_start = dictionary_bytes + PADDING
        inflated = np.empty(page_start + page_bytes + PADDING, np.uint8)
        read_values(
            source, left_out, pages, pieces, nodes, structure, sizes, addresses,
            columns, inflated, page_start, np.empty(CODES_AT_ONCE, np.uint32),
        )  # fmt: skip
        return self._arrays(data, columns, nodes, buffers, limit)

    def _read_headers(
        self, source: NDArray[np.uint8], stretches: Table, rows: int, limit: int
    ) -> tuple[Table, Table, Table, Table]:
        header, most = np.empty(HEADER_FIELDS, np.int64), self._usual_pages + 2 * len(stretches)
        while True:
            columns = np.frombuffer(bytearray(self._column_bytes), tables.Column.dtype)
            nodes = np.frombuffer(bytearray(self._node_bytes), tables.Node.dtype)
            pages, room = np.empty(most, tables.Page.dtype), np.zeros(1, tables.Room.dtype)
            count = read_headers(
                source, stretches, rows, limit, columns, nodes, pages, header, room
            )
            if count >= 0:
                self._usual_pages = count
                return columns, nodes, pages[:count], room
            most *= 8

    def _arrays(
        self,
        data: pa.Buffer,
        columns: Table,
        nodes: Table,
        buffers: list[pa.Buffer | None],
        limit: int,
    ) -> list[pa.Array | None]:
        lengths, nulls = nodes["length"].tolist(), nodes["nulls"].tolist()
        list_sizes = nodes["list_size"].tolist()
        declined, shared = columns["is_declined"].tolist(), columns["shared_at"].tolist()
        arrays: list[pa.Array | None] = [None] * len(columns)
        for number, shape in enumerate(self.shapes):
            if declined[number]:
                continue
            first, node = self._first_nodes[number], self._first_nodes[number + 1] - 1
            length, own = lengths[node], buffers[BUFFERS * node : BUFFERS * node + 2]
            if shape.kind == tables.NUMBERS:
                if shared[number]:
                    own[DATA] = data.slice(shared[number], length * shape.width)
                array = _from_buffers(shape.types[-1], length, own, nulls[node], 0)
            elif shape.kind == tables.BOOLEANS:
                array = _from_buffers(_BYTE, length, own, nulls[node], 0).cast(_BOOL)
            elif columns[number]["spelled_bytes"] < limit:
                own = buffers[BUFFERS * node : BUFFERS * (node + 1)]
                array = _strings(shape.types[-1], length, nulls[node], own, columns[number])
            else:
                continue
            while node > first:
                node -= 1
                length, own = lengths[node], buffers[BUFFERS * node : BUFFERS * node + 2]
                validity, offsets = own
                if offsets is None:
                    offsets = uniform_offset_buffer(length, list_sizes[node])
                list_type = shape.types[node - first]
                if type(list_type) is pa.ListType:
                    offsets = pa.py_buffer(np.frombuffer(offsets, np.int64).astype(np.int32))
                array = _from_buffers(
                    list_type, length, [validity, offsets], nulls[node], 0, [array]
                )
            arrays[number] = array
        return arrays


def _fetch_pieces(pieces: Table, fetch: Fetch) -> NDArray[np.uint8]:
    chosen = pieces["fetch_end"].nonzero()[0]
    if not len(chosen):
        return _NO_BYTES
    data, places = fetch(pieces["fetch_start"][chosen], pieces["fetch_end"][chosen])
    pieces["fetched_at"][chosen] = places
    return np.frombuffer(data, np.uint8)


def _allocate(sizes: Positions) -> tuple[list[pa.Buffer | None], Positions]:
    buffers: list[pa.Buffer | None] = [None] * sizes.size
    addresses, needed = np.zeros(sizes.size, np.int64), sizes.ravel().nonzero()[0]
    allocated = list(map(pa.allocate_buffer, sizes.take(needed).tolist()))
    for place, buffer in zip(needed.tolist(), allocated, strict=True):
        buffers[place] = buffer
    addresses[needed] = [buffer.address for buffer in allocated]
    return buffers, addresses.reshape(sizes.shape)


def _strings(
    data_type: pa.DataType, count: int, nulls: int, buffers: list[pa.Buffer], column: np.void
) -> pa.Array:
    validity, codes, offsets, text = buffers
    if column["is_coded"]:
        entries = np.frombuffer(offsets, np.int64), np.frombuffer(text, np.uint8)
        offsets = pa.allocate_buffer(8 * (count + 1))
        text = pa.allocate_buffer(int(column["spelled_bytes"]) + PADDING)
        spelled = np.frombuffer(offsets, np.int64), np.frombuffer(text, np.uint8)
        spell_out(np.frombuffer(codes, np.uint32, count), *entries, *spelled)
    array = _from_buffers(LARGE_STRINGS[data_type], count, [validity, offsets, text], nulls)
    return array if array.type == data_type else array.cast(data_type)
