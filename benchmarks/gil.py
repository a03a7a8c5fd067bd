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
                start = time.process_time()
                work()
                cpu_seconds = time.process_time() - start
            finally:
                spy.send_signal(signal.SIGINT)
                report = spy.communicate()[0].decode()
    # A sample fails if the stack changes while it is read, and then a thread had the GIL too.
    _, samples, _, errors = report[report.index("Samples:") :].split()[:4]
    return (int(samples) + int(errors)) / _SAMPLES_A_SECOND / cpu_seconds
