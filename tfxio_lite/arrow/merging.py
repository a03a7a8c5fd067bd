"""Join RecordBatches whose columns differ."""

from collections.abc import Iterable

import pyarrow as pa

from tfxio_lite.arrow.batches import as_batch, make_batch
from tfxio_lite.arrow.types import STAMP_KEY
from tfxio_lite.errors import UnsupportedError


def MergeRecordBatches(record_batches: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
    """Return the rows of all batches. A column or struct field that a batch lacks is null there.

    The null type merges with any type. Every other difference in type is an error.

    Args:
        record_batches: the batches, in order.

    Raises:
        UnsupportedError: a column has different types in two batches.

    >>> MergeRecordBatches([pa.record_batch({"a": [1]}), pa.record_batch({"b": [2]})]).to_pydict()
    {'a': [1, None], 'b': [None, 2]}
    """
    batches = list(record_batches)
    if not any(batch.num_columns for batch in batches):
        return make_batch([], pa.schema([]), sum(batch.num_rows for batch in batches))
    _require_same_tensors(batches)
    tables = [pa.Table.from_batches([batch]) for batch in batches]
    try:
        return as_batch(pa.concat_tables(tables, promote_options="default"))
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise UnsupportedError(
            f"The batches cannot be merged ({error}). Cast their columns to one type first; "
            "CanonicalizeRecordBatch does so for numbers and strings."
        ) from None


def _require_same_tensors(batches: list[pa.RecordBatch]) -> None:
    """Arrow keeps the first field's metadata, which would give the other rows its shape."""
    stamps: dict[str, bytes] = {}
    for batch in batches:
        for field in batch.schema:
            stamp = (field.metadata or {}).get(STAMP_KEY)
            if stamp is not None and stamps.setdefault(field.name, stamp) != stamp:
                raise UnsupportedError(
                    f"Column {field.name!r} holds tensors of different specs in these batches. "
                    "Convert them with the same type_specs, leaving a size that varies as None."
                )
