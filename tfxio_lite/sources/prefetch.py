"""Work done ahead of the consumer, in order, in bounded memory."""

import collections
import itertools
import os
import sys
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

# More blocks in flight cost memory, and beyond this the GIL is the limit.
_MAX_THREADS = 8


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
    remaining = iter(tasks)
    executor = ThreadPoolExecutor(threads, "tfxio_lite")
    is_exiting = sys.is_finalizing  # By then the threads have ended, and our globals may be gone.
    try:
        pending = collections.deque(
            executor.submit(work, task) for task in itertools.islice(remaining, threads)
        )
        while pending:
            pending.extend(executor.submit(work, task) for task in itertools.islice(remaining, 1))
            yield pending.popleft().result()
    finally:
        if not is_exiting():
            _stop(executor)


def _stop(executor: ThreadPoolExecutor) -> None:
    try:
        executor.shutdown(cancel_futures=True)
    except RuntimeError:  # The garbage collector closed the generator on one of its own threads.
        executor.shutdown(wait=False)
