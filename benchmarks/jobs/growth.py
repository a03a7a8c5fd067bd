"""`growth`: time and peak memory at one size and at ten times that, each in a fresh process."""

import multiprocessing
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

import tfxio_lite as tl
from benchmarks import memory, workloads
from benchmarks.contest import Result, seconds_of
from benchmarks.jobs.builders import Builder
from benchmarks.jobs.growth_cases import CASES
from benchmarks.values import WrongValuesError
from tfxio_lite.arrow import access
from tfxio_lite.arrow.gather import take_rows
from tfxio_lite.kernels.declaring import kernel_mode

FACTOR = 10
TIME_TARGET = 11.0
MEMORY_TARGET = 1.25
_PIECES = 20  # At the smaller size. The larger has more pieces, and none bigger.
_LEAST_SIZE = 2
_BUILD = "build (builder)"
_STEPS = (_BUILD, "write_batches", "read", "shuffle")


def growth(workload: str, rows: int, batch_size: int, scratch: Path) -> list[Result]:
    piece_rows = max(1, rows // _PIECES)
    runs: dict[str, list[Result]] = {step: [] for step in _STEPS}
    for pieces in (_PIECES, _PIECES * FACTOR):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            for step in _STEPS:
                arguments = (step, workload, piece_rows, pieces, batch_size, Path(folder))
                start = "spawn" if step == _BUILD else "forkserver"
                runs[step].append(_in_fresh_process(start, _measure, *arguments))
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


def growth_of_case(name: str, scale: float, scratch: Path) -> Result:
    """Measure one of `CASES`. It holds a whole line or row, so its memory may grow with it."""
    case = CASES[name]
    size = max(_LEAST_SIZE, round(case.size * scale))
    small, large = (
        _in_fresh_process("spawn", _measure_case, name, each, scratch)
        for each in (size, size * FACTOR)
    )
    return {
        "case": name,
        "unit": case.unit,
        "small": small,
        "large": large,
        "time_ratio": large["seconds"] / small["seconds"],
        "time_target": TIME_TARGET,
        "most_bytes": case.most_bytes,
    }


def _in_fresh_process(start: str, measure: Callable[..., Result], *arguments: object) -> Result:
    """A "forkserver" process begins with TensorFlow imported, which saves seconds each time."""
    multiprocessing.set_forkserver_preload(["benchmarks", "tensorflow"])
    with ProcessPoolExecutor(1, multiprocessing.get_context(start)) as process:
        return process.submit(measure, *arguments).result()


def _measure_case(name: str, size: int, scratch: Path) -> Result:
    prepare = CASES[name].prepare
    # Imports take the same time at any size, which would hide growth. A tiny run does them.
    with tempfile.TemporaryDirectory(dir=scratch) as folder, kernel_mode("always"):
        prepare(_LEAST_SIZE, Path(folder))()
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        work = prepare(size, Path(folder))
        memory.reset_peak()
        start = time.perf_counter()
        found = work()
        seconds = time.perf_counter() - start
    if found != size:
        raise WrongValuesError(f"{name} gave {found:,} of {size:,} {CASES[name].unit}.")
    return {"size": size, "seconds": seconds, "peak_bytes": memory.peak_bytes()}


def _measure(
    step: str, workload: str, piece_rows: int, pieces: int, batch_size: int, folder: Path
) -> Result:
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
    make = partial(workloads.make, workload, piece_rows)
    few = cache(make)

    def batches() -> Iterator[workloads.Batch]:
        nonlocal making_seconds
        for seed in range(pieces):
            start = time.perf_counter()
            # A builder's statistics could grow with what is distinct. A plain write keeps none.
            piece = make(seed) if step == _BUILD else few(seed % 2)
            making_seconds += time.perf_counter() - start
            yield piece

    if step == _BUILD:
        target = folder / "built"
        examples = chain.from_iterable(map(workloads.examples, batches()))
        write = partial(Builder(workload).write, lambda: examples, target)
    else:  # The quickest way to the files that read and shuffle need.
        target = folder / "rows"
        tensors = map(workloads.to_tensorflow, batches())
        write = partial(tl.write_batches, str(target), tensors, workloads.type_specs(workload))
    with kernel_mode("always"):  # Numba's import takes the same time at any size.
        row = np.zeros(1, np.int64)
        take_rows(pa.record_batch({"x": access.from_numpy(row, pa.int64())}), row)
    resting = memory.reset_peak()
    seconds = seconds_of(write)
    rows = len(tl.open_dataset([str(path) for path in sorted(target.rglob("*.parquet"))]))
    shutil.rmtree(folder / "built", ignore_errors=True)
    # Drawing random numbers takes linear time, which would hide a writer that does not.
    return resting, seconds - making_seconds, rows


def _read(folder: Path, batch_size: int, shuffled: bool) -> tuple[int | None, float, int]:
    from benchmarks.jobs.reading import our_epochs

    epoch = our_epochs(folder, batch_size, shuffled, 1)
    with kernel_mode("always"):  # Loading the kernels takes the same time at any size.
        next(iter(our_epochs(folder, batch_size, shuffled, 1)))
    resting = memory.reset_peak()
    start = time.perf_counter()
    iterator = iter(epoch)  # Destroying it waits for tf.data's autotuner, so that is not timed.
    rows = sum(len(batch["label"]) for batch in iterator)
    return resting, time.perf_counter() - start, rows
