"""Decoded rows that several threads need, made once.

Each item is wanted until some position. A reader that moves on drops what it has passed, and one
that jumps about drops the items with the lowest positions when they take too much room.
"""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Generic, TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")


class Cache(Generic[Key, Item]):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._items: dict[Key, Future[Item]] = {}
        self._needed_until: dict[Key, int] = {}

    def __contains__(self, key: Key) -> bool:
        return key in self._items

    def get(self, needed_until: Mapping[Key, int], load: Callable[[Key], Item]) -> list[Item]:
        """Return each key's item, and keep it until the stream reaches the key's position.

        Threads that want the same items share the work: each loads what nobody has started.
        """
        return [future.result() for future in self.start(needed_until, load)]

    def start(
        self, needed_until: Mapping[Key, int], load: Callable[[Key], Item]
    ) -> list["Future[Item]"]:
        """Load what nobody has started. What fails is tried again when it is next needed."""
        futures = []
        for key, position in needed_until.items():
            with self._lock:
                is_new = key not in self._items
                future = self._items.setdefault(key, Future())
                self._needed_until[key] = max(position, self._needed_until.get(key, position))
            futures.append(future)
            if is_new:
                try:
                    future.set_result(load(key))
                except BaseException as error:  # Other threads must not wait for ever.
                    future.set_exception(error)
                    self._forget(key, future)
                    if not isinstance(error, Exception):  # Ctrl-C cannot wait until it is needed.
                        raise
        return futures

    def _forget(self, key: Key, future: "Future[Item]") -> None:
        with self._lock:
            if self._items.get(key) is future:
                del self._items[key], self._needed_until[key]

    def pass_to(self, position: int) -> None:
        with self._lock:
            for key in [key for key, until in self._needed_until.items() if until <= position]:
                del self._items[key], self._needed_until[key]

    def shrink_to(self, room: int, size_of: Callable[[Key], int], *, keep: int) -> None:
        """Drop items, lowest position first, until the rest fit or only `keep` are left."""
        with self._lock:
            keys = sorted(self._needed_until, key=self._needed_until.__getitem__)
            excess = sum(map(size_of, keys)) - room
            for key in keys[: max(len(keys) - keep, 0)]:
                if excess <= 0:
                    break
                excess -= size_of(key)
                del self._items[key], self._needed_until[key]
