"""A local folder that behaves as a far object store does, and notes each request."""

import dataclasses
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import fsspec

WAIT_SECONDS, BYTES_PER_SECOND = 0.05, 80e6


class Request(NamedTuple):
    """`kind` is "info", "list" or "get". Opening a file takes one "info"."""

    kind: str
    path: str
    start: int = 0
    size: int = 0


def travel(request: Request) -> None:
    time.sleep(WAIT_SECONDS + request.size / BYTES_PER_SECOND)


@dataclasses.dataclass
class Link:
    """The way to one store.

    Attributes:
        carry: is called for each request, on its thread, and may wait or raise.
        seconds: how long each request took.
    """

    carry: Callable[[Request], object] = travel
    requests: list[Request] = dataclasses.field(default_factory=list)
    seconds: list[float] = dataclasses.field(default_factory=list)

    def send(self, request: Request) -> None:
        start = time.perf_counter()
        self.requests.append(request)
        self.carry(request)
        self.seconds.append(time.perf_counter() - start)

    def clear(self) -> None:
        self.requests, self.seconds = [], []

    @property
    def fetched_bytes(self) -> int:
        return sum(request.size for request in self.requests)


# By folder, so that a pickled copy of a store in this process takes the same way.
_LINKS: dict[str, Link] = {}


class FarStore(fsspec.AbstractFileSystem):
    """It can only be read."""

    protocol, cachable = "oss", False

    def __init__(self, folder: str) -> None:
        super().__init__()
        self.folder, self.link = Path(folder), _LINKS.setdefault(folder, Link())

    def _entry(self, path: str) -> dict[str, object]:
        status, is_folder = (self.folder / path).stat(), (self.folder / path).is_dir()
        kind = "directory" if is_folder else "file"
        return {"name": path, "size": status.st_size, "type": kind, "ETag": status.st_mtime_ns}

    def info(self, path: str, **_: object) -> dict[str, object]:
        self.link.send(Request("info", path))
        return self._entry(path)

    def ls(self, path: str, detail: bool = True, **_: object) -> list[dict[str, object]]:
        self.link.send(Request("list", path))
        return [self._entry(f"{path}/{name}") for name in os.listdir(self.folder / path)]

    def _open(self, path: str, mode: str = "rb", **_: object) -> BinaryIO:
        return _File(self, path, mode, cache_type="none")


class _File(fsspec.spec.AbstractBufferedFile):
    def _fetch_range(self, start: int, end: int) -> bytes:
        self.fs.link.send(Request("get", self.path, start, end - start))
        with (self.fs.folder / self.path).open("rb") as file:
            file.seek(start)
            return file.read(end - start)
