"""Keep background threads out of Python while the interpreter shuts down.

A thread that is inside a callback, or asks for the GIL, once finalization starts can hang or abort
the process. The gate closes at exit: running calls finish, and later ones are refused.
"""

import atexit
import contextlib
import os
import threading
import time
from collections.abc import Iterator

from tfxio_lite.errors import UnsupportedError

# A read that is stuck on the network must not keep the process alive for ever. One that waits for
# the first compilation of the kernels, on a busy machine, must have time to end.
_DRAIN_SECONDS = 60.0
# tf.data keeps calling until its buffers are full. They are small, so it soon falls silent.
_QUIET_SECONDS = 0.05


class ExitGate:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._running = 0
        self._closed = False
        self._last_call = -_QUIET_SECONDS

    @contextlib.contextmanager
    def passage(self) -> Iterator[None]:
        with self._changed:
            self._last_call = time.monotonic()
            if self._closed:
                raise UnsupportedError("Python is shutting down, so no more data is read.")
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._last_call = time.monotonic()
                self._changed.notify_all()

    def close(self) -> None:
        deadline = time.monotonic() + _DRAIN_SECONDS
        with self._changed:
            self._closed = True
            while (now := time.monotonic()) < deadline:
                if not self._running and now - self._last_call >= _QUIET_SECONDS:
                    return
                self._changed.wait(_QUIET_SECONDS)


GATE = ExitGate()
atexit.register(GATE.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=GATE.reset)
