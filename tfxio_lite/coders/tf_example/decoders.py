"""Serialized tf.Examples and SequenceExamples to RecordBatches."""

from collections.abc import Iterable

import pyarrow as pa

from tfxio_lite.coders.record_decoder import record_list
from tfxio_lite.coders.tf_example.features import parse_schema
from tfxio_lite.coders.tf_example.rows import ExampleRows
from tfxio_lite.errors import ArgumentError, UnsupportedError


class _Decoder:
    def __init__(self, serialized_schema: bytes | None, sequence_column: str | None) -> None:
        self._is_declared = serialized_schema is not None
        self._rows = ExampleRows(sequence_column=sequence_column)
        if self._is_declared:
            self._rows = ExampleRows.declared(parse_schema(serialized_schema), sequence_column)

    def DecodeBatch(self, examples: Iterable[bytes]) -> pa.RecordBatch:
        """Return one row for each serialized record.

        Args:
            examples: the records, as bytes.

        Raises:
            DataError: a record is malformed, or a feature holds another kind of list than expected.
        """
        records = record_list(examples)
        if self._is_declared:
            return self._rows.decode(records).batch
        self._rows, batch = self._rows.decode_alone(records)
        return batch

    def ArrowSchema(self) -> pa.Schema:
        """Return the schema of every batch.

        Raises:
            UnsupportedError: the decoder has no TFMD Schema, so each batch has its own columns.
        """
        if not self._is_declared:
            raise UnsupportedError(
                "Without a TFMD Schema, each batch has its own columns. Give the decoder a schema."
            )
        return self._rows.schema


class ExamplesToRecordBatchDecoder(_Decoder):
    """Gives each feature a `large_list` of int64, float32 or `large_binary`.

    A feature that is absent or holds no list is null, and an empty list is `[]`.

    Args:
        serialized_schema: a serialized TFMD Schema. Only its features are parsed. Without one, a
            batch has the features of its own records, by name.

    >>> from tfxio_lite.coders import RecordBatchToExamplesEncoder
    >>> records = RecordBatchToExamplesEncoder().encode(pa.record_batch({"x": [[1], [], None]}))
    >>> ExamplesToRecordBatchDecoder().DecodeBatch(records).to_pydict()
    {'x': [[1], [], None]}
    """

    def __init__(self, serialized_schema: bytes | None = None) -> None:
        super().__init__(serialized_schema, None)


class SequenceExamplesToRecordBatchDecoder(_Decoder):
    """Decodes the context like an Example, and the feature lists into one last struct column.

    Args:
        sequence_feature_column_name: the name of that column, and of the schema's STRUCT feature
            that declares the feature lists.
        serialized_schema: a serialized TFMD Schema. Without one, each batch's records decide.

    Raises:
        ArgumentError: the column's name is no string.
    """

    def __init__(
        self, sequence_feature_column_name: str, serialized_schema: bytes | None = None
    ) -> None:
        if not isinstance(sequence_feature_column_name, str):
            raise ArgumentError(
                "The first argument names the column of sequence features, such as "
                f"'##SEQUENCE##'. It cannot be {type(sequence_feature_column_name).__name__}."
            )
        super().__init__(serialized_schema or None, sequence_feature_column_name)
