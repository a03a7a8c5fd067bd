"""A condition in DuckDB's SQL, on one row at a time."""

import functools
import json
import os
from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tfxio_lite.conversion.values.columns import map_elements
from tfxio_lite.errors import unknown_name
from tfxio_lite.expressions import engine
from tfxio_lite.expressions.text_literals import refuse_spelled_escapes, require_exact_literals
from tfxio_lite.typing import JsonObject

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_EXAMPLE = "such as: label = 1 AND age > 30"
# Parts of DuckDB's syntax tree that look beyond a row's named values.
_REFUSED_PARTS = {
    "SUBQUERY": "a subquery",
    "WINDOW": "a window function",
    "STAR": "* or COLUMNS",
    "POSITIONAL_REFERENCE": "a column's position",
    "PARAMETER": "a parameter",
}
# What DuckDB's catalogue does not show to change between runs, or to change the number of rows.
_UNSTABLE_NAMES = frozenset(
    {"ago", "current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
    | {"current_localtime", "current_localtimestamp", "unnest", "unlist", "age"}
)
_CLAUSES = ("where_clause", "modifiers", "group_expressions", "having", "sample", "qualify")


class SqlCondition:
    """Text that DuckDB's own parser finds to be one expression, with the same result each time."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._parts = parts = list(_parts(_parsed(text)))
        self._checked: set[str] = set()  # The columns' types that its literals are known to fit.
        self._names = [part["column_names"][0] for part in parts if part["class"] == "COLUMN_REF"]
        self._ranked = _names_below(parts, _is_ranking) - _names_below(parts, _asks_for_nan)
        self._has_lambdas = any(part["class"] == "LAMBDA" for part in parts)
        refused = [_REFUSED_PARTS[p["class"]] for p in parts if p["class"] in _REFUSED_PARTS]
        if calls := {p["function_name"].lower() for p in parts if p["class"] == "FUNCTION"}:
            refused += [f"{name}()" for name in sorted(calls & _unstable_functions())]
        if refused:
            raise engine.QueryError(
                f"A predicate depends on one row's values alone, so it cannot use {refused[0]}. "
                "Compute that first, and write its result. For a random part, use split."
            )

    def candidates(self, names: Collection[str]) -> list[str]:
        """Return those of the names that it uses. As in all SQL, their case does not matter."""
        by_folded = {name.lower(): name for name in names}
        used: dict[str, str] = {}
        for written in self._names:
            name = written if written in names else by_folded.get(written.lower())
            if name is None:
                if self._has_lambdas and written.lower() not in _UNSTABLE_NAMES:
                    continue  # It may be a lambda's parameter.
                error = unknown_name("column", written, names)
                raise type(error)(f"{error} If it is text, write it in single quotes.")
            if (other := used.setdefault(name.lower(), name)) != name:
                raise engine.QueryError(f"SQL cannot tell {name!r} from {other!r}. Rename one.")
        return list(used.values())

    def evaluate(self, values: pa.RecordBatch) -> pa.ChunkedArray:
        if "\\x" in self._text.lower():
            for array in values.columns:
                refuse_spelled_escapes(array)
        arrays = [engine.sql_array(array) for array in values.columns]
        # To DuckDB NaN is the largest number, so `score > 0.5` would keep it.
        arrays = [
            map_elements(array, _nan_as_null) if name.lower() in self._ranked else array
            for name, array in zip(values.schema.names, arrays, strict=True)
        ]
        with _connection(os.getpid()).cursor() as cursor, engine.query_errors():
            cursor.register("data", pa.table(arrays, values.schema.names))
            if (types := str(list(values.schema))) not in self._checked:
                require_exact_literals(cursor, self._parts)
                self._checked.add(types)
            # The line break ends any comment.
            return cursor.sql(f"SELECT ({self._text}\n) FROM data").to_arrow_table().column(0)


def _is_ranking(part: JsonObject) -> bool:
    return any(word in part["type"] for word in ("LESSTHAN", "GREATERTHAN", "BETWEEN"))


def _asks_for_nan(part: JsonObject) -> bool:
    return part.get("function_name", "").lower() in ("isnan", "isfinite")


def _names_below(parts: list[JsonObject], is_chosen: Callable[[JsonObject], bool]) -> set[str]:
    """Return, in lower case, the columns that the chosen parts use."""
    below = _parts([part for part in parts if is_chosen(part)])
    return {part["column_names"][0].lower() for part in below if part["class"] == "COLUMN_REF"}


def _nan_as_null(values: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    if not pa.types.is_floating(values.type):
        return values
    return pc.if_else(pc.is_nan(values), pa.scalar(None, values.type), values)


@functools.cache
def _connection(process: int) -> "DuckDBPyConnection":
    """Each process has its own. Our reading threads are enough, and DuckDB's would not fork."""
    return engine.connect(threads=1)


def _parsed(text: str) -> Any:
    """Return the syntax tree of one expression. The text is only parsed here, never run."""
    with _connection(os.getpid()).cursor() as cursor, engine.query_errors():
        cursor.execute("SELECT json_serialize_sql(?::VARCHAR)", [f"SELECT {text}"])
        tree = json.loads(cursor.fetchall()[0][0])
    if tree["error"]:
        raise engine.QueryError(
            f"The predicate is not valid: {tree['error_message']:.300}. Write one, {_EXAMPLE}"
        )
    node = tree["statements"][0]["node"]
    is_one_expression = (
        len(tree["statements"]) == len(node.get("select_list", ())) == 1
        and node["from_table"]["type"] == "EMPTY"
        and not any(node.get(clause) for clause in _CLAUSES)
    )
    if not is_one_expression:
        raise engine.QueryError(f"A predicate is one condition, {_EXAMPLE}")
    return node["select_list"][0]


def _parts(tree: object) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict):
            if "class" in node:
                yield node
            waiting += node.values()
        elif isinstance(node, list):
            waiting += node


@functools.cache
def _unstable_functions() -> frozenset[str]:
    """Return the functions of many rows, of chance and of the clock."""
    with _connection(os.getpid()).cursor() as cursor:
        # Some forms of `+` and `year` count as unstable for using the time zone, which is locked.
        cursor.execute(
            "SELECT function_name FROM duckdb_functions() GROUP BY function_name, function_type "
            "HAVING function_type = 'aggregate' OR (function_type = 'scalar' AND "
            "(bool_or(stability = 'VOLATILE') OR bool_and(stability != 'CONSISTENT')))"
        )
        return _UNSTABLE_NAMES.union(name for (name,) in cursor.fetchall())
