"""A block of rows decoded to the arrays of its batches."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa

from tfxio_lite.conversion.codecs.protocol import codec_for, decode_tensor
from tfxio_lite.errors import ArgumentError, DataError
from tfxio_lite.loader.padding import Pad, Padder
from tfxio_lite.loader.stream import RowStream
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.sources.source import Source
from tfxio_lite.tensors.nesting import KeyPath, name_of
from tfxio_lite.tensors.pieces import Piece, assemble, cut, join, piece_specs
from tfxio_lite.tensors.specs import DenseSpec, Spec
from tfxio_lite.tensors.values import Value

_LENGTH_SPEC = DenseSpec([None], "int64")
_Result = TypeVar("_Result")
Cutter = Callable[[pa.RecordBatch, np.ndarray], list[Piece]]


class BlockDecoder:
    """Plans once how each tensor is decoded and cut.

    Attributes:
        paths, specs: those of each tensor of a batch, in the order of the pieces.
    """

    def __init__(self, source: Source, batch_size: int, pads: Mapping[str, Pad]) -> None:
        _require_tensor_forms(source)
        self._batch_size = batch_size
        self.paths: list[KeyPath] = []
        self.specs: list[Spec] = []
        self._cutters: list[Cutter] = []
        for name, layout in source.layouts.items():
            self.paths.append(layout.path)
            if name not in pads:
                self.specs.append(layout.spec)
                self._cutters.append(_cutter(layout))
                continue
            padder, length_key = Padder(layout, pads[name]), pads[name].length_key
            self.specs.append(padder.spec)
            self._cutters.append(_padding_cutter(padder))
            if length_key is not None:
                path = (*layout.path[:-1], length_key)
                if name_of(path) in source.layouts or path in self.paths:
                    raise ArgumentError(f"length_key {length_key!r} is taken. Choose another name.")
                self.paths.append(path)
                self.specs.append(_LENGTH_SPEC)
        ends = list(itertools.accumulate(len(piece_specs(spec)) for spec in self.specs))
        self._arrays_of = list(map(slice, [0, *ends], ends))

    def read(self, stream: RowStream, rows: range) -> list[Piece]:
        """Return the pieces of all tensors. An error names its file and row."""
        block = stream.read_whole(rows)
        bounds = np.append(np.arange(0, len(rows), self._batch_size), len(rows))
        try:
            return [piece for cutter in self._cutters for piece in cutter(block, bounds)]
        except DataError as error:
            raise stream.located(error, rows.start + (error.row or 0)) from None

    def batch(self, pieces: Sequence[Piece], index: int) -> list[Value]:
        """Return the tensors of one of the block's batches."""
        arrays = [piece.batch(index) for piece in pieces]
        return [
            assemble(spec, arrays[own])
            for spec, own in zip(self.specs, self._arrays_of, strict=True)
        ]


def _require_tensor_forms(source: Source) -> None:
    used = {column for layout in source.layouts.values() for column in layout.columns}
    if not used and source.columns:
        listed = ", ".join(f"{field.name!r} ({field.type})" for field in source.schema)
        raise DataError(f'no column has a tensor form: {listed:.300}. Use framework="arrow".')
    if not used:
        raise ArgumentError("The source has no tensors. Choose at least one column.")


def _cutter(layout: Layout) -> Cutter:
    codec = codec_for(layout)
    fit_width = layout.kind == "varlen" and layout.spec.shape[1] is None

    def cut_whole(block: pa.RecordBatch, bounds: np.ndarray) -> list[Piece]:
        return cut(decode_tensor(codec, block), bounds, fit_width=fit_width)

    def decode_apart(block: pa.RecordBatch, bounds: np.ndarray) -> list[Piece]:
        batches = _each_batch(block, bounds, lambda batch: decode_tensor(codec, batch))
        return join(layout.spec, batches)

    return cut_whole if layout.shape_column is None else decode_apart


def _padding_cutter(padder: Padder) -> Cutter:
    codec = codec_for(padder.layout)

    def pad(batch: pa.RecordBatch) -> tuple[Value, np.ndarray]:
        return padder(decode_tensor(codec, batch))  # type: ignore[arg-type]

    def pad_apart(block: pa.RecordBatch, bounds: np.ndarray) -> list[Piece]:
        padded, lengths = zip(*_each_batch(block, bounds, pad), strict=True)
        pieces = join(padder.spec, padded)
        return pieces if padder.pad.length_key is None else pieces + join(_LENGTH_SPEC, lengths)

    return pad_apart


def _each_batch(
    block: pa.RecordBatch, bounds: np.ndarray, decode: Callable[[pa.RecordBatch], _Result]
) -> list[_Result]:
    results = []
    for start, stop in itertools.pairwise(bounds.tolist()):
        try:
            results.append(decode(block.slice(start, stop - start)))
        except DataError as error:
            raise error.located(row=start + (error.row or 0)) from None
    return results
