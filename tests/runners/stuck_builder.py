"""A builder whose workers say that they have begun, and never finish."""

import os
import time

import apache_beam as beam
import numpy as np

from tfxio_lite import datasets


def work(number):
    os.write(1, b"working\n")
    while True:
        time.sleep(0.05)


class Stuck(datasets.core.GeneratorBasedBuilder):
    VERSION = datasets.core.Version("1.0.0")

    def _info(self):
        features = datasets.features.FeaturesDict({"id": np.int64})
        return self.dataset_info_from_configs(features=features)

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        return beam.Create([0]) | beam.Map(work)
