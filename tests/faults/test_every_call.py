"""A write fails, is interrupted or is killed at each of its storage calls in turn.

A reader must then see the whole old data or the whole new, the call's outcome must say which, and
the next write must succeed and leave no debris.
"""

import contextlib
import datetime
import functools
import itertools
import multiprocessing
import re
import signal
import sys
import warnings
from unittest import mock

import pytest

import tfxio_lite as tl
from tests.faults.injection import Fault, Killed
from tests.faults.scenarios import ON_SERVERS, SCENARIOS
from tests.stores.fixtures import OBJECT_STORES, STORES
from tests.writing.datasets import read_ids, write_ids
from tfxio_lite.errors import StorageError, UnknownOutcomeError
from tfxio_lite.storage import staging
from tfxio_lite.storage.filesystems import locks, resolve

KINDS = ("failure", "lost answer", "outage", "interrupt", "late interrupt", "kill")
SIMULATED = ("local", "bucket", "share")
QUICK = {
    ("first write", "bucket"): ("interrupt", "kill"),
    ("first write", "local"): ("kill",),
    ("append", "local"): ("interrupt",),
    ("append", "bucket"): ("lost answer", "outage", "late interrupt"),
    ("append", "share"): ("outage",),
    ("overwrite", "local"): ("failure", "kill"),
    ("overwrite", "bucket"): ("failure", "kill"),
    ("overwrite", "share"): ("lost answer",),
    ("first build", "bucket"): ("late interrupt",),
    ("first build", "local"): ("lost answer",),
    ("rebuild", "local"): ("kill",),
    ("rebuild", "bucket"): ("outage",),
    ("mirror copy", "share"): ("lost answer",),
    ("delete", "local"): ("kill",),
    ("vacuum", "bucket"): ("lost answer",),
}
# The writes whose real process is killed in every whole check.
PROMISED = ("new tfrecord", "overwrite", "rebuild", "delete")


def outcome_of(scenario, path, options, fault):
    """Return the states that the way in which the write ended allows."""
    old, new = scenario.old, scenario.new
    try:
        with fault.installed(), warnings.catch_warnings(action="ignore"):
            scenario.write(path, options)
    except Killed:
        return [old, new]
    except UnknownOutcomeError:
        assert fault.kind == "outage"
        return [old, new]
    except StorageError as error:
        assert "Connection reset" in str(error)
        return [old]
    except KeyboardInterrupt as interrupt:
        notes = getattr(interrupt, "__notes__", [])
        return [new] if any("was committed" in note for note in notes) else [old]
    assert fault.struck is None or "interrupt" not in fault.kind, "Ctrl-C was swallowed"
    return [new]


@contextlib.contextmanager
def a_day_later():
    with (
        mock.patch.object(staging, "LEASE_SECONDS", -9),
        mock.patch.object(locks, "CLAIM_SECONDS", -9),
    ):
        yield


def files_below(path, options):
    """Return the files, and any folder of ours that is empty."""
    root = resolve(path, **options)
    found = root.children(recursive=True)
    kept = (info for info in found if info.is_file or info.base_name.startswith("_"))
    return {info.path.removeprefix(f"{root.path}/") for info in kept}


def without_ids(names):
    """Return the names with their random parts taken out, and their repeats kept."""
    return tuple(sorted(re.sub(r"[0-9a-f]{8,}", "", name) for name in names))


def check_each_call(scenario, kind, new_place, run=outcome_of):
    # Where a call takes effect or the writer dies, a lookup is no other case than the next change.
    counts_lookups = kind in ("failure", "interrupt")
    states, recovered, is_untouched = [], set(), False
    for step in itertools.count():
        if not is_untouched:
            path, options = new_place(step)
            scenario.prepare(path, options)
            before = files_below(path, options)
        fault = Fault(kind, step, counts_lookups)
        try:
            allowed = run(scenario, path, options, fault)
            states.append(seen := scenario.visible(path, options))
            assert seen in allowed
            left = files_below(path, options)
            is_untouched = seen == scenario.old and left == before
            # Many steps leave the same files, and one recovery stands for them all.
            if not is_untouched and (state := (str(seen), without_ids(left))) not in recovered:
                recovered.add(state)
                must_wait = fault.is_lasting and not resolve(path, **options).is_local
                with a_day_later() if must_wait else contextlib.nullcontext():
                    expected = scenario.write_again(path, options, seen)
                assert files_below(path, options) == expected
        except BaseException as error:
            error.add_note(f"after a {kind} at call {step}: {fault.struck}")
            raise
        if fault.struck is None:
            break
    assert scenario.old in states and states[-1] == scenario.new and len(states) > 2


@pytest.fixture
def simulated(request, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)  # It is still a call that can fail.
    if request.param == "local":
        return lambda step: (f"{tmp_path}/{step}", {})
    pytest.importorskip("fsspec", reason="needs fsspec")
    from tests.faults.simulated_stores import Bucket, Share

    if request.param == "bucket":
        return lambda step: ("bucket/data", {"filesystem": Bucket()})
    return lambda step: (f"{tmp_path}/{step}", {"filesystem": Share()})


def simulated_cases():
    """The default run has every scenario, kind of store and kind of fault, but not all mixes."""
    for name, store, kind in itertools.product(SCENARIOS, SIMULATED, KINDS):
        is_quick = "tfrecord" in name or kind in QUICK.get((name, store), ())
        yield pytest.param(name, store, kind, marks=() if is_quick else pytest.mark.slow)


@pytest.mark.parametrize(
    ("name", "simulated", "kind"), list(simulated_cases()), indirect=["simulated"]
)
def test_each_call_goes_wrong(name, simulated, kind):
    check_each_call(SCENARIOS[name], kind, simulated)


class Stall(Fault):
    """The writer is cut off before one call, for so long that its claim expires."""

    def __init__(self, step, meanwhile):
        super().__init__("failure", step, counts_lookups=True)
        self._meanwhile = meanwhile

    def _strike(self):
        with mock.patch.object(locks, "CLAIM_SECONDS", -9):
            self._meanwhile()


@pytest.mark.parametrize(
    "simulated", ["bucket", pytest.param("share", marks=pytest.mark.slow)], indirect=True
)
def test_a_writer_that_outlasts_its_claim_undoes_no_other_commit(simulated):
    failures = 0
    for step in itertools.count():
        path, options = simulated(step)
        write_ids(path, [0], **options)
        stall = Stall(step, functools.partial(write_ids, path, [1], "append", **options))
        try:
            with stall.installed():
                write_ids(path, [2], "append", **options)
            expected = [0, 1, 2]
        except StorageError:
            failures, expected = failures + 1, [0, 1]
        if stall.struck is None:
            break
        assert sorted(read_ids(path, **options)) == expected, stall.struck
    assert failures


@pytest.mark.parametrize("name", ["append", "replaced tfrecord", "rebuild"])
@pytest.mark.parametrize("simulated", ["bucket"], indirect=True)
def test_the_next_write_outwaits_a_killed_writers_claim(name, simulated, monkeypatch, caplog):
    def time_passes(_):
        for key, (data, made) in objects.items():
            objects[key] = data, made - datetime.timedelta(seconds=50)
        pauses.append(50)

    scenario, pauses = SCENARIOS[name], []
    for step in itertools.count():
        path, options = simulated(step)
        objects = options["filesystem"].objects
        scenario.prepare(path, options)
        outcome_of(scenario, path, options, Fault("kill", step * 2, counts_lookups=False))
        claims = (key for key in objects if re.search("_commit-|claim-", key))
        if any("_staging-" not in key for key in claims) or step > 99:
            break
    monkeypatch.setattr(locks.time, "sleep", time_passes)
    with caplog.at_level("INFO", "tfxio_lite.storage"):
        scenario.write(path, options)
    assert scenario.visible(path, options) == scenario.new
    assert sum(pauses) == 150 and "expires in 120 s" in caplog.text


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("kind", ["lost answer", "late interrupt"])
@pytest.mark.parametrize("name", ON_SERVERS)
@pytest.mark.parametrize("store", OBJECT_STORES, indirect=True)
def test_each_call_goes_wrong_on_a_server(store, name, kind):
    options = store.options
    check_each_call(ON_SERVERS[name], kind, lambda step: (store.path(f"{step}/data"), options))


def write_until_killed(store, scenario, path, step):
    with Fault("SIGKILL", step, counts_lookups=False).installed():
        scenario.write(path, store.options)


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.skipif(sys.platform == "win32", reason="needs fork and SIGKILL")
@pytest.mark.parametrize(
    ("store", "name"),
    [
        pytest.param(
            store, name, marks=[pytest.mark.promise] * (store == "local" and name in PROMISED)
        )
        for store in STORES
        for name in ON_SERVERS
    ],
    indirect=["store"],
)
def test_a_process_is_killed_at_each_call(store, name):
    # Each writer is forked from a process that has imported everything, but has made no client.
    processes = multiprocessing.get_context("forkserver")
    writers = [tl.write_examples.__module__, tl.write_tfrecord.__module__]
    processes.set_forkserver_preload(
        [__name__, *writers, "pandas", "pyarrow.acero", "s3fs", "gcsfs", "adlfs"]
    )

    def run(scenario, path, options, fault):
        arguments = (store, scenario, path, fault.step)
        writer = processes.Process(target=write_until_killed, args=arguments)
        writer.start()
        writer.join()
        assert writer.exitcode in (0, -signal.SIGKILL)
        fault.struck = "its process" if writer.exitcode else None
        return [scenario.old, scenario.new] if writer.exitcode else [scenario.new]

    options = store.options
    place = lambda step: (store.path(f"{step}/data"), options)  # noqa: E731
    check_each_call(ON_SERVERS[name], "SIGKILL", place, run=run)
