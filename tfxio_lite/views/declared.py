"""A columnar format seen through a TFMD Schema: its features, as the list columns it declares."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from tfxio_lite.arrow.batches import as_large_lists, make_batch
from tfxio_lite.arrow.types import in_large_lists, is_binary_like, list_levels
from tfxio_lite.errors import DataError, SpecMismatchError, unknown_name
from tfxio_lite.metadata.representations import value_path
from tfxio_lite.metadata.tfmd_schema import column_type, declared_representations
from tfxio_lite.sources.contract import Format, Fragment
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.snapshots import Snapshot


def declared_source(format: Format, schema: Any, columns: Sequence[str] | None = None) -> Source:
    """Return the features, or those of them that are in `columns`, with their declared tensors."""
    features = {feature.name: feature for feature in schema.feature}
    stored = dict.fromkeys(format.schema.names)
    if unknown := [name for name in columns or () if name not in stored]:
        raise unknown_name("column", unknown[0], stored)
    names = features if columns is None else [name for name in columns if name in features]
    if absent := [name for name in names if name not in stored]:
        raise unknown_name(f"column (in {format.description})", absent[0], stored)
    chosen = set(columns or ())
    fields = [_declared_field(format, features[name]) for name in names]
    retyped = _Retyped(format, pa.schema(fields))
    representations = {
        name: representation
        for name, representation in declared_representations(schema).items()
        if columns is None or value_path(representation)[0] in chosen
    }
    return Source.represented(retyped, representations)


def _declared_field(format: Format, feature: Any) -> pa.Field:
    stored = format.schema.field(feature.name)
    sizes, element = list_levels(stored.type)
    _, declared = list_levels(column_type(feature))
    if pa.types.is_struct(declared) and pa.types.is_struct(element):
        return stored
    if not _can_hold(declared, element):
        raise SpecMismatchError(
            f"column {feature.name!r} holds {stored.type}, but the schema declares {declared}. "
            "Correct the feature's type.",
            origin=format.description,
        )
    # FLOAT means float32, but rounding doubles to it would lose digits unasked.
    kept = element if element == pa.float64() else declared
    data_type = in_large_lists(kept, max(len(sizes), 1))
    return stored if stored.type == data_type else pa.field(feature.name, data_type)


def _can_hold(declared: pa.DataType, element: pa.DataType) -> bool:
    if pa.types.is_null(element):
        return True
    if is_binary_like(declared):
        return is_binary_like(element) or pa.types.is_decimal(element)
    if pa.types.is_integer(element) or pa.types.is_boolean(element):
        return not pa.types.is_struct(declared)
    if pa.types.is_integer(declared):
        return pa.types.is_temporal(element)
    return pa.types.is_floating(declared) and pa.types.is_floating(element)


def _first_misfit(column: pa.Array, data_type: pa.DataType) -> int:
    def fails_by(row: int) -> bool:
        try:
            as_large_lists(column.slice(0, row + 1), data_type)
        except pa.ArrowInvalid:
            return True
        return False

    return bisect.bisect_left(range(len(column)), True, key=fails_by)


class _Retyped(Format):
    def __init__(self, inner: Format, schema: pa.Schema) -> None:
        self._inner, self._schema = inner, schema
        self.logical_name, self.physical_name = inner.logical_name, inner.physical_name

    @property
    def description(self) -> str:
        return self._inner.description

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    @property
    def fragments(self) -> Sequence[Fragment]:
        return self._inner.fragments

    @property
    def snapshots(self) -> Sequence[Snapshot]:
        return self._inner.snapshots

    @property
    def fingerprint(self) -> str:
        return self._inner.fingerprint

    @property
    def stored_bytes(self) -> int | None:
        return self._inner.stored_bytes

    @property
    def is_cheap_to_count(self) -> bool:
        return self._inner.is_cheap_to_count

    @property
    def reads_before_counting(self) -> bool:
        return self._inner.reads_before_counting

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        return self._retyped(fragment.path, fragment.first_row, self._inner.read(fragment, columns))

    def tasks(self) -> Sequence[Any]:
        return self._inner.tasks()

    def subdivide(self, task: Any) -> Iterable[Any]:
        return self._inner.subdivide(task)

    def read_task(self, task: Any, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        path, row = getattr(task, "path", self.description), getattr(task, "first_row", None)
        for batch in self._inner.read_task(task, columns):
            yield self._retyped(path, row, batch)
            row = None if row is None else row + batch.num_rows

    def _retyped(self, path: str, first_row: int | None, batch: pa.RecordBatch) -> pa.RecordBatch:
        schema = pa.schema([self._schema.field(name) for name in batch.schema.names])
        columns = []
        for column, field in zip(batch.columns, schema, strict=True):
            try:
                columns.append(as_large_lists(column, field.type))
            except pa.ArrowInvalid as error:
                problem = f"a value does not fit the declared type ({error}). Correct the schema."
                row = None if first_row is None else first_row + _first_misfit(column, field.type)
                raise DataError(problem, field.name, row, path) from None
        return make_batch(columns, schema, batch.num_rows)
