"""One of two workers under MultiWorkerMirroredStrategy. It prints the rows of each dataset."""

import itertools
import json
import os
import sys

import tensorflow as tf

import tfxio_lite as tl
from tfxio_lite import datasets as tfds
from tfxio_lite.text import TextDataset


def main(folder, is_chief):
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    source = tl.open_dataset(f"{folder}/rows")
    builder = tfds.builder_from_directory(f"{folder}/given/1.0.0")

    def read(dataset, key="x", epochs=1, steps=None, looks=True):
        if (
            is_chief and looks
        ):  # A look at the data, which puts this worker an epoch ahead of the other.
            next(iter(dataset))
        distributed = strategy.experimental_distribute_dataset(dataset)
        return [rows(distributed, key, steps) for _ in range(epochs)]

    def rows(distributed, key, steps=None):
        batches = itertools.islice(distributed, steps)
        parts = (
            part for each in batches for part in strategy.experimental_local_results(each[key])
        )
        return [row for part in parts for row in part.numpy().tolist()]

    def default(**options):
        return source.Project(["x"]).TensorFlowDataset(tl.TensorFlowDatasetOptions(20, **options))

    def built(batch_size=None, **config):
        return builder.as_dataset(
            "train",
            batch_size=batch_size,
            shuffle_files=True,
            read_config=tfds.ReadConfig(**config),
        )

    loader = tl.Loader(source.Project(["x"]), 20, shuffle=True)
    result = {
        "default": read(default(num_epochs=1), epochs=2),
        "default again": read(default(num_epochs=1)),
        "endless": read(default(), steps=3),
        "not split": [rows(default(num_epochs=1), "x")],
        "loader": read(loader.as_tf_dataset()),
        "reshuffled loader": read(
            loader.as_tf_dataset(reshuffle_each_iteration=True), epochs=2, looks=False
        ),
        "seeded": read(default(num_epochs=1, shuffle_seed=1), epochs=2, looks=False),
        "text": read(TextDataset(source, label_key="x").get_batches(20, shuffle=True), "label"),
        "built batches": read(built(20)),
        "built examples": read(built().batch(20)),
        "built, shuffled once": read(built(20, shuffle_reshuffle_each_iteration=False), epochs=2),
    }
    print(json.dumps(result), flush=True)
    strategy.reduce("SUM", strategy.run(lambda: tf.constant(1)), None)  # Neither leaves first.
    os._exit(0)  # test_exit.py covers the slow, orderly way.


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2] == "0")
