"""Versioned dataset builders with TFDS's interface: `from tfxio_lite import datasets as tfds`.

Each split is an ordinary dataset folder. Building does not load TensorFlow.
"""

from tfxio_lite.datasets import core, decode, download, errors, features, testing
from tfxio_lite.datasets.download import GenerateMode
from tfxio_lite.datasets.loading import builder, builder_cls, builder_from_directory, load
from tfxio_lite.datasets.progress import disable_progress_bar, enable_progress_bar
from tfxio_lite.datasets.read.config import ReadConfig
from tfxio_lite.datasets.read.numpy_views import as_numpy
from tfxio_lite.datasets.registry import list_builders
from tfxio_lite.prepared.split_expressions import Split, even_splits

__all__ = [
    "GenerateMode",
    "ReadConfig",
    "Split",
    "as_numpy",
    "builder",
    "builder_cls",
    "builder_from_directory",
    "core",
    "decode",
    "disable_progress_bar",
    "download",
    "enable_progress_bar",
    "errors",
    "even_splits",
    "features",
    "list_builders",
    "load",
    "testing",
]
