"""A prepared dataset as `open_dataset` and `verify` see it."""

import functools
from collections.abc import Sequence

from tfxio_lite.datasets import loading
from tfxio_lite.datasets.features.meanings import meanings_of
from tfxio_lite.datasets.info.stored import INFO_NAME
from tfxio_lite.datasets.info.versions import Version, pick_version
from tfxio_lite.datasets.read.selecting import open_splits
from tfxio_lite.errors import ArgumentError
from tfxio_lite.prepared.built import Built
from tfxio_lite.prepared.contract import Folder, Request
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.documents.manifest import Summary
from tfxio_lite.storage.verify import verify_dataset
from tfxio_lite.views.described import described


class BuiltDataset(Built):
    kind = "a prepared dataset"

    def __init__(self, folder: Folder, request: Request) -> None:
        config, version = request.config, request.version
        if version is not None and not isinstance(version, str | Version):
            raise ArgumentError(f"This dataset's version is like '1.0.0', not {version!r:.60}.")
        self._given, self._folder = folder, folder.location
        if INFO_NAME not in folder.files:
            has_configs = not any(map(Version.is_valid, folder.folders))
            chosen = loading.choose(self._folder, config if has_configs else None, version)
            self._folder = self._folder / chosen if chosen else self._folder
        self._stored = stored = loading.required_info(self._folder)
        pick_version(stored.name, [stored.version], version)
        if config not in (None, stored.config_name):
            raise ArgumentError(
                f"{folder} does not hold the config {config!r}. Give the folder above the configs, "
                "or leave out config=."
            )

    @functools.cached_property
    def configs(self) -> Sequence[str]:  # type: ignore[override]
        is_above_configs = self._folder.parent.parent == self._given.location
        return list(loading.prepared_configs(self._given.location)) if is_above_configs else ()

    @property
    def splits(self) -> Sequence[str]:
        return list(self._stored.splits)

    def open_split(self, name: str) -> Source:
        format = open_splits(self._folder, self._stored, [name])[name]
        return described(Source.of(format), meanings_of(self._stored.features))

    def shard_lengths(self, name: str, source: Source) -> Sequence[int]:
        return self._stored.splits[name].shard_lengths

    def verify_split(self, name: str) -> Summary | None:
        if (files := self._stored.tfds_files) is None:
            return verify_dataset(self._stored.splits_root(self._folder) / name)
        return files.verify(self._stored.splits[name])
