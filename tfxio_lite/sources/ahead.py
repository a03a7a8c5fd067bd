"""Fetching from a store ahead of the threads that decode, within a budget of memory.

    a reader                     fetching threads                       decoding threads
    lists the fragments    ->    open each file and read its footer,    read as they always do,
    that it will want            then make the format's `fetches`   ->  and find the bytes there

All of it is a hint. What was not foreseen, or failed, is fetched by the thread that needs it.
"""

import collections
import contextlib
import functools
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from tfxio_lite.storage.filesystems import Fetch, OpenFiles
from tfxio_lite.storage.filesystems.fetching.jobs import Job

Item = TypeVar("Item")

# What one pass holds of bytes that no thread is decoding yet.
AHEAD_BYTES = 128 << 20
# How many fragments ahead. It grows as they are read, so a look at one batch fetches little.
_FIRST_DEPTH, MOST_DEPTH = 16, 48
# Those of a scan's fragments that its threads may still be reading.
_BEHIND = 16
_NOTHING = contextlib.nullcontext()


class Want(NamedTuple):
    """One coming read of a fragment.

    Attributes:
        fragment: its number.
        epoch: each opens its files anew, and so finds those that have changed.
        stretch: tells several reads of the fragment in one epoch apart.
    """

    fragment: int
    epoch: int = 0
    stretch: Hashable = None


class _Entry:
    def __init__(self, files: OpenFiles, plan: "Callable[[_Entry | None], None]") -> None:
        self.files = files
        self.fetches: Sequence[Fetch] = ()
        # It holds this entry weakly, so that dropping the entry cancels all its work at once.
        own = weakref.ref(self)
        self.planning = Job(lambda: plan(own()))


class ReadAhead:
    """Serves one pass, whose threads share it. Dropping it cancels what has not been fetched.

    Attributes:
        is_on: whether the source is remote. Otherwise this does nothing.
    """

    def __init__(self, fetches_of: Callable[[Want], Sequence[Fetch]], is_on: bool = True) -> None:
        self._fetches_of, self.is_on = fetches_of, is_on
        self._process, self._lock = os.getpid(), threading.Lock()
        self._waiting: collections.deque[Want] = collections.deque()
        self._entries: dict[Want, _Entry] = {}
        self._taken: set[Want] = set()
        self._files: dict[int, OpenFiles] = {}
        self._depth = _FIRST_DEPTH

    def expect(self, wants: Iterable[Want]) -> None:
        """Say what is read from now on, in order. Those that have been read may be among them."""
        if self._process != os.getpid():  # What a forked child inherits has lost its threads.
            ReadAhead.__init__(self, self._fetches_of)
        listed = dict.fromkeys(wants)
        with self._lock:
            self._taken.intersection_update(listed)
            self._files = {
                epoch: self._files.get(epoch) or OpenFiles() for epoch in {w.epoch for w in listed}
            }
            before, self._entries = self._entries, {}
            self._waiting = collections.deque(want for want in listed if want not in self._taken)
            self._fill(before)

    def in_order(self, count: int) -> Iterator[int]:
        """Yield the numbers of all fragments, and expect those that follow each."""
        for index in range(count):
            if self.is_on:
                coming = range(max(index - _BEHIND, 0), min(index + MOST_DEPTH, count))
                self.expect(map(Want, coming))
            yield index

    def reading(
        self, *fragments: int, epoch: int | None = None
    ) -> contextlib.AbstractContextManager[None]:
        """Let this thread's reads inside the block use what was fetched for these fragments.

        Each counts as its next read, of this epoch or else of any.
        """
        return self._reading(fragments, epoch) if self.is_on else _NOTHING

    @contextlib.contextmanager
    def _reading(self, fragments: Sequence[int], epoch: int | None) -> Iterator[None]:
        entries = [*filter(None, (self._take(fragment, epoch) for fragment in fragments))]
        with self._lock:
            files = self._files.get(min(self._files, default=0) if epoch is None else epoch)
        files = entries[0].files if entries else files
        with files.in_use() if files else _NOTHING:
            yield

    def through(self, fragment: int, read: Callable[[], Iterable[Item]]) -> Iterator[Item]:
        """Yield what `read` does, as inside `reading`. What the consumer opens is its own."""
        entry = self._take(fragment, None) if self.is_on else None
        in_use = entry.files.in_use if entry else contextlib.nullcontext
        with in_use():
            items = iter(read())
        while True:
            with in_use():
                found = list(itertools.islice(items, 1))
            if not found:
                return
            yield found.pop()

    def _take(self, fragment: int, epoch: int | None) -> _Entry | None:
        """Return what was fetched for a fragment's next read, which lasts as long as it is held."""
        with self._lock:
            coming = itertools.chain(self._entries, self._waiting)
            fitting = (w for w in coming if w.fragment == fragment and epoch in (None, w.epoch))
            if (want := next(fitting, None)) is None:
                return None
            if (entry := self._entries.pop(want, None)) is None:
                self._waiting.remove(want)
                entry = self._new_entry(want)
            self._taken.add(want)
            self._depth = min(self._depth + 2, MOST_DEPTH)
            self._fill({})
        # The read itself says what is wrong, if anything still is, and in its own words.
        with contextlib.suppress(Exception):
            entry.planning.result()
        for fetch in entry.fetches[1:]:
            fetch.start()
        return entry

    def _fill(self, before: dict[Want, _Entry]) -> None:
        while self._waiting and len(self._entries) < self._depth:
            want = self._waiting.popleft()
            self._entries[want] = before.get(want) or self._new_entry(want)
            self._entries[want].planning.start()
        self._admit()

    def _new_entry(self, want: Want) -> _Entry:
        return _Entry(self._files[want.epoch], functools.partial(_plan, weakref.ref(self), want))

    def _admit(self) -> None:
        """Start the nearest fragments' requests, as far as the budget goes."""
        entries = self._entries.values()
        held = {fetch for entry in entries for fetch in entry.fetches if fetch.is_started}
        room = AHEAD_BYTES - sum(fetch.size for fetch in held)
        for fetch in (each for entry in entries for each in entry.fetches if not each.is_started):
            if (room := room - fetch.size) < 0:
                return
            fetch.start()


def _plan(owner: "weakref.ref[ReadAhead]", want: Want, entry: _Entry | None) -> None:
    if entry is not None and (ahead := owner()) is not None:
        with entry.files.in_use():
            entry.fetches = ahead._fetches_of(want)
        with ahead._lock:
            ahead._admit()
