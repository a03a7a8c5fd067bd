"""Builders that give the same examples from a generator and from Beam. Workers import this."""

import apache_beam as beam
import numpy as np

from tfxio_lite import datasets as tfds


def example(key):
    return key, {"x": key, "label": "ab"[key % 2], "tokens": [key] * (key % 4)}


class Anywhere(tfds.core.GeneratorBasedBuilder, skip_registration=True):
    VERSION = "1.0.0"

    def __init__(self, splits, uses_beam=True, is_ordered=False, **kwargs):
        super().__init__(**kwargs)
        self._splits, self._uses_beam, self._is_ordered = splits, uses_beam, is_ordered

    def _info(self):
        features = {
            "x": np.int64,
            "label": tfds.features.ClassLabel(names=["a", "b"]),
            "tokens": tfds.features.Sequence(np.int32),
        }
        return tfds.core.DatasetInfo(
            builder=self, features=features, disable_shuffling=self._is_ordered
        )

    def _split_generators(self, dl_manager):
        return {name: self._generate_examples(parts) for name, parts in self._splits.items()}

    def _generate_examples(self, parts):
        if not self._uses_beam:
            return (pair for part in parts for pair in self._read(part))
        return beam.Create(parts) | beam.FlatMap(self._read)

    def _read(self, part):
        return map(example, range(*part))


class SharedPipeline(Anywhere, skip_registration=True):
    def _split_generators(self, dl_manager, pipeline):
        pairs = pipeline | beam.Create(range(20)) | beam.Map(example)
        return {"train": pairs, "local": map(example, range(3))}
