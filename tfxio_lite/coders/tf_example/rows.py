"""tf.Examples and SequenceExamples whose features are known, as rows."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.arrow.access import large_list
from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.coders.record_decoder import Decoded, Paths, RecordDecoder
from tfxio_lite.coders.tf_example.entries import (
    FEATURE_LISTS,
    Entries,
    infer_kinds,
    map_entries,
    rewritten,
    steps_of,
)
from tfxio_lite.coders.tf_example.feature_scanner import FeatureScanner
from tfxio_lite.coders.tf_example.features import (
    COLUMN_TYPES,
    Kind,
    Kinds,
    declared_kinds,
    schema_of,
)
from tfxio_lite.coders.tf_example.wire import Pieces, in_row, map_entry
from tfxio_lite.errors import ArgumentError, DataError, also_raised_as
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import splits_of

if TYPE_CHECKING:
    from tfxio_lite.coders.tf_example.feature_parser import FeatureParser

_STEP = "step"


@dataclasses.dataclass(frozen=True)
class ExampleRows(RecordDecoder):
    """With no arguments it knows no features, and `having_seen` adds them.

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
    def declared(cls, schema: Any, sequence_column: str | None = None) -> "ExampleRows":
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

    @also_raised_as(RuntimeError)
    def having_seen(self, records: Sequence[bytes]) -> "ExampleRows":
        """Return a decoder that also knows the features of these records."""
        features, lists = infer_kinds(records, self.features), dict(self.feature_lists)
        if self.sequence_column is None:
            return ExampleRows(features)
        entries = map_entries(records, FEATURE_LISTS)
        for name in entries.names():
            steps = _steps(records, entries, name)
            with self._in_sequence(name, steps):
                known = {_STEP: lists.get(name, Kind.NONE)}
                lists[name] = infer_kinds(steps.examples, known)[_STEP]
        return ExampleRows(features, self.sequence_column, dict(sorted(lists.items())))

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

    @also_raised_as(RuntimeError)
    def decode(self, records: Sequence[bytes], first_record: int = 0) -> Decoded:
        batch = self._reader.read(records)
        if self.sequence_column is not None:
            batch = make_batch(
                [*batch.columns, self._sequences(records)], self.schema, len(records)
            )
        return Decoded(batch)

    def __reduce__(self) -> tuple[Any, ...]:
        return ExampleRows, (self.features, self.sequence_column, self.feature_lists)

    @functools.cached_property
    def _reader(self) -> "_FeatureReader":
        return _reader_of(tuple(self.features.items()))

    def _sequences(self, records: Sequence[bytes]) -> pa.Array:
        entries, struct_type = map_entries(records, FEATURE_LISTS), self.schema.types[-1]
        children = []
        for field, kind in zip(struct_type, self.feature_lists.values(), strict=True):
            steps = _steps(records, entries, field.name)
            with self._in_sequence(field.name, steps):
                values = _reader_of(((_STEP, kind),)).read(steps.examples).column(0)
            nulls = steps.is_absent if steps.is_absent.any() else None
            children.append(large_list(field.type, steps.offsets, values, nulls))
        return pa.Array.from_buffers(struct_type, len(records), [None], 0, 0, children)

    @contextlib.contextmanager
    def _in_sequence(self, name: str, steps: "_Steps") -> Iterator[None]:
        try:
            yield
        except DataError as error:
            tensor = f"{self.sequence_column}.{name}"
            raise in_row(error, steps.offsets).located(tensor=tensor) from None


class _FeatureReader:
    """Scans the batches that allow it, and gives the others to TensorFlow's parser."""

    def __init__(self, kinds: tuple[tuple[str, Kind], ...]) -> None:
        self._kinds = dict(kinds)
        self._scanner = FeatureScanner(self._kinds)

    def read(self, records: Sequence[bytes]) -> pa.RecordBatch:
        batch = self._scanner.scan(records)
        return self._parser.parse(records) if batch is None else batch

    @functools.cached_property
    def _parser(self) -> "FeatureParser":
        from tfxio_lite.coders.tf_example.feature_parser import (
            FeatureParser,  # It loads TensorFlow.
        )

        return FeatureParser(self._kinds)


_reader_of = functools.lru_cache(maxsize=64)(_FeatureReader)


class _Steps(NamedTuple):
    """One feature list of every record. Each step is made an Example, so one parser does all."""

    offsets: np.ndarray
    is_absent: np.ndarray
    examples: list[bytes]


def _steps(records: Sequence[bytes], entries: Entries, name: str) -> _Steps:
    chosen = entries.keys == entries.codes.get(name.encode(), -1)
    found = steps_of(entries.values[chosen].tolist())
    if found is None:
        rewritten(records, FEATURE_LISTS)  # It names the record.
        raise DataError(f"the feature list {name!r} is malformed. Write the records again.")
    counts = np.full(len(records), -1)
    counts[entries.rows[chosen]] = np.diff(found[0])
    features = Pieces.of(ByteStrings.from_objects(found[1]).array)
    examples = ByteStrings(map_entry(_STEP, features).as_field(1).joined()).to_objects()
    return _Steps(splits_of(np.maximum(counts, 0)), counts < 0, examples.tolist())
