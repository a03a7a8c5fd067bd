"""Statistics that grow batch by batch, and that workers can merge."""

from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import statistics_pb2

from tfxio_lite.analysis.statistics.cells import Cells, Level, array_cells, tensor_cells
from tfxio_lite.analysis.statistics.numeric import NumberSummary
from tfxio_lite.analysis.statistics.strings import StringSummary
from tfxio_lite.arrow.access import is_uniform, struct_field
from tfxio_lite.arrow.types import list_levels, same_meaning
from tfxio_lite.errors import ArgumentError, DataError, SpecMismatchError
from tfxio_lite.metadata.inference import infer_layouts
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.tensors.dtypes import STRING

Feature: TypeAlias = statistics_pb2.FeatureNameStatistics
_Path: TypeAlias = tuple[str, ...]

_TOP_VALUES = 20
# As many as TensorFlow Data Validation ranks. It takes up to 100 for a feature's whole domain.
_RANKED_VALUES = 1000
# With fewer numbers than this at a time, NumPy's calls cost more than their work.
_GATHERED_VALUES = 1 << 14


class StatisticsAccumulator:
    """The statistics of each tensor that an Arrow schema describes, and of its other columns.

    It can be pickled, its memory is bounded, and the same calls give the same result. Counts,
    extremes, means and deviations are exact. A feature's custom statistic `approximate` names
    whatever is not.

    >>> batch = pa.record_batch({"x": [[1.0, 2.0], None, [6.0]]})
    >>> accumulator = StatisticsAccumulator(batch.schema)
    >>> accumulator.add(batch)
    >>> numbers = accumulator.result().features[0].num_stats
    >>> numbers.mean, numbers.median, numbers.common_stats.num_missing
    (3.0, 2.0, 1)
    """

    def __init__(self, schema: pa.Schema) -> None:
        if not isinstance(schema, pa.Schema):
            raise ArgumentError(f"Expected a pyarrow Schema, not {type(schema).__name__}.")
        self._schema = schema
        self._rows = 0
        layouts = infer_layouts(schema, has_nulls=lambda _: True)
        self._features: dict[_Path, _FeatureSummary] = {}
        for name, layout in layouts.items():
            is_field = name == ".".join(layout.values) and layout.values[0] not in layouts
            path = layout.values if is_field else (name,)
            # A field is counted within its struct, so each struct comes first, as a feature too.
            for depth in range(1, len(path)):
                self._features.setdefault(path[:depth], _FeatureSummary(path[:depth]))
            self._features[path] = _TensorSummary(path, layout, schema)

    def add(self, record_batch: pa.RecordBatch) -> None:
        """Take in a batch. Nothing keeps a reference to its buffers."""
        self._require_same_columns(record_batch.schema)
        self._rows += record_batch.num_rows
        structs: dict[_Path, pa.Array] = {}
        for path, feature in self._features.items():
            field = struct_field(structs[path[:-1]], path[-1]) if len(path) > 1 else None
            if not isinstance(feature, _TensorSummary):
                cells = array_cells(record_batch.column(path[0]) if field is None else field)
                feature.add(cells)
                structs[path] = cells.elements
                continue
            try:
                feature.add(feature.cells_in(record_batch) if field is None else array_cells(field))
            except DataError as error:
                raise error.located(tensor=".".join(path)) from None

    def merge(self, other: "StatisticsAccumulator") -> None:
        """Take in all that another accumulator of the same schema has seen."""
        self._require_same_columns(other._schema)
        if self._features.keys() != other._features.keys():
            raise SpecMismatchError("statistics of different tensors cannot be merged.")
        self._rows += other._rows
        for path, feature in self._features.items():
            feature.merge(other._features[path])

    def result(self) -> statistics_pb2.DatasetFeatureStatistics:
        features = [feature.result() for feature in self._features.values()]
        return statistics_pb2.DatasetFeatureStatistics(num_examples=self._rows, features=features)

    def _require_same_columns(self, schema: pa.Schema) -> None:
        if schema.equals(self._schema):
            return
        for field in self._schema:
            index = schema.get_field_index(field.name)
            found = schema.field(index).type if index >= 0 else None
            if found is None or not same_meaning(found, field.type):
                raise SpecMismatchError(
                    f"the statistics are of a column {field.name!r} of {field.type}, but it is "
                    f"{found or 'missing'} here. Give every batch one schema."
                )


class _LevelSummary:
    def __init__(self) -> None:
        self.missing = self.total = 0
        self.lengths = NumberSummary()

    def add(self, level: Level) -> None:
        offsets = level.offsets
        self.total += offsets.item(-1)
        if level.nulls is None and len(offsets) > 1 and is_uniform(offsets, offsets.item(1)):
            self.lengths.add_repeated(offsets.item(1), len(offsets) - 1)
            return
        lengths = offsets[1:] - offsets[:-1]
        if level.nulls is not None:
            self.missing += int(np.count_nonzero(level.nulls))
            lengths = lengths[~level.nulls]
        self.lengths.add(lengths)

    def merge(self, other: "_LevelSummary") -> None:
        self.missing += other.missing
        self.total += other.total
        self.lengths.merge(other.lengths)

    def counts(self) -> dict[str, int]:
        lengths = self.lengths
        return {
            "num_non_missing": lengths.count,
            "num_missing": self.missing,
            "min_num_values": int(lengths.low) if lengths.count else 0,
            "max_num_values": int(lengths.high) if lengths.count else 0,
            "tot_num_values": self.total,
        }


class _FeatureSummary:
    """Presence and lengths at each level of lists. That is all there is to say of a struct."""

    def __init__(self, path: _Path) -> None:
        self._path = path
        self._levels: list[_LevelSummary] = []

    def add(self, cells: Cells) -> None:
        for depth, level in enumerate(cells.levels):
            self._level(depth).add(level)

    def merge(self, other: Self) -> None:
        for depth, level in enumerate(other._levels):
            self._level(depth).merge(level)

    def result(self) -> Feature:
        feature = Feature(path={"step": self._path}, type=Feature.STRUCT)
        approximate = self._describe_levels(feature.struct_stats.common_stats, feature)
        _add_custom(feature, "approximate", str=", ".join(approximate))
        return feature

    def _level(self, depth: int) -> _LevelSummary:
        if depth == len(self._levels):
            self._levels.append(_LevelSummary())
        return self._levels[depth]

    def _describe_levels(
        self, common: statistics_pb2.CommonStatistics, feature: Feature
    ) -> list[str]:
        rows = self._level(0)
        common.MergeFrom(statistics_pb2.CommonStatistics(**rows.counts()))
        common.avg_num_values = rows.total / max(rows.lengths.count, 1)
        common.num_values_histogram.CopyFrom(rows.lengths.quantile_histogram())
        for depth, level in enumerate(self._levels, 1):
            if len(self._levels) > 1:
                common.presence_and_valency_stats.add(**level.counts())
            if level.lengths.low < level.lengths.high:
                _add_custom(feature, f"level_{depth}_lengths", histogram=level.lengths.histogram())
        return [] if all(level.lengths.is_exact for level in self._levels) else ["lengths"]


class _TensorSummary(_FeatureSummary):
    def __init__(self, path: _Path, layout: Layout, schema: pa.Schema) -> None:
        super().__init__(path)
        self._layout = layout
        self._time_type = _time_type(layout, schema)
        self._null_elements = 0
        self._gathered: list[np.ndarray] = []
        self._gathered_size = 0
        self._values: Any = StringSummary() if layout.spec.dtype == STRING else NumberSummary()

    def cells_in(self, batch: pa.RecordBatch) -> Cells:
        return tensor_cells(batch, self._layout)

    def add(self, cells: Cells) -> None:
        super().add(cells)
        self._null_elements += cells.elements.null_count
        if cells.elements.null_count == len(cells.elements):
            return
        values = cells.values()
        if self._layout.spec.dtype.kind == "c":
            values = np.abs(values)
        if isinstance(values, pa.Array) or len(values) >= _GATHERED_VALUES:
            self._values.add(values)
            return
        self._gathered.append(values.copy())
        self._gathered_size += len(values)
        if self._gathered_size >= _GATHERED_VALUES:
            self._add_gathered()

    def _add_gathered(self) -> None:
        if self._gathered:
            self._values.add(np.concatenate(self._gathered))
            self._gathered, self._gathered_size = [], 0

    def merge(self, other: Self) -> None:
        other._add_gathered()
        super().merge(other)
        self._null_elements += other._null_elements
        self._values.merge(other._values)

    def result(self) -> Feature:
        self._add_gathered()
        layout, feature = self._layout, Feature(path={"step": self._path})
        if isinstance(self._values, StringSummary):
            common, approximate = _describe_strings(self._values, feature)
        else:
            is_integer = layout.spec.dtype.kind in "biu"
            common, approximate = _describe_numbers(self._values, is_integer, feature)
        approximate += self._describe_levels(common, feature)
        _add_custom(feature, "num_null_elements", num=self._null_elements)
        _add_custom(feature, "time_type", str=self._time_type)
        _add_custom(feature, "measure", str="magnitude" * (layout.spec.dtype.kind == "c"))
        _add_custom(feature, "approximate", str=", ".join(approximate))
        return feature


def _describe_numbers(
    numbers: NumberSummary, is_integer: bool, feature: Feature
) -> tuple[statistics_pb2.CommonStatistics, list[str]]:
    feature.type = Feature.INT if is_integer else Feature.FLOAT
    stats = feature.num_stats
    stats.mean = numbers.mean if numbers.count else np.nan
    stats.std_dev, stats.num_zeros = numbers.deviation, numbers.zeros
    stats.min, stats.max = numbers.extremes()
    stats.median = numbers.quantiles([0.5]).item()
    stats.histograms.extend([numbers.histogram(), numbers.quantile_histogram()])
    infinities = numbers.negative_infinities + numbers.positive_infinities
    _add_custom(feature, "num_infinite", num=infinities)
    _add_custom(feature, "central_histogram", histogram=numbers.central_histogram())
    sampled = ["median", "histograms"]
    if (table := numbers.counts.table()) is not None and numbers.is_exact:
        _add_custom(feature, "unique", num=len(table[0]))
    if is_integer and numbers.count:
        sampled.append("top_values")
        top = [(str(value), count) for value, count in numbers.most_frequent(_TOP_VALUES)]
        _add_custom(feature, "top_values", rank_histogram=_ranked(top))
        if max(-numbers.low, numbers.high) > 2**53:  # The fields above are doubles.
            _add_custom(feature, "exact_min", str=str(numbers.low))
            _add_custom(feature, "exact_max", str=str(numbers.high))
    return stats.common_stats, [] if numbers.is_exact else sampled


def _describe_strings(
    strings: StringSummary, feature: Feature
) -> tuple[statistics_pb2.CommonStatistics, list[str]]:
    sizes, sampled = strings.sizes, ["unique"]
    if 2 * strings.invalid_utf8 > sizes.count:
        feature.type, stats = Feature.BYTES, feature.bytes_stats
        stats.avg_num_bytes, stats.min_num_bytes = sizes.mean, sizes.low
        stats.max_num_bytes = stats.max_num_bytes_int = sizes.high
    else:
        feature.type, stats = Feature.STRING, feature.string_stats
        stats.avg_length, stats.invalid_utf8_count = sizes.mean, strings.invalid_utf8
        ranked = strings.most_frequent(_RANKED_VALUES)
        stats.rank_histogram.CopyFrom(_ranked(ranked))
        for value, count in ranked[:_TOP_VALUES]:
            stats.top_values.add(value=value, frequency=count)
        sampled.append("top_values")
    stats.unique = strings.unique()
    if sizes.count:
        _add_custom(feature, "value_sizes", histogram=sizes.histogram())
    approximate = ([] if strings.is_exact else sampled) + ["value_sizes"] * (not sizes.is_exact)
    return stats.common_stats, approximate


def _ranked(values: list[tuple[str, float]]) -> statistics_pb2.RankHistogram:
    histogram = statistics_pb2.RankHistogram()
    for rank, (label, count) in enumerate(values):
        histogram.buckets.add(low_rank=rank, high_rank=rank, label=label, sample_count=count)
    return histogram


def _add_custom(
    feature: Feature, name: str, **value: float | str | statistics_pb2.Histogram | None
) -> None:
    """Add a custom statistic, unless it is zero or empty."""
    if all(value.values()):
        feature.custom_stats.add(name=name, **value)


def _time_type(layout: Layout, schema: pa.Schema) -> str:
    """Return the Arrow type whose units the integers count, if they are times."""
    element = schema
    for step in layout.values:
        _, element = list_levels(element.field(step).type)
    return str(element) if pa.types.is_temporal(element) else ""
