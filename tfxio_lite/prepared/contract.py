"""What a kind of prepared data supplies. `split=` is written once on top of it, in splits.py."""

import abc
import dataclasses
import functools
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Protocol, Self

from tfxio_lite.errors import DataError, LimitError
from tfxio_lite.limits import MAX_MANIFEST_BYTES
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.discovery import DataFile
from tfxio_lite.storage.documents.manifest import Summary
from tfxio_lite.storage.filesystems import Location, listing
from tfxio_lite.typing import JsonObject


class Folder:
    """A folder that is being recognised. However many kinds look at it, it is listed once."""

    def __init__(self, location: Location, tree: listing.Tree | None = None) -> None:
        self.location = location
        self.tree = listing.Tree() if tree is None else tree

    def __str__(self) -> str:
        return str(self.location)

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.location / name, self.tree)

    @functools.cached_property
    def files(self) -> Mapping[str, int]:
        """The size of each file that is directly inside, by name. Hidden ones count too."""
        entries = self.tree.entries(self.location)
        return {info.base_name: info.size for info in entries if info.is_file}

    @functools.cached_property
    def folders(self) -> Sequence[str]:
        """The sorted names of all else that is directly inside."""
        return [info.base_name for info in self.tree.entries(self.location) if not info.is_file]

    def walk(self) -> Iterator[DataFile]:
        """Yield the files at any depth that are not hidden. A store is asked for one listing."""
        self.tree.expect_all_below(self.location)
        for info in listing.visible_entries(self.tree, self.location):
            if info.is_file:
                yield DataFile(self.location.at(info.path), info.size)
            else:
                yield from (self / info.base_name).walk()

    def read_json(self, name: str) -> JsonObject:
        """Return the object in one of `files`."""
        location = self.location / name
        if self.files.get(name, 0) > MAX_MANIFEST_BYTES:
            raise LimitError(
                f"it is past the limit of {MAX_MANIFEST_BYTES:,} bytes.", origin=str(location)
            )
        try:
            document = json.loads(location.read_bytes())
        except (ValueError, RecursionError) as error:
            raise DataError(f"it is not JSON: {error}. Restore it.", origin=str(location)) from None
        if not isinstance(document, dict):
            raise DataError("it does not hold a JSON object. Restore it.", origin=str(location))
        return document


class FileOpener(Protocol):
    """Opens files or folders as `open_dataset` does, with the caller's `schema` and options.

    `stated` are the options that the dataset itself states. The caller's come before them.
    """

    def __call__(
        self, files: Sequence[Location], format: str | None = None, **stated: object
    ) -> Source: ...


@dataclasses.dataclass(frozen=True)
class Request:
    """What the caller of `open_dataset` asked for. Of `split=`, it says only if one was given."""

    open_files: FileOpener
    config: str | None = None
    version: int | str | None = None
    options: Mapping[str, object] = dataclasses.field(default_factory=dict)
    is_split: bool = False


class Prepared(abc.ABC):
    """One config and version of a dataset. Recognising it reads no rows.

    Attributes:
        kind: what it is, for messages, such as "a Delta table".
        takes: which of "config", "version", "schema" and "options" it honours. The rest are
            refused before a split is opened.
        configs: the names of all configs, where there is a choice.
        is_unsplit: nothing divides its rows, and "train" is only our name for all of them.
    """

    kind: ClassVar[str]
    takes: ClassVar[frozenset[str]] = frozenset()
    configs: Sequence[str] = ()
    is_unsplit: bool = False

    @classmethod
    @abc.abstractmethod
    def recognise(cls, folder: Folder, request: Request) -> Self | None:
        """Return the dataset in this folder, or None if the folder is of another kind.

        Every plain folder passes through here, so go by `folder.files` and `folder.folders` before
        asking the store for more.
        """

    @property
    @abc.abstractmethod
    def splits(self) -> Sequence[str]:
        """The names of the splits, in the order that "all" reads them. Unsplit rows are "train"."""

    @abc.abstractmethod
    def open_split(self, name: str) -> Source:
        """Return all rows of one of `splits`."""

    def shard_lengths(self, name: str, source: Source) -> Sequence[int]:
        """Return the rows in each file of an opened split, as `train[:2shard]` counts them."""
        by_file = itertools.groupby(source.format.fragments, lambda fragment: fragment.path)
        return [sum(fragment.num_rows for fragment in fragments) for _, fragments in by_file]

    def verify_split(self, name: str) -> Summary | None:
        """Check every byte of a split against its checksums. Return None if it has none."""
        return None
