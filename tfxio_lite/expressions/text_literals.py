"""Text literals that DuckDB would quietly take for another value than the one written."""

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.types import is_binary_like, is_list_like, is_text
from tfxio_lite.errors import DataError
from tfxio_lite.expressions.engine import QueryError
from tfxio_lite.typing import JsonObject

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# The parts and functions that give a text literal the type of their other operands.
_COMPARISONS = frozenset({"COMPARISON", "BETWEEN", "OPERATOR"})
_COMPARING_FUNCTIONS = frozenset(
    {"contains", "nullif", "least", "greatest"}
    | {f"{x}_{y}" for x in ("list", "array") for y in ("contains", "has", "position", "indexof")}
)
# For each type that rounds text, one that shows what was lost.
_FINER_TYPES = {
    **dict.fromkeys(("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"), "DECIMAL(38, 18)"),
    **dict.fromkeys(("UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT", "DECIMAL"), "DECIMAL(38, 18)"),
    **dict.fromkeys(("DATE", "TIMESTAMP_S", "TIMESTAMP_MS"), "TIMESTAMP"),
    "TIMESTAMP": "TIMESTAMP_NS",
}


def require_exact_literals(cursor: "DuckDBPyConnection", parts: Sequence[JsonObject]) -> None:
    """Refuse `count = '1.5'`, which DuckDB takes for `count = 2`. The rows are the table `data`."""
    for part in parts:
        operands = _compared(part)
        texts = [_sql(cursor, each) for each in operands if _is_text(each)]
        others = [each for each in operands if texts and not _is_text(each)]
        for kind in (kind for each in others for kind in _types(cursor, each, parts)):
            finer = _FINER_TYPES.get(kind.partition("(")[0])
            if finer and (unfit := [x for x in texts if _is_rounded(cursor, x, kind, finer)]):
                raise QueryError(
                    f"The text {unfit[0]:.60} is compared with a {kind}, which cannot hold it "
                    "exactly. Write a number without quotes, and a time as TIMESTAMP '...'."
                )


def _compared(part: JsonObject) -> list[JsonObject]:
    name = part.get("function_name", "").lower()
    if part["class"] not in _COMPARISONS and name not in _COMPARING_FUNCTIONS:
        return []
    return _operands(part)


def _operands(part: JsonObject) -> list[JsonObject]:
    named = [part[key] for key in ("left", "right", "input", "lower", "upper") if key in part]
    # Newer DuckDBs hold a function's operands as arguments, which may have names.
    arguments = [each.get("expression", each) for each in part.get("arguments", ())]
    return [*named, *part.get("children", ()), *arguments]


def _is_text(part: JsonObject) -> bool:
    if part["class"] != "CONSTANT":
        return False
    if "literal" in part:  # As newer DuckDBs have it.
        return bool(part["literal"]["kind"] == "STRING")
    return bool(part["value"]["type"]["id"] == "VARCHAR")


def _sql(cursor: "DuckDBPyConnection", part: JsonObject) -> str:
    tree = json.loads(cursor.execute("SELECT json_serialize_sql('SELECT 1')").fetchall()[0][0])
    tree["statements"][0]["node"]["select_list"] = [part]
    cursor.execute("SELECT json_deserialize_sql(?::JSON)", [json.dumps(tree)])
    return str(cursor.fetchall()[0][0]).removeprefix("SELECT ")


def _types(
    cursor: "DuckDBPyConnection", operand: JsonObject, parts: Sequence[JsonObject]
) -> Iterator[str]:
    """Yield an operand's type. A lambda's parameter has that of the list that it runs over."""
    if kind := _element_type(cursor, operand):
        yield kind
    elif operand["class"] == "COLUMN_REF" and len(operand["column_names"]) == 1:
        for operands in map(_operands, parts):
            lambdas = [each for each in operands if each["class"] == "LAMBDA"]
            is_inside = json.dumps(operand) in json.dumps(lambdas)  # Each part holds its place.
            if is_inside and (kind := _element_type(cursor, operands[0])):
                yield kind


def _element_type(cursor: "DuckDBPyConnection", part: JsonObject) -> str | None:
    import duckdb

    try:
        return str(cursor.sql(f"SELECT {_sql(cursor, part)} FROM data").types[0]).rstrip("[]")
    except duckdb.BinderException:  # It names a lambda's parameter.
        return None


def _is_rounded(cursor: "DuckDBPyConnection", text: str, kind: str, finer: str) -> bool:
    taken, meant = f"TRY_CAST({text} AS {kind})", f"TRY_CAST({text} AS {finer})"
    cursor.execute(f"SELECT TRY_CAST(CAST({taken} AS TEXT) AS {finer}) != {meant}")
    return bool(cursor.fetchall()[0][0])


def refuse_spelled_escapes(array: pa.Array) -> None:
    """SQL sees a byte that is not UTF-8 as an escape, so bytes that spell one would pass for it."""
    import pyarrow.compute as pc

    array = access.plain_array(array)
    if is_list_like(array.type):
        refuse_spelled_escapes(access.list_parts(array)[1])
    elif pa.types.is_struct(array.type):
        for child in array.flatten():
            refuse_spelled_escapes(child)
    elif is_binary_like(array.type) and not is_text(array.type):
        spelled = pc.match_substring_regex(array.cast(pa.large_binary()), r"\\x[89a-f][0-9a-f]")
        if pc.any(spelled).as_py():
            raise DataError(
                "these bytes spell out an escape such as \\xff, which SQL cannot tell from that "
                "one byte. Use a pyarrow expression, such as pc.field('name') == b'\\xff'."
            )
