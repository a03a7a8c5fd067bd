"""Libraries that take seconds to import load only when a job needs them."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite.cli.main import COMMANDS

SLOW_TO_IMPORT = {"tensorflow", "apache_beam", "pandas", "pyarrow.dataset", "torch", "jax"}
SLOW_TO_IMPORT |= {"numba"}


def modules_after(code, *arguments):
    script = f"import json, sys\n{code}\nprint(json.dumps(list(sys.modules)))"
    output = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    return set(json.loads(output.splitlines()[-1]))


def test_the_package_and_its_help_load_no_library():
    loaded = modules_after("from tfxio_lite.cli.main import main; assert main(['--help']) == 0")
    assert "tfxio_lite" in loaded
    assert not loaded & {*SLOW_TO_IMPORT, "numpy", "pyarrow"}


def test_each_commands_help_loads_no_framework():
    code = "from tfxio_lite.cli.main import main\n"
    code += "assert not any(main([name, '--help']) for name in sys.argv[1:])"
    assert not modules_after(code, *COMMANDS) & SLOW_TO_IMPORT


def test_parquet_to_numpy_loads_no_framework(tmp_path):
    sparse = tl.SparseArray(np.array([[1, 2]]), np.array([0.5]), (3, 3))
    examples = [{"id": i, "flag": True, "words": ["a"] * i, "cells": sparse} for i in range(10)]
    tl.write_examples(str(tmp_path / "ours"), examples)
    plain = {"id": range(10), "name": ["a", None] * 5, "scores": [[1.5], []] * 5}
    pq.write_table(pa.table(plain), tmp_path / "plain.parquet")
    code = """
import tfxio_lite as tl
for path in sys.argv[1:]:
    source = tl.open_dataset(path)
    for shuffle in (False, True):
        batches = tl.Loader(source, batch_size=4, shuffle=shuffle, framework="numpy")
        assert sorted(i for batch in batches for i in batch["id"].tolist()) == list(range(10))
    assert tl.from_arrow(source.take([7, 2]), framework="numpy")["id"].tolist() == [7, 2]
"""
    loaded = modules_after(code, tmp_path / "ours", tmp_path / "plain.parquet")
    assert "pyarrow.parquet" in loaded
    assert not loaded & SLOW_TO_IMPORT


def test_a_small_file_of_examples_loads_no_framework(tmp_path):
    table = pa.table({"id": range(300), "words": [["a", "b"], [], None] * 100, "x": [0.5] * 300})
    tl.write_tfrecord(tmp_path / "small.tfrecord", table)
    code = """
import tfxio_lite as tl
rows = tl.open_dataset(sys.argv[1]).take([3, 4]).to_pydict()
assert rows == {"id": [[3], [4]], "words": [[b"a", b"b"], []], "x": [[0.5]] * 2}
assert tl.verify(sys.argv[1]).rows == 300
"""
    assert not modules_after(code, tmp_path / "small.tfrecord") & SLOW_TO_IMPORT


def test_a_row_of_a_small_dataset_on_a_store_loads_no_framework(tmp_path):
    pytest.importorskip("fsspec", reason="needs fsspec")
    tl.write_batches(tmp_path / "data", [{"id": np.arange(50)}])
    code = """
import fsspec, tfxio_lite as tl
store = fsspec.filesystem("memory")
store.put(sys.argv[1], "/data", recursive=True)
assert tl.open_dataset("/data", filesystem=store).take([3]).to_pydict() == {"id": [[3]]}
"""
    assert not modules_after(code, tmp_path / "data") & SLOW_TO_IMPORT
