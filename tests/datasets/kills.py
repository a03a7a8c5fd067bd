"""A program that kills a build at each of its steps in turn, each time in a folder of its own."""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

from tests.datasets.samples import REBUILD, Given, numbered, prepared
from tests.faults.steps import before_each_operation

OLD = {"train": [1], "dropped": [2]}
NEW = {"train": [5], "added": [6]}


def builder_of(splits, folder):
    return Given({name: numbered(xs) for name, xs in splits.items()}, data_dir=folder)


def kill_at_each_step(root, has_old):
    """Leave in `root/<n>` what a build left that was killed at step n. The last one lived."""
    prepared(builder_of(OLD, root / "start"))
    for step in itertools.count():
        if has_old:
            shutil.copytree(root / "start", root / str(step))
        if not (child := os.fork()):
            countdown = itertools.count(step, -1)

            def hook(*_, countdown=countdown):
                if next(countdown) == 0:
                    os.kill(os.getpid(), signal.SIGKILL)

            with before_each_operation(hook):
                prepared(builder_of(NEW, root / str(step)), **REBUILD)
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            print(step + 1)
            return status


if __name__ == "__main__":
    sys.exit(kill_at_each_step(Path(sys.argv[1]), sys.argv[2] == "True"))
