"""Examples, which Beam hands over one at a time, to RecordBatches."""

import textwrap
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.utils.windowed_value import WindowedValue

from tfxio_lite.conversion.example_buffer import SMALL_BYTES, WEIGHING_STRIDE, weight_of
from tfxio_lite.conversion.examples import Example, ExampleEncoder, snapshot_example
from tfxio_lite.conversion.notebook import declared_converter
from tfxio_lite.errors import DataError, whole_number
from tfxio_lite.storage.example_batches import INFERENCE_BYTES, INFERENCE_ROWS, example_batches

_BATCH_ROWS, _BATCH_BYTES = 2048, 4 << 20


class ExamplesToRecordBatches(beam.PTransform):
    """Turn dicts of unbatched values into the RecordBatches that `write_examples` would store.

    Args:
        type_specs: batched specs.
        batch_size: the most rows in a batch. By default, up to 2,048 rows or about 4 MiB.
        generic_sparse_tensor_names: rank-2 sparse tensors whose indices are to be stored.
    """

    def __init__(
        self,
        type_specs: Mapping[str, Any],
        *,
        batch_size: int | None = None,
        generic_sparse_tensor_names: Collection[str] = (),
    ) -> None:
        super().__init__()
        # Workers get the schema, so that TensorFlow's specs do not make them import it.
        self._schema = declared_converter(type_specs, generic_sparse_tensor_names).arrow_schema()
        self._batch_size = None if batch_size is None else whole_number("batch_size", batch_size)

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        return examples | "Encode" >> beam.ParDo(_Encode(self._schema, self._batch_size))


@beam.typehints.with_output_types(pa.RecordBatch)
class _Encode(beam.DoFn):
    def __init__(self, schema: pa.Schema, batch_size: int | None) -> None:
        self._schema, self._batch_size = schema, batch_size

    def start_bundle(self) -> None:
        self._batchers: dict[Any, ExampleBatcher] = {}

    def process(self, example: Any, window: Any = beam.DoFn.WindowParam) -> list[pa.RecordBatch]:
        batcher = self._batchers.get(window)
        if batcher is None:
            batcher = self._batchers[window] = ExampleBatcher(self._schema, self._batch_size)
        return batcher.add(example)

    def finish_bundle(self) -> Iterator[WindowedValue]:
        for window, batcher in self._batchers.items():
            for batch in batcher.flush():
                yield WindowedValue(batch, window.max_timestamp(), (window,))


class ExampleBatcher:
    """Holds copies of examples until they fill a batch. With no schema, the first give one."""

    def __init__(self, schema: pa.Schema | None, batch_size: int | None = None) -> None:
        self._encoder = None if schema is None else ExampleEncoder(schema)
        self._is_inferred = schema is None
        self._limits = (batch_size, float("inf")) if batch_size else (_BATCH_ROWS, _BATCH_BYTES)
        self._held: list[Example] = []
        self._bytes = self._weight = 0

    def add(self, example: Any) -> list[pa.RecordBatch]:
        """Return the batches that this example completes."""
        held = self._held
        try:
            copied = snapshot_example(example, 0)
        except DataError as error:
            raise _blaming(error, example) from None
        if self._weight >= SMALL_BYTES or len(held) % WEIGHING_STRIDE == 0:
            self._weight = weight_of(copied)
        held.append(copied)
        self._bytes += self._weight
        rows, size = self._limits if self._encoder else (INFERENCE_ROWS, INFERENCE_BYTES)
        return self.flush() if len(held) >= rows or self._bytes >= size else []

    def flush(self) -> list[pa.RecordBatch]:
        held, self._held, self._bytes = self._held, [], 0
        if not held:
            return []
        if self._encoder is None:
            batches = list(example_batches(held))
            self._encoder = ExampleEncoder(batches[0].schema)
            return batches
        try:
            return [self._encoder.encode(held)]
        except DataError as error:
            if self._is_inferred:
                advice = "The specs were inferred from a bundle's first examples. Pass type_specs."
                error = error.located(problem=f"{error.problem} {advice}")
            raise _blaming(error, held[error.row or 0]) from None


def _blaming(error: DataError, example: Any) -> DataError:
    """A PCollection has no order, so an example is named by its content."""
    shown = textwrap.shorten(f"{example!r:.1000}", 200, placeholder=" ...")
    return error.located(origin=f"example {shown}", row=None)
