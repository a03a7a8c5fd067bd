"""What all kernels share: when they are used, their checks, and their life in many processes."""

import functools
import importlib
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import google_crc32c
import numpy as np
import pytest

import tfxio_lite
from tests.kernels import samples
from tfxio_lite.kernels import compiling, declaring
from tfxio_lite.kernels.declaring import kernel, kernel_mode, worth_compiling
from tfxio_lite.kernels.tfrecord import checksum_records, masked

DATA = np.frombuffer(bytes(range(200, 216)), np.uint8)


def test_kernels_are_used_once_a_process_has_met_enough_bytes(monkeypatch):
    monkeypatch.setattr(declaring, "_bytes_seen", 0)
    with kernel_mode("auto"):
        assert [worth_compiling(size) for size in (3 << 20, 1, 3 << 20, 1)] == [0, 0, 1, 1]


@pytest.mark.parametrize("mode", ["always", "checked"])
def test_operations_work_at_any_alignment(mode):
    out = np.zeros(16, np.uint8)
    with kernel_mode(mode):
        assert samples.operate(DATA, 2, out) == (202, 1, 36)
    assert out.tolist() == [0, *range(202, 210), *range(202, 206), *range(202, 205)]


def test_the_checked_mode_finds_what_lies_outside_an_array():
    with kernel_mode("checked"):
        for place, room in [(9, 16), (-1, 16), (0, 15)]:
            with pytest.raises(IndexError):
                samples.operate(DATA, place, np.zeros(room, np.uint8))
        with pytest.raises(IndexError):
            samples.pick(np.arange(4), 4)


def test_a_kernel_has_one_signature():
    for values in (np.arange(4.0), np.arange(8)[::2]):
        with pytest.raises(TypeError):
            samples.pick(values, 0)
    with pytest.raises(TypeError, match="needs a kernel's type"):
        kernel(lambda untyped: 0)(1)


def test_a_kernel_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(samples.pick)) is samples.pick


def test_the_cache_serves_until_a_step_or_a_constant_of_another_file_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    linked, link = [], compiling._link
    monkeypatch.setattr(compiling, "_link", lambda *given: (linked.append(given), link(*given)))
    head = "from tfxio_lite.kernels.declaring import kernel, step\n"
    (tmp_path / "outer.py").write_text(
        f"{head}from inner import inner\n@kernel\ndef outer(x: int): return inner(x)"
    )

    def result_and_whether_compiled(constant, operator):
        body = f"N = {constant}\n@step\ndef inner(x: int): return x {operator} N"
        (tmp_path / "inner.py").write_text(head + body)
        importlib.invalidate_caches()
        linked.clear()
        try:
            return importlib.import_module("outer").outer(10), bool(linked)
        finally:
            del sys.modules["outer"], sys.modules["inner"]

    assert result_and_whether_compiled(2, "+") == (12, True)
    assert result_and_whether_compiled(2, "+") == (12, False)
    assert result_and_whether_compiled(2, "*") == (20, True)
    assert result_and_whether_compiled(3, "*") == (30, True)


def checksum(data):
    """By a kernel that is compiled or loaded anew."""
    found = np.zeros(1, np.uint32)
    assert kernel(checksum_records.function)(data, np.array([len(data)]), 0, 0, found)
    return found[0]


def drop_the_internals(monkeypatch):
    monkeypatch.delattr("tfxio_lite.kernels.numba_internals")
    monkeypatch.delitem(sys.modules, "tfxio_lite.kernels.numba_internals")
    monkeypatch.delattr("numba.core.registry.CPUDispatcher")


def drop_an_option(monkeypatch):
    internals = sys.modules["tfxio_lite.kernels.numba_internals"]
    asking_for_more = functools.partial(internals.lean_dispatcher, _gone=True)
    monkeypatch.setattr(internals, "lean_dispatcher", asking_for_more)


LATER_NUMBAS = {
    "import": drop_the_internals,
    "saving": lambda patch: patch.delattr("numba.core.compiler.CompileResult._reduce"),
    "loading": lambda patch: patch.delattr("numba.core.compiler.CompileResult._rebuild"),
    "processor": lambda patch: patch.delattr("numba.core.codegen.CPUCodegen.magic_tuple"),
    "option": drop_an_option,
}


@pytest.mark.parametrize("lost", LATER_NUMBAS)
def test_a_numba_without_a_private_name_gives_the_same_results(lost, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    compiling._warn_once.cache_clear()
    importlib.import_module("tfxio_lite.kernels.numba_internals")
    if lost == "loading":
        checksum(DATA)
    assert not caplog.records
    LATER_NUMBAS[lost](monkeypatch)
    assert checksum(DATA) == masked(google_crc32c.value(DATA.tobytes()))
    (warning,) = caplog.messages
    assert "install an older Numba" in warning


def test_code_that_numbas_environment_changed_is_kept_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    for checks in (None, 1):
        monkeypatch.setattr("numba.config.BOUNDSCHECK", checks)
        assert kernel(samples.pick.function)(np.arange(3), 2) == 2
    assert len(list(tmp_path.glob("tfxio_lite/*"))) == 2


MANY_WAYS = """
import multiprocessing, sys, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from samples import pick

def check():
    assert pick(np.arange(5, 9), 2) == 7

if __name__ == "__main__":
    with ThreadPoolExecutor(3) as threads:
        calls = [threads.submit(check) for _ in range(3)]
        while "numba" not in sys.modules and not calls[0].done():  # Fork while they compile.
            threading.Event().wait(0.001)
        child = multiprocessing.get_context("fork").Process(target=check)
        child.start()
        child.join()
    for call in calls:
        call.result()
    assert child.exitcode == 0
    for method in sys.argv[1:]:
        child = multiprocessing.get_context(method).Process(target=check)
        child.start()
        child.join()
        assert child.exitcode == 0
"""


def test_processes_start_at_once_from_a_read_only_install_with_no_home(tmp_path):
    installed = tmp_path / "tfxio_lite" / "kernels"
    source = Path(tfxio_lite.__file__).parent / "kernels"
    shutil.copytree(source, installed, ignore=shutil.ignore_patterns("__pycache__"))
    (installed.parent / "__init__.py").touch()
    (installed / "__pycache__").touch()  # Unlike a folder's mode, this stops root too.
    shutil.copy(samples.__file__, tmp_path)
    (tmp_path / "main.py").write_text(MANY_WAYS)
    unset = ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment.update(HOME=str(tmp_path / "absent"), TMPDIR=str(tmp_path))
    commands = [[sys.executable, tmp_path / "main.py", *more] for more in ([], ["spawn"])]
    processes = [subprocess.Popen(command, env=environment) for command in commands]
    assert [process.wait() for process in processes] == [0, 0]
    (kept,) = tmp_path.glob("tfxio_lite-kernels-*/*")
    assert kept.name.startswith("samples.pick-")
    assert not (tmp_path / "absent").exists()


def test_checksums_are_right_on_a_processor_with_no_instruction_for_them(tmp_path):
    program = """
import google_crc32c, numpy as np
from tfxio_lite.kernels.tfrecord import checksum_records, masked
data, found = bytes(range(100)), np.zeros(1, np.uint32)
assert checksum_records(np.frombuffer(data, np.uint8), np.array([100]), 0, 0, found)
assert found[0] == masked(google_crc32c.value(data))
"""
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=os.environ | generic, check=True)
