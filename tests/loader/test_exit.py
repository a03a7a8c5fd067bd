"""A process ends, and with the right code, while its iterators are still reading ahead."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest

import tfxio_lite as tl

# Each ending has a process of its own, forked before TensorFlow has run, which saves an import.
# The iterators live in a library module, whose globals outlast the main module's.
PROGRAM = """
import gc, json, os, signal, sys, threading, tfxio_lite as tl
signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
readers, path, *endings = sys.argv[1:]
gc.disable()
tl.open_dataset, tl.Loader
if readers == "tf":
    import tfxio_lite.backends.tf_data
gc.freeze()  # Collecting what was imported would take most of each process's time.
gc.enable()
codes = []
for ending in endings:
    if not (child := os.fork()):
        break
    codes.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
else:
    print(codes, flush=True)
    os._exit(0)

signal.alarm(90)  # Ends a process that hangs.
source = tl.open_dataset(path)
json.live = [iter(tl.Loader(source, 8, True, num_epochs=None, framework="numpy"))]
if readers == "tf":
    json.live += [iter(source.TensorFlowDataset(tl.TensorFlowDatasetOptions(4096))) for _ in "ab"]
list(map(next, json.live))
if ending == "exception":
    raise RuntimeError("on purpose")
if ending == "interrupt":
    threading.Timer(0.01, os.kill, [os.getpid(), signal.SIGINT]).start()
    while True:
        list(map(next, json.live))
"""
EXIT_CODES = {"return": 0, "exception": 1, "interrupt": -signal.SIGINT}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exit") / "data"
    tl.write_batches(folder, [{"x": np.arange(200_000)}], rows_per_shard=4096)
    return folder


@pytest.mark.parametrize(
    "readers, times",
    [
        ("numpy", 1),
        ("tf", 1),
        pytest.param("tf", 15, marks=[pytest.mark.slow, pytest.mark.timeout(1800)]),
    ],
)
def test_the_process_ends(readers, times, dataset):
    command = [sys.executable, "-c", PROGRAM, readers, dataset, *[*EXIT_CODES] * times]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(result.stdout) == [*EXIT_CODES.values()] * times, result.stderr
    assert result.stderr.count("RuntimeError: on purpose") == times
