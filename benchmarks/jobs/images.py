"""`images`: a folder of JPEGs to NumPy batches of 224 by 224, beside Hugging Face and tf.data.

Every side uses all cores. tf.data keeps its defaults, which do less work than the others': a faster
and rougher DCT, and a resize without antialiasing. So its pixels are only held to be close.
"""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import datasets
import numpy as np
import tensorflow as tf
from PIL import Image

import tfxio_lite as tl
from benchmarks.contest import Contest, Side, drain, seconds_of
from benchmarks.values import WrongValuesError
from tfxio_lite.typing import Batch

USUAL_FILES = 2048
BATCH_SIZE = 64
_SIZE = (224, 224)
_CLASSES = 8
# Widths and heights that are common in ImageNet.
_SHAPES = [(500, 375), (500, 333), (375, 500), (640, 480)]
# Files repeat these pictures, which are slow to make. No side notices that.
_PICTURES = 32


def contests(files: int, scratch: Path) -> Iterator[tuple[float, Contest]]:
    """Yield a contest with each peer, and the ratio that it must reach."""
    folder, jpegs = scratch / "images", [_jpeg(seed) for seed in range(_PICTURES)]
    labels = np.arange(files) * _CLASSES // files
    paths = [folder / f"class-{label}" / f"{row:07}.jpg" for row, label in enumerate(labels)]
    for row, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(jpegs[row % _PICTURES])
    expected = np.stack([_resized(Image.open(io.BytesIO(data))) for data in jpegs]).astype(np.int16)

    def side(name: str, epoch: Callable[[], Iterable[Batch]], is_exact: bool = True) -> Side:
        def check() -> None:
            done = 0
            for batch in epoch():
                rows = done + np.arange(len(batch["label"]))
                errors = np.abs(batch["image"] - expected[rows % _PICTURES])
                # Two unrelated pictures differ by over 30 on average.
                is_close = errors.max() <= 1 if is_exact else errors.mean((1, 2, 3)).max() < 8
                if not is_close or not np.array_equal(batch["label"], labels[rows]):
                    raise WrongValuesError(f"the batch at row {done} has other pixels or labels")
                done += len(rows)
            if done != files:
                raise WrongValuesError(f"it gave {done} of {files} images")

        return Side(name, lambda: seconds_of(lambda: drain(epoch())), check)

    source = tl.open_dataset(folder, decode={"image": {"size": _SIZE, "channels": 3}})
    ours = side("tfxio_lite", lambda: tl.Loader(source, BATCH_SIZE, framework="numpy"))
    yield 1.5, Contest([ours], [side("Hugging Face", _hugging_face(folder, scratch))])
    yield 1.0, Contest([ours], [side("tf.data", _tf_data(paths, labels), is_exact=False)])


def _jpeg(seed: int) -> bytes:
    """Return noise with less contrast at finer scales, which compresses as a photograph does."""
    rng, (width, height) = np.random.default_rng(seed), _SHAPES[seed % len(_SHAPES)]
    pixels = np.zeros((height, width, 3))
    for scale, weight in (64, 0.55), (16, 0.2), (4, 0.13), (1, 0.12):
        noise = rng.integers(0, 256, (height // scale, width // scale, 3), np.uint8)
        pixels += weight * np.asarray(Image.fromarray(noise).resize((width, height)))
    Image.fromarray(pixels.astype(np.uint8)).save(file := io.BytesIO(), "jpeg", quality=90)
    return file.getvalue()


def _resized(image: Image.Image) -> np.ndarray:
    rgb = image if image.mode == "RGB" else image.convert("RGB")
    return np.asarray(rgb.resize(_SIZE, Image.Resampling.BILINEAR))


def _hugging_face(folder: Path, scratch: Path) -> Callable[[], Iterator[Batch]]:
    def transform(batch: Batch) -> Batch:
        images = np.stack([_resized(image) for image in batch["image"]])
        return {"image": images, "label": np.array(batch["label"])}

    cache = str(scratch / "images-cache")
    loaded = datasets.load_dataset("imagefolder", data_dir=str(folder), cache_dir=cache)
    dataset = loaded["train"].with_transform(transform)
    batches = [slice(start, start + BATCH_SIZE) for start in range(0, len(dataset), BATCH_SIZE)]

    def epoch() -> Iterator[Batch]:
        # Pillow releases the GIL, so threads use all cores without copying between processes.
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            yield from threads.map(dataset.__getitem__, batches)

    return epoch


def _tf_data(paths: list[Path], labels: np.ndarray) -> Callable[[], Iterable[Batch]]:
    def decode(path: tf.Tensor, label: tf.Tensor) -> Batch:
        pixels = tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), 3), _SIZE)
        return {"image": tf.cast(pixels, tf.uint8), "label": label}

    dataset = tf.data.Dataset.from_tensor_slices(([*map(str, paths)], labels))
    dataset = dataset.map(decode, tf.data.AUTOTUNE).batch(BATCH_SIZE).prefetch(tf.data.AUTOTUNE)
    return dataset.as_numpy_iterator
