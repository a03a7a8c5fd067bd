"""Ctrl-C in a command that runs on Beam ends it quietly, with code 130."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

BUILDER = Path(__file__).with_name("stuck_builder.py")
LOCAL = {
    "one process": ["--runner=FnApiRunner"],
    "worker processes": ["--runner=FnApiRunner", "--direct_running_mode=multi_processing"],
}


def press_ctrl_c(process):
    """A terminal signals all processes at once. Here the launcher is first, so no test races."""
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    status = Path(f"/proc/{process.pid}/status")
    while int(re.search(r"ShdPnd:\s*(\w+)", status.read_text())[1], 16) >> signal.SIGINT - 1 & 1:
        time.sleep(0.01)
    for child in children:
        with contextlib.suppress(psutil.NoSuchProcess):
            child.send_signal(signal.SIGINT)
    return children


@pytest.mark.parametrize("runner", [*LOCAL, "Prism"])
def test_ctrl_c_in_a_step(prism_flags, tmp_path, runner):
    data, log = tmp_path / "data", tmp_path / "log"
    command = [sys.executable, "-m", "tfxio_lite", "build", BUILDER, "--data-dir", data]
    command += LOCAL.get(runner, prism_flags)
    # A test run in the background ignores Ctrl-C, and so would its child.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with log.open("wb") as errors:
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, start_new_session=True
        )
    signal.signal(signal.SIGINT, before)
    with process:
        try:
            assert process.stdout.readline() == b"working\n", log.read_text()
            children = press_ctrl_c(process)
            assert process.wait(180) == 130, log.read_text()
            assert bool(children) == (runner != "one process")
            assert process.stdout.read() == b""  # It returns once no worker is left.
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert not re.search("Traceback|Interrupt|ERROR|CRITICAL|error:", log.read_text())
    assert not [path for path in data.rglob("*") if path.is_file()]
