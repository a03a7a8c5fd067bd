"""Test both ends of the dependency ranges in pyproject.toml, each in an environment of its own.

The package is installed without extras first, and the extras are added stage by stage. Beam comes
last because it narrows the ranges of pyarrow and Pillow, whose own ends would go untested.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
UV = Path(sys.executable).with_name("uv")
TEST_TOOLS = ["hypothesis", "jsonschema", "pytest", "pytest-timeout", "pytest-xdist"]

# TensorFlow admits any later Keras, but recent ones need NumPy 2 without saying so.
OLDEST_INDIRECT = ["keras==3.9.0"]

# The extras that each stage adds, and what it then runs under tests/: the code that leans on how a
# dependency behaves. The rest, such as the manual, the command line and injected faults, runs once,
# on the pinned versions.
STAGES = [
    (
        [],
        "kernels arrow backends conversion coders storage formats writing "
        "loader/test_frameworks.py loader/test_order.py loader/test_tf_dataset.py "
        "loader/test_exit.py cli/test_demo.py test_packaging.py",
    ),
    (
        ["audio", "delta", "image", "sql"],
        "features expressions analysis datasets compatibility/test_stored.py "
        "prepared/media prepared/test_delta.py prepared/test_hugging_face_cards.py",
    ),
    (["beam"], "beam tfxio views"),
]


def requirements(extras: list[str]) -> list[str]:
    optional = PROJECT["optional-dependencies"]
    return [*PROJECT["dependencies"], *(line for extra in extras for line in optional[extra])]


def at_lower_bound(requirement: str) -> str:
    bound = re.fullmatch(r"([\w.-]+)>=([\d.]+)(,.*)?", requirement)
    if not bound:
        sys.exit(f"Give {requirement!r} a lower bound in pyproject.toml, as name>=version.")
    return f"{bound[1]}=={bound[2]}"


def passes(end: str, folder: str) -> bool:
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    python = str(Path(folder, "bin", "python"))
    install = [UV, "pip", "install", "--quiet", "--python", python]
    codes = []
    for extras, tests in STAGES:
        print(f"--- The {end} dependencies, adding the extras {extras}", flush=True)
        wanted = requirements(extras)
        pins = [*map(at_lower_bound, wanted), *OLDEST_INDIRECT] if end == "oldest" else []
        package = f".[{','.join(extras)}]" if extras else "."
        subprocess.run([*install, "--editable", package, *pins, *TEST_TOOLS], cwd=ROOT, check=True)
        print_versions(python, wanted)
        pytest = [python, "-m", "pytest", "--quiet", "--numprocesses=2", "--dist=loadfile"]
        paths = [f"tests/{test}" for test in tests.split()]
        codes.append(subprocess.call([*pytest, "-rfE", *paths], cwd=ROOT))
    return not any(codes)


def print_versions(python: str, wanted: list[str]) -> None:
    names = {re.split(r"[<>=]", line)[0] for line in wanted}
    frozen = subprocess.check_output(
        [UV, "pip", "freeze", "--quiet", "--python", python], text=True
    )
    print(*(line for line in frozen.lower().split() if line.split("==")[0] in names), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["oldest", "newest"], help="test one end, not both")
    only = parser.parse_args().only
    failed = []
    for end in [only] if only else ["oldest", "newest"]:
        if end == "oldest" and sys.version_info >= (3, 13):
            print("Skipping the oldest dependencies: they were not built for Python 3.13.")
            continue
        with tempfile.TemporaryDirectory() as folder:
            if not passes(end, folder):
                failed.append(end)
    for end in failed:
        print(f"Tests failed with the {end} dependencies.", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
