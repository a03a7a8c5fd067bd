"""`growth`: time and peak memory at one size and at ten times that, each in a fresh process."""

import multiprocessing
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import tfxio_lite as tl
from benchmarks import memory, workloads
from benchmarks.contest import seconds_of
from benchmarks.jobs.builders import Builder
from benchmarks.values import WrongValuesError

FACTOR = 10
TIME_TARGET = 11.0
MEMORY_TARGET = 1.25
_PIECES = 20  # At the smaller size. The larger has more pieces, and none bigger.
_STEPS = ("build (builder)", "write_batches", "read", "shuffle")


def growth(workload: str, rows: int, batch_size: int, scratch: Path) -> list[dict[str, Any]]:
    piece_rows = max(1, rows // _PIECES)
    runs: dict[str, list[dict[str, Any]]] = {step: [] for step in _STEPS}
    for pieces in (_PIECES, _PIECES * FACTOR):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            for step in _STEPS:
                arguments = (step, workload, piece_rows, pieces, batch_size, Path(folder))
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    runs[step].append(process.submit(_measure, *arguments).result())
    return [
        {
            "step": step,
            "workload": workload,
            "small": small,
            "large": large,
            "time_ratio": large["seconds"] / small["seconds"],
            "time_target": TIME_TARGET,
            "memory_ratio": small["peak_bytes"] and large["peak_bytes"] / small["peak_bytes"],
            "memory_target": MEMORY_TARGET,
        }
        for step, (small, large) in runs.items()
    ]


def _measure(
    step: str, workload: str, piece_rows: int, pieces: int, batch_size: int, folder: Path
) -> dict[str, Any]:
    if step in ("read", "shuffle"):
        resting, seconds, rows = _read(folder / "rows", batch_size, step == "shuffle")
    else:
        resting, seconds, rows = _write(step, workload, piece_rows, pieces, folder)
    if rows != piece_rows * pieces:
        raise WrongValuesError(f"{step} gave {rows:,} of {piece_rows * pieces:,} rows.")
    return {
        "rows": rows,
        "seconds": seconds,
        "resting_bytes": resting,
        "peak_bytes": memory.peak_bytes(),
    }


def _write(
    step: str, workload: str, piece_rows: int, pieces: int, folder: Path
) -> tuple[int | None, float, int]:
    making_seconds = 0.0

    def batches() -> Iterator[workloads.Batch]:
        nonlocal making_seconds
        for seed in range(pieces):
            start = time.perf_counter()
            piece = workloads.make(workload, piece_rows, seed)
            making_seconds += time.perf_counter() - start
            yield piece

    if step == "build (builder)":
        target = folder / "built"
        examples = chain.from_iterable(map(workloads.examples, batches()))
        write = partial(Builder(workload).write, lambda: examples, target)
    else:  # The quickest way to the files that read and shuffle need.
        target = folder / "rows"
        tensors = map(workloads.to_tensorflow, batches())
        write = partial(tl.write_batches, str(target), tensors, workloads.type_specs(workload))
    resting = memory.reset_peak()
    seconds = seconds_of(write)
    rows = len(tl.open_dataset([str(path) for path in sorted(target.rglob("*.parquet"))]))
    shutil.rmtree(folder / "built", ignore_errors=True)
    # Drawing random numbers takes linear time, which would hide a writer that does not.
    return resting, seconds - making_seconds, rows


def _read(folder: Path, batch_size: int, shuffled: bool) -> tuple[int | None, float, int]:
    from benchmarks.jobs.reading import our_epoch

    epoch = our_epoch(folder, batch_size, shuffled)
    resting = memory.reset_peak()
    start = time.perf_counter()
    iterator = iter(epoch)  # Destroying it is not timed; see `epoch_seconds`.
    rows = sum(len(batch["label"]) for batch in iterator)
    return resting, time.perf_counter() - start, rows
