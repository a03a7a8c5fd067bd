"""The image codec on its own. `tests/datasets` tries it on every kind of file."""

import numpy as np
import pytest

from tfxio_lite.errors import DataError
from tfxio_lite.features.image import ImageCodec


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("uint16", 3), ("float32", 1)])
def test_pixels_come_back_exactly(dtype, channels):
    pixels = (np.random.default_rng(0).random((4, 5, channels)) * 255).astype(dtype)
    codec = ImageCodec((None, None, channels), np.dtype(dtype))
    decoded = codec.decode(codec.encode_array(pixels)).numpy()
    assert decoded.dtype == pixels.dtype
    np.testing.assert_array_equal(decoded, pixels)


def test_a_file_that_is_no_image_is_named():
    with pytest.raises(DataError, match="'cat.png' is no image"):
        ImageCodec((None, None, 3), np.dtype("uint8")).encode_file(b"meow", "cat.png")
