"""The parsed footers of the files that were read last."""

import collections
import os
import threading
import weakref
from collections.abc import Callable
from typing import NamedTuple

from tfxio_lite.formats.columnar_files import FileReader
from tfxio_lite.storage.filesystems.fetching.files import KEPT_FILES

# A store's footers cost a request each, so more of those are kept.
_KEPT_LOCAL_FOOTERS = 64


class FileState(NamedTuple):
    """A file by its place in a source, and what tells it from one that replaced it."""

    place: int
    size: int
    modified: int | str | None


class FooterCache:
    """Threads may share it. A pickled copy starts empty."""

    def __init__(self) -> None:
        self._readers: collections.OrderedDict[FileState, FileReader] = collections.OrderedDict()
        self._lock = threading.Lock()
        self._loading: weakref.WeakValueDictionary[tuple[int, int], threading.Lock]
        self._loading = weakref.WeakValueDictionary()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return FooterCache, ()

    def get(self, file: FileState, load: Callable[[], FileReader], is_local: bool) -> FileReader:
        with self._lock:
            if (reader := self._readers.get(file)) is not None:
                self._readers.move_to_end(file)
                return reader
            # By process, because a forked child would wait for ever on a thread of its parent.
            loading = self._loading.setdefault((os.getpid(), file.place), threading.Lock())
        with loading:  # Threads that want one footer fetch it once.
            if (reader := self._readers.get(file)) is None:
                reader = load()
            with self._lock:
                self._readers[file] = reader
                if len(self._readers) > (_KEPT_LOCAL_FOOTERS if is_local else KEPT_FILES):
                    self._readers.popitem(last=False)
        return reader
