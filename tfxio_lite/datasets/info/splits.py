"""What is known about each split, and about any selection of rows, without reading them."""

import dataclasses
import os
import posixpath
from collections.abc import Iterable, Sequence
from typing import Any

from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatistics

from tfxio_lite.errors import UnknownNameError
from tfxio_lite.prepared.split_expressions import Rows, Selection, selected_rows
from tfxio_lite.sources.ranges import spans_between
from tfxio_lite.storage.filesystems import LocationText
from tfxio_lite.tensors.values import splits_of

_UNITS = ("KiB", "MiB", "GiB", "TiB", "PiB")


class Size(int):
    """A number of bytes that prints with its unit.

    >>> Size(3 << 19)
    1.50 MiB
    """

    def __repr__(self) -> str:
        power = min(max(self.bit_length() - 1, 0) // 10, len(_UNITS))
        return f"{self / 1024**power:.2f} {_UNITS[power - 1]}" if power else f"{self:d} bytes"


@dataclasses.dataclass(frozen=True)
class FileInstruction:
    """`take` rows of one shard, after its first `skip`."""

    filename: str
    skip: int
    take: int
    examples_in_shard: int

    @property
    def takes_all(self) -> bool:
        return self.skip + self.take == self.examples_in_shard

    def basename(self) -> str:
        if isinstance(self.filename, LocationText):  # It may end in options.
            return self.filename.location.name
        return os.path.basename(self.filename)

    def dirname(self) -> str:
        if isinstance(self.filename, LocationText):
            return self.filename.location.parent.uri
        return os.path.dirname(self.filename)

    def replace(self, **changes: Any) -> "FileInstruction":
        return dataclasses.replace(self, **changes)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SplitInfo:
    """One split.

    Attributes:
        name: such as "train".
        shard_lengths: the examples in each file.
        num_bytes: the size of its files.
        statistics: empty where they were skipped.
        filenames: the files' names, in order.
        path: its folder, which `open_dataset` and pyarrow read.
        fingerprint: a digest of its content.
    """

    name: str
    shard_lengths: list[int]
    num_bytes: int
    statistics: DatasetFeatureStatistics = dataclasses.field(
        default_factory=DatasetFeatureStatistics
    )
    filenames: list[str] = dataclasses.field(default_factory=list)
    path: str = ""
    fingerprint: str = ""

    @property
    def num_examples(self) -> int:
        """How many examples it has."""
        return sum(self.shard_lengths)

    @property
    def num_shards(self) -> int:
        """How many files it has."""
        return len(self.shard_lengths)

    @property
    def filepaths(self) -> list[str]:
        """The files' paths, in order."""
        return [posixpath.join(self.path, name) for name in self.filenames]

    @property
    def file_instructions(self) -> list[FileInstruction]:
        """Which rows of which file make up the split, in order."""
        return self._instructions_between(0, self.num_examples)

    def _instructions_between(self, start: int, stop: int) -> list[FileInstruction]:
        paths = self.filepaths
        return [
            FileInstruction(paths[shard], first, last - first, self.shard_lengths[shard])
            for shard, first, last in spans_between(splits_of(self.shard_lengths), start, stop)
            if first < last
        ]

    def replace(self, **changes: Any) -> "SplitInfo":
        """Return a copy with some fields changed.

        Args:
            **changes: new values, by the fields' names.
        """
        return dataclasses.replace(self, **changes)

    def __repr__(self) -> str:
        return f"<SplitInfo num_examples={self.num_examples}, num_shards={self.num_shards}>"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SubSplitInfo:
    """The rows that a split expression selects."""

    name: str | Selection
    file_instructions: list[FileInstruction]

    @property
    def shard_lengths(self) -> list[int]:
        return [instruction.take for instruction in self.file_instructions]

    @property
    def num_examples(self) -> int:
        return sum(self.shard_lengths)

    @property
    def num_shards(self) -> int:
        return len(self.file_instructions)

    @property
    def filepaths(self) -> list[str]:
        return [instruction.filename for instruction in self.file_instructions]

    @property
    def filenames(self) -> list[str]:
        return [instruction.basename() for instruction in self.file_instructions]

    def __repr__(self) -> str:
        return f"<SubSplitInfo {self.name} num_examples={self.num_examples}>"


class SplitDict(dict[str, SplitInfo]):
    """Splits by name. Any split expression is a key too.

    Args:
        split_infos: a `SplitInfo` for each split.

    >>> splits = SplitDict([SplitInfo("train", [6, 4], 0, filenames=["a", "b"])])
    >>> splits["train[50%:]"].shard_lengths, splits.total_num_examples
    ([1, 4], 10)
    """

    def __init__(self, split_infos: Iterable[SplitInfo] = ()) -> None:
        super().__init__((split.name, split) for split in split_infos)

    def __missing__(self, key: str | Selection) -> SubSplitInfo:
        return SubSplitInfo(key, self._instructions(self._rows(key)))

    @property
    def total_num_examples(self) -> int:
        """The examples of all splits."""
        return sum(split.num_examples for split in self.values())

    def _rows(self, split: str | Selection) -> list[Rows]:
        if not self:
            raise UnknownNameError(
                f"Split {split!r:.60} is unknown, because no split is known before the dataset "
                "is built. Call download_and_prepare() first."
            )
        return selected_rows(split, {name: each.shard_lengths for name, each in self.items()})

    def _instructions(self, selected: Sequence[Rows]) -> list[FileInstruction]:
        return [
            instruction
            for name, start, stop in selected
            for instruction in self[name]._instructions_between(start, stop)
        ]
