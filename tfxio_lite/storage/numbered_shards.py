"""Tell from names such as `train-00002-of-00003` that files are missing, or from two exports."""

import collections
import fnmatch
import itertools
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tfxio_lite.storage.filesystems import Location

_NUMBERED = re.compile(r"(.*?)(?<!\d)(\d{1,6})([-_]of[-_](\d{1,6})(?!\d))(.*)", re.DOTALL)
# What may differ between two copies of a shard: the Hugging Face Hub's hash, and compression.
_INCIDENTAL = re.compile(r"^-[0-9a-f]{16}|\.(gz|zst|bz2)$")
_MOST_NAMED = 3


class _Shard(NamedTuple):
    search: int
    location: Location
    name_glob: str
    prefix: str
    digits: str
    of_total: str
    total: int
    suffix: str

    @property
    def series(self) -> Hashable:
        """One export may be spread over several folders, but not over partitions."""
        partition = tuple(name for name in self.location.parent.path.split("/") if "=" in name)
        return partition, self.prefix, _INCIDENTAL.sub("", self.suffix)

    @property
    def folder(self) -> Hashable:
        return self.search, self.location.parent.path

    def name_of(self, number: int) -> str:
        return f"{self.prefix}{number:0{len(self.digits)}d}{self.of_total}{self.suffix}"


def numbering_problems(searches: Iterable[Iterable[tuple[Location, str]]]) -> Iterator[str]:
    """Describe each faulty series among what the paths of a list have found.

    A file comes with the glob that chose it in its folder.
    """
    shards = [each for search, files in enumerate(searches) for each in _numbered(search, files)]
    faulty = [
        shard
        for series in _grouped(shards, lambda shard: shard.series)
        if not _is_whole(series)
        for shard in series
    ]
    for neighbours in _grouped(faulty, lambda shard: shard.folder):
        # People count from 1, without padding, and give each part a name: `jan_1_of_2`.
        if _is_whole(neighbours) and not any(each.digits.startswith("0") for each in neighbours):
            continue
        for series in _grouped(neighbours, lambda shard: shard.series):
            if problem := _two_exports(series) or _gaps(series):
                yield problem


def _numbered(search: int, files: Iterable[tuple[Location, str]]) -> Iterator[_Shard]:
    for location, glob in files:
        if parts := _NUMBERED.fullmatch(location.name):
            prefix, digits, of_total, total, suffix = parts.groups()
            if int(digits) <= int(total):
                yield _Shard(search, location, glob, prefix, digits, of_total, int(total), suffix)


def _grouped(shards: Iterable[_Shard], key: Callable[[_Shard], Hashable]) -> Iterable[list[_Shard]]:
    groups = collections.defaultdict(list)
    for shard in shards:
        groups[key(shard)].append(shard)
    return groups.values()


def _is_whole(shards: Sequence[_Shard]) -> bool:
    if {shard.total for shard in shards} != {len(shards)}:
        return False
    return sorted(int(shard.digits) for shard in shards) == list(_expected_numbers(shards))


def _expected_numbers(shards: Sequence[_Shard]) -> range:
    """Most writers count from 0, and some from 1."""
    first = int(any(int(shard.digits) == shard.total for shard in shards))
    return range(first, first + shards[0].total)


def _two_exports(shards: Sequence[_Shard]) -> str | None:
    first_of_number: dict[int, _Shard] = {}
    for shard in shards:
        # Counted from 0 there is no shard with the total's number, and from 1 none with 0.
        other = first_of_number.setdefault(int(shard.digits) % max(shard.total, 1), shard)
        other = other if shard.total == shards[0].total else shards[0]
        if other is not shard:
            return (
                f"{shard.location.parent} holds shards of two exports, such as "
                f"{other.location.name} and {shard.location.name}, so rows may come twice. Remove "
                "the older ones, or choose files by a narrower glob or a list."
            )
    return None


def _gaps(shards: Sequence[_Shard]) -> str | None:
    """A shard that the glob would not have chosen anyway is not missing."""
    first, present = shards[0], {int(shard.digits) for shard in shards}
    absent = (first.name_of(n) for n in _expected_numbers(shards) if n not in present)
    missing = (name for name in absent if fnmatch.fnmatchcase(name, first.name_glob))
    names = list(itertools.islice(missing, _MOST_NAMED + 1))
    if not names:
        return None
    shown = ", ".join(names[:_MOST_NAMED]) + " and more" * (len(names) > _MOST_NAMED)
    if names == [first.name_of(0)]:
        shown += f" (or {first.name_of(first.total)}, if they count from 1)"
    shown = re.sub(r"(?<=\d)-[0-9a-f]{16}", "-*", shown)  # An absent shard's hash is unknown.
    return (
        f"{first.location.parent} lacks {shown}"
        ", so rows are missing. Finish the copy or export, or choose the files that are there by "
        "a narrower glob or a list."
    )
