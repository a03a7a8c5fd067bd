"""A builder's `(key, example)` pairs to batches of its columns, with the keys' two at the end."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.conversion.examples.buffer import ExampleBuffer
from tfxio_lite.conversion.notebook import declared_converter
from tfxio_lite.datasets.build.keys import key_columns, key_fields
from tfxio_lite.datasets.features.connector import (
    FeatureConnector,
    TensorInfo,
    is_numeric,
    map_leaves,
)
from tfxio_lite.datasets.features.containers import missing_value
from tfxio_lite.errors import DataError, SpecMismatchError
from tfxio_lite.metadata.stamps import stamped_layouts
from tfxio_lite.tensors.nesting import flatten, name_of
from tfxio_lite.typing import Nested


def schema_of(features: FeatureConnector) -> pa.Schema:
    """Return the schema of a split."""
    stored = features.get_serialized_info()
    sparse = {name_of(path) for path, info in flatten(stored).items() if info.kind == "sparse"}
    return declared_converter(map_leaves(TensorInfo._stored_spec, stored), sparse).arrow_schema()


def keyed_schema(schema: pa.Schema, shuffles: bool) -> pa.Schema:
    """Return the schema of rows that are being sorted. Its columns are found by position."""
    return pa.schema([*(field.remove_metadata() for field in schema), *key_fields(shuffles)])


def without_keys(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(batch.columns[:-2], schema=schema)


class KeyedEncoder:
    """Copies each example as it comes, and encodes them in chunks, a column at a time."""

    def __init__(self, features: FeatureConnector, split: str, shuffles: bool) -> None:
        self._split, self._shuffles = split, shuffles
        self._prepare = features.encode_example if features._needs_encoding() else None
        stored, plain_schema = features.get_serialized_info(), schema_of(features)
        self.schema = keyed_schema(plain_schema, shuffles)
        infos, layouts = flatten(stored), stamped_layouts(plain_schema)
        self._required = [layout for layout in layouts if not infos[layout.path].optional]
        optional = {layout.name for layout in layouts if infos[layout.path].optional}
        # Builders that read CSV rely on TFDS to parse their numbers.
        repair = functools.partial(_with_numbers, stored=stored)
        self._buffer = ExampleBuffer(plain_schema, optional, repair)
        self._keys: list[object] = []

    def feed(self, pairs: Iterable[Any]) -> Iterator[pa.RecordBatch]:
        """Yield the batches that these pairs complete. `flush` gives the rest."""
        keys, prepare, add = self._keys, self._prepare, self._buffer.add
        for pair in pairs:
            if type(pair) is not tuple or len(pair) != 2:
                self._require_pair(pair)
            key, example = pair
            keys.append(key if type(key) is not np.ndarray else key.copy())
            if prepare:
                example = self._prepared(prepare, example, key)
            try:
                is_full = add(example)
            except DataError as error:
                raise self._blaming(error, keys[error.row or 0]) from None
            if is_full:
                yield from self.flush()

    def _prepared(
        self, prepare: Callable[[object], object], example: object, key: object
    ) -> object:
        try:
            return prepare(example)
        except DataError as error:
            raise self._blaming(error, key) from None
        except Exception as error:
            error.add_note(f"In split {self._split!r}, key {key!r:.200}.")
            raise

    def flush(self) -> Iterator[pa.RecordBatch]:
        if not self._keys:
            return
        try:
            batch = self._buffer.take()
            for layout in self._required:
                if (column := batch.column(layout.columns[0])).null_count:
                    row = int(access.null_mask(column).argmax())
                    raise missing_value().located(tensor=layout.name, row=row)
            columns = batch.columns + key_columns(self._keys, self._split, self._shuffles)
        except DataError as error:
            raise self._blaming(error, self._keys[error.row or 0]) from None
        self._keys.clear()
        yield pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def _require_pair(self, pair: object) -> None:
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise SpecMismatchError(
                f"_generate_examples must yield (key, example), not {pair!r:.80}.",
                origin=f"split {self._split!r}",
            )

    def _blaming(self, error: DataError, key: object) -> DataError:
        return error.located(origin=f"split {self._split!r}, key {key!r:.200}", row=None)


def _with_numbers(cell: object, stored: Nested[TensorInfo]) -> Any:
    """Parse the strings that stand where numbers are declared. Anything else is left to fail."""
    if isinstance(stored, Mapping):
        if not isinstance(cell, dict):
            return cell
        return {k: _with_numbers(v, stored[k]) if k in stored else v for k, v in cell.items()}
    if type(cell) is list:
        return [_with_numbers(item, stored) for item in cell]
    if isinstance(cell, (str, bytes)) and is_numeric(stored):
        with contextlib.suppress(ValueError):
            return float(cell) if np.dtype(stored.np_dtype).kind == "f" else int(cell)
    return cell
