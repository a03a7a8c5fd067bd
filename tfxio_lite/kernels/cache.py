"""Keeps compiled kernels between processes, in files that no other user can have written.

    a file:  SHA-256 of (name, setting, ingredients, code) | code

So a stale, cut or renamed file is never loaded. Where nothing can be kept, each process compiles.
"""

import contextlib
import hashlib
import os
import secrets
import stat
import tempfile
from collections.abc import Iterator, Sequence

_PACKAGE = os.path.dirname(os.path.abspath(__file__))


class Entry:
    """The code of one kernel in one setting (Python, Numba, processor), made from `ingredients`."""

    def __init__(self, name: str, setting: str, ingredients: Sequence[bytes]) -> None:
        # The ingredients are not in the file's name, so that new code replaces the old.
        self._file = f"{name}-{hashlib.sha256(os.fsencode(_PACKAGE + setting)).hexdigest()[:16]}"
        self._key = b"".join(
            hashlib.sha256(p).digest() for p in (self._file.encode(), *ingredients)
        )

    def load(self) -> bytes | None:
        for path in _folders():
            with contextlib.suppress(OSError), _opened(path) as folder:
                with _opened(self._file, folder) as file, open(file, "rb", closefd=False) as stream:
                    digest, code = stream.read(32), stream.read()
                if digest == self._digest(code):
                    return code
        return None

    def save(self, code: bytes) -> None:
        for path in _folders():
            with contextlib.suppress(OSError):
                os.makedirs(path, 0o755, exist_ok=True)
                with _opened(path) as folder:
                    return self._replace(folder, self._digest(code) + code)

    def _digest(self, code: bytes) -> bytes:
        return hashlib.sha256(self._key + code).digest()

    def _replace(self, folder: int, content: bytes) -> None:
        draft = f".{secrets.token_hex(8)}"
        file = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder)
        try:
            with open(file, "wb") as stream:
                stream.write(content)
            os.replace(draft, self._file, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            os.unlink(draft, dir_fd=folder)
            raise


def _folders() -> Iterator[str]:
    """Where code may be kept, best first."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield os.path.join(chosen, "tfxio_lite")
        return
    yield os.path.join(_PACKAGE, "__pycache__", "compiled")
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if os.path.isabs(caches) and os.path.isdir(os.path.dirname(caches)):
        yield os.path.join(caches, "tfxio_lite")
    with contextlib.suppress(FileNotFoundError):
        yield os.path.join(tempfile.gettempdir(), f"tfxio_lite-kernels-{os.geteuid()}")


@contextlib.contextmanager
def _opened(path: str, folder: int | None = None) -> Iterator[int]:
    """Opens a file or folder that only this user or root can write. It is checked once open."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        status = os.fstat(descriptor)
        if status.st_uid not in (0, os.geteuid()) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise PermissionError(f"Other users can write {path}.")
        yield descriptor
    finally:
        os.close(descriptor)
