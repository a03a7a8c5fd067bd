"""How far a stream has been read, while threads begin and end its blocks in any order."""

import threading

# At most this many blocks can end before an earlier one has begun: one for each default thread.
_OVERTAKING_BLOCKS = 8


class Frontier:
    """A gap before the finished blocks holds the frontier, since a slow thread may yet fill it.

    Some gaps are never filled: another process has that turn, or a checkpoint was restored. So a
    gap is given up once more blocks lie behind it than could have overtaken it.
    """

    def __init__(self, position: int = 0) -> None:
        self._lock = threading.Lock()
        self._reached = position
        self._reading: list[int] = []
        self._finished: dict[int, int] = {}

    @property
    def passed(self) -> int:
        with self._lock:
            return min([self._reached, *self._reading])

    def begin(self, rows: range) -> None:
        with self._lock:
            if rows.start < self._reached:  # A restored checkpoint has gone back.
                self._reached = rows.start
                self._finished.clear()
            self._reading.append(rows.start)

    def finish(self, rows: range) -> int:
        """Return the position before which no row is needed any more."""
        with self._lock:
            self._reading.remove(rows.start)
            if rows.start >= self._reached:
                self._finished[rows.start] = rows.stop
            if len(self._finished) > _OVERTAKING_BLOCKS:
                self._reached = min(self._finished)
            while self._reached in self._finished:
                self._reached = self._finished.pop(self._reached)
            return min([self._reached, *self._reading])
