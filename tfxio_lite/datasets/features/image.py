"""Images: PNG or JPEG bytes on disk, pixels for the model."""

import io
import os
from typing import Any

import numpy as np

from tfxio_lite.datasets.features.connector import FeatureConnector, TensorInfo
from tfxio_lite.datasets.features.tensors import Doc
from tfxio_lite.errors import ArgumentError, DataError, import_optional, unknown_name
from tfxio_lite.storage.filesystems import resolve

_CHANNELS = {"png": (None, 1, 2, 3, 4), "jpeg": (None, 1, 3)}
_DTYPES = {"png": ("uint8", "uint16", "float32"), "jpeg": ("uint8",)}
_BMP_DEPTH = slice(28, 30)
_PNG_MODES = ("RGB", "1", "L", "LA", "P", "RGBA", "I;16")
# By channels. TensorFlow leaves a palette's alpha unset, and cannot convert to two channels.
_PNG_MODES_WITH_ALPHA = {2: ("LA",), 4: ("RGBA", "L", "LA", "RGB", "I;16")}
_JPEG_QUALITY = 95


class Image(FeatureConnector):
    """An array, a Pillow image, or an image file as a path, a file object or bytes.

    A file that TensorFlow can decode is stored as it is. `decode.SkipDecoding()` reads the bytes.

    >>> Image(shape=(28, 28, 1)).encode_example(np.zeros((28, 28, 1), np.uint8))[1:4]
    b'PNG'
    """

    def __init__(
        self,
        *,
        shape: Any = None,
        dtype: Any = None,
        encoding_format: str | None = None,
        use_colormap: bool = False,
        doc: Doc = None,
    ) -> None:
        super().__init__(doc=doc)
        self._info = TensorInfo(shape or (None, None, 3), "uint8" if dtype is None else dtype)
        self.encoding_format, self.use_colormap = encoding_format, use_colormap
        self._format, self._dtype = encoding_format or "png", np.dtype(self._info.np_dtype)
        if self._format not in _CHANNELS:
            raise unknown_name("encoding_format", encoding_format, _CHANNELS)
        channels = (1,) if self._dtype == np.float32 else _CHANNELS[self._format]
        if len(self.shape) != 3 or self.shape[-1] not in channels:
            raise ArgumentError(
                f"This image's shape is (height, width, channels), with channels in {channels}, "
                f"not {self.shape}."
            )
        if self._dtype.name not in _DTYPES[self._format]:
            raise unknown_name(f"{self._format} dtype", self._dtype.name, _DTYPES[self._format])

    def get_tensor_info(self) -> TensorInfo:
        return self._info

    def get_serialized_info(self) -> TensorInfo:
        return TensorInfo((), "string")

    def encode_example(self, example_data: Any) -> bytes:
        pillow = import_optional("PIL.Image", "tfxio-lite[image]")
        if isinstance(example_data, np.ndarray):
            return self._saved(pillow.fromarray(self._pixels(example_data)))
        if self._dtype == np.float32:
            raise DataError("a float32 image must be given as an array.")
        if isinstance(example_data, pillow.Image):
            self._require_size(example_data)
            return self._saved(example_data)
        data = _file_bytes(example_data)
        try:
            with pillow.open(io.BytesIO(data)) as image:  # This reads only the header.
                self._require_size(image)
                return data if self._decodes(image, data) else self._saved(image)
        except (OSError, pillow.DecompressionBombError) as error:
            raise DataError(f"{example_data!r:.80} is no image that can be read: {error}") from None

    def decode_example(self, tfexample_data: Any) -> Any:
        import tensorflow as tf

        if self._dtype == np.float32:
            pixels = tf.bitcast(tf.io.decode_png(tfexample_data, 4), tf.float32)[..., None]
        else:
            channels = self.shape[-1] if self.shape[-1] in (1, 3, 4) else 0  # 0 is as stored.
            pixels = tf.io.decode_image(
                tfexample_data, channels, self.tf_dtype, expand_animations=False
            )
        return tf.ensure_shape(pixels, self.shape)

    def _pixels(self, array: np.ndarray) -> np.ndarray:
        """Return the array in the form that Pillow takes."""
        fits = array.ndim == 3 and array.shape[-1] in _CHANNELS[self._format] and array.size
        if not fits or not self._fits(array.shape) or array.dtype != self._dtype:
            raise DataError(
                f"it is {array.dtype} of shape {array.shape}, but the image is {self._dtype} of "
                f"shape {self.shape}."
            )
        if self._dtype == np.float32:  # Its four bytes pose as RGBA, which keeps every bit.
            return np.ascontiguousarray(array).view(np.uint8)
        if array.shape[-1] == 1:
            return np.ascontiguousarray(array[..., 0])
        if self._dtype == np.uint16:
            raise DataError("Pillow writes uint16 with one channel only. Yield a PNG's bytes.")
        return array

    def _fits(self, shape: tuple[int, ...]) -> bool:
        return all(size in (None, found) for size, found in zip(self.shape, shape, strict=False))

    def _require_size(self, image: Any) -> None:
        if not self._fits((image.height, image.width)):
            raise DataError(
                f"it is {image.height} high and {image.width} wide, but the shape is {self.shape}."
            )

    def _decodes(self, image: Any, data: bytes) -> bool:
        """Return whether TensorFlow gives this file's true pixels, in the declared channels."""
        channels = self.shape[-1]
        if image.format == "PNG":
            return image.mode in self._modes("png") or (image.mode == "I" and channels != 2)
        # Pillow calls a JPEG with several pictures MPO.
        is_jpeg = image.format in ("JPEG", "MPO")
        if is_jpeg and channels == 1:
            return image.mode in ("L", "RGB")
        # TensorFlow takes a BMP's palette numbers for shades of grey.
        is_full_bmp = image.format == "BMP" and data[_BMP_DEPTH] == b"\x18\0"
        return channels in (None, 3) and (is_jpeg or is_full_bmp or image.format == "GIF")

    def _modes(self, kind: str) -> tuple[str, ...]:
        """Return Pillow's modes that may be stored. Others are converted to the first."""
        if kind == "jpeg":
            return ("RGB", "L")
        return _PNG_MODES_WITH_ALPHA.get(self.shape[-1], _PNG_MODES)

    def _narrowed(self, image: Any) -> Any:
        """Pillow would clip samples of more than 8 bits without a word."""
        samples = np.asarray(image)
        with np.errstate(invalid="ignore"):
            narrowed = samples.astype(self._dtype)
        if not np.array_equal(narrowed, samples):
            raise DataError(
                f"its pixels (Pillow's mode {image.mode}) cannot be held exactly as {self._dtype}. "
                "Scale them, or declare another dtype and yield an array."
            )
        return import_optional("PIL.Image", "tfxio-lite[image]").fromarray(narrowed)

    def _saved(self, image: Any) -> bytes:
        modes = self._modes(self._format)
        if image.mode not in modes and image.mode.startswith(("I", "F")):
            image = self._narrowed(image)
        if image.mode not in modes:
            image = image.convert(modes[0])
        file = io.BytesIO()
        image.save(file, self._format, quality=_JPEG_QUALITY)
        return file.getvalue()


def _file_bytes(file: Any) -> bytes:
    if isinstance(file, (bytes, bytearray)):
        return bytes(file)
    if isinstance(file, (str, os.PathLike)):
        return resolve(file).read_bytes()
    if hasattr(file, "read"):
        return file.read()
    raise DataError(f"{file!r:.60} is no array, Pillow image, path, file or bytes.")
