"""Features that give TFDS's tensors where ours of the same name give others.

A program that reads what TFDS prepared was written for TFDS's shapes.
"""

from typing import TYPE_CHECKING

import numpy as np

from tfxio_lite.datasets.features import containers, tensors
from tfxio_lite.datasets.features.connector import TensorInfo
from tfxio_lite.datasets.features.image import Image
from tfxio_lite.datasets.features.labels import ClassLabel
from tfxio_lite.tensors.specs import Shape
from tfxio_lite.tensors.values import RaggedArray
from tfxio_lite.typing import DTypeLike, ShapeLike

if TYPE_CHECKING:
    import tensorflow as tf


class Tensor(tensors.Tensor):
    """An item of a sequence whose shape is open. The sequence reads as dense, not as ragged."""

    def decode_example(self, tfexample_data: "tf.Tensor") -> "tf.Tensor":
        return tfexample_data  # What is decoded item by item is stacked afterwards.

    def decode_example_np(self, example_data: np.ndarray | RaggedArray) -> np.ndarray:
        return _dense(example_data, self.shape)


class Optional(containers.Optional):
    """An absent value reads as the least number of its dtype, as False or as no bytes."""

    def get_tensor_info(self) -> TensorInfo:
        return self.feature.get_tensor_info()

    def decode_example(self, tfexample_data: "tf.Tensor") -> "tf.Tensor":
        import tensorflow as tf

        info = self.get_tensor_info()
        if isinstance(tfexample_data, tf.RaggedTensor):
            tfexample_data = tfexample_data.to_tensor()
        filler = tf.constant(_filler(np.dtype(info.np_dtype)), info.tf_dtype)
        value = tf.cond(
            tf.shape(tfexample_data)[0] > 0,
            lambda: tfexample_data[0],
            lambda: tf.fill([size or 0 for size in info.shape], filler),
        )
        return tf.ensure_shape(value, info.shape)

    def decode_example_np(self, example_data: np.ndarray | RaggedArray | None) -> object:
        """As in TFDS, a data source gives None."""
        if example_data is None or not example_data.shape[0]:
            return None
        value = _dense(example_data, (1, *self.feature.shape))[0]
        return value.item() if isinstance(value, np.generic) else value

    def __repr__(self) -> str:
        return repr(self.feature)


def _dense(value: np.ndarray | RaggedArray, shape: Shape) -> np.ndarray:
    """Return a value whose rows are all alike as an array."""
    if not isinstance(value, RaggedArray):
        return value
    rows = len(value.row_splits) - 1
    inner = _dense(value.values, shape[1:])
    return inner.reshape(rows, len(inner) // rows if rows else shape[1] or 0, *inner.shape[1:])


def _filler(dtype: np.dtype) -> object:
    if dtype.kind in "iuf":
        return np.finfo(dtype).min if dtype.kind == "f" else np.iinfo(dtype).min
    return b"" if dtype.kind == "O" else dtype.type()


class LabeledImage(Image):
    """A mask whose numbers are classes."""

    def __init__(
        self, label: ClassLabel, shape: ShapeLike, dtype: DTypeLike, encoding_format: str | None
    ) -> None:
        super().__init__(
            shape=shape or (None, None, 1),
            dtype=dtype,
            encoding_format=encoding_format or None,
            use_colormap=True,
        )
        self.num_classes, self.names = label.num_classes, label.names

    def _shown_details(self) -> str:
        return f", num_classes={self.num_classes}"
