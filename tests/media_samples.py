"""Small images and sounds, and folders of them."""

import io

import numpy as np
import pytest


def pillow():
    pytest.importorskip("simplejpeg")
    return pytest.importorskip("PIL.Image")


def noise(height, width, channels=3, seed=0, dtype=np.uint8):
    shape = (height, width, channels) if channels > 1 else (height, width)
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, shape, dtype, True)


def saved(image, format="png", **options):
    image = pillow().fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def opened(data):
    return pillow().open(io.BytesIO(data))


def wav(samples, rate=8000, format="wav", subtype=None):
    pytest.importorskip("soundfile").write(
        file := io.BytesIO(), samples, rate, subtype, None, format
    )
    return file.getvalue()


def lay_out(root, files):
    """Write files by path. Given just paths, each file holds its own path, and is no real image."""
    for path in files:
        data = files[path] if isinstance(files, dict) and files[path] is not None else path
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(data.encode() if isinstance(data, str) else data)
    return root
