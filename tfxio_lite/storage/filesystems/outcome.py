"""The way in which a write ends tells whether it was committed."""

import contextlib
import signal
import threading
import warnings
from collections.abc import Iterator
from types import FrameType, TracebackType
from typing import Self

from tfxio_lite.storage.filesystems import Location


class Outcome:
    """Surrounds a write. After the commit, an error becomes a warning and Ctrl-C gets a note.

    A write that is only a step of another is not reported: it fails as any other step does.
    """

    def __init__(self, place: Location, is_reported: bool = True) -> None:
        self._place, self.is_reported = place, is_reported
        self.is_committed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        if error is None or not self.is_committed or not self.is_reported:
            return False
        if not isinstance(error, Exception):
            note = f"The write to {self._place} was committed before this interruption."
            if note not in getattr(error, "__notes__", ()):
                error.add_note(note)
            return False
        warnings.warn(
            f"The write to {self._place} is committed, but was not synced and tidied: {error}",
            RuntimeWarning,
            stacklevel=2,
        )
        return True


@contextlib.contextmanager
def interrupt_deferred() -> Iterator[None]:
    """Hold Ctrl-C back until the block ends. A second Ctrl-C is not held.

    An interrupted request may still take effect, after we have looked and found that it has not.
    """
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    held: list[FrameType | None] = []

    def hold(number: int, frame: FrameType | None) -> None:
        held.append(frame)
        if len(held) > 1:
            handler(number, frame)

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if len(held) == 1:
            handler(signal.SIGINT, held[0])
