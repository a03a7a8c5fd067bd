"""Images: PNG or JPEG bytes on disk, pixels for the model."""

import io
import os
import re
import warnings
from typing import Any

import numpy as np

from tfxio_lite.datasets.features.connector import FeatureConnector, TensorInfo
from tfxio_lite.datasets.features.tensors import Doc
from tfxio_lite.datasets.features.wide_png import COLOUR_TYPES, encode_wide_png
from tfxio_lite.errors import ArgumentError, DataError, import_optional, unknown_name
from tfxio_lite.storage.filesystems import resolve

_CHANNELS = {"png": (None, 1, 2, 3, 4), "jpeg": (None, 1, 3)}
_DTYPES = {"png": ("uint8", "uint16", "float32"), "jpeg": ("uint8",)}
_BMP_DEPTH = slice(28, 30)
_PNG_DEPTH, _PNG_COLOUR_TYPE = 24, 25
_TIFF_BITS_PER_SAMPLE = 258
_PNG_MODES = ("RGB", "1", "L", "LA", "P", "RGBA")
# By channels. TensorFlow leaves a palette's alpha unset, and cannot convert to two channels.
_PNG_MODES_WITH_ALPHA = {2: ("LA",), 4: ("RGBA", "L", "LA", "RGB")}
_MODE_BY_CHANNELS = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_OPAQUE = 0xFFFF
_JPEG_QUALITY = 95


class Image(FeatureConnector):
    """An array, a Pillow image, or an image file as a path, a file object or bytes.

    A file that TensorFlow can decode is stored as it is. `decode.SkipDecoding()` reads the bytes.
    Samples keep their numbers between 8 and 16 bits, and one that does not fit is an error.

    Args:
        shape: (height, width, channels), with None for what varies. By default (None, None, 3).
        dtype: uint8, uint16 or, for arrays of one channel, float32.
        encoding_format: "png", or the lossy "jpeg", for images that must be encoded.
        use_colormap: the image is a mask of classes. With one channel, an image that has a
            palette then reads as the palette's indices, not as the brightness of its colours.
        doc: a description.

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
            pixels = self._pixels(example_data)
            if self._dtype == np.uint16:
                return encode_wide_png(example_data)
            return self._saved(pillow.fromarray(pixels))
        if self._dtype == np.float32:
            raise DataError("a float32 image must be given as an array.")
        if isinstance(example_data, pillow.Image):
            return self._encoded(example_data, None)
        data = _file_bytes(example_data)
        try:
            with pillow.open(io.BytesIO(data)) as image:  # This reads only the header.
                if image.format != "MPO" and getattr(image, "is_animated", False):
                    warnings.warn(
                        f"A {image.format} file has several frames, and reads as its first. Yield "
                        "the frames to a Sequence(Image()), or yield the one that you mean.",
                        stacklevel=2,
                    )
                return self._encoded(image, data)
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
        return array

    def _fits(self, shape: tuple[int, ...]) -> bool:
        return all(size in (None, found) for size, found in zip(self.shape, shape, strict=False))

    def _require_size(self, image: Any) -> None:
        if not self._fits((image.height, image.width)):
            raise DataError(
                f"it is {image.height} high and {image.width} wide, but the shape is {self.shape}."
            )

    def _encoded(self, image: Any, data: bytes | None) -> bytes:
        """Return what to store for a Pillow image. `data` is the file that it was opened from."""
        self._require_size(image)
        if image.mode == "P" and self.shape[-1] == 1 and self.use_colormap:
            indices = import_optional("PIL.Image", "tfxio-lite[image]").fromarray(np.asarray(image))
            return self._saved(indices, "png")
        if image.mode == "P" and self.shape[-1] in (1, 2) and _shows_colours(image):
            warnings.warn(
                "An image with a palette of colours reads as their brightness. For a mask's "
                "classes, declare Image(shape=(height, width, 1), use_colormap=True). For the "
                "brightness, yield image.convert('L').",
                stacklevel=3,
            )
        if data is not None and self._decodes(image, data):
            return data
        if _loses_bits(image):
            raise DataError(
                "it has 16 bits in each of several channels, of which Pillow reads only 8. To "
                "keep them, declare uint16 and its channels, and yield a PNG file or an array. To "
                "lose them, yield image.convert('RGB')."
            )
        return self._saved(image)

    def _decodes(self, image: Any, data: bytes) -> bool:
        """Return whether TensorFlow gives this file's true pixels, in the declared channels."""
        channels = self.shape[-1]
        is_wide_png = image.format == "PNG" and data[_PNG_DEPTH] == 16
        if is_wide_png != (self._dtype == np.uint16):  # TensorFlow would scale the samples.
            return False
        if is_wide_png:
            return channels != 2 or data[_PNG_COLOUR_TYPE] == COLOUR_TYPES[2]
        if image.format == "PNG":
            return image.mode in self._modes("png")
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

    def _narrowed(self, image: Any) -> np.ndarray:
        """Pillow would clip samples of more than 8 bits without a word."""
        samples = np.asarray(image)
        with np.errstate(invalid="ignore"):
            narrowed = samples.astype(self._dtype)
        if not np.array_equal(narrowed, samples):
            raise DataError(
                f"its pixels (Pillow's mode {image.mode}) cannot be held exactly as {self._dtype}. "
                "Scale them, or declare another dtype: uint16 for 16 bits, or float32 for an array."
            )
        return narrowed

    def _widened(self, image: Any) -> np.ndarray:
        """Return uint16 pixels with the image's own numbers, in channels that decode rightly."""
        channels = self.shape[-1]
        if image.mode.startswith(("I", "F")):
            pixels = self._narrowed(image)[..., None]
        else:
            has_alpha = image.mode.endswith(("A", "a")) or "transparency" in image.info
            own = (1 if image.mode in ("1", "L", "LA") else 3) + has_alpha
            wanted = channels - (channels in (2, 4) and not has_alpha) if channels else own
            pixels = np.atleast_3d(np.asarray(image.convert(_MODE_BY_CHANNELS[wanted]), np.uint16))
        if channels == 2 and pixels.shape[-1] == 1:  # TensorFlow adds alpha only to make four.
            return np.dstack([pixels, np.full_like(pixels, _OPAQUE)])
        return pixels

    def _saved(self, image: Any, kind: str | None = None) -> bytes:
        if self._dtype == np.uint16:
            return encode_wide_png(self._widened(image))
        modes = self._modes(kind := kind or self._format)
        if image.mode.startswith(("I", "F")):
            pillow = import_optional("PIL.Image", "tfxio-lite[image]")
            image = pillow.fromarray(self._narrowed(image))
        if image.mode not in modes:
            image = image.convert(modes[0])
        file = io.BytesIO()
        image.save(file, kind, quality=_JPEG_QUALITY)
        return file.getvalue()


def _shows_colours(image: Any) -> bool:
    """Return whether an image with a palette uses an entry that is no shade of grey."""
    used = [index for _, index in image.getcolors()]
    palette = image.getpalette() or []
    return any(len(set(palette[3 * index : 3 * index + 3])) > 1 for index in used)


def _loses_bits(image: Any) -> bool:
    """Return whether Pillow gives only 8 bits of this file's wider samples."""
    if image.mode.startswith(("I", "F")):
        return False
    if image.format == "TIFF":
        return np.max(image.tag_v2.get(_TIFF_BITS_PER_SAMPLE, 1)) > 8
    # Until it is loaded, an image lists how its file is to be decoded.
    return any(
        layout[-1] > 255
        if decoder.startswith("ppm") and isinstance(layout, tuple)
        else re.search(r";16[BLN]", str(layout))
        for decoder, _, _, layout in getattr(image, "tile", None) or ()
    )


def _file_bytes(file: Any) -> bytes:
    if isinstance(file, (bytes, bytearray)):
        return bytes(file)
    if isinstance(file, (str, os.PathLike)):
        return resolve(file).read_bytes()
    if hasattr(file, "read"):
        return file.read()
    raise DataError(f"{file!r:.60} is no array, Pillow image, path, file or bytes.")
