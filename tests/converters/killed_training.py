"""Train, kill, resume, and train again without a break. Each run is a fork, to save the imports."""

import multiprocessing
import os
import runpy
import signal
import sys
from pathlib import Path

import torch
import torch._dynamo  # Optimizers import it on first use.

SCRIPT = str(Path(__file__).resolve().parents[2] / "converters" / "language_model.py")


def start(data, checkpoint, steps):
    """Return the process, and the lines that it prints."""
    reading, writing = os.pipe()

    def run():
        os.setsid()
        os.dup2(writing, sys.stdout.fileno())
        torch.set_num_threads(1)
        sys.argv[1:] = [str(data), str(checkpoint), f"--steps={steps}", "--save-every=7"]
        runpy.run_path(SCRIPT, run_name="__main__")

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    os.close(writing)
    return process, os.fdopen(reading)


def finish(data, checkpoint, steps):
    process, lines = start(data, checkpoint, steps)
    with lines:
        output = lines.read()
    process.join()
    assert process.exitcode == 0
    return output


def main(data):
    killed, unbroken = data.with_name("killed.pt"), data.with_name("unbroken.pt")
    process, lines = start(data, killed, 10_000)
    try:
        assert any(line.startswith("Step 21:") for line in lines)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
    process.join()
    assert process.exitcode == -signal.SIGKILL

    killed_at = torch.load(killed)["step"]
    steps = killed_at + 30
    assert f"Resuming after step {killed_at}." in finish(data, killed, steps)
    output = finish(data, unbroken, steps)
    resumed, whole = torch.load(killed), torch.load(unbroken)
    assert resumed["step"] == whole["step"] == steps
    assert all(torch.equal(resumed["model"][name], each) for name, each in whole["model"].items())
    print(output)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
