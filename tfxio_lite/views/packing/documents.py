"""The tensors that are packed: their checks, their sizes, and their tokens in packed order."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.access import uniform_offsets
from tfxio_lite.conversion.codecs.protocol import codec_for, decode_tensor
from tfxio_lite.errors import ArgumentError, DataError, unknown_name
from tfxio_lite.metadata.layout import Layout, as_ragged
from tfxio_lite.tensors.casting import array_of_scalars
from tfxio_lite.tensors.dtypes import STRING
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import Dense, RaggedArray, concatenate
from tfxio_lite.views.packing.segments import Grid


@dataclasses.dataclass(frozen=True)
class Tokens:
    """One packed tensor.

    Attributes:
        pad, eos: arrays of one element.
    """

    layout: Layout
    pad: Dense
    eos: Dense

    @classmethod
    def of(cls, layout: Layout, pads: Mapping[str, object], ends: Mapping[str, object]) -> "Tokens":
        name, spec = layout.name, layout.spec
        if len(spec.shape) != 2 or layout.kind == "sparse" or layout.shape_column:
            raise ArgumentError(
                f"pack needs a flat list of tokens in each row, but {name!r} is {spec}. Make one "
                "with map."
            )
        zero = b"" if spec.dtype == STRING else np.zeros((), spec.dtype)[()]
        pad = _element("pad", layout, pads.get(name, zero))
        eos = _element("eos", layout, ends[name]) if name in ends else pad
        return cls(layout if layout.kind == "dense" else as_ragged(layout, "Packing"), pad, eos)

    @property
    def recipe(self) -> list[str]:
        ends = concatenate([self.pad, self.eos])
        elements = ends.to_objects() if isinstance(ends, ByteStrings) else ends
        return [self.layout.name, *map(repr, elements.tolist())]

    def documents(self, batch: pa.RecordBatch) -> RaggedArray:
        value = decode_tensor(codec_for(self.layout), batch)
        if isinstance(value, RaggedArray):
            return RaggedArray(value.values, value.row_splits.astype(np.int64, copy=False))
        dense = cast(Dense, value)
        return RaggedArray(dense.reshape(-1), uniform_offsets(*dense.shape))

    def packed(self, tokens: Dense, indices: np.ndarray) -> Dense:
        """Return the tokens at `packed_indices`."""
        return concatenate([tokens, self.pad, self.eos])[indices]


def packed_indices(grid: Grid, splits: np.ndarray, sizes: np.ndarray, has_eos: bool) -> np.ndarray:
    """Return each place's index among all tokens, after which come the pad and then the eos."""
    pad, segments = int(splits[-1]), grid.segments
    indices = grid.token_indices(splits, pad)
    if has_eos:
        ends_document = segments.skipped + segments.sizes == sizes[segments.documents]
        indices[(grid.starts + segments.sizes - 1)[ends_document]] = pad + 1
    return indices


def aligned(tensors: Sequence[Tokens], batch: pa.RecordBatch) -> list[RaggedArray]:
    """Return each tensor's documents, which must be as long as the first's."""
    documents = [tensor.documents(batch) for tensor in tensors]
    expected = np.diff(documents[0].row_splits)
    for tensor, own in zip(tensors, documents, strict=True):
        lengths = np.diff(own.row_splits)
        if not np.array_equal(lengths, expected):
            row = int((lengths != expected).argmax())
            raise DataError(
                f"its length is {lengths[row]}, but that of {tensors[0].layout.name!r} is "
                f"{expected[row]}. Tensors that are packed together need equal lengths.",
                tensor.layout.name,
                row,
            )
    return documents


def by_tensor(argument: str, given: object, names: Sequence[str]) -> Mapping[str, object]:
    """Return `pad` or `eos` as a dict. A single value is for the first tensor."""
    if not isinstance(given, Mapping):
        return {} if given is None else {names[0]: given}
    if unknown := [name for name in given if name not in names]:
        raise unknown_name(f"tensor in `{argument}`", unknown[0], names)
    return given


def _element(argument: str, layout: Layout, value: object) -> Dense:
    try:
        return array_of_scalars([value], layout.spec.dtype)
    except DataError as error:
        raise ArgumentError(
            f"The `{argument}` of {layout.name!r} does not fit: {error.problem}"
        ) from None
