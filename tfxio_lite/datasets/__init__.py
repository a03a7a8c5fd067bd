"""Versioned dataset builders with TFDS's interface: `from tfxio_lite import datasets as tfds`.

Each split is an ordinary dataset folder. Building does not load TensorFlow.
"""

from tfxio_lite.datasets import absent, core, decode, download, errors, features, testing, typing
from tfxio_lite.datasets.download import GenerateMode
from tfxio_lite.datasets.image_folder import ImageFolder
from tfxio_lite.datasets.loading import (
    builder,
    builder_cls,
    builder_from_directory,
    data_source,
    load,
)
from tfxio_lite.datasets.looking.frames import as_dataframe
from tfxio_lite.datasets.looking.pictures import show_examples
from tfxio_lite.datasets.looking.timing import benchmark
from tfxio_lite.datasets.progress import disable_progress_bar, enable_progress_bar
from tfxio_lite.datasets.read.config import ReadConfig
from tfxio_lite.datasets.read.numpy_views import as_numpy
from tfxio_lite.datasets.read.processes import split_for_jax_process
from tfxio_lite.datasets.registry import list_builders
from tfxio_lite.prepared.split_expressions import Split, even_splits

__all__ = [
    "GenerateMode",
    "ImageFolder",
    "ReadConfig",
    "Split",
    "as_dataframe",
    "as_numpy",
    "benchmark",
    "builder",
    "builder_cls",
    "builder_from_directory",
    "core",
    "data_source",
    "decode",
    "disable_progress_bar",
    "download",
    "enable_progress_bar",
    "errors",
    "even_splits",
    "features",
    "list_builders",
    "load",
    "show_examples",
    "split_for_jax_process",
    "testing",
    "typing",
]

__getattr__ = absent.module_getattr("")
