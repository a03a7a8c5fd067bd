"""`build`: a generator of examples to shards on disk. The generator's own time counts for all."""

import tempfile
import time
from pathlib import Path

from benchmarks import values, workloads
from benchmarks.contest import Contest, Settings, Side
from benchmarks.inputs import Inputs, rows_between, size_on_disk
from benchmarks.jobs.builders import Builder, HuggingFace, HuggingFaceFromLists, Tfds, WriteExamples

_CHECKED_ROWS = 2000

Writer = WriteExamples | Builder | HuggingFace


def build(inputs: Inputs, settings: Settings) -> Contest:
    ours = [WriteExamples(inputs.workload), Builder(inputs.workload)]
    peers = [peer(inputs.workload) for peer in (Tfds, HuggingFace, HuggingFaceFromLists)]
    return Contest(
        [_Build(writer, inputs, seconds_allowed=0).side for writer in ours],
        [_Build(writer, inputs, settings.peer_seconds).side for writer in peers],
    )


class _Build:
    """A writer that would need more than `seconds_allowed` is timed on fewer rows.

    Its time and size are then scaled up. Its fixed cost, taken from a build of one row, is counted
    once and not scaled, so the shorter run does not count against it.
    """

    def __init__(self, writer: Writer, inputs: Inputs, seconds_allowed: float) -> None:
        self._writer = writer
        self._inputs = inputs
        self._seconds_allowed = seconds_allowed
        self._fixed_seconds = 0.0
        self.side = Side(writer.name, self._run, self._check)

    def _check(self) -> None:
        rows = min(_CHECKED_ROWS, self._inputs.rows)
        self._build(rows, check=True)
        if not self._seconds_allowed or rows == self._inputs.rows:
            return
        fixed = min(self._build(1)[0] for _ in range(2))
        per_row = (self._build(rows)[0] - fixed) / rows
        if per_row * self._inputs.rows > self._seconds_allowed:
            self._fixed_seconds = fixed
            self.side.timed_rows = max(rows, int(self._seconds_allowed / per_row) // 1000 * 1000)

    def _run(self) -> float:
        rows = self.side.timed_rows or self._inputs.rows
        seconds, size = self._build(rows)
        factor = self._inputs.rows / rows
        self.side.disk_bytes = round(size * factor)
        return self._fixed_seconds + (seconds - self._fixed_seconds) * factor

    def _build(self, rows: int, check: bool = False) -> tuple[float, int]:
        batch = rows_between(self._inputs.batch, 0, rows)
        with tempfile.TemporaryDirectory(dir=self._inputs.scratch) as folder:
            start = time.perf_counter()
            kept = self._writer.write(lambda: workloads.examples(batch), Path(folder))
            seconds = time.perf_counter() - start
            if check:
                found = values.digests_of(self._writer.read(Path(folder)))
                values.require_rows(found, self._inputs.digests[:rows], self._writer.order)
            return seconds, size_on_disk(kept)
