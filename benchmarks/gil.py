"""How long the GIL is held, as py-spy samples it."""

import os
import shutil
import signal
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

_SAMPLES_A_SECOND = 500
# py-spy says that it is sampling a moment before it does, and before it listens for Ctrl-C.
_SETTLING_SECONDS = 0.1
_STOPPING_SECONDS = 10


def share_during(work: Callable[[], object]) -> float | None:
    """Return the time for which a thread holds the GIL, over this process's CPU time.

    There is no figure where py-spy is missing, or may not look at the process that started it.
    """
    program = shutil.which("py-spy", path=sysconfig.get_path("scripts"))
    if program is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        stacks = Path(folder, "stacks")
        command = [program, "record", "--gil", "--idle", "--nonblocking", "--format=raw"]
        command += [f"--rate={_SAMPLES_A_SECOND}", f"--pid={os.getpid()}", f"--output={stacks}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as spy:
            try:
                if spy.stdout is None or b"Sampling" not in spy.stdout.readline():
                    return None
                time.sleep(_SETTLING_SECONDS)
                start = time.process_time()
                work()
                cpu_seconds = time.process_time() - start
            finally:
                report = _stop(spy)
    if "Samples:" not in report:
        return None
    # A sample fails if the stack changes while it is read, and then a thread had the GIL too.
    _, samples, _, errors = report[report.index("Samples:") :].split()[:4]
    return (int(samples) + int(errors)) / _SAMPLES_A_SECOND / cpu_seconds


def _stop(spy: subprocess.Popen[bytes]) -> str:
    """Return py-spy's report, or nothing if it missed the signal."""
    spy.send_signal(signal.SIGINT)
    try:
        return spy.communicate(timeout=_STOPPING_SECONDS)[0].decode()
    except subprocess.TimeoutExpired:
        spy.kill()
        return ""
