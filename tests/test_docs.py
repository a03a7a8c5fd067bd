"""The README, the manual and the docstrings are true: their code runs and their links lead on."""

import doctest
import importlib.util
import pkgutil
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest

import tfxio_lite

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
MODULES = [module.name for module in pkgutil.walk_packages(tfxio_lite.__path__, "tfxio_lite.")]
# What `make test` does not install, and what only an extra brings.
OPTIONAL = [
    *("simplejpeg", "soundfile", "soxr"),
    *("torch", "jax", "tfx_bsl", "tensorflow_datasets", "datasets", "deltalake"),
    *("apache_beam", "duckdb", "sqlglot", "PIL", "pandas", "polars", "dask", "fsspec", "s3fs"),
]
FENCE = re.compile(r"^( *)```([^\n`]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def page_name(page):
    return page.relative_to(ROOT).as_posix()


each_page = pytest.mark.parametrize("page", PAGES, ids=page_name)


def code_of(text, kind):
    """Return the blocks of one kind as a program whose lines have the page's line numbers."""
    lines = []
    for fence in FENCE.finditer(text):
        if fence[2].split() == kind.split():
            lines += [""] * (text.count("\n", 0, fence.start(3)) - len(lines))
            lines += [line.removeprefix(fence[1]) for line in fence[3].splitlines()]
    return "\n".join(lines)


def run_page(page, folder):
    """Run a page as a user's script: in its own process, as `__main__`, in an empty folder."""
    script, empty = folder / f"{page.stem}_page.py", folder / "empty"
    script.write_text(code_of(page.read_text(), "python"))
    empty.mkdir()
    result = subprocess.run([sys.executable, script], cwd=empty, capture_output=True, text=True)
    if result.returncode:
        skip_if_optional_is_missing(result.stderr)
        pytest.fail(f"{page.name}, whose lines these are:\n{result.stderr[-4000:]}", pytrace=False)


def skip_if_optional_is_missing(traceback):
    for package in re.findall(r"No module named '(\w+)'", traceback):
        if package in OPTIONAL and importlib.util.find_spec(package) is None:
            pytest.skip(f"needs {package}")


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "code", FENCE.sub("", page.read_text()))
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)[^)]*\)", prose):
        if re.match(r"[a-z]+:", link):
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        has_sections = anchor and target.suffix == ".md"
        if not target.exists() or (has_sections and anchor not in anchors_of(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize(
    "page", [page for page in PAGES if code_of(page.read_text(), "python")], ids=page_name
)
def test_a_pages_code_runs(page, tmp_path):
    run_page(page, tmp_path)


@each_page
def test_code_that_cannot_run_here_compiles(page):
    text = page.read_text()
    kinds = {fence[2].strip() for fence in FENCE.finditer(text) if fence[2].startswith("py")}
    assert kinds <= {"python", "python no-run"}, "a block of another kind would go untested"
    compile(code_of(text, "python no-run"), str(page), "exec")


@each_page
def test_relative_links_lead_somewhere(page):
    assert broken_links(page) == []


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        skip_if_optional_is_missing(f"{error} {error.__cause__}")
        raise
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    report = []
    for example in doctest.DocTestFinder().find(module):
        runner.run(example, out=report.append)
    if runner.failures:
        skip_if_optional_is_missing("".join(report))
        pytest.fail("".join(report), pytrace=False)


def test_blocks_share_a_namespace_and_a_failure_names_its_line(tmp_path):
    page = tmp_path / "page.md"
    blocks = [
        "```python\nx = 0\n```",
        "```python no-run\nx = 1\n```",
        "  ```python\n  1 / x\n  ```",
    ]
    page.write_text("\n".join(blocks))
    with pytest.raises(pytest.fail.Exception, match=r"(?s)line 8.*ZeroDivisionError"):
        run_page(page, tmp_path)


def test_broken_links_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `b`\n[1](#a-b) [2](page.md#c) ![3](gone.svg) `f[0](x)` [4](https://x.test)"
    )
    assert broken_links(page) == ["page.md#c", "gone.svg"]
