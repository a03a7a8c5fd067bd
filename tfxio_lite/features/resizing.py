"""Pixels at another size. They are those of Pillow's `resize`, whoever does the work."""

import numpy as np

from tfxio_lite.features.image import pillow
from tfxio_lite.kernels import resize as kernels
from tfxio_lite.kernels.declaring import worth_compiling

Size = tuple[int, int]


def resized(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Return (height, width, channels) pixels at this size, by an antialiased bilinear filter."""
    if pixels.shape[:2] == size:
        return pixels
    if pixels.dtype != np.uint8:
        planes = [_by_pillow(plane.astype(np.float32), size) for plane in np.moveaxis(pixels, 2, 0)]
        blended = np.dstack(planes)
        return blended if pixels.dtype == np.float32 else blended.round().astype(pixels.dtype)
    channels = pixels.shape[2]
    if channels in (2, 4):  # Pillow weighs colours by their alpha, so that hidden ones stay so.
        return np.asarray(pillow().fromarray(pixels).resize(size[::-1], pillow().BILINEAR))
    if worth_compiling(pixels.nbytes):
        return _by_kernels(pixels, size)
    return np.atleast_3d(_by_pillow(pixels[..., 0] if channels == 1 else pixels, size))


def resized_mask(classes: np.ndarray, size: Size) -> np.ndarray:
    """Return the nearest pixel to each new one, since a blend of two classes is neither."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(classes.shape, size, strict=False)
    )
    return classes[rows[:, None], columns]


def centre_of(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Return the largest part about the centre that has the proportions of this size."""
    height, width = pixels.shape[:2]
    kept_height = min(height, max(round(width * size[0] / size[1]), 1))
    kept_width = min(width, max(round(height * size[1] / size[0]), 1))
    top, left = (height - kept_height) // 2, (width - kept_width) // 2
    return pixels[top : top + kept_height, left : left + kept_width]


def _by_pillow(pixels: np.ndarray, size: Size) -> np.ndarray:
    """The width comes first, as in the kernels. Pillow's own order depends on the shape."""
    image, bilinear = pillow().fromarray(pixels), pillow().BILINEAR
    return np.asarray(image.resize((size[1], image.height), bilinear).resize(size[::-1], bilinear))


def _by_kernels(pixels: np.ndarray, size: Size) -> np.ndarray:
    (height, width, channels), (new_height, new_width) = pixels.shape, size
    column = kernels.STRIP_ROWS * channels
    narrowed = np.empty(height * new_width * channels, np.uint8)
    target = np.empty(new_height * new_width * channels, np.uint8)
    strips, sums = np.empty((width + new_width) * column, np.uint8), np.empty(column, np.int32)
    if not (
        kernels.resize_width(pixels.ravel(), width, channels, narrowed, new_width, strips, sums)
        and kernels.resize_height(narrowed, target, np.empty(new_width * channels, np.int32))
    ):
        raise ValueError(f"Pixels of shape {pixels.shape} cannot be resized to {size}.")
    return target.reshape(new_height, new_width, channels)
