"""Decode the CSV lines of a pipeline."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa

from tfxio_lite.beam.records import Telemetry
from tfxio_lite.beam.telemetry import ProfileRecordBatches
from tfxio_lite.coders.csv.decoder import CsvDecoder, widest_types
from tfxio_lite.errors import whole_number
from tfxio_lite.typing import TfmdSchema

# Without a batch size. Lines are short, and Beam's cost is per batch.
_DEFAULT_BATCH_ROWS = 8192


class DecodeLines(beam.PTransform):
    """Turn lines into RecordBatches. Without a schema, a first pass over them gives the types."""

    def __init__(
        self,
        decoder: CsvDecoder,
        schema: pa.Schema | None,
        batch_size: int | None,
        telemetry: Telemetry = (None, "csv", "text"),
    ) -> None:
        super().__init__()
        self._decoder, self._schema = decoder, schema
        self._batch_size = None if batch_size is None else whole_number("batch_size", batch_size)
        self._profile = ProfileRecordBatches(*telemetry)

    def expand(self, lines: beam.PCollection) -> beam.PCollection:
        """Return the PCollection of RecordBatches. Beam calls this.

        Args:
            lines: a PCollection of CSV records.
        """
        size, decoder = self._batch_size or _DEFAULT_BATCH_ROWS, self._decoder
        batches = lines | "Batch" >> beam.BatchElements(size, size)
        schema = self._schema
        if schema is None:
            schema = beam.pvalue.AsSingleton(
                batches
                | "Infer" >> beam.Map(_infer, decoder).with_output_types(Any)
                | "Widen" >> beam.CombineGlobally(widest_types).with_output_types(Any)
                | "Schema" >> beam.Map(decoder.arrow_schema).with_output_types(Any)
            )
        decode = beam.ParDo(_Decode(decoder), schema)
        return batches | "Decode" >> decode | "Telemetry" >> self._profile


class CSVToRecordBatch(DecodeLines):
    """Turn a PCollection of CSV lines, as text or bytes, into RecordBatches.

    Each element is one whole record.

    Args:
        column_names: every column of the records, in order.
        desired_batch_size: the most rows in one batch. None leaves it to us.
        delimiter: the character between cells.
        skip_blank_lines: whether to skip an empty line, which is otherwise a row of nulls.
        schema: a TFMD Schema of the columns to read. Without one, all lines together give the
            types.
        multivalent_columns: the columns whose cells `secondary_delimiter` cuts into values.
        secondary_delimiter: the character between the values in a cell of `multivalent_columns`.
        raw_record_column_name: adds a last column that holds each record as it was written.
    """

    def __init__(
        self,
        column_names: Sequence[str],
        desired_batch_size: int | None,
        delimiter: str = ",",
        skip_blank_lines: bool = True,
        schema: TfmdSchema | None = None,
        multivalent_columns: Iterable[str] | None = None,
        secondary_delimiter: str | None = None,
        raw_record_column_name: str | None = None,
    ) -> None:
        decoder = CsvDecoder(
            column_names,
            delimiter,
            skip_blank_lines,
            multivalent_columns,
            secondary_delimiter,
            raw_record_column_name,
        )
        declared = None if schema is None else decoder.arrow_schema(decoder.declared_types(schema))
        super().__init__(decoder, declared, desired_batch_size)


def _infer(lines: Any, decoder: CsvDecoder) -> Any:
    return decoder.infer(decoder.rows_of_lines(lines))


@beam.typehints.with_output_types(pa.RecordBatch)
class _Decode(beam.DoFn):
    def __init__(self, decoder: CsvDecoder) -> None:
        self._decoder = decoder

    def process(self, lines: Any, schema: Any) -> Iterator[pa.RecordBatch]:
        if len(rows := self._decoder.rows_of_lines(lines)):
            yield self._decoder.decode(rows, schema)
