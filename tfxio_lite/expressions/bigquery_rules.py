"""BigQuery's meaning of the expressions that DuckDB would quietly take otherwise, or refuse.

An operand's type is not known here, so the SQL asks for it with `typeof`, which DuckDB settles
when it plans the query.
"""

import re
from collections.abc import Iterator

import sqlglot
from sqlglot import exp

from tfxio_lite.expressions.engine import QueryError, escaped_text

_IS_FLOAT = "typeof(x) IN ('FLOAT', 'DOUBLE')"
_AS_FLOAT = "TRY_CAST(x AS DOUBLE)"
# DuckDB rounds a half to even, and takes '1.5' for an integer.
_AS_INTEGER = f"""CASE
    WHEN {_IS_FLOAT} THEN rounded
    WHEN typeof(x) = 'VARCHAR' AND regexp_matches(CAST(x AS TEXT), '^[-+ 0-9]*[.eE_]')
    THEN refusal ELSE plain END"""
_REFUSAL = "error('Could not convert ' || CAST(x AS TEXT) || ' to INT64')"
# DuckDB writes 1.0 where BigQuery, and a slice's own text, have 1.
_AS_STRING = f"CASE WHEN {_IS_FLOAT} THEN regexp_replace(plain, '[.]0$', '') ELSE plain END"
# In DuckDB, NaN is greater than all else.
_ORDERED = f"(comparison AND NOT ({_IS_FLOAT} AND isnan({_AS_FLOAT})))"
# It counts the bounds up to x without a lambda, in which older DuckDBs cannot name a column.
_BUCKET = """CASE WHEN x IS NOT NULL AND NOT isnan(TRY_CAST(x AS DOUBLE)) IS TRUE
    THEN len(bounds) + 1 - list_position(list_reverse_sort(list_append(bounds, x)), x) END"""
_UNNAMED = "_field_"
_ESCAPE = re.compile(rb"\\(?:[xX]([0-9a-fA-F]{2})|([0-3][0-7]{2})|(.))", re.DOTALL)
_ESCAPED = dict(zip(b"abfnrtv\\?\"'`", b"\a\b\f\n\r\t\v\\?\"'`", strict=True))


def as_in_bigquery(node: exp.Expression) -> exp.Expression:
    """Return what stands for one node, whose operands have been translated."""
    if isinstance(node, exp.Cast):
        return _cast(node)
    if isinstance(node, (exp.GT, exp.GTE, exp.LT, exp.LTE)):
        greater = node.this if isinstance(node, (exp.GT, exp.GTE)) else node.expression
        # DuckDB takes only a bare comparison as the condition of a lateral LEFT JOIN.
        clause = node.find_ancestor(exp.Join, exp.Select)
        if not isinstance(greater, exp.Literal) and not (clause and clause.args.get("side")):
            return _filled(_ORDERED, comparison=node, x=greater)
    elif isinstance(node, exp.Mul) and node.this.is_int:  # DuckDB's literals have 32 bits.
        node.set("this", exp.cast(node.this, "BIGINT"))
    elif isinstance(node, (exp.Array, exp.If, exp.Case)):
        _require_same_fields(list(_alternatives(node)))
    elif node.key == "rangebucket":
        return _filled(_BUCKET, x=node.this, bounds=node.expression)
    elif node.key == "bytelength":  # Bytes are text already.
        return exp.Anonymous(this="strlen", expressions=[node.this])
    elif node.key == "safeconvertbytestostring":
        return node.this
    return node


def unnamed_field(position: int) -> str:
    """Return BigQuery's name for a STRUCT's field that was given none. Positions count from 1."""
    return f"{_UNNAMED}{position}"


def bytes_as_text(literal: str) -> str:
    """Return a bytes literal, with its prefix and quotes, as the text that such a cell is."""

    def byte(escape: re.Match[bytes]) -> bytes:
        hexadecimal, octal, letter = escape.groups()
        if letter is None:
            return bytes([int(hexadecimal, 16) if hexadecimal else int(octal, 8)])
        if letter[0] not in _ESCAPED:
            raise QueryError(f"{literal:.60} has an unknown escape. Write a byte as in b'\\xff'.")
        return bytes([_ESCAPED[letter[0]]])

    quotes = 3 if literal[1:4] in ("'''", '"""') else 1
    return escaped_text(_ESCAPE.sub(byte, literal[1 + quotes : -quotes].encode()))


def _cast(node: exp.Cast) -> exp.Expression:
    operand = node.this
    if isinstance(operand, exp.Struct) and node.to.is_type("struct"):  # It goes by position.
        for field, declared in zip(operand.expressions, node.to.expressions, strict=False):
            if isinstance(declared, exp.ColumnDef):
                field.set("this", declared.this.copy())
    elif node.to.is_type(*exp.DataType.INTEGER_TYPES):
        rounded = node.copy()
        rounded.set("this", _filled(f"round({_AS_FLOAT})", x=operand))
        refusal = exp.null() if isinstance(node, exp.TryCast) else _filled(_REFUSAL, x=operand)
        return _filled(_AS_INTEGER, x=operand, rounded=rounded, refusal=refusal, plain=node)
    elif node.to.is_type(*exp.DataType.TEXT_TYPES):
        return _filled(_AS_STRING, x=operand, plain=node)
    return node


def _filled(template: str, **parts: exp.Expression) -> exp.Expression:
    """Return DuckDB's SQL with an expression in place of each name in `parts`."""

    def fill(node: exp.Expression) -> exp.Expression:
        is_blank = isinstance(node, exp.Column) and node.name in parts
        return exp.paren(parts[node.name]) if is_blank else node

    return sqlglot.parse_one(template, "duckdb").transform(fill)


def _alternatives(node: exp.Expression) -> Iterator[exp.Expression]:
    """Yield the STRUCTs that an array holds, or that a condition chooses from."""
    if isinstance(node, exp.Struct):
        yield node
    elif isinstance(node, (exp.Array, exp.If, exp.Case, exp.Paren)):
        for child in node.iter_expressions():
            yield from _alternatives(child)


def _require_same_fields(structs: list[exp.Expression]) -> None:
    """DuckDB would merge them by name, and fill the gaps with nulls."""
    for struct in structs[1:]:
        first = [field.name for field in structs[0].expressions]
        for field, name in zip(struct.expressions, first, strict=False):
            if field.name.startswith(_UNNAMED):
                field.set("this", exp.to_identifier(name, quoted=True))
        if (own := [field.name for field in struct.expressions]) != first:
            raise QueryError(
                f"One value cannot be both a STRUCT of {first} and one of {own}. For slices with "
                "different keys, join a SELECT for each by UNION ALL."
            )
