"""A rewrite holds a few row groups, however large the shard is."""

import sys

import numpy as np
import pytest

import tfxio_lite as tl
from tests.faults.test_crashes import run_python

# ru_maxrss would begin at the size of the process that runs the tests.
PEAK_MEMORY = """
import os, re, sys
from pathlib import Path

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # More cores read further ahead.
import pyarrow.compute as pc
import tfxio_lite as tl

path = sys.argv[1]
assert tl.compact(path, bytes_per_shard=1 << 40).shards == 1
assert tl.add_columns(path, lambda batch: {"first": batch["x"][:, 0]}).shards == 1
assert tl.delete_rows(path, pc.field("id") == 1, purge=True)
print(re.search(r"VmHWM:\\s*([0-9]+)", Path("/proc/self/status").read_text())[1])
"""


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc")
def test_memory_does_not_grow_with_the_dataset(tmp_path):
    batch = {"id": np.arange(2048), "x": np.random.default_rng(0).random((2048, 512))}  # 8 MiB

    def peak_kib(batches):
        tl.write_batches(path := tmp_path / str(batches), [batch] * batches, rows_per_shard=8192)
        return int(run_python("-c", PEAK_MEMORY, path))

    peak_kib(5)  # It may have to compile the kernels, which takes memory too.
    small, large = peak_kib(16), peak_kib(80)
    assert large - small < 128 << 10  # A quarter of the 512 MiB that were added.
