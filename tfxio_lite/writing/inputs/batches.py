"""Whatever `write_batches` takes, as a stream of RecordBatches and Tables."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import empty_batch, size_of
from tfxio_lite.arrow.objects import is_image
from tfxio_lite.arrow.tables import is_a, stored_frame
from tfxio_lite.arrow.types import list_levels
from tfxio_lite.backends.frameworks import unwrap
from tfxio_lite.conversion.examples.cells import snapshot
from tfxio_lite.conversion.examples.plain_columns import require_known, with_plain_columns
from tfxio_lite.conversion.examples.spec_inference import batch_specs
from tfxio_lite.conversion.notebook import inferred_converter
from tfxio_lite.conversion.values.text import TextWitness
from tfxio_lite.errors import ArgumentError, DataError, Error
from tfxio_lite.metadata.meanings import Meaning, with_meanings
from tfxio_lite.tensors.nesting import flatten, nest
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.typing import TableLike, Tensors
from tfxio_lite.writing.inputs.forms import Forms
from tfxio_lite.writing.inputs.mistaken_examples import check_for_examples
from tfxio_lite.writing.inputs.plain_batches import (
    is_plain,
    plain_cells,
    plain_schema,
    with_simple_entries,
    without,
)

if TYPE_CHECKING:
    import pandas as pd

# One batch, or many. A source is a `TableLike`.
BatchesLike: TypeAlias = TableLike | Tensors | Iterable[TableLike | Tensors]

_INFERENCE_BATCHES, _INFERENCE_BYTES = 8, 64 << 20
_ARROW_TYPES = (pa.RecordBatch, pa.Table)


class _DatasetRows(itertools.chain[object]):
    """What a Hugging Face dataset yields: examples, unless its `batch` method made it."""


def batch_items(batches: Any) -> tuple[Iterator[object], int | None]:
    """Return the batches one by one, and the number of rows where that is known."""
    if isinstance(batches, _ARROW_TYPES):
        return iter([batches]), batches.num_rows
    if isinstance(batches, Mapping):
        return iter([batches]), None
    if hasattr(type(batches), "_source"):  # A TFXIO. Its C stream would lose our error classes.
        source = batches._source
        return itertools.chain([empty_batch(source.schema)], source.scan()), source.num_rows
    if hasattr(batches, "__arrow_c_stream__"):
        return _stream(batches), None
    if isinstance(batches, (str, bytes)) or not isinstance(batches, Iterable):
        remedy = " Call it first." if callable(batches) else ""
        raise ArgumentError(
            "batches must yield dicts of tensors, RecordBatches or Tables, but is a "
            f"{type(batches).__name__}.{remedy}"
        )
    chain = _DatasetRows if yields_hugging_face_rows(batches) else itertools.chain
    return chain.from_iterable(map(_parts, batches)), None


def yields_hugging_face_rows(data: object) -> bool:
    """Go by the class's module, because many projects have a `datasets` package of their own."""
    return is_a(data, "datasets.arrow_dataset", "Dataset") or is_a(
        data, "datasets.iterable_dataset", "IterableDataset"
    )


def _parts(item: object) -> Iterable[object]:
    is_frame = not isinstance(item, _ARROW_TYPES) and hasattr(item, "__arrow_c_stream__")
    return batch_items(item)[0] if is_frame else [item]


def _stream(data: Any) -> Iterator[pa.RecordBatch]:
    try:
        if is_a(data, "pandas", "DataFrame"):
            data = _marking_pixels(stored_frame(data), data).to_reader()
        is_reader = isinstance(data, pa.RecordBatchReader)
        reader = data if is_reader else pa.RecordBatchReader.from_stream(data)
    except pa.ArrowException as error:
        raise DataError(f"the {type(data).__name__} has no Arrow form: {error}") from error
    return itertools.chain([empty_batch(reader.schema)], reader)


def _marking_pixels(table: pa.Table, frame: "pd.DataFrame") -> pa.Table:
    pixels = {
        name: Meaning(media="pixels")
        for name, (_, cells) in zip(table.column_names, frame.items(), strict=False)
        if cells.dtype == object and any(map(is_image, cells.dropna().iloc[:1]))
    }
    return pa.Table.from_arrays(table.columns, schema=with_meanings(table.schema, pixels))


def record_batches(items: Iterator[object], forms: Forms) -> Iterator[pa.RecordBatch | pa.Table]:
    """Convert dicts of tensors. Unless their forms are known, the first few batches give them."""
    inferred_from, may_be_examples = 0, isinstance(items, _DatasetRows)
    items = (with_simple_entries(item) if isinstance(item, Mapping) else item for item in items)
    converter = forms.converter
    text = TextWitness() if converter is None else TextWitness.of(converter.arrow_schema())
    if not forms.are_known:
        held, plain_names = _look_ahead(items, text)
        schemas = [item.schema for item in held if isinstance(item, _ARROW_TYPES)]
        if held and len(schemas) == len(held):
            yield empty_batch(_first_known_types(schemas))
        elif dicts := [item for item in held if isinstance(item, Mapping)]:
            if may_be_examples:
                check_for_examples(dicts)
            forms, inferred_from = _inferred_forms(dicts, plain_names, text), len(dicts)
        items = itertools.chain(held, items)
        del held
    for number, item in enumerate(items):
        if isinstance(item, _ARROW_TYPES):
            yield item
        elif not isinstance(item, Mapping) or not forms.are_known:
            raise ArgumentError(
                f"Batch {number} is a {type(item).__name__}. Give dicts of batched tensors, or "
                "give RecordBatches or Tables."
            )
        else:
            text.see(item)
            try:
                batch = _converted(item, forms)
            except DataError as error:
                advice = (
                    f" The specs were inferred from the first {inferred_from} batches. Pass "
                    "type_specs to declare others."
                )
                problem = error.problem + (advice if number >= inferred_from > 0 else "")
                raise error.located(origin=f"batch {number}", problem=problem) from None
            yield text.marked(batch)


def _inferred_forms(
    batches: Sequence[Tensors], plain_names: Collection[str], text: TextWitness
) -> Forms:
    specs, text.scalars = batch_specs([without(batch, plain_names) for batch in batches])
    converter = inferred_converter(specs, text.scalars) if specs or not plain_names else None
    return Forms(converter, plain_schema(batches, plain_names))


def _converted(batch: Tensors, forms: Forms) -> pa.RecordBatch:
    converter, plain = forms
    if converter is None:
        require_known(batch, plain.names)
    tensors = converter and converter.convert(without(batch, plain.names))
    if not len(plain):
        return tensors
    return with_plain_columns(tensors, plain_cells(batch, plain.names), plain)


def _look_ahead(items: Iterator[object], text: TextWitness) -> tuple[list[object], set[str]]:
    """Hold copies of the first batches, for as long as the next could tell more.

    Also return the names of their entries that are plain columns.
    """
    held: list[object] = []
    plain_names: set[str] = set()
    size = 0
    for item in items:
        if isinstance(item, Mapping):
            plain_names.update(name for name, entry in item.items() if is_plain(entry))
            try:
                plain = plain_cells(item, plain_names)
                tensors = flatten(without(item, plain_names))
                copies = {path: _copied(tensor) for path, tensor in tensors.items()}
            except Error:  # The converter says what is wrong, and with which tensor.
                return [*held, item], plain_names
            text.watch(copies)
            text.see(item)
            held.append(nest(copies.items()) | plain)
            size += sum(map(_size, [*copies.values(), *plain.values()]))
        elif isinstance(item, _ARROW_TYPES) and any(_is_untyped(f.type) for f in item.schema):
            size += size_of(item)
            held.append(_copied_rows(item) if size < _INFERENCE_BYTES else item)
        else:
            return [*held, item], plain_names
        if len(held) == _INFERENCE_BATCHES or size >= _INFERENCE_BYTES:
            break
    return held, plain_names


def _copied(tensor: object) -> object:
    return snapshot(tensor) if type(tensor) in (list, tuple) else unwrap(tensor)


def _size(value: object) -> int:
    if isinstance(value, ByteStrings):
        return value.array.nbytes
    if isinstance(value, np.ndarray) and value.dtype == object:
        return _size(value.ravel().tolist())
    if isinstance(value, (tuple, list, dict)):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, (bytes, str)) else getattr(value, "nbytes", 8)


def _copied_rows(data: pa.RecordBatch | pa.Table) -> pa.RecordBatch | pa.Table:
    batches = data.to_batches() if isinstance(data, pa.Table) else [data]
    return pa.Table.from_batches([pa.concat_batches([batch]) for batch in batches], data.schema)


def _is_untyped(data_type: pa.DataType) -> bool:
    return pa.types.is_null(list_levels(data_type)[1])


def _first_known_types(schemas: list[pa.Schema]) -> pa.Schema:
    """pyarrow types a column as null where one batch happens to hold only None."""
    known = {f.name: f for schema in reversed(schemas) for f in schema if not _is_untyped(f.type)}
    fields = [known.get(f.name, f) if _is_untyped(f.type) else f for f in schemas[0]]
    return pa.schema(fields, schemas[0].metadata)
