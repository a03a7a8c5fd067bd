"""Prism, started by Beam as it is for a user. Run these tests with `make test-runners`."""

import logging
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.beam_runners import Runner

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session", autouse=True)
def only_loopback():
    """Prism and FnApiRunner's servers listen on every interface that there is."""
    addresses = subprocess.check_output(["ip", "-oneline", "address"], text=True)
    if {line.split()[1] for line in addresses.splitlines()} != {"lo"}:
        pytest.fail("These tests need a network namespace of their own. Run make test-runners.")
    assert socket.gethostbyname("localhost") == "127.0.0.1"


@pytest.fixture(scope="session")
def prism_flags():
    """With the program's path, Beam downloads nothing. Its workers are threads of the launcher."""
    program = Path(os.environ["TFXIO_LITE_TEST_PRISM"])
    assert program.is_file(), f"{program} is missing. Run make test-runners."
    yield ["--runner=PrismRunner", f"--prism_location={program}", "--job_server_timeout=300"]
    # Beam stops Prism at exit, and would log that to a stream that pytest has closed.
    logging.getLogger("apache_beam.utils.subprocess_server").disabled = True


@pytest.fixture(scope="session")
def prism(prism_flags, tmp_path_factory):
    """Prism, with workers in another process, which has another home and another folder."""
    home = tmp_path_factory.mktemp("worker")
    with subprocess.Popen(
        [sys.executable, "-m", "tests.runners.worker_pool"],
        cwd=home,
        env={**os.environ, "HOME": str(home), "PYTHONPATH": str(ROOT)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as pool:
        try:
            address = pool.stdout.readline().strip()
            assert address, "The worker pool did not start."
            external = ["--environment_type=EXTERNAL", f"--environment_config={address}"]
            yield Runner(*prism_flags, *external)
        finally:
            pool.kill()
