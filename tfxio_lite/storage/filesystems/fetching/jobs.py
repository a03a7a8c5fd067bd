"""Work that waits on a store, and the threads that do it ahead of whoever needs it.

Nobody ever waits for a job that is only queued: whoever needs its result runs it. So a full queue,
a fork or the end of the threads can make a read slower, but cannot hang it. Only plain locks are
used, which Ctrl-C cannot leave locked.
"""

import atexit
import contextlib
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable
from typing import Generic, TypeVar

Result = TypeVar("Result")

# At 50 ms and 4 MB a request, this many fill a link of 10 Gbit/s.
MOST_REQUESTS = 32
# A client that is shut down in mid-request can abort the process, so an exit waits this long.
_EXIT_SECONDS = 5.0
# A lock that a job holds during a fork, its client's or ours, stays locked in the child.
_FORK_SECONDS = 1.0


class Job(Generic[Result]):
    """Runs once. Dropping it cancels it, and after a failure it runs again when it is needed."""

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work, self._lock = work, threading.Lock()
        self._results: list[Result] = []
        self.is_started = False

    def start(self) -> None:
        if not self.is_started:
            self.is_started = True
            _threads.submit(self)

    def result(self) -> Result:
        with self._lock:
            if not self._results:
                self._results.append(self._work())
            return self._results[0]


class _Threads:
    """Daemon threads, which all of a process's reads share."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._queue: queue.SimpleQueue[weakref.ref[Job]] = queue.SimpleQueue()
        self._busy: list[threading.Lock] = []  # Each thread holds its own during a job.
        self._paused: list[threading.Lock] = []
        self.is_exiting = False

    def submit(self, job: Job) -> None:
        self._queue.put(weakref.ref(job))
        if len(self._busy) < MOST_REQUESTS and not self.is_exiting:
            self._busy.append(busy := threading.Lock())
            thread = threading.Thread(None, self._serve, "tfxio-lite-fetch", [busy], daemon=True)
            with contextlib.suppress(RuntimeError):  # The interpreter is shutting down.
                thread.start()

    def _serve(self, busy: threading.Lock) -> None:
        while True:
            queued = self._queue.get()
            # Whoever needs the result meets the error again, if it lasts.
            with busy, contextlib.suppress(Exception):
                if not self.is_exiting and (job := queued()) is not None:
                    job.result()
            job = None

    def pause(self, seconds: float) -> None:
        """Keep jobs from starting, and wait a while for those that are running."""
        deadline = time.monotonic() + seconds
        for busy in self._busy:
            if busy.acquire(timeout=max(deadline - time.monotonic(), 0)):
                self._paused.append(busy)

    def resume(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._paused.pop().release()

    def finish(self) -> None:
        self.is_exiting = True
        self.pause(_EXIT_SECONDS)


def is_exiting() -> bool:
    return _threads.is_exiting


_threads = _Threads()
atexit.register(_threads.finish)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _threads.pause(_FORK_SECONDS),
        after_in_parent=_threads.resume,
        after_in_child=_threads.reset,
    )
