"""Results as Markdown tables, padded so that they also read well on a terminal."""

from collections.abc import Iterator, Sequence
from typing import Any

from benchmarks.plan import JOB_NAMES, USUAL_BATCH_SIZE

Result = dict[str, Any]

_MAIN_JOBS = ("adapt", "convert", "read", "shuffle", "build", "decode")
_COLUMNS_NOTE = (
    "A ratio is our throughput over the peer's: the median of alternating rounds, with the lowest "
    "and highest as its spread. Pairs read ours / peer. Peak is the resident memory that one round "
    "adds to the process."
)


def render(results: Result) -> str:
    sections = [f"### {title}\n\n{body}" for title, body in _sections(results)]
    return "\n\n".join([_setting(results), *sections])


def headline(results: Result) -> list[Result]:
    """Return the comparisons of the six main jobs at the usual batch size."""
    main = _of(results, *_MAIN_JOBS)
    return [row for row in main if row["batch_size"] in (None, USUAL_BATCH_SIZE)]


def label(row: Result) -> str:
    has_variants = row["job"] in ("build", "startup")
    return f"{row['job']} ({row['ours']['name']})" if has_variants else row["job"]


def summary(row: Result) -> str:
    """Return one line about a result, for progress."""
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


def _sections(results: Result) -> Iterator[tuple[str, str]]:
    usual = headline(results)
    others = [row for row in _of(results, *_MAIN_JOBS) if row not in usual]
    for title, rows, table in (
        (f"Batches of {USUAL_BATCH_SIZE:,}", usual, _comparisons),
        ("The peers in build", [row for row in usual if row["job"] == "build"], _build_peers),
        ("Other batch sizes", others, _comparisons),
        ("BeamSource", _of(results, "beam"), _comparisons),
        ("Two Beam workers against one", _of(results, "workers"), _workers),
        ("Limits", _of(results, "limits"), _limits),
        ("Ten times the rows", results["growth"], _growth),
        ("Ten times the size, in other ways", results.get("growth_cases"), _growth_cases),
        ("Start-up", _of(results, "startup"), _startup),
    ):
        if rows:
            yield title, table(rows)


def _comparisons(rows: Sequence[Result]) -> str:
    return _table(
        {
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
        for row in rows
    )


def _build_peers(rows: Sequence[Result]) -> str:
    by_workload = {row["workload"]: row for row in rows}
    table = _table(
        {
            "Workload": workload,
            "Peer": peer["name"],
            "Rows timed": f"{peer['timed_rows']:,} of {row['rows']:,}",
            "1,000 rows/s": _number(peer["rows_per_second"], 1e3),
            "Disk MB": _number(peer["disk_bytes"], 1e6),
        }
        for workload, row in by_workload.items()
        for peer in (row["peer"], *row["slower_peers"])
    )
    return (
        "Where a peer was timed on fewer rows, its time and size are scaled up, with its fixed "
        f"cost counted once. Its peak memory is that of the shorter run.\n\n{table}"
    )


def _workers(rows: Sequence[Result]) -> str:
    table = _table(
        {
            "Workload": row["workload"],
            "Rows": f"{row['ours']['timed_rows']:,}",
            "Ratio": _times(row["ratio"]),
            "Spread": _spread(row),
            "1,000 rows/s, two / one": _pair(row, "rows_per_second", 1e3),
        }
        for row in rows
    )
    return f"From the first batch to the last, without the workers' start-up.\n\n{table}"


def _limits(rows: Sequence[Result]) -> str:
    return _table(
        {
            "Workload": row["workload"],
            "Limit": row["peer"]["name"],
            "1,000 rows/s, read / limit": _pair(row, "rows_per_second", 1e3),
            "Share reached": f"{row['ratio']:.0%}",
        }
        for row in rows
    )


def _against_target(row: Result, what: str) -> str:
    ratio, target = row[f"{what}_ratio"], row[f"{what}_target"]
    return _times(ratio) + (f" (over {target:g}x)" if ratio and ratio > target else "")


def _growth(rows: Sequence[Result]) -> str:
    table = _table(
        {
            "Job": row["step"],
            "Workload": row["workload"],
            "Rows": _pair(row, "rows", 1, ("small", "large")),
            "Seconds": _pair(row, "seconds", 1, ("small", "large")),
            "Time": _against_target(row, "time"),
            "Peak MB": _pair(row, "peak_bytes", 1e6, ("small", "large")),
            "MB before the job": _number(row["small"]["resting_bytes"], 1e6),
            "Memory": _against_target(row, "memory"),
        }
        for row in rows
    )
    return (
        "One run of each, in a fresh process; peak is that whole process's. The targets are at "
        f"most {rows[0]['time_target']:g}x the time and {rows[0]['memory_target']:g}x the memory."
        f"\n\n{table}"
    )


def _growth_cases(rows: Sequence[Result]) -> str:
    def peak_target(row: Result) -> str:
        peak, most = row["large"]["peak_bytes"], row["most_bytes"]
        if peak is None or most is None:
            return "-"
        return f"{_number(most, 1e6)} {'met' if peak <= most else 'MISSED'}"

    table = _table(
        {
            "Input": row["case"],
            "Size": f"{row['small']['size']:,} / {row['large']['size']:,} {row['unit']}",
            "Milliseconds": _pair(row, "seconds", 1e-3, ("small", "large")),
            "Time": _against_target(row, "time"),
            "Peak MB": _pair(row, "peak_bytes", 1e6, ("small", "large")),
            "Target MB": peak_target(row),
        }
        for row in rows
    )
    return (
        "One run of each, in a fresh process that has done its imports; peak is that whole "
        f"process's. The target is at most {rows[0]['time_target']:g}x the time.\n\n{table}"
    )


def _startup(rows: Sequence[Result]) -> str:
    return _table(
        {
            "Command": f"`{row['ours']['name']}`",
            "Peer": f"`{row['peer']['name']}`",
            **_verdict(row),
            "Milliseconds": _pair(row, "median_seconds", 1e-3),
        }
        for row in rows
    )


def _verdict(row: Result) -> dict[str, str]:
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


def _table(records: Iterator[dict[str, str]]) -> str:
    rows = list(records)
    widths = {name: max(len(name), *(len(row[name]) for row in rows)) for name in rows[0]}
    header, rule = {name: name for name in widths}, {name: "-" * n for name, n in widths.items()}
    return "\n".join(
        "| " + " | ".join(row[name].ljust(width) for name, width in widths.items()) + " |"
        for row in (header, rule, *rows)
    )
