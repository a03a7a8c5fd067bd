"""Read serialized records with Beam, and decode those that a pipeline already has."""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import apache_beam as beam
import pyarrow as pa

from tfxio_lite.beam.source import DEFAULT_BATCH_BYTES, ReadSource
from tfxio_lite.beam.spreading import Spread
from tfxio_lite.beam.telemetry import ExtentMeter, ProfileRawRecords, ProfileRecordBatches
from tfxio_lite.coders.record_decoder import record_list
from tfxio_lite.errors import ArgumentError, whole_number
from tfxio_lite.sources.contract import Task
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.filesystems import Location

# The descriptors, the logical format and the physical format.
Telemetry = tuple[Sequence[str] | None, str, str]

# Without a batch size, small records count as this large, which bounds a batch's rows.
_LEAST_RECORD_BYTES = 1024


class RawRecords(Protocol):
    """Files whose records can be read without decoding them. Their tasks are as a `Format`'s."""

    @property
    def patterns(self) -> Sequence[Location]: ...

    @property
    def stored_bytes(self) -> int: ...

    def tasks(self) -> Sequence[Task]: ...

    def subdivide(self, task: Task, /) -> Iterable[Task]: ...

    def read_raw(self, task: Task, /) -> Iterable[bytes]: ...


def read_rows(source: Source, batch_size: int | None, telemetry: Telemetry) -> beam.PTransform:
    """Read CSV or TFRecord files as RecordBatches. No record becomes an element of the pipeline."""
    descriptors, *names = telemetry
    if descriptors is not None:
        format: Any = copy.copy(source.format)
        format.observe = ExtentMeter(descriptors, *names)
        source = dataclasses.replace(source, format=format)
    return ReadSource(source, batch_size, descriptors)


class ReadRecords(beam.PTransform):
    """Give the records of some files or, without files, those of the input."""

    def __init__(self, files: RawRecords | None, telemetry: Telemetry) -> None:
        super().__init__()
        self._files, self._profile = files, ProfileRawRecords(*telemetry)

    def expand(self, records: beam.pvalue.PValue) -> beam.PCollection:
        if (files := self._files) is not None:
            records = (
                records
                | "Spread" >> Spread(files.tasks(), files.subdivide, files.stored_bytes)
                | "Read" >> beam.FlatMap(_read_raw, files).with_output_types(bytes)
            )
        return _given_records(records) | "Telemetry" >> self._profile


def _read_raw(task: Task, files: Any) -> Iterable[bytes]:  # Beam cannot check a Protocol.
    return files.read_raw(task)


def _given_records(records: beam.pvalue.PValue) -> beam.PCollection:
    """Refuse a pipeline where its records are needed."""
    if isinstance(records, beam.pvalue.PBegin):
        raise ArgumentError(
            "This transform has no files, so it cannot start a pipeline. Apply it to a "
            "PCollection of records, or open files with tl.open_dataset."
        )
    return records


class DecodeRecords(beam.PTransform):
    """Turn serialized records into RecordBatches, each from at most `batch_size` records."""

    def __init__(
        self,
        decode: Callable[[list[bytes]], pa.RecordBatch],
        batch_size: int | None,
        telemetry: Telemetry,
    ) -> None:
        super().__init__()
        self._decode, self._profile = decode, ProfileRecordBatches(*telemetry)
        self._batch_size = None if batch_size is None else whole_number("batch_size", batch_size)

    def expand(self, records: beam.PCollection) -> beam.PCollection:
        if self._batch_size is None:
            size = DEFAULT_BATCH_BYTES
            gather = beam.BatchElements(size, size, element_size_fn=_weight)
        else:
            gather = beam.BatchElements(self._batch_size, self._batch_size)
        return (
            _given_records(records)
            | "Batch" >> gather
            | "Decode" >> beam.ParDo(_Decode(self._decode))
            | "Telemetry" >> self._profile
        )


def _weight(record: object) -> int:
    return max(len(record) if isinstance(record, bytes) else 0, _LEAST_RECORD_BYTES)


@beam.typehints.with_output_types(pa.RecordBatch)
class _Decode(beam.DoFn):
    def __init__(self, decode: Callable[[list[bytes]], pa.RecordBatch]) -> None:
        self._decode = decode

    def process(self, records: Any) -> Iterator[pa.RecordBatch]:
        yield self._decode(record_list(records))


class Chain(beam.PTransform):
    """Read records, then decode them."""

    def __init__(self, read: beam.PTransform, decode: beam.PTransform) -> None:
        super().__init__()
        self._read, self._decode = read, decode

    def expand(self, begin: beam.pvalue.PValue) -> beam.PCollection:
        return begin | "Records" >> self._read | "Decode" >> self._decode
