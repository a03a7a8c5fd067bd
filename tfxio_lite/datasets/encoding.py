"""A builder's `(key, example)` pairs to batches of its columns, with the keys' two at the end."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.conversion.examples import Example, ExampleEncoder, snapshot_example
from tfxio_lite.conversion.notebook import declared_converter
from tfxio_lite.datasets.features.connector import TensorInfo, is_numeric, map_leaves
from tfxio_lite.datasets.features.containers import missing_value
from tfxio_lite.datasets.keys import key_columns, key_fields
from tfxio_lite.errors import DataError, Error, SpecMismatchError
from tfxio_lite.metadata.stamps import stamped_layouts
from tfxio_lite.storage.example_batches import _weight
from tfxio_lite.tensors.nesting import flatten, name_of

_CHUNK_ROWS, _CHUNK_BYTES = 2048, 4 << 20
# Weighing an example costs as much as encoding it, so small ones are sampled.
_WEIGHING_STRIDE, _SMALL_BYTES = 61, 32 << 10


def schema_of(features: Any) -> pa.Schema:
    """Return the schema of a split."""
    stored = features.get_serialized_info()
    sparse = {name_of(path) for path, info in flatten(stored).items() if info.kind == "sparse"}
    return declared_converter(map_leaves(TensorInfo.stored_spec, stored), sparse).arrow_schema()


def keyed_schema(schema: pa.Schema, shuffles: bool) -> pa.Schema:
    """Return the schema of rows that are being sorted. Its columns are found by position."""
    return pa.schema([*(field.remove_metadata() for field in schema), *key_fields(shuffles)])


def without_keys(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(batch.columns[:-2], schema=schema)


class KeyedEncoder:
    """Copies each example as it comes, and encodes them in chunks, a column at a time."""

    def __init__(self, features: Any, split: str, shuffles: bool) -> None:
        self._split, self._shuffles = split, shuffles
        self._prepare = features.encode_example if features._needs_encoding() else None
        self._stored = features.get_serialized_info()
        self._encoder = ExampleEncoder(schema_of(features))
        self.schema = keyed_schema(self._encoder.schema, shuffles)
        infos = flatten(self._stored)
        self._required = [
            layout
            for layout in stamped_layouts(self._encoder.schema)
            if not infos[layout.path].optional
        ]
        self._keys: list[Any] = []
        self._examples: list[Example] = []
        self._bytes = self._next_weighed = 0

    def feed(self, pairs: Iterable[Any]) -> Iterator[pa.RecordBatch]:
        """Yield the batches that these pairs complete. `flush` gives the rest."""
        keys, examples, prepare = self._keys, self._examples, self._prepare
        for pair in pairs:
            if type(pair) is not tuple or len(pair) != 2:
                self._require_pair(pair)
            key, example = pair
            try:
                examples.append(snapshot_example(prepare(example) if prepare else example, 0))
            except DataError as error:
                raise self._blaming(error, key) from None
            except Error as error:
                error.add_note(f"In split {self._split!r}, key {key!r:.200}.")
                raise
            keys.append(key if type(key) is not np.ndarray else key.copy())
            if len(keys) > self._next_weighed and self._is_full():
                yield from self.flush()

    def _is_full(self) -> bool:
        weight = _weight(self._examples[-1])
        stride = _WEIGHING_STRIDE if weight < _SMALL_BYTES else 1
        self._bytes += weight * stride
        self._next_weighed += stride
        return self._bytes >= _CHUNK_BYTES or len(self._keys) >= _CHUNK_ROWS

    def flush(self) -> Iterator[pa.RecordBatch]:
        if not self._keys:
            return
        try:
            columns = self._columns(self._examples)
            columns += key_columns(self._keys, self._split, self._shuffles)
        except DataError as error:
            raise self._blaming(error, self._keys[error.row or 0]) from None
        self._keys.clear()
        self._examples.clear()
        self._bytes = self._next_weighed = 0
        yield pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def _columns(self, examples: list[Example]) -> list[pa.Array]:
        try:
            batch = self._encoder.encode(examples)
        except SpecMismatchError:
            # Builders that read CSV rely on TFDS to parse their numbers.
            batch = self._encoder.encode([_with_numbers(each, self._stored) for each in examples])
        for layout in self._required:
            if (column := batch.column(layout.columns[0])).null_count:
                row = int(access.null_mask(column).argmax())
                raise missing_value().located(tensor=layout.name, row=row)
        return batch.columns

    def _require_pair(self, pair: Any) -> None:
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise SpecMismatchError(
                f"_generate_examples must yield (key, example), not {pair!r:.80}.",
                origin=f"split {self._split!r}",
            )

    def _blaming(self, error: DataError, key: Any) -> DataError:
        return error.located(origin=f"split {self._split!r}, key {key!r:.200}", row=None)


def _with_numbers(cell: Any, stored: Any) -> Any:
    """Parse the strings that stand where numbers are declared. Anything else is left to fail."""
    if isinstance(stored, dict):
        if not isinstance(cell, dict):
            return cell
        return {k: _with_numbers(v, stored[k]) if k in stored else v for k, v in cell.items()}
    if type(cell) is list:
        return [_with_numbers(item, stored) for item in cell]
    if isinstance(cell, (str, bytes)) and is_numeric(stored):
        with contextlib.suppress(ValueError):
            return float(cell) if np.dtype(stored.np_dtype).kind == "f" else int(cell)
    return cell
