"""How quickly a dataset gives its examples."""

import dataclasses
import itertools
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from tfxio_lite.errors import ArgumentError, import_optional, whole_number

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True)
class BenchmarkResult:
    """What `benchmark` measured.

    Attributes:
        stats: the `duration` in seconds, `num_examples` and `avg` examples a second, of all
            elements (`first+lasts`), of the `first`, and of the others (`lasts`).
        raw_stats: the clock's `start_time`, `first_batch_time` and `end_time`, and `num_iter`.
    """

    stats: "pd.DataFrame"
    raw_stats: "pd.DataFrame"

    def _repr_html_(self) -> str:
        return self.stats.to_html()


def benchmark(
    ds: Iterable[object], *, num_iter: int | None = None, batch_size: int = 1
) -> BenchmarkResult:
    """Iterate over a dataset, and print how many examples it gave a second.

    The first element is also timed apart, since it includes starting up.

    Args:
        ds: anything that can be iterated, such as a `tf.data.Dataset` or a `Loader`.
        num_iter: the most elements to take. An endless dataset needs it.
        batch_size: how many examples each element counts for.

    Returns:
        The figures, as pandas frames.

    Raises:
        ArgumentError: the dataset is empty.
        MissingDependencyError: pandas is not installed.
    """
    pandas = import_optional("pandas", "pandas")
    batch_size = whole_number("batch_size", batch_size)
    limit = None if num_iter is None else whole_number("num_iter", num_iter)
    count = 0
    start = first = end = time.perf_counter()
    for count, _ in enumerate(itertools.islice(ds, limit), 1):
        end = time.perf_counter()
        first = end if count == 1 else first
    if not count:
        raise ArgumentError("The dataset gave no element, so there is nothing to time.")
    spans = {
        "first+lasts": (end - start, count),
        "first": (first - start, 1),
        "lasts": (end - first, count - 1),
    }
    rows = {
        name: (seconds, elements * batch_size, elements * batch_size / seconds if seconds else 0.0)
        for name, (seconds, elements) in spans.items()
    }
    stats = pandas.DataFrame.from_dict(rows, "index", columns=["duration", "num_examples", "avg"])
    print(stats.to_string())
    raw = {"start_time": start, "first_batch_time": first, "end_time": end, "num_iter": count}
    return BenchmarkResult(stats, pandas.Series(raw).to_frame("duration"))
