"""Beam metrics about what a source reads, under the names that tfx-bsl gives them."""

import collections
from collections.abc import Iterator, Sequence

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.metrics.execution import MetricsEnvironment

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import size_of
from tfxio_lite.arrow.types import is_binary_like, is_list_like, plain_type
from tfxio_lite.errors import ArgumentError

_KINDS = ("INT", "FLOAT", "STRING", "NULL", "OTHER")
# tfx-bsl takes its per-row distributions from a tenth of the batches, so our counts match its own.
_SAMPLE_EVERY = 10


class _Names:
    """Makes the metrics of one source."""

    def __init__(self, descriptors: Sequence[str], logical_name: str, physical_name: str) -> None:
        is_list = isinstance(descriptors, Sequence) and not isinstance(descriptors, str)
        if not is_list or not all(isinstance(descriptor, str) for descriptor in descriptors):
            raise ArgumentError(
                f"telemetry_descriptors must be a list of strings, not {descriptors!r:.80}."
            )
        for name in (logical_name, physical_name):
            if set(name) & set("[]-"):
                raise ArgumentError(f"The format name {name!r} must not contain [, ] or -.")
        self._namespace = ".".join(["tfx", *descriptors, "io"])
        self._prefix = f"LogicalFormat[{logical_name}]-PhysicalFormat[{physical_name}]-"

    def counter(self, name: str) -> beam.metrics.metricbase.Counter:
        return beam.metrics.Metrics.counter(self._namespace, self._prefix + name)

    def distribution(self, name: str) -> beam.metrics.metricbase.Distribution:
        return beam.metrics.Metrics.distribution(self._namespace, self._prefix + name)


class _Profile(beam.PTransform):
    """Passes its input on. Without descriptors, it adds no step."""

    _meter: type[beam.DoFn]

    def __init__(
        self, telemetry_descriptors: Sequence[str] | None, logical_name: str, physical_name: str
    ) -> None:
        super().__init__()
        self._names = None
        if telemetry_descriptors is not None:
            self._names = _Names(telemetry_descriptors, logical_name, physical_name)

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        if self._names is None:
            return elements
        return elements | "Measure" >> beam.ParDo(self._meter(self._names))


@beam.typehints.with_input_types(bytes)
@beam.typehints.with_output_types(bytes)
class _RecordMeter(beam.DoFn):
    def __init__(self, names: _Names) -> None:
        self._records = names.counter("num_raw_records")
        self._sizes = names.distribution("raw_record_byte_size")

    def process(self, record: bytes) -> Iterator[bytes]:
        self._records.inc()
        self._sizes.update(len(record))
        yield record


@beam.typehints.with_input_types(pa.RecordBatch)
@beam.typehints.with_output_types(pa.RecordBatch)
class _BatchMeter(beam.DoFn):
    def __init__(self, names: _Names) -> None:
        self._rows = names.distribution("num_rows")
        self._sizes = names.distribution("record_batch_byte_size")
        self._columns = names.distribution("num_columns")
        self._values = names.distribution("num_feature_values")
        self._values_of = {k: names.distribution(f"num_feature_values[{k}]") for k in _KINDS}
        self._cells_of = {k: names.counter(f"num_cells[{k}]") for k in _KINDS}
        self._batches_seen = 0
        self._schema: pa.Schema | None = None
        self._cell_kinds: list[str] = []

    def process(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        self._rows.update(batch.num_rows)
        self._sizes.update(size_of(batch))
        self._count_cells(batch)
        if self._batches_seen % _SAMPLE_EVERY == 0 and batch.num_rows:
            self._measure_rows(batch)
        self._batches_seen += 1
        yield batch

    def _count_cells(self, batch: pa.RecordBatch) -> None:
        if self._schema is None or not self._schema.equals(batch.schema):
            self._schema = batch.schema
            self._cell_kinds = [_cell_kind(plain_type(field.type)) for field in batch.schema]
        rows = batch.num_rows
        cells: dict[str, int] = collections.defaultdict(int)
        for kind, column in zip(self._cell_kinds, batch.columns, strict=True):
            cells[kind] += rows if column.type == pa.null() else rows - column.null_count
        for kind, count in cells.items():
            self._cells_of[kind].inc(count)

    def _measure_rows(self, batch: pa.RecordBatch) -> None:
        present = np.full(batch.num_rows, batch.num_columns)
        for column in map(access.plain_array, batch.columns):
            if column.null_count and column.type != pa.null():  # As for cells, and as in tfx-bsl.
                present -= access.null_mask(column)
            for kind, counts in _values_per_row(column, np.arange(batch.num_rows + 1)):
                _update_with_all([self._values, self._values_of[kind]], counts)
        _update_with_all([self._columns], present)


class ExtentMeter:
    """Reports what `ProfileRawRecords` would, an extent of records at a time."""

    def __init__(self, descriptors: Sequence[str], logical_name: str, physical_name: str) -> None:
        names = _Names(descriptors, logical_name, physical_name)
        self._records = names.counter("num_raw_records")
        self._sizes = names.distribution("raw_record_byte_size")

    def __call__(self, record_sizes: np.ndarray) -> None:
        self._records.inc(len(record_sizes))
        if len(record_sizes):
            _update_with_all([self._sizes], record_sizes)


class ProfileRawRecords(_Profile):
    """Count the serialized records that pass, and their sizes."""

    _meter = _RecordMeter


class ProfileRecordBatches(_Profile):
    """Count the rows, bytes, cells and values of the RecordBatches that pass."""

    _meter = _BatchMeter


def _value_kind(data_type: pa.DataType) -> str:
    if pa.types.is_integer(data_type):
        return "INT"
    if pa.types.is_floating(data_type):
        return "FLOAT"
    if is_binary_like(data_type):
        return "STRING"
    return "NULL" if pa.types.is_null(data_type) else "OTHER"


def _cell_kind(data_type: pa.DataType) -> str:
    if is_list_like(data_type):
        return _value_kind(data_type.value_type)
    return "NULL" if pa.types.is_null(data_type) else "OTHER"


def _values_per_row(array: pa.Array, row_starts: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the kind of each leaf below `array`, and how many of its values each row has."""
    array = access.plain_array(array)
    if is_list_like(array.type):
        offsets, values = access.list_parts(array)
        yield from _values_per_row(values, offsets[row_starts])
    elif pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from _values_per_row(child, row_starts)
    else:
        yield _value_kind(array.type), np.diff(row_starts)


def _update_with_all(
    distributions: Sequence[beam.metrics.metricbase.Distribution], values: np.ndarray
) -> None:
    """Beam's API takes one value a call, so add their summary to the metric's cell instead."""
    container = MetricsEnvironment.current_container()
    if container is None:  # This runner collects no metrics.
        return
    total, least, most = int(values.sum()), int(values.min()), int(values.max())
    for distribution in distributions:
        held = container.get_distribution(distribution.metric_name).data
        # The compiled class has read-only fields, which only its initializer sets.
        held.__init__(
            held.sum + total, held.count + len(values), min(held.min, least), max(held.max, most)
        )
