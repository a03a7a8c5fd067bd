"""The classes that define a dataset."""

import abc
import functools
import inspect
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

from tfxio_lite.datasets import registry, testing
from tfxio_lite.datasets.build import settings
from tfxio_lite.datasets.build.mirrors import resolve_roots
from tfxio_lite.datasets.build.preparing import prepare
from tfxio_lite.datasets.configs import BuilderConfig, VersionLike, configs_by_name, pick_config
from tfxio_lite.datasets.decode import Decoders
from tfxio_lite.datasets.download.checksums import UrlInfo, read_checksums
from tfxio_lite.datasets.download.config import DownloadConfig
from tfxio_lite.datasets.download.manager import DownloadManager
from tfxio_lite.datasets.download.paths import AnyPath, as_path
from tfxio_lite.datasets.errors import NotPreparedError, VersionError
from tfxio_lite.datasets.features.meanings import meanings_of
from tfxio_lite.datasets.info.dataset_info import DatasetInfo
from tfxio_lite.datasets.info.finding import find_readable
from tfxio_lite.datasets.info.stored import StoredInfo, find_info
from tfxio_lite.datasets.info.versions import BlockedVersions, Version, pick_version
from tfxio_lite.datasets.read.config import ReadConfig, SplitLike, SplitsLike
from tfxio_lite.datasets.read.data_sources import DataSource
from tfxio_lite.datasets.read.selecting import Selected, select
from tfxio_lite.errors import (
    ArgumentError,
    NotFoundError,
    UnsupportedError,
    import_optional,
    unknown_name,
)
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.tfxio.base import TFXIO, OpenSource
from tfxio_lite.typing import FileSystemLike, PathLike, PathText
from tfxio_lite.views.described import described

# TFDS lets a builder replace its storage.
_UNCALLED_HOOKS = ("_download_and_prepare", "_as_dataset")

_Value = TypeVar("_Value")


class _ClassProperty(Generic[_Value]):
    def __init__(self, getter: Callable[["type[DatasetBuilder]"], _Value]) -> None:
        self._getter = getter

    def __get__(self, instance: object, owner: "type[DatasetBuilder]") -> _Value:
        return self._getter(owner)


def _default_config(cls: "type[DatasetBuilder]") -> BuilderConfig | None:
    name, known = cls.DEFAULT_BUILDER_CONFIG_NAME, cls.builder_configs
    if name is not None and name not in known:
        raise unknown_name("DEFAULT_BUILDER_CONFIG_NAME", name, known)
    return next(iter(known.values()), None) if name is None else known[name]


class DatasetBuilder(abc.ABC):
    """One version and config of a dataset, kept in `data_dir/name[/config]/version`.

    Args:
        data_dir: a folder or URI. By default `$TFXIO_LITE_DATA_DIR`, or `~/tfxio_lite_datasets`.
        config: the name of one of `BUILDER_CONFIGS`, or a `BuilderConfig`.
        version: such as "1.2.0", "1.*.*" or "experimental_latest".
        mirror: another data_dir to copy prepared data from. By default `$TFXIO_LITE_MIRROR`.
        filesystem: the pyarrow or fsspec filesystem of `data_dir` and `mirror`.
        file_format: has no effect, since shards are always Parquet.

    Attributes:
        name: the dataset's name, which by default is the class's in snake case.
        VERSION: the version that this code builds.
        SUPPORTED_VERSIONS: the other versions that it can read.
        BLOCKED_VERSIONS: those that are neither built nor read.
        RELEASE_NOTES: what changed in each version.
        BUILDER_CONFIGS: the dataset's variants.
        DEFAULT_BUILDER_CONFIG_NAME: the one to use if none is named. By default it is the first.
        MANUAL_DOWNLOAD_INSTRUCTIONS: how to fetch the files that belong in `manual_dir`.
        MAX_SIMULTANEOUS_DOWNLOADS: how many files are fetched at once.
        builder_configs: the variants, by name.
        default_builder_config: the variant that is used if none is named.
        code_path: the file that defines the builder.

    Raises:
        ArgumentError: the class's name cannot name a dataset.
        VersionError: the builder has no such version.
        UnsupportedError: the class defines a hook of TFDS that would never be called.
    """

    name: ClassVar[str]
    VERSION: ClassVar[VersionLike | None] = None
    SUPPORTED_VERSIONS: ClassVar[list[VersionLike]] = []
    BLOCKED_VERSIONS: ClassVar[BlockedVersions | None] = None
    RELEASE_NOTES: ClassVar[dict[str, str]] = {}
    BUILDER_CONFIGS: ClassVar[list[BuilderConfig]] = []
    DEFAULT_BUILDER_CONFIG_NAME: ClassVar[str | None] = None
    MANUAL_DOWNLOAD_INSTRUCTIONS: ClassVar[str | None] = None
    MAX_SIMULTANEOUS_DOWNLOADS: ClassVar[int | None] = None

    builder_configs: _ClassProperty[dict[str, BuilderConfig]] = _ClassProperty(
        lambda cls: configs_by_name(cls.BUILDER_CONFIGS)
    )
    default_builder_config: _ClassProperty[BuilderConfig | None] = _ClassProperty(_default_config)
    code_path: _ClassProperty[Path | None] = _ClassProperty(
        lambda cls: Path(cls._code_file) if cls._code_file else None
    )
    _has_code: ClassVar[bool] = False
    _code_file: ClassVar[str | None] = None
    _arguments: tuple[tuple[object, ...], dict[str, object]]

    def __init_subclass__(cls, skip_registration: bool = False, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if not vars(cls).get("name"):
            cls.name = registry.default_name(cls)
        file = getattr(sys.modules.get(cls.__module__), "__file__", None)  # A notebook has none.
        cls._code_file = os.path.abspath(file) if file and os.path.isfile(file) else None
        if not skip_registration:
            registry.register(cls)

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        builder = super().__new__(cls)
        builder._arguments = (args, kwargs)
        return builder

    def __init__(
        self,
        *,
        data_dir: PathLike | None = None,
        config: str | BuilderConfig | None = None,
        version: VersionLike | None = None,
        mirror: PathLike | None = None,
        filesystem: FileSystemLike | None = None,
        file_format: object = None,
    ) -> None:
        if not registry.DATASET_NAME.fullmatch(self.name):
            raise ArgumentError(f"{self.name!r} cannot name a dataset. Use letters, digits and _.")
        if hooks := [name for name in _UNCALLED_HOOKS if hasattr(self, name)]:
            raise UnsupportedError(
                f"{type(self).__name__} defines {hooks[0]}, which would never be called. Do that "
                "work in _split_generators, or on the dataset that is returned."
            )
        self._builder_config = pick_config(type(self), config)
        self._version = pick_version(self.name, self.versions, version)
        self._root, self._mirror = resolve_roots(data_dir, mirror, filesystem)

    def __getstate__(self) -> dict[str, object]:
        """As in TFDS, a copy is constructed anew, so an open file or a lock does not stop it."""
        args, kwargs = self._arguments
        config = kwargs.get("config")
        if isinstance(config, BuilderConfig) and config is self.builder_configs.get(config.name):
            kwargs = kwargs | {"config": config.name}
        return {"arguments": (args, kwargs), "roots": (self._root, self._mirror)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        args, kwargs = self._arguments = state["arguments"]
        self.__init__(*args, **kwargs)  # type: ignore[misc]
        self._root, self._mirror = state["roots"]  # A worker has another home and environment.

    @abc.abstractmethod
    def _info(self) -> DatasetInfo:
        """Declare the features and describe the dataset."""

    @property
    def builder_config(self) -> Any:
        """The chosen `BuilderConfig`, or None if the dataset has none."""
        return self._builder_config

    @property
    def canonical_version(self) -> Version:
        """The version that this code builds, which is the config's, or else `VERSION`."""
        declared = (self._builder_config and self._builder_config.version) or self.VERSION
        if not declared:
            raise VersionError(
                f"Dataset {self.name} does not have a defined version. Add VERSION = '1.0.0' to "
                "its class."
            )
        return Version(declared)

    @property
    def supported_versions(self) -> list[VersionLike]:
        """The other versions that this code can read."""
        own = self._builder_config and self._builder_config.supported_versions
        return own or self.SUPPORTED_VERSIONS

    @property
    def versions(self) -> list[Version]:
        """The canonical version, and then the supported ones."""
        return [self.canonical_version, *map(Version, self.supported_versions)]

    @property
    def version(self) -> Version:
        """The chosen version."""
        return self._version

    @property
    def release_notes(self) -> dict[str, str]:
        """What changed in each version, from the config or else from `RELEASE_NOTES`."""
        own = self._builder_config and self._builder_config.release_notes
        return own or self.RELEASE_NOTES

    @property
    def data_dir(self) -> str:
        """The folder of this version and config. A URI keeps its endpoint, and shows no secret."""
        return self._folder.uri

    @property
    def data_path(self) -> AnyPath:
        """The folder of this version, as a path object."""
        return as_path(self._folder)

    @property
    def url_infos(self) -> dict[str, UrlInfo]:
        """The checksums in the `checksums.tsv` beside the builder's code."""
        return read_checksums(self._checksums_path)

    @functools.cached_property
    def info(self) -> DatasetInfo:
        """What the builder declares, with what prepared data or else the mirror knows."""
        info = self._declared_info()
        if (stored := self._found()) is not None:
            if not self._is_of_other_config(stored):
                info._restore(stored, self._folder)
        elif (known := self._mirrored()) is not None and info._describes(known):
            info._restore(known)
        return info

    def dataset_info_from_configs(self, **kwargs: Any) -> DatasetInfo:
        """Return a `DatasetInfo`, with the README.md and CITATIONS.bib beside the code.

        Args:
            **kwargs: the arguments of `DatasetInfo`, bar `builder`.
        """
        for key, name in (("description", "README.md"), ("citation", "CITATIONS.bib")):
            if (folder := self._code_folder) is not None and (folder / name).is_file():
                kwargs.setdefault(key, (folder / name).read_text(encoding="utf-8"))
        return DatasetInfo(builder=self, **kwargs)

    def is_prepared(self) -> bool:
        """Return whether this version's data is already there."""
        return self._found() is not None

    def download_and_prepare(
        self,
        *,
        download_dir: PathText | None = None,
        download_config: DownloadConfig | None = None,
        file_format: object = None,
    ) -> None:
        """Make sure that the data is there: reuse it, copy it from the mirror, or generate it.

        Args:
            download_dir: the folder or URI that keeps downloads.
            download_config: a `DownloadConfig`, for checksums, shards and Beam.
            file_format: has no effect, since shards are always Parquet.

        Raises:
            ArgumentError: `download_config` is of another class.
            DownloadError: a file could not be fetched.
            DataError: an example does not fit the features, or two have one key.
        """
        self._require_unblocked()
        if not isinstance(download_config, DownloadConfig | None):
            raise ArgumentError(f"Expected a DownloadConfig, not {download_config!r:.60}.")
        if (mock := testing.active_mock()) is not None:
            mock.prepare(self.info)
            return
        self._prepared(prepare(self, download_dir, (download_config or DownloadConfig()).replace()))

    def as_dataset(
        self,
        split: SplitsLike | None = None,
        *,
        batch_size: int | None = None,
        shuffle_files: bool = False,
        decoders: Decoders | None = None,
        read_config: ReadConfig | None = None,
        as_supervised: bool = False,
        in_memory: bool | None = None,
    ) -> Any:
        """Return a `tf.data.Dataset`, or a list or dict of them.

        Args:
            split: a split expression, or a list or dict of them. None gives a dict of all splits.
            batch_size: None adds no dimension, and -1 gives all rows as tensors. Batches are
                padded.
            shuffle_files: shuffle the rows of a split that has several shards.
            decoders: a dict like the features, with a `decode.Decoder` for some of them.
            read_config: a `ReadConfig`, for the seed and finer settings.
            as_supervised: give `(input, target)`, as the info's `supervised_keys` name them.
            in_memory: read all rows now, and keep them.

        Raises:
            NotPreparedError: the data has not been built.
        """
        import tensorflow as tf

        from tfxio_lite.datasets.read.reading import Reading

        config = ReadConfig() if read_config is None else read_config
        reading = Reading(
            batch_size, shuffle_files, decoders, config, as_supervised, bool(in_memory)
        )
        # Inside a tf.function, AutoGraph would try to rewrite all of the planning.
        for_each = tf.autograph.experimental.do_not_convert(self._for_each)
        return for_each(split, functools.partial(reading.dataset, self))

    def as_source(self, split: SplitsLike | None = None) -> Any:
        """Return the stored columns as a TFXIO for `Loader` and Beam, or a list or dict of them.

        Args:
            split: a split expression, or a list or dict of them. None gives a dict of all splits.

        Raises:
            NotPreparedError: the data has not been built.
        """

        def open_one(each: SplitLike) -> TFXIO:
            stored = self._select(each, ReadConfig()).source
            return OpenSource(described(stored, meanings_of(self.info.features)))

        return self._for_each(split, open_one)

    def as_data_source(
        self,
        split: SplitsLike | None = None,
        *,
        decoders: Decoders | None = None,
        file_format: object = None,
    ) -> Any:
        """Return a sequence of decoded examples, or a list or dict of them.

        Args:
            split: a split expression, or a list or dict of them. None gives a dict of all splits.
            decoders: as for `load`.
            file_format: has no effect.

        Returns:
            What `data_source` describes.

        Raises:
            NotPreparedError: the dataset is not built.
        """

        def open_one(each: SplitLike) -> DataSource:
            return DataSource(self._select(each, ReadConfig()).source, self.info, each, decoders)

        return self._for_each(split, open_one)

    def _require_unblocked(self) -> None:
        if (blocked := self.BLOCKED_VERSIONS) is not None:
            config = self._builder_config
            blocked._require_open(self.name, self._version, config.name if config else None)

    def _for_each(self, split: SplitsLike | None, read: Callable[[SplitLike], object]) -> object:
        self._require_unblocked()
        if split is None:
            if (mock := testing.active_mock()) is not None:
                mock.prepare(self.info)
            else:
                self._prepared()
            split = {name: name for name in self.info.splits}
        if isinstance(split, dict):
            return {key: self._for_each(each, read) for key, each in split.items()}
        if isinstance(split, (list, tuple)):
            results = [self._for_each(each, read) for each in split]
            return results if isinstance(split, list) else tuple(results)
        return read(cast(SplitLike, split))  # `parse` refuses every other kind.

    def _select(self, split: SplitLike, config: ReadConfig) -> Selected:
        if (mock := testing.active_mock()) is not None:
            return mock.select(self.info, split, config)
        try:
            return select(self._folder, self._prepared(), split, config)
        except NotFoundError:  # Another process may just have replaced the dataset.
            return select(self._folder, self._prepared(), split, config)

    def _found(self) -> StoredInfo | None:
        return find_readable(
            self._folder, lambda: self._declared_info().features if self._has_code else None
        )

    def _prepared(self, just_seen: StoredInfo | None = None) -> StoredInfo:
        """Return what is on disk now, and bring `info` up to date with it."""
        if (stored := just_seen or self._found()) is None:
            raise NotPreparedError(
                f"Dataset {self.name}: could not find data in {self._folder}. Call "
                "download_and_prepare(), or pass download=True to load()."
            )
        self._check_settings(stored)
        self.info._restore(stored, self._folder)
        return stored

    def _check_settings(self, stored: StoredInfo) -> None:
        if not (names := self._changed_settings(stored)):
            return
        problem = (
            f"{self._folder} was prepared with other settings than the config "
            f"{stored.config_name!r} now has: {', '.join(names)}."
        )
        rebuild = "build it again with download_mode='reuse_cache_if_exists'"
        if self._has_custom_config:
            raise ArgumentError(
                f"{problem} Give the config another name or version, or {rebuild}. To read the "
                "data as it is, pass only the config's name. Declare a setting that does not "
                "change the rows with dataclasses.field(compare=False)."
            )
        # As with changed features: the builder's code is what VERSION answers for.
        warnings.warn(
            f"{problem} It is read as it was prepared. Raise the version, or {rebuild}.",
            stacklevel=4,
        )

    def _changed_settings(self, stored: StoredInfo) -> list[str]:
        config = self._builder_config
        return settings.changed(config, stored.config_settings) if self._has_code else []

    @property
    def _has_custom_config(self) -> bool:
        config = self._builder_config
        return config is not None and config.name not in self.builder_configs

    def _is_of_other_config(self, stored: StoredInfo) -> bool:
        return self._has_custom_config and bool(self._changed_settings(stored))

    def _declared_info(self) -> DatasetInfo:
        if not isinstance(info := self._info(), DatasetInfo):
            raise ArgumentError(f"_info must return a DatasetInfo, not {info!r:.60}.")
        return info

    def _below(self, root: Location) -> Location:
        named = root / self.name
        config = self._builder_config
        return (named / config.name if config else named) / str(self._version)

    @property
    def _folder(self) -> Location:
        return self._below(self._root)

    @property
    def _mirror_folder(self) -> Location | None:
        return self._mirror and self._below(self._mirror)

    def _mirrored(self) -> StoredInfo | None:
        known = None if (folder := self._mirror_folder) is None else find_info(folder)
        return None if known is None or self._is_of_other_config(known) else known

    @property
    def _code_folder(self) -> Path | None:
        return self.code_path and self.code_path.parent

    @property
    def _checksums_path(self) -> Path | None:
        return self._code_folder and self._code_folder / "checksums.tsv"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} in {self.data_dir}>"


class GeneratorBasedBuilder(DatasetBuilder, skip_registration=True):
    """A dataset whose examples come from generators or Beam. It registers under its name.

    Args:
        data_dir: the folder or URI that holds built datasets. By default `$TFXIO_LITE_DATA_DIR`, or
            `~/tfxio_lite_datasets`.
        mirror: another data_dir to copy prepared data from. By default `$TFXIO_LITE_MIRROR`.
        filesystem: a pyarrow or fsspec filesystem, for paths that are not URIs.
        file_format: has no effect, since shards are always Parquet.
        config: the name of one of `BUILDER_CONFIGS`, or a `BuilderConfig`.
        version: such as "1.2.0", "1.*.*" or "experimental_latest".

    Raises:
        VersionError: the builder has no such version.

    >>> class Squares(GeneratorBasedBuilder):
    ...     VERSION = "1.0.0"
    ...     def _info(self):
    ...         return DatasetInfo(builder=self, features={"square": "int64"})
    ...     def _split_generators(self, dl_manager):
    ...         return {"train": self._generate_examples(10)}
    ...     def _generate_examples(self, count):
    ...         for n in range(count):
    ...             yield n, {"square": n * n}
    >>> builder = Squares(data_dir="data")
    >>> builder.download_and_prepare()
    >>> len(builder.as_source("train[:50%]"))
    5
    """

    _has_code = True

    @abc.abstractmethod
    def _split_generators(self, dl_manager: DownloadManager) -> object:
        """Download, and return `{name: self._generate_examples(...)}` or `SplitGenerator`s."""

    @abc.abstractmethod
    def _generate_examples(self, *args: Any, **kwargs: Any) -> object:
        """Yield `(key, example)`, or return a Beam PTransform that gives them."""


class BeamBasedBuilder(GeneratorBasedBuilder, skip_registration=True):
    """TFDS's older form of a Beam builder, whose `_build_pcollection` gets the pipeline.

    `_split_generators` returns `SplitGenerator`s. For each, `_build_pcollection(pipeline,
    **gen_kwargs)` returns a PCollection of `(key, example)`. A subclass may define
    `_generate_examples` instead, as for `GeneratorBasedBuilder`.

    Args:
        data_dir: the folder or URI that holds built datasets. By default `$TFXIO_LITE_DATA_DIR`, or
            `~/tfxio_lite_datasets`.
        mirror: another data_dir to copy prepared data from. By default `$TFXIO_LITE_MIRROR`.
        filesystem: a pyarrow or fsspec filesystem, for paths that are not URIs.
        file_format: has no effect, since shards are always Parquet.
        config: the name of one of `BUILDER_CONFIGS`, or a `BuilderConfig`.
        version: such as "1.2.0", "1.*.*" or "experimental_latest".

    Raises:
        VersionError: the builder has no such version.
    """

    def _generate_examples(self, *args: object, **kwargs: object) -> object:
        if (build := getattr(self, "_build_pcollection", None)) is None:
            raise ArgumentError(f"{type(self).__name__} must define _build_pcollection.")
        if next(iter(inspect.signature(build).parameters), None) != "pipeline":
            return build(*args, **kwargs)
        beam = import_optional("apache_beam", "tfxio-lite[beam]")
        return beam.ptransform_fn(lambda pipeline: build(pipeline, *args, **kwargs))()
