"""A plain folder in which the names of files or subfolders tell the splits."""

import collections
import posixpath
import re
from collections.abc import Sequence
from typing import Self

from tfxio_lite.prepared.contract import Folder, Prepared, Request
from tfxio_lite.prepared.split_names import STANDARD_NAMES, split_words
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.discovery import DataFile
from tfxio_lite.storage.filesystems import Location

_PARTITION = re.compile(r"([^/=]+)=[^/]*/")
_ORDER = ("train", "validation", "test")


class PlainFolder(Prepared):
    """Unlike the other kinds, it also opens whole.

    Attributes:
        mixes_held_out_rows: whether nothing would tell its training rows from the others then.
        is_all_in_splits: whether every file belongs to a split.
    """

    kind = "a folder"
    takes = frozenset({"schema", "options"})

    def __init__(self, folder: Folder, files: Sequence[DataFile], request: Request) -> None:
        self._folder, self._request = folder, request
        start = len(folder.location.path.rstrip("/")) + 1
        named = [_named_part(file.location.path[start:]) for file in files]
        by_word: dict[str, dict[str, None]] = collections.defaultdict(dict)
        for word, path in filter(None, named):
            by_word[word][path] = None
        standard = [STANDARD_NAMES[word] for word in by_word]
        # Where two words stand for one split, as "eval" and "test" do, each keeps its own name.
        self._paths = {
            name if standard.count(name) == 1 else word: list(by_word[word])
            for name, word in sorted(zip(standard, by_word, strict=True), key=_rank)
        }
        is_in_column = all(
            "=" in posixpath.basename(path) for paths in by_word.values() for path in paths
        )
        self.mixes_held_out_rows = "train" in standard and len({*standard}) > 1 and not is_in_column
        self.is_all_in_splits = None not in named

    @classmethod
    def recognise(cls, folder: Folder, request: Request) -> Self | None:
        found = cls(folder, list(folder.walk()), request)
        return found if found.splits else None

    @property
    def splits(self) -> Sequence[str]:
        return list(self._paths)

    def open_split(self, name: str) -> Source:
        return self._request.open_files(self.paths_of(name))

    def paths_of(self, name: str) -> Sequence[Location]:
        # Only a glob gives the `key=value` folders on the way their columns.
        globs = dict.fromkeys(_PARTITION.sub(r"\1=*/", path) for path in self._paths[name])
        return [self._folder.location / glob for glob in globs]


def _rank(name_and_word: tuple[str, str]) -> tuple[int, str]:
    return _ORDER.index(name_and_word[0]), name_and_word[1]


def _named_part(path: str) -> tuple[str, str] | None:
    """Return the first word for a split in a path, and the path up to the name that has it."""
    names = path.split("/")
    for depth, name in enumerate(names, 1):
        is_other_partition = depth < len(names) and "=" in name and not name.startswith("split=")
        words = {*split_words(name)}
        if len(words) == 1 and not is_other_partition:
            return words.pop(), "/".join(names[:depth])
    return None
