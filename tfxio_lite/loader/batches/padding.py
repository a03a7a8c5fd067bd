"""Ragged rows padded to a dense tensor."""

import dataclasses
import math
from typing import Literal, cast

import numpy as np

from tfxio_lite.errors import ArgumentError, DataError, LimitError, unknown_name, whole_number
from tfxio_lite.limits import MAX_PADDED_ELEMENTS
from tfxio_lite.metadata.layout import Layout, as_ragged
from tfxio_lite.tensors.casting import array_of_scalars
from tfxio_lite.tensors.dtypes import STRING
from tfxio_lite.tensors.specs import DenseSpec
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import Dense, RaggedArray, concatenate

_OVERFLOWS = ("error", "truncate", "drop")
_KEPT_ENDS = ("first", "last")


@dataclasses.dataclass(frozen=True)
class Pad:
    """How a `Loader` pads one ragged tensor. By default, to the batch's longest row.

    Attributes:
        length: pad every batch to this length.
        multiple: pad to the next multiple of this.
        max_length: the longest row that is allowed. It defaults to `length`.
        overflow: what becomes of a longer row: "error", "truncate" or "drop".
        value: the padding. It defaults to zero or the empty string.
        length_key: also give each row's length, after any truncation, under this name.
        keep: which items of a truncated row stay: the "first", or the "last", as of a history.
            Padding follows the items either way.

    Raises:
        ArgumentError: the settings contradict each other.
        UnknownNameError: `overflow` or `keep` is none of the above.

    >>> Pad(multiple=8, max_length=512, overflow="truncate").width(13)
    16
    """

    length: int | None = None
    _: dataclasses.KW_ONLY
    multiple: int | None = None
    max_length: int | None = None
    overflow: Literal["error", "truncate", "drop"] = "error"
    value: object = None
    length_key: str | None = None
    keep: Literal["first", "last"] = "first"

    def __post_init__(self) -> None:
        for name in ("length", "multiple", "max_length"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(name, getattr(self, name)))
        if self.length is not None:
            if self.multiple is not None or (self.max_length or 0) > self.length:
                raise ArgumentError("A fixed length takes no multiple, and no greater max_length.")
            object.__setattr__(self, "max_length", self.max_length or self.length)
        if self.overflow not in _OVERFLOWS:
            raise unknown_name("overflow", self.overflow, _OVERFLOWS)
        if self.overflow != "error" and self.max_length is None:
            raise ArgumentError(f"overflow={self.overflow!r} needs a length or a max_length.")
        if self.keep not in _KEPT_ENDS:
            raise unknown_name("keep", self.keep, _KEPT_ENDS)
        if self.keep == "last" and self.overflow != "truncate":
            raise ArgumentError('keep="last" says how to truncate. Pass overflow="truncate" too.')

    def width(self, longest: int) -> int:
        """Return the padded length of a batch whose longest row has this length.

        Args:
            longest: the length of that row.
        """
        if self.length is not None:
            return self.length + 0 * longest
        multiple = self.multiple or 1
        return -(-longest // multiple) * multiple


class Padder:
    """Pads batches of one tensor. Deeper ragged dimensions go to their longest list."""

    def __init__(self, layout: Layout, pad: Pad) -> None:
        self.layout, self.pad = as_ragged(layout, "Padding"), pad
        spec = self.layout.spec
        self.spec = DenseSpec([None, pad.length, *spec.shape[2:]], spec.dtype)
        zero = b"" if spec.dtype == STRING else np.zeros((), spec.dtype)[()]
        try:
            self._filler = array_of_scalars([zero if pad.value is None else pad.value], spec.dtype)
        except DataError as error:
            raise ArgumentError(
                f"The padding value of {layout.name!r} does not fit: {error.problem}"
            ) from None

    def __call__(self, value: RaggedArray) -> tuple[Dense, np.ndarray]:
        """Return the padded batch, and its rows' lengths."""
        limit = self.pad.max_length
        lengths = np.diff(value.row_splits).astype(np.int64)
        if limit is not None and lengths.max(initial=0) > limit:
            if self.pad.overflow != "truncate":
                row = int((lengths > limit).argmax())
                raise DataError(
                    f"its length is {lengths[row]}, past the limit of {limit}. Raise the limit, or "
                    'pass overflow="truncate" or "drop".',
                    self.layout.name,
                    row,
                )
            lengths = lengths.clip(max=limit)
        flat = value.flat_values
        widths = [int(self.pad.width(lengths.max(initial=0)))]
        for splits, size in zip(value.nested_row_splits[1:], self.spec.shape[2:], strict=False):
            widths.append(int(np.diff(splits).max(initial=0)) if size is None else size)
        self._require_room([len(lengths), *widths, *flat.shape[1:]], lengths)
        firsts = value.row_splits[:-1]
        if self.pad.keep == "last":
            firsts = value.row_splits[1:] - lengths
        if not isinstance(flat, ByteStrings):
            return _padded(value, flat, self._filler, widths, firsts, lengths), lengths
        positions = np.arange(1, flat.size + 1).reshape(flat.shape)
        chosen = _padded(value, positions, np.zeros(1, np.int64), widths, firsts, lengths)
        strings = concatenate([self._filler, flat.reshape(-1)])
        return strings[chosen.reshape(-1)].reshape(chosen.shape), lengths

    def _require_room(self, shape: list[int], lengths: np.ndarray) -> None:
        if math.prod(shape) > MAX_PADDED_ELEMENTS:
            raise LimitError(
                f"padding its batch to the shape {shape} is past the limit of "
                f"{MAX_PADDED_ELEMENTS:,} elements. Use smaller batches, or truncate long rows.",
                self.layout.name,
                int(lengths.argmax()),
            )


def _padded(
    value: RaggedArray,
    flat: np.ndarray,
    filler: object,
    widths: list[int],
    firsts: np.ndarray,
    lengths: np.ndarray,
) -> np.ndarray:
    """Scatter the flat values. Each level turns its lists' places into their items' places.

    A row keeps `lengths` items, from the item `firsts` on.
    """
    places = np.arange(len(lengths))
    kept: np.ndarray | None = None
    for level, (splits, width) in enumerate(zip(value.nested_row_splits, widths, strict=True)):
        sizes = np.diff(splits)
        items = np.arange(splits[-1])
        starts = splits[:-1] if level else firsts
        if kept is not None:
            kept = kept.repeat(sizes)
        elif not level and (sizes > lengths).any():
            kept = (firsts.repeat(sizes) <= items) & (items < (firsts + lengths).repeat(sizes))
        places = (places * width - starts).repeat(sizes) + items
    result = np.empty((len(lengths) * math.prod(widths), *flat.shape[1:]), flat.dtype)
    result[...] = cast(np.ndarray, filler).reshape(())
    if kept is None:
        result[places] = flat
    else:
        result[places[kept]] = flat[kept]
    return result.reshape((len(lengths), *widths, *flat.shape[1:]))
