"""Shape checks, and the column that records each row's shape where a spec leaves a size open."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.conversion.codecs import elements
from tfxio_lite.errors import DataError, SpecMismatchError
from tfxio_lite.tensors.specs import Shape

INDEX_COLUMN_TYPE = pa.large_list(pa.int64())


def require_shape(shape: Sequence[int | None], declared: Shape) -> None:
    """Refuse a batched shape that contradicts the declared one. None is unknown on both sides."""
    if tuple(shape[1:]) == declared[1:] and shape:
        return
    if len(shape) != len(declared) or any(
        size is not None and wanted is not None and size != wanted
        for size, wanted in zip(shape, declared, strict=True)
    ):
        raise SpecMismatchError(
            f"its shape is {list(shape)}, but the spec says {list(declared)}. Specs include the "
            "batch dimension; leave a size that varies as None."
        )


def require_lengths(offsets: np.ndarray, size: int, expected: str) -> None:
    """Refuse lists that do not all have `size` items. The error's `row` is the list's position."""
    if not access.is_uniform(offsets, size):
        lengths = np.diff(offsets)
        position = int((lengths != size).argmax())
        raise DataError(
            f"a list has {lengths[position]} values, but {expected} needs {size}. Correct the "
            "shape, or use a ragged or varlen tensor.",
            row=position,
        )


def encode_shapes(shapes: np.ndarray, nulls: np.ndarray | None = None) -> pa.Array:
    """Return the shape column of rows with these `[rows, rank]` shapes."""
    rows, rank = shapes.shape
    offsets = access.uniform_offsets(rows, rank)
    if nulls is not None:
        shapes, offsets = shapes[~nulls], np.concatenate([[0], np.cumsum(~nulls * rank)])
    values = elements.encode(shapes.astype(np.int64, copy=False), pa.int64())
    return access.large_list(INDEX_COLUMN_TYPE, offsets, values, nulls)


def decode_shapes(column: pa.Array, declared: Shape) -> np.ndarray:
    """Return each row's shape. A null row has the declared sizes, and 0 where they are open."""
    rank = len(declared) - 1
    offsets, values = access.list_parts(column)
    present = ~access.null_mask(access.plain_array(column))
    wrong = np.diff(offsets) != present * rank
    if wrong.any():
        raise DataError(f"the recorded shape lacks its {rank} sizes.", row=int(wrong.argmax()))
    shapes = np.tile(np.array([size or 0 for size in declared[1:]], np.int64), (len(column), 1))
    shapes[present] = elements.decode_integers(values, [offsets]).reshape(int(present.sum()), rank)
    for axis, size in enumerate(declared[1:]):
        wrong = shapes[:, axis] < -1 if size is None else shapes[:, axis] != size
        if wrong.any():
            row = int(wrong.argmax())
            raise DataError(
                f"the recorded shape {shapes[row].tolist()} is not {list(declared[1:])}.", row=row
            )
    return shapes
