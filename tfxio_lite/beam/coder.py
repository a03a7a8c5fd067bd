"""RecordBatches cross workers as Arrow IPC. Importing this module tells Beam so."""

import apache_beam as beam
import pyarrow as pa

from tfxio_lite.arrow.batches import size_of
from tfxio_lite.arrow.ipc import batch_from_bytes, batch_to_bytes


class RecordBatchCoder(beam.coders.Coder):
    """Unlike a pickle, it leaves a slice's parent behind and keeps a column-less batch's rows."""

    def encode(self, value: pa.RecordBatch) -> bytes:
        return batch_to_bytes(value)

    def decode(self, encoded: bytes) -> pa.RecordBatch:
        return batch_from_bytes(encoded)

    def estimate_size(self, value: pa.RecordBatch) -> int:
        return size_of(value)  # Runners sample sizes between fused steps; the default would encode.

    def is_deterministic(self) -> bool:
        return False  # What lies under a null is arbitrary.

    def to_type_hint(self) -> type:
        return pa.RecordBatch


beam.coders.registry.register_coder(pa.RecordBatch, RecordBatchCoder)
