"""Writers that are killed, or whose disk fails, at every step."""

import errno
import itertools
import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import tfxio_lite as tl
from tests.faults import steps
from tests.writing.datasets import assert_tidy, contents, read_ids, shards_of, write_ids
from tfxio_lite.errors import StorageError
from tfxio_lite.storage.filesystems import Location

ROOT = Path(__file__).resolve().parents[2]
each_mode = pytest.mark.parametrize("mode", ["error", "append", "overwrite"])
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and SIGKILL")


def run_python(*arguments):
    result = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_next_write_recovers(folder, seen):
    write_ids(folder, [9], "error" if seen is None else "append")
    assert read_ids(folder) == [*(seen or []), 9]
    assert_tidy(folder)


@each_mode
@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_writer_killed_at_any_line_leaves_the_old_dataset_or_the_new(tmp_path, mode):
    old, new = steps.prepare(tmp_path / "expected", mode)
    count = int(run_python("-m", "tests.faults.steps", tmp_path, mode))
    folders = [tmp_path / str(step) for step in range(count)]
    seen = list(map(steps.visible, folders))
    assert [ids for ids, _ in itertools.groupby(seen)] == [old, new]
    assert seen.count(old) > 15 and seen.count(new) > 2
    for folder, ids in zip(folders, seen, strict=True):
        assert steps.visible(folder / "*.parquet") == ids or ids is None
        assert_next_write_recovers(folder, ids)


def test_shards_of_an_unfinished_first_write_are_no_dataset(tmp_path):
    def look(owner, name, arguments):
        if name == "replace":
            assert len(list(tmp_path.glob("*.parquet"))) == 2
            with pytest.raises(FileNotFoundError, match="has not finished"):
                read_ids(tmp_path)
            looked.append(steps.visible(tmp_path / "*.parquet"))

    looked = []
    with steps.before_each_operation(look):
        steps.write(tmp_path, "error")
    assert looked == [None]


@each_mode
@pytest.mark.parametrize(("code", "lasting"), [(errno.ENOSPC, False), (errno.EIO, True)])
def test_an_error_at_any_step_is_all_or_nothing(tmp_path, mode, code, lasting):
    outcomes = set()
    for step in itertools.count():
        folder, calls = tmp_path / str(step), itertools.count()
        old, new = steps.prepare(folder, mode)
        before = contents(folder)

        def fail(owner, name, arguments, step=step, calls=calls):
            call = next(calls)
            if call == step or (lasting and call > step):
                error = OSError(code, os.strerror(code))
                if owner is not Location:
                    raise error
                with arguments[0].errors("use"):  # As the method would, had the system failed.
                    raise error

        try:
            with steps.before_each_operation(fail), warnings.catch_warnings(action="ignore"):
                steps.write(folder, mode)
            expected = new
        except StorageError as error:
            assert error.errno == code and str(tmp_path) in str(error)
            assert lasting or contents(folder) == before
            expected = old
        assert steps.visible(folder) == expected
        outcomes.add(expected is new)
        if contents(folder) != before:
            assert_next_write_recovers(folder, expected)
        if next(calls) <= step:
            break
    assert outcomes == {False, True} and step > 15


FULL_DISK = """
import resource, sys
import tfxio_lite as tl
from tests.writing.datasets import random_vectors

for format, limit in [(f, n) for f in ("parquet", "arrow") for n in (0, 100_000, 256_400)]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        tl.write_batches(sys.argv[1], random_vectors(1000), mode="overwrite", format=format)
    except tl.errors.StorageError as error:
        print(error)
"""


def test_a_file_that_cannot_grow(tmp_path):
    write_ids(tmp_path, [1])
    before = contents(tmp_path)
    messages = run_python("-c", FULL_DISK, tmp_path).splitlines()
    assert len(messages) == 6
    assert all(message.startswith(f"Cannot write {tmp_path}/") for message in messages)
    assert contents(tmp_path) == before


@each_mode
def test_files_and_folders_are_synced_before_the_commit(tmp_path, mode):
    folder, log = tmp_path / "data", []
    steps.prepare(folder, mode)

    def record(owner, name, arguments):
        log.append(os.fstat(arguments[0]).st_ino if name == "fsync" else name)

    with steps.before_each_operation(record):
        steps.write(folder, mode)
    commit, inode = log.index("replace"), folder.stat().st_ino
    files = [*shards_of(folder)[-2:], folder / "_manifest.json"]
    assert {file.stat().st_ino for file in files} <= set(log[:commit])
    last_link = max(position for position, entry in enumerate(log) if entry == "link")
    assert inode in log[last_link:commit] and log[commit + 1] == inode
    assert "delete" not in log[:commit]
    assert mode != "error" or tmp_path.stat().st_ino in log[:commit]


def test_a_failure_after_the_commit_is_a_warning(tmp_path):
    def fail(owner, name, arguments):
        if name == "delete":
            raise StorageError("Cannot delete it.")

    write_ids(tmp_path, [1])
    with steps.before_each_operation(fail), pytest.warns(RuntimeWarning, match="is committed"):
        write_ids(tmp_path, [2], "overwrite")
    assert tl.verify(tmp_path).rows == 1
    assert_next_write_recovers(tmp_path, [2])
