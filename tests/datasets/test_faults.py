"""Builds that run at the same time, and what readers meet. `tests/faults/` interrupts builds."""

import contextlib
import subprocess
import sys
from pathlib import Path

import pytest

import tfxio_lite as tl
from tests.datasets.samples import REBUILD, Given, is_tidy, numbered, prepared, stored
from tfxio_lite import datasets as tfds

ROOT = Path(__file__).resolve().parents[2]


OLD = {"train": [1], "dropped": [2]}
NEW = {"train": [5], "added": [6]}


def builder_of(splits, folder):
    return Given({name: numbered(xs) for name, xs in splits.items()}, data_dir=folder)


BUILD_SLOWLY = """
import sys
from tests.datasets.samples import *

def examples():
    print("generating", flush=True)
    sys.stdin.readline()
    yield 0, {"x": int(sys.argv[2])}

builder = Given({"train": examples()}, data_dir=sys.argv[1])
print("starting", flush=True)
print(stored(prepared(builder)))
"""


def test_two_builds_of_one_version_produce_one_dataset(tmp_path):
    with contextlib.ExitStack() as processes:

        def start(value):
            command = [sys.executable, "-c", BUILD_SLOWLY, tmp_path, value]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = processes.enter_context(
                subprocess.Popen(command, cwd=ROOT, text=True, **pipes)
            )
            assert process.stdout.readline() == "starting\n"
            return process

        first = start("1")
        assert first.stdout.readline() == "generating\n"
        second = start("2")
        assert first.communicate("\n")[0] == second.communicate("\n")[0] == "[1]\n"
    assert is_tidy(Given(None, data_dir=tmp_path))


def test_a_source_that_outlives_a_rebuild_fails_clearly(tmp_path):
    source = prepared(builder_of(OLD, tmp_path)).as_source("train")
    prepared(builder_of(NEW, tmp_path), **REBUILD)
    with pytest.raises(FileNotFoundError, match="open it again"):
        source.take([0])


def test_a_damaged_shard_is_named(tmp_path):
    builder = prepared(builder_of(OLD, tmp_path))
    shard = Path(builder.info.splits["train"].filepaths[0])
    shard.write_bytes(shard.read_bytes()[:-1])
    with pytest.raises(tl.errors.CorruptionError, match=shard.name):
        stored(tfds.builder_from_directory(builder.data_dir))
