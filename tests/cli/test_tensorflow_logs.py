import importlib
import sys

import pytest

from tfxio_lite.cli.tensorflow_logs import quiet_tensorflow

NOTES = (
    "WARNING: All log messages before absl::InitializeLog() is called are written to STDERR\n"
    "I0000 00:00:1798210342.569750   29201 cudart_stub.cc:31] Could not find cuda drivers\n"
)


@pytest.mark.parametrize(("level", "shown"), [("3", ""), ("0", NOTES)])
def test_only_the_notes_of_an_import_are_dropped(tmp_path, monkeypatch, capfd, level, shown):
    written = f"{NOTES}something else\n".encode()
    (tmp_path / "tensorflow.py").write_text(f"import os\nos.write(2, {written!r})\n1 / 0\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "tensorflow", raising=False)
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", level)
    finders = list(sys.meta_path)
    with quiet_tensorflow(), pytest.raises(ZeroDivisionError):
        importlib.import_module("tensorflow")
    assert capfd.readouterr().err == f"{shown}something else\n"
    assert sys.meta_path == finders
