"""Nobody waits for a lock without need, for ever, or in silence."""

import logging
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.datasets.samples import REBUILD, Given, numbered, prepared, stored
from tests.faults.test_crashes import ROOT
from tests.writing.datasets import examples
from tfxio_lite.datasets.build import split_folders
from tfxio_lite.errors import StorageError
from tfxio_lite.storage import staging
from tfxio_lite.storage.filesystems import Location, locks, resolve
from tfxio_lite.writing.inputs.examples import example_batches
from tfxio_lite.writing.options import WriteOptions
from tfxio_lite.writing.plan import plan_write


@pytest.fixture(params=["local", "bucket"])
def place(request, tmp_path):
    if request.param == "local":
        return resolve(tmp_path / "data")
    pytest.importorskip("fsspec", reason="needs fsspec")
    from tests.faults.simulated_stores import Bucket

    return resolve("bucket/data", Bucket())


@pytest.fixture
def logged(caplog):
    """An event for each level, which is set when a wait is logged at it."""
    events = {logging.INFO: threading.Event(), logging.WARNING: threading.Event()}

    def note(record):
        if "aiting for" in record.getMessage():
            events[record.levelno].set()
        return True

    caplog.set_level(logging.INFO, "tfxio_lite.storage")
    caplog.handler.addFilter(note)
    yield events
    caplog.handler.removeFilter(note)


ORPHAN = """
import os, signal, sys
from tfxio_lite.storage.filesystems import resolve
from tfxio_lite.storage.filesystems.locks import exclusive

with exclusive(resolve(sys.argv[1])):
    if os.fork():
        os.kill(os.getpid(), signal.SIGKILL)
    print("forked", flush=True)
    sys.stdin.read()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork and SIGKILL")
def test_an_orphaned_worker_keeps_no_lock(tmp_path):
    command = [sys.executable, "-c", ORPHAN, tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, **pipes) as parent:
        assert parent.stdout.readline() == b"forked\n"
        parent.wait()
        with locks.exclusive(resolve(tmp_path), wait=False):
            assert parent.communicate(b"") == (b"", b"")  # Only now does the worker end.


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_does_not_lift_its_parents_lock(tmp_path):
    lock = locks.LocalLock.acquire(resolve(tmp_path), wait=False)
    if not (child := os.fork()):
        try:
            lock.release()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    with pytest.raises(locks.BusyError):
        locks.LocalLock.acquire(resolve(tmp_path), wait=False)
    lock.release()


def test_a_wait_is_logged_and_a_long_one_is_a_warning(place, logged, caplog, monkeypatch):
    def take_turn():
        with locks.exclusive(place):
            pass

    take_turn()
    assert not caplog.records
    monkeypatch.setattr(locks, "QUIET_WAIT_SECONDS", 0.01)
    with ThreadPoolExecutor(1) as pool:
        with locks.exclusive(place):
            waiter = pool.submit(take_turn)
            assert logged[logging.INFO].wait(60) and logged[logging.WARNING].wait(60)
            assert not waiter.done()
        waiter.result()
    assert all(str(place) in message for message in caplog.messages)


def test_loading_does_not_wait_for_a_rebuild(place):
    def generate():
        with ThreadPoolExecutor(1) as pool:
            seen.append(pool.submit(lambda: stored(prepared(Given(None, data_dir=place)))).result())
        yield from numbered([2])

    seen = []
    prepared(Given({"train": numbered([1])}, data_dir=place))
    rebuilt = prepared(Given({"train": generate()}, data_dir=place), **REBUILD)
    assert (seen, stored(rebuilt)) == ([[1]], [2])


def test_loading_waits_for_splits_that_are_being_put_in_place(place, logged, monkeypatch):
    def place_once_awaited(*arguments):
        sources.append(
            pool.submit(lambda: prepared(Given(None, data_dir=place)).as_source("train"))
        )
        assert logged[logging.INFO].wait(60)
        place_split(*arguments)

    prepared(Given({"train": numbered([1])}, data_dir=place))
    place_split, sources = split_folders.place_split, []
    monkeypatch.setattr(split_folders, "place_split", place_once_awaited)
    with ThreadPoolExecutor(1) as pool:
        prepared(Given({"train": numbered([2])}, data_dir=place), **REBUILD)
        assert sources[0].result().take([0])["x"].to_pylist() == [[2]]


def test_debris_that_cannot_be_removed_stops_no_load(place, monkeypatch):
    def refuse(location, *_):
        raise StorageError(f"Cannot write {location}: access denied.")

    prepared(Given({"train": numbered([1])}, data_dir=place))
    (place / f"given/1.0.0/_info-{'0' * 16}.json").write_bytes(b"")
    for name in ("open_output", "delete"):
        monkeypatch.setattr(Location, name, refuse)
    assert stored(prepared(Given(None, data_dir=place))) == [1]


@pytest.mark.parametrize("place", ["bucket"], indirect=True)
def test_a_claim_is_renewed_while_it_is_held(place, monkeypatch):
    def record(location, data):
        write_bytes(location, data)
        written.append(location.name)
        if len(written) == 3:
            renewed.set()

    written, renewed, write_bytes = [], threading.Event(), Location.write_bytes
    monkeypatch.setattr(Location, "write_bytes", record)
    monkeypatch.setattr(locks, "RENEWAL_SECONDS", 0.001)
    with locks.exclusive(place):
        assert renewed.wait(60)
    assert len(set(written)) == 1 and not place.children()


@pytest.mark.parametrize("place", ["bucket"], indirect=True)
def test_each_worker_writes_a_lease_of_its_own_and_only_when_it_is_old(place, monkeypatch):
    def record(location, data):
        written.append(location.name)
        write_bytes(location, data)

    written, write_bytes = [], Location.write_bytes
    monkeypatch.setattr(Location, "write_bytes", record)
    plan = plan_write(place, options=WriteOptions(rows_per_shard=1))
    for worker in (1, 2, 1):
        with monkeypatch.context() as patch:
            patch.setattr("os.getpid", lambda worker=worker: worker)
            plan.write_shards(example_batches(examples(range(3))))
    assert len(written) == len(set(written)) == 2 and not plan.staging.is_dead()
    monkeypatch.setattr(staging, "LEASE_SECONDS", -1)
    plan.write_shards(example_batches(examples(range(3))))
    assert len(written) == 5 and plan.staging.is_dead()
