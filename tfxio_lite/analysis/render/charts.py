"""Small SVG charts. Each takes one series for each dataset, and draws them on shared axes."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensorflow_metadata.proto.v0.statistics_pb2 import Histogram

from tfxio_lite.sources.display.tables import (
    escape,
    format_number,
    format_share,
    printable,
    shortened,
)

_WIDTH, _HEIGHT = 360, 132
_LEFT, _RIGHT, _TOP, _BOTTOM = 6, 6, 8, 20
_LABEL_CHARACTERS = 26
_CHARACTER_WIDTH = 6.4
_SHOWN_VALUES = 7


class _Bar(NamedTuple):
    left: float
    right: float
    density: float
    tip: str


def histogram_chart(
    series: Sequence[tuple[Histogram, float] | None],
    label: str,
    are_integers: bool,
    format: Callable[[float], str] = format_number,
) -> str:
    """Draw each `(Histogram, total)` as a density, so that unlike buckets and sizes compare."""
    drawn = [(index, *each) for index, each in enumerate(series) if each and each[0].buckets]
    if not drawn:
        return ""
    # Halves, because the distance between two floats may be past the largest one.
    low = min(histogram.buckets[0].low_value for _, histogram, _ in drawn) / 2
    high = max(histogram.buckets[-1].high_value for _, histogram, _ in drawn) / 2
    span, base = _WIDTH - _LEFT - _RIGHT, _HEIGHT - _BOTTOM

    def x_of(value: float) -> float:
        return _LEFT + span * ((value / 2 - low) / (high - low) if high > low else 0.5)

    bars = {
        index: [_bucket_bar(each, total, x_of, are_integers, format) for each in histogram.buckets]
        for index, histogram, total in drawn
    }
    peak = max(bar.density for each in bars.values() for bar in each) or 1
    parts = []
    for index, own in bars.items():
        steps = [f"M{own[0].left:.1f} {base}"]
        for left, right, density, tip in own:
            height = max((base - _TOP) * density / peak, 1) if density else 0
            steps.append(f"V{base - height:.1f}H{right:.1f}")
            if density:
                parts.append(
                    _bar(index, left + 0.4, base - height, right - left - 0.8, height, tip)
                )
        if index:  # Filled bars on top of one another would blend into one colour.
            parts.append(f'<path class="outline s{index}" d="{"".join(steps)}V{base}"/>')
    parts.append(f'<path class="axis" d="M{_LEFT} {base}h{span}"/>')
    # An integer's bucket runs from it to the next, so its tick stands in the middle.
    shift = 0.5 if are_integers and high > low else 0
    for tick in _ticks(2 * low, 2 * high - 2 * shift, are_integers, format):
        x, text = x_of(tick + shift), format(tick)
        inset = _CHARACTER_WIDTH * len(text) / 2
        parts.append(f'<path class="axis" d="M{x:.1f} {base}v4"/>')
        parts.append(_text(min(max(x, inset), _WIDTH - inset), base + 15, text, "middle"))
    return _svg(parts, _HEIGHT, label, "overlaid" if len(series) > 1 else "")


def _bucket_bar(
    bucket: Histogram.Bucket,
    total: float,
    x_of: Callable[[float], float],
    are_integers: bool,
    format: Callable[[float], str],
) -> _Bar:
    left, right = x_of(bucket.low_value), x_of(bucket.high_value)
    if right - left < 2:
        left, right = left - 1, right + 1
    first, last = bucket.low_value, bucket.high_value - are_integers
    values = f"{format(first)} to {format(last)}" if last > first else format(first)
    share = bucket.sample_count / total
    tip = f"{values}: {round(bucket.sample_count):,} ({format_share(share)})"
    return _Bar(left, right, share / (right - left), tip)


def top_values_chart(series: Sequence[dict[str, float]], label: str) -> str:
    """Draw the values with the greatest shares in any of the datasets."""
    peaks: dict[str, float] = {}
    for shares in series:
        peaks |= {value: max(share, peaks.get(value, 0)) for value, share in shares.items()}
    shown = sorted(peaks, key=lambda value: -peaks[value])[:_SHOWN_VALUES]
    names = {v: shortened(printable(v if v.strip() else repr(v)), _LABEL_CHARACTERS) for v in shown}
    start = round(max([7, *map(len, names.values())]) * _CHARACTER_WIDTH) + 8
    thickness = 13 if len(series) == 1 else 9
    step, room = thickness * len(series) + 5, _WIDTH - start - 46
    parts = []
    for position, value in enumerate(shown):
        top = 3 + position * step
        name = names[value]
        parts.append(_text(start - 6, top + step / 2 + 1.5, name, "end", "name", value))
        for index, shares in enumerate(series):
            if value in shares:
                width, y = max(room * shares[value] / peaks[shown[0]], 1), top + index * thickness
                share = format_share(shares[value])
                parts.append(_bar(index, start, y, width, thickness - 1, f"{value}: {share}"))
                parts.append(
                    _text(start + width + 4, y + thickness / 2 + 3, share, "start", "share")
                )
    return _svg(parts, len(shown) * step + 4, label, "") if shown else ""


def _ticks(
    low: float, high: float, are_integers: bool, format: Callable[[float], str]
) -> list[float]:
    """Return round numbers between the ends, few enough for their labels to fit."""
    longest = max(len(format(low)), len(format(high)))
    most = 6 if longest <= 7 else 3 if longest <= 14 else 1.5
    rough = high / most - low / most
    if not rough > 1e-300 or rough < abs(low) * 1e-12:
        return [low]
    power = 10.0 ** math.floor(math.log10(rough))
    step = next((power * n for n in (1, 2, 5) if power * n >= rough), power * 10)
    step = max(step, 1) if are_integers else step
    ticks = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return ticks if len(ticks) > 1 else [low, high]


def _bar(series: int, x: float, y: float, width: float, height: float, tip: str) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect class="s{series}" {place}><title>{escape(tip)}</title></rect>'


def _text(x: float, y: float, text: str, anchor: str, style: str = "", tip: str = "") -> str:
    title = f"<title>{escape(tip)}</title>" if tip else ""
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text class="{style}" {place}>{escape(text)}{title}</text>'


def _svg(parts: list[str], height: int, label: str, style: str) -> str:
    frame = f'viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="{escape(label)}"'
    return f'<svg class="{style}" {frame}>{"".join(parts)}</svg>'
