"""What every feature has: its tensors, how they are stored, and the way there and back."""

import abc
import copy
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from tfxio_lite.backends.frameworks import backend
from tfxio_lite.errors import ArgumentError
from tfxio_lite.tensors.dtypes import as_dtype, dtype_name
from tfxio_lite.tensors.specs import DenseSpec, RaggedSpec, SparseSpec, Spec
from tfxio_lite.typing import DTypeLike, Nested, Scalar, ShapeLike

if TYPE_CHECKING:
    import tensorflow as tf


class Documentation(NamedTuple):
    """What a feature means.

    Args:
        desc: a description.
        value_range: the values that it takes, in words.
    """

    desc: str | None = None
    value_range: str | None = None


class TensorInfo:
    """The shape and dtype of one tensor of one example.

    Args:
        shape: the sizes, with None where they vary.
        dtype: the type of the elements, such as "int64" or a NumPy or TensorFlow dtype.
        default_value: kept for TFDS's sake.
        sequence_rank: how many of the leading dimensions are sequences.
        optional: the first dimension is 0 where the value is absent, and otherwise 1.
        kind: "dense", "ragged" or "sparse", below the sequences.
    """

    def __init__(
        self,
        shape: ShapeLike,
        dtype: DTypeLike,
        default_value: Scalar | None = None,
        sequence_rank: int | None = None,
        *,
        optional: bool = False,
        kind: str = "dense",
    ) -> None:
        checked = (SparseSpec if kind == "sparse" else DenseSpec)(shape, dtype)
        self.shape, self._dtype = checked.shape, checked.dtype
        self.default_value = default_value
        self.sequence_rank = sequence_rank or 0
        self.optional, self.kind = optional, kind

    @property
    def np_dtype(self) -> type:
        """The dtype, as a NumPy scalar type."""
        return self._dtype.type

    @property
    def tf_dtype(self) -> "tf.DType":
        """The dtype, as TensorFlow names it."""
        return backend("tf").tf_dtype(self._dtype)

    dtype = tf_dtype

    @property
    def _reads_as_ragged(self) -> bool:
        """Whether its rows can differ in length within one example."""
        if self.kind == "sparse" or (self.kind == "dense" and not self.sequence_rank):
            return False
        return self.sequence_rank > 1 or None in self.shape[1:]

    @property
    def _batch_ragged_rank(self) -> int:
        """How many row partitions a ragged batch of it has."""
        open_axes = (axis for axis, size in enumerate(self.shape, 1) if size is None)
        return max(self.sequence_rank, *open_axes, 0)

    def _in_sequence(self, length: int | None, optional: bool = False) -> "TensorInfo":
        if self.kind == "sparse":
            raise ArgumentError("A sparse feature cannot be repeated or optional. Add a dimension.")
        outer = copy.copy(self)
        outer.shape, outer.sequence_rank = (length, *self.shape), self.sequence_rank + 1
        outer.optional = optional
        return outer

    def _stored_spec(self) -> Spec:
        """Return the batched spec that decides its columns."""
        shape = (None, *self.shape)
        if self.kind == "sparse":
            return SparseSpec(shape, self._dtype)
        if self._reads_as_ragged or (self.shape[:1] == (None,) and None not in self.shape[1:]):
            return RaggedSpec(shape, self._dtype, self._batch_ragged_rank)
        return DenseSpec(shape, self._dtype)

    def to_tensor_spec(self) -> "tf.TypeSpec":
        """Return the dense, ragged or sparse `tf.TypeSpec`."""
        import tensorflow as tf

        if self._reads_as_ragged:
            return tf.RaggedTensorSpec(self.shape, self.tf_dtype, self._batch_ragged_rank - 1)
        kind = tf.SparseTensorSpec if self.kind == "sparse" else tf.TensorSpec
        return kind(self.shape, self.tf_dtype)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorInfo):
            return NotImplemented
        return self.shape == other.shape and self._dtype == other._dtype

    def __hash__(self) -> int:
        return hash((self.shape, self._dtype))

    def __repr__(self) -> str:
        return f"TensorInfo(shape={self.shape}, dtype={shown_dtype(self.np_dtype)})"


# One tensor's info, or dicts of them.
TensorInfos: TypeAlias = Nested[TensorInfo]


def shown_dtype(dtype: DTypeLike) -> str:
    return dtype_name(as_dtype(dtype))


def is_numeric(info: TensorInfo) -> bool:
    return np.dtype(info.np_dtype).kind in "iuf"


def map_leaves(function: Callable[..., object], tree: object, *others: Any) -> Any:
    """Apply a function to what nested dicts of one structure hold."""
    if not isinstance(tree, Mapping):
        return function(tree, *others)
    return {
        key: map_leaves(function, item, *(other[key] for other in others))
        for key, item in tree.items()
    }


class FeatureConnector(abc.ABC):
    """A feature. A subclass defines `get_tensor_info` and, as needed, the next three methods.

    Args:
        doc: what the feature means, as text or a `Documentation`.
    """

    _doc = Documentation()

    def __init__(self, *, doc: str | Documentation | None = None) -> None:
        self._doc = doc if isinstance(doc, Documentation) else Documentation(doc)

    @property
    def doc(self) -> Documentation:
        """What the feature means."""
        return self._doc

    @abc.abstractmethod
    def get_tensor_info(self) -> Any:
        """Return the `TensorInfo` of what a reader gets, or a dict of them."""

    def get_serialized_info(self) -> Any:
        """Return the `TensorInfo` of what is stored, or a dict of them."""
        return self.get_tensor_info()

    def encode_example(self, example_data: Any) -> Any:
        """Turn what a builder yields into what is stored. The writer then checks that exactly.

        Args:
            example_data: this feature's value in one example.

        Returns:
            Values that fit `get_serialized_info`.
        """
        return example_data

    def decode_example(self, tfexample_data: Any) -> Any:
        """Turn one example's stored tensors into what a reader gets, with TensorFlow ops.

        Args:
            tfexample_data: one example's stored tensor, or a dict of them.

        Returns:
            Tensors that fit `get_tensor_info`.
        """
        return tfexample_data

    def _needs_encoding(self) -> bool:
        """Whether each example must go through `encode_example`, which is slow."""
        return type(self).encode_example is not FeatureConnector.encode_example

    def _needs_decoding(self) -> bool:
        """Whether it has a `decode_example` of its own, which each example must go through."""
        return type(self).decode_example is not FeatureConnector.decode_example

    @property
    def shape(self) -> Any:
        """The shape of one example's value, or a dict of them."""
        return map_leaves(lambda info: info.shape, self.get_tensor_info())

    @property
    def np_dtype(self) -> Any:
        """The NumPy dtype that a reader gets, or a dict of them."""
        return map_leaves(lambda info: info.np_dtype, self.get_tensor_info())

    @property
    def tf_dtype(self) -> Any:
        """The TensorFlow dtype that a reader gets, or a dict of them."""
        return map_leaves(lambda info: info.tf_dtype, self.get_tensor_info())

    @property
    def dtype(self) -> Any:
        """TensorFlow's dtypes, as in TFDS. `np_dtype` does not load TensorFlow."""
        return self.tf_dtype

    def get_tensor_spec(self) -> "Nested[tf.TypeSpec]":
        """Return the `tf.TypeSpec` of one example's value, or a dict of them."""
        return map_leaves(TensorInfo.to_tensor_spec, self.get_tensor_info())

    def _shown_details(self) -> str:
        return ""

    def __repr__(self) -> str:
        info, name = self.get_tensor_info(), type(self).__name__
        if not isinstance(info, TensorInfo):
            return f"{name}({info})"
        dtype = shown_dtype(info.np_dtype)
        return f"{name}(shape={info.shape}, dtype={dtype}{self._shown_details()})"
