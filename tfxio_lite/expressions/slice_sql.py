"""A slice query in BigQuery's dialect, rewritten for DuckDB.

sqlglot translates the expressions. What it cannot know without the schema is done here: a path in
FROM is a list to unnest, whose name then means its item, and whose item's fields come into scope.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, cast

import pyarrow as pa
import sqlglot
from sqlglot import exp

from tfxio_lite.arrow.types import is_list_like, plain_type
from tfxio_lite.errors import unknown_name
from tfxio_lite.expressions.bigquery_rules import as_in_bigquery, bytes_as_text, unnamed_field
from tfxio_lite.expressions.engine import QueryError

TABLE = "_examples"
ROW = "_row"

_USAGE = "Write: SELECT STRUCT(f1, f2 AS b) FROM example.f1, example.f2"
# sqlglot splits a quoted name at its dots, as BigQuery does for a table's. A column's stays whole.
_DOT = "\U0010fffd"


class Translation(NamedTuple):
    """Each of `branches` reads `TABLE`, and gives `ROW` and the struct `_slice`, in order.

    The branches of a UNION ALL are run apart, because DuckDB would merge their structs' fields.

    `TABLE` has `ROW`, and each column of `columns` under the name that it maps to.
    """

    branches: list[str]
    columns: dict[str, str]


class _Value(NamedTuple):
    """An expression for DuckDB, and its type if known. The example itself has a Schema."""

    expression: Any
    type: pa.DataType | pa.Schema | None = None


@dataclasses.dataclass
class _Scope:
    parent: "_Scope | None" = None
    names: dict[str, _Value] = dataclasses.field(default_factory=dict)
    # Values whose fields may be named alone.
    opened: list[_Value] = dataclasses.field(default_factory=list)


def translate(sql: str, schema: pa.Schema) -> Translation:
    return _Translator(schema).translate(_parsed(sql))


def _parsed(sql: str) -> exp.Query:
    dialect = sqlglot.Dialect.get_or_raise("bigquery")
    tokens = dialect.tokenize(sql)
    for token in tokens:
        if token.token_type == sqlglot.TokenType.IDENTIFIER:
            token.text = token.text.replace(".", _DOT)
        elif token.token_type == sqlglot.TokenType.BYTE_STRING:
            token.text = bytes_as_text(sql[token.start : token.end + 1])
    statements = [each for each in dialect.parser().parse(tokens, sql) if each is not None]
    if len(statements) != 1 or not isinstance(statements[0], exp.Query):
        raise QueryError(f"A slice query is one SELECT. {_USAGE}")
    for identifier in statements[0].find_all(exp.Identifier):
        identifier.set("this", identifier.this.replace(_DOT, "."))
        identifier.set("quoted", True)
    return statements[0]


class _Translator:
    def __init__(self, schema: pa.Schema) -> None:
        self._example = _Value(None, schema)
        self._columns: dict[str, str] = {}
        self._numbers = itertools.count()

    def translate(self, query: exp.Query) -> Translation:
        alias, query = self._inner_query(query)
        scope = _Scope(names={alias: self._example}, opened=[self._example])
        branches = [
            f"SELECT {TABLE}.{ROW}, _found._slice FROM {TABLE}, "
            f"LATERAL ({self._slices(select, scope)}) AS _found ORDER BY 1, _found._order, 2"
            for select in _branches(query)
        ]
        return Translation(branches, self._columns)

    def _inner_query(self, query: exp.Query) -> tuple[str, exp.Query]:
        """Return what the example is called, and the query that gives one example's slices."""
        table = _sources(query)[0].this if _sources(query) else None
        if not isinstance(table, exp.Table) or [p.name.lower() for p in table.parts] != [
            "examples"
        ]:
            return "example", query
        clauses = {key.rstrip("_") for key, value in query.args.items() if value}
        if clauses != {"expressions", "from"} or len(query.expressions) != 1:
            raise QueryError(
                "The outer query must be just SELECT ARRAY(...) FROM Examples AS example. Put "
                "conditions inside the ARRAY."
            )
        slices = query.expressions[0].unalias()
        items = slices.expressions if isinstance(slices, exp.Array) else []
        if len(items) == 1 and isinstance(items[0], exp.Query):
            return table.alias_or_name, items[0]
        unnest = exp.Unnest(expressions=[slices], alias=exp.TableAlias(columns=[_name("_item")]))
        return table.alias_or_name, exp.select("_item").from_(unnest)

    def _slices(self, select: exp.Select, outer: _Scope) -> str:
        is_as_struct = str(select.args.get("kind")).upper() == "STRUCT"
        if not is_as_struct and len(select.expressions) != 1:
            raise QueryError(f"A slice is one STRUCT. {_USAGE}")
        select.set("kind", None)
        keys, positions = self._select(select, outer, must_order=not select.args.get("distinct"))
        if is_as_struct:
            found = ", ".join(f"{key}: _inner.{key}" for key in (_sql(_name(key)) for key in keys))
            found = f"{{{found}}}"
        else:
            select.set("expressions", [select.expressions[0].unalias().as_("_slice")])
            found = "_inner._slice"
        if positions:
            order = select.args["order"].copy()
            select.append(
                "expressions", exp.Window(this=exp.RowNumber(), order=order).as_("_order")
            )
            if not select.args.get("limit"):
                select.set("order", None)
        rank = "_inner._order" if positions else "0"
        return f"SELECT {found} AS _slice, {rank} AS _order FROM ({_sql(select)}) AS _inner"

    def _select(
        self, select: exp.Select, outer: _Scope, must_order: bool
    ) -> tuple[list[str], bool]:
        """Rewrite a SELECT in place. Return its columns' names, and whether it has an ORDER BY."""
        if select.args.get("with") or select.args.get("with_"):
            raise QueryError("A slice query cannot have a WITH clause. Use a subquery.")
        scope, positions = _Scope(outer), []
        clauses = _sources(select)
        for clause in clauses:
            source, position = self._source(clause.this, scope)
            clause.set("this", source)
            positions += position
            if clause.args.get("on"):
                clause.set("on", self._expression(clause.args["on"], scope))
            elif clause.args.get("side"):
                clause.set("on", exp.true())
            elif isinstance(clause, exp.Join) and not clause.args.get("using"):
                clause.set("kind", "CROSS")
        names = [
            each.output_name or unnamed_field(n) for n, each in enumerate(select.expressions, 1)
        ]
        outputs = [self._expression(each.unalias(), scope) for each in select.expressions]
        aliased = dict(zip(names, outputs, strict=True))
        select.set(
            "expressions",
            [
                each if isinstance(each, exp.Star) else exp.Alias(this=each, alias=_name(name))
                for name, each in zip(names, outputs, strict=True)
            ],
        )
        later = _Scope(scope, {name: _Value(each) for name, each in aliased.items()})
        for key in ("where", "group", "having", "qualify", "order"):
            if written := select.args.get(key):
                select.set(key, self._expression(written, scope if key == "where" else later))
        is_grouped = select.args.get("group") or any(map(_aggregates, outputs))
        if must_order and positions and not is_grouped:
            select.order_by(*positions, copy=False)  # BigQuery keeps a list's order.
        return names, bool(must_order and select.args.get("order"))

    def _source(
        self, source: exp.Expression, scope: _Scope
    ) -> tuple[exp.Expression, list[exp.Expression]]:
        """Bring an item of FROM into scope. Return it for DuckDB, and its items' positions."""
        table = f"_from{next(self._numbers)}"
        if isinstance(source, exp.Subquery):
            inner = cast(exp.Query, self._expression(source.this, scope))
            row = _Value(exp.column(table))
            scope.names |= {name: _Value(_column(table, name)) for name in inner.named_selects}
            scope.names |= {source.alias: row} if source.alias else {}
            return _lateral(inner, table), []
        offset = source.args.get("offset")
        if isinstance(source, exp.Table):
            steps = [part.name for part in source.parts]
            items, name = self._path(steps, scope), source.alias or steps[-1]
        elif isinstance(source, exp.Unnest) and len(source.expressions) == 1:
            (argument,) = source.expressions
            name = next(iter(source.alias_column_names), source.alias)
            is_single = isinstance(argument, exp.Array) and len(argument.expressions) == 1
            if is_single and self._value(argument.expressions[0], scope) is self._example:
                scope.names |= {name: self._example} if name else {}
                scope.opened.append(self._example)
                return _lateral(exp.select("0"), table), []
            items = self._value(argument, scope) or _Value(self._expression(argument, scope))
            name = name or argument.output_name
        else:
            raise QueryError(f"FROM takes a feature's path or an UNNEST. {_USAGE}")
        listed = self._as_list(items)
        item = _Value(_column(table, "_item"), listed.type and listed.type.value_type)
        position = _column(table, "_position")
        scope.names |= {name: item} if name else {}
        if offset:
            scope.names[offset.name if isinstance(offset, exp.Expression) else "offset"] = _Value(
                position
            )
        if item.type is None or pa.types.is_struct(plain_type(item.type)):
            scope.opened.append(item)
        positions = _call("range", _call("len", listed.expression.copy()))
        unnested = exp.select(
            _call("unnest", listed.expression).as_("_item"),
            _call("unnest", positions).as_("_position"),
        )
        return _lateral(unnested, table), [position.copy()]

    def _as_list(self, value: _Value) -> _Value:
        """A scalar is a list of one, or of none where it is null."""
        expression = self._plain(value)
        if value.type is None:
            return _Value(expression)
        if is_list_like(data_type := plain_type(value.type)):
            return _Value(expression, pa.list_(data_type.value_type))
        present = exp.Is(this=expression.copy(), expression=exp.null()).not_()
        listed = exp.case().when(present, _call("list_value", expression))
        return _Value(listed, pa.list_(data_type))

    def _expression(self, node: exp.Expression, scope: _Scope) -> exp.Expression:
        """Return an expression with each name replaced by what it means."""
        if isinstance(node, exp.Select):
            must_order = isinstance(node.parent, exp.Array) or bool(node.args.get("limit"))
            self._select(node, scope, must_order and not node.args.get("distinct"))
            return node
        if (value := self._value(node, scope)) is not None:
            return self._plain(value)
        if isinstance(node, exp.ByteString):
            return exp.Literal.string(node.this)
        if isinstance(node, exp.Struct):
            node.set("expressions", list(_named_fields(node.expressions)))
        for child in list(node.iter_expressions()):
            if not isinstance(child, exp.Identifier):
                child.replace(self._expression(child, scope))
        return as_in_bigquery(node)

    def _plain(self, value: _Value) -> exp.Expression:
        if value is self._example:
            raise QueryError(f"The example itself is not a value; name a feature. {_USAGE}")
        return value.expression.copy()

    def _value(self, node: exp.Expression, scope: _Scope) -> _Value | None:
        if isinstance(node, exp.Column) and not node.is_star:
            return self._path([part.name for part in node.parts], scope)
        if isinstance(node, exp.Dot) and (parent := self._value(node.this, scope)) is not None:
            return self._field(parent, node.expression.name)
        return None

    def _path(self, steps: list[str], scope: _Scope) -> _Value:
        value = self._lookup(steps[0], scope)
        for step in steps[1:]:
            value = self._field(value, step)
        return value

    def _lookup(self, name: str, innermost: _Scope) -> _Value:
        scope: _Scope | None = innermost
        valid: list[str] = []
        untyped = None
        while scope is not None:
            if (found := _matching(name, scope.names)) is not None:
                return scope.names[found]
            valid += scope.names
            for value in scope.opened:
                if value.type is None:
                    untyped = untyped or value
                elif _matching(name, fields := _field_types(value.type)) is not None:
                    return self._field(value, name)
                else:
                    valid += fields
            scope = scope.parent
        if untyped is None:
            raise QueryError(str(unknown_name("name in the query", name, dict.fromkeys(valid))))
        return self._field(untyped, name)

    def _field(self, parent: _Value, name: str) -> _Value:
        if parent.type is None:
            return _Value(_extract(parent.expression, name))
        if parent is not self._example and is_list_like(listed := plain_type(parent.type)):
            # A path through a list names that field of each of its structs.
            variable = f"_each{next(self._numbers)}"
            each = self._field(_Value(exp.column(variable), listed.value_type), name)
            function = f"lambda {variable}: {_sql(each.expression)}"
            mapped = f"list_transform({_sql(parent.expression)}, {function})"
            if is_list_like(plain_type(each.type)):
                return _Value(exp.var(f"flatten({mapped})"), each.type)
            return _Value(exp.var(mapped), pa.list_(each.type))
        types = _field_types(parent.type)
        if (found := _matching(name, types)) is None:
            raise QueryError(str(unknown_name("feature in the query", name, types)))
        if parent is not self._example:
            return _Value(_extract(parent.expression, found), types[found])
        # Names of our own, because DuckDB does not tell `a` from `A`.
        column = self._columns.setdefault(found, f"_column{len(self._columns)}")
        return _Value(_column(TABLE, column), types[found])


def _branches(query: exp.Query) -> list[exp.Select]:
    if isinstance(query, exp.Subquery):
        return _branches(query.this)
    if isinstance(query, exp.Select):
        return [query]
    has_clauses = any(query.args.get(key) for key in ("distinct", "order", "limit"))
    if type(query) is exp.Union and not has_clauses:
        return _branches(query.this) + _branches(query.expression)
    raise QueryError("Slice queries are joined by a plain UNION ALL. Put the rest in a subquery.")


def _sources(select: exp.Query) -> list[exp.Expression]:
    first = select.args.get("from_") or select.args.get("from")
    return [first, *(select.args.get("joins") or [])] if first else []


def _named_fields(fields: list[exp.Expression]) -> Iterable[exp.Expression]:
    if not fields:
        raise QueryError(f"A STRUCT needs at least one field. {_USAGE}")
    names = set()
    for position, field in enumerate(fields, 1):
        is_named = isinstance(field, exp.PropertyEQ)
        is_path = isinstance(field, (exp.Column, exp.Dot, exp.Alias))
        name = field.this.name if is_named else field.output_name if is_path else ""
        name = name or unnamed_field(position)
        if name.lower() in names:
            raise QueryError(f"A STRUCT has two fields named {name!r}. Rename one with AS.")
        names.add(name.lower())
        value = field.expression if is_named else field.unalias()
        yield exp.PropertyEQ(this=_name(name), expression=value)


def _aggregates(node: exp.Expression) -> bool:
    inside = node.walk(prune=lambda each: isinstance(each, (exp.Select, exp.Window)))
    return any(isinstance(each, exp.AggFunc) for each in inside)


def _matching(name: str, known: Mapping[str, object]) -> str | None:
    """SQL ignores case, but an exact match comes first."""
    if name in known:
        return name
    return next((each for each in known if each.lower() == name.lower()), None)


def _field_types(parent: pa.DataType | pa.Schema | None) -> dict[str, pa.DataType]:
    parent = plain_type(parent)
    has_fields = isinstance(parent, (pa.Schema, pa.StructType))
    return {field.name: field.type for field in parent} if has_fields else {}


def _name(name: str) -> exp.Expression:
    return exp.to_identifier(name, quoted=True)


def _column(table: str, name: str) -> exp.Expression:
    return exp.Column(this=_name(name), table=_name(table))


def _call(function: str, *arguments: exp.Expression) -> exp.Expression:
    return exp.Anonymous(this=function, expressions=list(arguments))


def _extract(struct: exp.Expression, name: str) -> exp.Expression:
    return _call("struct_extract", struct.copy(), exp.Literal.string(name))


def _lateral(select: exp.Query, table: str) -> exp.Expression:
    return exp.Lateral(this=exp.Subquery(this=select, alias=exp.TableAlias(this=_name(table))))


def _sql(node: exp.Expression) -> str:
    return node.sql("duckdb", comments=False, unsupported_level=sqlglot.ErrorLevel.RAISE)
