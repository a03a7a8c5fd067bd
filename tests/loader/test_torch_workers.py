import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not importlib.util.find_spec("torchdata"),
    reason="needs fork and torchdata",
)

CASES = [
    "chained_loaders_give_each_row_once",
    "a_wrapper_must_say_who_divides_the_work",
    "moves_reach_the_next_loop_alone",
    "a_state_is_refused_while_processes_read",
    "a_stateful_dataloader_resumes_anywhere",
    "ranks_that_share_a_loader_do_not_move_each_other",
    "a_function_runs_once_for_each_row",
    "a_fork_after_tensorflow_does_not_hang",
]


def test_forked_processes(tmp_path):
    command = [sys.executable, "-m", "tests.loader.forked_cases", tmp_path, *CASES]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=280)
    failures = json.loads((tmp_path / "failures.json").read_text())
    assert list(failures) == CASES
    assert not any(failures.values()), "\n".join(filter(None, failures.values()))
