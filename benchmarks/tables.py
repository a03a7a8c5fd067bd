"""Results as Markdown tables, padded so that they also read well on a terminal."""

from collections.abc import Iterator, Sequence

from benchmarks.contest import Result
from benchmarks.plan import JOB_NAMES, JOBS, MOST_GIL_SHARE, USUAL_BATCH_SIZE

Record = dict[str, str]

_MAIN_JOBS = [name for name, job in JOBS.items() if job.targets and name not in ("beam", "views")]
_COLUMNS_NOTE = (
    "A ratio is our throughput over the peer's: the median of alternating rounds, with the lowest "
    "and highest as its spread. Pairs read ours / peer. Peak is the resident memory that one round "
    "adds to the process."
)
_NOTES = {
    "The peers in build": "Where a peer was timed on fewer rows, its time and size are scaled up, "
    "with its fixed cost counted once. Its peak memory is that of the shorter run.",
    "Views against the plain loader": "Rows read each second, whether a filter keeps them or not. "
    "The pass that finds them is not timed.",
    "Decoding images": "JPEGs of about 500 by 375, from a folder to NumPy batches of 224 by 224. "
    "All sides use all cores. tf.data keeps its defaults: a rougher DCT, and no antialiasing.",
    "A far store": "Each request waits 50 ms, and then gives 80 MB a second. One epoch of a Loader "
    "to NumPy over copies of the workload, with its first requests. One row includes its footer.",
    "Two Beam workers against one": "From the first batch to the last, without their start-up.",
    "The limit, the first batch and the GIL": "The limit is reading the same bytes on all cores "
    "and checking their CRCs. The GIL's share is the time for which it is held, over our CPU time.",
    "Maintenance": "The median of five calls on a local disk. An append has 100 rows and an id. A "
    "delete also reads the ids of all rows.",
    "Ten times the rows": "One run of each, in a fresh process; peak is that whole process's.",
    "Ten times the size, in other ways": "One run of each, in a fresh process that has done its "
    "imports; peak is that whole process's.",
}


def render(results: Result, *, with_targets: bool = False) -> str:
    """Targets are for those who work on the speed. They tell a reader of the docs nothing."""
    parts = [_setting(results)]
    for title, records in _sections(results):
        if rows := list(records):
            shown = [name for name in rows[0] if with_targets or not name.startswith("Target")]
            parts += filter(None, [f"### {title}", _NOTES.get(title), _table(rows, shown)])
    return "\n\n".join(parts)


def headline(results: Result) -> list[Result]:
    """Return the comparisons of the main jobs, without those at further batch sizes."""
    return [
        row
        for row in _of(results, *_MAIN_JOBS)
        if row["batch_size"] == USUAL_BATCH_SIZE or JOBS[row["job"]].most_batches is None
    ]


def label(row: Result) -> str:
    has_variants = row["job"] in ("build", "startup", "views")
    return f"{row['job']} ({row['ours']['name']})" if has_variants else row["job"]


def summary(row: Result) -> str:
    """Return one line about a result, for progress."""
    if "call" in row:
        return f"{row['call']}: {row['seconds']:.3f} s"
    if "in_flight" in row:
        return f"far-store {row['workload']}: {row['in_flight']:.1f} requests in flight"
    if "case" in row:
        return f"growth of {row['case']}: time {_times(row['time_ratio'])}"
    if "step" in row:
        ratios = f"time {_times(row['time_ratio'])}, memory {_times(row['memory_ratio'])}"
        return f"growth of {row['step']} {row['workload']}: {ratios}"
    place = " ".join(str(part) for part in (label(row), row["workload"], row["batch_size"]) if part)
    return f"{place}: {_times(row['ratio'])} {row['peer']['name']}"


def _of(results: Result, *jobs: str) -> list[Result]:
    chosen = [row for row in results["comparisons"] if row["job"] in jobs]
    return sorted(chosen, key=lambda row: (JOB_NAMES.index(row["job"]), label(row)))


def _setting(results: Result) -> str:
    machine = results["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    return (
        f"Measured by `{results['command']}` on {machine['cores']} cores of {machine['processor']} "
        f"with {machine['memory_bytes'] / 2**30:.0f} GiB ({machine['system']}).\n"
        f"Versions: {versions}.\n\n{_COLUMNS_NOTE}"
    )


def _sections(results: Result) -> list[tuple[str, Iterator[Record]]]:
    usual = headline(results)
    others = [row for row in _of(results, *_MAIN_JOBS) if row not in usual]
    lost = [row for row in _of(results, *_MAIN_JOBS, "beam", "images") if row["ratio"] < 1]
    return [
        (f"Batches of {USUAL_BATCH_SIZE:,}", map(_comparison, usual)),
        ("Where a peer wins", map(_comparison, lost)),
        (
            "The limit, the first batch and the GIL",
            (_beside_the_limit(row) for row in usual if row["limit"]),
        ),
        ("The peers in build", _build_peers([row for row in usual if row["job"] == "build"])),
        ("Other batch sizes", map(_comparison, others)),
        ("Views against the plain loader", map(_view, _of(results, "views"))),
        ("Decoding images", map(_image_comparison, _of(results, "images"))),
        ("A far store", map(_far_store, results.get("far_store", ()))),
        ("BeamSource", map(_comparison, _of(results, "beam"))),
        ("Two Beam workers against one", map(_workers, _of(results, "workers"))),
        ("Ten times the rows", map(_growth, results["growth"])),
        ("Ten times the size, in other ways", map(_growth_case, results["growth_cases"])),
        ("Maintenance", map(_maintenance, results.get("maintenance", ()))),
        ("Start-up", map(_startup, _of(results, "startup"))),
    ]


def _comparison(row: Result) -> Record:
    return {
        "Job": label(row),
        "Workload": row["workload"],
        "Batch": f"{row['batch_size']:,}" if row["batch_size"] else "-",
        "Rows": f"{row['rows']:,}",
        "Peer": row["peer"]["name"],
        **_verdict(row),
        "1,000 rows/s": _pair(row, "rows_per_second", 1e3),
        "Peak MB": _pair(row, "added_peak_bytes", 1e6),
        "Disk MB": _pair(row, "disk_bytes", 1e6),
    }


def _beside_the_limit(row: Result) -> Record:
    share = row["ours"]["gil_share"]
    return {
        "Job": label(row),
        "Workload": row["workload"],
        "1,000 rows/s, ours / limit": _pair(row, "rows_per_second", 1e3, ("ours", "limit")),
        "First batch, ms": _pair(row, "first_batch_seconds", 1e-3),
        "GIL": "-" if share is None else f"{share:.0%}",
        "Target": _at_most(share, MOST_GIL_SHARE, f"{MOST_GIL_SHARE:.0%}"),
    }


def _build_peers(rows: Sequence[Result]) -> Iterator[Record]:
    for workload, row in {row["workload"]: row for row in rows}.items():
        for peer in (row["peer"], *row["slower_peers"]):
            yield {
                "Workload": workload,
                "Peer": peer["name"],
                "Rows timed": f"{peer['timed_rows']:,} of {row['rows']:,}",
                "1,000 rows/s": _number(peer["rows_per_second"], 1e3),
                "Disk MB": _number(peer["disk_bytes"], 1e6),
            }


def _view(row: Result) -> Record:
    return {
        "View": row["ours"]["name"],
        "Workload": row["workload"],
        **_verdict(row),
        "1,000 rows/s, view / plain": _pair(row, "rows_per_second", 1e3),
    }


def _image_comparison(row: Result) -> Record:
    return {
        "Peer": row["peer"]["name"],
        "Images": f"{row['rows']:,}",
        **_verdict(row),
        "Images/s": _pair(row, "rows_per_second", 1),
        "Peak MB": _pair(row, "added_peak_bytes", 1e6),
    }


def _far_store(row: Result) -> Record:
    least, most = row["least_in_flight"], row["most_one_row_bytes"]
    return {
        "Workload": row["workload"],
        "Order": "shuffled" if row["shuffled"] else "in order",
        "MB": _number(row["bytes"], 1e6),
        "Requests": f"{row['requests']:,}",
        "In flight": f"{row['in_flight']:.1f}",
        "Target": f"{least} {'met' if row['in_flight'] >= least else 'MISSED'}",
        "MB/s": _number(row["bytes"] / row["seconds"], 1e6),
        "One row, kB": _number(row["one_row_bytes"], 1e3),
        "Target kB": _at_most(row["one_row_bytes"], most, _number(most, 1e3)),
    }


def _workers(row: Result) -> Record:
    return {
        "Workload": row["workload"],
        "Rows": f"{row['ours']['timed_rows']:,}",
        "Ratio": _times(row["ratio"]),
        "Spread": _spread(row),
        "1,000 rows/s, two / one": _pair(row, "rows_per_second", 1e3),
    }


def _growth(row: Result) -> Record:
    return {
        "Job": row["step"],
        "Workload": row["workload"],
        "Rows": _pair(row, "rows", 1, ("small", "large")),
        "Seconds": _pair(row, "seconds", 1, ("small", "large")),
        **_factor(row, "time"),
        "Peak MB": _pair(row, "peak_bytes", 1e6, ("small", "large")),
        "MB before the job": _number(row["small"]["resting_bytes"], 1e6),
        **_factor(row, "memory"),
    }


def _growth_case(row: Result) -> Record:
    most = row["most_bytes"]
    return {
        "Input": row["case"],
        "Size": f"{row['small']['size']:,} / {row['large']['size']:,} {row['unit']}",
        "Milliseconds": _pair(row, "seconds", 1e-3, ("small", "large")),
        **_factor(row, "time"),
        "Peak MB": _pair(row, "peak_bytes", 1e6, ("small", "large")),
        "Target MB": _at_most(row["large"]["peak_bytes"], most, _number(most, 1e6)),
    }


def _maintenance(row: Result) -> Record:
    return {
        "Call": row["call"],
        "Milliseconds": _number(row["seconds"], 1e-3),
        "Target time": _at_most(row["seconds"], row["most_seconds"], f"{row['most_seconds']} s"),
        "Shards written": str(row["shards_written"]),
        "Target shards": _at_most(row["shards_written"], 1, "1"),
        "Beside": row["beside"],
        "Its milliseconds": _number(row["beside_seconds"], 1e-3),
    }


def _startup(row: Result) -> Record:
    return {
        "Command": f"`{row['ours']['name']}`",
        "Peer": f"`{row['peer']['name']}`",
        **_verdict(row),
        "Milliseconds": _pair(row, "median_seconds", 1e-3),
    }


def _factor(row: Result, what: str) -> Record:
    ratio, target = row[f"{what}_ratio"], row[f"{what}_target"]
    return {what.title(): _times(ratio), f"Target {what}": _at_most(ratio, target, f"{target:g}x")}


def _at_most(value: float | None, most: float | None, shown: str) -> str:
    if value is None or most is None:
        return "-"
    return f"{shown} {'met' if value <= most else 'MISSED'}"


def _verdict(row: Result) -> Record:
    return {
        "Ratio": _times(row["ratio"]),
        "Spread": _spread(row),
        "Target": f"{row['target']:g}x {'met' if row['ratio'] >= row['target'] else 'MISSED'}",
    }


def _spread(row: Result) -> str:
    return "{:.2f}-{:.2f}".format(*row["spread"])


def _times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"


def _number(value: float | None, unit: float) -> str:
    if value is None:
        return "-"
    return f"{value / unit:,.0f}" if value / unit >= 10 else f"{value / unit:.1f}"


def _pair(row: Result, key: str, unit: float, sides: Sequence[str] = ("ours", "peer")) -> str:
    pair = [row[side][key] for side in sides]
    return "-" if pair == [None, None] else " / ".join(_number(value, unit) for value in pair)


def _table(rows: Sequence[Record], columns: Sequence[str]) -> str:
    widths = {name: max(len(name), *(len(row[name]) for row in rows)) for name in columns}
    header, rule = {name: name for name in widths}, {name: "-" * n for name, n in widths.items()}
    return "\n".join(
        "| " + " | ".join(row[name].ljust(width) for name, width in widths.items()) + " |"
        for row in (header, rule, *rows)
    )
