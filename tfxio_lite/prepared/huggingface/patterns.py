"""Which files of a repository each split has, by its card's globs or by the files' names."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

import pyarrow.fs as pafs

from tfxio_lite.prepared.contract import Folder
from tfxio_lite.prepared.split_names import STANDARD_NAMES, USUAL_ORDER
from tfxio_lite.storage.discovery import DataFile
from tfxio_lite.storage.filesystems.listing import fits_glob

_SHARD = re.compile(r"data/([^/]+?)-\d{5}-of-\d{5}[^/]*\.[^/]*")
_SEPARATORS = re.compile(r"[-._ 0-9/]")
_NOT_DATA = ("README.md", "config.json", "dataset_info.json", "dataset_infos.json")


def files_below(folder: Folder) -> dict[str, DataFile]:
    """Return the files that Hugging Face would consider, by their paths from the folder, sorted."""
    folder.tree.expect_all_below(folder.location)
    start = len(folder.location.path.rstrip("/")) + 1
    return dict(sorted((file.location.path[start:], file) for file in _walk(folder)))


def _walk(folder: Folder) -> Iterator[DataFile]:
    """Unlike in other folders, names may start with one underscore. A broken link is a file."""
    for info in folder.tree.entries(folder.location):
        name = info.base_name
        if info.type == pafs.FileType.Directory:
            yield from () if name.startswith((".", "__")) else _walk(folder / name)
        elif not name.startswith(".") and name not in _NOT_DATA:
            yield DataFile(folder.location / name, info.size or 0)


def matching(paths: Iterable[str], glob: str) -> list[str]:
    steps = posixpath.normpath(glob).split("/")
    return [path for path in paths if fits_glob(path.split("/"), steps)]


def shard_splits(paths: Iterable[str]) -> dict[str, list[str]]:
    """Return the files that are named as `push_to_hub` names them."""
    splits: dict[str, list[str]] = {}
    for shard in filter(None, map(_SHARD.fullmatch, paths)):
        splits.setdefault(shard[1], []).append(shard[0])
    usual = [name for name in USUAL_ORDER if name in splits]
    return {name: splits[name] for name in [*usual, *sorted(splits)]}


def splits_by_name(paths: Sequence[str]) -> dict[str, list[str]]:
    """Go by numbered shards, else by words in folders' names, else by words in files' names."""
    in_folders = {path: _SEPARATORS.split(posixpath.dirname(path)) for path in paths}
    in_names = {path: _SEPARATORS.split(posixpath.basename(path))[:-1] for path in paths}
    named = shard_splits(paths) or _by_words(in_folders) or _by_words(in_names)
    return named or {"train": list(paths)}


def _by_words(words: dict[str, list[str]]) -> dict[str, list[str]]:
    splits = {
        split: [path for path, own in words.items() if split in map(STANDARD_NAMES.get, own)]
        for split in USUAL_ORDER
    }
    return {split: paths for split, paths in splits.items() if paths}
