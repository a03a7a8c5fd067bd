"""The package stays plain to read."""

import collections
import re
from pathlib import Path

import tfxio_lite

MODULES = sorted(Path(tfxio_lite.__file__).parent.rglob("*.py*"))
SOURCES = [path for path in MODULES if path.suffix in (".py", ".pyi")]


def test_no_folder_holds_more_than_16_files():
    counts = collections.Counter(path.parent for path in SOURCES)
    assert counts
    assert {folder: count for folder, count in counts.items() if count > 16} == {}


def test_any_appears_under_500_times():
    count = sum(len(re.findall(r"\bAny\b", path.read_text(encoding="utf-8"))) for path in SOURCES)
    assert count < 500, "Name a real type, or one from tfxio_lite/typing.py."
