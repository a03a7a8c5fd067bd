"""Take the Chicago taxi CSV through TensorFlow Transform to shards, and train a Keras model.

    pip install '.[beam]' tensorflow-transform
    python converters/taxi_transform.py taxi/data.csv data/taxi

The file is the taxi test data of TensorFlow Extended. The model tells whether a rider tips more
than a fifth of the fare. The output folder gets `train` and `valid`, and `transform`, the graph
that gives new trips the same preparation.
"""

import argparse
import tempfile
from pathlib import Path

import apache_beam as beam
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

import tfxio_lite as tl

NUMBERS = ["fare", "trip_miles", "trip_seconds"]
WORDS = ["payment_type", "company"]
VOCABULARY_SIZE = 100
# With a default for its empty cells, each column is a dense tensor.
DEFAULTS = {**dict.fromkeys([*NUMBERS, "tips"], 0), **dict.fromkeys(WORDS, "")}
BATCH_SIZE = 128


def preprocess(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    outputs = {name: tft.scale_to_z_score(tf.cast(inputs[name], tf.float32)) for name in NUMBERS}
    for name in WORDS:
        outputs[name] = tft.compute_and_apply_vocabulary(
            inputs[name], top_k=VOCABULARY_SIZE, num_oov_buckets=1, vocab_filename=name
        )
    tips, fare = (tf.cast(inputs[name], tf.float32) for name in ("tips", "fare"))
    return {**outputs, "big_tipper": tf.cast(tips > fare / 5, tf.int64)}


def prepare(csv: str, output: Path) -> None:
    """Means and vocabularies come from the training rows alone."""
    trips = tl.open_dataset(csv, columns=list(DEFAULTS), defaults=DEFAULTS)
    train, valid = trips.split({"train": 0.8, "valid": 0.2}).values()
    with (
        tempfile.TemporaryDirectory() as scratch,
        tft_beam.Context(temp_dir=scratch),
        beam.Pipeline(FnApiRunner()) as pipeline,
    ):
        raw = pipeline | "ReadTrain" >> train.BeamSource(), train.TensorAdapterConfig()
        analyze = tft_beam.AnalyzeAndTransformDataset(preprocess, output_record_batches=True)
        transformed, transform_fn = raw | analyze
        _ = transformed | "WriteTrain" >> tl.beam.WriteDataset(output / "train")

        raw = pipeline | "ReadValid" >> valid.BeamSource(), valid.TensorAdapterConfig()
        transformed = (raw, transform_fn) | tft_beam.TransformDataset(output_record_batches=True)
        _ = transformed | "WriteValid" >> tl.beam.WriteDataset(output / "valid")
        _ = transform_fn | tft_beam.WriteTransformFn(str(output / "transform"))


def build_model() -> tf.keras.Model:
    layers = tf.keras.layers
    inputs = {name: tf.keras.Input([], name=name) for name in NUMBERS}
    inputs |= {name: tf.keras.Input([], dtype="int64", name=name) for name in WORDS}
    parts = [layers.Reshape([1])(inputs[name]) for name in NUMBERS]
    parts += [layers.Embedding(VOCABULARY_SIZE + 1, 4)(inputs[name]) for name in WORDS]
    hidden = layers.Dense(32, "relu")(layers.Concatenate()(parts))
    model = tf.keras.Model(inputs, layers.Dense(1, "sigmoid")(hidden))
    model.compile(tf.keras.optimizers.Adam(0.01), "binary_crossentropy", metrics=["accuracy"])
    return model


def train_model(output: Path, epochs: int) -> float:
    """Return the accuracy on the held-out trips."""
    shuffled = tl.Loader(tl.open_dataset(output / "train"), BATCH_SIZE, shuffle=True)
    held_out = tl.Loader(tl.open_dataset(output / "valid"), BATCH_SIZE)
    log = build_model().fit(
        shuffled.as_tf_dataset(label_key="big_tipper"),
        validation_data=held_out.as_tf_dataset(label_key="big_tipper"),
        epochs=epochs,
        shuffle=False,  # The loader does that, anew in each epoch.
        verbose=2,
    )
    return log.history["val_accuracy"][-1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("csv")
    parser.add_argument("output", type=Path, help="a new folder")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()
    prepare(arguments.csv, arguments.output)
    print(f"Accuracy on held-out trips: {train_model(arguments.output, arguments.epochs):.3f}")
