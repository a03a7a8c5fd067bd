"""GCS (fake-gcs-server) and Azure (Azurite) on loopback. `.ci/install-servers` installs both."""

import base64
import contextlib
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests.stores.proxy import proxy_to

AZURE_ACCOUNT = "testing"
AZURE_KEY = base64.b64encode(b"a key for tests alone").decode()
_START_SECONDS = 120


def _installed(program):
    default = Path.home() / ".cache" / "tfxio-lite" / "servers"
    path = Path(os.environ.get("TFXIO_LITE_TEST_SERVERS", default)) / program
    if not path.exists():
        pytest.skip(f"needs {path.name}, which .ci/install-servers installs")
    return str(path)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def _running(command, ready, **environment):
    """Run a server inside the block, which starts once the server has printed `ready`."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            deadline = time.monotonic() + _START_SECONDS
            while ready not in log.read_text():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield
        finally:
            process.kill()
            process.wait()


@pytest.fixture(scope="session")
def gcs_server():
    """The `host:port` of a GCS server."""
    port = _free_port()
    address = f"127.0.0.1:{port}"
    command = [
        _installed("bin/fake-gcs-server"),
        "-backend=memory",
        "-scheme=http",
        "-host=127.0.0.1",
        f"-port={port}",
        # Without these two, it sends uploads and downloads to other hosts.
        f"-external-url=http://{address}",
        f"-public-host={address}",
    ]
    with _running(command, "server started"):
        yield address


@pytest.fixture(scope="session")
def azure_server():
    """The `host:port` of an Azure Blob server, whose one account has no hierarchical namespace."""
    port = _free_port()
    command = [
        _installed("node_modules/.bin/azurite-blob"),
        *("--blobHost", "127.0.0.1", "--blobPort", str(port)),
        "--disableTelemetry",
        "--inMemoryPersistence",
        "--skipApiVersionCheck",
        "--silent",
    ]
    with (
        _running(command, "successfully listens", AZURITE_ACCOUNTS=f"{AZURE_ACCOUNT}:{AZURE_KEY}"),
        # Directly, about one in ten of pyarrow's empty uploads stalls for seven seconds.
        proxy_to(f"127.0.0.1:{port}") as proxy,
    ):
        yield proxy.address
