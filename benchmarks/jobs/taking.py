"""`take` and `take-one`: random rows as Arrow data, from a dataset that is open, beside Lance."""

from collections.abc import Callable
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa

import tfxio_lite as tl
from benchmarks import values
from benchmarks.contest import Contest, Settings, Side, drain, seconds_of
from benchmarks.inputs import Inputs, size_on_disk


def take(inputs: Inputs, settings: Settings) -> Contest:
    return _contest(inputs, rows=min(settings.batch_size, inputs.rows), calls=3)


def take_one(inputs: Inputs, settings: Settings) -> Contest:
    return _contest(inputs, rows=1, calls=100)


def _contest(inputs: Inputs, rows: int, calls: int) -> Contest:
    def side(
        name: str, files: Path, take: Callable[[list[int]], pa.Table | pa.RecordBatch]
    ) -> Side:
        noise = np.random.default_rng(0)  # Both sides get the same rows, and new ones each time.

        def draw() -> list[list[int]]:
            return [noise.choice(inputs.rows, rows, replace=False).tolist() for _ in range(calls)]

        def run() -> float:
            batches = map(take, draw())
            return seconds_of(lambda: drain(batches)) * inputs.rows / (rows * calls)

        def check() -> None:
            chosen = draw()
            found = values.digests_of(map(take, chosen))
            values.require_rows(found, inputs.digests[np.concatenate(chosen)])

        return Side(name, run, check, disk_bytes=size_on_disk(files), timed_rows=rows * calls)

    ours = side("tfxio_lite", inputs.dataset, tl.open_dataset(inputs.dataset).take)
    return Contest([ours], [side("Lance", inputs.lance, lance.dataset(inputs.lance).take)])
