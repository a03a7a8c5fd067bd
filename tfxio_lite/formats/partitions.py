"""The columns that `key=value` folders add to the files below them."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.access import from_numpy
from tfxio_lite.errors import DataError
from tfxio_lite.storage.discovery import DataFile

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Partition(NamedTuple):
    field: pa.Field
    value_of_file: Sequence[object]

    def column(self, index: int, rows: int) -> pa.Array:
        """Repeat a file's value. This goes by buffers, because `pa.scalar` imports pandas."""
        value = self.value_of_file[index]
        if value is None:
            return pa.nulls(rows, self.field.type)
        if self.field.type == pa.int64():
            return from_numpy(np.full(rows, value, np.int64), self.field.type)
        if not isinstance(value, str):  # A Delta table declares its partitions' types.
            return pa.repeat(pa.scalar(value, self.field.type), rows)
        text = value.encode()
        buffers = [None, pa.py_buffer(np.array([0, len(text)], np.int32)), pa.py_buffer(text)]
        return pa.repeat(pa.Array.from_buffers(self.field.type, 1, buffers)[0], rows)


def partitions_of(files: Sequence[DataFile], stored: Collection[str]) -> dict[str, Partition]:
    """Return a column for each key, except for those that the files hold themselves."""
    all_pairs = (file.listed_partition + file.partition for file in files)
    found = [{key: value for key, value in pairs if key not in stored} for pairs in all_pairs]
    for file, values in zip(files, found, strict=True):
        if values.keys() != found[0].keys():
            raise DataError(
                f"its folders give the partition columns {list(values)}, but those of "
                f"{files[0].location} give {list(found[0])}. Open these files apart.",
                origin=str(file.location),
            )
    return {key: _typed(key, [values[key] for values in found]) for key in found[0]}


def _typed(key: str, texts: list[str | None]) -> Partition:
    if all(text is None or _PLAIN_INTEGER.fullmatch(text) for text in texts):
        numbers = [None if text is None else int(text) for text in texts]
        return Partition(pa.field(key, pa.int64()), numbers)
    return Partition(pa.field(key, pa.string()), texts)
