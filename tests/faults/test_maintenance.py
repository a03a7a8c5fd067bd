"""What test_every_call.py does not ask of maintenance: stalled writers, and a purge's promise."""

import functools
import itertools
from unittest import mock

import pytest

import tfxio_lite as tl
from tests.faults.injection import Fault
from tests.faults.maintenance_scenarios import MAINTENANCE
from tests.faults.test_every_call import Stall, files_below, outcome_of
from tests.faults.test_every_call import simulated as simulated
from tests.maintenance.checks import delete_ids, rows_of
from tests.stores.fixtures import STORES
from tfxio_lite.errors import StorageError
from tfxio_lite.storage.filesystems import locks


@pytest.mark.slow
@pytest.mark.parametrize("name", ["delete", "purge", "compact", "add columns", "vacuum"])
@pytest.mark.parametrize("simulated", ["bucket", "share"], indirect=True)
def test_an_append_at_any_moment_of_a_stalled_call_stays(simulated, name):
    scenario = MAINTENANCE[name]
    for step in itertools.count():
        path, options = simulated(step)
        scenario.prepare(path, options)
        append = functools.partial(
            tl.write_examples, path, [{"id": 9}], mode="append", merge_schema=True, **options
        )
        stall, expected = Stall(step, append), scenario.new
        try:
            with stall.installed():
                scenario.write(path, options)
        except StorageError:
            expected = scenario.old
        if stall.struck is None:
            break
        *_, rows = scenario.visible(path, options).values()
        ids = [row["id"] for row in expected[max(expected)]]
        assert [row["id"] for row in rows] == [*ids, 9], stall.struck


@pytest.mark.parametrize("name", ["purge", pytest.param("compact", marks=pytest.mark.slow)])
@pytest.mark.parametrize("simulated", ["bucket"], indirect=True)
def test_a_purge_clears_what_a_killed_call_left_without_waiting_a_day(simulated, name):
    scenario = MAINTENANCE[name]
    for step in itertools.count(0, 2):
        path, options = simulated(step)
        scenario.prepare(path, options)
        outcome_of(scenario, path, options, fault := Fault("kill", step, counts_lookups=False))
        with mock.patch.object(locks, "CLAIM_SECONDS", -9):
            delete_ids(path, [0], purge=True, **options)
        assert rows_of(path, **options) == [{"id": 1}, {"id": 2}]
        shards = [file for file in files_below(path, options) if "part-" in file]
        assert len(shards) == tl.verify(path, **options).shards, fault.struck
        if fault.struck is None:
            break


@pytest.mark.parametrize(
    "store",
    [pytest.param(s, marks=[pytest.mark.slow] * (s != "s3-pyarrow")) for s in STORES],
    indirect=True,
)
def test_a_source_follows_its_shards_on_every_store(store):
    path, options = store.path("data"), store.options
    tl.write_examples(path, [{"id": n} for n in range(4)], rows_per_shard=2, **options)
    source = tl.open_dataset(path, **options)
    assert source[0] == {"id": 0}
    delete_ids(path, [0], **options)
    assert [row["id"] for row in source] == [0, 1, 2, 3]
    delete_ids(path, [0], purge=True, **options)
    assert len([file for file in files_below(path, options) if "part-" in file]) == 2
