"""A process ends, and with the right code, while its iterators are still reading ahead."""

import signal
import subprocess
import sys

import numpy as np
import pytest

import tfxio_lite as tl

# The iterators live in a library module, whose globals outlast the main module's.
# Each ending needs a fresh process: a forked one ends in time even without the exit gate.
PROGRAM = """
import json, signal, sys, tfxio_lite as tl
signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
ending, readers, source = sys.argv[1], sys.argv[2], tl.open_dataset(sys.argv[3])
json.live = [iter(tl.Loader(source, 8, True, num_epochs=None, framework="numpy"))]
if readers == "tf":
    json.live += [iter(source.TensorFlowDataset(tl.TensorFlowDatasetOptions(4096))) for _ in "ab"]
list(map(next, json.live))
if ending == "exception":
    raise RuntimeError("on purpose")
if ending == "interrupt":
    pressed = []
    if readers == "tf":  # TensorFlow's own `next` loses an interrupt that strikes a destructor.
        signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    print("reading", flush=True)
    while not pressed:
        list(map(next, json.live))
    raise KeyboardInterrupt
"""
EXIT_CODES = {"return": 0, "exception": 1, "interrupt": -signal.SIGINT}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exit") / "data"
    tl.write_batches(folder, [{"x": np.arange(200_000)}], rows_per_shard=4096)
    return folder


def exit_code(ending, readers, dataset):
    command = [sys.executable, "-c", PROGRAM, ending, readers, dataset]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            if ending == "interrupt" and process.stdout.readline():
                process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=120)
            assert b"Exception ignored" not in errors
            return process.returncode
        finally:
            process.kill()


@pytest.mark.parametrize("readers", ["numpy", "tf"])
@pytest.mark.parametrize("ending", EXIT_CODES)
def test_the_process_ends(ending, readers, dataset):
    assert exit_code(ending, readers, dataset) == EXIT_CODES[ending]


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("ending", EXIT_CODES)
def test_the_process_ends_every_time(ending, dataset):
    assert {exit_code(ending, "tf", dataset) for _ in range(15)} == {EXIT_CODES[ending]}
