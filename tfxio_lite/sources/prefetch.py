"""Work done ahead of the consumer, in order, in bounded memory.

Ctrl-C can strike the consumer between any two steps. `concurrent.futures` may then be left with a
lock held, and its threads wait for ever. So the two sides meet only in `SimpleQueue`s, each of
whose calls is one step.
"""

import collections
import itertools
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable
from queue import SimpleQueue
from typing import Generic, TypeVar

from tfxio_lite.backends.exit_gate import GATE

Task = TypeVar("Task")
Result = TypeVar("Result")

# More blocks in flight cost memory, and beyond this the GIL is the limit.
_MAX_THREADS = 8
# For many small requests to a store, which mostly wait.
STORE_THREADS = 16


def default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(max(cores or 1, 2), _MAX_THREADS)


def map_ahead(
    work: Callable[[Task], Result], tasks: Iterable[Task], threads: int | None = None
) -> Generator[Result, None, None]:
    """Yield each task's result. Closing or dropping the generator ends its threads."""
    threads = default_threads() if threads is None else threads
    if not threads:
        yield from map(work, tasks)
        return
    remaining, crew = iter(tasks), _Crew(work, threads)
    is_exiting = sys.is_finalizing  # By then no thread can run, and our globals may be gone.
    try:
        pending = collections.deque(map(crew.submit, itertools.islice(remaining, threads)))
        while pending:
            pending.extend(map(crew.submit, itertools.islice(remaining, 1)))
            yield pending.popleft().result()
    finally:
        if not is_exiting():
            crew.stop()


class _Job(Generic[Task, Result]):
    def __init__(self, task: Task) -> None:
        self._task = task
        self._outcome: SimpleQueue[tuple[Result] | BaseException] = SimpleQueue()

    def run(self, work: Callable[[Task], Result]) -> None:
        try:
            with GATE.passage():
                self._outcome.put((work(self._task),))
        except BaseException as error:
            self._outcome.put(error)

    def result(self) -> Result:
        outcome = self._outcome.get()
        if not isinstance(outcome, BaseException):
            return outcome[0]
        try:
            raise outcome
        finally:
            del outcome  # Or the error and its traceback would keep each other alive.


class _Crew(Generic[Task, Result]):
    """Threads that start as jobs come. They are daemons, for whose jobs the exit gate waits."""

    def __init__(self, work: Callable[[Task], Result], size: int) -> None:
        self._work, self._size = work, size
        self._jobs: SimpleQueue[_Job[Task, Result] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._is_stopped = False

    def submit(self, task: Task) -> _Job[Task, Result]:
        if len(self._threads) < self._size:
            name = f"tfxio_lite_{len(self._threads)}"
            thread = threading.Thread(target=self._serve, name=name, daemon=True)
            thread.start()
            self._threads.append(thread)
        job: _Job[Task, Result] = _Job(task)
        self._jobs.put(job)
        return job

    def stop(self) -> None:
        """Drop the jobs that have not begun, and wait for the others."""
        self._is_stopped = True
        self._jobs.put(None)
        # The garbage collector may close the generator on one of these threads. The others could
        # be waiting for that one.
        if threading.current_thread() not in self._threads:
            for thread in self._threads:
                thread.join()

    def _serve(self) -> None:
        while (job := self._jobs.get()) is not None and not self._is_stopped:
            job.run(self._work)
            del job  # An idle thread must not keep a result alive.
        self._jobs.put(None)  # For the next thread.
