"""Named features of serialized tf.Examples as Arrow columns, by TensorFlow's parser."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfxio_lite.arrow.access import large_list
from tfxio_lite.coders.entries import FEATURES, infer_kinds, map_entries, rewritten
from tfxio_lite.coders.features import COLUMN_TYPES, Kind, Kinds
from tfxio_lite.errors import DataError
from tfxio_lite.tensors.values import splits_of

# An op's message may quote a record, and TensorFlow then fails to decode that message.
OP_ERRORS = (tf.errors.OpError, UnicodeDecodeError)

_DTYPES = {Kind.BYTES: tf.string, Kind.FLOAT: tf.float32, Kind.INT: tf.int64}
_from_buffers = pa.Array.from_buffers


def eagerly(function: Any, *arguments: Any) -> Any:
    """Run TensorFlow ops now, even while a graph is being built."""
    if tf.executing_eagerly():
        return function(*arguments)
    with tf.__internal__.eager_context.eager_mode():
        return function(*arguments)


def message_of(error: Any) -> str:
    is_undecoded = isinstance(error, UnicodeDecodeError)
    return error.object.decode(errors="backslashreplace") if is_undecoded else error.message


class FeatureParser:
    """Parses some features and skips all others. Numbers stay in the parser's own memory.

    The op is called directly: a `tf.function` around it adds more time than a small batch takes.
    """

    def __init__(self, kinds: Kinds) -> None:
        self._kinds = {name: kind for name, kind in kinds.items() if kind}
        self._untyped = [place for place, kind in enumerate(kinds.values()) if not kind]
        self._keys = [name.encode() for name in self._kinds]
        self._types = [
            (COLUMN_TYPES[kind], None if kind == Kind.BYTES else COLUMN_TYPES[kind].value_type)
            for kind in self._kinds.values()
        ]
        nothing = eagerly(tf.constant, [], tf.string)
        self._first_axis = eagerly(tf.constant, 0)
        self._arguments = {
            "names": nothing,
            "sparse_keys": nothing,
            "dense_keys": nothing,
            "ragged_keys": eagerly(tf.constant, self._keys, tf.string),
            "dense_defaults": [],
            "num_sparse": 0,
            "sparse_types": [],
            "ragged_value_types": [_DTYPES[kind].as_datatype_enum for kind in self._kinds.values()],
            "ragged_split_types": [tf.int64.as_datatype_enum] * len(self._keys),
            "dense_shapes": [],
        }

    def parse(self, records: Sequence[bytes]) -> list[pa.Array]:
        """Return one column a feature: null where it has no list, and [] for an empty one."""
        columns = eagerly(self._columns, records) if self._keys else []
        for place in self._untyped:
            columns.insert(place, pa.nulls(len(records)))
        return columns

    def _columns(self, records: Sequence[bytes]) -> list[pa.Array]:
        try:
            parsed = self._run(records)
        except OP_ERRORS:
            # It names no row, and refuses some encodings that protobuf allows.
            records = rewritten(records, FEATURES)
            infer_kinds(records, self._kinds, add_names=False)
            try:
                parsed = self._run(records)
            except OP_ERRORS as error:
                raise DataError(f"TensorFlow cannot parse a record: {message_of(error)}") from None
        rows = len(records)
        buffers = list(map(pa.py_buffer, parsed.ragged_row_splits))
        offsets = np.ndarray((len(buffers), rows + 1), np.int64, b"".join(buffers))
        is_empty = offsets[:, 1:] == offsets[:, :-1]
        nulls = self._nulls(records, is_empty) if np.count_nonzero(is_empty) else {}
        columns = []
        parts = zip(self._types, parsed.ragged_values, offsets[:, -1].tolist(), strict=True)
        for place, ((list_type, number_type), tensor, count) in enumerate(parts):
            if number_type is None:
                values = self._strings(tensor, count)
            else:
                values = _from_buffers(number_type, count, [None, pa.py_buffer(tensor)], 0)
            if place in nulls:
                columns.append(large_list(list_type, offsets[place], values, nulls[place]))
            else:
                columns.append(
                    _from_buffers(list_type, rows, [None, buffers[place]], 0, 0, [values])
                )
        return columns

    def _run(self, records: Sequence[bytes]) -> Any:
        serialized = tf.constant(records, tf.string)
        return tf.raw_ops.ParseExampleV2(serialized=serialized, **self._arguments)

    def _nulls(self, records: Sequence[bytes], is_empty: np.ndarray) -> dict[int, np.ndarray]:
        """The op gives no values both for no list and for an empty one, so look at those rows."""
        rows = np.flatnonzero(is_empty.any(axis=0))
        try:
            entries = map_entries(list(map(records.__getitem__, rows.tolist())), FEATURES)
        except DataError as error:
            raise error.located(row=None if error.row is None else rows[error.row]) from None
        place_of = np.full(len(entries.codes) + 1, -1)
        for place in np.flatnonzero(is_empty.any(axis=1)).tolist():
            place_of[entries.codes.get(self._keys[place], 0)] = place
        wanted = np.flatnonzero(place_of[entries.keys] >= 0)
        listed = wanted[entries.values[wanted].astype(bool)]
        is_empty[place_of[entries.keys[listed]], rows[entries.rows[listed]]] = False
        return {place: is_empty[place] for place in np.flatnonzero(is_empty.any(axis=1)).tolist()}

    def _strings(self, tensor: tf.Tensor, count: int) -> pa.Array:
        offsets = splits_of(np.frombuffer(tf.raw_ops.StringLength(input=tensor), np.int32))
        data = tf.raw_ops.ReduceJoin(inputs=tensor, reduction_indices=self._first_axis).numpy()
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        return _from_buffers(pa.large_binary(), count, buffers, 0)
