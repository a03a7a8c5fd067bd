"""The tf.Examples that TFDS wrote, as the columns that a build of the same features would have.

A tensor's elements lie flat under its name. TFDS adds to that in three ways:

    inside two sequences or more    name/ragged_flat_values, name/ragged_row_lengths_0, ...
    encoded                         each item is one string of its raw bytes, perhaps deflated
    with two open sizes or more     name/value and name/shape, each stored by these same rules
"""

import dataclasses
import functools
import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.coders.joined_records import JoinedRecords
from tfxio_lite.coders.record_decoder import Decoded, Paths, RecordDecoder
from tfxio_lite.coders.tf_example.features import Kind, Kinds
from tfxio_lite.coders.tf_example.rows import ExampleRows
from tfxio_lite.conversion.codecs import elements
from tfxio_lite.conversion.codecs.shapes import encode_shapes
from tfxio_lite.datasets.build.encoding import schema_of
from tfxio_lite.datasets.features.connector import FeatureConnector, TensorInfo
from tfxio_lite.errors import DataError, LimitError
from tfxio_lite.limits import MAX_CELL_BYTES
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.metadata.stamps import stamped_layouts
from tfxio_lite.tensors.casting import cast_exactly
from tfxio_lite.tensors.dtypes import STRING, is_float, storage_type
from tfxio_lite.tensors.nesting import KeyPath, flatten
from tfxio_lite.tensors.specs import RaggedSpec
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import Dense, row_of, splits_of

_MISFIT = "its values do not fit the shape {} that features.json gives. Restore that file."


@dataclasses.dataclass(frozen=True)
class _StoredTensor:
    """One tensor. Its *items* are what lies below all of its sequences."""

    layout: Layout
    info: TensorInfo
    encoding: str | None

    @property
    def _item_shape(self) -> tuple[int | None, ...]:
        return self.info.shape[self.info.sequence_rank :]

    @property
    def _has_shapes(self) -> bool:
        return self._item_shape.count(None) > 1

    def _key(self, part: str, ragged_part: str = "ragged_flat_values") -> str:
        steps = [self.layout.name, *[part] * self._has_shapes]
        return "/".join(steps + [ragged_part] * (self.info.sequence_rank > 1))

    @property
    def _length_keys(self) -> list[str]:
        levels = range(self.info.sequence_rank - 1)
        return [self._key("value", f"ragged_row_lengths_{level}") for level in levels]

    @property
    def kinds(self) -> Kinds:
        """The features of a tf.Example that hold it."""
        dtype = self.layout.spec.dtype
        is_bytes = self.encoding or dtype == STRING
        kind = Kind.BYTES if is_bytes else Kind.FLOAT if is_float(dtype) else Kind.INT
        others = [*self._length_keys, *[self._key("shape")] * self._has_shapes]
        return {self._key("value"): kind, **dict.fromkeys(others, Kind.INT)}

    def columns(self, features: pa.RecordBatch) -> list[pa.Array]:
        stored = features[self._key("value")]
        absent = access.null_mask(stored)
        if absent.any() and not self.info.optional and None not in self.info.shape:
            raise DataError(
                "the record lacks this feature. TFDS does not note which Text is optional: import "
                "the dataset's builder and use load(), or leave the feature out.",
                row=int(absent.argmax()),
            )
        offsets, values = access.list_parts(stored)
        levels = self._sequence_levels(features, np.diff(offsets), absent)
        items = _items_before_each_row(levels, len(stored))
        if self.encoding:
            self._require(np.diff(offsets) == np.diff(items))
            sizes, flat = self._unpacked(values, items)
        else:
            sizes, flat = self._even_sizes(offsets, items), self._cast(values, offsets)
        shapes = self._item_shapes(features, sizes, items)
        return self._built(levels, shapes, flat, absent if self.info.optional else None)

    def _sequence_levels(
        self, features: pa.RecordBatch, counts: np.ndarray, absent: np.ndarray
    ) -> list[np.ndarray]:
        """Return the row splits of each sequence, outermost first."""
        if self.info.optional:
            return [splits_of(~absent)]
        if self.info.sequence_rank < 2:
            return [splits_of(self._lengths(counts))] if self.info.sequence_rank else []
        levels: list[np.ndarray] = []
        for key in self._length_keys:
            offsets, lengths = access.list_parts(features[key])
            levels = levels or [offsets]
            self._require(np.diff(offsets) == np.diff(_items_before_each_row(levels, len(counts))))
            levels.append(splits_of(access.to_numpy(lengths, np.dtype(np.int64))))
            self._require(np.diff(levels[-1]) >= 0, offsets)
        return levels

    def _lengths(self, counts: np.ndarray) -> np.ndarray:
        """Return how many items each row of one sequence has, given its number of values."""
        if (length := self.info.shape[0]) is not None:
            return np.full(len(counts), length)
        if self.encoding:
            return counts
        if None in self._item_shape:
            raise DataError(f"TFDS stored too little to restore the shape {self.info.shape}.")
        return counts // max(math.prod(size or 0 for size in self._item_shape), 1)

    def _even_sizes(self, offsets: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return the elements of each item. Those of one row are all alike."""
        counts, items_in_row = np.diff(offsets), np.diff(items)
        sizes = counts // np.maximum(items_in_row, 1)
        self._require(sizes * items_in_row == counts)
        return np.repeat(sizes, items_in_row)

    def _cast(self, values: pa.Array, offsets: np.ndarray) -> Dense:
        dtype = self.layout.spec.dtype
        if dtype == STRING:
            return ByteStrings(values)
        if is_float(dtype):
            return access.to_numpy(values, np.dtype(np.float32)).astype(dtype, copy=False)
        numbers = access.to_numpy(values, np.dtype(np.int64))
        try:
            return numbers.view(dtype) if dtype == np.uint64 else cast_exactly(numbers, dtype)
        except DataError as error:
            raise error.located(row=row_of(error.row or 0, [offsets])) from None

    def _unpacked(self, strings: pa.Array, items: np.ndarray) -> tuple[np.ndarray, Dense]:
        """Return the elements of each item, and all elements."""
        if self.encoding == "zlib":
            strings = _inflated(strings, items)
        offsets, data = ByteStrings(strings).buffers()
        dtype = self.layout.spec.dtype
        sizes, odd_bytes = np.divmod(np.diff(offsets), dtype.itemsize)
        self._require(odd_bytes == 0, items)
        return sizes, np.frombuffer(data, dtype)

    def _item_shapes(
        self, features: pa.RecordBatch, sizes: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """Return a row of sizes for each item."""
        declared = np.array([-1 if size is None else size for size in self._item_shape], np.int64)
        is_open = declared < 0
        if self._has_shapes:
            offsets, values = access.list_parts(features[self._key("shape")])
            self._require(np.diff(offsets) == np.diff(items) * len(declared))
            shapes = access.to_numpy(values, np.dtype(np.int64)).reshape(-1, len(declared))
            self._require(((shapes == declared) | is_open & (shapes >= 0)).all(axis=1), items)
        elif is_open.any():
            open_sizes = sizes // max(declared[~is_open].prod(), 1)
            shapes = np.where(is_open, open_sizes[:, None], declared)
        else:
            shapes = np.broadcast_to(declared, (len(sizes), len(declared)))
        self._require(shapes.prod(axis=1) == sizes, items)
        return shapes

    def _built(
        self, levels: list[np.ndarray], shapes: np.ndarray, flat: Dense, nulls: np.ndarray | None
    ) -> list[pa.Array]:
        """Return the columns. Below the last ragged dimension, elements lie flat."""
        spec, lists = self.layout.spec, list(levels)
        depth = spec.ragged_rank + self.layout.inner_lists if isinstance(spec, RaggedSpec) else 1
        if depth == len(levels):
            lists[-1] = lists[-1] * math.prod(size or 0 for size in self._item_shape)
        for axis in range(depth - len(levels)):
            is_last = len(lists) == depth - 1
            lengths = shapes[:, axis:].prod(axis=1) if is_last else shapes[:, axis]
            lists.append(splits_of(np.repeat(lengths, shapes[:, :axis].prod(axis=1))))
        column = elements.encode(flat, storage_type(spec.dtype))
        while lists:
            offsets = np.ascontiguousarray(lists.pop())
            list_type = pa.large_list(column.type)
            column = access.large_list(list_type, offsets, column, None if lists else nulls)
        return [column, encode_shapes(shapes)] if self.layout.shape_column else [column]

    def _require(self, fits: np.ndarray, splits: np.ndarray | None = None) -> None:
        """`fits` is about rows or, with `splits`, about what they hold."""
        if not fits.all():
            row = row_of(int(fits.argmin()), [] if splits is None else [splits])
            raise DataError(_MISFIT.format(self.info.shape), row=row)


def _items_before_each_row(levels: Sequence[np.ndarray], rows: int) -> np.ndarray:
    return functools.reduce(lambda outer, inner: inner[outer], levels, np.arange(rows + 1))


def _inflated(strings: pa.Array, items: np.ndarray) -> pa.Array:
    inflated = []
    for item, packed in enumerate(strings.to_pylist()):
        inflater = zlib.decompressobj()
        try:
            inflated.append(inflater.decompress(packed, MAX_CELL_BYTES))
        except zlib.error:
            inflated.append(b"")
        if inflater.unconsumed_tail and len(inflated[-1]) == MAX_CELL_BYTES:
            problem = f"it is past the limit of {MAX_CELL_BYTES:,} bytes. Leave the feature out."
            raise LimitError(problem, row=row_of(item, [items]))
        if not inflater.eof:
            problem = "its bytes are not the zlib stream that features.json says. Restore both."
            raise DataError(problem, row=row_of(item, [items]))
    return ByteStrings.from_objects(inflated).array


@dataclasses.dataclass(frozen=True)
class FeatureColumns(RecordDecoder):
    """Only the features of the chosen columns are parsed."""

    _schema: pa.Schema
    _tensors: Sequence[_StoredTensor]

    @classmethod
    def of(cls, features: FeatureConnector, encodings: Mapping[KeyPath, str]) -> Self:
        schema, infos = schema_of(features), flatten(features.get_serialized_info())
        tensors = [
            _StoredTensor(layout, infos[layout.path], encodings.get(layout.path))
            for layout in stamped_layouts(schema)
        ]
        return cls(schema, tensors)

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    @property
    def least_row_bytes(self) -> int:
        """What the tensors whose shapes are fixed take in each row."""
        fixed = (tensor.layout.spec for tensor in self._tensors)
        return sum(
            math.prod(n or 0 for n in spec.shape[1:]) * spec.dtype.itemsize for spec in fixed
        )

    def select(self, paths: Paths) -> "FeatureColumns":
        tensors = [x for x in self._tensors if any((name,) in paths for name in x.layout.columns)]
        fields = [self._schema.field(name) for x in tensors for name in x.layout.columns]
        return FeatureColumns(pa.schema(fields), tensors)

    def decode(self, records: Sequence[bytes] | JoinedRecords, first_record: int = 0) -> Decoded:
        kinds = {key: kind for tensor in self._tensors for key, kind in tensor.kinds.items()}
        features = ExampleRows(kinds).decode(records).batch
        columns = []
        for tensor in self._tensors:
            try:
                columns += tensor.columns(features)
            except DataError as error:
                raise error.located(tensor=tensor.layout.name) from None
        return Decoded(make_batch(columns, self._schema, len(records)))

    decode_joined = decode
