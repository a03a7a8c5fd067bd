"""One pass over a source for its statistics, as a whole and by slice."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import statistics_pb2

from tfxio_lite import limits
from tfxio_lite.analysis.statistics.accumulators import StatisticsAccumulator
from tfxio_lite.arrow.gather import take_rows
from tfxio_lite.errors import DataError, LimitError
from tfxio_lite.expressions.column_slices import ColumnSlices
from tfxio_lite.expressions.slicing import RecordBatchSQLSliceQuery, SliceKey
from tfxio_lite.sources.source import Source

ALL_EXAMPLES = "All Examples"

_Slicer = ColumnSlices | RecordBatchSQLSliceQuery


def source_statistics(
    source: Source,
    progress: bool | None,
    slice_sql: Sequence[str] = (),
    slice_by: Sequence[str] = (),
) -> statistics_pb2.DatasetFeatureStatisticsList:
    queries: list[_Slicer] = [
        ColumnSlices(name, source.schema, source.layouts) for name in slice_by
    ]
    queries += [RecordBatchSQLSliceQuery(sql, source.schema) for sql in slice_sql]
    whole = StatisticsAccumulator(source.schema)
    slices: dict[SliceKey, StatisticsAccumulator] = {}
    start = 0
    for batch in source.scan(progress, "Statistics"):
        with _rows_counted_from(start, source):
            whole.add(batch)
        for key, rows in _rows_by_slice(queries, batch).items():
            if key not in slices:
                _require_few_slices(len(slices) + 1)
                slices[key] = StatisticsAccumulator(source.schema)
            slices[key].add(take_rows(batch, rows))
        start += batch.num_rows
    result = statistics_pb2.DatasetFeatureStatisticsList(datasets=[whole.result()])
    result.datasets[0].name = ALL_EXAMPLES
    for key in sorted(slices, key=_natural_order):
        result.datasets.append(slices[key].result())
        result.datasets[-1].name = ", ".join(f"{name}={text}" for name, text in key)
    return result


@contextlib.contextmanager
def _rows_counted_from(start: int, source: Source) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise (error if error.row is None else source.located(error, start + error.row)) from None


def _rows_by_slice(queries: Sequence[_Slicer], batch: pa.RecordBatch) -> dict[SliceKey, np.ndarray]:
    """A row counts once in a slice, however often the queries put it there."""
    found: dict[SliceKey, np.ndarray] = {}
    for query in queries:
        rows, slices, keys = query._memberships(batch)
        _require_few_slices(len(set(keys)))
        groups = np.split(rows[slices.argsort()], np.bincount(slices).cumsum())
        for key, group in zip(keys, groups, strict=False):
            found[key] = np.union1d(found.get(key, group[:0]), group)
    return found


def _require_few_slices(count: int) -> None:
    if count > limits.MAX_SLICES:
        raise LimitError(
            f"there are more than {limits.MAX_SLICES:,} slices. In slice_sql, group the values, as "
            "with DIV(x, 100), or narrow them with WHERE."
        )


def _natural_order(key: SliceKey) -> list[tuple[str, float, str]]:
    def number(text: str) -> float:
        try:
            return float(np.nan_to_num(float(text), nan=np.inf))
        except ValueError:
            return np.inf

    return [(name, number(text), text) for name, text in key]
