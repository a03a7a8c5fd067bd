"""tf.Examples and SequenceExamples whose features are known, as rows."""

import dataclasses
import functools
from collections.abc import Sequence

import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.coders.joined_records import JoinedRecords
from tfxio_lite.coders.record_decoder import Decoded, Paths, RecordDecoder
from tfxio_lite.coders.tf_example import plain_reader
from tfxio_lite.coders.tf_example.compiled_reader import (
    FeatureListReader,
    FeatureReader,
    Spans,
    found_kinds,
    spans_of,
)
from tfxio_lite.coders.tf_example.entries import FEATURE_LISTS, FEATURES, infer_kinds
from tfxio_lite.coders.tf_example.features import (
    COLUMN_TYPES,
    Kind,
    Kinds,
    declared_kinds,
    schema_of,
)
from tfxio_lite.errors import ArgumentError, DataError, also_raised_as

_Records = Sequence[bytes] | JoinedRecords


@dataclasses.dataclass(frozen=True)
class ExampleRows(RecordDecoder):
    """With no arguments it knows no features, and `having_seen` adds them.

    The kernels get each batch first, and `plain_reader` gets what they leave.
    Bad records and schemas raise errors that are also `RuntimeError`s, as tfx-bsl's are.

    Attributes:
        features: those of an Example, or the context of a SequenceExample.
        sequence_column: the struct column that holds `feature_lists`, if there is one.
    """

    features: Kinds = dataclasses.field(default_factory=dict)
    sequence_column: str | None = None
    feature_lists: Kinds = dataclasses.field(default_factory=dict)

    @classmethod
    @also_raised_as(RuntimeError)
    def declared(
        cls, schema: schema_pb2.Schema, sequence_column: str | None = None
    ) -> "ExampleRows":
        """Return the decoder of a TFMD Schema's features."""
        lists: Kinds = {}
        for struct in (feature for feature in schema.feature if feature.name == sequence_column):
            if struct.type != schema_pb2.STRUCT:
                raise ArgumentError(
                    f"Feature {sequence_column!r} declares the feature lists. Make it a STRUCT."
                )
            lists = declared_kinds(struct.struct_domain.feature) | lists
        context = declared_kinds(f for f in schema.feature if f.name != sequence_column)
        return cls(context, sequence_column if lists else None, lists)

    def having_seen(self, records: _Records) -> "ExampleRows":
        """Return a decoder that also knows the features of these records."""
        return self._having_seen(records, spans_of(records))

    @also_raised_as(RuntimeError)
    def _having_seen(self, records: _Records, spans: Spans | None) -> "ExampleRows":
        features = found_kinds(spans, FEATURES, self.features) if spans else None
        if features is None:
            features = infer_kinds(_apart(records), self.features)
        column = self.sequence_column
        if column is None:
            return ExampleRows(features)
        lists = found_kinds(spans, FEATURE_LISTS, self.feature_lists) if spans else None
        if lists is None:
            lists = plain_reader.infer_list_kinds(_apart(records), self.feature_lists, column)
        return ExampleRows(features, column, lists)

    @functools.cached_property
    def schema(self) -> pa.Schema:
        if self.sequence_column is None:
            return schema_of(self.features)
        if self.sequence_column in self.features:
            raise DataError(
                f"a context feature is named {self.sequence_column!r}, like the column of "
                "sequence features. Give a schema that leaves it out."
            )
        lists = [(n, pa.large_list(COLUMN_TYPES[kind])) for n, kind in self.feature_lists.items()]
        return schema_of(self.features).append(pa.field(self.sequence_column, pa.struct(lists)))

    def select(self, paths: Paths) -> "ExampleRows":
        paths, column = set(paths), self.sequence_column
        features = {name: kind for name, kind in self.features.items() if (name,) in paths}
        if (column,) in paths:
            return ExampleRows(features, column, self.feature_lists)
        lists = {name: kind for name, kind in self.feature_lists.items() if (column, name) in paths}
        return ExampleRows(features, column if lists else None, lists)

    def decode(self, records: _Records, first_record: int = 0) -> Decoded:
        return Decoded(self._decode(records, spans_of(records)))

    decode_joined = decode

    def decode_alone(self, records: Sequence[bytes]) -> tuple["ExampleRows", pa.RecordBatch]:
        """Return the decoder of just these records' features, and their rows.

        Most batches have the features of the batch before, so this decoder is tried first.
        """
        spans = spans_of(records)
        if spans and self.sequence_column is None and len(self._typed) == len(self.features) > 0:
            columns = self._feature_reader.read(spans, exactly=True)
            if columns is not None:
                return self, make_batch(columns, self.schema, len(records))
        rows = ExampleRows(sequence_column=self.sequence_column)._having_seen(records, spans)
        rows = self if rows == self else rows
        return rows, rows._decode(records, spans)

    def __reduce__(self) -> tuple[type["ExampleRows"], tuple[Kinds, str | None, Kinds]]:
        return ExampleRows, (self.features, self.sequence_column, self.feature_lists)

    def _decode(self, records: _Records, spans: Spans | None) -> pa.RecordBatch:
        columns = self._feature_reader.read(spans) if spans and self._typed else None
        if columns and len(columns) == len(self.features) and self.sequence_column is None:
            return make_batch(columns, self.schema, len(records))
        return self._completed(records, spans, columns)

    @also_raised_as(RuntimeError)
    def _completed(
        self, records: _Records, spans: Spans | None, columns: list[pa.Array] | None
    ) -> pa.RecordBatch:
        """Add what the kernels declined, the features that have no kind, and the feature lists."""
        if columns is None:
            columns = (
                plain_reader.read_features(_apart(records), self._typed) if self._typed else []
            )
        rows, typed = len(records), iter(columns)
        columns = [next(typed) if kind else pa.nulls(rows) for kind in self.features.values()]
        if self.sequence_column is not None:
            struct = self.schema.types[-1]
            lists = self._list_reader.read(spans) if spans else None
            if lists is None:
                kinds, column = self.feature_lists, self.sequence_column
                lists = plain_reader.read_feature_lists(_apart(records), kinds, column)
            columns.append(pa.Array.from_buffers(struct, rows, [None], 0, 0, lists))
        return make_batch(columns, self.schema, rows)

    @functools.cached_property
    def _typed(self) -> Kinds:
        return {name: kind for name, kind in self.features.items() if kind}

    @functools.cached_property
    def _feature_reader(self) -> FeatureReader:
        return _feature_reader(tuple(self._typed.items()))

    @functools.cached_property
    def _list_reader(self) -> FeatureListReader:
        return _list_reader(tuple(self.feature_lists.items()))


# `select` makes a decoder for each extent that is read, and these outlive it.
@functools.lru_cache(maxsize=64)
def _feature_reader(kinds: tuple[tuple[str, Kind], ...]) -> FeatureReader:
    return FeatureReader(dict(kinds))


@functools.lru_cache(maxsize=64)
def _list_reader(kinds: tuple[tuple[str, Kind], ...]) -> FeatureListReader:
    return FeatureListReader(dict(kinds))


def _apart(records: _Records) -> Sequence[bytes]:
    return records.apart() if isinstance(records, JoinedRecords) else records
