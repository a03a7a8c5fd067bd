"""`beam` and `workers`: BeamSource over our Parquet shards, on Beam's local FnApiRunner."""

import contextlib
import itertools
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import apache_beam as beam
import numpy as np
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from grpc import _server

import tfxio_lite as tl
from benchmarks import values
from benchmarks.contest import Contest, Settings, Side, seconds_of
from benchmarks.inputs import Inputs, size_on_disk

# One pass is over in a fraction of a second, before a second worker is even ready.
_COPIES = 10


def beam_source(inputs: Inputs, settings: Settings) -> Contest:
    """Time a whole pipeline in this process, from opening the source to its last batch."""
    from tfx_bsl.tfxio.parquet_tfxio import ParquetTFXIO

    def side(name: str, tfxio_class: Any) -> Side:
        def run(step: beam.DoFn) -> None:
            source = tfxio_class(str(inputs.dataset / "*.parquet"), telemetry_descriptors=["bench"])
            _run_pipeline(source.BeamSource(settings.batch_size), step, [])

        return Side(
            name,
            run=lambda: seconds_of(lambda: _arrival_times(run, inputs)),
            check=lambda: _check(run, inputs),
            disk_bytes=size_on_disk(inputs.dataset),
        )

    return Contest([side("tfxio_lite", tl.ParquetTFXIO)], [side("tfx-bsl", ParquetTFXIO)])


def workers(inputs: Inputs, settings: Settings) -> Contest:
    """Time worker processes from their first batch to their last, as starting takes far longer."""
    shards = sorted(inputs.dataset.glob("*.parquet"))
    copies = Path(tempfile.mkdtemp(dir=inputs.scratch))
    for copy, shard in itertools.product(range(_COPIES), shards):
        (copies / f"{copy}-{shard.name}").hardlink_to(shard)

    def side(name: str, count: int) -> Side:
        def run(folder: Path, step: beam.DoFn) -> None:
            source = tl.open_dataset(str(folder)).BeamSource(settings.batch_size)
            flags = ["--direct_running_mode=multi_processing", f"--direct_num_workers={count}"]
            with _listening_on_loopback():
                _run_pipeline(source, step, [*flags, "--default_sdk_harness_log_level=ERROR"])

        return Side(
            name,
            run=lambda: float(np.ptp(_arrival_times(partial(run, copies), inputs))) / _COPIES,
            check=lambda: _check(partial(run, inputs.dataset), inputs),
            timed_rows=inputs.rows * _COPIES,
        )

    return Contest([side("two workers", 2)], [side("one worker", 1)], measures_memory=False)


class _Record(beam.DoFn):
    """Saves what `observe` makes of each batch, in files that the launching process reads."""

    def __init__(self, observe: Callable[[Any], np.ndarray], folder: str) -> None:
        self._observe = observe
        self._folder = folder

    def start_bundle(self) -> None:
        self._seen: list[np.ndarray] = []

    def process(self, batch: Any) -> None:
        self._seen.append(self._observe(batch))

    def finish_bundle(self) -> None:
        if self._seen:
            np.save(Path(self._folder, uuid.uuid4().hex), np.concatenate(self._seen))


def _observed(run: Callable[[beam.DoFn], None], observe: Any, inputs: Inputs) -> np.ndarray:
    with tempfile.TemporaryDirectory(dir=inputs.scratch) as folder:
        run(_Record(observe, folder))
        return np.concatenate([np.load(path) for path in Path(folder).iterdir()])


def _check(run: Callable[[beam.DoFn], None], inputs: Inputs) -> None:
    values.require_rows(_observed(run, values.row_digests, inputs), inputs.digests, "any")


def _arrival_times(run: Callable[[beam.DoFn], None], inputs: Inputs) -> np.ndarray:
    return _observed(run, _now, inputs)


def _now(batch: Any) -> np.ndarray:
    return np.array([time.time()])


def _run_pipeline(source: beam.PTransform, step: beam.DoFn, flags: list[str]) -> None:
    with beam.Pipeline(FnApiRunner(), PipelineOptions(flags)) as pipeline:
        _ = pipeline | source | beam.ParDo(step)


@contextlib.contextmanager
def _listening_on_loopback() -> Iterator[None]:
    """The runner would take connections from its workers on every network interface."""
    listen = _server._Server.add_insecure_port

    def on_loopback(server: Any, address: str) -> int:
        return listen(server, f"127.0.0.1:{address.rpartition(':')[2]}")

    with mock.patch.object(_server._Server, "add_insecure_port", on_loopback):
        yield
