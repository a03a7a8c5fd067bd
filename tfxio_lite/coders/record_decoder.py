"""What turns serialized records into rows, whatever the records are and wherever they came from."""

import abc
import dataclasses
import functools
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.coders.joined_records import JoinedRecords
from tfxio_lite.errors import ArgumentError
from tfxio_lite.tensors.strings import ByteStrings

Paths = Collection[tuple[str, ...]]

_RAW_TYPE = pa.large_list(pa.large_binary())


class Decoded(NamedTuple):
    """Rows and, unless each record gives one row, the position of the record behind each."""

    batch: pa.RecordBatch
    sources: np.ndarray | None = None


class RecordDecoder(abc.ABC):
    """It can be pickled, and shared by threads."""

    @property
    def one_row_a_record(self) -> bool:
        return True

    @property
    @abc.abstractmethod
    def schema(self) -> pa.Schema:
        """The exact schema of what `decode` returns."""

    @abc.abstractmethod
    def select(self, paths: Paths) -> "RecordDecoder":
        """Return a decoder of only these columns, or of these fields of a struct column."""

    @abc.abstractmethod
    def decode(self, records: Sequence[bytes], first_record: int = 0) -> Decoded:
        """Decode records that have `first_record` others before them.

        An error's `row` is a position in `records`.
        """

    def decode_joined(self, records: JoinedRecords, first_record: int = 0) -> Decoded:
        """As `decode`. A decoder that needs no object for each record overrides this."""
        return self.decode(records.apart(), first_record)


class NoColumns(RecordDecoder):
    """Leaves records as they are."""

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([])

    def select(self, paths: Paths) -> RecordDecoder:
        return self

    def decode(self, records: Sequence[bytes], first_record: int = 0) -> Decoded:
        return Decoded(make_batch([], self.schema, len(records)))


@dataclasses.dataclass(frozen=True)
class _WithRawRecords(RecordDecoder):
    decoder: RecordDecoder
    column: str

    @property
    def one_row_a_record(self) -> bool:
        return self.decoder.one_row_a_record

    @functools.cached_property
    def schema(self) -> pa.Schema:
        return self.decoder.schema.append(pa.field(self.column, _RAW_TYPE))

    def select(self, paths: Paths) -> RecordDecoder:
        column = self.column if (self.column,) in paths else None
        return with_raw_records(self.decoder.select(paths), column)

    def decode(self, records: Sequence[bytes], first_record: int = 0) -> Decoded:
        batch, sources = self.decoder.decode(records, first_record)
        raw = ByteStrings.from_objects(records)
        raw = raw if sources is None else raw[sources]
        column = access.large_list(_RAW_TYPE, access.uniform_offsets(len(raw), 1), raw.array)
        return Decoded(make_batch([*batch.columns, column], self.schema, len(raw)), sources)


def with_raw_records(decoder: RecordDecoder, column: str | None) -> RecordDecoder:
    """Add the serialized record as the last column, if that has a name."""
    if column is None:
        return decoder
    if column in decoder.schema.names:
        raise ArgumentError(
            f"raw_record_column_name {column!r} is already a column. Choose another name."
        )
    return _WithRawRecords(decoder, column)


def record_list(records: Iterable[bytes]) -> list[bytes]:
    """Return a caller's batch of serialized records as a list."""
    if type(records) is not list:
        if isinstance(records, (bytes, str)) or not hasattr(records, "__iter__"):
            raise ArgumentError(
                f"Expected a list of serialized records, not {type(records).__name__}."
            )
        if isinstance(records, (pa.Array, pa.ChunkedArray)):
            records = records.to_pylist()
        records = np.atleast_1d(records.numpy()) if hasattr(records, "numpy") else records
        if isinstance(records, np.ndarray) and records.dtype.kind == "S":
            raise ArgumentError(
                "NumPy's S dtype drops a record's final zero bytes. Use a list, or dtype=object."
            )
        records = list(records)
    kinds = set(map(type, records))
    if kinds <= {bytes}:
        return records
    wrong = [kind.__name__ for kind in kinds if not issubclass(kind, (bytes, bytearray))]
    if wrong:
        raise ArgumentError(
            f"A record must be bytes, not {min(wrong)}. For a proto, call SerializeToString()."
        )
    return list(map(bytes, records))
