"""What a builder's code uses, under TFDS's names."""

import importlib
from types import ModuleType, SimpleNamespace

from tfxio_lite.datasets import absent
from tfxio_lite.datasets.build.generating import SplitGenerator
from tfxio_lite.datasets.builders import BeamBasedBuilder, DatasetBuilder, GeneratorBasedBuilder
from tfxio_lite.datasets.configs import BuilderConfig
from tfxio_lite.datasets.download.paths import Path, as_path, gcs_path, tfds_path
from tfxio_lite.datasets.errors import DatasetNotFoundError
from tfxio_lite.datasets.info.dataset_info import DatasetInfo
from tfxio_lite.datasets.info.metadata import BeamMetadataDict, Metadata, MetadataDict
from tfxio_lite.datasets.info.splits import SplitDict, SplitInfo
from tfxio_lite.datasets.info.versions import BlockedVersions, Version
from tfxio_lite.datasets.looking.timing import BenchmarkResult
from tfxio_lite.prepared.split_expressions import ReadInstruction

__all__ = [
    "BeamBasedBuilder",
    "BeamMetadataDict",
    "BenchmarkResult",
    "BuilderConfig",
    "DatasetBuilder",
    "DatasetInfo",
    "DatasetNotFoundError",
    "GeneratorBasedBuilder",
    "Metadata",
    "MetadataDict",
    "Path",
    "ReadInstruction",
    "SplitDict",
    "SplitGenerator",
    "SplitInfo",
    "Version",
    "as_path",
    "gcs_path",
    "lazy_imports",
    "tfds_path",
    "utils",
]

__getattr__ = absent.module_getattr("core")


class _LazyImports:
    """`lazy_imports.apache_beam` is that module, and `lazy_imports.PIL_Image` is `PIL.Image`."""

    def __getattr__(self, name: str) -> ModuleType:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "matplotlib":  # Its users expect pyplot, which it does not import itself.
            importlib.import_module("matplotlib.pyplot")
        return importlib.import_module(name.replace("PIL_", "PIL."))


lazy_imports = _LazyImports()
# What builders take from TFDS's module of this name.
utils = SimpleNamespace(BlockedVersions=BlockedVersions, Version=Version)
