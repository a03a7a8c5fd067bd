"""Resident memory, as Linux reports it. Elsewhere there is no figure."""

import contextlib
import ctypes
import gc
import re
from pathlib import Path

import pyarrow as pa


def peak_bytes() -> int | None:
    # Unlike ru_maxrss, this can be reset, and is not inherited from the parent process.
    try:
        found = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    except OSError:
        return None
    return int(found[1]) * 1024 if found else None


def reset_peak() -> int | None:
    """Hand freed memory back, so that reusing it counts, and return what is still resident."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    with contextlib.suppress(AttributeError, OSError):
        ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    return peak_bytes()
