import subprocess
import sys

import pytest
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from tfxio_lite.beam.running import make_pipeline
from tfxio_lite.errors import ArgumentError


def test_the_default_runner_is_local_and_ignores_the_command_line(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["program", "--runner=Nonsense"])
    assert type(make_pipeline().runner) is FnApiRunner


@pytest.mark.parametrize("wrap", [list, tuple, PipelineOptions])
def test_options_may_be_flags(wrap):
    pipeline = make_pipeline(None, wrap(["--direct_num_workers=3", "--runner=FnApiRunner"]))
    assert type(pipeline.runner) is FnApiRunner
    assert pipeline.options.view_as(DirectOptions).direct_num_workers == 3


def test_a_given_runner_overrides_the_flag():
    runner = FnApiRunner()
    assert make_pipeline(runner, ["--runner=Nonsense"]).runner is runner


@pytest.mark.parametrize(
    ("runner", "options"),
    [("Nonsense", None), ("no.such.Runner", None), (3, None), (None, "--runner=x"), (None, [1])],
)
def test_bad_arguments_are_refused(runner, options):
    with pytest.raises(ArgumentError, match="Beam"):
        make_pipeline(runner, options)


def test_without_beam_the_import_names_the_extra():
    code = "import sys; sys.modules['apache_beam'] = None; import tfxio_lite.beam"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "MissingDependencyError" in result.stderr
    assert "pip install 'tfxio-lite[beam]'" in result.stderr
