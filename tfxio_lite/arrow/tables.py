"""Data frames, readers and dicts of columns as Arrow tables."""

import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import joinable
from tfxio_lite.arrow.nested_cells import column_of, with_room_for_digits
from tfxio_lite.arrow.pandas_index import warn_of_described_index
from tfxio_lite.arrow.python_values import exact_column
from tfxio_lite.arrow.types import holds
from tfxio_lite.errors import DataError

if TYPE_CHECKING:
    import pandas as pd


def is_table(data: object) -> bool:
    """Return whether `as_table` takes this, as opposed to a path."""
    is_lazy = is_a(data, "polars", "LazyFrame") or is_a(data, "pyarrow.dataset", "Dataset")
    is_frame = is_a(data, "pandas", "DataFrame", "Series") or isinstance(data, Mapping)
    return is_lazy or is_frame or hasattr(data, "__arrow_c_stream__")


def is_hugging_face(data: object) -> bool:
    """Return whether this is a dataset of Hugging Face's. Many projects have a `datasets` too."""
    return (
        is_a(data, "datasets.arrow_dataset", "Dataset")
        or is_a(data, "datasets.iterable_dataset", "IterableDataset")
        or is_a(data, "datasets.dataset_dict", "DatasetDict", "IterableDatasetDict")
    )


def as_table(data: Any) -> pa.Table:
    """Return all rows of a table, frame, reader or dict of columns. What is lazy is run now."""
    kind = type(data).__name__
    if is_a(data, "pandas", "Series") or is_a(data, "polars", "Series"):
        data = data.to_frame()
    if is_a(data, "polars", "LazyFrame"):
        data = data.collect()
    elif is_a(data, "pyarrow.dataset", "Dataset"):
        data = data.to_table()
    try:
        if is_a(data, "pandas", "DataFrame"):
            data = _from_pandas(data)
        elif isinstance(data, Mapping):
            data = pa.table({name: _column(name, values) for name, values in data.items()})
        elif isinstance(data, pa.RecordBatchReader):
            data = data.read_all()
        table = data if isinstance(data, pa.Table) else pa.table(data)
        warn_of_described_index(table.schema)
        return _with_one_dictionary(table)
    except DataError:
        raise
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise DataError(f"the {kind} has no form as an Arrow table: {error}") from error


def _with_one_dictionary(table: pa.Table) -> pa.Table:
    """Otherwise the codes of one category would differ from batch to batch."""
    try:
        return table.unify_dictionaries()
    except pa.ArrowInvalid:
        batches = map(joinable, table.to_batches())
        return pa.Table.from_batches(batches, table.schema).unify_dictionaries()


def is_a(value: object, module: str, *classes: str) -> bool:
    """Recognize a library's object without importing the library."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, c) for c in classes))


def _has_row_numbers(frame: "pd.DataFrame") -> bool:
    """Return whether a pandas frame's index is unnamed integers, which are no data."""
    index = frame.index
    return list(index.names) == [None] and (index.dtype.kind in "iu" or index.empty)


def _repeats_a_column(frame: "pd.DataFrame", name: Hashable, level: "pd.Index") -> bool:
    """`set_index(drop=False)` leaves the same values in both."""
    return name in frame.columns and level.array.equals(frame[name].array)


def stored_frame(frame: "pd.DataFrame") -> pa.Table:
    """Return a pandas frame under pyarrow's names and metadata, which `read_parquet` undoes."""
    if _has_row_numbers(frame):  # Once rows are filtered or sorted, they would become a column.
        frame = frame.reset_index(drop=True)
    index = frame.index
    is_data = index.name is not None and not _repeats_a_column(frame, index.name, index)
    made: dict[int, pa.Array] = {}
    try:
        table = pa.Table.from_pandas(frame, preserve_index=is_data or None)
    except (pa.ArrowException, OverflowError):
        frame, made = _without_odd_objects(frame)
        table = pa.Table.from_pandas(frame, preserve_index=is_data or None)
    levels = map(index.get_level_values, range(index.nlevels))
    originals = [*(values for _, values in frame.items()), *levels]
    # The last of the originals has no column if it is only row numbers.
    columns = list(map(exact_column, table.column_names, table.columns, originals))
    columns = [made.get(place, column) for place, column in enumerate(columns)]
    columns = [
        with_room_for_digits(column) if original.dtype == object else column
        for column, original in zip(columns, originals, strict=False)
    ]
    fields = [field.with_type(new.type) for field, new in zip(table.schema, columns, strict=True)]
    return pa.Table.from_arrays(columns, schema=pa.schema(fields, table.schema.metadata))


def _without_odd_objects(frame: "pd.DataFrame") -> tuple["pd.DataFrame", dict[int, pa.Array]]:
    """Blank the columns of objects, some of which pyarrow refuses, and convert them here."""
    made = {
        place: _column(str(name), values)
        for place, (name, values) in enumerate(frame.items())
        if values.dtype == object
    }
    frame = frame.copy(deep=False)
    for place in made:
        frame.isetitem(place, np.full(len(frame), None))
    return frame, made


def _from_pandas(frame: "pd.DataFrame") -> pa.Table:
    """NaN is pandas' missing value, so it becomes null, except inside a vector."""
    names = [".".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in frame.columns]
    columns = [values for _, values in frame.items()]
    levels = [] if _has_row_numbers(frame) else list(enumerate(frame.index.names))
    for level, name in reversed(levels):
        values = frame.index.get_level_values(level)
        name = ("index" if frame.index.nlevels == 1 else f"level_{level}") if name is None else name
        if not _repeats_a_column(frame, name, values):
            names, columns = [str(name), *names], [values, *columns]
    return pa.Table.from_arrays(
        [_column(*pair) for pair in zip(names, columns, strict=True)], names
    )


def _column(name: str, values: Iterable[object]) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, (pa.Array, pa.ChunkedArray)):
        return values
    # Arrow would take a string's letters, a dict's keys, a frame's names or a set in any order.
    if isinstance(values, (str, bytes, Mapping, set, frozenset)) or is_a(
        values, "pandas", "DataFrame"
    ):
        raise DataError(
            f"column {name!r} is one {type(values).__name__}, not a value for each row. Give a "
            "list or an array."
        )
    try:
        if isinstance(values, np.ndarray) and values.dtype.kind in "SU":
            values = values.astype(object)  # Arrow would cut each at its first NUL.
        if isinstance(values, np.ndarray) and not values.dtype.isnative:
            values = values.astype(values.dtype.newbyteorder("="))
        if isinstance(values, np.ndarray) and values.dtype.kind in "Mm":
            unit, step = np.datetime_data(values.dtype)
            if step != 1:  # Arrow would count steps of ten seconds as seconds.
                values = values.astype(f"{values.dtype.kind}8[{unit}]")
        if isinstance(values, np.ndarray) and values.ndim > 1:
            column = _column(name, values.reshape(-1))
            for size in reversed(values.shape[1:]):
                column = pa.FixedSizeListArray.from_arrays(column, size)
            return column
        if isinstance(values, Iterator):
            values = list(values)
        # Arrow would share the caller's memory, which may change later.
        try:
            column = pa.array(values.copy() if hasattr(values, "copy") else values)
        except (pa.ArrowException, TypeError, OverflowError):
            return _column_of_objects(name, values)
        if is_a(values, "polars", "Series"):
            return _with_nanoseconds(column, values)
        return exact_column(name, column, values)
    except DataError:
        raise
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise DataError(
            f"column {name!r} has no Arrow form ({error}). Give its values one type, or drop it."
        ) from error


def _column_of_objects(name: str, values: Any) -> pa.Array:
    if is_a(values, "pandas", "Series", "Index"):
        values = np.where(values.isna(), None, values.to_numpy(object))
    try:
        return column_of(values if isinstance(values, np.ndarray) else list(values))
    except DataError as error:
        raise DataError(f"column {name!r} {error.problem.removeprefix('it ')}") from None


def _with_nanoseconds(column: pa.Array, series: "pd.Series") -> pa.Array:
    """Arrow reads a Polars series through Python's values, which end at microseconds."""
    if not holds(column.type, pa.types.is_temporal):
        return column
    own = series.to_arrow()
    try:
        own.cast(column.type)
    except pa.ArrowInvalid:
        return own
    return column
