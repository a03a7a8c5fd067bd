"""Split a batched tensor into its rows, and join rows into a batch."""

import itertools
from collections.abc import Iterable
from typing import Any, Optional

from tfxio_lite.backends.frameworks import backend, framework_of, neutral_spec, unwrap
from tfxio_lite.conversion.codecs.protocol import codec_for
from tfxio_lite.conversion.codecs.ragged import require_valid_splits
from tfxio_lite.conversion.codecs.sparse import sorted_entries
from tfxio_lite.conversion.examples.cells import snapshot
from tfxio_lite.conversion.examples.encoder import encode_column
from tfxio_lite.conversion.examples.spec_inference import batch_specs
from tfxio_lite.conversion.notebook import declared_converter, inferred_converter
from tfxio_lite.errors import ArgumentError, DataError
from tfxio_lite.metadata.stamps import stamped_layouts
from tfxio_lite.tensors.specs import Spec
from tfxio_lite.tensors.values import Dense, RaggedArray, SparseArray, Value
from tfxio_lite.typing import SpecLike, Tensor


class _Rows(list[Tensor]):
    """Rows that remember their batch, which equal lengths or an empty list would not reveal."""

    spec: Spec
    framework: str


def unbatch(value: object) -> list[Any]:
    """Return the rows of a dense, ragged or sparse tensor, in the same framework.

    A ragged row has one ragged rank less, and its splits restart at 0.

    Args:
        value: a batched tensor of any framework.

    Raises:
        ArgumentError: it is a scalar.

    >>> import numpy as np
    >>> unbatch(RaggedArray(np.array([1, 2, 3]), np.array([0, 2, 3])))
    [array([1, 2]), array([3])]
    """
    framework, neutral = framework_of(value), unwrap(value)
    if not neutral.shape:
        raise ArgumentError("A scalar has no rows, so it cannot be unbatched.")
    wrap = backend(framework).wrap
    rows = _Rows(wrap(row) for row in rows_of(neutral))
    rows.spec, rows.framework = _spec_with_true_dtype(neutral), framework
    return rows


# Older versions of Beam cannot map a function whose optional argument is annotated with `|`.
def stack(rows: Iterable[Any], spec: Optional[SpecLike] = None) -> Any:  # noqa: UP045
    """Join rows into one batched tensor. It reverses `unbatch`.

    Without the batched `spec`, dense rows give a dense tensor if they have one shape, and a
    ragged one if not. The list that `unbatch` returned knows its own spec.

    Args:
        rows: unbatched tensors or Python values.
        spec: the spec of the result, ours or TensorFlow's.

    Returns:
        A dense, ragged or sparse tensor, in the rows' framework.

    Raises:
        ArgumentError: there are no rows, and no spec.
        DataError: a row does not fit the spec, or the other rows.

    >>> import numpy as np
    >>> stack([np.array([1, 2]), np.array([3])]).to_list()
    [[1, 2], [3]]
    """
    known = rows if isinstance(rows, _Rows) else None
    rows = list(rows)
    if spec is not None:
        framework = "numpy" if isinstance(spec, Spec) else "tf"
        converter = declared_converter({"rows": neutral_spec(spec)}, {"rows"})
    elif known is not None:
        framework, converter = known.framework, declared_converter({"rows": known.spec}, {"rows"})
    elif rows:
        framework, converter = "numpy", inferred_converter(*batch_specs([{"rows": rows}]))
    else:
        raise ArgumentError("An empty list has no dtype or shape. Pass the batched `spec`.")
    codec = codec_for(stamped_layouts(converter.arrow_schema())[0])
    try:
        value = codec.decode(encode_column(codec, snapshot(rows)))
    except DataError as error:
        raise error.located(origin="stack") from None
    return backend(framework_of(rows[0]) if rows else framework).wrap(value)


def _spec_with_true_dtype(value: Value) -> Spec:
    """An object array may hold numbers as well as strings."""
    return batch_specs([{"rows": value}]).specs[("rows",)]


def rows_of(value: Value) -> Iterable[Value]:
    if isinstance(value, SparseArray):
        offsets, coordinates, values = sorted_entries(value, _spec_with_true_dtype(value))
        return (
            SparseArray(coordinates.T[start:stop], values[start:stop], value.dense_shape[1:])
            for start, stop in itertools.pairwise(offsets.tolist())
        )
    if isinstance(value, RaggedArray):
        require_valid_splits(value.nested_row_splits, value.flat_values)
        bounds = itertools.pairwise(value.row_splits.tolist())
        return (_slice(value.values, start, stop) for start, stop in bounds)
    return (value[row : row + 1].reshape(value.shape[1:]) for row in range(len(value)))


def _slice(value: Dense | RaggedArray, start: int, stop: int) -> Dense | RaggedArray:
    if not isinstance(value, RaggedArray):
        return value[start:stop]
    splits = value.row_splits[start : stop + 1]
    inner = _slice(value.values, int(splits[0]), int(splits[-1]))
    return RaggedArray(inner, splits - splits[0], value.uniform_row_length)
