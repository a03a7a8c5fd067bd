"""What gets installed: dependencies, pins, extras and the built package."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
PIN_LINES = [
    line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")
]


def requirements(*extras):
    lines = [*PROJECT["dependencies"], *(line for extra in extras for line in EXTRAS[extra])]
    return [Requirement(line) for line in lines if not line.startswith(PROJECT["name"])]


def test_pins_are_plain_versions():
    plain = r"[\w.-]+==[\w.]+(; python_version [<>=]+ \"[\d.]+\")?"
    assert [line for line in PIN_LINES if not re.fullmatch(plain, line)] == []


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13"])
def test_every_dependency_is_pinned_within_its_range(python):
    pins = {
        canonicalize_name(pin.name): str(pin.specifier).removeprefix("==")
        for pin in map(Requirement, PIN_LINES)
        if pin.marker is None or pin.marker.evaluate({"python_version": python})
    }
    for wanted in requirements(*EXTRAS):
        assert canonicalize_name(wanted.name) in pins
        assert pins[canonicalize_name(wanted.name)] in wanted.specifier


def nodes_that_run(node):
    """As `ast.walk`, without what only a type checker reads."""
    yield node
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) in (
        "TYPE_CHECKING",
        "typing.TYPE_CHECKING",
    )
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from nodes_that_run(child)


# These files are reached only by a program that already has the package.
REACHED_WITH = {
    "for_transform.py": "tfx_bsl",
    "transformed.py": "tensorflow_transform",
    "shown_frame.py": "pandas",
}


def packages_needed_by(path):
    """What a file imports, less what it first asks the user to install (pandas, for a frame)."""
    imported, asked_for = set(), set()
    for node in nodes_that_run(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            imported.update(alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            imported.add(node.module.split(".")[0])
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "import_optional":
            asked_for.add(getattr(node.args[0], "value", None))
    return imported - asked_for - {REACHED_WITH.get(path.name)}


def test_every_imported_package_is_declared():
    imported = set().union(*map(packages_needed_by, ROOT.glob("tfxio_lite/**/*.py")))
    declared = {canonicalize_name(r.name) for r in requirements(*users_extras(), "frameworks")}
    distributions = {"PIL": "pillow", "google": "protobuf", "yaml": "pyyaml"}
    outside = imported - sys.stdlib_module_names - {"tfxio_lite"}
    assert {
        canonicalize_name(distributions.get(name, name)) for name in outside
    } - declared == set()


def users_extras():
    return Requirement(EXTRAS["all"][0]).extras


# For each extra: the modules that it brings, and a first use of it.
FIRST_USES = {
    "audio": (["soundfile", "soxr"], ["tl.open_dataset({'x': [b'']}, decode={'x': 'audio'})[0]"]),
    "beam": (["apache_beam"], ["source.BeamSource()", "tl.beam.WriteDataset('out')"]),
    "delta": (["deltalake"], ["os.makedirs('t/_delta_log') or tl.open_dataset('t')"]),
    "sql": (["duckdb", "sqlglot"], ["tl.RecordBatchSQLSliceQuery(sql, source.ArrowSchema())"]),
    "image": (["PIL"], ["tl.datasets.features.Image().encode_example(np.zeros((2, 2, 3), 'u1'))"]),
}


@pytest.mark.parametrize("extra", sorted(users_extras()))
def test_a_missing_extra_names_its_install_command(extra, tmp_path):
    modules, uses = FIRST_USES[extra]
    script = f"""
import os, sys
sys.modules.update(dict.fromkeys({modules}))  # Importing these now fails, installed or not.
import numpy as np, tfxio_lite as tl
tl.write_examples("rows", [{{"x": [1]}}])
source = tl.open_dataset("rows")
sql = "SELECT STRUCT(x) FROM example.x"
for use in {uses}:
    try:
        eval(use)
    except ImportError as error:
        print(isinstance(error, tl.Error), error)
"""
    lines = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert re.fullmatch(rf"(True .*pip install 'tfxio-lite\[{extra}\]'\n){{{len(uses)}}}", lines)


@pytest.mark.slow
@pytest.mark.promise
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_copy(origin, tmp_path):
    pytest.importorskip("hatchling", reason="builds the package without a download")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    if origin == "wheel":
        subprocess.run([*pip, "wheel", *offline, "--wheel-dir", tmp_path, ROOT], check=True)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    site = tmp_path / "site"
    subprocess.run([*pip, "install", *offline, "--target", site, package], check=True)
    (installed,) = metadata.distributions(path=[str(site)])
    tops = {path.parts[0] for path in installed.files if path.suffix == ".py"}
    assert tops == {"tfxio_lite"}
    assert (site / "tfxio_lite" / "py.typed").exists()

    def output_of(*command):
        environment = {**os.environ, "PYTHONPATH": str(site)}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert str(site) in output_of(sys.executable, "-c", "import tfxio_lite; print(tfxio_lite)")
    assert "came back equal" in output_of(site / "bin" / "tfxio-lite", "demo", "--examples", "2000")
