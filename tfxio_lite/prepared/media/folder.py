"""A folder of images or audio as a dataset."""

import functools
import warnings
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.arrow.batches import as_batch
from tfxio_lite.arrow.types import is_text, plain_type
from tfxio_lite.errors import DataError, NotFoundError, StorageError
from tfxio_lite.metadata.meanings import Meaning, with_meaning
from tfxio_lite.prepared.contract import Folder, Prepared, Request
from tfxio_lite.prepared.media import layout
from tfxio_lite.prepared.media.format import Files, MediaFormat
from tfxio_lite.prepared.media.listing import (
    METADATA_NAMES,
    Listing,
    is_table,
    list_media,
    may_hold_media,
    medium_of,
    subfolders,
)
from tfxio_lite.prepared.media.metadata import Metadata, by_spelling, read_metadata, spelling
from tfxio_lite.prepared.split_names import STANDARD_NAMES
from tfxio_lite.sources.source import Source

_LABEL = "label"


class _Rows(NamedTuple):
    """A split's rows: the paths in each column of files, and the rest, with labels still names."""

    files: dict[str, list[str]]
    rest: dict[str, pa.ChunkedArray]

    def take(self, rows: Sequence[int]) -> "_Rows":
        return _Rows(
            {name: [paths[row] for row in rows] for name, paths in self.files.items()},
            {name: column.take(rows) for name, column in self.rest.items()},
        )


class MediaFolder(Prepared):
    """All splits are listed, so that a class has one number whichever of them is opened."""

    kind = "a folder of images or audio"

    def __init__(self, folder: Folder, listing: Listing, request: Request) -> None:
        self._root, self._listing, self._request = folder.location, listing, request
        self._medium = listing.medium
        self._folders = layout.split_folders(listing.files[self._medium])
        self._shown, self._is_whole = list(self._folders), True
        # Where no folder holds a whole split: the rows of each, among those of "train".
        self._inner: dict[str, list[int]] = {}
        self._sizes = listing.files["image"] | listing.files["audio"] | listing.others

    @classmethod
    def recognise(cls, folder: Folder, request: Request) -> Self | None:
        if not may_hold_media(folder):
            return None
        found = cls(folder, listing := list_media(folder), request)
        tables = sum(is_table(folder, path) for path in listing.others)
        # A plot or a logo beside tables does not make them a folder of images.
        if tables and not found._metadata:
            is_outnumbered = tables >= len(listing.files[found._medium])
            if is_outnumbered or not found._class_names:
                return None
        if found._folders != {"train": ""}:
            return found
        name, parent = folder.location.name, Folder(folder.location.parent, folder.tree)
        if found._class_names and layout.wraps_split(name, parent.location.name):
            found = found._among_siblings(parent)
        elif layout.standard_split(name):
            found = found._among_siblings(folder)
        if found._root != folder.location:
            return found
        if name.lower() not in STANDARD_NAMES:
            found._divide()
        if found._class_names:
            _warn_of_other_numbers(folder)
        return found

    def _divide(self) -> None:
        """Look for splits inside the classes' folders, and in the files' names."""
        files = self._rows["train"].files
        self._inner = layout.inner_splits(next(iter(files.values())), self._class_names)
        self._shown = list(self._inner) or self._shown
        self.is_unsplit = not self._inner

    def _among_siblings(self, folder: Folder) -> Self:
        """Return one split's folder as a part of the dataset above it, with that one's classes."""
        parent, name = Folder(folder.location.parent, folder.tree), folder.location.name
        try:
            siblings = [each for each in parent.folders if layout.are_siblings(name, each)]
            if not siblings and parent.files.keys().isdisjoint(METADATA_NAMES):
                return self
            listing = list_media(parent, [name, *siblings, *METADATA_NAMES])
        except StorageError as error:
            raise StorageError(
                f"{folder} is named as a split, so its classes are numbered with those of the "
                f"splits beside it, which cannot be listed. Mend that, or rename it. {error}"
            ) from error
        whole = type(self)(parent, listing, self._request)
        whole._is_whole = False
        whole._shown = [split for split, at in whole._folders.items() if at == f"{name}/"]
        # A folder that wraps the split's files may have others beside it.
        own = sum(path.startswith(f"{name}/") for path in listing.files[self._medium])
        has_same_files = own == len(self._listing.files[self._medium])
        return whole if whole._shown and whole._medium == self._medium and has_same_files else self

    @property
    def splits(self) -> Sequence[str]:
        return self._shown

    def open_split(self, name: str) -> Source:
        self._require_rows_in_splits()
        outer = "train" if self._inner else name
        parts = {split: self._rows[outer].take(own) for split, own in self._inner.items()}
        rows = parts.pop(name, self._rows[outer])
        files = {column: self._found(paths) for column, paths in rows.files.items()}
        of_others = [self._found(paths) for part in parts.values() for paths in part.files.values()]
        self._warn_of_left_out(outer, [*files.values(), *of_others])
        rest = pa.table(rows.rest)
        if self._class_names and _LABEL in rows.rest:
            rest = _with_numbered_labels(rest, self._class_names)
        elif not self._has_metadata(outer):  # One class tells nothing.
            rest = pa.table({})
        return Source.of(MediaFormat(self._root, self._folders[outer], files, as_batch(rest)))

    @functools.cached_property
    def _metadata(self) -> list[Metadata]:
        read = (
            read_metadata(self._root, path, self._medium, self._request.open_files)
            for path in self._listing.metadata
        )
        return [each for each in read if each is not None]

    def _require_rows_in_splits(self) -> None:
        """Where one split's folder is opened alone, the others need not all have been listed."""
        for each in self._metadata if self._is_whole else ():
            placed = {row for split in self._folders for row in self._rows_in(split, each)}
            for row, path in enumerate(next(iter(each.files.values()))):
                if row not in placed:
                    raise DataError(
                        f"{path!r} lies in no split's folder. Correct the row, or remove it.",
                        origin=str(self._root / each.path),
                        row=row,
                    )

    def _has_metadata(self, split: str) -> bool:
        return any(self._rows_in(split, each) for each in self._metadata)

    def _rows_in(self, split: str, metadata: Metadata) -> list[int]:
        """A file inside a split's folder is all that split's. One above goes by its rows' paths."""
        folder, paths = self._folders[split], next(iter(metadata.files.values()))
        if metadata.path.startswith(folder):
            return list(range(len(paths)))
        if metadata.path.startswith(tuple(self._folders.values())):
            return []
        return [row for row, path in enumerate(paths) if path.startswith(folder)]

    @functools.cached_property
    def _rows(self) -> dict[str, _Rows]:
        return {
            split: self._described_rows(split) or self._rows_by_class(folder)
            for split, folder in self._folders.items()
        }

    def _rows_by_class(self, folder: str) -> _Rows:
        paths = [path for path in self._listing.files[self._medium] if path.startswith(folder)]
        if not (classes := layout.classes_of(paths, folder)):
            return _Rows({self._medium: paths}, {})
        labels = pa.chunked_array([list(classes.values())], pa.string())
        return _Rows({self._medium: list(classes)}, {_LABEL: labels})

    def _described_rows(self, split: str) -> _Rows | None:
        parts = [(each, rows) for each in self._metadata if (rows := self._rows_in(split, each))]
        if not parts:
            return None
        tables = [
            pa.table(
                {name: each.table[name].take(rows) for name in each.table.column_names}
                | {name: [paths[row] for row in rows] for name, paths in each.files.items()}
            )
            for each, rows in parts
        ]
        table = self._joined(tables, [each for each, _ in parts])
        files = {name: table[name].to_pylist() for name in parts[0][0].files}
        return _Rows(files, {name: table[name] for name in table.column_names if name not in files})

    def _joined(self, tables: Sequence[pa.Table], origins: Sequence[Metadata]) -> pa.Table:
        places = ", ".join(str(self._root / each.path) for each in origins[:3])
        if len({each.path.rpartition("/")[0] for each in origins}) < len(origins):
            raise DataError(f"one folder has several metadata files: {places}. Keep one.")
        if len({tuple(each.files) for each in origins}) > 1:
            raise DataError(f"the columns of file names differ among {places}. Make them agree.")
        try:
            return pa.concat_tables(tables, promote_options="permissive")
        except pa.ArrowException as error:
            raise DataError(f"the columns of {places} do not agree: {error}") from None

    @functools.cached_property
    def _class_names(self) -> tuple[str, ...]:
        labels = {s: rows.rest[_LABEL] for s, rows in self._rows.items() if _LABEL in rows.rest}
        if not any(is_text(plain_type(column.type)) for column in labels.values()):
            return ()
        names = layout.class_names(
            {s: pc.unique(x.cast(pa.string())).drop_null().to_pylist() for s, x in labels.items()}
        )
        return names if len(names) > 1 or self._metadata else ()

    def _found(self, paths: Sequence[str]) -> Files:
        """Only what was listed is read, so no metadata file can point outside the folder."""
        if any(path not in self._sizes for path in paths):
            listed = by_spelling(self._sizes)
            paths = [
                path if path in self._sizes else listed.get(spelling(path), path) for path in paths
            ]
        if missing := [path for path in paths if path not in self._sizes]:
            raise NotFoundError(
                f"A metadata file names {missing[0]!r}, which is not among the files in "
                f"{self._root}. Rows like this: {len(missing):,}. A file_name is a path from the "
                "metadata file's folder, with its extension. Correct it, or remove the row."
            )
        sizes = np.array([self._sizes[path] for path in paths], np.int64)
        return Files(medium_of(paths[0]) or self._medium, pa.array(paths, pa.large_string()), sizes)

    def _warn_of_left_out(self, split: str, columns: Collection[Files]) -> None:
        used = {path for files in columns for path in files.paths.to_pylist()}
        used.update(each.path for each in self._metadata)
        elsewhere = tuple(folder for name, folder in self._folders.items() if name != split)
        listing = self._listing
        candidates = [*listing.files[self._medium], *listing.unexpected, *listing.metadata]
        if left := [x for x in candidates if x not in used and not x.startswith(elsewhere)]:
            warnings.warn(
                f"{self._root / left[0]} is not read. Files like this: {len(left):,}. Rows are the "
                f"{self._medium} files in the folders of the splits and classes, or else those in "
                "the file_name column of a metadata.csv, .jsonl or .parquet. Move others away.",
                stacklevel=2,
            )


def _warn_of_other_numbers(folder: Folder) -> None:
    """A folder such as `holdout` is not named as a split, but may hold `train`'s classes."""
    train = Folder(folder.location.parent, folder.tree) / "train"
    try:
        theirs, own = set(subfolders(train)), set(subfolders(folder))
    except StorageError:  # Whoever may read a folder need not be allowed beside it.
        return
    if theirs & own and theirs != own:
        warnings.warn(
            f"{folder} has other classes than {train}, so its labels are numbered differently. For "
            f"the same numbers, open the folder above with split={folder.location.name!r}.",
            stacklevel=2,
        )


def _with_numbered_labels(table: pa.Table, names: tuple[str, ...]) -> pa.Table:
    labels = pc.index_in(table[_LABEL].cast(pa.string()), pa.array(names, pa.string()))
    field = with_meaning(pa.field(_LABEL, pa.int64()), Meaning(class_names=names))
    return table.set_column(table.column_names.index(_LABEL), field, labels.cast(pa.int64()))
