"""TFDS's names that are not here, each with what to use in its place."""

from collections.abc import Callable
from typing import NoReturn

_BUILDER = "a GeneratorBasedBuilder of your own"
_FOLDER = "open_dataset(folder), or builder_from_directory(folder)"
# By the module that has them in TFDS.
_INSTEAD = {
    "": {
        "beam": "builder.as_source(split).BeamSource()",
        "builder_from_directories": "tl.concat_sources of each builder_from_directory's as_source",
        "dataset_builders": _BUILDER,
        "dataset_collection": "load, for each dataset",
        "list_dataset_collections": "list_builders",
        "deprecated": "tfxio_lite.text",
        "display_progress_bar": "enable_progress_bar and disable_progress_bar",
        "folder_dataset": f"ImageFolder, or {_FOLDER}",
        "TranslateFolder": f"{_BUILDER}, with features.Translation",
        "is_dataset_on_gcs": "builder(name, mirror=...).info.initialized",
        "show_statistics": "info.splits[name].statistics, or the command tfxio-lite stats",
        "transform": "builder.as_source(split).map or .filter",
        "visualization": "show_examples and as_dataframe",
        "__version__": "tfxio_lite.__version__",
    },
    "core": {
        "add_data_dir": "data_dir= and mirror=",
        "add_dataset_builder_provider": "an import of the module that defines the builder",
        "DatasetBuilderProvider": "an import of the module that defines the builder",
        "DatasetCollectionLoader": "load, for each dataset",
        "DatasetIdentity": "DatasetInfo(builder=self)",
        "ExampleWriter": "tl.write_examples",
        "SequentialWriter": "tl.write_examples(mode='append')",
        "ShardedFileTemplate": "info.splits[name].filepaths",
        "Experiment": "a Version of its own for each variant",
        "FileFormat": "nothing: leave out file_format=, since builds write Parquet",
        "Permissions": "the umask, or the store's own rules",
    },
    "features": {
        "DocArg": "str | Documentation | None",
        "LabeledImage": "Image(shape=(None, None, 1), use_colormap=True)",
    },
    "decode": {"DeserializeMethod": "decoders=SkipDecoding(), or builder.as_source"},
    "download": {"add_checksums_dir": "a checksums.tsv beside the builder's code"},
    "testing": {"DatasetBuilderTestCase": "mock_data, or a build into a temporary data_dir"},
}


def module_getattr(module: str) -> Callable[[str], NoReturn]:
    """Return the `__getattr__` of one of our modules, by its name below `datasets`."""

    def refuse(name: str) -> NoReturn:
        raise _error(".".join(filter(None, ["tfds", module, name])), _INSTEAD[module].get(name))

    return refuse


class AbsentAttribute:
    """Stands in a class for an attribute that TFDS's class of that name has."""

    def __init__(self, instead: str) -> None:
        self._instead = instead

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = f"{owner.__name__}.{name}"

    def __get__(self, instance: object, owner: type) -> "AbsentAttribute":
        if instance is None:
            return self
        raise _error(self._name, self._instead)


def _error(name: str, instead: str | None) -> AttributeError:
    advice = f"Use {instead}." if instead else "The manual's 'Coming from TFDS' lists what is."
    return AttributeError(f"{name} is not in tfxio_lite.datasets. {advice}")
