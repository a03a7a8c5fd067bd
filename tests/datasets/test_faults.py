"""Builds that are killed, that meet a full disk, or that run at the same time."""

import contextlib
import errno
import itertools
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import tfxio_lite as tl
from tests.datasets.kills import NEW, OLD, builder_of
from tests.datasets.samples import REBUILD, Given, is_tidy, prepared, stored
from tests.faults.steps import before_each_operation
from tfxio_lite import datasets as tfds

ROOT = Path(__file__).resolve().parents[2]


def visible(folder):
    builder = Given(None, data_dir=folder)
    if not builder.is_prepared():
        return None
    return {name: stored(builder, name) for name in builder.info.splits}


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork and SIGKILL")
@pytest.mark.parametrize("has_old", [pytest.param(False, marks=pytest.mark.slow), True])
def test_a_build_is_killed_at_each_step(tmp_path, has_old):
    command = [sys.executable, "-m", "tests.datasets.kills", tmp_path, str(has_old)]
    steps = int(subprocess.check_output(command, cwd=ROOT))
    seen = [visible(tmp_path / str(step)) for step in range(steps)]
    assert [state for state, _ in itertools.groupby(seen)] == [OLD if has_old else None, NEW]
    for step, state in enumerate(seen):
        following = prepared(builder_of({"other": [9]}, tmp_path / str(step)))
        assert visible(tmp_path / str(step)) == (state or {"other": [9]})
        assert is_tidy(following), step


@pytest.mark.parametrize("has_old", [False, True])
@pytest.mark.slow
def test_the_disk_is_full_at_each_step(tmp_path, has_old):
    for step in itertools.count():
        folder, countdown, failed = tmp_path / str(step), itertools.count(step, -1), False
        if has_old:
            prepared(builder_of(OLD, folder))

        def hook(*_, countdown=countdown):
            if next(countdown) == 0:
                raise tl.errors.StorageError(errno.ENOSPC, "No space left on device")

        with warnings.catch_warnings(action="ignore"), before_each_operation(hook):
            try:
                prepared(builder_of(NEW, folder), **REBUILD)
            except tl.errors.StorageError:
                failed = True
        assert visible(folder) in ([NEW, OLD if has_old else None] if failed else [NEW])
        assert is_tidy(prepared(builder_of(NEW, folder)))
        if next(countdown) >= 0:
            break
    assert step > 20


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
