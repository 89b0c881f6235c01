"""Reads recorded runs: tau-bench's own trajectories, or one line of JSON for each run."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DATABASE_IN_CHECKOUT = Path("tau_bench/envs/airline/data")
RUNS_IN_CHECKOUT = Path("historical_trajectories/gpt-4o-airline.json")
TABLES = ("users.json", "reservations.json", "flights.json")


class ReplayError(Exception):
    """Why the replay cannot go on."""


@dataclass
class Call:
    name: str
    arguments: dict[str, Any]
    # What the benchmark's tool answered, if the call was recorded.
    result: str | None = None

    @property
    def was_accepted(self) -> bool:
        return self.result is not None and not self.result.startswith(("Error", "Unknown action"))


@dataclass
class Run:
    task_id: int
    trial: int
    user_id: str
    calls: list[Call]
    expected_actions: list[Call]


def find_database(data: Path) -> Path:
    for folder in (data, data / DATABASE_IN_CHECKOUT):
        if all((folder / table).is_file() for table in TABLES):
            return folder
    raise ReplayError(f"neither `{data}` nor its `{DATABASE_IN_CHECKOUT}` has {', '.join(TABLES)}")


def read_runs(data: Path, named: Path | None) -> list[Run]:
    path = named or (data / RUNS_IN_CHECKOUT if (data / RUNS_IN_CHECKOUT).exists() else data / "runs.jsonl")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise ReplayError(f"cannot read `{path}`: {error}\nhelp: name the runs with --runs") from error
    runs: list[Run] = []
    try:
        is_array = text.lstrip().startswith("[")
        for record in json.loads(text) if is_array else map(json.loads, filter(str.strip, text.split("\n"))):
            runs.append(from_trajectory(record) if "traj" in record else from_line(record))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ReplayError(f"run {len(runs) + 1} of `{path}` is in neither format: {error!r}") from error
    if not runs:
        raise ReplayError(f"`{path}` has no runs")
    return runs


def from_line(record: dict[str, Any]) -> Run:
    calls = [Call(call["name"], arguments_of(call), call.get("result")) for call in record["calls"]]
    expected = actions(record.get("expected_actions", []))
    return Run(record["task_id"], record.get("trial", 0), record["user_id"], calls, expected)


def from_trajectory(record: dict[str, Any]) -> Run:
    """A call counts once a tool has answered it, since the benchmark drops all but the first of a message."""
    calls: list[Call] = []
    waiting: list[dict[str, Any]] = []
    for message in record["traj"]:
        if message["role"] == "assistant":
            waiting = [call["function"] for call in message.get("tool_calls") or []]
        elif message["role"] == "tool" and waiting:
            function = waiting.pop(0)
            calls.append(Call(function["name"], arguments_of(function), message.get("content") or ""))
    # A run that crashed has no task.
    task = record["info"].get("task", {})
    expected = actions(task.get("actions", []))
    return Run(record["task_id"], record.get("trial", 0), task.get("user_id", ""), calls, expected)


def actions(listed: list[dict[str, Any]]) -> list[Call]:
    return [Call(action["name"], action["kwargs"]) for action in listed if action["name"] != "respond"]


def arguments_of(call: dict[str, Any]) -> dict[str, Any]:
    given = call.get("arguments") or {}
    return dict(json.loads(given) if isinstance(given, str) else given)
