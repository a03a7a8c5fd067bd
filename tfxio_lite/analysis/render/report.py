"""Statistics as one HTML page that needs no other file and no network."""

import base64
import hashlib
import importlib.resources
from collections.abc import Mapping, Sequence

from tensorflow_metadata.proto.v0 import statistics_pb2

from tfxio_lite.analysis.render.charts import histogram_chart, top_values_chart
from tfxio_lite.analysis.render.findings import findings
from tfxio_lite.analysis.render.looks import Looks
from tfxio_lite.analysis.statistics.summaries import FeatureView
from tfxio_lite.sources.display.tables import escape, format_count

# The style sheet has this many colours.
MAX_DATASETS = 6

_FACTS = (
    *("missing", "classes", "unique", "mean", "std", "min", "median", "max"),
    *("zeros", "NaNs", "mean size"),
)
_SCRIPT = """
const search = document.getElementById("search"), flagged = document.getElementById("flagged");
function filter() {
  for (const card of document.querySelectorAll(".feature")) {
    const name = card.querySelector("h3").textContent.toLowerCase();
    card.hidden = !name.includes(search.value.toLowerCase())
      || (flagged.checked && !card.querySelector(".hint"));
  }
}
search.oninput = flagged.onchange = filter;
filter();
"""

Views = Sequence[FeatureView | None]


def report_html(
    title: str,
    datasets: Sequence[statistics_pb2.DatasetFeatureStatistics],
    tensors: Mapping[str, str],
    note: str = "",
    looks: Mapping[str, Looks] | None = None,
) -> str:
    """Return the page of some named `DatasetFeatureStatistics`, each set against the first.

    `tensors` says in a few words what each feature is, such as `dense int64[None]`. `looks` has
    the class names and thumbnails of each dataset, by its name.
    """
    names = [dataset.name for dataset in datasets]
    by_name = [{view.name: view for view in map(FeatureView, each.features)} for each in datasets]
    shown = [(looks or {}).get(name, Looks()) for name in names]
    for own, look in zip(by_name, shown, strict=True):
        for view in own.values():
            view.class_names, view.is_brief = look.class_names.get(view.name, ()), True
    features = dict.fromkeys(name for views in by_name for name in views)
    cards, listed = [], []
    for number, feature in enumerate(features):
        views = [each.get(feature) for each in by_name]
        hints = "".join(f'<span class="hint">{escape(h)}</span>' for h in findings(names, views))
        gallery = _gallery([look.thumbnails.get(feature, ()) for look in shown])
        cards.append(_card(number, feature, tensors.get(feature), views, hints, gallery))
        if hints:
            listed.append(
                f'<li><a href="#f{number}">{escape(feature)}</a><span>{hints}</span></li>'
            )
    legend = "".join(
        f'<li><i class="s{index}"></i><b>{escape(each.name)}</b> '
        f"{format_count(each.num_examples, 'row')}, "
        f"{format_count(len(each.features), 'feature')}</li>"
        for index, each in enumerate(datasets)
    )
    first = f"<ul>{''.join(listed)}</ul>" if listed else "<p>Nothing stands out.</p>"
    style = importlib.resources.files(__package__).joinpath("report.css").read_text("utf-8")
    script_hash = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline';
 script-src 'sha256-{script_hash}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title><style>{style}</style></head><body>
<header><h1>{escape(title)}</h1><ul class="legend">{legend}</ul><p>{escape(note)}</p></header>
<details class="findings" open><summary>Worth a look</summary>{first}</details>
<nav><h2>Features</h2><label><input type="checkbox" id="flagged"> only those worth a look</label>
<input type="search" id="search" placeholder="Filter by name" aria-label="Filter by name"></nav>
<main style="--datasets:{min(len(datasets), 4)}">{"".join(cards)}</main>
<footer>≈ marks an estimate; all else is exact. Means, deviations and histograms are of finite
values. Point at a bar for its count. Made by tfxio-lite.</footer>
<script>{_SCRIPT}</script></body></html>
"""


def _card(
    number: int, name: str, tensor: str | None, views: Views, hints: str, gallery: str
) -> str:
    first = next(view for view in views if view is not None)
    words = [tensor or first.type, first.custom.get("time_type"), first.custom.get("measure")]
    kind = escape(" · ".join(filter(None, words)))
    third = gallery or _lengths(views)
    style, third = ("feature", f"<div>{third}</div>") if third else ("feature narrow", "")
    return (
        f'<section class="{style}" id="f{number}"><div class="name"><h3>{escape(name)}</h3>'
        f"<code>{kind}</code>{hints}</div>{_facts(views)}"
        f"<div>{_values(views)}</div>{third}</section>\n"
    )


def _gallery(series: Sequence[Sequence[str]]) -> str:
    strips = [
        f'<div class="gallery t{index}">{"".join(tags)}</div>'
        for index, tags in enumerate(series)
        if tags
    ]
    return _figure("Images from the first row to the last", "".join(strips)) if strips else ""


def _facts(views: Views) -> str:
    columns = [{} if view is None else view.facts() for view in views]
    rows = [
        f"<tr><th>{fact}</th>"
        + "".join(
            f'<td class="t{i}">{escape(each.get(fact, "-"))}</td>' for i, each in enumerate(columns)
        )
        + "</tr>"
        for fact in _FACTS
        if any(fact in each for each in columns)
    ]
    return f'<table class="{"compared" if len(views) > 1 else ""}">{"".join(rows)}</table>'


def _values(views: Views) -> str:
    filled = [view for view in views if view is not None and view.count]
    if not filled:
        return _figure("No values", "")
    first = filled[0]
    if first.type == "STRUCT":
        return _figure("Its fields follow", "")
    filled = [view for view in filled if view.type != "STRUCT"]
    alike = [v if v in filled and v and v.is_numeric == first.is_numeric else None for v in views]
    if first.type == "BYTES":
        sizes = [(v.custom["value_sizes"], v.count) if v else None for v in alike]
        chart = histogram_chart(sizes, "sizes", are_integers=True)
        return _figure(f"{_mark(alike, 'value_sizes')}Size in bytes", chart)
    if first.is_category:
        chart = top_values_chart([view.shares() if view else {} for view in alike], "top values")
        caption = "Top classes" if first.class_names else "Top values"
        return _figure(_mark(alike, "top_values") + caption, chart)
    # A few outliers would otherwise press all the rest into one bar.
    histograms = [
        (v.custom.get("central_histogram", v.stats.histograms[0]), v.count) if v else None
        for v in alike
    ]
    is_cut = any(view and "central_histogram" in view.custom for view in alike)
    caption = "Values, without the outer 1% at each end" if is_cut else "Values"
    are_integers = all(view.type == "INT" for view in alike if view)
    chart = histogram_chart(histograms, "values", are_integers, first.format)
    return _figure(_mark(alike, "histograms") + caption if chart else "No finite values", chart)


def _lengths(views: Views) -> str:
    figures = []
    depth = max(len(view.levels) for view in views if view is not None)
    for level in range(depth):
        series = [view.lengths(level) if view else None for view in views]
        per = "per row" if not level else f"at level {level + 1}"
        if level or any(view and "level_1_lengths" in view.custom for view in views):
            chart = histogram_chart(series, "lengths", are_integers=True)
            figures.append(_figure(f"{_mark(views, 'lengths')}Length {per}", chart))
        elif any(view and view.common.max_num_values > 1 for view in views):  # Not a scalar.
            chart = top_values_chart([_row_lengths(view) for view in views], "lengths")
            figures.append(_figure(f"Length {per}", chart))
    return "".join(figures)


def _row_lengths(view: FeatureView | None) -> dict[str, float]:
    """Return the shares of rows that have the one length, and that are missing."""
    if view is None:
        return {}
    shares = {format_count(view.common.max_num_values, "value"): 1 - view.missing_share}
    shares["missing"] = view.missing_share
    return {label: share for label, share in shares.items() if share and view.rows}


def _mark(views: Views, statistic: str) -> str:
    return "≈ " if any(view and view.mark(statistic) for view in views) else ""


def _figure(caption: str, chart: str) -> str:
    return f"<figure><figcaption>{escape(caption)}</figcaption>{chart}</figure>"
