"""A builder's `(key, example)` pairs to batches of its columns, with the keys' two at the end."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.conversion.examples import Example, ExampleEncoder, snapshot_example
from tfxio_lite.conversion.notebook import declared_converter
from tfxio_lite.datasets.features.connector import TensorInfo, is_numeric, map_leaves
from tfxio_lite.datasets.features.containers import missing_value
from tfxio_lite.datasets.keys import key_columns, key_fields
from tfxio_lite.datasets.packing import MISFITS, Misfit, Packing, is_packable, packs
from tfxio_lite.errors import DataError, SpecMismatchError
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.metadata.stamps import stamped_layouts
from tfxio_lite.storage.example_batches import weight_of
from tfxio_lite.tensors.nesting import flatten, name_of

_CHUNK_ROWS, _CHUNK_BYTES = 4096, 4 << 20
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
    """Copies each example as it comes, and encodes them in chunks, a column at a time.

    A feature's cells are packed until one does not fit. From then on they take the general way.
    """

    def __init__(self, features: Any, split: str, shuffles: bool) -> None:
        self._split, self._shuffles = split, shuffles
        self._prepare = features.encode_example if features._needs_encoding() else None
        self._stored = features.get_serialized_info()
        self._plain_schema = schema_of(features)
        self.schema = keyed_schema(self._plain_schema, shuffles)
        infos = flatten(self._stored)
        layouts = stamped_layouts(self._plain_schema)
        self._required = [layout for layout in layouts if not infos[layout.path].optional]
        self._keys: list[Any] = []
        self._parts: list[Any] = []
        self._rests: list[Example] = []
        self._bytes = self._next_weighed = 0
        self._plan([layout for layout in self._required if is_packable(layout)])

    def _plan(self, packed: list[Layout]) -> None:
        self._packed, self._packing = packed, Packing(packed)
        names = {layout.name for layout in packed}
        self._rest_names = [name for name in self._stored if name not in names]
        self._general = ExampleEncoder(
            pa.schema(field for field in self._plain_schema if field.name not in names)
        )

    def feed(self, pairs: Iterable[Any]) -> Iterator[pa.RecordBatch]:
        """Yield the batches that these pairs complete. `flush` gives the rest."""
        keys, parts, prepare = self._keys, self._parts, self._prepare
        names = self._stored.keys()
        packers, width = self._packing.packers, len(names)
        for pair in pairs:
            if type(pair) is not tuple or len(pair) != 2:
                self._require_pair(pair)
            key, example = pair
            if prepare:
                example = self._checked(prepare, example, key)
            try:
                # Where every feature is packed, a stray name shows in the example's length.
                if packers and not (
                    type(example) is dict
                    and (example.keys() <= names if self._rest_names else len(example) == width)
                ):
                    raise Misfit
                for pack in packers:
                    parts.append(pack(example))
            except MISFITS:
                del parts[len(keys) * len(packers) :]
                yield from self._replan(example)
                packers = self._packing.packers
                parts += [pack(example) for pack in packers]
            if self._rest_names:
                self._rests.append(self._checked(self._copy_rest, example, key))
            keys.append(key if type(key) is not np.ndarray else key.copy())
            if len(keys) > self._next_weighed and self._is_full():
                yield from self.flush()

    def _replan(self, example: Any) -> Iterator[pa.RecordBatch]:
        """Stop packing the features whose cells in this example do not fit."""
        is_plain = type(example) is dict and example.keys() <= self._stored.keys()
        packed = [layout for layout in self._packed if is_plain and packs(layout, example)]
        try:
            for pack in Packing(packed).packers:
                pack(example)
        except MISFITS:  # Each float fits alone, but NumPy's and Python's are mixed.
            packed = [layout for layout in packed if layout.spec.dtype.kind != "f"]
        if len(packed) < len(self._packed):
            yield from self.flush()
            self._plan(packed)

    def _copy_rest(self, example: Any) -> Example:
        if self._packed:
            example = {name: example.get(name) for name in self._rest_names}
        return snapshot_example(example, 0)

    def _checked(self, step: Callable[[Any], Any], example: Any, key: Any) -> Any:
        try:
            return step(example)
        except DataError as error:
            raise self._blaming(error, key) from None
        except Exception as error:
            error.add_note(f"In split {self._split!r}, key {key!r:.200}.")
            raise

    def _is_full(self) -> bool:
        latest = self._parts[len(self._parts) - len(self._packing.packers) :] + self._rests[-1:]
        weight = sum(map(weight_of, latest))
        stride = _WEIGHING_STRIDE if weight < _SMALL_BYTES else 1
        self._bytes += weight * stride
        self._next_weighed += stride
        return self._bytes >= _CHUNK_BYTES or len(self._keys) >= _CHUNK_ROWS

    def flush(self) -> Iterator[pa.RecordBatch]:
        if not self._keys:
            return
        try:
            named = self._packing.columns(self._parts) | self._general_columns()
            columns = [named[name] for name in self._plain_schema.names]
            columns += key_columns(self._keys, self._split, self._shuffles)
        except DataError as error:
            raise self._blaming(error, self._keys[error.row or 0]) from None
        for held in (self._keys, self._parts, self._rests):
            held.clear()
        self._bytes = self._next_weighed = 0
        yield pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def _general_columns(self) -> dict[str, pa.Array]:
        if not self._rests:
            return {}
        try:
            batch = self._general.encode(self._rests)
        except SpecMismatchError:
            # Builders that read CSV rely on TFDS to parse their numbers.
            batch = self._general.encode(
                [_with_numbers(each, self._stored) for each in self._rests]
            )
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for layout in self._required:
            if (column := columns.get(layout.columns[0])) is not None and column.null_count:
                row = int(access.null_mask(column).argmax())
                raise missing_value().located(tensor=layout.name, row=row)
        return columns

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
