"""A metadata file: a table whose `file_name` column names the files beside or below it."""

import posixpath
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa

from tfxio_lite.arrow.types import is_text, plain_type
from tfxio_lite.errors import DataError
from tfxio_lite.prepared.contract import FileOpener
from tfxio_lite.storage.filesystems import Location

_KEY = "file_name"


class Metadata(NamedTuple):
    """One metadata file's rows.

    Attributes:
        path: its own, below the dataset's folder.
        table: all columns but those of file names.
        files: for each column that is to hold files, each row's path below the dataset's folder.
    """

    path: str
    table: pa.Table
    files: dict[str, list[str]]


def read_metadata(
    root: Location, path: str, medium: str, open_files: FileOpener
) -> Metadata | None:
    """Return None for a table that names no files. `mask_file_name` gives the column `mask`."""
    source = open_files([root / path])
    keys = [name for name in source.columns if name == _KEY or name.endswith(f"_{_KEY}")]
    if not keys:
        return None
    table = pa.Table.from_batches(list(source.scan()), source.schema)
    files, folder = {}, posixpath.dirname(path)
    for key in sorted(keys, key=lambda key: key != _KEY):
        name, column = key.removesuffix(f"_{_KEY}") if key != _KEY else medium, table[key]
        if name in files or name in table.column_names:
            raise DataError(
                f"{key!r} gives a column {name!r}, and there is one already. Rename that one.",
                origin=str(root / path),
            )
        names = column.to_pylist()
        if names and (column.null_count or not is_text(plain_type(column.type))):
            raise DataError(
                f"{key!r} must be a file's path in every row. Correct the row, or remove it.",
                origin=str(root / path),
                row=names.index(None) if column.null_count else 0,
            )
        files[name] = [_joined(folder, each) for each in names]
    return Metadata(path, table.drop_columns(keys), files)


def _joined(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name.replace("\\", "/")))


def by_spelling(sizes: Mapping[str, int]) -> dict[str, str]:
    """Return the listed paths by `spelling`, since macOS stores accents apart from letters."""
    return {spelling(path): path for path in sizes}


def spelling(path: str) -> str:
    return unicodedata.normalize("NFC", path)
