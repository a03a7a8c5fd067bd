"""Features that are stored as they are: dense, ragged and sparse tensors, and text."""

import enum
from typing import Any, NamedTuple

from tfxio_lite.datasets.features.connector import Documentation, FeatureConnector, TensorInfo
from tfxio_lite.errors import ArgumentError, DataError, unknown_name
from tfxio_lite.typing import DTypeLike, ShapeLike

Doc = str | Documentation | None


class Encoding(enum.Enum):
    """How TFDS packs a tensor. Every choice gives the same Parquet column here."""

    NONE = "none"
    BYTES = "bytes"
    ZLIB = "zlib"


class Tensor(FeatureConnector):
    """A dense tensor.

    Args:
        shape: one example's sizes. Any may be None.
        dtype: the type of the elements, such as "int64" or a NumPy or TensorFlow dtype.
        encoding: one of TFDS's encodings. It has no effect on what is stored.
        doc: what the feature means, as text or a `Documentation`.
        optional: whether the value may be None. It is then read as `Optional` is.

    Raises:
        UnknownNameError: there is no such encoding.

    >>> Tensor(shape=(None, 2), dtype="float64")
    Tensor(shape=(None, 2), dtype=float64)
    """

    _kind = "dense"

    def __init__(
        self,
        *,
        shape: ShapeLike,
        dtype: DTypeLike,
        encoding: str | Encoding = Encoding.NONE,
        doc: Doc = None,
        optional: bool = False,
    ) -> None:
        super().__init__(doc=doc)
        known = [each.value for each in Encoding]
        if not isinstance(encoding, Encoding) and str(encoding).lower() not in known:
            raise unknown_name("encoding", encoding, known)
        self._info = TensorInfo(shape, dtype, kind=self._kind)
        self._optional = bool(optional)

    def get_tensor_info(self) -> TensorInfo:
        return self._info


class Scalar(Tensor):
    """One number, truth value or string. A bare dtype means the same.

    Args:
        dtype: the type of the elements, such as "int64" or a NumPy or TensorFlow dtype.
        doc: what the feature means, as text or a `Documentation`.
        optional: whether the value may be None. It is then read as `Optional` is.
    """

    def __init__(self, dtype: DTypeLike, *, doc: Doc = None, optional: bool = False) -> None:
        super().__init__(shape=(), dtype=dtype, doc=doc, optional=optional)


class Text(Tensor):
    """A `str`, stored as UTF-8, or `bytes`.

    Args:
        doc: what the feature means, as text or a `Documentation`.
        optional: whether the value may be None. It is then read as `Optional` is.
    """

    def __init__(self, *, doc: Doc = None, optional: bool = False) -> None:
        super().__init__(shape=(), dtype="string", doc=doc, optional=optional)


class Ragged(Tensor):
    """Nested lists whose lengths vary wherever `shape` has None. Batches are never padded.

    Args:
        shape: one example's sizes, with None where they vary.
        dtype: the type of the elements, such as "int64" or a NumPy or TensorFlow dtype.
        doc: what the feature means, as text or a `Documentation`.

    Raises:
        ArgumentError: the shape has no None.

    >>> Ragged(shape=(None, None), dtype="int32").shape
    (None, None)
    """

    _kind = "ragged"

    def __init__(self, *, shape: ShapeLike, dtype: DTypeLike, doc: Doc = None) -> None:
        super().__init__(shape=shape, dtype=dtype, doc=doc)
        if None not in self._info.shape:
            raise ArgumentError(f"A ragged shape needs a None, but is {shape}. Use Tensor.")


class Sparse(Tensor):
    """A `tl.SparseArray` or `tf.SparseTensor` of this dense shape, with its indices.

    Args:
        shape: one example's dense shape.
        dtype: the type of the elements, such as "int64" or a NumPy or TensorFlow dtype.
        doc: what the feature means, as text or a `Documentation`.

    Raises:
        ArgumentError: the shape is empty, or has a None.
    """

    _kind = "sparse"

    def __init__(self, *, shape: ShapeLike, dtype: DTypeLike, doc: Doc = None) -> None:
        super().__init__(shape=shape, dtype=dtype, doc=doc)
        if not self._info.shape or None in self._info.shape:
            raise ArgumentError(
                f"A sparse feature needs one size or more, all known, but its shape is {shape}. "
                "Give an upper bound for each; it takes no space."
            )


class BBox(NamedTuple):
    """A box's edges, as fractions of the image's height and width.

    Args:
        ymin: the top.
        xmin: the left edge.
        ymax: the bottom.
        xmax: the right edge.
    """

    ymin: float
    xmin: float
    ymax: float
    xmax: float


class BBoxFeature(Tensor):
    """A `BBox`, read as four float32 numbers.

    Args:
        doc: what the feature means, as text or a `Documentation`.
    """

    def __init__(self, *, doc: Doc = None) -> None:
        super().__init__(shape=(4,), dtype="float32", doc=doc)

    def encode_example(self, example_data: Any) -> list[float]:
        """Return the four edges.

        Args:
            example_data: a `BBox`, or four numbers in its order.

        Raises:
            DataError: an edge lies outside 0 to 1, or a minimum is above its maximum.
        """
        try:
            top, left, bottom, right = edges = [float(edge) for edge in example_data]
        except (TypeError, ValueError):
            raise DataError(f"{example_data!r:.60} is not four numbers. Yield a BBox.") from None
        if not (0 <= top <= bottom <= 1 and 0 <= left <= right <= 1):
            raise DataError(f"{edges} is no box: each minimum and maximum must rise from 0 to 1.")
        return edges
