"""One SELECT, in DuckDB's dialect, over a source's tensors."""

import math
import re
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import empty_batch
from tfxio_lite.arrow.types import is_list_like
from tfxio_lite.errors import DataError, import_optional
from tfxio_lite.expressions import engine
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.sources.source import Source

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

TABLE = "data"

_POLL_SECONDS = 0.05

_Result = TypeVar("_Result")


def run_query(
    source: Source, sql: str, progress: bool | None
) -> Generator[pa.RecordBatch, None, None]:
    """Yield the result in batches, the first of which is empty. The source is the table `data`."""
    with engine.connect() as connection, ThreadPoolExecutor(1, "tfxio_lite-query") as thread:
        batches = _result(connection, source, sql, progress)
        # Python would not see Ctrl-C while DuckDB works on its main thread.
        step = thread.submit(next, batches, None)
        try:
            while (batch := _awaited(step)) is not None:
                step = thread.submit(next, batches, None)
                yield batch
        finally:
            while wait([step], _POLL_SECONDS).not_done:
                connection.interrupt()
            batches.close()


def _awaited(step: Future[_Result]) -> _Result:
    """A wait without a timeout sleeps through a Ctrl-C that the system hands to another thread."""
    while wait([step], _POLL_SECONDS).not_done:
        pass
    return step.result()


def _result(
    connection: "DuckDBPyConnection", source: Source, sql: str, progress: bool | None
) -> Generator[pa.RecordBatch, None, None]:
    with engine.query_errors():
        statements = connection.extract_statements(sql)
    if [statement.type.name for statement in statements] != ["SELECT"]:
        raise engine.QueryError(f"Expected one SELECT, such as: SELECT count(*) FROM {TABLE}")
    table = _Table(_columns_in_use(source, sql), progress)
    connection.register(TABLE, table)
    try:
        with engine.query_errors(), engine.result_batches(connection, sql) as reader:
            yield empty_batch(reader.schema)
            yield from reader
    except Exception as error:
        if table.failure is not None:  # DuckDB keeps only its text.
            raise table.failure from None
        # DuckDB would suggest one of its own tables.
        if found := re.search(r"Table with name (.+?) does not exist", str(error)):
            raise engine.QueryError(
                f"There is no table {found[1]!r}. The dataset is always called {TABLE}: write "
                f"FROM {TABLE}."
            ) from None
        if "Cannot access file" in str(error):
            raise engine.QueryError(f"{error}. The dataset is the table {TABLE}.") from None
        if isinstance(error, (OSError, pa.ArrowException)):  # DuckDB's errors, in mid-stream.
            raise DataError(f"the query failed on a value. {error}") from None
        raise


class _Table:
    """A stream that starts again each time that the query reads it."""

    def __init__(self, source: Source, progress: bool | None) -> None:
        self._source, self._progress = source, progress
        self._dense = {
            layout.values[0]: layout
            for layout in source.layouts.values()
            if layout.kind == "dense" and layout.shape_column is None
        }
        self._schema = self._shaped(empty_batch(source.schema)).schema
        self.failure: BaseException | None = None

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        reader = pa.RecordBatchReader.from_batches(self._schema, self._batches())
        return reader.__arrow_c_stream__(requested_schema)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        try:
            yield from map(self._shaped, self._source.scan(self._progress, "Querying"))
        except Exception as error:
            self.failure = error
            raise

    def _shaped(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = {name: engine.sql_array(batch[name]) for name in batch.schema.names}
        for name, layout in self._dense.items():
            columns[name] = _in_shape(columns[name], layout)
        return pa.record_batch(columns)


def _in_shape(column: pa.Array, layout: Layout) -> pa.Array:
    """Unflatten a dense tensor's rows: a scalar is a scalar, and a matrix a list of lists."""
    shape = [size or 0 for size in layout.spec.shape[1:]]
    if not is_list_like(column.type) or is_list_like(column.type.value_type) or 0 in shape:
        return column
    offsets, items = access.list_parts(column)
    nulls = access.null_mask(column)
    wrong = (offsets[1:] - offsets[:-1] != math.prod(shape)) & ~nulls
    if wrong.any():
        raise DataError(f"a row does not have the shape {shape}. Correct the schema.", layout.name)
    if not shape:
        return items.take(pa.array(offsets[:-1], mask=nulls)) if nulls.any() else items
    for size in reversed(shape[1:]):
        inner = access.uniform_offsets(len(items) // size, size)
        items, offsets = access.large_list(pa.large_list(items.type), inner, items), offsets // size
    return access.large_list(pa.large_list(items.type), offsets, items, nulls)


def _columns_in_use(source: Source, sql: str) -> Source:
    """Leave out the columns that a plain query does not name, so that they are not read."""
    sqlglot = import_optional("sqlglot", engine.REQUIREMENT)
    exp, text = sqlglot.exp, sql.lower()
    if not text.lstrip().startswith("select") or "natural" in text or "pivot" in text:
        return source
    try:
        query = sqlglot.parse_one(sql, "duckdb")
    except sqlglot.errors.SqlglotError:
        return source
    names = {each.name.lower() for each in query.find_all(exp.Identifier)}
    tables = {table.alias_or_name.lower() for table in query.find_all(exp.Table)}
    takes_all = (
        any(not isinstance(star.parent, exp.Count) for star in query.find_all(exp.Star))
        or query.find(exp.Columns, exp.PositionalColumn, exp.Subquery, exp.SetOperation, exp.CTE)
        or any(alias.columns for alias in query.find_all(exp.TableAlias))
        or any(column.name.lower() in tables for column in query.find_all(exp.Column))
        or len({name.lower() for name in source.columns}) < len(source.columns)
    )
    if takes_all:
        return source
    columns = tuple(name for name in source.columns if name.lower() in names) or source.columns[:1]
    layouts = {k: v for k, v in source.layouts.items() if set(v.columns) <= set(columns)}
    return Source(source.format, columns, layouts)
