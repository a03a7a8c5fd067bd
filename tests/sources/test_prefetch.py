import inspect
import itertools
import sys
import threading

import pytest

from tfxio_lite.sources.prefetch import map_ahead


def test_results_keep_their_order_when_a_later_task_ends_first():
    second_is_done = threading.Event()

    def work(task):
        if task == 0:
            second_is_done.wait()
        second_is_done.set()
        return task

    assert list(map_ahead(work, range(9), 2)) == list(range(9))


def test_an_error_comes_in_its_place_and_ends_the_threads():
    before = set(threading.enumerate())
    results = map_ahead(lambda task: 6 // (3 - task), range(9), 2)
    assert list(itertools.islice(results, 3)) == [2, 3, 6]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert set(threading.enumerate()) <= before


def interrupt_at(step):
    """Return a profile function that raises where Python looks for signals, the `step`th time."""
    places = itertools.count()

    def profile(frame, event, _):
        is_entry = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
        if (is_entry or event == "c_return") and next(places) == step:
            raise KeyboardInterrupt

    return profile


def test_ctrl_c_at_any_step_ends_the_threads():
    before = set(threading.enumerate())
    for step in range(80):
        results = map_ahead(abs, itertools.count(), 2)
        next(results)
        with pytest.raises(KeyboardInterrupt):
            sys.setprofile(interrupt_at(step))
            for _ in results:
                pass
        results.close()
        assert set(threading.enumerate()) <= before, step
