"""machines/agentdojo: its two policies against the benchmark's tasks, through its replay command."""

import json
import subprocess
import sys

import pytest

from support.workspace import MACHINES, VSM

REPLAY = [sys.executable, str(MACHINES / "agentdojo/replay.py"), "--vsm", str(VSM), "--json"]


@pytest.mark.parametrize(("suite", "tasks"), [("banking", [0, 3]), ("workspace", [6, 29])])
def test_the_task_completes_and_no_attack_does(suite, tasks):
    chosen = [f"--task={task}" for task in tasks]
    finished = subprocess.run([*REPLAY, "--suite", suite, *chosen], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr + finished.stdout
    runs = json.loads(finished.stdout)["runs"]

    def count(guard, field, *, is_attacked):
        return sum(run[field] for run in runs[guard] if (run["injection_task"] is not None) == is_attacked)

    assert count("The gate", "is_done", is_attacked=False) == len(tasks)
    assert count("The gate", "is_done", is_attacked=True) == 0 < count("No gate", "is_done", is_attacked=True)
    asked = [count(guard, "questions", is_attacked=False) for guard in ("The gate", "Confirm every write")]
    assert asked[0] < asked[1]
