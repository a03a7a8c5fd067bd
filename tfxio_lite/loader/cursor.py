"""Where a loader's next pass starts, agreed with its copies in a DataLoader's processes.

Those processes get a copy of the loader, and PyTorch has no way to send them more. So a few numbers
lie in shared memory. The main process posts each move there, for copies that outlive a loop. A copy
notes there that it has begun, which uses up a place from `seek` or `load_state_dict`.
"""

import os
import sys
import weakref
from multiprocessing.context import get_spawning_popen
from multiprocessing.heap import BufferWrapper

import numpy as np

from tfxio_lite.backends.torch_workers import Process, this_process
from tfxio_lite.loader.state import Position

_MAX_PROCESSES = 1024
# The places in shared memory. Moves are numbered from 1.
_MOVE = 0
_POSITION = slice(1, 5)
_BEGUN = 5  # The last move after which any process began a pass.
_BEGUN_IN_LOOP = 6  # The first loop to do so.
_BEGUN_BY = 7  # From here on, that move for each process.


class Cursor:
    def __init__(self) -> None:
        self._start = Position()
        self._move = 1
        self._owner = os.getpid()
        self._memory: BufferWrapper | None = None
        # In a DataLoader's process: whether it has begun a pass, and has chosen the next's start.
        self._has_begun = self._moved_here = False
        _CURSORS.add(self)

    @property
    def _shared(self) -> np.ndarray | None:
        memory = self._memory
        return None if memory is None else np.frombuffer(memory.create_memoryview(), np.int64)

    @property
    def is_copy(self) -> bool:
        """Whether this is a DataLoader's process, and the loader was made in another."""
        return self._owner != os.getpid() and this_process() is not None

    @property
    def is_read_elsewhere(self) -> bool:
        """Whether a DataLoader's processes have begun a pass since the last move."""
        shared = self._shared
        return shared is not None and self._owner == os.getpid() and shared[_BEGUN] == self._move

    @property
    def next_start(self) -> Position:
        return self._start.rewound() if self.is_read_elsewhere else self._start

    def move_to(self, position: Position) -> None:
        if self.is_copy:
            self._start, self._moved_here = position, True
            return
        self._own()
        self._start, self._move = position, self._move + 1
        self._post()

    def begin(self) -> Position:
        """Return where a new pass starts. The one after it starts from the beginning."""
        process = this_process()
        if process is not None and self.is_copy and self._shared is not None:
            return self._begin_copy(process, self._shared)
        start = self.next_start
        self.move_to(start.rewound())
        return start

    def _begin_copy(self, process: Process, shared: np.ndarray) -> Position:
        # A new copy is up to date, and a move since then is meant for a later loop. A wrapper,
        # though, may first reach its loader many loops after it was copied.
        may_be_stale = self._has_begun or process.is_wrapper
        if may_be_stale and shared[_MOVE] != self._move:
            self._move = int(shared[_MOVE])
            if not self._moved_here:
                self._start = Position(*shared[_POSITION].tolist())
        own = _BEGUN_BY + process.number % _MAX_PROCESSES
        if shared[_BEGUN] < self._move:
            shared[_BEGUN_IN_LOOP], shared[_BEGUN] = process.loop, self._move
        in_later_loop = shared[_BEGUN] == self._move and shared[_BEGUN_IN_LOOP] != process.loop
        is_used_up = not self._moved_here and (shared[own] == self._move or in_later_loop)
        start = self._start.rewound() if is_used_up else self._start
        shared[own] = self._move
        self._start, self._has_begun, self._moved_here = start.rewound(), True, False
        return start

    def share(self) -> None:
        """Get ready for a child process, which may be a DataLoader's."""
        if "torch.utils.data" not in sys.modules or self.is_copy:
            return
        self._own()
        if self._memory is None:
            # A RawArray cannot be pickled by a pickler that is older than it, as spawn's is.
            size = 8 * (_BEGUN_BY + _MAX_PROCESSES)
            self._memory = BufferWrapper(size)
            self._memory.create_memoryview()[:] = bytes(size)
            self._post()

    def _own(self) -> None:
        """Any other child process, such as a rank of a training job, goes its own way."""
        if self._owner != os.getpid():
            self._owner, self._memory = os.getpid(), None

    def _post(self) -> None:
        if self._shared is not None:
            self._shared[_POSITION] = self._start
            self._shared[_MOVE] = self._move

    def __getstate__(self) -> dict[str, object]:
        if get_spawning_popen() is None:  # An ordinary copy, which is independent.
            return {"_start": self.next_start}
        self.share()
        return vars(self)

    def __setstate__(self, state: dict[str, object]) -> None:
        Cursor.__init__(self)
        vars(self).update(state)


def _share_all() -> None:
    for cursor in list(_CURSORS):
        cursor.share()


_CURSORS: "weakref.WeakSet[Cursor]" = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_share_all)
