"""RecordBatches to serialized tf.Examples and SequenceExamples, a column at a time."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import as_batch
from tfxio_lite.arrow.types import list_levels
from tfxio_lite.coders.tf_example.features import SEQUENCE_COLUMN, Kind
from tfxio_lite.coders.tf_example.ragged_features import (
    Level,
    RaggedFeature,
    declared_features,
    levels_of,
)
from tfxio_lite.coders.tf_example.wire import Pieces, in_row, map_entry, varints
from tfxio_lite.errors import (
    ArgumentError,
    DataError,
    LimitError,
    SpecMismatchError,
    also,
    also_raised_as,
)
from tfxio_lite.limits import MAX_VALUE_BYTES
from tfxio_lite.metadata.inference import element_dtype
from tfxio_lite.tensors.casting import cast_exactly
from tfxio_lite.tensors.dtypes import STRING
from tfxio_lite.typing import TfmdSchema


class RecordBatchToExamplesEncoder:
    """Turns each row of a RecordBatch into a serialized `tf.train.Example`.

    A null becomes a feature with no list. Values are held exactly, or refused.

    Args:
        schema: a TFMD Schema. Its ragged TensorRepresentations name the features that hold a
            column's values and, for nested lists, its row lengths. A uniform partition may be a
            list level of the column, or be flattened.
        round_floats: let a float64 take the nearest float32.

    Raises:
        DataError: from `encode`, for a column that Examples cannot hold or that does not fit its
            representation. It is also a `RuntimeError`, as tfx-bsl's is.

    >>> batch = pa.record_batch({"x": [[1, 2], []]})
    >>> [len(record) for record in RecordBatchToExamplesEncoder().encode(batch)]
    [15, 11]
    """

    def __init__(self, schema: TfmdSchema | None = None, *, round_floats: bool = False) -> None:
        self._ragged = declared_features(schema)
        self._round_floats = round_floats

    def encode(self, record_batch: pa.RecordBatch) -> list[bytes]:
        """Return one serialized Example for each row.

        Args:
            record_batch: a RecordBatch or a Table.

        Raises:
            ArgumentError: it is neither.
            DataError: an Example cannot hold one of the values exactly.
        """
        if not isinstance(record_batch, (pa.RecordBatch, pa.Table)):
            error = ArgumentError(f"Expected a RecordBatch, not {type(record_batch).__name__}.")
            raise also(AttributeError, error)
        with also_raised_as(RuntimeError):
            return encode_rows(as_batch(record_batch), self._ragged, self._round_floats).to_pylist()


def encode_rows(
    batch: pa.RecordBatch,
    ragged: Mapping[str, RaggedFeature],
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
            for key, feature in _features(column, _form_of(name, batch, ragged), round_floats):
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


def _form_of(
    name: str, batch: pa.RecordBatch, ragged: Mapping[str, RaggedFeature]
) -> RaggedFeature:
    """A decoded batch has a tensor's values and row lengths in flat columns, which stay so."""
    form = ragged.get(name, RaggedFeature(name))
    if form.values != name or not form.lengths or not set(form.lengths) <= set(batch.schema.names):
        return form
    is_flat = len(list_levels(batch.schema.types[batch.schema.names.index(name)])[0]) < 2
    return RaggedFeature(name) if is_flat else form


def _feature_lists(struct: pa.Array, round_floats: bool) -> Pieces:
    entries = []
    for field in struct.type:
        column = access.plain_array(access.struct_field(struct, field.name))
        offsets, steps = access.list_parts(column)
        try:
            ((_, feature),) = _features(steps, RaggedFeature(field.name), round_floats)
        except DataError as error:
            located = in_row(error, offsets).located(tensor=f"{SEQUENCE_COLUMN}.{field.name}")
            raise located from None
        entry = map_entry(field.name, feature.as_field(1).grouped(offsets))
        entries.append(entry.only(~access.null_mask(column)))
    return Pieces.chain(entries, len(struct))


def _features(
    column: pa.Array, form: RaggedFeature, round_floats: bool
) -> Iterator[tuple[str, Pieces]]:
    """Yield the `tf.train.Feature`s of one column, under their names."""
    column = access.plain_array(column)
    if pa.types.is_null(column.type):
        yield form.values, Pieces.between(np.zeros(len(column) + 1, np.int64), b"")
        return
    own_level, *inner_levels = levels_of(column.type, form)
    is_present = ~access.null_mask(column)
    offsets, values = access.list_parts(column)  # `offsets` always cuts `values` into rows.
    if own_level != Level():
        own_level.row_lengths(offsets)
    try:
        for level in inner_levels:
            name = level.partition if isinstance(level.partition, str) else None
            if not (name and form.is_declared):
                _require_no_nulls(values)
            inner, values = access.list_parts(values)
            lengths = level.row_lengths(inner)
            if name is not None:
                feature = _packed(varints(lengths).grouped(offsets)).as_field(Kind.INT)
                yield name, feature.only(is_present)
            offsets = inner[offsets]
        values = access.plain_array(values)
        _require_no_nulls(values)
        kind, lists = _lists(offsets, values, round_floats)
    except DataError as error:
        raise in_row(error, offsets) from None
    yield form.values, lists.as_field(kind).only(is_present)


def _require_no_nulls(values: pa.Array) -> None:
    values = access.plain_array(values)
    if values.null_count:
        problem = "a list holds a null, which a tf.Example cannot. Fill it, or drop it."
        raise DataError(problem, row=int(access.null_mask(values).argmax()))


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
