"""Make the n-th storage call of a write go wrong, in one of several ways."""

import contextlib
import errno
import os
import signal
import threading
from unittest import mock

import pyarrow as pa

from tfxio_lite.errors import StorageError
from tfxio_lite.storage.filesystems import Location

LOOKUPS = [(Location, name) for name in ("info", "children", "file_names", "open_input")]
CHANGES = [
    *((Location, name) for name in ("make_folder", "delete", "delete_folder", "copy_to")),
    *((os, name) for name in ("fsync", "link", "replace")),
]


class Killed(BaseException):
    """Every call raises this once the writer is dead, so none of its clean-up has any effect."""


class Fault:
    """Counts calls, and goes wrong at call number `step`.

    failure: that call fails.
    lost answer: it takes effect, and then fails.
    outage: it takes effect, and then it and all later calls fail.
    interrupt: Ctrl-C comes just before it.
    late interrupt: Ctrl-C comes when it has taken effect.
    kill: it and all later calls do nothing.
    SIGKILL: the process ends before it.
    """

    def __init__(self, kind, step, counts_lookups):
        self.kind, self.step = kind, step
        self._left, self._counts_lookups = step, counts_lookups
        self.struck = None
        self._lock, self._thread = threading.Lock(), threading.local()

    @property
    def is_lasting(self):
        return self.kind in ("outage", "kill", "SIGKILL")

    def call(self, label, is_lookup, do):
        if getattr(self._thread, "is_in_call", False):
            return do()
        if "interrupt" in self.kind and threading.current_thread().name == "tfxio-lite-fetch":
            return do()  # Ctrl-C cannot reach a thread that fetches ahead, nor come from it.
        with self._lock:
            is_over = self.struck is not None and self.is_lasting
            is_counted = self._counts_lookups or not is_lookup
            strikes = is_counted and self._left == 0
            self._left -= is_counted
            self.struck = label if strikes else self.struck
        if is_over or (strikes and self.kind in ("failure", "interrupt", "kill", "SIGKILL")):
            self._strike()
            strikes = False  # Ctrl-C was held back.
        self._thread.is_in_call = True
        try:
            result = do()
        finally:
            self._thread.is_in_call = False
        if strikes:
            self._strike()
        return result

    def _strike(self):
        if self.kind == "SIGKILL":
            os.kill(os.getpid(), signal.SIGKILL)
        elif self.kind == "kill":
            raise Killed
        elif "interrupt" not in self.kind:
            raise StorageError(errno.ECONNRESET, "Connection reset by peer")
        elif threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGINT)
        else:
            raise KeyboardInterrupt  # The main thread gets it where it waits for this one.

    @contextlib.contextmanager
    def installed(self):
        def patched(owner, name):
            original, is_lookup = getattr(owner, name), (owner, name) in LOOKUPS

            def method(first, *rest, **options):
                def do():
                    return original(first, *rest, **options)

                if name == "make_folder" and first.is_object_store:
                    return do()  # That is no request.
                return self.call(f"{name} {first}", is_lookup, do)

            return mock.patch.object(owner, name, method)

        def open_output(location):
            opened = []
            try:
                self.call(f"open {location}", False, lambda: opened.append(really_open(location)))
                return pa.PythonFile(_Stream(self, opened.pop(), location), "w")
            finally:
                # A client closes a stream that is dropped. pyarrow would hold the GIL meanwhile,
                # and so stop a server that runs in this process.
                for dropped in opened:
                    dropped.close()

        really_open = Location.open_output
        with contextlib.ExitStack() as patches:
            for owner, name in LOOKUPS + CHANGES:
                patches.enter_context(patched(owner, name))
            patches.enter_context(mock.patch.object(Location, "open_output", open_output))
            yield


class _Stream:
    """Its first write and its closing are calls. Either leaves a part of the file behind."""

    def __init__(self, fault, stream, location):
        self._fault, self._stream, self._location = fault, stream, location
        self._is_begun = self.closed = False

    def write(self, data):
        data = bytes(data)
        if self._is_begun or not data:
            return self._stream.write(data)
        self._is_begun = True
        self._stream.write(data[:1])
        self._call("write", lambda: self._stream.write(data[1:]))

    def close(self):
        if not self.closed:
            self.closed = True
            self._call("close", self._stream.close)

    def _call(self, name, do):
        try:
            self._fault.call(f"{name} {self._location}", False, do)
        except BaseException:
            self.closed = True
            self._stream.close()  # What a client does with a stream that is dropped.
            raise

    def tell(self):
        return self._stream.tell()

    def flush(self):
        pass
