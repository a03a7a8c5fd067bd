"""A plain folder in which the names of files or subfolders tell the splits."""

import collections
import posixpath
import re
import warnings
from collections.abc import Sequence
from typing import Self

from tfxio_lite.formats.sidecars import files_in
from tfxio_lite.prepared.contract import Folder, Prepared, Request
from tfxio_lite.prepared.split_names import STANDARD_NAMES, split_words
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.discovery import DataFile
from tfxio_lite.storage.filesystems import Location

_PARTITION = re.compile(r"([^/=]+)=[^/]*/")
_SPLIT_KEY = "split="
_ORDER = ("train", "validation", "test")


class PlainFolder(Prepared):
    """Unlike the other kinds, it also opens whole.

    Attributes:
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
        self._holds_out_rows = "train" in standard and len({*standard}) > 1
        self.is_all_in_splits = None not in named

    @classmethod
    def recognise(cls, folder: Folder, request: Request, format: str | None = None) -> Self | None:
        """With `format`, the files that are of other formats do not count."""
        files = list(folder.walk())
        found = cls(folder, files, request)
        if found.splits and format is not None:
            found = cls(folder, files_in("csv" if format == "tsv" else format)(files), request)
        return found if found.splits else None

    def warn_of_held_out_rows(self) -> None:
        """Warn if the whole folder joins them to the training rows, and no column tells which."""
        names = (posixpath.basename(path) for paths in self._paths.values() for path in paths)
        if self._holds_out_rows and not all(name.startswith(_SPLIT_KEY) for name in names):
            warnings.warn(
                f"{self._folder} holds the splits {', '.join(map(repr, self.splits))}, and they "
                f"are read as one source. Choose one with split={self.splits[0]!r}, or pass "
                "split='all' if that is meant.",
                stacklevel=4,
            )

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
        is_other_partition = depth < len(names) and "=" in name and not name.startswith(_SPLIT_KEY)
        words = {*split_words(name)}
        if len(words) == 1 and not is_other_partition:
            return words.pop(), "/".join(names[:depth])
    return None
