"""Statistics protos read back, for tables and for the report."""

import datetime
import math
import re
from collections.abc import Sequence

from tensorflow_metadata.proto.v0.statistics_pb2 import (
    DatasetFeatureStatistics,
    FeatureNameStatistics,
    Histogram,
    PresenceAndValencyStatistics,
)

from tfxio_lite.sources.display.tables import format_bytes, format_number, format_share, shortened

_COLUMNS = (
    *("feature", "type", "missing", "length", "unique"),
    *("mean", "std", "min", "median", "max", "zeros", "NaNs", "mean size", "top value"),
)

# Text with at most this many distinct values is a categorical feature.
_MAX_CATEGORIES = 100

_DAY_SECONDS, _MANY_DAYS = 86400, 60
_TICKS_PER_SECOND = {"day": 1 / _DAY_SECONDS, "s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_EPOCH = datetime.datetime(1970, 1, 1)


class FeatureView:
    """One `FeatureNameStatistics`, whichever of its kinds it is.

    Attributes:
        class_names: a label that has them is shown as a category, and not as a number.
        is_brief: times that span months are shown as their dates alone.
    """

    def __init__(self, feature: FeatureNameStatistics) -> None:
        self.class_names: Sequence[str] = ()
        self.is_brief = False
        self.path = tuple(feature.path.step) or (feature.name,)
        self.name = ".".join(self.path)
        self.type = feature.Type.Name(feature.type)
        self.stats = getattr(feature, feature.WhichOneof("stats"))
        self.common = self.stats.common_stats
        self.levels = list(self.common.presence_and_valency_stats) or [self.common]
        self.custom = {s.name: getattr(s, s.WhichOneof("val")) for s in feature.custom_stats}
        self.approximate = self.custom.get("approximate", "").split(", ")
        self.is_numeric = self.type in ("INT", "FLOAT")

    @property
    def is_category(self) -> bool:
        return self.type == "STRING" or bool(self.class_names and self.top_values)

    @property
    def count(self) -> int:
        """How many elements are not null."""
        return self.levels[-1].tot_num_values - int(self.custom.get("num_null_elements", 0))

    @property
    def rows(self) -> int:
        return self.common.num_missing + self.common.num_non_missing

    @property
    def missing_share(self) -> float:
        return self.common.num_missing / max(self.rows, 1)

    @property
    def nans(self) -> int:
        return self.stats.histograms[0].num_nan if self.is_numeric else 0

    @property
    def unique(self) -> int | None:
        """The number of distinct values, which is not known of a great many numbers."""
        unique = (
            self.stats.unique if self.type in ("STRING", "BYTES") else self.custom.get("unique")
        )
        return None if unique is None else int(unique)

    @property
    def top_values(self) -> list[tuple[str, float]]:
        ranked = (
            self.stats.rank_histogram if self.type == "STRING" else self.custom.get("top_values")
        )
        buckets = () if ranked is None else ranked.buckets[:_MAX_CATEGORIES]
        return [(self._named(bucket.label), bucket.sample_count) for bucket in buckets]

    def _named(self, value: str) -> str:
        """Two classes may share a name, so their numbers then tell them apart."""
        names = self.class_names
        if not (names and value.isdecimal() and int(value) < len(names)):
            return value
        name = names[int(value)]
        return name if names.count(name) == 1 else f"{name} ({value})"

    @property
    def has_all_values(self) -> bool:
        """Whether `top_values` is every value, exactly."""
        is_escaped = self.type == "STRING" and self.stats.invalid_utf8_count
        is_exact = "top_values" not in self.approximate and not is_escaped
        return is_exact and 0 < len(self.top_values) == self.unique

    def shares(self) -> dict[str, float]:
        return {value: count / self.count for value, count in self.top_values}

    def lengths(self, depth: int) -> tuple[PresenceAndValencyStatistics, int] | None:
        """Return the histogram of the lists' lengths at a depth, and how many lists there are."""
        if depth >= len(self.levels) or not (level := self.levels[depth]).num_non_missing:
            return None
        length, lists = level.min_num_values, level.num_non_missing
        alike = [{"low_value": length, "high_value": length + 1, "sample_count": lists}]
        return self.custom.get(f"level_{depth + 1}_lengths", Histogram(buckets=alike)), lists

    def mark(self, statistic: str) -> str:
        return "≈" if statistic in self.approximate else ""

    def format(self, value: float) -> str:
        """Return a number, or the date, time of day or duration that it stands for."""
        if not self.custom.get("time_type", "date").startswith(("timestamp", "date")):
            return self._span(value)
        unit = re.match(r"(?:timestamp|date\d+)\[(\w+)", self.custom.get("time_type", ""))
        if unit is None or not math.isfinite(value):
            return format_number(value)
        try:
            time = _EPOCH + datetime.timedelta(seconds=round(value / _TICKS_PER_SECOND[unit[1]]))
        except OverflowError:
            return format_number(value)
        days = (self.stats.max - self.stats.min) / _TICKS_PER_SECOND[unit[1]] / _DAY_SECONDS
        if self.is_brief and days > _MANY_DAYS:
            return str(time.date())
        return str(time).removesuffix(" 00:00:00")

    def _span(self, value: float) -> str:
        """Return a difference of two values: for times, as days, hours, minutes and seconds."""
        unit = re.search(r"\[(\w+)", self.custom.get("time_type", ""))
        if unit is None or not math.isfinite(value):
            return format_number(value)
        seconds = abs(value) / _TICKS_PER_SECOND[unit[1]]
        sign = "-" if value < 0 else ""
        if seconds >= 2 * _DAY_SECONDS:
            return f"{sign}{seconds / _DAY_SECONDS:,.1f} days"
        if seconds < 60:
            return f"{sign}{format_number(seconds)} s"
        minutes, seconds = divmod(round(seconds), 60)
        return f"{sign}{minutes // 60}:{minutes % 60:02}:{seconds:02}"

    def facts(self) -> dict[str, str]:
        """Return the statistics that apply, as text."""
        facts = {
            "feature": self.name,
            "type": self.type,
            "missing": format_share(self.missing_share),
        }
        if self.common.num_non_missing:
            facts["length"] = " x ".join(map(_length_range, self.levels))
        if not self.count or self.type == "STRUCT":
            return facts
        if self.unique is not None:
            facts["unique"] = f"{self.mark('unique')}{self.unique:,}"
        if self.is_category:
            value, count = self.top_values[0]
            share = self.mark("top_values") + format_share(count / self.count)
            facts["top value"] = f"{shortened(value, 30)!r} ({share})"
        if self.is_numeric and self.is_category:
            return facts | {"classes": f"{len(self.class_names):,}"}
        if self.is_numeric:
            stats = self.stats
            facts |= {key: self.format(getattr(stats, key)) for key in ("mean", "min", "max")}
            if "exact_min" in self.custom and "time_type" not in self.custom:
                facts |= {key: f"{int(self.custom[f'exact_{key}']):,}" for key in ("min", "max")}
            facts["median"] = self.mark("median") + self.format(stats.median)
            facts["std"] = self._span(stats.std_dev)
            facts["zeros"] = format_share(stats.num_zeros / self.count)
        else:
            size = self.stats.avg_length if self.type == "STRING" else self.stats.avg_num_bytes
            facts["mean size"] = format_bytes(size)
        if self.nans:
            facts["NaNs"] = f"{self.nans:,}"
        return facts


def statistics_table(dataset: DatasetFeatureStatistics) -> tuple[list[str], list[list[str]]]:
    """Return the header, and a row for each feature of a `DatasetFeatureStatistics`."""
    facts = [FeatureView(feature).facts() for feature in dataset.features]
    header = [column for column in _COLUMNS if any(column in each for each in facts)]
    return header, [[each.get(column, "") for column in header] for each in facts]


def _length_range(level: PresenceAndValencyStatistics) -> str:
    low, high = level.min_num_values, level.max_num_values
    return f"{low:,}" if low == high else f"{low:,}..{high:,}"
