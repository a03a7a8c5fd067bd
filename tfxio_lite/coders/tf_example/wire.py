"""Protobuf's wire format, written for all rows at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.arrow.access import string_offsets
from tfxio_lite.errors import DataError
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import row_of, splits_of

_LENGTH_DELIMITED = 2


class Pieces(NamedTuple):
    """One byte string a row, kept in parts so that nesting messages copies nothing."""

    parts: tuple[pa.Array | pa.Scalar, ...]
    lengths: np.ndarray

    @classmethod
    def between(cls, offsets: np.ndarray, data: object) -> "Pieces":
        return cls((ByteStrings.from_buffers(offsets, data).array,), np.diff(offsets))

    @classmethod
    def of(cls, strings: pa.Array) -> "Pieces":
        """Take a `large_binary` array without nulls."""
        return cls((strings,), np.diff(string_offsets(strings)))

    @classmethod
    def of_rows(cls, matrix: np.ndarray) -> "Pieces":
        """Take the bytes of each row of a contiguous array."""
        return cls.between(np.arange(len(matrix) + 1) * matrix[:1].nbytes, matrix)

    @classmethod
    def repeating(cls, constant: bytes, rows: int) -> "Pieces":
        return cls((pa.scalar(constant, pa.large_binary()),), np.full(rows, len(constant)))

    @classmethod
    def chain(cls, pieces: Sequence["Pieces"], rows: int) -> "Pieces":
        """Put the pieces of each row one after another."""
        lengths = sum((each.lengths for each in pieces), np.zeros(rows, np.int64))
        return cls(tuple(part for each in pieces for part in each.parts), lengths)

    def joined(self) -> pa.Array:
        if len(self.parts) == 1:
            return self.parts[0]
        return pc.binary_join_element_wise(*self.parts, pa.scalar(b"", pa.large_binary()))

    def grouped(self, offsets: np.ndarray) -> "Pieces":
        """Join the rows that lie between each two offsets."""
        joined = self.joined()
        return Pieces.between(string_offsets(joined)[offsets], joined.buffers()[2] or b"")

    def only(self, kept: np.ndarray) -> "Pieces":
        """Make all other rows empty."""
        return self if kept.all() else Pieces.of(pc.if_else(kept, self.joined(), b""))

    def as_field(self, number: int) -> "Pieces":
        """Make each row a length-delimited field."""
        tag = Pieces.repeating(bytes([number << 3 | _LENGTH_DELIMITED]), len(self.lengths))
        return Pieces.chain([tag, varints(self.lengths), self], len(self.lengths))


def map_entry(key: str, value: Pieces) -> Pieces:
    """Return the entry of a map, as a field of the message that holds the map."""
    rows = len(value.lengths)
    name = Pieces.repeating(key.encode(), 1).as_field(1).joined()[0].as_py()
    return Pieces.chain([Pieces.repeating(name, rows), value.as_field(2)], rows).as_field(1)


def in_row(error: DataError, offsets: np.ndarray) -> DataError:
    """Turn an error's position among a list column's values into its row."""
    return error if error.row is None else error.located(row=row_of(error.row, [offsets]))


def varints(integers: np.ndarray) -> Pieces:
    """Encode each int64 in base 128."""
    rest = integers.view(np.uint64)
    width = max(1, -(-int(rest.max(initial=0)).bit_length() // 7))
    digits = np.empty((len(rest), width), np.uint8)
    if width == 1:
        digits[:, 0] = rest
        return Pieces.of_rows(digits)
    is_used, lengths = np.ones(digits.shape, bool), np.ones(len(rest), np.uint8)
    for place in range(width - 1):
        continues = rest > 0x7F
        digits[:, place] = rest.astype(np.uint8) | continues.view(np.uint8) << 7
        is_used[:, place + 1] = continues
        lengths += continues
        rest = rest >> np.uint64(7)
    digits[:, -1] = rest
    return Pieces.between(splits_of(lengths), digits[is_used])
