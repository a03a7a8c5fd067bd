"""A running summary of strings: their sizes, how many differ, and the most frequent."""

import codecs
import collections
import math
from typing import Any

import numpy as np
import pyarrow as pa
from zlib_ng import zlib_ng

from tfxio_lite.analysis.statistics.counting import ByteCounts, counted_strings
from tfxio_lite.analysis.statistics.numeric import NumberSummary
from tfxio_lite.arrow import access
from tfxio_lite.tensors.strings import ByteStrings

# A longer value, such as an image, is kept as its start and its checksum.
MAX_KEPT_BYTES = 256
_PIECE = 1 << 17
_HLL_LOG_SIZE = 14  # 16 kB, and a standard error of 0.8%.


class StringSummary:
    def __init__(self) -> None:
        self.sizes = NumberSummary()
        self.invalid_utf8 = 0
        self._counts = _CountsWithDistinct()

    def add(self, values: pa.Array) -> None:
        for start in range(0, len(values), _PIECE):
            piece = values.slice(start, _PIECE)
            self.sizes.add(np.diff(access.string_offsets(piece)))
            distinct, counts = counted_strings(piece)
            self.invalid_utf8 += _count_invalid_utf8(distinct, counts)
            if self.sizes.high > MAX_KEPT_BYTES:
                distinct = _shortened(distinct)
            self._counts.add_counted(distinct, counts)

    def merge(self, other: "StringSummary") -> None:
        self.sizes.merge(other.sizes)
        self.invalid_utf8 += other.invalid_utf8
        self._counts.merge(other._counts)

    @property
    def is_exact(self) -> bool:
        self._counts.table()
        return not self._counts.halvings and self.sizes.high <= MAX_KEPT_BYTES

    def unique(self) -> int:
        return min(self._counts.distinct(), self.sizes.count)

    def most_frequent(self, limit: int) -> list[tuple[str, float]]:
        """Ties go by value. Bytes that are not UTF-8 are escaped, and a long value is cut."""
        import pyarrow.compute as pc

        if (table := self._counts.table()) is None:
            return []
        values, counts = table
        by_value = access.to_numpy(pc.array_sort_indices(values), np.dtype(np.uint64))
        top = by_value[np.argsort(-counts[by_value], kind="stable")[:limit]]
        scale = self.sizes.count / counts.sum()
        return [(_label(values[int(i)].as_py()), float(counts[i] * scale)) for i in top]


class _CountsWithDistinct(ByteCounts):
    """Once the table is a sample, a HyperLogLog sketch counts the distinct values."""

    _sketch: Any = None

    def add_counted(self, values: pa.Array, counts: np.ndarray) -> None:
        if self._sketch is not None:
            self._before_sampling(values)
        super().add_counted(values, counts)

    def merge(self, other: "_CountsWithDistinct") -> None:
        own, theirs = self.table(), other.table()
        if other._sketch is not None:
            import datasketches

            if self._sketch is None and own is not None:
                self._before_sampling(own[0])
            union = datasketches.hll_union(_HLL_LOG_SIZE)
            for sketch in (self._sketch, other._sketch):
                if sketch is not None:
                    union.update(sketch)
            self._sketch = union.get_result(datasketches.HLL_8)
        elif self._sketch is not None and theirs is not None:
            self._before_sampling(theirs[0])
        super().merge(other)

    def distinct(self) -> int:
        table = self.table()
        if self._sketch is None:
            return 0 if table is None else len(table[1])
        # The sketch saw 32-bit checksums, of which a known share collide.
        filled = min(self._sketch.get_estimate() / 2**32, 0.999)
        return round(-(2**32) * math.log1p(-filled))

    def _before_sampling(self, values: pa.Array) -> None:
        import datasketches

        if self._sketch is None:
            self._sketch = datasketches.hll_sketch(_HLL_LOG_SIZE, datasketches.HLL_8)
        checksums = map(zlib_ng.crc32, ByteStrings(values).to_objects())
        collections.deque(map(self._sketch.update, checksums), maxlen=0)

    def __getstate__(self) -> dict[str, object]:
        sketch = None if self._sketch is None else self._sketch.serialize_updatable()
        return {**self.__dict__, "_sketch": sketch}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if self._sketch is not None:
            import datasketches

            self._sketch = datasketches.hll_sketch.deserialize(self._sketch)


def _count_invalid_utf8(values: pa.Array, counts: np.ndarray) -> int:
    try:
        values.cast(pa.large_string())
    except pa.ArrowInvalid:
        return int(counts[[not _is_utf8(each) for each in ByteStrings(values).to_objects()]].sum())
    return 0


def _is_utf8(value: bytes) -> bool:
    try:
        value.decode()
    except UnicodeDecodeError:
        return False
    return True


def _shortened(values: pa.Array) -> pa.Array:
    kept = [
        value
        if len(value) <= MAX_KEPT_BYTES
        else b"%b%08x%x" % (value[:MAX_KEPT_BYTES], zlib_ng.crc32(value), len(value))
        for value in ByteStrings(values).to_objects()
    ]
    offsets = np.cumsum([0, *map(len, kept)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(kept))]
    return pa.Array.from_buffers(pa.large_binary(), len(kept), buffers)


def _label(value: bytes) -> str:
    if len(value) <= MAX_KEPT_BYTES:
        return value.decode(errors="backslashreplace")
    # The incremental decoder holds back a character that the cut has split.
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
    # Readers key a ranking by its labels, so values that start alike keep their checksums.
    return f"{decoder.decode(value[:MAX_KEPT_BYTES])}…{value[MAX_KEPT_BYTES:].decode()}"
