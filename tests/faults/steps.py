"""Stop a write at its n-th step. Run as a program, it kills a writer at each line in turn."""

import collections
import contextlib
import itertools
import os
import shutil
import signal
import sys
import threading
from pathlib import Path
from unittest import mock

import pyarrow as pa

from tests.writing.datasets import read_ids, write_ids
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.writing import encoders, shards

OLD, NEW = [0, 1, 2], [5, 6, 7]
# Everything by which a write changes the disk.
OPERATIONS = [
    *((os, name) for name in ("fsync", "link", "replace")),
    *((Location, name) for name in ("make_folder", "open_output", "delete", "delete_folder")),
    (encoders.ParquetEncoder, "write"),
    (encoders.ParquetEncoder, "finish"),
    (shards, "seal_file"),
]


def prepare(folder, mode):
    """Write what is there before, and return the ids before and after a write in this mode."""
    if mode == "error":
        return None, NEW
    write_ids(folder, OLD, rows_per_shard=2)
    return OLD, (OLD + NEW if mode == "append" else NEW)


def write(folder, mode):
    write_ids(folder, NEW, mode, rows_per_shard=2)


def visible(folder):
    try:
        return read_ids(folder)
    except FileNotFoundError as error:
        assert "part-" not in str(error)
        return None


@contextlib.contextmanager
def before_each_operation(hook):
    """Call `hook(owner, name, arguments)` before each operation."""

    def hooked(owner, name):
        original = getattr(owner, name)

        def operation(*arguments, **options):
            # An encoder also tries samples, on a sink that only counts.
            sink = getattr(getattr(arguments[0], "_writer", None), "where", None)
            if not isinstance(sink, pa.MockOutputStream):
                hook(owner, name, arguments)
            return original(*arguments, **options)

        return mock.patch.object(owner, name, operation)

    with contextlib.ExitStack() as patches:
        for owner, name in OPERATIONS:
            patches.enter_context(hooked(owner, name))
        yield


@contextlib.contextmanager
def before_each_line(hook):
    files = ("commit", "dataset_writer", "durability", "locks", "replacing", "seal", "shards")
    files += ("dataset_commit", "staging")
    suffixes = tuple(f"storage/{name}.py" for name in files)
    visits = collections.Counter()

    def trace(frame, event, argument):
        if frame.f_code.co_filename.endswith(suffixes):
            line = (frame.f_code.co_filename, frame.f_lineno)
            visits[line] += event == "line"
            if event == "line" and visits[line] <= 2:  # Later turns of a loop show nothing new.
                hook()
            return trace

    threading.settrace(trace)
    sys.settrace(trace)
    yield


def kill_at_each_step(root, mode):
    """Leave in `root/<n>` what a writer left that was killed at step n. The last one lived."""
    write(root / "warm-up", "error")
    prepare(root / "start", mode)
    for step in itertools.count():
        if mode != "error":
            shutil.copytree(root / "start", root / str(step))
        if not (child := os.fork()):
            countdown = itertools.count(step, -1)

            def hook(*_, countdown=countdown):
                if next(countdown) == 0:
                    os.kill(os.getpid(), signal.SIGKILL)

            with before_each_line(hook):
                write(root / str(step), mode)
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            print(step + 1)
            return status


if __name__ == "__main__":
    sys.exit(kill_at_each_step(Path(sys.argv[1]), *sys.argv[2:]))
