"""A running summary of numbers: exact moments, and a distribution that is exact while it can be."""

import math
from collections.abc import Sequence

import numpy as np
from tensorflow_metadata.proto.v0.statistics_pb2 import Histogram

from tfxio_lite.analysis.statistics.counting import NumberCounts

_BUCKETS = 20
_QUANTILES = 10
# A piece and its float64 copy stay in the processor's cache through several passes.
_PIECE = 1 << 16


class NumberSummary:
    """`count`, `mean`, `low`, `high` and the distribution are those of the finite values."""

    def __init__(self) -> None:
        self.count = self.zeros = self.nans = 0
        self.negative_infinities = self.positive_infinities = 0
        self.low: float = math.inf  # Integers stay integers, which a float would round.
        self.high: float = -math.inf
        self.mean = self._squares = 0.0
        self.counts = NumberCounts()

    def add(self, values: np.ndarray) -> None:
        if values.dtype.kind == "b":
            values = values.view(np.uint8)
        elif values.dtype == np.float16:
            values = values.astype(np.float32)
        with np.errstate(all="ignore"):  # Squares of huge values overflow, as in `np.std`.
            for start in range(0, len(values), _PIECE):
                self._add_piece(values[start : start + _PIECE])

    def add_repeated(self, value: int, count: int) -> None:
        self.zeros += 0 if value else count
        self._add_moments(count, value, value, float(value), 0.0)
        self.counts.add_counted(np.array([value]), np.array([count]))

    def _add_piece(self, values: np.ndarray) -> None:
        low, high = values.min().item(), values.max().item()
        if not (math.isfinite(low) and math.isfinite(high)):
            self.nans += int(np.count_nonzero(np.isnan(values)))
            self.negative_infinities += int(np.count_nonzero(values == -np.inf))
            self.positive_infinities += int(np.count_nonzero(values == np.inf))
            if len(finite := values[np.isfinite(values)]):
                self._add_piece(finite)
            return
        if low <= 0 <= high:
            self.zeros += int(np.count_nonzero(values == 0))
        if low == high:
            self._add_moments(len(values), low, high, float(low), 0.0)
            self.counts.add_counted(values[:1].copy(), np.array([len(values)]))
            return
        centred = values.astype(np.float64)
        mean = float(centred.sum()) / len(values)
        if not math.isfinite(mean):
            mean = float((centred / len(values)).sum())
        centred -= mean
        # `np.dot` would wake BLAS's threads.
        self._add_moments(len(values), low, high, mean, float(np.einsum("i,i", centred, centred)))
        self.counts.add(values)

    def _add_moments(
        self, count: int, low: float, high: float, mean: float, squares: float
    ) -> None:
        """Chan's update, which stays accurate where the mean dwarfs the deviation."""
        share, shift = count / (self.count + count), mean - self.mean
        self._squares += squares + (shift * shift * self.count * share if self.count else 0.0)
        self.mean += shift * share if math.isfinite(shift) else mean * share - self.mean * share
        self.count += count
        self.low, self.high = min(self.low, low), max(self.high, high)

    def merge(self, other: "NumberSummary") -> None:
        self.zeros += other.zeros
        self.nans += other.nans
        self.negative_infinities += other.negative_infinities
        self.positive_infinities += other.positive_infinities
        if other.count:
            self._add_moments(other.count, other.low, other.high, other.mean, other._squares)
            self.counts.merge(other.counts)

    @property
    def is_exact(self) -> bool:
        self.counts.table()
        return not self.counts.halvings

    @property
    def deviation(self) -> float:
        return math.sqrt(self._squares / self.count) if self.count else math.nan

    def extremes(self) -> tuple[float, float]:
        """Return the least and greatest value, infinities included."""
        ends = [self.low, self.high] if self.count else []
        ends += [-math.inf] * bool(self.negative_infinities)
        ends += [math.inf] * bool(self.positive_infinities)
        return float(min(ends, default=math.nan)), float(max(ends, default=math.nan))

    def quantiles(self, fractions: np.ndarray | Sequence[float]) -> np.ndarray:
        """Interpolate between neighbouring values, as `np.quantile` does."""
        if (table := self.counts.table()) is None:
            return np.full(len(fractions), math.nan)
        values, ends = table[0].astype(np.float64), table[1].cumsum()
        ranks = np.asarray(fractions) * (ends[-1] - 1)
        below = values[np.searchsorted(ends, np.floor(ranks), side="right")]
        above = values[np.searchsorted(ends, np.ceil(ranks), side="right")]
        return np.clip(below * (1 - ranks % 1) + above * (ranks % 1), below, above)

    def histogram(self) -> Histogram:
        """Return buckets of one width. Each holds its low end, and the last its high end too."""
        if not self.count:
            return Histogram(num_nan=self.nans)
        return self._histogram(self.low, self.high)

    def central_histogram(self) -> Histogram | None:
        """Return buckets without the outer 1% at each end, if that is most of the range."""
        if (table := self.counts.table()) is None:
            return None
        ends = table[1].cumsum()
        ranks = np.array([0.01, 0.99]) * (ends[-1] - 1)
        low, high = table[0][np.searchsorted(ends, ranks, side="right")].tolist()
        is_narrow = 0 < high / 2 - low / 2 < (self.high / 2 - self.low / 2) / 2
        return self._histogram(low, high) if is_narrow else None

    def _histogram(self, low: float, high: float) -> Histogram:
        if isinstance(low, int) and max(-low, high) < 2**52:
            # Whole widths, so that no bucket holds more integers than its neighbour.
            width = 1 if high - low < 2 * _BUCKETS else -((low - high - 1) // _BUCKETS)
            edges = np.arange(low, high + width + 1, width, dtype=np.float64)
        else:
            edges = np.unique(np.linspace(low / 2, high / 2, _BUCKETS + 1) * 2)
            edges = np.concatenate([[low], edges[1:-1], [high]], dtype=np.float64)
        histogram = Histogram(num_nan=self.nans)
        if (table := self.counts.table()) is not None:
            values, counts = table
            inside = (values >= low) & (values <= high)
            buckets = np.searchsorted(edges[1:-1], values[inside].astype(np.float64), side="right")
            sums = np.bincount(buckets, counts[inside], len(edges) - 1) * (
                self.count / counts.sum()
            )
            for start, end, count in zip(edges[:-1], edges[1:], sums, strict=True):
                histogram.buckets.add(low_value=start, high_value=end, sample_count=count)
        return histogram

    def quantile_histogram(self) -> Histogram:
        """Return buckets that each hold a tenth of the values."""
        histogram = Histogram(type=Histogram.QUANTILES, num_nan=self.nans)
        if self.count:
            inner = self.quantiles(np.arange(1, _QUANTILES) / _QUANTILES).tolist()
            for low, high in zip([self.low, *inner], [*inner, self.high], strict=True):
                share = self.count / _QUANTILES
                histogram.buckets.add(low_value=low, high_value=high, sample_count=share)
        return histogram

    def most_frequent(self, limit: int) -> list[tuple[float, float]]:
        if (table := self.counts.table()) is None:
            return []
        values, counts = table
        top, scale = np.argsort(-counts, kind="stable")[:limit], self.count / counts.sum()
        return list(zip(values[top].tolist(), (counts[top] * scale).tolist(), strict=True))
