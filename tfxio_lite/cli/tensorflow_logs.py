"""Keep TensorFlow's start-up notes from burying a command's own messages.

While it is being imported, its C++ code writes to standard error whatever `TF_CPP_MIN_LOG_LEVEL`
says. A command cannot know beforehand whether it will need TensorFlow, so the import is hooked.
"""

import contextlib
import importlib.machinery
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_LEVEL_VARIABLE = "TF_CPP_MIN_LOG_LEVEL"
_NOTE = re.compile(
    rb"(?m)(^WARNING: All log messages before absl|[IWE]\d{4} [\d:.]+ +\d+ \S+\]).*\n"
)
_STDERR = 2


@contextlib.contextmanager
def quiet_tensorflow() -> Iterator[None]:
    """Hide all but fatal logs, unless the user has asked for all of them."""
    finder = _Finder()
    if os.environ.setdefault(_LEVEL_VARIABLE, "3") != "0":
        sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(finder)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "tensorflow":
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec is not None and spec.loader is not None:
            spec.loader.exec_module = _without_notes()(spec.loader.exec_module)
        return spec


@contextlib.contextmanager
def _without_notes() -> Iterator[None]:
    """Hold back what is written to standard error, and then pass on all that is not a note."""
    with tempfile.TemporaryFile() as held, open(os.dup(_STDERR), "wb") as original:
        os.dup2(held.fileno(), _STDERR)
        try:
            yield
        finally:
            os.dup2(original.fileno(), _STDERR)
            held.seek(0)
            original.write(_NOTE.sub(b"", held.read()))
