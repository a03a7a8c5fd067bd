"""Examples, which Beam hands over one at a time, to RecordBatches."""

import math
import textwrap
from collections.abc import Collection, Iterator, Sequence

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import BoundedWindow
from apache_beam.utils.windowed_value import WindowedValue

from tfxio_lite.conversion.notebook import declared_converter
from tfxio_lite.errors import whole_number
from tfxio_lite.typing import Specs
from tfxio_lite.writing.inputs.examples import ExampleBatcher

_BATCH_ROWS = 2048


class ExamplesToRecordBatches(beam.PTransform):
    """Turn dicts of unbatched values into the RecordBatches that `write_examples` would store.

    Args:
        type_specs: batched specs.
        batch_size: the most rows in a batch. By default, up to 2,048 rows or about 4 MiB.
        generic_sparse_tensor_names: rank-2 sparse tensors whose indices are to be stored.
    """

    def __init__(
        self,
        type_specs: Specs,
        *,
        batch_size: int | None = None,
        generic_sparse_tensor_names: Collection[str] = (),
    ) -> None:
        super().__init__()
        # Workers get the schema, so that TensorFlow's specs do not make them import it.
        self._schema = declared_converter(type_specs, generic_sparse_tensor_names).arrow_schema()
        self._batch_size = None if batch_size is None else whole_number("batch_size", batch_size)

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        """Return the PCollection of RecordBatches. Beam calls this.

        Args:
            examples: a PCollection of dicts of unbatched values.
        """
        return examples | "Encode" >> beam.ParDo(_Encode(self._schema, self._batch_size))


@beam.typehints.with_output_types(pa.RecordBatch)
class _Encode(beam.DoFn):
    def __init__(self, schema: pa.Schema, batch_size: int | None) -> None:
        self._schema, self._batch_size = schema, batch_size

    def start_bundle(self) -> None:
        self._batchers: dict[BoundedWindow, ExampleBatcher] = {}

    def process(
        self, example: object, window: BoundedWindow = beam.DoFn.WindowParam
    ) -> Sequence[pa.RecordBatch]:
        batcher = self._batchers.get(window)
        if batcher is None:
            batcher = self._batchers[window] = bundle_batcher(self._schema, self._batch_size)
        return batcher.add(example)

    def finish_bundle(self) -> Iterator[WindowedValue]:
        for window, batcher in self._batchers.items():
            for batch in batcher.flush():
                yield WindowedValue(batch, window.max_timestamp(), (window,))


def bundle_batcher(schema: pa.Schema | None, batch_size: int | None = None) -> ExampleBatcher:
    if batch_size is None:
        return ExampleBatcher(schema, _by_content, full_rows=_BATCH_ROWS)
    return ExampleBatcher(schema, _by_content, full_rows=batch_size, full_bytes=math.inf)


def _by_content(number: int, example: object) -> str:
    """A PCollection has no order, so an example's number would tell nothing."""
    return textwrap.shorten(f"{example!r:.1000}", 200, placeholder=" ...")
