"""A plain folder in which the names of files or subfolders tell the splits."""

import collections
import itertools
import posixpath
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, Self

from tfxio_lite.formats.sidecars import files_in
from tfxio_lite.prepared.contract import Folder, Prepared, Request
from tfxio_lite.prepared.split_names import STANDARD_NAMES, USUAL_ORDER, split_words
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.discovery import DataFile, summary_of
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.storage.numbered_shards import numbering_problems

_PARTITION = re.compile(r"([^/=]+)=[^/]*/")
_SPLIT_KEY = "split="
# As in trainset, testData and train(1).
_JOINED = re.compile(r"(?i)(?=(?:set|data)(?![a-z]))|[()\[\]]")


class _Part(NamedTuple):
    """A file or folder whose name has one word for a split."""

    word: str
    path: str

    @property
    def split(self) -> str:
        return STANDARD_NAMES[self.word]

    @property
    def other_words(self) -> tuple[str, str]:
        """Those before its word, and those between that and the extension."""
        name = _spaced(posixpath.basename(self.path)).lower()
        before, after = re.split(rf"(?<![a-z]){self.word}(?![a-z])", name, maxsplit=1)
        return re.sub(r"[\W\d_]", "", before), re.sub(r"\..*|[\W\d_]", "", after)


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
        parts = _parts_of([file.location.path[start:] for file in files])
        self.is_all_in_splits = None not in parts
        self._files: dict[_Part, list[Location]] = collections.defaultdict(list)
        for part, file in zip(parts, files, strict=True):
            if part is not None:
                self._files[part].append(file.location)
        words = sorted({part.word for part in self._files}, key=_rank)
        standard = [STANDARD_NAMES[word] for word in words]
        # Where two words stand for one split, as "eval" and "test" do, each keeps its own name.
        self._words = {
            name if standard.count(name) == 1 else word: word
            for name, word in zip(standard, words, strict=True)
        }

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
        has_column = all(posixpath.basename(p.path).startswith(_SPLIT_KEY) for p in self._files)
        if not has_column and _are_named_as_splits(self._files):
            warnings.warn(
                f"{self._folder} holds the splits {', '.join(map(repr, self.splits))}, and they "
                f"are read as one source. Choose one with split={self.splits[0]!r}, or pass "
                "split='all' if that is meant.",
                stacklevel=4,
            )

    @property
    def splits(self) -> Sequence[str]:
        return list(self._words)

    def open_split(self, name: str) -> Source:
        if gaps := self.gaps_in(name):
            warnings.warn(summary_of(gaps), stacklevel=2)
        return self._request.open_files(self.paths_of(name))

    def gaps_in(self, name: str) -> list[str]:
        """Describe missing shards. The reader is given files by name, and so looks for none."""
        files = (
            (location, "*")
            for part in self._parts(name)
            for location in self._files[part]
            if location.name == posixpath.basename(part.path)
        )
        return list(numbering_problems([files]))

    def paths_of(self, name: str) -> Sequence[Location]:
        # Only a glob gives the `key=value` folders on the way their columns.
        globs = dict.fromkeys(_PARTITION.sub(r"\1=*/", part.path) for part in self._parts(name))
        return [self._folder.location / glob for glob in globs]

    def _parts(self, name: str) -> list[_Part]:
        return [part for part in self._files if part.word == self._words[name]]


def _rank(word: str) -> tuple[int, str]:
    return USUAL_ORDER.index(STANDARD_NAMES[word]), word


def _spaced(name: str) -> str:
    return _JOINED.sub(" ", name)


def _parts_of(paths: Sequence[str]) -> list[_Part | None]:
    """Return the outermost part of each path, passing folders that hold splits themselves.

    `ab_test/` is no split if `train.csv` and `test.csv` lie in it.
    """
    chains = [list(_parts_along(path)) for path in paths]
    inside: dict[_Part, set[str]] = collections.defaultdict(set)
    for chain in chains:
        for outer, inner in itertools.pairwise(chain):
            inside[outer].add(inner.split)
    holders = {part for part, splits in inside.items() if "train" in splits and len(splits) > 1}
    return [next((part for part in chain if part not in holders), None) for chain in chains]


def _parts_along(path: str) -> Iterator[_Part]:
    names = path.split("/")
    for depth, name in enumerate(names, 1):
        is_other_partition = depth < len(names) and "=" in name and not name.startswith(_SPLIT_KEY)
        words = {*split_words(_spaced(name))}
        if len(words) == 1 and not is_other_partition:
            yield _Part(words.pop(), "/".join(names[:depth]))


def _are_named_as_splits(parts: Collection[_Part]) -> bool:
    """Return whether a name for training rows and one for others start alike or end alike.

    `night_train_delays` and `ab_test_results` only happen to have such words.
    """
    training = {part.other_words for part in parts if part.split == "train"}
    held_out = {part.other_words for part in parts if part.split != "train"}
    if not training or not held_out:
        return False
    sides = zip(zip(*training, strict=True), zip(*held_out, strict=True), strict=True)
    return ("", "") in training | held_out or any({*one} & {*other} for one, other in sides)
