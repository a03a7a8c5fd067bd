"""Some of a source's columns, as lists of other types."""

import bisect
import functools
from collections.abc import Sequence

import pyarrow as pa

from tfxio_lite.arrow.batches import as_large_lists, make_batch
from tfxio_lite.errors import DataError
from tfxio_lite.views.base import View


class Retyped(View):
    @functools.cached_property
    def fingerprint(self) -> str:
        return self.parents[0].format.fingerprint

    def convert(self, batch: pa.RecordBatch, columns: Sequence[str]) -> pa.RecordBatch:
        schema = self.schema_of(columns)
        return make_batch([*map(_retyped, batch.columns, schema)], schema, batch.num_rows)


def _retyped(column: pa.Array, field: pa.Field) -> pa.Array:
    try:
        return as_large_lists(column, field.type)
    except pa.ArrowInvalid as error:
        problem = f"a value does not fit the declared type ({error}). Correct the schema."
        raise DataError(problem, field.name, _first_misfit(column, field.type)) from None


def _first_misfit(column: pa.Array, data_type: pa.DataType) -> int:
    def fails_by(row: int) -> bool:
        try:
            as_large_lists(column.slice(0, row + 1), data_type)
        except pa.ArrowInvalid:
            return True
        return False

    return bisect.bisect_left(range(len(column)), True, key=fails_by)
