"""What a reader of the report should look at first. These are hints, not verdicts."""

import itertools
import math
from collections.abc import Iterator, Sequence

from tfxio_lite.analysis.statistics.summaries import FeatureView
from tfxio_lite.sources.display.tables import format_count, format_share, shortened

_OFTEN_MISSING = 0.05
_DOMINANT = 0.95
_FAR_DEVIATIONS = 10
_SHIFTED_DEVIATIONS = 0.25
_SHIFTED_SHARE = 0.1
_SHIFTED_LENGTH = 0.2
# With fewer values than this, chance alone would raise most hints.
_ENOUGH_VALUES = 30


def findings(names: Sequence[str], views: Sequence[FeatureView | None]) -> list[str]:
    """Return the hints about one feature, given its statistics in each named dataset."""
    own = [["absent"] if view is None else list(_about(view)) for view in views]
    found = [hint for hint in own[0] if all(hint in others for others in own)]
    hints = [
        f"{hint} in {name}"
        for name, each in zip(names, own, strict=True)
        for hint in each
        if hint not in found
    ]
    for name, view in itertools.islice(zip(names, views, strict=True), 1, None):
        if views[0] is not None and view is not None:
            hints += [f"{hint} in {name}" for hint in _differences(views[0], view)]
    return found + hints


def _about(view: FeatureView) -> Iterator[str]:
    if not view.count:
        yield "no values"
        return
    if view.missing_share >= _OFTEN_MISSING:
        yield f"{format_share(view.missing_share)} missing"
    flaws = {
        "NaN": view.nans,
        "infinite value": view.custom.get("num_infinite", 0),
        "null element": view.custom.get("num_null_elements", 0),
        "non-UTF-8 value": view.stats.invalid_utf8_count if view.type == "STRING" else 0,
    }
    yield from (format_count(int(count), what) for what, count in flaws.items() if count)
    if view.count < _ENOUGH_VALUES:
        return
    if view.unique == 1:
        yield "constant"
    elif view.top_values and (share := view.top_values[0][1] / view.count) >= _DOMINANT:
        yield f"{format_share(share)} one value"
    elif view.is_numeric and not view.is_category:
        stats = view.stats
        far = max(stats.min, stats.max, key=lambda end: abs(end - stats.mean))
        if stats.num_zeros >= _DOMINANT * view.count:
            yield f"{format_share(stats.num_zeros / view.count)} zeros"
        elif math.inf > abs(far - stats.mean) > _FAR_DEVIATIONS * stats.std_dev > 0:
            yield f"outliers as far as {view.format(far)}"


def _differences(base: FeatureView, other: FeatureView) -> Iterator[str]:
    if not (base.count and other.count):
        return
    if base.type != other.type:
        yield f"type is {other.type}"
        return
    if base.is_category and base.has_all_values:
        known = dict(base.top_values)
        if new := [value for value, _ in other.top_values if value not in known]:
            yield f"new values such as {shortened(new[0], 24)!r}"
    if min(base.count, other.count) < _ENOUGH_VALUES:
        return
    lengths = base.common.avg_num_values, other.common.avg_num_values
    if abs(lengths[1] - lengths[0]) >= _SHIFTED_LENGTH * lengths[0]:
        yield f"mean length {lengths[1] / lengths[0] - 1:+.0%}"
    if base.is_numeric and not base.is_category and base.stats.std_dev > 0:
        shift = (other.stats.mean - base.stats.mean) / base.stats.std_dev
        if abs(shift) >= _SHIFTED_DEVIATIONS:
            yield f"mean {abs(shift):.2g} std {'higher' if shift > 0 else 'lower'}"
    elif base.is_category:
        before, after = base.shares(), other.shares()
        changes = {value: after.get(value, 0) - before.get(value, 0) for value in before | after}
        value = max(changes, key=lambda value: abs(changes[value]))
        if abs(changes[value]) >= _SHIFTED_SHARE:
            yield f"{shortened(value, 24)!r} {100 * changes[value]:+.0f} points"
