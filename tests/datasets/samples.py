"""Small builders, and ways to read them back."""

from pathlib import Path

import numpy as np

import tfxio_lite as tl
from tfxio_lite import datasets as tfds

TRAIN_ORDER = [6, 16, 19, 12, 14, 18, 5, 13, 15, 4, 10, 17, 0, 8, 3, 1, 9, 7, 11, 2]
REBUILD = {"download_mode": tfds.GenerateMode.REUSE_CACHE_IF_EXISTS}


class Numbers(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES = {"1.0.0": "First."}
    SUPPORTED_VERSIONS = [
        "2.0.0",
        "0.0.9",
        "0.0.8",
        tfds.core.Version("0.0.7", tfds_version_to_prepare="v1.0.0"),
    ]

    def _info(self):
        return tfds.core.DatasetInfo(
            builder=self,
            description="Some numbers.",
            features=tfds.features.FeaturesDict({"x": np.int64}),
            supervised_keys=("x", "x"),
            homepage="https://example.test",
            citation="@misc{numbers}",
            license="CC0",
        )

    def _split_generators(self, dl_manager):
        return [
            tfds.core.SplitGenerator(name=tfds.Split.TRAIN, gen_kwargs={"numbers": range(20)}),
            tfds.core.SplitGenerator(name=tfds.Split.TEST, gen_kwargs={"numbers": range(20, 30)}),
        ]

    def _generate_examples(self, numbers):
        for number in numbers:
            yield number, {"x": number}


class StepConfig(tfds.core.BuilderConfig):
    def __init__(self, *, step, **kwargs):
        super().__init__(**kwargs)
        self.step = step


class SteppedNumbers(Numbers):
    BUILDER_CONFIGS = [
        StepConfig(name="plus1", version="0.0.1", description="Adds one.", step=1),
        StepConfig(name="plus2", version="0.0.2", supported_versions=["0.0.1"], step=2),
    ]

    def _generate_examples(self, numbers):
        for number in numbers:
            yield number, {"x": number + self.builder_config.step}


class Given(tfds.core.GeneratorBasedBuilder, skip_registration=True):
    """Its splits are whatever it is given, or what that returns for the `dl_manager`."""

    VERSION = "1.0.0"

    def __init__(self, splits, features=None, info=None, **kwargs):
        super().__init__(**kwargs)
        self._splits, self._features, self._more = splits, features, info or {}

    def _info(self):
        features = {"x": np.int64} if self._features is None else self._features
        return tfds.core.DatasetInfo(builder=self, features=features, **self._more)

    def _split_generators(self, dl_manager):
        return self._splits(dl_manager) if callable(self._splits) else self._splits

    def _generate_examples(self):
        return []


def numbered(numbers):
    return [(number, {"x": number}) for number in numbers]


def prepared(builder, **config):
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(**config))
    return builder


def built(folder, features, examples, **info):
    """Return a builder whose `train` holds these examples, in this order."""
    splits = {"train": enumerate(examples)}
    return prepared(Given(splits, features, {"disable_shuffling": True, **info}, data_dir=folder))


def stored(builder, split="train"):
    """Return the feature `x`, without TensorFlow."""
    loader = tl.Loader(builder.as_source(split), 4096, framework="numpy")
    return [x for batch in loader for x in batch["x"].tolist()]


def xs(dataset):
    return [int(example["x"]) for example in tfds.as_numpy(dataset)]


def plain(value):
    """Return tensors as nested lists."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if hasattr(value, "to_list"):
        return value.to_list()
    return np.asarray(value, object if isinstance(value, bytes) else None).tolist()


def files_in(folder):
    return sorted(str(p.relative_to(folder)) for p in Path(folder).rglob("*") if p.is_file())


def is_tidy(builder):
    """Whether the version's folder holds the dataset and nothing else."""
    expected = ["dataset_info.json"]
    for name, split in builder.info.splits.items():
        expected += [f"{name}/{file}" for file in (*split.filenames, "_manifest.json")]
    top = {path.name for path in builder.data_path.iterdir()}
    is_plain = top == {"dataset_info.json", *builder.info.splits}
    return is_plain and files_in(builder.data_dir) == sorted(expected)
