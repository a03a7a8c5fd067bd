"""Named features of serialized tf.Examples as Arrow columns, by TensorFlow's parser."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfxio_lite.arrow.access import from_numpy, large_list
from tfxio_lite.backends.tensorflow_backend import unwrap_strings
from tfxio_lite.backends.tensorflow_forks import has_lost_threads
from tfxio_lite.backends.tensorflow_internals import eagerly
from tfxio_lite.coders.tf_example.entries import FEATURES, infer_kinds, null_cells, rewritten
from tfxio_lite.coders.tf_example.features import COLUMN_TYPES, Kind, Kinds
from tfxio_lite.errors import DataError

# An op's message may quote a record, and TensorFlow then fails to decode that message.
OP_ERRORS = (tf.errors.OpError, UnicodeDecodeError)

# Below both sizes, handing a batch to TensorFlow's threads takes longer than parsing it.
_PARALLEL_ROWS, _PARALLEL_BYTES = 2048, 256 << 10

_DTYPES = {Kind.BYTES: tf.string, Kind.FLOAT: tf.float32, Kind.INT: tf.int64}


def message_of(error: tf.errors.OpError | UnicodeDecodeError) -> str:
    if isinstance(error, UnicodeDecodeError):
        return error.object.decode(errors="backslashreplace")
    return error.message


class FeatureParser:
    """Parses some features, which all have a kind, and skips all others.

    The ops are called directly: a `tf.function` around one adds more than a small batch takes.
    """

    def __init__(self, kinds: Kinds) -> None:
        self._kinds = kinds
        self._names = list(self._kinds)
        self._keys = eagerly(tf.constant, self._names, tf.string)
        self._no_keys = eagerly(tf.constant, [], tf.string)
        self._no_flags = eagerly(tf.constant, [], tf.bool)
        self._value_types = [_DTYPES[kind].as_datatype_enum for kind in self._kinds.values()]
        self._split_types = [tf.int64.as_datatype_enum] * len(self._names)

    def parse(self, records: Sequence[bytes]) -> list[pa.Array]:
        """Return one column a feature: null where it has no list, and [] for an empty one."""
        return eagerly(self._columns, records)

    def _columns(self, records: Sequence[bytes]) -> list[pa.Array]:
        is_small = len(records) < _PARALLEL_ROWS and sum(map(len, records)) < _PARALLEL_BYTES
        try:
            tensors, splits = self._in_this_thread(records) if is_small else self._in_pool(records)
        except OP_ERRORS:
            # They name no row, and refuse some encodings that protobuf allows.
            records = rewritten(records, FEATURES)
            infer_kinds(records, self._kinds, add_names=False)
            try:
                tensors, splits = self._in_pool(records)
            except OP_ERRORS as error:
                raise DataError(f"TensorFlow cannot parse a record: {message_of(error)}") from None
        offsets = np.array(list(map(np.asarray, splits)))
        # The ops give no values both for no list and for an empty one.
        nulls = null_cells(records, self._names, offsets[:, 1:] == offsets[:, :-1])
        columns = []
        for place, (kind, tensor) in enumerate(zip(self._kinds.values(), tensors, strict=True)):
            list_type = COLUMN_TYPES[kind]
            if kind == Kind.BYTES:
                values = unwrap_strings(tensor).array
            else:
                values = from_numpy(np.asarray(tensor), list_type.value_type)
            own_nulls = nulls[place] if nulls is not None and nulls[place].any() else None
            columns.append(large_list(list_type, np.asarray(splits[place]), values, own_nulls))
        return columns

    def _in_pool(self, records: Sequence[bytes]) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        if has_lost_threads():
            return self._in_this_thread(records)
        parsed = tf.raw_ops.ParseExampleV2(
            serialized=tf.constant(records, tf.string),
            names=self._no_keys,
            sparse_keys=self._no_keys,
            dense_keys=self._no_keys,
            ragged_keys=self._keys,
            dense_defaults=[],
            num_sparse=0,
            sparse_types=[],
            ragged_value_types=self._value_types,
            ragged_split_types=self._split_types,
            dense_shapes=[],
        )
        return parsed.ragged_values, parsed.ragged_row_splits

    def _in_this_thread(self, records: Sequence[bytes]) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """An Example is also a SequenceExample that has only a context."""
        parsed = tf.raw_ops.ParseSequenceExampleV2(
            serialized=tf.constant(records, tf.string),
            debug_name=self._no_keys,
            context_sparse_keys=self._no_keys,
            context_dense_keys=self._no_keys,
            context_ragged_keys=self._keys,
            feature_list_sparse_keys=self._no_keys,
            feature_list_dense_keys=self._no_keys,
            feature_list_ragged_keys=self._no_keys,
            feature_list_dense_missing_assumed_empty=self._no_flags,
            context_dense_defaults=[],
            context_ragged_value_types=self._value_types,
            context_ragged_split_types=self._split_types,
        )
        return parsed.context_ragged_values, parsed.context_ragged_row_splits
