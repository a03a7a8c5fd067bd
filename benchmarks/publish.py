"""Put measured figures into a docs page, as Markdown tables and an SVG chart beside it.

Only the part of the page between the two markers is replaced; without them, it is appended.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from benchmarks import tables
from benchmarks.workloads import USUAL_ROWS

BEGIN = "<!-- figures: written by `python -m benchmarks.publish` -->"
END = "<!-- end of figures -->"

_OURS, _THEIRS, _INK = "#3b7dbf", "#e0963c", "#222222"


def publish(results: tables.Result, page: Path) -> None:
    parts = [tables.render(results)]
    page.parent.mkdir(parents=True, exist_ok=True)
    if rows := tables.headline(results):
        chart = page.with_suffix(".svg")
        # Text stays text, and equal figures give an equal file.
        with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
            draw(rows).savefig(chart, metadata={"Date": None, "Creator": None})
        parts.insert(0, f"![Throughput as a multiple of each peer's]({chart.name})")
    before, found, rest = (page.read_text() if page.exists() else "").partition(BEGIN)
    if found and END not in rest:
        sys.exit(f"{page} opens its figures but lacks the line {END}. Put it back after them.")
    after = rest.partition(END)[2] or "\n"
    page.write_text(before + "\n\n".join([BEGIN, *parts, END]) + after)


def draw(rows: Sequence[tables.Result]) -> Figure:
    """Draw a panel for each workload, with a bar for each job that starts at the peer's speed."""
    labels = list(dict.fromkeys(map(tables.label, rows)))
    workloads = [name for name in USUAL_ROWS if any(row["workload"] == name for row in rows)]
    figure = Figure(
        figsize=(2 + 2.2 * len(workloads), 1.4 + 0.36 * len(labels)), layout="constrained"
    )
    panels = figure.subplots(1, len(workloads), sharex=True, sharey=True, squeeze=False)[0]
    for panel, workload in zip(panels, workloads, strict=True):
        for row in (row for row in rows if row["workload"] == workload):
            place, ratio = labels.index(tables.label(row)), row["ratio"]
            panel.barh(place, ratio - 1, 0.62, left=1, color=_OURS if ratio >= 1 else _THEIRS)
            panel.hlines(place, *row["spread"], color=_INK, linewidth=0.8)
            end = max(row["spread"][1], 1)
            panel.text(end * 1.12, place, f"{ratio:.1f}x", va="center", fontsize=9)
        panel.axvline(1, color="grey", linewidth=0.8)
        panel.set_title(workload)
        panel.spines[["top", "right", "left"]].set_visible(False)
        panel.tick_params(left=False)
    first = panels[0]
    first.set_xscale("log", base=2)
    lowest = min(1, *(row["spread"][0] for row in rows))
    first.set_xlim(lowest / 1.2, 2.6 * max(1, *(row["spread"][1] for row in rows)))
    first.xaxis.set_major_formatter("{x:g}x")
    first.set_yticks(range(len(labels)), labels)
    first.invert_yaxis()
    figure.suptitle("Throughput as a multiple of the peer's (1x is a draw)")
    legend = [
        Patch(color=_OURS, label="tfxio_lite is faster"),
        Patch(color=_THEIRS, label="the peer is faster"),
        Line2D([], [], color=_INK, linewidth=0.8, label="spread"),
    ]
    figure.legend(handles=legend, loc="outside lower center", ncols=3, frameon=False)
    return figure


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    for name, default in (("results", ".benchmarks/results.json"), ("page", "docs/speed.md")):
        parser.add_argument(
            name, nargs="?", type=Path, default=default, help="default: %(default)s"
        )
    options = parser.parse_args(argv)
    if not options.results.is_file():
        parser.error(f"{options.results} does not exist. Run `make bench` first.")
    publish(json.loads(options.results.read_text()), options.page)


if __name__ == "__main__":
    main(sys.argv[1:])
