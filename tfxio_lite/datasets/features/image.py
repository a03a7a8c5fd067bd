"""Images: PNG or JPEG bytes on disk, pixels for the model."""

from typing import TYPE_CHECKING

import numpy as np

from tfxio_lite.datasets.features.connector import FeatureConnector, TensorInfo
from tfxio_lite.datasets.features.files import file_bytes
from tfxio_lite.datasets.features.tensors import Doc
from tfxio_lite.errors import DataError
from tfxio_lite.features.image import ImageCodec, is_pillow_image
from tfxio_lite.features.pixels import PackedFloatDecoder, UnturnedDecoder
from tfxio_lite.typing import DTypeLike, ShapeLike

if TYPE_CHECKING:
    import tensorflow as tf


class Image(FeatureConnector):
    """An array, a Pillow image, or an image file as a path, a file object or bytes.

    A file that TensorFlow can decode is stored as it is. `decode.SkipDecoding()` reads the bytes.
    Samples keep their numbers between 8 and 16 bits, and one that does not fit is an error.

    Args:
        shape: (height, width, channels), with None for what varies. By default (None, None, 3).
        dtype: uint8, uint16 or, for arrays of one channel, float32.
        encoding_format: "png", or the lossy "jpeg", for images that must be encoded.
        use_colormap: the image is a mask of classes. With one channel, an image that has a
            palette then reads as the palette's indices, not as the brightness of its colours. A
            1-bit image reads as 0 and 1, one in colour is an error, and none is saved as JPEG.
        doc: a description.

    >>> Image(shape=(28, 28, 1)).encode_example(np.zeros((28, 28, 1), np.uint8))[1:4]
    b'PNG'
    """

    def __init__(
        self,
        *,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        encoding_format: str | None = None,
        use_colormap: bool = False,
        doc: Doc = None,
    ) -> None:
        super().__init__(doc=doc)
        self._info = TensorInfo(shape or (None, None, 3), "uint8" if dtype is None else dtype)
        self.encoding_format, self.use_colormap = encoding_format, use_colormap
        self._codec()  # It refuses what no image can be.

    def _codec(self) -> ImageCodec:
        dtype = np.dtype(self._info.np_dtype)
        return ImageCodec(self.shape, dtype, self.encoding_format or "png", self.use_colormap)

    def get_tensor_info(self) -> TensorInfo:
        return self._info

    def get_serialized_info(self) -> TensorInfo:
        return TensorInfo((), "string")

    def encode_example(self, example_data: object) -> bytes:
        """Return the bytes of the image file that is stored.

        Args:
            example_data: an array, a Pillow image, a path, an open file or its bytes.

        Raises:
            DataError: it is no image, or does not fit the shape and dtype.
        """
        codec = self._codec()
        if isinstance(example_data, np.ndarray):
            return codec.encode_array(example_data)
        if codec.dtype == np.float32:
            raise DataError("a float32 image must be given as an array.")
        if is_pillow_image(example_data):
            return codec.encode_pillow(example_data)
        return codec.encode_file(file_bytes(example_data, "array, Pillow image"), example_data)

    def decode_example(self, tfexample_data: "tf.Tensor") -> "tf.Tensor":
        """Return the pixels of one stored image, as a tensor.

        Args:
            tfexample_data: the file's bytes, as a `tf.string` scalar.
        """
        return self._codec().decode(tfexample_data)

    def decode_example_np(self, example_data: bytes) -> np.ndarray:
        """Return the pixels of one stored image, as an array.

        Args:
            example_data: the file's bytes.

        Raises:
            DataError: the file is damaged, or its image has another size than is declared.
        """
        kind = PackedFloatDecoder if self.np_dtype is np.float32 else UnturnedDecoder
        pixels = kind(channels=self.shape[-1], dtype=np.dtype(self.np_dtype).name)(example_data)
        sizes = zip(self.shape, pixels.shape, strict=True)
        if any(declared not in (None, found) for declared, found in sizes):
            raise DataError(
                f"an image has the shape {pixels.shape}, not {self.shape}. Declare None for a size "
                "that varies."
            )
        return np.require(pixels, requirements=["C", "W"])
