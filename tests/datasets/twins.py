"""One builder's source, run under TFDS and under us."""

import itertools

import numpy as np

from tfxio_lite import datasets as ours

_numbers = itertools.count()


def built(tfds, folder, features, examples, file_format=None, **info):
    """`features` takes the module `tfds.features`, and `examples` gives the rows of `train`."""

    class Twin(tfds.core.GeneratorBasedBuilder):
        name = f"twin{next(_numbers)}"
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            declared = tfds.features.FeaturesDict(features(tfds.features))
            return tfds.core.DatasetInfo(builder=self, features=declared, **info)

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield from enumerate(examples())

    builder = Twin(
        data_dir=str(folder / ("ours" if tfds is ours else "theirs")), file_format=file_format
    )
    builder.download_and_prepare()
    return builder


def described(value):
    """Return every dtype, shape and value in a tree of tensors, arrays and nested datasets."""
    if isinstance(value, dict):
        return {key: described(item) for key, item in value.items()}
    if hasattr(value, "to_list"):
        return "ragged", value.dtype.name, value.to_list()
    value = value.numpy() if hasattr(value, "numpy") else value
    if isinstance(value, (np.ndarray, np.generic, bytes, int, float)):
        array = np.asarray(value, object if isinstance(value, bytes) else None)
        return array.dtype.name, array.shape, array.tolist()
    return [described(item) for item in value]
