import ast
from pathlib import Path

import pytest

NOTEBOOK = Path(__file__).resolve().parents[2] / "converters" / "quick_start.ipynb"


def results(notebook):
    """Return what each code cell shows as its value."""
    return [
        output["data"]
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        if output["output_type"] == "execute_result"
    ]


def test_the_notebook_runs_and_shows_what_is_stored(tmp_path, monkeypatch):
    nbclient = pytest.importorskip("nbclient", reason="nbclient is not installed")
    nbformat = pytest.importorskip("nbformat", reason="nbformat is not installed")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(NOTEBOOK, 4)
    stored = results(notebook)
    nbclient.NotebookClient(notebook, timeout=250).execute(cwd=tmp_path)
    shown = results(notebook)
    assert len(shown) == len(stored) and shown[:2] == stored[:2]
    assert any("<table" in data.get("text/html", "") for data in shown)
    assert ast.literal_eval(shown[-1]["text/plain"])[-1] > 0.85
