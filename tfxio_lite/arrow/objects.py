"""Everyday Python objects, as the simpler values that columns and tensors are made of."""

import dataclasses
import datetime
import decimal
import enum
import functools
import operator
import os
import sys
import uuid
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, cast

import numpy as np

from tfxio_lite.errors import SpecMismatchError

if TYPE_CHECKING:
    from PIL import Image

# Arrow has a type for each of these, which says what a tensor of counts, digits or bytes cannot.
TYPED_SCALARS = (
    *(datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64),
    *(decimal.Decimal, uuid.UUID),
)
# Pillow's modes whose channels are not grey, red, green, blue and alpha.
_USUAL_MODE = {
    **dict.fromkeys(["CMYK", "YCbCr", "HSV", "LAB", "RGBX"], "RGB"),
    **{"1": "L", "La": "LA", "RGBa": "RGBA"},
}


def simpler(value: object) -> object:
    """Return an enum's value, a path's text, a dataclass's fields or an image's pixels.

    pandas' marks for a missing value give None. Anything else is returned as it is.
    """
    simplify = _simplifier(cast(Hashable, type(value)))
    return value if simplify is None else simpler(simplify(value))


def is_image(value: object) -> bool:
    return _is_image_class(type(value))


def is_scipy_matrix(value: object) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(value))


def _is_image_class(cls: type) -> bool:
    return "PIL.Image" in sys.modules and issubclass(cls, sys.modules["PIL.Image"].Image)


@functools.lru_cache(maxsize=256)
def _simplifier(cls: type) -> Callable[..., object] | None:
    if issubclass(cls, enum.Enum):
        return operator.attrgetter("value")
    if issubclass(cls, os.PathLike):
        return _path_text
    if _is_image_class(cls):
        return _pixels
    if cls.__module__.startswith("pandas") and cls.__name__ in ("NAType", "NaTType"):
        return lambda _: None
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
        is_tensor = hasattr(cls, "__array__") or not {"row_splits", "dense_shape"}.isdisjoint(names)
        return None if is_tensor else lambda value: {name: getattr(value, name) for name in names}
    return None


def _path_text(path: os.PathLike[str]) -> str | bytes:
    # The paths of cloud libraries download their file when they are asked for `__fspath__`.
    return str(path) if hasattr(path, "parent") else os.fspath(path)


def _pixels(image: "Image.Image") -> np.ndarray:
    """Return [height, width, channels], upright, as decoding the image's file does."""
    from PIL import ImageOps

    if image.mode in ("P", "PA"):
        raise SpecMismatchError(
            "an image has a palette, so its pixels may be colours or classes. Give "
            "`image.convert('RGB')` for its colours, or `np.asarray(image)` for its indices."
        )
    try:
        upright = ImageOps.exif_transpose(image)
        if mode := _USUAL_MODE.get(upright.mode):
            upright = upright.convert(mode)
        pixels = np.asarray(upright)
    except (OSError, ValueError) as error:  # Pillow reads a file only now.
        name = getattr(image, "filename", "") or "an image"
        raise SpecMismatchError(f"{name} cannot be decoded ({error}). Leave it out.") from None
    return np.atleast_3d(pixels.astype(pixels.dtype.newbyteorder("="), copy=False))
