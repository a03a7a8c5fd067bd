"""A named index of evenly spaced integers, for which pandas stores a description and no column."""

import json
import warnings
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.access import from_numpy

_KEY = b"pandas"


class RangeIndex(NamedTuple):
    name: str
    values: range

    def column(self, first_row: int, rows: int) -> pa.Array:
        numbers = self.values.start + self.values.step * np.arange(first_row, first_row + rows)
        return from_numpy(numbers.astype(np.int64, copy=False), pa.int64())

    def added_to(self, schema: pa.Schema) -> pa.Schema:
        """Return the schema that `preserve_index=True` would have given."""
        document = json.loads(schema.metadata[_KEY])
        types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
        document["index_columns"] = [self.name]
        document["columns"].append({"name": self.name, "field_name": self.name, **types})
        metadata = {**schema.metadata, _KEY: json.dumps(document).encode()}
        return schema.append(pa.field(self.name, pa.int64())).with_metadata(metadata)


def described_index(schema: pa.Schema) -> RangeIndex | None:
    """Return the named index that is in a schema's metadata, and not among its columns."""
    try:
        document = json.loads((schema.metadata or {})[_KEY])
        (index,) = document["index_columns"]
        values = range(index["start"], index["stop"], index["step"])
        name, is_whole = index["name"], isinstance(document["columns"], list)
    except (LookupError, TypeError, ValueError, RecursionError):  # It describes no range.
        return None
    fits = max(map(abs, (values.start, values.stop, values.stop - values.start))) < 2**63
    if name is None or str(name) in schema.names or not (is_whole and fits):
        return None
    return RangeIndex(str(name), values)


def warn_of_described_index(schema: pa.Schema) -> None:
    """A table keeps its metadata when it is sorted or cut, so the range may not be its rows'."""
    if (index := described_index(schema)) is not None:
        warnings.warn(
            f"The pandas index {index.name!r} is only in the table's metadata, which does not "
            "follow its rows, so it is left out. To keep it, give the DataFrame or its file, or "
            "make the table with preserve_index=True. To drop it, call replace_schema_metadata().",
            stacklevel=2,
        )
