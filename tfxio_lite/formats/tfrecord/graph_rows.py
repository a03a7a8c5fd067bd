"""Records as rows, by a saved graph decoder."""

import copy
import functools
import os
import uuid
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfxio_lite.arrow import access
from tfxio_lite.backends.tensorflow_forks import require_threads
from tfxio_lite.backends.tensorflow_internals import eagerly
from tfxio_lite.coders.graph_decoder import LoadedDecoder, load_decoder
from tfxio_lite.coders.record_decoder import Decoded, Paths, RecordDecoder
from tfxio_lite.coders.tf_example.feature_parser import OP_ERRORS, message_of
from tfxio_lite.conversion.converter import TensorsToRecordBatchConverter
from tfxio_lite.errors import ArgumentError, DataError, also
from tfxio_lite.tensors.casting import cast_exactly
from tfxio_lite.tensors.dtypes import dtype_of_storage
from tfxio_lite.typing import PathText


class GraphRows(RecordDecoder):
    """Runs a saved decoder, which each process loads once."""

    def __init__(self, path: PathText) -> None:
        # The key tells apart decoders that were saved to one path at different times.
        path = os.fspath(path)
        self._saved = (path if "://" in path else os.path.abspath(path)), uuid.uuid4()
        decoder, converter = _load(*self._saved)
        self._schema = converter.arrow_schema()
        self._index_name = name = decoder.record_index_tensor_name
        if name is None:
            return
        spec = decoder.output_type_specs()[name]
        if isinstance(spec, tf.TensorSpec) or spec.shape.rank != 2 or not spec.dtype.is_integer:
            raise ArgumentError(
                f"The record index {name!r} must be a ragged or sparse tensor of integers with one "
                f"value a row, not {spec}."
            )

    @property
    def loaded(self) -> LoadedDecoder:
        return _load(*self._saved)[0]

    @property
    def one_row_a_record(self) -> bool:
        return self._index_name is None

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def select(self, paths: Paths) -> RecordDecoder:
        selected = copy.copy(self)
        selected._schema = pa.schema([field for field in self._schema if (field.name,) in paths])
        return selected

    def decode(self, records: Sequence[bytes], first_record: int = 0) -> Decoded:
        require_threads("A saved decoder")
        batch, indices = eagerly(self._run, records), None
        if self._index_name is not None:
            place = batch.schema.get_field_index(self._index_name)
            indices, column = self._record_indices(batch.column(place), len(records), first_record)
            batch = batch.set_column(place, batch.field(place), column)
        elif batch.num_rows != len(records):
            problem = (
                f"the decoder gave {batch.num_rows} rows for {len(records)} records. Give it a "
                "record_index_tensor_name."
            )
            raise also(AssertionError, DataError(problem))
        return Decoded(batch.select(self._schema.names), indices)

    def _run(self, records: Sequence[bytes]) -> pa.RecordBatch:
        decoder, converter = _load(*self._saved)
        try:
            tensors = decoder.decode_record(tf.constant(records, tf.string))
        except OP_ERRORS as error:
            problem = f"the decoder in {self._saved[0]} failed: {message_of(error)}"
            raise also(RuntimeError, DataError(problem)) from error
        try:
            return converter.convert(tensors)
        except DataError as error:
            raise error if self.one_row_a_record else error.located(row=None) from None

    def _record_indices(
        self, column: pa.Array, count: int, first_record: int
    ) -> tuple[np.ndarray, pa.Array]:
        """Return each row's record among those given, and the column that counts from the first."""
        offsets, values = access.list_parts(column)
        dtype = np.dtype(dtype_of_storage(values.type))
        indices = access.to_numpy(values, dtype).astype(np.int64)
        if not access.is_uniform(offsets, 1) or ((indices < 0) | (indices >= count)).any():
            problem = f"each row needs one record index from 0 to {count - 1}. Fix the decoder."
            raise also(AssertionError, DataError(problem, self._index_name))
        shifted = access.from_numpy(
            np.asarray(cast_exactly(indices + first_record, dtype)), values.type
        )
        return indices, access.large_list(column.type, offsets, shifted)


@functools.lru_cache(maxsize=8)
def _load(path: str, key: uuid.UUID) -> tuple[LoadedDecoder, TensorsToRecordBatchConverter]:
    require_threads("A saved decoder")
    decoder = eagerly(load_decoder, path)
    return decoder, TensorsToRecordBatchConverter(decoder.output_type_specs())
