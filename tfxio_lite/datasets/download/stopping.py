"""Run jobs on threads that Ctrl-C stops. Python gives the signal to the main thread alone."""

import collections
import contextlib
import contextvars
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import IO, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# How long stopped jobs get to remove their drafts. One that is still connecting takes longer.
_TIDYING_SECONDS = 1.0
_CHUNK_BYTES = 1 << 20


class _Stopped(BaseException):
    """Unwinds a job as KeyboardInterrupt would, past every handler of errors."""


class _Signal(threading.Event):
    def __init__(self) -> None:
        super().__init__()
        self.wakers: list[Callable[[], None]] = []

    def stop(self) -> None:
        self.set()
        for wake in list(self.wakers):
            with contextlib.suppress(OSError, ValueError, RuntimeError):  # It has just closed.
                wake()


_signal: contextvars.ContextVar[_Signal | None] = contextvars.ContextVar("signal", default=None)


def check() -> None:
    """End this job if it has been stopped."""
    if (signal := _signal.get()) is not None and signal.is_set():
        raise _Stopped


def pause(seconds: float) -> None:
    """Sleep, unless this job is stopped first."""
    (_signal.get() or _Signal()).wait(seconds)
    check()


def copy(source: IO[bytes], sink: IO[bytes]) -> None:
    """Copy a file, unless this job is stopped first."""
    while chunk := source.read(_CHUNK_BYTES):
        check()
        sink.write(chunk)


@contextlib.contextmanager
def woken_by(wake: Callable[[], None]) -> Iterator[None]:
    """Have `wake` end a blocked read if this job is stopped during the block."""
    signal = _signal.get() or _Signal()
    signal.wakers.append(wake)
    try:
        check()
        yield
        check()  # A read that was woken looks like the end of the file.
    finally:
        signal.wakers.remove(wake)


def run_all(job: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Return each item's result. After a failure, running jobs finish and no other starts."""
    if min(threads, len(items)) <= 1:
        return [job(item) for item in items]
    signal, waiting = _Signal(), collections.deque(enumerate(items))
    results: dict[int, Result] = {}
    failures: dict[int, BaseException] = {}

    def work(done: threading.Event) -> None:
        _signal.set(signal)
        with contextlib.suppress(IndexError):  # Nothing is waiting.
            while not failures and not signal.is_set():
                index, item = waiting.popleft()
                try:
                    results[index] = job(item)
                except BaseException as error:
                    failures[index] = error
        done.set()

    workers = [threading.Event() for _ in range(min(threads, len(items)))]
    try:
        for done in workers:
            # Not a pool's threads, which the interpreter waits for when it exits.
            name = "tfxio_lite-download"
            threading.Thread(target=work, args=[done], name=name, daemon=True).start()
        for done in workers:
            while not done.wait(0.1):  # On Windows, Ctrl-C does not end a wait with no timeout.
                pass
    except BaseException:
        signal.stop()
        deadline = time.monotonic() + _TIDYING_SECONDS
        for done in workers:
            done.wait(max(0, deadline - time.monotonic()))
        raise
    if failures:
        raise failures[min(failures)]
    return [results[index] for index in range(len(items))]
