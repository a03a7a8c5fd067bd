"""A short cut for lists of one size, where decoding Parquet's levels is most of the work.

A chunk that is one plain page ends in its values. What comes before them, a header and the levels,
is the same for any two chunks with the same lists, but for the checksum. So pyarrow decodes one
chunk of a column, and any other that begins with the same bytes needs only a copy.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfxio_lite.arrow import access

# Thrift's compact form of: a version 2 page, its two sizes, its checksum, its number of values.
_HEADER = re.compile(
    rb"(\x15\x06(?:\x15[\x80-\xff]{0,4}[\x00-\x7f]){2})"
    rb"\x15[\x80-\xff]{0,4}[\x00-\x7f]"
    rb"(\x4c\x15([\x80-\xff]{0,4}[\x00-\x7f]))"
)
_PHYSICAL_BYTES = {"INT32": 4, "INT64": 8, "FLOAT": 4, "DOUBLE": 8}


class DensePage(NamedTuple):
    """What a chunk looks like that holds `rows` lists of `size` values."""

    before_checksum: bytes
    after_checksum: bytes
    list_type: pa.DataType
    rows: int
    size: int

    def decode(self, chunk: memoryview) -> pa.Array | None:
        """Return the lists, or None if the chunk has another form."""
        element, count = self.list_type.value_type, self.rows * self.size
        header, first = _HEADER.match(chunk), len(chunk) - count * element.byte_width
        if header is None or header[1] != self.before_checksum:
            return None
        if first < 0 or chunk[header.start(2) : first].tobytes() != self.after_checksum:
            return None
        aligned = pa.allocate_buffer(len(chunk) - first)
        np.frombuffer(aligned, np.uint8)[:] = np.frombuffer(chunk[first:], np.uint8)
        values = pa.Array.from_buffers(element, count, [None, aligned], 0)
        offsets = access.uniform_offsets(self.rows, self.size)
        return access.large_list(self.list_type, offsets, values)


def dense_page_of(
    chunk: memoryview, metadata: pq.ColumnChunkMetaData, decoded: pa.Array
) -> DensePage | None:
    """Return the form of a chunk that pyarrow has decoded, if the short cut gives the same."""
    if type(decoded) is not pa.LargeListArray or decoded.null_count or not len(decoded):
        return None
    offsets, values = access.list_parts(decoded)
    is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    if not is_number or values.type.byte_width != _PHYSICAL_BYTES.get(metadata.physical_type):
        return None
    if metadata.compression != "UNCOMPRESSED" or not set(metadata.encodings) <= {"PLAIN", "RLE"}:
        return None
    header, size = _HEADER.match(chunk), offsets.item(1)
    if header is None or not size or values.null_count or not access.is_uniform(offsets, size):
        return None
    if _zigzag(header[3]) != len(values):  # There are more pages.
        return None
    first = len(chunk) - len(values) * values.type.byte_width
    levels = chunk[header.start(2) : first].tobytes()
    page = DensePage(header[1], levels, decoded.type, len(decoded), size)
    bits = np.dtype(f"u{values.type.byte_width}")
    is_same = np.array_equal(np.frombuffer(chunk[first:], bits), access.to_numpy(values, bits))
    return page if is_same else None


def _zigzag(varint: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(varint)) >> 1
