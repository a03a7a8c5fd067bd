"""A block of rows decoded to the arrays of its batches."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.gather import Gathered
from tfxio_lite.arrow.pools import Forms
from tfxio_lite.conversion.codecs.protocol import codec_for, decode_tensor
from tfxio_lite.errors import ArgumentError, DataError
from tfxio_lite.loader.batches.flat_cutters import FlatCutter, flat_cutter
from tfxio_lite.loader.batches.padding import Pad, Padder
from tfxio_lite.loader.batches.string_objects import with_objects
from tfxio_lite.loader.stream import RowStream
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.sources.source import Source
from tfxio_lite.tensors.nesting import KeyPath, name_of
from tfxio_lite.tensors.pieces import Piece, assemble, cut, each_batch, join, piece_specs
from tfxio_lite.tensors.specs import DenseSpec, Spec
from tfxio_lite.tensors.values import Value

_LENGTH_SPEC = DenseSpec([None], "int64")
_Result = TypeVar("_Result")
Cutter = Callable[[pa.RecordBatch, np.ndarray], list[Piece]]


class _Tensor(NamedTuple):
    """The places of a tensor's columns, a quick way to cut them if there is one, and a sure one."""

    places: list[int]
    flat_cutter: FlatCutter | None
    cutter: Cutter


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
        self._tensors: list[_Tensor] = []
        forms, places_of = Forms(source.schema), source.schema.get_all_field_indices
        dtypes = {place: form.dtype for place, form in zip(forms.places, forms.forms, strict=True)}
        cut_flat: set[int] = set()
        for name, layout in source.layouts.items():
            places = [place for column in layout.columns for place in places_of(column)]
            self.paths.append(layout.path)
            if name not in pads:
                self.specs.append(layout.spec)
                is_flat = len(places) == len(layout.columns) and set(places) <= dtypes.keys()
                quick = None
                # A flat cutter hands out the gathered values themselves, so only one may have them.
                if is_flat and places[0] not in cut_flat:
                    quick = flat_cutter(layout, [dtypes[p] for p in places])
                    cut_flat.add(places[0])
                self._tensors.append(_Tensor(places, quick, _cutter(layout)))
                continue
            padder, length_key = Padder(layout, pads[name]), pads[name].length_key
            self.specs.append(padder.spec)
            self._tensors.append(_Tensor(places, None, _padding_cutter(padder)))
            if length_key is not None:
                path = (*layout.path[:-1], length_key)
                if name_of(path) in source.layouts or path in self.paths:
                    raise ArgumentError(f"length_key {length_key!r} is taken. Choose another name.")
                self.paths.append(path)
                self.specs.append(_LENGTH_SPEC)
        ends = list(itertools.accumulate(len(piece_specs(spec)) for spec in self.specs))
        self._arrays_of = list(map(slice, [0, *ends], ends))

    def read(self, stream: RowStream, rows: range, *, as_numpy: bool = False) -> list[Piece]:
        """Return the pieces of all tensors. An error names its file and row.

        With `as_numpy`, each is a new, writable NumPy array, whose strings are `bytes` objects.
        """
        block = Gathered(stream.pick(rows), may_share=not as_numpy)
        bounds = np.append(np.arange(0, len(rows), self._batch_size), len(rows))
        found = [_cut_flat(tensor, block, bounds) for tensor in self._tensors]
        left = [index for index, pieces in enumerate(found) if not pieces]
        if left:
            batch = block.batch(sorted({p for index in left for p in self._tensors[index].places}))
            try:
                for index in left:
                    pieces = self._tensors[index].cutter(batch, bounds)
                    found[index] = [*map(Piece.copy, pieces)] if as_numpy else pieces
            except DataError as error:
                raise stream.located(error, rows.start + (error.row or 0)) from None
        pieces = [*itertools.chain.from_iterable(found)]
        return [*map(with_objects, pieces)] if as_numpy else pieces

    def batches(self, pieces: Sequence[Piece]) -> Iterator[tuple[Value, ...]]:
        """Yield the tensors of each of the block's batches, as views of its pieces."""
        arrays = each_batch(pieces)
        tensors = [
            arrays[own.start]
            if isinstance(spec, DenseSpec)
            else map(functools.partial(assemble, spec), zip(*arrays[own], strict=True))
            for spec, own in zip(self.specs, self._arrays_of, strict=True)
        ]
        return zip(*tensors, strict=True)


def _cut_flat(tensor: _Tensor, block: Gathered, bounds: np.ndarray) -> list[Piece]:
    columns = [block.flats[place] for place in tensor.places if place in block.flats]
    if tensor.flat_cutter is None or len(columns) < len(tensor.places):
        return []
    return tensor.flat_cutter(columns, bounds) or []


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
        batches = _decoded_apart(block, bounds, lambda batch: decode_tensor(codec, batch))
        return join(layout.spec, batches)

    return cut_whole if layout.shape_column is None else decode_apart


def _padding_cutter(padder: Padder) -> Cutter:
    codec = codec_for(padder.layout)

    def pad(batch: pa.RecordBatch) -> tuple[Value, np.ndarray]:
        return padder(decode_tensor(codec, batch))  # type: ignore[arg-type]

    def pad_apart(block: pa.RecordBatch, bounds: np.ndarray) -> list[Piece]:
        padded, lengths = zip(*_decoded_apart(block, bounds, pad), strict=True)
        pieces = join(padder.spec, padded)
        return pieces if padder.pad.length_key is None else pieces + join(_LENGTH_SPEC, lengths)

    return pad_apart


def _decoded_apart(
    block: pa.RecordBatch, bounds: np.ndarray, decode: Callable[[pa.RecordBatch], _Result]
) -> list[_Result]:
    results = []
    for start, stop in itertools.pairwise(bounds.tolist()):
        try:
            results.append(decode(block.slice(start, stop - start)))
        except DataError as error:
            raise error.located(row=start + (error.row or 0)) from None
    return results
