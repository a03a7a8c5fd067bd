"""Measure tfxio_lite beside its peers. Each side's values are checked before it is timed."""

import argparse
import functools
import json
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks import machine, tables
from benchmarks.contest import Result, Settings, hold
from benchmarks.inputs import Inputs
from benchmarks.jobs.growth import growth, growth_of_case
from benchmarks.jobs.growth_cases import CASES
from benchmarks.jobs.maintenance import maintenance
from benchmarks.jobs.startup import startup
from benchmarks.plan import JOB_NAMES, JOBS, USUAL_BATCH_SIZE
from benchmarks.values import WrongValuesError
from benchmarks.workloads import USUAL_ROWS

_LEAST_ROWS = 64


def main(argv: Sequence[str]) -> int:
    options = _parser().parse_args(argv)
    options.cache.mkdir(parents=True, exist_ok=True)
    output = options.json or options.cache / "results.json"
    results: Result = {
        "command": shlex.join(["python", "-m", "benchmarks", *argv]),
        "machine": machine.describe(),
        "comparisons": [],
        "growth": [],
        "growth_cases": [],
        "maintenance": [],
        "far_store": [],
    }
    start = time.perf_counter()
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=options.cache) as scratch:
        try:
            for section, result in _measure(options, Path(scratch)):
                results[section].append(result)
                results["seconds"] = time.perf_counter() - start
                output.write_text(json.dumps(results, indent=1))  # Kept, should a later job fail.
                print(f"[{results['seconds']:4.0f} s] {tables.summary(result)}", file=sys.stderr)
        except WrongValuesError as error:
            print(f"Wrong values. {error}", file=sys.stderr)
            return 1
    print(tables.render(results, with_targets=True))
    print(f"The same figures are in {output}.", file=sys.stderr)
    return 0


def _measure(options: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, Result]]:
    sizes = {
        name: max(_LEAST_ROWS, round(USUAL_ROWS[name] * options.scale))
        for name in dict.fromkeys(options.workloads)
    }
    if "startup" in options.jobs:
        labels = {"job": "startup", "workload": None, "batch_size": None, "rows": None}
        for comparison in hold(startup(), None, options.repeats):
            yield "comparisons", {**labels, "target": 1.0, **comparison}
    for workload, rows in sizes.items():
        for comparison in _compare(workload, rows, options, scratch):
            yield "comparisons", comparison
    if "images" in options.jobs:
        for comparison in _compare_images(options, scratch):
            yield "comparisons", comparison
    if "far-store" in options.jobs:
        from benchmarks.jobs.far import far_store  # It needs fsspec.

        for workload, rows in sizes.items():
            with tempfile.TemporaryDirectory(dir=scratch) as own:
                inputs = Inputs(workload, rows, options.cache, Path(own))
                for result in far_store(inputs, options.batch_sizes[0], options.scale):
                    yield "far_store", result
    if "growth" in options.jobs:
        for workload, rows in sizes.items():
            for result in growth(workload, rows, options.batch_sizes[0], scratch):
                yield "growth", result
    if "growth-cases" in options.jobs:
        for name in options.cases:
            yield "growth_cases", growth_of_case(name, options.scale, scratch)
    if "maintenance" in options.jobs:
        for result in maintenance(options.scale, scratch):
            yield "maintenance", result


def _compare(
    workload: str, all_rows: int, options: argparse.Namespace, scratch: Path
) -> Iterator[Result]:
    inputs_with = functools.cache(lambda rows: Inputs(workload, rows, options.cache, scratch))
    for name, job in JOBS.items():
        if name not in options.jobs or not (options.thorough or workload in job.only):
            continue
        for size in options.batch_sizes if job.most_batches else options.batch_sizes[:1]:
            rows = job.rows(all_rows, size)
            epochs = 3 if size == USUAL_BATCH_SIZE else 2
            contest = job.load()(inputs_with(rows), Settings(size, options.peer_seconds, epochs))
            shown_size = None if name == "build" else size
            labels = {"job": name, "workload": workload, "batch_size": shown_size, "rows": rows}
            try:
                comparisons = hold(contest, rows, options.repeats)
            except WrongValuesError as error:
                raise WrongValuesError(f"{name} on {workload}, {error}") from None
            for comparison in comparisons:
                yield {**labels, "target": job.target(workload, shown_size), **comparison}


def _compare_images(options: argparse.Namespace, scratch: Path) -> Iterator[Result]:
    from benchmarks.jobs import images  # Its peers are slow to import.

    files = max(_LEAST_ROWS, round(images.USUAL_FILES * options.scale))
    labels = {"job": "images", "workload": "JPEGs", "batch_size": images.BATCH_SIZE, "rows": files}
    for target, contest in images.contests(files, scratch):
        for comparison in hold(contest, files, options.repeats):
            yield {**labels, "target": target, **comparison}


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not kind(text) > 0:
            raise argparse.ArgumentTypeError(f"{text} is not above 0")
        return kind(text)

    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="One cell: --jobs read --workloads text --batch-sizes 1024. For the docs: "
        "python -m benchmarks.publish --help",
    )
    add = parser.add_argument
    lists = {"--jobs": JOB_NAMES, "--workloads": list(USUAL_ROWS), "--cases": list(CASES)}
    for flag, names in lists.items():
        listed = f"any of {', '.join(map(shlex.quote, names))} (default: all)"
        add(flag, nargs="+", choices=names, default=names, metavar="NAME", help=listed)
    add(
        "--batch-sizes",
        nargs="+",
        type=_positive(int),
        default=[USUAL_BATCH_SIZE, 32, 4096],
        metavar="N",
        help="some jobs use only the first (default: %(default)s)",
    )
    add("--scale", type=_positive(float), default=1.0, help="a factor on the workloads' usual rows")
    add("--repeats", type=_positive(int), help="timed rounds (default: 2 to 15, more if quick)")
    add(
        "--thorough",
        action="store_true",
        help="add what takes minutes: Beam's workers on every workload",
    )
    add(
        "--peer-seconds",
        type=float,
        default=2.0,
        metavar="S",
        help="in build, time a peer on as many rows as it writes in about this long; 0 for all "
        "rows (default: %(default)s)",
    )
    add("--json", type=Path, metavar="FILE", help="default: results.json in the cache")
    add(
        "--cache",
        type=Path,
        default=Path(__file__).resolve().parents[1] / ".benchmarks",
        metavar="FOLDER",
        help="where the peers' input files are kept (default: .benchmarks)",
    )
    return parser


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
