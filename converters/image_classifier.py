"""Train a small Keras classifier on a folder of images, with random crops and flips.

    python converters/image_classifier.py data/shapes

The folder holds `train/<class>/*.jpg` and `val/<class>/*.jpg`, in any sizes and formats. If it does
not exist, made-up pictures are written there first. This needs `tfxio-lite[image]`.
"""

import argparse
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

import tfxio_lite as tl
from tfxio_lite.typing import Batch

# Images are decoded a little larger than the model's input, to leave room for a crop.
DECODED_SIDE, SIDE = 36, 32
BATCH_SIZE = 32


def write_made_up_pictures(folder: Path) -> None:
    """Each class is a pattern, in any colour and size, under noise."""
    rng = np.random.default_rng(0)
    for split, count in ("train", 100), ("val", 30):
        for name in "checks", "columns", "rows":
            (folder / split / name).mkdir(parents=True)
            for number in range(count):
                y, x = np.indices(rng.integers(48, 80, 2)) // rng.integers(5, 9) % 2
                pattern = {"checks": x ^ y, "columns": x, "rows": y}[name][..., None]
                pixels = pattern * rng.integers(90, 200, 3) + rng.integers(0, 50, (*x.shape, 3))
                image = Image.fromarray(pixels.astype(np.uint8))
                image.save(folder / split / name / f"{number}.jpg")


def augment(batch: Batch, rng: np.random.Generator) -> Batch:
    """Crop each image at a random place, and mirror half of them."""
    images, count = batch["image"], len(batch["image"])
    tops, lefts = rng.integers(0, DECODED_SIDE - SIDE + 1, (2, count))
    every_crop = np.lib.stride_tricks.sliding_window_view(images, (SIDE, SIDE, 3), (1, 2, 3))
    crops = every_crop[np.arange(count), tops, lefts, 0]
    mirrored = rng.random(count) < 0.5
    crops[mirrored] = crops[mirrored, :, ::-1]
    return {**batch, "image": crops}


def crop_centre(batch: Batch, rng: np.random.Generator) -> Batch:
    edge = (DECODED_SIDE - SIDE) // 2
    return {**batch, "image": batch["image"][:, edge : edge + SIDE, edge : edge + SIDE]}


def build_model(classes: int) -> tf.keras.Model:
    layers = tf.keras.layers
    image = tf.keras.Input([SIDE, SIDE, 3], name="image")
    hidden = layers.Rescaling(1 / 127.5, -1)(image)
    for filters in 16, 32:
        hidden = layers.Conv2D(filters, 3, strides=2, activation="relu")(hidden)
    scores = layers.Dense(classes, "softmax")(layers.GlobalAveragePooling2D()(hidden))
    model = tf.keras.Model({"image": image}, scores)
    optimizer = tf.keras.optimizers.Adam(0.01)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def train(folder: str, epochs: int = 8) -> float:
    """Return the accuracy on the validation split."""
    decode = {"image": {"size": (DECODED_SIDE, DECODED_SIDE), "channels": 3, "crop": True}}
    training = tl.open_dataset(folder, split="train", decode=decode)
    validation = tl.open_dataset(folder, split="validation", decode=decode)
    shuffled = tl.Loader(training, BATCH_SIZE, shuffle=True, transform=augment)
    held_out = tl.Loader(validation, BATCH_SIZE, transform=crop_centre)
    log = build_model(len(training.class_names["label"])).fit(
        shuffled.as_tf_dataset(label_key="label"),
        validation_data=held_out.as_tf_dataset(label_key="label"),
        epochs=epochs,
        shuffle=False,  # The loader does that, anew in each epoch.
        verbose=2,
    )
    return log.history["val_accuracy"][-1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--epochs", type=int, default=8)
    arguments = parser.parse_args()
    if not Path(arguments.folder).exists():
        write_made_up_pictures(Path(arguments.folder))
    print(f"Accuracy on held-out images: {train(arguments.folder, arguments.epochs):.3f}")
