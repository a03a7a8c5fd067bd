"""One tensor of encoded files, made into the columns of its pixels or samples."""

import abc
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar, cast

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.types import list_levels
from tfxio_lite.conversion.codecs import elements, shapes
from tfxio_lite.conversion.codecs.protocol import codec_for, decode_tensor
from tfxio_lite.errors import DataError, StorageError
from tfxio_lite.features.audio import AudioDecoder
from tfxio_lite.features.pixels import ImageDecoder
from tfxio_lite.metadata.layout import Layout, as_ragged
from tfxio_lite.metadata.meanings import Meaning, with_meaning
from tfxio_lite.storage.filesystems import resolve
from tfxio_lite.tensors.dtypes import storage_type
from tfxio_lite.tensors.nesting import KeyPath, name_of
from tfxio_lite.tensors.specs import DenseSpec, RaggedSpec, Shape
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import RaggedArray, splits_of
from tfxio_lite.views.decoding.choosing import Decoder, Encoded

_Decoded = TypeVar("_Decoded")
# The row splits of each level of lists that the files lie in, outermost first.
_Levels = Sequence[np.ndarray]


class DecodedColumns(abc.ABC):
    """Decodes the files of a batch, however they lie in lists and structs.

    Attributes:
        layouts: the tensors that are made. The first has the encoded one's name.
    """

    layouts: list[Layout]
    decoder: Decoder

    def __init__(self, encoded: Encoded, schema: pa.Schema) -> None:
        self.encoded = encoded
        layout = encoded.layout
        self._depth = len(layout.spec.shape) - 1
        if layout.kind == "varlen":
            is_listed = list_levels(schema.field(layout.values[0]).type)[0]
            self._depth = int(bool(is_listed) and not encoded.meaning.scalar)
        if len(layout.values) > 1:
            self._depth = _lists_above(schema.field(layout.values[0]).type, layout.values[1:])

    @property
    def fields(self) -> list[pa.Field]:
        return [
            pa.field(name, column_type)
            for layout in self.layouts
            for name, column_type in zip(
                layout.columns, codec_for(layout).column_types(), strict=True
            )
        ]

    def __call__(self, batch: pa.RecordBatch) -> list[pa.Array]:
        """Return the columns of `fields`. An error gives its row in the batch."""
        try:
            levels, files = self._files(batch)
            with elements.rows_from(levels):
                return self._columns(levels, files)
        except DataError as error:
            raise error.located(tensor=self.encoded.layout.name) from None

    @abc.abstractmethod
    def _columns(self, levels: _Levels, files: Sequence[bytes]) -> list[pa.Array]: ...

    def _files(self, batch: pa.RecordBatch) -> tuple[_Levels, list[bytes]]:
        layout = self.encoded.layout
        if len(layout.values) > 1:
            return self._files_in_structs(batch.column(layout.values[0]))
        read_as = as_ragged(layout, "Decoding") if layout.kind == "varlen" else layout
        value = decode_tensor(codec_for(read_as), batch)
        levels = [*value.nested_row_splits] if isinstance(value, RaggedArray) else []
        flat = cast(ByteStrings, value.flat_values if isinstance(value, RaggedArray) else value)
        for axis in range(1, flat.ndim):
            levels.append(access.uniform_offsets(int(np.prod(flat.shape[:axis])), flat.shape[axis]))
        if len(levels) > self._depth and (missing := np.diff(levels.pop()) != 1).any():
            raise _no_file(int(missing.argmax()))
        return levels, flat.array.to_pylist()

    def _files_in_structs(self, array: pa.Array) -> tuple[_Levels, list[bytes]]:
        levels: list[np.ndarray] = []
        for name in self.encoded.layout.values[1:]:
            struct = access.below_lists(array, levels)
            array = access.struct_field(struct, name)
        files = access.below_lists(array, levels).to_pylist()
        if None in files:
            has_paths = self.encoded.in_struct and "path" in struct.type.names
            paths = access.struct_field(struct, "path").to_pylist() if has_paths else files
            with elements.rows_from(levels):
                files = [*map(_stored_or_read, range(len(files)), files, paths)]
        return levels, files

    def _layout(self, path: KeyPath, shape: Shape, dtype: np.dtype, ragged: bool) -> Layout:
        """Return the layout of a tensor in which each file gives this shape."""
        name, whole = name_of(path), (None,) * (1 + self._depth) + shape
        if self._depth or ragged:
            return Layout(path, "ragged", RaggedSpec(whole, dtype), (name,))
        shape_column = f"{name}$shape" if None in shape else None
        return Layout(path, "dense", DenseSpec(whole, dtype), (name,), shape_column=shape_column)


class ImageColumns(DecodedColumns):
    decoder: ImageDecoder

    def __init__(self, encoded: Encoded, schema: pa.Schema, decoder: ImageDecoder) -> None:
        super().__init__(encoded, schema)
        self.decoder = decoder
        self._declared = None if decoder.size or decoder.ragged else encoded.meaning.size
        self._shape = (*self._declared, decoder.channels) if self._declared else decoder.shape
        self.layouts = [self._layout(encoded.path, self._shape, decoder.element, decoder.ragged)]

    @property
    def fields(self) -> list[pa.Field]:
        pixels, *rest = super().fields
        return [with_meaning(pixels, Meaning(media="pixels")), *rest]

    def _columns(self, levels: _Levels, files: Sequence[bytes]) -> list[pa.Array]:
        layout, images = self.layouts[0], _each(self._pixels, files)
        if layout.kind != "dense" or layout.shape_column:
            return _array_columns(layout, levels, list(images))
        # Each image goes to its place while it is still in the processor's cache.
        shape = cast(tuple[int, ...], self._shape)
        whole = access.aligned_empty((len(files), *shape), layout.spec.dtype)
        for row, pixels in enumerate(images):
            whole[row] = pixels
        return codec_for(layout).encode(whole)

    def _pixels(self, data: bytes) -> np.ndarray:
        pixels = self.decoder(data)
        if self._declared not in (None, pixels.shape[:2]):
            raise DataError(
                f"the upright image has the size {pixels.shape[:2]}, and {self._declared} is "
                "declared. In decode=, give a size to resize to, or ragged=True."
            )
        return pixels


class AudioColumns(DecodedColumns):
    """Unless one rate is asked for, a second tensor gives each file's own."""

    decoder: AudioDecoder

    def __init__(self, encoded: Encoded, schema: pa.Schema, decoder: AudioDecoder) -> None:
        super().__init__(encoded, schema)
        self.decoder, path = decoder, encoded.path
        shape = (None,) if decoder.channels == 1 else (None, decoder.channels)
        self.layouts = [self._layout(path, shape, np.dtype(np.float32), True)]
        if decoder.sample_rate is None:
            rates = (*path[:-1], f"{path[-1]}_sample_rate")
            self.layouts.append(self._layout(rates, (), np.dtype(np.int64), False))

    def _columns(self, levels: _Levels, files: Sequence[bytes]) -> list[pa.Array]:
        sounds = [*_each(self.decoder, files)]
        is_mono = self.decoder.channels == 1
        samples = [sound.samples[:, 0] if is_mono else sound.samples for sound in sounds]
        columns = _array_columns(self.layouts[0], levels, samples)
        for layout in self.layouts[1:]:
            columns += _array_columns(layout, levels, [np.array(s.sample_rate) for s in sounds])
        return columns


def _each(decode: Callable[[bytes], _Decoded], files: Sequence[bytes]) -> Iterator[_Decoded]:
    for position, data in enumerate(files):
        try:
            yield decode(data)
        except DataError as error:
            raise error.located(row=position) from None


def _array_columns(layout: Layout, levels: _Levels, arrays: Sequence[np.ndarray]) -> list[pa.Array]:
    """Return the columns of a tensor whose innermost lists hold these arrays."""
    spec, rank = layout.spec, len(layout.spec.shape) - 1 - len(levels)
    sizes = np.array([array.shape for array in arrays], np.int64).reshape(len(arrays), rank)
    offsets = splits_of(sizes.prod(axis=1))
    flat = access.aligned_empty((offsets.item(-1),), spec.dtype)
    for array, start in zip(arrays, offsets.tolist(), strict=False):
        flat[start : start + array.size].reshape(array.shape)[...] = array
    if not isinstance(spec, RaggedSpec):
        values = access.from_numpy(flat, storage_type(spec.dtype))
        column = access.large_list(pa.large_list(values.type), offsets, values)
        return [column, shapes.encode_shapes(sizes)] if layout.shape_column else [column]
    splits = list(levels)
    for axis in range(spec.ragged_rank - len(levels)):
        splits.append(splits_of(sizes[:, axis].repeat(sizes[:, :axis].prod(axis=1))))
    ragged: np.ndarray | RaggedArray = flat.reshape(-1, *cast(tuple[int, ...], spec.inner_shape))
    for row_splits in reversed(splits):
        ragged = RaggedArray(ragged, row_splits)
    return codec_for(layout).encode(cast(RaggedArray, ragged))


def _lists_above(data_type: pa.DataType, fields: Sequence[str]) -> int:
    sizes, element = list_levels(data_type)
    below = _lists_above(element.field(fields[0]).type, fields[1:]) if fields else 0
    return len(sizes) + below


def _stored_or_read(position: int, data: bytes | None, path: str | None) -> bytes:
    """Hugging Face keeps only the path of a local file. Data never sends us to another host."""
    if data is not None:
        return data
    if path is None:
        raise _no_file(position)
    if not os.path.isabs(path):
        raise DataError(
            f"it holds no bytes, and its path {path!r:.200} is not a local file's whole path. "
            "Fetch such files in source.map, then open that source with decode=.",
            row=position,
        )
    try:
        return resolve(path).read_bytes()
    except StorageError as error:
        raise DataError(f"it holds only a path. {error}", row=position) from None


def _no_file(position: int) -> DataError:
    return DataError(
        "it does not hold one file to decode. Open the dataset without decode=, filter out such "
        "rows, and pass that source to open_dataset with decode=.",
        row=position,
    )
