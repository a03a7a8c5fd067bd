"""Train a small Keras recommender, and validate it on users whom it has never seen.

    python converters/keras_recommender.py data/clicks

Each row is one item that was shown: `user`, `item`, the `history` of items that the user liked
before, and whether it was `clicked`. Items count from 1, since 0 is padding. If the folder does not
exist, made-up rows are written there first.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfxio_lite as tl
from tfxio_lite.typing import Batch

ITEMS, GENRES = 40, 4
HISTORY_LENGTH = 10
BATCH_SIZE = 128


def made_up_rows(users: int = 300, rows_each: int = 20) -> Iterator[dict[str, object]]:
    """Each user likes one genre, and an item's genre is its number's remainder."""
    rng, items = np.random.default_rng(0), np.arange(1, ITEMS + 1)
    for user in range(users):
        liked = items[items % GENRES == user % GENRES]
        history = rng.choice(liked, 3).tolist()
        for item in rng.choice(items, rows_each).tolist():
            clicked = item in liked
            yield {"user": user, "item": item, "history": history, "clicked": int(clicked)}
            history = [*history, item] if clicked else history


def weigh_clicks(batch: Batch, rng: np.random.Generator) -> Batch:
    """Clicks are rare, so each counts for more."""
    return {**batch, "weight": np.where(batch["clicked"], GENRES - 1, 1).astype(np.float32)}


def build_model() -> tf.keras.Model:
    """The score is the dot product of the item's vector and the mean of the history's."""
    layers = tf.keras.layers
    item = tf.keras.Input([], dtype="int64", name="item")
    history = tf.keras.Input([HISTORY_LENGTH], dtype="int64", name="history")
    taste = layers.GlobalAveragePooling1D()(layers.Embedding(ITEMS + 1, 8, mask_zero=True)(history))
    score = layers.Dot(axes=1)([taste, layers.Embedding(ITEMS + 1, 8)(item)])
    model = tf.keras.Model({"item": item, "history": history}, layers.Activation("sigmoid")(score))
    model.compile(tf.keras.optimizers.Adam(0.03), "binary_crossentropy", metrics=["accuracy"])
    return model


def train(folder: str, epochs: int = 3) -> float:
    """Return the accuracy on the held-out users."""
    # A user's rows share a history, so a split by row would leak it into validation.
    parts = tl.open_dataset(folder).split({"train": 0.8, "valid": 0.2}, by="user")
    training, validation = (parts[name].Project(["item", "history", "clicked"]) for name in parts)
    pad = {"history": tl.Pad(HISTORY_LENGTH, overflow="truncate", keep="last")}
    shuffled = tl.Loader(training, BATCH_SIZE, shuffle=True, pad=pad, transform=weigh_clicks)
    held_out = tl.Loader(validation, BATCH_SIZE, pad=pad)
    log = build_model().fit(
        shuffled.as_tf_dataset(label_key="clicked", weight_key="weight"),
        validation_data=held_out.as_tf_dataset(label_key="clicked"),
        epochs=epochs,
        shuffle=False,  # The loader does that, anew in each epoch.
        verbose=2,
    )
    return log.history["val_accuracy"][-1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()
    if not Path(arguments.folder).exists():
        tl.write_examples(arguments.folder, made_up_rows())
    print(f"Accuracy on unseen users: {train(arguments.folder, arguments.epochs):.3f}")
