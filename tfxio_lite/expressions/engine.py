"""DuckDB, shut off from everything but the rows that it is handed."""

import contextlib
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.types import is_binary_like, is_list_like
from tfxio_lite.errors import ArgumentError, DataError, import_optional
from tfxio_lite.tensors.strings import ByteStrings

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

REQUIREMENT = "tfxio-lite[sql]"

_SETTINGS = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "python_enable_replacements": False,  # Otherwise a table's name may find a Python variable.
    "temp_directory": "",
}
_COLOURS = re.compile(r"\x1b\[\d+m")


class QueryError(ArgumentError, RuntimeError):
    """A query is not valid. tfx-bsl raised a RuntimeError for this."""


def connect(threads: int | None = None) -> "DuckDBPyConnection":
    """Return a connection that reaches no file, network or extension, and cannot be made to."""
    settings = _SETTINGS if threads is None else _SETTINGS | {"threads": threads}
    connection = import_optional("duckdb", REQUIREMENT).connect(":memory:", config=settings)
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET lock_configuration = true")
    return connection


@contextlib.contextmanager
def query_errors() -> Iterator[None]:
    """Turn what sqlglot and DuckDB raise into our errors."""
    duckdb = import_optional("duckdb", REQUIREMENT)
    sqlglot = import_optional("sqlglot", REQUIREMENT)
    try:
        yield
    except (duckdb.DataError, duckdb.InvalidInputException) as error:
        raise DataError(f"the query failed on a value. {_summary(error)}") from None
    except (duckdb.Error, sqlglot.errors.SqlglotError, RecursionError) as error:
        raise QueryError(f"The query is not valid. {_summary(error)}") from None
    except RuntimeError as error:
        if isinstance(error.__cause__, KeyboardInterrupt):  # DuckDB wraps it.
            raise KeyboardInterrupt from None
        raise


def result_batches(connection: "DuckDBPyConnection", sql: str) -> pa.RecordBatchReader:
    result = connection.sql(sql)
    # DuckDB renamed this method.
    return (getattr(result, "to_arrow_reader", None) or result.fetch_arrow_reader)(1 << 16)


def sql_array(array: pa.Array) -> pa.Array:
    """Return a column in types that SQL can work on. Bytes become text."""
    array = access.plain_array(array)
    data_type = array.type
    nulls = access.null_mask(array) if array.null_count else None
    if is_list_like(data_type):
        offsets, items = access.list_parts(array)
        items = sql_array(items)
        return access.large_list(pa.large_list(items.type), offsets, items, nulls)
    if pa.types.is_struct(data_type) and data_type.num_fields:
        return pa.StructArray.from_arrays(
            [sql_array(child) for child in array.flatten()],
            [field.name for field in data_type],
            mask=None if nulls is None else access.from_numpy(nulls, pa.bool_()),
        )
    if is_binary_like(data_type):
        return as_text(array)
    return array.cast(pa.float32()) if pa.types.is_float16(data_type) else array


def as_text(array: pa.Array) -> pa.Array:
    """Return values as text, with an escape for each byte that is not UTF-8."""
    if not is_binary_like(array.type):
        return array.cast(pa.large_string())
    array = array.cast(pa.large_binary())
    try:
        return array.cast(pa.large_string())
    except pa.ArrowInvalid:
        encoded = array.dictionary_encode()
        distinct = ByteStrings(encoded.dictionary).to_objects()
        texts = np.array([escaped_text(each) for each in distinct], object)
        return pa.array(texts, pa.large_string()).take(encoded.indices)


def escaped_text(value: bytes) -> str:
    return value.decode(errors="backslashreplace")


def _summary(error: Exception) -> str:
    # What follows is the statement itself, which for slices is not the one that the user wrote,
    # or advice on settings that are locked.
    text = _COLOURS.sub("", str(error)).partition("\nLINE ")[0]
    return " ".join(text.split()).partition(" Use TRY(")[0][:500]
