"""Statistics, schemas and validation, of a source or of anything that `open_dataset` takes."""

from collections.abc import Iterable, Sequence
from typing import Any

from tensorflow_metadata.proto.v0 import schema_pb2, statistics_pb2

from tfxio_lite.analysis.schema.anomalies import Anomaly
from tfxio_lite.analysis.schema.inference import source_schema
from tfxio_lite.analysis.schema.validation import find_anomalies
from tfxio_lite.analysis.statistics.passes import source_statistics
from tfxio_lite.metadata.tfmd_schema import checked_schema
from tfxio_lite.sources.source import Source, source_of
from tfxio_lite.tfxio.opening import Openable, open_dataset


def statistics(
    source: Openable, *, slice_sql: str | Sequence[str] | None = None, progress: bool | None = None
) -> statistics_pb2.DatasetFeatureStatisticsList:
    """Return the statistics of each tensor, from one pass in bounded memory.

    Args:
        source: a source, or anything that `open_dataset` takes.
        slice_sql: one or more queries, as `RecordBatchSQLSliceQuery` takes. The statistics of
            each slice then follow those of all the examples.
        progress: whether to show a bar. By default, one shows on a terminal or in a notebook.

    Raises:
        ArgumentError: a query is not valid.
        NotFoundError: there is no data at that path.
        CorruptionError: a file is damaged.

    >>> import pyarrow as pa
    >>> (whole,) = statistics(pa.table({"x": [1, 2, 6, None]})).datasets
    >>> whole.features[0].num_stats.mean, whole.features[0].num_stats.common_stats.num_missing
    (3.0, 1)
    """
    slice_sql = () if slice_sql is None else slice_sql
    is_several = isinstance(slice_sql, Iterable) and not isinstance(slice_sql, str)
    queries: list[Any] = list(slice_sql) if is_several else [slice_sql]
    return source_statistics(_opened(source), progress, queries)


def infer_schema(source: Openable, *, progress: bool | None = None) -> schema_pb2.Schema:
    """Return a TFMD Schema that the data keeps to: types, presence, shapes and small domains.

    Args:
        source: a source, or anything that `open_dataset` takes.
        progress: whether to show a bar. By default, one shows on a terminal or in a notebook.

    Raises:
        NotFoundError: there is no data at that path.
        CorruptionError: a file is damaged.

    >>> import pyarrow as pa
    >>> list(infer_schema(pa.table({"colour": ["red", "blue"]})).feature[0].string_domain.value)
    ['blue', 'red']
    """
    return source_schema(_opened(source), progress)


def validate(
    source: Openable,
    schema: schema_pb2.Schema,
    *,
    environment: str | None = None,
    progress: bool | None = None,
) -> list[Anomaly]:
    """Return each way in which the data departs from a TFMD Schema. Valid data gives `[]`.

    Data without rows is an anomaly. A warning names any constraint that is not checked, such as a
    drift comparator.

    Args:
        source: a source, or anything that `open_dataset` takes.
        schema: the TFMD Schema, such as `infer_schema` gives.
        environment: check only the features that the schema expects there, such as "SERVING".
        progress: whether to show a bar. By default, one shows on a terminal or in a notebook.

    Raises:
        ArgumentError: `schema` is no TFMD Schema.
        NotFoundError: there is no data at that path.

    >>> import pyarrow as pa
    >>> schema = infer_schema(pa.table({"colour": ["red", "blue"]}))
    >>> print(*validate(pa.table({"colour": ["red", "pink"]}), schema))
    'colour' has values that its domain does not list (1 row, such as row 1: 'pink')
    """
    checked_schema(schema)
    return find_anomalies(_opened(source), schema, progress, environment)


def _opened(source: Openable) -> Source:
    return source_of(open_dataset(source))
