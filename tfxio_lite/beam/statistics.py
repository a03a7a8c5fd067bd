"""Statistics of a PCollection, from the accumulators that local statistics use."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.windowed_value import WindowedValue
from tensorflow_metadata.proto.v0 import statistics_pb2

from tfxio_lite.analysis.statistics.accumulators import StatisticsAccumulator
from tfxio_lite.beam.gathering import Gather, in_one_window
from tfxio_lite.beam.spreading import is_on_dask
from tfxio_lite.errors import ArgumentError

# None stands for no batches, whose schema is therefore unknown.
_Accumulator = StatisticsAccumulator | None


@beam.typehints.with_output_types(Any)
class StatisticsCombineFn(beam.CombineFn):
    """Combines RecordBatches of one schema into a `DatasetFeatureStatisticsList`.

    Args:
        arrow_schema: that of the batches. With it, an empty input still lists its features.

    Raises:
        ArgumentError: `arrow_schema` is no pyarrow Schema.
    """

    def __init__(self, arrow_schema: pa.Schema | None = None) -> None:
        super().__init__()
        if arrow_schema is not None and not isinstance(arrow_schema, pa.Schema):
            raise ArgumentError(
                f"Expected a pyarrow Schema, not {type(arrow_schema).__name__}. Pass "
                "source.ArrowSchema()."
            )
        self._schema = arrow_schema

    def create_accumulator(self) -> _Accumulator:
        """Return the accumulator of no rows."""
        return None if self._schema is None else StatisticsAccumulator(self._schema)

    def add_input(self, accumulator: _Accumulator, batch: pa.RecordBatch) -> _Accumulator:
        """Return the accumulator, with a batch added.

        Args:
            accumulator: what has been seen so far. It is changed.
            batch: more rows.
        """
        if accumulator is None:
            accumulator = StatisticsAccumulator(batch.schema)
        accumulator.add(batch)
        return accumulator

    def merge_accumulators(self, accumulators: Iterable[_Accumulator]) -> _Accumulator:
        """Return one accumulator for the rows of several.

        Args:
            accumulators: those to merge. They are left as they are.
        """
        merged = None
        for accumulator in accumulators:
            if merged is None:
                # Beam lets a CombineFn change the first one only, which may have been None.
                merged = copy.deepcopy(accumulator)
            elif accumulator is not None:
                merged.merge(accumulator)
        return self.create_accumulator() if merged is None else merged

    def extract_output(self, accumulator: _Accumulator) -> Any:
        """Return the `DatasetFeatureStatisticsList`.

        Args:
            accumulator: that of all rows.
        """
        result = statistics_pb2.DatasetFeatureStatisticsList()
        dataset = result.datasets.add()
        if accumulator is not None:
            dataset.CopyFrom(accumulator.result())
        return result


class GenerateStatistics(beam.PTransform):
    """Give one `DatasetFeatureStatisticsList` for all RecordBatches of a PCollection.

    Args:
        arrow_schema: that of the batches. With it, an empty input still lists its features.
    """

    def __init__(self, arrow_schema: pa.Schema | None = None) -> None:
        super().__init__()
        self._combine = StatisticsCombineFn(arrow_schema)

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        """Return a PCollection of one `DatasetFeatureStatisticsList`. Beam calls this.

        Args:
            batches: a PCollection of RecordBatches.
        """
        batches = in_one_window(batches, "GenerateStatistics")
        if not is_on_dask(batches.pipeline):
            return batches | "Combine" >> beam.CombineGlobally(self._combine)
        # Dask would send every batch to one worker before it combines any.
        return (
            batches
            | "Accumulate" >> beam.ParDo(_Accumulate(self._combine))
            | "Gather" >> Gather()
            | "Merge" >> beam.Map(_merged, self._combine)
        )


class _Accumulate(beam.DoFn):
    def __init__(self, combine: StatisticsCombineFn) -> None:
        self._combine = combine

    def start_bundle(self) -> None:
        self._accumulator = self._combine.create_accumulator()

    def process(self, batch: pa.RecordBatch) -> None:
        self._accumulator = self._combine.add_input(self._accumulator, batch)

    def finish_bundle(self) -> Iterator[WindowedValue]:
        if self._accumulator is not None:
            yield GlobalWindows.windowed_value(self._accumulator)


def _merged(accumulators: list[_Accumulator], combine: StatisticsCombineFn) -> Any:
    return combine.extract_output(combine.merge_accumulators(accumulators))
