"""Pipelines on the runner that the user names, or else on this machine."""

import sys
from collections.abc import Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, StandardOptions
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from tfxio_lite.errors import ArgumentError

# Beam's own default runner downloads a binary.
_LOCAL_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"
_SHORT_NAMES = {
    "fnapi": _LOCAL_RUNNER,
    "dask": "apache_beam.runners.dask.dask_runner.DaskRunner",
}
_WORKER = (
    "import runpy, signal; signal.signal(signal.SIGINT, signal.SIG_DFL); "
    "runpy.run_module('apache_beam.runners.worker.sdk_worker_main', run_name='__main__')"
)


class _QuietProcessRunner(FnApiRunner):
    """Ctrl-C reaches the worker processes too. It ends these without a traceback from each."""

    def run_via_runner_api(
        self, pipeline_proto: beam_runner_api_pb2.Pipeline, options: PipelineOptions
    ) -> beam.runners.runner.PipelineResult:
        for environment in pipeline_proto.components.environments.values():
            if environment.urn == python_urns.SUBPROCESS_SDK:
                environment.payload = f'"{sys.executable}" -c "{_WORKER}"'.encode()
        return super().run_via_runner_api(pipeline_proto, options)


def make_pipeline(
    runner: str | beam.runners.PipelineRunner | None = None,
    options: PipelineOptions | Sequence[str] | None = None,
) -> beam.Pipeline:
    """Return a pipeline. It runs, and is waited for, at the end of a `with` block.

    Args:
        runner: a PipelineRunner or its name. It overrides `--runner`. With neither, the pipeline
            runs here, on FnApiRunner.
        options: PipelineOptions, or a list of flags. `sys.argv` is never read.
    """
    parsed = _as_options(options)
    runner = runner or parsed.view_as(StandardOptions).runner or _LOCAL_RUNNER
    if isinstance(runner, str):
        runner = _SHORT_NAMES.get(runner.lower().removesuffix("runner"), runner)
    has_processes = parsed.view_as(DirectOptions).direct_running_mode == "multi_processing"
    if runner == _LOCAL_RUNNER and has_processes:
        runner = _QuietProcessRunner()
    try:
        return beam.Pipeline(runner, parsed)
    except (ValueError, TypeError, ImportError) as error:
        raise ArgumentError(f"Beam cannot use this runner and these options: {error}") from error


def _as_options(
    options: PipelineOptions | Sequence[str] | None,
) -> PipelineOptions:
    if isinstance(options, PipelineOptions):
        return options
    flags = [] if options is None else options
    is_list = isinstance(flags, Sequence) and not isinstance(flags, str)
    if not is_list or not all(isinstance(flag, str) for flag in flags):
        raise ArgumentError(
            "Beam's options must be PipelineOptions or a list of flags such as "
            f"['--direct_num_workers=2'], not {options!r:.80}."
        )
    return PipelineOptions(list(flags))
