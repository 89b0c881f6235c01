"""Reads recorded runs: tau-bench's own trajectories, or one line of JSON for each run."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DATABASE_IN_CHECKOUT = Path("tau_bench/envs/airline/data")
RUNS_IN_CHECKOUT = Path("historical_trajectories/gpt-4o-airline.json")
TABLES = ("users.json", "reservations.json", "flights.json")

Record = dict[str, Any]


class ReplayError(Exception):
    """Why the replay cannot go on."""


@dataclass
class Call:
    name: str
    # None if the model wrote something that is not a JSON object.
    arguments: Record | None
    # What the benchmark's tool answered, if that was recorded.
    result: str | None = None

    @property
    def was_accepted(self) -> bool:
        return self.result is not None and not self.result.startswith(("Error", "Unknown action"))


@dataclass
class Run:
    task_id: int
    trial: int
    # A run that crashed has no task, and so no customer.
    user_id: str | None
    calls: list[Call]
    expected_actions: list[Call]


def find_database(data: Path) -> Path:
    for folder in (data, data / DATABASE_IN_CHECKOUT):
        if all((folder / table).is_file() for table in TABLES):
            for table in TABLES:
                check_table(folder / table)
            return folder
    raise ReplayError(
        f"neither `{data}` nor its `{DATABASE_IN_CHECKOUT}` has {', '.join(TABLES)}\n"
        "help: name a checkout of tau-bench or a folder with these files; a file of runs goes after --runs"
    )


def check_table(path: Path) -> None:
    """Behind the gate, a damaged table would only look like many refusals."""
    try:
        dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise ReplayError(
            f"cannot read `{path}`: {error}\nhelp: a table is a JSON object of records"
        ) from error


def find_runs(data: Path) -> Path:
    return data / RUNS_IN_CHECKOUT if (data / RUNS_IN_CHECKOUT).exists() else data / "runs.jsonl"


def read_runs(path: Path) -> list[Run]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise ReplayError(f"cannot read `{path}`: {error}\nhelp: name a UTF-8 file with --runs") from error
    runs: list[Run] = []
    try:
        is_array = text.lstrip().startswith("[")
        for record in json.loads(text) if is_array else map(json.loads, filter(str.strip, text.split("\n"))):
            runs.append(from_trajectory(record) if "traj" in record else from_line(record))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ReplayError(
            f"cannot read run {len(runs) + 1} of `{path}`: {cause}\n"
            "help: a run is one of tau-bench's trajectories, or a line with `task_id`, `user_id` and `calls`"
        ) from error
    if not runs:
        raise ReplayError(f"`{path}` has no runs\nhelp: name another file with --runs")
    return runs


def from_line(record: Record) -> Run:
    calls = [call_of(call, call.get("result")) for call in record["calls"]]
    expected = actions(record.get("expected_actions") or [])
    return Run(record["task_id"], record.get("trial", 0), record["user_id"], calls, expected)


def from_trajectory(record: Record) -> Run:
    """A call counts once a tool has answered it, since the benchmark drops all but the first of a message."""
    calls: list[Call] = []
    waiting: list[Record] = []
    for message in record["traj"]:
        if message["role"] == "assistant":
            waiting = [call["function"] for call in message.get("tool_calls") or []]
        elif message["role"] == "tool" and waiting:
            calls.append(call_of(waiting.pop(0), message.get("content") or ""))
    task = record["info"].get("task") or {}
    expected = actions(task.get("actions") or [])
    return Run(record["task_id"], record.get("trial", 0), task.get("user_id"), calls, expected)


def actions(listed: list[Record]) -> list[Call]:
    return [call_of(action, None) for action in listed if action["name"] != "respond"]


def call_of(call: Record, result: object) -> Call:
    text = result if result is None or isinstance(result, str) else json.dumps(result)
    return Call(str(call["name"]), object_in(call.get("arguments", call.get("kwargs")) or {}), text)


def object_in(given: object) -> Record | None:
    try:
        arguments = json.loads(given) if isinstance(given, str) else given
        # Python also reads NaN and half of a surrogate pair, which no client can send.
        json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None
