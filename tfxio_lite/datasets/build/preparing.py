"""`download_and_prepare`: reuse, copy or generate."""

import contextlib
import dataclasses
import logging
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, cast

from tfxio_lite.datasets.build import mirrors, settings
from tfxio_lite.datasets.build.generating import generate
from tfxio_lite.datasets.build.publishing import Build, building, reusable
from tfxio_lite.datasets.build.split_writing import scanned_statistics
from tfxio_lite.datasets.download.config import ComputeStatsMode, DownloadConfig, GenerateMode
from tfxio_lite.datasets.download.manager import DownloadManager
from tfxio_lite.datasets.download.paths import as_path
from tfxio_lite.datasets.info.splits import Size, SplitDict
from tfxio_lite.datasets.info.stored import PreparedByTfdsError, StoredInfo, find_info
from tfxio_lite.datasets.info.versions import require_buildable
from tfxio_lite.errors import ArgumentError, CorruptionError, UnsupportedError
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.typing import PathText

if TYPE_CHECKING:
    from tfxio_lite.datasets.builders import DatasetBuilder, GeneratorBasedBuilder

_LOG = logging.getLogger("tfxio_lite.datasets")


def prepare(
    builder: "DatasetBuilder", download_dir: PathText | None, config: DownloadConfig
) -> StoredInfo | None:
    """Return what is then prepared, so that no lookup after the commit can fail the call."""
    folder, mode = builder._folder, config.download_mode
    updates = mode is GenerateMode.UPDATE_DATASET_INFO
    rewrites = updates or config.compute_stats is ComputeStatsMode.FORCE
    changes = mode.overwrite_dataset or rewrites
    try:
        found = None if changes else reusable(folder)
    except PreparedByTfdsError:
        found = builder._found()
    if found is not None:
        _LOG.info("Reusing dataset %s (%s)", builder.name, folder)
        return found
    with contextlib.suppress(CorruptionError):  # A forced build replaces a damaged file.
        find_info(folder)  # Not even a lock is written into a folder that TFDS prepared.
    if updates:
        builder._prepared()
    with building(folder, replaces=mode.overwrite_dataset) as build:
        _read_info(builder)
        if mode.overwrite_dataset or (found := build.current()) is None:
            build.publish(_made(builder, build, download_dir, config))
        else:
            _LOG.info("Reusing dataset %s (%s)", builder.name, folder)
            if rewrites:
                found = _redescribed(builder, found) if updates else found
                build.rewrite(_with_statistics(found, found.splits_root(folder), found, config))
    return build.info


def _read_info(builder: "DatasetBuilder") -> None:
    try:
        _ = builder.info
    except CorruptionError:  # Only a forced build gets here, and it replaces the damaged file.
        builder.info = builder._declared_info()


def _made(
    builder: "DatasetBuilder",
    build: Build,
    download_dir: PathText | None,
    config: DownloadConfig,
) -> StoredInfo:
    mirror, known = builder._mirror_folder, builder._mirrored()
    if mirror and known and _may_copy(builder, known, config) and mirrors.has_shards(mirror, known):
        _LOG.info("Copying dataset %s from %s", builder.name, mirror)
        mirrors.copy_splits(mirror, known, build)
        return _with_statistics(known, build.scratch, known, config)
    require_buildable(builder.name, builder.version, builder.versions)
    if not builder._has_code:
        raise UnsupportedError(
            f"Generating {builder.name} needs its builder. Import the module that defines it."
        )
    _LOG.info("Generating dataset %s (%s)", builder.name, build.folder)
    mode = config.compute_stats
    is_known = known is not None and config.max_examples_per_split is None
    while_writing = mode is ComputeStatsMode.FORCE or (
        mode is ComputeStatsMode.AUTO and not is_known
    )
    info = builder.info
    before = dict(vars(info))
    if info._is_restored:
        vars(info).update(vars(builder._declared_info()))
    try:
        manager = _download_manager(builder, download_dir, config)
        at_start = settings.settings_of(builder.builder_config)
        splits = generate(
            cast("GeneratorBasedBuilder", builder), build, manager, config, while_writing
        )
        info.download_size = Size(manager.downloaded_size)
        info._config_settings = settings.recorded(at_start, builder.builder_config)
        made = dataclasses.replace(info._stored(), splits=splits)
        return made if while_writing else _with_statistics(made, build.scratch, known, config)
    except BaseException:
        vars(info).update(before)
        raise


def _may_copy(builder: "DatasetBuilder", known: StoredInfo, config: DownloadConfig) -> bool:
    has_other_shards = config.num_shards and any(
        split.num_shards != min(config.num_shards, split.num_examples or 1)
        for split in known.splits.values()
    )
    is_forced = builder._has_code and (config.download_mode.overwrite_dataset or has_other_shards)
    if is_forced or not config.try_download_gcs or config.max_examples_per_split is not None:
        return False
    if not builder._declared_info()._describes(known):
        warnings.warn(
            f"{builder._mirror_folder} has other features than the builder declares, so it is "
            "not copied. Raise VERSION when the features change.",
            stacklevel=5,
        )
        return False
    return True


def _with_statistics(
    info: StoredInfo, root: Location, known: StoredInfo | None, config: DownloadConfig
) -> StoredInfo:
    """Keep known statistics of the very same rows. Others take a pass over the split."""
    mode, splits = config.compute_stats, []
    for name, split in info.splits.items():
        same = known.splits.get(name) if known else None
        is_known = same and same.fingerprint == split.fingerprint and same.statistics.ByteSize()
        if same and is_known and mode is not ComputeStatsMode.FORCE:
            split = split.replace(statistics=same.statistics)
        elif mode is not ComputeStatsMode.SKIP:
            split = split.replace(statistics=scanned_statistics(root / name))
        splits.append(split)
    return dataclasses.replace(info, splits=SplitDict(splits))


def _redescribed(builder: "DatasetBuilder", found: StoredInfo) -> StoredInfo:
    declared = builder._declared_info()
    if not declared._describes(found):
        raise ArgumentError(
            f"The features or order of {builder.name} have changed, so its info cannot simply be "
            "updated. Build it again with download_mode='reuse_cache_if_exists'."
        )
    declared._restore(found)
    return dataclasses.replace(declared._stored(), staged_in=found.staged_in)


def _download_manager(
    builder: "DatasetBuilder", download_dir: PathText | None, config: DownloadConfig
) -> DownloadManager:
    root = builder._root.path if builder._root.is_local else mirrors.HOME_DATA_DIR
    downloads = as_path(download_dir or Path(root, "downloads"))
    return DownloadManager(
        download_dir=downloads,
        extract_dir=config.extract_dir,
        manual_dir=config.manual_dir or downloads / "manual",
        manual_dir_instructions=builder.MANUAL_DOWNLOAD_INSTRUCTIONS,
        url_infos=builder.url_infos,
        dataset_name=builder.name,
        force_download=config.download_mode.force_download,
        force_extraction=config.download_mode.force_download,
        force_checksums_validation=config.force_checksums_validation,
        register_checksums=config.register_checksums,
        register_checksums_path=builder._checksums_path,
        verify_ssl=config.verify_ssl,
        max_simultaneous_downloads=config.override_max_simultaneous_downloads
        or builder.MAX_SIMULTANEOUS_DOWNLOADS,
    )
