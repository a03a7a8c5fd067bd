"""Spread small descriptions of work over the workers, on any runner."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import apache_beam as beam

# Dask holds a partition's whole output in memory, and compressed bytes grow several times over.
_DASK_PARTITION_BYTES = 16 << 20
# At least enough for the cores of one machine; at most what Dask's scheduler shuffles with ease.
_DASK_PARTITIONS = (8, 1024)
_DASK_DEFAULT_PARTITION_SIZE = 128

_Task = TypeVar("_Task")


def is_on_dask(pipeline: beam.Pipeline) -> bool:
    """Return whether the runner is Dask's, which ignores coders and `Reshuffle`."""
    return any(kind.__name__ == "DaskRunner" for kind in type(pipeline.runner).__mro__)


class Spread(beam.PTransform):
    """Start a pipeline with the parts of each task, so that any worker can take any part.

    Args:
        tasks: picklable values, listed on the launching machine.
        subdivide: gives the parts of one task, the same each time. It runs on a worker. Without
            it, each task is its own only part.
        num_bytes: the size of the files behind all tasks, if it is known.
    """

    def __init__(
        self,
        tasks: Sequence[_Task],
        subdivide: Callable[[_Task], Iterable[object]] | None = None,
        num_bytes: int | None = None,
    ) -> None:
        super().__init__()
        self._tasks, self._subdivide, self._num_bytes = tasks, subdivide, num_bytes or 0

    def expand(self, begin: Any) -> beam.PCollection:
        numbered = beam.Create(enumerate(self._tasks), reshuffle=self._subdivide is not None)
        parts = (
            begin
            | "Tasks" >> numbered.with_output_types(tuple[int, Any])
            | "Subdivide" >> beam.ParDo(_Subdivide(self._subdivide or _whole))
        )
        if is_on_dask(begin.pipeline):
            # Grouping gives as many partitions as it takes, so empty ones are added first.
            fillers = [None] * _dask_fillers(begin.pipeline, self._num_bytes)
            empty = begin | "Fillers" >> beam.Create(fillers) | "Empty" >> beam.FlatMap(_nothing)
            parts = (parts, empty) | "Widen" >> beam.Flatten()
        return parts | "Shuffle" >> beam.GroupByKey() | "Parts" >> beam.FlatMap(_values)


@beam.typehints.with_output_types(tuple[tuple[int, int], Any])
class _Subdivide(beam.DoFn):
    def __init__(self, subdivide: Callable[[Any], Iterable[object]]) -> None:
        self._subdivide = subdivide

    def process(self, numbered: tuple[int, Any]) -> Iterator[Any]:
        # Keys are not random: a task that is computed again must go where it went before.
        number, task = numbered
        for index, part in enumerate(self._subdivide(task)):
            yield (number, index), part


def _dask_fillers(pipeline: beam.Pipeline, num_bytes: int) -> int:
    """Return how many elements a `Create` needs to have enough partitions."""
    from apache_beam.runners.dask.dask_runner import DaskOptions

    options = pipeline.options.view_as(DaskOptions)
    if options.npartitions:
        return options.npartitions
    fewest, most = _DASK_PARTITIONS
    partitions = min(max(num_bytes // _DASK_PARTITION_BYTES, fewest), most)
    return partitions * (options.partition_size or _DASK_DEFAULT_PARTITION_SIZE)


def _whole(task: _Task) -> Iterable[_Task]:
    return [task]


def _nothing(_: object) -> Iterable[Any]:
    return ()


def _values(group: tuple[Any, Iterable[Any]]) -> Iterable[Any]:
    return group[1]
