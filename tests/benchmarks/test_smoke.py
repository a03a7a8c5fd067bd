"""The benchmarks run from end to end. Their figures mean nothing at this size."""

import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from benchmarks.__main__ import main
from benchmarks.jobs.growth_cases import CASES
from benchmarks.plan import JOB_NAMES

pytest.importorskip("tfx_bsl", reason="the benchmarks need the `peers` extra")
pytest.importorskip("lance", reason="the benchmarks need the `peers` extra")
publish = pytest.importorskip("benchmarks.publish", reason="the chart needs matplotlib")

TINY = ["--scale", "0.0005", "--repeats", "1", "--batch-sizes", "1024"]


def test_results_are_printed_saved_and_published(tmp_path, capsys):
    jobs = [
        "adapt",
        "convert",
        "read",
        "shuffle",
        "decode",
        "load",
        "load-shuffled",
        "views",
        "take",
        "take-one",
        "decode-no-schema",
        "images",
    ]
    assert main([*TINY, "--jobs", *jobs, "--workloads", "text", "--cache", str(tmp_path)]) == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert {row["job"] for row in results["comparisons"]} == set(jobs)
    printed = capsys.readouterr().out
    assert re.search(r"\| shuffle +\| text .* 4x (met|MISSED)", printed)
    assert re.search(r"\| Hugging Face +\| 64 .* 1.5x (met|MISSED)", printed)

    page = tmp_path / "speed.md"
    page.write_text(f"# Speed\n\n{publish.BEGIN}\nstale\n{publish.END}\n\nThe method.\n")
    publish.main([str(tmp_path / "results.json"), str(page)])
    text = page.read_text()
    assert text.startswith("# Speed\n") and text.endswith("\n\nThe method.\n")
    assert re.search(r"\| shuffle +\| text", text)
    assert not re.search("target|missed", text + (tmp_path / "speed.svg").read_text(), re.I)
    assert "stale" not in text
    assert "shuffle" in ElementTree.parse(tmp_path / "speed.svg").getroot().itertext()


def test_the_maintenance_job_counts_the_shards_that_a_delete_writes(tmp_path, capsys):
    assert main([*TINY, "--jobs", "maintenance", "--cache", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"\| an append, at 10 versions .* 1.0 s (met|MISSED)", printed)
    assert re.search(r"\| deleting one row of 256, in 16 shards .* 1 met", printed)


def test_the_far_store_job_counts_requests_in_flight(tmp_path, capsys):
    options = ["--jobs", "far-store", "--workloads", "embeddings", "--cache", str(tmp_path)]
    assert main([*TINY, *options]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"\| embeddings \| shuffled .* 8 (met|MISSED) .* 300 met", printed)


@pytest.mark.parametrize("name", CASES)
def test_a_growth_case_finds_the_size_that_it_made(tmp_path, name):
    assert CASES[name].prepare(3, tmp_path)() == 3


@pytest.mark.slow
def test_every_job_runs(tmp_path):
    command = [sys.executable, "-m", "benchmarks", *TINY, "--workloads", "clicks", "--thorough"]
    subprocess.run([*command, "--cache", tmp_path], cwd=Path(__file__).parents[2], check=True)
    results = json.loads((tmp_path / "results.json").read_text())
    growth = {"growth", "growth-cases", "maintenance", "far-store"}
    assert {row["job"] for row in results["comparisons"]} == set(JOB_NAMES) - growth
    assert [row["case"] for row in results["growth_cases"]] == list(CASES)
    assert [row["large"]["rows"] / row["small"]["rows"] for row in results["growth"]] == [10] * 4
