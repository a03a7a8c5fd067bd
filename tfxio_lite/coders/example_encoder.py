"""RecordBatches to serialized tf.Examples and SequenceExamples, a column at a time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import as_batch
from tfxio_lite.arrow.types import is_list_like, list_levels
from tfxio_lite.coders.features import SEQUENCE_COLUMN, Kind
from tfxio_lite.coders.wire import Pieces, in_row, map_entry, varints
from tfxio_lite.errors import ArgumentError, DataError, LimitError, SpecMismatchError
from tfxio_lite.limits import MAX_VALUE_BYTES
from tfxio_lite.metadata.inference import element_dtype
from tfxio_lite.metadata.tfmd_schema import checked_schema, explicit_representations
from tfxio_lite.tensors.casting import cast_exactly
from tfxio_lite.tensors.dtypes import STRING


class RaggedNames(NamedTuple):
    """The features that hold a column's values, and the lengths of its inner lists."""

    values: str
    lengths: Sequence[str] = ()


class RecordBatchToExamplesEncoder:
    """Turns each row of a RecordBatch into a serialized `tf.train.Example`.

    A null becomes a feature with no list. Values are held exactly, or refused.

    Args:
        schema: a TFMD Schema. Its ragged TensorRepresentations name the features that hold a
            column's values and, for nested lists, its row lengths.
        round_floats: let a float64 take the nearest float32.

    >>> batch = pa.record_batch({"x": [[1, 2], []]})
    >>> [len(record) for record in RecordBatchToExamplesEncoder().encode(batch)]
    [15, 11]
    """

    def __init__(self, schema: Any = None, *, round_floats: bool = False) -> None:
        self._names = ragged_names(schema)
        self._round_floats = round_floats

    def encode(self, record_batch: pa.RecordBatch) -> list[bytes]:
        """Return one serialized Example for each row."""
        if not isinstance(record_batch, (pa.RecordBatch, pa.Table)):
            raise ArgumentError(f"Expected a RecordBatch, not {type(record_batch).__name__}.")
        return encode_rows(as_batch(record_batch), self._names, self._round_floats).to_pylist()


def ragged_names(schema: Any) -> dict[str, RaggedNames]:
    representations = None if schema is None else explicit_representations(checked_schema(schema))
    names = {}
    for column, representation in (representations or {}).items():
        ragged = representation.ragged_tensor
        if len(ragged.feature_path.step) == 1:
            lengths = [part.row_length for part in ragged.partition if part.HasField("row_length")]
            names[column] = RaggedNames(ragged.feature_path.step[0], lengths)
    return names


def encode_rows(
    batch: pa.RecordBatch,
    names: Mapping[str, RaggedNames],
    round_floats: bool,
    sequence_column: str | None = None,
) -> pa.Array:
    """Return a `large_binary` of Examples or, given their struct column, of SequenceExamples."""
    rows = batch.num_rows
    features: dict[str, Pieces] = {}
    feature_lists = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if name == sequence_column:
            feature_lists.append(_feature_lists(column, round_floats).as_field(2))
            continue
        try:
            for key, feature in _features(column, names.get(name, RaggedNames(name)), round_floats):
                if key in features:
                    raise DataError(f"another column also gives the feature {key!r}. Rename one.")
                features[key] = feature
        except DataError as error:
            raise error.located(tensor=name) from None
    context = Pieces.chain([map_entry(key, feature) for key, feature in features.items()], rows)
    records = Pieces.chain([context.as_field(1), *feature_lists], rows)
    if records.lengths.max(initial=0) > MAX_VALUE_BYTES:
        raise LimitError(
            f"its record would pass the limit of {MAX_VALUE_BYTES:,} bytes. Split the row.",
            row=int(records.lengths.argmax()),
        )
    return records.joined()


def _feature_lists(struct: pa.Array, round_floats: bool) -> Pieces:
    entries = []
    for field in struct.type:
        column = access.plain_array(access.struct_field(struct, field.name))
        offsets, steps = access.list_parts(column)
        try:
            ((_, feature),) = _features(steps, RaggedNames(field.name), round_floats)
        except DataError as error:
            located = in_row(error, offsets).located(tensor=f"{SEQUENCE_COLUMN}.{field.name}")
            raise located from None
        entry = map_entry(field.name, feature.as_field(1).grouped(offsets))
        entries.append(entry.only(~access.null_mask(column)))
    return Pieces.chain(entries, len(struct))


def _features(
    column: pa.Array, names: RaggedNames, round_floats: bool
) -> Iterator[tuple[str, Pieces]]:
    """Yield the `tf.train.Feature`s of one column, under their names."""
    column = access.plain_array(column)
    if pa.types.is_null(column.type):
        yield names.values, Pieces.between(np.zeros(len(column) + 1, np.int64), b"")
        return
    inner_sizes = list_levels(column.type)[0][1:]
    if inner_sizes.count(None) != len(names.lengths):
        raise SpecMismatchError(
            f"{column.type} needs {inner_sizes.count(None)} features of row lengths, but has "
            f"{len(names.lengths)}. Give it a ragged TensorRepresentation in the schema, with one "
            "row_length partition for each inner list."
        )
    is_present, length_names = ~access.null_mask(column), iter(names.lengths)
    offsets, values = access.list_parts(column)
    while True:
        values = access.plain_array(values)
        if values.null_count:
            problem = "a list holds a null, which a tf.Example cannot. Fill it, or drop it."
            raise in_row(DataError(problem, row=int(access.null_mask(values).argmax())), offsets)
        if not is_list_like(values.type):
            break
        is_uniform = isinstance(values, pa.FixedSizeListArray)
        inner, values = access.list_parts(values)
        if not is_uniform:
            lengths = _packed(varints(np.diff(inner)).grouped(offsets))
            yield next(length_names), lengths.as_field(Kind.INT).only(is_present)
        offsets = inner[offsets]
    try:
        kind, lists = _lists(offsets, values, round_floats)
    except DataError as error:
        raise in_row(error, offsets) from None
    yield names.values, lists.as_field(kind).only(is_present)


def _lists(offsets: np.ndarray, values: pa.Array, round_floats: bool) -> tuple[Kind, Pieces]:
    dtype = element_dtype(values.type)
    if dtype is None:
        raise SpecMismatchError(
            f"a tf.Example holds numbers and strings, not {values.type}. Leave the column out, "
            "or flatten it."
        )
    if dtype == STRING:
        text = values.cast(pa.large_string()) if pa.types.is_decimal(values.type) else values
        return Kind.BYTES, Pieces.of(text.cast(pa.large_binary())).as_field(1).grouped(offsets)
    numbers, is_float = access.to_numpy(values, dtype), dtype.kind == "f"
    try:
        held = cast_exactly(
            numbers, np.dtype("<f4" if is_float else "i8"), round_floats=round_floats
        )
    except SpecMismatchError as error:
        can_round = is_float and not round_floats
        remedy = (
            "Allow rounding with round_floats" if can_round else "Scale it, or store it as text"
        )
        problem = (
            f"a tf.Example holds {'float32' if is_float else 'int64'}, which cannot hold "
            f"{numbers[error.row or 0]} exactly. {remedy}."
        )
        raise error.located(problem=problem) from None
    if is_float:
        return Kind.FLOAT, _packed(Pieces.between(offsets * 4, held))
    return Kind.INT, _packed(varints(np.asarray(held)).grouped(offsets))


def _packed(numbers: Pieces) -> Pieces:
    return numbers.as_field(1).only(numbers.lengths > 0)
