"""Pixels to PNG or JPEG bytes with Pillow, and back with TensorFlow, with no sample changed."""

import dataclasses
import io
import re
import warnings
from types import ModuleType
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from tfxio_lite.errors import ArgumentError, DataError, import_optional, unknown_name
from tfxio_lite.features.wide_png import COLOUR_TYPES, encode_wide_png
from tfxio_lite.tensors.specs import Shape

if TYPE_CHECKING:
    import tensorflow as tf
    from PIL.Image import Image as PillowImage

_CHANNELS = {"png": (None, 1, 2, 3, 4), "jpeg": (None, 1, 3)}
_DTYPES = {"png": ("uint8", "uint16", "float32"), "jpeg": ("uint8",)}
_BMP_DEPTH = slice(28, 30)
_PNG_DEPTH, _PNG_COLOUR_TYPE = 24, 25
_TIFF_BITS_PER_SAMPLE = 258
_PNG_MODES = ("RGB", "1", "L", "LA", "P", "RGBA")
# By channels. TensorFlow leaves a palette's alpha unset, and cannot convert to two channels.
_PNG_MODES_WITH_ALPHA: dict[int | None, tuple[str, ...]] = {
    2: ("LA",),
    4: ("RGBA", "L", "LA", "RGB"),
}
_MODE_BY_CHANNELS = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_OPAQUE = 0xFFFF
_JPEG_QUALITY = 95


@dataclasses.dataclass(frozen=True)
class ImageCodec:
    """Both directions for the images of one column.

    Attributes:
        shape: (height, width, channels), with None for what varies.
        dtype: uint8, uint16 or, for arrays of one channel, float32.
        format: "png", or the lossy "jpeg", for images that must be encoded.
        use_colormap: with one channel, the image is a mask, whose classes are stored exactly.
    """

    shape: Shape
    dtype: np.dtype
    format: str = "png"
    use_colormap: bool = False

    def __post_init__(self) -> None:
        if self.format not in _CHANNELS:
            raise unknown_name("encoding_format", self.format, _CHANNELS)
        channels = (1,) if self.dtype == np.float32 else _CHANNELS[self.format]
        if len(self.shape) != 3 or self.shape[-1] not in channels:
            raise ArgumentError(
                f"This image's shape is (height, width, channels), with channels in {channels}, "
                f"not {self.shape}."
            )
        if self.dtype.name not in _DTYPES[self.format]:
            raise unknown_name(f"{self.format} dtype", self.dtype.name, _DTYPES[self.format])

    @property
    def _is_mask(self) -> bool:
        return self.use_colormap and self.shape[-1] == 1

    def encode_array(self, array: np.ndarray) -> bytes:
        pixels = self._pixels(array)
        if self.dtype == np.uint16:
            return encode_wide_png(array)
        return self._saved(pillow().fromarray(pixels))

    def encode_pillow(self, image: "PillowImage") -> bytes:
        return self._encoded(image, None)

    def encode_file(self, data: bytes, origin: object) -> bytes:
        """Keep a file that TensorFlow decodes truly, and encode others. Errors show `origin`."""
        try:
            with pillow().open(io.BytesIO(data)) as image:  # This reads only the header.
                if image.format != "MPO" and getattr(image, "is_animated", False):
                    warnings.warn(
                        f"A {image.format} file has several frames, and reads as its first. Yield "
                        "the frames to a Sequence(Image()), or yield the one that you mean.",
                        stacklevel=3,
                    )
                return self._encoded(image, data)
        except (OSError, pillow().DecompressionBombError) as error:
            raise DataError(f"{origin!r:.80} is no image that can be read: {error}") from None

    def decode(self, data: "tf.Tensor") -> "tf.Tensor":
        """Return the pixels of one stored image, with TensorFlow ops."""
        import tensorflow as tf

        if self.dtype == np.float32:
            pixels = tf.bitcast(tf.io.decode_png(data, 4), tf.float32)[..., None]
        else:
            channels = self.shape[-1] if self.shape[-1] in (1, 3, 4) else 0  # 0 is as stored.
            pixels = tf.io.decode_image(
                data, channels, tf.as_dtype(self.dtype), expand_animations=False
            )
        return tf.ensure_shape(pixels, self.shape)

    def _pixels(self, array: np.ndarray) -> np.ndarray:
        """Return the array in the form that Pillow takes."""
        fits = array.ndim == 3 and array.shape[-1] in _CHANNELS[self.format] and array.size
        if not fits or not self._fits(array.shape) or array.dtype != self.dtype:
            raise DataError(
                f"it is {array.dtype} of shape {array.shape}, but the image is {self.dtype} of "
                f"shape {self.shape}."
            )
        if self.dtype == np.float32:  # Its four bytes pose as RGBA, which keeps every bit.
            return np.ascontiguousarray(array).view(np.uint8)
        if array.shape[-1] == 1:
            return np.ascontiguousarray(array[..., 0])
        return array

    def _fits(self, shape: tuple[int, ...]) -> bool:
        return all(size in (None, found) for size, found in zip(self.shape, shape, strict=False))

    def _require_size(self, image: "PillowImage") -> None:
        if not self._fits((image.height, image.width)):
            raise DataError(
                f"it is {image.height} high and {image.width} wide, but the shape is {self.shape}."
            )

    def _encoded(self, image: "PillowImage", data: bytes | None) -> bytes:
        """Return what to store for a Pillow image. `data` is the file that it was opened from."""
        self._require_size(image)
        if self._is_mask and image.mode in ("P", "1"):
            return self._saved(pillow().fromarray(np.asarray(image).astype(np.uint8)))
        if image.mode == "P" and self.shape[-1] in (1, 2) and _shows_colours(image):
            warnings.warn(
                "An image with a palette of colours reads as their brightness. For a mask's "
                "classes, declare Image(shape=(height, width, 1), use_colormap=True). For the "
                "brightness, yield image.convert('L').",
                stacklevel=4,
            )
        kept = data if data is not None and self._decodes(image, data) else None
        if kept is None and loses_bits(image):
            raise DataError(
                "it has 16 bits in each of several channels, of which Pillow reads only 8. To "
                "keep them, declare uint16 and its channels, and yield a PNG file or an array. To "
                "lose them, yield image.convert('RGB')."
            )
        if self._is_mask and _has_colours(image):
            raise DataError(
                "it is a mask in colour with no palette, so nothing numbers its classes. Yield an "
                "array of the classes, or declare three channels."
            )
        return kept or self._saved(image)

    def _decodes(self, image: "PillowImage", data: bytes) -> bool:
        """Return whether TensorFlow gives this file's true pixels, in the declared channels."""
        channels = self.shape[-1]
        is_wide_png = image.format == "PNG" and data[_PNG_DEPTH] == 16
        if is_wide_png != (self.dtype == np.uint16):  # TensorFlow would scale the samples.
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

    def _narrowed(self, image: "PillowImage") -> np.ndarray:
        """Pillow would clip samples of more than 8 bits without a word."""
        samples = np.asarray(image)
        with np.errstate(invalid="ignore"):
            narrowed = samples.astype(self.dtype)
        if not np.array_equal(narrowed, samples):
            raise DataError(
                f"its pixels (Pillow's mode {image.mode}) cannot be held exactly as {self.dtype}. "
                "Scale them, or declare another dtype: uint16 for 16 bits, or float32 for an array."
            )
        return narrowed

    def _widened(self, image: "PillowImage") -> np.ndarray:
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

    def _saved(self, image: "PillowImage") -> bytes:
        if self.dtype == np.uint16:
            return encode_wide_png(self._widened(image))
        modes = self._modes(kind := "png" if self._is_mask else self.format)
        if image.mode.startswith(("I", "F")):
            image = pillow().fromarray(self._narrowed(image))
        if image.mode not in modes:
            image = image.convert(modes[0])
        file = io.BytesIO()
        image.save(file, kind, quality=_JPEG_QUALITY)
        return file.getvalue()


def _has_colours(image: "PillowImage") -> bool:
    return len(image.getbands()) > 2 and bool(np.ptp(np.asarray(image.convert("RGB")), -1).any())


def _shows_colours(image: "PillowImage") -> bool:
    """Return whether an image with a palette uses an entry that is no shade of grey."""
    used = [index for index, count in enumerate(image.histogram()) if count]
    palette = image.getpalette() or []
    return any(len(set(palette[3 * index : 3 * index + 3])) > 1 for index in used)


def loses_bits(image: "PillowImage") -> bool:
    """Return whether Pillow gives only 8 bits of this file's wider samples."""
    if image.mode.startswith(("I", "F")):
        return False
    if image.format == "TIFF" and hasattr(image, "tag_v2"):
        return np.max(image.tag_v2.get(_TIFF_BITS_PER_SAMPLE, 1)) > 8
    # Until it is loaded, an image lists how its file is to be decoded.
    return any(
        layout[-1] > 255
        if decoder.startswith("ppm") and isinstance(layout, tuple)
        else re.search(r";16[BLN]", str(layout))
        for decoder, _, _, layout in getattr(image, "tile", None) or ()
    )


def is_pillow_image(value: object) -> "TypeGuard[PillowImage]":
    return isinstance(value, pillow().Image)


def pillow() -> ModuleType:
    return import_optional("PIL.Image", "tfxio-lite[image]")
