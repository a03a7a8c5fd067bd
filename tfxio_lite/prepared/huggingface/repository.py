"""A dataset's repository, as it is on the Hub, in a clone or in the Hub's cache."""

import collections
import functools
import posixpath
import re
import warnings
from collections.abc import Iterable, Sequence
from typing import Self

from tfxio_lite.errors import ArgumentError, NotFoundError, UnsupportedError, unknown_name
from tfxio_lite.formats.arrow_ipc import ArrowIpcFormat
from tfxio_lite.formats.csv.format import CsvFormat
from tfxio_lite.formats.detection import detect_format, format_by_name
from tfxio_lite.formats.parquet.format import ParquetFormat
from tfxio_lite.prepared.contract import Folder, Prepared, Request
from tfxio_lite.prepared.huggingface import card, patterns
from tfxio_lite.prepared.huggingface.typed import text_columns, typed_source
from tfxio_lite.prepared.media.listing import METADATA_NAMES
from tfxio_lite.sources.contract import Format
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.discovery import DataFile, summary_of
from tfxio_lite.storage.numbered_shards import numbering_problems

_COLUMNAR = {"parquet": ParquetFormat, "arrow": ArrowIpcFormat}
_POINTER_BYTES = 200
_TEXT = re.compile(r".*\.txt(\.(gz|zst|bz2))?")
_MEDIA = re.compile(r".*\.(jpe?g|png|webp|bmp|gif|tiff?|wav|flac|mp3|ogg|opus)")
_PACKED = re.compile(r".*\.(zip|tar|tgz|tar\.\w+|xz|lz4)")
# Where two kinds have as many files, the earlier one is the data.
_KINDS = ("parquet", "arrow", "jsonl", "csv", "tfrecord", "text", "media", "packed")


class Repository(Prepared):
    kind = "a Hugging Face repository"
    takes = frozenset({"config", "options"})

    def __init__(self, folder: Folder, configs: Sequence[card.Config], request: Request) -> None:
        self._folder, self._request = folder, request
        self._configs = {config.name: config for config in configs}
        self.configs = list(self._configs)

    @classmethod
    def recognise(cls, folder: Folder, request: Request) -> Self | None:
        configs = card.read_configs(folder)
        if configs is None:
            # With nothing beside them, the shards are plain files too, until a split is asked for.
            is_meant = request.is_split or card.NAME in folder.files
            names = (folder / "data").files if is_meant and "data" in folder.folders else ()
            if not patterns.shard_splits(f"data/{name}" for name in names):
                return None
        found = cls(folder, configs or card.bare_configs(), request)
        return None if found._is_of_another_kind() else found

    def _is_of_another_kind(self) -> bool:
        """Loose images or audio are a folder of those, if the card lays them out as names do."""
        if len(self._configs) > 1 or self._request.config not in (None, *self._configs):
            return False
        kind, config = _commonest_kind([*self._files.values()]), self._config
        if not config.patterns:
            return kind in (None, "media") and not config.folder

        def media(paths: Iterable[str]) -> set[str]:
            return {path for path in paths if _kind_of(self._files[path]) == "media"}

        if kind != "media" or config.folder:
            return False
        declared = {
            split: media(path for glob in globs for path in patterns.matching(self._files, glob))
            for split, globs in config.patterns.items()
        }
        return declared == {split: media(paths) for split, paths in self._named_splits.items()}

    @functools.cached_property
    def _config(self) -> card.Config:
        if (name := self._request.config) is not None:
            if name not in self._configs:
                raise unknown_name("config", name, self._configs)
            return self._configs[name]
        defaults = [config for config in self._configs.values() if config.is_default]
        if len(defaults) != 1:
            names = ", ".join(map(repr, self.configs[:20])) + ", ..." * (len(self.configs) > 20)
            raise ArgumentError(
                f"{self._folder} is {self.kind} with the configs {names}. Choose with "
                f"config={self.configs[0]!r} (--config on the command line)."
            )
        return defaults[0]

    @functools.cached_property
    def _files(self) -> dict[str, DataFile]:
        """All that may hold data, by its path in the repository."""
        files = patterns.files_below(self._folder)
        return {path: file for path, file in files.items() if _kind_of(file)}

    @functools.cached_property
    def _named_splits(self) -> dict[str, list[str]]:
        start = posixpath.normpath(self._config.folder) + "/"
        start = start.removeprefix("./")
        inside = [path.removeprefix(start) for path in self._files if path.startswith(start)]
        splits = patterns.splits_by_name(inside)
        return {split: [start + path for path in paths] for split, paths in splits.items()}

    @property
    def splits(self) -> Sequence[str]:
        return list(self._config.patterns or self._named_splits)

    def open_split(self, name: str) -> Source:
        config = self._config
        config.require_plain(self._folder.location / card.NAME)
        globs = self._globs_of_files(name)
        kind = _commonest_kind([self._files[path] for path in globs])
        files = {p: self._files[p] for p in globs if _kind_of(self._files[p]) == kind}
        if kind is None:
            raise self._no_files(name, config.folder or "its folder")
        format = self._open_files(list(files.values()), kind, name)
        source = typed_source(format, config.features)
        faults = list(numbering_problems([[(f.location, globs[p]) for p, f in files.items()]]))
        if not faults and config.rows.get(name) not in (None, source.num_rows):
            faults = [
                f"{self._folder}: the split {name!r} has {source.num_rows:,} rows, but "
                f"{card.NAME} says {config.rows[name]:,}. Finish the download, or correct the card."
            ]
        if faults:
            warnings.warn(summary_of(faults), stacklevel=2)
        return source

    def _globs_of_files(self, split: str) -> dict[str, str]:
        """Return a split's files in order, each with the glob that chose it in its folder."""
        config = self._config
        if not config.patterns:
            return dict.fromkeys(self._named_splits[split], "*")
        globs: dict[str, str] = {}
        kinds: dict[str | None, str] = {}
        for glob in config.patterns[split]:
            if not (paths := patterns.matching(self._files, posixpath.join(config.folder, glob))):
                raise self._no_files(split, repr(glob))
            kinds[_commonest_kind([self._files[path] for path in paths])] = glob
            globs |= dict.fromkeys(paths, posixpath.basename(glob))
        if len(kinds) > 1 and "media" not in kinds:
            named = " and ".join(f"{kind} in {glob!r}" for kind, glob in kinds.items())
            raise UnsupportedError(
                f"{self._folder / card.NAME} gives the split {split!r} files of several formats: "
                f"{named}. Open each by its glob, and join them with concat_sources."
            )
        return globs

    def _no_files(self, split: str, place: str) -> NotFoundError:
        return NotFoundError(
            f"{self._folder} has no data files in {place}, where {card.NAME} puts the split "
            f"{split!r}. Download them, or correct the card."
        )

    def _open_files(self, files: Sequence[DataFile], kind: str, split: str) -> Format:
        first = files[0].location
        if kind == "media":
            raise UnsupportedError(
                f"The split {split!r} of {self._folder} is loose images or audio, such as {first}. "
                "Open the folder that holds them."
            )
        if kind in _COLUMNAR and not self._request.options:
            if (smallest := min(files, key=lambda file: file.size)).size < _POINTER_BYTES:
                detect_format([smallest.location])  # It knows what Git leaves for a large file.
            return _COLUMNAR[kind].listed(files, f"{self._folder} ({split})")
        # Detection says what an archive is, and how to unpack it.
        locations = [file.location for file in files]
        delimiter = self._config.delimiter
        stated = {"delimiter": delimiter} if delimiter and kind == "csv" else {}
        named = "text" if kind == "text" else None
        format = self._request.open_files(locations, named, **stated).format
        if isinstance(format, CsvFormat):
            return format.with_text(text_columns(self._config.features))
        return format


def _kind_of(file: DataFile) -> str | None:
    name = file.location.name.lower()
    others = (("text", _TEXT), ("media", _MEDIA), ("packed", _PACKED))
    found = (kind for kind, pattern in others if pattern.fullmatch(name))
    return format_by_name(file.location) or next(found, None)


def _commonest_kind(files: Sequence[DataFile]) -> str | None:
    """A repository's data is of one kind. The rest are pictures for its card, and the like."""
    described = [file for file in files if file.location.name not in METADATA_NAMES]
    counts = collections.Counter(map(_kind_of, described or files))
    return max(_KINDS, key=counts.__getitem__) if counts else None
