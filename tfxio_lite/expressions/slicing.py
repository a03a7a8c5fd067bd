"""Which slices of the data each row belongs to, as a SQL query decides."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import empty_batch
from tfxio_lite.arrow.types import same_meaning
from tfxio_lite.errors import ArgumentError, SpecMismatchError, import_optional
from tfxio_lite.expressions import engine
from tfxio_lite.expressions.engine import QueryError

SliceKey = tuple[tuple[str, str], ...]


class Memberships(NamedTuple):
    """Row `rows[i]` is in the slice `keys[slices[i]]`. The rows ascend. Keys may repeat."""

    rows: np.ndarray
    slices: np.ndarray
    keys: list[SliceKey]


class RecordBatchSQLSliceQuery:
    """A query, in BigQuery's dialect, that gives each row's slices.

    It is `SELECT ARRAY(inner) FROM Examples AS example`, or just the inner query, which selects
    one STRUCT for each slice. It can be pickled, and shared by threads.

    Args:
        sql: the query.
        arrow_schema: that of the batches.

    Raises:
        ArgumentError: the query is not valid for this schema.
        MissingDependencyError: the extra `sql` is not installed.

    >>> batch = pa.record_batch({"f1": [[2, 3], None], "f2": [[None], [20]]})
    >>> sql = "SELECT STRUCT(f1, f2 AS b) FROM example.f1, example.f2"
    >>> RecordBatchSQLSliceQuery(sql, batch.schema).Execute(batch)
    [[[('f1', '2'), ('b', 'NULL')], [('f1', '3'), ('b', 'NULL')]], []]
    """

    def __init__(self, sql: str, arrow_schema: pa.Schema) -> None:
        if not isinstance(sql, str) or not isinstance(arrow_schema, pa.Schema):
            raise ArgumentError("Expected the query as a string, and then a pyarrow Schema.")
        import_optional("sqlglot", engine.REQUIREMENT)
        from tfxio_lite.expressions import slice_sql
        from tfxio_lite.expressions.bigquery_rules import unnamed_field

        self._arguments = sql, arrow_schema
        self._connection = engine.connect()
        self._table, self._row = slice_sql.TABLE, slice_sql.ROW
        with engine.query_errors():
            translation = slice_sql.translate(sql, arrow_schema)
        self._fields = {
            alias: arrow_schema.field(_only_index(arrow_schema, name))
            for name, alias in translation.columns.items()
        }
        no_rows = empty_batch(pa.schema(self._fields.values()))
        self._branches = translation.branches
        self._names: list[list[str]] = []
        for result in self._run(no_rows):
            _require_struct_of_scalars(struct := result.schema.field(1).type)
            names = [field.name for field in struct]
            # As in SQL, what a later branch leaves unnamed is named by the first.
            for index, first in enumerate(self._names[0][: len(names)] if self._names else ()):
                names[index] = first if names[index] == unnamed_field(index + 1) else names[index]
            self._names.append(names)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self._arguments

    def Execute(self, record_batch: pa.RecordBatch) -> list[list[list[tuple[str, str]]]]:
        """Return, for each row, its slices: lists of `(name, text)` pairs.

        Args:
            record_batch: rows of the query's schema.

        Raises:
            DataError: the query fails on a value.
        """
        rows, slices, keys = self._memberships(record_batch)
        found = list(map(list, map(keys.__getitem__, slices.tolist())))
        bounds = np.searchsorted(rows, np.arange(record_batch.num_rows + 1)).tolist()
        return list(map(found.__getitem__, map(slice, bounds, bounds[1:])))

    def _memberships(self, batch: pa.RecordBatch) -> Memberships:
        if not isinstance(batch, (pa.RecordBatch, pa.Table)):
            raise ArgumentError(f"Expected a pyarrow RecordBatch, not {type(batch).__name__}.")
        rows, slices = [], []
        keys: list[SliceKey] = []
        for result, names in zip(self._run(batch), self._names, strict=True):
            found = _memberships_in(result, names)
            rows.append(found.rows)
            slices.append(found.slices + len(keys))
            keys += found.keys
        order = np.argsort(all_rows := np.concatenate(rows), kind="stable")
        return Memberships(all_rows[order], np.concatenate(slices)[order], keys)

    def _run(self, batch: pa.RecordBatch) -> list[pa.Table]:
        columns = {self._row: access.from_numpy(np.arange(batch.num_rows), pa.int64())}
        for alias, field in self._fields.items():
            columns[alias] = engine.sql_array(_column_like(field, batch))
        with engine.query_errors(), self._connection.cursor() as cursor:
            cursor.register(self._table, pa.table(columns))
            return [cursor.sql(sql).to_arrow_table() for sql in self._branches]


def _memberships_in(result: pa.Table, names: list[str]) -> Memberships:
    rows = access.to_numpy(access.plain_array(result.column(0)), np.dtype(np.int64))
    structs = access.plain_array(result.column(1))
    if structs.null_count:  # As from IF(condition, STRUCT(...), NULL).
        rows, structs = rows[~access.null_mask(structs)], structs.drop_null()
    texts = [engine.as_text(field).fill_null("NULL") for field in structs.flatten()]
    slices = firsts = np.zeros(len(rows), np.int64)
    for text in texts:
        codes = access.to_numpy(text.dictionary_encode().indices, np.dtype(np.int32))
        _, firsts, slices = np.unique(slices * len(rows) + codes, True, True)
    examples = access.from_numpy(firsts, pa.int64())
    values = zip(*(text.take(examples).to_pylist() for text in texts), strict=True)
    return Memberships(rows, slices, [tuple(zip(names, v, strict=True)) for v in values])


def _only_index(schema: pa.Schema, name: str) -> int:
    indices = schema.get_all_field_indices(name)
    if len(indices) != 1:
        raise SpecMismatchError(
            f"the query reads the column {name!r}, but there are {len(indices)} of that name. "
            "Give it batches of the schema that it was built for."
        )
    return indices[0]


def _column_like(field: pa.Field, batch: pa.RecordBatch) -> pa.Array:
    column = batch.column(_only_index(batch.schema, field.name))
    if pa.types.is_null(column.type):
        return pa.nulls(len(column), field.type)
    if not same_meaning(column.type, field.type):
        raise SpecMismatchError(
            f"column {field.name!r} holds {column.type}, but the query was built for {field.type}. "
            "Build it from this batch's schema."
        )
    return column


def _require_struct_of_scalars(data_type: pa.DataType) -> None:
    if not pa.types.is_struct(data_type):
        raise QueryError(f"A slice is a STRUCT, not {data_type}. Write SELECT STRUCT(...).")
    for field in data_type:
        if pa.types.is_nested(field.type):
            raise QueryError(
                f"A slice's values are scalars, but {field.name!r} is {field.type}. Put a list in "
                "FROM to unnest it, or name one field of a struct."
            )
        if pa.types.is_interval(field.type):
            raise QueryError(
                f"{field.name!r} is a span of time, which has no text. Slice by a number taken "
                "from it, as with EXTRACT."
            )
