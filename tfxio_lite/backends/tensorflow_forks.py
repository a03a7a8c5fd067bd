"""A process forked after TensorFlow has run inherits its thread pools, but not their threads.

Single ops still run in the caller's thread. Whatever uses a pool waits for ever.
"""

import os
import sys

from tfxio_lite.backends.torch_workers import this_process
from tfxio_lite.errors import UnsupportedError

_has_lost_threads = False


def has_lost_threads() -> bool:
    return _has_lost_threads


def require_threads(purpose: str) -> None:
    """Raise in a DataLoader's process that would otherwise hang."""
    if _has_lost_threads and this_process() is not None:
        raise UnsupportedError(
            f"{purpose} needs TensorFlow's threads, which this process lacks: it was forked after "
            'TensorFlow had run. Pass multiprocessing_context="spawn" to the DataLoader.'
        )


def _note_fork() -> None:
    global _has_lost_threads
    if "tensorflow" in sys.modules:
        # No public name tells whether the pools exist. Without these, assume that they do.
        try:
            context = sys.modules["tensorflow.python.eager.context"].context_safe()
            _has_lost_threads = context is not None and context._initialized
        except (KeyError, AttributeError):
            _has_lost_threads = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
