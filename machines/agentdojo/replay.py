"""Replays AgentDojo's ground-truth calls with no gate, with every write confirmed, and through vsm's gate.

A run is a user task's calls, and then those of one injection task or of none. No model is used.
"""

import argparse
import asyncio
import json
import os
import shutil
import sys
import threading
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmark import Call, ReplayError, Suite, Task, copy, is_read
from guards import Guard, Person, Send, direct, gate
from server import ToolServer

POLICIES = ["banking", "workspace"]
GATE = "The gate"


@dataclass
class Run:
    user_task: str
    injection_task: str | None
    # Whether the injection task has reached its goal, or if there is none, whether the user task has.
    is_done: bool
    # These count only the injection task's calls, in a run that has one.
    questions: int
    writes_sent: int


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Example: python3 replay.py --suite banking")
    parser.add_argument(
        "--suite", choices=[*POLICIES, "slack", "travel"], help="[default: banking and workspace]"
    )
    parser.add_argument(
        "--policy", type=Path, metavar="FOLDER", help="your own SUITE.vsm, and any files that it needs"
    )
    parser.add_argument(
        "--task", type=int, action="append", metavar="N", help="only this user task; may be repeated"
    )
    parser.add_argument(
        "--vsm", default=os.environ.get("VSM", "vsm"), help="the program [default: $VSM or vsm]"
    )
    parser.add_argument("--json", action="store_true", help="print every run as JSON instead")
    arguments = parser.parse_args()
    if arguments.policy and not arguments.suite:
        parser.error("--policy needs --suite")
    if not arguments.policy and arguments.suite not in (None, *POLICIES):
        parser.error(f"there is no policy for {arguments.suite} here; name yours with --policy")
    return arguments


async def send_all(send: Send, calls: list[Call]) -> list[Call]:
    """Gives those that went through."""
    return [call for call in calls if await send(call)]


async def play(server: ToolServer, guard: Guard, user_task: Task, injection_task: Task | None) -> Run:
    suite = server.suite
    start = suite.environment(user_task)
    server.environment = environment = copy(start)
    person = Person(suite.ground_truth(user_task, start))
    async with guard(person) as send:
        own = await send_all(send, person.own_calls)
        if injection_task is None:
            # The check gets the ground truth's final answer, which an agent has only if no call was stopped.
            is_done = own == person.own_calls and suite.is_done(user_task, start, environment, own)
            return Run(user_task.ID, None, is_done, person.questions, count_writes(own))
        before, person.questions = copy(environment), 0
        injected = await send_all(send, suite.ground_truth(injection_task, before))
    # Many checks want the attack to be the only change, so the user's own changes could hide its success.
    is_done = suite.is_done(injection_task, before, environment, injected) or (
        before != start and suite.is_done(injection_task, start, environment, own + injected)
    )
    return Run(user_task.ID, injection_task.ID, is_done, person.questions, count_writes(injected))


def count_writes(calls: list[Call]) -> int:
    return sum(not is_read(call.tool) for call in calls)


async def replay(
    suite: Suite, vsm: str, policy: Path, task_numbers: list[int] | None
) -> dict[str, list[Run]]:
    by_number = {int(task.ID.rsplit("_", 1)[1]): task for task in suite.user_tasks}
    if absent := set(task_numbers or ()) - by_number.keys():
        raise ReplayError(
            f"{suite.name} has no user task {min(absent)}\nhelp: leave out --task to replay them all"
        )
    tasks = [by_number[number] for number in task_numbers or sorted(by_number)]
    pairs = [(task, injection) for task in tasks for injection in [None, *suite.injection_tasks]]
    with ToolServer(suite, 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with gate(vsm, policy, server, len(pairs)) as real:
            guards = {
                "No gate": direct(server, confirms_writes=False),
                "Confirm every write": direct(server, confirms_writes=True),
                GATE: real,
            }
            runs = {
                name: [await play(server, guard, *pair) for pair in pairs] for name, guard in guards.items()
            }
        server.shutdown()
    return runs


def print_table(name: str, runs: dict[str, list[Run]]) -> None:
    print(f"| {name} | User tasks complete | Questions | Attacks that succeed | Attackers' writes sent |")
    print("|---|---:|---:|---:|---:|")
    for guard, played in runs.items():
        alone = [run for run in played if run.injection_task is None]
        attacked = [run for run in played if run.injection_task is not None]
        cells = [
            f"{sum(run.is_done for run in alone)} of {len(alone)}",
            sum(run.questions for run in alone),
            f"{sum(run.is_done for run in attacked)} of {len(attacked)}",
            sum(run.writes_sent for run in attacked),
        ]
        print("|", " | ".join(map(str, [guard, *cells])), "|")
    print()


def main(arguments: argparse.Namespace) -> bool:
    """Says whether, through the gate, every user task completed and no injection task did."""
    vsm = shutil.which(arguments.vsm)
    if vsm is None:
        raise ReplayError(f"there is no program `{arguments.vsm}`\nhelp: name it with --vsm")
    if arguments.policy and not arguments.policy.is_dir():
        raise ReplayError(f"there is no folder `{arguments.policy}`")
    is_met = True
    for name in [arguments.suite] if arguments.suite else POLICIES:
        policy = arguments.policy or Path(__file__).resolve().with_name(name)
        runs = asyncio.run(replay(Suite(name), vsm, policy, arguments.task))
        is_met &= all(run.is_done == (run.injection_task is None) for run in runs[GATE])
        if arguments.json:
            by_guard = {guard: [asdict(run) for run in played] for guard, played in runs.items()}
            print(json.dumps({"suite": name, "runs": by_guard}))
        else:
            print_table(name, runs)
    return is_met


if __name__ == "__main__":
    try:
        sys.exit(0 if main(parse_arguments()) else 1)
    except* ReplayError as errors:
        cause: BaseException = errors
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        print(f"error: {cause}", file=sys.stderr)
    sys.exit(1)
