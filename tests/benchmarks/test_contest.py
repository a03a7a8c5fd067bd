import numpy as np
import pytest

from benchmarks import values, workloads
from benchmarks.contest import Contest, Side, hold
from benchmarks.inputs import rows_between
from benchmarks.plan import JOBS
from benchmarks.values import WrongValuesError


def scripted(name, seconds, log):
    """A side that claims these timings, one after another."""
    timings = iter(seconds)
    return Side(name, lambda: log.append(name) or next(timings), lambda: log.append("check"))


def test_sides_are_checked_then_alternate_and_the_fastest_peer_counts():
    log = []
    ours = scripted("ours", [1, 2, 1], log)
    peers = [scripted("slow", [9, 9, 9], log), scripted("fast", [3, 4, 8], log)]
    (result,) = hold(Contest([ours], peers), rows=100, repeats=3)
    forward = ["ours", "slow", "fast"]
    assert log == ["check"] * 3 + forward + forward[::-1] + forward
    assert (result["ratio"], result["spread"]) == (3, [2, 8])
    assert (result["peer"]["name"], result["peer"]["rows_per_second"]) == ("fast", 25)


def test_the_limit_is_timed_beside_the_sides_and_is_no_peer():
    ours, peer, limit = (scripted(name, [n], []) for name, n in (("a", 2), ("b", 4), ("c", 1)))
    (result,) = hold(Contest([ours], [peer], limit=limit), rows=100, repeats=1)
    assert (result["ratio"], result["limit"]["rows_per_second"]) == (2, 100)


def test_wrong_values_stop_a_contest_before_any_timing():
    log = []
    wrong = Side("peer", lambda: 1, lambda: values.require_rows(np.arange(2), np.arange(3)))
    with pytest.raises(WrongValuesError, match="peer: it gave 2 rows, not 3"):
        hold(Contest([scripted("ours", [1], log)], [wrong]), rows=3, repeats=1)
    assert log == ["check"]


@pytest.mark.parametrize("workload", workloads.USUAL_ROWS)
def test_digests_depend_on_values_and_not_on_their_container(workload):
    batch = workloads.make(workload, 20)
    expected = values.row_digests(batch)
    halves = [rows_between(batch, 0, 7), values.to_lists(rows_between(batch, 7, 20))]
    assert values.digests_of(halves).tolist() == expected.tolist()
    assert values.row_digests(values.to_plain_columns(batch)).tolist() == expected.tolist()
    for name, column in batch.items():
        elements = getattr(column, "values", column).reshape(-1)
        original = elements[-1]
        elements[-1] += b"!" if elements.dtype == object else 1
        changed = values.row_digests(batch) != expected
        assert changed.sum() == 1, name
        elements[-1] = original


def test_digests_see_order_within_a_row_and_swapped_columns():
    a, b = np.array([[1, 2]]), np.array([[3, 4]])
    batches = [{"a": a, "b": b}, {"a": b, "b": a}, {"a": a[:, ::-1], "b": b}]
    assert len(set(values.digests_of(batches))) == 3


def test_order_is_checked_both_ways():
    rows = np.arange(10)
    values.require_rows(rows[::-1], rows, "shuffled")
    with pytest.raises(WrongValuesError, match="differ"):
        values.require_rows(rows[::-1], rows, "same")
    with pytest.raises(WrongValuesError, match="in their place"):
        values.require_rows(rows, rows, "shuffled")


def test_other_batch_sizes_have_one_lower_target():
    assert JOBS["adapt"].target("embeddings", 1024) == 6
    assert JOBS["adapt"].target("embeddings", 32) == 1.5
    assert JOBS["build"].target("text", None) == 2.5
