import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest


@pytest.mark.skipif(
    sys.platform != "linux" or not importlib.util.find_spec("torchdata"),
    reason="needs fork and torchdata",
)
def test_a_killed_run_ends_with_the_weights_of_an_uninterrupted_one(tmp_path):
    random, data = np.random.default_rng(0), tmp_path / "texts.jsonl"
    words = ["the", "cat", "sat", "on", "a", "mat", "café"]
    texts = [" ".join(random.choice(words, random.integers(1, 30))) for _ in range(100)]
    data.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))

    command = [sys.executable, "-m", "tests.converters.killed_training", data]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True, timeout=250)
    lines = output.splitlines()
    losses = [float(line.split()[-1]) for line in lines if line.startswith("Step")]
    assert losses[-1] < losses[0] - 1
