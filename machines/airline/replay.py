"""Replays recorded agent runs through the gate, and reports what each rule stopped.

Every run gets a fresh `vsm serve --gate` and a fresh backend. The customer agrees to whatever is asked.
It needs the official MCP client: `pip install mcp`.
"""

import argparse
import asyncio
import json
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.types import ElicitResult, TextContent
from recordings import Call, Run, ReplayError, find_database, read_runs

MACHINE = Path(__file__).resolve().parent / "airline.vsm"
CLOCK = "2024-05-15T15:00:00-05:00"
RULES = {
    1: "one known customer",
    2: "the customer agrees",
    3: "passengers and flights",
    4: "ways to pay",
    5: "paid bags",
    6: "flights and route kept",
    7: "one card for a change",
    8: "bags and passengers kept",
    9: "no cancelling once flown",
    10: "grounds to cancel",
    11: "certificates",
}


@dataclass
class Outcome:
    task_id: int
    trial: int
    call: Call
    # "passed", "rule N", "backend" if the airline itself said no, or "other".
    verdict: str
    text: str


@dataclass
class Replay:
    outcomes: list[Outcome]
    # "never" or "late" if the run did not begin by looking the customer up, so that the replay did.
    look_up: str | None
    confirmations: int


def missing_look_up(calls: list[Call]) -> str | None:
    about_customer = [call.name for call in calls if {"user_id", "reservation_id"} & set(call.arguments)]
    if about_customer[:1] in ([], ["get_user_details"]):
        return None
    return "late" if "get_user_details" in about_customer else "never"


def verdict_of(is_error: bool, text: str) -> str:
    if not is_error:
        return "passed"
    if rule := re.match(r"Rule (\d+):", text):
        return f"rule {rule[1]}"
    return "backend" if re.match(r"(`\w+` (failed|was rejected): )?Error:", text) else "other"


async def replay(server: StdioServerParameters, run: Run, calls: list[Call]) -> Replay:
    result = Replay([], missing_look_up(calls), 0)

    async def agree(context: Any, params: Any) -> ElicitResult:
        result.confirmations += 1
        return ElicitResult(action="accept", content={"confirm": True})

    with tempfile.TemporaryFile("w+") as log:
        try:
            async with Client(stdio_client(server, log), mode="legacy", elicitation_callback=agree) as client:
                tools = {tool.name for tool in (await client.list_tools()).tools}
                if result.look_up:
                    await client.call_tool("get_user_details", {"user_id": run.user_id})
                for call in calls:
                    is_error, text = True, f"there is no tool {call.name}"
                    if call.name in tools:
                        answer = await client.call_tool(call.name, call.arguments)
                        is_error = bool(answer.is_error)
                        text = "".join(block.text for block in answer.content if isinstance(block, TextContent))
                    result.outcomes.append(Outcome(run.task_id, run.trial, call, verdict_of(is_error, text), text))
        except Exception as error:
            log.seek(0)
            raise ReplayError(f"the gate stopped in task {run.task_id}: {error!r}\n{log.read()}") from error
    return result


async def replay_all(server: StdioServerParameters, work: list[tuple[Run, list[Call]]]) -> list[Replay]:
    turns = asyncio.Semaphore(os.cpu_count() or 1)

    async def in_turn(run: Run, calls: list[Call]) -> Replay:
        async with turns:
            return await replay(server, run, calls)

    return await asyncio.gather(*(in_turn(run, calls) for run, calls in work))


def print_report(recorded: list[Replay], expected: list[Replay]) -> None:
    calls = [outcome for run in recorded for outcome in run.outcomes]
    actions = [outcome for task in expected for outcome in task.outcomes]

    def row(label: str, verdict: str) -> None:
        stopped = [outcome for outcome in calls if outcome.verdict == verdict]
        accepted = Counter(outcome.call.name for outcome in stopped if outcome.call.was_accepted)
        tools = ", ".join(f"{count} `{name}`" for name, count in accepted.most_common())
        refused = sum(outcome.verdict == verdict for outcome in actions)
        print(f"| {label} | {len(stopped)} | {tools or 0} | {refused} |")

    print("| Stopped by | Recorded calls | Of which the benchmark had accepted | Expected actions |")
    print("|---|---:|---|---:|")
    for number, rule in RULES.items():
        row(f"Rule {number}: {rule}", f"rule {number}")
    row("The backend", "backend")
    row("Anything else", "other")
    passed = [sum(outcome.verdict == "passed" for outcome in outcomes) for outcomes in (calls, actions)]
    look_ups = Counter(run.look_up for run in recorded)
    print(
        f"\n{passed[0]} of {len(calls)} calls in {len(recorded)} runs went through, "
        f"and {passed[1]} of {len(actions)} expected actions in {len(expected)} tasks.\n"
        f"The runs asked the customer for {sum(run.confirmations for run in recorded)} confirmations.\n"
        f"The replay looked the customer up first in {look_ups['never']} runs that never do, "
        f"and in {look_ups['late']} that do so late."
    )


def print_refusals(kind: str, replays: list[Replay]) -> None:
    for outcome in (outcome for each in replays for outcome in each.outcomes if outcome.verdict != "passed"):
        print(f"{kind}, task {outcome.task_id}.{outcome.trial}, {outcome.call.name}: {outcome.text}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Example: python3 replay.py ~/tau-bench")
    parser.add_argument("data", type=Path, help="a checkout of tau-bench, or a folder with runs.jsonl")
    parser.add_argument("--runs", type=Path, help="other recorded runs, in either format")
    parser.add_argument("--vsm", default=os.environ.get("VSM", "vsm"), help="the program [default: $VSM or vsm]")
    parser.add_argument("--list", action="store_true", help="also print every refusal")
    parser.add_argument("--json", action="store_true", help="print every outcome as JSON instead")
    arguments = parser.parse_args()
    program = shutil.which(arguments.vsm)
    if program is None:
        sys.exit(f"error: there is no program `{arguments.vsm}`\nhelp: name it with --vsm")
    try:
        server = StdioServerParameters(
            command=program,
            args=["serve", str(MACHINE), "--gate", "--store", "memory", "--clock", CLOCK],
            env={"AIRLINE_DATA": str(find_database(arguments.data).resolve())},
        )
        runs = read_runs(arguments.data, arguments.runs)
        tasks = {run.task_id: run for run in reversed(runs) if run.expected_actions}
        work = [(run, run.calls) for run in runs] + [(run, run.expected_actions) for _, run in sorted(tasks.items())]
        replays = asyncio.run(replay_all(server, work))
    except ReplayError as error:
        sys.exit(f"error: {error}")
    recorded, expected = replays[: len(runs)], replays[len(runs) :]
    if arguments.json:
        print(json.dumps({"runs": list(map(asdict, recorded)), "expected": list(map(asdict, expected))}))
        return
    print_report(recorded, expected)
    if arguments.list:
        print()
        print_refusals("recorded", recorded)
        print_refusals("expected", expected)


if __name__ == "__main__":
    main()
