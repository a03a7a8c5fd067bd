"""Which jobs there are, and what each must reach."""

import importlib
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.contest import Contest
from benchmarks.workloads import USUAL_ROWS

USUAL_BATCH_SIZE = 1024


class Job(NamedTuple):
    """A comparison that is held on each workload.

    Attributes:
        function: its name under benchmarks.jobs. It loads on use, as the peers are slow to import.
        targets: the ratios to reach at the usual batch size, for clicks, tokens, embeddings, text.
        most_batches: set if the job runs at other batch sizes too. There, both sides stop at this
            many batches, so that small batches do not take minutes.
    """

    function: str
    targets: tuple[float, float, float, float] | None = None
    most_batches: int | None = None

    def load(self) -> Callable[..., Contest]:
        module, name = self.function.split(".")
        return getattr(importlib.import_module(f"benchmarks.jobs.{module}"), name)

    def target(self, workload: str, batch_size: int | None) -> float | None:
        if self.targets is None:
            return None
        if batch_size not in (None, USUAL_BATCH_SIZE):
            return 1.0
        return dict(zip(USUAL_ROWS, self.targets, strict=True))[workload]

    def rows(self, rows: int, batch_size: int) -> int:
        if self.most_batches is None or batch_size == USUAL_BATCH_SIZE:
            return rows
        return min(rows, self.most_batches * batch_size)


JOBS = {
    "adapt": Job("in_memory.adapt", (4, 4, 6, 1.5), most_batches=400),
    "convert": Job("in_memory.convert", (3, 2, 2, 2), most_batches=400),
    "read": Job("reading.read", (3, 4, 2, 2), most_batches=1600),
    "shuffle": Job("reading.shuffle", (3, 4, 2, 2), most_batches=1600),
    "build": Job("building.build", (8, 4, 4, 2.5)),
    "decode": Job("in_memory.decode", (1.5, 1.2, 1.5, 1), most_batches=400),
    "beam": Job("beam_source.beam_source", (1, 1, 1, 1)),
    "workers": Job("beam_source.workers"),
    "limits": Job("reading.limits"),
}
JOB_NAMES = [*JOBS, "startup", "growth", "growth-cases"]
