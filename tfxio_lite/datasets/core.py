"""What a builder's code uses, under TFDS's names."""

import importlib
from pathlib import Path
from types import ModuleType

from tfxio_lite.datasets.build.generating import SplitGenerator
from tfxio_lite.datasets.builders import DatasetBuilder, GeneratorBasedBuilder
from tfxio_lite.datasets.configs import BuilderConfig
from tfxio_lite.datasets.errors import DatasetNotFoundError
from tfxio_lite.datasets.info.dataset_info import DatasetInfo
from tfxio_lite.datasets.info.metadata import Metadata, MetadataDict
from tfxio_lite.datasets.info.splits import SplitDict, SplitInfo
from tfxio_lite.datasets.info.versions import Version
from tfxio_lite.prepared.split_expressions import ReadInstruction

__all__ = [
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
    "lazy_imports",
]


class _LazyImports:
    """`lazy_imports.apache_beam` is that module, and `lazy_imports.PIL_Image` is `PIL.Image`."""

    def __getattr__(self, name: str) -> ModuleType:
        if name.startswith("_"):
            raise AttributeError(name)
        return importlib.import_module(name.replace("PIL_", "PIL."))


lazy_imports = _LazyImports()
