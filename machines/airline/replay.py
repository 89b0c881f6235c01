"""Replays recorded agent runs through the airline's gate, and reports what each rule stopped.

Every run, and every task's expected actions, gets a fresh `vsm serve --gate` and a fresh backend.
"""

import argparse
import asyncio
import json
import os
import shutil
import sys
from dataclasses import asdict
from pathlib import Path

try:
    from mcp import Client, StdioServerParameters  # noqa: F401 - older versions have no `Client`
except ImportError:
    sys.exit("error: the replay needs the official MCP client\nhelp: pip install 'mcp>=2.3'")

import report
from conversation import Conversation, play
from recordings import Call, ReplayError, Run, find_database, find_runs, read_runs

MACHINE = Path(__file__).resolve().with_name("airline.vsm")
CLOCK = "2024-05-15T15:00:00-05:00"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Example: python3 replay.py tau-bench")
    parser.add_argument(
        "data", type=Path, help="a checkout of tau-bench, or a folder of its tables and runs.jsonl"
    )
    parser.add_argument("--runs", type=Path, metavar="FILE", help="other recorded runs, in either format")
    parser.add_argument(
        "--task", type=int, action="append", metavar="ID", help="only this task; may be repeated"
    )
    parser.add_argument(
        "--vsm", default=os.environ.get("VSM", "vsm"), help="the program [default: $VSM or vsm]"
    )
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--list", action="store_true", help="also print every refusal")
    shown.add_argument("--json", action="store_true", help="print every outcome as JSON instead")
    return parser.parse_args()


def gate_command(vsm: str, database: Path) -> StdioServerParameters:
    program = shutil.which(vsm)
    if program is None:
        raise ReplayError(f"there is no program `{vsm}`\nhelp: name it with --vsm")
    return StdioServerParameters(
        command=program,
        args=["serve", str(MACHINE), "--gate", "--store", "memory", "--clock", CLOCK],
        env={"AIRLINE_DATA": str(database.resolve())},
    )


def chosen(runs: list[Run], task_ids: list[int] | None) -> list[Run]:
    if absent := set(task_ids or ()) - {run.task_id for run in runs}:
        raise ReplayError(f"there is no run of task {min(absent)}\nhelp: leave out --task to replay them all")
    return [run for run in runs if task_ids is None or run.task_id in task_ids]


async def play_all(gate: StdioServerParameters, work: list[tuple[Run, list[Call]]]) -> list[Conversation]:
    turns = asyncio.Semaphore(os.cpu_count() or 1)

    async def in_turn(run: Run, calls: list[Call]) -> Conversation:
        async with turns:
            return await play(gate, run, calls)

    return await asyncio.gather(*(in_turn(run, calls) for run, calls in work))


def main(arguments: argparse.Namespace) -> None:
    gate = gate_command(arguments.vsm, find_database(arguments.data))
    runs = chosen(read_runs(arguments.runs or find_runs(arguments.data)), arguments.task)
    first_of_task: dict[int, Run] = {}
    for run in filter(lambda run: run.user_id, runs):
        first_of_task.setdefault(run.task_id, run)
    work = [(run, run.calls) for run in runs] + [
        (run, run.expected_actions) for run in first_of_task.values()
    ]
    played = asyncio.run(play_all(gate, work))
    recorded, expected = played[: len(runs)], played[len(runs) :]
    if arguments.json:
        print(json.dumps({"runs": list(map(asdict, recorded)), "expected": list(map(asdict, expected))}))
        return
    print(*report.summary(recorded, expected), sep="\n")
    if arguments.list:
        print("", *report.refusals("recorded", recorded), *report.refusals("expected", expected), sep="\n")


if __name__ == "__main__":
    try:
        main(parse_arguments())
    except ReplayError as error:
        sys.exit(f"error: {error}")
