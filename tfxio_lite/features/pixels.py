"""Image files to pixels, for `decode=`. Each library that works on them releases the GIL."""

import dataclasses
import functools
import io
import re
import struct
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from tfxio_lite.errors import (
    ArgumentError,
    DataError,
    Error,
    LimitError,
    import_optional,
    unknown_name,
    whole_number,
)
from tfxio_lite.features.image import loses_bits, pillow
from tfxio_lite.features.resizing import Size, centre_of, resized, resized_mask
from tfxio_lite.limits import MAX_IMAGE_PIXELS

if TYPE_CHECKING:
    from PIL.Image import Image as PillowImage

# Pillow knows more, but some of those, such as PostScript, are programs that it would run.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "JPEG2000", "AVIF")
_DTYPES = ("uint8", "uint16", "float32")
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_ORIENTATION_TAG = 0x0112
# By EXIF orientation: whether to swap the axes, then the steps along the rows and the columns.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
# After these, libjpeg makes up the pixels that it lacks, and Pillow does not pass that on.
_LOST_PIXELS = re.compile(r"premature end|bad (huffman|arithmetic) code|instead of RST", re.I)
_EXIF_OR_XMP, _START_OF_SCAN = 0xE1, 0xDA
# By a JPEG's colours and the wanted channels: where libjpeg converts them just as Pillow would.
_DIRECT_SPACES: dict[tuple[str, int | None], str] = {
    ("YCbCr", None): "RGB",
    ("YCbCr", 3): "RGB",
    ("Gray", None): "GRAY",
    ("Gray", 1): "GRAY",
    ("Gray", 3): "RGB",
}
_LUMA = np.array([0.299, 0.587, 0.114])
# What Pillow's readers raise for a damaged file.
_DAMAGED = (OSError, SyntaxError, ValueError, EOFError, IndexError, TypeError, struct.error)


@dataclasses.dataclass(frozen=True)
class ImageDecoder:
    """The settings of one column of images. docs/reference/media.md explains each."""

    size: Size | None = None
    channels: int | None = None
    dtype: str | None = None
    crop: bool = False
    mask: bool = False
    ragged: bool = False
    max_pixels: int = MAX_IMAGE_PIXELS

    def __post_init__(self) -> None:
        set_field = functools.partial(object.__setattr__, self)
        set_field("max_pixels", whole_number("max_pixels", self.max_pixels))
        if self.size is not None:
            if not isinstance(self.size, tuple | list) or len(self.size) != 2:
                raise ArgumentError(f"size must be (height, width), not {self.size!r:.60}.")
            height, width = (whole_number("A size", side) for side in self.size)
            self._require_few_pixels(height, width)
            set_field("size", (height, width))
        elif self.crop:
            raise ArgumentError("crop cuts an image to the proportions of size. Give size too.")
        if self.channels is not None or self.mask:
            channels = whole_number("channels", 1 if self.channels is None else self.channels)
            if channels > (1 if self.mask else 4):
                raise ArgumentError(f"channels must be 1 to 4, and 1 for a mask, not {channels}.")
            set_field("channels", channels)
        if self.dtype is not None:
            name = getattr(self.dtype, "__name__", getattr(self.dtype, "name", self.dtype))
            if name not in _DTYPES:
                raise unknown_name("dtype for images", name, _DTYPES)
            set_field("dtype", name)

    @property
    def shape(self) -> tuple[int | None, int | None, int | None]:
        height, width = self.size or (None, None)
        return height, width, self.channels

    @property
    def element(self) -> np.dtype:
        return np.dtype(self.dtype or "uint8")

    def __call__(self, data: bytes) -> np.ndarray:
        """Return a file's first picture, upright, as (height, width, channels)."""
        pixels = self._upright(data)
        if self.size is not None:
            pixels = centre_of(pixels, self.size) if self.crop else pixels
            pixels = self._resized(pixels, self.size)
        return self._in_dtype(pixels)

    def _resized(self, pixels: np.ndarray, size: Size) -> np.ndarray:
        return (resized_mask if self.mask else resized)(pixels, size)

    def _upright(self, data: bytes) -> np.ndarray:
        if (pixels := self._plain_jpeg(data)) is not None:
            return pixels
        too_large = (pillow().DecompressionBombError, pillow().DecompressionBombWarning)
        try:
            with open_image(data) as image:
                self._require_few_pixels(image.height, image.width)
                if image.format == "TIFF":  # Pillow turns this format itself, as it loads it.
                    image.load()
                    return np.atleast_3d(self._stored_pixels(image, data))
                pixels = np.atleast_3d(self._stored_pixels(image, data))
                turn = self._turn(image)
        except Error:
            raise
        except too_large as error:
            raise LimitError(
                f"the image is too large to decode. {error} Shrink it, or raise both max_pixels "
                "and PIL.Image.MAX_IMAGE_PIXELS."
            ) from None
        except _DAMAGED as error:
            raise _unreadable(error, data) from None
        if turn is None:
            return pixels
        swaps, down, across = turn
        return (pixels.swapaxes(0, 1) if swaps else pixels)[::down, ::across]

    def _turn(self, image: "PillowImage") -> tuple[bool, int, int] | None:
        return _TURNS.get(image.getexif().get(_ORIENTATION_TAG, 1))

    def _plain_jpeg(self, data: bytes) -> np.ndarray | None:
        """Decode the usual file without Pillow, which holds the GIL while it reads a header."""
        if self.mask or not data.startswith(b"\xff\xd8") or _may_be_turned(data):
            return None
        try:
            height, width, space, _ = _simplejpeg().decode_jpeg_header(data)
            wanted = _DIRECT_SPACES.get((space, self.channels))
            if wanted is None or height * width > self.max_pixels:
                return None
            return _simplejpeg().decode_jpeg(data, wanted)
        except (ValueError, KeyError):  # The usual way finds out what is wrong, if anything is.
            return None

    def _require_few_pixels(self, height: int, width: int) -> None:
        if height * width > self.max_pixels:
            raise LimitError(
                f"an image of {height:,} by {width:,} pixels is past the limit of "
                f"{self.max_pixels:,}. Shrink it, or raise max_pixels in decode=."
            )

    def _stored_pixels(self, image: "PillowImage", data: bytes) -> np.ndarray:
        """Return the wanted channels, with as many bits as the file has."""
        if self.mask:
            if len(image.getbands()) > 1:
                raise DataError(f"it is {image.mode}, but a mask has one channel or a palette.")
            return np.asarray(image).astype(np.uint8) if image.mode == "1" else np.asarray(image)
        if image.mode.startswith(("I", "F")) or loses_bits(image):
            return _with_channels(self._wide_pixels(image, data), self.channels)
        mode = _MODES[self.channels or _own_channels(image)]
        if image.format in ("JPEG", "MPO") and (pixels := _by_turbo(image, data, mode)) is not None:
            return pixels
        if "transparency" in image.info:  # Pillow warns if a palette's is dropped in one step.
            image = image.convert("RGBA")
        return np.asarray(image if image.mode == mode else image.convert(mode))

    def _wide_pixels(self, image: "PillowImage", data: bytes) -> np.ndarray:
        if self.dtype is None:
            raise DataError(
                "it has more than 8 bits a sample. In decode=, keep them with the dtype 'uint16' "
                "or 'float32', or scale them down with 'uint8'."
            )
        if image.mode == "F":
            if self.dtype != "float32":
                raise DataError("its samples are floats. Decode it with the dtype 'float32'.")
            return np.atleast_3d(np.asarray(image))
        if image.mode.startswith("I"):
            return _exactly(np.atleast_3d(np.asarray(image)), np.dtype(np.uint16))
        if self.dtype == "uint8":  # Pillow gives the high bytes.
            return np.asarray(image.convert(_MODES[_own_channels(image)]))
        if image.format != "PNG":
            raise DataError("16 bits of colour are kept only from PNG. Use the dtype 'uint8'.")
        import tensorflow as tf

        image.load()  # It reports damage in plain words.
        return tf.io.decode_png(data, dtype=tf.uint16).numpy()

    def _in_dtype(self, pixels: np.ndarray) -> np.ndarray:
        """Black stays 0, and white is the dtype's largest number, or 1 among floats."""
        if pixels.dtype == self.element:
            return pixels
        if self.mask:
            return _exactly(pixels, self.element)
        if self.element == np.float32:
            return pixels / np.float32(_white(pixels))
        if self.element == np.uint16:
            return pixels * np.uint16(0x0101)
        return (pixels >> 8).astype(np.uint8)


class UnturnedDecoder(ImageDecoder):
    """For builders' images, which keep the orientation that they are stored in, as in TFDS."""

    def _turn(self, image: "PillowImage") -> None:
        return None


class UnblendedDecoder(ImageDecoder):
    """For images that are declared to hold classes. A number between two would be a third class."""

    def _resized(self, pixels: np.ndarray, size: Size) -> np.ndarray:
        return resized_mask(pixels, size)


class PackedFloatDecoder(ImageDecoder):
    """For TFDS's float images, in which a sample's four bytes pose as a PNG's RGBA."""

    def _plain_jpeg(self, data: bytes) -> None:
        return None

    def _stored_pixels(self, image: "PillowImage", data: bytes) -> np.ndarray:
        if image.mode != "RGBA" or self.dtype != "float32":
            raise DataError("it is declared as float32, and can be decoded only as that.")
        return _with_channels(np.asarray(image).view(np.float32), self.channels)


def open_image(data: bytes) -> "PillowImage":
    """Read an image's header, and none of its pixels."""
    return pillow().open(io.BytesIO(data), formats=_known_formats())


@functools.cache
def _known_formats() -> list[str]:
    pillow().init()
    return [name for name in _FORMATS if name in pillow().OPEN]


def _may_be_turned(jpeg: bytes) -> bool:
    """Return whether a JPEG has EXIF or XMP. Each segment is 0xFF, a marker, a length, a body."""
    start = 2
    while jpeg[start : start + 1] == b"\xff" and start + 4 <= len(jpeg):
        marker = jpeg[start + 1]
        if marker in (_EXIF_OR_XMP, _START_OF_SCAN):
            return marker == _EXIF_OR_XMP
        start += 2 + int.from_bytes(jpeg[start + 2 : start + 4], "big")
    return True


def _simplejpeg() -> ModuleType:
    return import_optional("simplejpeg", "tfxio-lite[image]")


def _by_turbo(image: "PillowImage", data: bytes, mode: str) -> np.ndarray | None:
    """Return the pixels that Pillow would give, with two copies fewer, or None to leave it that."""
    space = {"L": "GRAY", "RGB": "RGB"}.get(mode)
    is_direct = space is not None and image.mode in (mode, "L")
    try:
        # Where Pillow is to convert the colours, this only looks for damage, at the least size.
        least = 0 if is_direct else 1
        own = "CMYK" if image.mode == "CMYK" else "GRAY"
        pixels = _simplejpeg().decode_jpeg(data, space if is_direct else own, min_height=least)
    except ValueError as error:
        if _LOST_PIXELS.search(str(error)):
            raise
        return None  # Such as stray bytes between its parts, which many sound files have.
    return pixels if is_direct else None


def _own_channels(image: "PillowImage") -> int:
    has_alpha = image.mode in ("LA", "La", "PA", "RGBA", "RGBa") or "transparency" in image.info
    return (1 if image.mode in ("1", "L", "LA", "La") else 3) + has_alpha


def _with_channels(pixels: np.ndarray, channels: int | None) -> np.ndarray:
    """Convert between grey, colour and alpha as Pillow does, which cannot for wide samples."""
    own = pixels.shape[2]
    if channels is None or channels == own:
        return pixels
    colour = pixels[..., : 1 if own < 3 else 3]
    if channels > 2 > colour.shape[2]:
        colour = colour.repeat(3, axis=2)
    elif channels < 3 <= own:
        colour = (colour @ _LUMA).round().astype(pixels.dtype)[..., None]
    if channels % 2:
        return colour
    alpha = np.full_like(colour[..., :1], _white(pixels)) if own % 2 else pixels[..., -1:]
    return np.dstack([colour, alpha])


def _white(pixels: np.ndarray) -> int:
    return 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max


def _exactly(pixels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        converted = pixels.astype(dtype)
    if not np.array_equal(converted, pixels):
        raise DataError(
            f"its samples run from {pixels.min()} to {pixels.max()}, and {dtype} cannot hold them. "
            "To keep such numbers as they are, decode with mask=True and the dtype 'float32'."
        )
    return converted


def _unreadable(error: Exception, data: bytes) -> DataError:
    if not data:
        cause = "it is empty"
    elif data.startswith(b"version https://git-lfs"):
        return DataError("it is a Git LFS pointer, not the image. Run `git lfs pull`.")
    elif isinstance(error, pillow().UnidentifiedImageError):
        cause = f"it starts with {data[:12]!r}, and is none of {', '.join(_known_formats())}"
    else:
        cause = str(error).rstrip(".")
    return DataError(f"the image cannot be decoded: {cause}. Replace it, or leave it out.")
