"""The numbers of a pyarrow expression, in the precision of the columns that they are compared with.

Arrow compares a float32 with Python's 0.7 as float64s, so a stored 0.7 would fail `>= 0.7`. NumPy,
pandas and SQL round the number instead, and so do we.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

if TYPE_CHECKING:
    import pyarrow.compute as pc

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_MARK = "$this literal"


def with_rounded_literals(
    expression: "pc.Expression", dtypes: Mapping[str, np.dtype]
) -> "pc.Expression":
    """Round each float that is compared directly with one of these columns to the column's dtype.

    An expression does not show its parts, but it pickles as a row with a column for each literal.
    """
    if not dtypes:
        return expression
    rebuild, (pickled,) = expression.__reduce__()
    literals = pa.ipc.open_file(pickled).get_batch(0)
    for place, literal in enumerate(literals.columns):
        if literal.type != pa.float64() or literal.null_count:
            continue
        marked = str(rebuild(_saved(_replaced(literals, place, pa.array([_MARK])))))
        compared = [dtype for name, dtype in dtypes.items() if _compares(marked, name)]
        number = literal[0].as_py()
        if compared and _is_in_range(number, compared[0]):
            rounded = pa.array([float(compared[0].type(number))])
            literals = _replaced(literals, place, rounded)
    return rebuild(_saved(literals))


def _compares(text: str, name: str) -> bool:
    return any(
        f'({name} {sign} "{_MARK}")' in text or f'("{_MARK}" {sign} {name})' in text
        for sign in _COMPARISONS
    )


def _is_in_range(number: float, dtype: np.dtype) -> bool:
    limits = np.finfo(dtype)
    return float(limits.smallest_subnormal) <= abs(number) <= float(limits.max)


def _replaced(literals: pa.RecordBatch, place: int, value: pa.Array) -> pa.RecordBatch:
    columns = [*literals.columns[:place], value, *literals.columns[place + 1 :]]
    schema = literals.schema.set(place, literals.schema.field(place).with_type(value.type))
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _saved(literals: pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, literals.schema) as writer:
        writer.write_batch(literals)
    return sink.getvalue()
