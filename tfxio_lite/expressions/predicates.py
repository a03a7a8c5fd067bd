"""Which rows meet a condition, which is a pyarrow expression or SQL text."""

import contextlib
import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import empty_batch
from tfxio_lite.arrow.types import list_levels
from tfxio_lite.conversion.values.columns import (
    ValueColumn,
    as_strings,
    first_failing,
    lone_values,
    value_columns,
)
from tfxio_lite.errors import ArgumentError, DataError, unknown_name
from tfxio_lite.expressions.float_literals import with_rounded_literals
from tfxio_lite.expressions.sql_conditions import SqlCondition
from tfxio_lite.metadata.layout import Layouts

if TYPE_CHECKING:
    import pyarrow.compute as pc

PredicateLike: TypeAlias = "pc.Expression | str"

# The search for the varlen tensors that a condition treats as scalars gives up after this many.
_MAX_TRIALS = 256
_NARROW_FLOATS = ((pa.float16(), np.dtype(np.float16)), (pa.float32(), np.dtype(np.float32)))


class Predicate:
    """A condition on values as people think of them. It can be pickled, and shared by threads.

    A mistake in it is raised here, before any row is read. A varlen tensor is a list wherever the
    condition allows one, and otherwise a scalar that may be missing.

    Attributes:
        columns: the stored columns that it needs. There is at least one, if the schema has any.
    """

    def __init__(self, condition: PredicateLike, schema: pa.Schema, layouts: Layouts) -> None:
        values, no_rows = value_columns(schema, layouts), empty_batch(schema)
        self._condition = (
            SqlCondition(condition)
            if isinstance(condition, str)
            else _ArrowCondition(condition, _narrow_floats(values))
        )
        self._values = [values[name] for name in self._condition.candidates(values)]
        self._scalars: Collection[str] = ()
        self._decodes_bytes = False
        try:
            self._choose_forms(no_rows)
        except _MissingField as error:
            raise unknown_name("column", error.args[0], values) from None
        if isinstance(self._condition, _ArrowCondition):
            self._drop_unused(no_rows)
        needed = [column for value in self._values for column in value.columns]
        self.columns = tuple(dict.fromkeys(needed or schema.names[:1]))

    def keeps(self, batch: pa.RecordBatch) -> np.ndarray:
        """Return whether each row meets the condition. Where the result is null, it does not."""
        values = self._table(batch, self._values)
        try:
            result = access.plain_array(self._condition.evaluate(values))
        except DataError as error:
            row = first_failing(values, self._condition.evaluate, [DataError])
            raise error.located(row=row) from None
        if result.null_count == len(result):
            return np.zeros(len(batch), bool)
        met = access.to_numpy(result, np.dtype(bool))
        return met & ~access.null_mask(result) if result.null_count else met

    def _table(self, batch: pa.RecordBatch, values: Sequence[ValueColumn]) -> pa.RecordBatch:
        arrays = {}
        for value in values:
            array = value.array(batch)
            try:
                if value.name in self._scalars or (value.meaning.scalar and value.is_varlen_list):
                    array = lone_values(array)
                arrays[value.name] = as_strings(array) if self._decodes_bytes else array
            except DataError as error:
                raise error.located(tensor=value.name) from None
        return pa.record_batch(arrays or {"$row": pa.nulls(len(batch))})

    def _try(self, no_rows: pa.RecordBatch, values: Sequence[ValueColumn]) -> None:
        """Evaluate one row of nulls. On no rows, DuckDB would not check a literal's type."""
        schema = self._table(no_rows, values).schema
        nulls = pa.record_batch([pa.nulls(1, field.type) for field in schema], schema=schema)
        try:
            found = self._condition.evaluate(nulls).type
        except DataError as error:
            problem = f"{error.problem}{_class_hint(values, error.problem)}"
            raise ArgumentError(f"The predicate is not valid: {problem}") from None
        if found not in (pa.bool_(), pa.null()):
            raise ArgumentError(f"A predicate gives true or false, not {found}. Add a comparison.")

    def _choose_forms(self, no_rows: pa.RecordBatch) -> None:
        lists = [v.name for v in self._values if v.is_varlen_list and not v.meaning.scalar]
        failure = None
        forms = ((scalars, decodes) for scalars in _subsets(lists) for decodes in (False, True))
        for self._scalars, self._decodes_bytes in itertools.islice(forms, _MAX_TRIALS):
            try:
                self._try(no_rows, self._values)
                break
            except ArgumentError as error:
                failure = failure or error
        else:
            raise failure from None  # type: ignore[misc]
        for name in list(self._scalars):  # Some of them may work as lists after all.
            before = self._scalars
            self._scalars = [other for other in before if other != name]
            try:
                self._try(no_rows, self._values)
            except ArgumentError:
                self._scalars = before

    def _drop_unused(self, no_rows: pa.RecordBatch) -> None:
        for value in list(self._values):
            others = [other for other in self._values if other is not value]
            with contextlib.suppress(_MissingField, ArgumentError):
                self._try(no_rows, others)
                self._values = others


def _class_hint(values: Sequence[ValueColumn], problem: str) -> str:
    """A label is shown by its class's name, so people compare it with that."""
    for value in values:
        for label, name in enumerate(value.meaning.class_names or ()):
            if f"'{name}'" in problem or f'"{name}"' in problem:
                return f". {value.name!r} holds the numbers of classes: for {name!r} write {label}."
    return ""


def _narrow_floats(values: Mapping[str, ValueColumn]) -> dict[str, np.dtype]:
    elements = {name: list_levels(value.field.type)[1] for name, value in values.items()}
    return {
        name: dtype for name, x in elements.items() for kind, dtype in _NARROW_FLOATS if x == kind
    }


def _subsets(names: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield none of the names, and then all the other choices, from the largest down."""
    yield ()
    for size in range(len(names), 0, -1):
        yield from itertools.combinations(names, size)


class _MissingField(Exception):
    """An expression names a field that it was not given."""


class _ArrowCondition:
    def __init__(self, expression: "pc.Expression", floats: Mapping[str, np.dtype]) -> None:
        import pyarrow.compute as pc

        if not isinstance(expression, pc.Expression):
            raise ArgumentError(
                "A predicate is a pyarrow expression, such as pc.field('label') == 1, or SQL text, "
                f"such as 'label = 1', not {expression!r:.60}. For a function, map it to a column "
                "first."
            )
        if re.search(r"\bFieldPath\(\d", str(expression)):
            raise ArgumentError("A predicate needs its fields by name, not by position.")
        if "random({initializer=" in str(expression):
            raise ArgumentError("A predicate cannot use random(). For a random part, use split.")
        self._expression = with_rounded_literals(expression, floats)

    def candidates(self, names: Collection[str]) -> list[str]:
        """Return the names that it may use. An expression does not list them, but prints them."""
        text = str(self._expression)
        return [name for name in names if name in text]

    def evaluate(self, values: pa.RecordBatch) -> pa.ChunkedArray:
        from pyarrow import acero

        arrays = [a.cast(pa.float32()) if a.type == pa.float16() else a for a in values.columns]
        rows = acero.TableSourceNodeOptions(pa.table(arrays, values.schema.names))
        steps = [
            acero.Declaration("table_source", rows),
            acero.Declaration("project", acero.ProjectNodeOptions([self._expression])),
        ]
        try:
            return acero.Declaration.from_sequence(steps).to_table(use_threads=False).column(0)
        except pa.ArrowException as error:
            if missing := re.match(r"No match for FieldRef\.Name\((.*?)\) in ", str(error)):
                raise _MissingField(missing[1]) from None
            raise DataError(f"{self._expression!s:.200} failed. {error!s:.300}") from None
