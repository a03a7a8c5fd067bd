import struct
import zlib

import numpy as np
import pytest

from tests.media_samples import noise, opened, pillow, saved
from tfxio_lite.errors import DataError, LimitError
from tfxio_lite.features import resizing
from tfxio_lite.features.pixels import ImageDecoder
from tfxio_lite.features.wide_png import encode_wide_png
from tfxio_lite.kernels.declaring import kernel_mode

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def assert_same(found, expected):
    np.testing.assert_array_equal(found, np.atleast_3d(expected), strict=True)


@pytest.mark.parametrize(
    ("format", "mode", "own"),
    [
        *(("jpeg", mode, own) for mode, own in [("L", "L"), ("RGB", "RGB"), ("CMYK", "RGB")]),
        *(("png", mode, mode) for mode in ("L", "LA", "RGB", "RGBA")),
        *(("png", "1", "L"), ("png", "P", "RGBA"), ("bmp", "P", "RGB"), ("gif", "RGB", "RGB")),
        *(("webp", "RGBA", "RGBA"), ("tiff", "CMYK", "RGB"), ("ppm", "L", "L")),
    ],
)
def test_every_mode_in_every_number_of_channels(format, mode, own):
    image = pillow().fromarray(noise(11, 18, 4 if "A" in own else 3))
    data = saved(image.convert(mode), format)
    whole = opened(data).convert(own)
    assert_same(ImageDecoder()(data), whole)
    for channels, wanted in enumerate(["L", "LA", "RGB", "RGBA"], 1):
        assert_same(ImageDecoder(channels=channels)(data), whole.convert(wanted))
        small = whole.convert(wanted).resize((7, 5), pillow().BILINEAR)
        difference = ImageDecoder((5, 7), channels)(data) - np.atleast_3d(small).astype(int)
        assert np.abs(difference).max() <= 1  # Pillow may change the height first.


@pytest.mark.parametrize("format", ["jpeg", "png", "webp", "tiff"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(format, orientation):
    exif = pillow().Exif()
    from PIL import ImageOps

    exif[0x0112] = orientation
    data = saved(noise(5, 8), format, exif=exif)
    pixels = ImageDecoder()(data)
    assert pixels.shape == ((8, 5, 3) if orientation in (5, 6, 7, 8) else (5, 8, 3))
    if format == "tiff":  # The oldest Pillow would turn it twice.
        data = saved(noise(5, 8), "png", exif=exif)
    assert_same(pixels, ImageOps.exif_transpose(opened(data)))


@pytest.mark.parametrize("channels", [1, 3])
def test_the_kernels_give_pillows_numbers(channels):
    pillow()
    rng = np.random.default_rng(0)
    for height, width, *size in [(1, 1, 3, 2), (9, 2, 1, 1), *rng.integers(1, 150, (25, 4))]:
        pixels = np.atleast_3d(noise(height, width, channels))[::-1]
        with kernel_mode("never"):
            expected = resizing.resized(pixels, tuple(size))
        with kernel_mode("checked"):
            assert_same(resizing.resized(pixels, tuple(size)), expected)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_16_bits_are_kept_or_scaled_only_when_asked(channels):
    pillow()
    pixels = np.atleast_3d(noise(4, 6, channels, dtype=np.uint16))
    data = encode_wide_png(pixels)
    with pytest.raises(DataError, match="more than 8 bits.*uint16"):
        ImageDecoder()(data)
    assert_same(ImageDecoder(dtype="uint16")(data), pixels)
    assert_same(ImageDecoder(dtype=np.uint8)(data), (pixels >> 8).astype(np.uint8))
    assert_same(ImageDecoder(dtype="float32")(data), pixels / np.float32(65535))
    flat = encode_wide_png(np.full_like(pixels, 40_000))
    for wanted in 1, 3:
        small = ImageDecoder((2, 2), wanted, "uint16")(flat)
        assert_same(small, np.full((2, 2, wanted), 40_000, np.uint16))


def test_white_stays_white_in_each_dtype():
    data = saved(np.uint8([[0, 255]]))
    assert ImageDecoder(dtype="uint16")(data).ravel().tolist() == [0, 65535]
    assert ImageDecoder(dtype="float32")(data).ravel().tolist() == [0, 1]


def test_a_mask_keeps_its_classes():
    mask = pillow().fromarray(np.uint8([[0, 3], [2, 1]]))
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])
    classes = ImageDecoder((2, 4), mask=True)(saved(mask))
    assert classes[..., 0].tolist() == [[0, 0, 3, 3], [2, 2, 1, 1]]
    with pytest.raises(DataError, match="a mask has one channel"):
        ImageDecoder(mask=True)(saved(noise(2, 2)))


def test_crop_keeps_the_centre():
    pixels = noise(4, 10)
    assert_same(ImageDecoder((4, 4), crop=True)(saved(pixels)), pixels[:, 3:7])


@pytest.mark.parametrize("channels", [1, 3])
def test_damage_is_loud(channels):
    jpeg, png = saved(noise(64, 64), "jpeg"), saved(noise(64, 64))
    cut = jpeg[: len(jpeg) // 2]
    for data in b"", b"GIF89a", b"%!PS-Adobe-3.0", cut, cut + b"\xff\xd9", png[: len(png) // 2]:
        with pytest.raises(DataError, match="cannot be decoded"):
            ImageDecoder(channels=channels)(data)


def test_stray_bytes_in_a_sound_jpeg_do_no_harm():
    data = saved(noise(16, 16), "jpeg")
    for odd in data.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1), data + b"trailer":
        assert_same(ImageDecoder()(odd), opened(data))


@pytest.mark.parametrize("side", [9_000, 10_000, 60_000])
@pytest.mark.filterwarnings("ignore:Image size")
def test_a_huge_image_is_refused_by_its_header(side):
    data = saved(noise(1, 1))
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(LimitError, match="max_pixels"):
        ImageDecoder()(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


def test_the_limit_can_be_set():
    assert ImageDecoder(max_pixels=6)(saved(noise(2, 3))).shape == (2, 3, 3)
    with pytest.raises(LimitError, match="2 by 3 pixels is past the limit of 5"):
        ImageDecoder(max_pixels=5)(saved(noise(2, 3)))
