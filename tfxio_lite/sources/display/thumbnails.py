"""Small pictures of the images in a cell. Each is encoded anew, so no stored bytes reach a page."""

import base64
import io
import itertools
import re
from collections.abc import Iterator

import numpy as np

from tfxio_lite.conversion.rows import unbatch
from tfxio_lite.errors import Error
from tfxio_lite.features.image import pillow
from tfxio_lite.features.pixels import ImageDecoder
from tfxio_lite.tensors.values import RaggedArray

_SIDE = 96
_MOST_IN_A_CELL = 3
# Bytes are told by how they start, since a TFRecord does not say which features are images.
_IMAGE_FILE = re.compile(
    rb"(?s)\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*|P[1-6]\s+[\d#]"
    rb"|....ftypavi[fs]|....jP  "
)
# Unless it is marked as pixels, a smaller array is more likely something else.
_LEAST_SIDE = 8


def thumbnails(cell: object, holds_pixels: bool = False) -> list[str]:
    """Return an `<img>` for each of a cell's first images. Without Pillow, there are none."""
    try:
        return [_tag(pixels) for pixels in _images(cell, holds_pixels)]
    except Error:  # The cell is then shown as any other value is.
        return []


def _images(cell: object, holds_pixels: bool) -> Iterator[np.ndarray]:
    if isinstance(cell, bytes) and _IMAGE_FILE.match(cell):
        yield ImageDecoder(dtype="uint8")(cell)
    elif isinstance(cell, RaggedArray) and holds_pixels and len(cell.shape) == 3:
        height, area = len(cell.row_splits) - 1, int(cell.row_splits[-1])
        if area and not area % height and not cell.flat_values.size % area:
            yield from _images(cell.flat_values.reshape(height, area // height, -1), holds_pixels)
    elif isinstance(cell, RaggedArray):
        yield from _first_images(unbatch(cell), holds_pixels)
    elif isinstance(cell, np.ndarray) and _is_pixels(cell, holds_pixels):
        yield cell
    elif isinstance(cell, np.ndarray) and (cell.dtype == object or cell.ndim > 3):
        yield from _first_images([*np.atleast_1d(cell)[:_MOST_IN_A_CELL]], holds_pixels)
    elif isinstance(cell, list):
        yield from _first_images(cell, holds_pixels)


def _first_images(items: list[object], holds_pixels: bool) -> Iterator[np.ndarray]:
    found = (pixels for item in items[:_MOST_IN_A_CELL] for pixels in _images(item, holds_pixels))
    return itertools.islice(found, _MOST_IN_A_CELL)


def _is_pixels(array: np.ndarray, holds_pixels: bool) -> bool:
    if array.ndim != 3 or not array.size or array.shape[2] > 4 or array.dtype.kind not in "uf":
        return False
    is_usual = array.dtype == np.uint8 and array.shape[2] != 2
    return holds_pixels or (is_usual and min(array.shape[:2]) >= _LEAST_SIDE)


def _tag(pixels: np.ndarray) -> str:
    height, width, channels = pixels.shape
    if pixels.dtype != np.uint8:  # Wider samples seldom fill their range.
        finite = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
        black, white = min(finite.min(), 0), max(finite.max(), 1)
        pixels = ((finite - black) * 255 / (white - black)).astype(np.uint8)
    uri = small_png(pixels[..., 0] if channels == 1 else pixels, _SIDE)
    shape = f"{height} x {width} x {channels}"
    return f'<img src="{uri}" alt="{shape}" title="{shape}">'


def small_png(pixels: np.ndarray, side: int) -> str:
    """Return a `data:` URI of 8-bit pixels, shrunk to fit a square."""
    image = pillow().fromarray(pixels)
    image.thumbnail((side, side))
    image.save(file := io.BytesIO(), "png")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
