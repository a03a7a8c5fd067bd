"""Datasets by name, with their builder's code or without it."""

import copy
from collections.abc import Mapping
from typing import Any

from tfxio_lite.datasets import registry, testing
from tfxio_lite.datasets.build.mirrors import resolve_roots
from tfxio_lite.datasets.builders import DatasetBuilder
from tfxio_lite.datasets.configs import CONFIG_NAME, BuilderConfig, VersionLike
from tfxio_lite.datasets.decode import Decoders
from tfxio_lite.datasets.errors import DatasetNotFoundError, NotPreparedError, VersionError
from tfxio_lite.datasets.info.dataset_info import DatasetInfo
from tfxio_lite.datasets.info.finding import find_readable
from tfxio_lite.datasets.info.stored import INFO_NAME, StoredInfo
from tfxio_lite.datasets.info.versions import Version, pick_version
from tfxio_lite.datasets.read.config import ReadConfig, SplitsLike
from tfxio_lite.errors import unknown_name
from tfxio_lite.storage.filesystems import Location, resolve
from tfxio_lite.typing import FileSystemLike, PathLike

_CHOOSING_ARGUMENTS = {"data_dir", "config", "version", "mirror", "filesystem", "file_format"}


def load(
    name: str,
    *,
    split: SplitsLike | None = None,
    data_dir: PathLike | None = None,
    batch_size: int | None = None,
    shuffle_files: bool = False,
    download: bool = True,
    as_supervised: bool = False,
    decoders: Decoders | None = None,
    read_config: ReadConfig | None = None,
    with_info: bool = False,
    builder_kwargs: dict[str, object] | None = None,
    download_and_prepare_kwargs: dict[str, Any] | None = None,
    as_dataset_kwargs: dict[str, Any] | None = None,
    try_gcs: bool = False,
    file_format: object = None,
    in_memory: bool | None = None,
    mirror: PathLike | None = None,
    filesystem: FileSystemLike | None = None,
) -> Any:
    """Prepare a dataset if need be, and return it as a `tf.data.Dataset`.

    Args:
        name: `name[/config][:version]`.
        split: a split expression, or a list or dict of them. None gives a dict of all splits.
        data_dir: the folder or URI that holds built datasets. By default `$TFXIO_LITE_DATA_DIR`, or
            `~/tfxio_lite_datasets`.
        batch_size: None adds no dimension, and -1 gives all rows as tensors. Batches are padded.
        shuffle_files: shuffle the rows of a split that has several shards.
        download: whether to call `download_and_prepare`.
        as_supervised: give `(input, target)`, as the info's `supervised_keys` name them.
        decoders: a dict like the features, with a `decode.Decoder` for some of them.
        read_config: a `ReadConfig`, for the seed and finer settings.
        with_info: return `(dataset, info)`.
        builder_kwargs: more arguments for the builder.
        download_and_prepare_kwargs: arguments for its `download_and_prepare`.
        as_dataset_kwargs: more arguments for its `as_dataset`.
        try_gcs: has no effect. `mirror` takes its place.
        file_format: has no effect, since shards are always Parquet.
        in_memory: read all rows now, and keep them.
        mirror: another data_dir to copy prepared data from. By default `$TFXIO_LITE_MIRROR`.
        filesystem: the pyarrow or fsspec filesystem of `data_dir` and `mirror`.

    Returns:
        A dataset, or a list or dict of them, as `split` is. With `with_info`, a pair of that and
        the `DatasetInfo`.

    Raises:
        DatasetNotFoundError: there is neither such a builder nor such data.
        NotPreparedError: the data has not been built, and `download` is False.

    >>> from tfxio_lite import datasets as tfds
    >>> class Evens(tfds.core.GeneratorBasedBuilder):
    ...     VERSION = "1.0.0"
    ...     def _info(self):
    ...         return tfds.core.DatasetInfo(builder=self, features={"n": "int64"})
    ...     def _split_generators(self, dl_manager):
    ...         return {"train": self._generate_examples()}
    ...     def _generate_examples(self):
    ...         return ((n, {"n": n}) for n in (0, 2, 4))
    >>> sorted(int(row["n"]) for row in tfds.load("evens", split="train", data_dir="data"))
    [0, 2, 4]
    """
    places = {"data_dir": data_dir, "mirror": mirror, "filesystem": filesystem}
    given = {key: place for key, place in places.items() if place is not None}
    chosen = builder(name, **registry.joined(given, builder_kwargs or {}))
    if download:
        chosen.download_and_prepare(**(download_and_prepare_kwargs or {}))
    options: dict[str, Any] = {
        "split": split,
        "batch_size": batch_size,
        "shuffle_files": shuffle_files,
        "as_supervised": as_supervised,
        "decoders": decoders,
        "read_config": read_config,
    }
    options |= {} if in_memory is None else {"in_memory": in_memory}
    dataset = chosen.as_dataset(**(options | (as_dataset_kwargs or {})))
    return (dataset, chosen.info) if with_info else dataset


def data_source(
    name: str,
    *,
    split: SplitsLike | None = None,
    data_dir: PathLike | None = None,
    download: bool = True,
    decoders: Decoders | None = None,
    builder_kwargs: Mapping[str, object] | None = None,
    download_and_prepare_kwargs: dict[str, Any] | None = None,
    try_gcs: bool = False,
) -> Any:
    """Prepare a dataset if need be, and return its examples by index, for Grain or PyTorch.

    Args:
        name: `name[/config][:version]`.
        split: a split expression, or a list or dict of them. None gives a dict of all splits.
        data_dir: where prepared datasets lie.
        download: whether to call `download_and_prepare`.
        decoders: as for `load`.
        builder_kwargs: more arguments for the builder, such as `mirror` or `filesystem`.
        download_and_prepare_kwargs: those for `download_and_prepare`.
        try_gcs: has no effect.

    Returns:
        A sequence of dicts of NumPy arrays, numbers and bytes, which can be pickled.

    Raises:
        DatasetNotFoundError: no builder and no prepared data has this name.
    """
    given = {} if data_dir is None else {"data_dir": data_dir}
    chosen = builder(name, **registry.joined(given, dict(builder_kwargs or {})))
    if download:
        chosen.download_and_prepare(**(download_and_prepare_kwargs or {}))
    return chosen.as_data_source(split, decoders=decoders)


def builder(name: str, *, try_gcs: bool = False, **builder_kwargs: object) -> DatasetBuilder:
    """Return a dataset's builder: an imported one, or one of prepared data.

    Args:
        name: `name[/config][:version]`.
        try_gcs: has no effect. `mirror` takes its place.
        **builder_kwargs: the builder's arguments, such as `data_dir`.

    Raises:
        DatasetNotFoundError: there is neither such a builder nor such data.
    """
    name, named = registry.parse_reference(name)
    arguments = registry.joined(named, builder_kwargs)
    if (builder_class := registry.find_class(name)) is None:
        return _from_files(name, arguments)
    config = arguments.get("config")
    is_other_config = isinstance(config, str) and config not in builder_class.builder_configs
    try:
        return builder_class(**arguments)
    except ValueError as error:
        if not is_other_config and not isinstance(error, VersionError):
            raise
        try:  # Other code may have prepared what this code does not know.
            return _from_files(name, arguments)
        except (DatasetNotFoundError, VersionError):
            raise error from None


def builder_cls(name: str) -> type[DatasetBuilder]:
    """Return the imported builder class of this name.

    Args:
        name: the dataset's name.

    Raises:
        DatasetNotFoundError: no such builder is imported.
    """
    name, _ = registry.parse_reference(name)
    if (builder_class := registry.find_class(name)) is None:
        raise registry.not_found(name, [], "")
    return builder_class


def builder_from_directory(
    builder_dir: PathLike, *, filesystem: FileSystemLike | None = None
) -> DatasetBuilder:
    """Return a builder that reads the prepared data in a version's folder. It needs no code.

    Args:
        builder_dir: the folder or URI that holds `dataset_info.json`.
        filesystem: a pyarrow or fsspec filesystem, for paths that are not URIs.
    """
    folder = resolve(builder_dir, filesystem)
    return ReadOnlyBuilder(required_info(folder), folder, None)


class ReadOnlyBuilder(DatasetBuilder, skip_registration=True):
    """A builder made from stored info. It can copy from a mirror, but cannot generate."""

    def __init__(self, stored: StoredInfo, folder: Location, mirror: Location | None) -> None:
        self._stored, self._root, self._mirror = stored, folder, mirror
        vars(self).update(name=stored.name, VERSION=stored.version)
        vars(self).update(RELEASE_NOTES=stored.release_notes)
        self._version, self._builder_config = stored.version, None
        if stored.config_name is not None:
            description = stored.config_description
            self._builder_config = BuilderConfig(stored.config_name, description=description)

    def _below(self, root: Location) -> Location:
        return root

    def _info(self) -> DatasetInfo:
        stored = self._stored
        info = DatasetInfo(
            builder=self,
            features=copy.deepcopy(stored.features),
            supervised_keys=stored.supervised_keys,
            disable_shuffling=stored.disable_shuffling,
        )
        for text in ("description", "homepage", "citation", "license"):
            setattr(info, text, getattr(stored, text))
        info._default_config_name = stored.default_config_name
        return info


def required_info(folder: Location) -> StoredInfo:
    if (stored := find_readable(folder)) is None:
        raise NotPreparedError(
            f"{folder} holds no {INFO_NAME}. Give the folder of a prepared version, such as "
            "data_dir/name/1.0.0."
        )
    return stored


def _from_files(name: str, arguments: dict[str, Any]) -> DatasetBuilder:
    root, mirror = resolve_roots(*map(arguments.get, ("data_dir", "mirror", "filesystem")))
    if (mock := testing.active_mock()) is not None and mock.data_dir is not None:
        mirror = resolve(mock.data_dir)
    roots = [root] if mirror is None else [root, mirror]
    config, version = arguments.get("config"), arguments.get("version")
    error: Exception | None = None
    if arguments.keys() <= _CHOOSING_ARGUMENTS and isinstance(config, str | None):
        for place in roots:
            try:
                if (path := choose(place / name, config, version)) is not None:
                    stored = required_info(place / name / path)
                    return ReadOnlyBuilder(
                        stored, root / name / path, mirror and mirror / name / path
                    )
            except (DatasetNotFoundError, VersionError) as found:
                error = error or found
    prepared = [each for place in roots for each in _folders(place) if each != "downloads"]
    places = f", and it is not prepared in {' or '.join(map(str, roots))}"
    raise error or registry.not_found(name, [each for each in prepared if each != name], places)


def choose(dataset: Location, config: str | None, version: VersionLike | None) -> str | None:
    """Return the path of a version's folder below a dataset's, or None if nothing is prepared."""
    if config is None and (versions := _versions(dataset)):
        return str(pick_version(dataset.name, versions, version))
    if not (configs := prepared_configs(dataset)):
        return None
    if config is None:
        name, versions = max(configs.items(), key=lambda item: item[1][0])
        config = _default_config(dataset, required_info(dataset / name / str(versions[0])))
    if config not in configs:
        raise DatasetNotFoundError(
            f"{unknown_name('config', config, configs)} Only these are prepared in {dataset}."
        )
    return f"{config}/{pick_version(dataset.name, configs[config], version)}"


def prepared_configs(dataset: Location) -> dict[str, list[Version]]:
    """Return the versions of each config that has any."""
    names = filter(CONFIG_NAME.fullmatch, _folders(dataset))
    return {name: versions for name in names if (versions := _versions(dataset / name))}


def _default_config(dataset: Location, newest: StoredInfo) -> str | None:
    if newest.tfds_files is None:
        return newest.default_config_name
    from tfxio_lite.datasets.tfds_folders.info import default_config_name

    return default_config_name(dataset)


def _versions(folder: Location) -> list[Version]:
    """Return the prepared versions, latest first. Whatever else lies there is ignored."""
    names = filter(Version.is_valid, _folders(folder))
    prepared = (name for name in names if (folder / name / INFO_NAME).is_file())
    return sorted(map(Version, prepared), reverse=True)


def _folders(folder: Location) -> list[str]:
    children = folder.children() if folder.is_folder() else []
    return [child.base_name for child in children if not child.is_file]
