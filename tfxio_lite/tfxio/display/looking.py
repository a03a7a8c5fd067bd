"""A source's rows for people: as examples, as a data frame, or just the first few."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import empty_batch
from tfxio_lite.conversion.values.columns import ValueColumn, value_columns
from tfxio_lite.conversion.values.examples import numpy_cells, numpy_examples
from tfxio_lite.errors import ArgumentError, DataError, OutOfRangeError, import_optional
from tfxio_lite.formats.memory import MemoryFormat
from tfxio_lite.metadata.class_names import class_names_of
from tfxio_lite.sources.source import Source
from tfxio_lite.sources.take import first_rows, take

if TYPE_CHECKING:
    import pandas as pd

# Python's objects are far larger than Arrow's values, so only this many rows are made at once.
_EXAMPLES_AT_ONCE = 1024


def class_names(source: Source) -> dict[str, list[str]]:
    return {
        name: list(names)
        for name, layout in source.layouts.items()
        if (names := class_names_of(source.schema, layout))
    }


def examples_at(source: Source, indices: Sequence[Any]) -> list[Any]:
    rows = [_row(index, source.num_rows) for index in indices]
    batch = take(source, rows)
    try:
        return numpy_examples(batch, source.schema, source.layouts)
    except DataError as error:
        raise source.located(error, rows[error.row or 0]) from error.__cause__


def _row(index: Any, size: int) -> int:
    is_number = hasattr(index, "__index__") and not getattr(index, "ndim", 0)
    if not is_number or isinstance(index, (bool, np.bool_)):
        raise ArgumentError(
            f"A source takes a row number or a slice, not {index!r:.60}. Choose columns with "
            "Project([...]), and a list of rows with take([...])."
        )
    row: int = index.__index__()
    if not -size <= row < size:
        raise OutOfRangeError(f"Row {row} is outside the source, which has {size:,} rows.")
    return row % size


def each_example(source: Source) -> Iterator[Any]:
    first_row = 0
    with contextlib.closing(source.scan()) as batches:
        for batch in batches:
            for start in range(0, len(batch), _EXAMPLES_AT_ONCE):
                part = batch.slice(start, _EXAMPLES_AT_ONCE)
                try:
                    examples = numpy_examples(part, source.schema, source.layouts)
                except DataError as error:
                    raise source.located(error, first_row + (error.row or 0)) from error.__cause__
                yield from examples
                first_row += len(part)


def head(source: Source, rows: int) -> Source:
    """Return the first rows, in memory."""
    first = first_rows(source, rows)
    return dataclasses.replace(source, format=MemoryFormat(pa.Table.from_batches([first])))


def to_pandas(source: Source) -> "pd.DataFrame":
    pandas = import_optional("pandas", "pandas")
    batches = list(source.scan()) or [empty_batch(source.schema)]
    columns = {
        name: _series(source, batches, value)
        for name, value in value_columns(source.schema, source.layouts).items()
    }
    return pandas.DataFrame(columns, pandas.RangeIndex(source.num_rows), copy=False)


def _series(source: Source, batches: Sequence[pa.RecordBatch], value: ValueColumn) -> "pd.Series":
    import pandas as pd

    layout = value.layout
    # Arrow has no form for these that pandas would show as they are.
    needs_cells = layout is not None and (
        layout.kind == "sparse"
        or layout.spec.dtype.kind == "c"
        or (layout.kind == "dense" and len(layout.spec.shape) > 2)
    )
    parts: list[Any] = []
    try:
        for batch in batches:
            if layout is not None and needs_cells:
                parts.append(numpy_cells(batch, value.field, layout))
            else:
                parts.append(value.array(batch))
    except DataError as error:
        raise source.located(error, sum(map(len, parts)) + (error.row or 0)) from error.__cause__
    if not needs_cells and len({part.type for part in parts}) == 1:
        return _from_arrow(pa.chunked_array(parts))
    cells = (cell for part in parts for cell in (part if needs_cells else part.to_pylist()))
    return pd.Series(np.fromiter(cells, object, source.num_rows)).infer_objects()


def _from_arrow(column: pa.ChunkedArray) -> "pd.Series":
    """Integers with nulls stay integers, where Arrow would round them to floats."""
    import pandas as pd

    if column.null_count and pa.types.is_integer(column.type):
        name = str(column.type).replace("uint", "UInt").replace("int", "Int")
        return column.to_pandas(types_mapper=lambda _: pd.api.types.pandas_dtype(name))
    return column.to_pandas(integer_object_nulls=True).copy()  # Arrow's own memory is read-only.
