"""Which jobs there are, and what each must reach."""

import importlib
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.contest import Contest
from benchmarks.workloads import USUAL_ROWS

USUAL_BATCH_SIZE = 1024
MOST_GIL_SHARE = 0.1
_TARGET_AT_OTHER_SIZES = 1.5


class Job(NamedTuple):
    """A comparison that is held on each workload.

    Attributes:
        function: its name under benchmarks.jobs. It loads on use, as the peers are slow to import.
        targets: the ratios to reach at the usual batch size, for clicks, tokens, embeddings, text.
        most_batches: set if the job runs at other batch sizes too. There, both sides stop at this
            many batches, so that small batches do not take minutes.
        only: the workloads that it takes unless the run is thorough.
    """

    function: str
    targets: tuple[float, float, float, float] | None = None
    most_batches: int | None = None
    only: tuple[str, ...] = tuple(USUAL_ROWS)

    def load(self) -> Callable[..., Contest]:
        module, name = self.function.split(".")
        return getattr(importlib.import_module(f"benchmarks.jobs.{module}"), name)

    def target(self, workload: str, batch_size: int | None) -> float | None:
        if self.targets is None:
            return None
        if self.most_batches is not None and batch_size != USUAL_BATCH_SIZE:
            return _TARGET_AT_OTHER_SIZES
        return dict(zip(USUAL_ROWS, self.targets, strict=True))[workload]

    def rows(self, rows: int, batch_size: int) -> int:
        if self.most_batches is None or batch_size == USUAL_BATCH_SIZE:
            return rows
        return min(rows, self.most_batches * batch_size)


JOBS = {
    "read": Job("reading.read", (8, 7, 5, 4), most_batches=1600),
    "shuffle": Job("reading.shuffle", (6, 5, 4, 4), most_batches=1600),
    "load": Job("loading.load", (1.3, 1, 1, 1)),
    "load-shuffled": Job("loading.load_shuffled", (5, 5, 5, 5)),
    "take": Job("taking.take", (1.5, 1.5, 1.5, 1.5)),
    "take-one": Job("taking.take_one", (1, 1, 1, 1)),
    "decode": Job("in_memory.decode", (4, 3, 3, 3), most_batches=400),
    "decode-no-schema": Job("in_memory.decode_without_schema", (4, 3, 3, 3), most_batches=400),
    "build": Job("building.build", (8, 4, 4, 2.5)),
    "adapt": Job("in_memory.adapt", (4, 4, 6, 1.5), most_batches=400),
    "convert": Job("in_memory.convert", (3, 2, 2, 2), most_batches=400),
    "views": Job("views.views", (0.8, 0.8, 0.8, 0.8)),
    "beam": Job("beam_source.beam_source", (1, 1, 1, 1)),
    # Nearly all of its time goes to starting workers.
    "workers": Job("beam_source.workers", only=("tokens",)),
}
JOB_NAMES = [*JOBS, "images", "far-store", "startup", "growth", "growth-cases", "maintenance"]
